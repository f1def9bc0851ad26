package survey

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// dailyScans has a scan at noon on each of ten days that span the end of a month.
func dailyScans(scan func(asked time.Time) querylog.Scan) (scans []recommend.Scan) {
	for i := range 10 {
		asked := time.Date(2026, 2, 24+i, 12, 0, 0, 0, time.UTC)
		scans = append(scans, recommend.Scan{Scan: scan(asked), Time: asked})
	}
	return scans
}

func since(kind predicate.Kind, text any) predicate.Expr {
	return predicate.Compare("c", predicate.Ge, predicate.Literal{Kind: kind, Text: fmt.Sprint(text)})
}

func TestWindowMovesHoweverItsTimeIsSpelt(t *testing.T) {
	for _, spell := range []func(time.Time) predicate.Expr{
		func(at time.Time) predicate.Expr { return since(predicate.Date, at.Format(time.DateOnly)) },
		func(at time.Time) predicate.Expr { return since(predicate.Timestamp, at.Format(time.DateTime)) },
		func(at time.Time) predicate.Expr { return since(predicate.String, at.Format(time.RFC3339)) },
		func(at time.Time) predicate.Expr { return since(predicate.String, at.Format("20060102")) },
		func(at time.Time) predicate.Expr { return since(predicate.Number, at.Format("20060102")) },
		func(at time.Time) predicate.Expr { return since(predicate.Number, at.Format("2006010215")) },
		func(at time.Time) predicate.Expr { return since(predicate.Number, at.Unix()) },
		func(at time.Time) predicate.Expr { return since(predicate.Number, at.UnixMilli()) },
		func(at time.Time) predicate.Expr { return since(predicate.Number, at.UnixMicro()) },
	} {
		scans := dailyScans(func(asked time.Time) querylog.Scan { return querylog.Scan{Filter: spell(asked.Add(-2 * day))} })
		queries, want := queriesOf(scans, Options{}), scans[9].Filter.String()
		if moving := moveWindows(scans, queries); !slices.Equal(moving, []string{"c"}) || queries[0].Filter.String() != want {
			t.Errorf("%s became %s, want %s", scans[0].Filter, queries[0].Filter, want)
		}
	}
}

func TestWindowMovesOnAJoinedTable(t *testing.T) {
	logged := dailyScans(func(asked time.Time) querylog.Scan {
		return querylog.Scan{Joins: []querylog.Join{
			{Column: "sold", OtherTable: "x.y.days", OtherFilter: since(predicate.Date, asked.Format(time.DateOnly))},
			{Column: "ordered", OtherTable: "x.y.days", OtherFilter: since(predicate.Date, "2020-01-01")},
			{Column: "order_id", OtherTable: "x.y.orders"},
			{Column: "paid", Via: 3, OtherTable: "x.y.days", OtherFilter: since(predicate.Date, asked.Format(time.DateOnly))},
		}}
	})
	scans := slices.Clone(logged)
	moving := moveWindows(scans, queriesOf(scans, Options{}))
	if got := scans[0].Joins[0].OtherFilter.String(); !slices.Equal(moving, []string{"order_id", "sold"}) || got != "c >= DATE '2026-03-05'" {
		t.Errorf("moving %v, and the first query has %s", moving, got)
	}
	if got := scans[0].Joins[1].OtherFilter.String(); got != "c >= DATE '2020-01-01'" {
		t.Errorf("the fixed date became %s", got)
	}
	if got := logged[0].Joins[0].OtherFilter.String(); got != "c >= DATE '2026-02-24'" {
		t.Errorf("the workload, which others read too, now has %s", got)
	}
}

func TestKeysAndFixedDatesStay(t *testing.T) {
	random, serial := rand.New(rand.NewPCG(1, 1)), 1_200_000_000
	for _, filter := range []func() predicate.Expr{
		func() predicate.Expr { serial += 70_000; return since(predicate.Number, serial) },
		func() predicate.Expr { return since(predicate.Number, 1_000_000_000+random.IntN(900_000_000)) },
		func() predicate.Expr { return since(predicate.Number, 9_000_000_000_000_000+random.IntN(1000)) },
		func() predicate.Expr { return since(predicate.Number, 20260101) },
		func() predicate.Expr { return since(predicate.Date, fmt.Sprintf("2025-%02d-01", 1+random.IntN(12))) },
	} {
		scans := dailyScans(func(time.Time) querylog.Scan { return querylog.Scan{Filter: filter()} })
		if moving := moveWindows(scans, queriesOf(scans, Options{})); moving != nil {
			t.Errorf("%s was taken for a moving window", scans[0].Filter)
		}
	}
}
