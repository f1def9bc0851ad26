package derived

import (
	"testing"

	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func TestTryMeasuresAdviceAndLeavesTheTableAlone(t *testing.T) {
	const totals = "SELECT shop, sum(id), max(msg) FROM events GROUP BY shop"
	f := newFixture(t)
	advice := f.advise(1, lookup, totals)
	if len(advice) != 2 {
		t.Fatalf("%d recommendations", len(advice))
	}
	table := f.table.Load()
	files, err := table.Files(t.Context(), table.Head(""))
	f.must(err)
	w := &recommend.Workload{Table: table, Files: files}
	kinds := []recommend.Kind{recommend.Index, recommend.Rollup}
	for _, sql := range []string{"SELECT msg FROM events WHERE id = 500000077", totals} {
		a, err := trinosql.Analyze(sql, trinosql.Options{})
		f.must(err)
		w.Scans = append(w.Scans, recommend.Scan{Scan: querylog.Scan{Filter: a.Scans[0].Filter, Columns: a.Scans[0].Columns},
			SQL: sql, SessionCatalog: "test", SessionSchema: "db", Count: 1, PerDay: 1})
	}
	for _, r := range advice {
		before, after, err := f.providers(1)[0].(provider).Try(t.Context(), f.sess, w, &r)
		f.must(err)
		for i, kind := range kinds {
			if helped := after[i] < before[i]/5; helped != (kind == r.Kind) || !helped && after[i] != before[i] {
				t.Errorf("%s: query %d reads %.0f bytes instead of %.0f", r.Title, i, after[i], before[i])
			}
		}
	}
	if f.table.Load().MetadataLocation != table.MetadataLocation {
		t.Error("the table was changed")
	}
}

func TestDistinctValuesAreCountedFileByFile(t *testing.T) {
	f := newFixture(t)
	table := f.table.Load()
	files, err := table.Files(t.Context(), table.Head(""))
	f.must(err)
	s := newStudy(&recommend.Workload{Table: table, Files: files, Scans: []recommend.Scan{{Scan: querylog.Scan{Columns: []string{"id"}}, PerDay: 1}}})
	const id, a = 2, 3
	f.must(s.countDistinct(t.Context(), f.sess, []int{a, id}))
	if want := 300 / float64(files.Data[0].Count()); s.distinct[id] < nearlyUnique || s.distinct[a] < 0.8*want || s.distinct[a] > 1.2*want {
		t.Errorf("the shares are %v; want about 1 and %.3f", s.distinct, want)
	}
}
