package rows

import (
	"context"
	"errors"
	"slices"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

const (
	// sampledFooters is how many files stand for all.
	sampledFooters = 4
	// What a row takes on scratch disk: its number in the new order, its key while DuckDB sorts, and its lineage.
	numberBytes  = 4
	keyBytes     = 32
	lineageBytes = 2
	// Snappy takes about snappyFactor times the room of zstd, and cannot shrink anything to less than 1/snappyBest.
	snappyFactor = 1.7
	snappyBest   = 21
)

// Outlook is a rewrite of one partition's files that has not begun.
type Outlook struct {
	Data    []lake.File
	Options WriteOptions
	// Sorts says that the rows get a new order, and Joins that equality deletes apply to them.
	Sorts, Joins bool
	// Memory and Threads are those of the session.
	Memory  int64
	Threads int
	// Written is the expected size of the new files, and Decoded that of the rows as DuckDB's sort holds them.
	Written, Decoded int64
}

// Scratch estimates the local disk that Move will use, or Write where Move would refuse. It reads a few footers, to
// tell which way they will go. A copy of remote files comes on top.
func (o Outlook) Scratch(ctx context.Context, t *lake.Table) (int64, error) {
	need, err := o.moving(ctx, t)
	if !errors.Is(err, ErrNeedsWrite) {
		return need, err
	}
	if o.Sorts && o.Decoded > o.Memory/2 { // where a sort starts to spill
		return o.Written + o.Decoded, nil
	}
	return o.Written, nil
}

func (o Outlook) moving(ctx context.Context, t *lake.Table) (int64, error) {
	w, err := newWriter(t, o.Options)
	if err != nil {
		return 0, err
	}
	var rows, stored int64
	for _, f := range o.Data {
		rows, stored = rows+f.Count(), stored+f.FileSizeBytes()
	}
	if o.Options.Partition == nil || w.tooSmallToMove(stored, len(o.Data)) {
		return 0, ErrNeedsWrite
	}
	p, err := w.sampleFooters(ctx, o.Data)
	if err != nil {
		return 0, err
	}
	var run []pq.Group
	var sampled, plain int64
	for _, g := range p.groups {
		run, sampled = append(run, g.run...), sampled+g.bytes
		plain += g.run[0].Source.Meta.RowGroups[g.run[0].Index].TotalByteSize
	}
	if len(run) == 0 {
		return 0, ErrNeedsWrite
	}
	scaled := func(n int64) int64 { return int64(float64(n) * float64(rows) / float64(countRows(run))) }
	if scaled(p.footers) > o.Memory/4 {
		return 0, ErrNeedsWrite
	}
	var need int64
	if o.Options.WithLineage {
		need = rows * lineageBytes
	}
	tooLarge := slices.ContainsFunc(p.groups, func(g rowGroup) bool { return g.bytes > 2*w.RowGroupSize })
	alone := p.groups[0].bytes > w.stitchedBytes(o.Memory)/2 // it is copied whole, dictionaries and all
	if !o.Sorts && !o.Joins && !p.mixed && !tooLarge && (alone || pq.Reusable(p.shape, run) >= sampled/2) {
		return need, nil
	}
	if !pq.Movable(p.shape, run) {
		return 0, ErrNeedsWrite
	}
	s := shuffler{writer: w, shape: p.shape}
	_, s.memory = w.shares(means{o.Memory, o.Threads}, rows, scaled(pq.Slots(p.shape, run)), stored, scaled(p.footers))
	spare := s.memory - scaled(s.need(run))
	moved := rows*numberBytes + max(0, o.Written-spoolMemory(max(spare, 0), stored))
	passing := min(scaled(plain), max(int64(snappyFactor*float64(o.Written)), scaled(plain)/snappyBest))
	if spare < 0 && o.Sorts { // between the two rounds
		moved += passing
	}
	if s.need(run[:1]) > s.memory { // row groups are split first
		moved += passing
	}
	if keys := rows * keyBytes; o.Sorts && keys > o.Memory {
		moved = max(moved, keys)
	}
	return need + moved, nil
}

// sampleFooters is gather for a few of the files, wherever they lie. Only the footers of its sources can be read.
func (w *writer) sampleFooters(ctx context.Context, data []lake.File) (*partition, error) {
	sources := make([]*pq.Source, min(len(data), sampledFooters))
	err := inParallel(ctx, len(sources), transfers, func(ctx context.Context, i int) error {
		f := data[i*(len(data)-1)/max(1, len(sources)-1)]
		return withSource(ctx, w.table, f, func(src *pq.Source) error {
			sources[i] = src
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	own := w.stored
	if w.WithLineage {
		own = own[:len(own)-len(lineageFields())]
	}
	p := &partition{}
	for _, src := range sources {
		if err := w.admit(p, src, own); err != nil {
			return nil, err
		}
	}
	return p, nil
}
