package capture

import (
	"slices"
	"strconv"
	"strings"

	"github.com/sastrugi/sastrugi/capture/internal/event"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/trinoplan"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

func (a *analysis) scansOfPlan() ([]querylog.Scan, error) {
	planned, err := trinoplan.Analyze([]byte(a.event.Metadata.JSONPlan), a.fieldPath)
	if err != nil {
		return nil, err
	}
	planned = planned[:min(len(planned), maxScans)]
	scans, tables := make([]querylog.Scan, len(planned)), make([]trinosql.TableName, len(planned))
	inputs := slices.Clone(a.event.IOMetadata.Inputs)
	for i, p := range planned {
		scans[i], tables[i] = a.identify(p, &inputs)
	}
	// Only if the table is read once is it certain which scan of the SQL this is.
	isReadOnce := func(i int) bool {
		return slices.Index(tables, tables[i]) == i && !slices.Contains(tables[i+1:], tables[i])
	}
	for i, p := range planned {
		s := &scans[i]
		s.Filter, s.Columns, s.GroupBy, s.Limit = p.Filter, p.Columns, p.GroupBy, p.Limit
		if (p.Unreadable || p.Blurred != nil) && isReadOnce(i) {
			s.Filter = sharpen(p, a.onlyScanOf(tables[i]).Filter)
		}
		s.Aggregates = convert(p.Aggregates, func(v trinoplan.Aggregate) querylog.Aggregate { return querylog.Aggregate(v) })
		s.OrderBy = convert(p.OrderBy, func(v trinoplan.Order) querylog.Order { return querylog.Order(v) })
	}
	links := make([][]link, len(planned))
	for i, p := range planned {
		links[i] = convert(p.Joins, func(j trinoplan.Join) link {
			return link{querylog.Join{Column: j.Column, OtherColumn: j.OtherColumn, Dynamic: j.Dynamic}, slices.Index(planned, j.Other), j.Dynamic, j.Below}
		})
	}
	setJoins(scans, links)
	// Filters on expressions come from the SQL, since each release of Trino prints a JSON path in its own way.
	extracts := trinosql.MayExtract(a.event.Metadata.JSONPlan)
	for i := range scans {
		if extracts && isReadOnce(i) {
			scans[i].Filter = withExpressions(scans[i].Filter, a.onlyScanOf(tables[i]).FullFilter)
		}
	}
	scans = slices.DeleteFunc(scans, func(s querylog.Scan) bool { return s.Table == "" })
	return append(scans, convert(inputs, a.scanOfInput)...), nil
}

func convert[From, To any](from []From, one func(From) To) []To {
	var to []To
	for _, v := range from {
		to = append(to, one(v))
	}
	return to
}

func (a *analysis) scanOfInput(in event.Input) querylog.Scan {
	columns := convert(in.Columns, func(c event.Column) string { return strings.ToLower(string(c)) })
	slices.Sort(columns)
	return querylog.Scan{
		Table: a.tables.name(tableName(in.Table)).String(), SnapshotID: in.ConnectorInfo.SnapshotID.N, Columns: columns,
		Bytes: in.PhysicalInputBytes.N, Rows: in.PhysicalInputRows.N,
	}
}

// identify finds which of the event's inputs a scan is, and takes that from the list. Inputs come in the order of
// the scans, but nothing promises so: among those of one table, one with the same columns is preferred.
func (a *analysis) identify(p *trinoplan.Scan, inputs *[]event.Input) (querylog.Scan, trinosql.TableName) {
	found := -1
	for i, in := range *inputs {
		if !handleNames(p.Handle, tableName(in.Table)) {
			continue
		}
		if found < 0 {
			found = i
		}
		if slices.Equal(a.scanOfInput(in).Columns, p.Columns) {
			found = i
			break
		}
	}
	if found >= 0 {
		in := (*inputs)[found]
		*inputs = slices.Delete(*inputs, found, found+1)
		return a.scanOfInput(in), tableName(in.Table)
	}
	table, snapshot, ok := icebergHandle(p.Handle)
	if !ok {
		return querylog.Scan{}, table
	}
	a.tables.look(table)
	return querylog.Scan{Table: a.tables.name(table).String(), SnapshotID: snapshot}, table
}

// handleNames reports whether a handle is of a table. Connectors print catalog:schema.table or catalog:schema:table,
// and then what they please.
func handleNames(handle string, t trinosql.TableName) bool {
	rest, ok := strings.CutPrefix(handle, t.Catalog+":")
	if !ok {
		return false
	}
	if rest, ok = strings.CutPrefix(rest, t.Schema); !ok || rest == "" {
		return false
	}
	if rest, ok = strings.CutPrefix(rest[1:], t.Table); !ok {
		return false
	}
	return rest == "" || strings.HasPrefix(rest, "$data") || strings.ContainsAny(rest[:1], " :@[")
}

// icebergHandle reads catalog:schema.table$data@snapshot, and what follows it.
func icebergHandle(handle string) (t trinosql.TableName, snapshot *int64, ok bool) {
	name, rest, ok := strings.Cut(handle, "$data")
	t.Catalog, name, _ = strings.Cut(name, ":")
	dot := strings.LastIndexByte(name, '.')
	if !ok || dot < 0 {
		return t, nil, false
	}
	t.Schema, t.Table = name[:dot], name[dot+1:]
	id, _, _ := strings.Cut(strings.TrimPrefix(rest, "@"), " ")
	if n, err := strconv.ParseInt(id, 10, 64); err == nil {
		snapshot = &n
	}
	return t, snapshot, true
}

func (a *analysis) fieldPath(handle string, id int) (string, bool) {
	if table, _, ok := icebergHandle(handle); ok {
		if schema := a.tables.look(table); schema != nil {
			path, ok := schema.FindColumnName(id)
			return strings.ToLower(path), ok
		}
	}
	return "", false
}

// sharpen adds to a plan's filter what the SQL says more clearly. Both hold for every row that the query needs.
func sharpen(p *trinoplan.Scan, fromSQL predicate.Expr) predicate.Expr {
	terms := conjuncts(p.Filter)
	for _, term := range conjuncts(fromSQL) {
		onlyOn := func(t predicate.Expr) bool { return slices.Equal(t.Columns(), []string{term.Column}) }
		listsValues := (term.Op == predicate.In || term.Op == predicate.Eq) && term.Values[0].Kind != predicate.Hidden
		switch {
		case listsValues && slices.Contains(p.Blurred, term.Column):
			terms = append(slices.DeleteFunc(terms, onlyOn), term)
		case p.Unreadable && !slices.ContainsFunc(conjuncts(p.Filter), func(t predicate.Expr) bool { return slices.Equal(t.Columns(), term.Columns()) }):
			terms = append(terms, term)
		}
	}
	return predicate.AllOf(terms...)
}

// withExpressions adds to a filter those terms of a fuller one that compare expressions.
func withExpressions(filter, full predicate.Expr) predicate.Expr {
	for _, term := range conjuncts(full) {
		if term.HasExpression() {
			filter = predicate.AllOf(filter, term)
		}
	}
	return filter
}

func conjuncts(e predicate.Expr) []predicate.Expr {
	if e.Op == predicate.And {
		return slices.Clone(e.Args)
	}
	return []predicate.Expr{e}
}
