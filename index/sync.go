package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	defaultParallel = 2
	// Files are fetched ahead by their weight, so that for each that is being indexed 2 large ones or 16 small ones
	// are on their way or on scratch disk.
	lightestFile, heaviestFile = 2 << 20, 16 << 20
	// maxFailures ends a Sync in which file after file fails, as when the store is down.
	maxFailures = 100
)

// Builder keeps a table's index files and statistics in step with its data files.
type Builder struct {
	Home Home
	// Discard disposes of index files that are no longer needed. If it is nil, they stay.
	Discard  func(ctx context.Context, t *lake.Table, reason string, paths ...string) error
	Duck     duck.Options
	Parallel int                   // data files indexed at once; 2 by default
	Progress func(done, total int) // in data files; may be nil
}

// Report says what a Sync did.
type Report struct {
	Built      int   `json:"built" doc:"Index files written"`
	Bytes      int64 `json:"bytes" doc:"Their size"`
	Damaged    int   `json:"damaged" doc:"Index files that failed their checks, and were rebuilt"`
	Removed    int   `json:"removed" doc:"Index files of data files or indexes that are gone"`
	Statistics bool  `json:"statistics" doc:"Whether a statistics file was written"`
}

// Sync builds the index files that t's current snapshot lacks, discards those that it no longer needs, and
// refreshes its statistics. It can be stopped at any point and run again. A data file that cannot be indexed
// does not hold up the others, and is named in the error.
func (b Builder) Sync(ctx context.Context, t *lake.Table, depth Depth) (Report, error) {
	var r Report
	err := b.syncFiles(ctx, t, depth, &r)
	if ctx.Err() == nil {
		var statsErr error
		r.Statistics, statsErr = b.syncStatistics(ctx, t, depth)
		err = errors.Join(err, statsErr)
	}
	if err != nil {
		return r, fmt.Errorf("index %s: %w", t.Name, err)
	}
	return r, nil
}

func (b Builder) syncFiles(ctx context.Context, t *lake.Table, depth Depth, r *Report) error {
	shelves := b.Home.shelves(t)
	if len(shelves) == 0 {
		return b.clear(ctx, t, r)
	}
	if storage.Within(t.Metadata.Location(), b.Home.Root) {
		return fmt.Errorf("%s lies inside the table, where it would be cleaned away; set index.location", b.Home.Root)
	}
	last, now := b.Home.readCursor(ctx, t), cursorAt(t, shelves)
	if last.Indexes != now.Indexes {
		depth = max(depth, Reconcile)
	}
	data, stored, err := b.survey(ctx, t, shelves, last.Snapshot, depth)
	if err != nil {
		return err
	}
	if depth == Verify {
		if r.Damaged, err = forgetDamaged(ctx, shelves, data, stored); err != nil {
			return err
		}
	}
	p := makePlan(shelves, data, stored)
	if err := errors.Join(b.buildAll(ctx, t, p.build, r), b.discard(ctx, t, p.obsolete, r)); err != nil || last == now {
		return err
	}
	return b.Home.writeCursor(ctx, t, now)
}

// survey returns the data files to be considered, and the index files that they and departed ones have.
func (b Builder) survey(ctx context.Context, t *lake.Table, shelves []*shelf, since int64, depth Depth) ([]lake.File, map[string]int64, error) {
	if depth == Follow {
		came, left, ok, err := changes(ctx, t, since)
		if err != nil {
			return nil, nil, err
		} else if ok {
			stored, err := statAll(ctx, shelves, slices.Concat(came, left))
			return came, stored, err
		}
	}
	files, err := t.Files(ctx, t.Head(""))
	if err != nil {
		return nil, nil, err
	}
	stored, err := b.Home.list(ctx, t)
	return files.Data, stored, err
}

// forgetDamaged takes out of stored the index files that fail their checks, and counts them.
func forgetDamaged(ctx context.Context, shelves []*shelf, data []lake.File, stored map[string]int64) (n int, err error) {
	for _, s := range shelves {
		for _, d := range data {
			f := s.fileFor(d)
			if _, ok := stored[f.path()]; !ok {
				continue
			}
			if err := cmp.Or(ctx.Err(), f.verify(ctx)); errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
				delete(stored, f.path())
				n++
			} else if err != nil {
				return n, err
			}
		}
	}
	return n, nil
}

func (b Builder) buildAll(ctx context.Context, t *lake.Table, work [][]indexFile, r *Report) error {
	if len(work) == 0 {
		return nil
	}
	sess, err := duck.Open(ctx, b.Duck)
	if err != nil {
		return err
	}
	defer sess.Close()
	var mu sync.Mutex
	var done int
	var failures []error
	group, groupCtx := errgroup.WithContext(ctx)
	turns := make(chan struct{}, cmp.Or(b.Parallel, defaultParallel))
	inFlight := semaphore.NewWeighted(int64(cap(turns)) * 2 * heaviestFile)
	for _, wanted := range work {
		weight := min(max(wanted[0].data.FileSizeBytes(), lightestFile), heaviestFile)
		if inFlight.Acquire(groupCtx, weight) != nil {
			break
		}
		group.Go(func() error {
			defer inFlight.Release(weight)
			size, err := build(groupCtx, sess, t, wanted, turns)
			mu.Lock()
			defer mu.Unlock()
			if done++; b.Progress != nil {
				b.Progress(done, len(work))
			}
			if err == nil {
				r.Built, r.Bytes = r.Built+len(wanted), r.Bytes+size
			} else if failures = append(failures, fmt.Errorf("%s: %w", wanted[0].data.FilePath(), err)); len(failures) >= maxFailures {
				return err
			}
			return nil
		})
	}
	if _ = group.Wait(); ctx.Err() != nil || failures == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%d of %d data files were not indexed, and queries will read them; the first: %w",
		len(failures)+len(work)-done, len(work), failures[0])
}

func (b Builder) discard(ctx context.Context, t *lake.Table, paths []string, r *Report) error {
	if len(paths) == 0 || b.Discard == nil {
		return nil
	}
	if err := b.Discard(ctx, t, "index files of data files or indexes that are gone", paths...); err != nil {
		return err
	}
	r.Removed += len(paths)
	return nil
}

// clear discards all the index files of a table, and blanks its cursor.
func (b Builder) clear(ctx context.Context, t *lake.Table, r *Report) error {
	stored, err := b.Home.list(ctx, t)
	if err == nil {
		err = b.discard(ctx, t, slices.Sorted(maps.Keys(stored)), r)
	}
	if err != nil || b.Home.readCursor(ctx, t) == (cursor{}) {
		return err
	}
	return b.Home.writeCursor(ctx, t, cursor{})
}

func dataFiles(files []lake.File) []lake.File {
	return slices.DeleteFunc(slices.Clone(files), func(f lake.File) bool { return f.ContentType() != iceberg.EntryContentData })
}
