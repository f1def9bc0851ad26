package derived

import (
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/rollup"
)

const (
	// A candidate must halve the bytes of at least minQueries logged scans, and save minReduction of all the table's.
	minQueries   = 3
	minReduction = 0.02
	// A rollup is one more table to keep, so it must cut their bytes by this factor instead.
	rollupFactor = 5
	// A rollup that repays its building within so many days need not save minReduction: a dashboard is often a small
	// part of a table's bytes, and people wait for it.
	rollupPayback = 7
	// Something is unused if at least unusedQueries scans, over at least unusedSpan, have had no use for it.
	unusedQueries = 20
	unusedSpan    = 7 * 24 * time.Hour
)

// candidate is a rollup, or some indexes that work together.
type candidate struct {
	indexes []index.Index
	rollup  *rollup.Definition
	reads   []string // the table's columns that it reads

	storage  float64
	rebuilds float64   // a day, for changes to dimensions
	outcomes []outcome // by read
}

// outcome is the help that a read gets.
type outcome struct {
	skipped []bool    // by trial file; empty for none
	rollups []float64 // the sizes of those that answer it
}

func (o outcome) skips(file int) bool { return file < len(o.skipped) && o.skipped[file] }

func (o outcome) with(other outcome) outcome {
	both := outcome{rollups: slices.Concat(o.rollups, other.rollups), skipped: make([]bool, max(len(o.skipped), len(other.skipped)))}
	for i := range both.skipped {
		both.skipped[i] = o.skips(i) || other.skips(i)
	}
	return both
}

// noFile, given as the trial file to leave out, leaves out none.
const noFile = -1

// bytes predicts what a read costs with some help. An index cannot save what Trino skips already by row groups,
// so its saving counts from all that the unpruned files hold.
func (r *read) bytes(o outcome, leftOut int) float64 {
	var all, kept float64
	for i, weight := range r.weights {
		if i == leftOut {
			continue
		}
		if all += weight; !o.skips(i) {
			kept += weight
		}
	}
	after := r.before
	if all > 0 {
		after = min(after, max(r.before, r.exposed)*kept/all)
	}
	return slices.Min(append([]float64{after}, o.rollups...))
}

// gain returns the bytes a day that c saves beyond the help that reads have now, and how many logged scans it halves,
// or cuts by rollupFactor.
func (s *study) gain(c *candidate, leftOut int) (saved, halved float64) {
	factor := 2.0
	if c.rollup != nil {
		factor = rollupFactor
	}
	for i, r := range s.reads {
		before, after := r.bytes(r.now, leftOut), r.bytes(r.now.with(c.outcomes[i]), leftOut)
		if saved += (before - after) * r.PerDay; after < before/factor {
			halved += r.Count
		}
	}
	return saved, halved
}

func (s *study) bytesPerDay() (total float64) {
	for _, r := range s.reads {
		total += r.before * r.PerDay
	}
	return total
}

// costs returns the bytes read to build c, and each day to keep it up to date.
func (s *study) costs(c *candidate) (build, upkeep float64) {
	share := s.shareOf(c.columns())
	return share * s.bytes, share * (s.added + c.rebuilds*s.bytes)
}

// columns returns the columns of the table that c reads, each once.
func (c *candidate) columns() []string { return slices.Compact(slices.Sorted(slices.Values(c.reads))) }

// choose takes candidates one by one, each time the one that saves the most beyond its upkeep for each byte of
// storage, until none that fits in room is worth it. Each is credited only with what those before it left.
func (s *study) choose(candidates []*candidate, room float64) (advice []recommend.Recommendation) {
	// Sizes below this count as equal, so that of two small rollups the more useful wins and not the smaller.
	floor := max(1, room/20)
	for {
		var best *candidate
		var bestWorth float64
		for _, c := range candidates {
			saved, halved := s.gain(c, noFile)
			build, upkeep := s.costs(c)
			matters := saved >= minReduction*s.bytesPerDay() || c.rollup != nil && (saved-upkeep)*rollupPayback >= build
			worth := (saved - upkeep) / max(c.storage, floor)
			if worth > bestWorth && c.storage <= room && halved >= minQueries && matters {
				best, bestWorth = c, worth
			}
		}
		if best == nil {
			return advice
		}
		advice, room = append(advice, s.toBuild(best)), room-best.storage
		for i, r := range s.reads {
			r.now = r.now.with(best.outcomes[i])
		}
		candidates = slices.DeleteFunc(candidates, func(c *candidate) bool { return c == best })
	}
}

// unused advises dropping what no logged scan could have used.
func (s *study) unused(present []*candidate) (advice []recommend.Recommendation) {
	if e := s.evidence(); e.Queries < unusedQueries || e.To.Sub(e.From) < unusedSpan {
		return nil
	}
	for _, c := range present {
		answers := slices.ContainsFunc(c.outcomes, func(o outcome) bool { return o.rollups != nil })
		if !answers && !slices.ContainsFunc(s.reads, c.mayServe) {
			advice = append(advice, s.toDrop(c))
		}
	}
	return advice
}

// mayServe errs towards yes. The gateway can use a rollup for one part of a statement, or through a view,
// and a filter whose literals were hidden does not bind.
func (c *candidate) mayServe(r *read) bool {
	if c.rollup != nil {
		mine := c.columns()
		return !slices.ContainsFunc(r.Columns, func(column string) bool { return !slices.Contains(mine, column) })
	}
	columns := r.Filter.Columns()
	if c.indexes[0].Expression != "" {
		columns = r.Columns
	}
	return slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, c.reads[0]) })
}
