package rows

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go/table/dv"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/outage"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

// positionBits is how many low bits of a row's address hold its position; the rest say which piece it is in.
const positionBits = 40

// fewPositions is the most rows of a delete file that takes little memory to read.
const fewPositions = 100_000

// mask has a bit for each row of a piece, which is set if the row is deleted. It is nil if none can be.
type mask []atomic.Uint64

func (m mask) count() (n int64) {
	for i := range m {
		n += int64(bits.OnesCount64(m[i].Load()))
	}
	return n
}

// within lists the deleted ones among n rows, counting from the first.
func (m mask) within(first, n int64) (rows []uint32) {
	for row := first; m != nil && row < first+n; row++ {
		if m[row>>6].Load()&(1<<(row&63)) != 0 {
			rows = append(rows, uint32(row-first))
		}
	}
	return rows
}

// liveRows answers for row addresses. A bit per row is cheaper than a join, and keeps the rows in order.
func liveRows(masks []mask) duck.Hook {
	return func(addresses []int64, live []bool) {
		for i, a := range addresses {
			m, row := masks[a>>positionBits], a&(1<<positionBits-1)
			live[i] = row>>6 >= int64(len(m)) || m[row>>6].Load()&(1<<(row&63)) == 0
		}
	}
}

// loadMasks reads the position deletes and deletion vectors, and returns a mask for each piece.
func (s *deleteSet) loadMasks(ctx context.Context, t *lake.Table, pieces []*piece) ([]mask, error) {
	masks, byPath := make([]mask, len(pieces)), map[string][]int{}
	for i, p := range pieces {
		byPath[p.file.FilePath()] = append(byPath[p.file.FilePath()], i)
	}
	for _, d := range s.positions {
		for path := range d.targets {
			for _, i := range byPath[path] {
				if masks[i] == nil {
					masks[i] = make(mask, pieces[i].rows/64+1)
				}
			}
		}
	}
	remove := func(slots []int, position int64) {
		for _, i := range slots {
			if row := position - pieces[i].firstRow; row >= 0 && row < pieces[i].rows {
				masks[i][row>>6].Or(1 << (row & 63))
			}
		}
	}
	load := func(ctx context.Context, i int) error {
		d := s.positions[i]
		if lake.IsDeletionVector(d.file) {
			slots := byPath[lake.ReferencedFile(d.file)]
			if err := readVector(ctx, t, d.file, func(position int64) { remove(slots, position) }); err != nil {
				return fmt.Errorf("deletion vector %s: %w", lake.Key(d.file), err)
			}
			return nil
		}
		return withSource(ctx, t, d.file, func(src *pq.Source) error {
			return readPositions(src, func(path string) func(int64) {
				if !d.targets[path] {
					return func(int64) {}
				}
				slots := byPath[path]
				return func(position int64) { remove(slots, position) }
			})
		})
	}
	atOnce := streams
	for _, d := range s.positions {
		if d.file.Count() > fewPositions {
			atOnce = transfers
		}
	}
	return masks, inParallel(ctx, len(s.positions), atOnce, func(ctx context.Context, i int) error {
		return outage.Outlast(ctx, func() error { return load(ctx, i) })
	})
}

func readVector(ctx context.Context, t *lake.Table, d lake.File, remove func(position int64)) error {
	offset, size := d.ContentOffset(), d.ContentSizeInBytes()
	if offset == nil || size == nil || lake.ReferencedFile(d) == "" {
		return errors.New("its manifest entry lacks an offset, a size or a data file")
	}
	in, err := t.Store.Open(ctx, d.FilePath())
	if err != nil {
		return err
	}
	defer in.Close()
	if *offset < 0 || *size < 0 || *size > in.Size()-*offset {
		return errors.New("it lies outside its file")
	}
	blob := make([]byte, *size)
	if _, err := io.ReadFull(io.NewSectionReader(in, *offset, *size), blob); err != nil {
		return err
	}
	bitmap, err := dv.DeserializeDV(blob, d.Count())
	if err != nil {
		return err
	}
	for position := range bitmap.Positions() {
		remove(int64(position))
	}
	return nil
}

// readPositions reads a position delete file. It calls forPath for each run of rows that name one data file,
// and hands the run's positions to the function that it gets back.
func readPositions(src *pq.Source, forPath func(path string) func(position int64)) error {
	paths, positions := src.Meta.Schema.ColumnIndexByName("file_path"), src.Meta.Schema.ColumnIndexByName("pos")
	if paths < 0 || positions < 0 || src.Meta.Schema.Column(positions).PhysicalType().ByteSize() != 8 {
		return errors.New("a position delete file needs the columns file_path and pos")
	}
	var values []int64
	for g := range src.Groups() {
		values = slices.Grow(values[:0], int(min(src.Rows(g), 1<<20)))
		err := src.Values(g, positions, func(v []byte) { values = append(values, int64(binary.LittleEndian.Uint64(v))) })
		if err != nil {
			return err
		}
		var path string
		var remove func(int64)
		row := 0
		err = src.Values(g, paths, func(v []byte) {
			if remove == nil || path != string(v) {
				path = string(v)
				remove = forPath(path)
			}
			if row < len(values) {
				remove(values[row])
			}
			row++
		})
		if err != nil {
			return err
		}
		if int64(row) != src.Rows(g) || row != len(values) {
			return errors.New("a position delete has no file or no position")
		}
	}
	return nil
}
