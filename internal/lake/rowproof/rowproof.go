// Package rowproof reads data files back from a table's store, and proves that their manifest entries admit their
// rows. It works on any writer's files. The rules are those of package figures.
package rowproof

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/figures"
	"github.com/sastrugi/sastrugi/internal/lake/rowsum"
	"github.com/sastrugi/sastrugi/internal/outage"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// A batch is one query, whose files are on local disk together.
const (
	batchFiles = 16
	batchBytes = 2 << 30
	transfers  = 8
)

// Check returns the faults of some files of a table, in their order. It fetches only the columns that have figures.
// Of a delete file it checks that it is there, and its length. An error means that the check could not be made.
func Check(ctx context.Context, sess *duck.Session, t *lake.Table, files []iceberg.DataFile) ([]figures.Fault, error) {
	faults, _, err := Pass{}.Run(ctx, sess, t, files)
	return faults, err
}

// Write is rows.Write with the proof. If a new file has a fault, the error wraps figures.ErrUnsound and no file is left.
func Write(ctx context.Context, sess *duck.Session, t *lake.Table, query string, o rows.WriteOptions) ([]iceberg.DataFile, error) {
	files, err := rows.Write(ctx, sess, t, query, o)
	if err != nil {
		return nil, err
	}
	faults, err := Check(ctx, sess, t, files)
	if err == nil {
		err = figures.Err(faults)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("write %s: %w", t.Name, err), rows.Discard(ctx, t, files))
	}
	return files, nil
}

// Pass is a Check for a caller who has more to learn from the same rows.
type Pass struct {
	// Sums holds aggregates of type UBIGINT over a row r, which has every column and the lineage that the file stores.
	Sums []string
	// Convert, if set, lets the pass read ORC and Avro files.
	Convert rows.Converter
}

// Run returns the files' faults, and the total of each of Sums over the files that it could read, modulo 2^64.
func (p Pass) Run(ctx context.Context, sess *duck.Session, t *lake.Table, files []iceberg.DataFile) ([]figures.Fault, []uint64, error) {
	var faults []figures.Fault
	totals := make([]uint64, len(p.Sums))
	for _, batch := range rowsum.Batches(files, iceberg.DataFile.FileSizeBytes, batchFiles, batchBytes) {
		found, sums, err := p.batch(ctx, sess, t, batch)
		if err != nil {
			return nil, nil, fmt.Errorf("read back the files of %s: %w", t.Name, err)
		}
		faults = append(faults, found...)
		for i, sum := range sums {
			totals[i] += sum
		}
	}
	return faults, totals, nil
}

func (p Pass) batch(ctx context.Context, sess *duck.Session, t *lake.Table, files []iceberg.DataFile) ([]figures.Fault, []uint64, error) {
	all := make([]opened, len(files))
	defer func() {
		for _, o := range all {
			o.relation.Close()
		}
	}()
	g, opening := errgroup.WithContext(ctx)
	g.SetLimit(transfers)
	for i, f := range files {
		all[i].File = f
		g.Go(func() error { return p.open(opening, sess, t, &all[i]) })
	}
	if err := g.Wait(); err != nil {
		return nil, nil, err
	}
	var faults []figures.Fault
	var subjects []figures.Subject
	places := map[string]int{}
	for i, o := range all {
		faults, places[o.File.FilePath()] = append(faults, o.faults...), i
		if o.Rows != "" {
			subjects = append(subjects, o.Subject)
		}
	}
	found, sums, err := figures.Check(ctx, sess, t.Metadata, subjects, p.Sums)
	faults = append(faults, found...)
	slices.SortStableFunc(faults, func(a, b figures.Fault) int { return places[a.Path] - places[b.Path] })
	return faults, sums, err
}

// opened is a file that is ready for DuckDB, unless Rows is empty.
type opened struct {
	figures.Subject
	relation rows.Relation
	faults   []figures.Fault // those that are known without its rows
}

func (o *opened) note(figure figures.Figure, column iceberg.NestedField, detail string) {
	o.faults = append(o.faults, figures.Fault{
		Path: o.File.FilePath(), Figure: figure, Field: column.Name, FieldID: column.ID, Detail: detail,
	})
}

func (p Pass) open(ctx context.Context, sess *duck.Session, t *lake.Table, o *opened) error {
	var info storage.Info
	err := outage.Outlast(ctx, func() (err error) {
		info, err = t.Store.Stat(ctx, o.File.FilePath())
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		o.note(figures.Missing, iceberg.NestedField{}, "the store does not have it")
		return nil
	} else if err != nil {
		return err
	}
	o.Size = info.Size
	wrongLength := figures.Length(o.File, o.Size)
	if o.File.ContentType() != iceberg.EntryContentData {
		o.faults = wrongLength
		return nil
	}
	options := p.choose(t, o)
	read := func(count int64) (err error) {
		o.relation, err = rows.Read(ctx, sess, t, nil, []lake.File{{DataFile: asStored{o.File, count}}}, options)
		o.Rows = o.relation.SQL
		return err
	}
	if err = read(o.File.Count()); err != nil {
		// Read refuses a file whose record count is wrong, which here is one fault among others.
		if count, ok := FooterRows(ctx, t, o.File); ok && count != o.File.Count() {
			err = read(count)
		}
	}
	if err == nil {
		return nil
	}
	if !errors.Is(err, lake.ErrUnsupported) && wrongLength == nil {
		return err
	}
	o.faults = append(o.faults, wrongLength...) // as when the file was cut short
	o.note(figures.Unchecked, iceberg.NestedField{}, err.Error())
	return ctx.Err()
}

// choose sets the columns to be read.
func (p Pass) choose(t *lake.Table, o *opened) rows.ReadOptions {
	columns := figures.Columns(t.Metadata, o.File)
	if len(p.Sums) > 0 {
		columns = rowsum.Columns(t)
	}
	options := rows.ReadOptions{Columns: []string{}, Convert: p.Convert}
	for _, c := range columns {
		switch {
		case duck.Type(c.Type) == "":
			o.note(figures.Unchecked, c, "its type cannot be read")
			continue
		case iceberg.IsMetadataColumn(c.ID):
			options.WithLineage = true
		default:
			options.Columns = append(options.Columns, c.Name)
		}
		o.Columns = append(o.Columns, c)
	}
	return options
}

// asStored is a file with a given record count, whose rows inherit no lineage: figures describe only what is stored.
type asStored struct {
	iceberg.DataFile
	count int64
}

func (f asStored) Count() int64 { return f.count }

func (f asStored) FirstRowID() *int64 { return nil }

// FooterRows returns the number of rows in a Parquet file's footer. It reports false if that cannot be read.
func FooterRows(ctx context.Context, t *lake.Table, f iceberg.DataFile) (count int64, ok bool) {
	in, err := t.Store.Open(ctx, f.FilePath())
	if err != nil {
		return 0, false
	}
	defer in.Close()
	footer, err := file.NewParquetReader(io.NewSectionReader(in, 0, in.Size()))
	if err != nil {
		return 0, false
	}
	return footer.NumRows(), true
}
