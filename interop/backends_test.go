//go:build interop

package interop

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/jackc/pgx/v5"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/state/statetest"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs"
	"github.com/sastrugi/sastrugi/lake/catalogs/catalogtest"
	"github.com/sastrugi/sastrugi/lake/scope"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/s3"
	"github.com/sastrugi/sastrugi/lake/storage/storagetest"
	"github.com/sastrugi/sastrugi/lake/storage/stores"
	"github.com/sastrugi/sastrugi/replicate"
)

func backendsMust(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func backendsOpen(t *testing.T, name string, c config.Catalog) lake.Catalog {
	t.Helper()
	opened, err := catalogs.Open(name, c, nil)
	backendsMust(t, err)
	t.Cleanup(func() { opened.Close() })
	return opened
}

// backendsEntry returns a catalog as a line of the section catalogs.
func backendsEntry(name string, c config.Catalog) string {
	properties, _ := json.Marshal(map[string]string(c.Properties))
	return fmt.Sprintf("  %s: {type: %s, uri: %q, warehouse: %q, properties: %s}\n", name, c.Type, c.URI.Reveal(), c.Warehouse, properties)
}

// backendsConform runs the conformance suite on a catalog, and then replicates into it and out of it again.
func backendsConform(t *testing.T, c config.Catalog, skip ...string) {
	tested := backendsOpen(t, catalogtest.Name, c)
	catalogtest.Run(t, tested, skip...)
	if hasServer := c.Type != "hadoop" && !strings.HasPrefix(c.URI.Reveal(), "sqlite:"); hasServer {
		badnetCatalog(t, c)
	}
	t.Run("Replicate", func(t *testing.T) {
		l := laketest.New(t)
		l.Attach(catalogtest.Name, tested)
		local := config.Catalog{Type: "jdbc", URI: config.Secret(l.URI("test")), Warehouse: l.Warehouse("test")}
		d := engines.Configure(t, "catalogs:\n"+backendsEntry("test", local)+backendsEntry(catalogtest.Name, c))
		there := lake.Name{Catalog: catalogtest.Name, Namespace: fmt.Sprint("copy", rand.Uint32()), Table: "t"}
		sync := []string{"replicate", "test.db.t", there.String(), fmt.Sprint("--all-snapshots=", c.Type != "nessie")} // Nessie keeps one snapshot
		source := l.Table("db.t", "id long, part string")
		first := source.Append(laketest.Row{"id": 1, "part": "a"}, laketest.Row{"id": 2, "part": "b"})
		d.CLI(t, sync...)

		source.AddColumn("note string")
		source.AddPartitionField("part")
		source.SetRef("tagged", table.TagRef, source.Append(laketest.Row{"id": 3, "part": "a", "note": "x"}))
		source.DeleteWhere(func(r laketest.Row) bool { return r["id"] == int64(1) })
		source.AddColumn("later int") // so the current snapshot has an older schema
		source.Update(table.NewRemoveSnapshotsUpdate([]int64{first}, false))
		d.CLI(t, sync...)
		d.CLI(t, "check", "test.db.t", there.String(), "--depth", "rows")
		d.CLI(t, "replicate", there.String(), "test.db.back")
		l.Open(lake.Name{Catalog: "test", Namespace: "db", Table: "back"}).CheckRows(source.Rows())
	})
}

func TestBackendsS3(t *testing.T) {
	server := engines.S3(t)
	store, err := s3.New(server.Properties())
	backendsMust(t, err)
	storagetest.Run(t, store, strings.Replace(server.Prefix(t), "s3:", "s3a:", 1))
	badnetStore(t, server.Prefix(t), server.Properties(), badnetS3(t, server))
	if _, err := store.Open(t.Context(), "s3://no-such-bucket/f"); err == nil || !strings.Contains(err.Error(), "there is no bucket") {
		t.Errorf("a missing bucket gave %v", err)
	}
	t.Run("HadoopCatalog", func(t *testing.T) {
		backendsConform(t, config.Catalog{Type: "hadoop", Warehouse: server.Prefix(t), Properties: server.Properties()}, "Move")
	})
}

func TestBackendsAzureAndGCS(t *testing.T) {
	for root, start := range map[string]func(testing.TB) map[string]string{
		"abfss://lake@sastrugi.dfs.core.windows.net": engines.Azurite, "gs://lake": engines.GCS,
	} {
		t.Run(root[:strings.IndexByte(root, ':')], func(t *testing.T) {
			properties := start(t)
			warehouse, err := stores.NewWarehouse(root, properties)
			backendsMust(t, err)
			// Only the methods of a Store: these two hold no Hadoop catalog.
			storagetest.Run(t, struct{ storage.Store }{stores.NewRouter(warehouse, nil)}, root+"/suite")
			dialect := badnetGCS()
			if properties[dialect.Endpoint] == "" {
				dialect = badnetAzure(t, properties)
			}
			badnetStore(t, root+"/network", properties, dialect)
			backendsConform(t, config.Catalog{Type: "jdbc", URI: config.Secret("sqlite:" + t.TempDir() + "/c.db"), Warehouse: root + "/w", Properties: properties}, "Race", "Move")
		})
	}
}

func TestBackendsPostgres(t *testing.T) {
	url, server := engines.Postgres(t), engines.S3(t)
	c := config.Catalog{Type: "jdbc", URI: config.Secret(url), Warehouse: server.Prefix(t), Properties: server.Properties()}
	backendsConform(t, c)

	t.Run("OldLayoutAndReadOnlyUser", func(t *testing.T) {
		db, err := pgx.Connect(t.Context(), url)
		backendsMust(t, err)
		defer db.Close(t.Context())
		reader := fmt.Sprint("reader", rand.Uint32())
		_, err = db.Exec(t.Context(), "ALTER TABLE iceberg_tables DROP COLUMN iceberg_type; CREATE USER "+reader+"; GRANT SELECT ON ALL TABLES IN SCHEMA public TO "+reader)
		backendsMust(t, err)
		l := laketest.New(t)
		l.Attach("old", backendsOpen(t, "old", c))
		l.Table("old.db.t", "id long").Append(laketest.Row{"id": 1})

		c.URI, c.User, c.CatalogName = config.Secret("jdbc:postgresql://"+url[strings.Index(url, "@")+1:]+"&currentSchema=public"), reader, "old"
		l.Attach("reader", backendsOpen(t, "reader", c))
		tb := l.Open(lake.Name{Catalog: "reader", Namespace: "db", Table: "t"})
		tb.CheckRows([]string{`{"id":1}`})
		if _, err := tb.Load().SetProperties(t.Context(), map[string]string{"k": "v"}); !errors.Is(err, lake.ErrRefused) {
			t.Errorf("a commit without the right gave %v", err)
		}
	})
}

func TestBackendsMySQL(t *testing.T) {
	backendsConform(t, config.Catalog{Type: "jdbc", URI: config.Secret(engines.MySQL(t)), Warehouse: t.TempDir()})
}

func TestBackendsGlue(t *testing.T) {
	server := engines.S3(t)
	properties := server.Properties()
	maps.Copy(properties, map[string]string{"glue.endpoint": engines.Glue(t), "glue.access-key-id": "test", "glue.secret-access-key": "test"})
	// moto ignores the version in an update, so it cannot show a race being lost.
	backendsConform(t, config.Catalog{Type: "glue", Warehouse: server.Prefix(t), Properties: properties}, "Race")
}

func TestBackendsREST(t *testing.T) {
	// No keys are set here: they come from the catalog.
	c := config.Catalog{Type: "rest", URI: config.Secret(engines.RESTCatalog(t)),
		Properties: config.Properties{"s3.endpoint": engines.S3(t).Endpoint, "s3.path-style-access": "true"}}
	backendsConform(t, c)
	for name, foreign := range map[string]func(*laketest.Table){
		"Append":   func(tb *laketest.Table) { tb.Append(laketest.Row{"id": 99}) },
		"Column":   func(tb *laketest.Table) { tb.AddColumn("theirs string") },
		"Tag":      func(tb *laketest.Table) { tb.SetRef("theirs", table.TagRef, tb.Load().Head("").SnapshotID) },
		"Property": func(tb *laketest.Table) { tb.SetProperty("theirs", "yes") },
	} {
		t.Run("Foreign"+name, func(t *testing.T) { backendsForeignCommit(t, c, foreign) })
	}
}

// backendsForeignCommit has another writer commit to a replica after a sync's last look, just before its commit.
func backendsForeignCommit(t *testing.T, c config.Catalog, foreign func(*laketest.Table)) {
	l, db := laketest.New(t), statetest.New(t)
	l.Attach("dr", backendsOpen(t, "dr", c))
	source, target := l.Table("db.t", "id long"), l.Open(lake.Name{Catalog: "dr", Namespace: backendsFresh(), Table: "t"})
	service := replicate.New(db, l.Lake, queue.New(db, queue.Options{}), scope.New(db, nil), nil, replicate.Options{})
	sync := func(id int) error {
		source.Append(laketest.Row{"id": id})
		_, err := service.Sync(t.Context(), replicate.Request{Source: source.Name, Target: target.Name, AllSnapshots: true})
		return err
	}
	backendsMust(t, sync(1))
	raced := false
	l.Faults.Before(func(call laketest.Call) error {
		if call == (laketest.Call{Op: "Commit", Target: target.Name.String()}) && !raced {
			raced = true
			foreign(target)
		}
		return nil
	})
	t.Logf("the sync that raced: %v", sync(2)) // it may land beside a change that it does not touch
	if err := sync(3); !raced || !errors.Is(err, replicate.ErrForeign) {
		t.Errorf("raced is %v, and the next sync gave %v", raced, err)
	}
	text, err := json.Marshal(target.Load().Metadata)
	backendsMust(t, err)
	if ids := target.Ints("id"); !strings.Contains(string(text), `"theirs"`) && !slices.Equal(ids, []int64{1, 99}) {
		t.Errorf("the foreign commit is gone; the ids are %v", ids)
	}
}

func TestBackendsNessie(t *testing.T) {
	c := config.Catalog{Type: "nessie", URI: config.Secret(engines.Nessie(t)), Properties: engines.S3(t).Properties()}
	backendsConform(t, c)
	t.Run("RewriteAndTag", func(t *testing.T) {
		l := laketest.New(t)
		l.Attach("nessie", backendsOpen(t, "nessie", c))
		tb := l.Table("nessie.db.t", "id long")
		tb.Append(laketest.Row{"id": 1}, laketest.Row{"id": 2})
		tb.Append(laketest.Row{"id": 3})
		tb.DeleteWhere(func(r laketest.Row) bool { return r["id"] == int64(1) })
		engines.Configure(t, "catalogs:\n"+backendsEntry("nessie", c)).CLI(t, "optimize", "nessie.db.t")
		now := tb.Load()
		if ids, files := tb.Ints("id"), lake.SummaryOf(now.Head(""), "total-data-files"); !slices.Equal(ids, []int64{2, 3}) || files != "1" {
			t.Errorf("ids %v in %s files", ids, files)
		}
		tag := table.NewSetSnapshotRefUpdate("tag", now.Head("").SnapshotID, table.TagRef, 0, 0, 0)
		if _, err := now.Update(t.Context(), nil, []table.Update{tag}); !errors.Is(err, lake.ErrRefused) {
			t.Errorf("a tag, which Nessie would silently drop, gave %v", err)
		}
	})
}

func TestBackendsReplicationSurvivesKillsAndPauses(t *testing.T) {
	l, shared := laketest.New(t), engines.Shared(t, engines.S3Catalog)
	remote := config.Catalog{Type: "jdbc", URI: config.Secret(engines.Postgres(t)), Warehouse: engines.S3(t).Prefix(t), Properties: shared.Properties}
	l.Attach("dr", backendsOpen(t, "dr", remote))
	source, target := l.Table("db.t", "id long, part int", laketest.PartitionBy("part")), l.Open(lake.Name{Catalog: "dr", Namespace: "db", Table: "t"})
	d := engines.Daemon(t, fmt.Sprintf("state: %q\nmonitor: {interval: 200ms}\njobs: {lease: 1s}\n", engines.Postgres(t))+
		"replications: {dr: {source: test, target: dr, all_snapshots: true}}\ncatalogs:\n"+backendsEntry("dr", remote)+
		backendsEntry("test", config.Catalog{Type: "jdbc", URI: config.Secret(l.URI("test")), Warehouse: l.Warehouse("test")}))
	grow := func() int64 {
		return source.AppendN(30, func(i int) laketest.Row { return laketest.Row{"id": rand.Int64(), "part": i} })
	}
	objects := func() map[string]time.Time {
		found := map[string]time.Time{}
		for f, err := range l.Raw("dr").Store().List(t.Context(), remote.Warehouse) {
			backendsMust(t, err)
			found[f.Path] = f.Modified
		}
		return found
	}
	caughtUp := func() {
		engines.Eventually(t, time.Minute, func() error {
			var replicas []replicate.Replica
			d.API(t, "GET", "/api/v1/replicas", nil, &replicas)
			if len(replicas) != 1 || replicas[0].Status != replicate.Synced || len(target.Load().Metadata.Snapshots()) != len(source.Load().Metadata.Snapshots()) {
				return fmt.Errorf("replicas: %+v", replicas)
			}
			return nil
		})
	}

	finished := map[string]time.Time{}
	for range 3 {
		grow()
		for goal, deadline := len(objects())+1+rand.IntN(30), time.Now().Add(time.Minute); len(objects()) < goal && time.Now().Before(deadline); {
			time.Sleep(5 * time.Millisecond)
		}
		d.Kill()
		for path, modified := range objects() {
			if _, seen := finished[path]; !seen {
				finished[path] = modified
			}
		}
		if state, err := l.Raw("dr").Load(t.Context(), target.Name); err == nil && state.Metadata.CurrentSnapshot() != nil {
			target.CheckRows(source.RowsAt(state.Metadata.CurrentSnapshot().SnapshotID))
		}
		d.Start(t)
	}
	caughtUp()
	for path, modified := range objects() {
		if was, ok := finished[path]; ok && !was.Equal(modified) {
			t.Errorf("%s was copied again", storage.Base(path))
		}
	}

	d.API(t, "POST", "/api/v1/pause", map[string]string{"area": "replication", "reason": "over quota"}, nil)
	before := len(objects())
	grow()
	engines.Eventually(t, time.Minute, func() error {
		if jobs := d.CLI(t, "jobs", "--json"); !strings.Contains(jobs, "over quota") {
			return fmt.Errorf("no job is held: %s", jobs)
		}
		return nil
	})
	if after := len(objects()); after != before {
		t.Errorf("%d files were copied during the pause", after-before)
	}
	d.API(t, "POST", "/api/v1/resume", map[string]string{"area": "replication"}, nil)
	caughtUp()
	d.CLI(t, "check", source.Name.String(), target.Name.String(), "--depth", "rows")
}
