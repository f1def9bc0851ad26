// Package rewrite replaces a group of data files by new ones that hold the same live rows, or those of them that
// meet a condition, in one commit. The optimizer, TTL and the query log all rewrite through it.
//
// Nothing is committed until the new files have been read back from the store, their row count and checksum equal
// the input's, and their manifest entries admit their rows.
// Output is deleted only when it is certain that no commit holds it or ever will.
package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/outage"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// attemptKey is the summary entry that tells apart two runs of one Group.
const attemptKey = "sastrugi.attempt"

// ErrMismatch means that the new files do not hold the rows of the old ones. Nothing was committed.
var ErrMismatch = errors.New("the rewritten rows differ from the originals")

// ErrGrew means that the new files came to more than a group's MaxBytes. Nothing was committed.
var ErrGrew = errors.New("the new files are far larger than the old")

// ErrMemory means that the rows do not fit in the Executor's Memory. Nothing was committed.
var ErrMemory = errors.New("out of memory")

// ErrListedTwice means that the table lists one of a group's files more than once. It wraps lake.ErrRefused.
var ErrListedTwice = fmt.Errorf("%w: the table lists a data file more than once", lake.ErrRefused)

// Group is the work of one commit.
type Group struct {
	// ID makes the commit happen at most once, however often the group is run. Empty means a fresh one.
	ID     string
	Branch string // main if empty
	// Data are the files to replace, of any partitions and specs. With none, only dangling delete files are dropped.
	Data []lake.File
	// Keep, if set, is a DuckDB condition on the table's columns. The other rows go, and the commit is an overwrite.
	// Kept is how many rows meet it, by a count of the caller's own.
	Keep string
	Kept int64
	// Layout orders the rows. If it is nil or has no order, the table's sort order applies, or else the order of arrival.
	Layout *layout.Layout
	// FileSize and RowGroupSize are targets in bytes; 0 leaves them to the layout, and then to the table's properties.
	FileSize, RowGroupSize int64
	// MaxBytes, if not 0, is the most that the new files may come to.
	MaxBytes int64
	// Tag, followed by a dash, starts the name of each new file.
	Tag string

	// Summary, Properties and Check go to the lake.Change.
	Summary, Properties map[string]string
	Check               func(context.Context, *lake.Table) error
}

// Result says what a group's commit did.
type Result struct {
	Table      *lake.Table // a version that has the commit
	SnapshotID int64       // 0 if there was nothing to commit
	// AlreadyDone is set if an earlier run made the commit. The counts are then those of its summary.
	AlreadyDone bool

	Rows                                     int64
	FilesRemoved, FilesAdded, DeletesRemoved int
	BytesRead, BytesWritten                  int64
}

// Executor runs groups. The zero value is usable.
type Executor struct {
	Memory  int64  // the cap for one call in bytes, beyond which it spills to TempDir; duck.DefaultMemory if 0
	TempDir string // the system's if empty
	Threads int    // all cores if 0
	// Progress, if set, is called at the start of each phase and about once a second, never twice at once.
	Progress func(Progress)
	// Session, if set, is used in place of a new DuckDB, and its settings in place of Memory, TempDir and Threads.
	Session *duck.Session
}

// Run rewrites a group that was planned on t. files holds the live files of t's branch, or at least all those of
// the group's partitions and any that share a delete file with them.
//
// Its errors wrap lake.ErrConflict if the group must be planned again, lake.ErrUnsupported, ErrListedTwice,
// ErrGrew, ErrMismatch, figures.ErrUnsound, or lake.ErrUnknownOutcome, after which running the same group again settles
// the matter.
func (e Executor) Run(ctx context.Context, t *lake.Table, files *lake.Files, g Group) (Result, error) {
	return e.replace(ctx, t, files, g, (*job).rewrite)
}

// Adopt is Run with the rows written by another engine, as plain Parquet files with the table's columns in order.
// The group must be one partition of the current spec. The table gets copies, so the caller deletes the files at paths.
func (e Executor) Adopt(ctx context.Context, t *lake.Table, files *lake.Files, g Group, paths []string) (Result, error) {
	return e.replace(ctx, t, files, g, func(j *job, ctx context.Context) error { return j.adopt(ctx, paths) })
}

func (e Executor) replace(ctx context.Context, t *lake.Table, files *lake.Files, g Group, write func(*job, context.Context) error) (Result, error) {
	now, err := t.Refresh(ctx)
	if err != nil {
		return Result{}, err
	}
	if done := now.Committed(g.ID); done != nil {
		return earlier(now, done), nil
	}
	if err := rows.Check(t, &lake.Files{Data: g.Data}); err != nil {
		return Result{}, err
	}
	if _, err := ListedOnce(files, g.Data); err != nil {
		return Result{}, fmt.Errorf("rewrite %s: nothing was committed: %w", t.Name, err)
	}
	ctx = outage.Patient(ctx)
	j := &job{Executor: e, Group: g, table: t, files: files, meter: startMeter(e.Progress, g.Data)}
	defer j.meter.stop()
	dying, err := j.dyingDeletes(ctx)
	if err == nil && len(g.Data) > 0 {
		err = j.withSession(ctx, func() error { return write(j, ctx) })
	}
	if err == nil && g.Keep != "" && countRows(j.written) != g.Kept {
		err = fmt.Errorf("%w: %d rows were to stay, and %d were written", ErrMismatch, g.Kept, countRows(j.written))
	}
	if err != nil {
		return Result{}, errors.Join(fmt.Errorf("rewrite %s: nothing was committed: %w", t.Name, err), rows.Discard(ctx, t, j.written))
	}
	if len(g.Data) == 0 && len(dying) == 0 {
		return Result{Table: now}, nil
	}
	return j.commit(ctx, dying)
}

// job is the state of one run of a group.
type job struct {
	Executor
	Group
	table   *lake.Table
	files   *lake.Files
	meter   *meter
	written []iceberg.DataFile
	limit   int64 // the memory cap, if the session is the job's own
}

func (j *job) commit(ctx context.Context, dying []lake.File) (Result, error) {
	j.meter.enter(Committing)
	id, attempt := cmp.Or(j.ID, uuid.NewString()), uuid.NewString()
	summary := map[string]string{attemptKey: attempt}
	maps.Copy(summary, j.Summary)
	operation := table.OpReplace
	if j.Keep != "" {
		operation = table.OpOverwrite
	}
	change := lake.Change{
		ID: id, Operation: operation, Branch: j.Branch, Add: j.written, Remove: slices.Concat(j.Data, dying),
		Summary: summary, Properties: j.Properties, Check: j.Check,
	}
	var now *lake.Table
	err := outage.Outlast(ctx, func() (err error) { // an unknown outcome hides its cause, and so ends this at once
		now, err = j.table.Commit(ctx, change)
		return err
	})
	if errors.Is(err, lake.ErrUnknownOutcome) {
		return Result{}, err
	} else if err != nil {
		return Result{}, errors.Join(err, rows.Discard(ctx, j.table, j.written))
	}
	done := now.Committed(id)
	if done == nil {
		return Result{}, fmt.Errorf("commit to %s: %w: the catalog accepted it, but does not show it", j.table.Name, lake.ErrUnknownOutcome)
	}
	if lake.SummaryOf(done, attemptKey) != attempt {
		_ = rows.Discard(ctx, j.table, j.written) // the group is done all the same, and what stays is only an orphan
		return earlier(now, done), nil
	}
	r := Result{Table: now, SnapshotID: done.SnapshotID, FilesRemoved: len(j.Data), FilesAdded: len(j.written), DeletesRemoved: len(dying)}
	for _, f := range j.Data {
		r.BytesRead += f.FileSizeBytes()
	}
	for _, f := range j.written {
		r.Rows, r.BytesWritten = r.Rows+f.Count(), r.BytesWritten+f.FileSizeBytes()
	}
	return r, nil
}

func earlier(t *lake.Table, s *table.Snapshot) Result {
	p := s.Summary.Properties
	return Result{
		Table: t, SnapshotID: s.SnapshotID, AlreadyDone: true, Rows: p.GetInt64("added-records", 0),
		FilesRemoved: p.GetInt("deleted-data-files", 0), FilesAdded: p.GetInt("added-data-files", 0), DeletesRemoved: p.GetInt("removed-delete-files", 0),
		BytesRead: p.GetInt64("removed-files-size", 0), BytesWritten: p.GetInt64("added-files-size", 0),
	}
}
