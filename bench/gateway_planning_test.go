//go:build bench

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/rollup"
)

const (
	plannedDays, plannedFilesADay, plannedRowsAFile = 100, 100, 200

	plannedColumns = "id long, ts timestamptz, shard int, trace string, kind string, amount long, url string, latency int"
	// plannedRows is one day of the table. Each file of a day holds all its hours, so bounds prune by the day only.
	plannedRows = `SELECT i AS id, TIMESTAMPTZ '2024-01-01 00:00:00+00' + to_seconds(i * 86400 // %[1]d) AS ts, i %% 100 AS shard,
		hash(i)::VARCHAR AS trace, 'kind ' || hash(i, 1) %% 2 AS kind, hash(i, 2) %% 1000 AS amount,
		'/page/' || hash(i, 3) %% 500 AS url, hash(i, 4) %% 900 AS latency FROM range(%[1]d * %[2]d, %[1]d * (%[2]d + 1)) r(i)`
)

// plannedTable returns a table with a commit for each day, an index and two rollups. It makes only what is missing.
func plannedTable(t *testing.T, l *lake.Lake, home index.Home) *lake.Table {
	ctx, name := t.Context(), lake.Name{Catalog: "bench", Namespace: "db", Table: "events"}
	tbl, err := l.Load(ctx, name)
	if errors.Is(err, lake.ErrNotFound) {
		d := lake.Definition{Schema: laketest.Schema(t, plannedColumns), Properties: map[string]string{plan.Property: "all"}}
		laketest.PartitionBy("day(ts)", "shard")(t, &d)
		tbl, err = l.Create(ctx, name, d)
	}
	tbl = indexMust(tbl, err)
	sess := indexMust(duck.Open(ctx, duck.Options{}))
	defer sess.Close()
	addDays := func(days int) {
		for day := len(tbl.Metadata.Snapshots()); day < days; day++ {
			query := fmt.Sprintf(plannedRows, plannedFilesADay*plannedRowsAFile, day)
			tbl = indexMust(tbl.Commit(ctx, lake.Change{Add: indexMust(rows.Write(ctx, sess, tbl, query, rows.WriteOptions{}))}))
		}
	}
	addDays(plannedDays - 1) // the last day is not rolled up, as on a table that is being written
	for _, spec := range []rollup.Spec{
		{Name: "daily", By: []string{"day(ts)", "kind"}, Measures: []string{"sum(amount)"}},
		{Name: "hourly", By: []string{"hour(ts)"}, Measures: []string{"sum(amount)"}},
	} {
		if _, err := rollup.Find(tbl, spec.Name); err != nil {
			r, d := rollup.Refresher{Lake: l}, indexMust(rollup.Define(ctx, l, tbl, spec))
			indexMust(r.Refresh(ctx, tbl, d))
			tbl = indexMust(r.Create(ctx, tbl, d))
		}
	}
	addDays(plannedDays)
	tbl = indexMust(index.Add(ctx, tbl, indexMust(index.On(tbl, index.Bloom, "trace"))))
	indexMust(index.Builder{Home: home}.Sync(ctx, tbl, index.Reconcile))
	return tbl
}

// TestBenchGatewayPlanning times all that the gateway does for a served query before it sends it, apart from the
// access check. Every query has new constants. SASTRUGI_PLANNING_DIR keeps the table for the next run.
func TestBenchGatewayPlanning(t *testing.T) {
	const warmUp, rounds = 5, 200
	dir, l := cmp.Or(os.Getenv("SASTRUGI_PLANNING_DIR"), t.TempDir()), lake.New()
	defer l.Close()
	l.Add("bench", indexMust(jdbc.Open(jdbc.Options{
		Name: "bench", URI: "sqlite:" + filepath.Join(dir, "catalog.db"), Warehouse: "file://" + dir + "/warehouse", Store: storage.Local{},
	})))
	home := index.Home{Store: storage.Local{}, Root: filepath.Join(dir, "indexes")}
	tbl := plannedTable(t, l, home)
	if files := lake.SummaryOf(tbl.Head(""), "total-data-files"); files != "10000" {
		t.Fatalf("the table has %s files", files)
	}
	planner := plan.New(l, plan.Options{
		Prober: index.NewProber(home, index.ProberOptions{}), Rollups: rollup.NewReader(l, rollup.ReaderOptions{}), Timeout: time.Minute,
	})

	r := rand.New(rand.NewPCG(1, 1))
	for _, c := range []struct {
		name string
		kind plan.Kind
		sql  string
	}{
		{"lookup in all files", plan.Index, "SELECT * FROM events WHERE trace = '5%018[1]d'"},
		{"lookup of three values", plan.Index, "SELECT * FROM events WHERE trace IN ('5%018[1]d', '62%017[1]d', '73%017[1]d')"},
		{"whole days", plan.Rollup, "SELECT date(ts), kind, sum(amount) FROM events WHERE ts >= TIMESTAMP '2024-01-%02[2]d 00:00:00 UTC' GROUP BY 1, 2"},
		{"ragged edges", plan.Rollup, `SELECT date_trunc('day', CAST(ts AS timestamp)), count(*) FROM (SELECT * FROM db.events) AS virtual_table
			WHERE ts BETWEEN TIMESTAMP '2024-01-%02[2]d 10:30:00' AND TIMESTAMP '2024-03-%02[2]d 23:59:59' GROUP BY 1`},
		{"days in a named zone", plan.Rollup, `SELECT date(ts AT TIME ZONE 'America/New_York'), sum(amount) FROM events
			WHERE ts >= TIMESTAMP '2024-01-%02[2]d 00:00:00 UTC' GROUP BY 1`},
		{"latest rows", plan.TopN, "SELECT * FROM events ORDER BY ts DESC LIMIT %[2]d"},
	} {
		var times []time.Duration
		for range warmUp + rounds {
			q := plan.Query{SQL: fmt.Sprintf(c.sql, r.Int64N(1e17), 1+r.IntN(28)), Catalog: "bench", Schema: "db", TimeZone: "UTC"}
			start := time.Now()
			p := planner.Rewrite(t.Context(), q, func(plan.Check) bool { return true })
			if p == nil || p.Statement() == "" || !slices.Contains(p.Rewrites, c.kind) {
				t.Fatalf("not served by %s: %s\n%+v", c.kind, q.SQL, indexMust(planner.Explain(t.Context(), q)).Scans)
			}
			times = append(times, time.Since(start))
		}
		first, warm := times[0], slices.Sorted(slices.Values(times[warmUp:]))
		fmt.Printf("%-24s first %6.1f ms; then median %5.2f ms, 95th percentile %5.2f ms\n",
			c.name, first.Seconds()*1e3, warm[rounds/2].Seconds()*1e3, warm[rounds*95/100].Seconds()*1e3)
		atMost(10).check(t, c.name+", median milliseconds", warm[rounds/2].Seconds()*1e3)
	}
}
