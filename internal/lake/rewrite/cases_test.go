package rewrite_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	. "github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Each test here is a failure that was reported against another Iceberg tool.

func TestPositionDeleteDuringRewrite(t *testing.T) {
	// At "Commit" the first attempt has been validated, so only the retry can see the delete.
	for _, moment := range []string{"Write", "Commit"} {
		for _, version := range []int{2, 3} {
			t.Run(fmt.Sprint(moment, version), func(t *testing.T) {
				f := newFixture(t, "id int", laketest.Version(version))
				f.appendIDs(1, 2, 3)
				f.faults.Once(moment, func() { f.deleteIDs(2) })
				if _, err := f.try(Group{Tag: "m"}); !errors.Is(err, lake.ErrConflict) || f.stored("m") != 0 {
					t.Fatalf("%v, with %d files left", err, f.stored("m"))
				}
				f.checkIDs(1, 3)
				f.run(Group{})
				f.checkFiles(1, 0)
			})
		}
	}
}

func TestEqualityDeleteAndAppendDuringRewrite(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1, 2)
	f.appendIDs(3)
	start := f.Load().Head("").SequenceNumber
	f.faults.Once("Commit", func() { f.Upsert([]row{{"id": 2}}, []row{{"id": 4}}) })
	_, err := f.try(Group{})
	f.must(err)
	f.checkIDs(1, 3, 4)
	if output := f.checkFiles(2, 1).Data[0]; output.Count() != 3 || output.Sequence != start {
		t.Errorf("the output has %d rows and sequence number %d, want 3 and %d", output.Count(), output.Sequence, start)
	}
}

func TestDeleteFileSharedWithAnUntouchedFile(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1, 2)
	f.appendIDs(3, 4)
	f.appendIDs(5)
	f.deleteIDs(1, 3)
	files := f.checkFiles(3, 1)
	if f.dropped(files.Data[:1]) != 0 || f.dropped(files.Data) != 1 || f.dropped(nil) != 0 {
		t.Error("the delete file must die with all the data files, and not before")
	}
	f.run(Group{Data: files.Data[:1]})
	// It goes with the last file that it names, though others still share its partition.
	f.run(Group{Data: f.checkFiles(3, 1).Data[:1]})
	f.checkFiles(3, 0)
	f.checkIDs(2, 4, 5)
}

func TestUpsertWhileDanglingDeletesAreDropped(t *testing.T) {
	f := newFixture(t, "id int")
	f.DeleteEqual(row{"id": 1}) // older than any data
	f.appendIDs(1, 2)
	tbl, files := f.pin()
	if f.dropped(nil) != 1 {
		t.Fatalf("%d dangling delete files", f.dropped(nil))
	}
	f.Upsert([]row{{"id": 2}}, []row{{"id": 3}})
	r, err := shared.Run(t.Context(), tbl, files, Group{})
	f.must(err)
	f.checkIDs(1, 3)
	if f.checkFiles(2, 1); r.DeletesRemoved != 1 {
		t.Errorf("result %+v", r)
	}
	if r := f.run(Group{Data: []lake.File{}}); r.SnapshotID != 0 {
		t.Errorf("nothing dangles, yet: %+v", r)
	}
}

func TestUpgradeJustBeforeTheCommitIsAConflict(t *testing.T) {
	f := newFixture(t, "id int", laketest.Version(2))
	f.appendIDs(1)
	f.appendIDs(2)
	f.faults.Once("Commit", func() { f.Update(table.NewUpgradeFormatVersionUpdate(3)) })
	if _, err := f.try(Group{}); !errors.Is(err, lake.ErrConflict) {
		t.Errorf("got %v", err)
	}
	f.checkIDs(1, 2)
}

func TestRestartAfterTheCommit(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1)
	f.appendIDs(2)
	tbl, files := f.pin()
	g := Group{ID: "job-1", Tag: "m", Data: files.Data}
	first := f.run(g)
	again, err := shared.Run(t.Context(), tbl, files, g)
	f.must(err)
	if !again.AlreadyDone || again.SnapshotID != first.SnapshotID || again.Rows != 2 || again.FilesRemoved != 2 || f.stored("m") != 1 {
		t.Errorf("second run: %+v", again)
	}
	f.checkIDs(1, 2)
}

func TestCommitAppliedWithoutAnAnswer(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1, 2)
	f.faults.At(0, laketest.LoseReply, "Commit")
	if r := f.run(Group{}); !f.faults.Clear() || r.AlreadyDone || len(r.Table.Metadata.Snapshots()) != 2 {
		t.Errorf("after a lost reply: %+v", r)
	}

	// The catalog holds the commit back and then stops answering. It applies it while the job runs again.
	tbl, files := f.pin()
	g, down := Group{ID: "job-2", Tag: "m", Data: files.Data}, errors.New("no answer")
	f.faults.At(0, laketest.ApplyLate, "Commit")
	sent := false
	f.faults.Before(func(c laketest.Call) error {
		if sent {
			return down
		}
		sent = c.Op == "Commit"
		return nil
	})
	if _, err := shared.Run(t.Context(), tbl, files, g); !errors.Is(err, lake.ErrUnknownOutcome) || f.stored("m") != 1 {
		t.Fatalf("%v, with %d files kept", err, f.stored("m"))
	}
	f.faults.Clear()
	f.faults.Once("Write", f.faults.Deliver)
	r, err := shared.Run(t.Context(), tbl, files, g)
	f.must(err)
	if !r.AlreadyDone || len(f.Load().Metadata.Snapshots()) != 3 || f.stored("m") != 1 {
		t.Errorf("second run: %+v, with %d files kept", r, f.stored("m"))
	}
	f.checkIDs(1, 2)
}

func TestEqualityKeyWasDropped(t *testing.T) {
	f := newFixture(t, "id int, key string")
	f.Append(row{"id": 1, "key": "a"}, row{"id": 2, "key": "b"}, row{"id": 3})
	f.DeleteEqual(row{"key": "a"})
	f.Transact(func(_ *table.Table, tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).DeleteColumn([]string{"key"}).Commit()
	})
	_, err := f.try(Group{})
	f.must(err)
	f.checkFiles(1, 0)
	f.checkIDs(2, 3)
}

func TestDeletesOfAnEarlierSpec(t *testing.T) {
	f := newFixture(t, "id int, p int", laketest.PartitionBy("p"))
	f.AppendN(8, func(i int) row { return row{"id": i, "p": i % 2} })
	f.deleteIDs(0)
	f.DeleteEqual(row{"id": 1, "p": 1})
	f.AddPartitionField("truncate[4](id)")
	f.run(Group{})
	f.checkIDs(2, 3, 4, 5, 6, 7)
	for _, file := range f.checkFiles(4, 0).Data {
		if file.SpecID() != 1 {
			t.Errorf("%s has spec %d", file.FilePath(), file.SpecID())
		}
	}
}

func TestFileLargerThanTheTargetAndTheSplitSize(t *testing.T) {
	f := newFixture(t, "id long, noise long", laketest.Property("read.split.target-size", "4096"))
	f.appendSQL("SELECT i id, hash(i) >> 1 noise FROM range(20000) t(i)")
	r, err := f.try(Group{FileSize: 64 << 10})
	f.must(err)
	if got := f.query("SELECT [count(*), count(DISTINCT id)] FROM r"); got != "[20000, 20000]" || r.FilesAdded < 2 {
		t.Errorf("%s rows in %d files", got, r.FilesAdded)
	}
}

// recode rewrites a stored manifest or manifest list, as another writer might have made it.
func (f *fixture) recode(location string, change func([]byte) []byte) {
	f.t.Helper()
	path, _ := storage.LocalPath(location)
	data, err := os.ReadFile(path)
	f.must(err)
	f.must(os.WriteFile(path, change(data), 0o600))
}

func TestManifestsOfOtherWriters(t *testing.T) {
	f := newFixture(t, "id int, ts timestamp", laketest.Version(1), laketest.PartitionBy("day(ts)"))
	f.Append(row{"id": 1, "ts": "2024-03-01T10:00:00"})
	f.Update(table.NewUpgradeFormatVersionUpdate(2))
	f.Append(row{"id": 2, "ts": "2024-03-01T11:00:00"})
	tbl, files := f.pin()
	f.recode(files.Data[0].Manifest, func(data []byte) []byte {
		if !bytes.Contains(data, []byte(`"logicalType":"date"`)) || !bytes.Contains(data, []byte("format-version\x021")) {
			t.Fatal("the test needs a version 1 manifest, with days typed as dates, in a version 2 list")
		}
		return data
	})
	f.recode(files.Data[1].Manifest, func(data []byte) []byte { // Java once wrote days as plain ints
		return bytes.ReplaceAll(data, []byte(`"logicalType":"date"`), []byte(`"commentType":"date"`))
	})

	var whole []byte
	f.recode(files.Data[0].Manifest, func(data []byte) []byte { whole = data; return data[:len(data)/2] })
	if _, err := shared.Run(t.Context(), tbl, files, Group{Data: files.Data, Tag: "m"}); err == nil || f.stored("m") != 0 {
		t.Fatalf("an unreadable manifest gave %v", err)
	}
	f.recode(files.Data[0].Manifest, func([]byte) []byte { return whole })
	f.run(Group{})
	if got := tbl.PartitionPath(f.checkFiles(1, 0).Data[0]); got != "ts_day=2024-03-01" {
		t.Errorf("partition %s", got)
	}
}

// finds counts the rows that iceberg-go's scanner returns, after it has pruned by our metrics.
func (f *fixture) finds(filter iceberg.BooleanExpression) int {
	f.t.Helper()
	return len(f.Scan(table.WithRowFilter(filter)))
}

func TestNegativeDecimalsOverSeveralRowGroups(t *testing.T) {
	f := newFixture(t, "a decimal(9,0), b decimal(18,2), c decimal(38,0)")
	f.appendSQL("SELECT i * 1000 a, i * 1.25 b, i * 1" + strings.Repeat("0", 30) + "::HUGEINT c FROM range(-5000, 200) t(i)")
	_, err := f.try(Group{Layout: f.parse("linear(a desc)"), RowGroupSize: 1})
	f.must(err)
	file := f.checkFiles(1, 0).Data[0]
	if len(file.SplitOffsets()) != 3 {
		t.Fatalf("%d row groups", len(file.SplitOffsets()))
	}
	for _, field := range f.Load().Metadata.CurrentSchema().Fields() {
		for aggregate, bound := range map[string][]byte{"min": file.LowerBoundValues()[field.ID], "max": file.UpperBoundValues()[field.ID]} {
			value, err := iceberg.LiteralFromBytes(field.Type, bound)
			f.must(err)
			if want := f.query("SELECT " + aggregate + "(" + field.Name + ") FROM r"); value.String() != want {
				t.Errorf("%s(%s) is %s, but the bound is %s", aggregate, field.Name, want, value)
			}
			if n := f.finds(iceberg.LiteralPredicate(iceberg.OpEQ, iceberg.Reference(field.Name), value)); n != 1 {
				t.Errorf("%s = %s finds %d rows", field.Name, value, n)
			}
		}
	}
}

func TestNaNsHideNoRow(t *testing.T) {
	f := newFixture(t, "p int, d double", laketest.PartitionBy("p"))
	f.Append(row{"p": 0, "d": math.NaN()}, row{"p": 0, "d": 1.0}, row{"p": 0, "d": 5.0}, row{"p": 1, "d": math.Copysign(math.NaN(), -1)})
	f.run(Group{Layout: f.parse("linear(d)")})
	d := iceberg.Reference("d")
	if above, nans := f.finds(iceberg.NewAnd(iceberg.GreaterThan(d, 2.0), iceberg.NotNaN(d))), f.finds(iceberg.IsNaN(d)); above != 1 || nans != 2 {
		t.Errorf("found %d above 2, and %d NaN", above, nans)
	}
	for _, file := range f.checkFiles(2, 0).Data {
		if _, bounded := file.UpperBoundValues()[2]; bounded != (file.Count() == 3) || file.NaNValueCounts()[2] != 1 {
			t.Errorf("a file of %d rows has bounds %v and NaN counts %v", file.Count(), file.UpperBoundValues(), file.NaNValueCounts())
		}
	}
}

func TestUUIDsOfBothSignsGetNoBounds(t *testing.T) {
	f := newFixture(t, "u uuid")
	f.Append(row{"u": "00000000-0000-0000-0000-000000000001"})
	f.Append(row{"u": "ffffffff-ffff-ffff-ffff-ffffffffffff"})
	f.run(Group{})
	if file := f.checkFiles(1, 0).Data[0]; len(file.LowerBoundValues())+len(file.UpperBoundValues()) != 0 {
		t.Errorf("bounds %v to %v", file.LowerBoundValues(), file.UpperBoundValues())
	}
}

func TestCurvesOnAwkwardColumns(t *testing.T) {
	f := newFixture(t, "raw binary, flag boolean, d double")
	raws := []any{nil, []byte{0}, []byte{0x7f}, []byte{0x80, 1}, []byte{0xff}}
	doubles := []any{nil, math.Inf(-1), -2.5, math.Copysign(0, -1), 0.0, 1e300, math.NaN()}
	f.AppendN(5*3*7, func(i int) row { return row{"raw": raws[i%5], "flag": []any{nil, true, false}[i%3], "d": doubles[i%7]} })
	for _, text := range []string{"hilbert(raw, flag, d)", "zorder(raw, flag, d)"} {
		f.run(Group{Layout: f.parse(text), RowGroupSize: 1}) // small row groups call for fine ranks
	}
	// Along a Z-order, each key rises while the others stand still, and null ranks with the highest value.
	for column, others := range map[string]string{"raw": "flag, d::VARCHAR", "flag": "raw, d::VARCHAR", "d": "raw, flag"} {
		query := fmt.Sprintf(`SELECT bool_and(ok) FROM (SELECT list(key ORDER BY _pos) = list(key ORDER BY key) ok
			FROM (SELECT *, coalesce(%[1]s, max(%[1]s) OVER ()) AS key FROM r) GROUP BY %[2]s)`, column, others)
		if got := f.query(query); got != "true" {
			t.Errorf("%s does not rise along the curve", column)
		}
	}
}

// Choosing such files is the planner's part, and is tested there.
func TestOverlappingFilesBecomeDisjoint(t *testing.T) {
	f := newFixture(t, "id long, noise long")
	for n := range 3 {
		f.appendSQL(fmt.Sprintf("SELECT i * 3 + %d id, hash(i, %[1]d) >> 1 noise FROM range(8192) t(i)", n))
	}
	size := f.checkFiles(3, 0).Data[0].FileSizeBytes()
	_, err := f.try(Group{Layout: f.parse("linear(id)"), FileSize: size})
	f.must(err)
	for _, id := range []int64{0, 10_000, 24_575} {
		tasks, err := f.Iceberg().Scan(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("id"), id))).PlanFiles(t.Context())
		f.must(err)
		if len(tasks) != 1 {
			t.Errorf("id %d may be in %d files", id, len(tasks))
		}
	}
	if files := f.checkFiles(3, 0); !slices.ContainsFunc(files.Data, func(f lake.File) bool { return len(f.SplitOffsets()) > 1 }) {
		t.Error("no file has several row groups")
	}
}

// dropped counts the delete files that a rewrite of data would drop.
func (f *fixture) dropped(data []lake.File) int {
	t, files := f.pin()
	drop, err := DeletesToDrop(f.t.Context(), t, files, data)
	f.must(err)
	return len(drop)
}

func TestCurveThroughOneRowIntoANewSpec(t *testing.T) {
	f := newFixture(t, "id int, v int")
	f.appendIDs(1)
	f.AddPartitionField("id")
	f.run(Group{Layout: f.parse("hilbert(id, v)")})
	f.checkIDs(1)
}
