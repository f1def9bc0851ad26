package replicate

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

func TestReplicaOutlivesItsSource(t *testing.T) {
	for version := 1; version <= 3; version++ {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			f := newFixture(t)
			source := f.orders(version)
			r := request(source, true)
			plan, err := f.s.Plan(t.Context(), r)
			f.must(err)
			if op := f.sync(r); !plan.First || op.Location != plan.Location || op.Files <= plan.Files || op.Snapshots != plan.Snapshots {
				t.Errorf("planned %+v, did %+v", plan, op)
			}

			// A writer leaves files elsewhere, under a name that sorts on the other side of the table's own.
			source.SetProperty("write.data.path", "file://"+f.Dir+"/zone b")
			f.appendAt(source, f.Dir+"/zone b", order(10), order(12))
			if version > 1 {
				source.DeleteWhere(idIs(8, 10))
			}
			statistics := storage.Join(rootOf(source.Load()), "metadata", "ndv.stats")
			f.must(storage.WriteFile(t.Context(), storage.Local{}, statistics, []byte("PFA1")))
			source.Update(table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: source.Load().Head("").SnapshotID, StatisticsPath: statistics, FileSizeInBytes: 4}))
			f.sync(r)
			f.check(r, DepthRows, Consistent, "")
			if op := f.sync(r); op.Outcome != outcomeUpToDate {
				t.Errorf("a sync with nothing to do: %+v", op)
			}

			was, want := source.Load().Metadata, map[int64][]string{}
			for _, s := range was.Snapshots() {
				want[s.SnapshotID] = source.RowsAt(s.SnapshotID)
			}
			f.must(errors.Join(os.RemoveAll(local(f.Warehouse(laketest.CatalogName))), os.RemoveAll(f.Dir+"/zone b")))
			target := f.Open(r.Target)
			for id, rows := range want {
				if got := target.RowsAt(id); !slices.Equal(got, rows) {
					t.Errorf("snapshot %d:\n got %v\nwant %v", id, got, rows)
				}
			}
			is := target.Load()
			f.checkSelfContained(is)
			if !slices.Equal(slices.Collect(is.Metadata.SnapshotLogs()), slices.Collect(was.SnapshotLogs())) ||
				is.Metadata.SnapshotByName("first") == nil || is.Property("write.data.path") != "" || is.Metadata.TableUUID() == was.TableUUID() {
				t.Errorf("the replica's history, tag, properties or UUID are wrong: %v", is.Metadata.Properties())
			}

			if _, err := is.SetProperties(t.Context(), map[string]string{"k": "v"}); !errors.Is(err, lake.ErrRefused) {
				t.Errorf("a commit to a replica gave %v", err)
			}
			_, err = f.s.Promote(t.Context(), r.Target, false)
			f.must(err)
			_, err = target.Load().Commit(t.Context(), lake.Change{Add: target.WriteFiles(order(20))})
			f.must(err)
			if got := len(target.Rows()); got != len(want[was.CurrentSnapshot().SnapshotID])+1 {
				t.Errorf("%d rows after an append to the promoted table", got)
			}
		})
	}
}

func TestLatestOnlySendsWhatChanged(t *testing.T) {
	f := newFixture(t)
	source := f.orders(2)
	r := request(source, false)
	f.sync(r)
	source.Append(order(10))
	f.Faults.Calls()
	op := f.sync(r)
	const copying, proving = 13, 5 // the proof reads the last list, and the new list and manifest on both sides
	if calls := f.Faults.Calls(); op.Files != 4 || len(calls) > copying+proving {
		t.Errorf("one new data file took %d transfers and the calls %v", op.Files, calls)
	}
	transfers, err := f.s.Transfers(t.Context(), op.ID, "", 10)
	f.must(err)
	operations, err := f.s.Operations(t.Context(), OperationQuery{Table: r.Target, Limit: 10})
	f.must(err)
	if len(transfers) != 4 || len(operations) != 2 || operations[0].ID != op.ID || operations[0].Outcome != outcomeSynced {
		t.Errorf("transfers %+v\noperations %+v", transfers, operations)
	}
	target := f.Open(r.Target)
	target.CheckRows(source.Rows())
	if meta := target.Load().Metadata; len(meta.Snapshots()) != 1 || meta.SnapshotByName("first") != nil {
		t.Errorf("the replica has %d snapshots", len(meta.Snapshots()))
	}

	replicas, err := f.s.Replicas(t.Context(), "")
	f.must(err)
	if trashed, err := f.s.tidy(t.Context(), replicas[0]); err != nil || trashed != 1 {
		t.Errorf("only the first manifest list is garbage, but tidying gave %d, %v", trashed, err)
	}
	r.AllSnapshots = true
	f.sync(r)
	f.check(r, DepthFiles, Consistent, "")
	if r.AllSnapshots = false; f.sync(r).Outcome != outcomeUpToDate {
		t.Error("a sync without the flag changed a replica that has all snapshots")
	}
}

func TestFaultAtEveryStep(t *testing.T) {
	for _, mode := range []laketest.Mode{laketest.Crash, laketest.LoseReply, laketest.ApplyLate} {
		t.Run(mode.String(), func(t *testing.T) {
			f := newFixture(t)
			source := f.Table("db.t", "id int")
			source.Append(laketest.Row{"id": 1}, laketest.Row{"id": 2})
			for n, fired := 0, true; fired; n++ { // a first copy
				r := request(source, true)
				r.Target.Table = fmt.Sprint("t", n)
				fired = f.interrupt(r, n, mode, nil, source.Rows())
			}
			for n, fired := 0, true; fired; n++ { // a later one
				tb := f.Table(fmt.Sprint("db.u", n), "id int")
				tb.Append(laketest.Row{"id": 1}, laketest.Row{"id": 2})
				r := request(tb, false)
				f.sync(r)
				before := tb.Rows()
				tb.DeleteWhere(idIs(1))
				fired = f.interrupt(r, n, mode, before, tb.Rows())
			}
		})
	}
}

// interrupt fails a sync at call n and runs it again. The target must be whole throughout, and no file be sent twice.
func (f *fixture) interrupt(r Request, n int, mode laketest.Mode, before, after []string) (fired bool) {
	f.t.Helper()
	if f.Faults.At(n, mode); mode == laketest.ApplyLate { // any other call would only be refused
		f.Faults.At(n, mode, "Register", "Repoint")
	}
	_, err := f.s.Sync(f.t.Context(), r)
	if fired = f.Faults.Clear(); fired != (err != nil) {
		f.t.Fatalf("call %d: fired is %v, and the error %v", n, fired, err)
	}
	f.Faults.Deliver()
	if _, err := f.Raw(targetCatalog).Load(f.t.Context(), r.Target); before != nil || err == nil {
		if rows := f.Open(r.Target).Rows(); !slices.Equal(rows, after) && (before == nil || !slices.Equal(rows, before)) {
			f.t.Fatalf("call %d: the target holds %v", n, rows)
		}
	}
	f.Faults.Before(func(c laketest.Call) error {
		if _, err := os.Stat(local(c.Target)); c.Op == "Write" && err == nil {
			return errors.New("a finished file is sent again: " + c.Target)
		}
		return nil
	})
	f.sync(r)
	f.Faults.Clear()
	f.Open(r.Target).CheckRows(after)
	f.checkCounts(r)
	return fired
}

// checkCounts compares what a replica's operations say that they sent with the files that are there.
func (f *fixture) checkCounts(r Request) {
	f.t.Helper()
	operations, err := f.s.Operations(f.t.Context(), OperationQuery{Table: r.Target, Limit: 10})
	f.must(err)
	var counted, stored [2]int64 // files and bytes
	for _, op := range operations {
		counted = [2]int64{counted[0] + op.Files, counted[1] + op.Bytes}
	}
	target := f.Open(r.Target).Load()
	for file, err := range target.Store.List(f.t.Context(), target.Metadata.Location()) {
		f.must(err)
		stored = [2]int64{stored[0] + 1, stored[1] + file.Size}
	}
	if counted != stored {
		f.t.Errorf("%s: the operations count %v files and bytes, and the target has %v", r.Target, counted, stored)
	}
}

func TestSyncCarriesOnWithoutItsState(t *testing.T) {
	f := newFixture(t)
	source := f.orders(2)
	r := request(source, true)
	f.sync(r)
	f.loseState()
	for id := 10; id < 12; id++ {
		source.Append(order(id))
		if op := f.sync(r); op.Files != 4 {
			t.Errorf("one new data file took %d transfers", op.Files)
		}
	}
	f.check(r, DepthFiles, Consistent, "")

	f.must(errors.Join(f.Raw(targetCatalog).Drop(t.Context(), r.Target), os.RemoveAll(local(f.Warehouse(targetCatalog)))))
	f.sync(r)
	f.check(r, DepthFiles, Consistent, "")
}

func TestSourceIsCompactedAndExpiredMeanwhile(t *testing.T) {
	f := newFixture(t)
	source := f.Table("db.t", "id int")
	first := source.Append(laketest.Row{"id": 1})
	old := source.Load()
	files, err := old.Files(t.Context(), old.Head(""))
	f.must(err)
	merged := source.WriteFiles(laketest.Row{"id": 1})
	f.Faults.Before(func(c laketest.Call) error {
		if c.Op == "Open" && c.Target == files.Data[0].FilePath() {
			f.Faults.Clear()
			needed, err := f.s.Needed(t.Context(), old)
			if err != nil || !slices.Equal(needed, []int64{first}) {
				t.Errorf("needed snapshots: %v, %v", needed, err)
			}
			_, err = old.Commit(t.Context(), lake.Change{Operation: table.OpReplace, Remove: files.Data, Add: merged})
			source.Update(table.NewRemoveSnapshotsUpdate([]int64{first}, false))
			return errors.Join(err, os.Remove(local(c.Target)))
		}
		return nil
	})
	r := request(source, true)
	f.sync(r)
	f.check(r, DepthFiles, Consistent, "")
	if f.Open(r.Target).Load().Metadata.SnapshotByID(first) != nil {
		t.Error("the expired snapshot was copied")
	}
}

func TestCheckFindsDamageAndRepairMendsIt(t *testing.T) {
	f := newFixture(t)
	source := f.orders(2)
	r := request(source, true)
	f.check(r, DepthMetadata, Inconsistent, "the target is missing")
	root := f.sync(r).Location
	repair := r
	repair.Repair = true

	for _, suffix := range []string{"00001.parquet", "-deletes.parquet", ".avro"} {
		path := f.filesUnder(root, suffix)[0]
		f.must(os.Remove(path))
		f.check(r, DepthMetadata, Inconsistent, path+" is missing")
		f.sync(repair)
		f.flipByte(path)
		f.check(r, DepthFiles, Inconsistent, path)
		if op := f.sync(repair); op.Files != 1 {
			t.Errorf("repairing %s sent %d files", path, op.Files)
		}
	}
	f.check(r, DepthFiles, Consistent, "")

	f.Faults.At(3, laketest.Crash)
	f.check(r, DepthFiles, Failed, "injected")
	f.Faults.Clear()
	source.Append(order(10))
	f.check(r, DepthMetadata, Inconsistent, "is only at the source")
}

func TestOnlyRowsShowWrongDeletesWithoutTheLedger(t *testing.T) {
	f := newFixture(t)
	source := f.Table("db.t", "id int")
	source.AppendN(4, func(i int) laketest.Row { return laketest.Row{"id": i} })
	source.DeleteWhere(idIs(1))
	source.DeleteWhere(idIs(2))
	r := request(source, false)
	deletes := f.filesUnder(f.sync(r).Location, "-deletes.parquet")
	data, err := os.ReadFile(deletes[0])
	f.must(err)
	f.must(os.WriteFile(deletes[1], data, 0o644))
	f.loseState()
	f.check(r, DepthRows, Inconsistent, "the target has 3 rows, and the source 2")
}

func TestForeignTargetsAreLeftAlone(t *testing.T) {
	f := newFixture(t)
	source := f.Table("db.t", "id int")
	source.Append(laketest.Row{"id": 1})
	for name, meddle := range map[string]func(*laketest.Table){
		"append":   func(tb *laketest.Table) { tb.Append(laketest.Row{"id": 9}) },
		"property": func(tb *laketest.Table) { tb.SetProperty("owner", "x") },
		"column":   func(tb *laketest.Table) { tb.AddColumn("x int") },
		"tag":      func(tb *laketest.Table) { tb.SetRef("x", table.TagRef, tb.Load().Head("").SnapshotID) },
	} {
		for _, racing := range []bool{false, true} {
			r := request(source, false)
			r.Target.Table = fmt.Sprint(name, racing)
			f.sync(r)
			source.SetProperty("round", r.Target.Table)
			target := f.Open(r.Target)
			if racing {
				f.Faults.Once("Repoint", func() { meddle(target) })
				if _, err := f.s.Sync(t.Context(), r); !errors.Is(err, lake.ErrConflict) {
					t.Errorf("%s during a sync: %v", name, err)
				}
			} else {
				meddle(target)
			}
			theirs := target.Load().MetadataLocation
			if _, err := f.s.Sync(t.Context(), r); !errors.Is(err, ErrForeign) || target.Load().MetadataLocation != theirs {
				t.Errorf("%s: %v", name, err)
			}
			f.check(r, DepthMetadata, Inconsistent, "another writer")
		}
	}
	f.Table(targetCatalog+".db.t", "id int")
	if _, err := f.s.Sync(t.Context(), request(source, false)); !errors.Is(err, ErrForeign) {
		t.Errorf("onto an unrelated table: %v", err)
	}
}

func TestLongDefaultsStayExact(t *testing.T) {
	f := newFixture(t)
	const exact = `"initial-default":9007199254740993`
	path := f.Table("db.seed", "id long", laketest.Version(3)).Load().MetadataLocation
	data, err := os.ReadFile(local(path))
	f.must(err)
	path = strings.Replace(path, "00000-", "00001-", 1)
	f.must(os.WriteFile(local(path), []byte(strings.Replace(string(data), `"name":"id"`, `"name":"id",`+exact, 1)), 0o644))
	registered, err := f.Register(t.Context(), lake.Name{Catalog: laketest.CatalogName, Namespace: "db", Table: "t"}, path)
	f.must(err)
	source := f.Open(registered.Name)
	source.SetProperty("k", "v")
	r := request(source, false)
	f.sync(r)
	for _, tb := range []*laketest.Table{source, f.Open(r.Target)} {
		if data, err := os.ReadFile(local(tb.Load().MetadataLocation)); err != nil || !strings.Contains(string(data), exact) {
			t.Errorf("%s: %s, %v", tb.Name, data, err)
		}
	}
}

func TestMappings(t *testing.T) {
	f := newFixture(t)
	from, to := f.Warehouse(laketest.CatalogName), "file://"+f.Dir+"/mapped"
	for name, m := range map[string]config.Mapping{
		"wide":   {SourceWarehouse: strings.Replace(from, "///", "/", 1), SourcePath: "db", TargetWarehouse: to, TargetPath: "wide"},
		"narrow": {SourceWarehouse: from, SourcePath: "/db/t/", TargetWarehouse: to, TargetPath: "narrow"},
		"self":   {SourceWarehouse: from, TargetWarehouse: from},
	} {
		f.must(f.s.Mappings.Put(t.Context(), name, m))
	}
	f.must(storage.WriteFile(t.Context(), storage.Local{}, to+"/wide/taken/data/f", nil))
	for name, want := range map[string]string{
		"db.t": to + "/narrow", "db.t2": to + "/wide/t2", "db2.t": f.Warehouse(targetCatalog) + "/db2/t", "db.taken": to + "/wide/taken-",
	} {
		r := request(f.Table(name, "id int"), false)
		r.Mappings = []string{"self"}
		if _, err := f.s.Sync(t.Context(), r); !errors.Is(err, ErrInvalid) {
			t.Errorf("%s onto its own location: %v", name, err)
		}
		r.Mappings = []string{"narrow", "wide"}
		if got := f.sync(r).Location; got != want && (name != "db.taken" || !strings.HasPrefix(got, want)) {
			t.Errorf("%s went to %s, want %s", name, got, want)
		}
	}
}

func TestMoveStaysInsideAndKeepsPathsApart(t *testing.T) {
	r, seen := relocation{"s3://a/t", "s3://b/u"}, map[string]bool{}
	for _, path := range []string{"s3://a/t/d/f", "s3a://a/t/d/f", "s3://a/t2/d/f", "s3://a/t/../../f", "s3://a/t//d/f", "s3://a/t/d/..", "s3://a/t/p=1%2F2/f"} {
		moved := r.move(path)
		if seen[moved] || !strings.HasPrefix(moved, "s3://b/u/") || strings.Contains(moved, "..") {
			t.Errorf("%s moves to %s", path, moved)
		}
		seen[moved] = true
	}
}

// A REST catalog is told of changes, which must lead to the same table as the metadata file would.
func TestStepsReachTheWantedMetadata(t *testing.T) {
	for _, all := range []bool{true, false} {
		t.Run(fmt.Sprint("all=", all), func(t *testing.T) {
			f := newFixture(t)
			source := f.Table("db.t", "id int, ts timestamp, price decimal(9,2)", laketest.Version(3), laketest.Property("old", "x"))
			first := source.Append(order(1))
			source.SetRef("gone", table.TagRef, first)
			r := request(source, all)
			f.sync(r)
			source.AddColumn("note string")
			source.AddPartitionField("day(ts)")
			source.SetRef("kept", table.BranchRef, source.Append(order(2)))
			source.Append(order(3))
			source.DeleteWhere(idIs(2))
			source.Update(table.NewRemoveSnapshotRefUpdate("gone"), table.NewRemoveSnapshotsUpdate([]int64{first}, false), table.NewRemovePropertiesUpdate([]string{"old"}))
			f.Faults.Before(func(c laketest.Call) error {
				switch c.Op {
				case "Repoint":
					return errors.ErrUnsupported
				case "Commit":
					return checkUntouched(f.Open(r.Target).Load())
				}
				return nil
			})
			f.sync(r)
			f.check(r, DepthFiles, Consistent, "")
			have, want := f.Open(r.Target).Load().Metadata, source.Load().Metadata
			if have.NextRowID() != want.NextRowID() || all && !slices.Equal(slices.Collect(have.SnapshotLogs()), slices.Collect(want.SnapshotLogs())) {
				t.Errorf("next row id %d, want %d; log %v", have.NextRowID(), want.NextRowID(), slices.Collect(have.SnapshotLogs()))
			}
		})
	}
}
