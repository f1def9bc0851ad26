//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// checkShapes compares what each query shape read of a table with its prediction, both as multiples of the bytes before.
// A share of the shapes must be within a factor, and one that doubles must have been named as a loser.
func (b *advisorBench) checkShapes(version, table string, r *recommend.Recommendation, factor float64, share target) {
	draws := cmp.Or(b.shapeDraws, b.scored)
	queries, bytes := b.queries(draws, advisorScoredSeed), map[string][2]float64{}
	for i, pair := range b.measure(advisorBytes, queries, advisorBefore, version) {
		if shape := trinosql.Fingerprint(queries[i]); pair[0].Bytes[table] > 0 {
			bytes[shape] = [2]float64{bytes[shape][0] + pair[0].Bytes[table], bytes[shape][1] + pair[1].Bytes[table]}
		}
	}
	effects := map[string]recommend.ShapeEffect{}
	for _, e := range r.Evidence.Shapes {
		effects[e.Fingerprint] = e
	}
	var within, doubled, unnamed int
	for shape, sums := range bytes {
		e := effects[shape] // a shape that is missing was predicted to stay as it is
		measured, predicted := sums[1]/sums[0], 1-e.Reduction
		if measured <= predicted*factor && measured >= predicted/factor {
			within++
		}
		if measured >= 2 {
			doubled++
			if predicted <= 1 {
				unnamed++
			}
		}
		b.Logf("%.3f of its %.1f MB predicted, %.3f of %.1f measured: %.150s", predicted, float64(e.BytesBefore)/1e6,
			measured, sums[0]/float64(draws)/1e6, strings.Join(strings.Fields(e.SQL), " "))
	}
	fmt.Printf("  %s: %d of %d shapes are within %gx, and %d doubled\n", table, within, len(bytes), factor, doubled)
	share.check(b, "  the share of the shapes that are near their prediction", float64(within)/float64(len(bytes)))
	atMost(0).knownMiss(b.shapeMisses.unnamed, 0).check(b, "  shapes that doubled and were not named", float64(unnamed))
}

// checkStore compares what the S3 server counted with the prediction.
func (b *advisorBench) checkStore(version string, r *recommend.Recommendation) {
	if !b.onS3 {
		return
	}
	var mean [2]advisorTraffic
	readings := b.measure(advisorBytes, b.queries(b.scored, advisorScoredSeed), advisorBefore, version)
	for _, pair := range readings {
		for i, reading := range pair {
			mean[i].Bytes += reading.Store.Bytes / float64(len(readings))
			mean[i].Requests += reading.Store.Requests / float64(len(readings))
		}
	}
	e := r.Evidence
	fmt.Printf("  the store served a query %.1f MB in %.0f requests, and then %.1f MB in %.0f\n",
		mean[0].Bytes/1e6, mean[0].Requests, mean[1].Bytes/1e6, mean[1].Requests)
	fmt.Printf("  the prediction was %.1f MB in %.0f requests, and then %.1f MB in %.0f\n",
		float64(e.StoreBytesBefore)/1e6, e.RequestsBefore, float64(e.StoreBytesAfter)/1e6, e.RequestsAfter)
	miss := mean[1].Bytes/mean[0].Bytes - float64(e.StoreBytesAfter)/float64(e.StoreBytesBefore)
	atMost(5).check(b, "  points by which the saving at the store missed its prediction", 100*max(miss, -miss))
}

// rehearsal has the advice rehearsed on Trino, and holds the corrected predictions to a closer target.
func (b *advisorBench) rehearsal() {
	table := b.facts[0]
	r := advisorStep(b, "rehearsed", func() *recommend.Recommendation { return b.rehearse(table) })
	var advised, rehearsed struct{ Layout layout.Layout }
	advisorMust(0, json.Unmarshal(b.advice(advisorOurs)[table].Action, &advised))
	advisorMust(0, json.Unmarshal(r.Action, &rehearsed))
	if advised.Layout.Encode() != rehearsed.Layout.Encode() {
		b.Fatalf("the same history led to %s, and then to another layout, %s", advised.Layout, rehearsed.Layout)
	}
	h := r.Rehearsal
	b.target(h.AnswersAgree && h.Corrected, "%d queries were rehearsed on %.0f%% of the table, and moved the prediction from %.1f%% to %.1f%%",
		h.Queries, 100*h.Share, 100*h.Predicted, 100*r.PredictedScanReduction)
	b.checkShapes(advisorOurs, table, r, 1.2, atLeast(0.95).knownMiss(cmp.Or(b.shapeMisses.rehearsed, 0.95), 0))
}

// rehearse advises again, in a catalog that Trino shares, since that must read the rehearsal's copies.
func (b *advisorBench) rehearse(table string) *recommend.Recommendation {
	trino, shared := b.publish(b.version(advisorBefore)), b.shared()
	program := engines.Configure(b.T, advisorConfig(shared)+fmt.Sprintf("advisor:\n  rehearsal: {namespace: %s, trino: %q}\n",
		shared.Namespace(b.T), strings.Replace(trino.URL, "//", "//"+trino.User+"@", 1)))
	b.inform(program, shared.Name, trino.Schema)
	var advice []*recommend.Recommendation
	program.JSON(b.T, &advice, "advise", lake.Name{Catalog: shared.Name, Namespace: trino.Schema, Table: table}.String(), "--layout-only")
	var r recommend.Recommendation
	program.JSON(b.T, &r, "rehearse", advice[0].ID)
	return &r
}
