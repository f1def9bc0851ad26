package survey

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/lake/arrival"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
)

// Input is the planner's view of some files.
type Input struct {
	Partitions []*plan.Partition // by name
	// Files holds each partition's files, by its key, in the order of plan.Partition.Files.
	Files map[string][]lake.File
	// Unreadable names the partitions with files that were left out because of their format.
	Unreadable []plan.Skip
}

// Describe prepares the files that the goal selects for planning. With anyFormat, ORC and Avro files are included.
func Describe(t *lake.Table, deletes *Deletes, g Goal, anyFormat bool) Input {
	in := Input{Files: map[string][]lake.File{}}
	d := describer{Goal: g, table: t, deletes: deletes, reach: deletes.reach(), judge: g.Judge(t), added: map[int64]time.Time{}}
	d.runs = map[int64]string{}
	for _, s := range t.Metadata.Snapshots() {
		d.added[s.SnapshotID] = time.UnixMilli(s.TimestampMs)
		if g.RunsByCommit && s.Summary != nil && s.Summary.Operation == table.OpReplace {
			d.runs[s.SnapshotID] = fmt.Sprint(s.SnapshotID)
		}
	}
	unreadable := map[string]bool{}
	for _, f := range deletes.files.Data {
		if !d.matches(g.Where, f) {
			continue
		}
		key := lake.PartitionKey(f)
		switch format := foreignFormat(append(deletes.For(f), f)); {
		case format == "" || anyFormat:
			in.Files[key] = append(in.Files[key], f)
		case !unreadable[key]:
			unreadable[key] = true
			in.Unreadable = append(in.Unreadable, plan.Skip{Key: key, Partition: t.PartitionPath(f),
				Reason: format + " files, which only the trino engine can rewrite"})
		}
	}
	for key, files := range in.Files {
		// Oldest first, so that a plain merge keeps the order of arrival.
		slices.SortFunc(files, arrival.Compare)
		in.Partitions = append(in.Partitions, d.partition(key, files))
	}
	slices.SortFunc(in.Partitions, func(a, b *plan.Partition) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Key, b.Key))
	})
	return in
}

func foreignFormat(files []lake.File) string {
	for _, f := range files {
		if f.FileFormat() != iceberg.ParquetFile && !lake.IsDeletionVector(f) {
			return string(f.FileFormat())
		}
	}
	return ""
}

type describer struct {
	Goal
	table   *lake.Table
	deletes *Deletes
	reach   map[string]int64
	judge   func(lake.File) (ordered, exact bool)
	added   map[int64]time.Time // by snapshot
	runs    map[int64]string    // likewise
}

func (d *describer) matches(filter predicate.Filter, f lake.File) bool {
	return filter.IsAny() || filter.MayMatchFile(d.table.Metadata.PartitionSpecByID(int(f.SpecID())), f)
}

func (d *describer) partition(key string, files []lake.File) *plan.Partition {
	p := &plan.Partition{Key: key, Name: d.table.PartitionPath(files[0]), Spec: files[0].SpecID(), Files: make([]plan.File, len(files))}
	deleteFiles := map[string]bool{}
	for i, f := range files {
		pf := plan.File{Path: f.FilePath(), Size: f.FileSizeBytes(), Rows: f.Count(), Run: cmp.Or(StampOf(f.FilePath()).Run, d.runs[f.AddedBy])}
		pf.Ordered, pf.Exact = d.judge(f)
		// A file whose snapshot has expired counts as old.
		pf.Exempt = d.added[f.AddedBy].Before(d.LayoutSince) || !d.matches(d.LayoutWhere, f)
		var deleted float64
		for _, del := range d.deletes.For(f) {
			key := lake.Key(del)
			deleteFiles[key], pf.HasDeletes = true, true
			deleted += float64(del.Count()) * float64(pf.Rows) / float64(max(d.reach[key], 1))
		}
		pf.DeletedRows = int64(math.Round(min(deleted, float64(pf.Rows))))
		p.Files[i] = pf
	}
	p.DeleteFiles = len(deleteFiles)
	d.addRanges(p.Files, files)
	return p
}

// addRanges gives each file its bounds on the first key of a linear layout, or on every key of another.
func (d *describer) addRanges(described []plan.File, files []lake.File) {
	columns := d.Layout.Columns
	if d.Layout.Kind == layout.Linear {
		columns = columns[:1]
	}
	if len(columns) == 0 {
		return
	}
	fields, stats := make([]iceberg.NestedField, len(columns)), make([][]predicate.Stats, len(columns))
	for c, column := range columns {
		fields[c], _ = d.table.Metadata.CurrentSchema().FindFieldByID(column.ID) // the layout is bound
	}
	for _, f := range files {
		metrics := predicate.MetricsOf(f)
		for c, field := range fields {
			stats[c] = append(stats[c], metrics.Stats(field))
		}
	}
	for _, column := range stats {
		for i, r := range ranges(column) {
			described[i].Ranges = append(described[i].Ranges, r)
		}
	}
}

// ranges puts the bounds of one column on a common scale. A file of only nulls is a point at the end.
func ranges(stats []predicate.Stats) []plan.Range {
	skip, top := commonPrefix(stats), math.Inf(-1)
	out := make([]plan.Range, len(stats))
	for i, s := range stats {
		out[i] = plan.Range{Lo: position(s.Min, skip, math.Inf(-1)), Hi: position(s.Max, skip, math.Inf(1))}
		if !s.NoValues {
			top = max(top, out[i].Hi)
		}
	}
	for i, s := range stats {
		if s.NoValues {
			out[i] = plan.Range{Lo: top, Hi: top}
		}
	}
	return out
}

// commonPrefix returns how many leading bytes all the bounds of a text column share.
func commonPrefix(stats []predicate.Stats) int {
	var prefix string
	first := true
	for _, s := range stats {
		for _, bound := range []predicate.Value{s.Min, s.Max} {
			if text, ok := bound.(string); ok {
				if first {
					prefix, first = text, false
				}
				for !strings.HasPrefix(text, prefix) {
					prefix = prefix[:len(prefix)-1]
				}
			}
		}
	}
	return len(prefix)
}

func position(v predicate.Value, skip int, unknown float64) float64 {
	switch v := v.(type) {
	case int64:
		return float64(v)
	case float64:
		return v
	case *big.Int:
		x, _ := v.Float64()
		return x
	case string:
		var head [8]byte
		copy(head[:], v[skip:])
		return float64(binary.BigEndian.Uint64(head[:]))
	}
	return unknown
}
