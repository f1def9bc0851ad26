package pq

import (
	"bytes"
	"errors"
	"fmt"
	"unsafe"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// A cell is a number's bits, or the place of a byte string in a heap: its offset above its length.
const (
	lengthBits = 24
	lengthMask = 1<<lengthBits - 1
)

// ErrCannotMove is for a column that only a full Parquet reader can decode, or judge to be damaged.
var ErrCannotMove = errors.New("the column's values cannot be moved as they are")

// vector is a column, decoded so that any row can be had at once. It has a slot for each value and each null: one for
// each row, unless the column lies in a list or a map. Byte strings stay where their pages were decompressed.
type vector struct {
	leaf   *schema.Column
	cells  []uint64
	levels []uint8 // definition levels
	heap   []byte
	// Only a repeated column has these.
	repeats []uint8  // repetition levels
	starts  []uint32 // each row's first slot, and then the number of slots
}

// place is where a chunk starts in a vector.
type place struct{ row, slot, heap int }

// measure returns where each chunk starts in a vector of them all, and then where they end.
func measure(chunks []chunk) []place {
	places := make([]place, len(chunks)+1)
	for i, c := range chunks {
		at := places[i]
		places[i+1] = place{at.row + int(c.Rows(c.group)), at.slot + int(c.slots()), at.heap + c.heapSize()}
	}
	return places
}

// vectorBytes is the memory of a vector that ends at a place. It is a multiple of 8.
func vectorBytes(leaf *schema.Column, end place) int {
	n := 9*end.slot + end.heap
	if isRepeated(leaf) {
		n += end.slot + 4*(end.row+1)
	}
	return n/8*8 + 8
}

// newVector lays a vector out in vectorBytes of memory.
func newVector(leaf *schema.Column, end place, memory []byte) vector {
	take := func(n int) []byte {
		part := memory[:n:n]
		memory = memory[n:]
		return part
	}
	v := vector{leaf: leaf}
	v.cells = unsafe.Slice((*uint64)(unsafe.Pointer(&memory[0])), end.slot)
	take(8 * end.slot)
	if isRepeated(leaf) {
		v.starts = unsafe.Slice((*uint32)(unsafe.Pointer(&take(4 * (end.row + 1))[0])), end.row+1)
		v.starts[end.row] = uint32(end.slot)
		v.repeats = take(end.slot)
	}
	v.levels, v.heap = take(end.slot), take(end.heap)
	return v
}

// vector returns one in the goroutine's own memory, which lasts until the next call.
func (s *scratch) vector(leaf *schema.Column, end place) vector {
	s.words = sized(s.words, vectorBytes(leaf, end)/8)
	return newVector(leaf, end, unsafe.Slice((*byte)(unsafe.Pointer(&s.words[0])), 8*len(s.words)))
}

func isRepeated(leaf *schema.Column) bool { return leaf.MaxRepetitionLevel() > 0 }

func isBytes(leaf *schema.Column) bool {
	return leaf.PhysicalType() == parquet.Types.ByteArray || leaf.PhysicalType() == parquet.Types.FixedLenByteArray
}

func (v *vector) bytes(cell uint64) []byte {
	at := cell >> lengthBits
	return v.heap[at : at+cell&lengthMask]
}

// movable reports whether the footer says that a vector can hold the chunk.
func (c chunk) movable() bool {
	leaf, size := c.leaf(), c.Meta.RowGroups[c.group].Columns[c.column].MetaData.TotalUncompressedSize
	slotsFit := c.slots() == c.Rows(c.group) || isRepeated(leaf) && c.slots() > c.Rows(c.group)
	return c.decodable() && slotsFit && c.slots() < 1<<31 && size >= 0 && size < 1<<32
}

// decodable reports whether a decoder knows the chunk's type and encodings.
func (c chunk) decodable() bool {
	leaf, e := c.leaf(), parquet.Encodings
	for _, used := range c.Meta.RowGroups[c.group].Columns[c.column].MetaData.Encodings {
		switch parquet.Encoding(used) {
		case e.Plain, e.PlainDict, e.RLEDict, e.RLE, e.BitPacked, e.DeltaBinaryPacked, e.DeltaLengthByteArray:
		case e.ByteStreamSplit:
			if isBytes(leaf) {
				return false
			}
		default: // such as DELTA_BYTE_ARRAY, whose values can be any number of times as long as their pages
			return false
		}
	}
	return leaf.MaxDefinitionLevel() < 256 && leaf.PhysicalType() != parquet.Types.Int96
}

// heapSize is the room that the chunk needs in a vector's heap.
func (c chunk) heapSize() int {
	if !isBytes(c.leaf()) {
		return 0
	}
	return int(c.Meta.RowGroups[c.group].Columns[c.column].MetaData.TotalUncompressedSize)
}

// load decodes a chunk into its place. Chunks may be loaded side by side.
func (v *vector) load(c chunk, at place, s *scratch) (err error) {
	start, length := c.extent(c.group, c.column)
	s.raw = sized(s.raw, int(length))
	if n, err := c.r.ReadAt(s.raw, start); n < len(s.raw) {
		return err
	}
	defer recoverUndecoded(&err)
	d, end := newDecoder(v, c, s), at.slot+int(c.slots())
	d.offset, d.heapEnd = at.heap, at.heap+c.heapSize()
	for data, first := s.raw, at.slot; first < end; {
		var h pageHeader
		var body []byte
		if h, body, data = nextPage(data); h.kind == dictionaryPage {
			d.dictionary(h, body)
			continue
		}
		last := first + h.values()
		cells, levels := v.cells[first:last:end], v.levels[first:last:end]
		var repeats []uint8
		if isRepeated(v.leaf) {
			repeats = v.repeats[first:last]
		}
		d.values(cells[:d.readLevels(h, body, levels, repeats)], h.encoding())
		d.spread(cells, levels)
		first = last
	}
	if isRepeated(v.leaf) {
		v.findRows(at, int(c.Rows(c.group)), end)
	}
	return nil
}

// recoverUndecoded turns a decoder's panic into ErrCannotMove.
func recoverUndecoded(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("%w: %v", ErrCannotMove, p)
	}
}

// findRows notes where the rows of a chunk start, whose slots run from a place up to end.
func (v *vector) findRows(at place, rows, end int) {
	repeats, starts := v.repeats[at.slot:end], v.starts[at.row:at.row+rows]
	if bytes.Count(repeats, []byte{0}) != rows || len(repeats) > 0 && repeats[0] != 0 {
		panic("the repetition levels do not give the row group's rows")
	}
	top, row := uint8(v.leaf.MaxRepetitionLevel()), 0
	for slot, level := range repeats {
		if level == 0 {
			starts[row] = uint32(at.slot + slot)
			row++
		} else if level > top {
			panic("a repetition level is out of range")
		}
	}
}

// Numbers reads columns of numbers that have no nulls, in buffers that it uses again.
type Numbers struct{ s scratch }

// Read returns the bits of each value of a chunk, which last until the next call.
func (n *Numbers) Read(src *Source, group, column int) ([]uint64, error) {
	c := chunk{src, group, column}
	v := n.s.vector(c.leaf(), measure([]chunk{c})[1])
	if err := v.load(c, place{}, &n.s); err != nil {
		return nil, err
	}
	if v.hasNulls() {
		return nil, errors.New("it is null for some row")
	}
	return v.cells, nil
}

func (v *vector) hasNulls() bool {
	return bytes.Count(v.levels, []byte{byte(v.leaf.MaxDefinitionLevel())}) < len(v.levels)
}

// sized returns a slice of n values, of any content.
func sized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
