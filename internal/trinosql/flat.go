package trinosql

import "slices"

// flat describes rows that are those of some tables, joined and filtered, whatever subqueries and named queries lie
// between. It has no scans if the rows are anything else.
//
// The tables may also have inner joins to subqueries of any kind, if those stand in the same FROM clause.
type flat struct {
	scans      []*Scan
	conditions []condition // of inner joins and of WHERE, at every level
	leftJoins  []leftJoin
	subqueries []*Relation
	// computed says that a column is more than a copy, and so need not be null where an outer join finds no row.
	computed bool
}

// condition is an expression, or else the equality of two columns that USING names.
type condition struct {
	scoped
	using []field
}

type leftJoin struct {
	scan *Scan
	on   []condition
}

// subqueryColumn is a column of a subquery that is not looked into.
type subqueryColumn struct {
	relation *Relation
	name     string
}

// asSubquery takes the rows of a subquery that is not flat for a whole.
func (rows rowset) asSubquery(r *Relation) rowset {
	rows.flat, rows.fields = flat{subqueries: []*Relation{r}}, slices.Clone(rows.fields)
	for i, f := range rows.fields {
		rows.fields[i].subquery = &subqueryColumn{r, f.name}
	}
	return rows
}

func (f flat) isEmpty() bool { return f.scans == nil && f.subqueries == nil }

func (f flat) where(s *scope, e *Expr) flat {
	if e != nil {
		f.conditions = append(slices.Clip(f.conditions), condition{scoped: scoped{s, e}})
	}
	return f
}

func (f flat) project(items []Item) flat {
	isComputed := func(item Item) bool { return !item.Star && item.Expr.Kind != ColumnExpr }
	f.computed = f.computed || slices.ContainsFunc(items, isComputed)
	return f
}

// joinFlat joins two flat relations. s holds the names that the join's condition can see.
func joinFlat(r *Relation, left, right rowset, s *scope) flat {
	x, y := left.flat, right.flat
	subqueries := slices.Concat(x.subqueries, y.subqueries)
	if x.isEmpty() || y.isEmpty() || subqueries != nil && r.Using != nil {
		return flat{}
	}
	on := flat{}.where(s, r.On).conditions
	for _, name := range r.Using {
		i, inLeft := only(left.fields, nil, name)
		j, inRight := only(right.fields, nil, name)
		if !inLeft || !inRight {
			return flat{}
		}
		on = append(on, condition{using: []field{left.fields[i], right.fields[j]}})
	}
	joined := flat{
		scans: slices.Concat(x.scans, y.scans), conditions: slices.Concat(x.conditions, y.conditions),
		leftJoins: slices.Concat(x.leftJoins, y.leftJoins), subqueries: subqueries, computed: x.computed || y.computed,
	}
	switch {
	case r.Join == "inner":
		joined.conditions = append(joined.conditions, on...)
	case r.Join == "left" && x.scans != nil && len(y.scans) == 1 && y.subqueries == nil && y.conditions == nil && !y.computed:
		joined.leftJoins = append(joined.leftJoins, leftJoin{y.scans[0], on})
	default:
		return flat{}
	}
	return joined
}

// only returns the place of the field with that name, if there is exactly one.
func only(fields []field, qualifier []string, name string) (at int, ok bool) {
	found := 0
	for i := range fields {
		if f := &fields[i]; f.name == name && !f.rest && f.answersTo(qualifier) {
			at = i
			found++
		}
	}
	return at, found == 1
}

// lookUp finds the field of the innermost level that a name starts with, and returns the names that follow.
func (s *scope) lookUp(path []string) (at int, nested []string, ok bool) {
	for n := min(len(path), 4); n > 0; n-- {
		if at, ok := only(s.fields, path[:n-1], path[n-1]); ok {
			return at, path[n:], true
		}
	}
	return 0, nil, false
}

// keepsRows reports whether a SELECT without GROUP BY is certain to give a row for each that passes its WHERE.
// A function that is not known may be an aggregate, but not beside a plain column.
func keepsRows(q *Query, s *scope) bool {
	var exprs []*Expr
	for _, item := range q.Select.Items {
		if item.Star && item.Expr == nil {
			return true
		}
		if item.Expr.Kind == ColumnExpr {
			if _, _, ok := s.lookUp(item.Expr.Path); ok {
				return true
			}
		}
		exprs = append(exprs, item.Expr)
	}
	for _, k := range q.OrderBy {
		exprs = append(exprs, k.Expr)
	}
	isUnknown := func(e *Expr) bool { return e.Kind == CallExpr && !scalars[e.Name] }
	return !slices.ContainsFunc(exprs, func(e *Expr) bool { return e.holds(isUnknown) })
}

// holds reports whether e or an expression inside it passes a test.
func (e *Expr) holds(test func(*Expr) bool) (found bool) {
	e.Walk(func(e *Expr) bool {
		found = found || test(e)
		return !found
	})
	return found
}
