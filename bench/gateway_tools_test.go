//go:build bench

package bench

import (
	"crypto/md5"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	toolDays, toolRowsADay = 12, 100_000

	toolColumns = "ts timestamptz, kind string, tenant_id int, user_id long, email string, payload string, quantity int, " +
		"revenue decimal(12,2), latency_ms int"
	// toolEvents ends with the day given. Each row has an address, a request and an order of its own.
	toolEvents = `SELECT TIMESTAMPTZ '%s 00:00:00+00' - to_days(%d) + to_microseconds(i * 86400000000 // %d + (hash(i) %% 9000)::BIGINT) AS ts,
		['view', 'view', 'view', 'click', 'click', 'search', 'purchase', 'error'][(hash(i || 'k') %% 8)::INT + 1] AS kind,
		hash(i || 't') %% 500 AS tenant_id, hash(i || 'u') %% 200000 AS user_id, upper(md5('e' || i)[:16]) || '@Mail.example' AS email,
		'{"order": "' || md5('o' || i) || '"}' AS payload, 1 + hash(i || 'q') %% 5 AS quantity,
		CASE WHEN kind = 'purchase' THEN hash(i || 'r') %% 30000 * 0.01 END AS revenue, hash(i || 'l') %% 3000 AS latency_ms,
		{'country': ['US', 'US', 'DE', 'IN', 'BR', 'NO'][(hash(i || 'c') %% 6)::INT + 1]} AS context,
		MAP {'request': md5('r' || i)} AS tags FROM range(%d) r(i)`
)

// toolBench has Superset and dbt work on one lake, directly and through a gateway.
type toolBench struct {
	*engines.Sastrugi
	t        *testing.T
	trino    engines.TrinoClient
	recorder *statementRecorder
	gateway  string // its address
	scratch  string
}

func (b *toolBench) name(table string) string {
	return b.trino.Catalog + "." + b.trino.Schema + "." + table
}

// step keeps one tool's failure from hiding the other's figures.
func (b *toolBench) step(name string, do func()) {
	whole := b.t
	defer func() { b.t = whole }()
	whole.Run(name, func(t *testing.T) {
		b.t = t
		do()
	})
}

func (b *toolBench) writeTables() {
	ctx, l, shared := b.t.Context(), lake.New(), engines.Shared(b.t, engines.LocalCatalog)
	defer l.Close()
	l.Add(shared.Name, indexMust(jdbc.Open(jdbc.Options{Name: shared.Name, URI: shared.URI, Warehouse: shared.Warehouse, Store: storage.Local{}})))
	sess := indexMust(duck.Open(ctx, duck.Options{}))
	defer sess.Close()
	write := func(name string, d lake.Definition, query string) {
		d.Properties = map[string]string{plan.Property: "all"}
		tbl := indexMust(l.Create(ctx, indexMust(lake.ParseName(b.name(name))), d))
		tbl = indexMust(tbl.Commit(ctx, lake.Change{Add: indexMust(rows.Write(ctx, sess, tbl, query, rows.WriteOptions{}))}))
		fmt.Printf("%s: %s files, %s bytes\n", name, lake.SummaryOf(tbl.Head(""), "total-data-files"), lake.SummaryOf(tbl.Head(""), "total-files-size"))
	}
	text := iceberg.PrimitiveTypes.String
	events := lake.Definition{Schema: iceberg.NewSchema(0, append(laketest.Schema(b.t, toolColumns).Fields(),
		iceberg.NestedField{ID: 10, Name: "context", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{{ID: 12, Name: "country", Type: text}}}},
		iceberg.NestedField{ID: 11, Name: "tags", Type: &iceberg.MapType{KeyID: 13, KeyType: text, ValueID: 14, ValueType: text}})...)}
	laketest.PartitionBy("day(ts)")(b.t, &events)
	write("events", events, fmt.Sprintf(toolEvents, time.Now().UTC().Format(time.DateOnly), toolDays-1, toolRowsADay, toolDays*toolRowsADay))
	write("tenants", lake.Definition{Schema: laketest.Schema(b.t, "id int, plan string")},
		"SELECT i AS id, ['free', 'pro', 'team'][i % 3 + 1] AS plan FROM range(500) r(i)")
}

// toolValues returns one draw of the constants in the charts and models.
func toolValues(draw int) map[string]any {
	day := func(ago int) string { return time.Now().UTC().AddDate(0, 0, -ago).Format(time.DateOnly) }
	hash := func(prefix string) string { return fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, prefix, draw*271_828))) }
	return map[string]any{
		"days": 4 + draw, "from": day(8 + draw), "to": day(draw), "kind": []string{"purchase", "click"}[draw%2],
		"email": hash("e")[:16] + "@mail.example", "request": hash("r"), "order": hash("o"),
	}
}

func (b *toolBench) run(python string, env []string, args ...string) {
	cmd := exec.Command(python, args...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
}

// toolResult is what a chart shows or a model holds, and how long the tool took over it.
type toolResult struct {
	Rows    []string
	Seconds float64
}

// tool runs everything once for each address, and returns each run's results by name.
type tool func(draw int, addresses ...string) []map[string]toolResult

func (b *toolBench) superset(draw int, addresses ...string) (results []map[string]toolResult) {
	python := engines.Venv(b.t, "superset", "apache-superset==6.1.0", "trino[sqlalchemy]", "cachetools", "rich", "flask-caching==2.3.1")
	var runs []map[string]any
	for _, address := range addresses {
		runs = append(runs, map[string]any{"trino": address, "values": toolValues(draw)})
	}
	output := filepath.Join(b.scratch, "charts.json")
	b.run(python, []string{"SUPERSET_HOME=" + b.scratch, "SUPERSET_SECRET_KEY=only for this benchmark", "TZ=UTC"},
		"testdata/superset/charts.py", "testdata/superset/charts.json", b.trino.Schema, output, string(indexMust(json.Marshal(runs))))
	b.readJSON(output, &results)
	return results
}

func (b *toolBench) dbt(draw int, addresses ...string) (results []map[string]toolResult) {
	python := engines.Venv(b.t, "dbt", "dbt-trino==1.11.0", "dbt-core==1.11.*")
	for _, address := range addresses {
		_, port, _ := strings.Cut(address, ":")
		b.run(python, []string{"TRINO_PORT=" + port, "TRINO_SCHEMA=" + b.trino.Schema, "DBT_TARGET_PATH=" + b.scratch, "DBT_LOG_PATH=" + b.scratch, "DO_NOT_TRACK=1"},
			"-m", "dbt.cli.main", "build", "--no-version-check", "--project-dir", "testdata/dbt", "--profiles-dir", "testdata/dbt",
			"--vars", string(indexMust(json.Marshal(toolValues(draw)))))
		var report struct {
			Results []struct {
				ID       string  `json:"unique_id"`
				Relation string  `json:"relation_name"`
				Seconds  float64 `json:"execution_time"`
			}
		}
		b.readJSON(filepath.Join(b.scratch, "run_results.json"), &report)
		byName := map[string]toolResult{}
		for _, r := range report.Results {
			result := toolResult{Seconds: r.Seconds}
			if strings.HasPrefix(r.Relation, `"iceberg"`) {
				table := b.trino.Query(b.t, "SELECT * FROM "+r.Relation)
				result.Rows = slices.Concat(table.Columns, table.Types, table.Sorted())
			}
			byName[r.ID] = result
		}
		results = append(results, byName)
	}
	return results
}

func (b *toolBench) readJSON(path string, into any) {
	if err := json.Unmarshal(indexMust(os.ReadFile(path)), into); err != nil {
		b.t.Fatal(err)
	}
}

// reads returns the statements that have read the events since the last call, and the number of the tool's others.
func (b *toolBench) reads() (reads []*recordedStatement, others int) {
	for _, s := range b.recorder.take() {
		a, err := trinosql.Analyze(s.sql, trinosql.Options{})
		isEvents := func(s *trinosql.Scan) bool { return strings.HasSuffix(s.Table.Table, "events") }
		switch {
		case s.failed && s.rewritten:
			b.t.Errorf("a rewritten statement failed: %s", s.sql)
		case strings.HasPrefix(s.sql, trinosql.CheckMarker):
		case err == nil && slices.ContainsFunc(a.Scans, isEvents):
			reads = append(reads, s)
		default:
			others++
		}
	}
	return reads, others
}

// followAdvice logs the statements as a week of daily runs, and approves the indexes and rollups that are advised.
func (b *toolBench) followAdvice(statements []*recordedStatement) {
	records := [][]string{{"query", "create_time", "catalog", "schema"}}
	for day := range 7 {
		for i, s := range statements {
			at := time.Now().UTC().AddDate(0, 0, -day).Add(-time.Duration(i) * time.Second)
			// An import withholds the literals of a write, which an event would not, so only its query is given.
			query := indexMust(trinosql.Parse(s.sql))
			records = append(records, []string{query.Query.In(query.Text), at.Format(time.DateTime), b.trino.Catalog, b.trino.Schema})
		}
	}
	history := indexMust(os.Create(filepath.Join(b.scratch, "history.csv")))
	defer history.Close()
	if err := csv.NewWriter(history).WriteAll(records); err != nil {
		b.t.Fatal(err)
	}
	b.CLI(b.t, "import", history.Name())
	var advice []recommend.Recommendation
	b.JSON(b.t, &advice, "advise", b.name("events"))
	for _, r := range advice {
		if r.Kind == recommend.Index || r.Kind == recommend.Rollup {
			fmt.Println("approved:", r.Title)
			b.CLI(b.t, "approve", r.ID, "--wait")
		}
	}
}

// compare runs a tool with new constants: directly, then twice through the gateway, whose first run has the access checks.
func (b *toolBench) compare(name string, run tool, share target) {
	b.recorder.take()
	results := run(2, strings.TrimPrefix(b.recorder.URL, "http://"), b.gateway, b.gateway)
	reads, others := b.reads()
	n := len(reads) / len(results)
	var served int
	var bytes [2]int64
	for i, s := range reads[2*n:] {
		if s.rewritten {
			served++
		}
		bytes[0], bytes[1] = bytes[0]+reads[i].bytes, bytes[1]+s.bytes
		fmt.Printf("served %-5t %8d -> %8d bytes, %4d -> %4d ms  %q\n", s.rewritten, reads[i].bytes, s.bytes, reads[i].took.Milliseconds(), s.took.Milliseconds(), s.sql)
	}
	var medians []float64
	for _, byName := range results {
		var seconds []float64
		for item, r := range byName {
			if !slices.Equal(r.Rows, results[0][item].Rows) {
				b.t.Errorf("%s: %s differs:\n%v\n%v", name, item, results[0][item].Rows, r.Rows)
			}
			seconds = append(seconds, r.Seconds)
		}
		medians = append(medians, slices.Sorted(slices.Values(seconds))[len(seconds)/2])
	}
	fmt.Printf("%s: %d of %d reads served, beside %d other statements; %.1f MB -> %.1f MB; median %.2f s directly, %.2f s at first, then %.2f s\n",
		name, served, n, others/len(results), float64(bytes[0])/1e6, float64(bytes[1])/1e6, medians[0], medians[1], medians[2])
	share.check(b.t, name+", share of reads served", float64(served)/float64(n))
}

// TestBenchGatewayTools has Apache Superset and dbt-trino run through the gateway, with only the indexes and rollups
// that the advisor proposes from their SQL with other constants.
func TestBenchGatewayTools(t *testing.T) {
	b := &toolBench{t: t, trino: engines.Trino(t).In(engines.Namespace(t)), gateway: "127.0.0.1:" + engines.FreePort(t), scratch: t.TempDir()}
	b.recorder = newStatementRecorder(t, b.trino.URL)
	b.writeTables()
	view := "memory." + b.trino.Schema + ".stg_events"
	t.Cleanup(func() { b.trino.Exec(t, "DROP VIEW IF EXISTS "+view, "DROP SCHEMA IF EXISTS memory."+b.trino.Schema) })
	b.Sastrugi = engines.Daemon(t, engines.Config(t)+
		fmt.Sprintf("gateway: {trino: %q, listen: %q, timeout: 30s, views: [%s]}\n", b.recorder.URL, b.gateway, view))

	b.step("Superset, first draw", func() { b.superset(1, b.gateway) })
	b.step("dbt, first draw", func() { b.dbt(1, b.gateway) })
	first, _ := b.reads()
	b.followAdvice(first)
	b.step("Superset", func() { b.compare("Superset", b.superset, atLeast(0.75)) })
	b.step("dbt", func() { b.compare("dbt", b.dbt, atLeast(0.75).knownMiss(0.6, 0)) })

	values := toolValues(3)
	for expression, value := range map[string]any{
		"lower(email)": values["email"], "element_at(tags, 'request')": values["request"], "json_extract_scalar(payload, '$.order')": values["order"],
	} {
		var p plan.Plan
		b.JSON(t, &p, "explain", fmt.Sprintf("SELECT * FROM %s WHERE %s = '%s'", b.name("events"), expression, value))
		atMost(1).check(t, "files read for a lookup by "+expression, float64(len(p.Files)))
	}
}
