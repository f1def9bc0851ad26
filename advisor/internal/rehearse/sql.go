// Package rehearse has the parts of a rehearsal: it copies a part of a table to scratch, as it is and in a layout,
// points logged SQL at those copies, and runs it on Trino.
//
// It only reads a user's table. A scratch table holds no file but its own, logged SQL runs only if it is a SELECT that
// was parsed whole, and no row or literal leaves the package, in a result or in an error.
package rehearse

import (
	"errors"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

// Why a statement is not replayed. Each completes "Queries were left out that ...".
var (
	ErrNotSelect  = errors.New("are no plain SELECT that Sastrugi parses whole")
	ErrParameters = errors.New("were logged without their values")
	ErrNotTable   = errors.New("read a view, an old version, or a table outside the configured catalogs")
	ErrDenied     = errors.New("read a table that the caller may not")
)

// Statement is a logged SELECT that can be pointed at a copy of one table.
type Statement struct {
	Joined bool // it also reads other tables
	// Open says that its answer may differ from run to run on the same rows.
	Open bool

	text    string
	catalog string // Trino's name for the table's
	edits   []edit // in the order of the text
}

// edit puts text in place of a span, after the copy's name if named is set.
type edit struct {
	trinosql.Span
	named bool
	text  string
}

// unsettled are the functions whose value depends on the order of rows, on chance or on the clock.
var unsettled = strings.Fields(`any_value arbitrary array_agg listagg map_agg multimap_agg map_union histogram max_by min_by
	numeric_histogram reduce_agg row_number ntile first_value last_value nth_value lag lead rand random shuffle uuid now
	current_timestamp current_time localtime localtimestamp approx_percentile approx_most_frequent qdigest_agg tdigest_agg limit fetch offset`)

// The last digits of a sum depend on the order of its rows, and rounding can make a whole step of that.
var summing, rounding = []string{"sum", "avg"}, []string{"round", "floor", "ceil", "ceiling", "truncate", "format"}

// unread are the words of the clauses that the parser passes over, table functions among them. One that stands in a string
// or a comment has a query left out for nothing, which is the safe side.
var unread = []string{"table", "json_table", "match_recognize", "tablesample", "define"}

// Prepare checks a logged statement that reads table. resolve gives our name for each table that the statement names,
// or the reason why it must not be read.
func Prepare(sql string, session trinosql.Options, table lake.Name, resolve func(trinosql.TableName) (lake.Name, error)) (*Statement, error) {
	a, err := trinosql.Analyze(sql, session)
	switch {
	case err != nil || a.Kind != "SELECT" || a.HiddenScans:
		return nil, ErrNotSelect
	case a.Execute || len(a.Parameters) > 0:
		return nil, ErrParameters
	}
	words := strings.FieldsFunc(strings.ToLower(a.Text), func(r rune) bool { return r != '_' && (r < 'a' || r > 'z') })
	hasAny := func(list []string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(list, word) })
	}
	s, whole := &Statement{text: a.Text, Open: hasAny(unsettled) || hasAny(summing) && hasAny(rounding)}, !hasAny(unread)
	eachExpr(a.Query, func(e *trinosql.Expr) { whole = whole && !e.Opaque })
	if !whole {
		return nil, ErrNotSelect
	}
	var own trinosql.TableName
	for _, scan := range a.Scans {
		name, err := resolve(scan.Table)
		switch r := scan.Relation; {
		case err != nil:
			return nil, err
		case name != table:
			s.Joined = true
		case r.Versioned || r.NameSpan.Start == r.NameSpan.End:
			return nil, ErrNotTable
		case r.Alias == "": // its columns may be qualified by its name
			own, s.edits = scan.Table, append(s.edits, edit{r.NameSpan, true, " AS " + sqlquote.Ident(scan.Table.Table)})
		default:
			own, s.edits = scan.Table, append(s.edits, edit{r.NameSpan, true, ""})
		}
	}
	if len(s.edits) == 0 {
		return nil, ErrNotTable
	}
	s.catalog, s.edits = own.Catalog, append(s.edits, shortenNames(a.Query, own)...)
	slices.SortFunc(s.edits, func(x, y edit) int { return x.Start - y.Start })
	s.edits = slices.Compact(s.edits)
	return s, nil
}

// On returns the statement with another table of the same catalog in place of its own.
func (s *Statement) On(other lake.Name) string {
	var out strings.Builder
	at := 0
	for _, e := range s.edits {
		out.WriteString(s.text[at:e.Start])
		if e.named {
			out.WriteString(sqlquote.Name(s.catalog, other.Namespace, other.Table))
		}
		out.WriteString(e.text)
		at = e.End
	}
	return strings.TrimRight(out.String()+s.text[at:], "; \t\r\n")
}

// shortenNames drops the schema from columns such as schema.table.column, which an alias would not answer to.
func shortenNames(q *trinosql.Query, table trinosql.TableName) (edits []edit) {
	eachExpr(q, func(e *trinosql.Expr) {
		if e.Kind != trinosql.ColumnExpr {
			return
		}
		for _, prefix := range [][]string{{table.Catalog, table.Schema, table.Table}, {table.Schema, table.Table}} {
			if n := len(prefix); len(e.Path) > n && slices.Equal(e.Path[:n], prefix) {
				edits = append(edits, edit{e.Span, false, "(" + sqlquote.Name(e.Path[n-1:]...) + ")"})
				return
			}
		}
	})
	return edits
}

// eachExpr visits every expression of a query and of its subqueries.
func eachExpr(q *trinosql.Query, visit func(*trinosql.Expr)) {
	if q == nil {
		return
	}
	exprs := slices.Clone(q.Values)
	for _, named := range q.With {
		eachExpr(named.Query, visit)
	}
	for _, operand := range q.Operands {
		eachExpr(operand, visit)
	}
	for _, key := range q.OrderBy {
		exprs = append(exprs, key.Expr)
	}
	if s := q.Select; s != nil {
		exprs = slices.Concat(exprs, s.GroupBy, s.Windows, []*trinosql.Expr{s.Where, s.Having})
		for _, item := range s.Items {
			if !item.Star {
				exprs = append(exprs, item.Expr)
			}
		}
		for relations := []*trinosql.Relation{s.From}; len(relations) > 0; relations = relations[1:] {
			if r := relations[0]; r != nil {
				eachExpr(r.Query, visit)
				exprs, relations = append(append(exprs, r.On), r.Args...), append(relations, r.Left, r.Right)
			}
		}
	}
	for _, e := range exprs {
		e.Walk(func(e *trinosql.Expr) bool {
			visit(e)
			eachExpr(e.Query, visit)
			return true
		})
	}
}
