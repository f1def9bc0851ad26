// Package predicate is the one filter type that capture, the advisor, the indexes and the gateway share.
//
// An Expr over-approximates: it holds for every row that the original filter keeps, and perhaps for more.
// Whatever is not understood becomes Any. There is no NOT, because the negation of an over-approximation
// is not one: producers push negations down to the leaves.
package predicate

import (
	"slices"
	"strings"
)

// Op is the operator of an Expr. The names are stored in the query log and must not change.
type Op string

// The operators. Every comparison is false for a null column value.
const (
	Any  Op = "any"  // may hold for any row
	None Op = "none" // holds for no row
	And  Op = "and"
	Or   Op = "or"

	Eq      Op = "eq"
	Ne      Op = "ne"
	Lt      Op = "lt"
	Le      Op = "le"
	Gt      Op = "gt"
	Ge      Op = "ge"
	In      Op = "in"
	NotIn   Op = "not_in"
	IsNull  Op = "is_null"
	NotNull Op = "not_null"

	Like     Op = "like"     // Values: the pattern, then the escape character if there is one
	Contains Op = "contains" // Values: a substring
	Regexp   Op = "regexp"   // Values: a pattern that is searched for, unanchored
)

var opposites = map[Op]Op{
	Eq: Ne, Ne: Eq, Lt: Ge, Ge: Lt, Le: Gt, Gt: Le, In: NotIn, NotIn: In, IsNull: NotNull, NotNull: IsNull,
}

// Opposite returns the comparison that holds where op is false, or Any if there is none. Null and NaN, which may
// satisfy neither, are for the caller to mind.
func (op Op) Opposite() Op {
	if opposite, ok := opposites[op]; ok {
		return opposite
	}
	return Any
}

// Kind says how a Literal's text is read.
type Kind string

// The kinds of literal, each with the form of its text.
const (
	Boolean     Kind = "boolean"     // true or false
	Number      Kind = "number"      // an exact integer or decimal: -12.50
	Double      Kind = "double"      // what strconv.ParseFloat reads, NaN and Infinity included
	String      Kind = "string"      // the characters themselves, unquoted
	Binary      Kind = "binary"      // hexadecimal
	UUID        Kind = "uuid"        // the canonical 36 characters
	Date        Kind = "date"        // 2024-03-01
	Time        Kind = "time"        // 13:05:00.123456, the fraction optional
	Timestamp   Kind = "timestamp"   // 2024-03-01 13:05:00.123456, the fraction optional
	TimestampTZ Kind = "timestamptz" // as Timestamp, in UTC
	Hidden      Kind = "hidden"      // withheld for privacy, or an unbound parameter; no text
)

// Literal is a constant as a query gave it, not yet bound to a column's type.
type Literal struct {
	Kind Kind   `json:"kind"`
	Text string `json:"text,omitempty"`
}

// HoldsQueryText implements private.Text.
func (Literal) HoldsQueryText() {}

// HoldsQueryText implements private.Text.
func (Expr) HoldsQueryText() {}

// Expr is a filter on the rows of one table. The zero Expr means Any.
type Expr struct {
	Op Op `json:"op"`
	// Column is in lower case; a nested field is parent.child. It may also be the SQL of an expression that can be
	// indexed, such as lower(email), which Bind takes for a column that the table lacks.
	Column string    `json:"column,omitempty"`
	Values []Literal `json:"values,omitempty"`
	Args   []Expr    `json:"args,omitempty"` // the operands of And and Or
}

// Compare returns the leaf "column op values".
func Compare(column string, op Op, values ...Literal) Expr {
	return Expr{Op: op, Column: column, Values: values}
}

// IsAny reports whether e rules no row out.
func (e Expr) IsAny() bool { return e.Op == Any || e.Op == "" }

// AllOf returns the conjunction of args, flattened and without trivial operands.
func AllOf(args ...Expr) Expr { return join(And, Any, None, args) }

// AnyOf returns the disjunction of args, flattened and without trivial operands.
func AnyOf(args ...Expr) Expr { return join(Or, None, Any, args) }

func join(op, neutral, absorbing Op, args []Expr) Expr {
	var kept []Expr
	for _, a := range args {
		if a.IsAny() {
			a.Op = Any
		}
		switch a.Op {
		case neutral:
		case absorbing:
			return Expr{Op: absorbing}
		case op:
			kept = append(kept, a.Args...)
		default:
			kept = append(kept, a)
		}
	}
	switch len(kept) {
	case 0:
		return Expr{Op: neutral}
	case 1:
		return kept[0]
	}
	return Expr{Op: op, Args: kept}
}

// Leaves returns the comparisons in e, from left to right.
func (e Expr) Leaves() []Expr {
	if e.Column != "" {
		return []Expr{e}
	}
	var leaves []Expr
	for _, a := range e.Args {
		leaves = append(leaves, a.Leaves()...)
	}
	return leaves
}

// HasExpression reports whether e compares an expression, and not only columns.
func (e Expr) HasExpression() bool {
	return strings.HasSuffix(e.Column, ")") || slices.ContainsFunc(e.Args, Expr.HasExpression)
}
