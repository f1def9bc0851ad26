// Package pq works on Parquet files below the level of rows. It reads footers, and builds new files out of
// the encoded column chunks of others, which is far cheaper than decoding and encoding them again.
package pq

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

const (
	magic        = "PAR1"
	trailerSize  = 8        // the footer's length and the magic
	footerGuess  = 64 << 10 // one read fetches most footers
	maxFooter    = 256 << 20
	streamBuffer = 256 << 10
)

// ErrEncrypted is returned for a file that uses Parquet's modular encryption.
var ErrEncrypted = errors.New("the Parquet file is encrypted")

// Source is a Parquet file open for reading.
type Source struct {
	Meta *metadata.FileMetaData
	// Own marks a file that DuckDB has just written: where it gives bounds of floats, there is no NaN.
	Own  bool
	r    io.ReaderAt
	size int64
	// made has the survey of each chunk that a Mover made, by row group and column. It may be nil.
	made    *sync.Map
	indexes storedIndexes
}

// Open reads the footer of a file.
func Open(r io.ReaderAt, size int64) (*Source, error) {
	if size < int64(len(magic))+trailerSize {
		return nil, fmt.Errorf("not a Parquet file: it has %d bytes", size)
	}
	tail, err := readRange(r, max(0, size-footerGuess), size)
	if err != nil {
		return nil, err
	}
	if bytes.HasSuffix(tail, []byte("PARE")) {
		return nil, ErrEncrypted
	}
	length := int64(binary.LittleEndian.Uint32(tail[len(tail)-trailerSize:]))
	if !bytes.HasSuffix(tail, []byte(magic)) || length > min(maxFooter, size-trailerSize) {
		return nil, errors.New("not a Parquet file, or a truncated one")
	}
	if length+trailerSize > int64(len(tail)) {
		if tail, err = readRange(r, size-trailerSize-length, size); err != nil {
			return nil, err
		}
	}
	end := int64(len(tail)) - trailerSize
	meta, err := parseFooter(tail[end-length : end])
	if err != nil {
		return nil, err
	}
	meta.SetSourceFileSize(size)
	s := &Source{Meta: meta, r: r, size: size}
	return s, s.validate()
}

func readRange(r io.ReaderAt, from, to int64) ([]byte, error) {
	data := make([]byte, to-from)
	_, err := io.ReadFull(io.NewSectionReader(r, from, to-from), data)
	return data, err
}

func parseFooter(data []byte) (meta *metadata.FileMetaData, err error) {
	defer recoverAs(&err)
	if meta, err = metadata.NewFileMetaData(data, nil); err != nil {
		return nil, fmt.Errorf("damaged Parquet footer: %w", err)
	}
	return meta, nil
}

// recoverAs turns a panic into an error: the Parquet library panics on some damaged files.
func recoverAs(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("damaged Parquet file: %v", p)
	}
}

// validate makes it safe to index the footer, and to read wherever it points.
func (s *Source) validate() error {
	if s.Meta.IsSetEncryptionAlgorithm() {
		return ErrEncrypted
	}
	for g, group := range s.Meta.RowGroups {
		if len(group.Columns) != s.Meta.NumColumns() || group.NumRows < 0 {
			return fmt.Errorf("damaged Parquet footer: row group %d does not match the schema", g)
		}
		for c, chunk := range group.Columns {
			if chunk.MetaData == nil {
				return fmt.Errorf("damaged Parquet footer: column %d of row group %d has no metadata", c, g)
			}
			if start, length := s.extent(g, c); start < 0 || length < 0 || length > s.size-start {
				return fmt.Errorf("damaged Parquet footer: column %d of row group %d lies outside the file", c, g)
			}
		}
	}
	return nil
}

// extent locates a column chunk.
func (s *Source) extent(group, column int) (start, length int64) {
	m := s.Meta.RowGroups[group].Columns[column].MetaData
	start = m.DataPageOffset
	if dictionary := m.GetDictionaryPageOffset(); dictionary > 0 && dictionary < start {
		start = dictionary
	}
	return start, m.TotalCompressedSize
}

// Size is the length of the file in bytes.
func (s *Source) Size() int64 { return s.size }

// Groups counts the row groups.
func (s *Source) Groups() int { return len(s.Meta.RowGroups) }

// Rows counts the rows of a row group.
func (s *Source) Rows(group int) int64 { return s.Meta.RowGroups[group].NumRows }

// TotalRows counts the rows of all row groups, which is what a reader will find.
func (s *Source) TotalRows() (rows int64) {
	for g := range s.Groups() {
		rows += s.Rows(g)
	}
	return rows
}

// Bytes is the stored size of a row group's part of the given shape.
func (s *Source) Bytes(group int, shape *Shape) (n int64) {
	for _, c := range shape.Columns {
		_, length := s.extent(group, c.source)
		n += length
	}
	return n
}

// CompressedWith reports whether every chunk uses the named codec.
func (s *Source) CompressedWith(codec string) bool {
	for _, group := range s.Meta.RowGroups {
		for _, chunk := range group.Columns {
			if chunk.MetaData.Codec.String() != codec {
				return false
			}
		}
	}
	return true
}

// reader opens a column chunk for decoding. It reads no further than the caller asks for.
func (s *Source) reader(group, column int) (file.ColumnChunkReader, error) {
	props := parquet.NewReaderProperties(nil)
	props.BufferedStreamEnabled, props.BufferSize = true, streamBuffer
	r, err := file.NewParquetReader(io.NewSectionReader(s.r, 0, s.size), file.WithMetadata(s.Meta), file.WithReadProps(props))
	if err != nil {
		return nil, err
	}
	return r.RowGroup(group).Column(column)
}

// Preload reads a whole file into memory.
func Preload(r io.ReaderAt, size int64) (io.ReaderAt, error) {
	data, err := readRange(r, 0, size)
	return bytes.NewReader(data), err
}

// CopyTo writes out the whole file, which it fetches in large ranges.
func (s *Source) CopyTo(out io.Writer) error {
	n, err := io.CopyBuffer(struct{ io.Writer }{out}, io.NewSectionReader(s.r, 0, s.size), make([]byte, min(s.size, 2*copyBuffer)))
	if err == nil && n != s.size {
		return io.ErrUnexpectedEOF
	}
	return err
}

// ShareSchema saves memory where many files are open: if other has the same schema, s lets go of its own.
func (s *Source) ShareSchema(other *Source) (shared bool) {
	if shared = reflect.DeepEqual(s.Meta.FileMetaData.Schema, other.Meta.FileMetaData.Schema); shared {
		s.Meta.Schema, s.Meta.FileMetaData.Schema = other.Meta.Schema, other.Meta.FileMetaData.Schema
	}
	return shared
}

// Through returns the same file, read through r from now on.
func (s *Source) Through(r io.ReaderAt) *Source {
	return &Source{Meta: s.Meta, Own: s.Own, r: r, size: s.size}
}
