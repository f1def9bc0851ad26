package trinosql

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// Aggregation is the normal form of a SELECT that groups rows: the tables that it joins, the conditions on their rows,
// its keys and its aggregates, all as terms over the tables' own columns. Subqueries and named queries that only
// project, compute, filter or join leave no trace in it, and neither do aliases.
type Aggregation struct {
	Query *Query
	// Scans are its tables, by Term.Source. There are none if its rows are not those of tables joined and filtered.
	Scans []*Scan
	// Problem says why it has no normal form. The fields below are then incomplete.
	Problem error

	Filters   []*Term // conjuncts, those of inner joins included
	LeftJoins []LeftJoin
	// Subqueries are joined to the tables by Filters, in the order of the text.
	Subqueries []Subquery
	Keys       []*Term
	Calls      []Call
	// Uses are all the places above the grouping that read its keys and aggregates.
	Uses []Use
}

// LeftJoin keeps the rows that find no match in one table.
type LeftJoin struct {
	Source int
	On     []*Term // conjuncts
}

// Subquery is a part of an aggregation's own FROM clause that has no normal form, such as the top ten of something.
type Subquery struct {
	Span // with its alias
	// Columns are those that the aggregation reads. A term writes one as SubqueryColumn does.
	Columns []string
}

// SubqueryColumn returns the name that terms give to a column of a subquery, by the places of both.
func SubqueryColumn(subquery, column int) string {
	return fmt.Sprintf("_joined_%d_%d", subquery, column)
}

// Call is an aggregate. count(1) and count_if are written as count(*), which has no Arg.
type Call struct {
	Func        string
	Arg, Filter *Term
	Distinct    bool
}

// Use is a part of the text whose value is that of a key, or of a call if IsCall.
type Use struct {
	Span
	IsCall bool
	Index  int
	// Name is set if the text gives a name to an output column. It is the identifier as it is written.
	Name string
	// Computed says that the text of a key is more than a column, so that an output column takes no name from it.
	Computed bool
}

// grouping is a SELECT that groups rows, as the analysis found it.
type grouping struct {
	query      *Query
	scope      *scope
	rows       flat
	aggregated bool // and not merely DISTINCT
}

// Aggregations returns the normal form of each SELECT that groups rows. One in a named query has one for each use.
func (a *Analysis) Aggregations() []*Aggregation {
	all, nodes := make([]*Aggregation, len(a.groupings)), new(int)
	for i, g := range a.groupings {
		all[i] = &Aggregation{Query: g.query, Scans: g.rows.scans}
		n := &normaliser{Aggregation: all[i], grouping: g, analysis: a, nodes: nodes}
		all[i].Problem = n.normalise()
	}
	return all
}

type normaliser struct {
	*Aggregation
	grouping
	analysis *Analysis
	nodes    *int
	// spellings holds each key as this level writes it. Under grouping sets, two names for one value are two keys.
	spellings []string
	outputs   []string // while in ORDER BY, the names that stand for output columns
}

func (n *normaliser) normalise() (err error) {
	if n.Scans == nil {
		return errors.New("it groups more than tables that are joined and filtered")
	}
	for _, r := range n.rows.subqueries {
		n.Subqueries = append(n.Subqueries, Subquery{Span: r.Span})
	}
	if n.Filters, err = n.conjuncts(n.rows.conditions); err != nil {
		return err
	}
	for _, j := range n.rows.leftJoins {
		on, err := n.conjuncts(j.on)
		if err != nil {
			return err
		}
		n.LeftJoins = append(n.LeftJoins, LeftJoin{slices.Index(n.Scans, j.scan), on})
	}
	if slices.ContainsFunc(n.Query.Select.Items, func(item Item) bool { return item.Star || strings.HasPrefix(item.Name(), "_rollup") }) {
		return errors.New("it selects *, or a name that starts with _rollup")
	}
	if err := n.findKeys(); err != nil {
		return err
	}
	return n.findUses()
}

func (n *normaliser) conjuncts(conditions []condition) (all []*Term, err error) {
	for _, c := range conditions {
		var t *Term
		if c.using == nil {
			t, err = n.term(c.scope, c.expr)
		} else {
			left, leftErr := n.value(c.using[0], nil)
			right, rightErr := n.value(c.using[1], nil)
			t, err = Operation("=", left, right), errors.Join(leftErr, rightErr)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, t.Conjuncts()...)
	}
	return all, nil
}

// term resolves e down to the columns of tables.
func (n *normaliser) term(s *scope, e *Expr) (*Term, error) {
	return termReader{arguments: n.analysis.Arguments, nodes: n.nodes, column: func(e *Expr) (*Term, error) {
		at, nested, ok := s.lookUp(e.Path)
		if !ok {
			return nil, fmt.Errorf("%s is not a column of its tables", strings.Join(e.Path, "."))
		}
		return n.value(s.fields[at], nested)
	}}.read(e)
}

// value returns what a field holds, or one of the fields nested in that.
func (n *normaliser) value(f field, nested []string) (*Term, error) {
	switch {
	case f.subquery != nil:
		return n.subqueryColumn(*f.subquery, nested)
	case f.column != nil:
		return n.column(slices.Index(n.Scans, f.column.Scan), f.column.Name, nested)
	case f.value == nil:
		return nil, fmt.Errorf("the value of %s is not understood", f.name)
	}
	t, err := n.term(f.value.scope, f.value.expr)
	if err != nil || len(nested) == 0 {
		return t, err
	} else if !t.IsColumn() {
		return nil, errors.New("it names the fields of a computed row")
	}
	return n.column(t.Source, t.Name, nested)
}

func (n *normaliser) subqueryColumn(c subqueryColumn, nested []string) (*Term, error) {
	i := slices.Index(n.rows.subqueries, c.relation)
	if i < 0 || c.name == "" || len(nested) > 0 {
		return nil, fmt.Errorf("the value of %s is not understood", c.name)
	}
	addOnce(&n.Subqueries[i].Columns, c.name)
	return &Term{Kind: OtherExpr, Name: "joined", Text: SubqueryColumn(i, slices.Index(n.Subqueries[i].Columns, c.name))}, nil
}

func (n *normaliser) column(source int, name string, nested []string) (*Term, error) {
	name = strings.Join(append([]string{name}, nested...), ".")
	if source >= 0 {
		if f, _, ok := predicate.FindColumn(n.Scans[source].schema, name); ok {
			return &Term{Kind: ColumnExpr, Name: name, Source: source, Field: f}, nil
		}
	}
	return nil, fmt.Errorf("%s is not a column of its tables", name)
}

// spelling resolves e only as far as the columns of the FROM clause, which it numbers.
func (n *normaliser) spelling(e *Expr) (string, error) {
	t, err := termReader{arguments: n.analysis.Arguments, nodes: n.nodes, column: func(e *Expr) (*Term, error) {
		at, nested, ok := n.scope.lookUp(e.Path)
		if !ok || slices.Contains(n.outputs, e.Path[0]) {
			return nil, fmt.Errorf("%s is not a column of its tables", strings.Join(e.Path, "."))
		}
		return &Term{Kind: ColumnExpr, Name: fmt.Sprintf("#%d%q", at, nested)}, nil
	}}.read(e)
	if err != nil {
		return "", err
	}
	return t.String(), nil
}

func isColumn(e *Expr) bool { return e.Kind == ColumnExpr }

func (n *normaliser) findKeys() error {
	sel := n.Query.Select
	keys := slices.Clone(sel.GroupBy)
	for i, e := range keys {
		if at, err := strconv.Atoi(e.Text); e.Kind == LiteralExpr && e.Name == "number" && err == nil && at >= 1 && at <= len(sel.Items) {
			keys[i] = sel.Items[at-1].Expr
		}
	}
	for i := 0; !n.aggregated && i < len(sel.Items); i++ {
		keys = append(keys, sel.Items[i].Expr)
	}
	for _, e := range keys {
		t, err := n.term(n.scope, e)
		if err != nil {
			return err
		}
		spelling, err := n.spelling(e)
		if err != nil {
			return err
		}
		if e.holds(isColumn) && !slices.Contains(n.spellings, spelling) {
			n.Keys, n.spellings = append(n.Keys, t), append(n.spellings, spelling)
		}
	}
	return nil
}

func (n *normaliser) findUses() error {
	sel := n.Query.Select
	var names []string
	for _, item := range sel.Items {
		if err := n.use(item.Expr); err != nil {
			return err
		}
		if e := item.Expr; item.Alias == "" && e.Kind == ColumnExpr {
			n.Uses[len(n.Uses)-1].Name = e.Parts[len(e.Parts)-1].In(n.analysis.Text)
		}
		names = append(names, item.Name())
	}
	if err := n.use(slices.Concat(sel.GroupBy, sel.Windows, []*Expr{sel.Having})...); err != nil {
		return err
	}
	n.outputs = names
	for _, k := range n.Query.OrderBy {
		if err := n.use(k.Expr); err != nil {
			return err
		}
	}
	return nil
}

// use finds the keys and aggregates in expressions above the grouping.
func (n *normaliser) use(exprs ...*Expr) error {
	for _, e := range exprs {
		switch {
		case e == nil, e.Kind == ColumnExpr && len(e.Path) == 1 && slices.Contains(n.outputs, e.Path[0]):
			continue
		case e.IsAggregate():
			if err := n.call(e); err != nil {
				return err
			}
			continue
		}
		spelling, err := n.spelling(e)
		if key := slices.Index(n.spellings, spelling); key >= 0 && !e.Negated {
			n.Uses = append(n.Uses, Use{Span: e.Span, Index: key, Computed: !isColumn(e)})
			continue
		} else if errors.Is(err, ErrTooComplex) {
			return err
		} else if e.Kind == ColumnExpr {
			return fmt.Errorf("%s is neither grouped nor aggregated", strings.Join(e.Path, "."))
		}
		if err := checkAboveGrouping(e); err != nil {
			return err
		}
		if err := n.use(slices.Concat(e.Args, e.Extra)...); err != nil {
			return err
		}
	}
	return nil
}

// checkAboveGrouping refuses what might read the rows below a grouping, and not only its keys and aggregates.
func checkAboveGrouping(e *Expr) error {
	// Aggregates do not nest, so a function of one is none itself.
	if e.Kind == CallExpr && !e.Opaque && (e.Windowed || e.Name == "grouping" || e.holds((*Expr).IsAggregate)) {
		return nil
	}
	return checkScalar(e)
}

func (n *normaliser) call(e *Expr) (err error) {
	ordered := len(e.Extra) > 1 || len(e.Extra) == 1 && e.Filter == nil
	if e.Opaque || ordered || len(e.Args) > 1 || len(e.Args) == 0 && e.Name != "count" {
		return fmt.Errorf("this use of the aggregate %s cannot be merged from parts", e.Name)
	}
	c := Call{Func: e.Name, Distinct: e.Distinct}
	if len(e.Args) == 1 {
		if c.Arg, err = n.term(n.scope, e.Args[0]); err != nil {
			return err
		}
	}
	if e.Filter != nil {
		if c.Filter, err = n.term(n.scope, e.Filter); err != nil {
			return err
		}
	}
	switch {
	case c.Distinct || c.Arg == nil:
	case c.Func == "count" && c.Arg.Kind == LiteralExpr && c.Arg.Name == "number":
		c.Arg = nil
	case c.Func == "count_if" && c.Filter == nil:
		c = Call{Func: "count", Filter: c.Arg}
	case c.Func == "count_if":
		c = Call{Func: "count", Filter: Operation("and", c.Filter, c.Arg)}
	}
	n.Uses = append(n.Uses, Use{Span: e.Span, IsCall: true, Index: len(n.Calls)})
	n.Calls = append(n.Calls, c)
	return nil
}
