package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/layout"
)

// axis numbers all the values of one column that the study meets: in the sample, in filters and in bounds.
// From then on a value is its position, and replay compares only small integers.
type axis struct {
	layout.Field
	column   int            // its place in Table.Columns, or -1
	values   []layout.Value // ascending, from bottom to top
	position []int32        // of each code of the sample; a null is at len(values)
	below    []float64      // for each position, the share of the rows under it
	nulls    float64        // the share of the rows that are null
	rare     float64        // the share of a value that the sample holds at most once
	distinct float64        // an estimate for the whole table
	extent   zone           // of the present files, or of the sample if they do not say
	lookedUp bool           // it has too many values to track, and queries ask for single ones
	leading  bool           // the present row groups are nearly in its order
	decides  []dependence
	// strewnNulls says that most of the present row groups hold a null.
	strewnNulls bool
}

// zone is the bounds of a column in a file or a row group. lo > hi if it holds only nulls.
type zone struct {
	lo, hi int32
	null   bool
}

func (s *Study) buildAxes(domains []domain) {
	for i, v := range s.table.Sample.Columns {
		more := map[layout.Value]bool{bottom: true, top: true}
		for _, d := range domains {
			for _, r := range d[i].ranges {
				more[r.from], more[r.to] = true, true
			}
		}
		var bounds []layout.Value
		s.eachBounds(i, func(b Bounds) {
			if b.Min != nil && b.Max != nil {
				bounds, more[*b.Min], more[*b.Max] = append(bounds, *b.Min, *b.Max), true, true
			}
		})
		a := newAxis(v, slices.SortedFunc(maps.Keys(more), layout.Value.Compare), s.rows())
		if len(bounds) > 0 {
			a.extent.lo = min(a.extent.lo, a.find(slices.MinFunc(bounds, layout.Value.Compare)))
			a.extent.hi = max(a.extent.hi, a.find(slices.MaxFunc(bounds, layout.Value.Compare)))
		}
		a.column, a.leading, a.strewnNulls = s.columnOf(v.Name), overlap(s.table, i) < inOrder, s.mostHaveNulls(i)
		s.axes = append(s.axes, a)
	}
	s.findDependences()
}

func (s *Study) eachBounds(column int, visit func(Bounds)) {
	for _, p := range s.table.Partitions {
		for _, f := range p.Files {
			visit(f.Bounds[column])
			for _, g := range f.Groups {
				visit(g.Bounds[column])
			}
		}
	}
}

// columnOf returns the index of the column that is, or holds, the named field, or -1.
func (s *Study) columnOf(name string) int {
	return slices.IndexFunc(s.table.Columns, func(c Column) bool { return holds(c.Name, name) })
}

// holds reports whether the field inner is the field outer, or lies in it.
func holds(outer, inner string) bool {
	n := len(outer)
	return len(inner) >= n && strings.EqualFold(inner[:n], outer) && (len(inner) == n || inner[n] == '.')
}

func newAxis(v *layout.Vector, more []layout.Value, tableRows float64) *axis {
	a := &axis{Field: v.Field, position: make([]int32, len(v.Values)+1)}
	for code, x := range v.Values {
		for ; more[0].Compare(x) <= 0; more = more[1:] { // top ends it
			if more[0] != x {
				a.values = append(a.values, more[0])
			}
		}
		a.position[code], a.values = int32(len(a.values)), append(a.values, x)
	}
	a.values = append(a.values, more...)
	a.position[v.Null()] = a.null()
	a.extent = zone{a.position[0], 0, true}
	if n := len(v.Values); n > 0 {
		a.extent.hi = a.position[n-1]
	}

	counts, rows := make([]float64, len(a.values)+1), float64(max(len(v.Codes), 1))
	for _, code := range v.Codes {
		counts[a.position[code]]++
	}
	a.below, a.nulls = make([]float64, len(counts)), counts[a.null()]/rows
	var once, twice float64
	for p, n := range counts[:a.null()] {
		a.below[p+1] = a.below[p] + n/rows
		switch n {
		case 1:
			once++
		case 2:
			twice++
		}
	}
	// Chao's estimate of the values that the sample missed, and Good and Turing's of the rows that they hold.
	unseen := min(once*once/(2*twice+2), max(tableRows-rows, 0)*once/rows)
	a.distinct = float64(len(v.Values)) + unseen
	a.rare = max(once, 0.5) / rows / max(once+unseen, 1)
	return a
}

func (a *axis) null() int32 { return int32(len(a.values)) }

func (a *axis) find(v layout.Value) int32 {
	p, _ := slices.BinarySearchFunc(a.values, v, layout.Value.Compare)
	return int32(p)
}

// at returns the position under which the given share of the rows lie.
func (a *axis) at(share float64) int32 {
	p, _ := slices.BinarySearch(a.below[1:], max(1e-12, min(share, 1-a.nulls-1e-9)))
	return min(int32(p), a.null()-1)
}

// mass returns the share of the rows from lo to hi.
func (a *axis) mass(lo, hi int32) float64 {
	if lo > hi {
		return 0
	}
	return a.below[hi+1] - a.below[lo]
}

// distinctIn estimates how many values there are among so many rows within bounds z.
func (a *axis) distinctIn(z zone, rows float64) float64 {
	values := max(1, a.distinct*a.mass(z.lo, z.hi))
	return values * rows / math.Hypot(values, rows) // the fewer of the two, and less where they are alike
}

func (a *axis) zoneOf(b Bounds) zone {
	switch {
	case b.NoValues:
		return zone{1, 0, true}
	case b.Min == nil || b.Max == nil:
		return zone{0, a.null() - 1, !b.NoNulls}
	}
	return zone{a.find(*b.Min), a.find(*b.Max), !b.NoNulls}
}

// term is the part of a query's filter on one column.
type term struct {
	axis    int
	spans   []span // sorted and disjoint
	null    bool
	points  bool      // every span is a single value
	settled bool      // as in Query
	rows    float64   // how many of the table's match, and at least one
	mask    bitset    // the same as spans, for an axis that is tracked
	implied []term    // on the columns that its own decides
	sums    []float64 // sums[i] is the share of the rows in spans[:i]
}

// span includes both its ends.
type span struct{ lo, hi int32 }

func (s *Study) newTerm(i int, spans []span, null, points bool) term {
	a, t := s.axes[i], term{axis: i, spans: spans, null: null, points: points, sums: make([]float64, len(spans)+1)}
	for j, sp := range spans {
		share := a.mass(sp.lo, sp.hi)
		if points && share*float64(s.table.Sample.Rows) < 1.5 {
			share = a.rare
		}
		t.sums[j+1] = t.sums[j] + max(share, a.rare)
	}
	t.rows = max(1, t.selectivity(a)*s.rows())
	return t
}

// within returns the range of spans that meet the positions from lo to hi.
func (t *term) within(lo, hi int32) (first, end int) {
	if lo > hi {
		return 0, 0
	}
	if len(t.spans) == 1 {
		if t.spans[0].hi < lo || t.spans[0].lo > hi {
			return 0, 0
		}
		return 0, 1
	}
	first, _ = slices.BinarySearchFunc(t.spans, lo, func(s span, p int32) int { return cmp.Compare(s.hi, p) })
	end, _ = slices.BinarySearchFunc(t.spans, hi+1, func(s span, p int32) int { return cmp.Compare(s.lo, p) })
	return first, end
}

// admits reports whether bounds z leave room for a match.
func (t *term) admits(z zone) bool {
	first, end := t.within(z.lo, z.hi)
	return first < end || t.null && z.null
}

// covers reports whether bounds z prove that every row matches.
func (t *term) covers(z zone) bool {
	first, end := t.within(z.lo, z.hi)
	return end == first+1 && t.spans[first].lo <= z.lo && t.spans[first].hi >= z.hi && (t.null || !z.null)
}

// share estimates what share of the rows within bounds z match.
func (t *term) share(a *axis, z zone) float64 {
	if t.null && z.null {
		return 1
	}
	first, end := t.within(z.lo, z.hi)
	matching := t.sums[end] - t.sums[first]
	if !t.points && first < end {
		matching -= a.mass(t.spans[first].lo, z.lo-1) + a.mass(z.hi+1, t.spans[end-1].hi)
	}
	matching = max(matching, a.rare)
	return matching / max(a.mass(z.lo, z.hi), matching)
}

// selectivity is the share of the table's rows that match.
func (t *term) selectivity(a *axis) float64 {
	share := t.sums[len(t.spans)]
	if t.null {
		share += a.nulls
	}
	return min(share, 1)
}

// query is a Query ready for replay.
type query struct {
	*Query
	index      int // in Study.queries
	terms      []term
	residual   float64     // the share of the rows that pass the conditions which Trino cannot skip by
	reads      []columnUse // for each column
	projection int         // the same for queries whose reads are
	factor     float64     // what Trino reported for its shape, over what the model gives
	weight     float64     // within the set that it belongs to, with factor applied
	flattered  float64     // the share by which a query like it reads more under a tree that has not seen it
	now        float64     // the model's bytes under the present layout
	shown      float64     // the part of those that Trino would report
	requests   float64
}

type columnUse uint8

const (
	unread columnUse = iota
	projected
	filtered
)

func (s *Study) compile(q Query, d domain) *query {
	c := &query{Query: &q, index: len(s.queries), reads: make([]columnUse, len(s.table.Columns)), factor: 1, residual: s.residual(q.Filter)}
	mark := func(names []string, use columnUse) {
		for _, name := range names {
			for i, column := range s.table.Columns {
				if holds(column.Name, name) || holds(name, column.Name) {
					c.reads[i] = use
				}
			}
		}
	}
	if q.Columns == nil || slices.Contains(q.Columns, "*") {
		c.reads = slices.Repeat([]columnUse{projected}, len(c.reads))
	}
	mark(q.Columns, projected)
	mark(slices.DeleteFunc(q.Filter.Columns(), func(name string) bool { return slices.Contains(q.Settled, name) }), filtered)
	mark(q.Tested, filtered)
	if _, seen := s.projectionIDs[string(c.reads)]; !seen {
		s.projectionIDs[string(c.reads)] = len(s.projectionIDs)
	}
	c.projection = s.projectionIDs[string(c.reads)]
	for _, i := range slices.Sorted(maps.Keys(d)) {
		spans, points := make([]span, len(d[i].ranges)), len(d[i].ranges) > 0
		for j, r := range d[i].ranges {
			spans[j], points = span{s.axes[i].find(r.from), s.axes[i].find(r.to) - 1}, points && r.point
		}
		t := s.newTerm(i, spans, d[i].null, points)
		t.settled = slices.Contains(q.Settled, strings.ToLower(s.axes[i].Name))
		if s.axes[i].tracked() {
			t.mask = s.axes[i].maskOf(&t)
			t.implied = s.impliedBy(&t)
		} else if points && len(spans) == 1 {
			s.axes[i].lookedUp = true
		}
		c.terms = append(c.terms, t)
	}
	return c
}
