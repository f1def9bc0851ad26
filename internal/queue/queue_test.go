package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
)

// daemon is a queue with a connection of its own. Leases are long, so that only expire ends one.
type daemon struct {
	*Queue
	t *testing.T
}

func newDaemon(t *testing.T, url string) daemon {
	return daemon{New(statetest.Open(t, url), Options{
		Lease: time.Minute, Poll: 10 * time.Millisecond, Backoff: time.Millisecond, Log: slog.New(slog.DiscardHandler),
	}), t}
}

func single(t *testing.T) daemon {
	t.Parallel()
	return newDaemon(t, statetest.URL(t))
}

func pair(t *testing.T) (daemon, daemon) {
	t.Parallel()
	url := statetest.URL(t)
	return newDaemon(t, url), newDaemon(t, url)
}

func (d daemon) must(err error) {
	d.t.Helper()
	if err != nil {
		d.t.Fatal(err)
	}
}

func (d daemon) start() (stop func()) {
	stop = background(d.t.Context(), d.Run)
	d.t.Cleanup(stop)
	return stop
}

func (d daemon) add(spec Spec) int64 {
	d.t.Helper()
	job, err := d.Enqueue(d.t.Context(), spec)
	d.must(err)
	return job.ID
}

// await returns the job once it is in the state.
func (d daemon) await(id int64, want State) *Job {
	d.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		job, err := d.Get(d.t.Context(), id)
		d.must(err)
		if job.State == want {
			return job
		}
		if job.State.Finished() || time.Now().After(deadline) {
			d.t.Fatalf("job %d is %s (%s), want %s", id, job.State, job.Error, want)
		}
	}
}

// expire does what the passing of a lease's time would.
func (d daemon) expire() {
	_, err := d.db.Exec(d.t.Context(), `UPDATE jobs SET lease_until = 1`)
	d.must(err)
	d.must(d.takeOver(d.t.Context()))
}

func succeed(context.Context, *Job) (any, error) { return "ok", nil }

func TestPriorityAndTime(t *testing.T) {
	d := single(t)
	var order []string
	d.Handle("k", func(_ context.Context, j *Job) (any, error) {
		var name string
		err := j.Decode(&name)
		order = append(order, name)
		return name, err
	}, Concurrency(1))
	future := d.add(Spec{Kind: "k", Args: "future", Priority: 9, RunAt: time.Now().Add(time.Hour)})
	foreign := d.add(Spec{Kind: "unknown here"})
	d.add(Spec{Kind: "k", Args: "first low"})
	last := d.add(Spec{Kind: "k", Args: "second low"})
	d.add(Spec{Kind: "k", Args: "high", Priority: 1})
	stop := d.start()
	job := d.await(last, Succeeded)
	stop()
	if !slices.Equal(order, []string{"high", "first low", "second low"}) || string(job.Result) != `"second low"` {
		t.Error(order, string(job.Result))
	}
	d.await(future, Queued)
	d.await(foreign, Queued)
}

func TestTwoDaemonsRunEachJobOnceAndHonourLocks(t *testing.T) {
	a, b := pair(t)
	var runs, holders atomic.Int64
	handler := func(_ context.Context, j *Job) (any, error) {
		runs.Add(1)
		if j.Table == "locked" {
			defer holders.Add(-1)
			if holders.Add(1) > 1 {
				t.Error("two jobs hold one lock")
			}
			time.Sleep(5 * time.Millisecond)
		}
		return nil, nil
	}
	var ids []int64
	for range 15 {
		ids = append(ids, a.add(Spec{Kind: "k"}), b.add(Spec{Kind: "k", Table: "locked", Lock: "t"}))
	}
	for _, d := range []daemon{a, b} {
		d.Handle("k", handler, Concurrency(4))
		d.start()
	}
	for _, id := range ids {
		a.await(id, Succeeded)
	}
	if runs.Load() != 30 {
		t.Errorf("%d runs of 30 jobs", runs.Load())
	}
}

func TestKeyAndRerun(t *testing.T) {
	d := single(t)
	seen, release := make(chan string, 3), make(chan struct{})
	d.Handle("k", func(_ context.Context, j *Job) (any, error) {
		seen <- string(j.Args)
		<-release
		return nil, nil
	})
	id := d.add(Spec{Kind: "k", Key: "t", Args: 1, RunAt: time.Now().Add(time.Hour)})
	if twin := d.add(Spec{Kind: "k", Key: "t", Args: 2, Priority: 5, Rerun: true}); twin != id || d.await(id, Queued).Priority != 5 {
		t.Fatal("the twin was not merged")
	}
	d.start()
	first := <-seen
	d.add(Spec{Kind: "k", Key: "t", Args: 3, Rerun: true})
	d.add(Spec{Kind: "k", Key: "t", Args: 4, Rerun: true})
	close(release)
	second := <-seen
	jobs, err := d.List(t.Context(), Filter{Key: "t"})
	if first != "1" || second != "4" || len(jobs) != 2 {
		t.Error(first, second, len(jobs), err)
	}
}

func TestTakeoverFencesTheFirstDaemon(t *testing.T) {
	a, b := pair(t)
	saved, wake, late := make(chan error), make(chan struct{}), make(chan error, 2)
	a.Handle("k", func(ctx context.Context, j *Job) (any, error) {
		saved <- j.Save(ctx, "half")
		<-wake
		late <- j.Fence(context.WithoutCancel(ctx))
		late <- j.Save(context.WithoutCancel(ctx), "stale")
		return "from a", nil
	}, Concurrency(1))
	finish := make(chan struct{})
	b.Handle("k", func(_ context.Context, j *Job) (any, error) {
		var checkpoint string
		_, err := j.Saved(&checkpoint)
		saved <- err
		<-finish
		return "b after " + checkpoint, nil
	})
	id := a.add(Spec{Kind: "k"})
	stopA := a.start()
	a.must(<-saved)
	a.expire()
	if a.await(id, Running).Runs != 1 {
		t.Fatal("a daemon took over its own live job")
	}
	b.expire()
	b.start()
	b.must(<-saved)
	close(wake)
	for range 2 {
		if err := <-late; !errors.Is(err, ErrLeaseLost) {
			t.Errorf("after the takeover: %v", err)
		}
	}
	stopA() // a has now tried to record its result
	close(finish)
	if got := string(b.await(id, Succeeded).Result); got != `"b after half"` {
		t.Error(got)
	}
}

func TestLeaseLapsesOnlyWithoutHeartbeat(t *testing.T) {
	a, b := pair(t)
	a.opts.Lease, b.opts.Lease = 200*time.Millisecond, 200*time.Millisecond
	a.Handle("k", succeed)
	id := a.add(Spec{Kind: "k"})
	_, err := a.claim(t.Context(), 0) // and dies
	a.must(err)
	b.Handle("k", func(ctx context.Context, j *Job) (any, error) {
		var first, now int64
		for now <= first { // until the heartbeat has moved the lease
			if err := b.db.QueryRow(ctx, `SELECT lease_until FROM jobs`).Scan(&now); err != nil {
				return nil, err
			}
			setDefault(&first, now)
			time.Sleep(5 * time.Millisecond)
		}
		return nil, nil
	})
	b.start()
	if job := b.await(id, Succeeded); job.Runs != 2 || job.Failures != 0 {
		t.Errorf("%+v", job)
	}
}

func TestJobThatKillsItsDaemonsIsGivenUp(t *testing.T) {
	a, b := pair(t)
	a.opts.Workers = 100
	a.Handle("k", succeed, Concurrency(100))
	id := a.add(Spec{Kind: "k"})
	for range maxTakeovers + 1 {
		_, err := a.claim(t.Context(), 0)
		a.must(err)
		b.expire()
	}
	if job := b.await(id, Failed); !strings.Contains(job.Error, "given up") {
		t.Error(job.Error)
	}
}

func TestFailures(t *testing.T) {
	d := single(t)
	boom := errors.New("boom \x00\xff")
	for name, c := range map[string]struct {
		errs           []error // of each run; then success
		end            State
		runs, failures int64
	}{
		"heals":     {[]error{boom, boom}, Succeeded, 3, 2},
		"exhausts":  {[]error{boom, boom, boom}, Failed, 3, 3},
		"permanent": {[]error{fmt.Errorf("wrapped: %w", Permanent(boom))}, Failed, 1, 1},
		"snoozes":   {slices.Repeat([]error{Snooze(time.Millisecond, "later")}, 4), Succeeded, 5, 0},
		"panics":    {[]error{nil}, Failed, 1, 1},
	} {
		d.Handle(name, func(_ context.Context, j *Job) (any, error) {
			if int(j.Runs) > len(c.errs) {
				return nil, nil
			}
			if c.errs[j.Runs-1] == nil {
				panic("bug")
			}
			return nil, c.errs[j.Runs-1]
		}, Attempts(3))
		job, err := d.RunJob(t.Context(), d.add(Spec{Kind: name}))
		d.must(err)
		if job.State != c.end || job.Runs != c.runs || job.Failures != c.failures || (job.Error == "") != (c.end == Succeeded) {
			t.Errorf("%s: %+v", name, job)
		}
	}
}

func TestBackoffGrowsToALimit(t *testing.T) {
	for failures, want := range map[int64]time.Duration{0: 5 * time.Second, 2: 80 * time.Second, 90: maxBackoff} {
		if got := decide(errors.New("x"), false, failures, 100, 5*time.Second).delay; got != want {
			t.Errorf("after %d failures: %v, want %v", failures, got, want)
		}
	}
}

// fanOut has the kind "parent" enqueue three children, once.
func (d daemon) fanOut(then error) {
	d.Handle("parent", func(ctx context.Context, j *Job) (any, error) {
		if j.Runs > 1 {
			children, err := d.List(ctx, Filter{Parent: j.ID, State: Succeeded})
			return len(children), err
		}
		for i := range 3 {
			if _, err := d.Enqueue(ctx, Spec{Kind: "child", Parent: j.ID, Args: i}); err != nil {
				return nil, err
			}
		}
		return "planned", then
	})
}

func TestRunJobRunsOneTreeAndRetryOnlyItsFailures(t *testing.T) {
	d := single(t)
	d.fanOut(nil)
	var runs atomic.Int64
	d.Handle("child", func(_ context.Context, j *Job) (any, error) {
		if runs.Add(1); string(j.Args) == "1" && j.Runs == 1 {
			return nil, Permanent(errors.New("disk full"))
		}
		return nil, nil
	})
	other, id := d.add(Spec{Kind: "child", Priority: 9}), d.add(Spec{Kind: "parent"})
	job, err := d.RunJob(t.Context(), id)
	if d.must(err); job.State != Failed || !strings.Contains(job.Err().Error(), "disk full") {
		t.Fatalf("%+v", job)
	}
	d.must(d.Retry(t.Context(), id))
	job, err = d.RunJob(t.Context(), id)
	if d.must(err); job.State != Succeeded || string(job.Result) != `"planned"` || runs.Load() != 4 {
		t.Errorf("%+v after %d runs", job, runs.Load())
	}
	d.await(other, Queued)
	if err := d.Retry(t.Context(), id); !errors.Is(err, ErrState) {
		t.Errorf("retry of a success: %v", err)
	}
}

func TestARetryLeavesOutTheTimeThatAJobLayEnded(t *testing.T) {
	d := single(t)
	d.Handle("k", func(context.Context, *Job) (any, error) { return nil, Permanent(errors.New("disk full")) })
	id := d.add(Spec{Kind: "k"})
	first, err := d.RunJob(t.Context(), id)
	d.must(err)
	_, err = d.db.Exec(t.Context(), `UPDATE jobs SET started_at = started_at - ?, finished_at = finished_at - ?`, 24*time.Hour, 24*time.Hour)
	d.must(errors.Join(err, d.Retry(t.Context(), id)))
	second, err := d.RunJob(t.Context(), id)
	if d.must(err); second.StartedAt.Before(first.StartedAt) {
		t.Errorf("it counts from %v", second.StartedAt)
	}
}

func TestAwaitChildrenCallsTheParentAgain(t *testing.T) {
	a, b := pair(t)
	a.fanOut(ErrAwaitChildren)
	b.Handle("child", succeed)
	b.start()
	job, err := a.RunJob(t.Context(), a.add(Spec{Kind: "parent"}))
	if a.must(err); job.State != Succeeded || string(job.Result) != "3" {
		t.Errorf("%+v", job)
	}
}

func TestCancelReachesChildrenOnAnotherDaemon(t *testing.T) {
	a, b := pair(t)
	a.fanOut(nil)
	started := make(chan struct{}, 3)
	b.Handle("child", func(ctx context.Context, j *Job) (any, error) {
		started <- struct{}{}
		for i := int64(0); retry.Sleep(ctx, time.Millisecond); i++ {
			j.Progress(i, 0, "working")
		}
		return nil, context.Cause(ctx)
	}, Concurrency(1))
	id := a.add(Spec{Kind: "parent"})
	a.start()
	b.start()
	<-started
	a.await(id, Waiting)
	a.must(a.Cancel(t.Context(), id))
	a.await(id, Cancelled)
	children, err := a.List(t.Context(), Filter{Parent: id, State: Cancelled})
	if len(children) != 3 || len(started) != 0 {
		t.Errorf("%d cancelled, %d more started, %v", len(children), len(started), err)
	}
	if _, err := a.Enqueue(t.Context(), Spec{Kind: "child", Parent: id}); !errors.Is(err, ErrState) {
		t.Errorf("child of a cancelled job: %v", err)
	}
}

func TestShutdownRequeuesWithProgress(t *testing.T) {
	d := single(t)
	started := make(chan struct{})
	d.Handle("k", func(ctx context.Context, j *Job) (any, error) {
		j.Progress(3, 10, "")
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	id, stop := d.add(Spec{Kind: "k"}), d.start()
	<-started
	stop()
	if job := d.await(id, Queued); job.Failures != 0 || job.Done != 3 || job.Total != 10 {
		t.Errorf("%+v", job)
	}
}

func TestHoldAndRelease(t *testing.T) {
	d := single(t)
	d.Handle("k", func(_ context.Context, j *Job) (any, error) {
		if j.Runs == 1 {
			return nil, Hold("quota")
		}
		return nil, nil
	})
	id := d.add(Spec{Kind: "k"})
	if _, err := d.RunJob(t.Context(), id); err == nil || !strings.Contains(err.Error(), "paused: quota") {
		t.Fatal(err)
	}
	d.must(d.Release(t.Context()))
	d.start()
	d.await(id, Succeeded)
}

func TestPeriodicTaskRunsOnOneDaemonAtATime(t *testing.T) {
	a, b := pair(t)
	var inside, hourly atomic.Int64
	var ticks sync.WaitGroup
	var left atomic.Int64
	left.Store(10)
	ticks.Add(10)
	for _, d := range []daemon{a, b} {
		d.Every("often", time.Millisecond, func(context.Context) error {
			defer inside.Add(-1)
			if inside.Add(1) > 1 {
				t.Error("two daemons run one task")
			}
			time.Sleep(2 * time.Millisecond)
			if left.Add(-1) >= 0 {
				ticks.Done()
			}
			panic("this ends neither the task nor the daemon")
		})
		d.Every("hourly", time.Hour, func(context.Context) error { hourly.Add(1); return nil })
	}
	a.start()
	b.start()
	ticks.Wait()
	for hourly.Load() == 0 {
		time.Sleep(time.Millisecond)
	}
	if hourly.Load() != 1 {
		t.Errorf("the hourly task ran %d times", hourly.Load())
	}
}

func TestPruneKeepsRecentAndUnfinishedJobs(t *testing.T) {
	d := single(t)
	d.fanOut(nil)
	d.Handle("child", succeed)
	old, recent, unfinished := d.add(Spec{Kind: "parent"}), d.add(Spec{Kind: "child"}), d.add(Spec{Kind: "child"})
	for _, id := range []int64{old, recent} {
		_, err := d.RunJob(t.Context(), id)
		d.must(err)
	}
	_, err := d.db.Exec(t.Context(), `UPDATE jobs SET finished_at = 1 WHERE id = ?`, old)
	d.must(errors.Join(err, d.prune(t.Context())))
	jobs, err := d.List(t.Context(), Filter{})
	if len(jobs) != 2 || jobs[0].ID != unfinished || jobs[1].ID != recent {
		t.Error(len(jobs), err)
	}
}

func TestDemandCountsWhatMoreDaemonsCouldRun(t *testing.T) {
	a, _ := pair(t)
	for _, spec := range []Spec{{}, {}, {Lock: "x"}, {Lock: "x"}, {Lock: "y"}, {RunAt: time.Now().Add(time.Hour)}} {
		spec.Kind = "k"
		a.add(spec)
	}
	if n, err := a.demand(t.Context()); n != 4 || err != nil {
		t.Errorf("demand %d, %v", n, err)
	}
}
