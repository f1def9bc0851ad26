//go:build bench

package bench

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/rows"
)

func TestBenchAdvisorEvents(t *testing.T)      { advisorRun(t, advisorEvents) }
func TestBenchAdvisorEventsByDay(t *testing.T) { advisorRun(t, advisorEventsByDay()) }
func TestBenchAdvisorFlatByTime(t *testing.T) {
	advisorRun(t, advisorFlat("flat_by_time", "o_orderdate, l_orderkey, l_linenumber", 0.854))
}
func TestBenchAdvisorFlatAsGenerated(t *testing.T) {
	advisorRun(t, advisorFlat("flat", "l_orderkey, l_linenumber", 0.921))
}
func TestBenchAdvisorTPCH(t *testing.T)  { advisorRun(t, advisorTPCH) }
func TestBenchAdvisorTPCDS(t *testing.T) { advisorRun(t, advisorTPCDS) }

func TestBenchAdvisorSaaS(t *testing.T)      { advisorRunOnDefaults(t, advisorSaaS) }
func TestBenchAdvisorTrips(t *testing.T)     { advisorRunOnDefaults(t, advisorTrips) }
func TestBenchAdvisorLoans(t *testing.T)     { advisorRunOnDefaults(t, advisorLoans) }
func TestBenchAdvisorMessages(t *testing.T)  { advisorRunOnDefaults(t, advisorMessages) }
func TestBenchAdvisorCallsOnS3(t *testing.T) { advisorRunOnDefaults(t, advisorCalls) }

func advisorMust[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// advisorFile is the file size of every layout: the least at which Trino's default reader skips parts of files.
const advisorFile = 8 << 20

// The draws of query parameters. The simulation was fitted to readings of the seeds 1 and 2, so those would not test it.
const (
	advisorTrainingSeed = 3
	advisorScoredSeed   = 4
)

// The versions of a suite's tables.
const (
	advisorBefore  = "before"
	advisorOurs    = "ours"
	advisorColumns = "columns" // the advice with advisor.order_columns on
	advisorSorted  = "sorted"  // by the most filtered column
	advisorZOrder  = "zorder"  // of the most filtered columns
)

// advisorSchemaName is the namespace in which tables are written, advised on and rewritten.
const advisorSchemaName = "work"

// advisorTables gives the metadata file of each table in one version of a suite.
type advisorTables map[string]string

// advisorBench runs one suite. With $SASTRUGI_BENCH_DIR set it keeps its tables and results there, and a run that was
// cut short goes on where it stopped.
type advisorBench struct {
	*testing.T
	advisorSuite
	dir     string
	catalog engines.Catalog // in which the tables are written, advised on and rewritten
	lake    *lake.Lake
}

func newAdvisorBench(t *testing.T, suite advisorSuite) *advisorBench {
	kept := os.Getenv("SASTRUGI_BENCH_DIR")
	b := &advisorBench{T: t, advisorSuite: suite, dir: filepath.Join(cmp.Or(kept, t.TempDir()), "advisor", suite.name)}
	advisorMust(0, os.MkdirAll(b.dir, 0o755))
	b.catalog = advisorCatalog(b.dir)
	if suite.onS3 {
		server := engines.S3(t)
		b.catalog.Warehouse, b.catalog.Properties = "s3://"+server.Bucket+"/advisor/"+suite.name, server.Properties()
		if kept == "" {
			b.catalog.Warehouse = server.Prefix(t)
		}
	}
	b.lake = advisorLake(b.catalog)
	t.Cleanup(func() { b.lake.Close() })
	return b
}

// part runs a part of a suite. Each does whatever it needs that is not done yet, so any one may be run alone.
func (b *advisorBench) part(name string, run func()) {
	whole := b.T
	whole.Run(name, func(t *testing.T) { b.T = t; run() })
	b.T = whole
}

// advisorRun gives every layout the same sizes, and compares the advice with its rivals.
func advisorRun(t *testing.T, suite advisorSuite) {
	b := newAdvisorBench(t, suite)
	b.part("generate", func() { b.analysed() })
	b.part("advice", func() { b.advice(advisorOurs) })
	versions := []string{advisorBefore, advisorOurs, advisorColumns, advisorSorted, advisorZOrder}
	for _, version := range versions {
		b.part(version, func() { b.describe(version) })
	}
	b.part("readings", func() { b.measure(advisorBytes, b.queries(b.scored, advisorScoredSeed), versions...) })
	b.part("saving", func() { b.saving(advisorOurs) })
	b.part("saving-with-columns", func() { b.saving(advisorColumns) })
	for _, version := range []string{advisorSorted, advisorZOrder} {
		b.part("against-"+version, func() { b.against(version) })
	}
	b.part("latency", func() { b.latency(advisorBefore, advisorOurs, advisorColumns) })
}

// advisorRunOnDefaults asks for advice with no flag, and rehearses it.
func advisorRunOnDefaults(t *testing.T, suite advisorSuite) {
	b := newAdvisorBench(t, suite)
	b.part("generate", func() { b.describe(advisorBefore) })
	b.part("advice", func() { b.describe(advisorOurs) })
	b.part("saving", func() { b.saving(advisorOurs) })
	b.part("rehearsal", b.rehearsal)
}

func advisorCatalog(dir string) engines.Catalog {
	return engines.Catalog{Name: engines.LocalCatalog, URI: "sqlite:" + filepath.Join(dir, "catalog.db"), Warehouse: filepath.Join(dir, "warehouse")}
}

func advisorLake(c engines.Catalog) *lake.Lake {
	l := lake.New()
	l.Add(c.Name, advisorMust(catalogs.Open(c.Name,
		config.Catalog{Type: "jdbc", URI: config.Secret(c.URI), Warehouse: c.Warehouse, Properties: c.Properties}, nil)))
	return l
}

// advisorConfig is the configuration of a catalog.
func advisorConfig(c engines.Catalog) string {
	return fmt.Sprintf("catalogs:\n  %s: {type: jdbc, uri: %q, warehouse: %q, properties: %s}\n",
		c.Name, c.URI, c.Warehouse, advisorMust(json.Marshal(c.Properties)))
}

func advisorName(namespace, table string) lake.Name {
	return lake.Name{Catalog: engines.LocalCatalog, Namespace: namespace, Table: table}
}

func advisorHash(parts ...string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, "\n"))))
}

func advisorKept[T any](b *advisorBench, name string) (result T, found bool) {
	data, err := os.ReadFile(filepath.Join(b.dir, name+".json"))
	found = err == nil && json.Unmarshal(data, &result) == nil
	return result, found
}

// advisorStep runs a step, unless its result has been kept.
func advisorStep[T any](b *advisorBench, name string, run func() T) T {
	result, found := advisorKept[T](b, name)
	if !found {
		result = run()
		b.keep(name, result)
	}
	return result
}

func (b *advisorBench) keep(name string, result any) {
	path := filepath.Join(b.dir, name+".json")
	advisorMust(0, os.MkdirAll(filepath.Dir(path), 0o755))
	advisorMust(0, os.WriteFile(path, advisorMust(json.Marshal(result)), 0o644))
}

func (b *advisorBench) queries(draws int, seed uint64) (queries []string) {
	templates, random := b.generated().Templates, rand.New(rand.NewPCG(seed, 0))
	for range draws {
		for _, template := range templates {
			queries = append(queries, b.draw(advisorStandardSQL(template), random))
		}
	}
	return queries
}

// vacant drops a table from the catalog, leaving its files, and returns its name.
func (b *advisorBench) vacant(table string) lake.Name {
	name := advisorName(advisorSchemaName, table)
	if err := advisorMust(b.lake.Catalog(name.Catalog)).Drop(b.Context(), name); !errors.Is(err, lake.ErrNotFound) {
		advisorMust(0, err)
	}
	return name
}

type advisorData struct {
	Tables    advisorTables
	Templates []string
}

// generated writes the tables with their writer's sizes, or else with those that every layout gets.
func (b *advisorBench) generated() advisorData {
	return advisorStep(b, "generated", func() advisorData {
		tables := advisorTables{}
		sess := advisorMust(duck.Open(b.Context(), duck.Options{Memory: 4 << 30, TempDir: b.TempDir()}))
		defer sess.Close()
		advisorMust(0, sess.Exec(b.Context(), b.setup))
		for table, query := range b.tables {
			tables[table] = b.generate(sess, table, query)
		}
		return advisorData{tables, b.templates(b.T, sess)}
	})
}

// generate fills one table, and returns its metadata file.
func (b *advisorBench) generate(sess *duck.Session, table, query string) string {
	ctx := b.Context()
	compute := func(slice int) {
		advisorMust(0, sess.Exec(ctx, "CREATE OR REPLACE TABLE generated AS "+strings.ReplaceAll(query, "{slice}", fmt.Sprint(slice))))
	}
	compute(0)
	var definition lake.Definition
	if b.columns != "" {
		definition.Schema = laketest.Schema(b.T, strings.Join(strings.Fields(b.columns), " "))
	} else {
		definition.Schema = advisorSchema(b.T, sess, "generated")
	}
	o := rows.WriteOptions{FileSize: cmp.Or(b.writerFile, advisorFile), RowGroupSize: cmp.Or(b.writerFile, b.rowGroup)}
	if b.partitionBy != nil {
		laketest.PartitionBy(b.partitionBy...)(b.T, &definition)
		o.OrderBy = []string{sqlquote.Ident(definition.Schema.Field(0).Name)} // or a partition's rows would lose their order
	}
	t := advisorMust(b.lake.Create(ctx, b.vacant(table), definition))
	for range 2 { // a row's size depends on that of its row group
		trial := advisorMust(rows.Write(ctx, sess, t, "FROM generated LIMIT 100000", o))
		advisorMust(0, rows.Discard(ctx, t, trial))
		o.RowBytes = float64(trial[0].FileSizeBytes()) / float64(trial[0].Count())
	}
	files := advisorMust(rows.Write(ctx, sess, t, "FROM generated", o))
	for slice := 1; slice < b.slices; slice++ {
		compute(slice)
		files = append(files, advisorMust(rows.Write(ctx, sess, t, "FROM generated", o))...)
	}
	advisorMust(t.Commit(ctx, lake.Change{Add: files}))
	return advisorMust(b.lake.Load(ctx, t.Name)).MetadataLocation
}

func advisorSchema(t *testing.T, sess *duck.Session, table string) *iceberg.Schema {
	result := advisorMust(sess.Query(t.Context(), "SELECT column_name, column_type FROM (DESCRIBE "+table+")"))
	defer result.Close()
	p := iceberg.PrimitiveTypes
	types := map[string]iceberg.Type{"INTEGER": p.Int32, "BIGINT": p.Int64, "DOUBLE": p.Float64, "VARCHAR": p.String, "DATE": p.Date, "TIMESTAMP": p.Timestamp}
	var fields []iceberg.NestedField
	for result.Next() {
		var name, kind string
		var precision, scale int
		advisorMust(0, result.Scan(&name, &kind))
		if _, err := fmt.Sscanf(kind, "DECIMAL(%d,%d)", &precision, &scale); err == nil {
			types[kind] = iceberg.DecimalTypeOf(precision, scale)
		}
		fields = append(fields, iceberg.NestedField{ID: len(fields) + 1, Name: name, Type: types[kind]})
	}
	return iceberg.NewSchema(0, fields...)
}

// program sets Sastrugi up afresh on the tables as they were before.
func (b *advisorBench) program(settings string) *engines.Sastrugi {
	for table, location := range b.version(advisorBefore) {
		advisorMust(b.lake.Register(b.Context(), b.vacant(table), location))
	}
	return engines.Configure(b.T, settings+advisorConfig(b.catalog))
}

// informed is program with the SQL of the training queries in its log.
func (b *advisorBench) informed(settings string) *engines.Sastrugi {
	program := b.program(settings)
	b.inform(program, b.catalog.Name, advisorSchemaName)
	return program
}

func (b *advisorBench) inform(program *engines.Sastrugi, catalog, namespace string) {
	// Queries of one time would be taken in the order of their hashes, which the namespace changes.
	history := [][]string{{"query", "create_time", "catalog", "schema"}}
	for i, query := range b.queries(b.training, advisorTrainingSeed) {
		history = append(history, []string{query, time.Date(2025, 6, 1, 0, 0, i, 0, time.UTC).Format(time.DateTime), catalog, namespace})
	}
	var text bytes.Buffer
	advisorMust(0, csv.NewWriter(&text).WriteAll(history))
	path := filepath.Join(b.dir, "history.csv")
	advisorMust(0, os.WriteFile(path, text.Bytes(), 0o644))
	b.Log(program.CLI(b.T, "import", path))
}

func (b *advisorBench) advise(program *engines.Sastrugi, table string, more ...string) (advice []*recommend.Recommendation) {
	if b.writerFile == 0 {
		more = append(more, "--target-size", fmt.Sprint(advisorFile), "--row-group-size", fmt.Sprint(b.rowGroup))
	}
	program.JSON(b.T, &advice, append([]string{"advise", advisorName(advisorSchemaName, table).String(), "--layout-only"}, more...)...)
	return advice
}

func (b *advisorBench) profile(program *engines.Sastrugi, table string) (p advisor.Profile) {
	program.JSON(b.T, &p, "workload", advisorName(advisorSchemaName, table).String())
	return p
}

// advice returns the layout that the advisor recommends for each table, if any.
func (b *advisorBench) advice(version string) map[string]*recommend.Recommendation {
	return advisorStep(b, "advice-"+version, func() map[string]*recommend.Recommendation {
		program := b.informed(fmt.Sprintf("advisor: {order_columns: %t}\n", version == advisorColumns))
		layouts := map[string]*recommend.Recommendation{}
		for _, table := range b.facts {
			advice := b.advise(program, table)
			if i := slices.IndexFunc(advice, func(r *recommend.Recommendation) bool { return r.Kind == recommend.Layout }); i >= 0 {
				layouts[table] = advice[i]
				b.Log(program.CLI(b.T, "recommendations", advice[i].ID))
			} else {
				b.Log(table, b.profile(program, table).Finding)
			}
		}
		return layouts
	})
}

// rivals returns their layouts, by version and table. The Z-order is of the two to five most filtered columns,
// whichever number the simulation rates best.
func (b *advisorBench) rivals() map[string]map[string]string {
	return advisorStep(b, "rivals", func() map[string]map[string]string {
		program, rivals := b.informed(""), map[string]map[string]string{advisorSorted: {}, advisorZOrder: {}}
		for _, table := range b.facts {
			var columns []string
			best := math.Inf(-1)
			uses := slices.DeleteFunc(b.profile(program, table).Columns, func(u advisor.ColumnUse) bool { return slices.Contains(b.inOrder, u.Column) })
			for _, use := range uses[:min(5, len(uses))] {
				if columns = append(columns, use.Column); len(columns) == 1 {
					continue
				}
				curve := "zorder(" + strings.Join(columns, ", ") + ")"
				saving := b.advise(program, table, "--what-if", curve)[0].PredictedScanReduction
				if b.Logf("%s as %s: %.3f predicted", table, curve, saving); saving > best {
					best, rivals[advisorZOrder][table] = saving, curve
				}
			}
			rivals[advisorSorted][table] = columns[0]
		}
		return rivals
	})
}

// version returns one version of the tables. Versions that give a table the same layout share its files.
func (b *advisorBench) version(version string) advisorTables {
	if version == advisorBefore {
		return b.analysed()
	}
	tables := maps.Clone(b.analysed())
	for _, table := range b.facts {
		var action struct{ Layout layout.Layout }
		if version == advisorSorted || version == advisorZOrder {
			action.Layout = advisorMust(layout.Parse(b.rivals()[version][table]))
			action.Layout.FileSize, action.Layout.RowGroupSize = advisorFile, b.rowGroup
		} else if r := b.advice(version)[table]; r != nil {
			advisorMust(0, json.Unmarshal(r.Action, &action))
		} else {
			continue
		}
		name := advisorName(advisorSchemaName, table)
		text := advisorMust(action.Layout.Bind(advisorMust(b.lake.Load(b.Context(), name)).Metadata.CurrentSchema())).Encode()
		tables[table] = advisorStep(b, "rewrites/"+table+"-"+advisorHash(text), func() string {
			b.program("").CLI(b.T, "optimize", name.String(), "--layout", text, "--all")
			return advisorMust(b.lake.Load(b.Context(), name)).MetadataLocation
		})
	}
	return tables
}
