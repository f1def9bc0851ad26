package trinoplan

import (
	"strconv"
	"strings"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// column is a column of a table as a scan names it.
type column struct {
	name string
	typ  string // empty if the connector does not print it
}

// columns maps the symbols of one scan to its columns.
type columns map[string]column

var (
	unknown     = predicate.Expr{Op: predicate.Any}
	comparisons = map[string]predicate.Op{
		"=": predicate.Eq, "<>": predicate.Ne, "<": predicate.Lt, "<=": predicate.Le, ">": predicate.Gt, ">=": predicate.Ge,
	}
	mirrored = map[string]string{"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<=", "≡": "≡"}
)

// filter returns what holds for every row on which e is true, or, if negate is set, false.
func (cs columns) filter(e *expr, negate bool) predicate.Expr {
	if c, ok := cs.column(e); ok {
		return predicate.Compare(c.name, predicate.Eq, predicate.Literal{Kind: predicate.Boolean, Text: strconv.FormatBool(!negate)})
	}
	switch {
	case e.kind == nullExpr, e.kind == constantExpr && e.text == strconv.FormatBool(negate):
		return predicate.Expr{Op: predicate.None}
	case e.kind != callExpr:
		return unknown
	case e.is("not", 1):
		return cs.filter(e.args[0], !negate)
	case e.is("between", 3):
		return cs.filter(call("and", call(">=", e.args[0], e.args[1]), call("<=", e.args[0], e.args[2])), negate)
	case e.name == "and" || e.name == "or":
		operands := make([]predicate.Expr, len(e.args))
		for i, a := range e.args {
			operands[i] = cs.filter(a, negate)
		}
		if (e.name == "and") != negate {
			return predicate.AllOf(operands...)
		}
		return predicate.AnyOf(operands...)
	}
	leaf := cs.leaf(e)
	if !negate || leaf.IsAny() {
		return leaf
	}
	return negation(leaf, e.name == "≡")
}

func negation(leaf predicate.Expr, nullSafe bool) predicate.Expr {
	op := leaf.Op.Opposite()
	// NaN is neither below a number nor at or above it.
	ordered := op == predicate.Lt || op == predicate.Le || op == predicate.Gt || op == predicate.Ge
	if op == predicate.Any || ordered && leaf.Values[0].Kind == predicate.Double {
		return unknown
	}
	leaf.Op = op
	if nullSafe {
		return predicate.AnyOf(predicate.Compare(leaf.Column, predicate.IsNull), leaf)
	}
	return leaf
}

// leaf translates a call that tests one column against constants.
func (cs columns) leaf(e *expr) predicate.Expr {
	if len(e.args) == 0 {
		return unknown
	}
	if other, ok := mirrored[e.name]; ok && len(e.args) == 2 {
		if direct := cs.comparison(e.name, e.args[0], e.args[1]); !direct.IsAny() {
			return direct
		}
		return cs.comparison(other, e.args[1], e.args[0])
	}
	c, ok := cs.column(e.args[0])
	switch rest := e.args[1:]; {
	case !ok:
	case e.is("is null", 1):
		return predicate.Compare(c.name, predicate.IsNull)
	case len(rest) == 0:
	case e.name == "in":
		return c.test(predicate.In, c.literals(rest))
	case e.name == "like":
		return c.test(predicate.Like, likePattern(rest))
	case e.is("regexp_like", 2):
		return c.test(predicate.Regexp, regexpPattern(rest[0]))
	case e.is("starts_with", 2):
		if prefix, ok := stringOf(rest[0]); ok {
			return c.test(predicate.Like, prefixPattern(prefix.Text))
		}
	}
	return unknown
}

func prefixPattern(prefix string) []predicate.Literal {
	if !strings.ContainsAny(prefix, "%_") {
		return strs(prefix + "%")
	}
	return predicate.PrefixPattern(prefix)
}

// comparison translates "left op right" when right is the constant.
func (cs columns) comparison(op string, left, right *expr) predicate.Expr {
	if left.is("strpos", 2) && right.kind == constantExpr {
		c, isColumn := cs.column(left.args[0])
		part, isString := stringOf(left.args[1])
		if test := op + right.text; isColumn && isString && (test == ">0" || test == "<>0" || test == ">=1") {
			return predicate.Compare(c.name, predicate.Contains, part)
		}
	}
	c, ok := cs.column(left)
	if !ok {
		return unknown
	}
	if op == "≡" {
		op = "="
	}
	return c.test(comparisons[op], c.literals([]*expr{right}))
}

// test returns the leaf "c op values", or Any if there are no values.
func (c column) test(op predicate.Op, values []predicate.Literal) predicate.Expr {
	if len(values) == 0 {
		return unknown
	}
	return predicate.Compare(c.name, op, values...)
}

// literals returns the values of a list without its nulls, or nil if one is not a constant.
func (c column) literals(list []*expr) []predicate.Literal {
	values := make([]predicate.Literal, 0, len(list))
	for _, e := range list {
		if e.kind == nullExpr || e.is("cast", 1) && e.args[0].kind == nullExpr {
			continue
		}
		l, ok := literalOf(e, c.typ)
		if !ok {
			return nil
		}
		values = append(values, l)
	}
	return values
}

// column returns the column that e reads, looking through a cast that changes no value.
func (cs columns) column(e *expr) (column, bool) {
	if e.is("cast", 1) {
		c, ok := cs.column(e.args[0])
		return c, ok && widens(c.typ, e.text)
	}
	c, ok := cs[e.name]
	return c, ok && e.kind == symbolExpr && c.name != ""
}

var integerRank = map[string]int{"tinyint": 1, "smallint": 2, "integer": 3, "bigint": 4}

func widens(from, to string) bool {
	switch source, target := baseType(from), baseType(to); {
	case integerRank[source] > 0:
		return integerRank[target] >= integerRank[source] || target == "decimal" || target == "double"
	case source == "decimal":
		return target == "decimal" && decimalScale(to) >= decimalScale(from)
	}
	return from == "real" && to == "double" || baseType(from) == "varchar" && to == "varchar"
}

func decimalScale(typ string) int {
	_, scale, _ := strings.Cut(typ, ",")
	n, _ := strconv.Atoi(strings.Trim(scale, " )"))
	return n
}
