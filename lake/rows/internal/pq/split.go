package pq

import (
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// splitBatch is how many values are decoded at a time. They are long, or the row group would not need splitting.
const splitBatch = 64

// Split writes a row group as a file of row groups of at most so many rows.
// It holds only a few pages in memory.
func (g Group) Split(out io.Writer, rows int64) (err error) {
	defer recoverAs(&err)
	meta := g.Source.Meta
	copiers := make([]func(file.ColumnChunkWriter, int64) error, meta.NumColumns())
	for i := range copiers {
		reader, err := g.Source.reader(g.Index, i)
		if err != nil {
			return err
		}
		defer reader.Close()
		copiers[i] = copierOf(reader)
	}
	root, err := schema.FromParquet(meta.FileMetaData.Schema) // nodes know their parent, so the file gets its own
	if err != nil {
		return err
	}
	props := parquet.NewWriterProperties(parquet.WithVersion(parquet.V2_LATEST), parquet.WithCompression(compress.Codecs.Snappy),
		parquet.WithDictionaryDefault(false), parquet.WithStats(false))
	w, err := file.NewParquetWriterWithError(struct{ io.Writer }{out}, root.(*schema.GroupNode), file.WithWriterProps(props))
	if err != nil {
		return err
	}
	for left := g.Source.Rows(g.Index); left > 0; left -= rows {
		err := appendGroup(w, func(i int, column file.ColumnChunkWriter) error { return copiers[i](column, min(rows, left)) })
		if err != nil {
			return undecoded(err)
		}
	}
	return w.Close()
}

// copierOf returns a function that copies the next rows of a column.
func copierOf(reader file.ColumnChunkReader) func(file.ColumnChunkWriter, int64) error {
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return copier(r)
	case *file.Int32ColumnChunkReader:
		return copier(r)
	case *file.Int64ColumnChunkReader:
		return copier(r)
	case *file.Float32ColumnChunkReader:
		return copier(r)
	case *file.Float64ColumnChunkReader:
		return copier(r)
	case *file.ByteArrayColumnChunkReader:
		return copier(r)
	}
	return copier(reader.(*file.FixedLenByteArrayColumnChunkReader))
}

func copier[T any](r batchReader[T]) func(file.ColumnChunkWriter, int64) error {
	valueBuffer, defBuffer, repBuffer := make([]T, splitBatch), make([]int16, splitBatch), make([]int16, splitBatch)
	var values []T // these have been read, and not yet copied
	var def, rep []int16
	return func(w file.ColumnChunkWriter, rows int64) error {
		for {
			if len(def) == 0 {
				if !r.HasNext() {
					break
				}
				slots, n, err := r.ReadBatch(splitBatch, valueBuffer, defBuffer, repBuffer)
				if err != nil || slots == 0 {
					return errors.Join(err, io.ErrUnexpectedEOF)
				}
				values, def, rep = valueBuffer[:n], defBuffer[:slots], repBuffer[:slots]
			}
			slots, n, begun := firstRows(def, rep, r.Descriptor().MaxDefinitionLevel(), rows)
			if slots == 0 {
				return nil
			}
			if _, err := w.(batchWriter[T]).WriteBatch(values[:n], def[:slots], rep[:slots]); err != nil {
				return err
			}
			values, def, rep, rows = values[n:], def[slots:], rep[slots:], rows-begun
		}
		if rows > 0 {
			return errors.Join(r.Err(), io.ErrUnexpectedEOF)
		}
		return r.Err()
	}
}
