package icebergavro

import (
	"errors"
	"fmt"
	"strings"

	"github.com/apache/iceberg-go"
)

// Entry is a line of a manifest, with what it inherits from the manifest list filled in.
type Entry struct {
	Status                 iceberg.ManifestEntryStatus
	Snapshot               int64
	Sequence, FileSequence int64 // or Unknown
	File                   iceberg.DataFile
}

type entryRecord struct {
	entryHead
	File fileRecord `avro:"data_file"`
}

type entryHead struct {
	Status       iceberg.ManifestEntryStatus `avro:"status"`
	Snapshot     *int64                      `avro:"snapshot_id"`
	Sequence     *int64                      `avro:"sequence_number"`
	FileSequence *int64                      `avro:"file_sequence_number"`
}

type fileRecord struct {
	fileHead
	fileDetail
}

// fileHead is the small part of what a manifest says of a file.
type fileHead struct {
	Content       iceberg.ManifestEntryContent `avro:"content"`
	Path          string                       `avro:"file_path"`
	Format        string                       `avro:"file_format"`
	Partition     map[string]any               `avro:"partition"`
	Rows          int64                        `avro:"record_count"`
	Size          int64                        `avro:"file_size_in_bytes"`
	Key           *[]byte                      `avro:"key_metadata"`
	SortOrder     *int                         `avro:"sort_order_id"`
	FirstRowID    *int64                       `avro:"first_row_id"`
	Referenced    *string                      `avro:"referenced_data_file"`
	ContentOffset *int64                       `avro:"content_offset"`
	ContentSize   *int64                       `avro:"content_size_in_bytes"`
}

// fileDetail is the rest, which grows with the file's columns.
type fileDetail struct {
	BlockSize   int64             `avro:"block_size_in_bytes"`
	ColumnSizes *[]metric[int64]  `avro:"column_sizes"`
	ValueCounts *[]metric[int64]  `avro:"value_counts"`
	NullCounts  *[]metric[int64]  `avro:"null_value_counts"`
	NaNCounts   *[]metric[int64]  `avro:"nan_value_counts"`
	LowerBounds *[]metric[[]byte] `avro:"lower_bounds"`
	UpperBounds *[]metric[[]byte] `avro:"upper_bounds"`
	Splits      *[]int64          `avro:"split_offsets"`
	EqualityIDs *[]int            `avro:"equality_ids"`
}

type metric[T any] struct {
	Column int `avro:"key"`
	Value  *T  `avro:"value"`
}

// ReadManifest decodes the manifest that m describes. schema must have the source columns of spec.
// Partition values leave out void fields, so a file of a spec that has no others is unpartitioned.
func ReadManifest(m iceberg.ManifestFile, data []byte, spec iceberg.PartitionSpec, schema *iceberg.Schema) ([]Entry, error) {
	r, err := newReading(m, data, spec, schema)
	if err != nil {
		return nil, err
	}
	return r.end(each(r.container, func(e *entryRecord) error {
		return r.add(&e.entryHead, &e.File.fileHead, func(values []any) (iceberg.DataFile, error) {
			return e.File.build(spec, r.partition.byID(values))
		})
	}))
}

// reading collects the entries of one manifest.
type reading struct {
	*container
	manifest  iceberg.ManifestFile
	data      []byte
	partition partitionReader
	nextRowID *int64
	entries   []Entry
}

func newReading(m iceberg.ManifestFile, data []byte, spec iceberg.PartitionSpec, schema *iceberg.Schema) (*reading, error) {
	c, err := open(data)
	if err != nil {
		return nil, err
	}
	partition, err := newPartitionReader(c.partition, spec, schema)
	return &reading{container: c, manifest: m, data: data, partition: partition, nextRowID: m.FirstRowID()}, err
}

// add checks a record, gives it the row id that it inherits, and has build make its file from its partition values.
func (r *reading) add(e *entryHead, f *fileHead, build func(partition []any) (iceberg.DataFile, error)) error {
	if err := checkEntry(e.Status, f.Content, f.Path); err != nil {
		return err
	}
	if listed := r.manifest.ManifestContent(); (f.Content == iceberg.EntryContentData) != (listed == iceberg.ManifestContentData) {
		return fmt.Errorf("it is listed as a manifest of %s, but holds %s", listed, f.Path)
	}
	if r.nextRowID != nil && f.FirstRowID == nil && e.Status != iceberg.EntryStatusDELETED {
		f.FirstRowID = new(*r.nextRowID)
		*r.nextRowID += f.Rows
	}
	values, err := r.partition.read(f.Partition)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	file, err := build(values)
	if err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	r.entries = append(r.entries, e.inherit(r.manifest, file))
	return nil
}

func (r *reading) end(err error) ([]Entry, error) {
	if err != nil {
		return nil, r.partition.explain(err)
	}
	return r.entries, checkWhole(r.manifest, r.data, len(r.entries))
}

func checkEntry(status iceberg.ManifestEntryStatus, content iceberg.ManifestEntryContent, path string) error {
	switch {
	case path == "":
		return errors.New("an entry has no file_path")
	case status < iceberg.EntryStatusEXISTING || status > iceberg.EntryStatusDELETED:
		return fmt.Errorf("%s has the unknown status %d", path, status)
	case content < iceberg.EntryContentData || content > iceberg.EntryContentEqDeletes:
		return fmt.Errorf("%s has the unknown content %d", path, content)
	}
	return nil
}

// checkWhole catches a manifest cut at the end of an Avro block: it reads without error, and its lost files would look dead.
// One of the recorded length was not cut, whatever the list counts.
func checkWhole(m iceberg.ManifestFile, data []byte, entries int) error {
	want := int(m.AddedDataFiles() + m.ExistingDataFiles() + m.DeletedDataFiles())
	if entries < want && int64(len(data)) != m.Length() {
		return fmt.Errorf("it holds %d entries, but the manifest list counts %d", entries, want)
	}
	return nil
}

func (r *entryHead) inherit(m iceberg.ManifestFile, file iceberg.DataFile) Entry {
	e := Entry{r.Status, m.SnapshotID(), orUnknown(r.Sequence), orUnknown(r.FileSequence), file}
	if r.Snapshot != nil {
		e.Snapshot = *r.Snapshot
	}
	if r.Status == iceberg.EntryStatusADDED || m.SequenceNum() == 0 { // 0 is the number of all that format v1 wrote
		if r.Sequence == nil {
			e.Sequence = m.SequenceNum()
		}
		if r.FileSequence == nil {
			e.FileSequence = m.SequenceNum()
		}
	}
	return e
}

// oddFile is a file that iceberg-go's builder refuses: one of a format that it does not know, or with the
// record count of -1 that early imports of Avro files gave.
type oddFile struct {
	iceberg.DataFile
	format iceberg.FileFormat
	rows   int64
}

func (f oddFile) FileFormat() iceberg.FileFormat { return f.format }
func (f oddFile) Count() int64                   { return f.rows }

func formatOf(name string) iceberg.FileFormat { return iceberg.FileFormat(strings.ToUpper(name)) }

func (r *fileRecord) build(spec iceberg.PartitionSpec, partition map[int]any) (iceberg.DataFile, error) {
	format, err := iceberg.FileFormatFromString(r.Format)
	odd := err != nil || r.Rows < 0
	if odd {
		format = iceberg.AvroFile
	}
	b, err := iceberg.NewDataFileBuilder(spec, r.Content, r.Path, format, partition, nil, nil, max(r.Rows, 0), r.Size)
	if err != nil {
		return nil, err
	}
	b.ColumnSizes(toMap(r.ColumnSizes)).ValueCounts(toMap(r.ValueCounts)).
		NullValueCounts(toMap(r.NullCounts)).NaNValueCounts(toMap(r.NaNCounts)).
		LowerBoundValues(toMap(r.LowerBounds)).UpperBoundValues(toMap(r.UpperBounds))
	setIfAny(r.Key, b.KeyMetadata)
	setIfAny(r.Splits, b.SplitOffsets)
	setIfAny(r.EqualityIDs, b.EqualityFieldIDs)
	setIfAny(r.SortOrder, b.SortOrderID)
	setIfAny(r.FirstRowID, b.FirstRowID)
	setIfAny(r.Referenced, b.ReferencedDataFile)
	setIfAny(r.ContentOffset, b.ContentOffset)
	setIfAny(r.ContentSize, b.ContentSizeInBytes)
	if odd {
		return oddFile{b.Build(), formatOf(r.Format), r.Rows}, nil
	}
	return b.Build(), nil
}

func setIfAny[T any](value *T, set func(T) *iceberg.DataFileBuilder) {
	if value != nil {
		set(*value)
	}
}

func toMap[T any](metrics *[]metric[T]) map[int]T {
	if metrics == nil {
		return nil
	}
	values := make(map[int]T, len(*metrics))
	for _, m := range *metrics {
		if m.Value != nil {
			values[m.Column] = *m.Value
		}
	}
	return values
}

// Listed is what a manifest says of a file, apart from its partition and its metrics.
type Listed struct {
	Status  iceberg.ManifestEntryStatus
	Content iceberg.ManifestEntryContent
	Format  iceberg.FileFormat
	Path    string
	Size    int64
}

// ReadFiles is a quicker ReadManifest that needs no table: it skips the metrics, which are most of a manifest.
// m may be nil, for a manifest that no list describes.
func ReadFiles(m iceberg.ManifestFile, data []byte) ([]Listed, error) {
	type briefRecord struct {
		Status iceberg.ManifestEntryStatus `avro:"status"`
		File   struct {
			Content iceberg.ManifestEntryContent `avro:"content"`
			Path    string                       `avro:"file_path"`
			Format  string                       `avro:"file_format"`
			Size    int64                        `avro:"file_size_in_bytes"`
		} `avro:"data_file"`
	}
	c, err := open(data)
	if err != nil {
		return nil, err
	}
	var files []Listed
	err = each(c, func(r *briefRecord) error {
		files = append(files, Listed{r.Status, r.File.Content, formatOf(r.File.Format), r.File.Path, r.File.Size})
		return checkEntry(r.Status, r.File.Content, r.File.Path)
	})
	if err != nil || m == nil {
		return files, err
	}
	return files, checkWhole(m, data, len(files))
}
