package trinosql

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// relation analyses a part of a FROM clause. lateral is outer with the columns of the relations to its left.
func (a *analyzer) relation(r *Relation, outer, lateral *scope) (rows rowset) {
	switch r.Kind {
	case TableRelation:
		rows = a.table(r, outer)
	case QueryRelation:
		if r.Lateral {
			outer = lateral
		}
		rows = a.source(r.Query, outer)
	case JoinRelation:
		rows = a.join(r, outer, lateral)
	case NestedRelation:
		earlier := len(a.Scans)
		if rows = a.relation(r.Left, outer, lateral); r.Opaque {
			rows = rowset{fields: []field{{rest: true}}}
		}
		rows.plain = false
		if r.Sampled {
			rows.flat = flat{}
			for _, scan := range a.Scans[earlier:] {
				scan.Fixed = "it is sampled"
			}
		}
	case OtherRelation:
		a.read(lateral, nil, r.Args...)
		rows.fields = []field{{rest: true}}
	}
	if a.spend(len(rows.fields)); r.Alias != "" {
		rows.fields = rename(rows.fields, r.Alias, r.Columns)
	}
	isQuery := r.Kind == TableRelation || r.Kind == QueryRelation && !r.Lateral // a table that is known is flat
	if isQuery && rows.flat.scans == nil && !hasRest(rows.fields) {
		return rows.asSubquery(r)
	}
	return rows
}

func (a *analyzer) table(r *Relation, outer *scope) rowset {
	for s := outer; s != nil && len(r.Name) == 1; s = s.parent {
		if a.spend(1); s.named != nil && s.named.Name == r.Name[0] {
			return a.namedQuery(s)
		}
	}
	scan := &Scan{Table: a.opts.fullName(r.Name), Relation: r, Filter: anyRow, FullFilter: anyRow, number: len(a.Scans)}
	if a.opts.Lookup != nil && !r.Versioned && len(r.Name) <= 3 { // an old version may have other columns
		scan.schema = a.opts.Lookup(scan.Table)
	}
	a.Scans = append(a.Scans, scan)
	rows := rowset{inputs: []input{{scan: scan}}, plain: true}
	qualifier := []string{scan.Table.Catalog, scan.Table.Schema, scan.Table.Table}
	if scan.schema == nil {
		rows.fields = []field{{qualifier: qualifier, rest: true, origins: []Column{{Scan: scan}}}}
		return rows
	}
	qualifier = r.Name // Trino lets a column be qualified only by what the query has written of the table's name
	for _, f := range scan.schema.Fields() {
		name := strings.ToLower(f.Name)
		origins := []Column{{scan, name, f.Type}}
		rows.fields = append(rows.fields, field{qualifier: qualifier, name: name, origins: origins, column: &origins[0]})
	}
	rows.flat = flat{scans: []*Scan{scan}}
	return rows
}

// namedQuery analyses a named query afresh for each use, as Trino runs it.
func (a *analyzer) namedQuery(s *scope) rowset {
	rows := rowset{fields: []field{{rest: true}}}
	switch {
	case !s.recursive:
		rows = a.source(s.named.Query, s.parent)
	case !s.active: // a filter on the result says nothing of the rows that lead to it
		s.active = true
		a.query(s.named.Query, s)
		s.active = false
	}
	rows.fields = rename(rows.fields, s.named.Name, s.named.Columns)
	return rows
}

func (a *analyzer) join(r *Relation, outer, lateral *scope) rowset {
	left := a.relation(r.Left, outer, lateral)
	right := a.relation(r.Right, outer, lateral.with(left.fields))
	rows := rowset{fields: slices.Concat(left.fields, right.fields), joins: slices.Concat(left.joins, right.joins)}
	keepsLeft, keepsRight := r.Join == "left" || r.Join == "full", r.Join == "right" || r.Join == "full"
	if r.On != nil {
		s := outer.with(rows.fields)
		rows.joins = append(rows.joins, scoped{s, r.On})
		a.read(s, nil, r.On)
		a.joinKeys(s, r.On)
		if !keepsLeft {
			a.filter(s, left.inputs, r.On)
		}
		if !keepsRight {
			a.filter(s, right.inputs, r.On)
		}
	}
	if r.Using != nil {
		rows.fields = a.using(r, left.fields, right.fields)
	}
	rows.flat = joinFlat(r, left, right, outer.with(rows.fields))
	for _, in := range left.inputs {
		rows.inputs = append(rows.inputs, input{in.scan, in.padded || keepsRight})
	}
	for _, in := range right.inputs {
		rows.inputs = append(rows.inputs, input{in.scan, in.padded || keepsLeft})
	}
	return rows
}

// using returns the columns of a join with USING: each key once, then the others.
func (a *analyzer) using(r *Relation, left, right []field) (fields []field) {
	for _, name := range r.Using {
		a.spend(len(left) + len(right))
		x, _ := find(left, nil, name)
		y, _ := find(right, nil, name)
		a.note(slices.Concat(x, y))
		a.link(x, y)
		key := merge(field{name: name, origins: x}, field{origins: y})
		switch {
		case r.Join == "full" || key.origins == nil:
			key.origins = nil
		case r.Join == "left":
			key.origins = x
		case r.Join == "right":
			key.origins = y
		}
		if f, ok := only(left, nil, name); ok && key.origins != nil && r.Join != "right" {
			key.column, key.value = left[f].column, left[f].value
		}
		fields = append(fields, key)
	}
	for _, f := range slices.Concat(left, right) {
		if f.rest || !slices.Contains(r.Using, f.name) {
			fields = append(fields, f)
		}
	}
	return fields
}

// filter narrows each input by what a condition on their rows says of it.
func (a *analyzer) filter(s *scope, inputs []input, condition *Expr) {
	for _, in := range inputs {
		narrow := func(filter *predicate.Expr, e predicate.Expr) {
			if !in.padded || !admitsNulls(e) {
				*filter = predicate.AllOf(*filter, e)
			}
		}
		extracted := false
		full := a.translate(condition, isTrue, func(e *Expr) (string, iceberg.Type, bool) {
			name, typ, ok := a.columnOf(s, in.scan, e)
			if ok {
				return name, typ, true
			}
			if name, typ, ok = a.extraction(s, in.scan, e); ok {
				extracted = true
			}
			return name, typ, ok
		})
		narrow(&in.scan.FullFilter, full)
		if !extracted {
			narrow(&in.scan.Filter, full)
		} else {
			narrow(&in.scan.Filter, a.rows(s, in.scan, condition, isTrue))
		}
	}
}

func (a *analyzer) rows(s *scope, scan *Scan, condition *Expr, want outcome) predicate.Expr {
	return a.translate(condition, want, func(e *Expr) (string, iceberg.Type, bool) { return a.columnOf(s, scan, e) })
}

func (a *analyzer) translate(condition *Expr, want outcome, column func(*Expr) (string, iceberg.Type, bool)) predicate.Expr {
	a.spend((condition.End - condition.Start) / 4)
	return translator{folder: a.folder, column: column}.rows(condition, want)
}

// columnOf returns the name and type of e, if it is a plain column of scan.
func (a *analyzer) columnOf(s *scope, scan *Scan, e *Expr) (string, iceberg.Type, bool) {
	for _, c := range a.origins(s, e) {
		if c.Scan == scan {
			return c.Name, c.Type, true
		}
	}
	return "", nil, false
}

// origins returns the columns that e stands for, if it is a plain column.
func (a *analyzer) origins(s *scope, e *Expr) []Column {
	if e.Kind != ColumnExpr {
		return nil
	}
	columns, qualifiers := a.resolve(s, e.Path)
	if qualifiers > 1 && len(columns) == 1 {
		short, n := a.resolve(s, e.Path[qualifiers-1:])
		same := n == 1 && len(short) == 1 && short[0].Scan == columns[0].Scan
		if columns[0].Scan.schema != nil && s.hasUnknownTable(e.Path[qualifiers-1]) {
			same = false // it may have such a column too
		}
		a.notePrefix(columns[0].Scan, e, qualifiers, same)
	}
	return columns
}

func (a *analyzer) joinKeys(s *scope, condition *Expr) {
	for _, e := range condition.Conjuncts() {
		if e.Is("=") && e.Args[0].Kind == ColumnExpr && e.Args[1].Kind == ColumnExpr {
			a.link(a.origins(s, e.Args[0]), a.origins(s, e.Args[1]))
		}
	}
}

// link records an equality between two columns on the scans of both.
func (a *analyzer) link(x, y []Column) {
	for range 2 {
		for _, c := range x {
			if a.spend((len(y) + 1) * (len(c.Scan.Joins) + 1)); len(y) == 0 {
				addOnce(&c.Scan.Joins, Join{Column: c.Name})
			}
			for _, other := range y {
				if other.Scan != c.Scan {
					addOnce(&c.Scan.Joins, Join{c.Name, other.Scan, other.Name})
				}
			}
		}
		x, y = y, x
	}
}
