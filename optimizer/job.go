package optimizer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer/internal/survey"
)

// maxRounds is how often a person's job is planned, if other writers keep replacing the files of its groups.
const maxRounds = 3

// Keys of the summary of our snapshots.
const (
	jobKey    = "sastrugi.job"
	actionKey = "sastrugi.action"
)

// Result is the result of a KindOptimize job, and of each of its children.
type Result struct {
	// Outcome says what came of a job that succeeded. One that gave way to other writers succeeds too.
	Outcome string `json:"outcome,omitempty" enum:"done,partly_done,gave_way,nothing_to_do"`

	// BeforeSnapshot is the table's snapshot before the job, and AfterSnapshot the one after it.
	BeforeSnapshot int64 `json:"before_snapshot,omitempty"`
	AfterSnapshot  int64 `json:"after_snapshot,omitempty"`

	Commits         int   `json:"commits"`
	Rows            int64 `json:"rows"`
	FilesRemoved    int64 `json:"files_removed"`
	FilesAdded      int64 `json:"files_added"`
	DeletesRemoved  int64 `json:"deletes_removed"`
	BytesRead       int64 `json:"bytes_read"`
	BytesWritten    int64 `json:"bytes_written"`
	ManifestsMerged bool  `json:"manifests_merged,omitempty"`

	// GaveWay says why groups were left undone.
	GaveWay []string `json:"gave_way,omitempty"`
	// Stale says that another writer replaced files of a group, so that planning again may find work.
	Stale bool `json:"stale,omitempty"`
}

func (r *Result) add(o Result) {
	r.Commits, r.Rows, r.DeletesRemoved = r.Commits+o.Commits, r.Rows+o.Rows, r.DeletesRemoved+o.DeletesRemoved
	r.FilesRemoved, r.FilesAdded = r.FilesRemoved+o.FilesRemoved, r.FilesAdded+o.FilesAdded
	r.BytesRead, r.BytesWritten = r.BytesRead+o.BytesRead, r.BytesWritten+o.BytesWritten
	for _, reason := range o.GaveWay {
		if !slices.Contains(r.GaveWay, reason) && len(r.GaveWay) < 20 {
			r.GaveWay = append(r.GaveWay, reason)
		}
	}
}

// progress is the checkpoint of a KindOptimize job.
type progress struct {
	Before  int64 `json:"before"`
	Applied bool  `json:"applied"` // the request's layout has been set
}

// runPlan is called when the job starts, and again whenever its children have all ended.
func (s *Service) runPlan(ctx context.Context, job *queue.Job) (any, error) {
	ctx = s.manifests.Mark(ctx)
	var args planArgs
	if err := decodeArgs(job, &args, &args.Version); err != nil {
		return nil, err
	}
	done, err := s.collect(ctx, job.ID)
	if err != nil {
		return nil, err
	}
	t, err := s.lake.Load(ctx, args.Table)
	if err != nil {
		return nil, final(err)
	}
	at := progress{Before: headID(t)}
	if saved, err := job.Saved(&at); err != nil {
		return nil, err
	} else if !saved {
		if err := job.Save(ctx, at); err != nil {
			return nil, err
		}
	}
	if again := done.Stale && done.rounds < maxRounds && args.MaxBytes == 0 && !args.All; !args.Auto && (done.rounds == 0 || again) {
		if err := s.startRound(ctx, job, t, args.Request, at, done.rounds+1); err != nil {
			return nil, final(err)
		}
	}
	job.Progress(0, 0, "tidying delete files and manifests")
	if err := s.tidy(s.underHolds(ctx), args, job.ID, &done.Result); err != nil && !errors.Is(err, errHeld) {
		return nil, final(err)
	}
	if done.BeforeSnapshot == 0 {
		done.BeforeSnapshot = at.Before
	}
	if done.Commits > 0 { // the list of tables need not wait for the monitor to see them
		if err := s.Changed(ctx, args.Table); err != nil {
			return nil, err
		}
	}
	return done.concluded(done.undone), nil
}

type collected struct {
	Result
	rounds int
	undone bool // a group of the last round gave way; those of earlier rounds were planned again
}

// collect sums up a job's children. It returns queue.ErrAwaitChildren while some are unfinished.
func (s *Service) collect(ctx context.Context, id int64) (done collected, err error) {
	children, err := s.queue.List(ctx, queue.Filter{Parent: id})
	if err != nil {
		return done, err
	}
	if slices.ContainsFunc(children, func(c *queue.Job) bool { return !c.State.Finished() }) {
		return done, queue.ErrAwaitChildren
	}
	var failures []error
	for _, child := range slices.Backward(children) {
		var args groupArgs
		var result Result
		if err := child.Err(); err != nil {
			failures = append(failures, err)
			continue
		}
		if err := errors.Join(child.Decode(&args), json.Unmarshal(child.Result, &result)); err != nil {
			return done, err
		}
		if args.Round > done.rounds {
			done.rounds, done.Stale, done.undone = args.Round, false, false
		}
		if done.BeforeSnapshot == 0 {
			done.BeforeSnapshot = args.Planned
		}
		done.Stale = done.Stale || result.Stale
		done.undone = done.undone || len(result.GaveWay) > 0
		done.add(result)
	}
	if len(failures) > 0 {
		return done, queue.Permanent(fmt.Errorf("%d of %d groups were not rewritten; `sastrugi jobs retry %d` tries those again: %w",
			len(failures), len(children), id, failures[0]))
	}
	return done, nil
}

// startRound plans a request and queues its groups. It returns queue.ErrAwaitChildren if there are any.
func (s *Service) startRound(ctx context.Context, job *queue.Job, t *lake.Table, r Request, at progress, round int) error {
	if _, err := s.resolve(ctx, t, r); err != nil {
		return err
	}
	if err := s.checkHolds(ctx, t); err != nil {
		return holdJob(err)
	}
	if !at.Applied {
		var err error
		if t, err = s.applyLayout(ctx, t, r, job.ID); err != nil {
			return err
		}
		at.Applied = true
		if err := errors.Join(job.Save(ctx, at), s.cancelAutotune(ctx, t.Name)); err != nil {
			return err
		}
	} else if round > 1 && r.Layout != nil && !r.Once {
		r.Layout = nil // it is the table's now, unless someone has set another since
	}
	job.Progress(0, 0, "planning")
	in, err := s.resolve(ctx, t, r)
	if err != nil {
		return err
	}
	w, err := s.makePlan(ctx, in, nil, nil)
	if err != nil || len(w.Groups) == 0 {
		return err
	}
	if err := job.Fence(ctx); err != nil {
		return err
	}
	err = s.db.Tx(ctx, func(tx *state.Tx) error {
		return s.enqueueGroups(ctx, tx, job, w, groupArgs{Round: round, Memory: r.Memory, Where: r.Where, AllowGrowth: r.AllowGrowth})
	})
	if err != nil {
		return err
	}
	return queue.ErrAwaitChildren
}

// tidy drops the delete files that apply to nothing and merges small manifests. One commit merges only so many,
// and that is all that a request for some partitions waits for.
func (s *Service) tidy(ctx context.Context, args planArgs, job int64, result *Result) error {
	t, err := s.lake.Load(ctx, args.Table)
	if err != nil {
		return err
	}
	result.AfterSnapshot = headID(t)
	view, err := s.reader.ReadWhere(ctx, t, args.Partitions, predicate.Bind(args.Where, t.Metadata.CurrentSchema()))
	if err != nil {
		return err
	}
	deletes, err := survey.ReadDeletes(ctx, t, view.Files)
	if err != nil {
		return err
	}
	change := lake.Change{
		Operation: table.OpReplace, Remove: deletes.Dangling(), RewriteManifests: mergesManifests(view.SpareManifests, !args.Auto),
		Summary: summary(job, "tidy"),
	}
	for spare := view.SpareManifests; len(change.Remove) > 0 || change.RewriteManifests; {
		if t, err = t.Commit(ctx, change); errors.Is(err, lake.ErrConflict) {
			return nil // someone else is at it; the next job will see what is left
		} else if err != nil {
			return err
		}
		result.add(Result{Commits: 1, DeletesRemoved: int64(len(change.Remove))})
		result.AfterSnapshot, result.ManifestsMerged = headID(t), change.RewriteManifests
		manifests, err := t.Manifests(ctx, t.Head(""))
		if err != nil {
			return err
		}
		left := survey.SpareManifests(t, manifests)
		more := change.RewriteManifests && args.Where.IsAny() && left < spare && mergesManifests(left, true)
		change.Remove, change.RewriteManifests, spare = nil, more, left
	}
	return nil
}

func summary(job int64, action string) map[string]string {
	s := map[string]string{actionKey: action}
	if job != 0 {
		s[jobKey] = fmt.Sprint(job)
	}
	return s
}
