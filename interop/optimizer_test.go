//go:build interop

package interop

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/optimizer"
)

const optimizerPatience = 3 * time.Minute

// optimizerLake reaches a fresh namespace of the shared catalog without a JVM.
type optimizerLake struct {
	*laketest.Lake
	t      *testing.T
	prefix string // catalog.namespace.
}

func newOptimizerLake(t *testing.T) optimizerLake {
	shared := engines.Shared(t, engines.LocalCatalog)
	l := optimizerLake{laketest.New(t), t, shared.Name + "." + shared.Namespace(t) + "."}
	catalog, err := jdbc.Open(jdbc.Options{Name: shared.Name, URI: shared.URI, Warehouse: shared.Warehouse, Store: storage.Local{}})
	l.must(err)
	l.Attach(shared.Name, catalog)
	return l
}

func (l optimizerLake) must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

func (l optimizerLake) open(name string) *laketest.Table {
	n, err := lake.ParseName(name)
	l.must(err)
	return l.Open(n)
}

func (l optimizerLake) session() *duck.Session {
	s, err := duck.Open(l.t.Context(), duck.Options{TempDir: l.t.TempDir()})
	l.must(err)
	return s
}

// fill appends the rows of a DuckDB query.
func (l optimizerLake) fill(tb *laketest.Table, query string) {
	s := l.session()
	defer s.Close()
	files, err := rows.Write(l.t.Context(), s, tb.Load(), query, rows.WriteOptions{})
	l.must(err)
	_, err = tb.Load().Commit(l.t.Context(), lake.Change{Add: files})
	l.must(err)
}

// ask returns the one value of a DuckDB query on the live rows, which it calls t.
func (l optimizerLake) ask(tb *laketest.Table, query string) (answer string) {
	s, now := l.session(), tb.Load()
	defer s.Close()
	files, err := now.Files(l.t.Context(), now.Head(""))
	l.must(err)
	rel, err := rows.Read(l.t.Context(), s, now, files, files.Data, rows.ReadOptions{WithPath: true, WithLineage: now.Metadata.Version() > 2})
	l.must(err)
	defer rel.Close()
	l.must(s.QueryRow(l.t.Context(), "WITH t AS ("+rel.SQL+") "+query).Scan(&answer))
	return answer
}

// optimizerRewrites returns the snapshots in which Sastrugi replaced data files.
func optimizerRewrites(t *lake.Table) []*table.Snapshot {
	all, _ := t.Since(0)
	return slices.DeleteFunc(all, func(s *table.Snapshot) bool { return lake.SummaryOf(s, "sastrugi.action") != "rewrite" })
}

// daemon starts a daemon with a policy, in YAML's flow style, for the tables of the namespace.
func (l optimizerLake) daemon(settings string) *engines.Sastrugi {
	return engines.Daemon(l.t, engines.Config(l.t)+
		fmt.Sprintf("monitor: {interval: 200ms}\noptimizer:\n  threads: 1\n  policies: [{tables: [%q], %s}]\n", l.prefix+"*", settings))
}

func (l optimizerLake) awaitRewrites(tb *laketest.Table, n int) {
	l.t.Helper()
	engines.Eventually(l.t, optimizerPatience, func() error {
		if got := len(optimizerRewrites(tb.Load())); got < n {
			return fmt.Errorf("%s has %d rewrites, want %d", tb.Name, got, n)
		}
		return nil
	})
}

// optimizerEager is autotune with its courtesy off, so that it does rewrite under the writers.
const optimizerEager = "quiet: 0, cool: 0, min_files: 2"

// optimizerConflict matches an engine's refusal to commit over a rewrite, after which a pipeline would try again.
var optimizerConflict = regexp.MustCompile(`(?i)missing data files|missing required files|ValidationException|ICEBERG_COMMIT_ERROR|conflicting|Failed to commit`)

// optimizerChurn inserts, updates and deletes in a table (id, part, v) while autotune works on it, and returns the rows that must result.
func optimizerChurn(l optimizerLake, name string, try func(context.Context, string) (engines.Result, error)) (want []string) {
	model := map[int]int{}
	run := func(sql string) {
		for attempt := 1; ; attempt++ {
			_, err := try(l.t.Context(), sql)
			if err == nil {
				return
			}
			if attempt == 5 || !optimizerConflict.MatchString(err.Error()) {
				l.t.Fatal(err)
			}
			l.t.Logf("the writer lost a race, and tries again: %.200s", err)
		}
	}
	for round := range 3 {
		var values []string
		for id := round * 20; id < round*20+20; id++ {
			model[id], values = 0, append(values, fmt.Sprintf("(%d, %d, 0)", id, id%2))
		}
		run("INSERT INTO " + name + " VALUES " + strings.Join(values, ", "))
		run(fmt.Sprintf("UPDATE %s SET v = v + 1 WHERE id %% 3 = %d", name, round))
		run(fmt.Sprintf("DELETE FROM %s WHERE id %% 7 = %d", name, round))
		for id := range model {
			if id%7 == round {
				delete(model, id)
			} else if id%3 == round {
				model[id]++
			}
		}
		l.awaitRewrites(l.open(name), round+1) // so that later writes meet our files
	}
	for id, v := range model {
		want = append(want, fmt.Sprint(id, "|", id%2, "|", v))
	}
	return slices.Sorted(slices.Values(want))
}

func optimizerExpect(t *testing.T, got engines.Result, want ...string) {
	t.Helper()
	if !slices.Equal(got.Sorted(), want) {
		t.Errorf("got  %v\nwant %v", got.Sorted(), want)
	}
}

func TestOptimizerWhileSparkWrites(t *testing.T) {
	spark, l := engines.Spark(t), newOptimizerLake(t)
	l.daemon(optimizerEager)
	var want []string
	for _, version := range []string{"2", "3"} {
		name := l.prefix + "v" + version
		spark.Exec(t, "CREATE TABLE "+name+" (id INT, part INT, v INT) USING iceberg PARTITIONED BY (part) TBLPROPERTIES ('format-version' = '"+version+
			"', 'write.update.mode' = 'merge-on-read', 'write.delete.mode' = 'merge-on-read', 'sastrugi.layout' = 'zorder(id, v)')")
		want = optimizerChurn(l, name, spark.Try)
		optimizerExpect(t, spark.Query(t, "SELECT * FROM "+name), want...)
	}
	engines.ThenOnTrino(t, func(t *testing.T) {
		optimizerExpect(t, engines.Trino(t).Query(t, "SELECT * FROM "+l.prefix+"v2"), want...)
		if engines.TrinoReadsVersion3(t) {
			optimizerExpect(t, engines.Trino(t).Query(t, "SELECT * FROM "+l.prefix+"v3"), want...)
		}
	})
}

func TestOptimizerWhileTrinoWrites(t *testing.T) {
	trino, l := engines.Trino(t), newOptimizerLake(t)
	l.daemon(optimizerEager)
	name := l.prefix + "t"
	trino.Exec(t, "CREATE TABLE "+name+" (id int, part int, v int) WITH (partitioning = ARRAY['part'])")
	want := optimizerChurn(l, name, trino.Try)
	optimizerExpect(t, trino.Query(t, "SELECT * FROM "+name), want...)
	if got := l.open(name).Rows(); len(got) != len(want) {
		t.Errorf("iceberg-go reads %d rows, want %d", len(got), len(want))
	}
}

// optimizerGate holds a PostgreSQL lock, so that a statement which needs it lasts exactly as long as the test wants.
// It returns a function that waits until one is stuck there, and one that lets it through.
func optimizerGate(l optimizerLake, lock string) (await, open func()) {
	ctx := l.t.Context()
	conn, err := pgx.Connect(ctx, engines.Shared(l.t, engines.LocalCatalog).URI)
	l.must(err)
	open = func() { conn.Close(context.WithoutCancel(ctx)) }
	l.t.Cleanup(open)
	_, err = conn.Exec(ctx, "BEGIN; "+lock)
	l.must(err)
	return func() {
		engines.Eventually(l.t, optimizerPatience, func() error {
			var pid int
			return conn.QueryRow(ctx, "SELECT pid FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))").Scan(&pid)
		})
	}, open
}

func TestOptimizerSparesALongSparkMerge(t *testing.T) {
	spark, l := engines.Spark(t), newOptimizerLake(t)
	tb := l.Table(l.prefix+"t", "id int, part int, v int", laketest.PartitionBy("part"),
		laketest.Property("write.merge.mode", "merge-on-read"), laketest.Property("write.merge.isolation-level", "snapshot")) // or the appends would fail it
	name, d, next := tb.Name.String(), l.daemon("level: full"), 0
	load := func(files int) {
		for range files {
			tb.Append(laketest.Row{"id": next, "part": 0, "v": 0}, laketest.Row{"id": next, "part": 1, "v": 0})
			next++
		}
	}
	spark.Exec(t, fmt.Sprintf(`CREATE OR REPLACE TEMPORARY VIEW optimizer_slow USING jdbc OPTIONS (url '%s', driver 'org.postgresql.Driver',
		query 'SELECT id FROM generate_series(0, 1) id, pg_advisory_xact_lock_shared(4711)')`, engines.Shared(t, engines.LocalCatalog).JDBC))
	merge := "MERGE INTO " + name + " t USING optimizer_slow s ON t.part = 0 AND t.id = s.id WHEN MATCHED THEN UPDATE SET v = t.v + 1"
	mergeDuring := func(do func()) error {
		await, open := optimizerGate(l, "SELECT pg_advisory_xact_lock(4711)")
		ended := make(chan error, 1)
		go func() {
			_, err := spark.Try(t.Context(), merge)
			ended <- err
		}()
		await()
		do()
		open()
		return <-ended
	}
	load(2)
	spark.Exec(t, merge)
	l.must(mergeDuring(func() {
		load(8) // both partitions now need a merge
		l.awaitRewrites(tb, 1)
	}))
	if status := d.CLI(t, "status", name); !strings.Contains(status, "part=0: recent or recurring row-level writes") {
		t.Errorf("the status does not say why it waits:\n%s", status)
	}
	// The control: a rewrite that does not hold back fails the same MERGE.
	if err := mergeDuring(func() { d.CLI(t, "optimize", name) }); err == nil || !optimizerConflict.MatchString(err.Error()) {
		t.Errorf("a MERGE under a forced rewrite gave %v, want a conflict", err)
	}
	optimizerExpect(t, spark.Query(t, "SELECT part, count(*), sum(v) FROM "+name+" GROUP BY part"), "0|10|4", "1|10|0")
}

func TestOptimizerDaemonsShareAJobAndOneIsKilled(t *testing.T) {
	const partitions = 8
	l := newOptimizerLake(t)
	tb := l.Table(l.prefix+"t", "id long, part long, note string", laketest.PartitionBy("part"), laketest.Property("sastrugi.autotune.max-group", "8MiB"))
	l.fill(tb, fmt.Sprintf("SELECT id, id %% %d AS part, md5(id::VARCHAR) AS note FROM range(1000000) r(id)", partitions))
	const checksum = "SELECT count(*) || ' ' || sum(hash(id, part, note)) FROM t"
	want := l.ask(tb, checksum)
	config := fmt.Sprintf("state: %s\njobs: {lease: 3s}\noptimizer: {threads: 1}\n%s", engines.Postgres(t), engines.Config(t))
	victim, survivor := engines.Daemon(t, config), engines.Daemon(t, config)

	// While the table's row is locked, each daemon gets as far as the commit of one group.
	_, open := optimizerGate(l, fmt.Sprintf("SELECT 1 FROM iceberg_tables WHERE table_namespace = '%s' FOR UPDATE", tb.Name.Namespace))
	var reply api.OptimizeReply
	survivor.API(t, "POST", "/api/v1/tables/"+tb.Name.String()+"/optimize", api.OptimizeRequest{Layout: "note", Once: true}, &reply)
	children := func() (jobs []*queue.Job) {
		survivor.API(t, "GET", fmt.Sprint("/api/v1/jobs?parent=", reply.Job.ID), nil, &jobs)
		return jobs
	}
	engines.Eventually(t, optimizerPatience, func() error {
		owners := map[string]bool{}
		for _, job := range children() {
			if job.State == queue.Running {
				owners[job.Owner] = true
			}
		}
		if len(owners) < 2 {
			return errors.New("the daemons are not both at work")
		}
		return nil
	})
	victim.Kill()
	open()
	survivor.CLI(t, "jobs", "wait", fmt.Sprint(reply.Job.ID))
	if !slices.ContainsFunc(children(), func(job *queue.Job) bool { return job.Runs > 1 }) {
		t.Error("no group was taken over")
	}
	var detail optimizer.TableDetail
	survivor.JSON(t, &detail, "inspect", tb.Name.String())
	if got, commits := l.ask(tb, checksum), len(optimizerRewrites(tb.Load())); got != want || commits != partitions || detail.DataFiles != partitions {
		t.Errorf("rows %s in %d files after %d commits; want %s, and one of each for each partition", got, detail.DataFiles, commits, want)
	}
}
