//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/optimizer"
)

const (
	estimatesCap  = 512 * units.MiB
	estimatesSize = 512 * units.MiB // of the clickstreams
	// leastScratch is the size below which no disk is in danger, and two figures count as equal.
	leastScratch = 16 * units.MiB
)

// generatedTable makes a table of some files. rowsSQL is a select list over the row number i.
func generatedTable(t *testing.T, columns, rowsSQL string, files, rowsEach int) *lake.Table {
	shared := engines.Shared(t, engines.LocalCatalog)
	name := lake.Name{Catalog: shared.Name, Namespace: shared.Namespace(t), Table: "generated"}
	tbl, err := rewriteLake(t, shared.Name, shared.URI, shared.Warehouse).Create(t.Context(), name, lake.Definition{Schema: laketest.Schema(t, columns)})
	rewriteMust(t, err)
	sess, err := duck.Open(t.Context(), duck.Options{Memory: rewriteMemory})
	rewriteMust(t, err)
	defer sess.Close()
	var change lake.Change
	for first := 0; first < files*rowsEach; first += rowsEach {
		query := fmt.Sprintf("SELECT %s FROM range(%d, %d) t(i)", rowsSQL, first, first+rowsEach)
		written, err := rows.Write(t.Context(), sess, tbl, query, rows.WriteOptions{})
		rewriteMust(t, err)
		change.Add = append(change.Add, written...)
	}
	tbl, err = tbl.Commit(t.Context(), change)
	rewriteMust(t, err)
	return tbl
}

func wideTable(t *testing.T) *lake.Table {
	columns, values := []string{"user_id long"}, []string{"(hash(i) % 1000000)::BIGINT AS user_id"}
	for c := 1; c < 1000; c++ {
		kind := [][2]string{{"long", "(hash(i, %d) %% 100000)::BIGINT"}, {"double", "hash(i, %d) %% 1000 / 8"}, {"string", "'v' || hash(i, %d) %% 50"}}[c%3]
		columns, values = append(columns, fmt.Sprintf("c%d %s", c, kind[0])), append(values, fmt.Sprintf(kind[1]+" AS c%[1]d", c))
	}
	return generatedTable(t, strings.Join(columns, ", "), strings.Join(values, ", "), 20, 10_000)
}

func clickstream(shape string) func(*testing.T) *lake.Table {
	return func(t *testing.T) *lake.Table {
		defer func(codec, shape string) { rewriteCodec, rewriteShape = codec, shape }(rewriteCodec, rewriteShape)
		rewriteCodec, rewriteShape = "zstd", shape
		return rewriteTable(t, estimatesSize, false)
	}
}

var estimatedTables = []struct {
	name string
	make func(*testing.T) *lake.Table
}{
	{"flat", clickstream("flat")},
	{"nested", clickstream("nested")},
	{"wide", wideTable},
	{"long", func(t *testing.T) *lake.Table {
		return generatedTable(t, "user_id long, body string", "i * 7919 % 6007 AS user_id, repeat(md5(i::VARCHAR), 3125) AS body", 2, 3000)
	}},
	// Neighbours share most of their 2 kB, and a sort parts them.
	{"json", func(t *testing.T) *lake.Table {
		const body = `'{"id":' || i || ',"context":"' || list_reduce(list_transform(range(60), lambda n: md5((i // 200 * 60 + n)::VARCHAR)), lambda a, b: a || b) || '"}'`
		return generatedTable(t, "user_id long, body string", "(hash(i) % 1000000)::BIGINT AS user_id, "+body+" AS body", 10, 40_000)
	}},
}

func planOf(t *testing.T, dryRun commandRun) *optimizer.Preview {
	var reply api.OptimizeReply
	rewriteMust(t, json.Unmarshal(dryRun.output, &reply))
	return reply.Plan
}

// peakDisk returns the most bytes that a folder held, looked at every 20 ms while do ran.
func peakDisk(dir string, do func()) (peak int64) {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for tick := time.Tick(20 * time.Millisecond); ; {
			var size int64
			_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // files come and go
				if err == nil && !info.IsDir() {
					size += info.Size()
				}
				return nil
			})
			peak = max(peak, size)
			select {
			case <-stop:
				return
			case <-tick:
			}
		}
	}()
	func() {
		defer close(stop)
		do()
	}()
	<-stopped
	return peak
}

// TestBenchRewriteEstimates sets a plan's sizes beside what its run then takes, and the run's memory beside its cap.
func TestBenchRewriteEstimates(t *testing.T) {
	apart := func(a, b int64) float64 { return float64(max(a, b)) / float64(min(a, b)) }
	for _, shape := range estimatedTables {
		for _, c := range []rewriteCase{{name: "merge"}, {name: "sort", ours: []string{"--sort", "user_id", "--allow-growth"}}} {
			t.Run(shape.name+"/"+c.name, func(t *testing.T) {
				tbl, scratch := shape.make(t), t.TempDir()
				run := commands(t, engines.Config(t)+fmt.Sprintf("optimizer:\n  temp_dir: %q\n", scratch))
				args := append([]string{"optimize", tbl.Name.String(), "--memory", fmt.Sprint(estimatesCap)}, c.ours...)
				p := planOf(t, run(append(args, "--dry-run", "--json")...))
				var ran commandRun
				used := peakDisk(scratch, func() { rewriteTimedOn(t, shape.name, tbl, c, func(*lake.Table) { ran = run(args...) }) })
				now, err := tbl.Refresh(t.Context())
				rewriteMust(t, err)
				_, written, _ := rewriteFiles(t, now)
				e := p.Estimate
				fmt.Printf("scratch %s planned, %s used; storage %s planned, %s used\n",
					units.Bytes(e.ScratchBytes), units.Bytes(used), units.Bytes(e.ExtraStorageBytes), units.Bytes(written))
				atMost(2).check(t, "scratch, the greater as a multiple of the less", apart(max(e.ScratchBytes, leastScratch), max(used, leastScratch)))
				atMost(2).check(t, "storage, the greater as a multiple of the less", apart(e.ExtraStorageBytes, written))
				atMost(1.25).check(t, "peak memory as a multiple of the cap", float64(ran.peak)/estimatesCap)
			})
		}
	}
}
