package capture

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/sastrugi/sastrugi/lake/querylog"
)

// describeRow gives the parts of a row that an import must get right.
func describeRow(r querylog.Row) string {
	figure := func(n *int64) string {
		if n == nil {
			return "?"
		}
		return fmt.Sprint(*n)
	}
	return strings.Join([]string{
		r.Engine, r.Time.UTC().Format("01-02 15:04:05"), r.User, r.ResourceGroup, r.ClientTags, r.State, r.Table, r.Filter.String(),
		figure(r.QueryBytes), figure(r.WallMillis), figure(r.CPUMillis),
	}, "|")
}

const (
	athenaID        = "a1b2c3d4-5678-90ab-cdef-000000000001"
	athenaExecution = `{"QueryExecutionId": "` + athenaID + `", "Query": "SELECT id FROM t WHERE id = ?", "ExecutionParameters": ["7"],
		"QueryExecutionContext": {"Database": "db", "Catalog": "AwsDataCatalog"}, "WorkGroup": "bi",
		"Status": {"State": "SUCCEEDED", "SubmissionDateTime": 1740834300.665, "CompletionDateTime": 1740834309.1},
		"Statistics": {"DataScannedInBytes": 2048, "TotalExecutionTimeInMillis": 1500}}`
	athenaRow = "athena|03-01 13:05:00||bi||FINISHED|test.db.t|id = 7|2048|1500|?"

	trinoID       = "20250301_130500_00001_abcde"
	listenerNames = "query_id,query,query_state,user,client_tags_json,catalog,schema,resource_group_id,inputs_json,cpu_time_millis,wall_time_millis,physical_input_bytes"
	listenerRow   = "trino|03-01 13:05:00|ann|global.bi|a,b|FINISHED|test.db.t|name = 'o''x\\y'|2048|1500|20"
	mysqlValues   = `('` + trinoID + `','SELECT id -- all\nFROM t WHERE name = \'o\'\'x\\y\'','FINISHED','ann','[\"a\",\"b\"]','test','db','global.bi','[]',20,1500,2048)`
	trinoStats    = `"queryStats": {"createTime": "2025-03-01T13:05:00.000Z", "elapsedTime": "1.50s", "totalCpuTime": "20.00ms", "physicalInputDataSize": "2kB"}`
	trinoRow      = "trino|03-01 13:05:00|ann|global.bi|a,b|FINISHED|test.db.t|id = 7|2048|1500|20"
	gatewayRow    = "trino|03-01 13:05:00|ann|||FINISHED|test.db.t|id = 7|?|?|?"
	starRocksRow  = "starrocks|03-01 13:05:00|ann|bi||FINISHED|test.db.t|name = 'o''x'|2048|1500|20"
)

// histories holds one query in each form, and the row that it must give. The engines' own names are from their makers' docs.
var histories = []struct{ name, text, want string }{
	{"athena-batch.json", `{"UnprocessedQueryExecutionIds": [], "QueryExecutions": [` + athenaExecution + `]}{"QueryExecutions": []}`, athenaRow},
	{"athena-one.json", `{"QueryExecution": ` + athenaExecution + `}`, athenaRow},
	{"athena-list.json", `[` + athenaExecution + `]`, athenaRow},
	{"athena-table.csv", `"query_execution_id","work_group_name","catalog_name","database_name","query_string","execution_parameters",` +
		`"principal_arn","submission_date_time","state_enum","data_scanned_size","total_execution_duration"` + "\n" +
		`"` + athenaID + `","bi","awsdatacatalog","other","UNLOAD (SELECT id FROM awsdatacatalog.db.t WHERE id IN (?, ?)) TO 's3://b/' WITH (format = 'ORC')",` +
		`"[7, 8]","arn:aws:iam::1:user/ann","2025-03-01 13:05:00.665000 UTC","SUCCEEDED","2048",`,
		"athena|03-01 13:05:00|arn:aws:iam::1:user/ann|bi||FINISHED|test.db.t|id IN (7, 8)|2048|?|?"},
	{"snowflake.csv", "QUERY_ID,QUERY_TEXT,DATABASE_NAME,SCHEMA_NAME,USER_NAME,WAREHOUSE_NAME,QUERY_TAG,EXECUTION_STATUS,START_TIME,TOTAL_ELAPSED_TIME,BYTES_SCANNED\n" +
		`01b2c3d4-0000-5678-0000-000000000001,"select ID from T // it's` + "\n" + `where NAME = 'o\'x' and DAY > '2025-01-01'::date",` +
		"TEST,DB,ANN,BI,daily,SUCCESS,2025-03-01 05:05:00.000 -0800,1500,2048",
		"snowflake|03-01 13:05:00|ANN|BI|daily|FINISHED|test.db.t|name = 'o''x' AND day > DATE '2025-01-01'|2048|1500|?"},
	{"starrocks.tsv", "queryId\ttimestamp\tuser\tresourceGroup\tcatalog\tdb\tstate\tqueryTime\tscanBytes\tscanRows\tcpuCostNs\tstmt\n" +
		athenaID + "\t2025-03-01 13:05:00\tann\tbi\ttest\tdb\tEOF\t1500\t2048\t-1\t20000000\tSELECT `id`\\nFROM `t` WHERE name = \"o'x\"\n", starRocksRow},
	{"fe.audit.log", "2025-03-01 21:05:01,500 [query] |Timestamp=1740834300000|Client=127.0.0.1:1|User=ann|ResourceGroup=bi|Catalog=test|Db=db|State=EOF|" +
		"Time=1500|ScanBytes=2048|CpuCostNs=20000000|QueryId=" + athenaID + "|Stmt=SELECT id||id=1\nFROM t WHERE name = 'o\\'x'|Digest=|Warehouse=w\n", starRocksRow},
	{"trino-api.json", `[{"queryId": "` + trinoID + `", "session": {"user": "ann", "catalog": "test", "schema": "db", "clientTags": ["a", "b"]},
		"resourceGroupId": ["global", "bi"], "state": "FINISHED", "query": "SELECT id FROM t WHERE id = 7", "warnings": [{}], ` + trinoStats + `}]`, trinoRow},
	{"trino-ui.json", `[{"queryId": "` + trinoID + `", "sessionUser": "ann", "clientTags": ["a", "b"], "resourceGroupId": ["global", "bi"],
		"state": "FINISHED", "queryTextPreview": "SELECT id FROM db.t WHERE id = 7", ` + trinoStats + `}]`, trinoRow},
	{"gateway.json", `{"code": 200, "msg": "Successful.", "data": {"total": 1, "rows": [{"queryId": "` + trinoID + `",
		"queryText": "SELECT id FROM db.t WHERE id = 7", "user": "ann", "backendUrl": "http://a", "captureTime": 1740834300000}]}}`, gatewayRow},
	{"gateway.sql", "--\n-- PostgreSQL database dump\n--\nCOPY public.gateway_backend (name) FROM stdin;\na\n\\.\n" +
		"COPY public.query_history (query_id, query_text, created, backend_url, user_name, source) FROM stdin;\n" +
		trinoID + "\tSELECT id\\nFROM db.t WHERE id = 7\t1740834300000\thttp://a\tann\t\\N\n\\.\n", gatewayRow},
	{"listener.tsv", strings.ReplaceAll(listenerNames, ",", "\t") + "\n" + trinoID +
		"\tSELECT id -- all\\nFROM t WHERE name = 'o''x\\\\y'\tFINISHED\tann\t[\"a\",\"b\"]\ttest\tdb\tglobal.bi\t[]\t20\t1500\t2048\n", listenerRow},
	{"mysqldump.sql", "-- MySQL dump 10.13\nCREATE TABLE `trino_queries` (\n  `" + strings.ReplaceAll(listenerNames, ",", "` text,\n  `") +
		"` bigint,\n  PRIMARY KEY (`query_id`)\n) ENGINE=InnoDB;\nINSERT INTO `trino_queries` VALUES " + mysqlValues + ";\n", listenerRow},
	{"client.sql", "INSERT INTO trino_queries (" + strings.Replace(listenerNames, "schema", "`schema`", 1) + ") VALUES\n\t " + mysqlValues + ";", listenerRow},
	{"client.json", `{"select * from trino_queries": [{"query_id": "` + trinoID + `", "query": "SELECT id FROM db.t WHERE id = 7", "user": "ann"}]}`, gatewayRow},
}

func TestEveryEnginesHistory(t *testing.T) {
	f := setUp(t, Options{})
	f.tables.Table("db.t", "id long, name string, day date")
	for _, h := range histories {
		entries, result := f.analyseFile(h.name, h.text, ImportOptions{})
		if len(entries) != 1 || len(result.Problems) > 0 {
			t.Errorf("%s: %d queries, %+v", h.name, len(entries), result)
			continue
		}
		if got := describeRow(entries[0].Rows()[0]); got != h.want {
			t.Errorf("%s:\n got %s\nwant %s", h.name, got, h.want)
		}
	}
	f.importText("a.json", histories[0].text, ImportOptions{})
	if again := f.importText("b.csv", histories[3].text, ImportOptions{}); again.Duplicates != 1 {
		t.Errorf("one query from two of Athena's sources: %+v", again)
	}
	if rows := f.logged(); len(rows) != 1 || describeRow(rows[0]) != athenaRow || rows[0].QueryID != athenaID {
		t.Errorf("the log has %+v", rows)
	}
}

func TestADumpReadsTheSameAfterAnEditor(t *testing.T) {
	f := setUp(t, Options{})
	f.tables.Table("db.t", "id long, name string")
	for _, h := range histories {
		if h.name != "gateway.sql" && h.name != "mysqldump.sql" {
			continue
		}
		for _, lineEnd := range []string{"\r", "\r\n", " \n"} {
			entries, result := f.analyseFile(h.name, strings.ReplaceAll(h.text, "\n", lineEnd), ImportOptions{})
			if len(entries) != 1 || describeRow(entries[0].Rows()[0]) != h.want {
				t.Errorf("%s with %q: %+v", h.name, lineEnd, result)
			}
		}
		if _, result := f.analyseFile(h.name, h.text+"INSERT\u00a0INTO t VALUES (1);\n", ImportOptions{}); len(result.Problems) != 1 {
			t.Errorf("%s with a row that cannot be read: %+v", h.name, result)
		}
	}
}

// analyseFile does all of an import but the landing.
func (f fixture) analyseFile(name, text string, opts ImportOptions) ([]querylog.Entry, ImportResult) {
	f.Helper()
	opts.Name = name
	im := f.newImporter(opts)
	if err := im.read(f.Context(), strings.NewReader(text)); err != nil {
		f.Errorf("%s: %v", name, err)
	}
	return im.batch, im.result
}

func TestNoFilterIsTakenFromSQLThatWasCut(t *testing.T) {
	f := setUp(t, Options{})
	const start = "SELECT id FROM db.t WHERE id = 12"
	padded := func(length int) string { return strings.Repeat(" ", length-len(start)) + start }
	for name, text := range map[string]string{
		"dots in a comment": "query_id,query_text,backend_url\n" + trinoID + "," + start + " -- or...",
		"a full column":     `{"queryText": "` + padded(256) + `", "backendUrl": "a"}`,
		"the web UI":        `{"queryTextPreview": "` + start + ` ..."}`,
		"Snowflake":         `{"QUERY_TEXT": "` + padded(100_000) + `", "EXECUTION_STATUS": "SUCCESS"}`,
		"our own log":       "sql_text,sql_truncated\n" + start + ",true",
	} {
		entries, result := f.analyseFile("", text, ImportOptions{})
		if result.NotAnalysed != 1 || !strings.Contains(result.Problems[0].Reason, "cut short") || len(entries[0].Scans) > 0 || !entries[0].SQLTruncated {
			t.Errorf("%s: %+v", name, result)
		}
	}
}

func TestWhatIsNotUnderstoodIsCounted(t *testing.T) {
	f := setUp(t, Options{})
	f.tables.Table("db.t", "id long, other long, day date")
	const script = `SELECT id FROM t WHERE id = 7 AND day > NEXT_DAY('2025-01-01', 'Fr');
		COPY INTO @stage FROM (SELECT id FROM t WHERE id = 7);
		SELECT id FROM t WHERE id = 7 QUALIFY row_number() OVER (ORDER BY id) = 1;
		SELECT id FROM t WHERE id = other + 1 AND day = (SELECT max(day) FROM t);
		CREATE VIEW v AS SELECT id FROM t`
	entries, result := f.analyseFile("a.sql", script, ImportOptions{Schema: "db", Engine: "snowflake"})
	lines := convert(result.Problems, func(p Problem) int { return p.Line })
	if result.Partial != 1 || result.NotAnalysed != 2 || !slices.Equal(lines, []int{1, 2, 3}) {
		t.Errorf("got %+v", result)
	}
	if e := entries[0]; e.Scans[0].Filter.String() != "id = 7" || !strings.Contains(e.AnalysisError, "day") || e.Engine != "snowflake" {
		t.Errorf("got %+v", e)
	}
}

func TestOtherEnginesLiteralsAreHiddenToo(t *testing.T) {
	f := setUp(t, Options{HideLiterals: []string{"test.db.t"}})
	for engine, sql := range map[string]string{
		"starrocks": `SELECT 1 FROM db.t WHERE a = "secret" AND b = 'it\'s secret' AND c = "secret`,
		"snowflake": `SELECT 1 FROM db.t WHERE a = $$secret$$ AND b = 'it\'s secret' // secret`,
		"athena":    `SELECT 1 FROM awsdatacatalog.db.t WHERE a = 'secret'`,
	} {
		if entries, _ := f.analyseFile("a.sql", sql, ImportOptions{Engine: engine}); len(entries) != 1 || strings.Contains(fmt.Sprint(entries), "secret") {
			t.Errorf("%s: %+v", engine, entries)
		}
	}
}

func TestAnUnknownShapeIsAnsweredWithTheKnownOnes(t *testing.T) {
	f := setUp(t, Options{})
	for name, text := range map[string]string{
		"a.json": `{"jobs": [{"id": 1}]}`, "b.json": `{"user": "ann"}`, "c.csv": "a,b\n1,2", "d.log": "12:00 INFO started\n",
		"e.sql": "-- MySQL dump\nINSERT INTO `t` (a) VALUES (1);",
	} {
		result, err := f.Import(t.Context(), strings.NewReader(text), ImportOptions{Name: name, DryRun: true})
		if said := fmt.Sprint(result.Problems, err); result.Imported > 0 || !strings.Contains(said, "Athena") {
			t.Errorf("%s: %s", name, said)
		}
	}
	_, err := f.Import(t.Context(), strings.NewReader("+-------+\n| query |\n+-------+\n| SELECT 1 |"), ImportOptions{DryRun: true})
	if !strings.Contains(fmt.Sprint(err), "--batch") {
		t.Errorf("a drawn table gives %v", err)
	}
}
