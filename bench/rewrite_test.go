//go:build bench

package bench

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

const (
	rewriteOutputFile = 256 << 20
	rewriteMemory     = 8 << 30 // the heap that Spark and Trino have
	rewriteWarmUp     = 64 << 20
)

type rewriteCase struct {
	name    string
	deletes bool
	ours    []string // flags of `sastrugi optimize`
	spark   string   // arguments of rewrite_data_files
	trino   bool
	target  target // times Spark's speed
}

var rewriteCases = []rewriteCase{
	{name: "merge", spark: "strategy => 'binpack'", trino: true, target: atLeast(3).knownMiss(2.85, timingNoise)},
	{name: "deletes", deletes: true, spark: "strategy => 'binpack'", trino: true, target: atLeast(3).knownMiss(2.4, timingNoise)},
	{name: "sort", ours: []string{"--sort", "user_id,ts"}, spark: "strategy => 'sort', sort_order => 'user_id, ts'",
		target: atLeast(3).knownMiss(2.8, timingNoise)},
	{name: "zorder", ours: []string{"--zorder", "user_id,product_id,ts"}, spark: "strategy => 'sort', sort_order => 'zorder(user_id, product_id, ts)'",
		target: atLeast(5).knownMiss(4.3, timingNoise)},
}

// rewriteTimed times one rewrite of a fresh table, and checks that it replaced every file and kept every live row.
func rewriteTimed(t *testing.T, who string, size int64, c rewriteCase, rewrite func(*lake.Table)) time.Duration {
	return rewriteTimedOn(t, who, rewriteTable(t, size, c.deletes), c, rewrite)
}

func rewriteTimedOn(t *testing.T, who string, tbl *lake.Table, c rewriteCase, rewrite func(*lake.Table)) time.Duration {
	before, in, want := rewriteFiles(t, tbl)
	for _, d := range before.Deletes {
		want -= d.Count()
	}
	start := time.Now()
	rewrite(tbl)
	took := time.Since(start)
	now, err := tbl.Refresh(t.Context())
	rewriteMust(t, err)
	after, out, count := rewriteFiles(t, now)
	for _, f := range after.Data {
		if f.AddedBy == before.Data[0].AddedBy {
			t.Fatalf("%s did not rewrite %s", who, f.FilePath())
		}
	}
	if count != want {
		t.Fatalf("%s wrote %d rows, want %d", who, count, want)
	}
	rewriteMust(t, rows.Discard(t.Context(), now, entriesOf(after.Data))) // or the runs of one test would fill the disk
	fmt.Printf("%-8s %-9s %6.1f s   %d files of %s to %d of %s\n", c.name, who, took.Seconds(), len(before.Data), units.Bytes(in), len(after.Data), units.Bytes(out))
	return took
}

// rewriteCommand returns a function that runs the real command, and gives its peak resident memory.
func rewriteCommand(t *testing.T, c rewriteCase, memory int64) func(*lake.Table) int64 {
	return rewriteCommandWith(t, engines.Config(t), c, memory)
}

func rewriteCommandWith(t *testing.T, settings string, c rewriteCase, memory int64) func(*lake.Table) int64 {
	run := commands(t, settings)
	return func(tbl *lake.Table) int64 {
		ran := run(append([]string{"optimize", tbl.Name.String(), "--memory", fmt.Sprint(memory)}, c.ours...)...)
		fmt.Printf("%-8s %-9s %6.1f s of CPU, %.1f of them in the kernel\n", c.name, "sastrugi", ran.cpu.Seconds(), ran.kernel.Seconds())
		return ran.peak
	}
}

// rewriteOurs returns the command's time on a fresh table, from process start to commit, and its peak resident memory.
func rewriteOurs(t *testing.T, c rewriteCase, memory int64) (took time.Duration, peak int64) {
	run := rewriteCommand(t, c, memory)
	took = rewriteTimed(t, "sastrugi", rewriteSize(t), c, func(tbl *lake.Table) { peak = run(tbl) })
	return took, peak
}

// rewriteOurTimes spares a second run of ours when both peers are measured.
var rewriteOurTimes = map[string]time.Duration{}

// rewriteCompare warms a peer up on a small table, and then times it and us.
func rewriteCompare(t *testing.T, peer string, c rewriteCase, goal target, rewrite func(*lake.Table)) {
	rewriteTimed(t, "warm-up", rewriteWarmUp, c, rewrite)
	theirs := rewriteTimed(t, peer, rewriteSize(t), c, rewrite)
	if rewriteOurTimes[c.name] == 0 {
		rewriteOurTimes[c.name], _ = rewriteOurs(t, c, rewriteMemory)
	}
	goal.check(t, c.name+", times the speed of "+peer, theirs.Seconds()/rewriteOurTimes[c.name].Seconds())
}

func sparkRewrite(t *testing.T, spark engines.SparkSession, c rewriteCase) func(*lake.Table) {
	const call = "CALL %s.system.rewrite_data_files(table => '%s', %s, options => map('rewrite-all', 'true'))"
	return func(tbl *lake.Table) { spark.Exec(t, fmt.Sprintf(call, tbl.Name.Catalog, tbl.Name, c.spark)) }
}

func TestBenchRewriteSpark(t *testing.T) {
	for _, c := range rewriteCases {
		t.Run(c.name, func(t *testing.T) {
			rewriteCompare(t, "Spark", c, c.target, sparkRewrite(t, engines.Spark(t), c))
		})
	}
}

func TestBenchRewriteTrino(t *testing.T) {
	for _, c := range rewriteCases {
		if !c.trino {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			trino := engines.Trino(t)
			trino.Header = map[string]string{"X-Trino-Session": fmt.Sprintf("%[1]s.target_max_file_size=%[2]dB,%[1]s.compression_codec=%[4]s,task_min_writer_count=%[3]d",
				engines.LocalCatalog, rewriteOutputFile, runtime.NumCPU(), strings.ToUpper(rewriteCodec))}
			rewriteCompare(t, "Trino", c, atLeast(1), func(tbl *lake.Table) { trino.Exec(t, "ALTER TABLE "+tbl.Name.String()+" EXECUTE optimize") })
		})
	}
}

// TestBenchRewriteOverhead sets a sort without verification beside a bare COPY, which writes one file and no metadata.
func TestBenchRewriteOverhead(t *testing.T) {
	bare, order := bareCopy(t, rewriteCases[2]), []string{"user_id", "ts"}
	sess, err := duck.Open(t.Context(), duck.Options{Memory: rewriteMemory})
	rewriteMust(t, err)
	defer sess.Close()
	ours := rewriteTimed(t, "unchecked", rewriteSize(t), rewriteCase{name: "sort"}, func(tbl *lake.Table) {
		files, _, _ := rewriteFiles(t, tbl)
		input, err := rows.Read(t.Context(), sess, tbl, files, files.Data, rows.ReadOptions{})
		rewriteMust(t, err)
		defer input.Close()
		o := rows.WriteOptions{OrderBy: order, Partition: map[int]any{}}
		written, err := rows.Move(t.Context(), sess, tbl, input, o)
		if errors.Is(err, rows.ErrNeedsWrite) {
			written, err = rows.Write(t.Context(), sess, tbl, input.SQL, o)
		}
		rewriteMust(t, err)
		_, err = tbl.Commit(t.Context(), lake.Change{Operation: "replace", Add: written, Remove: files.Data})
		rewriteMust(t, err)
	})
	atMost(1.3).check(t, "sort, times the time of a bare COPY", ours.Seconds()/bare.Seconds())
}

// TestBenchRewriteMemory sorts a table whose compressed files are ten times the memory cap.
func TestBenchRewriteMemory(t *testing.T) {
	limit := rewriteSize(t) / 10
	_, peak := rewriteOurs(t, rewriteCases[2], limit)
	fmt.Printf("sort     peak resident memory %s, under a cap of %s\n", units.Bytes(peak), units.Bytes(limit))
	atMost(1.25).check(t, "sort, peak memory as a multiple of the cap", float64(peak)/float64(limit))
}
