//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// TestBenchAdvisorLargeLog digests logs of two sizes, and advises on their tables. The digest is judged alone too, since the
// tables' share of the time, which grows with their number, would hide it.
func TestBenchAdvisorLargeLog(t *testing.T) {
	small, large := advisorAnalyse(t, 400_000, 200), advisorAnalyse(t, 4_000_000, 2000)
	for i, what := range []string{"the digest", "the digest and the advice"} {
		fmt.Printf("for ten times the log, %s: %.1fx the time, and %.1fx the CPU time\n", what, large[i].seconds/small[i].seconds, large[i].cpu/small[i].cpu)
		if large[i].seconds > 12*small[i].seconds || large[i].cpu > 12*small[i].cpu || large[i].peak > 2<<30 {
			t.Errorf("target missed by %s: at most 12x the time, in under 2 GiB", what)
		}
	}
}

type advisorCost struct {
	seconds, cpu float64
	peak         int64
}

// advisorShapes is how many query shapes a table has. Each filters on the day, and on a column of its own.
const advisorShapes = 20

// advisorSmallTables makes tables that all hold the same two files of 5,000 rows.
func advisorSmallTables(t *testing.T, l *lake.Lake, tables int) {
	ctx := t.Context()
	sess := advisorMust(duck.Open(ctx, duck.Options{TempDir: t.TempDir()}))
	defer sess.Close()
	columns := []string{"DATE '2025-03-01' + (i % 30)::INT AS day"}
	for c := range advisorShapes {
		columns = append(columns, fmt.Sprintf("(hash(i * 32 + %d) %% 1000000)::BIGINT AS c%[1]d", c))
	}
	advisorMust(0, sess.Exec(ctx, "CREATE TABLE generated AS SELECT "+strings.Join(columns, ", ")+" FROM range(10000) r(i)"))
	schema := advisorSchema(t, sess, "generated")
	var files []iceberg.DataFile
	for i := range tables {
		table := advisorMust(l.Create(ctx, advisorName("db", "t"+strconv.Itoa(i)), lake.Definition{Schema: schema}))
		for len(files) < 2 {
			files = append(files, advisorMust(rows.Write(ctx, sess, table, fmt.Sprint("FROM generated WHERE rowid // 5000 = ", len(files)), rows.WriteOptions{}))...)
		}
		advisorMust(table.Commit(ctx, lake.Change{Add: files}))
	}
}

var advisorTableName = regexp.MustCompile(`iceberg\.db\.t\d+`)

// advisorSite is small tables with a query log, and the program set up on them.
type advisorSite struct {
	*testing.T
	lake    *lake.Lake
	program *engines.Sastrugi
}

func newAdvisorSite(t *testing.T, queries, tables int) advisorSite {
	catalog := advisorCatalog(t.TempDir())
	l := advisorLake(catalog)
	t.Cleanup(func() { l.Close() })
	l.SetOwn(catalog.Name, "own")
	advisorSmallTables(t, l, tables)
	advisorLog(t, l, 0, queries, tables)
	return advisorSite{t, l, engines.Configure(t, fmt.Sprintf("own_tables: %s.own\n", catalog.Name)+advisorConfig(catalog))}
}

// advise runs a binary's advisor, which must have something to say on so many tables.
func (s advisorSite) advise(binary, what string, findings int, args ...string) advisorCost {
	// A child's peak starts from that of the process that forked it, which has just written the log.
	debug.FreeOSMemory()
	advisorMust(0, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0))
	cmd, start := exec.Command(binary, append([]string{"--config", s.program.Config, "--json", "advise"}, args...)...), time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil || strings.Contains(string(out), "cannot ") {
		s.Fatalf("%v: %.2000s", err, out)
	}
	took, usage := time.Since(start).Seconds(), cmd.ProcessState.SysUsage().(*syscall.Rusage)
	cpu := (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
	fmt.Printf("%s: %.1f s, %.1f s of CPU, %d MiB\n", what, took, cpu, usage.Maxrss>>10)
	if named := slices.Compact(slices.Sorted(slices.Values(advisorTableName.FindAllString(string(out), -1)))); len(named) != findings {
		s.Fatalf("%d tables have advice or a finding: %.2000s", len(named), out)
	}
	return advisorCost{took, cpu, usage.Maxrss << 10}
}

func advisorAnalyse(t *testing.T, queries, tables int) [2]advisorCost {
	fmt.Printf("%d queries on %d tables\n", queries, tables)
	s, binary := newAdvisorSite(t, queries, tables), engines.Binary(t)
	digest := s.advise(binary, "  the digest, and advice on one table", 1, "iceberg.db.t1")
	advice := s.advise(binary, "  the advice", tables)
	advisorLog(t, s.lake, queries, 1000, 20)
	s.advise(binary, "  after 1,000 more on 20 tables", tables)
	return [2]advisorCost{digest, {digest.seconds + advice.seconds, digest.cpu + advice.cpu, max(digest.peak, advice.peak)}}
}

// TestBenchAdvisorBusyTable compares what a table with 2,000 queries costs with what it did in the first release.
func TestBenchAdvisorBusyTable(t *testing.T) {
	const tables = 21
	perTable := func(name, binary string) float64 {
		s := newAdvisorSite(t, 2000*tables, tables)
		s.advise(binary, name+", the digest", 1, "iceberg.db.t1")
		return s.advise(binary, name+", the other tables", tables).cpu / (tables - 1)
	}
	first, now := perTable("the first release", engines.BinaryOf(t, engines.FirstRelease)), perTable("now", engines.Binary(t))
	fmt.Printf("a table takes %.2f s of CPU, and took %.2f s\n", now, first)
	atMost(0.25).knownMiss(0.42, timingNoise).check(t, "times the first release's CPU time", now/first)
}

// advisorLog adds a batch to the query log: 30 days of queries in a few shapes a table, with some tables far busier than others.
func advisorLog(t *testing.T, l *lake.Lake, first, count, tables int) {
	ctx := t.Context()
	sess := advisorMust(duck.Open(ctx, duck.Options{Memory: 1 << 30, TempDir: t.TempDir()}))
	defer sess.Close()
	log := advisorMust(querylog.Open(ctx, l))
	batch := log.Cursor().Batch + 1
	given := map[string]string{
		"query_time": fmt.Sprintf("make_timestamptz(%d - (%d - i) * (2592000000000 // %d))", time.Now().UnixMicro(), first+count, first+count),
		"query_id":   "'q' || i", "scan_index": "0", "state": "'FINISHED'", "query_type": "'SELECT'", "batch": fmt.Sprint(batch),
		"table_name": "'iceberg.db.t' || n", "fingerprint": "left(md5(n || '/' || shape), 16)", "columns_read": "['c0', 'c1', 'c' || shape]",
		"scan_bytes": "hash(i + 3) % 1000000000", "wall_ms": "hash(i + 4) % 10000", "user_name": "'user' || i % 300",
		"filter_json": `'{"op":"and","args":[{"op":"eq","column":"c' || shape || '","values":[{"kind":"number","text":"' || v ||
			'"}]},{"op":"ge","column":"day","values":[{"kind":"date","text":"2025-03-' || (10 + v % 20) || '"}]}]}'`,
		"sql_text": `'SELECT c0, count(*), sum(c1), max(c1), min(c1) FROM iceberg.db.t' || n || ' WHERE c' || shape || ' = ' || v ||
			' AND day >= DATE ''2025-03-' || (10 + v % 20) || ''' GROUP BY c0 HAVING count(*) > 10 ORDER BY 2 DESC LIMIT 100'`,
	}
	var columns []string
	for _, f := range log.Table().Metadata.CurrentSchema().Fields() {
		if given[f.Name] == "" {
			given[f.Name] = "NULL"
		}
		columns = append(columns, given[f.Name]+" AS "+sqlquote.Ident(f.Name))
	}
	query := fmt.Sprintf(`SELECT %s FROM (SELECT i, floor(pow(hash(i) %% 1000000 / 1e6, 2) * %d)::INT AS n, hash(i + 1e9) %% %d AS shape, hash(i + 2e9) %% 1000000 AS v
		FROM range(%d, %d) r(i))`, strings.Join(columns, ", "), tables, advisorShapes, first, first+count)
	files := advisorMust(rows.Write(ctx, sess, log.Table(), query, rows.WriteOptions{RowGroupSize: 8 << 20}))
	advisorMust(log.Table().Commit(ctx, lake.Change{Add: files, Properties: map[string]string{"sastrugi.query-log.batch": fmt.Sprint(batch)}}))
}
