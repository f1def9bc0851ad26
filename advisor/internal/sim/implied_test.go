package sim

import (
	"math/rand/v2"
	"testing"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

func TestASortByRegionConfinesACity(t *testing.T) {
	const cities, regions = 900, 4
	groupsRead := func(regionOf func(city, row int) int) float64 {
		table, random := testTable(), rand.New(rand.NewPCG(2, 2))
		xs, ys := make([]*layout.Value, table.Sample.Rows), make([]*layout.Value, table.Sample.Rows)
		for row := range xs {
			city := random.IntN(cities)
			xs[row], ys[row] = new(layout.Number(float64(city))), new(layout.Number(float64(regionOf(city, row))))
		}
		table.Sample.Columns = []*layout.Vector{layout.NewVector(table.Sample.Columns[0].Field, xs), layout.NewVector(table.Sample.Columns[1].Field, ys)}
		table.Columns[0].Shuffled.Dictionary = 0.1
		q := testQuery("x", predicate.Eq, 450, 0)
		q.Filter = predicate.AnyOf(q.Filter, testQuery("x", predicate.Eq, 454, 0).Filter, testQuery("x", predicate.Eq, 458, 0).Filter)
		s := New(table, []Query{q}, Reader{})
		arr, err := s.arrange(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: "y"}},
			FileSize: testSizes.File, RowGroupSize: testSizes.RowGroup}, false)
		if err != nil {
			t.Fatal(err)
		}
		return s.replay(s.queries[0], arr).groups
	}
	// The row groups of the three cities' one region hold them, and the one or two that it shares with its neighbours.
	if n := groupsRead(func(city, _ int) int { return city % regions }); n > testGroups/regions+2 || n < 0.9*testGroups/regions {
		t.Errorf("%.1f of %d row groups are read if a city has one region", n, testGroups)
	}
	if n := groupsRead(func(_, row int) int { return row % regions }); n < 0.95*testGroups {
		t.Errorf("%.1f of %d row groups are read if a city is in every region", n, testGroups)
	}
}
