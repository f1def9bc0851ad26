package derived

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/rollup"
)

type fixture struct {
	t       *testing.T
	table   *laketest.Table
	sess    *duck.Session
	indexes *index.Service
	rollups *rollup.Service
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// newFixture makes a table of six files, whose bounds overlap on every column but seq.
func newFixture(t *testing.T) *fixture {
	l := laketest.New(t)
	f := &fixture{t: t, table: l.Table("db.events", "seq long, id long, a int, b int, msg string, ts timestamp, shop long, n long")}
	l.Table("db.shops", "id long, city string").Append(laketest.Row{"id": 1, "city": "Oslo"})
	var err error
	f.sess, err = duck.Open(t.Context(), duck.Options{})
	f.must(err)
	t.Cleanup(func() { f.sess.Close() })
	tb := f.table.Load()
	files, err := rows.Write(t.Context(), f.sess, tb, `SELECT i AS seq, hash(i) % 1000000000 AS id, hash(i, 1) % 300 AS a, hash(i, 2) % 300 AS b,
		'request ' || md5(i::VARCHAR)[:7] || ' served' AS msg, TIMESTAMP '2024-03-01' + to_seconds(i * 3) AS ts, i % 3 AS shop, i % 17 AS n
		FROM range(6 * 4096) r(i)`, rows.WriteOptions{FileSize: 1, RowGroupSize: 4096, RowBytes: 1})
	f.must(err)
	f.table.AppendFiles(files...)

	db := statetest.New(t)
	q := queue.New(db, queue.Options{})
	f.indexes = &index.Service{Lake: l.Lake, Queue: q, Builder: index.Builder{Home: index.Home{Store: storage.Local{}, Root: t.TempDir()}}}
	f.rollups = &rollup.Service{Refresher: rollup.Refresher{Lake: l.Lake}, State: db, Queue: q}
	f.rollups.DropTable = func(ctx context.Context, t *lake.Table) error { return l.Raw(t.Name.Catalog).Drop(ctx, t.Name) }
	q.Handle(index.JobKind, f.indexes.Handle)
	q.Handle(rollup.JobKind, f.rollups.Handle)
	return f
}

func (f *fixture) lookup(name trinosql.TableName) *iceberg.Schema {
	if name.Table != "events" {
		return nil
	}
	return f.table.Load().Metadata.CurrentSchema()
}

func (f *fixture) providers(budget float64) []recommend.Provider {
	return Providers(f.indexes, f.rollups, rollup.NewReader(f.indexes.Lake, rollup.ReaderOptions{}), budget)
}

// advise logs each query once a day for twenty days, with the day's number for #.
func (f *fixture) advise(budget float64, queries ...string) (advice []recommend.Recommendation) {
	f.t.Helper()
	tb := f.table.Load()
	files, err := tb.Files(f.t.Context(), tb.Head(""))
	f.must(err)
	w := &recommend.Workload{Table: tb, Files: files}
	for day := range 20 {
		for _, query := range queries {
			sql := strings.ReplaceAll(query, "#", fmt.Sprint(day+10))
			a, err := trinosql.Analyze(sql, trinosql.Options{Lookup: f.lookup})
			f.must(err)
			w.Scans = append(w.Scans, recommend.Scan{
				Scan: querylog.Scan{Filter: a.Scans[0].FullFilter, Columns: a.Scans[0].Columns}, Time: time.Date(2024, 4, day, 0, 0, 0, 0, time.UTC),
				Fingerprint: query, SQL: sql, SessionCatalog: "test", SessionSchema: "db", Count: 1, PerDay: 1,
			})
		}
	}
	for _, p := range f.providers(budget) {
		some, err := p.Propose(f.t.Context(), f.sess, w)
		f.must(err)
		advice = append(advice, some...)
	}
	return advice
}

func (f *fixture) check(advice []recommend.Recommendation, want ...string) {
	f.t.Helper()
	var got []string
	for _, r := range advice {
		got = append(got, r.Title)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		f.t.Fatalf("advice:\n got %q\nwant %q", got, want)
	}
}

// decide applies or reverts advice in a job, as an approval does.
func (f *fixture) decide(advice []recommend.Recommendation, step func(recommend.Provider, context.Context, *queue.Job, *lake.Table, *recommend.Recommendation) error) {
	f.t.Helper()
	q, kind := f.indexes.Queue, fmt.Sprint("decide ", time.Now().UnixNano())
	q.Handle(kind, func(ctx context.Context, job *queue.Job) (any, error) {
		for _, r := range advice {
			if err := step(f.providers(1)[0], ctx, job, f.table.Load(), &r); err != nil {
				return nil, queue.Permanent(err)
			}
		}
		return nil, nil
	})
	job, err := q.Enqueue(f.t.Context(), queue.Spec{Kind: kind})
	f.must(err)
	job, err = q.RunJob(f.t.Context(), job.ID)
	f.must(err)
	f.must(job.Err())
}

const (
	lookup      = "SELECT msg FROM events WHERE id = 5000000#"
	search      = "SELECT msg FROM events WHERE msg LIKE '%timeout #%'"
	conjunction = "SELECT msg FROM events WHERE a = # AND b = 1#"
	daily       = "SELECT date_trunc('day', ts), sum(n), count(*) FROM events WHERE ts >= TIMESTAMP '2024-01-# 00:00:00' GROUP BY 1"
	byShop      = "SELECT shop, max(id) FROM events GROUP BY shop ORDER BY 2"
	byCity      = "SELECT s.city, avg(e.id) FROM events e JOIN shops s ON e.shop = s.id GROUP BY s.city"
)

// The advisor must promise nothing for a statement that the gateway passes through, and must see through spellings.
func TestAdviceFollowsTheGateway(t *testing.T) {
	f := newFixture(t)
	f.check(f.advise(2,
		"SELECT shop, sum(n) FROM events, some_view GROUP BY 1", "SELECT shop, sum(n), (SELECT 1 FROM some_view) FROM events GROUP BY 1",
		`SELECT "$path", msg FROM events WHERE id = 5000000#`, "DELETE FROM events WHERE id = 5000000#",
		"INSERT INTO events (shop, n) SELECT shop, sum(n) FROM events GROUP BY 1", "SELECT shop, my_sum(n) FROM events GROUP BY 1",
		"SELECT msg FROM events TABLESAMPLE SYSTEM (50) WHERE id = 5000000#"))
	f.check(f.advise(2,
		"WITH e AS (SELECT *, n * seq AS x FROM db.events) SELECT shop, sum(x) FILTER (WHERE shop > 0) FROM e GROUP BY 1",
		"SELECT date_trunc('day', CAST(db.events.ts AS timestamp)), sum(CASE WHEN shop = 1 THEN 1 ELSE 0 END) FROM db.events GROUP BY 1",
		"SELECT id FROM events WHERE lower(msg) = 'request #'"),
		"Add a bloom index on lower(msg)", "Add a rollup of totals by ts_day, shop")
}

func TestAdviceOnLoggedExpressions(t *testing.T) {
	f := newFixture(t)
	f.check(f.advise(2, "SELECT id FROM events WHERE lower(msg) LIKE '%served%' AND seq > #"))
	f.check(f.advise(2, "SELECT id FROM events WHERE lower(msg) = 'request #'"), "Add a bloom index on lower(msg)")
}

func TestAdvice(t *testing.T) {
	f := newFixture(t)
	// Bounds serve the first already, every file matches the second, and no rollup answers the others well.
	useless := []string{"SELECT msg FROM events WHERE seq = #", "SELECT msg FROM events WHERE n = 3 AND msg LIKE '%served%'",
		"SELECT msg, id, count(*) FROM events GROUP BY 1, 2", "SELECT approx_percentile(id, 0.5) FROM events"}
	f.check(f.advise(2, useless...))

	all := []string{lookup, search, conjunction, daily, byShop, byCity}
	advice := f.advise(2, all...)
	f.check(advice, "Add a bitmap index on a and b", "Add a bloom index on id", "Add a rollup of totals by shops_city, joined to shops",
		"Add a rollup of totals by ts_day, shop", "Add a text index on msg")
	var total float64
	predicted := map[string]int64{}
	for _, r := range advice {
		var action Action
		f.must(json.Unmarshal(r.Action, &action))
		for _, x := range action.Indexes {
			predicted[x.String()] = action.StorageBytes / int64(len(action.Indexes))
		}
		if total += r.PredictedScanReduction; r.Evidence.Shapes[0].Reduction < 0.7 || r.PredictedLow > r.PredictedHigh {
			t.Errorf("%s: %+v", r.Title, r)
		}
	}
	if total < 0.8 || total > 1 {
		t.Errorf("together they save %v of the bytes", total)
	}
	f.check(f.advise(0.05, lookup, search, conjunction, daily), "Add a rollup of totals by ts_day")

	f.decide(advice, recommend.Provider.Apply)
	built, err := f.indexes.Builder.Home.Status(t.Context(), f.table.Load())
	f.must(err)
	for _, s := range built {
		if ratio := float64(s.Bytes) / float64(predicted[s.String()]); len(built) != 4 || ratio < 0.9 || ratio > 1.1 {
			t.Errorf("%s takes %v times the predicted storage", s, ratio)
		}
	}
	f.check(f.advise(2, all...))

	drops := f.advise(2, lookup, conjunction, daily)
	f.check(drops, "Drop the rollup of totals by shops_city, joined to shops", "Drop the text index on msg")
	f.check(f.advise(2, byCity, conjunction, daily), "Drop the bloom index on id", "Drop the text index on msg")
	f.decide(drops, recommend.Provider.Apply)
	f.decide(advice, recommend.Provider.Revert)
	if left, _ := rollup.Defined(f.table.Load()); left != nil || index.Defined(f.table.Load()) != nil {
		t.Errorf("left after the revert: %v", f.table.Load().Metadata.Properties())
	}
}
