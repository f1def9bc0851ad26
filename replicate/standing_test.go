package replicate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// followed returns a table, and the request by which the replication dr has synced it.
func (f *fixture) followed() (*laketest.Table, Request) {
	source := f.Table("db.t", "id long")
	source.Append(laketest.Row{"id": 1})
	f.must(f.s.Replications.Put(f.t.Context(), "dr", config.ReplicationRule{Source: laketest.CatalogName, Target: targetCatalog}))
	r := request(source, false)
	r.Replication = "dr"
	f.sync(r)
	return source, r
}

func (f *fixture) only() Replica {
	f.t.Helper()
	replicas, err := f.s.Replicas(f.t.Context(), "")
	if err != nil || len(replicas) != 1 {
		f.t.Fatalf("replicas: %+v, %v", replicas, err)
	}
	return replicas[0]
}

func (f *fixture) unreachable(catalog string) {
	f.Faults.Before(func(c laketest.Call) error {
		if strings.HasPrefix(c.Target, catalog+".") {
			return errors.New("no route to the catalog")
		}
		return nil
	})
}

func TestStatusFollowsFromWhatIsSoNow(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change func(f *fixture, source *laketest.Table, r Request)
		want   Status
		says   string
	}{
		"nothing":             {func(*fixture, *laketest.Table, Request) {}, Synced, ""},
		"the source moves on": {func(_ *fixture, s *laketest.Table, _ Request) { s.Append(laketest.Row{"id": 2}) }, behind, ""},
		"a new column":        {func(_ *fixture, s *laketest.Table, _ Request) { s.AddColumn("note string") }, behind, ""},
		"the replica is dropped": {func(f *fixture, _ *laketest.Table, r Request) {
			f.must(f.Raw(targetCatalog).Drop(f.t.Context(), r.Target))
		}, missing, "does not have"},
		"another writer": {func(f *fixture, _ *laketest.Table, r Request) {
			f.Open(r.Target).Append(laketest.Row{"id": 9})
		}, Diverged, "--afresh"},
		"the source is unreachable": {func(f *fixture, _ *laketest.Table, _ Request) { f.unreachable(laketest.CatalogName) }, unknown, "no route"},
		"the target is unreachable": {func(f *fixture, _ *laketest.Table, _ Request) { f.unreachable(targetCatalog) }, unknown, "no route"},
		"its catalog is removed":    {func(f *fixture, _ *laketest.Table, _ Request) { f.Remove(laketest.CatalogName) }, unknown, "not configured"},
		"the replication is deleted": {func(f *fixture, _ *laketest.Table, _ Request) {
			f.must(f.s.Replications.Delete(f.t.Context(), "dr"))
		}, stopped, "no longer exists"},
		"a scope excludes it": {func(f *fixture, _ *laketest.Table, _ Request) {
			f.must(f.s.scopes.Put(f.t.Context(), "all", config.Scope{Namespace: "db"}))
			f.must(f.s.Replications.Put(f.t.Context(), "dr", config.ReplicationRule{Source: laketest.CatalogName, Target: targetCatalog, Exclude: []string{"all"}}))
		}, stopped, "no longer selects"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			source, r := f.followed()
			c.change(f, source, r)
			got := f.only()
			if got.Status != c.want || !strings.Contains(got.Error+got.Note, c.says) || got.ConfirmedAt.IsZero() != (c.want == unknown) {
				t.Errorf("got %+v, want %s and %q", got, c.want, c.says)
			}
			if lags := c.want == behind || c.want == missing; lags != (got.LagSeconds > 0) {
				t.Errorf("the lag is %v", got.LagSeconds)
			}
		})
	}
}

func TestLagIsTheAgeOfTheOldestUncopiedCommit(t *testing.T) {
	f := newFixture(t)
	source, _ := f.followed()
	first := source.Append(laketest.Row{"id": 2})
	source.Append(laketest.Row{"id": 3})
	made := time.UnixMilli(source.Load().Metadata.SnapshotByID(first).TimestampMs)
	before := time.Since(made).Seconds()
	got := f.only()
	if after := time.Since(made).Seconds(); got.Uncopied != 2 || got.LagSeconds < before || got.LagSeconds > after {
		t.Errorf("got %+v, want 2 commits and a lag from %v to %v", got, before, after)
	}
}

func TestAfreshKeepsTheOldReplicaInTheTrash(t *testing.T) {
	for _, promoted := range []bool{false, true} {
		t.Run(fmt.Sprint("promoted ", promoted), func(t *testing.T) {
			f := newFixture(t)
			source, r := f.followed()
			if promoted {
				_, err := f.s.Promote(t.Context(), r.Target, false)
				f.must(err)
			}
			target := f.Open(r.Target)
			target.Append(laketest.Row{"id": 9})
			old := target.Load()
			r.Afresh = true
			for n, fired := 0, true; fired; n++ { // it is killed at each write in turn, and goes on
				f.Faults.At(n, laketest.Crash, "Write", "Drop", "Register")
				_, err := f.s.Sync(t.Context(), r)
				if fired = f.Faults.Clear(); !fired {
					f.must(err)
				}
			}
			target.CheckRows(source.Rows())
			if got := f.only(); got.Status != Synced || got.Replication != "dr" {
				t.Errorf("got %+v", got)
			}
			batches, err := f.s.trash.List(t.Context(), "", 10)
			f.must(err)
			if !slices.ContainsFunc(batches, func(b trash.Batch) bool { return b.Kind == trash.Dropped && b.MetadataLocation == old.MetadataLocation }) {
				t.Errorf("the trash holds %+v", batches)
			}
			f.checkSelfContained(old)
		})
	}
}

func TestFailoverSaysWhatIsLost(t *testing.T) {
	f := newFixture(t)
	source, r := f.followed()
	source.Append(laketest.Row{"id": 2})
	planned, err := f.s.PromoteAll(t.Context(), "dr", true)
	if err != nil || len(planned) != 1 || planned[0].Uncopied != 1 || f.only().Status != behind {
		t.Fatalf("the dry run gives %+v, %v", planned, err)
	}
	f.unreachable(laketest.CatalogName)
	done, err := f.s.PromoteAll(t.Context(), "dr", false)
	if err != nil || len(done) != 1 || done[0].Status != unknown {
		t.Fatalf("without the source: %+v, %v", done, err)
	}
	if f.only().Status != Promoted || f.Open(r.Target).Load().Property(lake.ReplicaProperty) != "" {
		t.Errorf("the replica is %+v", f.only())
	}
}

func TestAfreshSparesAStranger(t *testing.T) {
	f := newFixture(t)
	source := f.Table("db.t", "id long")
	stranger := f.Table(targetCatalog+".db.t", "id long")
	stranger.Append(laketest.Row{"id": 7})
	r := request(source, false)
	for _, r.Afresh = range []bool{false, true} {
		if _, err := f.s.Sync(t.Context(), r); !errors.Is(err, ErrForeign) {
			t.Errorf("sync: %v", err)
		}
	}
	if ids := stranger.Ints("id"); !slices.Equal(ids, []int64{7}) {
		t.Errorf("the stranger has the ids %v", ids)
	}
}
