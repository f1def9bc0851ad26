//go:build interop

package interop

import (
	"database/sql"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
)

// The tests in this file need a later Trino than 434: see SASTRUGI_TRINO in docs/testing.md.

func needTrinoWithVersion3(t *testing.T) engines.TrinoClient {
	if !engines.TrinoReadsVersion3(t) {
		t.Skip("this release of Trino has no format version 3")
	}
	return engines.Trino(t)
}

func TestTableWrittenByTrinoInVersion3(t *testing.T) {
	trino, table := needTrinoWithVersion3(t), engines.LocalCatalog+"."+engines.Namespace(t)+".t"
	trino.Exec(t, "CREATE TABLE "+table+" (id bigint, country varchar, price decimal(9,2))"+
		" WITH (format_version = 3, partitioning = ARRAY['country', 'price'])")
	writersBySQL(t, table, trino.Query)
}

func TestRewriteOfTrinosVersion3Table(t *testing.T) {
	trino, table := needTrinoWithVersion3(t), engines.LocalCatalog+"."+engines.Namespace(t)+".t"
	trino.Exec(t, "CREATE TABLE "+table+" (id bigint, at timestamp(9), note varchar) WITH (format_version = 3)",
		"INSERT INTO "+table+" SELECT x, TIMESTAMP '2024-03-01 10:00:00.123456789', 'old' FROM UNNEST(sequence(1, 20)) t(x)",
		"ALTER TABLE "+table+" ADD COLUMN kind varchar DEFAULT 'plain'",
		"INSERT INTO "+table+" (id) VALUES 21, 22",
		"UPDATE "+table+" SET note = 'new' WHERE id % 5 = 0",
		"DELETE FROM "+table+" WHERE id IN (3, 21)")
	all := `SELECT *, "$row_id", "$last_updated_sequence_number" FROM ` + table
	d := engines.Configure(t, engines.Config(t)+"optimizer: {trino: {url: "+trino.URL+"}}\n")
	for i, how := range [][]string{{"--all"}, {"--sort", "note"}} {
		want := trino.Query(t, all).Sorted()
		d.CLI(t, append([]string{"optimize", table}, how...)...)
		rewriteExpect(t, trino.Query(t, all), want...)
		rewriteExpect(t, trino.Query(t, `SELECT count(DISTINCT "$path") FROM `+table), "1")
		trino.Exec(t, fmt.Sprint("DELETE FROM ", table, " WHERE id = ", 6+i), fmt.Sprint("INSERT INTO ", table, " (id) VALUES ", 30+i))
	}
	d.CLI(t, "verify", table)
}

// segmentCounter counts the downloads from the store to which Trino spools.
type segmentCounter struct {
	store    string
	segments atomic.Int64
}

func (c *segmentCounter) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet && strings.HasPrefix(r.URL.String(), c.store) {
		c.segments.Add(1)
	}
	return http.DefaultTransport.RoundTrip(r)
}

// spooled runs a query with one column as a client that asks for spooling, and returns its values in order.
func spooled(t *testing.T, c engines.TrinoClient, encoding, query string) (values []string) {
	counter := &segmentCounter{store: engines.S3(t).Endpoint}
	connector, err := trino.NewConnector(&trino.Config{ServerURI: strings.Replace(c.URL, "//", "//"+c.User+"@", 1),
		Catalog: c.Catalog, Schema: c.Schema, HTTPClient: &http.Client{Transport: counter}})
	backendsMust(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(), query, sql.Named("encoding", encoding))
	backendsMust(t, err)
	defer rows.Close()
	for rows.Next() {
		var value string
		backendsMust(t, rows.Scan(&value))
		values = append(values, value)
	}
	backendsMust(t, rows.Err())
	if counter.segments.Load() == 0 {
		t.Errorf("no segment was spooled for %s", query)
	}
	slices.Sort(values)
	return values
}

func TestGatewayWithSpooling(t *testing.T) {
	if !engines.TrinoSpools(t) {
		t.Skip("this release of Trino does not spool")
	}
	g := newGatewayLake(t)
	g.CLI(t, "rollup", "create", g.name("shops"), "by_name", "--by", "name", "--into", g.name("secret_partials"))
	direct, through := g.direct.As(engines.LimitedUser), g.through.As(engines.LimitedUser)
	for _, c := range []struct{ encoding, query, counter string }{
		{"json", "SELECT id FROM events WHERE k = 7024", gatewayRewritten},
		{"json+zstd", "SELECT count(*) FROM events GROUP BY g", gatewayRewritten},
		{"json+lz4", gatewayResent("spooled"), "resubmissions_total"},
		{"json+zstd", "SELECT l_comment FROM tpch.tiny.lineitem", ""},
	} {
		before := g.count(t, c.counter)
		got, want := spooled(t, through, c.encoding, c.query), direct.Query(t, c.query).Sorted()
		if !slices.Equal(got, want) || len(want) == 0 {
			t.Errorf("%s: %d rows through the gateway, %d directly", c.query, len(got), len(want))
		}
		if c.counter != "" && g.count(t, c.counter) != before+1 {
			t.Errorf("%s did not add one to %s", c.query, c.counter)
		}
	}
}
