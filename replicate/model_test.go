package replicate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/pause"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/tables/jobguard"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/monitor"
)

// site is a daemon's monitor, queue, pauses and replicator, with a clock that moves one monitor interval at each tick.
type site struct {
	*fixture
	random  *rand.Rand
	monitor *monitor.Monitor
	pauses  *pause.Switches
	tables  []*laketest.Table

	// What the test itself knows of the definitions and the network.
	defined  bool
	excluded string
	down     bool
}

const modelInterval = time.Hour

func newSite(t *testing.T, seed uint64) *site {
	s := &site{fixture: newFixture(t), random: rand.New(rand.NewPCG(seed, 0))}
	db, scopes := s.s.db, s.s.scopes
	s.pauses = pause.New(db, scopes.Contains)
	s.monitor = monitor.New(db, s.Lake.Lake, scopes, monitor.Options{
		Log:    slog.New(slog.DiscardHandler),
		Paused: func(ctx context.Context) error { return s.pauses.Check(ctx, pause.Monitoring, "") },
	})
	guard := jobguard.New(s.Lake.Lake, s.pauses)
	q := queue.New(db, queue.Options{Log: slog.New(slog.DiscardHandler), Wrap: func(next queue.Handler) queue.Handler {
		guarded := guard.Wrap(next)
		return func(ctx context.Context, job *queue.Job) (any, error) {
			result, err := guarded(ctx, job)
			if err != nil && s.pauses.Check(ctx, pause.Replication, job.Table) == nil {
				err = queue.Permanent(errors.New(err.Error())) // the model does not wait for a retry
			}
			return result, err
		}
	}})
	s.s = New(db, s.Lake.Lake, q, scopes, s.s.trash, Options{Confirm: modelInterval, Find: s.monitor.Find})
	s.monitor.Subscribe("replicate", func(ctx context.Context, e monitor.Event) error {
		return errors.Join(s.s.TableChanged(ctx, e.From, e.At), s.s.TableChanged(ctx, e.Table, e.At))
	})
	for _, name := range []string{"a", "b"} {
		s.tables = append(s.tables, s.Table("db."+name, "id long"))
	}
	s.define()
	return s
}

func (s *site) define() {
	ctx := s.t.Context()
	s.defined, s.excluded = true, []string{"a", "b", "none", "none", "none"}[s.random.IntN(5)]
	s.must(s.s.scopes.Put(ctx, "out", config.Scope{Namespace: "db", Table: s.excluded}))
	s.must(s.s.Replications.Put(ctx, "dr", config.ReplicationRule{
		Source: laketest.CatalogName, Target: targetCatalog, Exclude: []string{"out"}, Manual: s.random.IntN(5) == 0,
	}))
}

// tick lets an interval pass. The errors of the background work are those of outages and pauses.
func (s *site) tick() {
	ctx := s.t.Context()
	for id, look := range s.s.lookout.seen {
		look.at = look.at.Add(-modelInterval)
		s.s.lookout.seen[id] = look
	}
	_, _ = s.monitor.Sync(ctx), s.s.Reconcile(ctx)
	due, err := state.All(ctx, s.s.db, state.Column[int64], `SELECT id FROM jobs WHERE state IN ('queued', 'paused') ORDER BY id`)
	s.must(err)
	for _, id := range due {
		_, _ = s.s.queue.RunJob(ctx, id)
	}
}

func (s *site) exists(name lake.Name) bool {
	_, err := s.Raw(name.Catalog).Load(s.t.Context(), name)
	return !errors.Is(err, lake.ErrNotFound)
}

// change does one thing at random. What Sastrugi is asked to do may be refused.
func (s *site) change() {
	ctx := s.t.Context()
	source := s.tables[s.random.IntN(len(s.tables))]
	r := request(source, false)
	appendRow := func() { source.Append(laketest.Row{"id": s.random.IntN(1000)}) }
	heal := func() {
		s.Faults.Clear()
		s.down = false
		for _, area := range []string{"", pause.Replication, pause.Monitoring} {
			_, err := s.pauses.Lift(ctx, pause.Target{Area: area})
			s.must(err)
		}
	}
	afresh := func() {
		r.Afresh, r.Replication = true, "dr"
		_, _ = s.s.Sync(ctx, r)
	}
	changes := []func(){
		appendRow, appendRow, appendRow, heal, heal, heal, afresh, afresh, s.define, s.define,
		func() {
			if snapshots := source.Load().Metadata.Snapshots(); len(snapshots) > 0 {
				source.SetRef(table.MainBranch, table.BranchRef, snapshots[s.random.IntN(len(snapshots))].SnapshotID)
			}
		},
		func() {
			s.must(s.Raw(source.Name.Catalog).Drop(ctx, source.Name))
			s.Table("db."+source.Name.Table, "id long").Append(laketest.Row{"id": -2})
		},
		func() {
			if s.exists(r.Target) {
				s.Open(r.Target).Append(laketest.Row{"id": -1})
			}
		},
		func() { _ = s.Raw(targetCatalog).Drop(ctx, r.Target) },
		func() { _, _ = s.s.Promote(ctx, r.Target, false) },
		func() {
			plan, _ := s.s.PlanFailback(ctx, FailbackRequest{Replication: "dr"})
			_, _ = s.s.StartFailback(ctx, FailbackRequest{Replication: "dr", Confirm: plan.Confirmation}, "")
		},
		func() { s.defined = s.s.Replications.Delete(ctx, "dr") != nil && s.defined },
		func() {
			area := []string{"", pause.Replication, pause.Monitoring}[s.random.IntN(3)]
			s.must(s.pauses.Set(ctx, pause.Pause{Target: pause.Target{Area: area}}))
		},
		func() {
			s.down = true
			s.unreachable([]string{laketest.CatalogName, targetCatalog}[s.random.IntN(2)])
		},
	}
	changes[s.random.IntN(len(changes))]()
}

func TestNoReplicaIsCalledSyncedWithoutTheSourcesRows(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s, seen := newSite(t, seed), map[Status]int{}
			for step := range 60 {
				s.change()
				s.tick()
				replicas, err := s.s.Replicas(t.Context(), "")
				s.must(err)
				for _, r := range replicas {
					seen[r.Status]++
					if r.Status != Synced {
						continue
					}
					target, source, err := namesOf(r)
					s.must(err)
					if !s.exists(target) || !slices.Equal(s.Open(target).Rows(), s.Open(source).Rows()) {
						t.Fatalf("step %d: %s is called synced, and lacks its source's rows", step, target)
					}
					if !s.defined || s.excluded == source.Table || s.down {
						t.Fatalf("step %d: %s is called synced, and nothing keeps it so", step, target)
					}
				}
			}
			if seen[Synced] < 10 || len(seen) < 4 {
				t.Errorf("the run met too little: %v", seen)
			}
		})
	}
}
