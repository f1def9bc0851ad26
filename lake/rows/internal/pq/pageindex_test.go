package pq

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
)

// slot is a value or a null, as arrow-go reads it.
type slot struct {
	value     any // nil, or an int64, a float64 or a []byte
	beginsRow bool
}

func readSlots[T any](t *testing.T, r batchReader[T], convert func(T) any) (slots []slot) {
	must(t, batches(r, func(values []T, def, rep []int16) error {
		for i := range def {
			s := slot{beginsRow: rep[i] == 0}
			if def[i] == r.Descriptor().MaxDefinitionLevel() {
				s.value, values = convert(values[0]), values[1:]
			}
			slots = append(slots, s)
		}
		return nil
	}))
	return slots
}

func slotsOf(t *testing.T, reader file.ColumnChunkReader) []slot {
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return readSlots(t, r, func(v bool) any {
			if v {
				return int64(1)
			}
			return int64(0)
		})
	case *file.Int32ColumnChunkReader:
		return readSlots(t, r, func(v int32) any { return int64(v) })
	case *file.Int64ColumnChunkReader:
		return readSlots(t, r, func(v int64) any { return v })
	case *file.Float32ColumnChunkReader:
		return readSlots(t, r, func(v float32) any { return float64(v) })
	case *file.Float64ColumnChunkReader:
		return readSlots(t, r, func(v float64) any { return v })
	case *file.ByteArrayColumnChunkReader:
		return readSlots(t, r, func(v parquet.ByteArray) any { return append([]byte{}, v...) })
	}
	return readSlots(t, reader.(*file.FixedLenByteArrayColumnChunkReader), func(v parquet.FixedLenByteArray) any { return append([]byte{}, v...) })
}

func decodeBound(leaf *schema.Column, raw []byte) any {
	le := binary.LittleEndian
	switch t := parquet.Types; leaf.PhysicalType() {
	case t.Boolean:
		return int64(raw[0])
	case t.Int32:
		return int64(int32(le.Uint32(raw)))
	case t.Int64:
		return int64(le.Uint64(raw))
	case t.Float:
		return float64(math.Float32frombits(le.Uint32(raw)))
	case t.Double:
		return math.Float64frombits(le.Uint64(raw))
	}
	return raw
}

// compareAsJava puts -0.0 before 0.0, and NaN last.
func compareAsJava(leaf *schema.Column, a, b any) int {
	switch a := a.(type) {
	case int64:
		return cmp.Compare(a, b.(int64))
	case float64:
		rank := func(x float64) int64 {
			if math.IsNaN(x) {
				return math.MaxInt64
			}
			n := int64(math.Float64bits(x))
			return n ^ int64(uint64(n>>63)>>1)
		}
		return cmp.Compare(rank(a), rank(b.(float64)))
	}
	if _, isDecimal := leaf.LogicalType().(schema.DecimalLogicalType); isDecimal {
		signed := func(raw []byte) *big.Int {
			n := new(big.Int).SetBytes(raw)
			return n.Sub(n, new(big.Int).Lsh(big.NewInt(int64(raw[0]>>7)), uint(8*len(raw))))
		}
		return signed(a.([]byte)).Cmp(signed(b.([]byte)))
	}
	return bytes.Compare(a.([]byte), b.([]byte))
}

// checkPageIndex holds a file's page index to its pages, as arrow-go reads both. It reports whether there is one.
func checkPageIndex(t *testing.T, what string, data []byte) bool {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	must(t, err)
	defer reader.Close()
	indexed := reader.MetaData().RowGroups[0].Columns[0].IsSetOffsetIndexOffset()
	for g, group := range reader.MetaData().RowGroups {
		for c, stored := range group.Columns {
			leaf := reader.MetaData().Schema.Column(c)
			where := fmt.Sprintf("%s: %s in row group %d", what, leaf.Path(), g)
			if stored.IsSetOffsetIndexOffset() != indexed || stored.IsSetColumnIndexOffset() && !indexed {
				t.Fatalf("%s: only some chunks have an offset index", where)
			}
			if !indexed {
				continue
			}
			column, err := reader.RowGroup(g).Column(c)
			must(t, err)
			slots := slotsOf(t, column)
			offsets := metadata.NewOffsetIndex(data[stored.GetOffsetIndexOffset():][:stored.GetOffsetIndexLength()], nil, nil)
			pages := checkLocations(t, where, data, offsets.GetPageLocations(), slots)
			if stored.IsSetColumnIndexOffset() {
				bounds := metadata.NewColumnIndex(leaf, data[stored.GetColumnIndexOffset():][:stored.GetColumnIndexLength()], nil, nil)
				checkPageBounds(t, where, leaf, bounds, pages)
			} else if mustHaveBounds(leaf, slots) {
				t.Errorf("%s has no column index", where)
			}
		}
	}
	return indexed
}

func mustHaveBounds(leaf *schema.Column, slots []slot) bool {
	for _, s := range slots {
		if x, isFloat := s.value.(float64); isFloat && math.IsNaN(x) {
			return false
		}
	}
	// Byte strings may be in an encoding that only the Parquet library decodes.
	return leaf.MaxRepetitionLevel() == 0 && !isBytes(leaf)
}

// checkLocations reads a page at each location, as a reader that skips would, and returns the slots of each.
func checkLocations(t *testing.T, where string, data []byte, locations []*metadata.PageLocation, slots []slot) (pages [][]slot) {
	var row int64
	for i, at := range locations {
		h, _, rest := nextPage(data[at.Offset:][:at.CompressedPageSize])
		if len(rest) > 0 || h.kind == dictionaryPage || at.FirstRowIndex != row || !slots[0].beginsRow {
			t.Fatalf("%s: page %d is not at %v, or does not begin with row %d", where, i, at, row)
		}
		if i > 0 && at.Offset != locations[i-1].Offset+int64(locations[i-1].CompressedPageSize) {
			t.Fatalf("%s: page %d does not follow the one before", where, i)
		}
		pages, slots = append(pages, slots[:h.values()]), slots[h.values():]
		for _, s := range pages[i] {
			if s.beginsRow {
				row++
			}
		}
	}
	if len(slots) > 0 {
		t.Fatalf("%s: %d values are in no page", where, len(slots))
	}
	return pages
}

func checkPageBounds(t *testing.T, where string, leaf *schema.Column, index metadata.ColumnIndex, pages [][]slot) {
	if len(index.GetNullPages()) != len(pages) {
		t.Fatalf("%s: bounds for %d pages of %d", where, len(index.GetNullPages()), len(pages))
	}
	var lastLower, lastUpper any
	for i, page := range pages {
		var values []any
		for _, s := range page {
			if s.value != nil {
				values = append(values, s.value)
			}
		}
		if index.GetNullCounts()[i] != int64(len(page)-len(values)) || index.GetNullPages()[i] != (len(values) == 0) {
			t.Fatalf("%s: page %d has %d nulls of %d, and the index says %d", where, i, len(page)-len(values), len(page), index.GetNullCounts()[i])
		}
		if len(values) == 0 {
			continue
		}
		rawLower, rawUpper := index.GetMinValues()[i], index.GetMaxValues()[i]
		if leaf.LogicalType().Equals(schema.StringLogicalType{}) && (!utf8.Valid(rawLower) || !utf8.Valid(rawUpper)) {
			t.Fatalf("%s: a bound of page %d is cut within a character", where, i)
		}
		if len(rawLower) > utf8.UTFMax*pageBound || len(rawUpper) > utf8.UTFMax*pageBound {
			t.Fatalf("%s: a bound of page %d is not cut short", where, i)
		}
		lower, upper := decodeBound(leaf, rawLower), decodeBound(leaf, rawUpper)
		if slices.Contains(values, any(0.0)) { // engines take the two zeros for one, and parquet-mr does not
			values = append(values, 0.0, math.Copysign(0, -1))
		}
		for _, v := range values {
			if compareAsJava(leaf, v, lower) < 0 || compareAsJava(leaf, v, upper) > 0 {
				t.Fatalf("%s: page %d has %v, outside %v to %v", where, i, v, lower, upper)
			}
		}
		if lastLower != nil {
			low, high := compareAsJava(leaf, lastLower, lower), compareAsJava(leaf, lastUpper, upper)
			order := index.GetBoundaryOrder()
			if order == metadata.Ascending && max(low, high) > 0 || order == metadata.Descending && min(low, high) < 0 {
				t.Fatalf("%s: page %d breaks the order %s", where, i, order)
			}
		}
		lastLower, lastUpper = lower, upper
	}
}

func copyWhole(t *testing.T, data []byte, columns string) []byte {
	src, err := Open(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	shape, err := Conform(src, laketest.Schema(t, columns).Fields())
	must(t, err)
	var out bytes.Buffer
	w := NewWriter(&out, shape, nil)
	w.Mover = NewMover(Encoding{Codec: compress.Compression(src.Meta.RowGroups[0].Columns[0].MetaData.Codec), PageBytes: 500}, 1)
	must(t, w.Append(Group{Source: src}))
	_, err = w.Close()
	must(t, err)
	return out.Bytes()
}

// Rows in order give bounds in order, which readers then search by halves. The values cross zero, and the strings
// differ only after the place where bounds are cut, or cannot be raised there.
func TestPageIndexOfOrderedRows(t *testing.T) {
	sess, err := duck.Open(t.Context(), duck.Options{Threads: 1})
	must(t, err)
	defer sess.Close()
	tr := &trial{T: t, sess: sess, dir: t.TempDir()}
	tr.exec(`CREATE TABLE truth AS SELECT i + 3000 AS n, i AS up, -i::INT AS down, i > 0 AS flag, (i // 500) * -0.5::DOUBLE AS d,
		(i * 1e17)::DECIMAL(38, 2) AS big, repeat('é', 63) || chr(55295) || (i + 9000) AS long, repeat(chr(1114111), 70) || i AS top,
		unhex(repeat('ff', 70) || 'a0') AS raw, if(i < 0, NULL, '') AS empty, range(i %% 7 + 6) AS list FROM range(-3000, 3000) t(i)`)
	const columns = `up long, down int, flag boolean, d double, big decimal(38,2), long string, top string, raw binary, empty string,
		list list<long>`
	out := copyWhole(t, tr.export("true", "PARQUET_VERSION V1, DATA_PAGE_SIZE_LIMIT 500, DICTIONARY_SIZE_LIMIT 0"), columns)
	// The second copy goes by the index of the first.
	for _, data := range [][]byte{out, copyWhole(t, out, columns)} {
		if !checkPageIndex(t, "DuckDB's pages", data) {
			t.Fatal("there is no page index")
		}
		src, err := Open(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		for c, want := range map[int]metadata.BoundaryOrder{0: metadata.Ascending, 1: metadata.Descending, 4: metadata.Ascending, 5: metadata.Ascending} {
			stored := src.Meta.RowGroups[0].Columns[c]
			index := metadata.NewColumnIndex(src.Meta.Schema.Column(c), data[stored.GetColumnIndexOffset():], nil, nil)
			if len(index.GetNullPages()) < 3 || index.GetBoundaryOrder() != want {
				t.Errorf("column %d has %d pages in the order %s", c, len(index.GetNullPages()), index.GetBoundaryOrder())
			}
		}
	}
}

func TestAStoredIndexThatDisagreesWithTheFooterIsNotCopied(t *testing.T) {
	files, _ := soundFiles(t)
	sound := files[2]
	src, err := Open(bytes.NewReader(sound), int64(len(sound)))
	must(t, err)
	whole, _ := src.footerStats(0, 0, iceberg.Int64Type{})
	if (chunk{src, 0, 0}).storedPages(whole, iceberg.Int64Type{}) == nil {
		t.Fatal("a sound index is not used")
	}
	stored := src.Meta.RowGroups[0].Columns[0]
	data := bytes.Clone(sound)
	index := data[stored.GetColumnIndexOffset():][:stored.GetColumnIndexLength()]
	copy(index, bytes.ReplaceAll(index, binary.LittleEndian.AppendUint64(nil, 7), binary.LittleEndian.AppendUint64(nil, 6)))
	if bytes.Equal(data, sound) || !checkPageIndex(t, "a copy", copyWhole(t, data, "c long")) {
		t.Error("the index was not spoiled, or the copy has none")
	}
}
