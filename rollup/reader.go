package rollup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	maxCachedRollups = 1024
	parallelStats    = 16
	checkTimeout     = 10 * time.Minute
	// reportInterval keeps a rollup that cannot be refreshed from causing an attempt on every query.
	reportInterval = time.Minute
)

// Rollup is one snapshot of a rollup table that passed its checks, set against one snapshot of its fact table.
// Its columns have their current names.
type Rollup struct {
	Definition
	Snapshot   int64 // of Table
	Bytes      int64 // the size of its data files
	Covered    []lake.File
	Uncovered  []lake.File   // data files that are new, or whose deletes have changed
	Dimensions []*lake.Table // one for each of Joins

	b                 *bound
	current, outdated []string
	refreshed         time.Time
	duplicate         error // set if a data file is in the fact table twice
}

// ReaderOptions tunes a Reader.
type ReaderOptions struct {
	Duck duck.Options
	// Repair is told, at most once a minute for a fact table, that a rollup of it is unusable. It must not block.
	Repair func(fact lake.Name)
}

// Reader finds the rollups that can stand in for a fact table. It is safe for concurrent use.
type Reader struct {
	lake    *lake.Lake
	options ReaderOptions
	flight  singleflight.Group

	mu       sync.Mutex
	checked  map[lake.Name]*checked
	reported map[lake.Name]time.Time
}

// checked is a snapshot of a rollup table whose files were read, and how they looked in the store at the time.
type checked struct {
	snapshot int64
	files    *lake.Files
	seen     map[string]storage.Info
	parts    map[string]part // nil if it is damaged
	compared atomic.Pointer[comparison]
}

// comparison is the coverage of the last files that a rollup was set against, which takes a digest of each.
// It holds no file, so that it keeps no listing in memory.
type comparison struct {
	files             weak.Pointer[lake.Files]
	context           string
	uncovered         []int // places among the data files, rising
	current, outdated []string
	duplicate         error
}

func (c *checked) compare(b *bound, files *lake.Files) *comparison {
	if last := c.compared.Load(); last != nil && last.files.Value() == files && last.context == b.context {
		return last
	}
	coverage := cover(files.Data, b.inputs(files), c.parts)
	now := &comparison{
		files: weak.Make(files), context: b.context,
		current: coverage.current, outdated: coverage.outdated, duplicate: checkUnique(files),
	}
	for i, f := range files.Data {
		if n := len(now.uncovered); n < len(coverage.uncovered) && coverage.uncovered[n].DataFile == f.DataFile {
			now.uncovered = append(now.uncovered, i)
		}
	}
	c.compared.Store(now)
	return now
}

// split returns the covered files and the others.
func (c *comparison) split(data []lake.File) (covered, uncovered []lake.File) {
	if len(c.uncovered) == 0 {
		return slices.Clip(data), nil
	}
	covered = make([]lake.File, 0, len(c.current))
	from := 0
	for _, i := range c.uncovered {
		covered, uncovered, from = append(covered, data[from:i]...), append(uncovered, data[i]), i+1
	}
	return append(covered, data[from:]...), uncovered
}

// NewReader returns a Reader of the rollups in l.
func NewReader(l *lake.Lake, o ReaderOptions) *Reader {
	return &Reader{lake: l, options: o, checked: map[lake.Name]*checked{}, reported: map[lake.Name]time.Time{}}
}

// Open returns the rollups that cover some of files, which must be those of fact's current snapshot.
// It cannot fail: a rollup that is missing, stale or damaged, or is not checked before ctx ends, is left out.
func (r *Reader) Open(ctx context.Context, fact *lake.Table, files *lake.Files) []*Rollup {
	all, _ := Defined(fact)
	var usable []*Rollup
	for _, d := range all {
		if one := r.OpenOne(ctx, fact, files, d); one != nil {
			usable = append(usable, one)
		}
	}
	return usable
}

// OpenOne is Open for one of fact's rollups. It returns nil where Open would leave that out.
func (r *Reader) OpenOne(ctx context.Context, fact *lake.Table, files *lake.Files, d Definition) *Rollup {
	if len(files.Data) == 0 {
		return nil
	}
	one, err := r.open(ctx, fact, files, d)
	switch {
	case err == nil && one.duplicate != nil:
	case err == nil && len(one.Covered) > 0 && (len(one.Uncovered) == 0 || one.b.canReadDirectly()):
		return one
	case ctx.Err() == nil && !errors.Is(err, ErrInvalid):
		r.report(fact.Name)
	}
	return nil
}

func (r *Reader) open(ctx context.Context, fact *lake.Table, files *lake.Files, d Definition) (*Rollup, error) {
	b, err := bind(ctx, r.lake, fact, d)
	if err != nil {
		return nil, err
	}
	stored, err := r.lake.Load(ctx, d.Table)
	if err != nil {
		return nil, err
	} else if err := b.checkOwner(stored); err != nil {
		return nil, err
	}
	state, err := r.check(ctx, stored)
	if err != nil {
		return nil, err
	} else if state.parts == nil {
		return nil, errDamaged
	}
	c := state.compare(b, files)
	one := &Rollup{
		Definition: b.Definition, Snapshot: state.snapshot, Dimensions: b.sources[1:],
		b: b, current: c.current, outdated: c.outdated, duplicate: c.duplicate,
	}
	one.Covered, one.Uncovered = c.split(files.Data)
	if head := stored.Head(""); head != nil {
		one.refreshed = time.UnixMilli(head.TimestampMs).UTC()
	}
	for _, f := range state.files.Data {
		one.Bytes += f.FileSizeBytes()
	}
	return one, nil
}

// check outlives ctx, so that a large rollup is ready for a later query if not for this one.
func (r *Reader) check(ctx context.Context, stored *lake.Table) (*checked, error) {
	outcome := r.flight.DoChan(fmt.Sprint(stored.Name, headID(stored)), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), checkTimeout)
		defer cancel()
		r.mu.Lock()
		last := r.checked[stored.Name]
		r.mu.Unlock()
		now, err := r.recheck(ctx, stored, last)
		if err != nil {
			return nil, err
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.checked) >= maxCachedRollups && last == nil {
			clear(r.checked)
		}
		r.checked[stored.Name] = now
		return now, nil
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case o := <-outcome:
		state, _ := o.Val.(*checked)
		return state, o.Err
	}
}

// recheck reads only the files that last has not seen with their present size and time.
func (r *Reader) recheck(ctx context.Context, stored *lake.Table, last *checked) (now *checked, err error) {
	if last == nil {
		last = &checked{}
	}
	now = &checked{snapshot: headID(stored), files: last.files}
	if now.files == nil || now.snapshot != last.snapshot {
		if now.files, err = stored.Files(ctx, stored.Head("")); err != nil {
			return nil, err
		}
	}
	if now.seen, err = statAll(ctx, stored.Store, now.files.Data); err != nil {
		return nil, err
	}
	known, unchanged := map[string]part{}, now.files == last.files
	for path, info := range now.seen {
		before, ok := last.seen[path]
		if !ok || before.Size != info.Size || !before.Modified.Equal(info.Modified) {
			unchanged = false
		} else if p, ok := last.parts[path]; ok {
			known[path] = p
		}
	}
	if unchanged {
		return last, nil
	}
	if now.parts, err = readParts(ctx, r.options.Duck, stored, now.files, known); errors.Is(err, errDamaged) {
		return now, nil
	}
	return now, err
}

// statAll gives a missing file the zero Info.
func statAll(ctx context.Context, store storage.Store, files []lake.File) (map[string]storage.Info, error) {
	infos := make([]storage.Info, len(files))
	var group errgroup.Group
	group.SetLimit(parallelStats)
	for i, f := range files {
		group.Go(func() (err error) {
			if infos[i], err = store.Stat(ctx, f.FilePath()); errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		})
	}
	err := group.Wait()
	seen := make(map[string]storage.Info, len(files))
	for i, f := range files {
		seen[f.FilePath()] = infos[i]
	}
	return seen, err
}

func (r *Reader) report(fact lake.Name) {
	r.mu.Lock()
	due := time.Since(r.reported[fact]) > reportInterval
	if due {
		r.reported[fact] = time.Now()
	}
	r.mu.Unlock()
	if due && r.options.Repair != nil {
		r.options.Repair(fact)
	}
}
