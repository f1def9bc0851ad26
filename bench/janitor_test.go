//go:build bench

package bench

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// janitorTable makes a table of empty files, ten days old: 100 appends, a commit that removes a fifth of them,
// and one orphan for every 20 files. It returns the table's name and its data folder.
func janitorTable(t *testing.T, l *lake.Lake, name lake.Name, files int) (string, string) {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	tbl, err := l.Create(t.Context(), name, lake.Definition{Schema: laketest.Schema(t, "a long, b long, c long, d long, e long, f long, g long, h long")})
	check(err)
	old := time.Now().AddDate(0, 0, -10)
	touch := func(location string) {
		path, _ := storage.LocalPath(location)
		check(os.MkdirAll(filepath.Dir(path), 0o777))
		check(os.WriteFile(path, nil, 0o666))
		check(os.Chtimes(path, old, old))
	}
	counts, bounds := map[int]int64{}, map[int][]byte{}
	for id := 1; id <= 8; id++ {
		counts[id], bounds[id] = 1000, make([]byte, 8)
	}
	for commit := range 100 {
		var change lake.Change
		for i := range files / 100 {
			path := tbl.NewDataPath(fmt.Sprint("batch", commit), fmt.Sprintf("%d-%d.parquet", commit, i))
			f, err := iceberg.NewDataFileBuilder(tbl.Metadata.PartitionSpec(), iceberg.EntryContentData, path, iceberg.ParquetFile, nil, nil, nil, 1000, 1<<20)
			check(err)
			change.Add = append(change.Add, f.ColumnSizes(counts).ValueCounts(counts).NullValueCounts(counts).LowerBoundValues(bounds).UpperBoundValues(bounds).Build())
			if touch(path); i%20 == 0 {
				touch(strings.TrimSuffix(path, ".parquet") + "-orphan.parquet")
			}
		}
		tbl, err = tbl.Commit(t.Context(), change)
		check(err)
	}
	live, err := tbl.Files(t.Context(), tbl.Head(""))
	check(err)
	_, err = tbl.Commit(t.Context(), lake.Change{Operation: table.OpDelete, Remove: live.Data[:files/5]})
	check(err)
	dir, _ := storage.LocalPath(tbl.DataDir())
	return name.String(), dir
}

func janitorCount(t *testing.T, dir string) (n int) {
	if err := filepath.WalkDir(dir, func(_ string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			n++
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return n
}

// TestBenchJanitorAgainstSpark times expiry and orphan removal, to the point where the files are gone.
func TestBenchJanitorAgainstSpark(t *testing.T) {
	const files = 100_000
	shared, ns := engines.Shared(t, engines.LocalCatalog), engines.Namespace(t)
	c, err := jdbc.Open(jdbc.Options{Name: shared.Name, URI: shared.URI, Warehouse: shared.Warehouse, Store: storage.Local{}})
	if err != nil {
		t.Fatal(err)
	}
	l := lake.New()
	l.Add(shared.Name, c)
	defer l.Close()
	build := func(name string, files int) (string, string) {
		return janitorTable(t, l, lake.Name{Catalog: shared.Name, Namespace: ns, Table: name}, files)
	}
	warmUp, _ := build("warm_up", files/10)
	theirs, theirDir := build("theirs", files)
	ours, ourDir := build("ours", files)

	spark := engines.Spark(t)
	expire := "CALL iceberg.system.expire_snapshots(table => '%s', older_than => TIMESTAMP '2100-01-01 00:00:00', retain_last => 1)"
	orphans := "CALL iceberg.system.remove_orphan_files(table => '%s')"
	spark.Exec(t, fmt.Sprintf(expire, warmUp), fmt.Sprintf(orphans, warmUp))

	config := filepath.Join(engines.Configure(t, engines.Config(t)).Dir, "sastrugi.yaml")
	var peak int64
	run := func(args ...string) time.Duration {
		cmd, start := exec.Command(engines.Binary(t), append(args, "--config", config)...), time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %v\n%s", args, err, out)
		}
		peak = max(peak, cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)
		return time.Since(start)
	}
	for _, step := range []struct {
		name, sql, flag, age string
		left                 int
		clean, withSweep     target
	}{
		{"expiry", expire, "--snapshots-older-than", "0s", files * 85 / 100, atLeast(5), atLeast(5)},
		{"orphans", orphans, "--orphans-older-than", "3d", files * 80 / 100, atLeast(5), atLeast(5)},
	} {
		peer := spark.Query(t, fmt.Sprintf(step.sql, theirs)).Elapsed
		find, erase := run("clean", ours, step.flag, step.age), run("trash", "sweep", "--grace", "0s")
		if a, b := janitorCount(t, ourDir), janitorCount(t, theirDir); a != step.left || b != step.left {
			t.Fatalf("after %s we left %d files and Spark %d, want %d", step.name, a, b, step.left)
		}
		t.Logf("%s: Spark %.1f s; clean %.1f s (%.1fx); with the sweep %.1f s (%.1fx)", step.name,
			peer.Seconds(), find.Seconds(), peer.Seconds()/find.Seconds(), (find + erase).Seconds(), peer.Seconds()/(find+erase).Seconds())
		step.clean.check(t, step.name+", times Spark's speed", peer.Seconds()/find.Seconds())
		step.withSweep.check(t, step.name+" with the sweep, times Spark's speed", peer.Seconds()/(find+erase).Seconds())
	}
	atMost(1024).check(t, "peak memory in MiB", float64(peak)/1024)
}
