package sim

import (
	"math"
	"slices"
)

// One column may decide another, as a city does its region. A row group without the region then lacks the city too,
// which its few sampled rows could not show of each city.

// minRowsPerValue is how often a column's values must be sampled, on average, for their agreement to be no accident.
const minRowsPerValue = 5

// dependence says that all the sampled rows with one value of a column have one value on another axis.
type dependence struct {
	axis  int
	codes []uint32 // the other's code for each of the column's
}

// findDependences looks among the columns whose values are tracked.
func (s *Study) findDependences() {
	columns := s.table.Sample.Columns
	for i, a := range s.axes {
		if !a.tracked() || s.table.Sample.Rows < minRowsPerValue*len(a.position) {
			continue
		}
		for j, b := range s.axes {
			if len(b.position) >= len(a.position) {
				continue
			}
			if codes := decidedCodes(columns[i].Codes, columns[j].Codes, columns[i].Null()); codes != nil {
				a.decides = append(a.decides, dependence{j, codes})
			}
		}
	}
}

// decidedCodes returns the code in to that goes with each code in from, other than its null. It is nil if one has two.
func decidedCodes(from, to []uint32, null uint32) []uint32 {
	const unknown = math.MaxUint32
	codes := slices.Repeat([]uint32{unknown}, int(null))
	for row, code := range from {
		if code == null {
			continue
		}
		if codes[code] != unknown && codes[code] != to[row] {
			return nil
		}
		codes[code] = to[row]
	}
	return codes
}

// impliedBy returns what the rows that match t satisfy in other columns. Nothing is known of a value that was not sampled.
func (s *Study) impliedBy(t *term) (implied []term) {
	a := s.axes[t.axis]
	if t.null || slices.ContainsFunc(t.spans, func(sp span) bool { return a.mass(sp.lo, sp.hi) == 0 }) {
		return nil
	}
	for _, d := range a.decides {
		b := s.axes[d.axis]
		mask := newBitset(len(b.position))
		for code, other := range d.codes {
			if t.mask.has(uint32(code)) {
				mask.add(other)
			}
		}
		var spans []span
		for code, p := range b.position[:len(b.position)-1] {
			if mask.has(uint32(code)) {
				spans = append(spans, span{p, p})
			}
		}
		other := s.newTerm(d.axis, spans, mask.has(uint32(len(b.position)-1)), true)
		other.mask = mask
		implied = append(implied, other)
	}
	return implied
}

// chance returns how likely b is to hold a value of t, given that its bounds admit one.
func (b *block) chance(t *term) float64 {
	chance := b.presence[t.axis].chance(t)
	for i := range t.implied {
		other := &t.implied[i]
		if !other.admits(b.zones[other.axis]) {
			return 0
		}
		chance = min(chance, b.presence[other.axis].chance(other))
	}
	return chance
}
