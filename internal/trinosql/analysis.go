package trinosql

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

// TableName is a table's name in Trino, in lower case. A part that neither the query nor the session gives is empty.
type TableName struct{ Catalog, Schema, Table string }

// SQL returns the name in quotes.
func (n TableName) SQL() string { return sqlquote.Name(n.Catalog, n.Schema, n.Table) }

// Options describe the session that a statement runs in.
type Options struct {
	// Needs has each Scan.Needed filled in.
	Needs           bool
	Catalog, Schema string
	// Lookup returns a table's schema, or nil if it does not know the table. It may be nil itself.
	// The filter of an unknown table is a good guess: it may name another table's column, and overlooks NaN.
	Lookup func(TableName) *iceberg.Schema
	// Now, if set, is the value of now() and its like, in a session in UTC; named time zones are then resolved too.
	// That suits statistics. A caller that relies on the filters leaves it zero.
	Now time.Time
}

// Analysis is what a statement needs from the tables that it reads.
type Analysis struct {
	*Statement
	// Scans has an entry for each use of a table, so a table in a named query that is used twice has two.
	Scans []*Scan
	// Blocks holds each SELECT that reads tables directly.
	Blocks []*Block

	folder    folder
	target    TableName
	groupings []grouping
}

// Scan is one use of a table. Column names are lower case; a nested field is parent.child.
type Scan struct {
	Table    TableName
	Relation *Relation
	// Filter holds for every row that matters: without the others, the statement has the same result.
	Filter predicate.Expr
	// FullFilter is Filter with the comparisons of extractions too, each under the name that Term.Extraction gives.
	FullFilter predicate.Expr
	// Columns are those named, sorted. AllColumns says that a star read a table whose schema is not known.
	Columns    []string
	AllColumns bool
	// Needed, with Options.Needs, are those whose values reach the result other than through Filter.
	Needed     []string
	Joins      []Join
	GroupBy    []string
	Aggregates []Aggregate
	// OrderBy holds the leading sort keys that are plain columns of this scan.
	OrderBy []Order
	// Limit is the number of rows kept, any offset included, when no join or aggregation lies between.
	Limit *int64
	// Prefixes are the places where a catalog or schema qualifies the table's name before a column. They must go if
	// a subquery takes the table's place.
	Prefixes []Span
	// Fixed says why no subquery can take the table's place, if that is so.
	Fixed string

	schema *iceberg.Schema
	number int // its place in Analysis.Scans
}

// Join is an equality between a column of a scan and one of another. Other is nil if that side is computed.
type Join struct {
	Column      string
	Other       *Scan
	OtherColumn string
}

// Aggregate is an aggregate function over a scan.
type Aggregate struct {
	Function   string
	Column     string // set when the only argument is a plain column
	Expression string // the arguments as written
	Distinct   bool
}

// Order is a sort key.
type Order struct {
	Column     string
	Descending bool
}

// Column is a column of a scan.
type Column struct {
	Scan *Scan
	Name string
	Type iceberg.Type // nil if it is not known
}

// Block is a SELECT whose FROM clause holds only tables.
type Block struct {
	Query *Query // its Select is set
	Scans []*Scan
	// Columns resolves the block's column references, but for those in ORDER BY that name an output.
	Columns map[*Expr]Column
	// First is the first sort key, if that is a plain column and Scan.Limit applies to it.
	First *Column
	// Rejected holds for every row of the only scan that WHERE does not keep. It is set along with First.
	Rejected predicate.Expr
}

// Constant returns the value of e, if it is certain and not null.
func (a *Analysis) Constant(e *Expr) (predicate.Literal, bool) {
	v, ok := a.folder.fold(e)
	return v, ok && v.Kind != null && v.Kind != predicate.Hidden
}

// Written returns the table that the statement writes with the rows of its query, if it does.
func (a *Analysis) Written() (TableName, bool) { return a.target, a.target != TableName{} }

// fullName completes a table's name from the session.
func (o Options) fullName(name []string) TableName {
	full := append([]string{o.Catalog, o.Schema}[:max(3-len(name), 0)], name...)
	return TableName{strings.ToLower(full[0]), strings.ToLower(full[1]), full[2]}
}

// Untouchable says why the gateway rewrites no part of the statement, if that is so.
func (s *Statement) Untouchable() string {
	switch {
	case s.Kind != "SELECT" && s.Kind != "INSERT":
		return "only SELECT, INSERT and CREATE TABLE AS are rewritten"
	case s.HiddenScans:
		return "it reads tables inside a table function, a row pattern or an SQL/JSON function"
	}
	for name := range s.Names {
		if strings.HasPrefix(name, "$") {
			return "it names a hidden column"
		}
	}
	return ""
}

// ErrTooComplex means that a statement would take too long to analyse.
var ErrTooComplex = errors.New("the statement is too complex to analyse")

// Analyze parses sql and finds its scans.
func Analyze(sql string, opts Options) (*Analysis, error) {
	s, err := Parse(sql)
	if err != nil {
		return nil, err
	}
	return s.Analyze(opts)
}

// Analyze finds the scans of s. Views are taken for tables.
func (s *Statement) Analyze(opts Options) (result *Analysis, err error) {
	a := &analyzer{Analysis: &Analysis{Statement: s, folder: folder{s.Arguments, opts.Now}}, opts: opts}
	if s.Query == nil {
		return a.Analysis, nil
	}
	defer func() {
		r := recover()
		if _, ok := r.(overBudget); ok {
			result, err = nil, ErrTooComplex
		} else if r != nil {
			panic(r)
		}
	}()
	if s.Target != nil {
		a.target = opts.fullName(s.Target)
	}
	a.query(s.Query, nil)
	for _, scan := range a.Scans {
		slices.Sort(scan.Columns)
	}
	return a.Analysis, nil
}

// The limits of an analysis. Named queries that use each other can make it exponential in the statement's length.
const (
	maxSteps = 5_000_000
	maxScans = 2000
)

type overBudget struct{}

type analyzer struct {
	*Analysis
	opts         Options
	steps, depth int

	existence *Query   // the subquery of the latest EXISTS
	sources   []*Query // the queries in FROM clauses that are being analysed
	optional  bool     // whether the columns being read may turn out not to be needed
}

func (a *analyzer) spend(steps int) {
	if a.steps += steps; a.steps > maxSteps || len(a.Scans) > maxScans || a.depth > maxDepth {
		panic(overBudget{})
	}
}

func addOnce[T comparable](list *[]T, v T) {
	if !slices.Contains(*list, v) {
		*list = append(*list, v)
	}
}
