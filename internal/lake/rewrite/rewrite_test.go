package rewrite_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/duck"
	. "github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/lake/rowsum"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

type row = laketest.Row

// shared spares most tests the start of a DuckDB.
var shared Executor

func TestMain(m *testing.M) {
	var err error
	if shared.Session, err = duck.Open(context.Background(), duck.Options{}); err != nil {
		panic(err)
	}
	defer shared.Session.Close()
	m.Run()
}

type fixture struct {
	*laketest.Table
	t      *testing.T
	lake   *laketest.Lake
	faults *laketest.Faults
}

func newFixture(t *testing.T, columns string, options ...laketest.Option) *fixture {
	l := laketest.New(t)
	return &fixture{Table: l.Table("db.t", columns, options...), t: t, lake: l, faults: l.Faults}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// pin returns the table and its files as a planner sees them.
func (f *fixture) pin() (*lake.Table, *lake.Files) {
	f.t.Helper()
	t := f.Load()
	files, err := t.Files(f.t.Context(), t.Head(""))
	f.must(err)
	slices.SortStableFunc(files.Data, func(a, b lake.File) int { return int(a.Sequence - b.Sequence) })
	return t, files
}

// try runs a group, over all the table's files unless it names some.
func (f *fixture) try(g Group) (Result, error) {
	f.t.Helper()
	t, files := f.pin()
	if g.Data == nil {
		g.Data = files.Data
	}
	return shared.Run(f.t.Context(), t, files, g)
}

// run is try for a group that must succeed and change no row.
func (f *fixture) run(g Group) Result {
	f.t.Helper()
	want := f.Rows()
	r, err := f.try(g)
	f.must(err)
	f.CheckRows(want)
	return r
}

func (f *fixture) appendIDs(ids ...int) {
	f.t.Helper()
	f.AppendN(len(ids), func(i int) row { return row{"id": ids[i]} })
}

func (f *fixture) deleteIDs(ids ...int64) {
	f.t.Helper()
	f.DeleteWhere(func(r row) bool { return slices.Contains(ids, r["id"].(int64)) })
}

func (f *fixture) checkIDs(want ...int64) {
	f.t.Helper()
	if got := f.Ints("id"); !slices.Equal(got, want) {
		f.t.Errorf("ids = %v, want %v", got, want)
	}
}

func (f *fixture) checkFiles(data, deletes int) *lake.Files {
	f.t.Helper()
	_, files := f.pin()
	if len(files.Data) != data || len(files.Deletes) != deletes {
		f.t.Fatalf("the table has %d data and %d delete files, want %d and %d", len(files.Data), len(files.Deletes), data, deletes)
	}
	return files
}

// stored counts the files on disk whose names start with a tag.
func (f *fixture) stored(tag string) (n int) {
	f.t.Helper()
	for info, err := range (storage.Local{}).List(f.t.Context(), f.Load().DataDir()) {
		f.must(err)
		if strings.HasPrefix(storage.Base(info.Path), tag+"-") {
			n++
		}
	}
	return n
}

// appendSQL commits the rows of a query as one file.
func (f *fixture) appendSQL(query string) {
	f.t.Helper()
	t := f.Load()
	files, err := rows.Write(f.t.Context(), shared.Session, t, query, rows.WriteOptions{})
	f.must(err)
	_, err = t.Commit(f.t.Context(), lake.Change{Add: files})
	f.must(err)
}

// query returns one value, computed from the table's rows r with their paths, positions and lineage.
func (f *fixture) query(selectFromR string) (value string) {
	f.t.Helper()
	t, files := f.pin()
	sess := shared.Session
	rel, err := rows.Read(f.t.Context(), sess, t, files, files.Data, rows.ReadOptions{WithPath: true, WithPosition: true, WithLineage: true})
	f.must(err)
	defer rel.Close()
	f.must(sess.QueryRow(f.t.Context(), "WITH r AS ("+rel.SQL+") SELECT CAST(("+selectFromR+") AS VARCHAR)").Scan(&value))
	return value
}

func (f *fixture) parse(text string) *layout.Layout {
	f.t.Helper()
	l, err := layout.Parse(text)
	f.must(err)
	return &l
}

func TestMergeFoldsDeletesAndReportsProgress(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(5, 1, 2)
	f.appendIDs(4, 3)
	f.deleteIDs(1)
	f.DeleteEqual(row{"id": 4})
	var phases []string
	var last Progress
	e := Executor{Progress: func(p Progress) { phases, last = append(phases, p.Phase), p }}
	tbl, files := f.pin()
	r, err := e.Run(t.Context(), tbl, files, Group{Data: files.Data, Tag: "m", Summary: map[string]string{"job": "7"}})
	f.must(err)
	f.checkIDs(2, 3, 5)
	f.checkFiles(1, 0)
	if r.Rows != 3 || r.FilesRemoved != 2 || r.FilesAdded != 1 || r.DeletesRemoved != 2 || f.stored("m") != 1 || lake.SummaryOf(r.Table.Head(""), "job") != "7" {
		t.Errorf("result %+v", r)
	}
	if got := slices.Compact(phases); !slices.Equal(got, []string{Rewriting, Verifying, Committing}) || last.Done != 5 || last.Total != 5 {
		t.Errorf("phases %v, ending with %+v", got, last)
	}
}

func TestMergeKeepsTheOrderOfArrival(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(5, 1, 2)
	f.appendIDs(4, 3)
	f.deleteIDs(1)
	f.run(Group{})
	if got := f.query("SELECT list(id ORDER BY _pos) FROM r"); got != "[5, 2, 4, 3]" {
		t.Errorf("order %s", got)
	}
}

func TestRowLineageIsKept(t *testing.T) {
	f := newFixture(t, "id int", laketest.Version(3))
	f.appendIDs(3, 2)
	f.appendIDs(1, 0)
	f.deleteIDs(2)
	const lineage = "SELECT list([id, _row_id, _last_updated_sequence_number] ORDER BY id) FROM r WHERE id < 9"
	for range 2 {
		f.run(Group{Layout: f.parse("linear(id)")})
		if got := f.query(lineage); got != "[[0, 3, 2], [1, 2, 2], [3, 0, 1]]" {
			t.Errorf("lineage %s", got)
		}
		f.checkFiles(1, 0)
		f.appendIDs(9)
	}
}

// Files with rows from before the upgrade, with stored lineage and with none go into one file, without whole rows.
func TestRowLineageIsKeptInMovedColumns(t *testing.T) {
	f := newFixture(t, "id long, noise string, tags map<string,long>")
	add := func(first int) {
		f.appendSQL(fmt.Sprintf(`SELECT i AS id, sha256(i::VARCHAR) AS noise, if(i %% 5 = 0, NULL, map(['a', 'b'][:i %% 3], [i, NULL][:i %% 3])) AS tags
			FROM range(%d, %[1]d + 3000) t(i)`, first))
	}
	add(0)
	f.Update(table.NewUpgradeFormatVersionUpdate(3))
	const lineage = "SELECT [count(_row_id), sum(hash(id, _row_id, _last_updated_sequence_number))] FROM r"
	for n, order := range []string{"none", "none", "linear(noise)", "linear(id)"} {
		add(3000 * (n + 1))
		if n > 0 {
			f.deleteIDs(int64(n), int64(3000*(n+1)+7))
		}
		want := f.query(lineage)
		f.run(Group{Layout: f.parse(order)})
		if got := f.query(lineage); got != want {
			t.Errorf("round %d: lineage %s, want %s", n, got, want)
		}
		path, _ := storage.LocalPath(f.checkFiles(1, 0).Data[0].FilePath())
		writer := f.query("SELECT created_by FROM parquet_file_metadata(" + duck.String(path) + ")")
		if order != "none" && !strings.HasPrefix(writer, "sastrugi") {
			t.Errorf("round %d was written by %s", n, writer)
		}
	}
}

func TestSortOrderIDIsSetOnlyForTheDeclaredOrder(t *testing.T) {
	f := newFixture(t, "id int, x int")
	f.Append(row{"id": 1, "x": 2}, row{"id": 2, "x": 1})
	order, err := f.parse("linear(id desc)").SortOrder(f.Load().Metadata.CurrentSchema(), 1)
	f.must(err)
	f.Update(table.NewAddSortOrderUpdate(&order), table.NewSetDefaultSortOrderUpdate(-1))
	for text, want := range map[string]string{"none": "1 [2, 1]", "linear(id desc)": "1 [2, 1]", "linear(id)": "0 [1, 2]", "zorder(id, x)": "0 "} {
		f.run(Group{Layout: f.parse(text)})
		if got := fmt.Sprint(*f.checkFiles(1, 0).Data[0].SortOrderID(), " ", f.query("SELECT list(id ORDER BY _pos) FROM r")); !strings.HasPrefix(got, want) {
			t.Errorf("%s: sort order and rows are %s, want %s", text, got, want)
		}
	}
}

func TestBranchIsRewrittenAlone(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1)
	f.appendIDs(2)
	_, files := f.pin()
	f.SetRef("audit", table.BranchRef, f.Load().Head("").SnapshotID)
	f.appendIDs(3)
	r, err := shared.Run(t.Context(), f.Load(), files, Group{Branch: "audit", Data: files.Data})
	f.must(err)
	f.checkFiles(3, 0)
	if got := f.RowsAt(r.Table.Head("audit").SnapshotID); len(got) != 2 || r.Table.Head("audit").SnapshotID != r.SnapshotID {
		t.Errorf("the branch has %v", got)
	}
}

func TestMergeReusesEncodedPages(t *testing.T) {
	const columns = "noise long, d double, kind string, tags list<string>"
	for rowGroupSize, want := range map[int64]int{0: 1, 64 << 10: 3} {
		f := newFixture(t, columns, laketest.Property("write.parquet.bloom-filter-enabled.column.noise", "true"))
		var noise int64
		for n := range 3 {
			f.appendSQL(fmt.Sprintf(`SELECT hash(hash(i, %d)) >> 1 noise, CASE WHEN i = 7 THEN 'nan' WHEN i = 8 THEN '-0.0' ELSE (i %% 9)::DOUBLE END d,
				nullif('k' || i %% 4 * %[1]d, 'k0') kind, ['t' || i %% 3] tags FROM range(9000) t(i)`, n+1))
			noise += f.checkFiles(n+1, 0).Data[n].ColumnSizes()[1]
		}
		_, err := f.try(Group{RowGroupSize: rowGroupSize})
		f.must(err)
		file := f.checkFiles(1, 0).Data[0]
		if len(file.SplitOffsets()) != want || file.ColumnSizes()[1] != noise || file.NaNValueCounts()[2] != 3 || string(file.UpperBoundValues()[3]) != "k9" {
			t.Errorf("%d row groups, sizes %v, NaN counts %v", len(file.SplitOffsets()), file.ColumnSizes(), file.NaNValueCounts())
		}
		if n := f.finds(iceberg.EqualTo(iceberg.Reference("kind"), "k6")); n != 4500 {
			t.Errorf("another reader finds %d rows", n)
		}
	}
}

// spoiler is a store that flips a bit in the first value of each data file that it is given.
type spoiler struct{ storage.Store }

type spoilingWriter struct{ storage.Writer }

func (s spoiler) Create(ctx context.Context, path string) (storage.Writer, error) {
	w, err := s.Store.Create(ctx, path)
	return spoilingWriter{w}, err
}

func (w spoilingWriter) Write(p []byte) (int, error) {
	return w.Writer.Write([]byte(strings.Replace(string(p), "precious", "presious", 1)))
}

func TestSpoiledOutputIsNeverCommitted(t *testing.T) {
	for name, rowGroup := range map[string]int64{"decoded": 0, "copied": 100} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "s string", laketest.Property("write.parquet.compression-codec", "uncompressed"))
			f.appendSQL("SELECT 'precious' s")
			f.appendSQL("SELECT 'precious' s")
			tbl, files := f.pin()
			tbl.Store = spoiler{tbl.Store}
			_, err := shared.Run(t.Context(), tbl, files, Group{Data: files.Data, Tag: "m", RowGroupSize: rowGroup})
			if !errors.Is(err, ErrMismatch) || f.stored("m") != 0 {
				t.Errorf("%v, with %d files left", err, f.stored("m"))
			}
			f.checkFiles(2, 0)
		})
	}
}

func TestChecksumTellsSimilarRowsApart(t *testing.T) {
	f := newFixture(t, "a double, b double, l list<int>")
	seen := map[rowsum.Sum]string{}
	for _, values := range []string{
		"(1, 2, [1])", "(2, 1, [1])", "(1, 2, [1]), (1, 2, [1])", "(1, 1, NULL), (2, 2, NULL)", "(1, 2, NULL), (2, 1, NULL)",
		"('0.0', NULL, NULL)", "('-0.0', NULL, NULL)", "(NULL, NULL, NULL)", "(NULL, NULL, [])", "(NULL, NULL, [NULL])",
	} {
		f.appendSQL("FROM (VALUES " + values + ") t(a, b, l)")
		tbl, files := f.pin()
		sum, err := shared.Checksum(t.Context(), tbl, files, files.Data[len(files.Data)-1:])
		f.must(err)
		if other, ok := seen[sum]; ok {
			t.Errorf("%s and %s have one checksum", values, other)
		}
		seen[sum] = values
	}
}

func TestAdoptChecksAnotherEnginesFiles(t *testing.T) {
	f := newFixture(t, "id int, p string, tags list<int>", laketest.PartitionBy("p"))
	f.AppendN(3, func(i int) row { return row{"id": i, "p": "x", "tags": []int{i}} })
	f.deleteIDs(1)
	want, path := f.Rows(), filepath.Join(t.TempDir(), "part-0.parquet")
	adopt := func(ids string) error {
		f.must(shared.Session.Exec(t.Context(), "COPY (SELECT id, 'x' p, [id] tags FROM (SELECT unnest("+ids+") id)) TO "+duck.String(path)))
		tbl, files := f.pin()
		_, err := shared.Adopt(t.Context(), tbl, files, Group{Data: files.Data, Tag: "m"}, []string{path})
		return err
	}
	if err := adopt("[0, 1]"); !errors.Is(err, ErrMismatch) || f.stored("m") != 0 {
		t.Errorf("the wrong rows gave %v", err)
	}
	f.must(adopt("[2, 0]"))
	f.must(os.Remove(path))
	f.CheckRows(want)
	f.checkFiles(1, 0)
}

func TestCancelLeavesNothingBehind(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1)
	ctx, cancel := context.WithCancel(t.Context())
	e := Executor{TempDir: t.TempDir(), Progress: func(p Progress) {
		if p.Phase == Verifying {
			cancel()
		}
	}}
	tbl, files := f.pin()
	_, err := e.Run(ctx, tbl, files, Group{Data: files.Data, Tag: "m"})
	scratch, _ := os.ReadDir(e.TempDir)
	if !errors.Is(err, context.Canceled) || f.stored("m") != 0 || len(scratch) != 0 {
		t.Errorf("%v, with %d data files and %d scratch folders left", err, f.stored("m"), len(scratch))
	}
}

func TestFilesThatCannotBeReadAreRefusedByName(t *testing.T) {
	f := newFixture(t, "id int")
	b, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, "/x.orc", iceberg.OrcFile, nil, nil, nil, 1, 1)
	f.must(err)
	f.AppendFiles(b.Build())
	if _, err := f.try(Group{}); !errors.Is(err, lake.ErrUnsupported) || !strings.Contains(err.Error(), "ORC") {
		t.Error(err)
	}
}

func TestEveryStepMayFail(t *testing.T) {
	for _, mode := range []laketest.Mode{laketest.Refuse, laketest.LoseReply, laketest.ApplyLate, laketest.Crash} {
		t.Run(mode.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "id int")
			f.appendIDs(1, 2)
			f.appendIDs(3, 4)
			f.deleteIDs(1)
			f.DeleteEqual(row{"id": 4})
			start := f.Load().Head("").SnapshotID
			for n, fired := 0, true; fired; n++ {
				tbl, files := f.pin()
				g := Group{ID: fmt.Sprint("group", n), Tag: fmt.Sprint("m", n), Data: files.Data}
				f.faults.At(n, mode)
				_, err := shared.Run(t.Context(), tbl, files, g)
				if fired = f.faults.Clear(); !fired && err != nil {
					t.Fatalf("no fault, yet: %v", err)
				}
				if err != nil && mode != laketest.Crash && !errors.Is(err, lake.ErrUnknownOutcome) && f.stored(g.Tag) != 0 {
					t.Errorf("call %d: %v, and the output was left behind", n, err)
				}
				f.faults.Deliver()
				f.checkIDs(2, 3)
				if made, _ := f.Load().Since(start); len(made) > 1 || err == nil && len(made) == 0 {
					t.Fatalf("call %d: %d commits after %v", n, len(made), err)
				} else if len(made) == 1 {
					f.SetRef(table.MainBranch, table.BranchRef, start)
				}
			}
		})
	}
}
