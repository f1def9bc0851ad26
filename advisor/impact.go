package advisor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	// minQueriesAfter is how many comparable queries it takes to say anything.
	minQueriesAfter = 3
	// A change in bytes within noticeable is no change. Latency is noisier, and counts only if the bytes did not fall.
	noticeable        = 0.1
	noticeableLatency = 0.5
	maxImpactShapes   = 50
)

// sums are totals over some queries. tableRows is the table's size as each of them found it.
type sums struct{ queries, bytes, rows, millis, tableRows float64 }

// observed is the queries of one shape, before and after a change.
type observed struct {
	sql           string
	byTime        bool // it filters or joins on a column that stands for a time
	before, after sums
}

func (o *observed) add(s sums, after, byTime bool) {
	into := &o.before
	if after {
		into = &o.after
	}
	*into = sums{into.queries + s.queries, into.bytes + s.bytes, into.rows + s.rows, into.millis + s.millis, into.tableRows + s.tableRows}
	o.byTime = o.byTime || byTime
}

// growth is the factor by which the table's growth alone would have changed the shape's bytes.
// A shape that already skipped to a range of time does not grow with the table.
func (o *observed) growth() float64 {
	if o.before.tableRows == 0 || o.after.tableRows == 0 || o.byTime && o.before.rows < o.before.tableRows/2 {
		return 1
	}
	return o.after.tableRows / o.after.queries / (o.before.tableRows / o.before.queries)
}

// compare sets the shapes that ran both before and after side by side. Each counts as often as it ran before,
// so that a change in the mix of queries is not taken for a saving.
func compare(r *recommend.Recommendation, shapes map[string]*observed) *recommend.Impact {
	impact := &recommend.Impact{PredictedScanReduction: r.PredictedScanReduction}
	var all, covered float64
	var expected, got sums
	for _, fingerprint := range slices.Sorted(maps.Keys(shapes)) {
		o := shapes[fingerprint]
		if all += o.before.bytes; o.before.queries == 0 || o.after.queries == 0 {
			continue
		}
		n, growth := o.before.queries, o.growth()
		s := recommend.ShapeImpact{Fingerprint: fingerprint, SQL: o.sql, Growth: growth, QueriesBefore: int64(n), QueriesAfter: int64(o.after.queries),
			BytesBefore: int64(o.before.bytes / n), BytesAfter: int64(o.after.bytes / o.after.queries),
			MillisBefore: o.before.millis / n, MillisAfter: o.after.millis / o.after.queries}
		s.Measured = fall(float64(s.BytesBefore)*growth, float64(s.BytesAfter))
		if i := slices.IndexFunc(r.Evidence.Shapes, func(e recommend.ShapeEffect) bool { return e.Fingerprint == fingerprint }); i >= 0 {
			s.Predicted = &r.Evidence.Shapes[i].Reduction
		}
		covered += o.before.bytes
		expected.bytes, got.bytes = expected.bytes+o.before.bytes*growth, got.bytes+n*float64(s.BytesAfter)
		expected.millis, got.millis = expected.millis+o.before.millis*growth, got.millis+n*s.MillisAfter
		impact.QueriesBefore, impact.QueriesAfter = impact.QueriesBefore+s.QueriesBefore, impact.QueriesAfter+s.QueriesAfter
		impact.SavedBytes += int64(float64(s.BytesBefore)*growth*o.after.queries - o.after.bytes)
		impact.Shapes = append(impact.Shapes, s)
	}
	slices.SortStableFunc(impact.Shapes, func(a, b recommend.ShapeImpact) int {
		return cmp.Compare(max(b.BytesBefore, b.BytesAfter)*b.QueriesBefore, max(a.BytesBefore, a.BytesAfter)*a.QueriesBefore)
	})
	impact.Shapes = impact.Shapes[:min(len(impact.Shapes), maxImpactShapes)]
	impact.Coverage = covered / max(all, 1)
	impact.MeasuredScanReduction, impact.MeasuredLatencyReduction = fall(expected.bytes, got.bytes), fall(expected.millis, got.millis)
	impact.Verdict, impact.Note = verdictOn(r, impact, all > 0)
	return impact
}

func fall(from, to float64) float64 {
	if from <= 0 {
		return 0
	}
	return 1 - to/from
}

func verdictOn(r *recommend.Recommendation, i *recommend.Impact, hasPast bool) (recommend.Verdict, string) {
	var partial string
	if i.Coverage < 0.8 {
		partial = fmt.Sprintf("The shapes that have run again made up only %s of the earlier bytes. ", percent(i.Coverage))
	}
	remedy := fmt.Sprintf("To undo it: sastrugi revert %s", r.ID)
	switch bytes := i.MeasuredScanReduction; {
	case !hasPast:
		return recommend.Waiting, "Trino reported no bytes for the queries before the change, so there is nothing to compare with."
	case i.QueriesAfter < minQueriesAfter:
		return recommend.Waiting, fmt.Sprintf("So far %d of the earlier queries have run again; it takes %d.", i.QueriesAfter, minQueriesAfter)
	case bytes < -noticeable:
		return recommend.Regressed, fmt.Sprintf("Queries read %s more. %s%s", percent(-bytes), partial, remedy)
	case bytes < noticeable && i.MeasuredLatencyReduction < -noticeableLatency:
		return recommend.Regressed, fmt.Sprintf("Queries take %s longer, and read no less. %s%s", percent(-i.MeasuredLatencyReduction), partial, remedy)
	case bytes < noticeable:
		return recommend.Unchanged, strings.TrimSpace(partial)
	}
	return recommend.Improved, strings.TrimSpace(partial)
}
