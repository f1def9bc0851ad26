package advisor

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
)

func TestAdviceComesTrue(t *testing.T) {
	f := newFixture(t, "ts")
	shapes := []string{"a = #", "b = #", "kind = 'error'"}
	f.ask(f.draw(30, shapes...))
	r := f.only(recommend.Layout)
	if r.Evidence.HeldOut == 0 || r.Evidence.Picture == nil || len(r.Evidence.Alternatives) != 4 || !strings.Contains(r.Evidence.Shapes[0].SQL, "\n\tWHERE") {
		t.Errorf("evidence is missing: %+v", r.Evidence)
	}
	if again := f.only(recommend.Layout); again.ID != r.ID || string(again.Action) != string(r.Action) {
		t.Errorf("the same log gave other advice: %s, then %s", r.Title, again.Title)
	}
	r = f.apply(r)
	if i := must(f.Impact(t.Context(), r.ID)); i.Verdict != recommend.Waiting {
		t.Errorf("verdict %s before any query has run again", i.Verdict)
	}
	f.ask(f.draw(30, shapes...))
	i := must(f.Impact(t.Context(), r.ID))
	t.Logf("%s: predicted %.2f, measured %.2f", r.Title, r.PredictedScanReduction, i.MeasuredScanReduction)
	if i.Verdict != recommend.Improved || i.MeasuredScanReduction < 0.7 || math.Abs(i.MeasuredScanReduction-r.PredictedScanReduction) > 0.1 {
		t.Errorf("%s: predicted %.2f, measured %.2f (%s)", r.Title, r.PredictedScanReduction, i.MeasuredScanReduction, i.Verdict)
	}
	f.wantNothing("Nothing would pay")
	if all := must(f.Advise(t.Context(), Request{}, nil)); !strings.Contains(all.Findings[0].Reason, "It was rewritten on") {
		t.Errorf("no cooldown: %v", all.Findings)
	}

	published := f.lake.Open(f.lake.OwnName(recommend.TableName)).Rows()
	if !slices.ContainsFunc(published, func(row string) bool { return strings.Contains(row, r.ID) && strings.Contains(row, "ana") }) {
		t.Error("the approval is not in the Iceberg table")
	}
	if o := must(f.Overview(t.Context(), "", 30)); len(o.Marks) != 1 || o.Tables[0].Scans != 180 || o.SavedBytes <= 0 {
		t.Errorf("overview: %+v", o)
	}
	if p := must(f.Profile(t.Context(), testTable)); len(p.Columns) != 3 || p.Columns[0].Scans != 60 || len(p.Shapes) != 3 {
		t.Errorf("profile: %+v", p)
	}
}

func TestFullScansGetNoAdvice(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(make([]predicate.Expr, 20))
	f.wantNothing("no filter")
	f.ask(f.draw(20, "a >= 100", "kind <> 'none'"))
	f.wantNothing("Nothing would pay")
}

func TestWellSortedTableGetsNoAdvice(t *testing.T) {
	f := newFixture(t, "a")
	f.ask(f.draw(40, "a = #"))
	f.wantNothing("already well ordered")
}

func TestWorkloadThatFlipsDailySettles(t *testing.T) {
	f := newFixture(t, "ts")
	f.clock = f.clock.Add(-30 * 24 * time.Hour)
	for day := range 8 {
		f.ask(f.draw(10, []string{"a = #", "b = #"}[day%2]))
		if day < 3 || day > 5 {
			for _, r := range f.advice().Recommendations {
				if day > 2 || day == 2 && r.PredictedScanReduction < minReductionAgain {
					t.Errorf("day %d: %s", day, r.Summary)
				}
				f.apply(r)
			}
		}
		f.clock = f.clock.Add(24 * time.Hour)
	}
	// The first day's advice cannot know of the second day's queries. All later advice serves both. Three layouts all but tie on
	// the second day, and the files' random names pick one; the third day, with twice as many queries on a, may better it once.
	if len(f.rewrote) < 2 || slices.ContainsFunc(f.rewrote[1:], func(r Rewrite) bool { return len(r.Layout.Columns) != 2 }) {
		t.Errorf("rewritten %d times: %v", len(f.rewrote), f.rewrote)
	}
}

func TestRegressionIsFlaggedAndReverted(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(f.draw(30, "a = #"))
	r := f.only(recommend.Layout)
	// A shape that the advice knew of would be served by the new layout too.
	f.ask(f.draw(1, "ts < TIMESTAMP '2024-01-02 00:00:00'"))
	r = f.apply(r)
	f.ask(f.draw(5, "ts < TIMESTAMP '2024-01-02 00:00:00'"))
	if err := f.Tick(t.Context()); err != nil {
		t.Fatal(err)
	}
	if i := must(f.Get(t.Context(), r.ID)).Impact; i.Verdict != recommend.Regressed || !strings.Contains(i.Note, "sastrugi revert "+r.ID) {
		t.Fatalf("impact: %+v", i)
	}
	f.write(f.events.Load(), "FROM ("+testRows+") LIMIT 7", rows.WriteOptions{}, table.OpAppend)
	r = f.finish(f.Revert(t.Context(), r.ID, Decision{Actor: "bo"}))
	last := f.rewrote[len(f.rewrote)-1]
	if r.Status != recommend.Reverted || r.DecidedBy != "bo" || !last.Once || !slices.Contains([]string{"linear(ts)", "linear(id)"}, last.Layout.String()) {
		t.Errorf("status %s, last rewritten as %s", r.Status, last.Layout)
	}
	if n := summaryNumber(f.events.Load().Head(""), "total-records"); n != 65536+7 {
		t.Errorf("%d rows are left", n)
	}
}

func TestDecisions(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(f.draw(3, "a = #"), func(e *querylog.Entry) { e.Scans[0].Bytes, e.Scans[0].Columns = nil, nil }) // as imported SQL
	r, ctx := f.only(recommend.Layout), t.Context()
	if would := must(f.Approve(ctx, r.ID, Decision{DryRun: true})); would.Status != recommend.Applying || must(f.Get(ctx, r.ID)).Status != recommend.Proposed {
		t.Error("a dry run changed the status, or did not say what it would become")
	}
	if _, err := f.Revert(ctx, r.ID, Decision{}); !errors.Is(err, recommend.ErrStatus) {
		t.Errorf("revert of what was never applied: %v", err)
	}

	f.failing = true
	var wins atomic.Int32
	var racers sync.WaitGroup
	for range 6 {
		racers.Go(func() {
			if _, err := f.Approve(ctx, r.ID, Decision{Actor: "ana"}); err == nil {
				wins.Add(1)
			} else if !errors.Is(err, recommend.ErrStatus) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	r = f.finish(f.Get(ctx, r.ID))
	if wins.Load() != 1 || r.Status != recommend.Failed || !strings.Contains(r.History[len(r.History)-1].Note, "disk is full") {
		t.Fatalf("%d approvals won; then %+v", wins.Load(), r.History)
	}

	must(f.Reject(ctx, r.ID, Decision{Actor: "bo"}))
	f.wantNothing("declined it")
	f.clock = f.clock.Add(31 * 24 * time.Hour)
	r = f.only(recommend.Layout)
	f.events.Transact(func(_ *table.Table, tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).RenameColumn([]string{"a"}, "z").Commit()
	})
	if _, err := f.Approve(ctx, r.ID, Decision{}); !errors.Is(err, recommend.ErrStatus) || !strings.Contains(err.Error(), `"a" was renamed`) {
		t.Errorf("approval after a schema change: %v", err)
	}
	if status := must(f.Get(ctx, r.ID)).Status; status != recommend.Stale {
		t.Errorf("status %s", status)
	}
}

func TestHalfAppliedAdviceThatNoLongerFitsCanBeReverted(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(f.draw(3, "a = #"))
	f.failing = true
	r := f.finish(f.Approve(t.Context(), f.only(recommend.Layout).ID, Decision{}))
	f.events.Transact(func(_ *table.Table, tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).RenameColumn([]string{"a"}, "z").Commit()
	})
	if _, err := f.Approve(t.Context(), r.ID, Decision{}); !errors.Is(err, recommend.ErrStatus) || !strings.Contains(err.Error(), "revert it") {
		t.Errorf("a second approval: %v", err)
	}
	f.failing = false
	if r = f.finish(f.Revert(t.Context(), r.ID, Decision{})); r.Status != recommend.Reverted {
		t.Errorf("history %+v", r.History)
	}
}

func TestWhatIf(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(f.draw(20, "a = #"), func(e *querylog.Entry) { e.Scans[0].Filter = e.Scans[0].Filter.Hide() })
	score := func(text string) float64 {
		return must(f.Advise(t.Context(), Request{Table: testTable, TargetSize: testFileSize, WhatIf: text}, nil)).Recommendations[0].PredictedScanReduction
	}
	// Any rewrite saves a little, since a few of the present files have two row groups and are read twice.
	if sorted, curve, wrong := score("a"), score("zorder(A, b)"), score("b"); sorted < 0.9 || curve < 0.6 || curve > sorted || wrong > 0.2 {
		t.Errorf("by a %.2f, by a and b %.2f, by b %.2f", sorted, curve, wrong)
	}
	if stored := must(f.List(t.Context(), recommend.Filter{})); len(stored) > 0 {
		t.Error("a what-if was stored")
	}
	if _, err := f.Advise(t.Context(), Request{Table: testTable, WhatIf: "nope"}, nil); !errors.Is(err, ErrInvalid) {
		t.Errorf("unknown column: %v", err)
	}
}

func TestAutopilotKeepsToScopeAndBudget(t *testing.T) {
	f := newFixture(t, "ts", laketest.Property("write.target-file-size-bytes", fmt.Sprint(testFileSize)))
	f.ask(f.draw(20, "a = #"))
	for _, c := range []struct {
		covered bool
		budget  int64
		want    recommend.Status
	}{{false, 1 << 30, recommend.Proposed}, {true, 1000, recommend.Proposed}, {true, 1 << 30, recommend.Applying}} {
		f.o.Autopilot = Autopilot{Kinds: []recommend.Kind{recommend.Layout}, MinReduction: 0.5, Budget: c.budget,
			Covers: func(context.Context, string) (bool, error) { return c.covered, nil }}
		if err := f.Tick(t.Context()); err != nil {
			t.Fatal(err)
		}
		for _, job := range must(f.o.Queue.List(t.Context(), queue.Filter{Kind: JobAdvise, Unfinished: true})) {
			must(f.o.Queue.RunJob(t.Context(), job.ID))
		}
		if all := must(f.List(t.Context(), recommend.Filter{})); len(all) != 1 || all[0].Status != c.want {
			t.Fatalf("%+v: got %+v", c, all)
		}
	}
}

func TestFilterThatComesThroughAJoin(t *testing.T) {
	f := newFixture(t, "ts")
	f.write(f.lake.Table("db.shops", "k long, town long").Load(), "SELECT i AS k, i // 100 AS town FROM range(10000) r(i)", rows.WriteOptions{}, table.OpAppend)
	f.ask(make([]predicate.Expr, 20), func(e *querylog.Entry) {
		town := predicate.Compare("town", predicate.Eq, predicate.Literal{Kind: predicate.Number, Text: fmt.Sprint(f.random.IntN(100))})
		e.Scans[0].Joins = []querylog.Join{{Column: "b", OtherTable: "test.db.shops", OtherColumn: "k", OtherFilter: town, Dynamic: true}}
	})
	if r := f.only(recommend.Layout); len(r.Requires) != 1 || !strings.Contains(r.Evidence.Layout, "(b") || r.PredictedScanReduction < 0.9 {
		t.Errorf("%s saves %.2f", r.Title, r.PredictedScanReduction)
	}
	f.o.DynamicFilters = false
	f.wantNothing("no filter")
}

func TestFilterThatComesThroughTwoJoins(t *testing.T) {
	f := newFixture(t, "ts")
	f.write(f.lake.Table("db.shops", "k long, town long").Load(), "SELECT i AS k, i // 100 AS town FROM range(10000) r(i)", rows.WriteOptions{}, table.OpAppend)
	f.write(f.lake.Table("db.towns", "id long, land long").Load(), "SELECT i AS id, i // 2 AS land FROM range(100) r(i)", rows.WriteOptions{}, table.OpAppend)
	f.ask(make([]predicate.Expr, 20), func(e *querylog.Entry) {
		land := predicate.Compare("land", predicate.Eq, predicate.Literal{Kind: predicate.Number, Text: fmt.Sprint(f.random.IntN(50))})
		e.Scans[0].Joins = []querylog.Join{{Column: "b", OtherTable: "test.db.shops", OtherColumn: "k", Dynamic: true},
			{Column: "town", OtherTable: "test.db.towns", OtherColumn: "id", OtherFilter: land, Dynamic: true, Via: 1}}
	})
	if r := f.only(recommend.Layout); len(r.Requires) != 1 || !strings.Contains(r.Evidence.Layout, "(b") || r.PredictedScanReduction < 0.9 {
		t.Errorf("%s saves %.2f", r.Title, r.PredictedScanReduction)
	}
	if uses := must(f.Profile(t.Context(), testTable)).Columns; len(uses) != 1 || uses[0].Column != "b" {
		t.Errorf("the filtered columns are %+v", uses)
	}
}

func TestTopNCountsOnlyBehindTheGateway(t *testing.T) {
	f := newFixture(t, "ts")
	f.ask(make([]predicate.Expr, 12), func(e *querylog.Entry) {
		e.Scans[0].OrderBy, e.Scans[0].Limit = []querylog.Order{{Column: "b", Descending: true}}, new(int64(2000))
	})
	f.wantNothing("no filter")
	f.o.Gateway = true
	if r := f.only(recommend.Layout); r.Requires[0].Name != "b" || r.PredictedScanReduction < 0.9 {
		t.Error(r.Title)
	}
}

// A month of "the last two days" has read every partition, but from now on only the newest will be read.
func TestMovingWindowLeavesOldPartitionsAlone(t *testing.T) {
	f := newFixture(t, "", laketest.PartitionBy("day(ts)"))
	f.write(f.events.Load(), "SELECT * REPLACE (TIMESTAMP '2024-01-01' + to_seconds(id * 7) AS ts) FROM ("+testRows+")", rows.WriteOptions{}, table.OpAppend)
	var filters []predicate.Expr
	for day := range 6 {
		filters = append(filters, f.draw(8, fmt.Sprintf("ts >= TIMESTAMP '2024-01-%02d 00:00:00' AND a = #", max(day, 1)))...)
	}
	n := 0
	f.ask(filters, func(e *querylog.Entry) { e.Time, n = time.Date(2024, 1, 1+max(n/8, 1), 12, 0, n, 0, time.UTC), n+1 })
	r := f.only(recommend.Layout)
	if notes := strings.Join(r.Evidence.Notes, " "); !strings.Contains(notes, "follow the clock") || !strings.Contains(notes, "2024-01-05") || r.CostBytes > f.bytesRead(predicate.Expr{})/3 {
		t.Errorf("%s costs %d: %s", r.Title, r.CostBytes, notes)
	}
}

func TestShortLivedDataGetsWriterAdvice(t *testing.T) {
	f := newFixture(t, "ts")
	for range 3 {
		f.write(f.events.Load(), testRows, rows.WriteOptions{FileSize: testFileSize, RowGroupSize: 2048, RowBytes: 1}, table.OpOverwrite)
	}
	f.ask(f.draw(20, "a = #"))
	r := f.only(recommend.Writer)
	if want := `ALTER TABLE "test"."db"."events" SET PROPERTIES sorted_by = ARRAY['a']`; r.Statement != want {
		t.Errorf("got %s", r.Statement)
	}
	if r = must(f.Approve(t.Context(), r.ID, Decision{Actor: "ana"})); r.Status != recommend.Accepted || r.Job != 0 {
		t.Errorf("status %s, job %d", r.Status, r.Job)
	}
}

func TestMissingBoundsAreTurnedOn(t *testing.T) {
	f := newFixture(t, "a", laketest.Property("write.metadata.metrics.default", "counts"))
	f.ask(f.draw(20, "a = #"))
	advice := f.advice()
	i := slices.IndexFunc(advice.Recommendations, func(r *recommend.Recommendation) bool { return r.Kind == recommend.Metrics })
	if i < 0 {
		t.Fatal(advice.Findings)
	}
	r := f.apply(advice.Recommendations[i])
	if got := f.events.Load().Property(metricsPrefix + "a"); got != "truncate(16)" {
		t.Errorf("the property is %q", got)
	}
	f.finish(f.Revert(t.Context(), r.ID, Decision{}))
	if got := f.events.Load().Property(metricsPrefix + "a"); got != "" {
		t.Errorf("after a revert the property is %q", got)
	}
}

func TestWithoutALogTablesAreRankedByHealth(t *testing.T) {
	f := newFixture(t, "ts")
	f.lake.Table("db.tidy", "id long").Append(laketest.Row{"id": 1})
	h := must(f.Advise(t.Context(), Request{}, nil)).Health
	if len(h) != 2 || h[0].Table != testTable || h[0].Score >= h[1].Score || len(h[0].Problems) != 1 {
		t.Errorf("%+v", h)
	}
}

func TestDigestReadsOnlyWhatIsNewAndStandsForAll(t *testing.T) {
	f := newFixture(t, "")
	f.clock = f.clock.Add(-24 * time.Hour)
	for i, shape := range []string{"a = #", "b = #", "b = #"} {
		f.ask(f.draw(1200, shape))
		if first, second := must(f.Digest(t.Context())), must(f.Digest(t.Context())); first != 1200 || second != 0 {
			t.Fatalf("read %d scans, then %d", first, second)
		}
		for range 2 { // summed up, and then as stored
			if o := must(f.Overview(t.Context(), "", 30)); o.Tables[0].Scans != 1200*int64(i+1) {
				t.Errorf("totals after batch %d: %+v", i, o.Tables)
			}
		}
	}
	p := must(f.Profile(t.Context(), testTable))
	if n := len(must(f.workloads.Scans(t.Context(), testTable))); n != 1000 || math.Abs(float64(p.Scans)-3600) > 360 || math.Abs(p.Columns[0].Share-2.0/3) > 0.06 {
		t.Errorf("%d scans stand for %+v", n, p)
	}
	if o := must(f.Overview(t.Context(), testTable, 30)); o.Tables[0].Scans != 3600 {
		t.Errorf("totals: %+v", o.Tables)
	}
}

func TestPagesOfALargeSiteLeaveTheDigestToADaemon(t *testing.T) {
	f, ctx := newFixture(t, ""), t.Context()
	f.clock = f.clock.Add(-24 * time.Hour)
	scans := func() (n int64) {
		for _, day := range must(f.Overview(ctx, "", 30)).Days {
			n += day.Scans
		}
		return n
	}
	for i := range smallSite + 1 {
		must(f.o.State.Exec(ctx, "INSERT INTO workloads (table_name, log, batch, last_query, digest) VALUES (?, '', 0, 0, ?)", fmt.Sprint("c.db.t", i), []byte{0}))
	}
	f.ask(f.draw(3, "a = #"))
	withoutDaemon := scans()
	must(0, f.prepareOverview(ctx))
	f.ask(f.draw(2, "a = #"))
	betweenTicks := scans()
	must(f.Digest(ctx))
	if afterTick := scans(); withoutDaemon != 3 || betweenTicks != 3 || afterTick != 5 {
		t.Errorf("%d, %d and %d scans, want 3, 3 and 5", withoutDaemon, betweenTicks, afterTick)
	}
}

func TestCalibrationUsesAModelOnlyWhenItIsBetter(t *testing.T) {
	var even, uneven []outcome
	for i := range 30 {
		kind, simulated := []layout.Kind{layout.Linear, layout.Learned}[i%2], 0.5+float64(i)/100
		even = append(even, outcome{kind, simulated, 1 - (1-simulated)*(1.3+0.1*math.Sin(float64(i*i)))})
		uneven = append(uneven, outcome{kind, simulated, 1 - (1-simulated)*(1+0.6*float64(i%2))})
	}
	if c := calibrationOf(even); len(c.weights) != 1 || math.Abs(c.correct(layout.Linear, 0.7)-0.61) > 0.02 {
		t.Errorf("one factor for all: %+v", c)
	}
	if c := calibrationOf(uneven); math.Abs(c.correct(layout.Linear, 0.7)-0.7) > 0.03 || math.Abs(c.correct(layout.Learned, 0.7)-0.52) > 0.04 {
		t.Errorf("a factor for each family: %+v", c)
	}
	if c := calibrationOf(even[:2]); c.correct(layout.Linear, 0.5) != 0.5 {
		t.Error("two outcomes moved a prediction")
	}
}
