package icebergavro

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"
)

// The lists of metrics that a listedFile packs, in order.
const (
	columnSizes = iota
	valueCounts
	nullCounts
	nanCounts
	lowerBounds
	upperBounds
	metricLists
)

// listedFile is an iceberg.DataFile that takes a fraction of the memory of iceberg-go's, which has a slice and a map
// for each list of metrics. Like that one, it returns a new copy from each call.
type listedFile struct {
	path       string
	format     iceberg.FileFormat
	rows, size int64
	spec       int32
	content    iceberg.ManifestEntryContent
	partition  []partitionValue // nil if the map is
	splits     []int64
	sortOrder  *int
	firstRowID *int64
	rare       *rareFields // nil if it has none of them

	metrics []byte                  // each list is its length, and then its columns and their values
	starts  [metricLists + 1]uint32 // a list that the manifest leaves out has no bytes
}

type partitionValue struct {
	field int
	value any
}

// rareFields are those of delete files and encrypted files.
type rareFields struct {
	key                        []byte
	equalityIDs                []int
	referenced                 *string
	contentOffset, contentSize *int64
}

// build makes a file that shares no memory with the record. buffer is for its own use.
func (r *fileRecord) build(spec iceberg.PartitionSpec, partition map[int]any, buffer *[]byte) (iceberg.DataFile, error) {
	f := &listedFile{
		path: r.Path, format: formatOf(r.Format), rows: r.Rows, size: r.Size, spec: int32(spec.ID()), content: r.Content,
		splits: copyList(r.Splits), sortOrder: copyOf(r.SortOrder), firstRowID: copyOf(r.FirstRowID),
	}
	// A format that we do not know passes, and so does the record count of -1 that early imports of Avro files gave.
	if r.Size < 0 {
		return nil, errors.New("its size is negative")
	}
	if f.format == iceberg.PuffinFile && r.Content != iceberg.EntryContentPosDeletes {
		return nil, errors.New("a Puffin file can hold only position deletes")
	}
	if partition != nil {
		f.partition = make([]partitionValue, 0, len(partition))
	}
	for field, value := range partition {
		f.partition = append(f.partition, partitionValue{field, copyValue(value)})
	}
	if r.Key != nil || r.EqualityIDs != nil || r.Referenced != nil || r.ContentOffset != nil || r.ContentSize != nil {
		f.rare = &rareFields{copyList(r.Key), copyList(r.EqualityIDs), copyOf(r.Referenced), copyOf(r.ContentOffset), copyOf(r.ContentSize)}
	}
	packed := (*buffer)[:0]
	for i, counts := range []*[]metric[int64]{r.ColumnSizes, r.ValueCounts, r.NullCounts, r.NaNCounts} {
		packed = appendMetrics(packed, counts, binary.AppendVarint)
		f.starts[columnSizes+i+1] = uint32(len(packed))
	}
	for i, bounds := range []*[]metric[[]byte]{r.LowerBounds, r.UpperBounds} {
		packed = appendMetrics(packed, bounds, appendBound)
		f.starts[lowerBounds+i+1] = uint32(len(packed))
	}
	*buffer, f.metrics = packed, bytes.Clone(packed)
	return f, nil
}

func appendMetrics[T any](out []byte, metrics *[]metric[T], appendValue func([]byte, T) []byte) []byte {
	if metrics == nil {
		return out
	}
	out = binary.AppendVarint(out, int64(len(*metrics)))
	for _, m := range *metrics {
		if m.Value != nil {
			out = appendValue(binary.AppendVarint(out, int64(m.Column)), *m.Value)
		}
	}
	return out
}

func appendBound(out, bound []byte) []byte {
	return append(binary.AppendVarint(out, int64(len(bound))), bound...)
}

func nextNumber(packed []byte) (int64, []byte) {
	number, n := binary.Varint(packed)
	return number, packed[n:]
}

func nextBound(packed []byte) (bound, rest []byte) {
	length, packed := nextNumber(packed)
	return packed[:length:length], packed[length:]
}

func unpackMetrics[T any](packed []byte, next func([]byte) (T, []byte)) map[int]T {
	if len(packed) == 0 {
		return nil
	}
	length, packed := nextNumber(packed)
	values := make(map[int]T, length)
	for len(packed) > 0 {
		var column int64
		column, packed = nextNumber(packed)
		values[int(column)], packed = next(packed)
	}
	return values
}

func (f *listedFile) list(n int) []byte { return f.metrics[f.starts[n]:f.starts[n+1]] }

func (f *listedFile) counts(n int) map[int]int64 { return unpackMetrics(f.list(n), nextNumber) }

func (f *listedFile) bounds(n int) map[int][]byte {
	return unpackMetrics(bytes.Clone(f.list(n)), nextBound)
}

func (f *listedFile) rareFields() rareFields {
	if f.rare == nil {
		return rareFields{}
	}
	return *f.rare
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

func copyList[T any](p *[]T) []T {
	if p == nil {
		return nil
	}
	return append([]T{}, *p...)
}

func copyValue(value any) any {
	if raw, ok := value.([]byte); ok {
		return bytes.Clone(raw)
	}
	return value
}

func (f *listedFile) Partition() map[int]any {
	if f.partition == nil {
		return nil
	}
	values := make(map[int]any, len(f.partition))
	for _, p := range f.partition {
		values[p.field] = copyValue(p.value)
	}
	return values
}

func (f *listedFile) ContentType() iceberg.ManifestEntryContent { return f.content }
func (f *listedFile) FilePath() string                          { return f.path }
func (f *listedFile) FileFormat() iceberg.FileFormat            { return f.format }
func (f *listedFile) Count() int64                              { return f.rows }
func (f *listedFile) FileSizeBytes() int64                      { return f.size }
func (f *listedFile) SpecID() int32                             { return f.spec }
func (f *listedFile) ColumnSizes() map[int]int64                { return f.counts(columnSizes) }
func (f *listedFile) ValueCounts() map[int]int64                { return f.counts(valueCounts) }
func (f *listedFile) NullValueCounts() map[int]int64            { return f.counts(nullCounts) }
func (f *listedFile) NaNValueCounts() map[int]int64             { return f.counts(nanCounts) }
func (f *listedFile) DistinctValueCounts() map[int]int64        { return nil }
func (f *listedFile) LowerBoundValues() map[int][]byte          { return f.bounds(lowerBounds) }
func (f *listedFile) UpperBoundValues() map[int][]byte          { return f.bounds(upperBounds) }
func (f *listedFile) SplitOffsets() []int64                     { return slices.Clone(f.splits) }
func (f *listedFile) SortOrderID() *int                         { return copyOf(f.sortOrder) }
func (f *listedFile) FirstRowID() *int64                        { return copyOf(f.firstRowID) }
func (f *listedFile) KeyMetadata() []byte                       { return bytes.Clone(f.rareFields().key) }
func (f *listedFile) EqualityFieldIDs() []int                   { return slices.Clone(f.rareFields().equalityIDs) }
func (f *listedFile) ReferencedDataFile() *string               { return copyOf(f.rareFields().referenced) }
func (f *listedFile) ContentOffset() *int64                     { return copyOf(f.rareFields().contentOffset) }
func (f *listedFile) ContentSizeInBytes() *int64                { return copyOf(f.rareFields().contentSize) }
