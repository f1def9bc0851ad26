//go:build bench

package bench

import (
	"encoding/binary"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer"
)

const (
	planningColumns      = 10
	planningPerPartition = 100
	planningPerCommit    = 2000
)

// planningAppend commits the manifest entries of n files, from number first on. The files themselves do not exist.
func planningAppend(t *testing.T, tb *laketest.Table, first, n int) {
	now, random := tb.Load(), rand.New(rand.NewPCG(uint64(first), 0))
	bound := func(v int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(v)) }
	var files []iceberg.DataFile
	for i := first; i < first+n; i++ {
		counts, nulls, lower, upper := map[int]int64{}, map[int]int64{}, map[int][]byte{}, map[int][]byte{}
		for id := 2; id <= planningColumns; id++ {
			low := random.Int64N(1e6)
			counts[id], nulls[id], lower[id], upper[id] = 1e6, 0, bound(low), bound(low+random.Int64N(1e6))
		}
		b, err := iceberg.NewDataFileBuilder(now.Metadata.PartitionSpec(), iceberg.EntryContentData, now.NewDataPath("", fmt.Sprint(i, ".parquet")),
			iceberg.ParquetFile, map[int]any{1000: int32(i / planningPerPartition)}, nil, nil, 1e6, units.MiB+random.Int64N(100*units.MiB))
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, b.ValueCounts(counts).NullValueCounts(nulls).LowerBoundValues(lower).UpperBoundValues(upper).Build())
	}
	if _, err := now.Commit(t.Context(), lake.Change{Add: files}); err != nil {
		t.Fatal(err)
	}
}

// planningTime returns the best of three runs.
func planningTime(t *testing.T, prepare func(), run func() error) (best time.Duration) {
	for i := range 3 {
		prepare()
		runtime.GC()
		began := time.Now()
		if err := run(); err != nil {
			t.Fatal(err)
		}
		if took := time.Since(began); i == 0 || took < best {
			best = took
		}
	}
	return best
}

func planningSchema() string {
	columns := "part int"
	for i := 2; i <= planningColumns; i++ {
		columns += fmt.Sprintf(", c%d long", i)
	}
	return columns
}

func TestBenchPlanning(t *testing.T) {
	ctx, columns := t.Context(), planningSchema()
	var whole, incremental []time.Duration
	for _, n := range []int{10_000, 100_000} {
		l, db := laketest.New(t), statetest.New(t)
		tb := l.Table("db.t", columns, laketest.PartitionBy("part"), laketest.Property(layout.Property, "zorder(c2, c3)"),
			laketest.Property(optimizer.AutotuneProperty, "full"), laketest.Property(optimizer.HoldProperty, "2999-01-01")) // plan, but queue nothing
		for first := 0; first < n; first += planningPerCommit {
			planningAppend(t, tb, first, planningPerCommit)
		}
		var svc *optimizer.Service
		fresh := func() {
			svc = optimizer.New(db, queue.New(db, queue.Options{Log: slog.New(slog.DiscardHandler)}), l.Lake, optimizer.Options{})
		}
		ours := planningTime(t, fresh, func() error {
			p, err := svc.Preview(ctx, optimizer.Request{Table: tb.Name})
			if err == nil && p.Files != n {
				err = fmt.Errorf("planned %d of %d files", p.Files, n)
			}
			return err
		})
		peer := planningTime(t, func() {}, func() error {
			_, err := tb.Iceberg().Scan().PlanFiles(ctx)
			return err
		})

		// With thresholds that nothing reaches, the table is a good one, and each commit brings one more partition.
		for key, value := range map[string]string{layout.Property: "none", "write.target-file-size-bytes": "65536"} {
			tb.SetProperty(key, value)
		}
		next := n
		commit := func() {
			planningAppend(t, tb, next, planningPerPartition)
			next += planningPerPartition
		}
		look := func() error {
			if err := svc.Changed(ctx, tb.Name); err != nil {
				return err
			}
			return svc.Tune(ctx)
		}
		if err := look(); err != nil {
			t.Fatal(err)
		}
		step := planningTime(t, commit, look)
		if page, err := svc.Tables(ctx, optimizer.TableQuery{}); err != nil || page.Tables[0].DataFiles != int64(next) || len(page.Tables[0].Alerts) > 0 {
			t.Fatalf("autotune has not kept up: %+v, %v", page, err)
		}
		whole, incremental = append(whole, ours), append(incremental, step)
		fmt.Printf("%6d files: whole plan %.2fs (%.2fx iceberg-go's PlanFiles, %.2fs); autotune after one commit %.0fms\n",
			n, ours.Seconds(), ours.Seconds()/peer.Seconds(), peer.Seconds(), step.Seconds()*1000)
	}
	atMost(10).check(t, "time of a whole plan with ten times the files", whole[1].Seconds()/whole[0].Seconds())
	atMost(3).check(t, "time of autotune after one commit, with ten times the files", incremental[1].Seconds()/incremental[0].Seconds())
}
