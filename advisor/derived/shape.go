package derived

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/regroup"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

// shape is what the gateway makes of a logged statement, as far as one table is concerned.
type shape struct {
	// key is the same for reads that the gateway sees alike, if their logged filters are.
	key string
	// filtered holds the columns whose filters the gateway can put to an index, and the expressions, without their keys.
	filtered []string
	// extracted is the statement's filter on expressions, for a scan that was logged without any.
	extracted predicate.Expr
	// stars are the aggregations of the table. There are none unless they are all that the statement reads of it.
	stars []*regroup.Star
}

// shapeFinder loads each table once.
type shapeFinder struct {
	lake   *lake.Lake
	views  *knownviews.Store
	fact   *lake.Table
	tables map[trinosql.TableName]*lake.Table
}

// findShapes reads each logged statement as the gateway would, and takes from a read what the gateway would not see.
func (s *study) findShapes(ctx context.Context, l *lake.Lake, views *knownviews.Store) {
	finder := shapeFinder{l, views, s.Table, map[trinosql.TableName]*lake.Table{}}
	shapes := map[string]*shape{}
	for _, r := range s.reads {
		if r.SQL == "" {
			continue
		}
		key := r.SessionCatalog + "\x00" + r.SessionSchema + "\x00" + r.SQL
		if shapes[key] == nil {
			found := finder.find(ctx, r)
			found.key, shapes[key] = fmt.Sprint(found.filtered, found.extracted), found
		}
		r.shape = *shapes[key]
		seen := onlyOn(r.Filter, r.shape.filtered)
		if !r.Filter.HasExpression() {
			seen = predicate.AllOf(seen, r.shape.extracted)
		}
		r.filter = index.Bind(seen, s.schema)
	}
}

// onlyOn returns e without its comparisons of other columns.
func onlyOn(e predicate.Expr, columns []string) predicate.Expr {
	if e.Column != "" && !slices.Contains(columns, e.Hide().Column) {
		return predicate.Expr{Op: predicate.Any}
	}
	e.Args = slices.Clone(e.Args)
	for i, arg := range e.Args {
		e.Args[i] = onlyOn(arg, columns)
	}
	switch e.Op {
	case predicate.And:
		return predicate.AllOf(e.Args...)
	case predicate.Or:
		return predicate.AnyOf(e.Args...)
	}
	return e
}

// columns returns those that the stars read of the table, each once.
func (s shape) columns() (names []string) {
	for _, star := range s.stars {
		for _, c := range star.Columns() {
			names = append(names, c.Name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// load returns nil for a view, or a table that is gone.
func (f shapeFinder) load(ctx context.Context, n trinosql.TableName) *lake.Table {
	name, resolved := f.lake.Resolve(n.Catalog, n.Schema, n.Table)
	if _, tried := f.tables[n]; !tried && resolved {
		f.tables[n] = f.fact
		if name != f.fact.Name {
			f.tables[n], _ = f.lake.Load(ctx, name)
		}
	}
	return f.tables[n]
}

func (f shapeFinder) find(ctx context.Context, r *read) *shape {
	lookup := func(n trinosql.TableName) *iceberg.Schema {
		if t := f.load(ctx, n); t != nil {
			return t.Metadata.CurrentSchema()
		}
		return nil
	}
	s := &shape{}
	statement, err := trinosql.Parse(r.SQL)
	if err != nil {
		return s
	}
	a, err := f.views.Analyze(ctx, statement, trinosql.Options{Catalog: r.SessionCatalog, Schema: r.SessionSchema, Lookup: lookup})
	if err != nil || a.Untouchable() != "" {
		return s
	}
	if target, ok := a.Written(); ok && slices.ContainsFunc(a.Scans, func(s *trinosql.Scan) bool { return s.Table == target }) {
		return s
	}
	scans, pinnable := 0, true
	for _, scan := range a.Scans {
		t := f.load(ctx, scan.Table)
		pinnable = pinnable && (scan.Relation.Versioned || t != nil && (t != f.fact || scan.Relation.NameSpan.End > 0))
		if t != f.fact {
			continue
		}
		scans++
		if scan.Fixed == "" && scan.Relation.NameSpan.End > 0 && !scan.Relation.Versioned {
			s.filtered = append(s.filtered, scan.FullFilter.Hide().Columns()...)
			isPlain := func(name string) bool { return slices.Contains(scan.Filter.Columns(), name) }
			s.extracted = onlyOn(scan.FullFilter, slices.DeleteFunc(scan.FullFilter.Hide().Columns(), isPlain))
		}
	}
	if scans > 1 { // which of them a read is, is not known
		s.extracted = predicate.Expr{}
	}
	if !pinnable && a.Kind != "SELECT" {
		return &shape{}
	} else if pinnable {
		f.findStars(ctx, a, s)
	}
	if len(s.stars) != scans {
		s.stars = nil
	}
	return s
}

// findStars takes for a dimension only a table that is smaller than the fact table.
func (f shapeFinder) findStars(ctx context.Context, a *trinosql.Analysis, s *shape) {
	for _, aggregation := range a.Aggregations() {
		fact := slices.IndexFunc(aggregation.Scans, func(s *trinosql.Scan) bool { return f.load(ctx, s.Table) == f.fact })
		if fact < 0 {
			continue
		}
		star, err := regroup.NewStar(aggregation, fact, func(s *trinosql.Scan) string { return f.load(ctx, s.Table).Name.String() })
		if err != nil {
			return
		}
		for _, scan := range star.Scans[1:] {
			if tableSize(f.load(ctx, scan.Table)) > min(maxDimensionBytes, tableSize(f.fact)) {
				return
			}
		}
		s.stars = append(s.stars, star)
	}
}

// nameOf returns a term as a rollup.Spec writes it.
func nameOf(star *regroup.Star, t *trinosql.Term) string {
	column := func(c *trinosql.Term) string {
		if c.Source == 0 {
			return c.Name
		}
		return strings.ToLower(star.Scans[c.Source].Table.Table) + "." + c.Name
	}
	if t.IsColumn() {
		return column(t)
	}
	return t.SQL(func(c *trinosql.Term) string { return sqlquote.Ident(column(c)) })
}
