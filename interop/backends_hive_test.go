//go:build interop

package interop

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/catalogtest"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/hdfs"
	"github.com/sastrugi/sastrugi/lake/storage/storagetest"
	"github.com/sastrugi/sastrugi/monitor"
)

func TestBackendsHiveFeed(t *testing.T) {
	cluster, l, db := engines.Hadoop(t), laketest.New(t), backendsFresh()
	c := backendsOpen(t, "hms", backendsHive(cluster))
	l.Attach("hms", c)
	cursor := ""
	expect := func(after string, whole bool, tables ...string) {
		t.Helper()
		changes, err := c.(lake.Feed).Changes(t.Context(), cursor)
		backendsMust(t, err)
		var got []string
		for _, name := range changes.Tables {
			got = append(got, strings.TrimPrefix(name.String(), "hms."+db+"."))
		}
		if cursor = changes.Cursor; changes.Whole != whole || !slices.Equal(got, tables) {
			t.Errorf("after %s: %+v, want %v and whole %v", after, changes, tables, whole)
		}
	}
	expect("nothing", false)
	expect("nothing again", true)
	a, b := l.Table("hms."+db+".a", "id long"), l.Table("hms."+db+".b", "id long")
	a.Append(laketest.Row{"id": 1})
	expect("two creates and a commit", true, "a", "b")
	renamed := lake.Name{Catalog: "hms", Namespace: db, Table: "c"}
	backendsMust(t, c.Rename(t.Context(), b.Name, renamed))
	expect("a rename", true, "c")
	backendsMust(t, c.Drop(t.Context(), renamed))
	expect("a drop", true, "c")

	a.SetProperty("k", "1")
	cluster.ExpireEvents(t)
	expect("the loss of all events", false)
	a.SetProperty("k", "2")
	cluster.ExpireEvents(t)
	a.SetProperty("k", "3")
	expect("the loss of the first event", false)
	a.SetProperty("k", "4")
	expect("a commit that follows a gap", true, "a")
	cursor += "000"
	expect("a restore of the metastore", false)
	expect("nothing more", true)
}

func TestBackendsHiveMonitor(t *testing.T) {
	cluster, l, db := engines.Hadoop(t), laketest.New(t), backendsFresh()
	c := backendsOpen(t, "hms", backendsHive(cluster))
	l.Attach("hms", c)
	a := l.Table("hms."+db+".a", "id long")
	// With so long an interval, only the stream can bring news.
	d := engines.Daemon(t, "monitor: {interval: 1h}\nscopes: {ours: {namespace: "+db+"}}\nmonitors: {ours: {catalog: hms, include: [ours]}}\n"+
		"catalogs:\n"+backendsEntry("hms", backendsHive(cluster)))
	var want []string
	expect := func(event string) {
		t.Helper()
		want = append(want, event)
		engines.Eventually(t, time.Minute, func() error {
			var events []monitor.Event
			var got []string
			d.API(t, "GET", "/api/v1/table-events?monitor=ours&order=oldest", nil, &events)
			for _, e := range events {
				got = append(got, fmt.Sprint(e.Kind, " ", e.Table.Table))
			}
			if !slices.Equal(got, want) {
				return fmt.Errorf("events %q, want %q", got, want)
			}
			return nil
		})
	}
	expect("created a")
	a.Append(laketest.Row{"id": 1})
	expect("changed a")
	b, renamed := l.Table("hms."+db+".b", "id long"), lake.Name{Catalog: "hms", Namespace: db, Table: "c"}
	expect("created b")
	backendsMust(t, c.Rename(t.Context(), b.Name, renamed))
	expect("renamed c")
	backendsMust(t, c.Drop(t.Context(), renamed))
	expect("dropped c")

	backendsMust(t, syscall.Kill(d.PID(), syscall.SIGSTOP))
	a.Append(laketest.Row{"id": 2})
	cluster.ExpireEvents(t)
	backendsMust(t, syscall.Kill(d.PID(), syscall.SIGCONT))
	d.API(t, "PUT", "/api/v1/monitors/often", map[string]string{"catalog": "hms", "interval": "1s"}, nil) // after a gap it polls
	expect("changed a")
}

func TestBackendsHive3(t *testing.T) {
	warehouse := "file://" + t.TempDir()
	c := config.Catalog{Type: "hive", URI: config.Secret(engines.Hive3(t, warehouse)), Warehouse: warehouse}
	backendsConform(t, c)
	t.Run("InsertOnlyTable", func(t *testing.T) {
		l, opened := laketest.New(t), backendsOpen(t, "hms", c)
		l.Attach("hms", opened)
		beside := l.Table("hms.default.beside", "id long")
		beside.Append(laketest.Row{"id": 1})
		if listed, err := opened.Tables(t.Context(), "default"); err != nil || len(listed) != 1 || listed[0].Name != beside.Name {
			t.Errorf("the Iceberg tables are %v, %v", listed, err)
		}
		insertOnly := lake.Name{Catalog: "hms", Namespace: "default", Table: "insert_only"}
		if _, err := opened.Load(t.Context(), insertOnly); !errors.Is(err, lake.ErrNotFound) {
			t.Errorf("loading it as an Iceberg table gave %v", err)
		}
		d := engines.Configure(t, "catalogs:\n"+backendsEntry("hms", c))
		out, err := d.TryCLI(t, "migrate", insertOnly.String(), "--dry-run")
		if !strings.Contains(fmt.Sprint(out, err), "transactional") {
			t.Errorf("a migration does not say why it cannot be done: %s, %v", out, err)
		}
	})
}

func TestBackendsKerberos(t *testing.T) {
	realm := engines.KDC(t)
	cluster := engines.KerberizedHadoop(t, realm)
	named := strings.NewReplacer("127.0.0.1", "localhost").Replace // a service's principal holds its host's name
	keytab := map[string]string{"kerberos.principal": "alice", "kerberos.keytab": realm.Keytab}
	catalog := func(settings ...map[string]string) config.Catalog {
		p := config.Properties{"kerberos.config": realm.Config, "hdfs.conf-dir": cluster.Dir, "hdfs.webhdfs-url": named(cluster.WebHDFS),
			"hive.metastore.sasl.enabled": "true", "hive.metastore.kerberos.principal": "hadoop/_HOST@" + realm.Name}
		for _, more := range settings {
			maps.Copy(p, more)
		}
		return config.Catalog{Type: "hive", URI: config.Secret("thrift://" + named(cluster.Metastore)), Warehouse: cluster.HDFS + "/warehouse", Properties: p}
	}
	t.Run("HDFS", func(t *testing.T) {
		store, err := hdfs.New(catalog(keytab).Properties)
		backendsMust(t, err)
		storagetest.Run(t, store, cluster.HDFS+"/suite")
	})
	t.Run("Hive", func(t *testing.T) { catalogtest.Run(t, backendsOpen(t, catalogtest.Name, catalog(keytab))) })

	for qop, readable := range map[string]bool{"auth": true, "auth-int": true, "auth-conf": false, "": false} {
		t.Run("Protection="+qop, func(t *testing.T) {
			c, l := catalog(keytab, map[string]string{"hive.metastore.sasl.qop": qop}), laketest.New(t)
			var seen atomic.Bool
			c.URI = config.Secret("thrift://" + named(backendsRelay(t, cluster.Metastore, nil, func(sent []byte) bool {
				seen.CompareAndSwap(false, strings.Contains(string(sent), "create_table"))
				return true
			})))
			l.Attach("hms", backendsOpen(t, "hms", c))
			// An entry larger than the 64 KiB that the metastore says it takes in one message.
			columns := "id long"
			for i := range 700 {
				columns += fmt.Sprintf(", c%0100d int", i)
			}
			tb := l.Table("hms."+backendsFresh()+".t", columns)
			if tb.SetProperty("k", "v"); tb.Load().Property("k") != "v" || seen.Load() != readable {
				t.Errorf("the property is %q; calls were readable on the wire: %v", tb.Load().Property("k"), seen.Load())
			}
		})
	}

	t.Run("CredentialCacheThatExpires", func(t *testing.T) {
		cache := filepath.Join(t.TempDir(), "cache")
		c := backendsOpen(t, "hms", catalog(map[string]string{"kerberos.ccache": cache}))
		write := func() error {
			return storage.WriteFile(t.Context(), c.Store(), cluster.HDFS+"/"+backendsFresh(), []byte("x"))
		}
		realm.Kinit(t, cache, "1h")
		backendsMust(t, write())
		realm.Kinit(t, cache, "2s")
		engines.Eventually(t, time.Minute, func() error {
			if err := write(); err == nil || !strings.Contains(err.Error(), "run kinit") {
				return fmt.Errorf("a write with an expired ticket gave %w", err)
			}
			return nil
		})
		realm.Kinit(t, cache, "1h")
		_, err := c.Namespaces(t.Context())
		backendsMust(t, errors.Join(err, write()))
	})

	t.Run("Mistakes", func(t *testing.T) {
		for want, mistake := range map[string]map[string]string{
			"set hive.metastore.sasl.enabled": {"hive.metastore.sasl.enabled": "", "hive.metastore.kerberos.principal": ""},
			"ticket for hive/localhost":       {"hive.metastore.kerberos.principal": ""},
			"refused our Kerberos ticket":     {"hive.metastore.kerberos.principal": "HTTP/_HOST"},
			"sign in to Kerberos as bob":      {"kerberos.principal": "bob"},
		} {
			if _, err := backendsOpen(t, "hms", catalog(keytab, mistake)).Namespaces(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%v gave %v, want %q", mistake, err, want)
			}
		}
	})

	t.Run("NotificationsOff", func(t *testing.T) {
		feed := backendsOpen(t, "hms", catalog(keytab)).(lake.Feed)
		for _, cursor := range []string{"", "0"} {
			if changes, err := feed.Changes(t.Context(), cursor); err != nil || changes.Whole {
				t.Errorf("%+v, %v", changes, err)
			}
		}
	})
}
