package rollup

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/regroup"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

// countAllName is what the view calls count(*).
const countAllName = "row_count"

// Relation returns a parenthesised Trino query of partial aggregates that stand for exactly the rows of the
// fact table's snapshot: the rollup's rows that are still right, and the uncovered files read directly.
// Each key is a column named Key.As, of its source column's type; the other columns, which Aggregate reads,
// start with an underscore. trinoName gives the quoted name of a table in Trino.
func (r *Rollup) Relation(trinoName func(lake.Name) string) string {
	stored := r.b.storedRows(fmt.Sprintf("%s FOR VERSION AS OF %d", trinoName(r.Table), r.Snapshot))
	if len(r.current) < len(r.outdated) {
		stored += fmt.Sprintf(" AND %s IN (%s)", inputColumn, stringList(r.current))
	} else if len(r.outdated) > 0 {
		stored += fmt.Sprintf(" AND %s NOT IN (%s)", inputColumn, stringList(r.outdated))
	}
	if len(r.Uncovered) == 0 {
		return "(" + stored + ")"
	}
	paths := make([]string, len(r.Uncovered))
	for i, f := range r.Uncovered {
		paths[i] = f.FilePath()
	}
	return fmt.Sprintf(`(%s UNION ALL %s WHERE %s."$path" IN (%s))`, stored, r.b.directRows(trinoName), alias(0), stringList(paths))
}

// WithMeasures returns the rollup with only the measures whose columns, as Contents gives them, are among those named.
// Trino takes its time over each column of a Relation, read or not.
func (r *Rollup) WithMeasures(columns []string) *Rollup {
	narrow, b := *r, *r.b
	b.Measures = slices.DeleteFunc(slices.Clone(b.Measures), func(m Measure) bool { return !slices.Contains(columns, m.partial()) })
	narrow.Definition, narrow.b = b.Definition, &b
	return &narrow
}

// Direct returns a query like Relation's that reads every row from the fact table, if the snapshot has the columns.
func (r *Rollup) Direct(trinoName func(lake.Name) string) (string, bool) {
	if !r.b.canReadDirectly() {
		return "", false
	}
	return "(" + r.b.directRows(trinoName) + ")", true
}

// Contents describes the rollup for the matching of queries, by the columns of its Relation.
// Its dimensions must be among others.
func (d Definition) Contents(fact *lake.Table, others ...*lake.Table) (c regroup.Contents, err error) {
	sources := []*lake.Table{fact}
	for _, j := range d.Joins {
		i := slices.IndexFunc(others, func(t *lake.Table) bool { return t.Name == j.Table && t.Metadata.TableUUID().String() == j.UUID })
		if i < 0 {
			return c, fmt.Errorf("it is joined to %s, and the query is not", j.Table)
		}
		sources = append(sources, others[i])
	}
	b, err := bindTo(d, sources)
	if err != nil {
		return c, err
	}
	for _, j := range b.Joins {
		join := regroup.Join{Table: j.Table.String(), Left: j.Left}
		for _, p := range j.On {
			join.On = append(join.On, regroup.Pair{Fact: b.terms[p.Fact], Dimension: b.terms[p.Dimension]})
		}
		c.Joins = append(c.Joins, join)
	}
	for _, k := range b.Keys {
		column := k.As
		if k.Grain != "" {
			column = k.sample()
		}
		c.Keys = append(c.Keys, regroup.Key{Term: b.terms[k.Column], Grain: k.Grain, Rounds: b.rounds(k), SQL: sqlquote.Ident(column)})
	}
	for _, m := range b.Measures {
		c.Measures = append(c.Measures, regroup.Measure{Func: m.Func, Term: b.terms[m.Column], SQL: m.partial()})
	}
	return c, nil
}

func stringList(values []string) string {
	quoted := make([]string, len(values))
	for i, v := range values {
		quoted[i] = sqlquote.String(v)
	}
	return strings.Join(quoted, ", ")
}

func (m Measure) partial() string { return sqlquote.Ident("_" + m.Func + "_" + m.As) }

func (b *bound) storedRows(from string) string {
	list := []string{rowsColumn}
	for _, k := range b.Keys {
		list = append(list, narrowed(sqlquote.Ident(k.As), b.typeOf(k.Column))+" AS "+sqlquote.Ident(k.As))
	}
	for _, m := range b.Measures {
		list = append(list, sqlquote.Ident(m.As)+" AS "+m.partial())
	}
	for _, k := range b.Keys {
		if b.rounds(k) {
			list = append(list, sqlquote.Ident(k.sample()))
		} else if k.Grain != "" {
			list = append(list, sqlquote.Ident(k.As)+" AS "+sqlquote.Ident(k.sample()))
		}
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s > 0", strings.Join(list, ", "), from, rowsColumn)
}

// directRows reads the fact table as partial aggregates of one row each, and leaves the grouping to the outer query.
func (b *bound) directRows(trinoName func(lake.Name) string) string {
	column := func(c Column) string {
		return b.terms[c].SQL(func(t *trinosql.Term) string {
			pinned, _ := b.pinnedColumn(t)
			return pinned
		})
	}
	list := []string{"BIGINT '1' AS " + rowsColumn}
	for _, k := range b.Keys {
		list = append(list, truncated(k.Grain, column(k.Column))+" AS "+sqlquote.Ident(k.As))
	}
	for _, m := range b.Measures {
		value := cast(column(m.Column), b.typeOf(m.Column), b.measureType(m))
		if m.Func == "count" {
			value = fmt.Sprintf("IF(%s IS NULL, BIGINT '0', BIGINT '1')", column(m.Column))
		}
		list = append(list, value+" AS "+m.partial())
	}
	for _, k := range b.Keys {
		if k.Grain != "" {
			list = append(list, column(k.Column)+" AS "+sqlquote.Ident(k.sample()))
		}
	}
	tables := make([]string, len(b.sources))
	for i, t := range b.sources {
		tables[i] = fmt.Sprintf("%s FOR VERSION AS OF %d", trinoName(t.Name), t.Head("").SnapshotID)
	}
	return fmt.Sprintf("SELECT %s FROM %s", strings.Join(list, ", "), b.joined(tables, column))
}

// pinnedColumn reads a column as FOR VERSION AS OF shows it: in the schema of the table's newest snapshot,
// which is not the current one if no rows were written since that changed.
func (b *bound) pinnedColumn(c *trinosql.Term) (string, bool) {
	t := b.sources[c.Source]
	head := t.Head("")
	if head == nil {
		return "", false
	}
	schema := t.Metadata.CurrentSchema()
	for _, s := range t.Metadata.Schemas() {
		if head.SchemaID != nil && s.ID == *head.SchemaID {
			schema = s
		}
	}
	field, path := portable.Path(schema, c.Field.ID)
	if path == nil {
		return "", false
	}
	sql := alias(c.Source) + "." + strings.ToLower(sqlquote.Name(path...))
	if _, isPrimitive := field.Type.(iceberg.PrimitiveType); !isPrimitive {
		return sql, field.Type.Equals(c.Field.Type)
	}
	return cast(sql, field.Type, c.Field.Type), true
}

// canReadDirectly reports whether directRows can name every column.
func (b *bound) canReadDirectly() bool {
	for _, c := range b.fields() {
		if _, ok := b.pinnedColumn(c); !ok {
			return false
		}
	}
	return true
}

func alias(source int) string { return fmt.Sprintf("t%d", source) }

func truncated(grain, value string) string {
	if grain == "" {
		return value
	}
	return fmt.Sprintf("date_trunc('%s', %s)", grain, value)
}

// joined returns the FROM clause over one table expression for each source, in Trino's SQL and DuckDB's alike.
func (b *bound) joined(tables []string, column func(Column) string) string {
	from := tables[0] + " AS " + alias(0)
	for i, j := range b.Joins {
		var on []string
		for _, p := range j.On {
			on = append(on, column(p.Fact)+" = "+column(p.Dimension))
		}
		if j.Left {
			from += " LEFT"
		}
		from += fmt.Sprintf(" JOIN %s AS %s ON %s", tables[i+1], alias(i+1), strings.Join(on, " AND "))
	}
	return from
}

// Aggregate returns the expression over Relation's columns that has the value and the type which Trino gives
// fn(column), for fn one of count, sum, avg, min and max. An empty column means count(*).
// It reports false if the rollup does not hold what is needed.
func (r *Rollup) Aggregate(fn string, source int, column string) (string, bool) {
	return r.b.aggregate(fn, source, column)
}

func (b *bound) aggregate(fn string, source int, column string) (string, bool) {
	if fn == "count" && column == "" {
		return "coalesce(sum(" + rowsColumn + "), 0)", true
	} else if fn == "avg" {
		return b.average(source, column)
	}
	m, ok := b.measure(fn, source, column)
	if !ok {
		return "", false
	}
	t := b.typeOf(m.Column)
	switch fn {
	case "count":
		return "coalesce(sum(" + m.partial() + "), 0)", true
	case "min", "max":
		return narrowed(fn+"("+m.partial()+")", t), true
	}
	if !predicate.IsFloat(t) {
		t = widest(t) // the cast to bigint fails on overflow, as Trino's own sum does
	}
	return cast("sum("+m.partial()+")", b.measureType(m), t), true
}

func (b *bound) average(source int, column string) (string, bool) {
	sum, hasSum := b.measure("sum", source, column)
	count, hasCount := b.measure("count", source, column)
	if !hasSum || !hasCount || b.terms[sum.Column].Type().Loose {
		return "", false
	}
	return regroup.Average(b.typeOf(sum.Column), sum.partial(), count.partial()), true
}

// narrowed gives a stored value the type of its source column.
func narrowed(value string, t iceberg.Type) string { return cast(value, widest(t), t) }

func cast(value string, from, to iceberg.Type) string {
	if trinosql.TypeSQL(from) == trinosql.TypeSQL(to) {
		return value
	}
	return "CAST(" + value + " AS " + trinosql.TypeSQL(to) + ")"
}

// viewQuery returns the query of the view: one row for each group, as of the last refresh.
func (b *bound) viewQuery(trinoName func(lake.Name) string) string {
	var keys []string
	for _, k := range b.Keys {
		keys = append(keys, sqlquote.Ident(k.As))
	}
	groups := ""
	if keys != nil {
		groups = " GROUP BY " + strings.Join(keys, ", ")
	}
	all, _ := b.aggregate("count", 0, "")
	list := append(keys, all+" AS "+countAllName)
	for _, m := range b.Measures {
		value, _ := b.aggregate(m.Func, m.Source, m.Name)
		list = append(list, value+" AS "+sqlquote.Ident(m.As))
		if average, ok := b.average(m.Source, m.Name); ok && m.Func == "sum" {
			list = append(list, average+" AS "+sqlquote.Ident("avg"+strings.TrimPrefix(m.As, "sum")))
		}
	}
	return fmt.Sprintf("SELECT %s FROM (%s)%s", strings.Join(list, ", "), b.storedRows(trinoName(b.Table)), groups)
}
