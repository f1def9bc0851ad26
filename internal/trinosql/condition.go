package trinosql

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// outcome is the set of truth values that is asked for: true or false, and perhaps null as well.
type outcome struct{ value, orNull bool }

var (
	isTrue    = outcome{value: true}
	isNotTrue = outcome{orNull: true}
	anyRow    = predicate.Expr{Op: predicate.Any}
	noRow     = predicate.Expr{Op: predicate.None}
)

// translator turns a condition into a predicate on one table.
type translator struct {
	folder
	// column resolves an expression that is a plain column of that table. The type is nil if it is not known.
	column func(*Expr) (name string, typ iceberg.Type, ok bool)
	// ignored is told of each part that becomes Any.
	ignored func(*Expr)
}

// rows returns a predicate that holds for every row on which e can have the given outcome.
func (t translator) rows(e *Expr, want outcome) predicate.Expr {
	switch {
	case e.Is("not"):
		return t.rows(e.Args[0], outcome{!want.value, want.orNull})
	case e.Is("and"), e.Is("or"):
		args := make([]predicate.Expr, len(e.Args))
		for i, a := range e.Args {
			args[i] = t.rows(a, want)
		}
		if e.Is("and") == want.value {
			return predicate.AllOf(args...)
		}
		return predicate.AnyOf(args...)
	case e.Kind == LiteralExpr && (e.Name == "null" || e.Name == "boolean" && (e.Text == "true" || e.Text == "false")):
		if e.Text == strconv.FormatBool(want.value) || e.Name == "null" && want.orNull {
			return anyRow
		}
		return noRow
	}
	result := t.leaf(e, want)
	if result.IsAny() && t.ignored != nil {
		t.ignored(e)
	}
	return result
}

var (
	operators = map[string]predicate.Op{
		"=": predicate.Eq, "<>": predicate.Ne, "<": predicate.Lt, "<=": predicate.Le, ">": predicate.Gt, ">=": predicate.Ge,
	}
	mirrored = map[predicate.Op]predicate.Op{
		predicate.Eq: predicate.Eq, predicate.Ne: predicate.Ne,
		predicate.Lt: predicate.Gt, predicate.Le: predicate.Ge, predicate.Gt: predicate.Lt, predicate.Ge: predicate.Le,
	}
)

func (t translator) leaf(e *Expr, want outcome) predicate.Expr {
	switch op, isComparison := operators[e.Name]; {
	case e.Kind == ColumnExpr:
		return t.test(e, predicate.Eq, want, predicate.Literal{Kind: predicate.Boolean, Text: "true"})
	case e.Kind == CallExpr && len(e.Args) == 2 && (e.Name == "regexp_like" || e.Name == "starts_with"):
		return t.search(e.Name, e.Args, want)
	case e.Kind != OperatorExpr:
	case isComparison:
		if v, ok := t.fold(e.Args[1]); ok {
			return t.compare(e.Args[0], op, v, want)
		} else if v, ok := t.fold(e.Args[0]); ok {
			return t.compare(e.Args[1], mirrored[op], v, want)
		}
	case e.Is("is null"):
		return t.nullTest(e.Args[0], want.value)
	case e.Is("distinct"):
		if v, ok := t.fold(e.Args[1]); ok && v.Kind == null {
			return t.nullTest(e.Args[0], !want.value)
		} else if ok && v.Kind != predicate.Double { // NaN is not distinct from itself
			return t.test(e.Args[0], predicate.Eq, outcome{!want.value, want.value}, v)
		}
	case e.Is("between"):
		if v, ok := t.foldAlike(e.Args[1:]); ok {
			low, high := t.compare(e.Args[0], predicate.Ge, v[0], want), t.compare(e.Args[0], predicate.Le, v[1], want)
			if want.value {
				return predicate.AllOf(low, high)
			}
			return predicate.AnyOf(low, high)
		}
	case e.Is("in"):
		return t.in(e, want)
	case e.Is("like"):
		return t.search("like", e.Args, want)
	}
	return anyRow
}

// foldAlike folds constants that Trino brings to one type together with a column. If their kinds differ,
// one of them could change how the others compare.
func (t translator) foldAlike(exprs []*Expr) ([]predicate.Literal, bool) {
	values := make([]predicate.Literal, len(exprs))
	var common predicate.Kind
	for i, e := range exprs {
		v, ok := t.fold(e)
		kind := v.Kind
		if kind == predicate.Date {
			kind = predicate.Timestamp
		}
		if kind == null && e.Kind == LiteralExpr || kind == predicate.Hidden {
			kind = common
		}
		if !ok || common != "" && kind != common {
			return nil, false
		}
		values[i], common = v, kind
	}
	return values, true
}

func (t translator) nullTest(operand *Expr, wantNull bool) predicate.Expr {
	name, _, ok := t.column(operand)
	if !ok {
		return anyRow
	} else if wantNull {
		return predicate.Compare(name, predicate.IsNull)
	}
	return predicate.Compare(name, predicate.NotNull)
}

// test handles "operand op values" for a plain column and values that are not null.
func (t translator) test(operand *Expr, op predicate.Op, want outcome, values ...predicate.Literal) predicate.Expr {
	name, typ, ok := t.column(operand)
	if !ok {
		return anyRow
	}
	result := predicate.Compare(name, op, values...)
	if !want.value {
		isOrder := op != predicate.Eq && op != predicate.Ne && op != predicate.In
		// With NaN on either side, a comparison of order and its opposite are both false.
		result.Op = op.Opposite()
		if result.Op == predicate.Any || isOrder && predicate.IsFloat(typ) {
			result = predicate.Compare(name, predicate.NotNull)
		}
	}
	return t.orNull(result, operand, want)
}

func (t translator) orNull(e predicate.Expr, operand *Expr, want outcome) predicate.Expr {
	if want.orNull {
		return predicate.AnyOf(e, t.nullTest(operand, true))
	}
	return e
}

func (t translator) compare(operand *Expr, op predicate.Op, v predicate.Literal, want outcome) predicate.Expr {
	if v.Kind == null {
		if want.orNull {
			return anyRow
		}
		return noRow
	}
	if operand.Kind == CallExpr && operand.Name == "strpos" && len(operand.Args) == 2 && v.Kind == predicate.Number {
		return t.position(operand, op, v.Text, want)
	}
	if inner, _ := TimeUnit(operand); inner != nil {
		return t.period(operand, op, v, want)
	}
	return t.test(operand, op, want, v)
}

func (t translator) in(e *Expr, want outcome) predicate.Expr {
	all, ok := t.foldAlike(e.Args[1:])
	values := slices.DeleteFunc(all, func(v predicate.Literal) bool { return v.Kind == null })
	if !ok || len(values) == 0 || len(values) < len(all) && want != isTrue {
		return anyRow
	}
	return t.test(e.Args[0], predicate.In, want, values...)
}

// position handles a comparison of strpos with a number.
func (t translator) position(call *Expr, op predicate.Op, number string, want outcome) predicate.Expr {
	if !want.value {
		op = op.Opposite()
	}
	n, err := strconv.Atoi(number)
	found := op == predicate.Gt && n >= 0 || (op == predicate.Ge || op == predicate.Eq) && n > 0 || op == predicate.Ne && n == 0
	if err != nil || !found {
		return anyRow
	}
	return t.search("strpos", call.Args, outcome{true, want.orNull})
}

func (t translator) search(function string, args []*Expr, want outcome) predicate.Expr {
	var values []predicate.Literal
	for _, a := range args[1:] {
		v, ok := t.fold(a)
		if !ok || v.Kind != predicate.String && v.Kind != predicate.Hidden {
			return anyRow
		}
		values = append(values, v)
	}
	if function == "starts_with" && values[0].Kind == predicate.String {
		values = predicate.PrefixPattern(values[0].Text)
	}
	op := predicate.Like
	switch function {
	case "strpos":
		op = predicate.Contains
	case "regexp_like":
		op = predicate.Regexp
	}
	return t.test(args[0], op, want, values...)
}

// TimeUnit recognises an expression whose value is fixed by the period in which its operand lies: date_trunc, a
// cast to date, or year. It returns the operand and the unit of the period, or nil.
func TimeUnit(e *Expr) (operand *Expr, unit string) {
	switch {
	case e.Kind != CallExpr && e.Kind != CastExpr:
	case e.Name == "date" && len(e.Args) == 1:
		return e.Args[0], "day"
	case e.Name == "year" && len(e.Args) == 1:
		return e.Args[0], "year"
	case e.Name == "date_trunc" && len(e.Args) == 2 && e.Args[0].Kind == LiteralExpr:
		if unit := strings.ToLower(e.Args[0].Text); units[unit] != (step{}) {
			return e.Args[1], unit
		}
	}
	return nil, ""
}

// period handles a comparison of what TimeUnit recognises. Its bounds carry no zone, so on a column that has one
// they are widened when they are bound.
func (t translator) period(e *Expr, op predicate.Op, v predicate.Literal, want outcome) predicate.Expr {
	operand, unit := TimeUnit(e)
	name, typ, isColumn := t.column(operand)
	if e.Name == "year" && v.Kind == predicate.Number {
		v = predicate.Literal{Kind: predicate.Date, Text: v.Text + "-01-01"}
	}
	m, ok := t.momentOf(v)
	if !isColumn || !ok || m.kind == predicate.TimestampTZ || typ != nil && typ.Type() != "date" && !strings.HasPrefix(typ.Type(), "timestamp") {
		return anyRow
	}
	if typ != nil && strings.HasPrefix(typ.Type(), "timestamptz") && e.Name == "date_trunc" {
		return anyRow // the truncated value keeps its zone, and the literal is read in the session's
	}
	bound := func(op predicate.Op, at time.Time) predicate.Expr {
		if l, ok := (moment{at, m.kind}).literal(); ok {
			return predicate.Compare(name, op, l)
		}
		return anyRow
	}
	if units[unit].fixed%day != 0 {
		m.kind = predicate.Timestamp
	}
	// from is the first period that starts at or after the literal, and past the first that starts after it.
	from := Truncate(m.at, unit)
	past := units[unit].times(1, from)
	if from.Before(m.at) {
		from = past
	}
	if !want.value {
		op = op.Opposite()
	}
	result := map[predicate.Op]predicate.Expr{
		predicate.Eq: predicate.AllOf(bound(predicate.Ge, from), bound(predicate.Lt, past)),
		predicate.Ne: predicate.AnyOf(bound(predicate.Lt, from), bound(predicate.Ge, past)),
		predicate.Lt: bound(predicate.Lt, from), predicate.Le: bound(predicate.Lt, past),
		predicate.Gt: bound(predicate.Ge, past), predicate.Ge: bound(predicate.Ge, from),
	}[op]
	return t.orNull(result, operand, want)
}

// ParseFilter reads a condition on one table, as a person gives it to --where. current_date and now() are taken
// from now, in UTC. Unlike Analyze, it refuses a condition of which any part would be ignored.
func ParseFilter(text string, now time.Time) (predicate.Expr, error) {
	var e *Expr
	s, err := parse(text, func(p *parser) { e = p.expr() })
	if err == nil && len(s.Parameters) > 0 {
		err = errors.New("it has a parameter")
	}
	if err != nil {
		return predicate.Expr{}, fmt.Errorf("filter %.200q: %w", text, err)
	}
	result := translator{
		folder: folder{now: now},
		column: func(e *Expr) (string, iceberg.Type, bool) {
			return strings.Join(e.Path, "."), nil, e.Kind == ColumnExpr
		},
		ignored: func(e *Expr) {
			err = fmt.Errorf("filter %.200q is not supported: compare a column with constants", e.In(text))
		},
	}.rows(e, isTrue)
	if err != nil {
		return predicate.Expr{}, err
	}
	return result, nil
}
