//go:build bench

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/tables/usage"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/optimizer"
)

const dashboardTables, dashboardQueries = 2000, 4_000_000

// dashboardPages lists the requests of each page in dashboard/assets/pages, besides the frame's own of /system.
var dashboardPages = []struct{ name, requests string }{
	{"Overview", "overview?days=30 recommendation-briefs?status=proposed&limit=5 recommendation-briefs?status=applied&limit=5 " +
		"recommendation-briefs?status=applied&verdict=regressed jobs?state=failed&limit=5 alerts catalog-polls replicas capture"},
	{"Usage", "usage/summary?since=30d&prepared=true"},
	{"Usage: one table", "usage/summary?since=30d&prepared=true&table=TABLE"},
	{"Usage: the busiest table", "usage/summary?since=30d&prepared=true&table=BUSIEST"},
	{"Usage: the twentieth table", "usage/summary?since=30d&prepared=true&table=TWENTIETH"},
	{"Usage: one user", "usage/summary?since=30d&prepared=true&user=USER"},
	{"Usage: one shape", "usage/summary?since=30d&prepared=true&shape=SHAPE"},
	{"Usage: one engine", "usage/summary?since=30d&prepared=true&engine=trino"},
	{"Usage: unread data", "usage/unread?since=30d&prepared=true"},
	{"Usage: savings", "usage/savings?limit=25"},
	{"Recommendations", "recommendation-briefs?status=proposed,failed,applying,reverting&limit=25"},
	{"Recommendations, applied", "recommendation-briefs?status=applied,accepted&limit=25"},
	{"One recommendation", "recommendations/ADVICE recommendations/ADVICE/impact"},
	{"Tables", "tables?limit=25"},
	{"Tables, searched and sorted", "tables?limit=25&search=t&sort=bytes&desc=true"},
	{"Table: files", "tables/TABLE"},
	{"Table: queries", "overview?table=TABLE recommendation-briefs?table=TABLE&limit=5 tables/TABLE/workload"},
	{"Table: indexes", "tables/TABLE/indexes tables/TABLE/rollups tables/TABLE/gateway"},
	{"Table: policy", "tables/TABLE/status"},
	{"Table: cleanup", "trash?table=TABLE tables/TABLE/erasure"},
	{"Table: jobs", "jobs?table=TABLE&limit=500"},
	{"Jobs", "jobs?limit=500"},
	{"One job", "jobs/1 jobs?parent=1&limit=500"},
	{"Query log", "capture"},
	{"Monitors", "monitors table-events?limit=25"},
	{"Replication", "replications replicas"},
	{"Replication: operations", "operations?limit=500"},
	{"Trash", "trash?limit=2000"},
	{"Catalogs", "catalogs catalog-polls warehouses scopes"},
	{"Access", "tokens"},
	{"Audit log", "audit?limit=1000"},
}

// dashboardSite is a folder that the demo has filled.
type dashboardSite struct {
	*testing.T
	dir string
}

// TestBenchDashboard compares the demo with a second one that has grown. With $SASTRUGI_BENCH_DIR set it keeps both.
func TestBenchDashboard(t *testing.T) {
	root := filepath.Join(cmp.Or(os.Getenv("SASTRUGI_BENCH_DIR"), t.TempDir()), "dashboard")
	small, large := filepath.Join(root, "demo"), filepath.Join(root, "large")
	t.Run("generate", func(t *testing.T) {
		for _, s := range []dashboardSite{{t, small}, {t, large}} {
			s.once("demo", func() {
				if out, err := exec.Command(engines.Binary(t), "demo", "--no-serve", "--dir", s.dir).CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
			})
		}
		s := dashboardSite{t, large}
		s.once("tables", s.addTablesAndLog)
		s.once("advice", s.addAdvice)
		s.once("seen", s.catchUp)
	})
	t.Run("measure", func(t *testing.T) {
		dashboardCompare(t, dashboardSite{t, small}.serve(), dashboardSite{t, large}.serve())
	})
}

func (s dashboardSite) once(step string, run func()) {
	if _, err := os.Stat(s.dir + "." + step); err != nil {
		run()
		backendsMust(s.T, os.WriteFile(s.dir+"."+step, nil, 0o644))
	}
}

func (s dashboardSite) addTablesAndLog() {
	l := advisorLake(advisorCatalog(s.dir))
	defer l.Close()
	data := filepath.Join(s.dir, "sastrugi-data")
	l.Add("sastrugi", advisorMust(jdbc.Open(jdbc.Options{Name: "sastrugi", URI: "sqlite:" + filepath.Join(data, "catalog.db"), Warehouse: filepath.Join(data, "warehouse"), Store: storage.Local{}})))
	l.SetOwn("sastrugi", "system")
	for i := range dashboardTables {
		advisorMust(l.Create(s.Context(), advisorName("db", fmt.Sprint("t", i)), lake.Definition{Schema: laketest.Schema(s, "c0 long")}))
	}
	advisorLog(s.T, l, 0, dashboardQueries, dashboardTables)
}

// addAdvice gives each new table a copy of the advice that the demo applied: applied on one table in ten, and open on the rest.
func (s dashboardSite) addAdvice() {
	db := advisorMust(state.Open(s.Context(), "sqlite:"+filepath.Join(s.dir, "state.db")))
	defer db.Close()
	store := recommend.NewStore(db)
	model := *advisorMust(store.List(s.Context(), recommend.Filter{Statuses: []recommend.Status{recommend.Applied}}))[0]
	l := advisorLake(advisorCatalog(s.dir))
	defer l.Close()
	for i := range dashboardTables {
		// A copy must fit its table, or it would go stale. It asks for no layout, which is what the table has.
		r, t := model, advisorMust(l.Load(s.Context(), advisorName("db", fmt.Sprint("t", i))))
		r.TableUUID, r.Requires, r.Action, r.Undo = t.Metadata.TableUUID().String(), nil, nil, nil
		r.Impact, r.SavedBytesPerDay = nil, model.SavedBytesPerDay/int64(2+i*7%1000)
		open := advisorMust(store.Propose(s.Context(), fmt.Sprint("iceberg.db.t", i), nil, []recommend.Recommendation{r}, time.Now()))
		if i%10 == 0 {
			advisorMust(store.Update(s.Context(), open[0].ID, func(_ *state.Tx, r *recommend.Recommendation) error {
				r.Status, r.History, r.Impact = model.Status, model.History, model.Impact
				return nil
			}))
		}
	}
}

// catchUp lets a daemon digest the log and look at every table.
func (s dashboardSite) catchUp() {
	d := s.serve()
	d.API(s, "GET", "/api/v1/overview", nil, nil)
	engines.Eventually(s, 20*time.Minute, func() error {
		time.Sleep(3 * time.Second)
		var page optimizer.TablePage
		d.API(s, "GET", "/api/v1/tables?limit=10000", nil, &page)
		for _, table := range page.Tables {
			if table.CheckedAt.IsZero() || page.Total < dashboardTables {
				return errors.New("not every table has been looked at")
			}
		}
		return nil
	})
	d.Stop()
}

// serve polls at the default interval, and gives no advice, which would withdraw the copies.
func (s dashboardSite) serve() *engines.Sastrugi {
	config := string(advisorMust(os.ReadFile(filepath.Join(s.dir, "sastrugi.yaml"))))
	config = strings.NewReplacer("sqlite:", "sqlite:"+s.dir+"/", "warehouse: ", "warehouse: "+s.dir+"/", "interval: 2s", "interval: 30s").Replace(config)
	return engines.Daemon(s, config+"advisor: {interval: 0s}\n")
}

func dashboardCompare(t *testing.T, daemons ...*engines.Sastrugi) {
	const table = "iceberg.tpch.lineitem"
	var fill []*strings.Replacer
	for _, d := range daemons {
		for before, now := -1.0, 0.0; now-before > 0.1; time.Sleep(2 * time.Second) { // a daemon starts with its periodic work
			before, now = now, soakMeasure(t, d)["process_cpu_seconds_total"]
		}
		var applied []recommend.Recommendation
		d.API(t, "GET", "/api/v1/recommendations?status=applied&table="+table, nil, &applied)
		var whole usage.Summary
		d.API(t, "GET", "/api/v1/usage/summary?since=30d&prepared=true", nil, &whole)
		fill = append(fill, strings.NewReplacer("TABLE", table, "ADVICE", applied[0].ID,
			"BUSIEST", whole.By["table"][0].Key, "TWENTIETH", whole.By["table"][min(20, len(whole.By["table"]))-1].Key,
			"USER", whole.By["user"][0].Key, "SHAPE", whole.By["shape"][0].Key))
	}
	engines.Eventually(t, 10*time.Minute, func() error { // pages of this kind are the last to be prepared
		var broad usage.Summary
		asked := time.Now()
		daemons[1].API(t, "GET", "/api/v1/usage/summary?since=30d&prepared=true&table=iceberg.db.t2", nil, &broad)
		if !broad.Coverage.To.Before(asked) {
			time.Sleep(5 * time.Second)
			return errors.New("the usage pages have not been prepared")
		}
		return nil
	})
	load := func(site int, requests string) time.Duration {
		return backendsTime(t, func() error {
			for request := range strings.FieldsSeq("system " + fill[site].Replace(requests)) {
				reply := advisorMust(http.Get(daemons[site].URL + "/api/v1/" + request))
				if _, err := io.Copy(io.Discard, reply.Body); errors.Join(err, reply.Body.Close()) != nil || reply.StatusCode != http.StatusOK {
					return fmt.Errorf("%s: %s", request, reply.Status)
				}
			}
			return nil
		})
	}
	ratios := map[string]float64{}
	fmt.Println("| Page | Demo, ms | Large, ms | Ratio |")
	for _, page := range dashboardPages {
		var times [2][]time.Duration
		for i := range 2 * 15 {
			times[i%2] = append(times[i%2], load(i%2, page.requests))
		}
		small, large := backendsMedian(times[0]).Seconds(), backendsMedian(times[1]).Seconds()
		fmt.Printf("| %s | %.1f | %.1f | %.1f |\n", page.name, 1000*small, 1000*large, large/small)
		ratios[page.name] = large / small
	}
	for _, page := range dashboardPages {
		atMost(3).check(t, page.name+", times its time on the demo", ratios[page.name])
	}
}
