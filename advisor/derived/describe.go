package derived

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	maxShapes = 200   // a measured saving is credited by these
	z90       = 1.645 // standard errors to either end of a 90% interval
)

func (s *study) evidence() recommend.Evidence {
	var count float64
	for _, r := range s.reads {
		count += r.Count
	}
	return recommend.Evidence{Queries: int64(math.Round(count)), From: s.Scans[0].Time, To: s.Scans[len(s.Scans)-1].Time}
}

// describe fills in what advice to build c and advice to drop it have in common.
func (s *study) describe(c *candidate, drop bool) recommend.Recommendation {
	_, upkeep := s.costs(c)
	action, _ := json.Marshal(Action{ // plain data cannot fail
		Version: actionVersion, Drop: drop, Indexes: c.indexes, Rollup: c.rollup, StorageBytes: int64(c.storage), UpkeepBytesPerDay: int64(upkeep),
	})
	r := recommend.Recommendation{
		Action: action, Requires: recommend.Require(s.schema, c.columns()...), Evidence: s.evidence(),
		Summary: fmt.Sprintf("It takes about %s, and keeping it up to date reads %s a day.", units.Bytes(int64(c.storage)), units.Bytes(int64(upkeep))),
	}
	if c.rollup != nil {
		r.Kind, r.Key, r.Title = recommend.Rollup, c.rollup.Name, "rollup of "+describeRollup(c.rollup)
	} else {
		r.Kind, r.Key = recommend.Index, strings.Trim(fmt.Sprint(c.indexes), "[]")
		var on []string
		for _, x := range c.indexes {
			on = append(on, x.Column)
		}
		r.Title = fmt.Sprintf("%s index on %s", c.indexes[0].Kind, strings.Join(slices.Sorted(slices.Values(on)), " and "))
	}
	return r
}

func (s *study) toDrop(c *candidate) recommend.Recommendation {
	r := s.describe(c, true)
	r.Key, r.Title = "drop "+r.Key, "Drop the "+r.Title
	r.Summary = fmt.Sprintf("None of %d scans sampled from %.0f days of the log could use it. %s",
		len(s.reads), r.Evidence.To.Sub(r.Evidence.From).Hours()/24, r.Summary)
	if c.rollup != nil {
		r.Evidence.Notes = []string{fmt.Sprintf("Queries of the view %s are not counted, and would stop working.", c.rollup.View)}
	}
	return r
}

func (s *study) toBuild(c *candidate) recommend.Recommendation {
	r := s.describe(c, false)
	saved, halved := s.gain(c, noFile)
	build, _ := s.costs(c)
	total, perDay := s.bytesPerDay(), 0.0
	for _, read := range s.reads {
		perDay += read.PerDay
	}
	r.Title = "Add a " + r.Title
	share := "half"
	if c.rollup != nil {
		share = "a fifth" // by rollupFactor
	}
	r.Summary = fmt.Sprintf("Through the gateway, %.0f of %d logged scans would read less than %s as much. %s", halved, r.Evidence.Queries, share, r.Summary)
	r.SavedBytesPerDay, r.CostBytes, r.PaybackDays = int64(saved), int64(build), build/saved
	margin := z90 * s.standardError(c) / total
	r.PredictedScanReduction = saved / total
	r.PredictedLow, r.PredictedHigh = max(0, saved/total-margin), min(1, saved/total+margin)
	r.Evidence.BytesBefore, r.Evidence.BytesAfter = int64(total/perDay), int64((total-saved)/perDay)
	r.Evidence.Shapes = s.effects(c)
	r.Evidence.Notes = []string{
		fmt.Sprintf("It was built for trial on %d of %d data files.", len(s.trial), len(s.Files.Data)),
		fmt.Sprintf("Only queries that pass through the gateway gain, and only once the table has opted in: sastrugi gateway enable %s", s.Table.Name),
	}
	for i := 0; c.rollup != nil && i < len(c.rollup.Joins); i++ {
		r.Evidence.Notes = append(r.Evidence.Notes, fmt.Sprintf("Its dimension must opt in too: sastrugi gateway enable %s", c.rollup.Joins[i].Table))
	}
	return r
}

// standardError is that of c's gain, by leaving out each trial file in turn. It does not cover a change in the workload.
func (s *study) standardError(c *candidate) float64 {
	n := float64(len(s.trial))
	all, _ := s.gain(c, noFile)
	var squares float64
	for i := range s.trial {
		without, _ := s.gain(c, i)
		squares += (without - all) * (without - all)
	}
	return math.Sqrt(squares * (n - 1) / n * (1 - n/float64(len(s.Files.Data))))
}

// effects returns the query shapes that gain most.
func (s *study) effects(c *candidate) []recommend.ShapeEffect {
	type sums struct {
		example              *read
		count, before, after float64
	}
	var all []*sums
	for i, r := range s.reads {
		at := slices.IndexFunc(all, func(s *sums) bool { return s.example.Fingerprint == r.Fingerprint })
		if at < 0 {
			at, all = len(all), append(all, &sums{example: r})
		}
		all[at].count += r.Count
		all[at].before += r.Count * r.bytes(r.now, noFile)
		all[at].after += r.Count * r.bytes(r.now.with(c.outcomes[i]), noFile)
	}
	all = slices.DeleteFunc(all, func(s *sums) bool { return s.after >= s.before })
	slices.SortStableFunc(all, func(a, b *sums) int { return cmp.Compare(b.before-b.after, a.before-a.after) })
	var effects []recommend.ShapeEffect
	for _, s := range all[:min(maxShapes, len(all))] {
		effects = append(effects, recommend.ShapeEffect{
			Fingerprint: s.example.Fingerprint, SQL: fmt.Sprintf("%.1000s", s.example.SQL), Filter: fmt.Sprintf("%.300s", s.example.Filter),
			Queries: int64(math.Round(s.count)), BytesBefore: int64(s.before / s.count), BytesAfter: int64(s.after / s.count), Reduction: 1 - s.after/s.before,
		})
	}
	return effects
}
