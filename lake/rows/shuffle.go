package rows

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

// What a row costs besides its values while its column is in memory, and a value while its row group is being encoded.
const (
	orderBytes    = 8
	encodingBytes = 40
)

// means is what a session has to work with.
type means struct {
	memory  int64
	threads int
}

func meansOf(sess *duck.Session) means { return means{sess.Memory(), sess.Threads()} }

// chunkSlots is how many values a thread can encode as one chunk, within its share of the memory.
func (m means) chunkSlots() int64 { return m.memory / int64(4*m.threads*encodingBytes) }

// shares returns the rows of a new row group, and the memory that is left for whole columns once each thread has
// enough to encode one. slots counts the values of the input's longest column. It may lower w.RowGroupSize.
func (w *writer) shares(m means, rows, slots, stored, footers int64) (groupRows, memory int64) {
	// Each thread holds the column of one row group, more than once.
	w.RowGroupSize = min(w.RowGroupSize, m.memory/int64(8*m.threads))
	groupRows, perRow := w.groupRows(), float64(slots)/float64(rows)
	if perRow > 1 {
		groupRows = min(groupRows, max(1, int64(float64(m.chunkSlots())/perRow)))
	}
	groupSlots := int64(float64(min(groupRows, rows)) * perRow)
	return groupRows, m.memory - footers - int64(m.threads)*(min(w.RowGroupSize, stored)+groupSlots*encodingBytes)
}

// spoolMemory is how much of the output may wait in memory, where so much is spare.
func spoolMemory(spare, stored int64) int64 { return min(spare/2, 2*stored) }

// minSplit is the least memory for which splitting row groups is better than sorting whole rows.
const minSplit = 32 << 20

// shuffler moves values to where DuckDB says that their rows go, one column at a time. A sort of whole rows would
// copy each several times, and need memory for them all.
//
// If a column does not fit in memory it takes two rounds. The first deals each batch of the input out to segments of
// the output, in order. The second puts each segment together from what the batches gave it.
// Rows that keep their order need only one round, since each batch then is a segment.
type shuffler struct {
	*writer
	order
	shape  *pq.Shape
	input  []pq.Group
	memory int64
	spare  int64 // of that, what further columns may take
}

func (w *writer) shuffle(ctx context.Context, sess *duck.Session, rel Relation, p *partition, dir string) ([]iceberg.DataFile, error) {
	s := shuffler{writer: w, shape: p.shape}
	var stored int64
	for _, g := range p.groups {
		s.input, stored = append(s.input, g.run...), stored+g.bytes
	}
	rows := countRows(s.input)
	if rows == 0 || rows > math.MaxUint32 || !pq.Movable(s.shape, s.input) {
		return nil, ErrNeedsWrite
	}
	var groupRows int64
	groupRows, s.memory = w.shares(meansOf(sess), rows, pq.Slots(s.shape, s.input), stored, p.footers)
	spare, batches := s.memory-s.need(s.input), [][]pq.Group{s.input}
	if spare < 0 {
		// The second round holds at least one new row group, which long values must not make too large.
		groupRows = min(groupRows, s.rowsIn(s.input, s.memory/2))
		if err := s.splitLarge(ctx, dir); err != nil {
			return nil, err
		}
		if spare, batches = 0, s.batches(); batches == nil {
			return nil, ErrNeedsWrite
		}
	}
	inOrder, cut := len(w.OrderBy) == 0 && w.Cut == "", w.Cut
	if inOrder && len(batches) > 1 {
		cut = batchSQL(batches)
	}
	var err error
	if s.order, err = w.arrange(ctx, sess, rel, filepath.Join(dir, "order.parquet"), cut, groupRows); err != nil || len(s.ends) == 0 {
		return nil, err
	}
	if err := sess.Trim(ctx); err != nil {
		return nil, err
	}
	s.spare = spare - spoolMemory(spare, stored)
	spool, err := pq.NewSpool(dir, spoolMemory(spare, stored))
	if err != nil {
		return nil, err
	}
	defer spool.Close()
	var sources []*pq.Source
	switch {
	case len(batches) == 1:
		sources = make([]*pq.Source, 1)
		sources[0], err = s.assemble(ctx, s.input, 0, s.ends, spool, func(number uint32) (uint32, bool) { return number, true })
	case inOrder:
		sources, err = s.batchByBatch(ctx, batches, spool)
		defer debug.FreeOSMemory() // for the reading back
	default:
		sources, err = s.inTwoRounds(ctx, batches, dir, spool)
		defer debug.FreeOSMemory()
	}
	if err != nil {
		return nil, err
	}
	p.shape, p.groups = p.shape.For(sources[0]), nil
	for _, src := range sources {
		p.add(src, 0)
	}
	return w.publish(ctx, []*partition{p})
}

func countRows(run []pq.Group) (n int64) {
	for _, g := range run {
		n += g.Rows()
	}
	return n
}

func (s *shuffler) need(run []pq.Group) int64 {
	return pq.Footprint(s.shape, run) + countRows(run)*orderBytes
}

// rowsIn returns about how many rows of a run fit in so much memory.
func (s *shuffler) rowsIn(run []pq.Group, memory int64) int64 {
	return max(1, int64(float64(countRows(run))*float64(memory)/float64(s.need(run))))
}

// splitLarge replaces each row group of the input that does not fit in memory by smaller ones, in a scratch file.
func (s *shuffler) splitLarge(ctx context.Context, dir string) error {
	if s.memory < minSplit {
		return nil
	}
	var input []pq.Group
	for i, g := range s.input {
		if s.need([]pq.Group{g}) <= s.memory {
			input = append(input, g)
			continue
		}
		path := filepath.Join(dir, "split"+itoa(i)+".parquet")
		out, err := os.Create(path)
		if err != nil {
			return err
		}
		if err := errors.Join(g.Split(out, s.rowsIn([]pq.Group{g}, s.memory/4)), out.Close()); err != nil {
			return err
		}
		src, err := openLocal(ctx, path)
		if err != nil {
			return err
		}
		for n := range src.Groups() {
			input = append(input, pq.Group{Source: src, Index: n})
		}
	}
	s.input = input
	return nil
}

// batches splits the input into parts that fit in memory. It returns nil if a row group is too large, or the parts are
// too many to keep track of.
func (s *shuffler) batches() (batches [][]pq.Group) {
	var room int64
	for _, g := range s.input {
		need := s.need([]pq.Group{g})
		if need > s.memory {
			return nil
		} else if need > room {
			batches, room = append(batches, nil), s.memory
		}
		batches[len(batches)-1], room = append(batches[len(batches)-1], g), room-need
	}
	if int64(2*len(batches)*len(batches)*len(s.shape.Columns))*pq.ChunkBytes > s.memory/2 {
		return nil
	}
	return batches
}

func (s *shuffler) assemble(ctx context.Context, run []pq.Group, from int, ends []int, to *pq.Spool, row func(uint32) (uint32, bool)) (*pq.Source, error) {
	lists, err := s.lists(from, ends, int(countRows(run)), row)
	if err != nil {
		return nil, err
	}
	if to.Passing || from > 0 { // memory is short, so garbage must not wait for the heap to double
		debug.FreeOSMemory()
	}
	return s.mover.Shuffle(ctx, s.shape, run, lists, to, s.spare)
}

// batchSQL is an expression for the batch that a row lies in.
func batchSQL(batches [][]pq.Group) string {
	var sql strings.Builder
	var end int64
	for b, batch := range batches {
		end += countRows(batch)
		fmt.Fprintf(&sql, " WHEN %s < %d THEN %d", sqlquote.Ident(numberColumn), end, b)
	}
	return "CASE" + sql.String() + " END"
}

// batchByBatch makes the row groups of rows that keep their order, none of which draws on two batches.
func (s *shuffler) batchByBatch(ctx context.Context, batches [][]pq.Group, out *pq.Spool) (sources []*pq.Source, err error) {
	var first uint32
	from, ends := 0, s.ends
	for b, batch := range batches {
		if end, hasRows := s.cutEnds[uint64(b)]; hasRows {
			n := slices.Index(ends, end) + 1
			src, err := s.assemble(ctx, batch, from, ends[:n], out, func(number uint32) (uint32, bool) { return number - first, true })
			if err != nil {
				return nil, err
			}
			sources, from, ends = append(sources, src), end, ends[n:]
		}
		first += uint32(countRows(batch))
	}
	return sources, nil
}

func (s *shuffler) inTwoRounds(ctx context.Context, batches [][]pq.Group, dir string, out *pq.Spool) (sources []*pq.Source, err error) {
	between, err := pq.NewSpool(dir, 0)
	if err != nil {
		return nil, err
	}
	defer between.Close()
	between.Passing = true
	// A segment is half a batch, as it may have longer values than the mean.
	segments := slices.Collect(slices.Chunk(s.ends, max(1, len(s.ends)/len(batches)/2)))
	segmentEnds := make([]int, len(segments))
	for i, ends := range segments {
		segmentEnds[i] = ends[len(ends)-1]
	}

	dealt, batchEnds := make([]*pq.Source, len(batches)), make([]uint32, len(batches))
	var first uint32
	for b, batch := range batches {
		rows := uint32(countRows(batch))
		if dealt[b], err = s.assemble(ctx, batch, 0, segmentEnds, between, func(n uint32) (uint32, bool) { return n - first, n-first < rows }); err != nil {
			return nil, err
		}
		first += rows
		batchEnds[b] = first
	}

	from, next := 0, make([]uint32, len(batches))
	for i, ends := range segments {
		var run []pq.Group
		for b, src := range dealt {
			if next[b] = uint32(countRows(run)); src.Rows(i) > 0 {
				run = append(run, pq.Group{Source: src, Index: i})
			}
		}
		if s.need(run) > s.memory {
			return nil, ErrNeedsWrite
		}
		src, err := s.assemble(ctx, run, from, ends, out, func(n uint32) (uint32, bool) {
			b, _ := slices.BinarySearch(batchEnds, n+1)
			next[b]++
			return next[b] - 1, true
		})
		if err != nil {
			return nil, err
		}
		sources, from = append(sources, src), segmentEnds[i]
	}
	return sources, nil
}
