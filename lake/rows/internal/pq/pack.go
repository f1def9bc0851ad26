package pq

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"runtime"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
)

const (
	// dictionaryShare is how often a value must recur, on average, for a dictionary to pay.
	dictionaryShare = 5
	// maxPageRows keeps a page within the processor's cache while it is made.
	maxPageRows = 1 << 16
	// touchBlock is how many byte strings are fetched from memory side by side.
	touchBlock = 64
	// minForTrial is how many more pages like it must follow one for a trial of zstd's levels to pay.
	minForTrial = 2
)

// Encoding says how new pages are made.
type Encoding struct {
	Codec                      compress.Compression
	Level                      int // of zstd; if 0, its default, or a quicker one where that packs a chunk as tightly
	PageBytes, DictionaryBytes int
	PageRows                   int // the most in a page, if not 0
	// MaxChunk, if not 0, bounds a chunk. Values that were in dictionaries can take far more room in another order.
	MaxChunk int
	// MaxSlots, if not 0, bounds the values of a chunk in a list or a map, since an order can bring long lists together.
	MaxSlots int

	alwaysTry bool // find the level even for a chunk of one page
}

// scratch is one goroutine's buffers.
type scratch struct {
	codecs
	raw, plainPage               []byte
	entries, picked, codes, used []uint64
	pickedLevels, pickedRepeats  []uint8
	slots, rows, pickedSlots     []uint32
	words                        []uint64 // of a vector
	recent                       *[1 << recentBits]coded
}

// packed is a new column chunk.
type packed struct {
	data       []byte
	size       int // before compression
	dictionary int // where that page ends, if there is one
	stats      Stats
	pages      []pageEntry
}

// packer makes one column chunk.
type packer struct {
	*vector
	*scratch
	Encoding
	packed
}

// slotRun is consecutive slots of a new chunk.
type slotRun struct {
	values          []uint64 // of the slots that are not null: cells, or codes in a dictionary
	levels, repeats []uint8
}

// pack encodes the given rows of the vector, in that order, and appends them to p.data.
func (p *packer) pack(rows []uint32, t iceberg.Type, tryDictionary bool) error {
	left, err := p.pick(rows)
	if err != nil {
		return err
	}
	p.stats = Stats{order: orderOf(p.leaf.PhysicalType(), t)}
	encoding, width := parquet.Encodings.Plain, 0
	if tryDictionary && takesDictionary(t) && p.intern(left.values) {
		encoding, left.values, width = parquet.Encodings.PlainDict, p.codes, max(1, bits.Len(uint(len(p.entries)-1)))
		if _, err := p.addPage(dictionaryPage, p.appendPlain(p.plainPage[:0], p.entries), len(p.entries), encoding); err != nil {
			return err
		}
		p.dictionary = len(p.data)
		p.slots = p.slots[:len(p.entries)]
		clear(p.slots)
	}
	for len(left.levels) > 0 {
		run, rows := p.cutPage(&left, width)
		page, cells := p.appendLevels(p.plainPage[:0], run), run.values
		if width > 0 {
			page, cells = appendRuns(append(page, byte(width)), run.values, width), p.usedEntries(run.values)
		} else if isBytes(p.leaf) {
			page, cells = p.appendStrings(page, cells)
		} else {
			page = p.appendPlain(page, cells)
		}
		start := len(p.data)
		stored, err := p.addPage(dataPage, page, len(run.levels), encoding)
		if err != nil {
			return err
		}
		stats := p.bound(cells, p.stats.order)
		stats.Values, stats.Nulls = int64(len(run.levels)), int64(len(run.levels)-len(run.values))
		if width > 0 && stats.NaNs > 0 {
			stats.NaNs = p.countNaNs(run.values)
		}
		p.stats.add(stats)
		p.pages = append(p.pages, newPageEntry(int64(start-len(magic)), len(p.data)-start, rows, stats, t))

		// One page tells which level suits the rest, if there are enough of them to pay for the trial.
		pays := p.alwaysTry || len(left.values) >= minForTrial*len(run.values)
		if p.Codec == compress.Codecs.Zstd && p.Level == 0 && pays && len(run.values) > 0 {
			if p.Level, err = p.levelFor(page, stored); err != nil {
				return err
			}
		}
		if p.MaxChunk > 0 && len(p.data) > p.MaxChunk {
			return fmt.Errorf("%w: a chunk has grown beyond %d bytes", ErrCannotMove, p.MaxChunk)
		}
	}
	return nil
}

func (p *packer) appendLevels(page []byte, run slotRun) []byte {
	withLength := func(levels []uint8, top uint8, allTop bool) {
		start := len(page)
		page = append(page, 0, 0, 0, 0)
		if allTop {
			page = append(binary.AppendUvarint(page, uint64(len(levels))<<1), top) // one run
		} else {
			page = appendRuns(page, levels, bits.Len8(top))
		}
		binary.LittleEndian.PutUint32(page[start:], uint32(len(page)-start-4))
	}
	if isRepeated(p.leaf) {
		withLength(run.repeats, uint8(p.leaf.MaxRepetitionLevel()), false)
	}
	if top := uint8(p.leaf.MaxDefinitionLevel()); top > 0 {
		withLength(run.levels, top, len(run.values) == len(run.levels))
	}
	return page
}

// usedEntries returns the cells that the codes of the next page stand for, each once.
func (p *packer) usedEntries(codes []uint64) []uint64 {
	lastUse, page := p.slots, uint32(len(p.pages)+1)
	p.used = p.used[:0]
	for _, code := range codes {
		if lastUse[code] != page {
			lastUse[code], p.used = page, append(p.used, p.entries[code])
		}
	}
	return p.used
}

func (p *packer) countNaNs(codes []uint64) (n int64) {
	size := p.leaf.PhysicalType().ByteSize()
	for _, code := range codes {
		if math.IsNaN(floatOf(p.entries[code], size)) {
			n++
		}
	}
	return n
}

// takesDictionary is false for UUIDs, as Iceberg's own writer has it: older Spark readers fail on their dictionaries.
func takesDictionary(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.BooleanType, iceberg.UUIDType:
		return false
	}
	return true
}

// pick returns the slots of some rows.
func (p *packer) pick(rows []uint32) (run slotRun, err error) {
	slots := rows
	if isRepeated(p.leaf) {
		if slots, err = p.slotsOf(rows); err != nil {
			return run, err
		}
		p.pickedRepeats = gather(p.pickedRepeats, p.repeats, slots)
		run.repeats = p.pickedRepeats
	}
	p.picked = gather(p.picked, p.cells, slots)
	cells, top := p.picked, uint8(p.leaf.MaxDefinitionLevel())
	if p.levels == nil {
		p.pickedLevels = sized(p.pickedLevels, len(slots))
		fill(p.pickedLevels, top)
		run.values, run.levels = cells, p.pickedLevels
		return run, nil
	}
	p.pickedLevels = gather(p.pickedLevels, p.levels, slots)
	n := 0
	for i, level := range p.pickedLevels {
		if cells[n] = cells[i]; level == top {
			n++
		}
	}
	run.values, run.levels = cells[:n], p.pickedLevels
	return run, nil
}

// gather has a loop with nothing but loads, which lets the processor wait for many at once.
func gather[T any](buffer, all []T, places []uint32) []T {
	buffer = sized(buffer, len(places))
	for i, at := range places {
		buffer[i] = all[at]
	}
	return buffer
}

func (p *packer) slotsOf(rows []uint32) ([]uint32, error) {
	p.picked = sized(p.picked, len(rows))
	spans, starts, n := p.picked, p.starts, 0
	for i, row := range rows {
		from, to := starts[row], starts[row+1]
		spans[i], n = uint64(from)<<32|uint64(to), n+int(to-from)
	}
	if p.MaxSlots > 0 && n > p.MaxSlots {
		return nil, fmt.Errorf("%w: a chunk would have more than %d values", ErrCannotMove, p.MaxSlots)
	}
	slots := sized(p.pickedSlots, n)[:0]
	for _, span := range spans {
		slots = appendRange(slots, int(span>>32), int(uint32(span)))
	}
	p.pickedSlots = slots
	return slots, nil
}

// cutPage takes the whole rows of the next page off the front of left, and counts them.
func (p *packer) cutPage(left *slotRun, width int) (page slotRun, rows int) {
	top, maxRows := uint8(p.leaf.MaxDefinitionLevel()), min(maxPageRows, cmp.Or(p.PageRows, maxPageRows))
	hasLengths, repeated := width == 0 && isBytes(p.leaf), isRepeated(p.leaf)
	var slots, present int
	if !hasLengths && !repeated {
		rows = min(len(left.levels), maxRows, max(1, p.PageBytes/8))
		slots, present = rows, bytes.Count(left.levels[:rows], []byte{top})
	} else {
		for size := 0; slots < len(left.levels); slots++ {
			if !repeated || left.repeats[slots] == 0 {
				if rows == maxRows || rows > 0 && size >= p.PageBytes {
					break
				}
				rows++
			}
			if left.levels[slots] != top {
				continue
			}
			if hasLengths {
				size += 4 + int(left.values[present]&lengthMask)
			} else {
				size += 8
			}
			present++
		}
	}
	page.values, left.values = left.values[:present], left.values[present:]
	page.levels, left.levels = left.levels[:slots], left.levels[slots:]
	if repeated {
		page.repeats, left.repeats = left.repeats[:slots], left.repeats[slots:]
	}
	return page, rows
}

// touch brings the next few byte strings into the cache together, where using them in turn would wait for each.
func (v *vector) touch(cells []uint64) {
	var sum byte
	heap := v.heap
	for _, cell := range cells[:min(len(cells), touchBlock)] {
		if n := cell & lengthMask; n > 0 {
			sum += heap[cell>>lengthBits] + heap[cell>>lengthBits+n/2] + heap[cell>>lengthBits+n-1]
		}
	}
	runtime.KeepAlive(sum)
}

func (p *packer) appendPlain(out []byte, cells []uint64) []byte {
	le := binary.LittleEndian
	switch t := parquet.Types; p.leaf.PhysicalType() {
	case t.Boolean:
		return pack(out, cells, 1)
	case t.Int32, t.Float:
		out = slices.Grow(out, 4*len(cells))
		for _, cell := range cells {
			out = le.AppendUint32(out, uint32(cell))
		}
	case t.Int64, t.Double:
		out = slices.Grow(out, 8*len(cells))
		for _, cell := range cells {
			out = le.AppendUint64(out, cell)
		}
	default:
		prefixed := p.leaf.PhysicalType() == t.ByteArray
		for i, cell := range cells {
			if i%touchBlock == 0 {
				p.touch(cells[i:])
			}
			value := p.bytes(cell)
			if prefixed {
				out = le.AppendUint32(out, uint32(len(value)))
			}
			out = append(out, value...)
		}
	}
	return out
}

// appendStrings is appendPlain for byte strings. It also returns the least and the greatest, which it finds while each
// is in the cache: in a second pass they would all be fetched from memory again.
func (p *packer) appendStrings(out []byte, cells []uint64) (page []byte, extremes []uint64) {
	if len(cells) == 0 {
		return out, nil
	}
	low, high := cells[0], cells[0]
	for block := range slices.Chunk(cells, touchBlock) {
		out = p.appendPlain(out, block)
		low, high = p.extremes(block, low, high, p.stats.order)
	}
	return out, []uint64{low, high}
}

// addPage returns the size of the page's content once compressed.
func (p *packer) addPage(kind int, page []byte, values int, encoding parquet.Encoding) (int, error) {
	p.plainPage = page // it may have grown
	body, err := p.compress(p.Codec, cmp.Or(p.Level, zstdDefault), page)
	if err != nil {
		return 0, err
	}
	before := len(p.data)
	p.data = appendHeader(p.data, kind, len(page), len(body), values, encoding)
	p.size += len(p.data) - before + len(page)
	p.data = append(p.data, body...)
	return len(body), nil
}
