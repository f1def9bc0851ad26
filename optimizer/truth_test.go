package optimizer

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

func TestOutcomes(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.table("t")
	f.load(tb, 2, 2, "a")
	for _, want := range []string{"done", "nothing_to_do"} {
		if _, r := f.optimize(Request{Table: tb.Name}); r.Outcome != want {
			t.Errorf("result %+v, want %s", r, want)
		}
	}
	for want, r := range map[string]Result{"partly_done": {Commits: 1, FilesRemoved: 2}, "gave_way": {Commits: 1, ManifestsMerged: true}} {
		if got := r.concluded(true).Outcome; got != want {
			t.Errorf("%+v with a group undone is %s, want %s", r, got, want)
		}
	}
}

// Each text is 4 kB of noise, repeated by ten neighbouring rows. A sort by x scatters them.
func TestASortThatInflatesTheTableIsForeseenAndStopped(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.lake.Table("db.t", "x long, body string")
	files, err := rows.Write(t.Context(), sharedSession, tb.Load(), `SELECT i * 7919 % 12007 AS x, body FROM range(12000) t(i)
		JOIN (SELECT n, string_agg(md5(n || '/' || k), '') AS body FROM range(1200) a(n), range(125) b(k) GROUP BY n) ON n = i // 10 ORDER BY i`,
		rows.WriteOptions{})
	f.must(err)
	tb.AppendFiles(files...)
	request := Request{Table: tb.Name, Layout: f.parseLayout("linear(x)"), Once: true}
	plan, err := f.Preview(t.Context(), request)
	f.must(err)

	f.wantError(f.finish(f.Submit(t.Context(), request, "test")).Err(), "--allow-growth")
	if now := f.files(tb).Data; len(now) != 1 || now[0].FilePath() != files[0].FilePath() {
		t.Fatal("the group was committed")
	}
	request.AllowGrowth = true
	_, r := f.optimize(request)
	e := plan.Estimate
	if !e.Grows || e.ExtraStorageBytes < r.BytesWritten/2 || e.ExtraStorageBytes > 2*r.BytesWritten || e.ScratchBytes < r.BytesWritten/2 {
		t.Errorf("the estimate was %+v, and %d bytes became %d", e, r.BytesRead, r.BytesWritten)
	}
	t.Logf("the estimate was %+v, and %d bytes became %d", e, r.BytesRead, r.BytesWritten)
}

func TestScratchIsForeseenByTheWayOfWriting(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.lake.Table("db.t", "x long, body string")
	for first := 0; first < 1_200_000; first += 300_000 {
		query := fmt.Sprintf("SELECT i * 7919 %% 12007 AS x, md5(i::VARCHAR) AS body FROM range(%d, %d) t(i)", first, first+300_000)
		files, err := rows.Write(t.Context(), sharedSession, tb.Load(), query, rows.WriteOptions{})
		f.must(err)
		tb.AppendFiles(files...)
	}
	scratch := func(r Request) float64 {
		r.Table = tb.Name
		plan, err := f.Preview(t.Context(), r)
		f.must(err)
		return float64(plan.Estimate.ScratchBytes) / float64(plan.Bytes)
	}
	if got := scratch(Request{}); got != 0 {
		t.Errorf("a merge that keeps its pages needs %.2f times its input, want none", got)
	}
	if got := scratch(Request{Layout: f.parseLayout("linear(x)")}); got <= 0 || got > 0.5 {
		t.Errorf("a sort in memory needs %.2f times its input, want only room for its order", got)
	}
	if got := scratch(Request{Layout: f.parseLayout("linear(x)"), Memory: 64 << 20}); got < 2 {
		t.Errorf("a sort in two rounds needs %.2f times its input, want room for both", got)
	}
	tb.AddColumn("note string")
	if got := scratch(Request{}); got != 1 {
		t.Errorf("a merge of whole rows needs %.2f times its input, want 1", got)
	}
}

func TestManyManifestsAreMergedInSeveralCommits(t *testing.T) {
	const manifests, each = 30, icebergavro.MaxMerged / 20
	f := newFixture(t, config.Optimizer{})
	tb := f.lake.Table("db.t", "x long")
	for m := range manifests {
		var change lake.Change
		for i := range each { // of a good size, so that none is read
			b, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, fmt.Sprint("/", m, "/", i),
				iceberg.ParquetFile, nil, nil, nil, 1, 512<<20)
			f.must(err)
			change.Add = append(change.Add, b.Build())
		}
		_, err := tb.Load().Commit(t.Context(), change)
		f.must(err)
	}
	_, r := f.optimize(Request{Table: tb.Name})
	d, err := f.Inspect(t.Context(), tb.Name)
	f.must(err)
	if r.Commits != 2 || !r.ManifestsMerged || d.Manifests != 2 || d.DataFiles != manifests*each {
		t.Errorf("%+v left %d files in %d manifests, want two commits and two manifests", r, d.DataFiles, d.Manifests)
	}
}

func TestWhereReadsOnlyMatchingManifests(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.table("t")
	for _, part := range []string{"a", "b", "c"} {
		f.load(tb, 2, 2, part)
	}
	var others []string
	for _, file := range f.files(tb).Data {
		if tb.Load().PartitionPath(file) != "part=b" {
			others = append(others, file.Manifest)
		}
	}
	before := tb.Rows()
	f.lake.Faults.Before(func(c laketest.Call) error {
		if slices.Contains(others, c.Target) {
			t.Errorf("%s of %s, which lists another partition", c.Op, c.Target)
		}
		return nil
	})
	request := Request{Table: tb.Name, Where: f.parseWhere("part = 'b' AND x >= 0")}
	_, err := f.Preview(t.Context(), request)
	f.must(err)
	f.optimize(request)
	f.lake.Faults.Before(nil)
	f.wantFiles(tb, "a:2 b:1 c:2")
	tb.CheckRows(before)
}

func TestWhereKeepsEveryDeleteThatApplies(t *testing.T) {
	for i, where := range []string{"part = 'b'", "part > 'a'", "part = 'b' OR id = 1"} {
		t.Run(where, func(t *testing.T) {
			f := newFixture(t, config.Optimizer{})
			tb := f.lake.Table(fmt.Sprint("db.t", i), "id long, part string, x long")
			f.load(tb, 1, 2, "a", "b")
			tb.DeleteEqual(laketest.Row{"id": 2}) // it applies to every partition
			tb.AddPartitionField("part")
			f.load(tb, 2, 2, "a", "b")
			tb.DeleteWhere(idIs(5, 6))
			before := tb.Rows()
			if _, r := f.optimize(Request{Table: tb.Name, Where: f.parseWhere(where)}); r.FilesRemoved == 0 {
				t.Errorf("nothing was rewritten: %s", strings.Join(r.GaveWay, "; "))
			}
			tb.CheckRows(before)
		})
	}
}

func TestAMergeFetchesEachManifestOnce(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.table("t")
	f.load(tb, 3, 2, "a", "b")
	tb.DeleteWhere(idIs(1))
	opens := map[string]int{}
	for _, file := range slices.Concat(f.files(tb).Data, f.files(tb).Deletes) {
		opens[file.Manifest] = 0
	}
	f.lake.Faults.Calls()
	_, err := f.Preview(t.Context(), Request{Table: tb.Name})
	f.must(err)
	f.optimize(Request{Table: tb.Name})
	for _, call := range f.lake.Faults.Calls() {
		if _, old := opens[call.Target]; old {
			opens[call.Target]++
		}
	}
	for path, n := range opens {
		if n != 1 {
			t.Errorf("%s was fetched %d times", path, n)
		}
	}
	f.wantFiles(tb, "a:1 b:1")
}

func TestTheListOfTablesFollowsAJobWithoutTheMonitor(t *testing.T) {
	f := newFixture(t, config.Optimizer{})
	tb := f.lake.Table("db.t", "id long")
	for i := range 3 {
		tb.Append(laketest.Row{"id": i})
	}
	f.look(tb)
	f.optimize(Request{Table: tb.Name})
	f.look()
	if page, err := f.Tables(t.Context(), TableQuery{}); err != nil || page.Tables[0].DataFiles != 1 {
		t.Errorf("got %+v, %v", page, err)
	}
}
