//go:build bench

package bench

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// The large tables have ten columns, and one snapshot and one manifest for each commit. Their data files are empty.
const (
	largePerPartition = 100
	largePerCommit    = 5000
	mergeManifests    = "commit.manifest-merge.enabled"
)

// touchOld makes an empty file that is ten days old.
func touchOld(t *testing.T, location string) {
	path, _ := storage.LocalPath(location)
	old := time.Now().AddDate(0, 0, -10)
	rewriteMust(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, nil, 0o666), os.Chtimes(path, old, old)))
}

func largePath(tbl *lake.Table, partition int, name string) string {
	return tbl.NewDataPath(fmt.Sprint("part=", partition), name+".parquet")
}

// largeFile describes a file with the name and the metrics that Spark would give it.
func largeFile(t *testing.T, tbl *lake.Table, partition int, random *rand.Rand) iceberg.DataFile {
	bound := func(v int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(v)) }
	sizes, counts, nulls, lower, upper := map[int]int64{}, map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
	rows, size := 1+random.Int64N(1e6), units.MiB+random.Int64N(100*units.MiB)
	for id := 2; id <= planningColumns; id++ {
		low := random.Int64N(1e6)
		sizes[id], counts[id], nulls[id] = random.Int64N(size/planningColumns), rows, 0
		lower[id], upper[id] = bound(low), bound(low+random.Int64N(1e6))
	}
	name := fmt.Sprintf("00000-0-%016x%016x-0-00001", random.Uint64(), random.Uint64())
	b, err := iceberg.NewDataFileBuilder(tbl.Metadata.PartitionSpec(), iceberg.EntryContentData, largePath(tbl, partition, name),
		iceberg.ParquetFile, map[int]any{1000: int32(partition)}, nil, nil, rows, size)
	rewriteMust(t, err)
	return b.ColumnSizes(sizes).ValueCounts(counts).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).
		SplitOffsets([]int64{4}).Build()
}

// cachedLarge returns a table of so many files. It is made once, and kept in the user's cache folder.
func cachedLarge(t *testing.T, files int) *lake.Table {
	cache, err := os.UserCacheDir()
	rewriteMust(t, err)
	dir := filepath.Join(cache, "sastrugi", "bench-large-1")
	rewriteMust(t, os.MkdirAll(dir, 0o755))
	l := rewriteLake(t, "cache", "sqlite:"+filepath.Join(dir, "catalog.db"), "file://"+dir)
	name := lake.Name{Catalog: "cache", Namespace: "bench", Table: fmt.Sprint("files_", files)}
	tbl, err := l.Load(t.Context(), name)
	if errors.Is(err, lake.ErrNotFound) {
		schema := laketest.Schema(t, planningSchema())
		spec := iceberg.NewPartitionSpec(iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "part", Transform: iceberg.IdentityTransform{}})
		tbl, err = l.Create(t.Context(), name, lake.Definition{Schema: schema, Spec: &spec, Properties: iceberg.Properties{
			mergeManifests: "false", layout.Property: "sort(c2)",
		}})
	}
	rewriteMust(t, err)
	for first := len(tbl.Metadata.Snapshots()) * largePerCommit; first < files; first += largePerCommit {
		var change lake.Change
		random := rand.New(rand.NewPCG(uint64(first), 0))
		for i := first; i < first+largePerCommit; i++ {
			f := largeFile(t, tbl, i/largePerPartition, random)
			touchOld(t, f.FilePath())
			change.Add = append(change.Add, f)
		}
		if first+largePerCommit >= files {
			change.Properties = map[string]string{mergeManifests: ""}
		}
		tbl, err = tbl.Commit(t.Context(), change)
		rewriteMust(t, err)
	}
	return tbl
}

// largeTable registers a cached table in the engines' catalog. The metadata that a test adds to it is removed afterwards.
func largeTable(t *testing.T, files int) (*lake.Lake, *lake.Table) {
	cached, shared := cachedLarge(t, files), engines.Shared(t, engines.LocalCatalog)
	dir, _ := storage.LocalPath(cached.MetadataDir())
	metadata := func() []string {
		paths, err := filepath.Glob(filepath.Join(dir, "*"))
		rewriteMust(t, err)
		return paths
	}
	before := metadata()
	t.Cleanup(func() {
		for _, path := range metadata() {
			if !slices.Contains(before, path) {
				rewriteMust(t, os.Remove(path))
			}
		}
	})
	l := rewriteLake(t, shared.Name, shared.URI, shared.Warehouse)
	tbl, err := l.Register(t.Context(), lake.Name{Catalog: shared.Name, Namespace: shared.Namespace(t), Table: "large"}, cached.MetadataLocation)
	rewriteMust(t, err)
	return l, tbl
}
