package pq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
)

func TestRunsRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	for width := 1; width <= 32; width++ {
		for range 20 {
			var values []uint64
			for range random.IntN(30) {
				values = append(values, slices.Repeat([]uint64{random.Uint64N(1 << width)}, 1+random.IntN(1+random.IntN(2)*40))...)
			}
			got := make([]uint64, len(values))
			if decodeRuns(got, appendRuns(nil, values, width), width); !slices.Equal(got, values) {
				t.Fatalf("width %d: got %v, want %v", width, got, values)
			}
		}
	}
}

func TestSpoolOverflowsToDisk(t *testing.T) {
	s, err := NewSpool(t.TempDir(), 5)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	got := make([]byte, 8)
	err = errors.Join(s.writeAt([]byte("hi"), 7), s.writeAt([]byte("defg"), 3), s.writeAt([]byte("abc"), 0))
	if _, readErr := s.ReadAt(got, 1); err != nil || readErr != nil || string(got) != "bcdefghi" {
		t.Errorf("%q, %v, %v", got, err, readErr)
	}
}

// soundFiles returns small files of one column, with a page index, in each encoding that a Mover decodes.
func soundFiles(t testing.TB) (files [][]byte, types []iceberg.Type) {
	e, text := parquet.Encodings, `["", null, "a", "bc"]`
	for _, c := range []struct {
		typ      iceberg.Type
		element  arrow.DataType
		row      string
		encoding parquet.Encoding
	}{
		{iceberg.StringType{}, arrow.BinaryTypes.String, text, e.PlainDict},
		{iceberg.StringType{}, arrow.BinaryTypes.String, text, e.DeltaLengthByteArray},
		{iceberg.Int64Type{}, arrow.PrimitiveTypes.Int64, `[5, null, -4000000000000, 7]`, e.DeltaBinaryPacked},
		{iceberg.Float32Type{}, arrow.PrimitiveTypes.Float32, `[0.5, null, -3, 7]`, e.ByteStreamSplit},
		{&iceberg.ListType{ElementID: 2, Element: iceberg.StringType{}}, arrow.ListOf(arrow.BinaryTypes.String), `[[], null, ` + text + `]`, e.Plain},
	} {
		values, _, err := array.FromJSON(memory.DefaultAllocator, c.element, strings.NewReader(c.row))
		must(t, err)
		field := arrow.Field{Name: "c", Type: c.element, Nullable: true}
		column := arrow.NewColumn(field, arrow.NewChunked(c.element, slices.Repeat([]arrow.Array{values}, 6)))
		options := []parquet.WriterProperty{parquet.WithPageIndexEnabled(true), parquet.WithBatchSize(8), parquet.WithDataPageSize(1)}
		if c.encoding != e.PlainDict {
			options = append(options, parquet.WithDictionaryDefault(false), parquet.WithEncoding(c.encoding))
		}
		var out bytes.Buffer
		table := array.NewTable(arrow.NewSchema([]arrow.Field{field}, nil), []arrow.Column{*column}, -1)
		must(t, pqarrow.WriteTable(table, &out, 100, parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
		files, types = append(files, out.Bytes()), append(types, c.typ)
	}
	return files, types
}

// FuzzPages damages the pages and their index under a sound footer. Whatever still decodes must come out as the
// Parquet library can read it, and copying must not panic.
func FuzzPages(f *testing.F) {
	files, types := soundFiles(f)
	for n, file := range files {
		for at := range uint16(len(file) - int(binary.LittleEndian.Uint32(file[len(file)-trailerSize:]))) {
			f.Add(uint8(n), at, []byte{[]byte{0xff, 0, 0x31}[at%3]})
		}
	}
	f.Fuzz(func(t *testing.T, n uint8, at uint16, damage []byte) {
		sound, typ := files[int(n)%len(files)], types[int(n)%len(files)]
		src, err := Open(bytes.NewReader(sound), int64(len(sound)))
		must(t, err)
		shape, err := Conform(src, []iceberg.NestedField{{ID: 1, Name: "c", Type: typ}})
		must(t, err)
		data := bytes.Clone(sound)
		copy(data[int(at)%len(data):], damage)
		damaged, leafType := chunk{src.Through(bytes.NewReader(data)), 0, 0}, shape.Columns[0].Field.Type
		m := NewMover(Encoding{PageBytes: 20, DictionaryBytes: 100}, 1)
		out, err := sifting{[]chunk{damaged}, [][]uint32{{3}}, leafType, true}.run(new(m.encoding), &scratch{}, new([]byte))
		if err == nil {
			err = out.Values(0, 0, func([]byte) {})
		}
		if err != nil && !errors.Is(err, ErrCannotMove) {
			t.Fatal(err)
		}
		var copied bytes.Buffer
		if _, err := new(Writer).copyChunk(&copied, damaged, leafType); err != nil && !errors.Is(err, ErrCannotMove) {
			t.Fatal(err)
		}
		if start, length := src.extent(0, 0); !bytes.Equal(copied.Bytes(), data[start:start+length]) {
			t.Fatal("the chunk was not copied as it is")
		}
	})
}
