package advisor

import (
	"context"
	"reflect"
	"slices"

	"github.com/sastrugi/sastrugi/lake/recommend"
)

// attach gives r a rehearsal, and moves the prediction of each shape that was replayed to what that shows.
func attach(r *recommend.Recommendation, result recommend.Rehearsal) {
	result.Predicted, result.Shapes = r.PredictedScanReduction, slices.Clone(result.Shapes)
	// The copies lack the table's indexes and rollups, so they say nothing of what the advice adds to those.
	result.Corrected = result.Corrected && len(r.Evidence.Besides) == 0
	var all, moved float64
	for _, e := range r.Evidence.Shapes {
		all += float64(e.Queries * e.BytesBefore)
	}
	if isDerived(r) { // its evidence lists only the shapes that gain
		all = max(all, float64(r.Evidence.Queries*r.Evidence.BytesBefore))
	}
	for i, trial := range result.Shapes {
		e := effectOn(r, trial.Fingerprint)
		if e == nil {
			continue
		}
		result.Shapes[i].Predicted = new(e.Reduction)
		reduction := trial.Reduction
		if trial.Expected != nil {
			reduction = *trial.Expected
		} else if trial.Joined {
			continue
		}
		moved += float64(e.Queries*e.BytesBefore) * (reduction - e.Reduction)
		if result.Corrected {
			e.Reduction, e.BytesAfter = reduction, int64(float64(e.BytesBefore)*(1-reduction))
		}
	}
	reduction := min(r.PredictedScanReduction+moved/max(all, 1), 0.999)
	if isDerived(r) { // like its prediction, a share of all that the table's queries read
		result.Reduction = reduction
	}
	r.Rehearsal = &result
	if result.Corrected {
		movePrediction(r, reduction)
	}
}

func movePrediction(r *recommend.Recommendation, reduction float64) {
	shift := reduction - r.PredictedScanReduction
	if r.Evidence.ScannedPerDay == 0 && r.PredictedScanReduction > 0 { // not all advice keeps that
		r.Evidence.ScannedPerDay = int64(float64(r.SavedBytesPerDay) / r.PredictedScanReduction)
	}
	r.SavedBytesPerDay = int64(float64(r.Evidence.ScannedPerDay) * reduction)
	r.PredictedScanReduction, r.PredictedLow, r.PredictedHigh = reduction, r.PredictedLow+shift, min(r.PredictedHigh+shift, 1)
	r.Evidence.BytesAfter = int64(float64(r.Evidence.BytesBefore) * (1 - reduction))
	r.PaybackDays = paybackDays(r)
	r.Summary = summaryOf(r)
}

// keepRehearsals carries a rehearsal over to fresh advice that would do the very same.
func (a *Advisor) keepRehearsals(ctx context.Context, table string, fresh []recommend.Recommendation) error {
	open, err := a.store.List(ctx, recommend.Filter{Table: table, Statuses: []recommend.Status{recommend.Proposed}})
	for _, old := range open {
		for i := range fresh {
			if old.Rehearsal != nil && sameWork(old, &fresh[i]) {
				attach(&fresh[i], *old.Rehearsal)
			}
		}
	}
	return err
}

// sameWork looks past the estimates in two actions. The key of an index or a rollup names all that it holds.
func sameWork(x, y *recommend.Recommendation) bool {
	if x.Kind != recommend.Layout || y.Kind != recommend.Layout {
		return x.Kind == y.Kind && x.Key == y.Key
	}
	a, b := layoutActionOf(x), layoutActionOf(y)
	a.Optimism, a.StorageBytes = b.Optimism, b.StorageBytes
	return reflect.DeepEqual(a, b)
}
