package engines

import (
	"cmp"
	_ "embed"
	"fmt"
	"html"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

//go:embed java/HadoopServers.java
var hadoopServersSource string

// HadoopCluster is a running HDFS and Hive metastore.
type HadoopCluster struct {
	HDFS, WebHDFS string // URLs
	Metastore     string // host:port
	Dir           string // holds core-site.xml
}

// Hadoop starts HDFS 3.4, with one data node, and the Hive 2.3 metastore whose jars come with Spark, with its
// notifications on. All tests share them, so a test makes databases and folders with names of its own.
func Hadoop(t testing.TB) HadoopCluster {
	t.Helper()
	s, cluster := hadoopServer(t, "hadoop", "", map[string]string{
		"hive.metastore.transactional.event.listeners": "org.apache.hive.hcatalog.listener.DbNotificationListener",
	})
	s.ensure(t)
	return cluster
}

// KerberizedHadoop starts another cluster for one test. It admits only the users of realm, as the service
// hadoop/localhost, and sends no notifications. Its metastore offers every level of protection.
func KerberizedHadoop(t testing.TB, realm Realm) HadoopCluster {
	t.Helper()
	settings := map[string]string{
		"hadoop.security.authentication": "kerberos", "hadoop.rpc.protection": "privacy",
		"hadoop.proxyuser.hadoop.hosts": "*", "hadoop.proxyuser.hadoop.users": "*",
		"dfs.block.access.token.enable": "true", "dfs.data.transfer.protection": "privacy", "ignore.secure.ports.for.testing": "true",
		"hadoop.http.filter.initializers": "org.apache.hadoop.security.AuthenticationFilterInitializer", "hadoop.http.authentication.type": "kerberos",
		"hadoop.http.authentication.kerberos.principal": "HTTP/localhost@" + realm.Name, "hadoop.http.authentication.kerberos.keytab": realm.serviceKeytab,
		"hive.metastore.sasl.enabled": "true", "hive.metastore.kerberos.keytab.file": realm.serviceKeytab,
		"dfs.namenode.keytab.file": realm.serviceKeytab, "dfs.datanode.keytab.file": realm.serviceKeytab,
	}
	for _, service := range []string{"dfs.namenode", "dfs.datanode", "hive.metastore"} {
		settings[service+".kerberos.principal"] = "hadoop/localhost@" + realm.Name
	}
	s, cluster := hadoopServer(t, "kerberized", "kerberized-", settings, "-Djava.security.krb5.conf="+realm.Config)
	s.forTest(t)
	return cluster
}

// GuardedHadoop starts another cluster for one test. HDFS checks permissions, with the current user as its superuser,
// and the metastore lets a user read only the databases and tables whose folders that user may read.
func GuardedHadoop(t testing.TB) HadoopCluster {
	t.Helper()
	const security = "org.apache.hadoop.hive.ql.security."
	s, cluster := hadoopServer(t, "guarded", "guarded-", map[string]string{
		"dfs.permissions.enabled": "true", "fs.permissions.umask-mode": "000",
		"hive.metastore.pre.event.listeners":            security + "authorization.AuthorizationPreEventListener",
		"hive.security.metastore.authorization.manager": security + "authorization.StorageBasedAuthorizationProvider",
	})
	s.forTest(t)
	return cluster
}

func hadoopServer(t testing.TB, name, portPrefix string, settings map[string]string, jvm ...string) (server, HadoopCluster) {
	t.Helper()
	address := func(service string) string { return "127.0.0.1:" + port(t, portPrefix+service) }
	cluster := HadoopCluster{HDFS: "hdfs://" + address("namenode"), WebHDFS: "http://" + address("webhdfs"), Metastore: address("metastore"), Dir: serverDir(name)}
	data := filepath.Join(cluster.Dir, "data")
	settings["dfs.permissions.enabled"] = cmp.Or(settings["dfs.permissions.enabled"], "false")
	maps.Copy(settings, map[string]string{
		"fs.defaultFS": cluster.HDFS, "hadoop.tmp.dir": data, "dfs.namenode.http-address": address("webhdfs"),
		"dfs.datanode.address": "127.0.0.1:0", "dfs.datanode.ipc.address": "127.0.0.1:0", "dfs.datanode.http.address": "127.0.0.1:0",
		"dfs.datanode.hostname": "localhost", "dfs.namenode.datanode.registration.ip-hostname-check": "false",
		"dfs.replication": "1", "dfs.blocksize": "4m", "dfs.namenode.edits.noeditlogchannelflush": "true",
		"javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true", "javax.jdo.option.ConnectionDriverName": "org.apache.derby.jdbc.EmbeddedDriver",
		"datanucleus.connectionPoolingType": "DBCP", "datanucleus.schema.autoCreateAll": "true", "hive.metastore.schema.verification": "false",
		"hive.metastore.disallow.incompatible.col.type.changes": "false", "hive.metastore.warehouse.dir": cluster.HDFS + "/warehouse",
	})
	site := "<configuration>\n"
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		site += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", key, html.EscapeString(settings[key]))
	}
	site += "</configuration>\n"
	classpath := strings.Join([]string{cluster.Dir, filepath.Join(InstallSpark(t).Env["SPARK_HOME"], "jars", "*"),
		Jar(t, "org.apache.hadoop:hadoop-client-minicluster:3.4.2"), Jar(t, "jakarta.xml.bind:jakarta.xml.bind-api:2.3.3"), // for WebHDFS
		Jar(t, "org.apache.hive.hcatalog:hive-hcatalog-server-extensions:2.3.10")}, ":")
	metastore := port(t, portPrefix+"metastore")
	return server{
		name: name,
		command: smallJVM(t, append(jvm, "--add-opens=java.base/java.net=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
			"--add-opens=java.security.jgss/sun.security.krb5=ALL-UNNAMED", "-cp", classpath, "HadoopServers.java", metastore)...),
		// Each file overrides defaults that are read after the one before it.
		files:   map[string]string{"HadoopServers.java": hadoopServersSource, "core-site.xml": site, "hdfs-site.xml": site, "hive-site.xml": site},
		prepare: func() { must(t, os.RemoveAll(data)) },
		ready:   listening(metastore),
	}, cluster
}

// ExpireEvents makes the metastore delete its notifications now, as it does with those that are a day old.
func (c HadoopCluster) ExpireEvents(t testing.TB) {
	t.Helper()
	writeFiles(t, c.Dir, map[string]string{"expire-events": ""})
	Eventually(t, time.Minute, func() error {
		if _, err := os.Stat(filepath.Join(c.Dir, "expire-events")); err == nil {
			return fmt.Errorf("the metastore has not expired its events\n%s", tail(filepath.Join(c.Dir, "log")))
		}
		return nil
	})
}
