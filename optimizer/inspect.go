package optimizer

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/optimizer/internal/activity"
	"github.com/sastrugi/sastrugi/optimizer/internal/survey"
)

// How much of a table a TableDetail lists.
const (
	listedPartitions = 1000
	listedSnapshots  = 100
)

// sizeLimits are the upper ends of the histogram's buckets; the last bucket has none.
var sizeLimits = []int64{64 * units.KiB, units.MiB, 8 * units.MiB, 32 * units.MiB, 128 * units.MiB, 512 * units.MiB, units.GiB, 0}

// TableDetail describes a table's current snapshot, from its metadata alone.
type TableDetail struct {
	TableSummary
	Location      string        `json:"location"`
	FormatVersion int           `json:"format_version"`
	Snapshot      int64         `json:"snapshot,omitempty,string"`
	Columns       []TableColumn `json:"columns"`
	PartitionedBy []string      `json:"partitioned_by"`
	Problem       string        `json:"problem,omitempty" doc:"Why the table cannot be rewritten as it is."`
	BytesInLayout int64         `json:"bytes_in_layout"`

	FileSizes      []SizeBucket      `json:"file_sizes"`
	Deletes        DeleteCounts      `json:"deletes"`
	PartitionCount int               `json:"partition_count"`
	Partitions     []PartitionDetail `json:"partitions" doc:"Up to 1000, those with the most small files and delete files first."`
	History        []SnapshotDetail  `json:"history" doc:"The latest 100 snapshots of main, newest first."`
}

// TableColumn is a top-level column.
type TableColumn struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// SizeBucket counts the data files that are smaller than Below and in no earlier bucket.
type SizeBucket struct {
	Below int64 `json:"below,omitempty" doc:"Absent from the last bucket."`
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
}

// DeleteCounts describes a table's delete files.
type DeleteCounts struct {
	PositionFiles int   `json:"position_files"`
	EqualityFiles int   `json:"equality_files"`
	Vectors       int   `json:"vectors"`
	Dangling      int   `json:"dangling" doc:"Those that apply to no data file."`
	Records       int64 `json:"records"`
}

// PartitionDetail describes one partition.
type PartitionDetail struct {
	Partition     string  `json:"partition"`
	Bytes         int64   `json:"bytes"`
	Rows          int64   `json:"rows"`
	DataFiles     int     `json:"data_files"`
	SmallFiles    int     `json:"small_files"`
	DeleteFiles   int     `json:"delete_files"`
	BytesInLayout int64   `json:"bytes_in_layout"`
	Overlap       float64 `json:"overlap,omitempty" doc:"How many sorted runs hold a value of the layout's first column, on average. 1 is best."`
}

// SnapshotDetail describes one commit.
type SnapshotDetail struct {
	ID           int64     `json:"id,string"`
	At           time.Time `json:"at"`
	Operation    string    `json:"operation"`
	Engine       string    `json:"engine,omitempty"`
	Job          int64     `json:"job,omitempty" doc:"The job of Sastrugi's that made it."`
	FilesAdded   int64     `json:"files_added"`
	FilesRemoved int64     `json:"files_removed"`
	DeletesAdded int64     `json:"deletes_added"`
	BytesAdded   int64     `json:"bytes_added"`
}

// Inspect reads a table's manifests and describes it. It works on tables that cannot be rewritten, too.
func (s *Service) Inspect(ctx context.Context, name lake.Name) (*TableDetail, error) {
	t, err := s.lake.Load(ctx, name)
	if err != nil {
		return nil, err
	}
	in, problem := s.settings(ctx, t, Request{})
	if problem != nil {
		if in.goal, err = survey.NewGoal(t, layout.Layout{}, 0); err != nil {
			return nil, err
		}
		in.rules.Target = in.goal.Layout.FileSize
	}
	sizes := newHistogram()
	var unsupported error
	firstUnsupported := math.MaxInt
	census, err := s.reader.Census(ctx, t, in.goal, func(manifest int, data []lake.File) {
		sizes.add(data)
		if err := rows.Check(t, &lake.Files{Data: data}); err != nil && manifest < firstUnsupported {
			unsupported, firstUnsupported = err, manifest
		}
	})
	if err != nil {
		return nil, err
	}
	d := &TableDetail{TableSummary: s.summarize(&review{work: &work{intent: in, view: census.View}}),
		FileSizes: sizes, Deletes: countDeletes(census.View.Files.Deletes), History: history(t)}
	d.Deletes.Dangling = census.Dangling
	if problem = cmp.Or(problem, unsupported, rows.Check(t, census.View.Files)); problem != nil {
		d.Problem = problem.Error()
	}
	d.addDefinition(t)
	d.addPartitions(census.Partitions)
	return d, nil
}

func (d *TableDetail) addDefinition(t *lake.Table) {
	d.Location, d.FormatVersion, d.Snapshot, d.PartitionedBy = t.Metadata.Location(), t.Metadata.Version(), headID(t), []string{}
	schema, spec := t.Metadata.CurrentSchema(), t.Metadata.PartitionSpec()
	for _, f := range schema.Fields() {
		d.Columns = append(d.Columns, TableColumn{f.Name, f.Type.String()})
	}
	for _, f := range spec.Fields() {
		text, _ := schema.FindColumnName(f.SourceID())
		if transform := f.Transform.String(); transform != "identity" {
			text = transform + "(" + text + ")"
		}
		d.PartitionedBy = append(d.PartitionedBy, text)
	}
}

func (d *TableDetail) addPartitions(partitions []*survey.Tally) {
	d.PartitionCount, d.Partitions = len(partitions), []PartitionDetail{}
	for _, p := range partitions {
		d.BytesInLayout += p.OrderedBytes
		d.Partitions = append(d.Partitions, PartitionDetail{Partition: p.Name, Bytes: p.Bytes, Rows: p.Rows, DataFiles: p.Files,
			SmallFiles: p.SmallFiles, DeleteFiles: p.Deletes, BytesInLayout: p.OrderedBytes, Overlap: p.Overlap})
	}
	slices.SortStableFunc(d.Partitions, func(a, b PartitionDetail) int { return b.SmallFiles + b.DeleteFiles - a.SmallFiles - a.DeleteFiles })
	d.Partitions = d.Partitions[:min(len(d.Partitions), listedPartitions)]
}

type histogram []SizeBucket

func newHistogram() histogram {
	buckets := make(histogram, len(sizeLimits))
	for i, limit := range sizeLimits {
		buckets[i].Below = limit
	}
	return buckets
}

func (h histogram) add(files []lake.File) {
	for _, f := range files {
		b := &h[slices.IndexFunc(sizeLimits, func(limit int64) bool { return limit == 0 || f.FileSizeBytes() < limit })]
		b.Files, b.Bytes = b.Files+1, b.Bytes+f.FileSizeBytes()
	}
}

func countDeletes(files []lake.File) (c DeleteCounts) {
	for _, f := range files {
		switch c.Records += f.Count(); {
		case lake.IsDeletionVector(f):
			c.Vectors++
		case f.ContentType() == iceberg.EntryContentEqDeletes:
			c.EqualityFiles++
		default:
			c.PositionFiles++
		}
	}
	return c
}

func history(t *lake.Table) []SnapshotDetail {
	number := func(s *table.Snapshot, key string) int64 {
		n, _ := strconv.ParseInt(lake.SummaryOf(s, key), 10, 64) // writers leave out what is zero
		return n
	}
	details := []SnapshotDetail{}
	for s := t.Head(""); s != nil && len(details) < listedSnapshots; s = t.Parent(s) {
		d := SnapshotDetail{
			ID: s.SnapshotID, At: time.UnixMilli(s.TimestampMs), Engine: activity.Engine(s), Job: number(s, jobKey),
			FilesAdded: number(s, "added-data-files"), FilesRemoved: number(s, "deleted-data-files"),
			DeletesAdded: number(s, "added-delete-files"), BytesAdded: number(s, "added-files-size"),
		}
		if s.Summary != nil {
			d.Operation = string(s.Summary.Operation)
		}
		details = append(details, d)
	}
	return details
}
