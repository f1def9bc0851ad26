package replicate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// failOver copies a table and promotes the copy.
func (f *fixture) failOver(primary *laketest.Table, all bool) (*laketest.Table, Request) {
	r := request(primary, all)
	f.sync(r)
	_, err := f.s.Promote(f.t.Context(), r.Target, false)
	f.must(err)
	return f.Open(r.Target), r
}

func (f *fixture) planFailback(promoted *laketest.Table) (Failback, failbackArgs) {
	f.t.Helper()
	plan, err := f.s.PlanFailback(f.t.Context(), FailbackRequest{Table: promoted.Name})
	f.must(err)
	return plan.Tables[0], plan.Tables[0].args(0)
}

func (f *fixture) failBack(promoted *laketest.Table) Failback {
	f.t.Helper()
	_, args := f.planFailback(promoted)
	done, err := f.s.failBack(f.t.Context(), args, nil)
	f.must(err)
	return done
}

func TestFailbackCopiesWhatChangedAndKeepsWhatWasNotCopied(t *testing.T) {
	t.Parallel()
	for _, version := range []int{1, 2, 3} {
		for _, all := range []bool{false, true} {
			t.Run(fmt.Sprintf("v%d all %v", version, all), func(t *testing.T) {
				f := newFixture(t)
				primary := f.orders(version)
				f.appendAt(primary, filepath.Join(f.Dir, "elsewhere"), order(20), order(22))
				if version > 1 {
					primary.DeleteWhere(idIs(20))
				}
				first := primary.RowsAt(primary.Load().Head("first").SnapshotID)
				promoted, r := f.failOver(primary, all)
				lost := []int64{primary.Append(order(30)), primary.Append(order(31), order(33))}
				before, old := primary.Rows(), primary.Load()
				promoted.Append(order(40))
				if version > 1 {
					promoted.DeleteWhere(idIs(4, 22))
				}
				promoted.AddColumn("more long")
				want := promoted.Rows()
				dataFiles := len(f.filesUnder(rootOf(old), ".parquet"))

				plan, _ := f.planFailback(promoted)
				done := f.failBack(promoted)
				if len(done.Uncopied) != 2 || done.Uncopied[0].SnapshotID != lost[1] || done.Uncopied[0].AddedRows != "2" || done.Files != plan.Files {
					t.Fatalf("planned %+v, did %+v", plan, done)
				}
				if added := len(f.filesUnder(rootOf(old), ".parquet")) - dataFiles; added < 1 || added > 3 {
					t.Errorf("%d Parquet files were copied for one row and two deletes", added)
				}
				primary.CheckRows(want)
				now := primary.Load()
				if got := primary.RowsAt(now.Head(done.Uncopied[0].Tag).SnapshotID); !slices.Equal(got, before) {
					t.Errorf("the tag has %v, want %v", got, before)
				}
				if !slices.Equal(primary.RowsAt(now.Head("first").SnapshotID), first) || now.Metadata.TableUUID() != old.Metadata.TableUUID() {
					t.Error("the old primary lost its history")
				}
				if got := f.only(); got.Status != Synced {
					t.Errorf("the replica is %+v", got)
				}

				primary.Append(order(50))
				if op := f.sync(r); op.Files > 5 {
					t.Errorf("the next sync sent %d files", op.Files)
				}
				promoted.CheckRows(primary.Rows())
				f.check(r, DepthRows, Consistent, "")
				f.checkSelfContained(promoted.Load())

				_, err := f.s.Promote(t.Context(), r.Target, false) // and a second time
				f.must(err)
				promoted.Append(order(60))
				want = promoted.Rows()
				if done := f.failBack(promoted); len(done.Uncopied) != 0 || done.Snapshots != 1 {
					t.Errorf("the second failback: %+v", done)
				}
				primary.CheckRows(want)
			})
		}
	}
}

// TestFailbackByACommit has the old primary in a catalog that takes no metadata file, as some REST servers do not.
func TestFailbackByACommit(t *testing.T) {
	t.Parallel()
	for _, version := range []int{1, 2, 3} {
		t.Run(fmt.Sprint("v", version), func(t *testing.T) {
			f := newFixture(t)
			primary := f.orders(version)
			promoted, r := f.failOver(primary, false)
			for i := range 3 {
				primary.Append(order(30 + i))
			}
			before := primary.Rows()
			promoted.Append(order(40))
			if version > 1 {
				promoted.DeleteEqual(laketest.Row{"id": 40, "ts": order(40)["ts"], "price": order(40)["price"]})
				promoted.Append(order(40))
			}
			want := promoted.Rows()
			f.Faults.Before(func(c laketest.Call) error {
				if c.Op == "Repoint" && c.Target == primary.Name.String() {
					return errors.ErrUnsupported
				}
				return nil
			})
			done := f.failBack(promoted)
			primary.CheckRows(want)
			if got := primary.RowsAt(primary.Load().Head(done.Uncopied[0].Tag).SnapshotID); !slices.Equal(got, before) {
				t.Errorf("the tag has %v, want %v", got, before)
			}
			f.check(r, DepthRows, Consistent, "")
			primary.Append(order(41))
			f.sync(r)
			promoted.CheckRows(primary.Rows())
		})
	}
}

// split returns a table and its promoted copy, each with a row that the other lacks.
func (f *fixture) split() (primary, promoted *laketest.Table) {
	primary = f.Table("db.t", "id long")
	primary.Append(laketest.Row{"id": 1})
	promoted, _ = f.failOver(primary, false)
	primary.Append(laketest.Row{"id": 2})
	promoted.Append(laketest.Row{"id": 3})
	return primary, promoted
}

func (f *fixture) expectIDs(tb *laketest.Table, want ...int64) {
	f.t.Helper()
	if got := tb.Ints("id"); !slices.Equal(got, want) {
		f.t.Errorf("%s has the ids %v, want %v", tb.Name, got, want)
	}
}

func TestFailbackFailsAtEveryCall(t *testing.T) {
	t.Parallel()
	for _, mode := range []laketest.Mode{laketest.Refuse, laketest.LoseReply, laketest.Crash} {
		t.Run(mode.String(), func(t *testing.T) {
			f := newFixture(t)
			for n, fired := 0, true; fired; n++ {
				primary := f.Table(fmt.Sprint("db.t", n), "id long")
				primary.Append(laketest.Row{"id": 1})
				promoted, r := f.failOver(primary, false)
				lost := primary.Append(laketest.Row{"id": 2})
				promoted.Append(laketest.Row{"id": 3})
				_, args := f.planFailback(promoted)
				f.Faults.At(n, mode, "Write", "Stat", "Load", "Repoint", "Commit")
				_, err := f.s.failBack(t.Context(), args, nil)
				fired = f.Faults.Clear()
				if ids := primary.Ints("id"); !slices.Equal(ids, []int64{1, 2}) && !slices.Equal(ids, []int64{1, 3}) {
					t.Fatalf("call %d left the ids %v", n, ids)
				}
				if err != nil {
					_, err = f.s.failBack(t.Context(), args, nil)
				}
				if err != nil {
					t.Fatalf("after call %d: %v", n, err)
				}
				f.expectIDs(primary, 1, 3)
				f.expectIDs(promoted, 1, 3)
				f.check(r, DepthFiles, Consistent, "")
				if kept := primary.Load().Head(fmt.Sprint(keepingTag, lost)); kept == nil || len(primary.RowsAt(kept.SnapshotID)) != 2 {
					t.Fatalf("after call %d the uncopied commit is not kept", n)
				}
			}
		})
	}
}

func TestFailbackRefusesIfTheOldPrimaryMoves(t *testing.T) {
	t.Parallel()
	for _, during := range []string{"", "Write", "Repoint"} {
		t.Run("during "+during, func(t *testing.T) {
			f := newFixture(t)
			primary, promoted := f.split()
			r := FailbackRequest{Table: promoted.Name}
			plan, err := f.s.PlanFailback(t.Context(), r)
			f.must(err)
			if _, err := f.s.StartFailback(t.Context(), r, ""); !errors.Is(err, ErrInvalid) {
				t.Errorf("without a confirmation: %v", err)
			}
			move := func() { primary.Append(laketest.Row{"id": 4}) }
			if during == "" {
				move()
			} else {
				f.Faults.Once(during, move)
			}
			_, err = f.s.failBack(t.Context(), plan.Tables[0].args(0), nil)
			if !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "has moved") {
				t.Errorf("got %v", err)
			}
			r.Confirm = plan.Confirmation
			if _, err := f.s.StartFailback(t.Context(), r, ""); !errors.Is(err, ErrForeign) {
				t.Errorf("with the old confirmation: %v", err)
			}
			f.expectIDs(primary, 1, 2, 4)
			if done := f.failBack(promoted); len(done.Uncopied) != 2 {
				t.Errorf("got %+v", done)
			}
			f.expectIDs(primary, 1, 3)
		})
	}
}

func TestFailbackLosesNoLateCommitToThePromotedTable(t *testing.T) {
	t.Parallel()
	for during, finishes := range map[string]bool{"Write": true, "Repoint": false, "Commit": false} {
		t.Run(during, func(t *testing.T) {
			f := newFixture(t)
			primary, promoted := f.split()
			_, args := f.planFailback(promoted)
			f.Faults.Once(during, func() { promoted.Append(laketest.Row{"id": 4}) })
			if _, err := f.s.failBack(t.Context(), args, nil); finishes != (err == nil) {
				t.Fatalf("got %v", err)
			}
			f.expectIDs(promoted, 1, 3, 4)
			if f.only().Status == Diverged {
				_, err := f.s.Promote(t.Context(), promoted.Name, false)
				f.must(err)
			}
			if !finishes {
				f.failBack(promoted)
			}
			f.expectIDs(primary, 1, 3, 4)
		})
	}
}

func TestFailbackOverwritesNoFileOfTheSameName(t *testing.T) {
	f := newFixture(t)
	primary, promoted := f.split()
	for id, tb := range []*laketest.Table{primary, promoted} {
		file := tb.WriteFiles(laketest.Row{"id": 10 + id})[0]
		path := storage.Join(rootOf(tb.Load()), "data", "part-0.parquet")
		f.must(os.Rename(local(file.FilePath()), local(path)))
		tb.Transact(func(_ *table.Table, tx *table.Transaction) error {
			return tx.AddFiles(t.Context(), []string{path}, nil, false)
		})
	}
	_, args := f.planFailback(promoted)
	if _, err := f.s.failBack(t.Context(), args, nil); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "part-0.parquet is not the same") {
		t.Errorf("got %v", err)
	}
	f.expectIDs(primary, 1, 2, 10)
}

func TestTablesWhoseColumnsBothChangedGoBackAfresh(t *testing.T) {
	f := newFixture(t)
	primary, promoted := f.split()
	primary.AddColumn("a string")
	promoted.AddColumn("b long")
	if _, err := f.s.PlanFailback(t.Context(), FailbackRequest{Table: promoted.Name}); !errors.Is(err, ErrForeign) || !strings.Contains(err.Error(), "--afresh") {
		t.Fatalf("got %v", err)
	}
	f.sync(Request{Source: promoted.Name, Target: primary.Name, Afresh: true})
	_, err := f.s.Promote(t.Context(), primary.Name, false)
	f.must(err)
	f.sync(Request{Source: primary.Name, Target: promoted.Name, Afresh: true})
	f.expectIDs(primary, 1, 3)
	f.expectIDs(promoted, 1, 3)
}

func TestAfreshNeverPutsAReplicaOverItsSource(t *testing.T) {
	f := newFixture(t)
	_, r := f.followed()
	if _, err := f.s.Sync(t.Context(), Request{Source: r.Target, Target: r.Source, Afresh: true}); !errors.Is(err, ErrForeign) {
		t.Errorf("got %v", err)
	}
}

func TestFailbackAfterOtherHistories(t *testing.T) {
	t.Parallel()
	expire := func(tb *laketest.Table) {
		now := tb.Load()
		for _, s := range now.Metadata.Snapshots() {
			if s.SnapshotID != now.Head("").SnapshotID {
				tb.Update(table.NewRemoveSnapshotsUpdate([]int64{s.SnapshotID}, false))
			}
		}
	}
	for name, c := range map[string]struct {
		change   func(f *fixture, primary, promoted *laketest.Table)
		uncopied string
	}{
		"no change": {func(*fixture, *laketest.Table, *laketest.Table) {}, ""},
		"the common snapshot has expired at the replica": {func(_ *fixture, _, promoted *laketest.Table) {
			promoted.Append(laketest.Row{"id": 3})
			promoted.Append(laketest.Row{"id": 4})
			expire(promoted)
		}, ""},
		"and at the old primary": {func(_ *fixture, primary, promoted *laketest.Table) {
			primary.DeleteWhere(idIs(1))
			expire(primary)
			promoted.Append(laketest.Row{"id": 3})
		}, "delete"},
		"a rollback": {func(_ *fixture, primary, _ *laketest.Table) {
			primary.SetRef(table.MainBranch, table.BranchRef, *primary.Load().Head("").ParentSnapshotID)
		}, "rollback"},
		"a column of the old primary's": {func(_ *fixture, primary, _ *laketest.Table) {
			primary.AddColumn("note string")
			primary.Append(laketest.Row{"id": 5, "note": "x"})
		}, "append"},
		"a data file was lost": {func(f *fixture, primary, _ *laketest.Table) {
			f.must(os.Remove(f.filesUnder(rootOf(primary.Load()), ".parquet")[0]))
		}, ""},
		"a file outside the replica": {func(f *fixture, _, promoted *laketest.Table) {
			f.appendAt(promoted, filepath.Join(f.Dir, "elsewhere"), laketest.Row{"id": 6})
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			primary := f.Table("db.t", "id long")
			primary.Append(laketest.Row{"id": 1})
			primary.Append(laketest.Row{"id": 2})
			promoted, r := f.failOver(primary, false)
			c.change(f, primary, promoted)
			want, operations := promoted.Rows(), ""
			for _, commit := range f.failBack(promoted).Uncopied {
				operations += commit.Operation
			}
			if operations != c.uncopied {
				t.Errorf("the uncopied commits are %q, want %q", operations, c.uncopied)
			}
			primary.CheckRows(want)
			f.checkSelfContained(primary.Load())
			f.checkSelfContained(promoted.Load())
			f.check(r, DepthRows, Consistent, "")
		})
	}
}

func TestAReplicationGoesOnAfterItsFailback(t *testing.T) {
	f := newFixture(t)
	ctx, expect := t.Context(), f.watch()
	a, b := f.Table("db.a", "id long"), f.Table("db.b", "id long")
	a.Append(laketest.Row{"id": 1})
	f.must(f.s.Replications.Put(ctx, "dr", config.ReplicationRule{Source: laketest.CatalogName, Target: targetCatalog}))
	expect("a[1] b[]")
	_, err := f.s.PromoteAll(ctx, "dr", false)
	f.must(err)
	f.Open(request(a, false).Target).Append(laketest.Row{"id": 2})
	b.Append(laketest.Row{"id": 3})
	expect("a[1 2] b[]")

	plan, err := f.s.PlanFailback(ctx, FailbackRequest{Replication: "dr"})
	f.must(err)
	_, err = f.s.StartFailback(ctx, FailbackRequest{Replication: "dr", Confirm: plan.Confirmation}, "ana")
	f.must(err)
	expect("a[1 2] b[]")
	f.expectIDs(b)
	a.Append(laketest.Row{"id": 4})
	expect("a[1 2 4] b[]")
	if a.Load().Property(lake.ReplicaProperty) != "" || len(plan.Tables[1].Uncopied) != 1 {
		t.Errorf("the plan was %+v", plan)
	}
}
