package rehearse

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

func TestOnlyPlainSelectsArePointedAtTheCopy(t *testing.T) {
	resolve := func(n trinosql.TableName) (lake.Name, error) {
		if n.Table == "secret" {
			return lake.Name{}, ErrDenied
		}
		return lake.Name{Catalog: "ours", Namespace: n.Schema, Table: n.Table}, nil
	}
	for sql, want := range map[string]any{
		"SELECT t.a FROM t WHERE a = 1;":                           `SELECT t.a FROM "c"."x"."y" AS "t" WHERE a = 1`,
		"SELECT 't' FROM db.t u JOIN d USING (a)":                  `SELECT 't' FROM "c"."x"."y" u JOIN d USING (a)`,
		`SELECT "db"."t"."a" FROM db.t ORDER BY c.db.t.s.f`:        `SELECT ("t"."a") FROM "c"."x"."y" AS "t" ORDER BY ("t"."s"."f")`,
		"WITH w AS (SELECT a FROM t) SELECT * FROM w, w AS v":      `WITH w AS (SELECT a FROM "c"."x"."y" AS "t") SELECT * FROM w, w AS v`,
		"DELETE FROM t WHERE a = 1":                                ErrNotSelect,
		"INSERT INTO d SELECT * FROM t":                            ErrNotSelect,
		"EXPLAIN ANALYZE SELECT * FROM t":                          ErrNotSelect,
		"SELECT * FROM t; DROP TABLE t":                            ErrNotSelect,
		"SELECT * FROM t, TABLE(pg.system.query('SELECT 1'))":      ErrNotSelect,
		"WITH FUNCTION f() RETURNS int RETURN 1 SELECT f() FROM t": ErrNotSelect,
		"SELECT * FROM t WHERE a = ?":                              ErrParameters,
		"SELECT * FROM t FOR VERSION AS OF 1":                      ErrNotTable,
		"WITH t AS (SELECT 1) SELECT * FROM t":                     ErrNotTable,
		"SELECT * FROM t WHERE a IN (SELECT a FROM secret)":        ErrDenied,
		"SELECT a FROM t ORDER BY (SELECT max(a) FROM secret)":     ErrDenied,
	} {
		s, err := Prepare(sql, trinosql.Options{Catalog: "c", Schema: "db"}, lake.Name{Catalog: "ours", Namespace: "db", Table: "t"}, resolve)
		var got any = err
		if err == nil {
			got = s.On(lake.Name{Namespace: "x", Table: "y"})
		}
		if got != want {
			t.Errorf("%s\ngives %v\nwant  %v", sql, got, want)
		}
	}
}

func TestRunsShowNoRowsAndKeepToTheirBytes(t *testing.T) {
	var cancelled []string
	pages := map[string]string{
		"up":     `{"data": [[1, 0.30000000000000004], [2, null]], "stats": {"physicalInputBytes": 7}}`,
		"down":   `{"data": [[2, null], [1, 0.3]]}`,
		"other":  `{"data": [[2, null], [3, 0.3]]}`,
		"broken": `{"error": {"errorName": "INVALID_CAST_ARGUMENT", "message": "Cannot cast 'a secret'"}}`,
		"large":  `{"nextUri": "/large", "stats": {"physicalInputBytes": 101}}`,
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.Method {
		case http.MethodPost:
			fmt.Fprintf(w, `{"nextUri": "/%s"}`, r.Header.Get("X-Trino-Catalog"))
		case http.MethodDelete:
			cancelled = append(cancelled, r.URL.Path)
		default:
			fmt.Fprint(w, pages[r.URL.Path[1:]])
		}
	}))
	defer server.Close()
	trino, err := NewTrino(strings.Replace(server.URL, "//", "//reader@", 1), 100)
	if err != nil {
		t.Fatal(err)
	}
	runs, errs := map[string]Run{}, map[string]error{}
	for name := range pages {
		runs[name], errs[name] = trino.Run(t.Context(), "SELECT 1", name, "")
	}
	if up := runs["up"]; up.Bytes != 7 || !up.Answer.Equal(new(runs["down"].Answer)) || up.Answer.Equal(new(runs["other"].Answer)) {
		t.Errorf("%+v, %v", runs, errs)
	}
	if !errors.Is(errs["broken"], QueryError("INVALID_CAST_ARGUMENT")) || errs["large"] == nil || len(cancelled) != 1 {
		t.Errorf("errors %v, cancelled %q", errs, cancelled)
	}
}
