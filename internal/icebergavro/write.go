package icebergavro

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro/ocf"
)

// v1BlockSize fills a field that format v1 requires and no reader uses.
const v1BlockSize = 64 << 20

// Writer encodes one manifest.
type Writer struct {
	version  int
	spec     int32
	content  iceberg.ManifestContent
	snapshot int64
	fields   []iceberg.NestedField

	out  bytes.Buffer
	avro *ocf.Writer

	summaries   []summary
	files       [3]int32 // by status
	rows        [3]int64
	minSequence int64
}

// NewWriter starts a manifest that a snapshot will add. schema must have the source columns of spec.
func NewWriter(version int, content iceberg.ManifestContent, spec iceberg.PartitionSpec, schema *iceberg.Schema, snapshot int64) (*Writer, error) {
	if version < 1 || version > 3 || version == 1 && content != iceberg.ManifestContentData {
		return nil, fmt.Errorf("a manifest of %s cannot be written in format v%d", content, version)
	}
	w := &Writer{version: version, spec: int32(spec.ID()), content: content, snapshot: snapshot, minSequence: Unknown,
		fields: spec.PartitionType(schema).FieldList}
	for _, field := range w.fields {
		_, decimal := field.Type.(iceberg.DecimalType)
		w.summaries = append(w.summaries, summary{decimal: decimal})
	}
	partition, err := partitionSchema(w.fields)
	if err != nil {
		return nil, err
	}
	header, err := w.header(spec, schema)
	if err != nil {
		return nil, err
	}
	w.avro, err = newWriter(&w.out, schemaText(manifestSchema(version, partition)), header)
	return w, err
}

func (w *Writer) header(spec iceberg.PartitionSpec, schema *iceberg.Schema) (map[string]string, error) {
	schemaText, err := json.Marshal(schema)
	if err != nil {
		return nil, err
	}
	fields := []iceberg.PartitionField{}
	for _, field := range spec.Fields() {
		fields = append(fields, field)
	}
	specText, err := json.Marshal(fields)
	return map[string]string{
		"schema":            string(schemaText),
		"schema-id":         strconv.Itoa(schema.ID),
		"partition-spec":    string(specText),
		"partition-spec-id": strconv.Itoa(spec.ID()),
		"format-version":    strconv.Itoa(w.version),
		"content":           w.content.String(),
	}, err
}

// Add writes an entry. One that is added or deleted is recorded as the work of the writer's snapshot.
func (w *Writer) Add(e Entry) error {
	r := entryRecord{entryHead{e.Status, &w.snapshot, known(e.Sequence), known(e.FileSequence)}, fileRecordOf(e.File)}
	if e.Status == iceberg.EntryStatusEXISTING {
		r.Snapshot = &e.Snapshot
	}
	if err := checkEntry(e.Status, r.File.Content, r.File.Path); err != nil {
		return err
	}
	if w.version > 1 && r.Sequence == nil && e.Status != iceberg.EntryStatusADDED {
		return fmt.Errorf("%s has no sequence number", r.File.Path)
	}
	values := e.File.Partition()
	for i, field := range w.fields {
		plain, ok := plainOf(field.Type, values[field.ID])
		if !ok {
			return fmt.Errorf("%s: its partition value %s = %v is not of the type %s", r.File.Path, field.Name, values[field.ID], field.Type)
		}
		r.File.Partition[partitionName(i)] = plain
		w.summaries[i].add(plain)
	}
	w.files[e.Status]++
	w.rows[e.Status] += r.File.Rows
	if r.Sequence != nil && e.Status != iceberg.EntryStatusDELETED && (w.minSequence == Unknown || e.Sequence < w.minSequence) {
		w.minSequence = e.Sequence
	}
	if err := w.avro.Encode(&r); err != nil {
		return fmt.Errorf("%s: %w", r.File.Path, err)
	}
	return nil
}

// Len returns about how many bytes the manifest has so far.
func (w *Writer) Len() int { return w.out.Len() }

// Close returns the manifest's bytes, and its line for the manifest list if they are stored at path.
func (w *Writer) Close(path string) (iceberg.ManifestFile, []byte, error) {
	if err := w.avro.Close(); err != nil {
		return nil, nil, err
	}
	summaries := make([]iceberg.FieldSummary, len(w.summaries))
	for i := range w.summaries {
		summaries[i] = w.summaries[i].encode()
	}
	const added, existing, deleted = iceberg.EntryStatusADDED, iceberg.EntryStatusEXISTING, iceberg.EntryStatusDELETED
	m := iceberg.NewManifestFile(w.version, path, int64(w.out.Len()), w.spec, w.snapshot).
		Content(w.content).SequenceNum(Unknown, w.minSequence).Partitions(summaries).
		AddedFiles(w.files[added]).AddedRows(w.rows[added]).
		ExistingFiles(w.files[existing]).ExistingRows(w.rows[existing]).
		DeletedFiles(w.files[deleted]).DeletedRows(w.rows[deleted])
	return m.Build(), w.out.Bytes(), nil
}

func known(sequence int64) *int64 {
	if sequence < 0 {
		return nil
	}
	return &sequence
}

func fileRecordOf(f iceberg.DataFile) fileRecord {
	head := fileHead{
		Content: f.ContentType(), Path: f.FilePath(), Format: string(f.FileFormat()), Partition: map[string]any{},
		Rows: f.Count(), Size: f.FileSizeBytes(), Key: unlessNil(f.KeyMetadata()),
		SortOrder: f.SortOrderID(), FirstRowID: f.FirstRowID(), Referenced: f.ReferencedDataFile(),
		ContentOffset: f.ContentOffset(), ContentSize: f.ContentSizeInBytes(),
	}
	return fileRecord{head, fileDetail{
		BlockSize:   v1BlockSize,
		ColumnSizes: fromMap(f.ColumnSizes()), ValueCounts: fromMap(f.ValueCounts()),
		NullCounts: fromMap(f.NullValueCounts()), NaNCounts: fromMap(f.NaNValueCounts()),
		LowerBounds: fromMap(boundsOf(f.LowerBoundValues())), UpperBounds: fromMap(boundsOf(f.UpperBoundValues())),
		Splits: unlessNil(f.SplitOffsets()), EqualityIDs: unlessNil(f.EqualityFieldIDs()),
	}}
}

func boundsOf(bounds map[int][]byte) map[int][]byte {
	for column, bound := range bounds {
		bounds[column] = notNil(bound)
	}
	return bounds
}

func fromMap[T any](values map[int]T) *[]metric[T] {
	if values == nil {
		return nil
	}
	metrics := make([]metric[T], 0, len(values))
	for column, value := range values {
		metrics = append(metrics, metric[T]{column, &value})
	}
	slices.SortFunc(metrics, func(a, b metric[T]) int { return a.Column - b.Column })
	return &metrics
}
