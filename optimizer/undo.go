package optimizer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer/internal/undo"
)

// UndoResult is the result of a KindUndo job, or what it would be.
type UndoResult struct {
	Job            int64     `json:"job" doc:"The job that is undone."`
	Table          lake.Name `json:"table"`
	FilesRemoved   int       `json:"files_removed"`
	FilesRestored  int       `json:"files_restored" doc:"Data and delete files."`
	LayoutRestored bool      `json:"layout_restored"`
	Kept           string    `json:"kept,omitempty" doc:"Why a revert left the rewritten files in place."`
}

type undoArgs struct {
	Version int       `json:"version"`
	Job     int64     `json:"job"`
	Table   lake.Name `json:"table"`
	// Lenient has the layout put back even if the files cannot be.
	Lenient  bool   `json:"lenient,omitempty"`
	CommitID string `json:"commit_id"`
}

// PreviewUndo says what Undo would do, or fails with the reason why that is unsafe, which wraps lake.ErrRefused.
func (s *Service) PreviewUndo(ctx context.Context, id int64) (*UndoResult, error) {
	job, err := s.queue.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	switch {
	case job.Kind != KindOptimize:
		return nil, invalidError{fmt.Errorf("job %d is of kind %s; only %s jobs can be undone", id, job.Kind, KindOptimize)}
	case !job.State.Finished():
		return nil, fmt.Errorf("undo job %d: %w: it is %s; cancel it first", id, queue.ErrState, job.State)
	}
	name, err := lake.ParseName(job.Table)
	if err != nil {
		return nil, err
	}
	u, err := s.planUndo(ctx, undoArgs{Job: id, Table: name})
	if err == nil && u.FilesRemoved+u.FilesRestored == 0 && !u.LayoutRestored {
		err = fmt.Errorf("undo job %d: %w: it rewrote no files", id, lake.ErrRefused)
	}
	return &u.UndoResult, err
}

// Undo queues a job that swaps back the files which a finished job replaced, as copies and in one commit,
// and restores the layout that it replaced. It works during a pause.
func (s *Service) Undo(ctx context.Context, id int64, actor string) (*queue.Job, error) {
	preview, err := s.PreviewUndo(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.enqueueUndo(ctx, undoArgs{Job: id, Table: preview.Table}, 0, actor)
}

// Revert is Undo for a job in any state and of any age. It cancels the job if need be, and restores the earlier layout
// even if the files must stay as they are. parent, unless zero, is a job that is to wait for it.
func (s *Service) Revert(ctx context.Context, id, parent int64, actor string) (*queue.Job, error) {
	var change layoutChange
	if _, err := s.db.Get(ctx, layoutChangeKey(id), &change); err != nil {
		return nil, err
	}
	switch job, err := s.queue.Get(ctx, id); {
	case errors.Is(err, queue.ErrNotFound) && change.Version != 0: // long forgotten
	case err != nil:
		return nil, err
	case job.Kind != KindOptimize:
		return nil, invalidError{fmt.Errorf("job %d is of kind %s; only %s jobs can be reverted", id, job.Kind, KindOptimize)}
	default:
		if err := s.queue.Cancel(ctx, id); err != nil && !errors.Is(err, queue.ErrState) {
			return nil, err
		}
		if change.Table, err = lake.ParseName(job.Table); err != nil {
			return nil, err
		}
	}
	return s.enqueueUndo(ctx, undoArgs{Job: id, Table: change.Table, Lenient: true}, parent, actor)
}

func (s *Service) enqueueUndo(ctx context.Context, args undoArgs, parent int64, actor string) (*queue.Job, error) {
	args.Version, args.CommitID = formatVersion, uuid.NewString()
	return s.queue.Enqueue(ctx, queue.Spec{
		Kind: KindUndo, Table: args.Table.String(), Key: fmt.Sprint(args.Job), Priority: manualPriority, Parent: parent, Actor: actor, Args: args,
	})
}

type undoPlan struct {
	UndoResult
	table  *lake.Table
	change lake.Change
	layout layoutChange
}

func (s *Service) planUndo(ctx context.Context, args undoArgs) (u undoPlan, err error) {
	u.Job, u.Table = args.Job, args.Table
	if u.table, err = s.lake.Load(ctx, args.Table); err != nil {
		return u, err
	}
	if _, err := s.db.Get(ctx, layoutChangeKey(args.Job), &u.layout); err != nil {
		return u, err
	}
	u.LayoutRestored = u.layout.inForce(u.table)
	if u.table.Committed(args.CommitID) != nil {
		return u, nil // an earlier run died after swapping the files
	}
	snapshots, err := s.snapshotsOf(ctx, u.table, args.Job)
	if err == nil {
		u.change, err = undo.Plan(ctx, u.table, snapshots)
	}
	switch {
	case args.Lenient && errors.Is(err, lake.ErrRefused):
		u.Kept = err.Error()
	case err != nil:
		return u, fmt.Errorf("undo job %d on %s: %w", args.Job, args.Table, err)
	}
	u.FilesRemoved, u.FilesRestored = len(u.change.Remove), len(u.change.Restore)
	return u, nil
}

// snapshotsOf returns the rewrites that a job's children committed, whether or not they lived to report them.
func (s *Service) snapshotsOf(ctx context.Context, t *lake.Table, id int64) (snapshots []*table.Snapshot, err error) {
	if _, err := s.queue.Get(ctx, id); errors.Is(err, queue.ErrNotFound) {
		return nil, fmt.Errorf("%w: the job is too old for its files to be known", lake.ErrRefused)
	}
	children, err := s.queue.List(ctx, queue.Filter{Parent: id})
	if err != nil {
		return nil, err
	}
	for _, child := range children {
		var args groupArgs
		var result Result
		if err := child.Decode(&args); err != nil {
			return nil, err
		}
		if child.State == queue.Succeeded {
			if err := json.Unmarshal(child.Result, &result); err != nil {
				return nil, err
			}
		}
		if snapshot := cmp.Or(t.Committed(args.CommitID), t.Metadata.SnapshotByID(result.AfterSnapshot)); snapshot != nil {
			snapshots = append(snapshots, snapshot)
		} else if result.Commits > 0 {
			return nil, fmt.Errorf("%w: its snapshot %d has expired", lake.ErrRefused, result.AfterSnapshot)
		}
	}
	return snapshots, nil
}

func (s *Service) runUndo(ctx context.Context, job *queue.Job) (any, error) {
	var args undoArgs
	if err := decodeArgs(job, &args, &args.Version); err != nil {
		return nil, err
	}
	if target, err := s.queue.Get(ctx, args.Job); err == nil && !target.State.Finished() {
		return nil, queue.Snooze(time.Second, fmt.Sprintf("waiting for job %d to stop", args.Job))
	}
	u, err := s.planUndo(ctx, args)
	if err != nil {
		return nil, final(err)
	}
	if u.FilesRemoved+u.FilesRestored > 0 {
		u.change.ID, u.change.Summary = args.CommitID, summary(job.ID, undoAction)
		if u.table, err = s.swapBack(s.underHolds(ctx), u.table, u.change); err != nil {
			return nil, final(holdJob(err))
		}
	}
	if u.LayoutRestored {
		if err := restoreLayout(ctx, u.table, u.layout); err != nil {
			return nil, final(err)
		}
	}
	return u.UndoResult, errors.Join(s.Changed(ctx, args.Table), s.db.Delete(ctx, layoutChangeKey(args.Job)))
}

// swapBack asks the guards first, so as not to copy files for a commit that they would stop.
func (s *Service) swapBack(ctx context.Context, t *lake.Table, change lake.Change) (*lake.Table, error) {
	if err := s.lake.Permit(ctx, t); err != nil {
		return nil, err
	}
	change, err := undo.Copy(ctx, t, change)
	if err != nil {
		return nil, fmt.Errorf("undo on %s: nothing was committed: %w", t.Name, err)
	}
	return t.Commit(ctx, change)
}

// undoAction marks the snapshot of an undo, after which autotune rests.
const undoAction = "undo"
