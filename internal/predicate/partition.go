package predicate

import (
	"math"
	"math/big"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
)

// partitionValue is a file's value for one partition field, and what that says of the field's source column.
type partitionValue struct {
	transform iceberg.Transform
	value     any
	stats     Stats
}

// partitionOf returns a file's partition values that come from one column.
func partitionOf(field iceberg.NestedField, spec *iceberg.PartitionSpec, file iceberg.DataFile) (values []partitionValue) {
	if spec == nil {
		return nil
	}
	for _, pf := range spec.FieldsBySourceID(field.ID) {
		if value, ok := file.Partition()[pf.FieldID]; ok && len(pf.SourceIDs) == 1 {
			values = append(values, partitionValue{pf.Transform, value, PartitionStats(field.Type, pf.Transform, value)})
		}
	}
	return values
}

func (f Filter) admitsPartition(values []partitionValue) bool {
	for _, p := range values {
		if !f.Admits(p.stats) {
			return false
		}
		if b, ok := p.transform.(iceberg.BucketTransform); ok && !f.admitsBucket(b, p.value) {
			return false
		}
	}
	return true
}

func (f Filter) admitsBucket(b iceberg.BucketTransform, value any) bool {
	bucket, ok := ValueOf(iceberg.PrimitiveTypes.Int32, value)
	if !ok || f.Op != Eq && f.Op != In {
		return true
	}
	return slices.ContainsFunc(f.Values, func(v Value) bool {
		var hashed iceberg.Literal
		switch v := v.(type) {
		case int64:
			if hashed = iceberg.Int64Literal(v); ticksPerSecond(f.Field.Type) == nanos {
				hashed = iceberg.TimestampNsLiteral(v)
			}
		case string:
			hashed = iceberg.BinaryLiteral(v)
		case *big.Int:
			hashed = iceberg.DecimalLiteral{Val: decimal128.FromBigInt(v)}
		default:
			return true
		}
		got, ok := b.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: hashed}).Val.(iceberg.Int32Literal)
		return !ok || int64(got) == bucket
	})
}

// PartitionStats returns what a partition value says of its source column, which has type t.
func PartitionStats(t iceberg.Type, transform iceberg.Transform, value any) Stats {
	var s Stats
	switch transform := transform.(type) {
	case iceberg.IdentityTransform:
		if v, ok := ValueOf(t, value); ok && isNaN(v) {
			s.NoValues = true
		} else if ok {
			s = Stats{Min: v, Max: v, NoNaNs: true}
		}
	case iceberg.TruncateTransform:
		if v, ok := ValueOf(t, value); ok {
			s = truncated(v, int64(transform.Width))
		}
	case iceberg.YearTransform, iceberg.MonthTransform, iceberg.DayTransform, iceberg.HourTransform:
		if n, ok := ValueOf(iceberg.PrimitiveTypes.Date, value); ok {
			s = period(t, transform, int(n.(int64)))
		}
	case iceberg.BucketTransform:
	default:
		return Stats{}
	}
	if value == nil {
		return Stats{NoValues: true, NoNaNs: true}
	}
	s.NoNulls = true
	return s
}

func truncated(v Value, width int64) Stats {
	switch v := v.(type) {
	case int64:
		// Truncating the least int or long wraps around to one of the greatest.
		if v <= math.MaxInt64-width && (v <= math.MaxInt32-width || v > math.MaxInt32) {
			return Stats{Min: v, Max: v + width - 1}
		}
	case *big.Int:
		return Stats{Min: v, Max: new(big.Int).Add(v, big.NewInt(width-1))}
	case string:
		if int64(len(v)) < width {
			return Stats{Min: v, Max: v}
		}
		if n := len(v) - 1; n >= 0 && v[n] < 0xff && utf8.ValidString(v) {
			return Stats{Min: v, Max: v[:n] + string([]byte{v[n] + 1})}
		}
		return Stats{Min: v}
	}
	return Stats{}
}

// wrappedHours is the distance from 1970 at which an hour may stand for one at the other end of time: the hours of the
// greatest and least timestamps do not fit an int, and Java lets them wrap around.
const wrappedHours = 1<<32 - math.MaxInt64/(3600*micros) - 1

// period returns the range of the nth year, month, day or hour since 1970.
func period(t iceberg.Type, transform iceberg.Transform, n int) Stats {
	start := func(n int) int64 {
		var years, months, days, hours int
		switch transform.(type) {
		case iceberg.YearTransform:
			years = n
		case iceberg.MonthTransform:
			months = n
		case iceberg.DayTransform:
			days = n
		default:
			hours = n
		}
		return time.Date(1970+years, time.Month(1+months), 1+days, hours, 0, 0, 0, time.UTC).Unix()
	}
	if _, hourly := transform.(iceberg.HourTransform); hourly && (n >= wrappedHours || n <= -wrappedHours) {
		return Stats{}
	}
	from, to := start(n), start(n+1)
	if n <= 0 {
		from = start(n - 1) // Iceberg before 0.11 rounded times before 1970 up
	}
	if _, isDate := t.(iceberg.DateType); isDate {
		return Stats{Min: from / secondsPerDay, Max: to/secondsPerDay - 1}
	}
	ticks := ticksPerSecond(t)
	if ticks == 0 || from < math.MinInt64/ticks || to > math.MaxInt64/ticks {
		return Stats{}
	}
	return Stats{Min: from * ticks, Max: to*ticks - 1}
}
