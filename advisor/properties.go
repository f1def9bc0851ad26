package advisor

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/internal/catalogname"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	metricsPrefix = "write.metadata.metrics.column."
	defaultBound  = 16 // characters that Iceberg keeps of a string's bounds
	longestBound  = 128
)

// propertyChange is a table property's value before and after. Empty means unset.
type propertyChange struct {
	From string `json:"from,omitempty"`
	To   string `json:"to"`
}

// metricsChanges returns the properties that would give the named columns bounds to prune by, where they have none
// or where their values share a prefix longer than the bounds.
func (s *study) metricsChanges(columns []string) map[string]propertyChange {
	t, changes := s.Table, map[string]propertyChange{}
	for i, v := range s.survey.Table.Sample.Columns {
		if !slices.Contains(columns, v.Name) || len(v.Values) < 2 || v.Type.Equals(iceberg.UUIDType{}) {
			continue
		}
		kept, needed := s.keptLength(i), defaultBound
		if v.Type.Equals(iceberg.StringType{}) {
			needed = neededLength(v.Values)
		}
		change := propertyChange{From: t.Property(metricsPrefix + v.Name), To: fmt.Sprintf("truncate(%d)", needed)}
		if (kept == 0 || kept <= defaultBound && needed > defaultBound) && change.From != change.To && change.From != "full" {
			changes[metricsPrefix+v.Name] = change
		}
	}
	return changes
}

// keptLength returns 0 if most manifest entries lack a sampled column's bounds, and else the length of the longest.
func (s *study) keptLength(column int) (length int) {
	missing := 0
	for _, p := range s.survey.Table.Partitions {
		for _, f := range p.Files {
			if b := f.Bounds[column]; b.Min != nil {
				length, missing = max(length, 1, len([]rune(b.Min.Text))), missing-1
			} else if !b.NoValues {
				missing++
			}
		}
	}
	if missing > 0 {
		return 0
	}
	return max(length, 1)
}

// neededLength is the length of bounds that tells most of 64 equal ranges of sorted strings apart.
func neededLength(values []layout.Value) int {
	step := max(1, len(values)/64)
	var lengths []int
	for i := step; i < len(values); i += step {
		lengths = append(lengths, len([]rune(layout.Separator(values[i-step], values[i]).Text)))
	}
	slices.Sort(lengths)
	length := defaultBound
	for length < min(lengths[len(lengths)/2], longestBound) {
		length *= 2
	}
	return length
}

// metricsAdvice is for filtered columns whose files have narrow ranges that the manifests do not show.
func (s *study) metricsAdvice() []recommend.Recommendation {
	var filtered []string
	for _, v := range s.survey.Table.Sample.Columns {
		if slices.ContainsFunc(s.survey.Queries, func(q sim.Query) bool { return slices.Contains(q.Filter.Columns(), strings.ToLower(v.Name)) }) {
			filtered = append(filtered, v.Name)
		}
	}
	changes := s.metricsChanges(filtered)
	o := s.sim.ScoreBounds()
	if len(changes) == 0 || o.Reduction() < s.o.MinReduction {
		return nil
	}
	var columns []string
	for _, key := range slices.Sorted(maps.Keys(changes)) {
		columns = append(columns, strings.TrimPrefix(key, metricsPrefix))
	}
	r := s.describe(recommend.Metrics, o, o.Reduction(), 0)
	r.Key, r.Requires = strings.Join(columns, ", "), recommend.Require(s.survey.Table.Schema, columns...)
	r.Title = "Keep usable bounds for " + r.Key
	r.Summary = fmt.Sprintf("The manifests' bounds are missing or too short, so Trino opens files that it could skip. "+
		"As new files replace the present ones, queries would read up to %s less.", percent(o.Reduction()))
	r.Action, _ = json.Marshal(changes) // strings only
	return []recommend.Recommendation{r}
}

// alter returns the Trino statement that sets a table's property to a list.
func (s *study) alter(property string, list []string) string {
	name, quoted := s.Table.Name, make([]string, len(list))
	for i, item := range list {
		quoted[i] = sqlquote.String(item)
	}
	catalog := cmp.Or(catalogname.InTrino(s.o.Lake, nil)[name.Catalog], name.Catalog)
	return fmt.Sprintf("ALTER TABLE %s SET PROPERTIES %s = ARRAY[%s]",
		sqlquote.Name(catalog, name.Namespace, name.Table), property, strings.Join(quoted, ", "))
}

// trinoName spells a column as Trino's table properties want it.
func trinoName(column string) string {
	if strings.Trim(strings.ToLower(column), "abcdefghijklmnopqrstuvwxyz0123456789_.") == "" {
		return strings.ToLower(column)
	}
	return sqlquote.Ident(strings.ToLower(column))
}

// writerAdvice is for data that is overwritten before a rewrite could pay.
func (s *study) writerAdvice(best layout.Layout, life lifetime) ([]recommend.Recommendation, error) {
	l := s.sim.BestSort(sim.Sizes{File: best.FileSize, RowGroup: best.RowGroupSize})
	declared, err := layout.FromSortOrder(s.survey.Table.Schema, s.Table.Metadata.SortOrder())
	if l.Kind == "" || err == nil && slices.Equal(declared.ColumnNames(), l.ColumnNames()) {
		return nil, nil
	}
	present := s.sim.PresentSizes()
	l.FileSize, l.RowGroupSize = present.File, present.RowGroup
	perFile, err := s.sim.ScoreWriter(l)
	if err != nil {
		return nil, err
	}
	whole, err := s.sim.Score(l)
	if err != nil {
		return nil, err
	}
	// Writers sort only what they write again.
	if perFile, whole = perFile.Keeping(1-life.lasting), whole.Keeping(1-life.lasting); whole.Reduction() < s.o.MinReduction {
		return nil, nil
	}
	var names []string
	for _, name := range l.ColumnNames() {
		names = append(names, trinoName(name))
	}
	r := s.describe(recommend.Writer, whole, whole.Reduction(), 0)
	r.Key, r.Statement = l.String(), s.alter("sorted_by", names)
	r.Requires, r.Evidence.Layout = recommend.Require(s.survey.Table.Schema, l.ColumnNames()...), l.String()
	r.PredictedLow = min(r.PredictedLow, perFile.Reduction())
	r.Title = "Have its writers sort by " + strings.Join(names, ", ")
	r.Summary = fmt.Sprintf("Data is overwritten after %s, too soon for a rewrite to pay. Queries would read %s less if the job that writes it "+
		"sorted across files, as Spark does for a declared order; Trino sorts only within each file, which would save %s.",
		days(life.days), percent(whole.Reduction()), percent(max(0, perFile.Reduction())))
	return []recommend.Recommendation{r}, nil
}

// timeUnits are Iceberg's time transforms, finest first, with their length in hours.
var timeUnits = []struct {
	name  string
	hours float64
}{{"hour", 1}, {"day", 24}, {"month", 24 * 30.4}, {"year", 24 * 365}}

// partitionAdvice is for time partitions that are too small to lay out, and for a large table that is read
// by moving windows and has none.
func (s *study) partitionAdvice(best layout.Layout) ([]recommend.Recommendation, error) {
	if spec := s.Table.Metadata.PartitionSpec(); spec.IsUnpartitioned() && len(s.survey.Moving) > 0 {
		return s.firstPartitions(best)
	}
	return s.coarserPartitions(), nil
}

func (s *study) partitionBy(unit string, column layout.Field, r recommend.Recommendation) []recommend.Recommendation {
	r.Kind, r.Key = recommend.Partition, fmt.Sprintf("%s(%s)", unit, trinoName(column.Name))
	r.Title, r.Statement = "Partition by "+r.Key, s.alter("partitioning", []string{r.Key})
	r.Requires = recommend.Require(s.survey.Table.Schema, column.Name)
	return []recommend.Recommendation{r}
}

func (s *study) coarserPartitions() []recommend.Recommendation {
	field, column, partitioned := survey.TimePartition(s.Table)
	spec := s.Table.Metadata.PartitionSpec()
	if !partitioned || spec.NumFields() != 1 || s.survey.Partitions < 100 || s.survey.MedianPartition >= s.o.SmallFile {
		return nil
	}
	now := 24.0 // an identity partition is a date
	for _, unit := range timeUnits {
		if unit.name == field.Transform.String() {
			now = unit.hours
		}
	}
	for _, unit := range timeUnits {
		size := float64(s.survey.MedianPartition) * unit.hours / now
		if unit.hours > now && (size >= 4*float64(leastFile) || unit.name == "year") {
			return s.partitionBy(unit.name, column, recommend.Recommendation{Summary: fmt.Sprintf(
				"Its %d partitions hold about %s each. Trino reads such small files whole, and no layout can help inside them. By %s each would hold about %s. "+
					"The saving is not predicted: advise again once the files are rewritten.",
				s.survey.Partitions, units.Bytes(s.survey.MedianPartition), unit.name, units.Bytes(int64(size)))})
		}
	}
	return nil
}

func (s *study) firstPartitions(best layout.Layout) ([]recommend.Recommendation, error) {
	i := slices.IndexFunc(s.survey.Table.Sample.Columns, func(v *layout.Vector) bool {
		return v.IsTemporal() && len(v.Values) > 1 && slices.Contains(s.survey.Moving, strings.ToLower(v.Name))
	})
	if i < 0 {
		return nil, nil
	}
	v := s.survey.Table.Sample.Columns[i]
	hours := (v.Values[len(v.Values)-1].Number - v.Values[0].Number) * 24
	if !v.Type.Equals(iceberg.DateType{}) {
		hours /= 24 * 3600e6
	}
	for _, unit := range timeUnits[1:] {
		count := math.Ceil(hours / unit.hours)
		if size := float64(s.survey.HotBytes) / count; count >= 12 && size >= 4*float64(best.FileSize) {
			o, err := s.sim.Score(layout.Layout{Kind: layout.Linear, Columns: []layout.Column{{Name: v.Name, Transform: unit.name}},
				FileSize: best.FileSize, RowGroupSize: best.RowGroupSize})
			if err != nil || o.Reduction() < -s.o.MinReduction {
				return nil, err
			}
			r := s.describe(recommend.Partition, o, max(0, o.Reduction()), 0)
			r.Summary = fmt.Sprintf("Queries read a moving window of %s. With about %s for each %s, only new partitions would need rewriting to keep a layout.",
				v.Name, units.Bytes(int64(size)), unit.name)
			return s.partitionBy(unit.name, v.Field, r), nil
		}
	}
	return nil, nil
}
