package regroup

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

// Alias is the name of the relation that takes the place of an aggregation's FROM and WHERE.
const Alias = "_rollup"

// RowsColumn holds how many of the table's rows a row of a rollup stands for.
const RowsColumn = "_rows"

// Contents is what a rollup holds. In its terms, source 0 is the fact table and source i is the table of Joins[i-1].
type Contents struct {
	Joins    []Join
	Keys     []Key
	Measures []Measure
}

// FactColumns returns the names of the fact table's columns that the rollup reads, some perhaps more than once.
func (c Contents) FactColumns() (names []string) {
	s := Star{Joins: c.Joins}
	for _, k := range c.Keys {
		s.keys = append(s.keys, k.Term)
	}
	for _, m := range c.Measures {
		s.keys = append(s.keys, m.Term)
	}
	for _, column := range s.Columns() {
		names = append(names, column.Name)
	}
	return names
}

// Key is something that a rollup is grouped by.
type Key struct {
	Term *trinosql.Term
	// Grain is hour, day, month or year if the key is only the period in which Term lies.
	Grain string
	// Rounds says that the times which round to the millisecond into the next period are a group of their own.
	Rounds bool
	// SQL is its column, of Term's type. With a Grain, it holds a time that could be that of a row in the group.
	SQL string
}

// Measure is a partial aggregate: count, sum, min or max.
type Measure struct {
	Func string
	Term *trinosql.Term
	// SQL is its column. A sum is a double or a decimal of 38 digits.
	SQL string
}

// Answer is how an aggregation is computed from a rollup.
type Answer struct {
	// Keys and Calls take the place of the aggregation's, over the relation that From returns.
	Keys, Calls []string
	// Edges are the periods that a bound of the query may cut in two. Their rows come from the table.
	Edges []Edge
	// Measures are the columns of the rollup's measures that it may read.
	Measures []string
	// Sources gives the star's source for each of the rollup's.
	Sources []int

	columns, filters []string
	zoned            []clock
	subqueries       []trinosql.Subquery
}

// matcher writes terms over the columns of one rollup, whose terms it holds in the star's numbering.
type matcher struct {
	*Answer
	keys     []Key
	measures []Measure
}

// Answer says how a rollup gives the star's result, or why it cannot. The caller must also call CheckZones.
func (s *Star) Answer(c Contents) (*Answer, error) {
	sources, ok := s.sourcesOf(c.Joins)
	if !ok {
		return nil, errors.New("its joins are not exactly those of the query")
	}
	m := &matcher{Answer: &Answer{Sources: sources, subqueries: s.subqueries}}
	for _, k := range c.Keys {
		k.Term = k.Term.Renumber(sources)
		m.keys = append(m.keys, k)
	}
	for _, measure := range c.Measures {
		measure.Term = measure.Term.Renumber(sources)
		m.measures = append(m.measures, measure)
	}
	for _, t := range s.filters {
		sql, err := m.overKeys(t)
		if err != nil {
			return nil, err
		}
		m.filters = append(m.filters, sql)
	}
	for _, t := range s.keys {
		sql, err := m.overKeys(t)
		if err != nil {
			return nil, err
		}
		m.Keys = append(m.Keys, m.project(sql))
	}
	for _, call := range s.calls {
		sql, err := m.call(call)
		if err != nil {
			return nil, err
		}
		m.Calls = append(m.Calls, sql)
	}
	return m.Answer, nil
}

// project adds a column to the relation that From returns, and returns its name.
func (m *matcher) project(sql string) string {
	m.columns = append(m.columns, sql)
	return fmt.Sprintf("%s._c%d", Alias, len(m.columns)-1)
}

// projectOnce is project for an aggregate's input. Trino matches equal aggregates, as under DISTINCT, by their text.
func (m *matcher) projectOnce(sql string) string {
	if i := slices.Index(m.columns[len(m.Keys):], sql); i >= 0 {
		return fmt.Sprintf("%s._c%d", Alias, len(m.Keys)+i)
	}
	return m.project(sql)
}

// overKeys writes a term that has the same value for all the rows of a group.
func (m *matcher) overKeys(t *trinosql.Term) (string, error) {
	if k, ok := m.exactKey(t); ok {
		return k.SQL, nil
	}
	if sql, ok := m.overPeriods(t); ok {
		return sql, nil
	}
	if t.IsColumn() {
		return "", fmt.Errorf("it has no key that %s can be read from here", t.Name)
	}
	args := make([]string, len(t.Args))
	for i, arg := range t.Args {
		var err error
		if args[i], err = m.overKeys(arg); err != nil {
			return "", err
		}
	}
	return t.With(args), nil
}

func (m *matcher) exactKey(t *trinosql.Term) (Key, bool) {
	for _, k := range m.keys {
		if (k.Grain == "" || k.Grain == "day" && isDate(k.Term)) && k.Term.Equal(t) {
			return k, true
		}
	}
	return Key{}, false
}

// tryKeys is overKeys for a term that may be served in another way: it leaves no edge behind if it fails.
func (m *matcher) tryKeys(t *trinosql.Term) (string, bool) {
	edges, zoned := m.Edges, m.zoned
	sql, err := m.overKeys(t)
	if err != nil {
		m.Edges, m.zoned = edges, zoned
	}
	return sql, err == nil
}

// From returns the relation that takes the place of the aggregation's FROM and WHERE, in pieces. Each of the
// aggregation's subqueries goes between two of them. The rows of a group all join the same rows of a subquery, since
// the conditions read only keys.
//
// rolled stands for all the table's rows, and direct for the same rows one by one; both are queries in brackets.
// Trino analyses original, and so checks every grant that it needs, and then drops it from the plan.
func (a *Answer) From(rolled, direct, original string) []string {
	if len(a.Edges) > 0 {
		var within []string
		for _, e := range a.Edges {
			within = append(within, e.sql())
		}
		edge := strings.Join(slices.Compact(within), " OR ")
		rolled = fmt.Sprintf("(SELECT * FROM %s WHERE NOT coalesce(%s, false) UNION ALL SELECT * FROM %s WHERE %s)",
			rolled, edge, direct, edge)
	}
	list := []string{RowsColumn}
	for i, sql := range a.columns {
		list = append(list, fmt.Sprintf("%s AS _c%d", sql, i))
	}
	pieces := []string{fmt.Sprintf("(SELECT %s FROM (SELECT * FROM %s WHERE true OR EXISTS (%s))", strings.Join(list, ", "), rolled, original)}
	for i, s := range a.subqueries {
		columns := []string{fmt.Sprintf("true AS _joined_%d", i)} // the query may read none
		for k, name := range s.Columns {
			columns = append(columns, sqlquote.Ident(name)+" AS "+trinosql.SubqueryColumn(i, k))
		}
		pieces[i] += " CROSS JOIN (SELECT " + strings.Join(columns, ", ") + " FROM "
		pieces = append(pieces, ")")
	}
	last := len(pieces) - 1
	if a.filters != nil {
		pieces[last] += " WHERE " + strings.Join(a.filters, " AND ")
	}
	pieces[last] += ") AS " + Alias
	return pieces
}
