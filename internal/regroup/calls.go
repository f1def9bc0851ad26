package regroup

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/trinosql"
)

const maxPrecision = 38

// ignoresRepeats reports whether an aggregate is the same however often each value occurs, and overlooks nulls.
func ignoresRepeats(c trinosql.Call) bool {
	if c.Distinct && slices.Contains([]string{"count", "sum", "avg"}, c.Func) {
		return c.Arg != nil
	}
	return slices.Contains([]string{"min", "max", "bool_and", "bool_or", "every"}, c.Func)
}

// call writes an aggregate with the value and the type that it has over the table.
func (m *matcher) call(c trinosql.Call) (string, error) {
	input := m.projectOnce
	if c.Filter != nil {
		filter, err := m.overKeys(c.Filter)
		if err != nil {
			return "", err
		}
		input = func(sql string) string { return m.projectOnce("IF(" + filter + ", " + sql + ")") }
	}
	if c.Arg == nil {
		return "coalesce(sum(" + input(RowsColumn) + "), 0)", nil
	}
	if ignoresRepeats(c) {
		if sql, ok := m.tryKeys(c.Arg); ok && c.Distinct {
			return c.Func + "(DISTINCT " + input(sql) + ")", nil
		} else if ok {
			return c.Func + "(" + input(sql) + ")", nil
		}
	}
	if c.Distinct {
		return "", fmt.Errorf("it does not hold %s(DISTINCT %s)", c.Func, c.Arg)
	}
	if sql, ok := m.merge(c.Func, c.Arg, input); ok {
		return sql, nil
	}
	return "", fmt.Errorf("it does not hold %s(%s)", c.Func, c.Arg)
}

// merge writes an aggregate as one of partial aggregates, which it passes through input.
func (m *matcher) merge(fn string, arg *trinosql.Term, input func(string) string) (string, bool) {
	typ := arg.Type()
	_, scale, isExact := typ.Digits()
	switch fn {
	case "count":
		count, ok := m.count(arg)
		return "coalesce(sum(" + input(count) + "), 0)", ok
	case "min", "max":
		if typ.Type == nil || typ.Loose {
			return "", false
		}
		extreme, ok := m.extreme(fn, arg, typ)
		return fn + "(" + input(extreme) + ")", ok
	case "sum", "avg":
	default:
		return "", false
	}
	s := summer{matcher: m, whole: typ, stored: "double"}
	if isExact {
		s.stored = trinosql.TypeSQL(iceberg.DecimalTypeOf(maxPrecision, scale))
	} else if !typ.IsFloat() {
		return "", false
	}
	sum, ok := s.sum(arg)
	switch {
	case !ok:
		return "", false
	case fn == "avg":
		count, ok := m.count(arg)
		return Average(typ.Type, input(sum), input(count)), ok && !typ.Loose
	case typ.IsInteger():
		return "sum(" + input(cast(sum, "bigint")) + ")", true // so that an overflow fails in the aggregate, as it does on the table
	case typ.IsFloat():
		return cast("sum("+input(sum)+")", trinosql.TypeSQL(typ.Type)), true
	}
	return "sum(" + input(sum) + ")", true
}

// Average writes the average of values of a type, given the columns of their partial sums and counts.
func Average(t iceberg.Type, sum, count string) string {
	total, n := "sum("+sum+")", "nullif(sum("+count+"), 0)"
	if (trinosql.Type{Type: t}).IsInteger() {
		return "(" + cast(total, "double") + " / " + n + ")"
	}
	// Dividing a decimal keeps its scale and rounds half up, as avg does.
	return cast(total+" / "+n, trinosql.TypeSQL(t))
}

func cast(sql, typ string) string { return "CAST(" + sql + " AS " + typ + ")" }

func (m *matcher) measure(fn string, t *trinosql.Term) (string, bool) {
	for _, measure := range m.measures {
		if measure.Func == fn && measure.Term.Equal(t) {
			m.Measures = append(m.Measures, measure.SQL)
			return measure.SQL, true
		}
	}
	return "", false
}

// byCase writes a partial aggregate of a CASE whose conditions depend only on keys: a whole group takes one branch.
func (m *matcher) byCase(t *trinosql.Term, partial func(*trinosql.Term) (string, bool)) (string, bool) {
	if !t.IsCase() {
		return "", false
	}
	args := make([]string, len(t.Args))
	for i, arg := range t.Args {
		write := m.tryKeys
		if t.IsResult(i) {
			write = partial
		}
		var ok bool
		if args[i], ok = write(arg); !ok {
			return "", false
		}
	}
	return t.With(args), true
}

// fallback recognises coalesce(value, otherwise), where otherwise depends only on keys.
func (m *matcher) fallback(t *trinosql.Term) (value *trinosql.Term, otherwise string, ok bool) {
	if !t.Calls("coalesce") || len(t.Args) != 2 {
		return nil, "", false
	}
	otherwise, ok = m.tryKeys(t.Args[1])
	return t.Args[0], otherwise, ok
}

// count writes how many rows of a group have a value for t.
func (m *matcher) count(t *trinosql.Term) (string, bool) {
	if sql, ok := m.measure("count", t); ok {
		return sql, true
	}
	if isNull, ok := m.tryKeys(trinosql.Operation("is null", t)); ok {
		return "IF(" + isNull + ", BIGINT '0', " + RowsColumn + ")", true
	}
	if value, otherwise, ok := m.fallback(t); ok {
		count, ok := m.count(value)
		return "IF(" + otherwise + " IS NULL, " + count + ", " + RowsColumn + ")", ok
	}
	return m.byCase(t, m.count)
}

// extreme writes the least or greatest value of t in a group, in the type of the whole aggregate.
func (m *matcher) extreme(fn string, t *trinosql.Term, whole trinosql.Type) (string, bool) {
	sql, ok := m.measure(fn, t)
	if !ok {
		sql, ok = m.tryKeys(t)
	}
	if !ok {
		return m.byCase(t, func(t *trinosql.Term) (string, bool) { return m.extreme(fn, t, whole) })
	}
	return cast(sql, trinosql.TypeSQL(whole.Type)), true
}

// summer writes partial sums for an aggregate whose argument is of the type whole, in the type stored.
type summer struct {
	*matcher
	whole  trinosql.Type
	stored string
}

func (s summer) sum(t *trinosql.Term) (string, bool) {
	if s.whole.IsFloat() && !t.Type().Is(s.whole.Type) {
		// Trino rounds each such value to the float's type before it adds them, which a stored sum did not.
		value, ok := s.tryKeys(t)
		return s.times(value, RowsColumn), ok
	}
	if sql, ok := s.measure("sum", t); ok {
		return cast(sql, s.stored), true
	}
	if value, ok := s.tryKeys(t); ok {
		return s.times(value, RowsColumn), true
	}
	if value, otherwise, ok := s.fallback(t); ok {
		sum, hasSum := s.sum(value)
		count, hasCount := s.count(value)
		rest := s.times(otherwise, "("+RowsColumn+" - "+count+")")
		sql := fmt.Sprintf("IF(%s = %s OR %s IS NULL, %s, coalesce(%s, %s) + %s)", count, RowsColumn, otherwise, sum, sum, cast("0", s.stored), rest)
		return cast(sql, s.stored), hasSum && hasCount
	}
	return s.byCase(t, s.sum)
}

// times writes the sum of n copies of a value.
func (s summer) times(value, n string) string {
	if s.whole.IsFloat() {
		value = cast(value, trinosql.TypeSQL(s.whole.Type))
	}
	return cast(cast(value, s.stored)+" * "+n, s.stored)
}
