package engines

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// IcebergVersion is the release of Iceberg's Java library that Spark runs with.
const IcebergVersion = "1.11.0"

//go:embed spark_server.py
var sparkServer string

// SparkSession is a warm local Spark. Statements may run concurrently. All tests share the session, so a test
// writes table names in full and resets any setting that it changes.
type SparkSession struct{ url string }

// SparkInstall says how to run a Spark of one's own against the shared catalogs.
type SparkInstall struct {
	Bin  string            // the folder of spark-submit and python
	Env  map[string]string // for the process
	Conf map[string]string // Spark settings
}

// InstallSpark installs Spark with Iceberg, without starting it.
func InstallSpark(t testing.TB) SparkInstall {
	t.Helper()
	env := Conda(t, "pyspark", "pyspark=4.1.2", "openjdk=17")
	homes, _ := filepath.Glob(filepath.Join(env, "lib", "python3*", "site-packages", "pyspark"))
	if len(homes) == 0 {
		t.Fatalf("no pyspark in %s; delete that folder to install it again", env)
	}
	jars := []string{
		Jar(t, "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:"+IcebergVersion),
		Jar(t, "org.apache.iceberg:iceberg-aws-bundle:"+IcebergVersion),
		Jar(t, "org.postgresql:postgresql:42.7.7"),
	}
	conf := map[string]string{
		"spark.master":                  "local[*]",
		"spark.driver.memory":           "3g",
		"spark.driver.host":             "127.0.0.1",
		"spark.driver.bindAddress":      "127.0.0.1",
		"spark.driver.extraClassPath":   strings.Join(jars, ":"),
		"spark.driver.extraJavaOptions": strings.Join(jvmFlags(), " ") + " -Daws.disableEc2Metadata=true",
		"spark.ui.enabled":              "false",
		"spark.ui.showConsoleProgress":  "false",
		"spark.sql.session.timeZone":    "UTC",
		"spark.sql.shuffle.partitions":  "2",
		"spark.sql.extensions":          "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
	}
	if benchmarking {
		conf["spark.driver.memory"] = "8g"
		delete(conf, "spark.sql.shuffle.partitions")
	}
	for _, name := range []string{LocalCatalog, S3Catalog} {
		c, key := describeCatalog(t, name), "spark.sql.catalog."+name
		conf[key] = "org.apache.iceberg.spark.SparkCatalog"
		conf[key+".type"], conf[key+".uri"], conf[key+".jdbc.user"] = "jdbc", c.jdbcURL, "sastrugi"
		conf[key+".warehouse"], conf[key+".cache-enabled"] = c.Warehouse, "false"
		conf[key+".io-impl"] = "org.apache.iceberg.io.ResolvingFileIO"
		for k, v := range c.Properties {
			conf[key+"."+k] = v
		}
	}
	return SparkInstall{Bin: filepath.Join(env, "bin"), Conf: conf, Env: map[string]string{
		"JAVA_HOME": filepath.Join(env, "lib", "jvm"), "SPARK_HOME": homes[0], "SPARK_LOCAL_IP": "127.0.0.1", "TZ": "UTC",
		"PYSPARK_PYTHON": filepath.Join(env, "bin", "python"), "AWS_EC2_METADATA_DISABLED": "true",
	}}
}

// Spark starts Spark 4.1 with the catalogs LocalCatalog and S3Catalog, and stops Trino.
func Spark(t testing.TB) SparkSession {
	t.Helper()
	return startSpark(t, InstallSpark(t))
}

func startSpark(t testing.TB, install SparkInstall) SparkSession {
	t.Helper()
	install.Conf["spark.local.dir"] = filepath.Join(serverDir("spark"), "scratch")
	conf, err := json.Marshal(install.Conf)
	must(t, err)
	s := SparkSession{url: "http://127.0.0.1:" + port(t, "spark")}
	stopServer("trino")
	server{
		name:    "spark",
		command: []string{filepath.Join(install.Bin, "python"), "server.py", port(t, "spark"), "settings.json"},
		env:     environment(install.Env),
		files:   map[string]string{"server.py": sparkServer, "settings.json": string(conf)},
		prepare: func() { must(t, os.RemoveAll(install.Conf["spark.local.dir"])) },
		ready:   func() error { return getOK(s.url) },
	}.ensure(t)
	return s
}

func environment(vars map[string]string) (env []string) {
	for _, key := range slices.Sorted(maps.Keys(vars)) {
		env = append(env, key+"="+vars[key])
	}
	return env
}

// Try runs a statement and returns its error.
func (s SparkSession) Try(ctx context.Context, sql string) (r Result, err error) {
	req, err := http.NewRequestWithContext(ctx, "PUT", s.url, strings.NewReader(sql))
	if err == nil {
		err = doJSON(req, &r)
	}
	if err != nil {
		return r, fmt.Errorf("spark: %.500s: %w", sql, err)
	}
	return r, nil
}

// Query runs a statement and fails the test on an error.
func (s SparkSession) Query(t testing.TB, sql string) Result {
	t.Helper()
	r, err := s.Try(context.Background(), sql)
	must(t, err)
	return r
}

// Exec runs statements in turn and fails the test on an error.
func (s SparkSession) Exec(t testing.TB, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		s.Query(t, sql)
	}
}

// Stream runs a streaming query from one table into another, until it has caught up.
func (s SparkSession) Stream(t testing.TB, source, sink, checkpoint string) {
	t.Helper()
	SparkSession{s.url + "/stream"}.Exec(t, source+"\n"+sink+"\n"+checkpoint)
}
