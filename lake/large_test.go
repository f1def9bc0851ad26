package lake_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/recall"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
)

func commit(t *testing.T, tb *laketest.Table, c lake.Change) *lake.Table {
	t.Helper()
	done, err := tb.Load().Commit(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return done
}

// said is all that a file's methods return.
func said(f lake.File) string {
	return fmt.Sprintf("%#v", []any{
		f.Sequence, f.FileSequence, f.AddedBy, f.ContentType(), f.FilePath(), f.FileFormat(), f.SpecID(), f.Count(), f.FileSizeBytes(),
		fmt.Sprint(f.Partition(), f.ColumnSizes(), f.ValueCounts(), f.NullValueCounts(), f.NaNValueCounts(), f.LowerBoundValues(),
			f.UpperBoundValues(), string(f.KeyMetadata()), f.SplitOffsets(), f.EqualityFieldIDs()),
		pointee(f.SortOrderID()), pointee(f.FirstRowID()), pointee(f.ReferencedDataFile()), pointee(f.ContentOffset()), pointee(f.ContentSizeInBytes()),
	})
}

func pointee[T any](p *T) any {
	if p == nil {
		return nil
	}
	return *p
}

func TestLightFilesSayWhatWholeOnesDo(t *testing.T) {
	for version := 2; version <= 3; version++ {
		tb := laketest.New(t).Table("db.t", "id long, region string, x double", laketest.PartitionBy("region"), laketest.Version(version))
		tb.Append(row{"id": 1, "region": "", "x": 0.5}, row{"id": 2, "region": "NO"}, row{"id": 3, "region": "NO"}, row{"id": 4})
		tb.DeleteWhere(func(r row) bool { return r["id"] == int64(2) })
		tbl := tb.Load()
		light, err := tbl.Files(icebergavro.Light(t.Context()), tbl.Head(""))
		if err != nil {
			t.Fatal(err)
		}
		whole := filesOf(t, tbl)
		got, want := slices.Concat(light.Data, light.Deletes), slices.Concat(whole.Data, whole.Deletes)
		if len(got) != 4 || len(want) != 4 {
			t.Fatalf("%d light files and %d whole ones, want 4", len(got), len(want))
		}
		for i := range got {
			if said(got[i]) != said(want[i]) {
				t.Errorf("v%d: the light file says\n%s, and the whole one\n%s", version, said(got[i]), said(want[i]))
			}
		}
	}
}

// regions makes a table with a manifest for each of six partitions. Each has two files, and an equality delete on both.
func regions(t *testing.T) (*laketest.Lake, *laketest.Table) {
	l := laketest.New(t)
	tb := l.Table("db.t", "id long, region long", laketest.PartitionBy("region"))
	var deletes []iceberg.DataFile
	for region := range int64(6) {
		in := map[int]any{1000: region}
		commit(t, tb, lake.Change{Add: []iceberg.DataFile{entryIn(t, tb.Load(), iceberg.EntryContentData, in), entryIn(t, tb.Load(), iceberg.EntryContentData, in)}})
		deletes = append(deletes, entryIn(t, tb.Load(), iceberg.EntryContentEqDeletes, in))
	}
	commit(t, tb, lake.Change{Operation: table.OpDelete, Add: deletes})
	return l, tb
}

func folding(t *testing.T, tbl *lake.Table, region int64) lake.Change {
	files := filesOf(t, tbl)
	return lake.Change{
		Operation: table.OpReplace, Add: []iceberg.DataFile{entryIn(t, tbl, iceberg.EntryContentData, map[int]any{1000: region})},
		Remove: slices.DeleteFunc(slices.Concat(files.Data, files.Deletes), func(f lake.File) bool { return f.Partition()[1000] != region }),
	}
}

func TestDroppingDeletesReadsOtherPartitionsOnlyOnce(t *testing.T) {
	l, tb := regions(t)
	last := folding(t, tb.Load(), 5).Remove[0].Manifest
	ctx := recall.New(1 << 20).Mark(t.Context())
	for region, want := range []int{1, 0, 0} {
		base := tb.Load()
		change := folding(t, base, int64(region))
		l.Faults.Calls()
		if _, err := base.Commit(ctx, change); err != nil {
			t.Fatal(err)
		}
		if calls := fmt.Sprint(l.Faults.Calls()); strings.Count(calls, last) != want {
			t.Errorf("commit %d read another partition's manifest %d times, want %d", region, strings.Count(calls, last), want)
		}
	}
}

func TestDeletesThatStillApplyAreKeptWhateverTheListSays(t *testing.T) {
	_, tb := regions(t)
	tbl := commit(t, tb, lake.Change{Restore: []lake.File{{
		DataFile: entryIn(t, tb.Load(), iceberg.EntryContentData, map[int]any{1000: int64(2)}), Sequence: 1,
	}}})
	laketest.EditAvro(t, tbl.Head("").ManifestList, func(list *laketest.Avro) { // it claims the partition 9
		summary := laketest.Summary(list.Records[0])
		summary["lower_bound"], summary["upper_bound"] = []byte{9, 0, 0, 0, 0, 0, 0, 0}, []byte{9, 0, 0, 0, 0, 0, 0, 0}
	})
	change := folding(t, tb.Load(), 2)
	change.Remove = slices.DeleteFunc(change.Remove, func(f lake.File) bool { return f.AddedBy == tbl.Head("").SnapshotID })
	if _, err := tb.Load().Commit(t.Context(), change); !errors.Is(err, lake.ErrRefused) || !strings.Contains(err.Error(), "still apply") {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestOneCommitMergesOnlySoManyEntries(t *testing.T) {
	const each = 9000
	tb := laketest.New(t).Table("db.t", "id long")
	for range 7 {
		tbl, files := tb.Load(), make([]iceberg.DataFile, each)
		for i := range files {
			files[i] = entryIn(t, tbl, iceberg.EntryContentData, nil)
		}
		commit(t, tb, lake.Change{Add: files})
	}
	tbl := merge(t, tb)
	manifests, err := tbl.Manifests(t.Context(), tbl.Head(""))
	if err != nil {
		t.Fatal(err)
	}
	var got []int
	for _, m := range manifests {
		got = append(got, icebergavro.LiveFiles(m))
	}
	if want := []int{5 * each, each, each}; !slices.Equal(got, want) {
		t.Errorf("the manifests have %v files, want %v", got, want)
	}
}

func TestARewriteMergesNoOtherManifests(t *testing.T) {
	_, tb := regions(t)
	tb.SetProperty("commit.manifest.min-count-to-merge", "2")
	other := folding(t, tb.Load(), 5).Remove[0].Manifest
	if now := folding(t, commit(t, tb, folding(t, tb.Load(), 0)), 5).Remove[0].Manifest; now != other {
		t.Errorf("another partition's files moved to %s", now)
	}
}
