package sim

import (
	"math"
	"math/bits"
)

// reading is what a query costs.
type reading struct {
	bytes, requests, groups float64
	footers                 float64 // the part of bytes that any query reads of the files that it opens
	// unseen is the part of bytes that is read for splits which are then skipped. An older Trino leaves it out of its figures.
	unseen float64
}

// reported is what Trino would say that it read. Layouts are chosen by all the bytes, and predicted by these.
func (r reading) reported() float64 { return max(0, r.bytes-r.unseen) }

func (r reading) plus(other reading, times float64) reading {
	return reading{r.bytes + other.bytes*times, r.requests + other.requests*times, r.groups + other.groups*times, r.footers + other.footers*times, r.unseen + other.unseen*times}
}

// bloomMisses is the share of absent values that a Bloom filter lets through.
const bloomMisses = 0.01

// maxDictionary is the most values of a dictionary by which Trino skips. It reads a longer one all the same.
const maxDictionary = 8096

// plan is how a query reads one row group, in shares of its bytes.
type plan struct {
	all    float64 // the columns that it needs, and the gaps that are read with them
	filter float64 // the part of that which is read even if no row matches; Trino loads the rest lazily
	// rest is the part of all that lies in lazily loaded chunks, past their first buffer. It is read only up to the last match.
	rest   float64
	margin float64 // what lies before its first column and after its last
	// The requests for all, and for filter.
	ranges, filterRanges float64
}

// planFor plans the reads of a row group of so many rows, whose chunks lie in the given order.
func (s *Study) planFor(reads []columnUse, order []int, encodings []Encoding, rows float64) plan {
	var p plan
	var offset, start, end, head float64 // of the range being merged, in bytes
	var open, eager bool
	flush := func() {
		if !open {
			return
		}
		p.all, p.ranges = p.all+end-start, p.ranges+1
		if eager {
			p.filter, p.filterRanges = p.filter+end-start, p.filterRanges+1
		} else {
			p.rest += max(0, end-start-bufferSize)
		}
	}
	for _, i := range order {
		use, size := reads[i], encodings[i].Width*rows
		if use != unread {
			if !open {
				head = offset
			}
			if !open || offset-end > s.reader.MergeDistance || offset+size-start > bufferSize {
				flush()
				start, open, eager = offset, true, false
			}
			end, eager = offset+size, eager || use == filtered
		}
		offset += size
	}
	flush()
	if offset == 0 || !open {
		return plan{margin: math.Inf(1)}
	}
	return plan{p.all / offset, p.filter / offset, p.rest / offset, (head + offset - end) / offset, p.ranges, p.filterRanges}
}

// A row group is planned at several sizes, relative to its expected one. Whether a gap is read turns on a threshold, and
// real row groups fall on both sides of one that is near. Those of the present files are known more closely.
var (
	sizeSpread    = []float64{0.86, 0.93, 1, 1.07, 1.15}
	presentSpread = []float64{0.98, 0.99, 1, 1.01, 1.02}
)

// plansFor returns q's plan for each of arr's classes of row groups.
func (s *Study) plansFor(q *query, arr *arrangement) []plan {
	if plans, known := arr.plans[q.projection]; known {
		return plans
	}
	plans, spreads := make([]plan, len(arr.classes)), sizeSpread
	if arr.written {
		spreads = presentSpread
	}
	for i, rows := range arr.classes {
		mean, n := &plans[i], float64(len(spreads))
		for _, spread := range spreads {
			p := s.planFor(q.reads, arr.order, arr.encodings, rows*spread)
			*mean = plan{mean.all + p.all/n, mean.filter + p.filter/n, mean.rest + p.rest/n, p.margin,
				mean.ranges + p.ranges/n, mean.filterRanges + p.filterRanges/n}
		}
	}
	arr.plans[q.projection] = plans
	return plans
}

// replay returns what Trino would read for q.
func (s *Study) replay(q *query, arr *arrangement) reading {
	return s.replayAs(q, s.plansFor(q, arr), arr)
}

func (s *Study) replayAs(q *query, plans []plan, arr *arrangement) (total reading) {
	for i, files := range arr.parts {
		if q.Scale[i] == 0 {
			continue
		}
		for j := range files {
			f := &files[j]
			if q.admits(f.zones) {
				total = total.plus(s.readFile(q, plans, arr, f), q.Scale[i]*f.copies)
			}
		}
	}
	if s.reader.ReportsSkipped {
		total.unseen = 0
	}
	if q.Stops && total.groups > 1 {
		// The scan ends once it has its rows, which for a common value is after the few splits that start at once.
		share := min(1, max(4/total.groups, 1/(s.matches(q)+1)))
		total = reading{}.plus(total, share)
	}
	return total
}

// matches estimates how many rows satisfy q.
func (s *Study) matches(q *query) float64 {
	rows := s.rows() * q.residual
	for i := range q.terms {
		rows *= q.terms[i].selectivity(s.axes[q.terms[i].axis])
	}
	return rows
}

func (q *query) admits(zones []zone) bool {
	for i := range q.terms {
		if t := &q.terms[i]; !t.admits(zones[t.axis]) {
			return false
		}
	}
	return true
}

func (s *Study) readFile(q *query, plans []plan, arr *arrangement, f *file) (r reading) {
	skipped := math.Inf(1) // the bytes since the last row group that was read
	for i := range f.blocks {
		b := &f.blocks[i]
		if !q.admits(b.zones) {
			skipped += b.bytes
			continue
		}
		p := &plans[b.class]
		probes, pass, match := s.probe(q, arr, b)
		r.requests += b.groups * (min(probes, 1) + pass*p.filterRanges + match*(p.ranges-p.filterRanges))
		r.groups, r.unseen = r.groups+pass*b.groups, r.unseen+(1-pass)*probes
		r.bytes += probes + b.bytes*(pass*p.filter+match*(p.all-p.filter))
		if p.rest > 0 {
			r.bytes -= b.bytes * match * p.rest * (1 - s.lastMatch(q, arr, b))
		}
		if pass < 0.5 || !f.unlisted { // reads are merged only within a split
			skipped += b.bytes
			continue
		}
		size := b.bytes / b.groups
		if gap := p.margin * size; gap <= s.reader.MergeDistance && 2*size <= bufferSize {
			r.bytes += pass * pass * gap * (b.groups - 1)
			if gap+skipped <= s.reader.MergeDistance {
				r.bytes += pass * pass * (gap + skipped)
			}
		}
		skipped = 0
	}
	switch {
	case s.reader.Unsplit:
		r.bytes, r.footers, r.unseen, r.requests = r.bytes+f.footer, f.footer, 0, r.requests+1
		return r
	case f.bytes < s.reader.SmallFile:
		r.bytes, r.unseen, r.requests = f.splits()*f.bytes, 0, f.splits()
		return r
	}
	footer, requests := min(f.bytes, footerRead), 1.0
	if f.footer > footerRead { // the first read only shows how long it is
		footer, requests = footer+f.footer, 2
	}
	r.footers = f.splits() * footer
	r.bytes, r.requests = r.bytes+r.footers, r.requests+f.splits()*requests
	if f.unlisted {
		r.unseen *= max(0, 1-r.groups)
	}
	r.unseen += r.footers * max(0, 1-r.groups/max(f.splits(), 1))
	return r
}

// lastMatch estimates how far into a row group of b its last matching row lies, given that it has one.
// The present row groups are taken to rise in a column that they are in the order of.
func (s *Study) lastMatch(q *query, arr *arrangement, b *block) float64 {
	matching, reach := b.rows/b.groups*q.residual, 1.0
	for i := range q.terms {
		t := &q.terms[i]
		a, z := s.axes[t.axis], b.zones[t.axis]
		matching *= t.share(a, z)
		if n := len(t.spans); arr.written && a.leading && n > 0 && t.spans[n-1].hi < z.hi && !t.null {
			reach = min(reach, a.mass(z.lo, t.spans[n-1].hi)/max(a.mass(z.lo, z.hi), a.rare))
		}
	}
	matching = max(matching, 1)
	return reach * matching / (matching + 1)
}

// splits counts the parts in which Trino reads f. Each opens the file anew, even if it then skips all its rows.
func (f *file) splits() (n float64) {
	if f.unlisted {
		return math.Ceil(f.bytes / splitSize)
	}
	for i := range f.blocks {
		n += f.blocks[i].groups
	}
	return n
}

// noTerm stands for a filter that any number of rows match.
var noTerm = term{rows: math.MaxFloat64}

// probe looks at a block that its bounds admit. It returns the bytes of Bloom filters and dictionaries that Trino reads,
// the chance that a row group passes those, and the chance that it holds a matching row.
func (s *Study) probe(q *query, arr *arrangement, b *block) (bytes, pass, match float64) {
	rows := b.rows / b.groups
	pass, held, matching := 1.0, 1.0, q.residual
	rarest, rarestShare := &noTerm, 1.0
	for i := range q.terms {
		t := &q.terms[i]
		a, z := s.axes[t.axis], b.zones[t.axis]
		if t.settled || t.covers(z) { // where every row matches, Trino looks no closer
			continue
		}
		share := t.share(a, z)
		chance := b.chance(t)
		matching, held = matching*share, held*chance
		if t.rows < rarest.rows {
			rarest, rarestShare = t, share
		}
		if a.column < 0 {
			continue
		}
		e := arr.encodings[a.column]
		bloom := e.Bloom && t.points
		if !bloom && e.Dictionary == 0 {
			continue
		}
		before := pass
		present, values := chance*s.chanceIn(t, arr, b, rows*share, 1), a.distinctIn(z, rows)
		if bloom {
			bytes += pass * b.groups * bloomSize(values)
			pass *= min(1, present+bloomMisses*float64(len(t.spans)))
		}
		if bytes += pass * b.rows * e.Width * e.Dictionary; e.Dictionary > 0 && values <= maxDictionary {
			pass = min(pass, before*present)
		}
	}
	return bytes, pass, min(pass, held*s.chanceIn(rarest, arr, b, rows*rarestShare, matching/max(rarestShare, 1e-300)))
}

// someOf is the chance that a row group holds any of a table's matching rows, given how many of them it is expected to.
func someOf(expected, matching float64) float64 {
	switch {
	case expected > 8 || expected >= matching:
		return 1
	case matching > 50:
		return 1 - math.Exp(-expected)
	}
	return 1 - math.Pow(1-expected/matching, matching)
}

// bloomSize is the bytes of a filter for so many values: ten bits each, rounded up to a power of two, and at most 1 MiB.
func bloomSize(values float64) float64 {
	return float64(min(uint64(1)<<bits.Len64(uint64(values*1.25)|16), 1<<20))
}
