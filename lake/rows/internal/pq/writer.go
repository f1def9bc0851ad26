package pq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

const (
	copyBuffer = 4 << 20 // also the size of a ranged read
	// footerBound is the longest string, in characters, that a footer gives as a bound.
	footerBound = 256
)

// Summary describes a file as a manifest entry needs it.
type Summary struct {
	Size, Rows int64
	Splits     []int64 // where each row group starts
	Columns    []Stats // one for each column of the Shape; zero for a Subset
}

// Writer builds a file out of row groups of other files.
type Writer struct {
	// Mover, if set, encodes what cannot be copied, faster than the Parquet library does.
	Mover *Mover

	out     *bufio.Writer
	shape   *Shape
	leaves  *schema.Schema
	order   []int // of the columns' chunks in a row group
	blooms  map[int]Bloom
	footer  *metadata.FileMetaData
	filters []pendingFilter
	summary Summary
	scratch scratch

	surveyed  map[chunk]survey // some chunks of the column in hand
	indexes   []encodedIndex
	unindexed bool // the pages of some chunk cannot be indexed
}

type pendingFilter struct {
	group, column int
	data          []byte
}

// NewWriter starts a file. blooms is keyed by field id.
func NewWriter(out io.Writer, shape *Shape, blooms map[int]Bloom) *Writer {
	w := &Writer{out: bufio.NewWriterSize(struct{ io.Writer }{out}, copyBuffer), shape: shape, blooms: blooms, leaves: schema.NewSchema(shape.root)}
	w.summary.Columns = make([]Stats, len(shape.Columns))
	w.footer = &metadata.FileMetaData{}
	f := alloc(&w.footer.FileMetaData)
	f.Version, f.CreatedBy, f.Schema = shape.like.FileMetaData.Version, shape.like.CreatedBy, schema.ToThrift(shape.root)
	f.Schema[0].RepetitionType = nil
	for i := range shape.Columns {
		w.order, f.ColumnOrders = append(w.order, i), append(f.ColumnOrders, nil)
		alloc(&alloc(&f.ColumnOrders[len(f.ColumnOrders)-1]).TYPE_ORDER)
	}
	w.write([]byte(magic))
	return w
}

// Place has each row group hold the chunks of the top-level fields in the given order, which must name each once.
//
// The schema and the footer's lists keep their own order. The format would allow those to move too, but iceberg-rust
// up to 0.10 then swaps the values of columns that have one type.
func (w *Writer) Place(fields []int) {
	root := w.shape.root
	firsts := make([]int, root.NumFields()+1)
	for i := range root.NumFields() {
		firsts[i+1] = firsts[i] + countLeaves(root.Field(i))
	}
	w.order = w.order[:0]
	for _, i := range fields {
		for leaf := firsts[i]; leaf < firsts[i+1]; leaf++ {
			w.order = append(w.order, leaf)
		}
	}
}

// alloc points *p at a new value. The footer's types are internal to the Parquet library, so cannot be named.
func alloc[T any](p **T) *T {
	*p = new(T)
	return *p
}

// write leaves an error for Flush to report.
func (w *Writer) write(data []byte) {
	n, _ := w.out.Write(data)
	w.summary.Size += int64(n)
}

// Append adds one row group, made of row groups of sources that have the writer's shape.
//
// A single one is copied as it is. Of several, the pages of each column are strung together where they can be;
// the other columns, mostly those with dictionaries, are decoded and encoded again.
func (w *Writer) Append(run ...Group) error {
	var rows int64
	for _, g := range run {
		rows += g.Rows()
	}
	if rows == 0 {
		return nil
	}
	start := w.summary.Size
	w.footer.RowGroups = append(w.footer.RowGroups, nil)
	out := alloc(&w.footer.RowGroups[len(w.footer.RowGroups)-1])
	out.Columns = sized(out.Columns, len(w.shape.Columns))
	for _, i := range w.order {
		if err := w.appendColumn(run, i); err != nil {
			return fmt.Errorf("column %q: %w", w.leaves.Column(i).Path(), err)
		}
		out.TotalByteSize += out.Columns[i].MetaData.TotalUncompressedSize
	}
	out.NumRows, out.FileOffset, out.TotalCompressedSize = rows, &start, new(w.summary.Size-start)
	w.summary.Rows += rows
	w.summary.Splits = append(w.summary.Splits, start)
	return nil
}

func (w *Writer) appendColumn(run []Group, i int) (err error) {
	c, chunks := w.shape.Columns[i], chunksOf(run, w.shape.Columns[i].source)
	loses := slices.ContainsFunc(run, func(g Group) bool { return len(g.Gone) > 0 })
	if loses || w.Mover != nil && c.width == 0 && !joinable(chunks) && movable(chunks) {
		joined, release, err := w.Mover.join(run, c)
		defer release()
		if err == nil {
			chunks = joined
		} else if loses || !errors.Is(err, ErrCannotMove) {
			return err
		}
	}
	if c.width != 0 {
		for n := range chunks {
			if chunks[n], err = chunks[n].narrow(c.width); err != nil {
				return err
			}
		}
	}
	stored := chunks
	if dictionary := takesDictionary(c.Field.Type); !loses && !joinable(chunks) || !dictionary && chunks[0].hasDictionary() {
		joined, err := recode(chunks, dictionary)
		if err != nil {
			return undecoded(err)
		}
		stored = []chunk{joined}
	}
	if c.Repeated && w.Mover != nil && !w.unindexed {
		defer func() { w.surveyed = nil }()
		if stored, err = w.withWholeRows(stored, c.Field.Type); err != nil {
			return err
		}
	}
	start := w.summary.Size
	found, err := w.copyPages(stored, i)
	if err != nil || c.Field.Type == nil {
		return err
	}
	return w.describe(chunks, i, start, found)
}

// undecoded marks a failure of the Parquet library to decode a chunk, which DuckDB may still read.
// The library refuses some of DuckDB's delta-encoded integers, for one.
func undecoded(err error) error { return fmt.Errorf("%w: %w", ErrCannotMove, err) }

// copyPages writes the pages of chunks as column i of the last row group.
func (w *Writer) copyPages(chunks []chunk, i int) (all survey, err error) {
	first := chunks[0]
	start, _ := first.extent(first.group, first.column)
	m, shift := *first.Meta.RowGroups[first.group].Columns[first.column].MetaData, w.summary.Size-start
	if m.GetDictionaryPageOffset() == start {
		m.DictionaryPageOffset = new(start + shift)
	} else {
		m.DictionaryPageOffset = nil
	}
	m.DataPageOffset += shift
	m.PathInSchema, m.Encodings = w.leaves.Column(i).ColumnPath(), slices.Clone(m.Encodings)
	m.IndexPageOffset, m.BloomFilterOffset, m.BloomFilterLength, m.Statistics = nil, nil, nil, nil
	begin, indexed := w.summary.Size, true
	for n, c := range chunks {
		more, offset := c.Meta.RowGroups[c.group].Columns[c.column].MetaData, w.summary.Size-begin
		found, err := w.copyChunk(w.out, c, w.shape.Columns[i].Field.Type)
		if err != nil {
			return all, err
		}
		w.summary.Size += more.TotalCompressedSize
		all.stats.add(found.stats)
		indexed = indexed && (found.pages != nil || more.NumValues == 0)
		for _, page := range found.pages {
			page.offset += offset
			all.pages = append(all.pages, page)
		}
		if n > 0 {
			m.NumValues += more.NumValues
			m.TotalCompressedSize += more.TotalCompressedSize
			m.TotalUncompressedSize += more.TotalUncompressedSize
			m.Encodings = slices.Compact(slices.Sorted(slices.Values(append(m.Encodings, more.Encodings...))))
			m.EncodingStats, m.SizeStatistics = nil, nil
		}
	}
	out := w.footer.RowGroups[len(w.footer.RowGroups)-1]
	alloc(&out.Columns[i]).MetaData = &m
	if !indexed {
		all.pages = nil
	}
	return all, nil
}

// describe gives column i of the last row group its statistics, page index and Bloom filter. It begins at start, and
// holds the values of chunks.
func (w *Writer) describe(chunks []chunk, i int, start int64, found survey) error {
	field, last := w.shape.Columns[i].Field, len(w.footer.RowGroups)-1
	m, stats := w.footer.RowGroups[last].Columns[i].MetaData, found.stats
	stats.Bytes = m.TotalCompressedSize
	w.summary.Columns[i].add(stats)
	given := alloc(&m.Statistics)
	given.NullCount = &stats.Nulls
	if !w.shape.Columns[i].Repeated {
		given.MinValue, given.MaxValue = safeBounds(stats, field.Type, footerBound)
	}
	w.unindexed = w.unindexed || found.pages == nil
	if !w.unindexed {
		bounds, offsets, err := encodeIndex(w.leaves.Column(i), found.pages, start)
		if err != nil {
			return err
		}
		w.indexes = append(w.indexes, encodedIndex{last, i, bounds, offsets})
	}
	if bloom, ok := w.blooms[field.ID]; ok {
		data, err := bloom.build(chunks)
		if err != nil {
			return undecoded(err)
		}
		w.filters = append(w.filters, pendingFilter{last, i, data})
	}
	return nil
}

// safeBounds gives both bounds of a chunk or a page, or neither. With NaN there are none, or a reader might skip it.
func safeBounds(s Stats, t iceberg.Type, length int) (lower, upper []byte) {
	if _, ok := t.(iceberg.DecimalType); ok {
		return s.Min, s.Max
	}
	if lower, upper = s.Bounds(t, length); s.NaNs > 0 || upper == nil {
		return nil, nil
	}
	return lower, upper
}

// Close writes the Bloom filters, the page indexes and the footer. It does not close the underlying writer.
func (w *Writer) Close() (Summary, error) {
	for _, f := range w.filters {
		m := w.footer.RowGroups[f.group].Columns[f.column].MetaData
		m.BloomFilterOffset, m.BloomFilterLength = new(w.summary.Size), new(int32(len(f.data)))
		w.write(f.data)
	}
	w.writeIndexes()
	w.footer.NumRows = w.summary.Rows
	length, err := w.footer.WriteTo(w.out, nil)
	if err != nil {
		return Summary{}, err
	}
	w.summary.Size += length
	w.write(append(binary.LittleEndian.AppendUint32(nil, uint32(length)), magic...))
	return w.summary, w.out.Flush()
}

// CopyGroups writes a file of the row groups from, and up to but not including, to.
func CopyGroups(out io.Writer, shape *Shape, s *Source, from, to int) error {
	w := NewWriter(out, shape, nil)
	for g := from; g < to; g++ {
		if err := w.Append(Group{Source: s, Index: g}); err != nil {
			return err
		}
	}
	_, err := w.Close()
	return err
}
