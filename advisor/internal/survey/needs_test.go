package survey

import (
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func TestScansOfSQLReadWhatTrinoDoes(t *testing.T) {
	ctx, l := t.Context(), laketest.New(t)
	source := l.Table("db.t", "ts timestamptz, region string, n long, s struct<a long, b long>", laketest.PartitionBy("day(ts)", "region"))
	source.Append(laketest.Row{"ts": time.Date(2024, 1, 5, 0, 0, 0, 0, time.UTC), "region": "x"})
	table := source.Load()
	for sql, want := range map[string]string{
		"SELECT n FROM t WHERE ts >= TIMESTAMP '2024-01-02 00:00:00 UTC' AND region IN ('x', 'y')":       "n",
		"SELECT n FROM t WHERE ts >= DATE '2024-01-02' AND ts <= TIMESTAMP '2024-01-05 23:59:59.999999'": "n",
		"SELECT n FROM t WHERE ts >= current_date - INTERVAL '7' DAY":                                    "n",
		"SELECT n FROM t WHERE ts >= DATE '2024-01-02' AND ts <= TIMESTAMP '2024-01-05 23:59:59'":        "n ts",
		"SELECT n FROM t WHERE ts > DATE '2024-01-02'":                                                   "n ts",
		"SELECT max(ts) FROM t WHERE ts >= DATE '2024-01-02'":                                            "ts",
		"SELECT count(*) FROM t WHERE region = 'x' OR n = 1":                                             "n region",
		"SELECT s.b FROM (SELECT * FROM t) WHERE n = 1":                                                  "n s.b",
		"SELECT t.n FROM (SELECT * FROM t) t, a_view":                                                    "n region s ts",
	} {
		scan := recommend.Scan{Time: time.Now(), SQL: sql, SessionCatalog: table.Name.Catalog, SessionSchema: "db"}
		found := must(trinosql.Analyze(sql, trinosql.Options{Now: scan.Time,
			Lookup: func(trinosql.TableName) *iceberg.Schema { return table.Metadata.CurrentSchema() }})).Scans[0]
		scan.Scan = querylog.Scan{Filter: found.Filter, Columns: found.Columns}
		w := &recommend.Workload{Table: table, Files: must(table.Files(ctx, table.Head(""))), Scans: []recommend.Scan{scan}}
		AsTrinoScans(ctx, l.Lake, nil, w)
		if got := strings.Join(w.Scans[0].Columns, " "); got != want {
			t.Errorf("%s reads %q, want %q", sql, got, want)
		}
	}
}
