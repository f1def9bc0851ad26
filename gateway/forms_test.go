package gateway

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/rollup"
)

func (f *fixture) explain(t *testing.T, sql string) *plan.Plan {
	t.Helper()
	p, err := f.planner.Explain(t.Context(), plan.Query{SQL: sql, Catalog: "test", Schema: "db"})
	must(t, err)
	return p
}

func TestExplainGivesAReasonForEachScan(t *testing.T) {
	f := newFixture(t)
	f.rollUp(t, rollup.Spec{Name: "daily", By: []string{"g", "day(ts)"}})
	for sql, want := range map[string]string{
		"select v from t":                                     "no filter compares a column",
		"select v from t where v = 1":                         "there is no index on v",
		"select v from t where k > 0":                         "no index rules out a file",
		"select v from t tablesample system (1) where k = 51": "it is sampled",
		"delete from t where k = 51":                          "only SELECT, INSERT and CREATE TABLE AS",
		"select sum(v) from t":                                "rollup daily is not used: it does not hold sum(v)",
		"select v, count(*) from t group by 1":                "no key that v can be read from",
		"select count(*) from t where random() < 0.5":         "the function random",
		"select count(*) from (select g from t limit 5)":      "reach no aggregate",
		"select count(*), (select 1 from a_view) from t":      "may be a view",
		"select count(*) from t where ts > date '2024-03-01'": "no less than the table",
	} {
		if p := f.explain(t, sql); len(p.Rewrites) > 0 || !strings.Contains(p.Scans[0].Reason, want) {
			t.Errorf("%s: %v, for the reason %q; want %q", sql, p.Rewrites, p.Scans[0].Reason, want)
		}
	}
	if p := f.explain(t, "select count(*) from t"); p.Rollup == nil || p.Scans[0].Reason != "" {
		t.Errorf("a scan that is served: %+v", p.Scans[0])
	}
}

func TestEdgesAreReadFromTheTable(t *testing.T) {
	f := newFixture(t)
	f.t.Append(laketest.Row{"ts": "2024-03-02 10:00:00"})
	f.rollUp(t, rollup.Spec{Name: "daily", By: []string{"day(ts)"}})
	for condition, files := range map[string]int{
		"ts < timestamp '2024-03-02 09:00:00'":         0, // the edge's file lies beyond the bound
		"ts < timestamp '2024-03-02 11:00:00'":         1,
		"ts <= timestamp '2024-03-02 23:59:59'":        1,
		"ts <= timestamp '2024-03-02 23:59:59.999999'": 0,
		"ts < current_date":                            0,
	} {
		if p := f.explain(t, "select count(*) from t where "+condition); p.Rollup == nil || len(p.Files) != files {
			t.Errorf("%s: reads %d files, want %d: %s", condition, len(p.Files), files, p.Scans[0].Reason)
		}
	}
}

// A rollup of the first format does not set apart the times that round into the next day.
func TestRollupOfTheFirstFormat(t *testing.T) {
	f := newFixture(t)
	f.t.SetProperty("sastrugi.rollup.old", `{"version":1,"name":"old","table":"test.db.t_old_partials","view":"test.db.t_old",`+
		`"keys":[{"field_id":5,"name":"ts","grain":"day","as":"ts_day"}]}`)
	f.rollUp(t, rollup.Spec{Name: "old", By: []string{"day(ts)"}}) // the same definition again
	const rounded = "select date(cast(ts as timestamp)), count(*) from t group by 1"
	if f.explain(t, "select date(ts), count(*) from t group by 1").Rollup == nil || f.explain(t, rounded).Rollup != nil {
		t.Error("want it used for whole days, and not for rounded times")
	}
	f.rollUp(t, rollup.Spec{Name: "new", By: []string{"day(ts)"}})
	if f.explain(t, rounded).Rollup == nil {
		t.Error("a new rollup is not used for rounded times")
	}
}

func TestIndexOnAnExpression(t *testing.T) {
	f := newFixture(t)
	logs := f.Table("db.logs", "body string", laketest.Property(plan.Property, "all"))
	for _, body := range []string{`{"k": "A"}`, `{"k": "b"}`, `{"k": "a"`, `{"K": "a"}`} {
		logs.Append(laketest.Row{"body": body})
	}
	x, err := index.On(logs.Load(), index.Bloom, "LOWER(json_extract_scalar(Body, '$.k'))")
	must(t, err)
	indexed, err := index.Add(t.Context(), logs.Load(), x)
	must(t, err)
	home := index.Home{Store: storage.Local{}, Root: "file://" + t.TempDir()}
	_, err = index.Builder{Home: home}.Sync(t.Context(), indexed, index.Reconcile)
	must(t, err)
	f.options.Prober = index.NewProber(home, index.ProberOptions{})
	f.planner = plan.New(f.Lake.Lake, f.options)
	for sql, files := range map[string]int{ // the broken text may have any value
		"select * from logs where lower(json_extract_scalar(body, '$.k')) = 'a'":                   2,
		"select * from (select json_extract_scalar(body, '$.k') k from logs) where lower(k) = 'z'": 1,
		"select * from logs where lower(json_extract_scalar(body, '$.K')) = 'a'":                   4,
		"select * from logs where json_extract_scalar(body, '$.k') = 'A'":                          4,
	} {
		if p := f.explain(t, sql); len(p.Files) != files {
			t.Errorf("%s: reads %d files, want %d", sql, len(p.Files), files)
		}
	}
}

func TestViewsArePutInPlace(t *testing.T) {
	f := newFixture(t)
	f.Table("db.other", "k long")
	queries := map[string]string{
		"plain": "select k, v from test.db.t", "nested": "select * from m.s.plain", "short": "select k, v from t",
		"masking": "select k, if(current_user = 'ann', v) v from test.db.t", "mixed": "select t.k, v from test.db.t, test.db.other",
		"endless": "select * from m.s.endless",
	}
	for name := range queries {
		f.options.Views = append(f.options.Views, "m.s."+name)
	}
	queries["unlisted"] = queries["plain"]
	planner := plan.New(f.Lake.Lake, f.options)
	for name := range queries {
		var checks []string
		q := plan.Query{SQL: fmt.Sprintf(`select m.s.%s.v from"m".s.%[1]s where k = 51`, name), Catalog: "test", Schema: "db"}
		q.View = func(_, _, name string) (string, bool) { return queries[name], true }
		p := planner.Rewrite(t.Context(), q, func(c plan.Check) bool {
			checks = append(checks, c.SQL)
			return true
		})
		if want := name == "plain" || name == "nested"; want != (p != nil) {
			t.Errorf("%s: got %+v", name, p)
		} else if want {
			_, err := trinosql.Parse(p.SQL)
			original, _ := trinosql.Original(p.Statement())
			guarded := strings.Contains(p.SQL, `EXISTS (SELECT * FROM "m"."s"."`+name+`")`)
			if err != nil || !guarded || original != q.SQL || len(checks) != 2 || !strings.HasSuffix(checks[0], q.SQL) {
				t.Errorf("%s: %v, after the checks %q", p.SQL, err, checks)
			}
		}
	}
}

func TestExplainLooksIntoKnownViews(t *testing.T) {
	f := newFixture(t)
	f.options.Views = []string{"m.s.v"}
	f.options.KnownViews = knownviews.New(statetest.New(t), f.options.Views)
	f.planner = plan.New(f.Lake.Lake, f.options)
	const sql = "create table x as select v from m.s.v where key = 51"
	if p := f.explain(t, sql); len(p.Scans) > 0 || !strings.Contains(fmt.Sprint(p.Notes), "has not yet read its query") {
		t.Errorf("before the view is known: %+v", p)
	}
	view := trinosql.TableName{Catalog: "m", Schema: "s", Table: "v"}
	must(t, f.options.KnownViews.Remember(t.Context(), view, "select k as key, v from test.db.t"))
	if p := f.explain(t, sql); len(p.Files) != 1 || p.Scans[0].Snapshot == 0 {
		t.Errorf("want one file of a pinned table, got %+v", p)
	}
}

func TestJoinsToSubqueries(t *testing.T) {
	f := newFixture(t)
	f.rollUp(t, rollup.Spec{Name: "daily", By: []string{"g", "day(ts)"}, Measures: []string{"sum(v)"}})
	const top = "(select g h, count(*) n from t group by 1 order by 2 limit 1) top"
	for sql, served := range map[string]bool{
		"select date(ts), sum(v) from t join " + top + " on g = h group by 1":        true,
		"select h, max(n), count(*) from " + top + ", t where g < h group by 1":      true,
		"select sum(n) from t join " + top + " on g = h":                             false, // no measure of the table
		"select count(*) from t join " + top + " on v = n":                           false, // no key
		"select count(*) from t left join " + top + " on g = h":                      false,
		"select count(*) from " + top + " left join t on g = h":                      false,
		"select count(*) from (select g from t join " + top + " on g = h)":           false, // its names may mean others there
		"select count(*) from t, lateral (select count(*) from t u where u.g = t.g)": false,
	} {
		p := f.explain(t, sql)
		if _, err := trinosql.Parse(p.SQL); err != nil || strings.Contains(p.SQL, "_joined_") != served {
			t.Errorf("%s became %s: %v", sql, p.SQL, err)
		} else if served && len(p.Files) > 0 {
			t.Errorf("%s: the subquery still reads the table", sql)
		}
	}
}

func TestCoverage(t *testing.T) {
	f := newFixture(t)
	log, err := querylog.Open(t.Context(), f.Lake.Lake)
	must(t, err)
	sess, err := duck.Open(t.Context(), duck.Options{})
	must(t, err)
	defer sess.Close()
	var entries []querylog.Entry
	scan := querylog.Scan{Table: f.t.Name.String()}
	for i, sql := range []string{lookup, lookup, "select v from t where v = 1", "select v from t where v = 2", "select * from a_view"} {
		entries = append(entries, querylog.Entry{Scans: []querylog.Scan{scan, scan}, Query: querylog.Query{
			QueryID: fmt.Sprint(i), Time: time.Now(), State: querylog.Finished, Rewritten: i == 0,
			SQL: sql, Fingerprint: trinosql.Fingerprint(sql), SessionCatalog: "test", SessionSchema: "db",
		}})
	}
	_, err = log.Append(t.Context(), sess, entries)
	must(t, err)
	c, err := f.planner.Coverage(t.Context(), f.t.Name, time.Now().Add(-time.Hour))
	must(t, err)
	if c.Queries != 5 || c.Rewritten != 1 || len(c.Misses) != 3 || c.Misses[0] != (plan.Miss{Reason: "there is no index on v", Queries: 2}) {
		t.Errorf("got %+v", c)
	}
}
