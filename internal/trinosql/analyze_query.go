package trinosql

import (
	"slices"
	"strconv"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

var aggregates = wordSet(`any_value approx_distinct approx_most_frequent approx_percentile approx_set arbitrary array_agg
	avg bitwise_and_agg bitwise_or_agg bool_and bool_or checksum corr count count_if covar_pop covar_samp every
	geometric_mean histogram kurtosis listagg map_agg map_union max max_by merge min min_by multimap_agg numeric_histogram
	qdigest_agg reduce_agg regr_intercept regr_slope skewness stddev stddev_pop stddev_samp sum tdigest_agg var_pop
	var_samp variance`)

// IsAggregate reports whether e calls one of Trino's own aggregate functions, and not over a window.
func (e *Expr) IsAggregate() bool { return e.Kind == CallExpr && !e.Windowed && aggregates[e.Name] }

func (a *analyzer) query(q *Query, outer *scope) (rows rowset) {
	a.depth++
	defer func() { a.depth-- }()
	a.spend(1 + len(q.With))
	earlier := len(a.Scans)
	for i := range q.With {
		outer = &scope{parent: outer, named: &q.With[i], recursive: q.Recursive}
	}
	if q.Select != nil {
		rows = a.selection(q, outer)
	} else {
		rows = a.setOperation(q, outer)
		a.order(q, rows, outer, nil)
	}
	for i, f := range rows.fields {
		// The copy of an outer column may be padded or joined by a union, and so differ from the column.
		if slices.ContainsFunc(f.origins, func(c Column) bool { return c.Scan.number < earlier }) {
			rows.fields[i].origins = nil
		}
	}
	if q.Limit != nil || q.Offset != nil {
		rows.inputs, rows.plain, rows.flat = nil, false, flat{} // which rows are kept depends on the others
	}
	return rows
}

func (a *analyzer) setOperation(q *Query, outer *scope) rowset {
	if q.Values != nil {
		a.read(outer, nil, q.Values...)
		return rowset{fields: []field{{rest: true}}}
	}
	rows := a.query(q.Operands[0], outer)
	for _, operand := range q.Operands[1:] {
		other := a.query(operand, outer)
		rows.flat = flat{}
		a.spend(len(rows.fields) * (1 + len(rows.inputs)/8))
		aligned := !hasRest(rows.fields) && !hasRest(other.fields) && len(rows.fields) == len(other.fields)
		for i, f := range rows.fields {
			if rows.fields[i] = (field{name: f.name, rest: f.rest}); aligned {
				rows.fields[i] = merge(f, other.fields[i])
			}
		}
		if rows.plain = false; q.SetOp != "except" {
			rows.inputs = append(rows.inputs, other.inputs...)
		}
	}
	return rows
}

func (a *analyzer) selection(q *Query, outer *scope) rowset {
	sel, existence := q.Select, q == a.existence
	var from rowset
	if sel.From != nil {
		from = a.relation(sel.From, outer, outer)
	}
	s := outer.with(from.fields)
	block := &Block{Query: q, Columns: map[*Expr]Column{}}
	if sel.From != nil && onlyTables(sel.From, from.inputs, block) {
		a.Blocks = append(a.Blocks, block)
		for _, on := range from.joins {
			a.bind(on.scope, block, on.expr)
		}
	}
	if sel.Where != nil {
		for _, condition := range sel.Where.Conjuncts() {
			a.optionally(a.onlyFilters(s, condition), func() { a.read(s, block, condition) })
		}
		a.joinKeys(s, sel.Where)
		a.filter(s, from.inputs, sel.Where)
	}
	if sel.Having != nil && !sel.GroupingSets { // the plain columns in it are keys, so it drops whole groups
		a.filter(s, from.inputs, sel.Having)
	}
	a.read(s, block, slices.Concat(sel.GroupBy, sel.Windows, []*Expr{sel.Having})...)
	rows := rowset{inputs: from.inputs}
	for _, item := range sel.Items {
		if existence && item.Star && item.Expr == nil && len(sel.Items) == 1 {
			break // EXISTS (SELECT * ...) needs no column
		}
		a.optionally(a.handsOn(q, item), func() { rows.fields = append(rows.fields, a.project(s, block, item)...) })
	}
	aggregated, windowed := a.aggregation(q, s, from.inputs, rows.fields)
	if windowed || sel.GroupingSets {
		rows.inputs = nil
	}
	if aggregated || sel.Distinct && !windowed {
		a.groupings = append(a.groupings, grouping{q, s, from.flat.where(s, sel.Where), aggregated})
	} else if !windowed && from.flat.subqueries == nil && keepsRows(q, s) {
		rows.flat = from.flat.where(s, sel.Where).project(sel.Items)
	}
	rows.plain = from.plain && !aggregated && !windowed && !sel.Distinct
	if first := a.order(q, rows, s, block); first != nil && len(block.Scans) == 1 && first.Scan == block.Scans[0] {
		if block.First, block.Rejected = first, noRow; sel.Where != nil {
			block.Rejected = a.rows(s, first.Scan, sel.Where, isNotTrue)
		}
	}
	return rows
}

// onlyTables reports whether r joins nothing but tables, and adds their scans to block.
func onlyTables(r *Relation, inputs []input, block *Block) bool {
	if r.Kind == JoinRelation {
		return onlyTables(r.Left, inputs, block) && onlyTables(r.Right, inputs, block)
	}
	i := slices.IndexFunc(inputs, func(in input) bool { return in.scan.Relation == r })
	if i >= 0 {
		block.Scans = append(block.Scans, inputs[i].scan)
	}
	return i >= 0
}

// bind resolves the column references in e for block.
func (a *analyzer) bind(s *scope, block *Block, e *Expr) {
	e.Walk(func(e *Expr) bool {
		if origins := a.origins(s, e); len(origins) == 1 {
			block.Columns[e] = origins[0]
		}
		return e.Kind != LambdaExpr
	})
}

// read notes the columns that expressions use, resolves them for block unless that is nil, and analyses their subqueries.
func (a *analyzer) read(s *scope, block *Block, exprs ...*Expr) {
	for _, e := range exprs {
		e.Walk(func(e *Expr) bool {
			a.spend(1)
			switch e.Kind {
			case ColumnExpr:
				origins := a.origins(s, e)
				if a.note(origins); block != nil && len(origins) == 1 {
					block.Columns[e] = origins[0]
				}
			case LambdaExpr:
				a.read(s.with(rename(nil, "", e.Path)), nil, e.Args...)
				return false
			case SubqueryExpr:
				if e.Name == "exists" {
					a.existence = e.Query
				}
				if rows := a.query(e.Query, s); e.Name == "in" && len(rows.fields) == 1 && !rows.fields[0].rest {
					a.link(a.origins(s, e.Args[0]), rows.fields[0].origins)
				}
			}
			return true
		})
	}
}

func (a *analyzer) note(columns []Column) {
	a.noteNeeds(columns)
	for _, c := range columns {
		if a.spend(1 + len(c.Scan.Columns)/8); c.Name == "" {
			c.Scan.AllColumns = true
		} else {
			addOnce(&c.Scan.Columns, c.Name)
		}
	}
}

// project returns the output columns of an entry of a select list.
func (a *analyzer) project(s *scope, block *Block, item Item) (fields []field) {
	if !item.Star {
		a.read(s, block, item.Expr)
		return []field{{name: item.Name(), origins: a.origins(s, item.Expr), value: &scoped{s, item.Expr}}}
	}
	a.spend(len(s.fields))
	for _, f := range s.fields {
		if item.Expr == nil || item.Expr.Kind == ColumnExpr && f.answersTo(item.Expr.Path) {
			a.note(f.origins)
			fields = append(fields, f)
		}
	}
	if e := item.Expr; fields != nil && e != nil && len(e.Path) > 1 && len(fields[0].origins) == 1 {
		namesakes := slices.DeleteFunc(slices.Clone(s.fields), func(f field) bool { return !f.answersTo(e.Path[len(e.Path)-1:]) })
		a.notePrefix(fields[0].origins[0].Scan, e, len(e.Path), len(namesakes) == len(fields))
	}
	if fields == nil { // the fields of a row
		a.read(s, block, item.Expr)
		fields = []field{{rest: true}}
	}
	return rename(fields, "", item.Columns)
}

// Name returns the name of the output column, or nothing if Trino makes one up.
func (item Item) Name() string {
	if item.Alias == "" && !item.Star && item.Expr.Kind == ColumnExpr {
		return item.Expr.Path[len(item.Expr.Path)-1]
	}
	return item.Alias
}

// ordinal returns the output column that a number in GROUP BY or ORDER BY stands for.
func ordinal(e *Expr, outputs []field) (field, bool) {
	n, err := strconv.Atoi(e.Text)
	if e.Kind != LiteralExpr || e.Name != "number" || err != nil || n < 1 || n > len(outputs) || hasRest(outputs) {
		return field{}, false
	}
	return outputs[n-1], true
}

// aggregation records the keys and aggregates of a SELECT on the scans below it.
func (a *analyzer) aggregation(q *Query, s *scope, inputs []input, outputs []field) (aggregated, windowed bool) {
	for _, key := range q.Select.GroupBy {
		origins := a.origins(s, key)
		if f, ok := ordinal(key, outputs); ok {
			origins = f.origins
		}
		for _, c := range origins {
			addOnce(&c.Scan.GroupBy, c.Name)
		}
	}
	exprs := []*Expr{q.Select.Having}
	for _, item := range q.Select.Items {
		exprs = append(exprs, item.Expr)
	}
	for _, k := range q.OrderBy {
		exprs = append(exprs, k.Expr)
	}
	for _, e := range exprs {
		e.Walk(func(e *Expr) bool {
			if windowed = windowed || e.Windowed; e.IsAggregate() {
				aggregated = true
				a.aggregate(e, s, inputs)
			}
			return !e.IsAggregate()
		})
	}
	return aggregated || q.Select.Grouped || q.Select.Having != nil, windowed
}

// aggregate records a call on the scans that its arguments come from, or on all if they name no column.
func (a *analyzer) aggregate(call *Expr, s *scope, inputs []input) {
	record := func(scan *Scan, column string) {
		a.spend(1 + len(scan.Aggregates))
		agg := Aggregate{Function: call.Name, Column: column, Distinct: call.Distinct}
		if n := len(call.Args); n > 0 {
			agg.Expression = a.Text[call.Args[0].Start:call.Args[n-1].End]
		}
		addOnce(&scan.Aggregates, agg)
	}
	named := false
	for _, arg := range call.Args {
		arg.Walk(func(e *Expr) bool {
			named = named || e.Kind == ColumnExpr
			for _, c := range a.origins(s, e) {
				if e != arg || len(call.Args) > 1 {
					c.Name = ""
				}
				record(c.Scan, c.Name)
			}
			return true
		})
	}
	for i := 0; !named && i < len(inputs); i++ {
		record(inputs[i].scan, "")
	}
}

// order records a query's sort keys and limit. It returns the first key if the limit picks rows of one scan by it.
func (a *analyzer) order(q *Query, rows rowset, source *scope, block *Block) (first *Column) {
	s := source.with(rows.fields)
	var scan *Scan
	leading := true
	for i, k := range q.OrderBy {
		a.read(s, nil, k.Expr)
		k.Expr.Walk(func(e *Expr) bool {
			if e.Kind == ColumnExpr && block != nil {
				if _, isOutput := find(rows.fields, nil, e.Path[0]); !isOutput {
					a.bind(source, block, e)
				}
			}
			return e.Kind != LambdaExpr
		})
		origins := a.origins(s, k.Expr)
		if f, ok := ordinal(k.Expr, rows.fields); ok {
			origins = f.origins
		}
		if leading = leading && len(origins) == 1 && (i == 0 || origins[0].Scan == scan); !leading {
			continue
		}
		if i == 0 {
			first, scan = &origins[0], origins[0].Scan
			scan.OrderBy = nil
		}
		scan.OrderBy = append(scan.OrderBy, Order{origins[0].Name, k.Descending})
	}
	limit, limited := a.count(q.Limit)
	offset, known := a.count(q.Offset)
	if !rows.plain || !limited || !known && q.Offset != nil || q.OrderBy != nil && scan != rows.inputs[0].scan {
		return nil
	}
	rows.inputs[0].scan.Limit = new(limit + offset)
	return first
}

func (a *analyzer) count(e *Expr) (int64, bool) {
	if e == nil {
		return 0, false
	}
	v, _ := a.Constant(e)
	n, err := strconv.ParseUint(v.Text, 10, 62)
	return int64(n), err == nil && v.Kind == predicate.Number
}
