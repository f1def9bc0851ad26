//go:build bench

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/arrival"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// The table is a made-up clickstream, in order of time and in the small files that a streaming writer leaves.
const (
	rewriteColumns = `event_id long, ts timestamptz, user_id long, session_id string, event_type string, country string, device string,
		product_id int, price decimal(9,2), duration_ms int, latitude double, longitude double, url string, attributes string`
	rewriteRowsSQL = `SELECT i AS event_id, make_timestamptz(1700000000000000 + i * 100000 + (a %% 100000)::BIGINT) AS ts,
		(pow(b %% 1000000 / 1e6, 2) * 5e6)::BIGINT AS user_id, md5((b %% 1000000 + i // 50000 * 1000000)::VARCHAR) AS session_id,
		['view', 'view', 'view', 'click', 'click', 'search', 'cart', 'purchase'][1 + ((a >> 20) %% 8)::INT] AS event_type,
		'country-' || (pow((b >> 20) %% 1000 / 1e3, 3) * 120)::INT AS country, ['ios', 'android', 'web', 'tv'][1 + ((b >> 32) %% 4)::INT] AS device,
		(a >> 24) %% 200000 AS product_id, CASE WHEN (a >> 20) %% 8 > 5 THEN (a >> 44) %% 50000 / 100 END AS price, (b >> 40) %% 60000 AS duration_ms,
		c %% 180000000 / 1e6 - 90 AS latitude, (c >> 30) %% 360000000 / 1e6 - 180 AS longitude,
		'https://shop.example/c/' || (a >> 24) %% 200000 %% 400 || '/p/' || (a >> 24) %% 200000 || '?ref=' || hex(d %% 16777216) AS url,
		'{"trace":"' || md5(i::VARCHAR) || '","experiment":' || (d >> 24) %% 50 || ',"request":"' || hex(hash(i, 5)) || '"}' AS attributes
		FROM (SELECT i, hash(hash(i, 1)) a, hash(hash(i, 2)) b, hash(hash(i, 3)) c, hash(hash(i, 4)) d FROM range(%d, %d) t(i))`
	rewriteInputFile = 2 * units.MiB
	rewriteBatchRows = 1_000_000
)

// rewriteCodec compresses the input and every output, at its default level.
var rewriteCodec = cmp.Or(os.Getenv("SASTRUGI_BENCH_CODEC"), "snappy")

// rewriteShape is "flat", or "nested" for the same values with some of them in a struct and a map.
var rewriteShape = cmp.Or(os.Getenv("SASTRUGI_BENCH_SHAPE"), "flat")

// rewriteShapes gives each shape's columns, and how its rows are made from the flat ones.
var rewriteShapes = map[string]struct{ columns, selection string }{
	"flat": {rewriteColumns, "*"},
	"nested": {
		`event_id long, ts timestamptz, user_id long, session_id string, event_type string, product_id int, price decimal(9,2),
			url string, place struct<country string, latitude double, longitude double>, attributes map<string,string>`,
		`* EXCLUDE (attributes), {'country': country, 'latitude': latitude, 'longitude': longitude} AS place,
			MAP {'device': device, 'duration': duration_ms::VARCHAR, 'trace': md5(event_id::VARCHAR)} AS attributes`,
	},
}

func rewriteMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rewriteSize is the size of the table: $SASTRUGI_BENCH_SIZE, or 2 GiB.
func rewriteSize(t *testing.T) int64 {
	size, err := units.ParseSize(cmp.Or(os.Getenv("SASTRUGI_BENCH_SIZE"), "2GiB"))
	rewriteMust(t, err)
	return int64(size)
}

func rewriteLake(t *testing.T, name, uri, warehouse string) *lake.Lake {
	catalog, err := jdbc.Open(jdbc.Options{Name: name, URI: uri, Warehouse: warehouse, Store: storage.Local{}})
	rewriteMust(t, err)
	l := lake.New()
	l.Add(name, catalog)
	t.Cleanup(func() { l.Close() })
	return l
}

func rewriteDefinition(t *testing.T) lake.Definition {
	shape, ok := rewriteShapes[rewriteShape]
	if !ok {
		t.Fatalf("SASTRUGI_BENCH_SHAPE is %q, and must be flat or nested", rewriteShape)
	}
	return lake.Definition{Schema: laketest.Schema(t, shape.columns), Properties: iceberg.Properties{
		"write.parquet.compression-codec": rewriteCodec,
		"write.target-file-size-bytes":    fmt.Sprint(rewriteOutputFile),
	}}
}

func rewriteFiles(t *testing.T, tbl *lake.Table) (files *lake.Files, size, count int64) {
	files, err := tbl.Files(t.Context(), tbl.Head(""))
	rewriteMust(t, err)
	for _, f := range files.Data {
		size, count = size+f.FileSizeBytes(), count+f.Count()
	}
	return files, size, count
}

// rewriteData returns at least size bytes of files, with position deletes on one row in twenty. They are made once,
// and kept in the user's cache folder.
func rewriteData(t *testing.T, size int64) *lake.Files {
	cache, err := os.UserCacheDir()
	rewriteMust(t, err)
	dir := filepath.Join(cache, "sastrugi", "bench-clickstream-2-"+rewriteCodec)
	if rewriteShape != "flat" {
		dir += "-" + rewriteShape
	}
	rewriteMust(t, os.MkdirAll(dir, 0o755))
	l := rewriteLake(t, "cache", "sqlite:"+filepath.Join(dir, "catalog.db"), "file://"+dir)
	name := lake.Name{Catalog: "cache", Namespace: "bench", Table: "events"}
	tbl, err := l.Load(t.Context(), name)
	if errors.Is(err, lake.ErrNotFound) {
		tbl, err = l.Create(t.Context(), name, rewriteDefinition(t))
	}
	rewriteMust(t, err)
	files, have, count := rewriteFiles(t, tbl)
	for ; have < size; files, have, count = rewriteFiles(t, tbl) {
		tbl = rewriteAddBatch(t, tbl, count)
	}
	slices.SortFunc(files.Data, arrival.Compare)
	chosen := &lake.Files{}
	for _, f := range files.Data {
		if size > 0 {
			chosen.Data, chosen.Deletes = append(chosen.Data, f), append(chosen.Deletes, files.DeletesFor(f)...)
		}
		size -= f.FileSizeBytes()
	}
	return chosen
}

func rewriteAddBatch(t *testing.T, tbl *lake.Table, first int64) *lake.Table {
	sess, err := duck.Open(t.Context(), duck.Options{})
	rewriteMust(t, err)
	defer sess.Close()
	flat := fmt.Sprintf(rewriteRowsSQL, first, first+rewriteBatchRows)
	files, err := rows.Write(t.Context(), sess, tbl, "SELECT "+rewriteShapes[rewriteShape].selection+" FROM ("+flat+")",
		rows.WriteOptions{FileSize: int64(rewriteInputFile), RowGroupSize: int64(rewriteInputFile)})
	rewriteMust(t, err)
	for _, f := range files {
		files = append(files, rewriteDeletes(t, sess, f))
	}
	tbl, err = tbl.Commit(t.Context(), lake.Change{Operation: table.OpOverwrite, Add: files})
	rewriteMust(t, err)
	return tbl
}

func rewriteDeletes(t *testing.T, sess *duck.Session, data iceberg.DataFile) iceberg.DataFile {
	const pathField, positionField = 2147483546, 2147483545
	location := data.FilePath() + "-deletes.parquet"
	path, _ := storage.LocalPath(location)
	var count int64
	rewriteMust(t, sess.QueryRow(t.Context(), fmt.Sprintf(
		"COPY (SELECT %s file_path, pos FROM range(%d) t(pos) WHERE hash(pos) %% 20 = 0) TO %s (COMPRESSION zstd, FIELD_IDS {file_path: %d, pos: %d})",
		duck.String(data.FilePath()), data.Count(), duck.String(path), pathField, positionField)).Scan(&count))
	info, err := os.Stat(path)
	rewriteMust(t, err)
	b, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentPosDeletes, location, iceberg.ParquetFile, nil, nil, nil, count, info.Size())
	rewriteMust(t, err)
	bound := map[int][]byte{pathField: []byte(data.FilePath())}
	return b.LowerBoundValues(bound).UpperBoundValues(bound).Build()
}

// rewriteTable makes a table in the engines' catalog that refers to the cached files. No engine deletes a file when it rewrites it.
func rewriteTable(t *testing.T, size int64, withDeletes bool) *lake.Table {
	files, shared := rewriteData(t, size), engines.Shared(t, engines.LocalCatalog)
	name := lake.Name{Catalog: shared.Name, Namespace: shared.Namespace(t), Table: "events"}
	tbl, err := rewriteLake(t, shared.Name, shared.URI, shared.Warehouse).Create(t.Context(), name, rewriteDefinition(t))
	rewriteMust(t, err)
	add := func(op table.Operation, files []lake.File) {
		change := lake.Change{Operation: op}
		for _, f := range files {
			change.Add = append(change.Add, f.DataFile)
		}
		tbl, err = tbl.Commit(t.Context(), change)
		rewriteMust(t, err)
	}
	if add(table.OpAppend, files.Data); withDeletes {
		add(table.OpDelete, files.Deletes)
	}
	return tbl
}

// TestBenchRewriteData only makes the files, so that the other parts start at once.
func TestBenchRewriteData(t *testing.T) {
	files, size, count := rewriteFiles(t, rewriteTable(t, rewriteSize(t), true))
	t.Logf("%d rows in %d files of %s in all, and %d delete files", count, len(files.Data), units.Bytes(size), len(files.Deletes))
}
