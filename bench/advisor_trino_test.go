//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// advisorReading is what Trino reported for one query.
type advisorReading struct {
	Bytes        map[string]float64 // by table
	Seconds, CPU float64
	Rows         int
	Error        string
	Store        advisorTraffic // what the S3 server counted meanwhile
}

// shared returns the catalog in which Trino can read the suite's files.
func (b *advisorBench) shared() engines.Catalog {
	if b.onS3 {
		return engines.Shared(b.T, engines.S3Catalog)
	}
	return engines.Shared(b.T, engines.LocalCatalog)
}

// publish shows tables to Trino. Its reader has the default settings, and scans wait for dynamic filters.
func (b *advisorBench) publish(tables advisorTables) engines.TrinoClient {
	shared := b.shared()
	trino := engines.Trino(b.T).In(shared.Namespace(b.T))
	trino.Catalog = shared.Name
	l := advisorLake(shared)
	defer l.Close()
	for table, location := range tables {
		advisorMust(l.Register(b.Context(), lake.Name{Catalog: shared.Name, Namespace: trino.Schema, Table: table}, location))
	}
	trino.Header = map[string]string{"X-Trino-Session": "iceberg.dynamic_filtering_wait_timeout=30s,query_max_run_time=2m"}
	return trino
}

// analysed returns the tables before any rewrite. Where there are joins, each has the counts of distinct values by
// which Trino orders them. Trino plans by the counts alone, so the sketches that ANALYZE would store are left out.
func (b *advisorBench) analysed() advisorTables {
	tables := b.generated().Tables
	if len(tables) == 1 {
		return tables
	}
	return advisorStep(b, "analysed", func() advisorTables {
		ctx := b.Context()
		sess := advisorMust(duck.Open(ctx, duck.Options{Memory: 4 << 30, TempDir: b.TempDir()}))
		defer sess.Close()
		for table, location := range tables {
			t := advisorMust(b.lake.Register(ctx, b.vacant(table), location))
			head, files := t.Head(""), advisorMust(t.Files(ctx, t.Head("")))
			rel := advisorMust(rows.Read(ctx, sess, t, files, files.Data, rows.ReadOptions{}))
			var blobs []any
			for _, f := range t.Metadata.CurrentSchema().Fields() {
				var distinct string
				advisorMust(0, sess.QueryRow(ctx, fmt.Sprintf("SELECT approx_count_distinct(%s)::VARCHAR FROM (%s)", f.Name, rel.SQL)).Scan(&distinct))
				blobs = append(blobs, map[string]any{"type": "apache-datasketches-theta-v1", "snapshot-id": head.SnapshotID,
					"sequence-number": head.SequenceNumber, "fields": []int{f.ID}, "properties": map[string]string{"ndv": distinct}})
			}
			advisorMust(0, rel.Close())
			var metadata map[string]json.RawMessage
			advisorMust(0, json.Unmarshal(advisorMust(storage.ReadFile(ctx, storage.Local{}, location)), &metadata))
			metadata["statistics"] = advisorMust(json.Marshal([]map[string]any{{"snapshot-id": head.SnapshotID, "statistics-path": location + ".stats",
				"file-size-in-bytes": 0, "file-footer-size-in-bytes": 0, "blob-metadata": blobs}}))
			tables[table] = strings.Replace(location, "/00001-", "/00002-", 1) // Trino takes no other form of name
			advisorMust(0, storage.WriteFile(ctx, storage.Local{}, tables[table], advisorMust(json.Marshal(metadata))))
		}
		return tables
	})
}

var advisorWord = regexp.MustCompile(`\w+`)

// advisorPass is one run through the queries.
type advisorPass struct {
	name     string
	together int // how many run at once
}

// Times are taken after the bytes, when the JVM is warm and has compiled each query's code.
var advisorBytes, advisorTimes = advisorPass{"readings", 2}, advisorPass{"times", 1}

// readingName is the same in all versions that have the same files for the tables that a query names.
func (p advisorPass) readingName(query string, tables advisorTables) string {
	parts := []string{query}
	for _, word := range advisorWord.FindAllString(strings.ToLower(query), -1) {
		parts = append(parts, tables[word])
	}
	return p.name + "/" + advisorHash(parts...)
}

// measure runs the queries that have no reading yet. The versions take turns at each query, and at going first, so that a
// warmer JVM or a busier machine favours none. Near the test's timeout it stops, and returns the first readings only.
func (b *advisorBench) measure(pass advisorPass, queries []string, versions ...string) [][]advisorReading {
	tables, clients, begun := map[string]advisorTables{}, map[string]engines.TrinoClient{}, map[string]bool{}
	for _, version := range versions {
		tables[version] = b.version(version)
	}
	var events *engines.Recorder
	var running errgroup.Group
	running.SetLimit(pass.together)
	if b.onS3 {
		running.SetLimit(1) // the server's counters do not tell queries apart
	}
	for i, query := range queries {
		for j := range versions {
			version := versions[(i+j)%len(versions)]
			name := pass.readingName(query, tables[version])
			deadline, limited := b.Deadline()
			if _, kept := advisorKept[advisorReading](b, name); kept || begun[name] || limited && time.Until(deadline) < 25*time.Second {
				continue
			}
			if begun[name] = true; clients[version].URL == "" {
				clients[version] = b.publish(tables[version])
			}
			if events == nil {
				events = engines.RecordEvents(b.T)
			}
			trino := clients[version]
			running.Go(func() error {
				reading, err := b.read(trino, events, query)
				if err == nil {
					b.keep(name, reading)
				}
				return err
			})
		}
	}
	advisorMust(0, running.Wait())
	var readings [][]advisorReading
	for _, query := range queries {
		var row []advisorReading
		for _, version := range versions {
			reading, kept := advisorKept[advisorReading](b, pass.readingName(query, tables[version]))
			if row = append(row, reading); !kept {
				return readings
			}
		}
		readings = append(readings, row)
	}
	return readings
}

// read fails only if Trino cannot be reached. A query's own failure is a reading.
func (b *advisorBench) read(trino engines.TrinoClient, events *engines.Recorder, query string) (advisorReading, error) {
	before := b.traffic()
	result, err := trino.Try(b.Context(), query)
	if err != nil && (result.QueryID == "" || strings.Contains(err.Error(), trino.URL)) {
		return advisorReading{}, err
	} else if err != nil {
		return advisorReading{Error: err.Error()[max(0, len(err.Error())-200):]}, nil
	}
	raw := events.Event(b.T, result.QueryID)
	var event struct {
		Statistics struct{ CPUTime float64 }
		IoMetadata struct {
			Inputs []struct {
				Table              string
				PhysicalInputBytes float64
			}
		}
	}
	err = json.Unmarshal(raw, &event)
	reading := advisorReading{Bytes: map[string]float64{}, Seconds: result.Elapsed.Seconds(), CPU: event.Statistics.CPUTime, Rows: len(result.Rows)}
	after := b.traffic()
	reading.Store = advisorTraffic{after.Bytes - before.Bytes, after.Requests - before.Requests}
	for _, input := range event.IoMetadata.Inputs {
		reading.Bytes[input.Table] += input.PhysicalInputBytes
	}
	return reading, err
}

// advisorTraffic is the bytes that the S3 server has sent, and the reads that it has answered.
type advisorTraffic struct{ Bytes, Requests float64 }

// traffic is zero unless the suite is on the S3 server.
func (b *advisorBench) traffic() (sum advisorTraffic) {
	if !b.onS3 {
		return sum
	}
	reply := advisorMust(http.Get(b.catalog.Properties["s3.endpoint"] + "/minio/metrics/v3/api/requests"))
	defer reply.Body.Close()
	for line := range strings.Lines(string(advisorMust(io.ReadAll(reply.Body)))) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), "} ")
		value, _ := strconv.ParseFloat(text, 64) // comments have none
		switch {
		case strings.HasPrefix(series, "minio_api_requests_traffic_sent_bytes{"):
			sum.Bytes += value
		case strings.HasPrefix(series, `minio_api_requests_total{name="GetObject"`):
			sum.Requests += value
		}
	}
	return sum
}
