//go:build interop

package interop

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

// portableCases gives, for a type, values of it as text, and expressions of two columns x and y that hold them.
var portableCases = []struct{ typ, values, expressions string }{
	{"int", "0|-1|7|46341|2147483647|-2147483648",
		"x + y|x - y|x * y|-x|x * 3000000000|x * 1.5|CAST(x AS bigint) * y|CAST(x AS double) * 0.1|coalesce(x, y, 0.5)|x BETWEEN y AND 7|x IN (y, 7, NULL)"},
	{"long", "0|-3|4294967296|9007199254740993|9223372036854775807|-9223372036854775808",
		"x + y|x * y|-x|x * 0.25|CAST(x AS double)|CAST(x AS decimal(38,6))|IF(x < y OR NOT x <> 0, x, 1)|x IS NULL AND y >= 0"},
	{"decimal(12,2)", "0|-0.05|1.5|9999999999.99", "x * y|x * (1 - y)|x + 0.001|-x|x > 1|x = 1.500|CASE WHEN x <= y THEN x WHEN y > 0 THEN 1 END"},
	{"decimal(15,7)", "0|0.0000001|-0.3|1.1000001|33333333.3333333|-99999999.9999999|9007199.2547409", "CAST(x AS double)|CAST(x AS decimal(20,9))"},
	{"decimal(38,2)", "0|-1.25|999999999999999999999999999999999999.99|1000000000000000000", "x * y|x * 2"},
	{"double", "0|-0.0|0.1|1e308|-4.9e-324|NaN|Infinity", "x + y|x * y|x - 0.3|x * 3|-x|coalesce(x, 1)"},
	{"string", "|a|A |Ωİẞ|\uffff|😀|ΑΣ", "lower(x)|x < y|x = y|coalesce(x, 'none')"},
	{"string", `{"a": "x"}|{"a": "\u00e9\ud83d\ude00\n\u0000"}|{"\u0061": "x"}|{"a": "\ud83d"}|{"a": 1, "a": 2}|{"A": 1}|{"a": true}|{"a": null}|{"a": [1]}|` +
		`{"a": {"b": "y"}}|{"a": {}, "a": {"b": 1}}|{"a": -12}|{"a": -0}|{"a": 1.50}|{"a": 1e2}|{"a": 18446744073709551615}|{"a": 18446744073709551616}|{"a": 01}|` +
		`{"a": "x"|{"a": "x"} z|{"z": [1,], "a": "x"}|{"z": NaN, "a": "x"}|{"z": -Infinity, "a": "x"}|{"z": 1 /* */, "a": "x"}|{'a': "x"}|[{"a": 1}]|"a"|broken|| {"a" : "" } |` +
		"\ufeff{\"a\": 1}|{\"a\": \"tab\there\"}|{\"z\": \"\\x\", \"a\": 1}",
		"json_extract_scalar(x, '$.a')|json_extract_scalar(x, '$.a.b')"},
}

// Each expression that a rollup or an index can keep must give Trino's value in DuckDB, or fail there.
func TestPortableExpressions(t *testing.T) {
	trino := engines.Trino(t)
	sess, err := duck.Open(t.Context(), duck.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer sess.Close()
	for _, c := range portableCases {
		typ := laketest.Schema(t, "x "+c.typ).Field(0).Type
		values := []string{"NULL"}
		for v := range strings.SplitSeq(c.values, "|") {
			values = append(values, sqlquote.String(v))
		}
		others := values
		if !strings.Contains(c.expressions, "y") {
			others = values[:1]
		}
		var pairs [][2]string
		for _, x := range values {
			for _, y := range others {
				pairs = append(pairs, [2]string{x, y})
			}
		}
		comparePortable(t, trino, sess, typ, pairs, strings.Split(c.expressions, "|"))
	}

	// Every character that either engine lowers.
	const characters = `SELECT n, codepoint(CAST(lower(chr(n)) AS varchar(1))) FROM (SELECT a * 256 + b n FROM UNNEST(sequence(0, 511)) t (a), UNNEST(sequence(0, 255)) u (b))
		WHERE n NOT BETWEEN 55296 AND 57343 AND lower(chr(n)) <> chr(n)`
	lowered := map[string]string{}
	for _, row := range trino.Query(t, characters).Rows {
		lowered[fmt.Sprint(row[0])] = fmt.Sprint(row[1])
	}
	lower := portableSQL(t, "lower(x)", iceberg.PrimitiveTypes.String)
	rows, err := sess.Query(t.Context(), `SELECT n::VARCHAR, unicode(lower(chr(n::INTEGER)))::VARCHAR FROM range(1, 131072) r(n) WHERE n NOT BETWEEN 55296 AND 57343`)
	if err != nil {
		t.Fatal(err)
	}
	var differing []string
	for rows.Next() {
		var n, ours string
		if err := rows.Scan(&n, &ours); err != nil {
			t.Fatal(err)
		} else if theirs, changes := lowered[n]; changes && ours != theirs || !changes && ours != n {
			differing = append(differing, n)
		}
	}
	if err := rows.Close(); err != nil || len(lowered) < 1000 {
		t.Fatalf("Trino lowers %d characters: %v", len(lowered), err)
	}
	for _, n := range differing {
		if err := sess.QueryRow(t.Context(), "SELECT "+lower+" FROM (SELECT chr("+n+") x)").Scan(new(string)); !portable.IsDoubt(err) {
			t.Errorf("the engines differ on lower(chr(%s)), and it gave %v", n, err)
		}
	}
}

func portableTerm(t *testing.T, expression string, typ iceberg.Type) *trinosql.Term {
	term, err := trinosql.ParseTerm(expression, func(path []string) (*trinosql.Term, error) {
		return &trinosql.Term{Kind: trinosql.ColumnExpr, Name: path[0], Field: iceberg.NestedField{Type: typ}}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return term
}

func portableSQL(t *testing.T, expression string, typ iceberg.Type) string {
	sql, err := portable.SQL(portableTerm(t, expression, typ), func(c *trinosql.Term) string { return c.Name })
	if err != nil {
		t.Fatal(err)
	}
	return sql
}

// comparePortable hands DuckDB's values to Trino as text, and has Trino compare them with its own.
func comparePortable(t *testing.T, trino engines.TrinoClient, sess *duck.Session, typ iceberg.Type, pairs [][2]string, expressions []string) {
	for _, expression := range expressions {
		ours, rows := portableSQL(t, expression, typ), []string(nil)
		for _, p := range pairs {
			var value sql.NullString
			query := fmt.Sprintf("SELECT CAST(%s AS VARCHAR) FROM (VALUES (CAST(%s AS %s), CAST(%s AS %[3]s))) v(x, y)", ours, p[0], duck.Type(typ), p[1])
			if err := sess.QueryRow(t.Context(), query).Scan(&value); err != nil {
				continue // a failure is safe
			}
			text := "CAST(NULL AS varchar)"
			if value.Valid {
				text = fmt.Sprintf("from_utf8(X'%x')", value.String)
			}
			rows = append(rows, fmt.Sprintf("(CAST(%s AS %s), CAST(%s AS %[2]s), %[4]s)", p[0], trinosql.TypeSQL(typ), p[1], text))
		}
		from := " FROM (VALUES " + strings.Join(rows, ", ") + ") v (x, y, ours)"
		typed := portableTerm(t, expression, typ).Type()
		result := trinosql.TypeSQL(typed.Type)
		converted := "CAST(ours AS " + result + ")"
		if typed.IsFloat() {
			converted = "CAST(regexp_replace(replace(ours, 'inf', 'Infinity'), '-?nan', 'NaN') AS double)"
		}
		// The text shows a decimal's scale, and the sign of a zero.
		differs := fmt.Sprintf("CAST(%s AS varchar) IS DISTINCT FROM CAST(%s AS varchar)", expression, converted)
		differing, err := trino.Try(t.Context(), "SELECT x, y, ours, "+expression+from+" WHERE "+differs)
		if err != nil || len(differing.Rows) > 0 || len(rows) < len(pairs)/3 {
			t.Errorf("%s of %s, with %d of %d values: %v %v", expression, typ, len(rows), len(pairs), differing.Rows, err)
		} else if got := differing.Types[3]; strings.Replace(got, ", ", ",", 1) != result && !typed.Loose {
			t.Errorf("%s of %s is %s in Trino, not %s", expression, typ, got, result)
		}
	}
}
