package pq

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
)

// Stats describe one column of a row group or of a file.
type Stats struct {
	Bytes, Values, Nulls, NaNs int64
	// Min and Max bound the values that are neither null nor NaN, in Parquet's plain encoding. Both are nil if there are none.
	Min, Max []byte
	order    order
}

// order is a way to compare plainly encoded values.
type order int

const (
	unsignedBytes order = iota
	signedBytes
	integers
	floats
)

func orderOf(physical parquet.Type, t iceberg.Type) order {
	switch physical {
	case parquet.Types.Int32, parquet.Types.Int64:
		return integers
	case parquet.Types.Float, parquet.Types.Double:
		return floats
	}
	if _, ok := t.(iceberg.DecimalType); ok {
		return signedBytes
	}
	return unsignedBytes
}

func (o order) compare(a, b []byte) int {
	switch o {
	case integers:
		return cmp.Compare(asInt(a), asInt(b))
	case floats:
		return cmp.Compare(asFloat(a), asFloat(b))
	case signedBytes: // of one width
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a, b))
	}
	return bytes.Compare(a, b)
}

func asInt(b []byte) int64 {
	if len(b) == 4 {
		return int64(int32(binary.LittleEndian.Uint32(b)))
	}
	return int64(binary.LittleEndian.Uint64(b))
}

func asFloat(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}

// include widens the bounds to take in v.
func (s *Stats) include(v []byte) {
	if s.Min == nil || s.order.compare(v, s.Min) < 0 {
		s.Min = append(make([]byte, 0, len(v)), v...)
	}
	if s.Max == nil || s.order.compare(v, s.Max) > 0 {
		s.Max = append(make([]byte, 0, len(v)), v...)
	}
}

// add takes in the statistics of more rows.
func (s *Stats) add(more Stats) {
	s.Bytes, s.Values, s.Nulls, s.NaNs = s.Bytes+more.Bytes, s.Values+more.Values, s.Nulls+more.Nulls, s.NaNs+more.NaNs
	s.order = more.order
	if more.Min != nil {
		s.include(more.Min)
		s.include(more.Max)
		s.spanZeros()
	}
}

// bound returns the bounds of some cells, and counts their NaNs.
func (v *vector) bound(cells []uint64, o order) Stats {
	s := Stats{order: o}
	if len(cells) == 0 {
		return s
	}
	if isBytes(v.leaf) {
		low, high := v.extremes(cells[1:], cells[0], cells[0], o)
		s.include(v.bytes(low))
		s.include(v.bytes(high))
		return s
	}
	size := v.leaf.PhysicalType().ByteSize()
	var least, most uint64
	if o == floats {
		low, high := math.Inf(1), math.Inf(-1)
		for _, cell := range cells {
			x := floatOf(cell, size)
			if x <= low {
				low, least = x, cell
			}
			if x >= high {
				high, most = x, cell
			}
			if math.IsNaN(x) {
				s.NaNs++
			}
		}
	} else {
		low, high, shift := int64(math.MaxInt64), int64(math.MinInt64), (64-8*size)&63
		for _, cell := range cells {
			x := int64(cell) << shift >> shift
			low, high = min(low, x), max(high, x)
		}
		least, most = uint64(low), uint64(high)
	}
	if int64(len(cells)) > s.NaNs {
		s.Min, s.Max = binary.LittleEndian.AppendUint64(nil, least)[:size], binary.LittleEndian.AppendUint64(nil, most)[:size]
		s.spanZeros()
	}
	return s
}

// extremes returns the cells of the least and the greatest byte string, among some and those found so far.
func (v *vector) extremes(cells []uint64, low, high uint64, o order) (least, greatest uint64) {
	lowest, highest := v.bytes(low), v.bytes(high)
	for _, cell := range cells {
		if value := v.bytes(cell); o.compare(value, lowest) < 0 {
			low, lowest = cell, value
		} else if o.compare(value, highest) > 0 {
			high, highest = cell, value
		}
	}
	return low, high
}

// floatOf reads a cell as a floating-point number of so many bytes.
func floatOf(cell uint64, size int) float64 {
	if size == 4 {
		return float64(math.Float32frombits(uint32(cell)))
	}
	return math.Float64frombits(cell)
}

// stats describes a column chunk of type t. It decodes the chunk only where the footer is silent or in doubt.
func (s *Source) stats(group, column int, t iceberg.Type) (Stats, error) {
	st, known := s.footerStats(group, column, t)
	if known {
		return st, nil
	}
	st.Nulls = st.Values
	err := s.Values(group, column, func(v []byte) {
		st.Nulls--
		if st.order == floats && math.IsNaN(asFloat(v)) {
			st.NaNs++
		} else {
			st.include(v)
		}
	})
	st.spanZeros()
	return st, err
}

// footerStats describes a column chunk of type t, if the footer says enough and can be believed.
func (s *Source) footerStats(group, column int, t iceberg.Type) (st Stats, known bool) {
	m := s.Meta.RowGroups[group].Columns[column].MetaData
	st = Stats{Values: m.NumValues, order: orderOf(parquet.Type(m.Type), t)}
	given := m.Statistics
	if given == nil || given.NullCount == nil {
		return st, false
	}
	st.Nulls = *given.NullCount
	if st.Nulls == st.Values {
		return st, true
	}
	if given.MinValue == nil || given.MaxValue == nil || !s.Own && !s.soundBounds(column, st.order, given.MinValue, given.MaxValue) {
		return st, isRepeated(s.Meta.Schema.Column(column)) // nobody goes by the bounds of values in lists and maps
	}
	st.Min, st.Max = bytes.Clone(given.MinValue), bytes.Clone(given.MaxValue)
	st.spanZeros()
	return st, true
}

// soundBounds reports whether another writer's bounds can be used. Those of floats cannot: they say nothing of NaN.
func (s *Source) soundBounds(column int, o order, lower, upper []byte) bool {
	c := s.Meta.Schema.Column(column)
	switch o {
	case floats:
		return false
	case integers:
		if len(lower) != c.PhysicalType().ByteSize() || len(upper) != len(lower) {
			return false
		}
	case signedBytes:
		if len(lower) != c.TypeLength() || len(upper) != len(lower) {
			return false
		}
	}
	return o.compare(lower, upper) <= 0
}

// spanZeros makes a bound of zero cover both zeros, since Iceberg puts -0.0 before 0.0.
func (s *Stats) spanZeros() {
	if s.order != floats || s.Min == nil {
		return
	}
	if asFloat(s.Min) == 0 {
		s.Min[len(s.Min)-1] = 0x80
	}
	if asFloat(s.Max) == 0 {
		s.Max[len(s.Max)-1] = 0
	}
}

// Bounds returns the bounds as a manifest holds them, with strings and binaries cut to length if that is not 0.
// Either may be nil. UUIDs get none: Java compares them signed and others unsigned, so any bounds mislead someone.
func (s Stats) Bounds(t iceberg.Type, length int) (lower, upper []byte) {
	if s.Min == nil {
		return nil, nil
	}
	switch t.(type) {
	case iceberg.UUIDType:
		return nil, nil
	case iceberg.DecimalType:
		return s.decimalBound(s.Min), s.decimalBound(s.Max)
	case iceberg.StringType:
		return truncateText(s.Min, s.Max, length)
	case iceberg.BinaryType:
		return truncateBytes(s.Min, s.Max, length)
	}
	return s.Min, s.Max
}

// decimalBound gives big-endian two's complement in the fewest bytes.
func (s Stats) decimalBound(plain []byte) []byte {
	b := bytes.Clone(plain)
	if s.order == integers {
		slices.Reverse(b)
	}
	for len(b) > 1 && (b[0] == 0 && b[1] < 0x80 || b[0] == 0xff && b[1] >= 0x80) {
		b = b[1:]
	}
	return b
}

func truncateBytes(lower, upper []byte, length int) ([]byte, []byte) {
	if length == 0 {
		return lower, upper
	}
	lower = lower[:min(length, len(lower))]
	if len(upper) <= length {
		return lower, upper
	}
	for i := length - 1; i >= 0; i-- {
		if upper[i] < 0xff {
			return lower, append(bytes.Clone(upper[:i]), upper[i]+1)
		}
	}
	return lower, nil
}

// truncateText cuts between characters, and raises the upper bound so that it stays one.
func truncateText(lower, upper []byte, length int) ([]byte, []byte) {
	if !utf8.Valid(lower) || !utf8.Valid(upper) {
		return nil, nil
	}
	if length == 0 {
		return lower, upper
	}
	if low := []rune(string(lower)); len(low) > length {
		lower = []byte(string(low[:length]))
	}
	high := []rune(string(upper))
	if len(high) <= length {
		return lower, upper
	}
	for i := length - 1; i >= 0; i-- {
		if high[i]++; high[i] == 0xD800 { // surrogates are not characters
			high[i] = 0xE000
		}
		if high[i] <= utf8.MaxRune {
			return lower, []byte(string(high[:i+1]))
		}
	}
	return lower, nil
}
