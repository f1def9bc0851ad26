package capture

import (
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/capture/internal/event"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

func TestExpressionsAndKnownViewsAreLogged(t *testing.T) {
	f := setUp(t, Options{})
	f.tables.Table("db.open", "id long, body string")
	f.tables.Table("db.secret", "id long, body string", laketest.Property(LiteralsProperty, "false"))
	f.opts.KnownViews = knownviews.New(f.db, []string{"m.s.lower", "m.s.upper"})
	for name, query := range map[string]string{
		"lower":    "SELECT id, json_extract_scalar(body, '$.sku') sku FROM iceberg.db.secret",
		"upper":    "SELECT * FROM m.s.lower WHERE id > 7",
		"unlisted": "SELECT * FROM iceberg.db.open",
	} {
		check(t, f.opts.KnownViews.Remember(t.Context(), trinosql.TableName{Catalog: "m", Schema: "s", Table: name}, query))
	}
	want := map[string]string{
		"SELECT id FROM iceberg.db.open WHERE lower(body) = 'a' OR id = 1": "test.db.open: lower(body) = 'a' OR id = 1",
		`SELECT id FROM m.s.upper WHERE sku = 'S1'`:                        "test.db.secret: id > ? AND json_extract_scalar(body, ?) = ?",
		"SELECT id FROM m.s.unlisted WHERE id = 1":                         "m.s.unlisted: id = 1",
	}
	for sql := range want {
		var sent event.Event
		sent.Metadata.Query, sent.Metadata.QueryState = sql, "FINISHED"
		e, err := f.analyse(t.Context(), &sent, time.Now())
		check(t, err)
		if s := e.entry.Scans[0]; s.Table+": "+s.Filter.String() != want[sql] {
			t.Errorf("%s is logged as %s: %s", sql, s.Table, s.Filter)
		}
	}
}
