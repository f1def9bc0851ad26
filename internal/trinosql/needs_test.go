package trinosql

import (
	"slices"
	"strings"
	"testing"
)

func TestNeededColumns(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT a FROM t WHERE ts >= DATE '2024-01-01' AND s = 'x'":                    "a",
		"SELECT count(*) FROM t WHERE hour(ts) = 3 AND a < b":                          "a b ts",
		"SELECT count(*) FROM t WHERE a = 1 OR b = 2":                                  "a b",
		"SELECT count(*) FROM t WHERE a IN (SELECT 1)":                                 "a",
		"WITH x AS (SELECT * FROM t) SELECT s, sum(r.x) FROM x WHERE a = 1 GROUP BY 1": "r.x s",
		"SELECT y FROM (SELECT a AS y, b, s || 'x' AS z FROM (SELECT * FROM t))":       "a s",
		"SELECT * FROM (SELECT a, b FROM t)":                                           "a b",
		"SELECT count(*) FROM (SELECT DISTINCT a, b FROM t)":                           "a b",
		"SELECT count(*) FROM (SELECT a FROM t UNION SELECT 1)":                        "a",
		"SELECT count(*) FROM (SELECT * FROM t) JOIN u USING (b)":                      "b",
	} {
		a, err := Analyze(sql, Options{Lookup: lookup, Needs: true})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(slices.Sorted(slices.Values(a.Scans[0].Needed)), " "); got != want {
			t.Errorf("%s needs %q, want %q", sql, got, want)
		}
	}
}
