package sim

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/sastrugi/sastrugi/internal/layout"
)

const (
	// HeldOutShare of each shape's queries, the latest, is kept out of the search and scores its result.
	HeldOutShare = 0.3
	// minToHoldOut is the fewest queries of which any can be spared.
	minToHoldOut = 10
	// maxFactor bounds how far Trino's reported bytes may reweigh a shape upwards.
	maxFactor = 4
)

// weigh replays the queries on the present files, and scales each shape to the bytes that Trino reported for it.
func (s *Study) weigh() {
	reported, modelled := map[string]float64{}, map[string]float64{}
	for _, q := range s.queries {
		r := s.replay(q, s.present)
		q.now, q.shown, q.requests = r.bytes, r.reported(), r.requests
		if q.Reported > 0 {
			reported[q.Shape] += q.Reported * q.Weight
			modelled[q.Shape] += q.shown * q.Weight
		}
	}
	for _, q := range s.queries {
		if modelled[q.Shape] > 0 {
			q.factor = min(reported[q.Shape]/modelled[q.Shape], maxFactor)
		}
		q.weight = q.Weight * q.factor
	}
}

// holdOut splits the queries by time, shape by shape. The shapes that ran only once are split as one.
// Each side is reweighed to stand for the whole workload.
func (s *Study) holdOut() {
	if len(s.queries) < minToHoldOut {
		s.train, s.test = s.queries, s.queries
		return
	}
	count := map[string]int{}
	for _, q := range s.queries {
		count[q.Shape]++
	}
	var groups [][]*query
	index := map[string]int{}
	for _, q := range slices.SortedStableFunc(slices.Values(s.queries), func(a, b *query) int { return a.Time.Compare(b.Time) }) {
		shape := q.Shape
		if count[shape] == 1 {
			shape = ""
		}
		if _, seen := index[shape]; !seen {
			index[shape], groups = len(groups), append(groups, nil)
		}
		groups[index[shape]] = append(groups[index[shape]], q)
	}
	for _, group := range groups {
		later := int(math.Ceil(HeldOutShare * float64(len(group))))
		s.train = append(s.train, standFor(group[:max(1, len(group)-later)], group)...)
		s.test = append(s.test, standFor(group[len(group)-later:], group)...)
	}
}

func totalWeight(queries []*query) (sum float64) {
	for _, q := range queries {
		sum += q.weight
	}
	return sum
}

// standFor returns copies of some queries that weigh as much together as all do.
func standFor(some, all []*query) []*query {
	scale := totalWeight(all) / max(totalWeight(some), 1e-300)
	copies := make([]*query, len(some))
	for i, q := range some {
		copies[i] = new(*q)
		copies[i].weight *= scale
	}
	return copies
}

// thin returns at most n queries that stand for all. Heavy ones are the likeliest to stay.
func thin(queries []*query, n int) []*query {
	if len(queries) <= n {
		return queries
	}
	step := totalWeight(queries) / float64(n)
	var kept []*query
	due := step / 2
	for _, q := range queries {
		if due -= q.weight; due < 0 {
			times := math.Ceil(-due / step)
			kept, due = append(kept, new(*q)), due+times*step
			kept[len(kept)-1].weight = times * step
		}
	}
	return kept
}

// total is what the queries read in a day.
func (s *Study) total(queries []*query, arr *arrangement) (sum reading) {
	for _, q := range queries {
		sum = sum.plus(s.replay(q, arr), q.weight)
	}
	return sum
}

// Outcome is the prediction for one layout. Unless it is Final, it rests on queries that the search did not see.
type Outcome struct {
	Layout layout.Layout
	// Before and After are the bytes that Trino would report for all the queries of a day.
	Before, After float64
	PerDay        float64 // how many queries that is
	// Low and High bound the reduction for nine in ten other draws of as many queries.
	Low, High float64
	// HeldOut counts the queries scored, or is zero if they were also those searched on.
	HeldOut int
	Shapes  []Shape // by the bytes that they save, greatest first
	// Compared is the reduction by which it was compared with other layouts.
	Compared float64
	// ServedBefore and ServedAfter also count what Trino reads and does not report. Like the requests, they are for a day.
	ServedBefore, ServedAfter     float64
	RequestsBefore, RequestsAfter float64
	// Optimism, for a Final tree, is After as a multiple of what the logged queries themselves would read.
	Optimism float64

	arrangement *arrangement
	control     *arrangement // of a tree: the best sort or curve of the same sizes
	queries     []*query     // that it rests on
	cost        float64      // ServedAfter, as it was compared
}

// Reduction is the share of the bytes that the layout saves. It is negative for a loss.
func (o *Outcome) Reduction() float64 { return reduction(o.Before, o.After) }

// Keeping returns the outcome if only a share of each query's change lasts.
func (o *Outcome) Keeping(share float64) *Outcome {
	kept := *o
	kept.After, kept.Low, kept.High, kept.Shapes = o.Before+share*(o.After-o.Before), share*o.Low, share*o.High, slices.Clone(o.Shapes)
	kept.Compared *= share
	for i, shape := range o.Shapes {
		kept.Shapes[i].After = shape.Before + share*(shape.After-shape.Before)
	}
	return &kept
}

func reduction(before, after float64) float64 {
	if before <= 0 {
		return 0
	}
	return 1 - after/before
}

// Shape is the prediction for the queries of one shape.
type Shape struct {
	Example       int     // the index of one of its queries
	PerDay        float64 // how many are expected in a day
	Before, After float64 // bytes in a day
	Protected     bool
}

// Score predicts the effect of rewriting the table into l, whose sizes are set.
func (s *Study) Score(l layout.Layout) (*Outcome, error) { return s.score(l, false) }

// ScoreWriter predicts the effect of having the table's writers sort each file by l.
func (s *Study) ScoreWriter(l layout.Layout) (*Outcome, error) { return s.score(l, true) }

func (s *Study) score(l layout.Layout, perFile bool) (*Outcome, error) {
	arr, err := s.arrange(l, perFile)
	if err != nil {
		return nil, err
	}
	return s.outcome(l, arr, s.test, true), nil
}

// Final returns the prediction to give for a layout that was chosen. trial, unless nil, says how its columns compress.
// A sort or a curve has too few parts to have been fitted to single queries, so all of them count for it as they are.
func (s *Study) Final(o *Outcome, trial *Trial) (*Outcome, error) {
	arr, queries := o.arrangement, s.test
	if trial != nil {
		tried := *arr
		tried.encodings = slices.Clone(arr.encodings)
		s.encodeAsTried(&tried, o.Layout, trial)
		var err error
		if arr, err = s.arrangeAt(o.Layout, false, max(tried.width(), 0.01), trial); err != nil {
			return nil, err
		}
	}
	if o.Layout.Tree == nil {
		queries = s.queries
	} else if o.control != nil {
		queries = s.withOptimism(o.arrangement, o.control)
	}
	final := s.outcome(o.Layout, arr, queries, true)
	final.Compared = o.Compared
	if flattered := s.total(s.queries, arr).reported(); o.Layout.Tree != nil && flattered > 0 {
		final.Optimism = max(1, final.After/flattered)
	}
	return final, nil
}

// ScoreBounds predicts the effect of manifests that give each file the bounds that its footer has.
func (s *Study) ScoreBounds() *Outcome {
	arr := s.present.inOrder(s.present.order)
	arr.parts = nil
	for _, files := range s.present.parts {
		files = slices.Clone(files)
		for i, f := range files {
			if len(f.blocks) > 0 {
				files[i].zones = newFile(f.blocks).zones
			}
		}
		arr.parts = append(arr.parts, files)
	}
	// All that this saves is the opening of files that are then skipped, so it is counted although Trino does not report it.
	return s.outcome(layout.Layout{}, arr, s.test, false)
}

func (s *Study) outcome(l layout.Layout, arr *arrangement, queries []*query, asReported bool) *Outcome {
	o := &Outcome{Layout: l, arrangement: arr, queries: queries}
	if len(s.queries) >= minToHoldOut {
		o.HeldOut = len(s.test)
	}
	drawOf := func(q *query, r reading) Shape {
		if asReported {
			return Shape{q.index, q.weight / q.factor, q.shown * q.weight, r.reported() * q.weight, q.Protected}
		}
		return Shape{q.index, q.weight / q.factor, q.now * q.weight, r.bytes * q.weight, q.Protected}
	}
	// The mix of shapes is known, and only the literals are drawn. The shapes with a single query are drawn as one.
	strata, scored := make([][]Shape, 1), map[string]bool{}
	for _, group := range byShape(queries) {
		shape, draws := Shape{Example: group[0].index, Protected: group[0].Protected}, make([]Shape, len(group))
		for i, q := range group {
			r := reading{}.plus(s.replay(q, arr), 1+q.flattered)
			d := drawOf(q, r)
			draws[i], shape.PerDay, shape.Before, shape.After = d, shape.PerDay+d.PerDay, shape.Before+d.Before, shape.After+d.After
			o.ServedBefore, o.ServedAfter = o.ServedBefore+q.now*q.weight, o.ServedAfter+r.bytes*q.weight
			o.RequestsBefore, o.RequestsAfter = o.RequestsBefore+q.requests*d.PerDay, o.RequestsAfter+r.requests*d.PerDay
		}
		if len(draws) == 1 {
			strata[0] = append(strata[0], draws...)
		} else {
			strata = append(strata, draws)
		}
		o.Before, o.After, o.PerDay = o.Before+shape.Before, o.After+shape.After, o.PerDay+shape.PerDay
		o.Shapes, scored[group[0].Shape] = append(o.Shapes, shape), true
	}
	for _, q := range s.queries { // a shape that ran only once may have been left to the search, and can lose all the same
		if !scored[q.Shape] {
			o.Shapes = append(o.Shapes, drawOf(q, s.replay(q, arr)))
		}
	}
	slices.SortStableFunc(o.Shapes, func(a, b Shape) int { return cmp.Compare(b.Before-b.After, a.Before-a.After) })
	o.Low, o.High = bootstrap(strata)
	o.Low, o.High = min(o.Low, o.Reduction()), max(o.High, o.Reduction())
	o.Compared, o.cost = o.Reduction(), o.ServedAfter
	return o
}

func bootstrap(strata [][]Shape) (low, high float64) {
	const rounds = 200
	random, results := rand.New(rand.NewPCG(3, 4)), make([]float64, rounds)
	for i := range results {
		var before, after float64
		for _, draws := range strata {
			for range draws {
				d := draws[random.IntN(len(draws))]
				before, after = before+d.Before, after+d.After
			}
		}
		results[i] = reduction(before, after)
	}
	slices.Sort(results)
	return results[rounds/20], results[rounds-1-rounds/20]
}

// Touched returns the share of the rows, in the partitions that the queries read, that bounds do not rule out:
// now, and under o's layout. Unlike bytes, it owes nothing to compression or to the reader's habits.
func (s *Study) Touched(o *Outcome) (now, after float64) {
	share := func(arr *arrangement) float64 {
		var all, touched float64
		for _, q := range s.test {
			for _, t := range s.tiles(q, arr, false) {
				all, touched = all+t.Bytes*q.weight, touched+t.Bytes*t.Touched*q.weight
			}
		}
		return 1 - reduction(all, touched)
	}
	return share(s.present), share(o.arrangement)
}

// Growth returns the size of the files under o's layout, as a multiple of their present size.
func (s *Study) Growth(o *Outcome) float64 {
	return o.arrangement.width() / max(s.present.width(), 0.01)
}

// PresentSizes returns the sizes of the file and of the row group that the typical byte now lies in.
func (s *Study) PresentSizes() Sizes {
	var bytes, squares float64
	for _, files := range s.present.parts {
		for _, f := range files {
			bytes, squares = bytes+f.bytes*f.copies, squares+f.bytes*f.bytes*f.copies
		}
	}
	return Sizes{File: int64(squares/max(bytes, 1)) + 1, RowGroup: int64(s.present.groupRows*s.table.RowBytes) + 1}
}

// PresentOrder returns a sort by the sampled column that the present row groups are most nearly in the order of.
// It is zero if they overlap widely in all.
func (s *Study) PresentOrder() layout.Layout {
	var best layout.Layout
	least := inOrder
	for i, v := range s.table.Sample.Columns {
		if overlap := overlap(s.table, i); overlap < least {
			best, least = layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: v.Name, ID: v.ID}}}, overlap
		}
	}
	return best
}

// Tile is a file as one query sees it.
type Tile struct {
	Files, Bytes float64
	Touched      float64 // the share of its rows in row groups that the bounds admit
}

// Picture returns a typical query of the shape that gains most, and the files as it sees them now and under o's layout.
func (s *Study) Picture(o *Outcome) (example int, before, after []Tile) {
	shape := s.queries[o.Shapes[0].Example].Shape
	alike := slices.DeleteFunc(slices.Clone(o.queries), func(q *query) bool { return q.Shape != shape })
	if len(alike) == 0 {
		alike = append(alike, s.queries[o.Shapes[0].Example])
	}
	bytes := map[*query]float64{}
	for _, q := range alike {
		bytes[q] = s.replay(q, o.arrangement).bytes
	}
	slices.SortStableFunc(alike, func(a, b *query) int { return cmp.Compare(bytes[a], bytes[b]) })
	q := alike[len(alike)/2]
	return q.index, s.tiles(q, s.present, true), s.tiles(q, o.arrangement, true)
}

func (s *Study) tiles(q *query, arr *arrangement, pruned bool) (tiles []Tile) {
	for i, files := range arr.parts {
		if q.Scale[i] == 0 && !pruned {
			continue
		}
		for _, f := range files {
			var rows, touched float64
			for _, b := range f.blocks {
				if rows += b.rows; q.Scale[i] > 0 && q.admits(f.zones) && q.admits(b.zones) {
					touched += b.rows
				}
			}
			tiles = append(tiles, Tile{f.copies, f.bytes * f.copies, touched / max(rows, 1)})
		}
	}
	return tiles
}
