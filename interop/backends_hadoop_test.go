//go:build interop

package interop

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	hdfsclient "github.com/colinmarc/hdfs/v2"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/badnet"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/catalogtest"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/hdfs"
	"github.com/sastrugi/sastrugi/lake/storage/storagetest"
)

func backendsHive(cluster engines.HadoopCluster) config.Catalog {
	return config.Catalog{Type: "hive", URI: config.Secret("thrift://" + cluster.Metastore), Warehouse: cluster.HDFS + "/warehouse",
		Properties: config.Properties{"hive.stale-lock-ms": "3000"}}
}

// backendsFresh returns a name that no other test or run has used on the shared cluster.
func backendsFresh() string { return fmt.Sprint("db", rand.Uint32()) }

func TestBackendsHadoop(t *testing.T) {
	cluster := engines.Hadoop(t)
	web := config.Properties{"hdfs.webhdfs-url": cluster.WebHDFS}
	t.Run("HDFS", func(t *testing.T) {
		store, err := hdfs.New(web)
		backendsMust(t, err)
		storagetest.Run(t, store, cluster.HDFS+"/"+backendsFresh())
		proxy, address := badnet.Front(t, cluster.HDFS)
		proxy.CheckStore(t, store, address+"/"+backendsFresh())
	})
	t.Run("HadoopCatalog", func(t *testing.T) {
		catalogtest.Run(t, backendsOpen(t, catalogtest.Name, config.Catalog{Type: "hadoop", Warehouse: cluster.HDFS + "/folders", Properties: web}), "Move")
	})
	t.Run("Hive", func(t *testing.T) { backendsConform(t, backendsHive(cluster)) })
	t.Run("HiveLockFreeOverTLSWithOneServerDown", func(t *testing.T) {
		c := backendsHive(cluster)
		certified := httptest.NewTLSServer(nil)
		certified.Close()
		bundle := filepath.Join(t.TempDir(), "ca.pem")
		backendsMust(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw}), 0o600))
		front := backendsRelay(t, cluster.Metastore, &tls.Config{Certificates: certified.TLS.Certificates}, func(sent []byte) bool {
			if bytes.Contains(sent, []byte("\x00\x04lock")) {
				t.Error("a lock was asked for")
			}
			return true
		})
		c.URI = config.Secret("thrift://" + certified.Listener.Addr().String() + ",thrift://" + front)
		c.Properties = config.Properties{"iceberg.engine.hive.lock-enabled": "false", "hive.metastore.use.SSL": "true", "ssl.cabundle": bundle}
		catalogtest.Run(t, backendsOpen(t, catalogtest.Name, c), "Move", "Mirror")
	})
}

func TestBackendsHadoopUnderPartialPermission(t *testing.T) {
	cluster := engines.GuardedHadoop(t)
	me, err := user.Current()
	backendsMust(t, err)
	admin, err := hdfsclient.NewClient(hdfsclient.ClientOptions{Addresses: []string{strings.TrimPrefix(cluster.HDFS, "hdfs://")}, User: me.Username})
	backendsMust(t, err)
	defer admin.Close()
	backendsMust(t, errors.Join(admin.Chmod("/", 0o777), admin.MkdirAll("/warehouse", 0o777), admin.Chmod("/warehouse", 0o777)))
	forbid := func(path string) {
		backendsMust(t, errors.Join(admin.Chown(path, "bob", ""), admin.Chmod(path, 0o700)))
	}
	alice := config.Properties{"hdfs.user": "alice", "hdfs.webhdfs-url": cluster.WebHDFS}
	t.Run("HDFS", func(t *testing.T) {
		store, err := hdfs.New(alice)
		backendsMust(t, err)
		badnet.CheckForbiddenFolder(t, store, cluster.HDFS+"/files", func() { forbid("/files/secret") })
	})
	t.Run("HadoopCatalog", func(t *testing.T) {
		c := backendsOpen(t, "far", config.Catalog{Type: "hadoop", Warehouse: cluster.HDFS + "/folders", Properties: alice})
		badnet.CheckForbiddenNamespace(t, "far", c, func(namespace string) { forbid("/folders/" + namespace) })
	})
	t.Run("Hive", func(t *testing.T) {
		c := backendsHive(cluster)
		c.User, c.Properties = "alice", alice
		badnet.CheckForbiddenNamespace(t, "far", backendsOpen(t, "far", c), func(namespace string) { forbid("/warehouse/" + namespace + ".db") })
	})
}

func TestBackendsHadoopWithSpark(t *testing.T) {
	cluster, spark, db := engines.Hadoop(t), engines.Spark(t), backendsFresh()
	for catalog, settings := range map[string][]string{
		"hms":     {"type=hive", "uri=thrift://" + cluster.Metastore, "cache-enabled=false"},
		"folders": {"type=hadoop", "warehouse=" + cluster.HDFS + "/folders", "cache-enabled=false"},
	} {
		spark.Exec(t, "SET spark.sql.catalog."+catalog+"=org.apache.iceberg.spark.SparkCatalog")
		for _, setting := range settings {
			spark.Exec(t, "SET `spark.sql.catalog."+catalog+"."+strings.Replace(setting, "=", "`=", 1))
		}
	}
	spark.Exec(t, "CREATE NAMESPACE hms."+db+" LOCATION '"+cluster.HDFS+"/warehouse/"+db+"'")
	l := laketest.New(t)
	l.Attach("hms", backendsOpen(t, "hms", backendsHive(cluster)))

	t.Run("HadoopCatalog", func(t *testing.T) {
		c := config.Catalog{Type: "hadoop", Warehouse: cluster.HDFS + "/folders", Properties: config.Properties{"hdfs.webhdfs-url": cluster.WebHDFS}}
		l.Attach("folders", backendsOpen(t, "folders", c))
		spark.Exec(t, "CREATE TABLE folders."+db+".t USING iceberg AS SELECT 1L AS id")
		l.Open(lake.Name{Catalog: "folders", Namespace: db, Table: "t"}).Append(laketest.Row{"id": 2})
		if sum := spark.Query(t, "SELECT sum(id) FROM folders."+db+".t").Int(t); sum != 3 {
			t.Errorf("Spark reads the sum %d, want 3", sum)
		}
	})
	t.Run("KillWhileHoldingTheLock", func(t *testing.T) { backendsKillHoldingLock(t, cluster, spark, l, db) })
	backendsReplicateFromHive(t, cluster, spark, l, db)
}

// backendsRelay passes connections on to a server, for as long as pass allows what a client sends.
func backendsRelay(t *testing.T, server string, secure *tls.Config, pass func(sent []byte) bool) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	backendsMust(t, err)
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	t.Cleanup(func() { listener.Close() })
	relay := func(client net.Conn) {
		defer client.Close()
		upstream, err := net.Dial("tcp", server)
		if err != nil {
			return
		}
		defer upstream.Close()
		go func() { _, _ = io.Copy(client, upstream) }()
		for buf := make([]byte, 1<<16); err == nil; {
			var n int
			if n, err = client.Read(buf); pass(buf[:n]) {
				_, _ = upstream.Write(buf[:n])
			}
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go relay(client)
		}
	}()
	return listener.Addr().String()
}

// backendsKillHoldingLock kills a daemon between its lock and its commit. Spark then waits for that lock, until our
// next commit clears it; the metastore would hold it for ever, since it runs no lock reaper.
func backendsKillHoldingLock(t *testing.T, cluster engines.HadoopCluster, spark engines.SparkSession, l *laketest.Lake, db string) {
	tb := l.Table("hms."+db+".locked", "id long")
	holding := make(chan struct{}, 1)
	c := backendsHive(cluster)
	c.URI = config.Secret("thrift://" + backendsRelay(t, cluster.Metastore, nil, func(sent []byte) bool {
		commits := bytes.Contains(sent, []byte("alter_table"))
		if commits {
			holding <- struct{}{}
		}
		return !commits
	}))
	d := engines.Daemon(t, "catalogs:\n"+backendsEntry("hms", c))
	go func() {
		_ = d.TryAPI("POST", "/api/v1/tables/"+tb.Name.String()+"/lift", map[string]bool{"watch": true}, nil)
	}()
	select {
	case <-holding:
		d.Kill()
	case <-time.After(time.Minute):
		t.Fatalf("the daemon made no commit:\n%s", d.Log())
	}
	inserted := make(chan error, 1)
	go func() {
		_, err := spark.Try(t.Context(), "INSERT INTO "+tb.Name.String()+" VALUES (1)")
		inserted <- err
	}()
	select {
	case err := <-inserted:
		t.Fatalf("Spark did not wait for our lock: %v", err)
	case <-time.After(3 * time.Second):
	}
	_, err := tb.Load().Commit(t.Context(), lake.Change{Add: tb.WriteFiles(laketest.Row{"id": 2})})
	backendsMust(t, err)
	backendsMust(t, <-inserted)
	if ids := tb.Ints("id"); !slices.Equal(ids, []int64{1, 2}) || tb.Load().Property("sastrugi.lift") != "" {
		t.Errorf("ids %v, properties %v", ids, tb.Load().Metadata.Properties())
	}
}

func backendsReplicateFromHive(t *testing.T, cluster engines.HadoopCluster, spark engines.SparkSession, l *laketest.Lake, db string) {
	namespace := engines.S3Catalog + "." + engines.Shared(t, engines.S3Catalog).Namespace(t)
	d := engines.Configure(t, engines.Config(t, engines.S3Catalog)+backendsEntry("hms", backendsHive(cluster)))
	want := map[string][]string{} // by query on the replica
	for _, version := range []string{"2", "3"} {
		source, target := "hms."+db+".v"+version, namespace+".v"+version
		tb := l.Open(lake.Name{Catalog: "hms", Namespace: db, Table: "v" + version})
		spark.Exec(t, "CREATE TABLE "+source+" (id bigint NOT NULL COMMENT 'the key', kind string, price decimal(9,2)) USING iceberg PARTITIONED BY (kind)"+
			" TBLPROPERTIES ('format-version'='"+version+"', 'write.delete.mode'='merge-on-read')",
			"INSERT INTO "+source+" SELECT id, concat('a/', id % 2), -id FROM range(10)",
			"DELETE FROM "+source+" WHERE id IN (1, 2)")
		d.CLI(t, "replicate", source, target, "--all-snapshots")
		if version == "2" {
			tb.DeleteEqual(laketest.Row{"id": 4, "kind": "a/0"})
			spark.Exec(t, "ALTER TABLE "+source+" ADD COLUMN note string", "ALTER TABLE "+source+" ADD PARTITION FIELD bucket(2, id)",
				"ALTER TABLE "+source+" SET IDENTIFIER FIELDS id", "ALTER TABLE "+source+" WRITE ORDERED BY price DESC",
				"INSERT INTO "+source+" VALUES (20, 'b', 1.5, 'new'), (21, 'b', 2.5, 'new')", "ALTER TABLE "+source+" CREATE TAG audited RETAIN 30 DAYS")
		}
		spark.Exec(t, "DELETE FROM "+source+" WHERE id IN (3, 20)")
		if version == "2" {
			spark.Exec(t, "CALL hms.system.compute_table_stats('"+db+".v2')")
		}
		backendsCommitLosesNothing(t, tb)
		d.CLI(t, "replicate", source, target, "--all-snapshots")
		d.CLI(t, "check", source, target, "--depth", "rows")
		for _, s := range tb.Load().Metadata.Snapshots() {
			query := fmt.Sprintf("SELECT id, kind, CAST(price * 100 AS bigint) FROM %%s FOR VERSION AS OF %d", s.SnapshotID)
			want[fmt.Sprintf(query, target)] = spark.Query(t, fmt.Sprintf(query, source)).Sorted()
		}
	}

	store, deleted := l.Raw("hms").Store(), 0
	for f, err := range store.List(t.Context(), cluster.HDFS+"/warehouse/"+db) {
		backendsMust(t, errors.Join(err, store.Delete(t.Context(), f.Path)))
		deleted++
	}
	if _, err := spark.Try(t.Context(), "SELECT * FROM hms."+db+".v2"); err == nil {
		t.Fatalf("the source can be read after %d files were deleted", deleted)
	}
	compare := func(t *testing.T, engine, query string, got engines.Result) {
		if !slices.Equal(got.Sorted(), want[query]) || len(want[query]) == 0 {
			t.Errorf("%s: %s\n got %v\nwant %v", engine, query, got.Sorted(), want[query])
		}
	}
	for query := range want {
		compare(t, "Spark", query, spark.Query(t, query))
	}
	engines.ThenOnTrino(t, func(t *testing.T) {
		for query := range want {
			if strings.Contains(query, ".v2 ") || engines.TrinoReadsVersion3(t) {
				compare(t, "Trino", query, engines.Trino(t).Query(t, query))
			}
		}
		engines.Trino(t).Exec(t, "SHOW STATS FOR "+namespace+".v2")
	})
}

// backendsCommitLosesNothing commits a property, and expects all else that Spark wrote to be in our metadata file.
func backendsCommitLosesNothing(t *testing.T, tb *laketest.Table) {
	read := func() map[string]any {
		now := tb.Load()
		data, err := storage.ReadMetadata(t.Context(), now.Store, now.MetadataLocation)
		backendsMust(t, err)
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		var fields map[string]any
		backendsMust(t, decoder.Decode(&fields))
		delete(fields, "last-updated-ms")
		leaves := map[string]any{}
		backendsFlatten("", fields, leaves)
		return leaves
	}
	theirs := read()
	tb.SetProperty("touched", "yes")
	ours := read()
	for path, value := range theirs {
		if ours[path] != value {
			t.Errorf("%s: Spark wrote %s = %v, and we %v", tb.Name, path, value, ours[path])
		}
	}
}

func backendsFlatten(path string, node any, leaves map[string]any) {
	switch node := node.(type) {
	case map[string]any:
		for key, child := range node {
			backendsFlatten(path+"/"+key, child, leaves)
		}
	case []any:
		for i, child := range node {
			backendsFlatten(fmt.Sprint(path, "/", i), child, leaves)
		}
	default:
		leaves[path] = node
	}
}
