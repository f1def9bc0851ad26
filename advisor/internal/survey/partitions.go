package survey

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/lake/arrival"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

type partition struct {
	index       int
	files       []lake.File
	bytes, rows float64
	traffic     float64 // the scans that reach it in a day
	values      bareFile
}

// bareFile is a file of which only the partition is known.
type bareFile struct {
	iceberg.DataFile
	values map[int]any
}

func (f bareFile) Partition() map[int]any         { return f.values }
func (bareFile) LowerBoundValues() map[int][]byte { return nil }
func (bareFile) UpperBoundValues() map[int][]byte { return nil }
func (bareFile) ValueCounts() map[int]int64       { return nil }
func (bareFile) NullValueCounts() map[int]int64   { return nil }
func (bareFile) NaNValueCounts() map[int]int64    { return nil }

func partitionsOf(files []lake.File) []*partition {
	byKey := map[string]*partition{}
	for _, f := range files {
		key := lake.PartitionKey(f)
		if byKey[key] == nil {
			byKey[key] = &partition{values: bareFile{f, f.Partition()}}
		}
		p := byKey[key]
		p.files, p.bytes, p.rows = append(p.files, f), p.bytes+float64(f.FileSizeBytes()), p.rows+float64(f.Count())
	}
	var all []*partition
	for i, key := range slices.Sorted(maps.Keys(byKey)) {
		p := byKey[key]
		slices.SortFunc(p.files, arrival.Compare)
		p.index, all = i, append(all, p)
	}
	return all
}

// sources returns the lower-case names of the columns that any of a table's specs partitions by.
func sources(t *lake.Table, skipBuckets bool) (names []string) {
	for _, spec := range t.Metadata.PartitionSpecs() {
		for _, f := range spec.Fields() {
			_, bucket := f.Transform.(iceberg.BucketTransform)
			if name, ok := t.Metadata.CurrentSchema().FindColumnName(f.SourceID()); ok && (!bucket || !skipBuckets) {
				names = append(names, strings.ToLower(name))
			}
		}
	}
	return names
}

// mapLeaves returns e with each comparison replaced.
func mapLeaves(e predicate.Expr, change func(predicate.Expr) predicate.Expr) predicate.Expr {
	if e.Column != "" {
		return change(e)
	}
	args := make([]predicate.Expr, len(e.Args))
	for i, arg := range e.Args {
		args[i] = mapLeaves(arg, change)
	}
	switch e.Op {
	case predicate.And:
		return predicate.AllOf(args...)
	case predicate.Or:
		return predicate.AnyOf(args...)
	}
	return e
}

// restrict keeps the comparisons on the named columns.
func restrict(e predicate.Expr, names []string) predicate.Expr {
	return mapLeaves(e, func(leaf predicate.Expr) predicate.Expr {
		if named(names, leaf.Column) {
			return leaf
		}
		return predicate.Expr{}
	})
}

func named(names []string, column string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, column) })
}

// reachOf returns, for each query, which partitions their values do not rule out. It adds up each partition's traffic.
func reachOf(t *lake.Table, all []*partition, queries []sim.Query) [][]bool {
	names, known, specs := sources(t, false), map[string][]bool{}, t.Specs()
	reach := make([][]bool, len(queries))
	for i, q := range queries {
		e := restrict(q.Filter, names)
		key := e.String()
		if known[key] == nil {
			filter := predicate.Bind(e, t.Metadata.CurrentSchema())
			known[key] = make([]bool, len(all))
			for j, p := range all {
				known[key][j] = filter.MayMatchFile(specs[p.values.SpecID()], p.values)
			}
		}
		reach[i] = known[key]
		for j, p := range all {
			if reach[i][j] {
				p.traffic += q.Weight
			}
		}
	}
	return reach
}

// Standings has an entry for each partition of t, the surveyed table. It sorts all their files by age.
func (s *Survey) Standings(t *lake.Table) []Standing {
	committed := map[int64]time.Time{}
	for _, snapshot := range t.Metadata.Snapshots() {
		committed[snapshot.SnapshotID] = time.UnixMilli(snapshot.TimestampMs)
	}
	standings := make([]Standing, len(s.all))
	for i, p := range s.all {
		standings[i] = Standing{p.bytes, p.bytes * p.traffic, p.written(committed)}
	}
	return standings
}

func (p *partition) written(committed map[int64]time.Time) (at time.Time) {
	left := p.bytes / 2
	for _, f := range slices.SortedFunc(slices.Values(p.files), func(a, b lake.File) int { return committed[a.AddedBy].Compare(committed[b.AddedBy]) }) {
		if at, left = committed[f.AddedBy], left-float64(f.FileSizeBytes()); left < 0 {
			break
		}
	}
	return at
}

// describe sums up the partitions. If they are by time, and queries hardly reach the older ones, those are left out of Hot.
func (s *Survey) describe(t *lake.Table, all []*partition) {
	s.all = all
	var bytes, load float64
	for _, p := range all {
		bytes, load = bytes+p.bytes, load+p.bytes*p.traffic
	}
	bySize := slices.SortedFunc(slices.Values(all), func(a, b *partition) int { return cmp.Compare(a.bytes, b.bytes) })
	s.Partitions, s.MedianPartition, s.HotBytes = len(all), int64(bySize[len(all)/2].bytes), int64(bytes)

	field, column, found := TimePartition(t)
	starts := map[*partition]predicate.Value{}
	for _, p := range all {
		if found {
			starts[p] = predicate.PartitionStats(column.Type, field.Transform, p.values.values[field.FieldID]).Min
		}
		if starts[p] == nil {
			return
		}
	}
	byAge := slices.SortedFunc(slices.Values(all), func(a, b *partition) int { return predicate.CompareValues(starts[a], starts[b]) })
	var coldBytes, coldLoad float64
	for i, p := range byAge {
		if i > 0 && starts[p] != starts[byAge[i-1]] && coldBytes > bytes/2 {
			s.Hot = predicate.Compare(strings.ToLower(column.Name), predicate.Ge, predicate.LiteralOf(column.Type, starts[p]))
			s.HotBytes = int64(bytes - coldBytes)
		}
		if coldBytes, coldLoad = coldBytes+p.bytes, coldLoad+p.bytes*p.traffic; coldLoad > 0.01*load {
			return
		}
	}
}

// TimePartition returns the first field of a table's spec that divides it by a date or a timestamp, and that column.
func TimePartition(t *lake.Table) (iceberg.PartitionField, layout.Field, bool) {
	spec := t.Metadata.PartitionSpec()
	for _, pf := range spec.Fields() {
		for _, f := range layout.Fields(t.Metadata.CurrentSchema()) {
			if _, isTime := pf.Transform.(iceberg.TimeTransform); f.ID == pf.SourceID() && f.IsTemporal() && (isTime || pf.Transform.String() == "identity") {
				return pf, f, true
			}
		}
	}
	return iceberg.PartitionField{}, layout.Field{}, false
}

// aligned returns the fields whose range differs between partitions: their sources, and what rises with those.
func aligned(t *lake.Table, all []*partition, fields []layout.Field) (names []string) {
	var sets [][]lake.File
	for i := 0; i < len(all); i += len(all)/maxPartitions + 1 {
		sets = append(sets, all[i].files[:min(len(all[i].files), 64)])
	}
	partitioned := sources(t, true)
	for i, share := range coverage(sets, fields) {
		if share < 0.3 || slices.Contains(partitioned, strings.ToLower(fields[i].Name)) {
			names = append(names, fields[i].Name)
		}
	}
	return names
}

// coverage returns, for each field, the share of the pairs of sets whose bounds meet.
// It is 1 where bounds are missing, and near 0 for a column that the sets are in the order of.
func coverage(sets [][]lake.File, fields []layout.Field) []float64 {
	lows, highs := make([][]layout.Value, len(fields)), make([][]layout.Value, len(fields))
	for _, set := range sets {
		all := make([][]layout.Value, len(fields))
		for _, f := range set {
			for i, b := range manifestBounds(f, fields) {
				if b.Min != nil && b.Max != nil {
					all[i] = append(all[i], *b.Min, *b.Max)
				}
			}
		}
		for i, values := range all {
			if len(values) > 0 {
				lows[i], highs[i] = append(lows[i], slices.MinFunc(values, layout.Value.Compare)), append(highs[i], slices.MaxFunc(values, layout.Value.Compare))
			}
		}
	}
	shares := slices.Repeat([]float64{1}, len(fields))
	for i := range fields {
		if len(lows[i]) < len(sets) || len(sets) == 0 {
			continue
		}
		var meeting float64
		for a := range sets {
			for b := range sets {
				if lows[i][a].Compare(highs[i][b]) <= 0 && lows[i][b].Compare(highs[i][a]) <= 0 {
					meeting++
				}
			}
		}
		shares[i] = meeting / float64(len(sets)*len(sets))
	}
	return shares
}
