//go:build interop

package interop

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/replicate"
)

func failBack(t *testing.T, cli *engines.Sastrugi, promoted string) replicate.Failback {
	t.Helper()
	var plan replicate.FailbackPlan
	cli.JSON(t, &plan, "failback", promoted, "--dry-run")
	cli.JSON(t, &plan, "failback", promoted, "--confirm", plan.Confirmation)
	return plan.Tables[0]
}

// TestFailoverAndFailbackOnTrino has Trino write to each side in turn, between a folder and S3.
func TestFailoverAndFailbackOnTrino(t *testing.T) {
	trino := engines.Trino(t)
	primary := engines.LocalCatalog + "." + engines.Namespace(t) + ".orders"
	replica := engines.S3Catalog + "." + engines.Shared(t, engines.S3Catalog).Namespace(t) + ".orders"
	cli := engines.Configure(t, engines.Config(t, engines.LocalCatalog, engines.S3Catalog))
	rows := func(from string) []string { return trino.Query(t, "SELECT * FROM "+from).Sorted() }
	same := func(when, from string, want []string) {
		t.Helper()
		if got := rows(from); !slices.Equal(got, want) {
			t.Errorf("%s, %s has %d rows that are not the %d wanted", when, from, len(got), len(want))
		}
	}
	trino.Exec(t, "CREATE TABLE "+primary+" WITH (partitioning = ARRAY['orderstatus']) AS "+
		"SELECT o_orderkey AS orderkey, o_orderstatus AS orderstatus, o_totalprice AS totalprice FROM tpch.tiny.orders",
		"DELETE FROM "+primary+" WHERE orderkey % 7 = 0")
	var first replicate.Operation
	cli.JSON(t, &first, "replicate", primary, replica)
	trino.Exec(t, "INSERT INTO "+primary+" VALUES (-1, 'F', 1)", "DELETE FROM "+primary+" WHERE orderkey % 11 = 0")
	stranded := rows(primary)

	cli.CLI(t, "promote", replica)
	trino.Exec(t, "UPDATE "+replica+" SET totalprice = 0 WHERE orderkey < 100", "ALTER TABLE "+replica+" ADD COLUMN note varchar",
		"INSERT INTO "+replica+" VALUES (-2, 'X', 2, 'during the outage')")
	want := rows(replica)
	done := failBack(t, cli, replica)
	t.Logf("the first copy sent %d bytes; the failback: %+v", first.Bytes, done)
	if len(done.Uncopied) != 2 || done.Bytes >= first.Bytes {
		t.Fatalf("the failback: %+v", done)
	}
	same("after the failback", primary, want)
	same("after the failback", replica, want)
	kept := fmt.Sprintf("(SELECT orderkey, orderstatus, totalprice FROM %s FOR VERSION AS OF '%s')", primary, done.Uncopied[0].Tag)
	same("under the tag", kept, stranded)

	trino.Exec(t, "DELETE FROM "+primary+" WHERE orderkey % 13 = 0", "INSERT INTO "+primary+" VALUES (-3, 'O', 3, 'back home')")
	cli.CLI(t, "replicate", primary, replica)
	same("after the next sync", replica, rows(primary))
	cli.CLI(t, "check", primary, replica, "--depth", "rows")
	cli.CLI(t, "verify", primary)

	cli.CLI(t, "promote", replica)
	trino.Exec(t, "ALTER TABLE "+replica+" EXECUTE optimize", "DELETE FROM "+replica+" WHERE orderkey = -2")
	want = rows(replica)
	if done := failBack(t, cli, replica); len(done.Uncopied) != 0 {
		t.Errorf("the second failback: %+v", done)
	}
	cli.CLI(t, "clean", primary, "--snapshots-older-than", "0s", "--keep-snapshots", "1")
	cli.CLI(t, "trash", "sweep", "--grace", "0s")
	same("after the second failback", primary, want)
	same("after the second failback", replica, want)
	same("after a cleaning", kept, stranded)
}

// TestFailbackToOtherCatalogs has the old primary in a catalog that takes only commits, and in one without a server.
func TestFailbackToOtherCatalogs(t *testing.T) {
	for _, c := range []config.Catalog{
		{Type: "hadoop", Warehouse: t.TempDir()},
		{Type: "rest", URI: config.Secret(engines.RESTCatalog(t)),
			Properties: config.Properties{"s3.endpoint": engines.S3(t).Endpoint, "s3.path-style-access": "true"}},
	} {
		for _, uncopied := range []int{0, 2} {
			t.Run(fmt.Sprint(c.Type, " ", uncopied), func(t *testing.T) {
				l := laketest.New(t)
				l.Attach("prod", backendsOpen(t, "prod", c))
				local := config.Catalog{Type: "jdbc", URI: config.Secret(l.URI("test")), Warehouse: l.Warehouse("test")}
				cli := engines.Configure(t, "catalogs:\n"+backendsEntry("test", local)+backendsEntry("prod", c))
				l.Table("db.seed", "id long").Append(laketest.Row{"id": 1})
				primary := l.Open(lake.Name{Catalog: "prod", Namespace: backendsFresh(), Table: "t"})
				replica := l.Open(lake.Name{Catalog: "test", Namespace: "db", Table: "t"})
				cli.CLI(t, "replicate", "test.db.seed", primary.Name.String())
				cli.CLI(t, "promote", primary.Name.String())
				cli.CLI(t, "replicate", primary.Name.String(), "test.db.t")
				cli.CLI(t, "promote", "test.db.t")
				for range uncopied {
					primary.Append(laketest.Row{"id": 2})
				}
				stranded := primary.Rows()
				replica.AddColumn("note string")
				replica.Append(laketest.Row{"id": 3, "note": "x"})
				want := replica.Rows()
				done := failBack(t, cli, "test.db.t")
				primary.CheckRows(want)
				if len(done.Uncopied) != uncopied || uncopied > 0 && len(primary.RowsAt(primary.Load().Head(done.Uncopied[0].Tag).SnapshotID)) != len(stranded) {
					t.Errorf("the failback: %+v", done)
				}
				cli.CLI(t, "check", primary.Name.String(), "test.db.t", "--depth", "rows")
			})
		}
	}
}
