package layout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
)

// Sample holds some rows of a table by column. Each column is reduced to ranks, so ordering rows compares only integers.
type Sample struct {
	Rows    int
	Columns []*Vector
}

// Vector is one column of a Sample.
type Vector struct {
	Field
	Values []Value  // the distinct values, ascending
	Codes  []uint32 // for each row, its index in Values, or Null
}

// Null is the code of a null. It is above all others.
func (v *Vector) Null() uint32 { return uint32(len(v.Values)) }

// Search returns the first code whose value is not below x, and whether that value equals x.
func (v *Vector) Search(x Value) (uint32, bool) {
	i, found := slices.BinarySearchFunc(v.Values, x, Value.Compare)
	return uint32(i), found
}

// cutAt returns a cut that sends the codes below code Low and all others High. The code is from 1 to len(Values)-1.
func (v *Vector) cutAt(code uint32) Value { return Separator(v.Values[code-1], v.Values[code]) }

// sortedCodes returns the codes in ascending order. It counts them, unless v is a small part of a large sample.
func (v *Vector) sortedCodes() []uint32 {
	if len(v.Values) > 8*len(v.Codes) {
		return slices.Sorted(slices.Values(v.Codes))
	}
	counts, sorted := make([]int32, len(v.Values)+1), make([]uint32, 0, len(v.Codes))
	for _, code := range v.Codes {
		counts[code]++
	}
	for code, n := range counts {
		for range n {
			sorted = append(sorted, uint32(code))
		}
	}
	return sorted
}

// NewVector encodes one value for each row; nil is a null.
func NewVector(f Field, rows []*Value) *Vector {
	type cell struct {
		Value
		row int
	}
	cells := make([]cell, 0, len(rows))
	for row, x := range rows {
		if x != nil {
			cells = append(cells, cell{*x, row})
		}
	}
	slices.SortFunc(cells, func(a, b cell) int { return a.Compare(b.Value) })
	v := &Vector{Field: f, Codes: make([]uint32, len(rows))}
	for i, c := range cells {
		if i == 0 || c.Value != cells[i-1].Value {
			v.Values = append(v.Values, c.Value)
		}
		v.Codes[c.row] = uint32(len(v.Values) - 1)
	}
	for row, x := range rows {
		if x == nil {
			v.Codes[row] = v.Null()
		}
	}
	return v
}

// Column returns the named column, or nil.
func (s *Sample) Column(name string) *Vector {
	if s == nil {
		return nil
	}
	for _, v := range s.Columns {
		if v.Name == name {
			return v
		}
	}
	return nil
}

// Subset returns the given rows of s, in the given order. Codes keep their meaning.
func (s *Sample) Subset(rows []int32) *Sample {
	sub := &Sample{Rows: len(rows)}
	for _, v := range s.Columns {
		codes := make([]uint32, len(rows))
		for i, row := range rows {
			codes[i] = v.Codes[row]
		}
		sub.Columns = append(sub.Columns, &Vector{Field: v.Field, Values: v.Values, Codes: codes})
	}
	return sub
}

// Head returns the first n rows of s, or all if it has no more. They share its memory.
func (s *Sample) Head(n int) *Sample {
	head := &Sample{Rows: min(n, s.Rows)}
	for _, v := range s.Columns {
		head.Columns = append(head.Columns, &Vector{Field: v.Field, Values: v.Values, Codes: v.Codes[:head.Rows]})
	}
	return head
}

// maxSampledText is how many characters of a string a sample keeps. Iceberg's own bounds keep 16 by default.
const maxSampledText = 128

// ReadSample reads columns from a table name or a SELECT in parentheses. It reads every row, so the caller does the sampling.
func ReadSample(ctx context.Context, sess *duck.Session, schema *iceberg.Schema, columns []string, from string) (*Sample, error) {
	fields, err := findAll(schema, columns)
	if err != nil {
		return nil, err
	}
	list, cells, targets := make([]string, len(fields)), make([]cellScanner, len(fields)), make([]any, len(fields))
	for i, f := range fields {
		list[i], targets[i] = f.ValueSQL(), &cells[i]
	}
	rows, err := sess.Query(ctx, "SELECT "+strings.Join(list, ", ")+" FROM "+from)
	if err != nil {
		return nil, fmt.Errorf("read sample: %w", err)
	}
	defer rows.Close()
	s := &Sample{}
	for ; rows.Next(); s.Rows++ {
		if err := rows.Scan(targets...); err != nil {
			return nil, fmt.Errorf("read sample: %w", err)
		}
	}
	if err := rows.Err(); err != nil {
		return nil, fmt.Errorf("read sample: %w", err)
	}
	for i, f := range fields {
		s.Columns = append(s.Columns, NewVector(f, cells[i]))
	}
	return s, nil
}

// ValueSQL returns the DuckDB expression for the field's Value: a DOUBLE or a VARCHAR.
func (f Field) ValueSQL() string {
	if f.IsText() {
		return fmt.Sprintf("left(%s, %d)", DuckDB.ordinal(f), maxSampledText)
	}
	return "CAST(" + DuckDB.ordinal(f) + " AS DOUBLE)"
}

// IsText reports whether the field's values are Text, as opposed to Number.
func (f Field) IsText() bool { return f.class.isText() }

// cellScanner collects the values of one column.
type cellScanner []*Value

func (c *cellScanner) Scan(src any) error {
	switch x := src.(type) {
	case nil:
		*c = append(*c, nil)
	case float64:
		*c = append(*c, new(Number(x)))
	case string:
		*c = append(*c, &Value{Text: x})
	default:
		return fmt.Errorf("unexpected %T in a sample", src)
	}
	return nil
}

func findAll(schema *iceberg.Schema, names []string) ([]Field, error) {
	fields := make([]Field, len(names))
	for i, name := range names {
		var err error
		if fields[i], err = (Column{Name: name}).find(schema); err != nil {
			return nil, err
		}
	}
	return fields, nil
}
