//go:build interop

package interop

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Moved columns are encoded by our own code, so both engines must find each type in its pages.
func TestRewriteByMovingColumnsOnSparkAndTrino(t *testing.T) {
	l, spark, s := newOptimizerLake(t), engines.Spark(t), engines.Configure(t, engines.Config(t))
	columns, values := "id long not null, noise string", "id, md5(id::VARCHAR) AS noise"
	var want []string
	for _, c := range rewriteColumns {
		columns, want = columns+", "+c.name+" "+c.typ, append(want, c.name+"|2000|0", c.name+"|2000|1")
		values += fmt.Sprintf(", CASE id %% 3 WHEN 0 THEN CAST(%s AS %s) WHEN 1 THEN CAST(%s AS %[2]s) END AS %[4]s",
			c.duck[0], duck.Type(laketest.Schema(t, "c "+c.typ).Field(0).Type), c.duck[1], c.name)
	}
	types := rewriteCreate(t, strings.Split(l.prefix, ".")[1], "types", columns, iceberg.Properties{}, rows.WriteOptions{}, "SELECT "+values+" FROM range(6000) t(id)")
	s.CLI(t, "optimize", types, "--sort", "noise")
	findAll := func(dialect func(rewriteColumn) [2]string) string {
		var parts []string
		for _, c := range rewriteColumns {
			for _, value := range cmp.Or(dialect(c), c.duck) {
				parts = append(parts, fmt.Sprintf("SELECT '%[1]s', count(*), max(id %% 3) FROM %[2]s WHERE %[1]s = %[3]s", c.name, types, value))
			}
		}
		return strings.Join(parts, " UNION ALL ")
	}
	rewriteExpect(t, spark.Query(t, findAll(func(c rewriteColumn) [2]string { return c.spark })), want...)

	folded := l.prefix + "folded"
	spark.Exec(t, "CREATE TABLE "+folded+" (id BIGINT, noise STRING, kind STRING) USING iceberg TBLPROPERTIES ('write.delete.mode' = 'merge-on-read')",
		"INSERT INTO "+folded+" SELECT id, md5(string(id)), nullif('k' || id % 5, 'k0') FROM range(0, 60000, 1, 2)",
		"DELETE FROM "+folded+" WHERE id % 7 = 0 AND id < 20000")
	summary := "SELECT kind, count(*), sum(id), min(noise), max(noise) FROM " + folded + " WHERE kind = 'k4' OR kind IS NULL GROUP BY kind"
	before := spark.Query(t, summary).Sorted()
	s.CLI(t, "optimize", folded, "--all")
	rewriteExpect(t, spark.Query(t, summary), before...)
	for table, writer := range map[string]string{types: "sastrugi", folded: "parquet-mr"} { // and not DuckDB
		tb := l.open(table)
		path, _ := storage.LocalPath(l.ask(tb, "SELECT min(_file) FROM t"))
		if got := l.ask(tb, "SELECT created_by FROM parquet_file_metadata("+duck.String(path)+")"); !strings.HasPrefix(got, writer) {
			t.Errorf("%s was written by %q, want %s", table, got, writer)
		}
	}

	engines.ThenOnTrino(t, func(t *testing.T) {
		query := withoutFixedPruning(t, findAll(func(c rewriteColumn) [2]string { return c.trino }))
		rewriteExpect(t, engines.Trino(t).Query(t, query), want...)
		rewriteExpect(t, engines.Trino(t).Query(t, summary), before...)
	})
}
