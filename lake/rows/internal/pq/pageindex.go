package pq

import (
	"bytes"
	"errors"
	"math"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

// A page index lets a reader skip pages. A chunk's offset index says where its pages lie and which rows they hold,
// and its column index gives their bounds and null counts.
//
// Some readers fail on a file in which only some chunks have an offset index, so a file has all of them or none.
// A column index may be missing anywhere. Chunks with NaN and those of UUIDs get none, for the reasons that they get
// no bounds in the footer. Nor do those in lists and maps, which no engine filters by their bounds.

// pageBound is the longest string, in characters, that a column index gives as a bound.
const pageBound = 64

// pageEntry is what a page index says of a data page.
type pageEntry struct {
	offset       int64 // from the start of its chunk
	size         int32 // with its header
	rows, nulls  int64
	lower, upper []byte // both nil if there are only nulls, or if no bounds can be given
}

func newPageEntry(offset int64, size, rows int, s Stats, t iceberg.Type) pageEntry {
	lower, upper := safeBounds(s, t, pageBound)
	// The clones let go of the long values that the bounds were cut from.
	return pageEntry{offset, int32(size), int64(rows), s.Nulls, bytes.Clone(lower), bytes.Clone(upper)}
}

// encodedIndex is the page index of one chunk of a new file.
type encodedIndex struct {
	group, column   int
	bounds, offsets []byte // bounds is empty if there is no column index
}

// encodeIndex describes the pages of a chunk that starts at an offset in the file.
func encodeIndex(leaf *schema.Column, pages []pageEntry, start int64) (bounds, offsets []byte, err error) {
	defer recoverAs(&err)
	var places metadata.OffsetIndexBuilder
	values := metadata.NewColumnIndexBuilder(leaf)
	var row int64
	for _, p := range pages {
		stats := metadata.EncodedStatistics{HasNullCount: true, NullCount: p.nulls}
		if !isRepeated(leaf) { // the builder gives up at a page that has neither bounds nor only nulls
			stats.AllNullValue = p.nulls == p.rows
			stats.HasMin, stats.Min, stats.HasMax, stats.Max = p.lower != nil, p.lower, p.upper != nil, p.upper
		}
		if err := errors.Join(places.AddPage(start+p.offset, row, p.size), values.AddPage(&stats)); err != nil {
			return nil, nil, err
		}
		row += p.rows
	}
	if err := errors.Join(places.Finish(0), values.Finish()); err != nil {
		return nil, nil, err
	}
	var boundsOut, offsetsOut bytes.Buffer
	_, boundsErr := values.WriteTo(&boundsOut, nil)
	_, offsetsErr := places.WriteTo(&offsetsOut, nil)
	return boundsOut.Bytes(), offsetsOut.Bytes(), errors.Join(boundsErr, offsetsErr)
}

// writeIndexes writes all the column indexes and then all the offset indexes, as readers expect who fetch them at once.
func (w *Writer) writeIndexes() {
	if w.unindexed {
		return
	}
	for _, index := range w.indexes {
		if len(index.bounds) > 0 {
			c := w.footer.RowGroups[index.group].Columns[index.column]
			c.ColumnIndexOffset, c.ColumnIndexLength = new(w.summary.Size), new(int32(len(index.bounds)))
			w.write(index.bounds)
		}
	}
	for _, index := range w.indexes {
		c := w.footer.RowGroups[index.group].Columns[index.column]
		c.OffsetIndexOffset, c.OffsetIndexLength = new(w.summary.Size), new(int32(len(index.offsets)))
		w.write(index.offsets)
	}
}

// storedIndexes is the part of a file that holds its page indexes, which is fetched once.
type storedIndexes struct {
	once  sync.Once
	start int64
	data  []byte // nil if it cannot be had; the pages themselves then tell
}

// storedIndex returns some bytes of the file's page indexes. It panics if they are not among them.
func (s *Source) storedIndex(offset int64, length int32) []byte {
	x := &s.indexes
	x.once.Do(func() {
		var end int64
		x.start = math.MaxInt64
		include := func(offset int64, length int32) {
			if length > 0 {
				x.start, end = min(x.start, offset), max(end, offset+int64(length))
			}
		}
		for _, group := range s.Meta.RowGroups {
			for _, c := range group.Columns {
				include(c.GetColumnIndexOffset(), c.GetColumnIndexLength())
				include(c.GetOffsetIndexOffset(), c.GetOffsetIndexLength())
			}
		}
		if x.start < 0 || x.start >= end || end > s.size || end-x.start > maxFooter {
			return
		}
		if data, err := readRange(s.r, x.start, end); err == nil {
			x.data = data
		}
	})
	return x.data[offset-x.start:][:length]
}

// storedPages returns what the file's own index says of a chunk's pages. It returns nil if the file has no index, or
// if that disagrees with the footer, which says whole of the chunk.
func (c chunk) storedPages(whole Stats, t iceberg.Type) (pages []pageEntry) {
	defer func() {
		if recover() != nil { // the Parquet library panics at a damaged index
			pages = nil
		}
	}()
	stored := c.Meta.RowGroups[c.group].Columns[c.column]
	bounded := takesPageBounds(c.leaf(), t)
	if !stored.IsSetOffsetIndexOffset() || bounded && !stored.IsSetColumnIndexOffset() {
		return nil
	}
	offsets := c.storedIndex(stored.GetOffsetIndexOffset(), stored.GetOffsetIndexLength())
	pages = c.locatePages(metadata.NewOffsetIndex(offsets, nil, nil).GetPageLocations())
	if !bounded {
		return pages
	}
	bounds := c.storedIndex(stored.GetColumnIndexOffset(), stored.GetColumnIndexLength())
	if !c.boundPages(pages, metadata.NewColumnIndex(c.leaf(), bounds, nil, nil), whole, t) {
		return nil
	}
	return pages
}

func takesPageBounds(leaf *schema.Column, t iceberg.Type) bool {
	return !isRepeated(leaf) && !t.Equals(iceberg.UUIDType{})
}

// locatePages returns nil unless the pages follow one another to the end of the chunk, and share out its rows.
func (c chunk) locatePages(locations []*metadata.PageLocation) []pageEntry {
	start, length := c.extent(c.group, c.column)
	pages := make([]pageEntry, len(locations))
	end, endRow := start+length, c.Rows(c.group)
	for i := len(pages) - 1; i >= 0; i-- {
		at := locations[i]
		if at.CompressedPageSize <= 0 || at.Offset+int64(at.CompressedPageSize) != end || at.FirstRowIndex >= endRow {
			return nil
		}
		pages[i] = pageEntry{offset: at.Offset - start, size: at.CompressedPageSize, rows: endRow - at.FirstRowIndex}
		end, endRow = at.Offset, at.FirstRowIndex
	}
	if endRow != 0 || end != c.Meta.RowGroups[c.group].Columns[c.column].MetaData.DataPageOffset {
		return nil
	}
	return pages
}

// boundPages fills in the pages' bounds and null counts, and reports whether together they cover the whole chunk's.
func (c chunk) boundPages(pages []pageEntry, index metadata.ColumnIndex, whole Stats, t iceberg.Type) bool {
	if len(pages) == 0 || len(index.GetNullPages()) != len(pages) || len(index.GetNullCounts()) != len(pages) {
		return false
	}
	all := Stats{order: whole.order}
	for i, p := range pages {
		s := Stats{Nulls: index.GetNullCounts()[i], order: whole.order}
		onlyNulls := index.GetNullPages()[i]
		if s.Nulls < 0 || s.Nulls > p.rows || onlyNulls != (s.Nulls == p.rows) {
			return false
		}
		if !onlyNulls {
			s.Min, s.Max = append([]byte{}, index.GetMinValues()[i]...), append([]byte{}, index.GetMaxValues()[i]...)
			if !c.soundBounds(c.column, s.order, s.Min, s.Max) {
				return false
			}
		}
		all.add(s)
		pages[i] = newPageEntry(p.offset, int(p.size), int(p.rows), s, t)
	}
	if all.Nulls != whole.Nulls || (all.Min == nil) != (whole.Min == nil) {
		return false
	}
	return all.Min == nil || all.order.compare(all.Min, whole.Min) <= 0 && all.order.compare(all.Max, whole.Max) >= 0
}
