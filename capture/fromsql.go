package capture

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/sastrugi/sastrugi/capture/internal/event"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

var errUnqualified = errors.New("it is not known which catalog and schema were current")

// parseSQL analyses the query's text, once.
func (a *analysis) parseSQL() (*trinosql.Analysis, error) {
	if a.sql != nil || a.sqlErr != nil {
		return a.sql, a.sqlErr
	}
	if a.event.Origin.Cut { // what is left may parse, and mean something else
		return nil, errCut
	}
	var statement *trinosql.Statement
	if statement, a.sqlErr = a.statement(); a.sqlErr == nil {
		a.sql, a.sqlErr = a.views.Analyze(a.tables.ctx, statement, trinosql.Options{
			Catalog: a.entry.SessionCatalog, Schema: a.entry.SessionSchema, Lookup: a.tables.look, Now: a.entry.Time,
		})
	}
	return a.sql, a.sqlErr
}

// statement parses what the user sent, and gives a prepared statement the arguments of its EXECUTE.
func (a *analysis) statement() (*trinosql.Statement, error) {
	sent, err := trinosql.Parse(a.event.Metadata.Query)
	switch {
	case a.entry.SQL == a.event.Metadata.Query && err == nil && sent.Prepared != "":
		return nil, errors.New("the text of the prepared statement is not known")
	case a.entry.SQL == a.event.Metadata.Query:
		return sent, err
	case err == nil && len(sent.Arguments) > 0:
		if resolved, err := sent.Resolve(a.entry.SQL); err == nil {
			return resolved, nil
		}
	}
	return trinosql.Parse(a.entry.SQL)
}

func (a *analysis) scansOfSQL() ([]querylog.Scan, error) {
	parsed, err := a.parseSQL()
	if err != nil {
		return nil, err
	}
	if a.entry.Type == "" {
		a.entry.Type = parsed.Kind
	}
	if parsed.Kind == "PREPARE" {
		return nil, nil
	}
	if a.event.Origin.Engine != "" && a.event.Origin.Engine != event.Trino && hidesQuery(parsed) {
		return nil, errUnknownQuery
	}
	a.gap = lostFilter(parsed)
	found := parsed.Scans[:min(len(parsed.Scans), maxScans)]
	scans := make([]querylog.Scan, len(found))
	for i, s := range found {
		if s.Table.Catalog == "" || s.Table.Schema == "" {
			return nil, fmt.Errorf("table %s: %w", s.Table.Table, errUnqualified)
		}
		a.tables.look(s.Table)
		scans[i] = querylog.Scan{
			Table: a.tables.name(s.Table).String(), Filter: s.Filter, Columns: s.Columns, GroupBy: s.GroupBy, Limit: s.Limit,
			Aggregates: convert(s.Aggregates, func(v trinosql.Aggregate) querylog.Aggregate {
				v.Expression = cmp.Or(v.Column, v.Expression) // not an alias of it
				return querylog.Aggregate(v)
			}),
			OrderBy: convert(s.OrderBy, func(v trinosql.Order) querylog.Order { return querylog.Order(v) }),
		}
	}
	links := make([][]link, len(found))
	for i, s := range found { // the text does not say in which order Trino joins, so any join may come first
		links[i] = convert(s.Joins, func(j trinosql.Join) link {
			return link{querylog.Join{Column: j.Column, OtherColumn: j.OtherColumn}, slices.Index(found, j.Other), true, maxList}
		})
	}
	setJoins(scans, links)
	for i, s := range found {
		scans[i].Filter = s.FullFilter
	}
	return scans, nil
}

// onlyScanOf returns the SQL's scan of a table if it reads that table exactly once, and otherwise one without filters.
func (a *analysis) onlyScanOf(table trinosql.TableName) *trinosql.Scan {
	var found []*trinosql.Scan
	if parsed, err := a.parseSQL(); err == nil {
		for _, s := range parsed.Scans {
			if s.Table == table {
				found = append(found, s)
			}
		}
	}
	if len(found) != 1 {
		return &trinosql.Scan{}
	}
	return found[0]
}

// withInputs squares the scans found in SQL with those that the event lists, if it lists any. The SQL
// takes a view for a table, and knows no figures.
func (a *analysis) withInputs(scans []querylog.Scan) []querylog.Scan {
	if len(a.event.IOMetadata.Inputs) == 0 {
		return scans
	}
	return convert(a.event.IOMetadata.Inputs, func(in event.Input) querylog.Scan {
		listed := a.scanOfInput(in)
		sameTable := func(s querylog.Scan) bool { return s.Table == listed.Table }
		i := slices.IndexFunc(scans, func(s querylog.Scan) bool { return sameTable(s) && slices.Equal(s.Columns, listed.Columns) })
		if i < 0 {
			if i = slices.IndexFunc(scans, sameTable); i < 0 {
				return listed
			}
		}
		s := scans[i]
		scans = slices.Delete(scans, i, i+1)
		s.SnapshotID, s.Bytes, s.Rows = listed.SnapshotID, listed.Bytes, listed.Rows
		return s
	})
}
