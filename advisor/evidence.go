package advisor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/private"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	maxShapes = 300 // in the evidence
	maxTiles  = 256
	maxText   = 2000 // bytes of a statement or a filter in the evidence
)

// pageSkippingRelease is the first Trino whose Iceberg connector uses Parquet's page indexes.
const pageSkippingRelease = 484

// layoutAction is the Action of layout advice.
type layoutAction struct {
	Layout layout.Layout `json:"layout"`
	// Where selects the partitions to rewrite.
	Where predicate.Expr `json:"where,omitzero"`
	// Properties give the layout's columns bounds that are long enough to prune by.
	Properties map[string]propertyChange `json:"properties,omitempty"`
	// Previous is the order that the files were in, stated or inferred, for a revert that cannot have them back.
	Previous         layout.Layout `json:"previous,omitzero"`
	DeclareSortOrder bool          `json:"declare_sort_order,omitempty"`
	// Moving names the columns that a moving window falls on. What a query reads by one does not grow with the table.
	Moving []string `json:"moving,omitempty"`
	// Optimism is how many times as much new queries read under a learned layout as those that it was learned from.
	Optimism float64 `json:"optimism,omitempty"`
	// StorageBytes is how much larger the rewritten files would be, if that is noticeable.
	StorageBytes int64 `json:"storage_bytes,omitempty"`
}

// layoutActionOf returns the zero action for advice of any other kind.
func layoutActionOf(r *recommend.Recommendation) (action layoutAction) {
	if r.Kind != recommend.Layout || json.Unmarshal(r.Action, &action) != nil {
		return layoutAction{}
	}
	return action
}

// layoutAdvice describes a rewrite into the first of the outcomes.
func (s *study) layoutAdvice(outcomes []*sim.Outcome) (r recommend.Recommendation, err error) {
	t, best := s.Table, outcomes[0]
	action := layoutAction{Where: s.survey.Hot, Moving: s.survey.Moving, Properties: s.metricsChanges(best.Layout.ColumnNames()),
		Optimism: math.Round(100*best.Optimism) / 100}
	if growth := s.sim.Growth(best) - 1; growth >= noticeable {
		action.StorageBytes = int64(growth * float64(s.survey.HotBytes))
	}
	if action.Layout, err = best.Layout.Bind(t.Metadata.CurrentSchema()); err != nil {
		return r, err
	}
	if action.Previous, err = layout.FromProperties(t.Metadata.Properties()); err != nil || action.Previous.Kind == "" {
		action.Previous = s.sim.PresentOrder()
	}
	l := action.Layout
	r = s.describe(recommend.Layout, best, s.calibration.correct(l.Kind, best.Reduction()), s.survey.HotBytes)
	r.Key = fmt.Sprint(slices.Sorted(slices.Values(l.ColumnNames())), l.FileSize, l.RowGroupSize)
	if len(l.ColumnOrder) > 0 { // who declines that may still want the rest
		r.Key += " with an order of columns"
	}
	r.Requires = recommend.Require(t.Metadata.CurrentSchema(), append(l.ColumnNames(), l.Bloom...)...)
	r.Title, r.Summary = titleOf(l), summaryOf(&r)
	for i, o := range outcomes {
		r.Evidence.Alternatives = append(r.Evidence.Alternatives, recommend.Alternative{
			Layout: o.Layout.String(), Family: string(o.Layout.Kind), Reduction: r.PredictedScanReduction + o.Compared - best.Compared, Chosen: i == 0})
	}
	r.Evidence.Layout, r.Evidence.Picture, r.Evidence.Notes = l.String(), s.picture(best), s.notes(action, best)
	for _, other := range s.applied {
		if isDerived(other) && s.o.Gateway { // the simulation knows nothing of what the gateway saves
			discount(&r, other)
		}
	}
	r.Action, err = private.Marshal(action)
	return r, err
}

// describe gives the figures of an outcome, moved to the given reduction.
func (s *study) describe(kind recommend.Kind, o *sim.Outcome, reduction float64, rewritten int64) recommend.Recommendation {
	shift, margin := reduction-o.Reduction(), s.calibration.margin
	if o.HeldOut == 0 {
		margin *= 2
	}
	// The draw of queries and the model err independently.
	r := recommend.Recommendation{Kind: kind, PredictedScanReduction: reduction, CostBytes: rewritten,
		PredictedLow:     reduction - math.Hypot(o.Reduction()-o.Low, margin),
		PredictedHigh:    min(1, reduction+math.Hypot(o.High-o.Reduction(), margin)),
		SavedBytesPerDay: int64(o.Before * reduction),
	}
	r.PaybackDays = paybackDays(&r)
	perDay := max(o.PerDay, 1e-9)
	r.Evidence = recommend.Evidence{
		ScannedPerDay: int64(o.Before), HeldOut: o.HeldOut, SampleRows: s.survey.Table.Sample.Rows, Simulated: o.Reduction(), Shapes: s.shapeEffects(o),
		BytesBefore: int64(o.Before / perDay), BytesAfter: int64((o.After - shift*o.Before) / perDay),
		StoreBytesBefore: int64(o.ServedBefore / perDay), StoreBytesAfter: int64((o.ServedAfter - shift*o.Before) / perDay),
		RequestsBefore: o.RequestsBefore / perDay, RequestsAfter: o.RequestsAfter / perDay,
	}
	return r
}

// shapeEffects joins the scans of each fingerprint. If there are too many, it keeps the worst losers and the best gainers.
func (s *study) shapeEffects(o *sim.Outcome) []recommend.ShapeEffect {
	var shapes []sim.Shape
	index, counts := map[string]int{}, map[string]float64{}
	for _, scan := range s.Scans {
		counts[scan.Fingerprint] += scan.Count
	}
	for _, shape := range o.Shapes {
		fingerprint := s.Scans[shape.Example].Fingerprint
		if i, seen := index[fingerprint]; seen {
			shapes[i].Before, shapes[i].After = shapes[i].Before+shape.Before, shapes[i].After+shape.After
		} else if shape.Before > 0 {
			index[fingerprint], shapes = len(shapes), append(shapes, shape)
		}
	}
	slices.SortStableFunc(shapes, func(a, b sim.Shape) int { return cmp.Compare(b.Before-b.After, a.Before-a.After) })
	if len(shapes) > maxShapes {
		harm := func(shape sim.Shape) float64 {
			if shape.Protected && shape.After > shape.Before {
				return math.Inf(1)
			}
			return shape.After / shape.Before
		}
		worst := slices.SortedStableFunc(slices.Values(shapes), func(a, b sim.Shape) int { return cmp.Compare(harm(b), harm(a)) })
		worst = slices.DeleteFunc(worst[:maxShapes/2], func(shape sim.Shape) bool { return shape.After <= shape.Before })
		rest := slices.DeleteFunc(shapes, func(shape sim.Shape) bool { return slices.Contains(worst, shape) })
		slices.Reverse(worst)
		shapes = append(rest[:maxShapes-len(worst)], worst...)
	}
	effects := make([]recommend.ShapeEffect, len(shapes))
	for i, shape := range shapes {
		scan := s.Scans[shape.Example]
		effects[i] = recommend.ShapeEffect{Fingerprint: scan.Fingerprint, Queries: int64(counts[scan.Fingerprint] + 0.5), Protected: shape.Protected,
			Reduction: 1 - shape.After/shape.Before, BytesBefore: int64(shape.Before / shape.PerDay), BytesAfter: int64(shape.After / shape.PerDay)}
	}
	nameExamples(effects, s.Scans)
	return effects
}

// nameExamples gives each shape the SQL, the filter and the sender of one and the same query.
// A shape whose SQL was not kept gets its latest scan's.
func nameExamples(effects []recommend.ShapeEffect, scans []recommend.Scan) {
	examples := map[string]recommend.Scan{}
	for _, scan := range scans {
		if !examples[scan.Fingerprint].OwnsSQL {
			examples[scan.Fingerprint] = scan
		}
	}
	for i := range effects {
		e := &effects[i]
		if scan, known := examples[e.Fingerprint]; known {
			e.SQL, e.Filter, e.User, e.Source = ownSQL(scan), filterText(scan.Filter), scan.User, scan.Source
		}
	}
}

func ownSQL(scan recommend.Scan) string {
	if !scan.OwnsSQL {
		return ""
	}
	return shorten(scan.SQL)
}

func shorten(text string) string {
	if len(text) <= maxText {
		return text
	}
	return strings.ToValidUTF8(text[:maxText], "") + "…"
}

func filterText(e predicate.Expr) string {
	if e.IsAny() {
		return ""
	}
	return shorten(e.String())
}

func (s *study) picture(o *sim.Outcome) *recommend.Picture {
	example, before, after := s.sim.Picture(o)
	return &recommend.Picture{SQL: ownSQL(s.Scans[example]), Filter: filterText(s.survey.Queries[example].Filter), Before: tiles(before), After: tiles(after)}
}

func tiles(files []sim.Tile) []recommend.Tile {
	var out []recommend.Tile
	for run := range slices.Chunk(files, len(files)/(maxTiles+1)+1) {
		var sum sim.Tile
		for _, f := range run {
			sum = sim.Tile{Files: sum.Files + f.Files, Bytes: sum.Bytes + f.Bytes, Touched: sum.Touched + f.Touched*f.Bytes}
		}
		out = append(out, recommend.Tile{Files: int(sum.Files + 0.5), Bytes: int64(sum.Bytes), Touched: math.Ceil(100*sum.Touched/max(sum.Bytes, 1)-1e-9) / 100})
	}
	return out
}

// columnOrderHint says what a layout would gain from an order of columns, if that is turned off and worth a thought.
func (s *study) columnOrderHint(o *sim.Outcome) []string {
	if s.o.OrderColumns {
		return nil
	}
	if further := fall(o.After, s.sim.WithColumnOrder(o).After); further >= 0.2 {
		return []string{fmt.Sprintf("With advisor.order_columns, the bytes that are left would fall by a further %s.", percent(further))}
	}
	return nil
}

func (s *study) notes(action layoutAction, o *sim.Outcome) []string {
	notes := []string{fmt.Sprintf("Files of %s, in row groups of %s.", units.Size(o.Layout.FileSize), units.Size(o.Layout.RowGroupSize))}
	add := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	perDay := max(o.PerDay, 1e-9)
	add(true, "The store would serve the average query %s in %.0f requests, instead of %s in %.0f. That includes what Trino reads "+
		"for row groups that it then skips, which it reports only from release %d.",
		units.Bytes(int64(o.ServedAfter/perDay)), o.RequestsAfter/perDay, units.Bytes(int64(o.ServedBefore/perDay)), o.RequestsBefore/perDay,
		reportsSkippedRelease)
	served := fall(o.ServedBefore, o.ServedAfter)
	add(s.release() == 0 && math.Abs(served-o.Reduction()) >= 0.02, "The log does not give Trino's release, so an older one is assumed. "+
		"From %d the saving would show as %s. Set advisor.trino.release.", reportsSkippedRelease, percent(served))
	add(action.StorageBytes > 0, "The rewritten files would take about %s instead of %s, since the rows compress worse in the new order.",
		units.Bytes(s.survey.HotBytes+action.StorageBytes), units.Bytes(s.survey.HotBytes))
	add(s.release() >= pageSkippingRelease, "Trino %d also skips pages inside row groups. That is not modelled, so a sorted table may "+
		"read less than predicted, both now and afterwards.", s.release())
	add(s.reader().Unsplit, "The logged queries ran on %s, so the prediction is of what that would read.", s.version())
	add(len(o.Layout.Bloom) > 0, "Parquet Bloom filters on %s.", strings.Join(o.Layout.Bloom, ", "))
	add(len(o.Layout.ColumnOrder) > 0, "Row groups will hold the columns that are read together side by side. A few engines cannot read such files: "+
		"see the advisor's manual.")
	add(len(action.Properties) > 0, "Manifests will keep longer bounds for %d of its columns, which now have too little to prune by.", len(action.Properties))
	add(!action.Where.IsAny(), "Only partitions with %s are rewritten: queries hardly reach the older ones.", action.Where)
	add(len(s.survey.Table.Partitions) < s.survey.Partitions, "%d of the %d partitions were simulated, and stand for the rest.", len(s.survey.Table.Partitions), s.survey.Partitions)
	add(len(s.survey.Moving) > 0, "Filters that reach %s follow the clock, and were replayed as of the latest query.", strings.Join(s.survey.Moving, ", "))
	add(s.survey.Joined > 0, "%s of the scans are narrowed through a join. Trino skips by that only if iceberg.dynamic-filtering.wait-timeout is above zero.", percent(s.survey.Joined))
	add(o.HeldOut == 0, "There were too few queries to keep any out of the search, so the prediction may be high.")
	add(!slices.ContainsFunc(s.survey.Queries, func(q sim.Query) bool { return q.Reported > 0 }), "The log has no bytes for the present files, so those are modelled too.")
	add(s.calibration.outcomes >= minOutcomes, "The simulation gave %s; the prediction is corrected by %d measured outcomes.", percent(o.Reduction()), s.calibration.outcomes)
	add(s.past.applied, "The workload has drifted since the table was rewritten on %s.", s.past.rewritten.Format("2006-01-02"))
	return notes
}
