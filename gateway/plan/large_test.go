package plan_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/rollup"
)

// days has a table with a manifest of three files for each of eight days, and one row deleted.
type days struct {
	lake  *laketest.Lake
	table *laketest.Table
	home  index.Home
}

func newDays(t *testing.T) days {
	d := days{lake: laketest.New(t), home: index.Home{Store: storage.Local{}, Root: "file://" + t.TempDir()}}
	d.table = d.lake.Table("db.t", "day long, id long, k long", laketest.PartitionBy("day"), laketest.Property(plan.Property, "all"))
	for day := range 8 {
		files := d.table.WriteFiles(laketest.Row{"day": day, "id": 0, "k": 0}, laketest.Row{"day": day, "id": 1, "k": 9})
		for n := 1; n < 3; n++ {
			files = append(files, d.table.WriteFiles(laketest.Row{"day": day, "id": 2 * n, "k": n}, laketest.Row{"day": day, "id": 2*n + 1, "k": 9})...)
		}
		d.table.AppendFiles(files...)
	}
	d.table.DeleteWhere(func(r laketest.Row) bool { return r["day"] == int64(3) && r["id"] == int64(5) })
	x, err := index.On(d.table.Load(), index.Bloom, "k")
	must(t, err)
	_, err = index.Add(t.Context(), d.table.Load(), x)
	must(t, err)
	_, err = index.Builder{Home: d.home}.Sync(t.Context(), d.table.Load(), index.Reconcile)
	must(t, err)
	return d
}

func (d days) planner(cachedFiles int) *plan.Planner {
	return plan.New(d.lake.Lake, plan.Options{
		Prober: index.NewProber(d.home, index.ProberOptions{}), Rollups: rollup.NewReader(d.lake.Lake, rollup.ReaderOptions{}),
		Timeout: time.Hour, CachedFiles: cachedFiles,
	})
}

// whole returns a planner that has read every manifest.
func (d days) whole(t *testing.T) *plan.Planner {
	p := d.planner(0)
	_, err := p.Explain(t.Context(), query("SELECT * FROM t"))
	must(t, err)
	return p
}

func (d days) explain(t *testing.T, p *plan.Planner, sql string) (explained *plan.Plan, manifests int) {
	t.Helper()
	d.lake.Faults.Calls()
	explained, err := p.Explain(t.Context(), query(sql))
	must(t, err)
	return explained, strings.Count(fmt.Sprint(d.lake.Faults.Calls()), ".avro") - 1 // without the list
}

func sameAnswer(a, b *plan.Plan) bool {
	return a.SQL == b.SQL && reflect.DeepEqual(a.Files, b.Files) && reflect.DeepEqual(a.Scans, b.Scans)
}

func TestAPlanReadsOnlyTheManifestsOfItsPartitions(t *testing.T) {
	d := newDays(t)
	whole := d.whole(t)
	for sql, want := range map[string]int{ // one is of deletes
		"SELECT * FROM t WHERE day = 3 AND k = 2":                                       2,
		"SELECT * FROM t WHERE day = 3 ORDER BY id DESC LIMIT 2":                        2,
		"SELECT * FROM t WHERE day IN (1, 6) AND k = 2":                                 3,
		"SELECT * FROM t a JOIN t b ON a.id = b.id WHERE a.day = 1 AND b.day = 2":       3,
		"SELECT * FROM t WHERE day = 1 AND k = 2 UNION ALL SELECT * FROM t WHERE k = 1": 9,
		"SELECT * FROM t WHERE day = 1 OR k = 2":                                        9,
		"SELECT * FROM t WHERE day = 99 AND k = 2":                                      1,
	} {
		expected, _ := d.explain(t, whole, sql)
		got, manifests := d.explain(t, d.planner(0), sql)
		if manifests != want || !sameAnswer(got, expected) {
			t.Errorf("%s: %d manifests read, want %d; got\n%+v, want\n%+v", sql, manifests, want, got, expected)
		}
		served, all := d.planner(5).Rewrite(t.Context(), query(sql), permit), whole.Rewrite(t.Context(), query(sql), permit)
		if (served == nil) != (all == nil) || all != nil && !sameAnswer(served, all) {
			t.Errorf("%s: a table too large to keep gives\n%+v, want\n%+v", sql, served, all)
		}
	}
}

func TestPartsAndTheWholeTableShareOnePlanner(t *testing.T) {
	d := newDays(t)
	whole, p := d.whole(t), d.planner(0)
	for _, sql := range []string{"SELECT * FROM t WHERE day = 1", "SELECT * FROM t WHERE day = 2", "SELECT * FROM t WHERE k = 2"} {
		want, _ := d.explain(t, whole, sql)
		if got, _ := d.explain(t, p, sql); !sameAnswer(got, want) {
			t.Errorf("%s: got\n%+v, want\n%+v", sql, got, want)
		}
	}
}

func TestASummaryThatDisagreesWithTheListIsNotShown(t *testing.T) {
	const sql = "SELECT * FROM t WHERE day = 3"
	for key, value := range map[string]any{"total-data-files": "25", "total-records": "7", "total-files-size": "12"} {
		d := newDays(t)
		want, _ := d.explain(t, d.whole(t), sql)
		d.table.EditMetadata(func(file map[string]any) {
			for _, s := range file["snapshots"].([]any) {
				s.(map[string]any)["summary"].(map[string]any)[key] = value
			}
		})
		if got, manifests := d.explain(t, d.planner(0), sql); manifests != 9 || !sameAnswer(got, want) {
			t.Errorf("with a wrong %s: %d manifests read; got\n%+v, want\n%+v", key, manifests, got, want)
		}
	}
}
