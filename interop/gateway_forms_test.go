//go:build interop

package interop

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
)

// formsLake has the table visits, with rollups and indexes of nested fields and expressions, and views of it.
type formsLake struct {
	*gatewayLake
	compared, untouched int
}

func newFormsLake(t *testing.T) *formsLake {
	g := &formsLake{gatewayLake: &gatewayLake{direct: engines.Trino(t).In(engines.Namespace(t))}}
	address := "127.0.0.1:" + engines.FreePort(t)
	g.through = g.direct
	g.through.URL = "http://" + address
	g.Sastrugi = engines.Daemon(t, engines.Config(t)+fmt.Sprintf("index: {location: %q, refresh_delay: 1h}\n", t.TempDir())+
		g.named("own_tables: iceberg.NS\ncapture: {land_interval: 1s}\n")+
		fmt.Sprintf("gateway: {trino: %q, listen: %q, timeout: 30s, views: [%s]}\n", g.direct.URL, address,
			g.named("memory.NS.facts, memory.NS.nested, memory.NS.masked, memory.NS.changing, memory.NS.secret_view")))
	g.direct.Exec(t,
		"CREATE TABLE visits WITH (partitioning = ARRAY['p']) AS "+formsRows(0, 4),
		"CREATE TABLE shops (shop, name, rate) AS VALUES (0, VARCHAR 'a', 2), (1, 'b', 3), (2, 'b', NULL), (2, 'é', -1), (4, NULL, 5), (NULL, 'n', 1)",
		g.named("CREATE SCHEMA memory.NS"))
	t.Cleanup(func() {
		for _, view := range []string{"facts", "nested", "masked", "changing", "secret_view"} {
			g.direct.Exec(t, g.named("DROP VIEW IF EXISTS memory.NS."+view))
		}
		g.direct.Exec(t, g.named("DROP SCHEMA memory.NS"))
	})
	for _, view := range formsViews {
		g.direct.Exec(t, g.named(view))
	}
	g.CLI(t, "gateway", "enable", g.name("shops"))
	g.CLI(t, "gateway", "enable", g.name("visits"))
	g.CLI(t, "index", g.name("visits"), "--bloom", "k,lower(email),element_at(tags, 'file'),json_extract_scalar(body, '$.sku')", "--text", "lower(email)")
	for name, flags := range formsRollups {
		args := []string{"rollup", "create", g.name("visits"), name}
		for _, flag := range flags {
			args = append(args, strings.Replace(flag, "SHOPS", g.name("shops"), 1))
		}
		g.CLI(t, args...)
	}
	return g
}

func (g *formsLake) named(sql string) string {
	return strings.ReplaceAll(sql, ".NS", "."+g.direct.Schema)
}

func TestGatewayForms(t *testing.T) {
	g := newFormsLake(t)
	t.Run("views", g.testViews)
	t.Run("writes", g.testWrites)
	t.Run("log", g.testLog)
	t.Run("differential", g.testDifferential)
}

func (g *formsLake) testViews(t *testing.T) {
	as := func(user, sql string) (refused bool, rewritten int) {
		t.Helper()
		before := g.count(t, gatewayRewritten)
		refused, err := gatewayDiffer(t.Context(), g.direct.As(user), g.through.As(user), g.named(sql))
		if err != nil {
			t.Error(err)
		}
		return refused, g.count(t, gatewayRewritten) - before
	}
	const onFacts = "SELECT kind, count(*) FROM memory.NS.facts GROUP BY 1"
	if refused, rewritten := as("test", onFacts); refused || rewritten != 1 {
		t.Errorf("a user of both view and table: refused: %v, %d rewritten", refused, rewritten)
	}
	if refused, rewritten := as(engines.DeniedUser, onFacts); refused || rewritten != 0 {
		t.Errorf("a user of the view alone: refused: %v, %d rewritten", refused, rewritten)
	}

	g.direct.Exec(t,
		g.named("CREATE VIEW memory.NS.secret_view AS SELECT g FROM iceberg.NS.visits"),
		g.named("CREATE VIEW memory.NS.masked AS SELECT IF(current_user = 'test', g, '***') g FROM iceberg.NS.visits"),
		g.named("CREATE VIEW memory.NS.changing AS SELECT g FROM iceberg.NS.visits"))
	if refused, rewritten := as(engines.LimitedUser, "SELECT g, count(*) FROM memory.NS.secret_view GROUP BY 1"); !refused || rewritten != 0 {
		t.Errorf("a user of the table alone: refused: %v, %d rewritten", refused, rewritten)
	}
	if refused, rewritten := as(engines.LimitedUser, "SELECT g, count(*) FROM memory.NS.masked GROUP BY 1"); refused || rewritten != 0 {
		t.Errorf("a view that masks by user: refused: %v, %d rewritten", refused, rewritten)
	}

	// The gateway still has the old definition, which has other rows and another type.
	const onChanging = "SELECT g, count(*) FROM memory.NS.changing GROUP BY 1"
	_, before := as("test", onChanging)
	g.direct.Exec(t, g.named("CREATE OR REPLACE VIEW memory.NS.changing AS SELECT length(g) g FROM iceberg.NS.visits WHERE flag"))
	as("test", onChanging)
	_, after := as("test", onChanging)
	if resent := g.count(t, "resubmissions_total"); before != 1 || after != 1 || resent != 1 {
		t.Errorf("rewritten before the change: %d, and after: %d; %d resubmitted", before, after, resent)
	}
}

func (g *formsLake) testWrites(t *testing.T) {
	const daily = "SELECT CAST(tz AS date) day, g, count(*) n, avg(m) mean FROM visits WHERE tz >= TIMESTAMP '2024-03-09 05:30:00' GROUP BY 1, 2"
	before := g.count(t, gatewayRewritten)
	for table, c := range map[string]engines.TrinoClient{"plain": g.direct, "fast": g.through} {
		c.Exec(t, "CREATE TABLE "+table+" AS (\n"+daily+"\n)", "INSERT INTO "+table+" (g, n) SELECT email, id FROM visits WHERE k = 7024")
	}
	plain, fast := g.direct.Query(t, "SELECT * FROM plain"), g.direct.Query(t, "SELECT * FROM fast")
	if n := g.count(t, gatewayRewritten) - before; n != 2 || !slices.Equal(plain.Sorted(), fast.Sorted()) || !slices.Equal(plain.Types, fast.Types) {
		t.Errorf("%d rewritten\n direct: %v %v\ngateway: %v %v", n, plain.Types, plain, fast.Types, fast)
	}

	// A write through a view is served too, but never by a definition that is out of date.
	const fromView = " AS SELECT g, count(*) n FROM memory.NS.changing GROUP BY 1"
	for i, query := range []string{"SELECT g FROM iceberg.NS.visits", "SELECT upper(g) g FROM iceberg.NS.visits"} {
		g.direct.Exec(t, g.named("CREATE OR REPLACE VIEW memory.NS.changing AS "+query))
		before = g.count(t, gatewayRewritten)
		g.through.As("writer").Exec(t, g.named(fmt.Sprint("CREATE TABLE from_view", i, fromView)))
		got, want := g.direct.Query(t, fmt.Sprint("TABLE from_view", i)), g.direct.Query(t, g.named(fromView[len(" AS "):]))
		if n := g.count(t, gatewayRewritten) - before; n != 1-i || !slices.Equal(got.Sorted(), want.Sorted()) {
			t.Errorf("with the view as %s: %d rewritten, and it wrote %v for %v", query, n, got, want)
		}
	}

	// This user may not read the rollup. Trino refuses the write while it analyses it, so it is sent again, once.
	g.CLI(t, "rollup", "create", g.name("shops"), "by_name", "--by", "name", "--into", g.name("secret_partials"))
	before = g.count(t, "resubmissions_total")
	g.through.As(engines.LimitedUser).Exec(t, "INSERT INTO fast (g, n) SELECT 'shops', count(*) FROM shops")
	after := g.count(t, "resubmissions_total")
	if got := g.direct.Query(t, "SELECT n FROM fast WHERE g = 'shops'").String(); got != "6" || after != before+1 {
		t.Errorf("got %q after %d resubmissions", got, after-before)
	}
	if _, err := g.through.Try(t.Context(), "INSERT INTO fast (n) SELECT 1 / (id - 150) FROM visits WHERE k = 7024"); err == nil {
		t.Error("a division by zero succeeded")
	} else if n := g.count(t, "resubmissions_total"); n != after {
		t.Errorf("a write that failed while it ran was sent again: %v", err)
	}
	g.CLI(t, "rollup", "drop", g.name("shops"), "by_name")
}

// testLog checks what the query log makes of Trino's own events for served queries.
func (g *formsLake) testLog(t *testing.T) {
	engines.SendEvents(t, g.URL+"/v1/events")
	want := map[string]string{
		"SELECT id FROM visits WHERE lower(email) = 'bob3@mail.example'":                    "lower(email) = 'bob3@mail.example'",
		"SELECT id FROM visits WHERE element_at(tags, 'file') = 'f1'":                       "element_at(tags, 'file') = 'f1'",
		"SELECT id FROM visits WHERE json_extract_scalar(body, '$.sku') = 'S5'":             "json_extract_scalar(body, '$.sku') = 'S5'",
		g.named("SELECT count(*) FROM memory.NS.facts WHERE country = 'NO' AND kind > 'a'"): "g <> '' AND ctx.geo.country = 'NO' AND g > 'a'",
	}
	for sql := range want {
		g.through.Exec(t, sql)
	}
	engines.Eventually(t, 30*time.Second, func() error {
		rows, err := g.direct.Try(t.Context(), "SELECT sql_text, filter FROM query_log WHERE rewritten AND table_name = '"+g.name("visits")+"'")
		logged := map[any]any{}
		for _, row := range rows.Rows {
			logged[row[0]] = row[1]
		}
		for sql, filter := range want {
			if logged[sql] != filter {
				err = errors.Join(err, fmt.Errorf("%s is logged with the filter %q on visits, want %q", sql, logged[sql], filter))
			}
		}
		return err
	})
}

// testDifferential sends generated queries both ways, in rounds between which the table changes.
func (g *formsLake) testDifferential(t *testing.T) {
	total, seed := gatewaySetting(t, "SASTRUGI_TEST_GATEWAY_QUERIES", 60), gatewaySetting(t, "SASTRUGI_TEST_GATEWAY_SEED", 1)
	limit := time.Duration(gatewaySetting(t, "SASTRUGI_TEST_GATEWAY_SECONDS", 24*3600)) * time.Second
	generator := formsGenerator{rand.New(rand.NewPCG(uint64(seed), 0)), g.direct.Schema, map[string]bool{}, map[string]int{}}
	changes := []func(){
		func() {},
		func() {
			g.direct.Exec(t, "INSERT INTO visits "+formsRows(5, 6), "DELETE FROM visits WHERE id BETWEEN 500 AND 520")
		},
		func() {
			g.direct.Exec(t, "ALTER TABLE visits EXECUTE optimize WHERE p = 1")
			g.CLI(t, "index", g.name("visits"), "--repair")
			for name := range formsRollups {
				g.CLI(t, "rollup", "refresh", g.name("visits"), name)
			}
			g.direct.Exec(t, "DELETE FROM visits WHERE p = 0") // and with it the times before 1970
		},
	}
	resent := g.count(t, "resubmissions_total")
	end := time.Now().Add(limit)
	for round, change := range changes {
		change()
		left := len(changes) - round
		g.compare(t, generator, (total-g.compared)/left, time.Now().Add(time.Until(end)/time.Duration(left)))
		t.Logf("seed %d, round %d: compared %d queries so far; %d more would have passed through", seed, round+1, g.compared, g.untouched)
	}
	for name, choices := range formsGrammar {
		for _, choice := range choices {
			if !generator.served[choice] {
				t.Logf("in no rewritten query: <%s> %s", name, choice)
			}
		}
	}
	// On a busy machine the second look at a view may time out, which is no fault of the rewritten query.
	slow := strings.Count(g.Log(), `anew\ncontext deadline exceeded`)
	if n := g.count(t, "resubmissions_total") - resent - slow; n > 0 {
		t.Errorf("%d rewritten queries failed, so their answers prove nothing", n)
	}
	if g.untouched > 3*g.compared {
		t.Error("most of the queries pass through")
	}
}

// compare runs n queries that the gateway rewrites. It sends Trino the statement that explain gives, so that neither a
// resubmission nor a slow access check can hide a fault. Only the gateway itself looks into views.
func (g *formsLake) compare(t *testing.T, generator formsGenerator, n int, end time.Time) {
	zones := []string{"UTC", "America/New_York", "Europe/Berlin", "Asia/Kathmandu", "America/Havana", ""}
	var group errgroup.Group
	group.SetLimit(6)
	for tries := 8 * n; n > 0 && tries > 0 && time.Now().Before(end); tries-- {
		among := 200
		if g.compared > 100 { // most choices have had their turn
			among = 1
		}
		sql, choices := generator.query(among)
		direct, through, zone := g.direct, g.through, zones[generator.IntN(len(zones))]
		var p plan.Plan
		g.API(t, "POST", "/api/v1/explain", api.ExplainRequest{SQL: sql, Catalog: direct.Catalog, Schema: direct.Schema, TimeZone: zone}, &p)
		if onView := strings.Contains(sql, "memory."); !onView && len(p.Rewrites) == 0 {
			g.untouched++
			for _, choice := range choices {
				generator.failed[choice]++
			}
			continue
		} else if !onView {
			through = direct
		}
		direct.Header = map[string]string{"X-Trino-Session": frugalSession}
		if zone != "" {
			direct.Header["X-Trino-Time-Zone"] = zone
		}
		through.Header = direct.Header
		n--
		g.compared++
		for _, choice := range choices {
			generator.served[choice] = true
		}
		group.Go(func() error {
			refused, err := statementsDiffer(t.Context(), direct, through, sql, p.SQL)
			if err != nil && readsClock.MatchString(sql) { // a row may have left the window between the two runs
				refused, err = statementsDiffer(t.Context(), direct, through, sql, p.SQL)
			}
			if err != nil {
				t.Error(err)
			} else if refused {
				_, err := direct.Try(t.Context(), sql)
				t.Errorf("the generator is at fault: %v", err)
			}
			return nil
		})
	}
	_ = group.Wait() // failures are reported as they happen
}

// frugalSession spares Trino work that does not pay for so few rows.
const frugalSession = "task_concurrency=1,distributed_sort=false,enable_dynamic_filtering=false," +
	"join_reordering_strategy=NONE,enable_stats_calculator=false,iceberg.statistics_enabled=false"

var readsClock = regexp.MustCompile(`now\(\)|current_|localtimestamp`)
