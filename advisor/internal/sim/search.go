package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
)

const (
	searchColumns = 6   // the most promising columns that sorts and curves are built from
	searchQueries = 200 // the most queries that a candidate is tried on
	searchRows    = 400 // the most sampled rows of a row group that it is tried on
	maxSortKeys   = 3
	// worthwhile is what a candidate must cost, relative to a simpler one, to be preferred.
	worthwhile = 0.97
)

// search tries candidates on the earlier queries and remembers what they cost.
type search struct {
	*Study
	rough   *Study // the same, with no more of the sample than it takes to rank candidates of these sizes
	sizes   Sizes
	queries []*query
	ranked  []*axis  // the filtered columns, most promising first
	bloom   []string // the columns that every candidate has Bloom filters on
	order   []int    // the ColumnOrder of every candidate
	costs   map[string]float64

	// In a search under a limit, the factor of Excess and the queries that it is checked on.
	limit   float64
	watched [][]*query
}

func (s *Study) newSearch(sizes Sizes) *search {
	c := &search{Study: s, rough: s.roughFor(sizes), sizes: sizes, queries: thin(s.train, searchQueries), costs: map[string]float64{}}
	c.ranked = s.rank(func(q *query, t *term) float64 { return q.weight * q.now * (1 - t.selectivity(s.axes[t.axis])) })
	// Columns that the present layout serves well cost little now, but must not be forgotten.
	for _, a := range s.rank(func(q *query, t *term) float64 { return q.weight * (1 - t.selectivity(s.axes[t.axis])) }) {
		if i := slices.Index(c.ranked, a); i < 0 || i >= searchColumns {
			c.ranked = slices.DeleteFunc(c.ranked, func(b *axis) bool { return a == b })
			c.ranked = slices.Insert(c.ranked, min(searchColumns, len(c.ranked)), a)
			break
		}
	}
	c.ranked = c.ranked[:min(len(c.ranked), searchColumns+1)]
	return c
}

// roughFor returns the study with at most searchRows sampled rows for each row group of those sizes.
func (s *Study) roughFor(sizes Sizes) *Study {
	rough := *s
	rough.parts = slices.Clone(s.parts)
	for i, p := range s.parts {
		groups := math.Ceil(p.rows / s.groupRows(float64(sizes.RowGroup)))
		rough.parts[i].sample = p.sample.Head(int(groups) * searchRows)
	}
	return &rough
}

// rank orders the columns by the sum of a score over the terms on them, and leaves out those that score nothing.
func (s *Study) rank(score func(*query, *term) float64) []*axis {
	sums := map[*axis]float64{}
	for _, q := range s.train {
		for i := range q.terms {
			if x := score(q, &q.terms[i]); x > 0 {
				sums[s.axes[q.terms[i].axis]] += x
			}
		}
	}
	return slices.SortedFunc(maps.Keys(sums), func(a, b *axis) int { return cmp.Or(cmp.Compare(sums[b], sums[a]), a.ID-b.ID) })
}

func (c *search) sized(l layout.Layout) layout.Layout {
	l.FileSize, l.RowGroupSize, l.Bloom, l.ColumnOrder = c.sizes.File, c.sizes.RowGroup, c.bloom, c.order
	return l
}

// cost is infinite for a layout that is not valid, such as one that repeats a column.
func (c *search) cost(l layout.Layout) float64 {
	key := c.sized(l).Encode()
	if _, known := c.costs[key]; !known {
		c.costs[key] = math.Inf(1)
		if arr, err := c.rough.arrange(c.sized(l), false); err == nil {
			c.costs[key] = c.total(c.queries, arr).bytes * (1 + penalty*c.excessUnder(arr))
		}
	}
	return c.costs[key]
}

// best returns the cheapest of the challengers if it is clearly cheaper than the holder, and reports whether it is.
func (c *search) best(holder layout.Layout, challengers []layout.Layout) (layout.Layout, bool) {
	if len(challengers) == 0 {
		return holder, false
	}
	winner := slices.MinFunc(challengers, func(a, b layout.Layout) int { return cmp.Compare(c.cost(a), c.cost(b)) })
	if holder.Kind == "" || c.cost(winner) < worthwhile*c.cost(holder) {
		return winner, true
	}
	return holder, false
}

// Search returns the best layout of each family with its prediction, the one to choose first.
// It returns none if no query has a filter that Trino could skip data by. With orderColumns, each layout may also
// give the columns an order.
func (s *Study) Search(sizes Sizes, orderColumns bool) ([]*Outcome, error) {
	c := s.newSearch(sizes)
	if len(c.ranked) == 0 {
		return nil, nil
	}
	c.chooseBlooms()
	unordered, err := s.arrange(c.sized(layout.Layout{}), false)
	if err != nil {
		return nil, err
	}
	if orderColumns { // a first guess, so that the rows are ordered for what the queries will then cost
		c.order = s.columnOrder(unordered)
		unordered = unordered.inOrder(s.storedOrder(c.order))
	}
	finalists := []layout.Layout{c.linear(true)}
	if z := c.curve(); z.Kind != "" {
		finalists = append(finalists, z)
		if z.Kind = layout.Hilbert; z.Validate() == nil {
			finalists = append(finalists, z)
		}
	}
	if l := c.tree(unordered); l.Kind != "" {
		finalists = append(finalists, l)
	}
	var outcomes []*Outcome
	chosen := 0
	for i, l := range finalists {
		o, err := s.Score(c.withBlooms(l))
		if err != nil {
			return nil, err
		}
		if orderColumns {
			o = s.WithColumnOrder(o)
		}
		if l.Tree != nil { // it is the last
			o.control = outcomes[chosen].arrangement
		}
		if outcomes = append(outcomes, o); o.cost < worthwhile*outcomes[chosen].cost {
			chosen = i
		}
	}
	outcomes[0], outcomes[chosen] = outcomes[chosen], outcomes[0]
	slices.SortStableFunc(outcomes[1:], func(a, b *Outcome) int { return cmp.Compare(a.After, b.After) })
	return outcomes, nil
}

// withoutTrees returns the best sort, the best curve, and the table's present order, which may gain by Bloom filters and
// sizes alone.
func (c *search) withoutTrees() []layout.Layout {
	all := []layout.Layout{c.linear(true), c.curve(), c.PresentOrder()}
	return slices.DeleteFunc(all, func(l layout.Layout) bool { return l.Kind == "" })
}

// BestSort returns the best order by plain columns, which is all that a writer can be told. It is zero if there is none.
func (s *Study) BestSort(sizes Sizes) layout.Layout {
	c := s.newSearch(sizes)
	if len(c.ranked) == 0 {
		return layout.Layout{}
	}
	return c.sized(c.linear(false))
}

func zOrder(axes []*axis) layout.Layout {
	l := layout.Layout{Kind: layout.ZOrder}
	for _, a := range axes {
		l.Columns = append(l.Columns, layout.Column{Name: a.Name})
	}
	return l
}

func with(l layout.Layout, column layout.Column) layout.Layout {
	l.Columns = append(slices.Clone(l.Columns), column)
	return l
}

// linear grows sorts one key at a time, from the two best first keys. With coarse, the last key so far may be
// coarsened to leave the next something to order.
func (c *search) linear(coarse bool) layout.Layout {
	var starts []layout.Layout
	for _, a := range c.ranked {
		starts = append(starts, with(layout.Layout{Kind: layout.Linear}, layout.Column{Name: a.Name}))
	}
	slices.SortStableFunc(starts, func(a, b layout.Layout) int { return cmp.Compare(c.cost(a), c.cost(b)) })
	var grown []layout.Layout
	for _, l := range starts[:min(2, len(starts))] {
		for better := true; better && len(l.Columns) < maxSortKeys; {
			l, better = c.best(l, c.extensions(l, starts, coarse))
		}
		grown = append(grown, l)
	}
	l, _ := c.best(starts[0], grown)
	return l
}

// extensions picks the next key with the last one at a middling coarseness, and then tries each coarseness with it.
func (c *search) extensions(l layout.Layout, starts []layout.Layout, coarse bool) []layout.Layout {
	n := len(l.Columns) - 1
	forms := []layout.Column{l.Columns[n]}
	if coarse {
		forms = c.coarsenings(l.Columns[n])
	}
	extend := func(last, next layout.Column) layout.Layout {
		return with(with(layout.Layout{Kind: layout.Linear, Columns: l.Columns[:n]}, last), next)
	}
	var tries []layout.Layout
	for _, start := range starts {
		if next := start.Columns[0]; !slices.Contains(l.ColumnNames(), next.Name) {
			tries = append(tries, extend(forms[0], next))
		}
	}
	if winner, found := c.best(layout.Layout{}, tries); found {
		for _, form := range forms[1:] {
			tries = append(tries, extend(form, winner.Columns[n+1]))
		}
	}
	return tries
}

// coarsenings returns the forms that a sort key may take before another, the likeliest first.
func (c *search) coarsenings(key layout.Column) []layout.Column {
	a := c.axes[c.sampled(key.Name)]
	levels := int(math.Log2(max(c.typicalRows()/c.groupRows(float64(c.sizes.RowGroup)), 2)))
	var forms []layout.Column
	for bits := 1; bits < min(levels, layout.MaxBits) && float64(int(2)<<bits) <= a.distinct; bits++ {
		forms = append(forms, layout.Column{Name: key.Name, Bits: bits})
	}
	if a.distinct < float64(int(1)<<levels) || len(forms) == 0 {
		forms = append(forms, key)
	}
	mid := min(len(forms)-1, max(levels/2-1, 0))
	forms[0], forms[mid] = forms[mid], forms[0]
	if a.IsTemporal() {
		span := a.values[a.at(0.99)].Number - a.values[a.at(0.01)].Number
		if !a.Type.Equals(iceberg.DateType{}) {
			span /= 24 * 3600e6
		}
		for i, days := range []float64{365, 30, 1, 1.0 / 24} {
			if n := span / days; n >= 2 && n < float64(int(1)<<levels) {
				forms = append(forms, layout.Column{Name: key.Name, Transform: []string{"year", "month", "day", "hour"}[i]})
			}
		}
	}
	return forms
}

// curve finds a Z-order's columns, and then their weights. It is zero if only one column is filtered.
func (c *search) curve() layout.Layout {
	var tries []layout.Layout
	frequent := c.rank(func(q *query, _ *term) float64 { return q.Weight })
	for n := 2; n <= min(4, len(c.ranked)); n++ {
		tries = append(tries, zOrder(c.ranked[:n]), zOrder(frequent[:n]))
	}
	l, better := c.best(layout.Layout{}, tries)
	for round := 0; better && round < 2; round++ {
		tries = nil
		for _, a := range c.ranked {
			if i := slices.Index(l.ColumnNames(), a.Name); i < 0 {
				tries = append(tries, with(l, layout.Column{Name: a.Name}))
			} else if len(l.Columns) > 2 {
				tries = append(tries, layout.Layout{Kind: l.Kind, Columns: slices.Delete(slices.Clone(l.Columns), i, i+1)})
			}
		}
		l, better = c.best(l, tries)
	}
	for round := 0; l.Kind != "" && round < 3; round++ {
		tries = nil
		for i := range l.Columns {
			tries = append(tries, reweighed(l, i, 1), reweighed(l, i, -1))
		}
		if l, better = c.best(l, tries); !better {
			break
		}
	}
	return l
}

func reweighed(l layout.Layout, i, by int) layout.Layout {
	l.Columns = slices.Clone(l.Columns)
	for j, column := range l.Columns {
		l.Columns[j].Bits = cmp.Or(column.Bits, layout.DefaultBits)
	}
	l.Columns[i].Bits += by
	return l
}

// bloomCandidates returns the costliest few of the columns that are looked up by value.
func (c *search) bloomCandidates() (names []string) {
	lookedUp := c.rank(func(q *query, t *term) float64 {
		if a := c.axes[t.axis]; t.points && a.distinct > 1000 && takesBloom(a.Type) && a.column >= 0 && !c.table.Columns[a.column].Nested {
			return q.weight
		}
		return 0
	})
	for _, a := range lookedUp[:min(3, len(lookedUp))] {
		names = append(names, a.Name)
	}
	return names
}

// chooseBlooms picks the columns on which a Bloom filter clearly pays in an unordered table.
// The order is then free to serve the other columns.
func (c *search) chooseBlooms() {
	for _, name := range c.bloomCandidates() {
		before, cost := c.bloom, c.cost(layout.Layout{})
		if c.bloom = append(slices.Clone(before), name); c.cost(layout.Layout{}) > 0.9*cost {
			c.bloom = before
		}
	}
}

// withBlooms sizes l, and gives it just the Bloom filters that pay under its order.
func (c *search) withBlooms(l layout.Layout) layout.Layout {
	all := c.bloom
	defer func() { c.bloom = all }()
	for _, name := range c.bloomCandidates() {
		c.bloom = slices.DeleteFunc(slices.Clone(c.bloom), func(other string) bool { return other == name })
		without, cost := c.bloom, c.cost(l)
		if c.bloom = append(slices.Clone(without), name); c.cost(l) > 0.95*cost {
			c.bloom = without
		}
	}
	return c.sized(l)
}

func takesBloom(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.StringType, iceberg.BinaryType, iceberg.UUIDType:
		return true
	}
	return false
}

// typicalRows is the size of the partition that the median row lies in.
func (s *Study) typicalRows() float64 {
	left := s.rows() / 2
	for _, p := range slices.SortedFunc(slices.Values(s.parts), func(a, b part) int { return cmp.Compare(a.rows, b.rows) }) {
		if left -= p.rows; left <= 0 {
			return p.rows
		}
	}
	return 0
}
