//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/stores"
)

const storeLatency = 30 * time.Millisecond

// zstdTargets gives each peer's targets, by the name of the case.
var zstdTargets = map[string]map[string]target{
	"Comet": {"merge": atLeast(2), "deletes": atLeast(1.2), "sort": atLeast(1.5), "zorder": atLeast(1.5)},
	"Spark": {"merge": atLeast(3), "deletes": atLeast(3), "sort": atLeast(3), "zorder": atLeast(3)},
	"COPY":  {"merge": atMost(0.7), "sort": atMost(1.1)},
	"S3":    {"merge": atMost(1.2), "sort": atMost(1.2)},
}

// zstdMisses gives the recorded figures that miss their targets, by the name of the part.
var zstdMisses = map[string]float64{
	"Comet/flat/deletes": 0.99, "Comet/nested/merge": 1.72, "Comet/nested/deletes": 0.82,
	"Spark/flat/deletes": 2.13, "Spark/flat/sort": 2.44, "Spark/nested/deletes": 2.32,
}

// TestBenchRewriteZstd sets verified rewrites of zstd tables beside each peer. Its parts are named peer/shape/case.
// Ours and the peer's runs take turns, so that a machine whose speed drifts slows both alike.
func TestBenchRewriteZstd(t *testing.T) {
	ours := func(t *testing.T, c rewriteCase) float64 {
		took, _ := rewriteOurs(t, c, rewriteMemory)
		return took.Seconds()
	}
	against := func(peer string, start func(testing.TB) engines.SparkSession) {
		defer engines.StopJVMs() // or its heap would crowd the next part's files out of memory
		eachZstdCase(t, peer, "times the speed of "+peer, func(t *testing.T, c rewriteCase, goal target) float64 {
			rewrite := sparkRewrite(t, start(t), c)
			rewriteTimed(t, "warm-up", rewriteWarmUp, c, rewrite)
			return goal.medianFigure(t, func() float64 { return rewriteTimed(t, peer, rewriteSize(t), c, rewrite).Seconds() / ours(t, c) })
		})
	}
	against("Comet", engines.SparkWithComet)
	eachZstdCase(t, "COPY", "times the time of a bare COPY", func(t *testing.T, c rewriteCase, goal target) float64 {
		return goal.medianFigure(t, func() float64 { return ours(t, c) / bareCopy(t, c).Seconds() })
	})
	uploaded := map[string][]iceberg.DataFile{}
	shared := t
	eachZstdCase(t, "S3", "times the time without latency", func(t *testing.T, c rewriteCase, goal target) float64 {
		if uploaded[rewriteShape] == nil {
			uploaded[rewriteShape] = uploadToS3(shared)
		}
		files := uploaded[rewriteShape]
		return goal.medianFigure(t, func() float64 { return onS3(t, c, files, storeLatency).Seconds() / onS3(t, c, files, 0).Seconds() })
	})
	against("Spark", engines.Spark)
}

func eachZstdCase(t *testing.T, peer, what string, ratio func(*testing.T, rewriteCase, target) float64) {
	defer func(codec, shape string) { rewriteCodec, rewriteShape = codec, shape }(rewriteCodec, rewriteShape)
	for _, shape := range []string{"flat", "nested"} {
		rewriteCodec, rewriteShape = "zstd", shape
		for _, c := range rewriteCases {
			goal, ok := zstdTargets[peer][c.name]
			if !ok {
				continue
			}
			part := peer + "/" + shape + "/" + c.name
			if recorded, missed := zstdMisses[part]; missed {
				goal = goal.knownMiss(recorded, timingNoise)
			}
			t.Run(part, func(t *testing.T) { goal.check(t, shape+" "+c.name+", "+what, ratio(t, c, goal)) })
		}
	}
}

// bareCopy times DuckDB writing the rows to one file, with no metadata and no verification.
func bareCopy(t *testing.T, c rewriteCase) time.Duration {
	var paths []string
	for _, f := range rewriteData(t, rewriteSize(t)).Data {
		path, _ := storage.LocalPath(f.FilePath())
		paths = append(paths, path)
	}
	query, out := "FROM "+duck.Parquet(paths...), filepath.Join(t.TempDir(), "bare.parquet")
	if c.name == "sort" {
		query += " ORDER BY " + c.ours[1]
	}
	defer os.Remove(out)
	sess, err := duck.Open(t.Context(), duck.Options{Memory: rewriteMemory})
	rewriteMust(t, err)
	defer sess.Close()
	statement, start := fmt.Sprintf("COPY (%s) TO %s (COMPRESSION %s)", query, duck.String(out), rewriteCodec), time.Now()
	cpu := cpuOf(t, func() { rewriteMust(t, sess.Exec(t.Context(), statement)) })
	took := time.Since(start)
	info, err := os.Stat(out)
	rewriteMust(t, err)
	fmt.Printf("%-8s %-9s %6.1f s, %.1f s of CPU, to 1 file of %s\n",
		c.name, "bare COPY", took.Seconds(), cpu, units.Bytes(info.Size()))
	return took
}

// s3Table makes an empty table on the S3 server.
func s3Table(t *testing.T) *lake.Table {
	shared := engines.Shared(t, engines.S3Catalog)
	warehouse, err := stores.NewWarehouse(shared.Warehouse, shared.Properties)
	rewriteMust(t, err)
	catalog, err := jdbc.Open(jdbc.Options{Name: shared.Name, URI: shared.URI, Warehouse: shared.Warehouse, Store: stores.NewRouter(warehouse, nil)})
	rewriteMust(t, err)
	l := lake.New()
	l.Add(shared.Name, catalog)
	t.Cleanup(func() { l.Close() })
	tbl, err := l.Create(t.Context(), lake.Name{Catalog: shared.Name, Namespace: shared.Namespace(t), Table: "events"}, rewriteDefinition(t))
	rewriteMust(t, err)
	return tbl
}

// uploadToS3 copies the cached files to the S3 server, where they stay until the test ends.
func uploadToS3(t *testing.T) (files []iceberg.DataFile) {
	tbl := s3Table(t)
	for i, f := range rewriteData(t, rewriteSize(t)).Data {
		data, err := storage.ReadFile(t.Context(), storage.Local{}, f.FilePath())
		rewriteMust(t, err)
		path := tbl.NewDataPath("", fmt.Sprintf("%06d.parquet", i))
		rewriteMust(t, storage.WriteFile(t.Context(), tbl.Store, path, data))
		entry, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData, path, iceberg.ParquetFile,
			nil, nil, nil, f.Count(), f.FileSizeBytes())
		rewriteMust(t, err)
		files = append(files, entry.Build())
	}
	return files
}

// onS3 returns the command's time on a table of uploaded files, behind a proxy that holds back each request.
func onS3(t *testing.T, c rewriteCase, files []iceberg.DataFile, latency time.Duration) time.Duration {
	endpoint := engines.Shared(t, engines.S3Catalog).Properties["s3.endpoint"]
	server, err := url.Parse(endpoint)
	rewriteMust(t, err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 128}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(latency)
		proxy.ServeHTTP(w, r)
	}))
	defer front.Close()
	run := rewriteCommandWith(t, strings.ReplaceAll(engines.Config(t, engines.S3Catalog), endpoint, front.URL), c, rewriteMemory)
	tbl, err := s3Table(t).Commit(t.Context(), lake.Change{Add: files})
	rewriteMust(t, err)
	return rewriteTimedOn(t, "S3+"+latency.String(), tbl, c, func(tbl *lake.Table) { run(tbl) })
}
