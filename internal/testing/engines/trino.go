package engines

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Users whom Trino's access rules restrict. Every other user may do anything.
const (
	DeniedUser   = "denied"   // may read no table of the Iceberg catalogs
	LimitedUser  = "limited"  // may read all tables except those whose name starts with "secret"
	FilteredUser = "filtered" // sees only rows with id % 2 = 0 in tables whose name starts with "filtered"
)

// Trino's two catalogs on the Hive metastore.
const (
	HiveCatalog      = "hive"         // its Hive tables
	MetastoreCatalog = "iceberg_hive" // its Iceberg tables
)

const accessRules = `{"tables": [
  {"user": "denied", "catalog": "iceberg.*", "privileges": []},
  {"user": "limited", "table": "secret.*", "privileges": []},
  {"user": "filtered", "table": "filtered.*", "privileges": ["SELECT"], "filter": "id % 2 = 0"},
  {"privileges": ["SELECT", "INSERT", "DELETE", "UPDATE", "OWNERSHIP", "GRANT_SELECT"]}
],
"procedures": [{"privileges": ["EXECUTE", "GRANT_EXECUTE"]}]}`

// Trino starts the release that TrinoRelease gives, and stops Spark and any other release. It has the catalogs tpch,
// tpcds, memory (which can hold views), LocalCatalog and S3Catalog. While Hadoop runs, HiveCatalog and
// MetastoreCatalog work too.
func Trino(t testing.TB) TrinoClient {
	t.Helper()
	installed, dir := installTrino(t), serverDir("trino")
	client := TrinoClient{URL: "http://127.0.0.1:" + port(t, "trino"), User: "test", Catalog: LocalCatalog}
	heap := "-Xmx3g"
	if benchmarking {
		heap = "-Xmx8g"
	}
	command := append([]string{installed.java, "-cp", installed.classpath, heap}, jvmFlags()...)
	command = append(command, "-XX:+ExitOnOutOfMemoryError", "-Djdk.attach.allowAttachSelf=true", "-Duser.timezone=UTC",
		"-Dfile.encoding=UTF-8", "-Dcom.amazonaws.sdk.disableEc2Metadata=true", "-Daws.disableEc2Metadata=true",
		"-Dnode.environment=test", "-Dnode.id=test", "-Dnode.bind-ip=127.0.0.1", "-Dnode.internal-address=127.0.0.1",
		"-Dlog.levels-file=etc/log.properties", "-Dconfig=etc/config.properties")
	command = append(command, installed.main...)
	files := trinoFiles(t, client.URL)
	if TrinoRelease(t) > packagedTrino {
		addNewerTrinoSettings(t, files)
	}
	stopServer("spark")
	_ = listenForEvents(t) // if the port is taken, only the tests that want events fail
	server{
		name: "trino", command: command, files: files,
		prepare: func() {
			plugins := filepath.Join(dir, "plugin")
			must(t, errors.Join(os.RemoveAll(plugins), os.Mkdir(plugins, 0o755)))
			for name, jars := range installed.plugins {
				must(t, os.Symlink(jars, filepath.Join(plugins, name)))
			}
		},
		ready: client.ready,
	}.ensure(t)
	return client
}

func (c TrinoClient) ready() error {
	var info struct{ Starting bool }
	if err := c.call(context.Background(), "GET", c.URL+"/v1/info", "", &info); err != nil {
		return err
	}
	if info.Starting {
		return errors.New("still starting")
	}
	// For a few seconds more, the coordinator has not yet found itself as a worker.
	_, err := c.Try(context.Background(), "SELECT max(r_name) FROM tpch.tiny.region")
	return err
}

func trinoFiles(t testing.TB, url string) map[string]string {
	t.Helper()
	iceberg := func(c Catalog) string {
		return fmt.Sprintf(`connector.name=iceberg
iceberg.catalog.type=jdbc
iceberg.jdbc-catalog.catalog-name=%s
iceberg.jdbc-catalog.driver-class=org.postgresql.Driver
iceberg.jdbc-catalog.connection-url=%s
iceberg.jdbc-catalog.connection-user=sastrugi
iceberg.jdbc-catalog.default-warehouse-dir=%s
iceberg.register-table-procedure.enabled=true
`, c.Name, c.jdbcURL, c.Warehouse)
	}
	onS3 := "fs.hadoop.enabled=false\nfs.native-s3.enabled=true\n" + trinoS3Settings(s3Address(t))
	metastore := "hive.metastore.uri=thrift://127.0.0.1:" + port(t, "metastore") + "\nhive.metastore.thrift.client.read-timeout=1m\n"
	return map[string]string{
		"etc/config.properties": fmt.Sprintf(`coordinator=true
node-scheduler.include-coordinator=true
http-server.http.port=%s
http-server.log.enabled=false
discovery.uri=%s
plugin.dir=plugin
query.min-expire-age=2m
query.max-history=50
web-ui.enabled=false
`, port(t, "trino"), url),
		"etc/log.properties": "io.trino=WARN\nio.airlift=WARN\nBootstrap=WARN\norg.apache=WARN\n",
		"etc/event-listener.properties": fmt.Sprintf(`event-listener.name=http
http-event-listener.connect-ingest-uri=http://127.0.0.1:%s/v1/events
http-event-listener.log-completed=true
http-event-listener.connect-retry-count=30
http-event-listener.connect-retry-delay=500ms
http-event-listener.connect-max-delay=2s
`, port(t, "relay")),
		"etc/access-control.properties":  "access-control.name=file\nsecurity.config-file=etc/rules.json\n",
		"etc/rules.json":                 accessRules,
		"etc/catalog/tpch.properties":    "connector.name=tpch\ntpch.column-naming=STANDARD\n",
		"etc/catalog/tpcds.properties":   "connector.name=tpcds\n",
		"etc/catalog/memory.properties":  "connector.name=memory\n",
		"etc/catalog/iceberg.properties": iceberg(describeCatalog(t, LocalCatalog)),
		"etc/catalog/hive.properties": "connector.name=hive\n" + metastore +
			"hive.security=allow-all\nhive.non-managed-table-writes-enabled=true\nhive.allow-register-partition-procedure=true\n",
		"etc/catalog/iceberg_hive.properties": "connector.name=iceberg\n" + metastore,
		"etc/catalog/iceberg_s3.properties":   iceberg(describeCatalog(t, S3Catalog)) + onS3,
		"etc/catalog/" + BuiltinCatalog + ".properties": "connector.name=iceberg\niceberg.catalog.type=rest\niceberg.rest-catalog.warehouse=" + BuiltinCatalog +
			"\niceberg.rest-catalog.uri=http://127.0.0.1:" + port(t, "builtin") + "/iceberg\n" + onS3,
	}
}

func trinoS3Settings(s3 S3Server) string {
	return fmt.Sprintf(`s3.endpoint=%s
s3.region=%s
s3.path-style-access=true
s3.aws-access-key=%s
s3.aws-secret-key=%s
`, s3.Endpoint, s3.Region, s3.AccessKey, s3.SecretKey)
}
