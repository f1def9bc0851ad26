package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/arrival"
	"github.com/sastrugi/sastrugi/internal/lake/rowsum"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// A curve's ranks are fitted on a sample of this size.
const (
	fitRows  = 30_000
	fitBytes = 32 << 20
)

// runMemory is the memory that DuckDB's merge is given for each memory's worth of stored rows that it has spilled.
const runMemory = 24 << 20

// part is the files that are rewritten together: one partition of the current spec, or all those of older specs.
type part struct {
	data      []lake.File
	partition map[int]any // nil for older specs, whose rows must be partitioned anew
}

// split puts each part's files in order of arrival, so that a plain merge keeps whatever clustering time gave them.
func split(data []lake.File, currentSpec int) (parts []part) {
	data = slices.SortedStableFunc(slices.Values(data), arrival.Compare)
	index := map[string]int{}
	for _, f := range data {
		key, p := "", part{}
		if int(f.SpecID()) == currentSpec {
			key, p.partition = lake.PartitionKey(f), map[int]any{}
			maps.Copy(p.partition, f.Partition())
		}
		if _, ok := index[key]; !ok {
			index[key], parts = len(parts), append(parts, p)
		}
		parts[index[key]].data = append(parts[index[key]].data, f)
	}
	return parts
}

func (j *job) rewrite(ctx context.Context) error { return j.eachPart(ctx, j.writePart) }

// partWriter writes a part's rows. It may return files with an error. Without one, the caller must call the inputSum.
type partWriter func(context.Context, part, rows.WriteOptions) ([]iceberg.DataFile, inputSum, error)

// inputSum waits for the Sum that a part's new files must have. It may be called more than once.
type inputSum func() (rowsum.Sum, error)

func known(sum rowsum.Sum) inputSum { return func() (rowsum.Sum, error) { return sum, nil } }

// eachPart writes and verifies one part after the other.
func (j *job) eachPart(ctx context.Context, write partWriter) error {
	l, err := j.layout()
	if err != nil {
		return err
	}
	for _, p := range split(j.Data, j.table.Metadata.DefaultPartitionSpec()) {
		j.meter.enter(Rewriting)
		o := j.options(l, p)
		if err := j.order(ctx, l, p, &o); err != nil {
			return err
		}
		written, want, err := write(ctx, p, o)
		j.written = append(j.written, written...)
		if err != nil {
			return err
		}
		if err := j.verify(ctx, written, want); err != nil {
			return err
		}
		j.meter.finish(p.data)
	}
	return nil
}

func (j *job) writePart(ctx context.Context, p part, o rows.WriteOptions) (written []iceberg.DataFile, want inputSum, err error) {
	input, err := rows.Read(ctx, j.Session, j.table, j.files, p.data, rows.ReadOptions{WithLineage: o.WithLineage})
	if err != nil {
		return nil, nil, err
	}
	o.Progress = func(rows int64) { j.meter.current.Add(rows) }
	var taken inputSum
	if j.Keep == "" {
		written, taken, err = j.move(ctx, input, o)
	} else {
		input.SQL, input.Exact = "SELECT * FROM ("+input.SQL+") WHERE "+j.Keep, false
	}
	if j.Keep != "" || errors.Is(err, rows.ErrNeedsWrite) {
		j.meter.current.Store(0)
		var sum rowsum.Sum
		written, sum, err = j.encode(ctx, input, o)
		taken = known(sum)
		input.Close() // its scratch disk is free for the reading back
	}
	if err != nil {
		input.Close()
		return written, nil, err
	}
	return written, sync.OnceValues(func() (rowsum.Sum, error) {
		defer input.Close()
		sum, err := taken()
		// Metadata gives a count that owes nothing to DuckDB.
		if err == nil && (sum.Rows > input.Rows || input.Exact && sum.Rows != input.Rows) {
			err = fmt.Errorf("%w: %d rows were read, where the manifests and position deletes leave %d", ErrMismatch, sum.Rows, input.Rows)
		}
		return sum, err
	}), nil
}

// move begins the input's Sum as the files start for the store, if it may use all cores. The Sum then fills those that
// the writing and the reading back leave idle. Equality deletes are a join, though, which may need all the memory.
func (j *job) move(ctx context.Context, input rows.Relation, o rows.WriteOptions) ([]iceberg.DataFile, inputSum, error) {
	if j.Session.Threads() < runtime.GOMAXPROCS(0) || !input.Exact {
		written, err := rows.Move(ctx, j.Session, j.table, input, o)
		if err != nil {
			return nil, nil, err
		}
		sum, err := j.sum(ctx, input)
		return written, known(sum), err
	}
	summing, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	var sum rowsum.Sum
	var sumErr error
	take := func() (err error) {
		sum, err = rowsum.Of(summing, j.Session, j.table, input.SQL)
		return err
	}
	begin, report := sync.OnceFunc(func() { running.Go(func() { sumErr = take() }) }), o.Progress
	o.Progress = func(rows int64) {
		begin()
		report(rows)
	}
	written, err := rows.Move(ctx, j.Session, j.table, input, o)
	if err != nil {
		stop()
		running.Wait()
		return nil, nil, err
	}
	begin()
	return written, func() (rowsum.Sum, error) {
		defer stop()
		running.Wait()
		err := j.retryFrugally(ctx, sumErr, take)
		return sum, err
	}, nil
}

// encode has DuckDB decode, sort and encode whole rows.
func (j *job) encode(ctx context.Context, input rows.Relation, o rows.WriteOptions) (written []iceberg.DataFile, want rowsum.Sum, err error) {
	memory := float64(j.Session.Memory())
	if o.Ranges = int(math.Ceil(o.RowBytes * float64(input.Rows) * runMemory / memory / memory)); o.Ranges <= 1 || len(o.OrderBy) == 0 {
		tap, once := rowsum.NewTap(j.Session, j.table, input.SQL, o.Progress), o
		defer tap.Close()
		once.Progress = nil
		written, err = rows.Write(ctx, j.Session, j.table, tap.SQL, once)
		if !duck.OutOfMemory(err) || len(o.OrderBy) == 0 {
			return written, tap.Sum(), err
		}
		j.meter.current.Store(0)
		o.Ranges = 4
	}
	if written, err = rows.Write(ctx, j.Session, j.table, input.SQL, o); err == nil {
		want, err = j.sum(ctx, input)
	}
	return written, want, err
}

func (j *job) adopt(ctx context.Context, paths []string) error {
	parts := split(j.Data, j.table.Metadata.DefaultPartitionSpec())
	if len(parts) != 1 || parts[0].partition == nil {
		return errors.New("another engine's files can replace only one partition of the current spec")
	}
	l, err := j.layout()
	if err != nil {
		return err
	}
	o := j.options(l, parts[0])
	o.SortOrderID = 0 // the checksum cannot show that the engine kept the order
	j.meter.enter(Rewriting)
	if j.written, err = rows.Import(ctx, j.table, paths, o); err != nil {
		return err
	}
	want, err := rowsum.Live(ctx, j.Session, j.table, j.files, j.Data)
	if err != nil {
		return err
	}
	j.meter.finish(j.Data)
	return j.verify(ctx, j.written, known(want))
}

// layout returns the group's layout, bound to the current schema, with the table's sort order if it has no order of its own.
func (j *job) layout() (l layout.Layout, err error) {
	if j.Layout != nil {
		l = *j.Layout
	}
	schema := j.table.Metadata.CurrentSchema()
	if l.Kind == "" {
		// An order that has no layout form is not kept, and the files then do not claim it.
		if declared, err := layout.FromSortOrder(schema, j.table.Metadata.SortOrder()); err == nil {
			l.Kind, l.Columns = declared.Kind, declared.Columns
		}
	}
	return l.Bind(schema)
}

func (j *job) options(l layout.Layout, p part) rows.WriteOptions {
	o := rows.WriteOptions{
		FileSize: cmp.Or(j.FileSize, l.FileSize), RowGroupSize: cmp.Or(j.RowGroupSize, l.RowGroupSize), RowBytes: rowBytes(p.data),
		Bloom: l.Bloom, ColumnOrder: l.ColumnOrder, SortColumns: l.ColumnNames(), SortOrderID: sortOrderID(j.table, l),
		WithLineage: rowsum.HasLineage(j.table), Partition: p.partition,
	}
	if j.Tag != "" {
		o.Prefix = j.Tag + "-"
	}
	return o
}

// Keys returns the order that Run would give to a group of one partition, for another engine to write. It is nil if there is none.
func (e Executor) Keys(ctx context.Context, t *lake.Table, g Group) (keys *layout.Keys, err error) {
	j := &job{Executor: e, Group: g, table: t}
	l, err := j.layout()
	if err != nil || l.Kind == "" {
		return nil, err
	}
	err = j.withSession(ctx, func() (err error) {
		p := part{data: g.Data}
		keys, err = j.fit(ctx, l, p, j.options(l, p))
		return err
	})
	return keys, err
}

func (j *job) order(ctx context.Context, l layout.Layout, p part, o *rows.WriteOptions) error {
	if l.Kind == "" {
		return nil
	}
	keys, err := j.fit(ctx, l, p, *o)
	if err == nil {
		// A curve through a single point names no column, and DuckDB's COPY refuses to order by a constant.
		isConstant := func(term string) bool { return !strings.Contains(term, `"`) }
		o.OrderBy, o.Cut = slices.DeleteFunc(keys.Terms(layout.DuckDB), isConstant), keys.Cut(layout.DuckDB)
	}
	return err
}

// fit fits the layout to a part's rows.
func (j *job) fit(ctx context.Context, l layout.Layout, p part, o rows.WriteOptions) (*layout.Keys, error) {
	schema, from := j.table.Metadata.CurrentSchema(), ""
	if l.NeedsSample() {
		used, err := schema.Select(true, l.ColumnNames()...)
		if err != nil {
			return nil, err
		}
		var columns []string
		for _, f := range used.Fields() {
			columns = append(columns, f.Name)
		}
		sample, err := rows.Sample(ctx, j.Session, j.table, &lake.Files{Data: p.data}, rows.SampleOptions{Columns: columns, Rows: fitRows, Bytes: fitBytes})
		if err != nil {
			return nil, err
		}
		defer sample.Close()
		from = "(" + sample.SQL + ")"
	}
	_, rowGroup := rows.Sizes(j.table, o.FileSize, o.RowGroupSize)
	return l.FitSQL(ctx, j.Session, schema, from, o.RowBytes*float64(countRows(p.data))/float64(rowGroup))
}

func countRows[F iceberg.DataFile](data []F) (n int64) {
	for _, f := range data {
		n += f.Count()
	}
	return n
}

// rowBytes is the mean stored size of a row, without the footers that weigh so much in small files.
func rowBytes(data []lake.File) float64 {
	var total int64
	for _, f := range data {
		var size int64
		for _, column := range f.ColumnSizes() {
			size += column
		}
		if size < f.FileSizeBytes()/4 { // the manifest leaves columns out
			size = f.FileSizeBytes()
		}
		total += size
	}
	return float64(total) / float64(max(1, countRows(data)))
}

// sortOrderID returns the table's sort order that the layout gives exactly, or 0. Engines trust it and skip their own sort.
func sortOrderID(t *lake.Table, l layout.Layout) int {
	schema := t.Metadata.CurrentSchema()
	for _, c := range l.Columns {
		switch typ, _ := schema.FindTypeByID(c.ID); typ.(type) {
		case iceberg.UUIDType, iceberg.Float32Type, iceberg.Float64Type: // Java orders UUIDs and the two zeros differently
			return 0
		}
	}
	for _, declared := range t.Metadata.SortOrders() {
		if ours, err := l.SortOrder(schema, declared.OrderID()); err == nil && ours.Equals(declared) {
			return declared.OrderID()
		}
	}
	return 0
}
