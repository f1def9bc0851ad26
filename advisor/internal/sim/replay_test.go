package sim

import (
	"math"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

// A file of one large row group and one small, with a struct between two narrow columns.
func TestFieldsOfAStructAndGapsAreReadByEachRowGroupsSize(t *testing.T) {
	const large, small = 1 << 20, 1 << 12
	table := Table{Schema: iceberg.NewSchema(0), Sample: &layout.Sample{}, RowBytes: 15, Partitions: []Partition{{Files: []File{{
		Bytes: 15 * (large + small), Copies: 1, Groups: []Group{{Rows: large, Bytes: 15 * large}, {Rows: small, Bytes: 15 * small}}}}}}}
	for _, c := range []struct {
		id    int
		name  string
		width float64
	}{{1, "first", 1}, {2, "s.a", 2}, {2, "s.b", 10}, {3, "last", 2}} {
		table.Columns = append(table.Columns, Column{ID: c.id, Name: c.name, Nested: c.id == 2, Now: Encoding{Width: c.width}})
	}
	for _, c := range []struct {
		columns         []string
		bytes, requests float64
	}{
		{[]string{"s.a"}, 2 * (large + small), 4},
		{[]string{"S"}, 12 * (large + small), 5}, // the two fields of the large group do not fit one buffer
		{[]string{"first", "last"}, 3*large + 15*small, 5},
	} {
		queries := []Query{{Weight: 1, Scale: []float64{1}, Columns: c.columns}}
		got := New(table, queries, Reader{MergeDistance: 1 << 20}).Present()[0]
		if math.Abs(got.Reported-2*footerRead-c.bytes) > 8 || math.Abs(got.Requests-c.requests) > 0.01 {
			t.Errorf("%q: %+v, want %.0f bytes and two footers in %.0f requests", c.columns, got, c.bytes, c.requests)
		}
	}
}

func TestALongChunkIsReadOnlyUpToTheLastMatch(t *testing.T) {
	const wide = 1000
	table := testTable()
	table.Columns[1].Now.Width = wide
	var groups []Group
	for i := range 10 { // in the order of x
		bounds := []Bounds{{Min: new(layout.Number(float64(1000 * i))), Max: new(layout.Number(float64(1000*i + 999)))}, {}}
		groups = append(groups, Group{Rows: testGroupRows, Bytes: (8 + wide) * testGroupRows, Bounds: bounds})
	}
	table.Partitions[0].Files = []File{{Bytes: 10 * groups[0].Bytes, Copies: 1, Bounds: make([]Bounds, 2), Groups: groups}}
	read := New(table, []Query{testQuery("x", predicate.Lt, 250, 0), testQuery("x", predicate.Ge, 9750, 0)}, Reader{}).Present()
	if first, last := read[0].Reported/groups[0].Bytes, read[1].Reported/groups[0].Bytes; first < 0.25 || first > 0.35 || last < 0.99 {
		t.Errorf("the first quarter of a row group costs %.2f of it, and the last %.2f", first, last)
	}
}

func TestTrinoSkipsOnlyByShortDictionaries(t *testing.T) {
	const all = testGroups * (testGroup + footerRead)
	for _, c := range []struct {
		values int
		skips  bool
	}{{1000, true}, {20_000, false}} {
		table := testTable()
		rows := make([]*layout.Value, table.Sample.Rows)
		for i := range rows {
			rows[i] = new(layout.Number(float64(2 * (i % c.values))))
		}
		rows[0] = new(layout.Number(1))
		table.Sample.Columns[0] = layout.NewVector(table.Sample.Columns[0].Field, rows)
		table.Columns[0].Now.Dictionary = 0.1
		s := New(table, []Query{testQuery("x", predicate.Eq, 3, 0)}, Reader{MergeDistance: 1 << 20})
		s.axes[0].rare, s.queries[0].terms[0].sums[1] = 1e-7, 1e-7 // about one row in the table
		if read := s.replay(s.queries[0], s.present).reported(); (read < all/4) != c.skips {
			t.Errorf("with %d values, %.0f of %d bytes are read", c.values, read, all)
		}
	}
}

func TestAFilterThatEveryRowPassesCostsNoDictionary(t *testing.T) {
	table := testTable()
	table.Columns[0].Now.Dictionary = 0.5
	for _, f := range table.Partitions[0].Files {
		f.Bounds[0] = Bounds{Min: new(layout.Number(0)), Max: new(layout.Number(9999)), NoNulls: true}
	}
	wide, narrow := testQuery("x", predicate.Ge, 0, 0), testQuery("x", predicate.Ge, 1, 0)
	settled := wide
	settled.Columns, settled.Settled = []string{"y"}, []string{"x"}
	const footers, column = testGroups * footerRead, testGroups * testGroup / 2
	for i, got := range New(table, []Query{wide, narrow, settled}, Reader{}).Present() {
		if want := footers + []float64{2, 2.5, 1}[i]*column; math.Abs(got.Reported-want) > 1 {
			t.Errorf("query %d reads %.0f bytes, want %.0f", i, got.Reported, want)
		}
	}
}

func TestOtherColumnsAreNotLoadedWhereNoRowPassesAnExpression(t *testing.T) {
	table := testTable()
	rows := make([]*layout.Value, table.Sample.Rows)
	for i := range rows {
		rows[i] = new(layout.Number(float64(i)))
	}
	table.Sample.Columns[0] = layout.NewVector(table.Sample.Columns[0].Field, rows)
	lookup := testQuery("lower(x)", predicate.Eq, 1, 0)
	lookup.Tested = []string{"x"}
	const column = testGroups * testGroup / 2
	if got := New(table, []Query{lookup}, Reader{MergeDistance: -1}).Present()[0].Reported; got < column || got > 1.2*column {
		t.Errorf("%.0f bytes are read, of two columns of %d", got, column)
	}
}

func TestALookupFindsItsRowsTogetherWhereTheOrderGathersThem(t *testing.T) {
	groupsRead := func(ofX func(x, row int) int) float64 {
		table := testTable()
		xs, ys := make([]*layout.Value, table.Sample.Rows), make([]*layout.Value, table.Sample.Rows)
		for row := range xs {
			x := row / 2
			xs[row], ys[row] = new(layout.Number(float64(x))), new(layout.Number(float64(ofX(x, row))))
		}
		table.Sample.Columns = []*layout.Vector{layout.NewVector(table.Sample.Columns[0].Field, xs), layout.NewVector(table.Sample.Columns[1].Field, ys)}
		s := New(table, []Query{testQuery("x", predicate.Eq, 5000, 0)}, Reader{})
		arr, err := s.arrange(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: "y"}}, Bloom: []string{"x"},
			FileSize: testSizes.File, RowGroupSize: testSizes.RowGroup}, false)
		if err != nil {
			t.Fatal(err)
		}
		return s.replay(s.queries[0], arr).groups
	}
	gathered := groupsRead(func(x, _ int) int { return x * 7919 % 1000 })
	strewn := groupsRead(func(_, row int) int { return row * 7919 % 1000 })
	if gathered > 8 || strewn < testGroups*0.9 {
		t.Errorf("%.1f row groups are read if y follows from x, and %.1f if not", gathered, strewn)
	}
}

func TestASecondFilterThinsOutALookupsRowsAndNotItsRowGroups(t *testing.T) {
	table := testTable()
	lookup := testQuery("x", predicate.Eq, 5000, 0)
	both := lookup
	both.Filter = predicate.AllOf(lookup.Filter, testQuery("y", predicate.Lt, 2500, 0).Filter)
	table.Columns = append(table.Columns, Column{ID: 3, Name: "wide", Now: Encoding{Width: 60}, Shuffled: Encoding{Width: 60}})
	s := New(table, []Query{lookup, both}, Reader{MergeDistance: -1})
	arr, err := s.arrange(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: "x"}},
		FileSize: testSizes.File, RowGroupSize: testSizes.RowGroup}, false)
	if err != nil {
		t.Fatal(err)
	}
	// The value has some 800 rows, so a quarter of them is still a match.
	if alone, with := s.replay(s.queries[0], arr).bytes, s.replay(s.queries[1], arr).bytes; with < 0.95*alone {
		t.Errorf("%.0f bytes are read by the lookup alone, and %.0f with the second filter", alone, with)
	}
}
