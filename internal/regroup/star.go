// Package regroup decides whether an aggregation can be answered exactly from a rollup, and writes the SQL that does.
//
// It works on the normal form of package trinosql, and does no I/O. The gateway rewrites by Answer, and the advisor
// credits a rollup with a query only if Answer accepts the pair.
//
// The idea is that a rollup's row stands for table rows that the query cannot tell apart, except by its measures.
// Whatever is the same for all of those rows is computed once, from the keys, by the query's own expression.
package regroup

import (
	"errors"
	"slices"

	"github.com/sastrugi/sastrugi/internal/trinosql"
)

// Star is an aggregation of a fact table that is joined to dimensions by equalities. In its terms, source 0 is the
// fact table and source i is the table of Joins[i-1].
type Star struct {
	// Scans are the tables, by source.
	Scans []*trinosql.Scan
	Joins []Join

	filters, keys []*trinosql.Term
	calls         []trinosql.Call
	subqueries    []trinosql.Subquery
}

// Join is how a dimension is joined to the fact table.
type Join struct {
	// Table is whatever identifies the dimension, such as its UUID.
	Table string
	Left  bool
	On    []Pair
}

// Pair is one equality of a join, between top-level columns.
type Pair struct{ Fact, Dimension *trinosql.Term }

var errNoStar = errors.New("its tables are not joined to one of them by equalities alone")

// NewStar takes a.Scans[fact] for the fact table. identify gives Join.Table.
func NewStar(a *trinosql.Aggregation, fact int, identify func(*trinosql.Scan) string) (*Star, error) {
	if a.Problem != nil {
		return nil, a.Problem
	}
	s, sources := &Star{Scans: []*trinosql.Scan{a.Scans[fact]}, subqueries: a.Subqueries}, make([]int, len(a.Scans))
	for i, scan := range a.Scans {
		if i != fact {
			sources[i] = len(s.Scans)
			s.Scans, s.Joins = append(s.Scans, scan), append(s.Joins, Join{Table: identify(scan)})
		}
	}
	for _, j := range a.LeftJoins {
		for _, t := range j.On {
			p, ok := pairOf(t.Renumber(sources))
			if !ok || p.Dimension.Source != sources[j.Source] {
				return nil, errNoStar
			}
			join := &s.Joins[p.Dimension.Source-1]
			join.Left, join.On = true, append(join.On, p)
		}
	}
	for _, t := range a.Filters {
		t = t.Renumber(sources)
		if p, ok := pairOf(t); ok && !s.Joins[p.Dimension.Source-1].Left {
			join := &s.Joins[p.Dimension.Source-1]
			join.On = append(join.On, p)
		} else {
			s.filters = append(s.filters, t)
		}
	}
	if slices.ContainsFunc(s.Joins, func(j Join) bool { return j.On == nil }) {
		return nil, errNoStar
	}
	for _, t := range a.Keys {
		s.keys = append(s.keys, t.Renumber(sources))
	}
	for _, c := range a.Calls {
		c.Arg, c.Filter = c.Arg.Renumber(sources), c.Filter.Renumber(sources)
		s.calls = append(s.calls, c)
	}
	return s, nil
}

// Columns returns the columns of the fact table that the aggregation reads, some perhaps more than once.
func (s *Star) Columns() (all []*trinosql.Term) {
	terms := slices.Concat(s.filters, s.keys)
	for _, c := range s.calls {
		terms = append(terms, c.Arg, c.Filter)
	}
	for _, j := range s.Joins {
		for _, p := range j.On {
			terms = append(terms, p.Fact)
		}
	}
	for _, t := range terms {
		if t != nil {
			all = append(all, t.Columns()...)
		}
	}
	return slices.DeleteFunc(all, func(c *trinosql.Term) bool { return c.Source != 0 })
}

// pairOf recognises an equality between a column of the fact table and one of a dimension.
func pairOf(t *trinosql.Term) (Pair, bool) {
	if !t.Is("=") || !t.Args[0].IsColumn() || !t.Args[1].IsColumn() {
		return Pair{}, false
	}
	p := Pair{t.Args[0], t.Args[1]}
	if p.Dimension.Source == 0 {
		p = Pair{p.Dimension, p.Fact}
	}
	return p, p.Fact.Source == 0 && p.Dimension.Source > 0
}

func (j Join) equal(other Join) bool {
	return j.Table == other.Table && j.Left == other.Left && j.hasAll(other.On) && other.hasAll(j.On)
}

func (j Join) hasAll(pairs []Pair) bool {
	for _, p := range pairs {
		same := func(q Pair) bool {
			return p.Fact.Field.ID == q.Fact.Field.ID && p.Dimension.Field.ID == q.Dimension.Field.ID
		}
		if !slices.ContainsFunc(j.On, same) {
			return false
		}
	}
	return true
}

// sourcesOf returns the star's source for each of a rollup's, if the two have the same joins.
func (s *Star) sourcesOf(joins []Join) ([]int, bool) {
	sources := []int{0}
	for _, j := range joins {
		source := 1 + slices.IndexFunc(s.Joins, j.equal)
		if slices.Contains(sources, source) {
			return nil, false
		}
		sources = append(sources, source)
	}
	return sources, len(joins) == len(s.Joins)
}
