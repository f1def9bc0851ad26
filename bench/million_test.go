//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/recall"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/optimizer"
)

const (
	fewerFiles   = 100_000
	millionFiles = 1_000_000
)

// TestBenchMillionGrowth sets work on one partition of a million files beside the same on 100,000.
func TestBenchMillionGrowth(t *testing.T) {
	for _, work := range []struct {
		name string
		run  func(t *testing.T, files int) float64
	}{{"plan", planOne}, {"explain", explainOne}, {"commit", commitOne}, {"deletes", foldOne}} {
		t.Run(work.name, func(t *testing.T) {
			var seconds []float64
			for _, files := range []int{fewerFiles, millionFiles} {
				seconds = append(seconds, work.run(t, files))
			}
			fmt.Printf("%-8s %.3f s on 100,000 files, %.3f s on a million\n", work.name, seconds[0], seconds[1])
			atMost(2).check(t, work.name+", times its time on 100,000 files", seconds[1]/seconds[0])
		})
	}
}

func planOne(t *testing.T, files int) float64 {
	_, tbl := largeTable(t, files)
	run := commands(t, engines.Config(t))
	return medianSeconds(t, func() time.Duration {
		ran := run("optimize", tbl.Name.String(), "--where", "part = 777", "--dry-run", "--json")
		if p := planOf(t, ran); p.Files != largePerPartition {
			t.Fatalf("planned %d files", p.Files)
		}
		return ran.took
	})
}

func explainOne(t *testing.T, files int) float64 {
	_, tbl := largeTable(t, files)
	run := commands(t, engines.Config(t))
	return medianSeconds(t, func() time.Duration {
		ran := run("explain", "SELECT * FROM "+tbl.Name.String()+" WHERE part = 777", "--json")
		var p plan.Plan
		if rewriteMust(t, json.Unmarshal(ran.output, &p)); len(p.Files) != largePerPartition || p.Scans[0].Total.Files != files {
			t.Fatalf("it reads %d files: %+v", len(p.Files), p.Scans)
		}
		return ran.took
	})
}

// replacement returns a change that makes one file of a partition's, and drops its delete files.
func replacement(t *testing.T, tbl *lake.Table, partition int) lake.Change {
	manifests, err := tbl.Manifests(t.Context(), tbl.Head(""))
	rewriteMust(t, err)
	files, err := tbl.FilesIn(t.Context(), slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool {
		bound := func(b *[]byte) int { return int((*b)[0]) | int((*b)[1])<<8 }
		return bound(m.Partitions()[0].LowerBound) > partition || bound(m.Partitions()[0].UpperBound) < partition
	}))
	rewriteMust(t, err)
	inputs := slices.DeleteFunc(slices.Concat(files.Data, files.Deletes), func(f lake.File) bool { return f.Partition()[1000] != int32(partition) })
	if len(inputs) < largePerPartition {
		t.Fatalf("partition %d has %d files", partition, len(inputs))
	}
	output := largeFile(t, tbl, partition, rand.New(rand.NewPCG(1, 1)))
	return lake.Change{Operation: table.OpReplace, Remove: inputs, Add: []iceberg.DataFile{output}}
}

// commitOne times a compaction's commit, each in another manifest.
func commitOne(t *testing.T, files int) float64 {
	_, tbl := largeTable(t, files)
	partition := 0
	return medianSeconds(t, func() time.Duration {
		partition += largePerCommit / largePerPartition
		change, start := replacement(t, tbl, partition), time.Now()
		now, err := tbl.Commit(t.Context(), change)
		rewriteMust(t, err)
		tbl = now
		return time.Since(start)
	})
}

// foldOne is commitOne for a compaction that drops a delete file. The first that a daemon makes reads every manifest.
func foldOne(t *testing.T, files int) float64 {
	_, tbl := largeTable(t, files)
	ctx, partition := recall.New(32*units.MiB).Mark(t.Context()), 0
	fold := func() time.Duration {
		partition += largePerCommit / largePerPartition
		deletes, err := iceberg.NewDataFileBuilder(tbl.Metadata.PartitionSpec(), iceberg.EntryContentEqDeletes, largePath(tbl, partition, "deletes"),
			iceberg.ParquetFile, map[int]any{1000: int32(partition)}, nil, nil, 1, 1)
		rewriteMust(t, err)
		tbl, err = tbl.Commit(t.Context(), lake.Change{Operation: table.OpDelete, Add: []iceberg.DataFile{deletes.EqualityFieldIDs([]int{2}).Build()}})
		rewriteMust(t, err)
		change, start := replacement(t, tbl, partition), time.Now()
		tbl, err = tbl.Commit(ctx, change)
		rewriteMust(t, err)
		return time.Since(start)
	}
	var err error
	tbl, err = tbl.SetProperties(t.Context(), map[string]string{mergeManifests: "false"}) // or adding the delete files would merge some
	rewriteMust(t, err)
	fmt.Printf("deletes  %.3f s for the first commit on %d files\n", fold().Seconds(), files)
	return medianSeconds(t, fold)
}

func TestBenchMillionInspect(t *testing.T) {
	_, tbl := largeTable(t, millionFiles)
	ran := commands(t, engines.Config(t))("inspect", tbl.Name.String(), "--json")
	var d optimizer.TableDetail
	if rewriteMust(t, json.Unmarshal(ran.output, &d)); d.DataFiles != millionFiles || d.PartitionCount != millionFiles/largePerPartition {
		t.Fatalf("it found %d files in %d partitions", d.DataFiles, d.PartitionCount)
	}
	fmt.Printf("inspect  %.1f s\n", ran.took.Seconds())
	atMost(1024).check(t, "inspect, peak memory in MiB", float64(ran.peak)/units.MiB)
}

// TestBenchMillionOrphans times the removal of one orphan for every 20 files, to the point where they are gone.
func TestBenchMillionOrphans(t *testing.T) {
	const procedure = "CALL iceberg.system.remove_orphan_files(table => '%s')"
	timed := func(tbl *lake.Table, files int, remove func() time.Duration) time.Duration {
		for i := 0; i < files; i += 20 {
			touchOld(t, largePath(tbl, i/largePerPartition, fmt.Sprint("orphan-", i)))
		}
		took := remove()
		if dir, _ := storage.LocalPath(tbl.DataDir()); janitorCount(t, dir) != files {
			t.Fatalf("%d files are left, want %d", janitorCount(t, dir), files)
		}
		return took
	}
	_, tbl := largeTable(t, millionFiles)
	var peak int64
	ours := medianSeconds(t, func() time.Duration {
		return timed(tbl, millionFiles, func() time.Duration {
			run := commands(t, engines.Config(t))
			search, sweep := run("clean", tbl.Name.String(), "--orphans-older-than", "3d"), run("trash", "sweep", "--grace", "0s")
			fmt.Printf("orphans  sastrugi: %.1f s to search, %.1f s to sweep\n", search.took.Seconds(), sweep.took.Seconds())
			peak = max(peak, search.peak, sweep.peak)
			return search.took + sweep.took
		})
	})
	atMost(1024).check(t, "orphans, peak memory in MiB", float64(peak)/units.MiB)
	t.Run("Spark", func(t *testing.T) {
		spark := engines.Spark(t)
		theirs := func(tbl *lake.Table, files int) time.Duration {
			took := timed(tbl, files, func() time.Duration { return spark.Query(t, fmt.Sprintf(procedure, tbl.Name)).Elapsed })
			fmt.Printf("orphans  Spark: %.1f s on %d files\n", took.Seconds(), files)
			return took
		}
		_, warmUp := largeTable(t, fewerFiles)
		theirs(warmUp, fewerFiles)
		goal := atLeast(4)
		speed := goal.medianFigure(t, func() float64 { return theirs(tbl, millionFiles).Seconds() / ours })
		goal.check(t, "orphans with the sweep, times Spark's speed", speed)
	})
}
