package survey

import (
	"slices"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

func TestAWindowOnAnotherDayIsShiftedOntoTheSimulatedOne(t *testing.T) {
	days := []*partition{{index: 0, bytes: 100}, {index: 1, bytes: 300}}
	starts := map[*partition]time.Time{days[0]: time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC), days[1]: time.Date(2025, 3, 9, 0, 0, 0, 0, time.UTC)}
	since := func(text string) predicate.Expr {
		return predicate.Compare("ts", predicate.Ge, predicate.Literal{Kind: predicate.Timestamp, Text: text})
	}
	equals := func(column string) predicate.Expr {
		return predicate.Compare(column, predicate.Eq, predicate.Literal{Kind: predicate.Number, Text: "1700000000"})
	}
	asked := predicate.AllOf(since("2025-03-09 18:00:00"), equals("id"), equals("account"))
	for name, c := range map[string]struct {
		starts  map[*partition]time.Time
		settled []string
		want    predicate.Expr
	}{
		"a part of a day":        {starts, nil, predicate.AllOf(since("2025-03-01 18:00:00"), equals("account"))},
		"whole partitions":       {starts, []string{"ts"}, equals("account")},
		"partitions not by time": {nil, nil, equals("account")},
	} {
		s := &Survey{Table: sim.Table{Aligned: []string{"TS", "id"}}, Queries: []sim.Query{{Filter: asked, Settled: c.settled}}}
		s.scale(days, days[:1], [][]bool{{false, true}}, c.starts)
		if q := s.Queries[0]; q.Filter.String() != c.want.String() || !slices.Equal(q.Scale, []float64{3}) {
			t.Errorf("%s: %s, scaled by %v", name, q.Filter, q.Scale)
		}
	}
}
