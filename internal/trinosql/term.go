package trinosql

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// Term is an expression in normal form: a function of one row's columns that gives the same value all through a query.
// Names are resolved to the fields of tables, parameters are replaced by their values, and each construct has one
// spelling. A CASE always has an ELSE.
type Term struct {
	// Kind, Name and Text are as in an Expr. A column's Name is in lower case; a nested field is parent.child.
	Kind       ExprKind
	Name, Text string
	Try        bool
	Args       []*Term

	// Source numbers a column's table, and Field is the column.
	Source int
	Field  iceberg.NestedField

	expr      *Expr // what it was read from, if anything
	arguments []Argument
}

// scalars are the functions that a Term may call. They are listed, rather than the aggregates, because an unknown
// function might aggregate, or give another value each time that it is called.
var scalars = wordSet(`abs at_timezone cardinality ceil ceiling chr codepoint coalesce concat concat_ws contains
	current_date current_timestamp current_timezone date date_add date_diff date_format date_parse date_trunc day
	day_of_month day_of_week day_of_year dow doy element_at exp floor format format_datetime from_iso8601_date
	from_iso8601_timestamp from_unixtime greatest hour if json_extract_scalar last_day_of_month least length ln
	localtimestamp log log10 log2 lower lpad ltrim md5 minute mod month now nullif parse_datetime pow power quarter
	regexp_extract regexp_like regexp_replace replace reverse round rpad rtrim second sign split split_part sqrt
	starts_with strpos substr substring to_hex to_iso8601 to_unixtime to_utf8 translate trim truncate try upper
	url_extract_host url_extract_parameter url_extract_path week week_of_year width_bucket with_timezone year
	year_of_week yow`)

// maxTermNodes bounds the terms of a statement. Subqueries that use a column twice can double them at each level.
const maxTermNodes = 100_000

// termReader turns expressions into terms.
type termReader struct {
	arguments []Argument
	column    func(*Expr) (*Term, error)
	nodes     *int
	inTry     bool
}

// ParseTerm reads an expression. column resolves the names in it.
func ParseTerm(text string, column func(path []string) (*Term, error)) (*Term, error) {
	var e *Expr
	s, err := parse(text, func(p *parser) { e = p.expr() })
	if err != nil {
		return nil, err
	} else if len(s.Parameters) > 0 {
		return nil, errors.New("it has a parameter")
	}
	return termReader{column: func(e *Expr) (*Term, error) { return column(e.Path) }, nodes: new(int)}.read(e)
}

func (r termReader) read(e *Expr) (*Term, error) {
	*r.nodes++
	switch {
	case *r.nodes > maxTermNodes:
		return nil, ErrTooComplex
	case e.Kind == ColumnExpr:
		t, err := r.column(e)
		if err == nil && r.inTry && !t.IsColumn() {
			return nil, errors.New("TRY would hide the errors of a computed column")
		}
		return t, err
	case e.Kind == ParameterExpr && e.Index < len(r.arguments):
		noColumn := func(*Expr) (*Term, error) { return nil, errors.New("a parameter's value names a column") }
		return termReader{column: noColumn, nodes: r.nodes}.read(r.arguments[e.Index].Expr)
	}
	if err := checkScalar(e); err != nil {
		return nil, err
	}
	t := &Term{Kind: e.Kind, Name: e.Name, Text: e.Text, Try: e.Try, expr: e, arguments: r.arguments}
	if e.Is("-") && len(e.Args) == 1 && e.Args[0].Kind == LiteralExpr && e.Args[0].Name == "number" && !e.Args[0].Bracketed {
		t.Kind, t.Name, t.Text = LiteralExpr, "number", "-"+e.Args[0].Text // Trino reads it so, which decides its type
		return t, nil
	}
	r.inTry = r.inTry || t.Calls("try")
	for _, arg := range e.Args {
		term, err := r.read(arg)
		if err != nil {
			return nil, err
		}
		t.Args = append(t.Args, term)
	}
	t.respell()
	return t, nil
}

// checkScalar says why e, apart from its arguments, cannot be part of a Term.
func checkScalar(e *Expr) error {
	switch {
	case e.Kind == SubqueryExpr || e.Kind == LambdaExpr:
		return errors.New("it holds a subquery or a lambda")
	case e.Kind == CallExpr && (!scalars[e.Name] || e.Opaque || e.Windowed || e.Distinct || e.Star || e.Extra != nil):
		return fmt.Errorf("this use of the function %s is not understood", e.Name)
	case e.Kind == OtherExpr && e.Name == "field", e.Kind == CastExpr && strings.Contains(e.Name, "row("):
		return errors.New("it names the fields of a computed row")
	case e.Kind == LiteralExpr && strings.Count(e.Name, " ") > 1:
		return errors.New("it holds an interval of two units")
	}
	return nil
}

// respell gives t the one spelling of its construct.
func (t *Term) respell() {
	switch n := len(t.Args); {
	case t.Calls("if") && (n == 2 || n == 3):
		t.Kind, t.Name = OtherExpr, "case"
	case t.Calls("date") && n == 1:
		t.Kind = CastExpr
	}
	isCase, isSwitch := t.Kind == OtherExpr && t.Name == "case", t.Kind == OtherExpr && t.Name == "switch"
	if isEven := len(t.Args)%2 == 0; isCase && isEven || isSwitch && !isEven {
		t.Args = append(t.Args, &Term{Kind: LiteralExpr, Name: "null"})
	}
}

// Operation returns the term that applies an operator.
func Operation(operator string, args ...*Term) *Term {
	return &Term{Kind: OperatorExpr, Name: operator, Args: args}
}

// Is reports whether t applies the named operator.
func (t *Term) Is(operator string) bool { return t.Kind == OperatorExpr && t.Name == operator }

// Calls reports whether t calls the named function.
func (t *Term) Calls(function string) bool { return t.Kind == CallExpr && t.Name == function }

// IsColumn reports whether t is a plain column or a field of one.
func (t *Term) IsColumn() bool { return t.Kind == ColumnExpr }

// IsNull reports whether t is the literal NULL.
func (t *Term) IsNull() bool { return t.Kind == LiteralExpr && t.Name == "null" }

// IsString reports whether t is a plain string literal, whose characters are Text.
func (t *Term) IsString() bool { return t.Kind == LiteralExpr && t.Name == "string" }

// IsCase reports whether t is a CASE, with an operand or without.
func (t *Term) IsCase() bool { return t.Kind == OtherExpr && (t.Name == "case" || t.Name == "switch") }

// IsResult reports whether argument i of a CASE follows a THEN or the ELSE.
func (t *Term) IsResult(i int) bool {
	if t.Name == "switch" {
		return i == len(t.Args)-1 || i > 0 && i%2 == 0
	}
	return i == len(t.Args)-1 || i%2 == 1
}

// Columns returns the columns in t, from left to right.
func (t *Term) Columns() (columns []*Term) {
	if t.IsColumn() {
		return []*Term{t}
	}
	for _, arg := range t.Args {
		columns = append(columns, arg.Columns()...)
	}
	return columns
}

// isJoined reports whether t is a column of a Subquery, whose name is Text.
func (t *Term) isJoined() bool { return t.Kind == OtherExpr && t.Name == "joined" }

// IsConstant reports whether t reads no column, of a table or of a subquery.
func (t *Term) IsConstant() bool {
	return !t.IsColumn() && !t.isJoined() && !slices.ContainsFunc(t.Args, func(arg *Term) bool { return !arg.IsConstant() })
}

// Value returns the value of a constant, if it is certain and not null. now is as in Options.
func (t *Term) Value(now time.Time) (predicate.Literal, bool) {
	if t.expr == nil {
		return unknown()
	}
	v, ok := folder{t.arguments, now}.fold(t.expr)
	return v, ok && v.Kind != null && v.Kind != predicate.Hidden
}

// Conjuncts returns the operands of t's outermost ANDs.
func (t *Term) Conjuncts() (all []*Term) {
	if !t.Is("and") {
		return []*Term{t}
	}
	for _, arg := range t.Args {
		all = append(all, arg.Conjuncts()...)
	}
	return all
}

// Equal reports whether two terms are the same, but for the order of the operands of a sum or a product.
func (t *Term) Equal(u *Term) bool {
	if t.IsColumn() || u.IsColumn() {
		return t.Kind == u.Kind && t.Source == u.Source && t.Field.ID == u.Field.ID
	}
	if t.Kind != u.Kind || t.Name != u.Name || t.Text != u.Text || t.Try != u.Try || len(t.Args) != len(u.Args) || t.Kind == ParameterExpr {
		return false
	}
	commutes := (t.Is("+") || t.Is("*")) && len(t.Args) == 2
	return slices.EqualFunc(t.Args, u.Args, (*Term).Equal) || commutes && t.Args[0].Equal(u.Args[1]) && t.Args[1].Equal(u.Args[0])
}

// Renumber returns t with sources[s] in the place of each column's Source s.
func (t *Term) Renumber(sources []int) *Term {
	if t == nil {
		return nil
	}
	copied := *t
	if t.IsColumn() {
		copied.Source = sources[t.Source]
	}
	copied.Args = make([]*Term, len(t.Args))
	for i, arg := range t.Args {
		copied.Args[i] = arg.Renumber(sources)
	}
	return &copied
}
