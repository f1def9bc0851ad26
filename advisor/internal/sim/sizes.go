package sim

import (
	"cmp"
	"slices"

	"github.com/sastrugi/sastrugi/internal/layout"
)

// Sizes and order depend on each other: no order helps in a partition of one row group, and small row groups bring
// columns so close that Trino reads the gaps between them. So the saving may have several peaks, each with another order.
// Orders are searched at each size at which gaps matter, and at smaller ones for as long as that helps.

const (
	// sizeTolerance is the share of the bytes that smaller sizes must save besides, since they cost writers, planners
	// and stores something too.
	sizeTolerance = 0.03
	// usualRowGroup is the size at which a search starts, unless that leaves a partition under enoughGroups.
	usualRowGroup = 2 << 20
	enoughGroups  = 12
	// wideRowGroup is the size above which the gaps between columns are mostly too long to be read.
	wideRowGroup = 16 << 20
)

// Found is the result of a search.
type Found struct {
	// Best holds the layout to choose, and then the best of each other family at its sizes.
	Best []*Outcome

	options []Sizes
	scored  []*Outcome // all that were tried, at any size
}

// SearchSizes is Search over several sizes, largest first. Best is empty if no query has a filter to skip data by.
func (s *Study) SearchSizes(options []Sizes, orderColumns bool) (*Found, error) {
	found, searched := &Found{options: options}, map[Sizes]bool{}
	search := func(sizes Sizes) error {
		if searched[sizes] {
			return nil
		}
		outcomes, err := s.Search(sizes, orderColumns)
		searched[sizes], found.scored = true, append(found.scored, outcomes...)
		return err
	}
	start := s.startingSizes(options)
	if err := search(options[start]); err != nil || len(found.scored) == 0 {
		return found, err
	}
	first := slices.Clone(found.scored)
	for _, o := range first {
		// A tree is grown for one size. A Hilbert curve does much as its Z-order does.
		if o.Layout.Tree != nil || o.Layout.Kind == layout.Hilbert && o != first[0] {
			continue
		}
		resized, err := s.scoreAt(o.Layout, slices.Delete(slices.Clone(options), start, start+1))
		if err != nil {
			return nil, err
		}
		found.scored = append(found.scored, resized...)
	}
	for _, sizes := range options[:start] {
		if sizes.RowGroup > wideRowGroup {
			continue
		}
		if err := search(sizes); err != nil {
			return nil, err
		}
	}
	cheapest := func() Sizes {
		return sizesOf(slices.MinFunc(found.scored, func(a, b *Outcome) int { return cmp.Compare(a.cost, b.cost) }))
	}
	for i := start + 1; i < len(options) && cheapest().RowGroup <= options[i-1].RowGroup; i++ {
		if err := search(options[i]); err != nil {
			return nil, err
		}
	}
	if err := search(sizesOf(pick(found.scored))); err != nil {
		return nil, err
	}
	chosen := pick(found.scored)
	found.Best = []*Outcome{chosen}
	for _, o := range slices.SortedStableFunc(slices.Values(found.scored), func(a, b *Outcome) int { return cmp.Compare(a.After, b.After) }) {
		sameFamily := func(other *Outcome) bool { return other.Layout.Kind == o.Layout.Kind }
		if sizesOf(o) == sizesOf(chosen) && !slices.ContainsFunc(found.Best, sameFamily) {
			found.Best = append(found.Best, o)
		}
	}
	return found, nil
}

// ScoreSizes predicts the effect of a rewrite into l at the best of several sizes. Those that l names itself stay.
func (s *Study) ScoreSizes(l layout.Layout, options []Sizes) (*Outcome, error) {
	options = slices.Clone(options)
	for i, sizes := range options {
		options[i] = Sizes{cmp.Or(l.FileSize, sizes.File), cmp.Or(l.RowGroupSize, sizes.RowGroup)}
	}
	outcomes, err := s.scoreAt(l, slices.Compact(options))
	if err != nil {
		return nil, err
	}
	return pick(outcomes), nil
}

func (s *Study) scoreAt(l layout.Layout, options []Sizes) ([]*Outcome, error) {
	outcomes := make([]*Outcome, len(options))
	for i, sizes := range options {
		l.FileSize, l.RowGroupSize = sizes.File, sizes.RowGroup
		var err error
		if outcomes[i], err = s.Score(l); err != nil {
			return nil, err
		}
	}
	return outcomes, nil
}

// startingSizes returns the index of the option to search first.
func (s *Study) startingSizes(options []Sizes) int {
	bytes := s.typicalRows() * s.table.RowBytes
	for i, sizes := range options {
		if sizes.RowGroup < 2*usualRowGroup && bytes/float64(sizes.RowGroup) >= enoughGroups {
			return i
		}
	}
	return len(options) - 1
}

func sizesOf(o *Outcome) Sizes { return Sizes{o.Layout.FileSize, o.Layout.RowGroupSize} }

// families are the kinds of layout, the simplest first.
var families = []layout.Kind{layout.Linear, layout.ZOrder, layout.Hilbert, layout.Learned}

// pick returns the outcome to choose. At each size a simpler layout wins a near tie. Of those winners, it is the one with
// the largest sizes that saves nearly as much as any. Smaller sizes do not count if the store would serve more bytes.
func pick(outcomes []*Outcome) *Outcome {
	outcomes = slices.SortedStableFunc(slices.Values(outcomes), func(a, b *Outcome) int {
		return cmp.Or(cmp.Compare(b.Layout.RowGroupSize, a.Layout.RowGroupSize),
			slices.Index(families, a.Layout.Kind)-slices.Index(families, b.Layout.Kind), cmp.Compare(a.cost, b.cost))
	})
	var winners []*Outcome
	for _, o := range outcomes {
		if n := len(winners); n == 0 || sizesOf(winners[n-1]) != sizesOf(o) {
			winners = append(winners, o)
		} else if o.cost < worthwhile*winners[n-1].cost {
			winners[n-1] = o
		}
	}
	best, cheapest := winners[0], winners[0].cost
	for _, o := range winners[1:] {
		if o.cost < cheapest && o.After < best.After {
			best = o
		}
		cheapest = min(cheapest, o.cost)
	}
	// Near the end of the scale a point is much of what is left, so that must not grow by over a fifth either.
	return winners[slices.IndexFunc(winners, func(o *Outcome) bool {
		return o.Reduction() >= best.Reduction()-sizeTolerance && o.After <= 1.2*best.After
	})]
}
