// Package survey reads what the simulation needs to know of a table: a sample of its rows, the bounds of its files and
// row groups, how its columns compress, and the keys that joins bring to it. It reads a bounded amount, whatever
// the table's size, and writes only to scratch.
package survey

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// Bounds on what a survey reads.
const (
	maxColumns     = 20 // filtered columns that are sampled
	sampleBytes    = 256 << 20
	glanceRows     = 1000
	minSampleRows  = 20_000
	maxSampleRows  = 120_000
	maxPlainSample = 64 << 20 // of the sampled rows, uncompressed
	rowsPerGroup   = 160      // sampled rows wanted for each simulated row group
)

// Options steer a survey.
type Options struct {
	// RowGroup is the smallest row-group size that will be simulated, and LargestRowGroup the largest.
	RowGroup, LargestRowGroup int64
	// Columns are sampled even if no query filters them.
	Columns []string
	// Since is when the files took their present shape. Bytes reported before then describe other files.
	Since time.Time
	// Joins has the filters of dimension tables counted against this one. Top has Top-N queries counted as filters.
	Joins, Top bool
	// PresentOnly leaves out what only the simulation of other layouts needs.
	PresentOnly bool
	// Glance has only glanceRows sampled, which show what the columns' values are like.
	Glance bool
	// Release is that of the user's Trino, or zero if it is not known.
	Release int
	// Protects, unless nil, reports whether a scan is of somebody whose queries must not get worse.
	Protects func(recommend.Scan) bool
}

// Survey is a table and its queries, ready for the simulation.
type Survey struct {
	Table   sim.Table
	Queries []sim.Query // one for each scan of the workload, in the same order
	// Moving names the columns that a window which moves with the clock falls on, directly or through a join.
	Moving []string
	// Joined is the share of the scans that a dynamic filter narrows.
	Joined float64
	// Partitions counts the table's partitions, and MedianPartition is the bytes of the middle one.
	Partitions      int
	MedianPartition int64
	// Hot selects the partitions worth rewriting, and HotBytes is their size.
	Hot      predicate.Expr
	HotBytes int64

	all         []*partition
	largest     *partition      // of those that are simulated
	plainWidths map[int]float64 // the uncompressed bytes a row of each top-level column, by field id
}

// Standing is how large, how busy and how old a partition is.
type Standing struct {
	Bytes float64
	Load  float64 // its bytes times the scans that reach it in a day
	// Written is when the file with its middle byte, by age, was committed. It is zero if that snapshot has expired.
	Written time.Time
}

// Take surveys a table. It returns nil if no query filters any of its columns, and none was asked for.
func Take(ctx context.Context, sess *duck.Session, l *lake.Lake, w *recommend.Workload, o Options) (*Survey, error) {
	s := &Survey{}
	scans := slices.Clone(w.Scans)
	s.Queries = queriesOf(scans, o)
	specs := specsInUse(w)
	for i, scan := range scans {
		s.Queries[i].Settled = settledColumns(w.Table, specs, scan.Filter)
	}
	s.Moving = moveWindows(scans, s.Queries)
	if o.Joins {
		var err error
		if s.Joined, err = addJoinFilters(ctx, sess, l, scans, s.Queries, o.Release); err != nil {
			return nil, err
		}
	}
	schema := w.Table.Metadata.CurrentSchema()
	fields := pickFields(schema, s.Queries, o.Columns)
	if len(fields) == 0 {
		return nil, nil
	}
	all := partitionsOf(w.Files.Data)
	reach := reachOf(w.Table, all, s.Queries)
	s.describe(w.Table, all)
	fields = withLeadingColumn(fields, schema, w.Files.Data)
	chosen := choose(all, o.RowGroup)
	s.Table.Schema, s.Table.Aligned = schema, aligned(w.Table, all, fields)
	s.scale(all, chosen, reach, startTimes(w.Table, all))

	if err := s.readPresent(ctx, w.Table, chosen, fields); err != nil {
		return nil, err
	}
	if err := s.sample(ctx, sess, w, chosen, fields, o); err != nil {
		return nil, err
	}
	if o.PresentOnly {
		return s, nil
	}
	s.largest = slices.MaxFunc(chosen, func(a, b *partition) int { return cmp.Compare(a.rows, b.rows) })
	return s, s.tryShuffled(ctx, sess, w, max(o.RowGroup, min(trialRowGroup, o.LargestRowGroup)))
}

func queriesOf(scans []recommend.Scan, o Options) []sim.Query {
	queries, protected := make([]sim.Query, len(scans)), map[string]bool{}
	for _, scan := range scans {
		if o.Protects != nil && o.Protects(scan) {
			protected[scan.Fingerprint] = true
		}
	}
	for i, scan := range scans {
		q := sim.Query{Shape: scan.Fingerprint + "/" + strings.Join(scan.Filter.Columns(), ","), Time: scan.Time,
			Weight: scan.PerDay, Filter: scan.Filter, Columns: scan.Columns, Protected: protected[scan.Fingerprint]}
		q.Tested = slices.DeleteFunc(testedColumns(scan.Filter), func(name string) bool { return slices.Contains(scan.Filter.Columns(), name) })
		if q.Columns == nil && scan.Bytes != nil {
			q.Columns = []string{} // a plan that lists no columns reads none; plain SQL may just not say
		}
		if scan.Bytes != nil && scan.Time.After(o.Since) {
			q.Reported = float64(*scan.Bytes)
		}
		if q.Stops = scan.Limit != nil && len(scan.OrderBy) == 0; scan.Limit != nil && !q.Stops && o.Top {
			q.Top, q.Descending, q.TopRows = scan.OrderBy[0].Column, scan.OrderBy[0].Descending, float64(*scan.Limit)
		}
		queries[i] = q
	}
	return queries
}

// pickFields returns the wanted columns, and those filtered most.
func pickFields(schema *iceberg.Schema, queries []sim.Query, wanted []string) []layout.Field {
	weights := map[string]float64{}
	for _, q := range queries {
		for _, name := range append(testedColumns(q.Filter), q.Top) {
			weights[name] += q.Weight * max(q.Reported, 1<<20)
		}
	}
	names := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	available := layout.Fields(schema)
	var fields []layout.Field
	for _, name := range slices.Concat(wanted, names) {
		i := slices.IndexFunc(available, func(f layout.Field) bool { return strings.EqualFold(f.Name, name) })
		if i >= 0 && len(fields) < maxColumns+len(wanted) {
			fields, available = append(fields, available[i]), slices.Delete(available, i, i+1)
		}
	}
	return fields
}

// withLeadingColumn adds the column that the files are now most nearly in the order of. No query may filter it,
// yet a revert needs it to put the order back.
func withLeadingColumn(fields []layout.Field, schema *iceberg.Schema, files []lake.File) []layout.Field {
	var sets [][]lake.File
	for i := 0; i < len(files); i += len(files)/64 + 1 {
		sets = append(sets, files[i:i+1])
	}
	available := layout.Fields(schema)
	shares := coverage(sets, available)
	i := slices.Index(shares, slices.Min(shares))
	if shares[i] > 0.25 || slices.ContainsFunc(fields, func(f layout.Field) bool { return f.ID == available[i].ID }) {
		return fields
	}
	return append(fields, available[i])
}

// topLevel returns the top-level columns that hold the fields, each once.
func topLevel(schema *iceberg.Schema, fields []layout.Field) []string {
	var names []string
	for _, f := range fields {
		if _, path, ok := predicate.FindColumn(schema, f.Name); ok && !slices.Contains(names, path[0]) {
			names = append(names, path[0])
		} else if !ok {
			names = append(names, f.Name)
		}
	}
	return names
}

func filesOf(w *recommend.Workload, parts []*partition) *lake.Files {
	files := &lake.Files{Deletes: w.Files.Deletes}
	for _, p := range parts {
		files.Data = append(files.Data, p.files...)
	}
	return files
}

// fileColumn numbers a sampled row's file, counting through the partitions.
const fileColumn = "sastrugi_file"

func (s *Survey) sample(ctx context.Context, sess *duck.Session, w *recommend.Workload, parts []*partition, fields []layout.Field, o Options) error {
	schema, files := s.Table.Schema, filesOf(w, parts)
	columns := topLevel(schema, fields)
	var bytes, count, width float64
	for _, p := range parts {
		bytes, count = bytes+p.bytes, count+p.rows
	}
	plainWidth := 1.0
	for _, f := range schema.Fields() {
		if !slices.Contains(columns, f.Name) {
			continue
		}
		plainWidth += s.plainWidths[f.ID]
		for _, c := range s.Table.Columns {
			if c.ID == f.ID {
				width += c.Now.Width
			}
		}
	}
	s.Table.RowBytes, s.Table.Heads = bytes/max(count, 1), width*count > sampleBytes
	wanted := min(max(int64(bytes)/o.RowGroup*rowsPerGroup, minSampleRows), maxSampleRows, int64(maxPlainSample/plainWidth)+1)
	if o.Glance {
		wanted = min(wanted, glanceRows)
	}
	rel, err := rows.Sample(ctx, sess, w.Table, files, rows.SampleOptions{Columns: columns, WithPath: true, Bytes: sampleBytes, Rows: wanted})
	if err != nil {
		return err
	}
	defer rel.Close()
	paths, err := pathTable(ctx, sess, files.Data)
	if err != nil {
		return err
	}

	names := []string{fileColumn}
	for _, f := range fields {
		names = append(names, f.Name)
	}
	extended := iceberg.NewSchema(0, append(schema.Fields(), iceberg.NestedField{ID: 1 << 30, Name: fileColumn, Type: iceberg.Int32Type{}})...)
	// The order makes the advice repeatable: a join gives none.
	from := fmt.Sprintf("(SELECT s.*, p.number AS %s FROM (%s) s JOIN %s p ON s.%s = p.path ORDER BY hash(s))", fileColumn, rel.SQL, paths, sqlquote.Ident(rows.PathColumn))
	sample, err := layout.ReadSample(ctx, sess, extended, names, from)
	if err != nil {
		return fmt.Errorf("%s: %w", w.Table.Name, err)
	}
	byFile := make([][]int32, len(files.Data))
	for row, code := range sample.Columns[0].Codes {
		number := int(sample.Columns[0].Values[code].Number)
		byFile[number] = append(byFile[number], int32(row))
	}
	for i, p := range parts {
		out := &s.Table.Partitions[i]
		for j := range out.Files {
			if len(out.Files) == len(p.files) { // or else each stands for several
				out.Files[j].Sample = byFile[j]
			}
		}
		out.Sample, byFile = slices.Concat(byFile[:len(p.files)]...), byFile[len(p.files):]
	}
	s.Table.Sample = &layout.Sample{Rows: sample.Rows, Columns: sample.Columns[1:]}
	return sess.Exec(ctx, "DROP TABLE "+paths)
}

// pathTable makes a table that numbers the files.
func pathTable(ctx context.Context, sess *duck.Session, files []lake.File) (string, error) {
	name := sess.NewName("paths")
	if err := sess.Exec(ctx, "CREATE TABLE "+name+" (path VARCHAR, number INTEGER)"); err != nil {
		return "", err
	}
	appender, err := sess.Appender(ctx, name)
	if err != nil {
		return "", err
	}
	defer appender.Close()
	for i, f := range files {
		if err := appender.AppendRow(f.FilePath(), int32(i)); err != nil {
			return "", err
		}
	}
	return name, appender.Close()
}
