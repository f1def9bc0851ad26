// Package derived advises on indexes and rollups: which to build within a storage budget, and which to drop.
//
// It predicts by trial. Each candidate is really built on a few data files, and the logged filters are put to it.
package derived

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"weak"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/rollup"
)

// Action is what approving a recommendation of either kind does.
type Action struct {
	Version int                `json:"version"`
	Drop    bool               `json:"drop,omitempty"`
	Indexes []index.Index      `json:"indexes,omitempty"`
	Rollup  *rollup.Definition `json:"rollup,omitempty"`

	StorageBytes      int64 `json:"storage_bytes"`
	UpkeepBytesPerDay int64 `json:"upkeep_bytes_per_day"` // read to keep it up to date
}

const actionVersion = 1

// advisor weighs indexes and rollups together, as they share one budget and may serve the same queries.
type advisor struct {
	indexes *index.Service
	rollups *rollup.Service
	reader  *rollup.Reader
	views   *knownviews.Store
	budget  float64

	// The advice for the latest workload, since each kind is asked for in turn.
	mu       sync.Mutex
	workload weak.Pointer[recommend.Workload]
	advice   []recommend.Recommendation
}

type provider struct {
	*advisor
	kind recommend.Kind
}

// Providers returns the providers of index and rollup advice. The budget is the share of a table's size
// that its indexes and rollups, present and proposed, may take together.
func Providers(indexes *index.Service, rollups *rollup.Service, reader *rollup.Reader, budget float64) []recommend.Provider {
	return ProvidersWithViews(nil, indexes, rollups, reader, budget)
}

// ProvidersWithViews is Providers, for a gateway that looks into views.
func ProvidersWithViews(
	views *knownviews.Store, indexes *index.Service, rollups *rollup.Service, reader *rollup.Reader, budget float64,
) []recommend.Provider {
	a := &advisor{indexes: indexes, rollups: rollups, reader: reader, views: views, budget: budget}
	return []recommend.Provider{provider{a, recommend.Index}, provider{a, recommend.Rollup}}
}

func (p provider) Kind() recommend.Kind { return p.kind }

func (p provider) Propose(ctx context.Context, sess *duck.Session, w *recommend.Workload) ([]recommend.Recommendation, error) {
	p.mu.Lock()
	advice, known := p.advice, p.workload.Value() == w
	p.mu.Unlock()
	if !known {
		var err error
		if advice, err = p.advise(ctx, sess, w); err != nil {
			return nil, fmt.Errorf("advise on indexes and rollups of %s: %w", w.Table.Name, err)
		}
		p.mu.Lock()
		p.workload, p.advice = weak.Make(w), advice
		p.mu.Unlock()
	}
	return slices.DeleteFunc(slices.Clone(advice), func(r recommend.Recommendation) bool { return r.Kind != p.kind }), nil
}

func (a *advisor) advise(ctx context.Context, sess *duck.Session, w *recommend.Workload) ([]recommend.Recommendation, error) {
	// Only Trino's queries pass through the gateway.
	w = &recommend.Workload{Table: w.Table, Files: w.Files, Scans: slices.DeleteFunc(slices.Clone(w.Scans), func(s recommend.Scan) bool { return s.OtherEngine })}
	if custody.ToTune(w.Table.Metadata, w.Table.IsOwned()) != nil || len(w.Scans) == 0 {
		return nil, nil
	}
	s := newStudy(w)
	s.findShapes(ctx, a.indexes.Lake, a.views)
	present, err := a.present(ctx, s)
	if err != nil {
		return nil, err
	}
	room := a.budget * s.bytes
	for _, c := range present {
		room -= c.storage
	}
	indexes, err := s.tryIndexes(ctx, sess)
	if err != nil {
		return nil, err
	}
	rollups, err := s.tryRollups(ctx, sess, a.indexes.Lake, present, room)
	if err != nil {
		return nil, err
	}
	return append(s.choose(append(indexes, rollups...), room), s.unused(present)...), nil
}

// present returns what the table has already.
func (a *advisor) present(ctx context.Context, s *study) (present []*candidate, err error) {
	if len(index.Defined(s.Table)) > 0 {
		all, err := a.indexes.Builder.Home.Status(ctx, s.Table)
		if err != nil {
			return nil, err
		}
		for _, x := range all {
			if x.Kind != index.Stats {
				c := s.indexCandidate(x.Index)
				c.storage, present = float64(x.Bytes), append(present, c)
			}
		}
	}
	if defined, _ := rollup.Defined(s.Table); len(defined) == 0 {
		return present, nil
	}
	all, err := a.reader.Status(ctx, s.Table)
	for _, r := range all {
		if r.State != rollup.Broken {
			present = append(present, &candidate{rollup: &r.Definition, storage: float64(r.Bytes)})
		}
	}
	return present, err
}

func (p provider) Apply(ctx context.Context, job *queue.Job, t *lake.Table, r *recommend.Recommendation) error {
	return p.carryOut(ctx, job, t, r, false)
}

func (p provider) Revert(ctx context.Context, job *queue.Job, t *lake.Table, r *recommend.Recommendation) error {
	return p.carryOut(ctx, job, t, r, true)
}

func (a *advisor) carryOut(ctx context.Context, job *queue.Job, t *lake.Table, r *recommend.Recommendation, reverse bool) error {
	action, err := actionOf(r)
	if err != nil {
		return queue.Permanent(err)
	}
	var work queue.Spec
	switch drop := action.Drop != reverse; {
	case action.Rollup == nil:
		work, err = index.Job(t.Name, index.Reconcile), changeIndexes(ctx, t, action.Indexes, drop)
	case !drop:
		work, err = rollup.Job(t.Name, action.Rollup.Name), a.rollups.Create(ctx, t, *action.Rollup)
	default:
		if d, err := rollup.Find(t, action.Rollup.Name); err != nil || d.Identity(t) != action.Rollup.Identity(t) {
			return nil // it is gone, and perhaps another has its name
		}
		_, err := a.rollups.Drop(ctx, t, action.Rollup.Name)
		return err
	}
	if errors.Is(err, index.ErrInvalid) || errors.Is(err, rollup.ErrInvalid) || errors.Is(err, lake.ErrExists) {
		return queue.Permanent(err)
	} else if err != nil {
		return err
	}
	work.Parent, work.Actor, work.Priority = job.ID, job.Actor, job.Priority
	_, err = a.indexes.Queue.Enqueue(ctx, work)
	return err
}

func changeIndexes(ctx context.Context, t *lake.Table, indexes []index.Index, drop bool) (err error) {
	if drop {
		_, err = index.Drop(ctx, t, indexes...)
	} else if indexes, err = currentIndexes(t, indexes); err == nil {
		_, err = index.Add(ctx, t, indexes...)
	}
	return err
}

// currentIndexes finds the columns by field id, since one may have been renamed before a revert.
func currentIndexes(t *lake.Table, stored []index.Index) (indexes []index.Index, err error) {
	indexes = make([]index.Index, len(stored))
	for i, x := range stored {
		column, _ := currentColumn(t, x)
		if indexes[i], err = index.On(t, x.Kind, column); err != nil {
			return nil, err
		}
	}
	return indexes, nil
}

// currentColumn returns the name that an index's column or expression has now, unless its column has been dropped.
func currentColumn(t *lake.Table, x index.Index) (string, bool) {
	if x.Expression == "" {
		return t.Metadata.CurrentSchema().FindColumnName(x.FieldID)
	}
	term, err := portable.Decode(x.Expression, t.Metadata.CurrentSchema())
	if err != nil {
		return "", false
	}
	return term.Extraction()
}
