//go:build interop

package interop

import (
	"crypto/md5"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// TestRehearsalOnTrino has Trino write a nested table, and compares each shape's prediction with its rehearsal there.
func TestRehearsalOnTrino(t *testing.T) {
	ns, scratch := engines.Namespace(t), engines.Namespace(t)
	trino := engines.Trino(t).In(ns)
	trino.Exec(t, `CREATE TABLE visits WITH (partitioning = ARRAY['day(ts)']) AS
		SELECT TIMESTAMP '2024-01-01 00:00:00.000000' + INTERVAL '0.25' SECOND * i AS ts, to_hex(md5(to_utf8(CAST(i AS varchar)))) AS id,
			CAST(pow(500, abs(h % 1000) / 1000e0) AS integer) AS tenant,
			CAST(ROW('city' || CAST(abs(h / 7 % 300) AS varchar), h) AS ROW(city varchar, trace bigint)) AS context, abs(h / 11 % 9000) AS amount
		FROM (SELECT 1000 * x + y AS i, from_big_endian_64(xxhash64(to_big_endian_64(1000 * x + y))) AS h
			FROM UNNEST(sequence(0, 339)) a(x), UNNEST(sequence(0, 999)) b(y))`)
	var history strings.Builder
	for i := range 90 { // with fewer, the few that are held out make a noisy prediction
		fmt.Fprintf(&history, "SELECT count(DISTINCT id), sum(amount) FROM iceberg.%s.visits WHERE tenant = %d;\n", ns, 5+i*i/18)
		fmt.Fprintf(&history, "SELECT max(id) FROM iceberg.%s.visits v WHERE v.tenant IN (%d, %d);\n", ns, 20+i/3, 200+5*i/3)
	}
	for range 2 {
		fmt.Fprintf(&history, "SELECT %[1]s.visits.context.city, count(*) FROM iceberg.%[1]s.visits GROUP BY 1;\n", ns)
		fmt.Fprintf(&history, "SELECT max(ts), sum(amount) FROM iceberg.%s.visits;\n", ns)
		fmt.Fprintf(&history, "DELETE FROM iceberg.%s.visits WHERE amount = 7;\n", ns)
	}
	cli := rehearsing(t, trino, scratch, history.String())
	var advice []recommend.Recommendation
	if cli.JSON(t, &advice, "advise", "--layout-only"); len(advice) == 0 {
		t.Fatal("no advice")
	}
	var r recommend.Recommendation
	cli.JSON(t, &r, "rehearse", advice[0].ID)
	t.Log(cli.CLI(t, "recommendations", r.ID))

	h := r.Rehearsal
	if h.Source != "Trino" || !h.AnswersAgree || len(h.Shapes) != 4 || !strings.Contains(strings.Join(h.Notes, " "), "no plain SELECT") {
		t.Fatalf("%+v", h)
	}
	for _, s := range h.Shapes {
		if off := (1 - *s.Expected) / (1 - *s.Predicted); off > 1.5 || off < 1/1.5 || s.Answers != "same" || s.Before.CPUMillis == 0 {
			t.Errorf("a shape read %.2f times its prediction: %+v", off, s)
		}
	}
	if math.Abs(r.PredictedScanReduction-h.Predicted) > 0.05 {
		t.Errorf("predicted %.3f, and after the rehearsal %.3f", h.Predicted, r.PredictedScanReduction)
	}
	if left := trino.Query(t, "SHOW TABLES FROM iceberg."+scratch); len(left.Rows) > 0 {
		t.Errorf("left behind: %s", left)
	}
	if n := trino.Query(t, `SELECT count(*) FROM "visits$snapshots"`).Int(t); n != 1 {
		t.Errorf("the table has %d snapshots", n)
	}
}

// TestRehearsalOfAnIndexAndARollup runs queries on a copy, as they are and as the gateway would send them.
func TestRehearsalOfAnIndexAndARollup(t *testing.T) {
	ns, scratch := engines.Namespace(t), engines.Namespace(t)
	trino := engines.Trino(t).In(ns)
	trino.Exec(t, `CREATE TABLE orders WITH (partitioning = ARRAY['part']) AS
		SELECT i % 6 AS part, to_hex(md5(to_utf8(CAST(i AS varchar)))) AS ref, to_hex(sha256(to_utf8(CAST(i AS varchar)))) AS note, i % 5 AS shop
		FROM (SELECT 1000 * x + y AS i FROM UNNEST(sequence(0, 59)) a(x), UNNEST(sequence(0, 999)) b(y))`)
	var history strings.Builder
	for i := range 6 {
		fmt.Fprintf(&history, "SELECT note FROM iceberg.%s.orders WHERE ref = '%X';\n", ns, md5.Sum(fmt.Append(nil, i)))
		fmt.Fprintf(&history, "SELECT shop, max(note), count(*) FROM iceberg.%s.orders GROUP BY shop;\n", ns)
	}
	cli := rehearsing(t, trino, scratch, history.String())
	var advice []recommend.Recommendation
	cli.JSON(t, &advice, "advise")
	properties := trino.Query(t, `SELECT * FROM "orders$properties" ORDER BY 1`).String()
	for _, kind := range []recommend.Kind{recommend.Index, recommend.Rollup} {
		i := slices.IndexFunc(advice, func(r recommend.Recommendation) bool { return r.Kind == kind })
		if i < 0 {
			t.Fatalf("no %s among %d recommendations", kind, len(advice))
		}
		var r recommend.Recommendation
		cli.JSON(t, &r, "rehearse", advice[i].ID)
		if h := r.Rehearsal; h.Source != "Trino" || !h.Corrected || len(h.Shapes) != 1 || h.Shapes[0].Answers != "same" || h.Shapes[0].Reduction < 0.6 {
			t.Errorf("%s: %+v", r.Title, h)
		}
	}
	if left := trino.Query(t, "SHOW TABLES FROM iceberg."+scratch); len(left.Rows) > 0 {
		t.Errorf("left behind: %s", left)
	}
	if now := trino.Query(t, `SELECT * FROM "orders$properties" ORDER BY 1`).String(); now != properties {
		t.Errorf("the table's properties are now %s", now)
	}
}

// rehearsing sets the program up to rehearse on Trino, with a history in its log.
func rehearsing(t *testing.T, trino engines.TrinoClient, scratch, history string) *engines.Sastrugi {
	path := filepath.Join(t.TempDir(), "history.sql")
	if err := os.WriteFile(path, []byte(history), 0o600); err != nil {
		t.Fatal(err)
	}
	cli := engines.Configure(t, engines.Config(t)+fmt.Sprintf("advisor:\n  max_loss: 0\n  trino: {release: %d}\n  rehearsal: {namespace: %s, trino: %q}\n",
		engines.TrinoRelease(t), scratch, strings.Replace(trino.URL, "//", "//"+trino.User+"@", 1)))
	cli.CLI(t, "import", path)
	return cli
}
