// Package querylog is the Iceberg table in which Sastrugi keeps the queries it has seen.
//
// The table has one row for each table scan of each query, and one row for a query that scans nothing.
// Append lands a query at most once, whoever else appends at the same time. Each append stamps its rows
// with the next batch number, so a reader can ask for what landed since it last looked, and neither
// compaction nor snapshot expiry disturbs that.
package querylog

import (
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// The values of Query.State.
const (
	Finished = "FINISHED"
	Failed   = "FAILED"
)

// The values of Query.Analysis, which say where a query's scans came from.
const (
	FromPlan    = "plan"    // Trino's plan
	FromSQL     = "sql"     // the SQL text, since there was no usable plan
	FromCatalog = "catalog" // what an engine told the REST catalog; there is no SQL
	NotAnalysed = "none"    // neither could be read; Query.AnalysisError says why
	NoTables    = "no_scan" // the statement scans no table
)

// Entry is one query with its scans, as it is appended.
type Entry struct {
	Query
	Scans []Scan `json:"scans,omitempty"`
}

// Row is one row of the log. The JSON names are the column names.
type Row struct {
	Query
	Scan
	// ScanIndex numbers a query's rows from 0, so filtering on 0 gives each query once.
	ScanIndex int `json:"scan_index"`
	// Batch numbers the append that landed the row, from 1, in commit order.
	Batch int64 `json:"batch"`
}

// Query is what the rows of one query have in common. A nil figure was not reported.
type Query struct {
	QueryID string    `json:"query_id"`
	Time    time.Time `json:"query_time"` // when the query was created
	User    string    `json:"user_name,omitempty"`
	Source  string    `json:"source,omitempty"`
	// Engine ran the query: trino, athena, spark, snowflake or starrocks. It is empty if that was not recorded.
	Engine string `json:"engine,omitempty"`
	// ClientTags are separated by commas, as in Trino's header. ResourceGroup has dots between its levels.
	ClientTags    string `json:"client_tags,omitempty"`
	ResourceGroup string `json:"resource_group,omitempty"`
	// Type is Trino's query type: SELECT, INSERT, DELETE, UPDATE, MERGE, EXPLAIN and so on. It may be empty for imports.
	Type string `json:"query_type,omitempty"`
	// State is Finished or Failed. Imported SQL without an outcome counts as Finished.
	State string `json:"state,omitempty"`
	Error string `json:"error,omitempty"`

	// Fingerprint is equal for queries that differ only in their literals.
	Fingerprint string `json:"fingerprint,omitempty"`
	// SQL is the statement as the user sent it; for EXECUTE, the prepared statement.
	SQL          string `json:"sql_text,omitempty"`
	SQLTruncated bool   `json:"sql_truncated"`
	// SessionCatalog and SessionSchema are what unqualified names in SQL refer to.
	SessionCatalog string `json:"session_catalog,omitempty"`
	SessionSchema  string `json:"session_schema,omitempty"`
	// Rewritten says that the gateway changed the query, so its figures owe something to an index or a rollup.
	Rewritten      bool `json:"rewritten"`
	LiteralsHidden bool `json:"literals_hidden"`

	WallMillis   *int64 `json:"wall_ms,omitempty"` // queueing included
	QueuedMillis *int64 `json:"queued_ms,omitempty"`
	CPUMillis    *int64 `json:"cpu_ms,omitempty"`
	QueryBytes   *int64 `json:"query_bytes,omitempty"` // physical input of all the scans together
	QueryRows    *int64 `json:"query_rows,omitempty"`
	OutputRows   *int64 `json:"output_rows,omitempty"`

	Analysis      string `json:"analysis,omitempty"`
	AnalysisError string `json:"analysis_error,omitempty"`
	TrinoVersion  string `json:"trino_version,omitempty"`
}

// Scan is one read of one table. A self-join gives two. Column names are lower case; a nested field is parent.child.
type Scan struct {
	// Table is catalog.namespace.table as lake.Name prints it, with Trino's catalog name resolved through aliases.
	// A table of an unknown catalog keeps Trino's name. It is empty in the row of a query that scans nothing.
	Table      string `json:"table_name,omitempty"`
	SnapshotID *int64 `json:"snapshot_id,omitempty"`

	// Filter holds for every row that the query needed from this scan. In the table it is the column filter_json,
	// from which filter, filter_columns and predicates are derived for people to read. It may compare expressions that
	// can be indexed, such as lower(email); in filter_columns, those lack their keys and paths.
	Filter  predicate.Expr `json:"filter_json,omitzero"`
	Columns []string       `json:"columns_read,omitempty"`
	Joins   []Join         `json:"joins,omitempty"`

	// GroupBy holds the columns of this scan that an aggregation above it groups by.
	GroupBy    []string    `json:"group_by,omitempty"`
	Aggregates []Aggregate `json:"aggregates,omitempty"`
	// OrderBy holds the leading sort keys that are plain columns of this scan.
	OrderBy []Order `json:"order_by,omitempty"`
	// Limit is the number of rows kept after OrderBy, or without it, when no join or aggregation lies between.
	Limit *int64 `json:"row_limit,omitempty"`

	Bytes *int64 `json:"scan_bytes,omitempty"` // physical input, as Trino reported it
	Rows  *int64 `json:"scan_rows,omitempty"`
}

// Join is an equality between a column of a scan and a column of another scan.
type Join struct {
	Column string `json:"column_name"`
	// OtherTable and OtherColumn are empty when the other side is computed.
	OtherTable  string         `json:"other_table,omitempty"`
	OtherColumn string         `json:"other_column,omitempty"`
	OtherFilter predicate.Expr `json:"other_filter_json,omitzero"` // the Filter of the other scan
	// Dynamic says that Trino planned to filter this scan by the keys that it finds on the other side.
	Dynamic bool `json:"dynamic_filter"`
	// Via is zero for the scan's own joins. Otherwise this join narrows the other side of an earlier one in the list,
	// whose number it is, counting from 1. Column is then a column of that side.
	Via int `json:"via,omitempty"`
}

// Aggregate is an aggregate function over a scan.
type Aggregate struct {
	Function string `json:"function_name"`
	// Column is set when the only argument is a plain column.
	Column string `json:"column_name,omitempty"`
	// Expression is the arguments as text, for people. It is empty for count(*) and when literals are hidden.
	Expression string `json:"expression,omitempty"`
	Distinct   bool   `json:"is_distinct"`
}

// Order is a sort key.
type Order struct {
	Column     string `json:"column_name"`
	Descending bool   `json:"descending"`
}

// BringsFilter reports whether Joins[i] is one of the scan's own, with a table that a filter or a further join narrows.
// Plain SQL does not say whether Trino would plan a dynamic filter; it does for a join with a small filtered table.
func (s Scan) BringsFilter(i int) bool {
	j := s.Joins[i]
	return j.Via == 0 && (j.Dynamic || s.Bytes == nil) && j.OtherTable != "" && j.OtherColumn != "" &&
		(!j.OtherFilter.IsAny() || slices.ContainsFunc(s.Joins[i+1:], func(further Join) bool { return further.Via == i+1 }))
}

// HasDynamicFilter reports whether any join filters the scan at run time.
func (s Scan) HasDynamicFilter() bool {
	for _, j := range s.Joins {
		if j.Dynamic {
			return true
		}
	}
	return false
}

// Rows returns the rows that e takes in the log, without their batch number.
func (e Entry) Rows() []Row {
	if len(e.Scans) == 0 {
		return []Row{{Query: e.Query}}
	}
	rows := make([]Row, len(e.Scans))
	for i, s := range e.Scans {
		rows[i] = Row{Query: e.Query, Scan: s, ScanIndex: i}
	}
	return rows
}
