package usage

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

const (
	// examinedReads is how many of the costliest pairs of a shape and a table are looked at.
	examinedReads = 500
	// wideTable is the number of columns from which reading them all is seldom meant.
	wideTable  = 20
	namedUsers = 10
)

// The kinds of Cure.
const (
	noPartitionFilter = "no_partition_filter"
	functionOnColumn  = "function_on_column"
	selectStar        = "select_star"
)

// Cure is a change to a query that would have it read less of a table.
type Cure struct {
	Kind    string   `json:"kind" private:"false" enum:"no_partition_filter,function_on_column,select_star"`
	Message string   `json:"message" private:"false" doc:"What is wrong and what to do. It holds no literal."`
	Table   string   `json:"table" private:"false"`
	Shape   string   `json:"shape" private:"false"`
	SQL     string   `json:"sql,omitempty" private:"true" doc:"The latest such query, perhaps cut short."`
	Users   []string `json:"users" private:"false" doc:"Who ran it: the first ten, by name."`
	Figures
}

// read is what the queries of one shape read of one table.
type read struct {
	Figures
	shape, table string
	users        []string
	lastAt       time.Time
}

// Cures returns what the authors of the costliest queries could do, largest first.
func (s *Service) Cures(ctx context.Context, sel Selection) (cures []Cure, err error) {
	err = s.study(ctx, sel, func(st *study) error {
		reads, err := st.reads(ctx)
		if err == nil {
			cures, err = st.cures(ctx, reads)
		}
		return err
	})
	return cures, err
}

func (st *study) reads(ctx context.Context) ([]read, error) {
	query := fmt.Sprintf(`WITH largest AS (SELECT %[1]s, by_shape, by_table, epoch_us(max(query_time)) FROM facts
			WHERE by_table <> '' AND by_shape <> '' GROUP BY by_shape, by_table ORDER BY %[2]s, by_shape, by_table LIMIT %[3]d)
		SELECT largest.*, to_json(coalesce(users, []))::VARCHAR FROM largest LEFT JOIN (
			SELECT by_shape, by_table, list_sort(list(DISTINCT by_user))[:%[4]d] AS users
			FROM facts SEMI JOIN largest USING (by_shape, by_table) WHERE by_user <> '' GROUP BY by_shape, by_table
		) USING (by_shape, by_table) ORDER BY %[2]s, by_shape, by_table`, st.figuresSQL(true), largestFirst, examinedReads, namedUsers)
	return all(ctx, st, query, func(from *sql.Rows, r *read) error {
		return from.Scan(r.targets(&r.shape, &r.table, state.Time(&r.lastAt), state.JSON(&r.users))...)
	})
}

// examples returns the scans of each read's latest query, if that was understood and ran.
func (st *study) examples(ctx context.Context, reads []read) ([]example, error) {
	var examples []example
	var times []time.Time
	sought := map[[2]string]bool{}
	for _, r := range reads {
		if known := st.known.of(r.shape, r.table); len(known) > 0 && known[0].ran {
			examples = append(examples, known...)
		} else {
			times, sought[[2]string{r.shape, r.table}] = append(times, r.lastAt), true
		}
	}
	found, err := st.readExamples(ctx, fmt.Sprintf(`WHERE %s AND %s
		QUALIFY rank() OVER (PARTITION BY by_shape, by_table ORDER BY query_time DESC, query_id) = 1`, st.selectedAt(times), ranSQL))
	found = slices.DeleteFunc(found, func(e example) bool { return !sought[[2]string{e.shape, e.table}] })
	return append(examples, found...), err
}

func (st *study) cures(ctx context.Context, reads []read) ([]Cure, error) {
	examples, err := st.examples(ctx, reads)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, e := range examples {
		names = append(names, e.table)
	}
	tables, err := st.load(ctx, names)
	cures := []Cure{}
	for _, r := range reads {
		var found []Cure
		for _, e := range examples {
			if e.shape != r.shape || e.table != r.table || tables[e.table] == nil {
				continue
			}
			for _, c := range diagnose(st.Lake, tables[e.table], e) {
				c.Table, c.Shape, c.SQL, c.Users, c.Figures = r.table, r.shape, fmt.Sprintf("%.*s", shownSQL, e.sql), r.users, r.Figures
				if !slices.ContainsFunc(found, func(other Cure) bool { return other.Message == c.Message }) {
					found = append(found, c)
				}
			}
		}
		cures = append(cures, found...)
	}
	return cures, err
}

// diagnose returns the kind and the message of each cure for one scan of t.
func diagnose(l *lake.Lake, t *lake.Table, e example) (cures []Cure) {
	schema := t.Metadata.CurrentSchema()
	isThis := func(n trinosql.TableName) bool {
		name, known := l.Resolve(n.Catalog, n.Schema, n.Table)
		if !known { // an engine's name for its default catalog
			return n.Schema == t.Name.Namespace && n.Table == t.Name.Table
		}
		return name.String() == e.table
	}
	parsed, err := trinosql.Analyze(e.sql, trinosql.Options{
		Catalog: e.catalog, Schema: e.schema, Now: e.at,
		Lookup: func(n trinosql.TableName) *iceberg.Schema {
			if isThis(n) {
				return schema
			}
			return nil
		},
	})
	ranged, hashed := partitionColumns(t)
	narrowed := slices.Concat(e.filtered, e.joined)
	if err == nil {
		for _, w := range wrappedColumns(parsed) {
			if isThis(w.column.Scan.Table) && !slices.Contains(e.filtered, w.column.Name) {
				narrowed = append(narrowed, w.column.Name) // its author did mean to filter on it
				cures = append(cures, Cure{Kind: functionOnColumn, Message: fmt.Sprintf(
					"The filter applies %s to %s, so no file can be skipped by it. Compare the plain column with constants.",
					w.function, w.column.Name)})
			}
		}
	}
	prunes := slices.ContainsFunc(slices.Concat(ranged, hashed), func(c string) bool { return slices.Contains(narrowed, c) })
	if len(ranged) > 0 && !prunes && !e.stopsEarly {
		cures = append(cures, Cure{Kind: noPartitionFilter, Message: fmt.Sprintf(
			"It has no filter on a partition column. Add one on %s, if it does not need every partition.", strings.Join(ranged, " or "))})
	}
	if width := schema.NumFields(); err == nil && parsed.Names["*"] && width >= wideTable && len(topLevel(schema, e.columns)) == width {
		cures = append(cures, Cure{Kind: selectStar, Message: fmt.Sprintf("SELECT * reads all %d columns. Name those that are needed.", width)})
	}
	return cures
}

// partitionColumns returns the sources of the partition fields. Buckets are apart: few queries are meant to read just one.
func partitionColumns(t *lake.Table) (ranged, hashed []string) {
	spec := t.Metadata.PartitionSpec()
	for _, f := range spec.Fields() {
		column, _ := t.Metadata.CurrentSchema().FindColumnName(f.SourceID())
		switch f.Transform.(type) {
		case iceberg.VoidTransform:
		case iceberg.BucketTransform:
			hashed = append(hashed, strings.ToLower(column))
		default:
			ranged = append(ranged, strings.ToLower(column))
		}
	}
	return ranged, hashed
}

// wrapped is a column that a filter compares only after it has computed with it.
type wrapped struct {
	column   trinosql.Column
	function string
}

var comparisons = []string{"=", "<", "<=", ">", ">=", "between", "in", "like"}

// wrappedColumns finds the conditions that compare a function of one column with constants.
func wrappedColumns(a *trinosql.Analysis) (found []wrapped) {
	for _, block := range a.Blocks {
		for _, condition := range block.Query.Select.Where.Conjuncts() {
			if condition.Kind != trinosql.OperatorExpr || !slices.Contains(comparisons, condition.Name) {
				continue
			}
			var candidates []wrapped
			for _, side := range condition.Args {
				side.Walk(func(e *trinosql.Expr) bool {
					if e.Kind == trinosql.ColumnExpr {
						candidates = append(candidates, wrapped{block.Columns[e], functionName(side)})
					}
					return true
				})
			}
			if len(candidates) == 1 && candidates[0].column.Scan != nil && candidates[0].function != "" {
				found = append(found, candidates[0])
			}
		}
	}
	slices.SortStableFunc(found, func(x, y wrapped) int { return cmp.Compare(x.column.Name, y.column.Name) })
	return found
}

// functionName names what an expression does to its column, or is empty if that is nothing or not a function.
func functionName(e *trinosql.Expr) string {
	switch e.Kind {
	case trinosql.CallExpr:
		return e.Name + "()"
	case trinosql.CastExpr:
		return "a cast"
	case trinosql.OperatorExpr:
		return "the operator " + e.Name
	}
	return ""
}
