package pq

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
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

// FuzzPages damages the pages under a sound footer. Whatever still decodes must come out as the Parquet library can read it.
func FuzzPages(f *testing.F) {
	root := schema.MustGroup(schema.NewGroupNode("t", parquet.Repetitions.Required,
		schema.FieldList{schema.NewByteArrayNode("s", parquet.Repetitions.Optional, 1)}, NoID))
	var sound bytes.Buffer
	if err := encodeGroup(&sound, root, compress.Codecs.Uncompressed, true, func(_ int, w file.ColumnChunkWriter) error {
		values, levels := slices.Repeat([]parquet.ByteArray{{}, {1}, {2, 3}}, 10), slices.Repeat([]int16{1, 1, 0, 1}, 10)
		_, err := w.(*file.ByteArrayColumnChunkWriter).WriteBatch(values, levels, nil)
		return err
	}); err != nil {
		f.Fatal(err)
	}
	src, err := Open(bytes.NewReader(sound.Bytes()), int64(sound.Len()))
	if err != nil {
		f.Fatal(err)
	}
	start, length := src.extent(0, 0)
	for at := range uint8(length) {
		f.Add(at, []byte{0xff})
		f.Add(at, []byte{0})
	}
	f.Add(uint8(25), []byte{0x20, 0x31, 0x30}) // runs of a level above the column's highest
	f.Fuzz(func(t *testing.T, at uint8, damage []byte) {
		data := bytes.Clone(sound.Bytes())
		copy(data[start+int64(at)%length:], damage)
		m := NewMover(Encoding{PageBytes: 20, DictionaryBytes: 100}, 1)
		out, err := m.sift([]chunk{{src.Through(bytes.NewReader(data)), 0, 0}}, [][]uint32{{3}}, iceberg.BinaryType{}, true, &scratch{}, new([]byte))
		if err == nil {
			err = out.Values(0, 0, func([]byte) {})
		}
		if err != nil && !errors.Is(err, ErrCannotMove) {
			t.Fatal(err)
		}
	})
}
