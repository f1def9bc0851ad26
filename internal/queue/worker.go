package queue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sastrugi/sastrugi/internal/disk"
	"github.com/sastrugi/sastrugi/internal/lease"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/internal/private"
	"github.com/sastrugi/sastrugi/internal/pulse"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
	"github.com/sastrugi/sastrugi/internal/state"
)

var (
	runsTotal  = metrics.Counter("job_runs_total", "Runs of jobs, by kind and outcome (ok, error, deferred).", "kind", "outcome")
	runSeconds = metrics.Seconds("job_run_seconds", "How long one run of a job took.", "kind")
)

// Run works on jobs and periodic tasks until ctx ends. It returns when every handler has,
// with their jobs queued again for the next daemon.
func (q *Queue) Run(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	q.mu.Lock()
	for _, t := range append([]task{{"queue/prune", time.Hour, q.prune}}, q.tasks...) {
		wg.Go(func() { q.repeat(ctx, t) })
	}
	q.mu.Unlock()
	wg.Go(func() { q.upkeep(ctx, true) })
	q.poll(ctx, func() bool {
		q.dispatch(ctx, &wg, 0)
		return false
	})
}

// RunJob runs one job and its descendants in this process, with no daemon, and touches no other job.
// Parts that a daemon claims first are waited for. It returns the job once it has finished, however
// it ended (see Job.Err), or an error once it can go no further because of a pause.
func (q *Queue) RunJob(ctx context.Context, id int64) (job *Job, err error) {
	var root int64
	if err := q.db.QueryRow(ctx, `SELECT COALESCE(max(root), 0) FROM jobs WHERE id = ?`, id).Scan(&root); err != nil {
		return nil, err
	}
	setDefault(&root, id)
	// A job that an earlier command left paused gets a fresh look.
	if _, err := q.db.Exec(ctx, `UPDATE jobs SET state = 'queued', run_at = {{now}}
		WHERE state = 'paused' AND (id = ? OR root = ?)`, root, root); err != nil {
		return nil, err
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	work, stop := context.WithCancel(ctx)
	defer stop()
	wg.Go(func() { q.upkeep(work, false) })
	q.poll(work, func() bool {
		if job, err = q.Get(work, id); err != nil || job.State.Finished() {
			return true
		}
		q.dispatch(work, &wg, root)
		err = q.blocked(work, root)
		return err != nil
	})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	return job, err
}

// blocked returns an error if all that is left of a tree of jobs is paused.
func (q *Queue) blocked(ctx context.Context, root int64) error {
	job, err := scanJob(q.db.QueryRow(ctx, `SELECT `+jobColumns+` FROM jobs WHERE (id = ? OR root = ?)
		AND state IN ('running', 'queued', 'paused') ORDER BY state DESC LIMIT 1`, root, root)) // paused sorts last
	if errors.Is(err, sql.ErrNoRows) || err == nil && job.State != Paused {
		return nil
	} else if err != nil {
		return err
	}
	return job.Err()
}

// dispatch starts jobs until there is no room or none is due. With a root, it keeps to that tree.
func (q *Queue) dispatch(ctx context.Context, wg *sync.WaitGroup, root int64) {
	for ctx.Err() == nil {
		r, err := q.claim(ctx, root)
		if r == nil {
			q.warn(ctx, "claim a job", err)
			return
		}
		wg.Go(func() { r.execute(ctx) })
	}
}

// claim takes the lease of the most urgent due job, if there is one and room for it.
func (q *Queue) claim(ctx context.Context, root int64) (*run, error) {
	q.claiming.Lock()
	defer q.claiming.Unlock()
	args := q.kindsWithRoom()
	if len(args) == 0 {
		return nil, nil
	}
	due := `SELECT id FROM jobs j WHERE state = 'queued' AND run_at <= {{now}} AND kind IN (?` + strings.Repeat(", ?", len(args)-1) + `)
		AND NOT EXISTS (SELECT 1 FROM jobs o WHERE o.lock_key = j.lock_key AND o.lock_key <> '' AND o.state = 'running')`
	if root != 0 {
		due, args = due+` AND (id = ? OR root = ?)`, append(args, root, root)
	}
	due += ` ORDER BY priority DESC, id LIMIT 1`
	// Look before taking the write lock: most polls find nothing.
	if ids, err := state.All(ctx, q.db, state.Column[int64], due, args...); len(ids) == 0 {
		return nil, err
	}
	// Not interruptible, or a shutdown could leave a job claimed and unrun until its lease lapses.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), q.opts.Lease+10*time.Second)
	defer cancel()
	var job *Job
	err := q.db.Tx(ctx, func(tx *state.Tx) (err error) {
		job, err = scanJob(tx.QueryRow(ctx, `UPDATE jobs SET state = 'running', runs = runs + 1, note = '',
			started_at = COALESCE(NULLIF(started_at, 0), {{now}})
			WHERE id = (`+due+` {{skip_locked}}) RETURNING `+jobColumns, args...))
		if err != nil {
			return err
		}
		job.Owner = q.owner
		_, err = q.leaseOf(job).Take(ctx, tx, `TRUE`) // the job was queued, so nobody held it
		return err
	})
	if errors.Is(err, sql.ErrNoRows) || state.IsDuplicate(err) { // another daemon took the job, or its lock
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	r := &run{queue: q, job: job, kind: q.kinds[job.Kind], foreground: root != 0, beat: func() {}}
	r.progress.Store(&progress{done: job.Done, total: job.Total})
	job.run, job.Area = r, r.kind.area
	r.kind.active++
	q.running[r] = struct{}{}
	return r, nil
}

// leaseOf returns the lease on one run of a job. A later run, even in this process, has another.
func (q *Queue) leaseOf(job *Job) lease.Lease {
	return q.holder().Row("jobs", `id = ? AND runs = ? AND state = 'running'`, job.ID, job.Runs)
}

func (q *Queue) kindsWithRoom() (names []any) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for name, k := range q.kinds {
		if k.active < k.concurrency && len(q.running) < q.opts.Workers {
			names = append(names, name)
		}
	}
	return names
}

// run is one claim of a job by this process.
type run struct {
	queue      *Queue
	job        *Job
	kind       *kind
	foreground bool // someone is waiting at a terminal
	progress   atomic.Pointer[progress]
	interrupt  context.CancelCauseFunc
	beat       func() // says that the job has moved on
}

type progress struct {
	done, total int64
	note        string
}

func (r *run) execute(parent context.Context) {
	q, job := r.queue, r.job
	defer func() {
		q.mu.Lock()
		r.kind.active--
		delete(q.running, r)
		q.mu.Unlock()
		q.notify()
	}()
	ctx, interrupt := context.WithCancelCause(parent)
	defer interrupt(nil)
	ctx, end := pulse.Begin(ctx, fmt.Sprintf("job %d (%s)", job.ID, job.Kind), job.Table)
	defer end(nil)
	r.interrupt, r.beat = interrupt, func() { pulse.Beat(ctx) }
	stopRenewing := q.holder().Keep(parent, r.heartbeat)
	stopPublishing := background(context.WithoutCancel(parent), r.publish)
	start := time.Now()
	result, err := r.call(ctx)
	stopPublishing()
	stopRenewing()

	backoff := q.opts.Backoff
	if r.foreground {
		backoff = min(backoff, 25*time.Millisecond)
		if errors.Is(err, stall.Err) { // the call has been tried again already, and somebody is waiting
			err = Permanent(err)
		}
	}
	o := decide(err, ctx.Err() != nil, job.Failures, r.kind.attempts, backoff)
	o.result = string(result)
	r.report(o, time.Since(start))

	ctx, cancel := context.WithTimeout(context.WithoutCancel(parent), q.opts.Lease+10*time.Second)
	defer cancel()
	// If this fails, the lease lapses and the job runs again.
	q.warn(ctx, "record the end of a job", q.db.Tx(ctx, func(tx *state.Tx) error {
		return record(ctx, tx, job, o, *r.progress.Load())
	}))
}

// call runs the handler. A panic fails the job and not the daemon.
func (r *run) call(ctx context.Context) (result []byte, err error) {
	defer func() {
		if p := recover(); p != nil {
			r.queue.opts.Log.Error("job panicked", "job", r.job.ID, "panic", p, "stack", string(debug.Stack()))
			result, err = nil, Permanent(fmt.Errorf("internal error: %v", p))
		}
	}()
	value, err := r.kind.handler(ctx, r.job)
	if err != nil {
		return nil, disk.Explain(err, "")
	}
	result, err = private.Marshal(value)
	return result, Permanent(err)
}

func (r *run) report(o outcome, took time.Duration) {
	log := r.queue.opts.Log.With("job", r.job.ID, "kind", r.job.Kind, "table", r.job.Table, "took", took.Round(time.Millisecond))
	label := "deferred"
	switch {
	case o.failed:
		label = "error"
		if !r.foreground { // the command reports the error itself
			log.Warn("job failed", "error", o.err, "retry", o.state == Queued)
		}
	case o.state == Waiting:
		label = "ok"
		log.Info("job ran")
	}
	runsTotal.WithLabelValues(r.job.Kind, label).Inc()
	runSeconds.WithLabelValues(r.job.Kind).Observe(took.Seconds())
}

// heartbeat renews the lease. Losing it is no fault, since the handler is told.
func (r *run) heartbeat(ctx context.Context) error {
	if err := r.renew(ctx, ""); !errors.Is(err, ErrLeaseLost) {
		return err
	}
	return nil
}

// publish stores new progress without waiting for the next heartbeat.
func (r *run) publish(ctx context.Context) {
	published := r.progress.Load()
	for retry.Sleep(ctx, r.queue.opts.Poll) {
		if current := r.progress.Load(); current != published {
			r.queue.warn(ctx, "store a job's progress", r.heartbeat(ctx))
			published = current
		}
	}
}

// renew extends the lease and stores the progress, and the checkpoint if there is one.
// If the job is no longer this run's to do, it interrupts the handler.
func (r *run) renew(ctx context.Context, checkpoint string) error {
	p := r.progress.Load()
	var cancelling bool
	err := r.queue.db.Tx(ctx, func(tx *state.Tx) error {
		if err := r.queue.leaseOf(r.job).Renew(ctx, tx); err != nil {
			return err
		}
		return tx.QueryRow(ctx, `UPDATE jobs SET done = ?, total = ?, note = ?,
			checkpoint = COALESCE(NULLIF(?, ''), checkpoint) WHERE id = ? RETURNING cancelling`,
			p.done, p.total, p.note, checkpoint, r.job.ID).Scan(&cancelling)
	})
	if errors.Is(err, lease.ErrLost) || err == nil && cancelling {
		r.interrupt(ErrLeaseLost)
		err = ErrLeaseLost
	}
	if err != nil {
		return fmt.Errorf("job %d: %w", r.job.ID, err)
	}
	return nil
}

// background runs fn until stop is called, which waits for it.
func background(ctx context.Context, fn func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var wg sync.WaitGroup
	wg.Go(func() { fn(ctx) })
	return func() {
		cancel()
		wg.Wait()
	}
}
