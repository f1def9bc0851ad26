//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"math"
)

// describe prints how a version's tables are cut up, which is to be alike in all.
func (b *advisorBench) describe(version string) {
	for _, table := range b.facts {
		t := advisorMust(b.lake.Register(b.Context(), b.vacant("described"), b.version(version)[table]))
		files, groups, size := advisorMust(t.Files(b.Context(), t.Head(""))).Data, 0, int64(0)
		for _, f := range files {
			groups, size = groups+len(f.SplitOffsets()), size+f.FileSizeBytes()
		}
		fmt.Printf("  %s, %s: %.0f MB in %d files and %d row groups\n", table, version, float64(size)/1e6, len(files), groups)
	}
}

// compare runs the scored queries on two versions, and sums up the bytes of each table, and under "" of all.
func (b *advisorBench) compare(first, second string) (x, y map[string]float64) {
	queries, totals, ran := b.queries(b.scored, advisorScoredSeed), [2]map[string]float64{{}, {}}, 0
	for i, pair := range b.measure(advisorBytes, queries, first, second) {
		if failure := pair[0].Error + pair[1].Error; failure != "" {
			b.Logf("query %d: %s", i+1, failure)
			continue
		}
		if ran++; pair[0].Rows != pair[1].Rows {
			b.Errorf("%s and %s give different numbers of rows for %s", first, second, queries[i])
		}
		var bytes [2]float64
		for j, r := range pair {
			for table, n := range r.Bytes {
				totals[j][table], bytes[j] = totals[j][table]+n, bytes[j]+n
			}
			totals[j][""] += bytes[j]
		}
		b.Logf("query %d: %.1f MB %s, %.1f MB %s", i+1, bytes[0]/1e6, first, bytes[1]/1e6, second)
	}
	b.target(ran == len(queries), "%s: %d of %d queries ran; %s read %.0f MB, and %s %.0f MB", b.name, ran, len(queries), first, totals[0][""]/1e6, second, totals[1][""]/1e6)
	return totals[0], totals[1]
}

// latency times the scored queries, and compares each later version with the first.
func (b *advisorBench) latency(versions ...string) {
	seconds, cpu := make([]float64, len(versions)), make([]float64, len(versions))
	for i, row := range b.measure(advisorTimes, b.queries(b.scored, advisorScoredSeed), versions...) {
		for j, r := range row {
			if seconds[j], cpu[j] = seconds[j]+r.Seconds, cpu[j]+r.CPU; r.Error != "" {
				b.Errorf("query %d on %s: %s", i+1, versions[j], r.Error)
			}
		}
	}
	for j := 1; j < len(versions); j++ {
		fmt.Printf("  %s: %.1f s instead of %.1f; latency fell by %.0f%%, and Trino's CPU time by %.0f%%\n",
			versions[j], seconds[j], seconds[0], 100-100*seconds[j]/seconds[0], 100-100*cpu[j]/cpu[0])
	}
}

// target prints a figure, and fails the test unless it is met.
func (b *advisorBench) target(met bool, format string, args ...any) {
	if fmt.Printf("  "+format+"\n", args...); !met {
		b.Errorf("target missed: "+format, args...)
	}
}

// saving compares the advised layouts with the tables as they were, and with the predictions.
func (b *advisorBench) saving(version string) {
	before, ours := b.compare(advisorBefore, version)
	saved := func(table string) float64 { return 1 - ours[table]/before[table] }
	saving := atLeast(100 * b.minReduction)
	if version == advisorOurs && b.knownMiss > 0 {
		const treeNoise = 0.02 // learned trees differ from run to run, and the saving by up to 2 points
		saving = saving.knownMiss(100*b.knownMiss, treeNoise/b.knownMiss)
	}
	saving.check(b, "  percent by which bytes fell", 100*saved(""))
	if version == advisorOurs && b.released > 0 {
		atMost(3).check(b, "  points by which that is below the first release's", 100*(b.released-saved("")))
	}
	for _, table := range b.facts {
		fmt.Printf("  %s: %.0f MB before, %.0f MB after\n", table, before[table]/1e6, ours[table]/1e6)
		if r := b.advice(version)[table]; r != nil {
			ratio := (1 - saved(table)) / (1 - r.PredictedScanReduction)
			b.target(math.Abs(saved(table)-r.PredictedScanReduction) <= 0.05 && ratio < 1.5 && ratio > 1/1.5,
				"%s as %s: predicted %.1f%%, measured %.1f%%; bytes left are %.2fx the prediction",
				table, r.Evidence.Layout, 100*r.PredictedScanReduction, 100*saved(table), ratio)
			b.checkShapes(version, table, r, 1.5, atLeast(0.9).knownMiss(cmp.Or(b.shapeMisses.near, 0.9), 0))
			b.checkStore(version, r)
		}
	}
}

// against compares the advised layouts with a rival's.
func (b *advisorBench) against(version string) {
	ours, rival := b.compare(advisorOurs, version)
	lead := rival[""] / ours[""]
	b.target(lead >= max(b.minLead, 1/1.05), "%s reads %.2fx as much as ours", version, lead)
	for _, table := range b.facts {
		fmt.Printf("  %s as %s: %.0f MB, and ours %.0f MB\n", table, b.rivals()[version][table], rival[table]/1e6, ours[table]/1e6)
	}
}
