package pq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// A cell is a number's bits, or the place of a byte string in a heap: its offset above its length.
const (
	lengthBits = 24
	lengthMask = 1<<lengthBits - 1
	// cellBytes is what a row takes in a vector, besides the heap.
	cellBytes = 9
)

// ErrCannotMove is for a column that only a full Parquet reader can decode, or judge to be damaged.
var ErrCannotMove = errors.New("the column's values cannot be moved as they are")

// vector is a column that is in no list or map, decoded so that any row can be had at once.
// Byte strings stay where their pages were decompressed.
type vector struct {
	leaf   *schema.Column
	cells  []uint64
	levels []uint8 // definition levels
	heap   []byte
}

func isBytes(leaf *schema.Column) bool {
	return leaf.PhysicalType() == parquet.Types.ByteArray || leaf.PhysicalType() == parquet.Types.FixedLenByteArray
}

func (v *vector) bytes(cell uint64) []byte {
	at := cell >> lengthBits
	return v.heap[at : at+cell&lengthMask]
}

// movable reports whether the footer says that a vector can hold the chunk.
func (c chunk) movable() bool {
	leaf, m, e := c.Meta.Schema.Column(c.column), c.Meta.RowGroups[c.group].Columns[c.column].MetaData, parquet.Encodings
	for _, used := range m.Encodings {
		if !slices.Contains([]parquet.Encoding{e.Plain, e.PlainDict, e.RLEDict, e.RLE, e.BitPacked}, parquet.Encoding(used)) {
			return false
		}
	}
	return leaf.MaxRepetitionLevel() == 0 && leaf.MaxDefinitionLevel() < 256 && leaf.PhysicalType() != parquet.Types.Int96 &&
		m.NumValues == c.Rows(c.group) && m.NumValues < 1<<31 && m.TotalUncompressedSize >= 0 && m.TotalUncompressedSize < 1<<32
}

// heapSize is the room that the chunk needs in a vector's heap.
func (c chunk) heapSize() int {
	if !isBytes(c.Meta.Schema.Column(c.column)) {
		return 0
	}
	return int(c.Meta.RowGroups[c.group].Columns[c.column].MetaData.TotalUncompressedSize)
}

// load decodes a chunk into the rows from first, and the heap from offset. Chunks may be loaded side by side.
func (v *vector) load(c chunk, first, offset int, s *scratch) (err error) {
	start, length := c.extent(c.group, c.column)
	s.raw = sized(s.raw, int(length))
	if n, err := c.r.ReadAt(s.raw, start); n < len(s.raw) {
		return err
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%w: %v", ErrCannotMove, p)
		}
	}()
	m, end := c.Meta.RowGroups[c.group].Columns[c.column].MetaData, first+int(c.Rows(c.group))
	d := decoder{vector: v, scratch: s, codec: compress.Compression(m.Codec), largest: int(m.TotalUncompressedSize),
		offset: offset, heapEnd: offset + c.heapSize()}
	s.entries = s.entries[:0]
	for data := s.raw; first < end; {
		var h pageHeader
		var body []byte
		if h, body, data = nextPage(data); h.kind == dictionaryPage {
			page := d.inflate(body, h.size, d.codec)
			s.entries = sized(s.entries, min(h.values(), len(page)*8))
			d.plain(s.entries, page)
			continue
		}
		last := first + h.values()
		d.page(h, body, v.cells[first:last:end], v.levels[first:last:end])
		first = last
	}
	return nil
}

// Numbers reads columns of numbers that have no nulls, in buffers that it uses again.
type Numbers struct{ s scratch }

// Read returns the bits of each value of a chunk, which last until the next call.
func (n *Numbers) Read(src *Source, group, column int) ([]uint64, error) {
	v, rows := &n.s.own, int(src.Rows(group))
	*v = vector{leaf: src.Meta.Schema.Column(column), cells: sized(v.cells, rows), levels: sized(v.levels, rows)}
	if err := v.load(chunk{src, group, column}, 0, 0, &n.s); err != nil {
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

// decoder reads the pages of one chunk. It panics at whatever it does not understand.
type decoder struct {
	*vector
	*scratch
	codec           compress.Compression
	largest         int // no page is larger
	offset, heapEnd int // the unused part of the chunk's heap
}

// inflate decompresses a page: into the heap, to end at d.offset, if it holds byte strings.
func (d *decoder) inflate(body []byte, size int, codec compress.Compression) (page []byte) {
	if isBytes(d.leaf) {
		page = d.heap[d.offset:d.heapEnd:d.heapEnd][:size:size]
		d.offset += size
	} else {
		d.plainPage = sized(d.plainPage, min(size, d.largest))
		page = d.plainPage[:len(d.plainPage):len(d.plainPage)]
	}
	if size == 0 {
		return page
	}
	library, err := compress.GetCodec(codec)
	if err == nil && codec != compress.Codecs.Uncompressed {
		body, err = compress.Decode(library, page, body)
	}
	if err != nil || len(body) != size || len(page) != size {
		panic(fmt.Sprintf("a page of %d bytes, not %d (%v)", len(body), size, err))
	}
	if &body[0] != &page[0] {
		copy(page, body)
	}
	return page
}

func (d *decoder) page(h pageHeader, body []byte, cells []uint64, levels []uint8) {
	var runs, data []byte
	top := uint8(d.leaf.MaxDefinitionLevel())
	switch {
	case h.kind == dataPageV2:
		codec, skip := d.codec, h.detail[5]+h.detail[6]
		if h.detail[7] != 0 {
			codec = compress.Codecs.Uncompressed
		}
		runs, data = body[h.detail[6]:skip], d.inflate(body[skip:], h.size-skip, codec)
	case h.kind != dataPage || top > 0 && parquet.Encoding(h.detail[3]) != parquet.Encodings.RLE:
		panic("an unknown kind of page")
	default:
		if data = d.inflate(body, h.size, d.codec); top > 0 {
			n := 4 + int(binary.LittleEndian.Uint32(data))
			runs, data = data[4:n], data[n:]
		}
	}
	if top > 0 {
		decodeRuns(levels, runs, bits.Len8(top))
	} else {
		clear(levels)
	}
	present := bytes.Count(levels, []byte{top})
	if present > 0 {
		d.values(cells[:present], data, h.encoding())
	}
	for row := len(cells) - 1; present <= row; row-- { // move each value to its row
		if levels[row] == top {
			present--
			cells[row] = cells[present]
		} else if levels[row] > top {
			panic("a definition level is out of range")
		}
	}
}

func (d *decoder) values(cells []uint64, data []byte, encoding parquet.Encoding) {
	switch e := parquet.Encodings; {
	case encoding == e.Plain:
		d.plain(cells, data)
	case encoding == e.PlainDict || encoding == e.RLEDict:
		decodeRuns(cells, data[1:], int(data[0]))
		entries := d.entries
		for i, code := range cells {
			cells[i] = entries[code]
		}
	case encoding == e.RLE && d.leaf.PhysicalType() == parquet.Types.Boolean:
		decodeRuns(cells, data[4:], 1)
	default:
		panic("an unknown encoding")
	}
}

// plain decodes the end of the page that was inflated last.
func (d *decoder) plain(cells []uint64, data []byte) {
	le, base, at := binary.LittleEndian, d.offset-len(data), 0
	switch t := parquet.Types; d.leaf.PhysicalType() {
	case t.Boolean:
		unpack(cells, data, 1)
	case t.Int32, t.Float:
		for i := range cells {
			cells[i] = uint64(le.Uint32(data[4*i:]))
		}
	case t.Int64, t.Double:
		for i := range cells {
			cells[i] = le.Uint64(data[8*i:])
		}
	default:
		n, prefixed := d.leaf.TypeLength(), d.leaf.PhysicalType() == t.ByteArray
		for i := range cells {
			if prefixed {
				n, at = int(le.Uint32(data[at:])), at+4
			}
			if n < 0 || n > lengthMask || at+n > len(data) {
				panic("a value is too long")
			}
			cells[i], at = uint64(base+at)<<lengthBits|uint64(n), at+n
		}
	}
}

// sized returns a slice of n values, of any content.
func sized[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/8)
	}
	return s[:n]
}
