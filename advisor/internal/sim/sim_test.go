package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

const (
	testGroups    = 64
	testGroupRows = 1 << 17
	testGroup     = 16 * testGroupRows // bytes
)

var testSizes = Sizes{File: 4 * testGroup, RowGroup: testGroup}

// testTable has two unrelated columns of 8 bytes, x and y, from 0 to 9,999, in files of four row groups without bounds.
func testTable() Table {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "x", Type: iceberg.Int64Type{}}, iceberg.NestedField{ID: 2, Name: "y", Type: iceberg.Int64Type{}})
	t := Table{Schema: schema, RowBytes: 16, Partitions: make([]Partition, 1), Sample: &layout.Sample{Rows: 20_000}}
	random, p := rand.New(rand.NewPCG(1, 1)), &t.Partitions[0]
	for _, f := range layout.Fields(schema) {
		values := make([]*layout.Value, t.Sample.Rows)
		for i := range values {
			values[i] = new(layout.Number(float64(random.IntN(10_000))))
		}
		t.Sample.Columns = append(t.Sample.Columns, layout.NewVector(f, values))
		t.Columns = append(t.Columns, Column{ID: f.ID, Name: f.Name, Now: Encoding{Width: 8}, Shuffled: Encoding{Width: 8}})
	}
	for i := range t.Sample.Rows {
		p.Sample = append(p.Sample, int32(i))
	}
	g := Group{Rows: testGroupRows, Bytes: testGroup, Bounds: make([]Bounds, 2)}
	for range testGroups / 4 {
		p.Files = append(p.Files, File{Bytes: 4 * testGroup, Copies: 1, Bounds: g.Bounds, Groups: []Group{g, g, g, g}})
	}
	return t
}

func testQuery(column string, op predicate.Op, value, second int) Query {
	return Query{Shape: column, Time: time.Unix(int64(second), 0), Weight: 1, Scale: []float64{1},
		Filter: predicate.Compare(column, op, predicate.Literal{Kind: predicate.Number, Text: fmt.Sprint(value)})}
}

func TestEachListedRowGroupIsASplit(t *testing.T) {
	const all = testGroups * testGroup
	for _, c := range []struct {
		unlisted  bool
		smallFile float64
		want      float64
	}{
		{false, 0, all/2 + testGroups*footerRead},
		{true, 0, all - testGroups/4*testGroup/2 + testGroups/4*footerRead}, // with the gaps between a file's chunks of x
		{false, 5 * testGroup, 4 * all},
		{true, 5 * testGroup, all},
	} {
		table := testTable()
		for i := range table.Partitions[0].Files {
			table.Partitions[0].Files[i].Unlisted = c.unlisted
		}
		s := New(table, []Query{{Weight: 1, Scale: []float64{1}, Columns: []string{"x"}}}, Reader{SmallFile: c.smallFile, MergeDistance: 1 << 20})
		if got := s.queries[0].now; got != c.want {
			t.Errorf("%+v: %.0f bytes", c, got)
		}
	}
}

func TestRunsSurviveOnlyAnOrderThatKeepsThemWhole(t *testing.T) {
	table := testTable()
	table.Columns = append(table.Columns, Column{Name: "customer", Now: Encoding{Width: 1}, Shuffled: Encoding{Width: 8}})
	table.Columns[0].Now.Width = 1 // x comes in the same runs, and y does not
	s := New(table, nil, Reader{})
	for column, want := range map[string]float64{"x": 1, "y": 8} {
		arr, err := s.arrange(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: column}}, FileSize: testSizes.File, RowGroupSize: testSizes.RowGroup}, false)
		if err != nil {
			t.Fatal(err)
		}
		if got := arr.encodings[2].Width; math.Abs(got-want) > 0.1 {
			t.Errorf("in the order of %s a customer takes %.1f bytes, want %.0f", column, got, want)
		}
	}
}

func TestTreeLeavesRoomForALooserThreshold(t *testing.T) {
	var queries []Query
	for i := range 20 {
		threshold := 9800 + 50*(i%3)
		if i >= 14 { // those that are held out
			threshold = 9700
		}
		queries = append(queries, testQuery("x", predicate.Gt, threshold, i), testQuery("y", predicate.Eq, i*487, i))
	}
	outcomes, err := New(testTable(), queries, Reader{}).Search(testSizes, true)
	if err != nil {
		t.Fatal(err)
	}
	if best := outcomes[0]; best.Layout.Kind != layout.Learned || best.Reduction() < 0.9 {
		t.Errorf("%s saves %.2f", best.Layout, best.Reduction())
	}
}

func TestSkippedSplitsAreReportedOnlyByANewerTrino(t *testing.T) {
	table := testTable()
	for i := range table.Partitions[0].Files {
		f := &table.Partitions[0].Files[i]
		for g := range f.Groups {
			f.Groups[g].Bounds = []Bounds{{Min: new(layout.Number(float64(4*i + g))), Max: new(layout.Number(float64(4*i + g)))}, {}}
		}
	}
	q := New(table, []Query{testQuery("x", predicate.Eq, 5, 0)}, Reader{}).queries[0]
	if q.now != testGroup+testGroups*footerRead || q.shown != testGroup+footerRead {
		t.Errorf("%.0f bytes are read and %.0f reported", q.now, q.shown)
	}
	newer := New(table, []Query{testQuery("x", predicate.Eq, 5, 0)}, Reader{ReportsSkipped: true}).queries[0]
	if newer.now != q.now || newer.shown != q.now {
		t.Errorf("a newer Trino reads %.0f bytes and reports %.0f", newer.now, newer.shown)
	}
}
