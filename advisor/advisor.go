// Package advisor turns the query log into recommendations, takes decisions on them, and measures what they saved.
//
// Advising only reads a user's table. An approval queues a job, and the change itself is made by the optimizer,
// or by the Provider of that kind of advice.
//
// The work is in three parts. Package workload keeps a bounded digest of the log. Package survey reads a bounded part
// of a table. Package sim, which is pure, searches for a layout and predicts what it saves. This package decides
// whether that is worth doing.
package advisor

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/workload"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/retain"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// The kinds of job that the advisor runs.
const (
	JobAdvise = "advise"
	JobApply  = "apply-advice"
	JobRevert = "revert-advice"
)

// ErrInvalid marks a request that cannot be carried out as it was given.
var ErrInvalid = errors.New("invalid request")

// Settings say when advice is worth giving, and describe the Trino that it is for.
type Settings struct {
	// Interval is the least time between two scheduled advices on one table. Zero turns them off.
	Interval time.Duration
	// MinReduction is the least share of a table's scanned bytes that a layout must save.
	MinReduction float64
	// MaxPayback is how soon a rewrite must have paid for itself.
	MaxPayback time.Duration
	// Cooldown is how long after a rewrite no other is proposed, unless the table is asked about by name.
	Cooldown time.Duration
	// OrderColumns lets a layout also choose the order in which the columns lie in a row group.
	OrderColumns bool
	// MaxLoss is how many times its present bytes a query shape may read under the layout that spares the losers, and
	// under what the autopilot approves. Zero is no limit. The shapes of the users and sources in Protect may not lose at all.
	MaxLoss float64
	Protect []string

	TrinoRelease   int   // for a log that names none; zero if it is not known
	SmallFile      int64 // Trino's parquet.small-file-threshold
	MergeDistance  int64 // Trino's parquet.max-merge-distance
	DynamicFilters bool  // whether Trino's scans wait for them
	Gateway        bool  // whether queries pass through the gateway, which narrows Top-N scans

	Autopilot  Autopilot
	Rehearsals Rehearsals
}

// Options are the advisor's settings and what it works with.
type Options struct {
	Settings
	Lake  *lake.Lake
	State *state.DB
	Queue *queue.Queue
	Duck  duck.Options
	Log   *slog.Logger
	// Rewriter carries out layout advice.
	Rewriter Rewriter
	// KnownViews, if set, lets logged SQL be followed into views.
	KnownViews *knownviews.Store
	// Providers add other kinds of advice.
	Providers []recommend.Provider
	// Planner, if set, returns a function that rewrites a statement as the gateway would with that prober's indexes.
	// Indexes and rollups cannot be rehearsed without it.
	Planner func(*index.Prober) func(ctx context.Context, sql, catalog, schema string) (string, error)
	// Record, if set, is told of each decision inside the transaction that takes it.
	Record func(ctx context.Context, tx *state.Tx, actor, action string, r *recommend.Recommendation) error
	// InScope, if set, reports whether a named scope holds a table.
	InScope func(ctx context.Context, scope, table string) (bool, error)
	// MayRead, if set, reports whether somebody who is no admin may read a table.
	MayRead func(ctx context.Context, who auth.Principal, name lake.Name) bool
	// Retain, if set, is told of the copies that rehearsals make.
	Retain *retain.Registry[*lake.Table]
	// Land, if set, moves the events that have been acknowledged into the query log.
	Land func(ctx context.Context) (int, error)
	// Compact, if set, merges the small files of one of our own tables.
	Compact func(ctx context.Context, name lake.Name) error
}

// Advisor is safe for concurrent use, and any number of them may share one state.
type Advisor struct {
	o         Options
	store     *recommend.Store
	workloads *workload.Store
	appliers  map[recommend.Kind]applier
	folding   sync.Mutex
	now       func() time.Time
}

// New returns an advisor, and registers its jobs with the queue.
func New(o Options) *Advisor {
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	a := &Advisor{o: o, store: recommend.NewStore(o.State), workloads: workload.NewStore(o.State), now: time.Now}
	a.appliers = map[recommend.Kind]applier{recommend.Layout: layoutApplier{o.Rewriter}, recommend.Metrics: propertyApplier{}}
	for _, p := range o.Providers {
		a.appliers[p.Kind()] = p
	}
	o.Queue.Handle(JobAdvise, a.runAdvise, queue.Area(queue.Unpausable), queue.Concurrency(1), queue.Attempts(2))
	o.Queue.Handle(jobAdviseTable, a.runAdviseTable, queue.Area(queue.Unpausable), queue.Concurrency(1), queue.Attempts(2))
	o.Queue.Handle(jobRehearse, a.runRehearsal, queue.Area(queue.Unpausable), queue.Concurrency(1), queue.Attempts(1))
	o.Queue.Handle(JobApply, a.runChange)
	o.Queue.Handle(JobRevert, a.runChange, queue.Area(queue.Unpausable))
	if o.Retain != nil {
		o.Retain.Copies.Add(a.copiesOf)
	}
	return a
}

// session is a DuckDB session that starts at first use.
type session struct {
	get   func() (*duck.Session, error)
	close func()
}

func (a *Advisor) session(ctx context.Context) *session {
	s := &session{close: func() {}}
	s.get = sync.OnceValues(func() (*duck.Session, error) {
		sess, err := duck.Open(ctx, a.o.Duck)
		if err == nil {
			s.close = func() { sess.Close() }
		}
		return sess, err
	})
	return s
}

// Close ends the session if it was started.
func (s *session) Close() { s.close() }

// Digest reads what has landed in the query log since the last time, and returns how many scans that was.
func (a *Advisor) Digest(ctx context.Context) (int64, error) {
	a.folding.Lock()
	defer a.folding.Unlock()
	sess := a.session(ctx)
	defer sess.Close()
	return a.workloads.Fold(ctx, a.o.Lake, sess.get)
}

// land lets somebody who has just run queries see them counted. After a failure they count the next time.
func (a *Advisor) land(ctx context.Context) {
	if a.o.Land == nil {
		return
	}
	if _, err := a.o.Land(ctx); err != nil && ctx.Err() == nil {
		a.o.Log.Warn("advisor: the latest queries are not in the log yet", "error", err)
	}
}

// publish copies new revisions to the Iceberg table. After a failure they wait for the next time.
func (a *Advisor) publish(ctx context.Context) {
	sess := a.session(ctx)
	defer sess.Close()
	if err := a.store.Publish(ctx, a.o.Lake, sess.get); err != nil && ctx.Err() == nil {
		a.o.Log.Warn("advisor: cannot publish recommendations", "error", err)
	}
}

// TickInterval is how often one daemon should call Tick.
const TickInterval = 10 * time.Minute

// Tick does the scheduled work: it measures applied advice, queues advice on the tables that are due, lets the autopilot
// approve, and tidies up. One part's failure does not stop the others.
func (a *Advisor) Tick(ctx context.Context) error {
	_, err := a.Digest(ctx)
	errs := []error{err, a.prepareOverview(ctx), a.refreshAll(ctx), a.measureRecent(ctx)}
	errs = append(errs, a.removeScratch(ctx, 0), a.schedule(ctx), a.fly(ctx), a.workloads.Expire(ctx), a.store.Forget(ctx, a.now().Add(-workload.Window)))
	a.publish(ctx)
	if a.o.Compact != nil {
		if err := a.o.Compact(ctx, a.o.Lake.OwnName(recommend.TableName)); !errors.Is(err, lake.ErrNotFound) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func (a *Advisor) load(ctx context.Context, table string) (*lake.Table, error) {
	name, err := lake.ParseName(table)
	if err != nil {
		return nil, err
	}
	return a.o.Lake.Load(ctx, name)
}
