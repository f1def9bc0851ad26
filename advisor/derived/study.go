package derived

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	// surveyFiles is how many data files have their bounds tested against each filter.
	surveyFiles = 256
	// Candidates are built on trialFiles of those, or on as few as two if they would pass trialRows.
	trialFiles = 8
	trialRows  = 1 << 20
)

// study is one table's workload, measured against its files.
type study struct {
	*recommend.Workload
	schema *iceberg.Schema
	bytes  float64 // of all data files
	survey []lake.File
	trial  []lake.File
	reads  []*read

	shares map[int]float64 // each field's share of the bytes
	// distinct is, for some fields, the share of the trial files' rows that bring a value new to their file.
	distinct map[int]float64
	added    float64 // bytes a day
}

// read is a logged scan.
type read struct {
	recommend.Scan
	filter predicate.Filter
	text   string // of the logged filter
	// exposed is what the files that bounds do not prune hold of the scan's columns, and before what it reads now.
	// The latter may be less, as Trino also skips row groups.
	exposed, before float64
	weights         []float64 // the size of each trial file, or 0 if bounds prune it
	shape           shape
	now             outcome // given the table's present indexes and the advice chosen so far
}

func newStudy(w *recommend.Workload) *study { return newStudyOn(w, pickByDemand) }

// newStudyOn has pick choose the trial files, given the bytes that are read of each in a day.
func newStudyOn(w *recommend.Workload, pick func(files []lake.File, demand []float64) []int) *study {
	s := &study{Workload: w, schema: w.Table.Metadata.CurrentSchema(), bytes: sizeOf(w.Files.Data)}
	sorted := slices.SortedFunc(slices.Values(w.Files.Data), func(a, b lake.File) int { return cmp.Compare(a.FilePath(), b.FilePath()) })
	for i := range min(surveyFiles, len(sorted)) {
		s.survey = append(s.survey, sorted[i*len(sorted)/min(surveyFiles, len(sorted))])
	}
	s.shares, s.distinct = s.columnShares(), map[int]float64{}
	s.added, _ = activity(w.Table)
	surveyed := max(1, sizeOf(s.survey))
	kept := map[string][]bool{}
	demand := make([]float64, len(s.survey))
	for _, scan := range w.Scans {
		r := &read{Scan: scan, filter: predicate.Bind(scan.Filter, s.schema), text: scan.Filter.String()}
		if kept[r.text] == nil {
			kept[r.text] = s.keptByBounds(r.filter)
		}
		share := s.shareOf(scan.Columns)
		for i, f := range s.survey {
			if size := share * float64(f.FileSizeBytes()); kept[r.text][i] {
				r.exposed, demand[i] = r.exposed+size*s.bytes/surveyed, demand[i]+size*scan.PerDay
			}
		}
		if r.before = r.exposed; scan.Bytes != nil {
			r.before = float64(*scan.Bytes)
		}
		s.reads = append(s.reads, r)
	}
	for _, i := range pick(s.survey, demand) {
		s.trial = append(s.trial, s.survey[i])
		for _, r := range s.reads {
			weight := 0.0
			if kept[r.text][i] {
				weight = float64(s.survey[i].FileSizeBytes())
			}
			r.weights = append(r.weights, weight)
		}
	}
	return s
}

func sizeOf(files []lake.File) (size float64) {
	for _, f := range files {
		size += float64(f.FileSizeBytes())
	}
	return size
}

func (s *study) keptByBounds(f predicate.Filter) []bool {
	kept := make([]bool, len(s.survey))
	for i, file := range s.survey {
		kept[i] = f.MayMatchFile(s.Table.Metadata.PartitionSpecByID(int(file.SpecID())), file)
	}
	return kept
}

// pickByDemand spreads the trial files evenly over the bytes that the workload reads.
func pickByDemand(files []lake.File, demand []float64) (picked []int) {
	var total, sum, rows float64
	for i, f := range files {
		if f.FileFormat() != iceberg.ParquetFile {
			demand[i] = 0
		}
		total, rows = total+demand[i], rows+float64(f.Count())
	}
	n := min(trialFiles, max(2, math.Floor(trialRows*float64(len(files))/max(1, rows))))
	for i := range files {
		if sum += demand[i]; demand[i] > 0 && sum >= (float64(len(picked))+0.5)*total/n {
			picked = append(picked, i)
		}
	}
	return picked
}

// columnShares returns each field's share of the table's bytes.
func (s *study) columnShares() map[int]float64 {
	shares, total := map[int]float64{}, 0.0
	for _, f := range s.survey {
		for id, size := range f.ColumnSizes() {
			shares[id], total = shares[id]+float64(size), total+float64(size)
		}
	}
	for id := range shares {
		shares[id] /= max(1, total)
	}
	return shares
}

// shareOf gives a column whose size is not recorded the average share.
func (s *study) shareOf(columns []string) (share float64) {
	for _, column := range columns {
		if field, _, ok := predicate.FindColumn(s.schema, column); ok {
			share += cmp.Or(s.shares[field.ID], 1/float64(s.schema.NumFields()))
		}
	}
	return min(share, 1)
}

// activity returns how many bytes of data files are added to a table in a day, and how many commits change its rows.
// The oldest snapshot is left out, as it is often the initial load.
func activity(t *lake.Table) (bytes, commits float64) {
	days := 1.0
	for s := t.Head(""); s != nil; s = t.Parent(s) {
		if t.Parent(s) == nil {
			days = max(days, time.Since(time.UnixMilli(s.TimestampMs)).Hours()/24)
			break
		}
		added, _ := strconv.ParseFloat(lake.SummaryOf(s, "added-files-size"), 64)
		if bytes += added; s.Summary == nil || s.Summary.Operation != table.OpReplace {
			commits++
		}
	}
	return bytes / days, commits / days
}
