package querylog

import (
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
)

// TableName is the log's name in the namespace of Sastrugi's own tables.
const TableName = "query_log"

const (
	formatVersion   = 1
	versionProperty = "sastrugi.query-log.version"
	batchProperty   = "sastrugi.query-log.batch" // the number of the last append
)

// schema has the columns in the order in which people want to see them.
var schema = func() *iceberg.Schema {
	id := 0
	next := func() int { id++; return id }
	field := func(name string, t iceberg.Type) iceberg.NestedField {
		return iceberg.NestedField{ID: next(), Name: name, Type: t}
	}
	list := func(t iceberg.Type) iceberg.Type { return &iceberg.ListType{ElementID: next(), Element: t} }
	records := func(fields ...iceberg.NestedField) iceberg.Type { return list(&iceberg.StructType{FieldList: fields}) }
	text, long, flag := iceberg.StringType{}, iceberg.Int64Type{}, iceberg.BooleanType{}
	return iceberg.NewSchema(0,
		field("query_time", iceberg.TimestampTzType{}),
		field("query_id", text),
		field("scan_index", iceberg.Int32Type{}),
		field("table_name", text),
		field("filter", text),
		field("filter_columns", list(text)),
		field("predicates", records(field("column_name", text), field("operator", text), field("literals", list(text)))),
		field("columns_read", list(text)),
		field("joins", records(field("column_name", text), field("other_table", text), field("other_column", text),
			field("other_filter_json", text), field("dynamic_filter", flag), field("via", iceberg.Int32Type{}))),
		field("dynamic_filter", flag),
		field("group_by", list(text)),
		field("aggregates", records(field("function_name", text), field("column_name", text), field("expression", text), field("is_distinct", flag))),
		field("order_by", records(field("column_name", text), field("descending", flag))),
		field("row_limit", long),
		field("scan_bytes", long),
		field("scan_rows", long),
		field("snapshot_id", long),
		field("user_name", text),
		field("source", text),
		field("query_type", text),
		field("state", text),
		field("error", text),
		field("wall_ms", long),
		field("queued_ms", long),
		field("cpu_ms", long),
		field("query_bytes", long),
		field("query_rows", long),
		field("output_rows", long),
		field("fingerprint", text),
		field("sql_text", text),
		field("sql_truncated", flag),
		field("session_catalog", text),
		field("session_schema", text),
		field("rewritten", flag),
		field("literals_hidden", flag),
		field("analysis", text),
		field("analysis_error", text),
		field("trino_version", text),
		field("filter_json", text),
		field("batch", long),
		// An older log lacks these until its next append.
		field("engine", text),
		field("client_tags", text),
		field("resource_group", text),
	)
}()

func definition() lake.Definition {
	day, _ := schema.FindFieldByName("query_time")
	spec := iceberg.NewPartitionSpec(iceberg.PartitionField{
		SourceIDs: []int{day.ID}, FieldID: iceberg.PartitionDataIDStart, Name: "query_time_day", Transform: iceberg.DayTransform{},
	})
	return lake.Definition{Schema: schema, Spec: &spec, Properties: iceberg.Properties{
		versionProperty: strconv.Itoa(formatVersion),
		"comment":       "Queries seen by Sastrugi: one row for each table scan",
		// Bounds on the other columns would prune nothing, and would copy literals into the manifests.
		"write.metadata.metrics.default":           "counts",
		"write.metadata.metrics.column.query_time": "full",
		"write.metadata.metrics.column.query_id":   "full",
		"write.metadata.metrics.column.table_name": "full",
		"write.metadata.metrics.column.batch":      "full",
	}}
}

// storedRow is a Row with the columns that are derived from it.
type storedRow struct {
	Row
	FilterText    string       `json:"filter,omitempty"`
	FilterColumns []string     `json:"filter_columns,omitempty"`
	Predicates    []comparison `json:"predicates,omitempty"`
	DynamicFilter bool         `json:"dynamic_filter"`
}

type comparison struct {
	Column   string       `json:"column_name"`
	Operator predicate.Op `json:"operator"`
	Literals []string     `json:"literals,omitempty"`
}

func stored(r Row) storedRow {
	r.Time = r.Time.UTC()
	s := storedRow{Row: r, FilterColumns: r.Filter.Hide().Columns(), DynamicFilter: r.HasDynamicFilter()}
	if !r.Filter.IsAny() {
		s.FilterText = r.Filter.String()
	}
	for _, leaf := range r.Filter.Leaves() {
		c := comparison{Column: leaf.Column, Operator: leaf.Op}
		for _, v := range leaf.Values {
			if v.Kind != predicate.Hidden {
				c.Literals = append(c.Literals, v.Text)
			}
		}
		s.Predicates = append(s.Predicates, c)
	}
	return s
}

// readStored returns a table expression over a JSON Lines file of storedRows.
func readStored(path string) string {
	var columns []string
	for _, f := range schema.Fields() {
		columns = append(columns, sqlquote.Ident(f.Name)+": "+duck.String(duck.Type(f.Type)))
	}
	return "read_json(" + duck.String(path) + ", format = 'newline_delimited', hive_partitioning = false, columns = {" + strings.Join(columns, ", ") + "})"
}

// asRowJSON is a select list whose JSON decodes into a Row.
const asRowJSON = `* EXCLUDE ("filter", filter_columns, predicates, dynamic_filter) REPLACE (
	strftime(query_time, '%Y-%m-%dT%H:%M:%S.%fZ') AS query_time,
	filter_json::JSON AS filter_json,
	[{column_name: j.column_name, other_table: j.other_table, other_column: j.other_column,
	  other_filter_json: j.other_filter_json::JSON, dynamic_filter: j.dynamic_filter, via: j.via} FOR j IN joins] AS joins)`
