package plan_test

import (
	"os"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/rollup"
)

// newToolsPlanner has the tables of TestBenchGatewayTools in small, with a file for each day of the recording.
func newToolsPlanner(t *testing.T) *plan.Planner {
	ctx, l, optIn := t.Context(), laketest.New(t), laketest.Property(plan.Property, "all")
	l.Add(laketest.CatalogName, l.Raw(laketest.CatalogName), "iceberg")
	l.Table("db.tenants", "id int, plan string", optIn).Append(laketest.Row{"id": 1, "plan": "pro"})
	nested := func(_ testing.TB, d *lake.Definition) {
		text := iceberg.PrimitiveTypes.String
		country := iceberg.NestedField{ID: 12, Name: "country", Type: text}
		d.Schema = iceberg.NewSchema(0, append(d.Schema.Fields(),
			iceberg.NestedField{ID: 10, Name: "context", Type: &iceberg.StructType{FieldList: []iceberg.NestedField{country}}},
			iceberg.NestedField{ID: 11, Name: "tags", Type: &iceberg.MapType{KeyID: 13, KeyType: text, ValueID: 14, ValueType: text}})...)
	}
	events := l.Table("db.events", "ts timestamptz, kind string, tenant_id int, user_id long, email string, payload string, "+
		"quantity int, revenue decimal(12,2), latency_ms int", nested, laketest.PartitionBy("day(ts)"), optIn).Load()
	sess, err := duck.Open(ctx, duck.Options{})
	must(t, err)
	defer sess.Close()
	files, err := rows.Write(ctx, sess, events, `SELECT TIMESTAMPTZ '2026-12-18 06:00:00+00' + to_hours(i // 200 * 24 + i % 12) AS ts,
		['click', 'purchase', 'view', NULL][i % 4 + 1] AS kind, 1 AS tenant_id, i AS user_id, 'e' AS email, '{}' AS payload,
		1 AS quantity, 1 AS revenue, 1 AS latency_ms, {'country': 'NO'} AS context, MAP {'request': 'r'} AS tags
		FROM range(2400) r(i)`, rows.WriteOptions{})
	must(t, err)
	events, err = events.Commit(ctx, lake.Change{Add: files})
	must(t, err)
	for _, expression := range []string{"lower(email)", "element_at(tags, 'request')", "json_extract_scalar(payload, '$.order')"} {
		x, err := index.On(events, index.Bloom, expression)
		must(t, err)
		events, err = index.Add(ctx, events, x)
		must(t, err)
	}
	home := index.Home{Store: storage.Local{}, Root: t.TempDir()}
	_, err = index.Builder{Home: home}.Sync(ctx, events, index.Reconcile)
	must(t, err)
	measures := []string{"sum(revenue)", "sum(quantity * revenue)", "avg(latency_ms)", "max(latency_ms)"}
	for _, spec := range []rollup.Spec{
		{Name: "plain", By: []string{"hour(ts)", "kind", "context.country"}, Measures: measures},
		{Name: "joined", By: []string{"hour(ts)", "kind", "plan"}, Measures: measures, LeftJoins: []string{"test.db.tenants ON tenant_id = id"}},
	} {
		d, err := rollup.Define(ctx, l.Lake, events, spec)
		must(t, err)
		events, err = rollup.Refresher{Lake: l.Lake}.Create(ctx, events, d)
		must(t, err)
		_, err = rollup.Refresher{Lake: l.Lake}.Refresh(ctx, events, d)
		must(t, err)
	}
	return plan.New(l.Lake, plan.Options{
		Prober: index.NewProber(home, index.ProberOptions{}), Rollups: rollup.NewReader(l.Lake, rollup.ReaderOptions{}),
		Views: []string{"memory.db.stg_events"},
	})
}

func TestSQLOfRealTools(t *testing.T) {
	planner := newToolsPlanner(t)
	recorded, err := os.ReadFile("testdata/tools.sql")
	must(t, err)
	for _, entry := range strings.Split(string(recorded), "\n-- want: ")[1:] {
		want, sql, _ := strings.Cut(entry, "\n")
		p, err := planner.Explain(t.Context(), plan.Query{SQL: sql, Catalog: "iceberg", Schema: "db", View: func(_, _, _ string) (string, bool) {
			return "SELECT CAST(ts AS date) event_date, kind event_kind, revenue FROM iceberg.db.events", true
		}})
		must(t, err)
		got := "nothing"
		if len(p.Rewrites) > 0 {
			got = string(p.Rewrites[0])
		}
		if got != want {
			t.Errorf("served by %s, want %s: %s\n%+v", got, want, sql, p.Scans)
		}
	}
}
