package replicate

import (
	"context"
	"errors"
	"time"

	"github.com/sastrugi/sastrugi/internal/named"
	"github.com/sastrugi/sastrugi/internal/pause"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
)

// The kinds of job.
const (
	syncKind     = "replicate"         // one table, as asked
	followKind   = "replicate-follow"  // one table of a replication
	allKind      = "replicate-catalog" // every table of a replication
	tidyKind     = "replicate-tidy"
	failbackKind = "failback"
	checkKind    = "check"
	liftKind     = "lift"
)

func (s *Service) registerJobs() {
	area := queue.Area(pause.Replication)
	handle(s.queue, syncKind, func(ctx context.Context, job *queue.Job, r Request) (any, error) {
		r.Progress = byteProgress(job)
		return s.Sync(ctx, r)
	}, area, queue.Concurrency(4))
	handle(s.queue, followKind, s.follow, area, queue.Concurrency(4))
	handle(s.queue, allKind, func(ctx context.Context, job *queue.Job, replication string) (any, error) {
		tables, err := s.Selected(ctx, replication)
		for _, name := range tables {
			err = errors.Join(err, s.enqueueFollow(ctx, follower{replication, name}, job.ID))
		}
		return tables, err
	}, area)
	handle(s.queue, tidyKind, func(ctx context.Context, _ *queue.Job, id int64) (any, error) {
		replicas, err := s.replicas(ctx, `id = ? AND copying = '' AND untidy`, id)
		if err != nil || len(replicas) == 0 {
			return 0, err
		}
		return s.tidy(ctx, replicas[0])
	}, area, queue.Concurrency(1))
	handle(s.queue, checkKind, func(ctx context.Context, job *queue.Job, r CheckRequest) (any, error) {
		r.Progress = func(done, total int64) { job.Progress(done, total, "files") }
		return s.Check(ctx, r), ctx.Err()
	}, queue.Area(queue.Unpausable))
	handle(s.queue, failbackKind, func(ctx context.Context, job *queue.Job, args failbackArgs) (any, error) {
		return s.failBack(ctx, args, byteProgress(job))
	}, area, queue.Concurrency(4))
	handle(s.queue, liftKind, s.liftJob, area)
	s.queue.Every("replicate-reconcile", time.Minute, s.Reconcile)
	s.queue.Every("replicate-upkeep", 6*time.Hour, s.upkeep)
}

// handle registers a handler whose arguments are an A.
func handle[A any](q *queue.Queue, kind string, run func(context.Context, *queue.Job, A) (any, error), options ...queue.Option) {
	q.Handle(kind, func(ctx context.Context, job *queue.Job) (any, error) {
		var args A
		if err := job.Decode(&args); err != nil {
			return nil, err
		}
		result, err := run(ctx, job, args)
		for _, final := range []error{ErrForeign, ErrInvalid, lake.ErrNotFound, lake.ErrRefused, named.ErrNotFound} {
			if errors.Is(err, final) {
				return nil, queue.Permanent(err)
			}
		}
		return result, err
	}, options...)
}

func byteProgress(job *queue.Job) func(done, total int64) {
	return func(done, total int64) { job.Progress(done, total, units.Bytes(done)+" copied") }
}

// lockOf keeps two jobs from working on one replica at once.
func lockOf(target string) string { return "replica " + target }

// Start checks a request and enqueues its sync. The job's result is an Operation.
func (s *Service) Start(ctx context.Context, r Request, actor string) (*queue.Job, error) {
	if err := s.Validate(ctx, r); err != nil {
		return nil, err
	}
	return s.queue.Enqueue(ctx, queue.Spec{Kind: syncKind, Table: r.Source.String(), Lock: lockOf(r.Target.String()), Actor: actor, Args: r})
}

// StartReplication enqueues a sync of every table of a replication. The job ends when they all have.
func (s *Service) StartReplication(ctx context.Context, name, actor string) (*queue.Job, error) {
	if _, err := s.Replications.Get(ctx, name); err != nil {
		return nil, err
	}
	return s.queue.Enqueue(ctx, queue.Spec{Kind: allKind, Key: name, Rerun: true, Actor: actor, Args: name})
}

// StartCheck enqueues a check. The job's result is a Report.
func (s *Service) StartCheck(ctx context.Context, r CheckRequest, actor string) (*queue.Job, error) {
	return s.queue.Enqueue(ctx, queue.Spec{Kind: checkKind, Table: r.Target.String(), Actor: actor, Args: r})
}

// upkeep has untidy replicas tidied, and forgets old operations.
func (s *Service) upkeep(ctx context.Context) error {
	replicas, err := s.replicas(ctx, `untidy`)
	for _, r := range replicas {
		_, enqueueErr := s.queue.Enqueue(ctx, queue.Spec{Kind: tidyKind, Table: r.Target, Key: r.Target, Lock: lockOf(r.Target), Priority: -1, Args: r.id})
		err = errors.Join(err, enqueueErr)
	}
	_, expireErr := s.db.Exec(ctx, `DELETE FROM replica_operations WHERE started_at < ?`, time.Now().Add(-s.options.Retention))
	return errors.Join(err, expireErr)
}
