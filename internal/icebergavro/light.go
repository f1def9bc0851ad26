package icebergavro

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
)

type lightKey struct{}

// Light returns a context under which the lake lists files as ReadLight does. Such files must stay inside Sastrugi:
// iceberg-go's manifest writer takes none but its own.
func Light(ctx context.Context) context.Context { return context.WithValue(ctx, lightKey{}, true) }

// IsLight reports whether a context came from Light.
func IsLight(ctx context.Context) bool { return ctx.Value(lightKey{}) != nil }

// ReadLight is ReadManifest with files whose metrics stay encoded until they are asked for.
// It takes a fraction of the time and of the memory.
func ReadLight(m iceberg.ManifestFile, data []byte, spec iceberg.PartitionSpec, schema *iceberg.Schema) ([]Entry, error) {
	type lightRecord struct {
		entryHead
		File fileHead `avro:"data_file"`
	}
	r, err := newReading(m, data, spec, schema)
	if err != nil {
		return nil, err
	}
	from := &origin{schema: r.schema, spec: int32(spec.ID()), partition: r.partition}
	return r.end(eachEncoded(r.container, func(e *lightRecord, encoded []byte) error {
		return r.add(&e.entryHead, &e.File, func(values []any) (iceberg.DataFile, error) {
			f := &lightFile{head: e.File, origin: from, values: values, encoded: bytes.Clone(encoded)}
			f.head.Partition, f.head.Format = nil, strings.ToUpper(f.head.Format)
			if f.head.Size < 0 {
				return nil, errors.New("its size is negative")
			}
			if len(r.entries) > 0 {
				return f, nil
			}
			return f, f.decode(&fileDetail{}) // shows that the manifest's metrics have types that can be read
		})
	}))
}

// origin is what the files of one manifest share.
type origin struct {
	schema    *avro.Schema
	spec      int32
	partition partitionReader
}

// lightFile is an iceberg.DataFile that holds its entry as it was stored. What its pointers and bounds lead to is shared.
type lightFile struct {
	head    fileHead
	origin  *origin
	values  []any // of its partition
	encoded []byte
}

func (f *lightFile) decode(detail *fileDetail) error {
	record := struct {
		File *fileDetail `avro:"data_file"`
	}{detail}
	_, err := f.origin.schema.Decode(f.encoded, &record, avro.SkipUnknown(), avro.AliasInput())
	return err
}

// decoded is the detail of the file that a processor was asked about last. Callers ask for several parts in a row.
type decoded struct {
	of     *lightFile
	detail fileDetail
}

var lastDecoded = sync.Pool{New: func() any { return new(decoded) }}

// detail is empty if it cannot be decoded, which rules no row out. A commit's proof would notice the loss.
func (f *lightFile) detail() fileDetail {
	last := lastDecoded.Get().(*decoded)
	defer lastDecoded.Put(last)
	if last.of != f {
		*last = decoded{of: f}
		if f.decode(&last.detail) != nil {
			last.detail = fileDetail{}
		}
	}
	return last.detail
}

func cloned[T any](values *[]T) []T {
	if values == nil {
		return nil
	}
	return slices.Clone(*values)
}

func (f *lightFile) ContentType() iceberg.ManifestEntryContent { return f.head.Content }
func (f *lightFile) FilePath() string                          { return f.head.Path }
func (f *lightFile) FileFormat() iceberg.FileFormat            { return iceberg.FileFormat(f.head.Format) }
func (f *lightFile) Partition() map[int]any                    { return f.origin.partition.byID(f.values) }
func (f *lightFile) SpecID() int32                             { return f.origin.spec }
func (f *lightFile) Count() int64                              { return f.head.Rows }
func (f *lightFile) FileSizeBytes() int64                      { return f.head.Size }
func (f *lightFile) KeyMetadata() []byte                       { return cloned(f.head.Key) }
func (f *lightFile) SortOrderID() *int                         { return f.head.SortOrder }
func (f *lightFile) FirstRowID() *int64                        { return f.head.FirstRowID }
func (f *lightFile) ReferencedDataFile() *string               { return f.head.Referenced }
func (f *lightFile) ContentOffset() *int64                     { return f.head.ContentOffset }
func (f *lightFile) ContentSizeInBytes() *int64                { return f.head.ContentSize }

func (f *lightFile) ColumnSizes() map[int]int64         { return toMap(f.detail().ColumnSizes) }
func (f *lightFile) ValueCounts() map[int]int64         { return toMap(f.detail().ValueCounts) }
func (f *lightFile) NullValueCounts() map[int]int64     { return toMap(f.detail().NullCounts) }
func (f *lightFile) NaNValueCounts() map[int]int64      { return toMap(f.detail().NaNCounts) }
func (f *lightFile) DistinctValueCounts() map[int]int64 { return nil }
func (f *lightFile) LowerBoundValues() map[int][]byte   { return toMap(f.detail().LowerBounds) }
func (f *lightFile) UpperBoundValues() map[int][]byte   { return toMap(f.detail().UpperBounds) }
func (f *lightFile) SplitOffsets() []int64              { return cloned(f.detail().Splits) }
func (f *lightFile) EqualityFieldIDs() []int            { return cloned(f.detail().EqualityIDs) }
