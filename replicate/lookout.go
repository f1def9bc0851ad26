package replicate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/named"
	"github.com/sastrugi/sastrugi/lake"
)

const (
	// lookTime bounds one round of looks. The replicas that it does not reach are unknown, and come first in the next.
	lookTime = 15 * time.Second
	lookers  = 16
	// listFrom is the number of tables in one catalog from which listing it costs less than loading them.
	listFrom = 50
)

// lookout remembers the last look at each replica, for Options.Confirm.
type lookout struct {
	round sync.Mutex // callers wait for the round in progress, and then find its results

	mu   sync.Mutex
	seen map[int64]standing // by the id of the record
}

func (l *lookout) last(id int64) standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.seen[id]
}

func (l *lookout) remember(id int64, s standing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.seen == nil {
		l.seen = map[int64]standing{}
	}
	l.seen[id] = s
}

// Replicas lists the replicas of one replication, or all if its name is empty. Each status comes from a look at the
// replica and at its source that is no older than Options.Confirm, and is unknown if there can be none.
func (s *Service) Replicas(ctx context.Context, replication string) ([]Replica, error) {
	return s.confirmed(ctx, replication, time.Now().Add(-s.options.Confirm))
}

// confirmed is Replicas by looks that are no older than since.
func (s *Service) confirmed(ctx context.Context, replication string, since time.Time) ([]Replica, error) {
	where, args := `1 = 1`, []any{}
	if replication != "" {
		where, args = `replication = ?`, []any{replication}
	}
	replicas, err := s.replicas(ctx, where, args...)
	if err != nil {
		return nil, err
	}
	looks := s.looksAt(ctx, replicas, since)
	rules := map[string]*rule{}
	for i, r := range replicas {
		if r.Status == Promoted && r.Replication != "" {
			replicas[i].Note = "its replication no longer copies the source; a failback, or replicate --afresh, makes it a replica again"
		}
		if r.isOver() {
			continue
		}
		notCovered, err := s.whyNotCovered(ctx, r, rules)
		if err != nil {
			return nil, err
		}
		now, seen := looks[r.id]
		if !seen {
			now = standing{status: unknown, why: "its catalogs did not answer in time"}
		}
		replicas[i] = present(r, now, notCovered)
	}
	return replicas, ctx.Err()
}

// looksAt returns a look at each replica that is no older than since, by id, unless there was no time for one.
func (s *Service) looksAt(ctx context.Context, replicas []Replica, since time.Time) map[int64]standing {
	s.lookout.round.Lock()
	defer s.lookout.round.Unlock()
	looks := map[int64]standing{}
	var due []Replica
	for _, r := range replicas {
		if last := s.lookout.last(r.id); !last.at.Before(since) && last.syncedAt.Equal(r.SyncedAt) {
			looks[r.id] = last
		} else if !r.isOver() {
			due = append(due, r)
		}
	}
	for i, now := range s.lookAt(ctx, due) {
		if !now.at.IsZero() && ctx.Err() == nil { // a caller who has left says nothing of the catalogs
			looks[due[i].id] = now
			s.lookout.remember(due[i].id, now)
		}
	}
	return looks
}

// isOver reports whether the record is of a table that is not meant to follow a source any more.
func (r Replica) isOver() bool { return r.Status == Promoted || r.Status == SourceDropped }

// whyNotCovered says why a replica's replication no longer syncs it. rules holds those already read; nil for a deleted one.
func (s *Service) whyNotCovered(ctx context.Context, r Replica, rules map[string]*rule) (string, error) {
	if r.Replication == "" {
		return "", nil
	}
	if _, read := rules[r.Replication]; !read {
		current, err := s.rule(ctx, r.Replication)
		switch {
		case errors.Is(err, named.ErrNotFound):
			rules[r.Replication] = nil
		case err != nil:
			return "", err
		default:
			rules[r.Replication] = &current
		}
	}
	current := rules[r.Replication]
	source, err := lake.ParseName(r.Source)
	switch {
	case err != nil:
		return "", err
	case current == nil:
		return fmt.Sprintf("the replication %s no longer exists", r.Replication), nil
	case !current.selects(source):
		return fmt.Sprintf("the replication %s no longer selects its source", r.Replication), nil
	case current.targetOf(source).String() != r.Target:
		return fmt.Sprintf("the replication %s now copies its source to %s", r.Replication, current.targetOf(source)), nil
	}
	return "", nil
}

// lookAt puts the replicas in the order in which they are due, and returns a look at each; the zero value if time ran out.
func (s *Service) lookAt(ctx context.Context, replicas []Replica) []standing {
	ctx, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	began := time.Now().UTC()
	locations := s.locations(ctx, replicas)
	slices.SortStableFunc(replicas, func(a, b Replica) int { return s.lookout.last(a.id).at.Compare(s.lookout.last(b.id).at) })
	var g errgroup.Group
	g.SetLimit(lookers)
	looks := make([]standing, len(replicas))
	for i, r := range replicas {
		g.Go(func() error {
			now := s.lookout.last(r.id)
			unchanged := now.sourceLocation != "" && now.syncedAt.Equal(r.SyncedAt) &&
				now.sourceLocation == locations[r.Source] && now.targetLocation == locations[r.Target]
			if !unchanged && ctx.Err() != nil {
				return nil
			}
			if !unchanged {
				// The target first: a sync between the two loads can then only make it look behind.
				target := s.load(ctx, r.Target)
				now = standingOf(r, s.load(ctx, r.Source), target)
			}
			now.at = began
			looks[i] = now
			return nil
		})
	}
	_ = g.Wait() // no task returns an error
	return looks
}

// load never takes a catalog that is not configured for one that lacks the table.
func (s *Service) load(ctx context.Context, table string) loaded {
	name, err := lake.ParseName(table)
	if err != nil {
		return loaded{err: err}
	}
	if _, err := s.lake.Catalog(name.Catalog); err != nil {
		return loaded{err: fmt.Errorf("the catalog %s is not configured", name.Catalog)}
	}
	t, err := s.lake.Load(ctx, name)
	return loaded{t, err}
}

// locations returns the metadata files of tables, by name, where a listing gives them cheaply.
func (s *Service) locations(ctx context.Context, replicas []Replica) map[string]string {
	tables := map[string]int{} // by catalog
	for _, r := range replicas {
		for _, table := range []string{r.Source, r.Target} {
			if name, err := lake.ParseName(table); err == nil && s.lookout.last(r.id).sourceLocation != "" {
				tables[name.Catalog]++
			}
		}
	}
	maps.DeleteFunc(tables, func(_ string, n int) bool { return n < listFrom })
	ctx, cancel := context.WithTimeout(ctx, lookTime/3)
	defer cancel()
	locations := map[string]string{}
	for catalog := range tables {
		listed, _ := s.lake.TablesOf(ctx, catalog) // a table that is not listed is loaded, which gives the cause
		for _, t := range listed {
			locations[t.Name.String()] = t.MetadataLocation
		}
	}
	return locations
}
