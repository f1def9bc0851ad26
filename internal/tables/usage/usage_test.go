package usage

import (
	"slices"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAPreparedPageIsServedUntilTheSettingsChange(t *testing.T) {
	l, ctx := laketest.New(t), t.Context()
	l.SetOwn("test", "own")
	s := New(Options{Lake: l.Lake, State: statetest.New(t), Duck: duck.Options{TempDir: t.TempDir()}})
	sess, err := duck.Open(ctx, s.Duck)
	check(t, err)
	defer sess.Close()
	log, err := querylog.Open(ctx, l.Lake)
	check(t, err)
	add := func(id string) {
		_, err := log.Append(ctx, sess, []querylog.Entry{{Query: querylog.Query{QueryID: id, Time: time.Now(), User: "ann"}}})
		check(t, err)
	}
	expect := func(sel Selection, want int64) {
		t.Helper()
		sum, err := s.PreparedSummary(ctx, sel)
		if err != nil || sum.Total.Queries != want {
			t.Fatalf("%d queries, want %d: %v", sum.Total.Queries, want, err)
		}
	}
	whole := Selection{Period: month}
	check(t, s.Prepare(ctx)) // of a small log, which is always read afresh
	add("a")
	expect(whole, 1)
	check(t, s.summaryPage(month).prepare(ctx))
	add("b")
	expect(whole, 1)
	expect(Selection{Period: month, User: "ann"}, 2)
	check(t, s.prepareBroad(ctx, 1))
	add("c")
	expect(Selection{Period: month, User: "ann"}, 2)
	check(t, s.prepareBroad(ctx, 2)) // she is no longer among the largest
	expect(Selection{Period: month, User: "ann"}, 3)
	s.Teams = []config.Team{{Name: "all", Users: []string{"*"}}}
	expect(whole, 3)
}

func TestRecalledShapesGiveTheSamePage(t *testing.T) {
	l, ctx := laketest.New(t), t.Context()
	l.SetOwn("test", "own")
	l.Table("db.t", "id long, day date", laketest.PartitionBy("day"))
	s := New(Options{Lake: l.Lake, State: statetest.New(t), Duck: duck.Options{TempDir: t.TempDir()}})
	sess, err := duck.Open(ctx, s.Duck)
	check(t, err)
	defer sess.Close()
	log, err := querylog.Open(ctx, l.Lake)
	check(t, err)
	add := func(id, user, shape string) {
		query := querylog.Query{QueryID: id, Time: time.Now(), User: user, Fingerprint: shape, SQL: "SELECT " + id + " FROM test.db.t"}
		_, err := log.Append(ctx, sess, []querylog.Entry{{Query: query, Scans: []querylog.Scan{{Table: "test.db.t"}}}})
		check(t, err)
	}
	add("1", "ann", "old")
	add("2", "bo", "old")
	check(t, s.summaryPage(month).prepare(ctx))
	check(t, s.recall(ctx))
	add("3", "ann", "new")
	sum, err := s.PreparedSummary(ctx, Selection{Period: month, User: "ann"})
	check(t, err)
	shapes := sum.By["shape"]
	if len(shapes) != 2 || shapes[0].SQL != "SELECT 3 FROM test.db.t" || shapes[1].SQL != "SELECT 2 FROM test.db.t" || shapes[1].Table != "test.db.t" {
		t.Errorf("got %+v", shapes)
	}
	if sum.Total.Queries != 2 || len(sum.Cures) != 2 || !slices.Equal(sum.Cures[1].Users, []string{"ann"}) {
		t.Errorf("got %+v", sum)
	}
}

func TestUpkeepCountsWhatWritersAddAfterTheFirstLoad(t *testing.T) {
	table := laketest.New(t).Table("db.t", "id long")
	table.AppendN(1000, func(i int) laketest.Row { return laketest.Row{"id": i} })
	files := table.WriteFiles(laketest.Row{"id": 1})
	table.AppendFiles(files...)
	size := float64(files[0].FileSizeBytes())
	for days, want := range map[int]float64{0: 30 * size, 10: 3 * size, 31: 0} {
		if got := addedPerMonth(table.Load(), time.Now().AddDate(0, 0, days)); got < 0.99*want || got > 1.01*want {
			t.Errorf("after %d days: %v, want %v", days, got, want)
		}
	}
}

func TestMoney(t *testing.T) {
	for amount, want := range map[float64]string{0: "0.00 USD", 12345.678: "12,345.68 USD", 0.00042: "0.00042 USD", -3: "-3.00 USD"} {
		if got := Money(&amount, "USD"); got != want {
			t.Errorf("%v gives %q, want %q", amount, got, want)
		}
	}
}
