package trinosql

import "slices"

// An engine reads fewer columns than a statement names. It drops those that a subquery only hands on and nobody takes,
// and a column that is only compared with constants need not be read where the partitions settle the comparison.

// noteNeeds adds columns to their scans' Needed, unless the expression being read can do without them.
func (a *analyzer) noteNeeds(columns []Column) {
	for _, c := range columns {
		if a.opts.Needs && !a.optional && c.Name != "" {
			addOnce(&c.Scan.Needed, c.Name)
		}
	}
}

// optionally runs read, which does not make its columns needed if optional is set.
func (a *analyzer) optionally(optional bool, read func()) {
	before := a.optional
	a.optional = optional
	read()
	a.optional = before
}

// handsOn reports whether an entry of q's select list only passes a column to a query around it.
func (a *analyzer) handsOn(q *Query, item Item) bool {
	return a.opts.Needs && slices.Contains(a.sources, q) && !q.Select.Distinct && q.Select.GroupBy == nil &&
		(item.Star || item.Expr.Kind == ColumnExpr)
}

// source analyses a query that stands in a FROM clause.
func (a *analyzer) source(q *Query, outer *scope) rowset {
	a.sources = append(a.sources, q)
	defer func() { a.sources = a.sources[:len(a.sources)-1] }()
	return a.query(q, outer)
}

// onlyFilters reports whether a condition compares one column with constants, in a way that Scan.Filter holds.
func (a *analyzer) onlyFilters(s *scope, condition *Expr) bool {
	if !a.opts.Needs {
		return false
	}
	var columns []Column
	plain := true
	condition.Walk(func(e *Expr) bool {
		plain = plain && e.Kind != SubqueryExpr && e.Kind != LambdaExpr
		columns = append(columns, a.origins(s, e)...)
		return plain
	})
	if !plain || len(columns) == 0 {
		return false
	}
	other := func(c Column) bool { return c.Scan != columns[0].Scan || c.Name != columns[0].Name }
	return !slices.ContainsFunc(columns, other) && !a.rows(s, columns[0].Scan, condition, isTrue).IsAny()
}
