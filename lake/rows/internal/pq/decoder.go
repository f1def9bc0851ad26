package pq

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
)

// decoder reads the pages of one chunk. It panics at whatever it does not understand.
type decoder struct {
	*vector
	*scratch
	codec           compress.Compression
	largest         int    // no page is larger
	offset, heapEnd int    // the unused part of the chunk's heap
	encoded         []byte // the values of the page whose levels were read last
}

func newDecoder(v *vector, c chunk, s *scratch) *decoder {
	s.entries = s.entries[:0]
	m := c.Meta.RowGroups[c.group].Columns[c.column].MetaData
	return &decoder{vector: v, scratch: s, codec: compress.Compression(m.Codec), largest: int(m.TotalUncompressedSize)}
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
	if len(page) != size {
		panic("a page is larger than its chunk")
	}
	content, err := d.decompress(codec, page, body)
	if err != nil || len(content) != size {
		panic(fmt.Sprintf("a page of %d bytes, not %d (%v)", len(content), size, err))
	}
	if &content[0] != &page[0] {
		copy(page, content)
	}
	return page
}

func (d *decoder) dictionary(h pageHeader, body []byte) {
	page := d.inflate(body, h.size, d.codec)
	d.entries = sized(d.entries, min(h.values(), len(page)*8))
	d.plain(d.entries, page)
}

// readLevels decodes the levels of a data page, and counts its values that are not null.
func (d *decoder) readLevels(h pageHeader, body []byte, levels, repeats []uint8) (present int) {
	top, topRepeat := uint8(d.leaf.MaxDefinitionLevel()), uint8(d.leaf.MaxRepetitionLevel())
	var runs, repeatRuns []byte
	switch h.kind {
	case dataPageV2:
		codec, skip := d.codec, h.detail[5]+h.detail[6]
		if h.detail[7] != 0 {
			codec = compress.Codecs.Uncompressed
		}
		repeatRuns, runs = body[:h.detail[6]], body[h.detail[6]:skip]
		d.encoded = d.inflate(body[skip:], h.size-skip, codec)
	case dataPage:
		d.encoded = d.inflate(body, h.size, d.codec)
		if topRepeat > 0 {
			repeatRuns = d.takeRuns(h.detail[4])
		}
		if top > 0 {
			runs = d.takeRuns(h.detail[3])
		}
	default:
		panic("an unknown kind of page")
	}
	if topRepeat > 0 {
		decodeRuns(repeats, repeatRuns, bits.Len8(topRepeat))
	}
	if top > 0 {
		decodeRuns(levels, runs, bits.Len8(top))
	} else {
		clear(levels)
	}
	return bytes.Count(levels, []byte{top})
}

// takeRuns splits levels off the front of a version 1 page.
func (d *decoder) takeRuns(encoding int) (runs []byte) {
	if parquet.Encoding(encoding) != parquet.Encodings.RLE {
		panic("an unknown encoding of levels")
	}
	n := 4 + int(binary.LittleEndian.Uint32(d.encoded))
	runs, d.encoded = d.encoded[4:n], d.encoded[n:]
	return runs
}

// spread moves each of the values at the front of cells to its slot.
func (d *decoder) spread(cells []uint64, levels []uint8) {
	top := uint8(d.leaf.MaxDefinitionLevel())
	present := bytes.Count(levels, []byte{top})
	for slot := len(cells) - 1; present <= slot; slot-- {
		if levels[slot] == top {
			present--
			cells[slot] = cells[present]
		} else if levels[slot] > top {
			panic("a definition level is out of range")
		}
	}
}

// values decodes those of the page whose levels were read last.
func (d *decoder) values(cells []uint64, encoding parquet.Encoding) {
	data, physical := d.encoded, d.leaf.PhysicalType()
	switch e, t := parquet.Encodings, parquet.Types; {
	case len(cells) == 0:
	case encoding == e.Plain:
		d.plain(cells, data)
	case encoding == e.PlainDict || encoding == e.RLEDict:
		decodeRuns(cells, data[1:], int(data[0]))
		entries := d.entries
		for i, code := range cells {
			cells[i] = entries[code]
		}
	case encoding == e.RLE && physical == t.Boolean:
		decodeRuns(cells, data[4:], 1)
	case encoding == e.DeltaBinaryPacked && physical == t.Int64:
		decodeDeltas(cells, data)
	case encoding == e.DeltaBinaryPacked && physical == t.Int32:
		decodeDeltas(cells, data)
		for i := range cells {
			cells[i] &= math.MaxUint32
		}
	case encoding == e.DeltaLengthByteArray && physical == t.ByteArray:
		d.lengthsFirst(cells, data)
	case encoding == e.ByteStreamSplit && !isBytes(d.leaf) && physical != t.Boolean:
		decodeStreams(cells, data, physical.ByteSize())
	default:
		panic("an unknown encoding")
	}
}

// lengthsFirst decodes DELTA_LENGTH_BYTE_ARRAY at the end of the page that was inflated last.
func (d *decoder) lengthsFirst(cells []uint64, data []byte) {
	at := d.offset - len(decodeDeltas(cells, data))
	for i, length := range cells {
		n := int(uint32(length))
		if n > lengthMask || at+n > d.offset {
			panic("a value is too long")
		}
		cells[i], at = uint64(at)<<lengthBits|uint64(n), at+n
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
