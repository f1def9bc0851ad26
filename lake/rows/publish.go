package rows

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/outage"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

const (
	// uploads is how many files are written at once. Each holds some megabytes of buffers.
	uploads = 4
	// discardTimeout bounds the tidying up after a job that may already be cancelled.
	discardTimeout = time.Minute
)

// writer makes a table's data files out of encoded row groups.
type writer struct {
	WriteOptions
	table  *lake.Table
	spec   iceberg.PartitionSpec
	fields []iceberg.NestedField // the columns of a file, as the table names them
	stored []iceberg.NestedField // the same, as the file names them
	places []int                 // indexes into those, in the order that a row group holds them
	mover  *pq.Mover             // if there is memory for it
}

// partition is the row groups of one partition, in order.
type partition struct {
	values  map[int]any
	shape   *pq.Shape
	groups  []rowGroup
	footers int64 // the memory that their sources take
	mixed   bool  // they come from several writers, or have another codec than the table
}

// add takes in all the row groups of a source.
func (p *partition) add(src *pq.Source, cut int64) {
	for g := range src.Groups() {
		if src.Rows(g) > 0 {
			p.groups = append(p.groups, rowGroup{run: []pq.Group{{Source: src, Index: g}}, bytes: src.Bytes(g, p.shape), cut: cut})
		}
	}
}

// rowGroup is a row group to be written, as the row groups that it is made of.
type rowGroup struct {
	run   []pq.Group
	bytes int64
	cut   int64
}

func newWriter(t *lake.Table, o WriteOptions) (*writer, error) {
	w := &writer{WriteOptions: o, table: t, spec: t.Metadata.PartitionSpec()}
	w.FileSize, w.RowGroupSize = Sizes(t, o.FileSize, o.RowGroupSize)
	w.fields = slices.DeleteFunc(t.Metadata.CurrentSchema().Fields(), func(f iceberg.NestedField) bool {
		return f.Type.Equals(iceberg.UnknownType{})
	})
	ids := make([]int, len(w.fields))
	for i, f := range w.fields {
		ids[i] = f.ID
	}
	w.places = layout.PlaceColumns(ids, o.ColumnOrder)
	if o.WithLineage {
		for _, f := range lineageFields() {
			w.places, w.fields = append(w.places, len(w.fields)), append(w.fields, f)
		}
	}
	if err := checkFields(w.fields, true); err != nil {
		return nil, err
	}
	// Like Iceberg's own writers, spell names so that Avro accepts them: some readers rely on it.
	safe, err := iceberg.SanitizeColumnNames(iceberg.NewSchema(0, w.fields...))
	if err != nil {
		return nil, err
	}
	w.stored = safe.Fields()
	return w, nil
}

// partitionValues has an entry for every field of the spec, nil where given has none.
func (w *writer) partitionValues(given map[int]any) map[int]any {
	values := map[int]any{}
	for _, f := range w.spec.Fields() {
		values[f.FieldID] = given[f.FieldID]
	}
	return values
}

// deal splits row groups into consecutive runs of about equal size, as near to target as a whole number of runs allows.
func deal(groups []rowGroup, target int64) (runs [][]rowGroup) {
	var total, done float64
	for _, g := range groups {
		total += float64(g.bytes)
	}
	size, last := total/max(1, math.Round(total/float64(target))), -1
	for _, g := range groups {
		// A row group goes to the run that holds its middle.
		if run := int((done + float64(g.bytes)/2) / max(size, 1)); run != last {
			runs, last = append(runs, nil), run
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], g)
		done += float64(g.bytes)
	}
	return runs
}

// publish writes all the files, or leaves none.
func (w *writer) publish(ctx context.Context, partitions []*partition) ([]iceberg.DataFile, error) {
	var plans []partition
	var paths []string
	batch := uuid.NewString()
	for _, p := range partitions {
		folder := w.table.PartitionPathOf(w.spec, p.values)
		for _, run := range deal(p.groups, w.FileSize) {
			paths = append(paths, w.table.NewDataPath(folder, fmt.Sprintf("%s%s-%05d.parquet", w.Prefix, batch, len(plans))))
			plans = append(plans, partition{values: p.values, shape: p.shape, groups: run})
		}
	}
	files, started := make([]iceberg.DataFile, len(plans)), make([]string, len(plans))
	err := inParallel(ctx, len(plans), uploads, func(ctx context.Context, i int) (err error) {
		started[i] = paths[i] // a write that reports failure may still have happened
		reported := 0
		err = outage.Outlast(ctx, func() (err error) {
			files[i], err = w.publishFile(ctx, paths[i], plans[i], &reported)
			return err
		})
		return inFile(paths[i], err)
	})
	if err != nil {
		return nil, errors.Join(err, discard(ctx, w.table, slices.DeleteFunc(started, func(path string) bool { return path == "" })))
	}
	return files, nil
}

// publishFile gives the same bytes each time. reported counts the row groups that Progress has been told of.
func (w *writer) publishFile(ctx context.Context, path string, p partition, reported *int) (iceberg.DataFile, error) {
	out, err := w.table.Store.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	file := pq.NewWriter(out, p.shape, bloomFilters(w.table.Metadata.Properties(), w.table.Metadata.CurrentSchema(), w.Bloom))
	file.Mover = w.mover
	file.Place(w.places)
	for i, g := range p.groups {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := file.Append(g.run...); err != nil {
			return nil, err
		}
		if w.Progress != nil && i == *reported {
			w.Progress(countRows(g.run))
			*reported++
		}
	}
	summary, err := file.Close()
	if err != nil {
		return nil, err
	}
	entry, err := w.entry(path, p.values, p.shape, summary)
	if err != nil {
		return nil, err
	}
	return entry, out.Close()
}

func errRequired(f iceberg.NestedField) error {
	return fmt.Errorf("column %q is required, but a row has null in it", f.Name)
}

// entry describes a file for a manifest.
func (w *writer) entry(path string, partition map[int]any, shape *pq.Shape, s pq.Summary) (iceberg.DataFile, error) {
	sizes, values, nulls, nans := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int]int64{}
	lowers, uppers := map[int][]byte{}, map[int][]byte{}
	for i, mode := range metricsModes(w.table, shape.Columns, w.SortColumns) {
		f, stats := shape.Columns[i].Field, s.Columns[i]
		if f.Required && stats.Nulls > 0 && slices.ContainsFunc(w.fields, func(top iceberg.NestedField) bool { return top.ID == f.ID }) {
			return nil, errRequired(f)
		}
		sizes[f.ID] = stats.Bytes
		if !mode.counts || shape.Columns[i].Repeated {
			continue
		}
		values[f.ID], nulls[f.ID] = stats.Values, stats.Nulls
		if predicate.IsFloat(f.Type) {
			nans[f.ID] = stats.NaNs
		}
		if lower, upper := stats.Bounds(f.Type, mode.length); mode.bounds && lower != nil {
			if lowers[f.ID] = lower; upper != nil {
				uppers[f.ID] = upper
			}
		}
	}
	b, err := iceberg.NewDataFileBuilder(w.spec, iceberg.EntryContentData, path, iceberg.ParquetFile, partition, nil, nil, s.Rows, s.Size)
	if err != nil {
		return nil, err
	}
	return b.ColumnSizes(sizes).ValueCounts(values).NullValueCounts(nulls).NaNValueCounts(nans).
		LowerBoundValues(lowers).UpperBoundValues(uppers).SplitOffsets(s.Splits).SortOrderID(w.SortOrderID).Build(), nil
}

// Discard deletes files that Write made, even after ctx is cancelled. No commit may ever have held them, or
// still be able to: after lake.ErrUnknownOutcome, leave them.
func Discard(ctx context.Context, t *lake.Table, files []iceberg.DataFile) error {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.FilePath()
	}
	return discard(ctx, t, paths)
}

var errLeftBehind = errors.New("some of the new files are left as orphans")

func discard(ctx context.Context, t *lake.Table, paths []string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), discardTimeout)
	defer cancel()
	if err := bulk.Delete(ctx, t.Store, paths); err != nil {
		return fmt.Errorf("%w: %w", errLeftBehind, err)
	}
	return nil
}
