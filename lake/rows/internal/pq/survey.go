package pq

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/iceberg-go"
)

// survey is what a new file says of a chunk that it takes over.
type survey struct {
	stats Stats
	pages []pageEntry // nil if they cannot be indexed, as when a row runs on from one page to the next
}

// copyChunk copies a chunk of type t to out, unless that is nil, and surveys it. It looks into the pages only for
// what the chunk's file does not say of them.
func (w *Writer) copyChunk(out io.Writer, c chunk, t iceberg.Type) (survey, error) {
	start, length := c.extent(c.group, c.column)
	in := &pageCopier{in: c.r, out: out, at: start, end: start + length, buffer: &w.scratch.raw}
	if t == nil {
		return survey{}, in.finish()
	}
	if found, ok := w.surveyed[c]; ok {
		return found, in.finish()
	}
	if c.made != nil {
		if made, ok := c.made.Load([2]int{c.group, c.column}); ok {
			return made.(survey), in.finish()
		}
	}
	stats, known := c.footerStats(c.group, c.column, t)
	if known {
		if pages := c.storedPages(stats, t); pages != nil {
			return survey{stats, pages}, in.finish()
		}
	}
	s := pageScan{chunk: c, decoder: newDecoder(&vector{leaf: c.leaf()}, c, &w.scratch), fieldType: t, found: survey{stats: stats}}
	s.bounded = c.decodable() && (!known || takesPageBounds(c.leaf(), t))
	scanErr := s.run(in, known)
	if err := in.finish(); err != nil {
		return survey{}, err
	}
	if scanErr != nil {
		s.found = survey{stats: stats}
	}
	if known || scanErr == nil && s.bounded {
		return s.found, nil
	}
	stats, err := c.stats(c.group, c.column, t)
	if err != nil {
		return survey{}, undecoded(err)
	}
	return survey{stats, s.found.pages}, nil
}

// withWholeRows returns a repeated column's chunks, with new pages for those in which a row runs on from one page to
// the next. DuckDB writes such pages, and no index can describe them.
func (w *Writer) withWholeRows(chunks []chunk, t iceberg.Type) ([]chunk, error) {
	chunks, w.surveyed = slices.Clone(chunks), map[chunk]survey{}
	for i, c := range chunks {
		found, err := w.copyChunk(nil, c, t)
		if err != nil {
			return nil, err
		}
		w.surveyed[c] = found
		limit := int64(w.Mover.encoding.MaxChunk)
		if found.pages != nil || !c.movable() || limit > 0 && footprint([]chunk{c}) > limit {
			continue
		}
		err = w.Mover.each(context.Background(), 1, func(_ int, s *scratch) error {
			repaged, err := sifting{[]chunk{c}, [][]uint32{nil}, t, len(chunks) == 1}.run(new(w.Mover.encoding), s, new([]byte))
			if err == nil {
				chunks[i] = repaged
			}
			return err
		})
		if err != nil && !errors.Is(err, ErrCannotMove) {
			return nil, err
		}
	}
	return chunks, nil
}

// pageScan decodes a chunk one page at a time.
type pageScan struct {
	chunk     chunk
	decoder   *decoder
	fieldType iceberg.Type
	bounded   bool // values are decoded, and not only levels
	found     survey

	dictionary     pageHeader
	dictionaryBody []byte // until it is decoded
	dictionaryEnd  int    // in the heap
}

// run fails if the pages cannot be indexed. known says that found has the footer's statistics.
func (s *pageScan) run(in *pageCopier, known bool) (err error) {
	defer recoverUndecoded(&err)
	c := s.chunk
	total := Stats{order: s.found.stats.order}
	var offset, rows int64
	for total.Values < c.slots() {
		h, body, size := in.next()
		start := offset
		offset += int64(size)
		if h.kind == dictionaryPage {
			s.dictionary, s.dictionaryBody = h, bytes.Clone(body)
			continue
		}
		if h.values() <= 0 || int64(h.values()) > c.slots()-total.Values {
			return errors.New("a page is empty, or has more values than its chunk")
		}
		if known && int64(h.values()) == c.slots() {
			s.found.pages = []pageEntry{newPageEntry(start, size, int(c.Rows(c.group)), s.found.stats, s.fieldType)}
			return nil
		}
		stats, pageRows := s.page(h, body, total.order)
		s.found.pages = append(s.found.pages, newPageEntry(start, size, pageRows, stats, s.fieldType))
		total.add(stats)
		rows += int64(pageRows)
	}
	if rows != c.Rows(c.group) {
		return errors.New("the pages do not hold the row group's rows")
	}
	if s.bounded {
		s.found.stats = total
	}
	return nil
}

func (s *pageScan) page(h pageHeader, body []byte, o order) (stats Stats, rows int) {
	d, slots := s.decoder, h.values()
	stats, rows = Stats{Values: int64(slots), order: o}, slots
	if !s.bounded && !isRepeated(d.leaf) {
		return stats, rows
	}
	if s.bounded && s.dictionaryBody != nil {
		s.makeRoom(s.dictionary.size)
		d.dictionary(s.dictionary, s.dictionaryBody)
		s.dictionaryBody, s.dictionaryEnd = nil, d.offset
	}
	s.makeRoom(h.size)
	d.pickedLevels, d.pickedRepeats = sized(d.pickedLevels, slots), sized(d.pickedRepeats, slots)
	present := d.readLevels(h, body, d.pickedLevels, d.pickedRepeats)
	if isRepeated(d.leaf) {
		if d.pickedRepeats[0] != 0 {
			panic("a page begins within a row")
		}
		rows = bytes.Count(d.pickedRepeats, []byte{0})
	}
	if s.bounded {
		d.picked = sized(d.picked, present)
		d.values(d.picked, h.encoding())
		stats = d.bound(d.picked, o)
	}
	stats.Values, stats.Nulls = int64(slots), int64(slots-present)
	return stats, rows
}

// makeRoom readies the heap for a page, after the dictionary.
func (s *pageScan) makeRoom(size int) {
	d := s.decoder
	if size < 0 || size > d.largest {
		panic("a page is larger than its chunk")
	}
	if isBytes(d.leaf) {
		d.plainPage = slices.Grow(d.plainPage[:s.dictionaryEnd], size)[:s.dictionaryEnd+size]
		d.heap, d.offset, d.heapEnd = d.plainPage, s.dictionaryEnd, s.dictionaryEnd+size
	}
}

// pageCopier copies a chunk in large reads, and shows its pages as they pass.
type pageCopier struct {
	in      io.ReaderAt
	out     io.Writer // nil to copy nothing
	at, end int64     // what has not been read
	buffer  *[]byte
	window  []byte // what has been read and copied, and not yet shown
	err     error
}

// next returns the next page, which lasts until the next call, and its size with its header. It panics on a failure.
func (p *pageCopier) next() (h pageHeader, body []byte, size int) {
	for {
		h, length, err := readHeader(p.window)
		if err == nil && h.stored <= len(p.window)-length {
			size = length + h.stored
			body, p.window = p.window[length:size], p.window[size:]
			return h, body, size
		}
		more := len(p.window) // the header may be cut short
		if err == nil {
			more = length + h.stored - len(p.window)
		}
		if p.at == p.end || !p.read(more) {
			panic(fmt.Sprintf("a page runs past its chunk (%v)", err))
		}
	}
}

// read adds at least so many bytes to the window, if the chunk has them.
func (p *pageCopier) read(least int) bool {
	n, kept := int(min(int64(max(least, copyBuffer)), p.end-p.at)), len(p.window)
	*p.buffer = sized(*p.buffer, kept+n)
	copy(*p.buffer, p.window)
	p.window = *p.buffer
	if _, p.err = io.ReadFull(io.NewSectionReader(p.in, p.at, int64(n)), p.window[kept:]); p.err == nil && p.out != nil {
		_, p.err = p.out.Write(p.window[kept:])
	}
	p.at += int64(n)
	return p.err == nil
}

// finish copies the rest of the chunk.
func (p *pageCopier) finish() error {
	if p.err == nil && p.out != nil && p.at < p.end {
		_, p.err = io.CopyN(p.out, io.NewSectionReader(p.in, p.at, p.end-p.at), p.end-p.at)
	}
	return p.err
}
