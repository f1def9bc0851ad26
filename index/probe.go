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
	// batchesPerReader is few enough that the readers seldom meet, and enough to even out slow files.
	batchesPerReader = 8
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
func (p *Prober) Probe(ctx context.Context, t *lake.Table, files []lake.File, e predicate.Expr) (r Result) {
	places := make([]int, len(files))
	for i := range places {
		places[i] = i
	}
	var used []*shelf
	verdicts, unindexed := p.probe(ctx, t, NewLineup(files), places, e)
	for i, v := range verdicts {
		if v.proof == nil {
			continue
		}
		for _, s := range v.proof.by {
			if !slices.Contains(used, s) {
				used, r.Used = append(used, s), append(r.Used, s.Index)
			}
		}
		r.Excluded = append(r.Excluded, Exclusion{files[i], v.proof.reason})
	}
	r.Unindexed = unindexed
	return r
}

// ProbeLineup is Probe for the files at some places of a Lineup. It calls exclude for each that is ruled out, in the
// order of places, and returns what Result.Unindexed would hold.
func (p *Prober) ProbeLineup(
	ctx context.Context, t *lake.Table, l *Lineup, places []int, e predicate.Expr, exclude func(place int, reason string),
) int {
	verdicts, unindexed := p.probe(ctx, t, l, places, e)
	for i, v := range verdicts {
		if v.proof != nil {
			exclude(places[i], v.proof.reason)
		}
	}
	return unindexed
}

// probe returns a verdict for each place, or none if the indexes can rule nothing out.
func (p *Prober) probe(ctx context.Context, t *lake.Table, l *Lineup, places []int, e predicate.Expr) (verdicts []verdict, unindexed int) {
	shelves := p.home.shelves(t)
	if len(shelves) == 0 {
		return nil, 0
	}
	test := compile(Bind(e, t.Metadata.CurrentSchema()), shelves)
	if test == nil {
		return nil, 0
	}
	verdicts = make([]verdict, len(places))
	batch := 1 + len(places)/(batchesPerReader*probeReaders)
	var taken atomic.Int64
	var readers sync.WaitGroup
	for range min(probeReaders, len(places)) {
		readers.Go(func() {
			tr := trial{prober: p, lineup: l}
			for end := int(taken.Add(int64(batch))); end-batch < len(places); end = int(taken.Add(int64(batch))) {
				for i := end - batch; i < min(end, len(places)); i++ {
					if verdicts[i].fault = ctx.Err(); verdicts[i].fault == nil {
						verdicts[i] = tr.judge(ctx, places[i], test)
					}
				}
			}
		})
	}
	readers.Wait()
	var missing []lake.File
	for i, v := range verdicts {
		if v.fault == nil {
			continue
		}
		if v.proof == nil {
			unindexed++
		}
		if errors.Is(v.fault, errDamaged) {
			p.report(t.Name, Verify)
		} else if errors.Is(v.fault, fs.ErrNotExist) {
			missing = append(missing, l.files[places[i]])
		}
	}
	p.reportMissing(ctx, t, missing)
	return verdicts, unindexed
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
