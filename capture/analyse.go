package capture

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/capture/internal/event"
	"github.com/sastrugi/sastrugi/capture/internal/history"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

// skipped returns the outcome of an event that is not logged, or "".
func skipped(e *event.Event) string {
	switch {
	case e.Context.Source == history.OwnSource:
		return skippedOwn
	case e.Origin.Plan != nil && strings.HasPrefix(e.Context.Source, history.OwnSource+" "):
		return skippedOwn // a rewrite that ran on Spark
	case strings.HasPrefix(e.Metadata.Query, trinosql.CheckMarker) && (e.Context.QueryType == "EXPLAIN" || e.Context.QueryType == ""):
		return skippedOwn // the gateway's check of a caller's rights
	case e.Context.Source == "sastrugi-rehearsal" && strings.Contains(e.Metadata.Query, custody.RehearsalPrefix):
		return skippedOwn // the advisor's replay on a scratch table
	case !e.Completed():
		return skippedEarly
	}
	return ""
}

// analysis turns one event into an entry of the log.
type analysis struct {
	event   *event.Event
	tables  queryTables
	views   *knownviews.Store
	entry   querylog.Entry
	encoded []byte // the entry as JSON
	// failure is why the query could not be analysed. Unlike the entry's text of it, it may quote the SQL.
	failure error
	// gap names a filter or a scan that the entry lacks, although the rest was understood.
	gap string
	// unknownTarget says that Spark's SQL may write to a table that its plan does not name.
	unknownTarget bool

	sql    *trinosql.Analysis // parsed on demand
	sqlErr error
}

// defaultCatalogs holds what engines call their default catalog, whichever that is.
var defaultCatalogs = map[string]string{event.Athena: "awsdatacatalog", event.Spark: "spark_catalog"}

// analyse fails only if the event has no usable time. A query that cannot be understood gives an entry that says so.
func (s *Service) analyse(ctx context.Context, e *event.Event, now time.Time) (*analysis, error) {
	a := &analysis{event: e, views: s.opts.KnownViews}
	a.tables = queryTables{cache: s.tables, ctx: ctx, deadline: time.Now().Add(lookupTime)}
	a.entry.Query = queryOf(e, now)
	a.tables.standIn(defaultCatalogs[e.Origin.Engine], e.Origin.DefaultCatalog)
	if t := a.entry.Time; t.Year() < 2000 || t.After(now.AddDate(1, 0, 0)) {
		return nil, fmt.Errorf("%w: the query's time, %s, cannot be right", event.ErrMalformed, t.Format(time.RFC3339))
	}
	for _, t := range e.Metadata.Tables {
		a.tables.look(tableName(t))
	}
	for _, in := range e.IOMetadata.Inputs {
		a.tables.look(tableName(in.Table))
	}
	if out := e.IOMetadata.Output; out != nil {
		a.tables.look(tableName(*out))
	}
	if a.failure = a.findScans(); a.failure != nil {
		a.entry.Analysis, a.entry.AnalysisError = querylog.NotAnalysed, a.failure.Error()
		a.entry.Scans = a.withInputs(nil)
	} else if len(a.entry.Scans) == 0 {
		a.entry.Analysis = querylog.NoTables
	}
	if a.failure == nil {
		a.entry.AnalysisError = a.gap
	}
	if a.mustHide() {
		hideLiterals(&a.entry, e)
	} else if a.targetUnknown() {
		a.entry.SQL = trinosql.Redact(a.entry.SQL)
	}
	var err error
	a.encoded, err = encodeBounded(&a.entry)
	return a, err
}

func tableName(t event.Table) trinosql.TableName {
	return trinosql.TableName{Catalog: cmp.Or(t.Catalog, t.CatalogName), Schema: t.Schema, Table: t.Table}
}

func queryOf(e *event.Event, now time.Time) querylog.Query {
	m, c, stats := &e.Metadata, &e.Context, &e.Statistics
	q := querylog.Query{
		QueryID: m.QueryID, Time: cmp.Or(e.CreateTime.UTC(), event.TimeOfID(m.QueryID), now.UTC()).Truncate(time.Microsecond),
		User: c.User, Source: c.Source, Type: c.QueryType, State: m.QueryState, Error: e.FailureInfo.ErrorCode.Name,
		Engine: cmp.Or(e.Origin.Engine, event.Trino), ClientTags: strings.Join(c.ClientTags, ","),
		ResourceGroup: strings.Join(c.ResourceGroup, "."), SQLTruncated: e.Origin.Cut,
		SessionCatalog: c.Catalog, SessionSchema: c.Schema, TrinoVersion: c.ServerVersion,
		WallMillis: stats.WallTime.N, QueuedMillis: stats.QueuedTime.N, CPUMillis: stats.CPUTime.N,
		QueryBytes: stats.PhysicalInputBytes.N, QueryRows: stats.PhysicalInputRows.N, OutputRows: stats.OutputRows.N,
	}
	if message := e.FailureInfo.FailureMessage; message != "" {
		q.Error += ": " + message
	}
	if q.SQL, q.Rewritten = trinosql.Original(m.Query); !q.Rewritten {
		q.SQL = cmp.Or(m.PreparedQuery, m.Query)
	}
	if q.SQL != "" {
		q.Fingerprint = trinosql.Fingerprint(q.SQL)
	}
	return q
}

// findScans prefers the plan, and turns to the SQL for what the plan lacks.
func (a *analysis) findScans() (err error) {
	defer func() {
		// Otherwise the listener would send the event again and again, to the same end.
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
	}()
	if plan := a.event.Origin.Plan; plan != nil {
		a.takeSparkPlan(plan)
		return nil
	}
	// The plan of a query that the gateway answered from a rollup does not show what the user asked for.
	viaRollup := a.entry.Rewritten && a.tables.rollup
	var planErr error
	if a.event.Metadata.JSONPlan != "" && !viaRollup {
		if a.entry.Scans, planErr = a.scansOfPlan(); planErr == nil {
			a.entry.Analysis = querylog.FromPlan
			return nil
		}
	}
	if a.entry.Scans, err = a.scansOfSQL(); err != nil {
		return errors.Join(planErr, err)
	}
	if a.entry.Analysis = querylog.FromSQL; !viaRollup {
		a.entry.Scans = a.withInputs(a.entry.Scans)
	}
	// With one scan, what the query read is what the scan read.
	if scans := a.entry.Scans; len(scans) == 1 && scans[0].Bytes == nil {
		scans[0].Bytes, scans[0].Rows = a.entry.QueryBytes, a.entry.QueryRows
	}
	return nil
}
