package trinosql

import (
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// field is a column of a relation.
type field struct {
	qualifier []string
	name      string
	// origins are the columns of scans whose values it carries unchanged; after a union, several.
	origins []Column
	// rest marks a stand-in for any number of columns with unknown names. Its one origin, if any, has no name.
	rest bool
	// What it holds, where the rows are flat: the column of a subquery that is taken for a whole, or else the
	// column of a scan, or else an expression of the level below.
	subquery *subqueryColumn
	column   *Column
	value    *scoped
}

// input is a scan that a filter on a relation may be applied to.
type input struct {
	scan *Scan
	// padded says that an outer join lies between, which puts nulls in the place of rows that are taken away.
	padded bool
}

// rowset is what is known of a relation.
type rowset struct {
	fields []field
	inputs []input
	// plain says that the rows are those of the one input, at most filtered.
	plain bool
	// joins holds the ON conditions of the outermost joins.
	joins []scoped
	flat  flat
}

// scoped is an expression with the names that it can see.
type scoped struct {
	scope *scope
	expr  *Expr
}

// scope is what names can refer to: the columns of one level of a query, or one named query.
type scope struct {
	parent *scope
	fields []field

	named *NamedQuery
	// recursive says that the named query is in its own scope, and active that it is being analysed.
	recursive, active bool
}

func (s *scope) with(fields []field) *scope { return &scope{parent: s, fields: fields} }

func (s *scope) hasTable(name []string) bool {
	return s != nil && (slices.ContainsFunc(s.fields, func(f field) bool { return f.answersTo(name) }) || s.parent.hasTable(name))
}

func (s *scope) hasUnknownTable(name string) bool {
	isUnknown := func(f field) bool { return f.rest && f.answersTo([]string{name}) }
	return s != nil && (slices.ContainsFunc(s.fields, isUnknown) || s.parent.hasUnknownTable(name))
}

func (f field) answersTo(qualifier []string) bool {
	n := len(f.qualifier) - len(qualifier)
	return n >= 0 && slices.Equal(f.qualifier[n:], qualifier)
}

func (f field) typ() iceberg.Type {
	if len(f.origins) == 0 {
		return nil
	}
	return f.origins[0].Type
}

// hasRest reports whether the positions of the fields are unknown.
func hasRest(fields []field) bool {
	return slices.ContainsFunc(fields, func(f field) bool { return f.rest })
}

// resolve returns the columns of scans that a name stands for. As in Trino, the innermost level wins,
// and within a level a table's column wins over a column's field.
// It also returns how many of the names stand before the column's own.
func (a *analyzer) resolve(s *scope, path []string) (columns []Column, qualifiers int) {
	for ; s != nil; s = s.parent {
		for n := min(len(path), 4); n > 0; n-- {
			a.spend(1 + len(s.fields)/8)
			origins, found := find(s.fields, path[:n-1], path[n-1])
			if found && n < len(path) && len(origins) == 1 && origins[0].Type == nil && s.parent.hasTable(path[:n]) {
				break // more likely an outer table than a column of one that is not known
			}
			if found {
				return descend(origins, path[n:]), n - 1
			}
		}
	}
	return nil, 0
}

// notePrefix records the catalog and schema before the table's name in e, which has so many qualifiers.
// unambiguous says that e means the same without them.
func (a *analyzer) notePrefix(scan *Scan, e *Expr, qualifiers int, unambiguous bool) {
	if !unambiguous {
		scan.Fixed = "only its schema's name tells it from another relation in the query"
		return
	}
	prefix := Span{e.Parts[0].Start, e.Parts[qualifiers-1].Start}
	if n := len(scan.Prefixes); n == 0 || scan.Prefixes[n-1] != prefix {
		scan.Prefixes = append(scan.Prefixes, prefix)
	}
}

// find looks a column up among fields. It may be found, yet have no known origin.
func find(fields []field, qualifier []string, name string) (origins []Column, found bool) {
	var named, rests int
	var rest []Column
	for i := range fields {
		if f := &fields[i]; f.rest && f.answersTo(qualifier) {
			rest = f.origins
			rests++
		} else if f.name == name && f.answersTo(qualifier) {
			origins = f.origins
			named++
		}
	}
	switch {
	case named == 1:
		return origins, true
	case named == 0 && rests == 1 && rest != nil:
		return []Column{{Scan: rest[0].Scan, Name: name}}, true
	}
	return nil, named+rests > 0
}

// descend follows a path of nested fields from each column.
func descend(columns []Column, path []string) []Column {
	if len(path) == 0 {
		return columns
	}
	var nested []Column
	for _, c := range columns {
		c.Name += "." + strings.Join(path, ".")
		if c.Scan.schema != nil {
			f, _, ok := predicate.FindColumn(c.Scan.schema, c.Name)
			if c.Type = f.Type; !ok {
				return nil
			}
		}
		nested = append(nested, c)
	}
	return nested
}

// merge returns the field whose value comes from either f or g. Values of different types are cast to a third,
// after which they may compare differently, so their origins are forgotten.
func merge(f, g field) field {
	x, y := f.typ(), g.typ()
	if x == nil && y == nil || x != nil && y != nil && x.Equals(y) {
		return field{name: f.name, origins: slices.Concat(f.origins, g.origins)}
	}
	return field{name: f.name}
}

// rename gives fields a new qualifier and, if there are any, new names.
func rename(fields []field, qualifier string, names []string) []field {
	if names != nil && (hasRest(fields) || len(fields) != len(names)) {
		fields = make([]field, len(names))
	}
	fields = slices.Clone(fields)
	qualifiers := []string{qualifier}
	for i := range fields {
		if fields[i].qualifier = qualifiers; names != nil {
			fields[i].name = names[i]
		}
	}
	return fields
}

// admitsNulls reports whether e may hold for a row of nulls.
func admitsNulls(e predicate.Expr) bool {
	switch e.Op {
	case predicate.And:
		return !slices.ContainsFunc(e.Args, func(e predicate.Expr) bool { return !admitsNulls(e) })
	case predicate.Or:
		return slices.ContainsFunc(e.Args, admitsNulls)
	}
	return e.IsAny() || e.Op == predicate.IsNull
}
