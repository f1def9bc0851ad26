package predicate

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
)

// Stats is what is known of one column in a set of rows. The zero Stats knows nothing.
type Stats struct {
	Min, Max Value // inclusive bounds of the values other than null and NaN; nil if unknown
	NoNulls  bool
	NoNaNs   bool // of no meaning unless the column is a float or double
	NoValues bool // every row is null or NaN
}

// MayMatchFile reports whether a data file may hold a row that satisfies f, by its partition, bounds and counts.
// spec is the one that the file was written under; if it is nil, the partition is not looked at.
func (f Filter) MayMatchFile(spec *iceberg.PartitionSpec, file iceberg.DataFile) bool {
	if f.IsAny() {
		return true
	}
	metrics := MetricsOf(file)
	return f.Eval(func(leaf Filter) bool {
		return leaf.admitsFile(metrics.Stats(leaf.Field)) && leaf.admitsPartition(partitionOf(leaf.Field, spec, file))
	})
}

func (f *Filter) admitsFile(s Stats) bool {
	if len(f.Path) > 1 {
		s.NoNulls = false // writers differ on whether a null parent counts
	}
	return f.admits(&s)
}

// Eval combines the answers of leaf, which is asked about comparisons only, by f's Ands and Ors.
func (f Filter) Eval(leaf func(Filter) bool) bool {
	switch f.Op {
	case Any, "":
		return true
	case None:
		return false
	case And, Or:
		for i := range f.Args {
			if f.Args[i].Eval(leaf) == (f.Op == Or) {
				return f.Op == Or
			}
		}
		return f.Op == And
	}
	return leaf(f)
}

// Admits reports whether the comparison f may hold for a column with statistics s.
func (f Filter) Admits(s Stats) bool { return f.admits(&s) }

// admits copies neither of its large arguments, since a Survey calls it for every file.
func (f *Filter) admits(s *Stats) bool {
	switch f.Op {
	case IsNull:
		return !s.NoNulls
	case NotNull, Ne, NotIn:
		if !s.NoNaNs && IsFloat(f.Field.Type) {
			return true
		}
	}
	if s.NoValues {
		return false
	}
	if isNaN(s.Min) || isNaN(s.Max) {
		return true
	}
	switch f.Op {
	case Eq, In:
		i := 0
		if s.Min != nil {
			i, _ = slices.BinarySearchFunc(f.Values, s.Min, CompareValues)
		}
		return i < len(f.Values) && (s.Max == nil || CompareValues(f.Values[i], s.Max) <= 0)
	case Ne, NotIn:
		if s.Min != nil && s.Max != nil && CompareValues(s.Min, s.Max) == 0 {
			_, excluded := slices.BinarySearchFunc(f.Values, s.Min, CompareValues)
			return !excluded
		}
	case Lt:
		return s.Min == nil || CompareValues(s.Min, f.Values[0]) < 0
	case Le:
		return s.Min == nil || CompareValues(s.Min, f.Values[0]) <= 0
	case Gt:
		return s.Max == nil || CompareValues(s.Max, f.Values[0]) > 0
	case Ge:
		return s.Max == nil || CompareValues(s.Max, f.Values[0]) >= 0
	case Like:
		prefix := f.LikeParts()[0]
		low, _ := s.Min.(string)
		return (s.Max == nil || s.Max.(string) >= prefix) && (low < prefix || strings.HasPrefix(low, prefix))
	}
	return true
}

// Metrics holds a data file's column metrics, which iceberg-go copies at every call.
type Metrics struct {
	lower, upper        map[int][]byte
	values, nulls, nans map[int]int64
}

// MetricsOf returns the column metrics of a data file.
func MetricsOf(file iceberg.DataFile) Metrics {
	return Metrics{file.LowerBoundValues(), file.UpperBoundValues(), file.ValueCounts(), file.NullValueCounts(), file.NaNValueCounts()}
}

// FileStats returns what a data file's metrics say of one column.
func FileStats(field iceberg.NestedField, file iceberg.DataFile) Stats {
	return MetricsOf(file).Stats(field)
}

// Stats returns what the metrics say of one column. Bounds of strings may be truncated, so need not occur in the file.
func (m Metrics) Stats(field iceberg.NestedField) Stats {
	values, knowValues := m.values[field.ID]
	nulls, knowNulls := m.nulls[field.ID]
	nans, knowNaNs := m.nans[field.ID]
	s := Stats{
		NoNulls:  knowNulls && nulls == 0,
		NoNaNs:   knowNaNs && nans == 0 || !IsFloat(field.Type),
		NoValues: knowValues && knowNulls && values > 0 && nulls >= 0 && nans >= 0 && values == nulls+nans,
	}
	s.NoNaNs = s.NoNaNs || s.NoValues && nans == 0
	if _, isUUID := field.Type.(iceberg.UUIDType); isUUID {
		// Java writers take unsigned bounds from each row group and merge them signed: they hold in neither order.
		return s
	}
	if v, ok := DecodeBound(field.Type, m.lower[field.ID]); ok {
		s.Min = v
	}
	if v, ok := DecodeBound(field.Type, m.upper[field.ID]); ok {
		s.Max = v
	}
	if isNaN(s.Min) || isNaN(s.Max) || s.Min != nil && s.Max != nil && CompareValues(s.Min, s.Max) > 0 {
		s.Min, s.Max = nil, nil
	}
	return s
}
