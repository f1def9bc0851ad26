package icebergavro

import (
	"math"
	"reflect"
	"testing"

	"github.com/apache/iceberg-go"
)

func TestPackedMetricsComeBackAsTheyWere(t *testing.T) {
	r := fileRecord{
		Path: "/t/f", Format: "parquet",
		ValueCounts: &[]metric[int64]{{math.MaxInt32, new(int64(math.MinInt64))}, {2, nil}, {-1, new(int64(0))}},
		NullCounts:  &[]metric[int64]{},
		UpperBounds: &[]metric[[]byte]{{1, &[]byte{}}, {2, &[]byte{0xff, 0}}, {3, &[]byte{7}}},
	}
	var buffer []byte
	f, err := r.build(*iceberg.UnpartitionedSpec, map[int]any{1000: []byte{1}, 1001: nil}, &buffer)
	if err != nil {
		t.Fatal(err)
	}
	// Neither the next file nor a caller can change it.
	clear(buffer)
	f.UpperBoundValues()[2][0], f.Partition()[1000].([]byte)[0] = 9, 9
	got := []any{f.ColumnSizes(), f.ValueCounts(), f.NullValueCounts(), f.LowerBoundValues(), f.UpperBoundValues(), f.Partition()}
	want := []any{
		map[int]int64(nil), map[int]int64{math.MaxInt32: math.MinInt64, -1: 0}, map[int]int64{},
		map[int][]byte(nil), map[int][]byte{1: {}, 2: {0xff, 0}, 3: {7}}, map[int]any{1000: []byte{1}, 1001: nil},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
