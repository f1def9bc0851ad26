package janitor

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

func TestPlanOrphans(t *testing.T) {
	now := time.Now()
	old := now.Add(-time.Hour)
	var many []string
	for i := range 20 {
		many = append(many, fmt.Sprintf("s3://b/t/o%d", i))
	}
	for _, c := range []struct {
		name                     string
		referenced, listed, want []string
		modified                 time.Time
		refusal                  string
	}{
		{"schemes", []string{"s3a://b/t/f"}, []string{"s3://b/t/f", "s3://b/t/orphan"}, []string{"s3://b/t/orphan"}, old, ""},
		{"file spellings", []string{"file:/t/f", "/t//g"}, []string{"file:///t/f", "file:///t/g"}, nil, old, ""},
		{"escapes", []string{"s3://b/t/p=a%20b/f", "s3://b/t/p=%252F/g"}, []string{"s3://b/t/p=a b/f", "s3://b/t/p=%2F/g"}, nil, old, ""},
		{"unknown alias", []string{"hdfs://old-name/t/f"}, []string{"hdfs://new-name/t/f"}, nil, old, "two names"},
		{"young", nil, []string{"s3://b/t/f"}, nil, now.Add(time.Minute), ""},
		{"no time", nil, []string{"s3://b/t/f"}, nil, time.Time{}, ""},
		{"zero time", nil, []string{"s3://b/t/f"}, nil, time.Unix(0, 0), ""},
		{"implausible", []string{"s3://b/t/f"}, append([]string{"s3://b/t/f"}, many...), nil, old, "implausible"},
	} {
		t.Run(c.name, func(t *testing.T) {
			e := evidence{listed: map[string]storage.Info{}, referenced: map[string]reference{}}
			for _, path := range c.referenced {
				e.refer(storage.Info{Path: path, Size: 1})
			}
			for _, path := range c.listed {
				if !e.see(path) {
					e.listed[trash.Key(path)] = storage.Info{Path: path, Size: 1, Modified: c.modified}
				}
			}
			files, err := planOrphans(e, now, 0.5)
			if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("error %v, want %q", err, c.refusal)
			}
			var got []string
			for _, f := range files {
				got = append(got, f.Path)
			}
			wantSame(t, "orphans", got, c.want...)
		})
	}
}

func TestOnlyTheOrphanGoes(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long, p string", laketest.PartitionBy("p"))
	tb.Append(row{"id": 1, "p": "a/b c"}, row{"id": 2, "p": "a/b c"}, row{"id": 3, "p": "é"})
	tb.DeleteWhere(func(r row) bool { return r["id"] == int64(1) })
	head := tb.DeleteEqual(row{"id": 3, "p": "é"})
	location := tb.Load().Metadata.Location()
	stats := h.plant(location+"/metadata/table.stats", "puffin")
	tb.Update(table.NewSetStatisticsUpdate(table.StatisticsFile{SnapshotID: head, StatisticsPath: stats, BlobMetadata: []table.BlobMetadata{}}))
	h.plant(location+"/metadata/version-hint.text", "4")
	h.plant(location+"/_checkpoints/offsets/0", "v1")
	nested := h.Table("db.nested", "id long", laketest.Location(location+"/nested"))
	nested.Append(row{"id": 7})
	h.plant(location+"/unlisted/metadata/00000-x.metadata.json", `{"table-uuid":"of a catalog that we do not know"}`)
	h.plant(location+"/unlisted/data/f.parquet", "rows")
	orphan := h.plant(location+"/data/p=x/orphan.parquet", "rows")

	wantSame(t, "orphans", h.clean(tb, onlyOrphans).Orphans.Files, orphan)
	wantSame(t, "orphans of a second run", h.clean(tb, onlyOrphans).Orphans.Files)
	wantSame(t, "erased", h.emptyTrash(), orphan)
	h.clean(tb, everything)
	h.emptyTrash()
	h.checkWhole(tb)
	wantSame(t, "ids", tb.Ints("id"), 2)
	wantSame(t, "ids of the nested table", nested.Ints("id"), 7)
}

func TestSharedLocationIsRefused(t *testing.T) {
	for _, known := range []bool{true, false} {
		h := newHarness(t)
		h.NewCatalog("other")
		a := h.Table("db.a", "id long")
		b := h.Table("other.db.b", "id long", laketest.Location(a.Load().Metadata.Location()))
		b.Append(row{"id": 1})
		if !known {
			h.Remove("other")
		}
		if _, err := h.Clean(t.Context(), a.Name, Request{Policy: onlyOrphans}); err == nil || !strings.Contains(err.Error(), "shares") {
			t.Errorf("clean: %v", err)
		}
		wantSame(t, "erased", h.emptyTrash())
		wantSame(t, "ids", b.Ints("id"), 1)
	}
}

func TestUnreadableEvidenceStopsTheRun(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	tb.Append(row{"id": 1})
	h.Faults.At(0, laketest.Refuse, "List")
	if _, err := h.Clean(t.Context(), tb.Name, Request{Policy: onlyOrphans}); err == nil {
		t.Error("a failed listing did not stop the run")
	}
	manifest, _ := storage.LocalPath(h.files(tb).Data[0].Manifest)
	data := must(os.ReadFile(manifest))
	// Cut just after the header, which ends with the same 16 bytes as the file.
	header := strings.Index(string(data), string(data[len(data)-16:])) + 16
	for _, size := range []int{len(data) - 5, header, 0} {
		h.plant(manifest, string(data[:size]))
		if _, err := h.Clean(t.Context(), tb.Name, Request{Policy: onlyOrphans}); err == nil || !strings.Contains(err.Error(), "manifest") {
			t.Errorf("a manifest cut to %d bytes gave %v", size, err)
		}
	}
	wantSame(t, "erased", h.emptyTrash())
}

func TestAFileCommittedDuringTheListingIsNoOrphan(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	tb.Append(row{"id": 1})
	slow, orphan := tb.WriteFiles(row{"id": 2}), h.plant(tb.Load().DataDir()+"/orphan.parquet", "rows")
	h.Faults.Once("List", func() { tb.AppendFiles(slow...) })
	wantSame(t, "orphans", h.clean(tb, onlyOrphans).Orphans.Files, orphan)
	wantSame(t, "ids", tb.Ints("id"), 1, 2)
}

func TestOrphansAreWeighedAgainstTheFilesThatTheTableNames(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	tb.Append(row{"id": 1})
	var orphans []string
	for i := range 2 * plausibleOrphans {
		orphans = append(orphans, h.plant(fmt.Sprint(tb.Load().DataDir(), "/orphan-", i), "x"))
	}
	wantSame(t, "orphans", h.clean(tb, onlyOrphans).Orphans.Files, orphans...)
}

func TestOrphanCommittedLaterIsSpared(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	slow := tb.WriteFiles(row{"id": 1})
	wantSame(t, "orphans", h.clean(tb, onlyOrphans).Orphans.Files, slow[0].FilePath())
	tb.AppendFiles(slow...)
	renamed := lake.Name{Catalog: tb.Name.Catalog, Namespace: "db", Table: "renamed"}
	if err := h.Raw(tb.Name.Catalog).Rename(t.Context(), tb.Name, renamed); err != nil {
		t.Fatal(err)
	}
	wantSame(t, "erased", h.emptyTrash())
	wantSame(t, "ids", h.Open(renamed).Ints("id"), 1)
}

func TestFlinkPendingFilesStay(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	pending := tb.WriteFiles(row{"id": 1})[0]
	path := tb.Load().MetadataDir() + "/" + strings.Repeat("ab", 16) + "-operator-00000-0-1-00001.avro"
	entry := lake.Entry{File: lake.File{DataFile: pending, Sequence: -1, FileSequence: -1}, Status: iceberg.EntryStatusADDED}
	_, data, _, err := tb.Load().EncodeManifest(path, 0, []lake.Entry{entry}, 1)
	if err != nil {
		t.Fatal(err)
	}
	h.plant(path, string(data))
	h.ahead = 10 * day
	wantSame(t, "orphans", h.clean(tb, onlyOrphans).Orphans.Files)
	h.ahead = 40 * day
	wantSame(t, "orphans once the job is long dead", h.clean(tb, onlyOrphans).Orphans.Files, path, pending.FilePath())
}
