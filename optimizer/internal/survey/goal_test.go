package survey

import (
	"testing"

	"github.com/sastrugi/sastrugi/internal/layout"
)

// Stamps are in the names of users' files. If one changed, its table would count as out of its layout.
func TestStampOfALayoutStaysTheSame(t *testing.T) {
	l := layout.Layout{Kind: layout.ZOrder, Columns: []layout.Column{{Name: "a", ID: 1}, {Name: "b", ID: 2}}, Bloom: []string{"c"}, FileSize: 8 << 20, RowGroupSize: 2 << 20}
	plain := Goal{Layout: l}.NewStamp()
	if got := plain.Order + "-" + plain.Recipe; got != "3558263f-8373d657" {
		t.Errorf("stamp %s", got)
	}
	l.ColumnOrder = []int{2, 1}
	if reordered := (Goal{Layout: l}).NewStamp(); reordered.Order != plain.Order || reordered.Recipe == plain.Recipe {
		t.Errorf("stamp %s with an order of columns, and %s without", reordered, plain)
	}
}
