package sim

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// The held-out queries happen to keep three times the rows of the others. That is no fault of the tree's.
func TestATreeIsPredictedFromAllQueriesWhateverTheLaterOnesKeep(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	box := func(width, second int) Query {
		q := testQuery("x", predicate.Ge, 0, second)
		var sides []predicate.Expr
		for _, column := range []string{"x", "y"} {
			from := random.IntN(10_000 - width)
			sides = append(sides, testQuery(column, predicate.Ge, from, 0).Filter, testQuery(column, predicate.Lt, from+width, 0).Filter)
		}
		q.Filter = predicate.AllOf(sides...)
		return q
	}
	var logged, fresh []Query
	for i := range 1100 {
		width := 1500
		if i%100 >= 70 {
			width = 4000
		}
		if i < 100 {
			logged = append(logged, box(width, i))
		} else {
			fresh = append(fresh, box(width, random.IntN(1000)))
		}
	}
	s := New(testTable(), logged, Reader{})
	outcomes, err := s.Search(testSizes, false)
	if err != nil {
		t.Fatal(err)
	}
	tree := outcomes[slices.IndexFunc(outcomes, func(o *Outcome) bool { return o.Layout.Tree != nil })]
	final, err := s.Final(tree, nil)
	if err != nil {
		t.Fatal(err)
	}
	truth, err := New(testTable(), fresh, Reader{}).Score(tree.Layout)
	if err != nil {
		t.Fatal(err)
	}
	if math.Abs(final.Reduction()-truth.Reduction()) > 0.025 || truth.Reduction()-tree.Reduction() < 0.05 {
		t.Errorf("new queries save %.3f; predicted %.3f, and by the later queries alone %.3f", truth.Reduction(), final.Reduction(), tree.Reduction())
	}
}
