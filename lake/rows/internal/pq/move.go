package pq

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"
)

// createdBy has the form that Parquet's Java reader parses, since it distrusts the statistics of an unknown writer.
const createdBy = "sastrugi version 1.0.0 (build 1)"

// ChunkBytes is about what a footer holds in memory for each chunk that Shuffle makes.
const ChunkBytes = 384

// tooLarge is the footprint of a column whose slots cannot be numbered in 32 bits. No memory holds it.
const tooLarge = 1 << 50

// Mover makes column chunks out of the values of others, without interpreting them.
type Mover struct {
	encoding Encoding
	workers  chan *scratch // holding one is the right to use a core
	buffers  sync.Pool
}

// NewMover returns a Mover that keeps up to so many cores busy, however many goroutines use it.
func NewMover(e Encoding, threads int) *Mover {
	m := &Mover{encoding: e, workers: make(chan *scratch, threads)}
	m.buffers.New = func() any { return new([]byte) }
	for range threads {
		m.workers <- &scratch{}
	}
	return m
}

// each calls do for 0 to n-1, side by side.
func (m *Mover) each(ctx context.Context, n int, do func(i int, s *scratch) error) error {
	g, failed := errgroup.WithContext(ctx)
	for i := 0; i < n && failed.Err() == nil; i++ {
		s := <-m.workers
		g.Go(func() (err error) {
			defer func() { m.workers <- s }()
			defer recoverAs(&err)
			return do(i, s)
		})
	}
	if err := g.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// Movable reports whether a Mover can work on every column of some row groups.
func Movable(shape *Shape, run []Group) bool {
	return !slices.ContainsFunc(shape.Columns, func(c Column) bool { return c.width != 0 || !movable(chunksOf(run, c.source)) })
}

func movable(chunks []chunk) bool {
	return !slices.ContainsFunc(chunks, func(c chunk) bool { return !c.movable() })
}

// footprint is the memory of a vector of some chunks.
func footprint(chunks []chunk) int64 {
	end := measure(chunks)[len(chunks)]
	if end.slot > math.MaxUint32 {
		return tooLarge
	}
	return int64(vectorBytes(chunks[0].leaf(), end))
}

// Footprint is the memory that the largest column of some row groups takes, once decoded.
func Footprint(shape *Shape, run []Group) (most int64) {
	if len(run) == 0 {
		return 0
	}
	for _, c := range shape.Columns {
		most = max(most, footprint(chunksOf(run, c.source)))
	}
	return most
}

// Slots counts the values and nulls of the column that has the most. Without lists and maps, there is one in each row.
func Slots(shape *Shape, run []Group) (most int64) {
	for _, c := range shape.Columns {
		most = max(most, int64(measure(chunksOf(run, c.source))[len(run)].slot))
	}
	return most
}

func (v *vector) dropLevelsIfNoNulls() {
	if !v.hasNulls() {
		v.levels = nil
	}
}

func newPacker(v vector, e Encoding, s *scratch, buffer []byte) *packer {
	// As in a file, no page starts at 0, which in a footer means none.
	return &packer{vector: &v, scratch: s, Encoding: e, packed: packed{data: append(buffer[:0], magic...)}}
}

// join returns chunks that can follow one another and hold the rows of a column that are not gone, until release is called.
// Where the pages can be strung together, only the chunks that lose rows are encoded again.
func (m *Mover) join(run []Group, c Column) (joined []chunk, release func(), err error) {
	chunks, gone := chunksOf(run, c.source), make([][]uint32, len(run))
	for i, g := range run {
		gone[i] = g.Gone
	}
	joined, step := slices.Clone(chunks), 1
	if !joinable(chunks) {
		joined, step = joined[:1], len(chunks)
	}
	var stale []int
	for i := range joined {
		if step > 1 || len(gone[i]) > 0 {
			stale = append(stale, i)
		}
	}
	buffers, encoding := make([]*[]byte, len(joined)), m.encoding
	sift := func(i int, e *Encoding, s *scratch) (err error) {
		buffers[i] = m.buffers.Get().(*[]byte)
		joined[i], err = sifting{chunks[i : i+step], gone[i : i+step], c.Field.Type, len(joined) == 1}.run(e, s, buffers[i])
		return err
	}
	if len(stale) > minForTrial { // each may be too short for a trial of its own, so the first one's level serves all
		encoding.alwaysTry = true
		err = m.each(context.Background(), 1, func(_ int, s *scratch) error { return sift(stale[0], &encoding, s) })
		stale, encoding.alwaysTry = stale[1:], false
	}
	if err == nil {
		err = m.each(context.Background(), len(stale), func(n int, s *scratch) error { return sift(stale[n], new(encoding), s) })
	}
	return joined, func() {
		for _, b := range buffers {
			if b != nil {
				m.buffers.Put(b)
			}
		}
	}, err
}

// sifting is some chunks that are to become one, without the rows that are gone.
type sifting struct {
	chunks     []chunk
	gone       [][]uint32
	fieldType  iceberg.Type
	dictionary bool
}

// run returns the new chunk, which lasts until buffer is used again. It leaves in e the level that a trial chose.
func (job sifting) run(e *Encoding, s *scratch, buffer *[]byte) (chunk, error) {
	chunks, gone := job.chunks, job.gone
	first, places := chunks[0], measure(chunks)
	end := places[len(chunks)]
	v, live := s.vector(first.leaf(), end), sized(s.rows, end.row)[:0]
	for i, c := range chunks {
		if err := v.load(c, places[i], s); err != nil {
			return chunk{}, err
		}
		from := places[i].row
		for _, row := range gone[i] {
			to := places[i].row + int(row)
			live, from = appendRange(live, from, to), to+1
		}
		live = appendRange(live, from, places[i+1].row)
	}
	v.dropLevelsIfNoNulls()
	p := newPacker(v, *e, s, *buffer)
	if err := p.pack(live, job.fieldType, job.dictionary); err != nil {
		return chunk{}, err
	}
	s.rows, *buffer, e.Level = live, p.data, p.Level
	src := first.blank(bytes.NewReader(p.data), int64(len(p.data)), len(live))
	p.describe(src, 0, first.column, 0)
	return chunk{src, 0, first.column}, nil
}

func appendRange(rows []uint32, from, to int) []uint32 {
	for row := from; row < to; row++ {
		rows = append(rows, uint32(row))
	}
	return rows
}

// Shuffle makes a row group out of each list of rows, which count from the start of run. It decodes one column at a
// time, in Footprint bytes, or several if they fit in so many spare bytes besides. The result is no file, but can be
// read like one for as long as the spool can.
func (m *Mover) Shuffle(ctx context.Context, shape *Shape, run []Group, groups [][]uint32, spool *Spool, spare int64) (*Source, error) {
	counts := make([]int, len(groups))
	for g, rows := range groups {
		counts[g] = len(rows)
	}
	out := run[0].Source.blank(spool, 0, counts...)
	out.Meta.CreatedBy, out.Meta.FileMetaData.Version = new(createdBy), 1

	// The largest go first, so that the memory of one column does for any later one.
	sizes := map[int]int64{}
	for _, c := range shape.Columns {
		sizes[c.source] = footprint(chunksOf(run, c.source))
	}
	columns := slices.SortedStableFunc(slices.Values(shape.Columns), func(a, b Column) int {
		return cmp.Compare(sizes[b.source], sizes[a.source])
	})
	lanes := 1
	for lanes < min(len(columns), cap(m.workers)) && sizes[columns[lanes].source] <= spare {
		spare -= sizes[columns[lanes].source]
		lanes++
	}
	var taken atomic.Int64
	taken.Store(int64(lanes))
	g, ctx := errgroup.WithContext(ctx)
	for lane := range lanes {
		g.Go(func() error {
			memory, free := arena(int(sizes[columns[lane].source]))
			defer free()
			for i := lane; i < len(columns); i = int(taken.Add(1)) - 1 {
				if err := m.shuffleColumn(ctx, columns[i], run, groups, memory, out, spool); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	out.size = spool.end.Load()
	out.Meta.SetSourceFileSize(out.size)
	return out, nil
}

func (m *Mover) shuffleColumn(ctx context.Context, column Column, run []Group, groups [][]uint32, memory []byte, out *Source, spool *Spool) error {
	chunks := chunksOf(run, column.source)
	places := measure(chunks)
	v := newVector(chunks[0].leaf(), places[len(chunks)], memory)
	if err := m.each(ctx, len(chunks), func(i int, s *scratch) error { return v.load(chunks[i], places[i], s) }); err != nil {
		return err
	}
	v.dropLevelsIfNoNulls()
	return m.each(ctx, len(groups), func(g int, s *scratch) error {
		p := newPacker(v, m.encoding, s, s.raw)
		if spool.Passing {
			p.Codec = compress.Codecs.Snappy
		}
		if err := p.pack(groups[g], column.Field.Type, true); err != nil {
			return err
		}
		s.raw = p.data
		if spool.Passing {
			p.stats.Min, p.stats.Max, p.pages = nil, nil, nil
		}
		at, err := spool.add(p.data)
		p.describe(out, g, column.source, at)
		return err
	})
}

// blank returns a source with the schema of s, and row groups of the given lengths that have no chunks yet.
func (s *Source) blank(r io.ReaderAt, size int64, rows ...int) *Source {
	meta, footer := *s.Meta, *s.Meta.FileMetaData
	meta.FileMetaData, footer.RowGroups = &footer, sized(footer.RowGroups[:0:0], len(rows))
	meta.SetSourceFileSize(size)
	for g, n := range rows {
		group := alloc(&footer.RowGroups[g])
		group.NumRows, group.Columns = int64(n), sized(group.Columns, meta.NumColumns())
		alloc(&alloc(&group.Columns[0]).MetaData) // the Parquet library looks at every column, to read one
		fill(group.Columns, group.Columns[0])
	}
	return &Source{Meta: &meta, Own: true, r: r, size: size, made: new(sync.Map)}
}

// describe enters the new chunk, which lies at the given offset, in a footer.
func (p *packer) describe(src *Source, group, column int, at int64) {
	m := alloc(&alloc(&src.Meta.RowGroups[group].Columns[column]).MetaData)
	m.NumValues, m.TotalCompressedSize, m.TotalUncompressedSize = p.stats.Values, int64(len(p.data)-len(magic)), int64(p.size)
	m.DataPageOffset, m.Encodings = at+int64(max(len(magic), p.dictionary)), sized(m.Encodings, 2)
	setEnum(&m.Type, p.leaf.PhysicalType())
	setEnum(&m.Codec, p.Codec)
	setEnum(&m.Encodings[0], parquet.Encodings.Plain)
	setEnum(&m.Encodings[1], parquet.Encodings.RLE)
	if p.dictionary > 0 {
		m.DictionaryPageOffset = new(at + int64(len(magic)))
		setEnum(&m.Encodings[0], parquet.Encodings.PlainDict)
	}
	if p.pages != nil {
		src.made.Store([2]int{group, column}, survey{p.stats, p.pages})
	}
	given := alloc(&m.Statistics)
	if given.NullCount = new(p.stats.Nulls); p.stats.NaNs == 0 {
		given.MinValue, given.MaxValue = p.stats.Min, p.stats.Max
	}
}

func setEnum[T, From ~int32 | ~int64](p *T, value From) { *p = T(value) }
