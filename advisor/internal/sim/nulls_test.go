package sim

import (
	"testing"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

func TestRareNullsAreInEveryRowGroupUnlessTheSortGathersThem(t *testing.T) {
	table := testTable()
	xs := make([]*layout.Value, table.Sample.Rows)
	for row := range xs {
		if row%4000 != 0 { // a row group has over 30 nulls, and its sample seldom one
			xs[row] = new(layout.Number(float64(row)))
		}
	}
	table.Sample.Columns[0] = layout.NewVector(table.Sample.Columns[0].Field, xs)
	check := Query{Shape: "check", Weight: 1, Scale: []float64{1}, Filter: predicate.Expr{Op: predicate.IsNull, Column: "x"}}
	s := New(table, []Query{check}, Reader{})
	for column, want := range map[string]float64{"x": 1, "y": testGroups} {
		arr, err := s.arrange(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: column}},
			FileSize: testSizes.File, RowGroupSize: testSizes.RowGroup}, false)
		if err != nil {
			t.Fatal(err)
		}
		if got := s.replay(s.queries[0], arr).groups; got != want {
			t.Errorf("sorted by %s, %.1f row groups are read, want %.0f", column, got, want)
		}
	}
}
