//go:build interop

package interop

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Spark's own Parquet source has parquet-mr skip pages by their index, which Iceberg's reader does not.
func TestSparkSkipsPagesByOurIndexes(t *testing.T) {
	l, spark, s := newOptimizerLake(t), engines.Spark(t), engines.Configure(t, engines.Config(t))
	columns := "id long, noise string, odd double, zero float, m map<string,long>"
	values := `id, sha256(id::VARCHAR) AS noise, if(id = 4321, 'nan', id::DOUBLE) AS odd, (id // 900 - 2) * -0.5::FLOAT AS zero,
		map(['a', 'b'][:id % 3], [id, NULL][:id % 3]) AS m`
	// parquet-mr looks 0.0 up in a dictionary, where -0.0 does not match it, whoever wrote the file. Only the indexes are on trial.
	spark.Exec(t, "SET parquet.filter.dictionary.enabled = false")
	defer spark.Exec(t, "RESET parquet.filter.dictionary.enabled")
	filters := []string{"id BETWEEN 2999 AND 3500", "odd > 7000", "zero = 0", "s IS NULL", "d20 IS NOT NULL", "d38 < 0"}
	for _, c := range rewriteColumns {
		if c.typ == "uuid" { // that source cannot read them
			continue
		}
		columns += ", " + c.name + " " + c.typ
		values += fmt.Sprintf(", CASE id // 700 %% 3 WHEN 0 THEN CAST(%s AS %s) WHEN 1 THEN CAST(%s AS %[2]s) END AS %[4]s",
			c.duck[0], duck.Type(laketest.Schema(t, "c "+c.typ).Field(0).Type), c.duck[1], c.name)
		if !strings.Contains(c.typ, "<") {
			filters = append(filters, c.name+" = "+cmp.Or(c.spark, c.duck)[1])
		}
	}
	small := iceberg.Properties{"write.parquet.page-row-limit": "300", "write.parquet.page-size-bytes": "2000"}
	typed := rewriteCreate(t, strings.Split(l.prefix, ".")[1], "typed", columns, small, rows.WriteOptions{},
		"SELECT "+values+" FROM range(3000) t(id)", "SELECT "+values+" FROM range(3000, 6000) t(id)")
	onlyFile := func(table string) string {
		path, _ := storage.LocalPath(l.ask(l.open(table), "SELECT string_agg(DISTINCT _file) FROM t"))
		return path
	}
	s.CLI(t, "optimize", typed, "--all")
	checkPageSkipping(t, spark, "DuckDB's pages", onlyFile(typed), filters)
	s.CLI(t, "optimize", typed, "--sort", "id desc")
	checkPageSkipping(t, spark, "our pages", onlyFile(typed), filters)

	kept := l.prefix + "kept"
	spark.Exec(t, "CREATE TABLE "+kept+" USING iceberg TBLPROPERTIES ('format-version' = '3', 'write.parquet.page-row-limit' = '300') AS "+
		"SELECT id, sha2(string(id), 512) || 'é' AS noise, if(id DIV 700 % 2 = 0, NULL, md5(string(id))) AS s, "+
		"map('k', array(md5(string(id)), NULL)) AS m FROM range(0, 6000, 1, 2)")
	s.CLI(t, "optimize", kept, "--all")
	checkPageSkipping(t, spark, "parquet-mr's pages", onlyFile(kept), []string{filters[0], "s IS NULL", "s > 'ff'", "noise < '01'", "_row_id = 4000"})
}

// checkPageSkipping compares what each filter finds with what a full scan does. The file's first column is id.
func checkPageSkipping(t *testing.T, spark engines.SparkSession, what, path string, filters []string) {
	from := func(path string) string {
		return "(SELECT *, crc32(to_json(struct(*))) AS h FROM parquet.`" + path + "`)"
	}
	var skipping, scanning []string
	for i, filter := range filters {
		skipping = append(skipping, fmt.Sprintf("SELECT %d, sum(h) FROM %s WHERE %s", i, from(path), filter))
		scanning = append(scanning, fmt.Sprintf("if(%s, %d, NULL)", filter, i))
	}
	want := spark.Query(t, "SELECT n, sum(h) FROM (SELECT h, explode(array("+strings.Join(scanning, ", ")+")) AS n FROM "+from(path)+
		") WHERE n IS NOT NULL GROUP BY n").Sorted()
	if len(want) != len(filters) {
		t.Errorf("%s: only these filters match rows: %v", what, want)
	}
	rewriteExpect(t, spark.Query(t, strings.Join(skipping, " UNION ALL ")), want...)

	// With the first page wiped out, only a reader that skips it can answer.
	data, err := os.ReadFile(path)
	backendsMust(t, err)
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	backendsMust(t, err)
	ids := reader.MetaData().RowGroups[0].Columns[0]
	if !ids.IsSetOffsetIndexOffset() {
		t.Fatalf("%s have no index", what)
	}
	first := metadata.NewOffsetIndex(data[ids.GetOffsetIndexOffset():], nil, nil).GetPageLocations()[0]
	clear(data[first.Offset:][:first.CompressedPageSize])
	wiped := filepath.Join(t.TempDir(), "wiped.parquet")
	backendsMust(t, os.WriteFile(wiped, data, 0o600))
	rewriteExpect(t, spark.Query(t, "SELECT count(*), sum(id) FROM parquet.`"+wiped+"` WHERE id IN (2999, 3000)"), "2|5999")
}
