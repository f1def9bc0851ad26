package rehearse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/arrival"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// fitRows is how many rows a layout's ranks are fitted to.
const fitRows = 50_000

// Part is the files of a table that a rehearsal works on.
type Part struct {
	Table      *lake.Table
	Files      *lake.Files // the part's data files, and all the table's deletes
	Partitions [][]lake.File
	Bytes      int64
	// Thinned says that not even one partition fitted, so that the part is some of its files.
	Thinned bool
}

// Pick takes the partitions that where selects and most of the filters reach, up to so many bytes.
// The part is empty if no file is small enough.
func Pick(t *lake.Table, files *lake.Files, where predicate.Expr, filters []predicate.Expr, maxBytes int64) *Part {
	schema, specs := t.Metadata.CurrentSchema(), t.Specs()
	selected, byKey := predicate.Bind(where, schema), map[string][]lake.File{}
	for _, f := range files.Data {
		if key := lake.PartitionKey(f); selected.MayMatchFile(specs[f.SpecID()], f) {
			byKey[key] = append(byKey[key], f)
		}
	}
	reach := map[string]int{}
	for _, e := range filters {
		filter := predicate.Bind(e, schema)
		for key, partition := range byKey {
			if slices.ContainsFunc(partition, func(f lake.File) bool { return filter.MayMatchFile(specs[f.SpecID()], f) }) {
				reach[key]++
			}
		}
	}
	keys := slices.SortedFunc(maps.Keys(byKey), func(a, b string) int { return cmp.Or(reach[b]-reach[a], cmp.Compare(b, a)) })
	p := &Part{Table: t, Files: &lake.Files{Deletes: files.Deletes}}
	for i, key := range keys {
		partition := byKey[key]
		if size := sizeOf(partition); i == 0 && size > maxBytes {
			p.Thinned = true
			p.add(thin(partition, size, maxBytes))
			break
		} else if p.Bytes+size <= maxBytes {
			p.add(partition)
		}
	}
	return p
}

func (p *Part) add(partition []lake.File) {
	if len(partition) > 0 {
		p.Partitions, p.Files.Data, p.Bytes = append(p.Partitions, partition), append(p.Files.Data, partition...), p.Bytes+sizeOf(partition)
	}
}

func sizeOf(files []lake.File) (bytes int64) {
	for _, f := range files {
		bytes += f.FileSizeBytes()
	}
	return bytes
}

// thin keeps files at even steps through a partition of so many bytes.
func thin(files []lake.File, size, maxBytes int64) (kept []lake.File) {
	var seen, taken int64
	for _, f := range files {
		seen += f.FileSizeBytes()
		if float64(taken+f.FileSizeBytes()) <= float64(maxBytes)*float64(seen)/float64(size) {
			kept, taken = append(kept, f), taken+f.FileSizeBytes()
		}
	}
	return kept
}

// Copy puts the part's rows into files of the scratch table, as they lie now, and commits nothing. A file is copied byte
// for byte, unless it has deleted rows, an earlier spec or perhaps no field ids. Then its live rows are written again,
// in the same order and in row groups as large; rewritten counts those files.
func (p *Part) Copy(ctx context.Context, sess *duck.Session, scratch *lake.Table) (files []iceberg.DataFile, rewritten int, err error) {
	alike, spec := p.isAlike(scratch), p.Table.Metadata.PartitionSpec()
	for _, f := range p.Files.Data {
		if alike && int(f.SpecID()) == spec.ID() && len(p.Files.DeletesFor(f)) == 0 {
			copied, err := p.copyFile(ctx, f, scratch)
			if err != nil {
				return nil, 0, err
			}
			files = append(files, copied)
			continue
		}
		rel, err := rows.Read(ctx, sess, p.Table, p.Files, []lake.File{f}, rows.ReadOptions{})
		if err != nil {
			return nil, 0, err
		}
		written, err := rows.Write(ctx, sess, scratch, rel.SQL, rows.WriteOptions{FileSize: 4 * f.FileSizeBytes(),
			RowGroupSize: f.FileSizeBytes() / int64(max(len(f.SplitOffsets()), 1)), RowBytes: rowBytes([]lake.File{f})})
		if err := cmp.Or(err, rel.Close()); err != nil {
			return nil, 0, err
		}
		files, rewritten = append(files, written...), rewritten+1
	}
	return files, rewritten, nil
}

// isAlike reports whether the table's files would read the same in the scratch table.
func (p *Part) isAlike(scratch *lake.Table) bool {
	return p.Table.Metadata.CurrentSchema().Equals(scratch.Metadata.CurrentSchema()) && p.Table.Property("schema.name-mapping.default") == ""
}

// partitionIn returns the partition of a file of the current spec, by the field ids of the scratch table's.
func (p *Part) partitionIn(scratch *lake.Table, f lake.File) map[int]any {
	from, to, values := p.Table.Metadata.PartitionSpec(), scratch.Metadata.PartitionSpec(), map[int]any{}
	for i := range min(from.NumFields(), to.NumFields()) {
		values[to.Field(i).FieldID] = f.Partition()[from.Field(i).FieldID]
	}
	return values
}

func rowBytes(files []lake.File) float64 {
	var count int64
	for _, f := range files {
		count += f.Count()
	}
	return float64(sizeOf(files)) / float64(max(count, 1))
}

func (p *Part) copyFile(ctx context.Context, f lake.File, scratch *lake.Table) (iceberg.DataFile, error) {
	in, err := p.Table.Store.Open(ctx, f.FilePath())
	if err != nil {
		return nil, err
	}
	defer in.Close()
	path := scratch.NewDataPath("", uuid.NewString()+".parquet")
	out, err := scratch.Store.Create(ctx, path)
	if err != nil {
		return nil, err
	}
	defer out.Abort()
	if _, err := io.Copy(out, in); err != nil {
		return nil, err
	}
	if err := out.Close(); err != nil {
		return nil, err
	}
	b, err := iceberg.NewDataFileBuilder(scratch.Metadata.PartitionSpec(), iceberg.EntryContentData, path, f.FileFormat(),
		p.partitionIn(scratch, f), nil, nil, f.Count(), f.FileSizeBytes())
	if err != nil {
		return nil, err
	}
	if offsets := f.SplitOffsets(); len(offsets) > 0 {
		b.SplitOffsets(offsets)
	}
	return b.ColumnSizes(f.ColumnSizes()).ValueCounts(f.ValueCounts()).NullValueCounts(f.NullValueCounts()).NaNValueCounts(f.NaNValueCounts()).
		LowerBoundValues(f.LowerBoundValues()).UpperBoundValues(f.UpperBoundValues()).Build(), nil
}

// LayOut writes the part's rows as files of the scratch table in the layout l, as a rewrite would, and commits nothing.
// It fails unless the files hold the same rows.
func (p *Part) LayOut(ctx context.Context, sess *duck.Session, l layout.Layout, scratch *lake.Table) (files []iceberg.DataFile, err error) {
	for _, partition := range p.Partitions {
		written, err := p.layOut(ctx, sess, l, partition, scratch)
		if err != nil {
			return nil, err
		}
		files = append(files, written...)
	}
	return files, nil
}

func (p *Part) layOut(ctx context.Context, sess *duck.Session, l layout.Layout, partition []lake.File, scratch *lake.Table) ([]iceberg.DataFile, error) {
	partition = slices.SortedFunc(slices.Values(partition), arrival.Compare)
	rel, err := rows.Read(ctx, sess, p.Table, p.Files, partition, rows.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer rel.Close()
	schema := p.Table.Metadata.CurrentSchema()
	o := rows.WriteOptions{SortColumns: l.ColumnNames(), Bloom: l.Bloom, RowBytes: rowBytes(partition)}
	o.FileSize, o.RowGroupSize = rows.Sizes(p.Table, l.FileSize, l.RowGroupSize)
	sample := fmt.Sprintf("(SELECT * FROM (%s) USING SAMPLE %d (reservoir, 1))", rel.SQL, fitRows)
	keys, err := l.FitSQL(ctx, sess, schema, sample, float64(sizeOf(partition))/float64(o.RowGroupSize))
	if err != nil {
		return nil, err
	}
	o.OrderBy, o.Cut = keys.Terms(layout.DuckDB), keys.Cut(layout.DuckDB)
	for _, id := range l.ColumnOrder {
		name, _ := schema.FindColumnName(id)
		if f, found := scratch.Metadata.CurrentSchema().FindFieldByName(name); found {
			o.ColumnOrder = append(o.ColumnOrder, f.ID)
		}
	}
	if p.isAlike(scratch) && int(partition[0].SpecID()) == p.Table.Metadata.DefaultPartitionSpec() {
		o.Partition = p.partitionIn(scratch, partition[0])
	}
	// The two writers differ in the order of rows that tie, and so in how well columns compress.
	written, err := rows.Move(ctx, sess, scratch, rel, o)
	if errors.Is(err, rows.ErrNeedsWrite) {
		written, err = rows.Write(ctx, sess, scratch, rel.SQL, o)
	}
	if err != nil {
		return nil, err
	}
	made := AsFiles(written)
	back, err := rows.Read(ctx, sess, scratch, made, made.Data, rows.ReadOptions{})
	if err != nil {
		return nil, err
	}
	defer back.Close()
	const sum = "(SELECT (count(*), coalesce(sum(hash(r)), 0)) FROM (%s) r)"
	var same bool
	if err := sess.QueryRow(ctx, fmt.Sprintf("SELECT "+sum+" = "+sum, rel.SQL, back.SQL)).Scan(&same); err != nil {
		return nil, err
	}
	if !same {
		return nil, fmt.Errorf("the copy of %s in the new layout does not hold the same rows", p.Table.Name)
	}
	return written, nil
}

// AsFiles returns files that were just written as the files of a table.
func AsFiles(written []iceberg.DataFile) *lake.Files {
	files := &lake.Files{}
	for _, f := range written {
		files.Data = append(files.Data, lake.File{DataFile: f})
	}
	return files
}
