package sim

import (
	"math"
	"math/bits"
)

// reading is what a query costs.
type reading struct {
	bytes, files, groups float64
	footers              float64 // the part of bytes that any query reads of the files that it opens
	// unseen is the part of bytes that is read for splits which are then skipped. Trino leaves it out of its figures.
	unseen float64
}

// reported is what Trino would say that it read. Layouts are chosen by all the bytes, and predicted by these.
func (r reading) reported() float64 { return max(0, r.bytes-r.unseen) }

func (r reading) plus(other reading, times float64) reading {
	return reading{r.bytes + other.bytes*times, r.files + other.files*times, r.groups + other.groups*times, r.footers + other.footers*times, r.unseen + other.unseen*times}
}

// The work of opening a file and of starting a row group, in bytes that could be scanned instead.
// They count only in the choice of sizes, where bytes alone would always favour the smallest.
const (
	fileOverhead  = 512 << 10
	groupOverhead = 128 << 10
)

// bloomMisses is the share of absent values that a Bloom filter lets through.
const bloomMisses = 0.01

// plan is how a query reads one row group. All are shares of the row group's bytes.
type plan struct {
	all    float64 // the columns that it needs, and the gaps that are read with them
	filter float64 // the part of that which is read even if no row matches; Trino loads the rest lazily
	margin float64 // what lies before its first column and after its last
}

// planFor plans the reads of a row group of so many rows, whose chunks lie in the given order.
func (s *Study) planFor(reads []columnUse, order []int, encodings []Encoding, rows float64) plan {
	var p plan
	var offset, start, end, head float64 // of the range being merged, in bytes
	var open, eager bool
	flush := func() {
		if p.all += end - start; eager {
			p.filter += end - start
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
	return plan{p.all / offset, p.filter / offset, (head + offset - end) / offset}
}

// replay returns what Trino would read for q.
func (s *Study) replay(q *query, arr *arrangement) reading {
	return s.replayAs(q, s.planFor(q.reads, arr.order, arr.encodings, arr.groupRows), arr)
}

func (s *Study) replayAs(q *query, p plan, arr *arrangement) (total reading) {
	for i, files := range arr.parts {
		if q.Scale[i] == 0 {
			continue
		}
		for j := range files {
			f := &files[j]
			if q.admits(f.zones) {
				total = total.plus(s.readFile(q, p, arr, f), q.Scale[i]*f.copies)
			}
		}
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
	rows := s.rows()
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

func (s *Study) readFile(q *query, p plan, arr *arrangement, f *file) reading {
	r := reading{files: 1}
	skipped := math.Inf(1) // the bytes since the last row group that was read
	for i := range f.blocks {
		b := &f.blocks[i]
		if !q.admits(b.zones) {
			skipped += b.bytes
			continue
		}
		probes, pass, match := s.probe(q, arr, b)
		r.groups, r.unseen = r.groups+pass*b.groups, r.unseen+(1-pass)*probes
		r.bytes += probes + b.bytes*(pass*p.filter+match*(p.all-p.filter))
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
	if f.bytes < s.reader.SmallFile {
		r.bytes, r.unseen = f.splits()*f.bytes, 0
		return r
	}
	r.footers = f.splits() * min(f.bytes, footerRead)
	r.bytes += r.footers
	if f.unlisted {
		r.unseen *= max(0, 1-r.groups)
	}
	r.unseen += r.footers * max(0, 1-r.groups/max(f.splits(), 1))
	return r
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

// probe looks at a block that its bounds admit. It returns the bytes of Bloom filters and dictionaries that Trino reads,
// the chance that a row group passes those, and the chance that it holds a matching row.
func (s *Study) probe(q *query, arr *arrangement, b *block) (bytes, pass, match float64) {
	rows := b.rows / b.groups
	pass, held, matching := 1.0, 1.0, rows
	for i := range q.terms {
		t := &q.terms[i]
		a, z := s.axes[t.axis], b.zones[t.axis]
		share := t.share(a, z)
		chance := b.presence[t.axis].chance(t)
		matching, held = matching*share, held*chance
		if a.column < 0 {
			continue
		}
		e, present := arr.encodings[a.column], chance*someOf(rows*share)
		if e.Bloom && t.points {
			bytes += pass * b.groups * bloomSize(min(rows, a.distinct*a.mass(z.lo, z.hi)))
			if e.Dictionary == 0 {
				pass *= min(1, present+bloomMisses*float64(len(t.spans)))
				continue
			}
			bytes += pass * present * b.rows * e.Width * e.Dictionary
			pass *= present
		} else if e.Dictionary > 0 {
			bytes += pass * b.rows * e.Width * e.Dictionary
			pass *= present
		}
	}
	return bytes, pass, min(pass, held*someOf(matching))
}

// someOf is the chance of at least one event, given how many are expected.
func someOf(expected float64) float64 {
	if expected > 8 {
		return 1
	}
	return 1 - math.Exp(-expected)
}

// bloomSize is the bytes of a filter for so many values: ten bits each, rounded up to a power of two, and at most 1 MiB.
func bloomSize(values float64) float64 {
	return float64(min(uint64(1)<<bits.Len64(uint64(values*1.25)|16), 1<<20))
}
