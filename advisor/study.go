package advisor

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
)

const noFilters = "Nothing would pay: its queries have no filter that Trino could skip data by."

// study is one table under the simulation.
type study struct {
	*run
	*recommend.Workload
	sess    *duck.Session
	survey  *survey.Survey
	sim     *sim.Study
	past    past
	applied []*recommend.Recommendation // the advice that the table has
}

// past is what the advisor has already done to a table's layout.
type past struct {
	busy      string    // the id of advice that is being applied or reverted
	rewritten time.Time // when its layout was last changed, either way
	applied   bool      // whether that layout is in force
}

func (r *run) pastOf(ctx context.Context, t *lake.Table) (p past, err error) {
	all, err := r.store.List(ctx, recommend.Filter{Table: t.Name.String(), Kind: recommend.Layout,
		Statuses: []recommend.Status{recommend.Applying, recommend.Applied, recommend.Reverting, recommend.Reverted, recommend.Failed}})
	for _, old := range all {
		switch at := old.Reached(old.Status); {
		case old.TableUUID != t.Metadata.TableUUID().String():
		case old.Status == recommend.Applying || old.Status == recommend.Reverting || r.isBegun(t, old):
			p.busy = old.ID
		case old.Status == recommend.Failed:
		case at.After(p.rewritten):
			p.rewritten, p.applied = at, old.Status == recommend.Applied
		}
	}
	return p, err
}

// studyLayout returns the advice that comes from the simulation, a layout first, and a sentence on the layout.
func (r *run) studyLayout(ctx context.Context, sess *duck.Session, w *recommend.Workload, applied []*recommend.Recommendation) ([]recommend.Recommendation, string, error) {
	s, proposed := &study{run: r, Workload: w, sess: sess, applied: applied}, layout.Layout{}
	var err error
	if s.past, err = r.pastOf(ctx, w.Table); err != nil {
		return nil, "", err
	}
	if r.WhatIf != "" {
		if proposed, err = proposedLayout(r.WhatIf, w.Table); err != nil {
			return nil, "", err
		}
	} else if reason := s.tooSoon(); reason != "" {
		return nil, reason, nil
	}
	options := s.sizeOptions()
	largest, _ := s.partitionSizes()
	// Each partition would be one file that Trino reads whole, whatever its order.
	tiny := r.WhatIf == "" && float64(largest) < s.reader().SmallFile && largest <= options[len(options)-1].File
	s.survey, err = survey.Take(ctx, sess, r.o.Lake, w, survey.Options{
		RowGroup: options[len(options)-1].RowGroup, LargestRowGroup: options[0].RowGroup, Columns: proposed.ColumnNames(),
		Release: s.release(), Protects: s.limit().protects,
		Since: later(s.past.rewritten, lastReshaped(w.Table)), Joins: r.o.DynamicFilters, Top: r.o.Gateway,
		PresentOnly: tiny, Glance: tiny,
	})
	if err != nil || s.survey == nil {
		return nil, noFilters, err
	}
	if s.survey.Table.Sample.Rows == 0 {
		return nil, "Nothing would pay: all its rows are deleted.", nil
	}
	s.sim = sim.New(s.survey.Table, s.survey.Queries, s.reader())
	if r.WhatIf != "" {
		return s.whatIf(ctx, proposed, options)
	}
	if tiny {
		return append(s.metricsAdvice(), s.coarserPartitions()...), fmt.Sprintf("Nothing would pay: its largest partition has %s, and Trino reads "+
			"all of a file under %s, whatever its order.", units.Bytes(largest), units.Size(s.o.SmallFile)), nil
	}
	found, err := s.sim.SearchSizes(options, r.o.OrderColumns)
	if err != nil || len(found.Best) == 0 {
		return nil, noFilters, err
	}
	return s.conclude(ctx, found)
}

// version returns what the latest event that names one gives as its engine's version.
func (s *study) version() string {
	for _, scan := range slices.Backward(s.Scans) {
		if scan.TrinoVersion != "" {
			return scan.TrinoVersion
		}
	}
	return ""
}

// release returns that of the user's Trino, or zero if neither the events nor the configuration give it.
func (s *study) release() int {
	return cmp.Or(trinoRelease(s.version()), s.o.TrinoRelease)
}

// reportsSkippedRelease is the first Trino whose physical input includes the splits that gave no rows.
const reportsSkippedRelease = 477

// duckDBVersion stands in the events of queries that DuckDB ran, as the demo's do.
const duckDBVersion = "DuckDB"

func (s *study) reader() sim.Reader {
	if s.version() == duckDBVersion {
		return sim.Reader{Unsplit: true}
	}
	return sim.Reader{SmallFile: float64(s.o.SmallFile), MergeDistance: float64(s.o.MergeDistance), ReportsSkipped: s.release() >= reportsSkippedRelease}
}

// final gives a chosen layout its last prediction, after a part of the table has really been written in it.
// How columns compress hardly matters in files that are read whole.
func (s *study) final(ctx context.Context, o *sim.Outcome) (_ *sim.Outcome, err error) {
	var trial *sim.Trial
	if float64(o.Layout.FileSize) >= s.reader().SmallFile {
		if trial, err = s.survey.Try(ctx, s.sess, s.Workload, o.Layout, s.sim.PresentOrder().ColumnNames()); err != nil {
			return nil, err
		}
	}
	return s.sim.Final(o, trial)
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// tooSoon keeps a workload that swings from having the table rewritten at every swing. Somebody who names the table gets an answer anyway.
func (s *study) tooSoon() string {
	switch until := s.past.rewritten.Add(s.o.Cooldown); {
	case s.past.busy != "":
		return fmt.Sprintf("Recommendation %s has begun to change its layout, and must be finished or reverted first.", s.past.busy)
	case s.Request.Table == "" && s.past.applied && s.now().Before(until):
		return fmt.Sprintf("It was rewritten on %s; before %s, another layout is sought only if you name the table.", s.past.rewritten.Format(time.DateOnly), until.Format(time.DateOnly))
	}
	return ""
}

// Limits on the sizes that the advisor chooses.
const (
	// leastFile is well above the size at which Trino reads a file whole.
	leastFile = 8 * units.MiB
	// Trino reads a footer for each row group. Only a table that would have few goes below leastRowGroup.
	leastRowGroup      = 2 * units.MiB
	leastSmallRowGroup = 256 * units.KiB
	fewRowGroups       = 256
	// maxPartitionGroups is how many row groups of one partition the sample can tell apart.
	maxPartitionGroups = 1024
	// maxFileGroups keeps a footer short.
	maxFileGroups = 64
	// manyFiles is how many files a table may get, unless it has half as many already.
	manyFiles = 1000
)

// sizeOptions returns the sizes to choose from, largest first: those asked for, or else the table's own and some smaller.
func (s *study) sizeOptions() []sim.Sizes {
	t := s.Table
	if s.TargetSize != 0 || s.RowGroupSize != 0 {
		file, group := rows.Sizes(t, int64(s.TargetSize), int64(s.RowGroupSize))
		if s.RowGroupSize == 0 && file < s.o.SmallFile {
			group = file // Trino would read all of the file for each of its row groups
		}
		return []sim.Sizes{{File: file, RowGroup: group}}
	}
	present, _ := layout.FromProperties(t.Metadata.Properties()) // a broken one gives no sizes
	file, group := rows.Sizes(t, present.FileSize, present.RowGroupSize)
	options := []sim.Sizes{{File: file, RowGroup: group}}
	largest, total := s.partitionSizes()
	least := max(int64(leastFile), total/int64(max(manyFiles, 2*len(s.Files.Data)))>>20<<20)
	for smaller := int64(1) << (bits.Len64(uint64(group-1)) - 1); smaller >= int64(leastSmallRowGroup); smaller /= 2 {
		sizes := sim.Sizes{File: min(file, max(4*smaller, least)), RowGroup: smaller}
		tooMany := largest/smaller > maxPartitionGroups || smaller < int64(leastRowGroup) && total/smaller > fewRowGroups
		if tooMany || sizes.File/smaller > maxFileGroups {
			break
		}
		if smaller < largest { // or else it changes nothing
			options = append(options, sizes)
		}
	}
	return options
}

// partitionSizes returns the bytes of the largest partition, and of all.
func (s *study) partitionSizes() (largest, total int64) {
	partitions := map[string]int64{}
	for _, f := range s.Files.Data {
		key := lake.PartitionKey(f)
		partitions[key] += f.FileSizeBytes()
		largest, total = max(largest, partitions[key]), total+f.FileSizeBytes()
	}
	return largest, total
}

func (s *study) whatIf(ctx context.Context, l layout.Layout, options []sim.Sizes) ([]recommend.Recommendation, string, error) {
	o, err := s.sim.ScoreSizes(l, options)
	if err != nil {
		return nil, "", err
	}
	if o, err = s.final(ctx, o); err != nil {
		return nil, "", err
	}
	r, err := s.layoutAdvice([]*sim.Outcome{o})
	return []recommend.Recommendation{r}, r.Summary, err
}

// weigh describes a rewrite into the first of the outcomes, for data that lives so many days, and judges it.
func (s *study) weigh(outcomes []*sim.Outcome, lifetimeDays float64) (r recommend.Recommendation, v verdict, reason string, err error) {
	if r, err = s.layoutAdvice(outcomes); err != nil {
		return r, leave, "", err
	}
	facts, err := s.factsOf(outcomes[0], &r)
	facts.lifetimeDays = lifetimeDays
	v, reason = judge(facts, s.o.Settings)
	return r, v, reason, err
}

// conclude decides what the search's outcomes are worth.
func (s *study) conclude(ctx context.Context, found *sim.Found) (advice []recommend.Recommendation, reason string, err error) {
	outcomes, life := found.Best, s.lifetime()
	if outcomes[0].Reduction() > s.o.MinReduction/2 { // a trial would not make up for less
		if outcomes[0], err = s.final(ctx, outcomes[0]); err != nil {
			return nil, "", err
		}
	}
	keeping := 1.0
	r, verdict, reason, err := s.weigh(outcomes, life.days)
	if err != nil {
		return nil, "", err
	}
	if verdict == tellWriters {
		if advice, err = s.writerAdvice(outcomes[0].Layout, life); err != nil {
			return nil, "", err
		}
		// The partitions that last may repay a rewrite of all.
		kept := make([]*sim.Outcome, len(outcomes))
		for i, o := range outcomes {
			kept[i] = o.Keeping(life.lasting)
		}
		switch lasting, v, why, err := s.weigh(kept, math.Inf(1)); {
		case err != nil:
			return nil, "", err
		case v != rewrite && life.lasting > 0.5:
			reason = why
		case v == rewrite:
			r, verdict, keeping = lasting, rewrite, life.lasting
			r.Evidence.Notes = append(r.Evidence.Notes, fmt.Sprintf("%s of what queries read is in partitions that are overwritten after %s. "+
				"No saving is counted for those.", percent(1-life.lasting), days(life.days)))
		}
	}
	if verdict == rewrite {
		r.Evidence.Notes = append(r.Evidence.Notes, s.columnOrderHint(outcomes[0])...)
		layouts, err := s.withGentler(ctx, r, found, keeping)
		if err != nil {
			return nil, "", err
		}
		advice, reason = append(layouts, advice...), r.Title+". "+r.Summary
	} else { // a rewrite mends the metrics of its own columns
		advice = append(advice, s.metricsAdvice()...)
	}
	more, err := s.partitionAdvice(outcomes[0].Layout)
	return append(advice, more...), reason, err
}

func (s *study) factsOf(best *sim.Outcome, r *recommend.Recommendation) (facts, error) {
	f := facts{layout: best.Layout.String(), reduction: r.PredictedScanReduction, low: best.Low, paybackDays: rewriteCost * r.PaybackDays, again: s.past.applied}
	f.touchedNow, f.touchedAfter = s.sim.Touched(best)
	present, alike := s.sim.PresentSizes(), best.Layout
	f.rowGroupNow = present.RowGroup
	alike.FileSize, alike.RowGroupSize = present.File, present.RowGroup
	o, err := s.sim.Score(alike)
	if err != nil {
		return f, err
	}
	_, f.touchedAlike = s.sim.Touched(o)
	return f, nil
}
