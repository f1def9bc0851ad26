package pq

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// soundChunk is the mean stored size from which chunks compress about as well apart as they would together.
const soundChunk = 16 << 10

// errEnough ends a scan early.
var errEnough = errors.New("enough")

type batchWriter[T any] interface {
	WriteBatch(values []T, def, rep []int16) (int64, error)
}

// Group is a row group of a Source.
type Group struct {
	Source *Source
	Index  int
	Gone   []uint32 // rows to leave out, in order; a Writer needs a Mover for that
}

// Rows counts the group's rows that are not gone.
func (g Group) Rows() int64 { return g.Source.Rows(g.Index) - int64(len(g.Gone)) }

// chunk is one column of a row group.
type chunk struct {
	*Source
	group, column int
}

func (c chunk) leaf() *schema.Column { return c.Meta.Schema.Column(c.column) }

// slots counts the chunk's values and nulls.
func (c chunk) slots() int64 { return c.Meta.RowGroups[c.group].Columns[c.column].MetaData.NumValues }

func chunksOf(run []Group, column int) []chunk {
	chunks := make([]chunk, len(run))
	for i, g := range run {
		chunks[i] = chunk{g.Source, g.Index, column}
	}
	return chunks
}

// joinable reports whether the pages of chunks of one codec can follow one another in a single chunk, and are worth keeping.
// A page stands by itself unless it refers to a dictionary, of which a chunk can have only one.
func joinable(chunks []chunk) bool {
	if len(chunks) == 1 {
		return true
	}
	var size int64
	for _, c := range chunks {
		if c.hasDictionary() {
			return false
		}
		size += c.Meta.RowGroups[c.group].Columns[c.column].MetaData.TotalCompressedSize
	}
	return size >= soundChunk*int64(len(chunks))
}

func (c chunk) hasDictionary() bool {
	m := c.Meta.RowGroups[c.group].Columns[c.column].MetaData
	for _, e := range m.Encodings {
		if e := parquet.Encoding(e); e == parquet.Encodings.PlainDict || e == parquet.Encodings.RLEDict {
			return true
		}
	}
	return m.GetDictionaryPageOffset() > 0
}

// Reusable counts the bytes of a run that Writer.Append would keep as pages of their own, and so at about their size.
func Reusable(shape *Shape, run []Group) (n int64) {
	for _, column := range shape.Columns {
		if chunks := chunksOf(run, column.source); joinable(chunks) {
			for _, c := range chunks {
				_, length := c.extent(c.group, c.column)
				n += length
			}
		}
	}
	return n
}

// recode encodes the values of several chunks as one.
func recode(chunks []chunk, dictionary bool) (chunk, error) {
	first := chunks[0]
	leaf := first.Meta.Schema.Column(first.column)
	return first.encodeLike(leaf.PhysicalType(), leaf.TypeLength(), dictionary, func(w file.ColumnChunkWriter) error {
		for _, c := range chunks {
			if err := c.copyTo(w, math.MaxInt64); err != nil {
				return err
			}
		}
		return nil
	})
}

// narrow encodes a chunk of byte strings again with a fixed width. DuckDB has no fixed-length binary type, and
// gives every large decimal 16 bytes where Iceberg wants the fewest that fit.
func (c chunk) narrow(width int) (chunk, error) {
	return c.encodeLike(parquet.Types.FixedLenByteArray, width, false, func(w file.ColumnChunkWriter) error {
		reader, err := c.reader(c.group, c.column)
		if err != nil {
			return err
		}
		defer reader.Close()
		out := w.(*file.FixedLenByteArrayColumnChunkWriter)
		if r, ok := reader.(*file.ByteArrayColumnChunkReader); ok {
			return copyFixed(r, out, width, false)
		}
		return copyFixed(reader.(*file.FixedLenByteArrayColumnChunkReader), out, width, true)
	})
}

// copyFixed copies values of the given width. Signed ones are longer, and lose their leading sign bytes.
func copyFixed[T ~[]byte](r batchReader[T], w batchWriter[parquet.FixedLenByteArray], width int, signed bool) error {
	out := make([]parquet.FixedLenByteArray, batchSize)
	return batches(r, func(values []T, def, rep []int16) error {
		for i, v := range values {
			if len(v) != width && !signed {
				return fmt.Errorf("a value of %d bytes does not fit fixed[%d]", len(v), width)
			}
			out[i] = parquet.FixedLenByteArray(v[len(v)-width:])
		}
		_, err := w.WriteBatch(out[:len(values)], def, rep)
		return err
	})
}

// encodeLike makes a chunk in memory, with the nesting and codec of c, out of what fill writes.
func (c chunk) encodeLike(physical parquet.Type, width int, dictionary bool, fill func(file.ColumnChunkWriter) error) (_ chunk, err error) {
	defer recoverAs(&err)
	// The same chain of groups gives the same repetition and definition levels.
	leaf := c.Meta.Schema.Column(c.column).SchemaNode()
	var node schema.Node = schema.MustPrimitive(schema.NewPrimitiveNode(leaf.Name(), leaf.RepetitionType(), physical, NoID, int32(width)))
	for p := leaf.Parent(); p != nil; p = p.Parent() {
		node = schema.MustGroup(schema.NewGroupNode(p.Name(), p.RepetitionType(), schema.FieldList{node}, NoID))
	}
	codec := compress.Compression(c.Meta.RowGroups[c.group].Columns[c.column].MetaData.Codec)
	var buf bytes.Buffer
	if err := encodeGroup(&buf, node.(*schema.GroupNode), codec, dictionary, func(_ int, w file.ColumnChunkWriter) error { return fill(w) }); err != nil {
		return chunk{}, err
	}
	src, err := Open(bytes.NewReader(buf.Bytes()), int64(buf.Len()))
	return chunk{Source: src}, err
}

// encodeGroup writes a file of one row group, without statistics, whose columns fill supplies in turn.
func encodeGroup(out io.Writer, root *schema.GroupNode, codec compress.Compression, dictionary bool, fill func(int, file.ColumnChunkWriter) error) error {
	props := parquet.NewWriterProperties(parquet.WithVersion(parquet.V1_0), parquet.WithCompression(codec),
		parquet.WithDictionaryDefault(dictionary), parquet.WithStats(false))
	w, err := file.NewParquetWriterWithError(struct{ io.Writer }{out}, root, file.WithWriterProps(props))
	if err != nil {
		return err
	}
	if err := appendGroup(w, fill); err != nil {
		return err
	}
	return w.Close()
}

func appendGroup(w *file.Writer, fill func(int, file.ColumnChunkWriter) error) error {
	group, err := w.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i := range w.NumColumns() {
		column, err := group.NextColumn()
		if err != nil {
			return err
		}
		if err := errors.Join(fill(i, column), column.Close()); err != nil {
			return err
		}
	}
	return group.Close()
}

// Head writes the first rows of a row group as a file of a Subset's shape. It reads only the pages that hold them.
func (s *Source) Head(out io.Writer, shape *Shape, group int, rows int64) (err error) {
	defer recoverAs(&err)
	return encodeGroup(out, shape.root, compress.Codecs.Uncompressed, false, func(i int, w file.ColumnChunkWriter) error {
		return chunk{s, group, shape.Columns[i].source}.copyTo(w, rows)
	})
}

// copyTo decodes up to so many rows into a column of the same type and nesting.
func (c chunk) copyTo(w file.ColumnChunkWriter, rows int64) error {
	reader, err := c.reader(c.group, c.column)
	if err != nil {
		return err
	}
	defer reader.Close()
	switch r := reader.(type) {
	case *file.BooleanColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.Int32ColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.Int64ColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.Int96ColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.Float32ColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.Float64ColumnChunkReader:
		return copyRows(r, w, rows)
	case *file.ByteArrayColumnChunkReader:
		return copyRows(r, w, rows)
	}
	return copyRows(reader.(*file.FixedLenByteArrayColumnChunkReader), w, rows)
}

func copyRows[T any](r batchReader[T], w file.ColumnChunkWriter, rows int64) error {
	present := r.Descriptor().MaxDefinitionLevel()
	err := batches(r, func(values []T, def, rep []int16) error {
		slots, n, begun := firstRows(def, rep, present, rows)
		rows -= begun
		if slots > 0 {
			if _, err := w.(batchWriter[T]).WriteBatch(values[:n], def[:slots], rep[:slots]); err != nil {
				return err
			}
		}
		if slots < len(def) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// firstRows counts the slots that end a row already begun or belong to up to so many more, and their values and rows.
func firstRows(def, rep []int16, present int16, most int64) (slots, values int, rows int64) {
	for ; slots < len(def) && (rep[slots] != 0 || rows < most); slots++ {
		if rep[slots] == 0 {
			rows++
		}
		if def[slots] == present {
			values++
		}
	}
	return slots, values, rows
}
