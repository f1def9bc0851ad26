package rows

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	// minStitched is the mean file size below which there are no pages worth keeping.
	minStitched = 32 << 10
	// footerBytes is about what a parsed footer holds in memory for each column chunk.
	footerBytes = 1 << 10
)

// ErrNeedsWrite is Move's answer for rows that only Write can handle. It has then left nothing behind.
var ErrNeedsWrite = errors.New("the rows must be decoded and encoded again")

// Move is a faster Write for the files that Read gave as rel, all of o.Partition, if they have the table's current
// columns. It works on pages and stored values, and never makes rows of them.
func Move(ctx context.Context, sess *duck.Session, t *lake.Table, rel Relation, o WriteOptions) ([]iceberg.DataFile, error) {
	if len(rel.files) == 0 || o.WithLineage != rel.lineage || o.Partition == nil {
		return nil, ErrNeedsWrite
	}
	files, err := move(ctx, sess, t, rel, o)
	if errors.Is(err, pq.ErrCannotMove) && !errors.Is(err, errLeftBehind) {
		err = ErrNeedsWrite
	}
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", t.Name, err)
	}
	return files, nil
}

func move(ctx context.Context, sess *duck.Session, t *lake.Table, rel Relation, o WriteOptions) ([]iceberg.DataFile, error) {
	w, err := newWriter(t, o)
	if err != nil {
		return nil, err
	}
	if err := w.startMover(sess); err != nil {
		return nil, err
	}
	dir, err := sess.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	lineage, err := pq.NewSpool(dir, 0)
	if err != nil {
		return nil, err
	}
	defer lineage.Close()
	p, err := w.gather(ctx, rel.files, sess.Memory()/4, lineage)
	if err != nil {
		return nil, err
	}
	if len(o.OrderBy) == 0 && o.Cut == "" && rel.Exact && !p.mixed {
		if files, err := w.stitch(ctx, sess, rel.files, *p); !errors.Is(err, ErrNeedsWrite) {
			return files, err
		}
	}
	return w.shuffle(ctx, sess, rel, p, dir)
}

// startMover lets the writer encode pages of its own, within the session's cores and memory.
func (w *writer) startMover(sess *duck.Session) error {
	encoding, err := pageEncoding(w.table.Metadata.Properties())
	if err != nil {
		return err
	}
	encoding.MaxChunk = int(min(sess.Memory()/int64(2*sess.Threads()), max(4*w.RowGroupSize, 16<<20)))
	encoding.MaxSlots = int(2 * meansOf(sess).chunkSlots())
	w.mover = pq.NewMover(encoding, sess.Threads())
	return nil
}

// stitch strings compressed pages together into larger row groups. It decodes only the columns that have dictionaries
// or tiny pages, and the chunks that lose rows. Half of the bytes must keep their pages, or sizes could not be foreseen.
func (w writer) stitch(ctx context.Context, sess *duck.Session, files []*piece, p partition) ([]iceberg.DataFile, error) {
	runs := deal(withoutDeleted(p.groups, files), w.stitchedBytes(sess.Memory()))
	p.groups = make([]rowGroup, len(runs))
	var total, reused int64
	for i, run := range runs {
		joined := &p.groups[i]
		for _, g := range run {
			if g.bytes > 2*w.RowGroupSize { // only decoding can split a row group
				return nil, ErrNeedsWrite
			}
			joined.run, joined.bytes = append(joined.run, g.run...), joined.bytes+g.bytes
			total += g.run[0].Source.Bytes(g.run[0].Index, p.shape)
		}
		reused += pq.Reusable(p.shape, joined.run)
		if pq.Footprint(p.shape, joined.run) > sess.Memory()/int64(4*sess.Threads()) {
			w.mover = nil
		}
	}
	loses := func(g pq.Group) bool { return len(g.Gone) > 0 }
	if reused < total/2 || slices.ContainsFunc(p.groups, func(g rowGroup) bool {
		return slices.ContainsFunc(g.run, loses) && (w.mover == nil || !pq.Movable(p.shape, g.run))
	}) {
		return nil, ErrNeedsWrite
	}
	return w.publish(ctx, []*partition{&p})
}

// stitchedBytes is the size of stitch's row groups. A column that is encoded again is held in memory, by each file
// that is being written.
func (w *writer) stitchedBytes(memory int64) int64 { return min(w.RowGroupSize, memory/(4*uploads)) }

// withoutDeleted marks the deleted rows in the row groups of some files, and leaves out those that have no other.
func withoutDeleted(groups []rowGroup, files []*piece) (live []rowGroup) {
	for _, f := range files {
		for first := int64(0); first < f.rows; groups = groups[1:] {
			g := groups[0].run[0]
			rows := g.Rows()
			g.Gone, first = f.mask.within(first, rows), first+rows
			if g.Rows() > 0 {
				live = append(live, rowGroup{run: []pq.Group{g}, bytes: int64(float64(groups[0].bytes) * float64(g.Rows()) / float64(rows))})
			}
		}
	}
	return live
}

// gather returns the row groups of files that are all alike and fit the table, if their footers fit in memory.
// If the rows have lineage, it is written out in full, to a spool.
func (w *writer) gather(ctx context.Context, files []*piece, memory int64, lineage *pq.Spool) (*partition, error) {
	var size int64
	for _, f := range files {
		size += f.file.FileSizeBytes()
	}
	if w.tooSmallToMove(size, len(files)) {
		return nil, ErrNeedsWrite
	}
	p := &partition{values: w.partitionValues(w.Partition)}
	var last *pq.Source
	for _, f := range files {
		src, err := openLocal(ctx, f.local)
		if err == nil && w.WithLineage {
			src, err = w.withLineage(ctx, src, f.file, lineage)
		}
		if err == nil {
			err = w.admit(p, src, w.stored)
		}
		if err != nil {
			return nil, err
		}
		p.footers += 4 * f.mask.count()
		if last == nil || !src.ShareSchema(last) {
			p.footers += int64(footerBytes * src.Meta.NumColumns())
		}
		if last = src; p.footers > memory {
			return nil, ErrNeedsWrite
		}
	}
	return p, nil
}

func (w *writer) tooSmallToMove(size int64, files int) bool {
	return size < min(minStitched, w.RowGroupSize/2)*int64(files)
}

// admit adds a file's row groups to a partition, if it has exactly the given columns and is like the files before it.
func (w *writer) admit(p *partition, src *pq.Source, columns []iceberg.NestedField) error {
	name, err := codec(w.table.Metadata.Properties())
	if err != nil {
		return err
	}
	shape, err := pq.ConformExactly(src, columns)
	if err != nil || p.shape != nil && !p.shape.SameSchema(shape) {
		return ErrNeedsWrite
	}
	p.footers += int64(footerBytes * src.Meta.NumColumns() * src.Groups())
	p.mixed = p.mixed || p.shape != nil && !p.shape.Equal(shape) || !src.CompressedWith(name)
	p.shape = shape
	p.add(src, 0)
	return nil
}

// withLineage gives a file the lineage columns, with the values that its rows inherit wherever it stores none.
func (w *writer) withLineage(ctx context.Context, src *pq.Source, f lake.File, spool *pq.Spool) (*pq.Source, error) {
	own := len(w.stored) - len(lineageFields())
	shape, err := pq.ConformExactly(src, w.stored[:own])
	if err != nil {
		return nil, ErrNeedsWrite
	}
	var columns []pq.Inherited
	for _, field := range w.stored[own:] {
		column := pq.Inherited{Field: field, First: inheritedLineage(w.table, f, field.ID)}
		if field.ID == iceberg.RowIDFieldID {
			column.Step = 1
		}
		columns = append(columns, column)
	}
	return w.mover.Widen(ctx, src, shape, columns, spool)
}

// Import makes data files of o.Partition out of plain Parquet files that another engine wrote, whose columns are
// the table's, in order. It copies their row groups, and adds field ids, metrics and Bloom filters. The originals stay.
// Neighbours in paths may be joined into one file, so give them in the order of their rows.
func Import(ctx context.Context, t *lake.Table, paths []string, o WriteOptions) ([]iceberg.DataFile, error) {
	files, err := importFiles(ctx, t, paths, o)
	if err != nil {
		return nil, fmt.Errorf("import files into %s: %w", t.Name, err)
	}
	return files, nil
}

func importFiles(ctx context.Context, t *lake.Table, paths []string, o WriteOptions) ([]iceberg.DataFile, error) {
	w, err := newWriter(t, o)
	if err != nil {
		return nil, err
	}
	partitions := make([]*partition, len(paths))
	err = inParallel(ctx, len(paths), transfers, func(opening context.Context, i int) error {
		return withParquet(opening, t, paths[i], func(src *pq.Source) error {
			shape, err := pq.Conform(src, w.stored)
			if err != nil {
				return err
			}
			partitions[i] = &partition{values: w.partitionValues(o.Partition), shape: shape}
			partitions[i].add(src.Through(lazyFile{ctx, t.Store, paths[i]}), 0)
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	var joined []*partition
	for _, p := range partitions {
		if last := len(joined) - 1; last >= 0 && joined[last].shape.Equal(p.shape) {
			joined[last].groups = append(joined[last].groups, p.groups...)
		} else {
			joined = append(joined, p)
		}
	}
	return w.publish(ctx, joined)
}

func openLocal(ctx context.Context, path string) (*pq.Source, error) {
	info, err := storage.Local{}.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	return pq.Open(lazyFile{ctx, storage.Local{}, path}, info.Size)
}

// lazyFile opens its file for each read, as there may be more files than descriptors. Reads are few and large.
type lazyFile struct {
	ctx   context.Context
	store storage.Store
	path  string
}

func (l lazyFile) ReadAt(p []byte, offset int64) (int, error) {
	f, err := l.store.Open(l.ctx, l.path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.ReadAt(p, offset)
}
