package survey

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// How a column compresses is found by writing some rows to scratch, as the rewrite would. They are of one partition,
// since values that differ only between partitions cost nothing in a file.

const (
	trialRows  = 40_000
	trialBytes = 64 << 20 // read for the shuffled trial
	// trialRowGroup is the least size that the shuffled trial writes, unless only smaller ones are asked for.
	trialRowGroup = 2 << 20
	// layoutTrialBytes is how much is written in a chosen layout, and maxPlainBytes what any trial holds uncompressed.
	layoutTrialBytes = 40 << 20
	maxPlainBytes    = 96 << 20
	// maxTrialWidth is the bytes a row from which a column is left out of trials, and taken to stay as large as it is.
	// DuckDB decodes 2,048 values at once, however few are wanted; and a long value compresses alike in any order.
	maxTrialWidth = 2 << 10
)

// trialColumns is the top-level columns that a trial writes.
type trialColumns struct {
	fields        []iceberg.NestedField
	names         []string
	stored, plain float64 // their bytes for each row
}

func (s *Survey) trialColumns() (c trialColumns) {
	for _, f := range s.Table.Schema.Fields() {
		if s.plainWidths[f.ID] > maxTrialWidth {
			continue
		}
		c.fields, c.names, c.plain = append(c.fields, f), append(c.names, f.Name), c.plain+s.plainWidths[f.ID]
		for _, column := range s.Table.Columns {
			if column.ID == f.ID {
				c.stored += column.Now.Width
			}
		}
	}
	c.stored, c.plain = max(c.stored, 0.01), max(c.plain, 1)
	return c
}

// tryShuffled finds how the rewrite would store each column in a random order.
func (s *Survey) tryShuffled(ctx context.Context, sess *duck.Session, w *recommend.Workload, rowGroup int64) error {
	columns := s.trialColumns()
	if len(columns.fields) == 0 {
		return nil
	}
	count := min(trialRows, trialBytes/4/columns.stored+1, maxPlainBytes/columns.plain+1)
	rel, err := rows.Sample(ctx, sess, w.Table, filesOf(w, []*partition{s.largest}),
		rows.SampleOptions{Columns: columns.names, Bytes: trialBytes, Rows: int64(count)})
	if err != nil {
		return skipIfTooLarge(err)
	}
	defer rel.Close()
	encodings, err := s.write(ctx, sess, w.Table, columns, "SELECT * FROM ("+rel.SQL+") s ORDER BY hash(s)", rows.WriteOptions{RowGroupSize: rowGroup})
	for i, e := range encodings {
		if e.Width > 0 {
			s.Table.Columns[i].Shuffled = e
		}
	}
	return skipIfTooLarge(err)
}

// skipIfTooLarge lets the survey do without a trial that its memory cannot hold. A footer does not show that a few
// long values fill a column, when they are stored once in a dictionary.
func skipIfTooLarge(err error) error {
	if duck.OutOfMemory(err) {
		return nil
	}
	return err
}

// Try writes a part of the surveyed table in the layout l. It returns nil if that cannot be done within the bounds.
// A rewrite leaves rows that tie in their present order, which is by the columns in present.
func (s *Survey) Try(ctx context.Context, sess *duck.Session, w *recommend.Workload, l layout.Layout, present []string) (*sim.Trial, error) {
	columns := s.trialColumns()
	schema := iceberg.NewSchema(0, columns.fields...)
	if _, lacking := l.Bind(schema); lacking != nil || len(columns.fields) == 0 {
		return nil, nil //nolint:nilerr // a column of the layout is too wide for a trial
	}
	count := min(layoutTrialBytes/columns.stored, maxPlainBytes/columns.plain)
	// More rows are allowed than the bytes hold, so that none is dropped from between its neighbours.
	rel, err := rows.Sample(ctx, sess, w.Table, filesOf(w, []*partition{s.largest}),
		rows.SampleOptions{Columns: columns.names, Bytes: int64(count * columns.stored), Rows: int64(2 * count)})
	if err != nil {
		return nil, skipIfTooLarge(err)
	}
	defer rel.Close()
	if rel.Rows == 0 {
		return nil, nil
	}
	from := fmt.Sprintf("(%s USING SAMPLE %d (reservoir, 1))", rel.SQL, minSampleRows)
	keys, err := l.FitSQL(ctx, sess, schema, from, s.largest.bytes/float64(l.RowGroupSize))
	if err != nil {
		return nil, skipIfTooLarge(err)
	}
	o := rows.WriteOptions{OrderBy: keys.Terms(layout.DuckDB), RowGroupSize: l.RowGroupSize}
	for _, name := range present {
		if slices.Contains(columns.names, name) {
			o.OrderBy = append(o.OrderBy, sqlquote.Ident(name))
		}
	}
	whole := float64(rel.Rows) > 0.8*s.largest.rows
	if whole { // with fewer rows, a tree's leaves would be far smaller than its real row groups
		o.Cut = keys.Cut(layout.DuckDB)
	}
	encodings, err := s.write(ctx, sess, w.Table, columns, rel.SQL, o)
	if err != nil || encodings == nil {
		return nil, skipIfTooLarge(err)
	}
	return &sim.Trial{Encodings: encodings, Whole: whole}, nil
}

// write stores a query's rows in scratch, and returns how each of the table's columns came out: zero if it was not written.
func (s *Survey) write(ctx context.Context, sess *duck.Session, t *lake.Table, columns trialColumns, query string, o rows.WriteOptions) ([]sim.Encoding, error) {
	dir, err := sess.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	trial, err := scratchTable(t, iceberg.NewSchema(0, columns.fields...), dir)
	if err != nil {
		return nil, err
	}
	o.FileSize, o.RowBytes = 1<<40, s.Table.RowBytes
	written, err := rows.Write(ctx, sess, trial, query, o)
	if err != nil || len(written) == 0 {
		return nil, err
	}
	f, err := readFooter(ctx, trial, lake.File{DataFile: written[0]}, nil)
	if err != nil {
		return nil, err
	}
	parts, encodings := partsOf(trial.Metadata.CurrentSchema()), make([]sim.Encoding, len(s.Table.Columns))
	for i, e := range encodingsOf([]footer{f}, len(parts)) {
		encodings[slices.IndexFunc(s.Table.Columns, func(c sim.Column) bool { return c.Name == parts[i].Name })] = e
	}
	return encodings, nil
}

// scratchTable is an unpartitioned table in dir, known to no catalog, with t's Parquet settings.
func scratchTable(t *lake.Table, schema *iceberg.Schema, dir string) (*lake.Table, error) {
	properties := iceberg.Properties{"format-version": fmt.Sprint(t.Metadata.Version())}
	for key, value := range t.Metadata.Properties() {
		if strings.HasPrefix(key, "write.parquet.") {
			properties[key] = value
		}
	}
	meta, err := table.NewMetadata(schema, iceberg.UnpartitionedSpec, table.UnsortedSortOrder, dir, properties)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.Name, err)
	}
	return &lake.Table{Name: t.Name, State: lake.State{Metadata: meta, Store: storage.Local{}}}, nil
}
