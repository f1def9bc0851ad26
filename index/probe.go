package index

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

const (
	defaultCacheBytes = 256 << 20
	// probeReaders is how many files one probe looks at together; on a cold cache each waits for the store.
	probeReaders = 32
	// faultLifetime is how long a missing or damaged index is not asked for again.
	faultLifetime = 15 * time.Second
	// reportInterval keeps a file that cannot be indexed from causing a repair on every query.
	reportInterval = 5 * time.Minute
)

// ProberOptions tunes a Prober.
type ProberOptions struct {
	CacheBytes int64 // 256 MiB by default
	// Repair is told, at most every five minutes for a table and depth, that a Sync is needed. It must not block.
	Repair func(table lake.Name, depth Depth)
}

// Prober finds the data files that a filter cannot match. It is safe for concurrent use.
type Prober struct {
	home   Home
	cache  *cache
	repair func(lake.Name, Depth)
	epoch  atomic.Int64

	mu       sync.Mutex
	reported map[repairKey]time.Time
}

type repairKey struct {
	table lake.Name
	depth Depth
}

// undecided keys the time at which a table's missing indexes were last looked into.
const undecided Depth = -1

// NewProber returns a Prober of the indexes in home.
func NewProber(home Home, o ProberOptions) *Prober {
	return &Prober{
		home: home, cache: newCache(cmp.Or(max(o.CacheBytes, 0), defaultCacheBytes)),
		repair: o.Repair, reported: map[repairKey]time.Time{},
	}
}

// Retry makes the next probes look again for index files that were missing or damaged. Call it after a Sync.
func (p *Prober) Retry() { p.epoch.Add(1) }

// Result is what a probe proved.
type Result struct {
	Excluded  []Exclusion // in the order of the files given
	Used      []Index     // those that excluded a file
	Unindexed int         // files that were kept, and had an index missing, damaged or not read in time
}

// Exclusion is a data file in which no row matches.
type Exclusion struct {
	File   lake.File
	Reason string
}

// Probe returns those of t's data files in which the indexes prove that no row matches e, whose columns are
// those of the current schema. It cannot fail: a file is kept if its index cannot be read before ctx ends.
func (p *Prober) Probe(ctx context.Context, t *lake.Table, files []lake.File, e predicate.Expr) Result {
	shelves := p.home.shelves(t)
	if len(shelves) == 0 {
		return Result{}
	}
	test := compile(Bind(e, t.Metadata.CurrentSchema()), shelves)
	if test == nil {
		return Result{}
	}
	verdicts := make([]verdict, len(files))
	var next atomic.Int64
	var readers sync.WaitGroup
	for range min(probeReaders, len(files)) {
		readers.Go(func() {
			tr := trial{prober: p}
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if err := cmp.Or(ctx.Err(), indexable(files[i])); err != nil {
					verdicts[i].fault = err
					continue
				}
				verdicts[i] = tr.judge(ctx, &files[i], test)
			}
		})
	}
	readers.Wait()
	return p.collect(ctx, t, files, verdicts)
}

func (p *Prober) collect(ctx context.Context, t *lake.Table, files []lake.File, verdicts []verdict) (r Result) {
	var used []*shelf
	var missing []lake.File
	for i, v := range verdicts {
		switch {
		case v.fault == nil:
		case errors.Is(v.fault, errDamaged):
			p.report(t.Name, Verify)
		case errors.Is(v.fault, fs.ErrNotExist):
			missing = append(missing, files[i])
		}
		if v.proof == nil {
			if v.fault != nil {
				r.Unindexed++
			}
			continue
		}
		for _, s := range v.proof.by {
			if !slices.Contains(used, s) {
				used, r.Used = append(used, s), append(r.Used, s.Index)
			}
		}
		if r.Excluded == nil {
			r.Excluded = make([]Exclusion, 0, len(files)-i)
		}
		r.Excluded = append(r.Excluded, Exclusion{files[i], v.proof.reason})
	}
	p.reportMissing(ctx, t, missing)
	return r
}

// reportMissing tells files that a Sync has yet to reach, which are usual, from those whose indexes were lost.
func (p *Prober) reportMissing(ctx context.Context, t *lake.Table, missing []lake.File) {
	if len(missing) == 0 || p.repair == nil || !p.due(repairKey{t.Name, undecided}, faultLifetime) {
		return
	}
	pending, whole := t.Since(p.home.readCursor(ctx, t).Snapshot)
	isLost := func(f lake.File) bool {
		return !slices.ContainsFunc(pending, func(s *table.Snapshot) bool { return s.SnapshotID == f.AddedBy })
	}
	if whole && slices.ContainsFunc(missing, isLost) {
		p.report(t.Name, Reconcile)
	} else {
		p.report(t.Name, Follow)
	}
}

func (p *Prober) report(table lake.Name, depth Depth) {
	if p.repair != nil && p.due(repairKey{table, depth}, reportInterval) {
		p.repair(table, depth)
	}
}

// due reports true at most once in an interval for each key.
func (p *Prober) due(key repairKey, interval time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.reported[key]) < interval {
		return false
	}
	p.reported[key] = time.Now()
	return true
}
