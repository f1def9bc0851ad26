// Package portable writes a Trino expression in DuckDB's SQL, so that rollups and indexes can keep its values.
//
// The SQL gives exactly Trino's value for a row, or else it fails. It fails wherever Trino does, as on an overflow,
// and on the few values for which the engines are not known to agree. A construct is added here only together with a
// test against Trino, in interop/portable_test.go.
package portable

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

const (
	maxPrecision = 38
	// exactDigits is how many digits a decimal may have for both engines to make the same double of it.
	exactDigits = 15
	// maxLength bounds the SQL of a term. A guard repeats its operand, so nesting multiplies it.
	maxLength = 1 << 16

	doubtful = "Trino may give another value"

	// recentCapitals holds the capitals that Unicode gained after version 13. Whether Trino knows them depends on its Java.
	recentCapitals = `[\x{1C89}\x{2C2F}\x{A7C0}-\x{A7DC}\x{10570}-\x{10595}\x{10D50}-\x{10D65}\x{16EA0}-\x{16EB8}]`
	// lenientJSON finds what DuckDB reads and Trino does not: a comma before a bracket, NaN and infinity.
	lenientJSON = `,\s*[\]}]|[:,\[]\s*-?(?i:nan|inf|infinity)\s*[,\]}]`
)

var (
	primitives = iceberg.PrimitiveTypes
	jsonPath   = regexp.MustCompile(`^\$(\.[A-Za-z_]\w*)+$`)
	comparison = []string{"=", "<>", "<", "<=", ">", ">=", "between", "in"}
)

// Check says why t cannot be kept, if that is so.
func Check(t *trinosql.Term) error {
	_, err := SQL(t, func(*trinosql.Term) string { return "c" })
	return err
}

// IsDoubt reports whether a query failed because of a value for which the engines may differ.
func IsDoubt(err error) bool { return err != nil && strings.Contains(err.Error(), doubtful) }

// SQL writes t for DuckDB. column writes its columns.
func SQL(t *trinosql.Term, column func(*trinosql.Term) string) (string, error) {
	if t.IsColumn() {
		return column(t), nil
	}
	args := make([]string, len(t.Args))
	for i, arg := range t.Args {
		var err error
		if args[i], err = SQL(arg, column); err != nil {
			return "", err
		}
	}
	sql := write(t, args)
	if sql == "" || len(sql) > maxLength {
		return "", fmt.Errorf("%.200s is not among the expressions that are known to give Trino's values", t)
	}
	return sql, nil
}

// write returns nothing for a term that it does not know.
func write(t *trinosql.Term, args []string) string {
	typ := t.Type()
	switch {
	case t.IsNull():
		return "NULL"
	case t.IsString():
		return duck.String(t.Text)
	case !isPlain(typ):
	case t.Kind == trinosql.LiteralExpr && t.Name == "number":
		return cast(duck.String(t.Text), typ)
	case t.Is("is null"), t.Is("and"), t.Is("or"), t.Is("not"):
		return t.With(args)
	case t.Kind == trinosql.OperatorExpr && slices.Contains(comparison, t.Name):
		return compare(t, args)
	case t.Is("+"), t.Is("-"), t.Is("*"):
		return arithmetic(t, args)
	case t.Calls("coalesce"), t.Kind == trinosql.OtherExpr && t.Name == "case":
		for i, arg := range t.Args {
			if t.Name == "coalesce" || t.IsResult(i) {
				args[i] = convert(arg, args[i], typ)
			}
		}
		return whole(t, args)
	case t.Kind == trinosql.CastExpr:
		return castExactly(args[0], t.Args[0].Type(), typ)
	case t.Calls("lower"):
		return fmt.Sprintf("CASE WHEN regexp_matches(%[1]s, %[2]s) THEN %[3]s ELSE lower(%[1]s) END", args[0], duck.String(recentCapitals), doubt(t))
	case t.Calls("element_at") && t.Args[1].IsString() && t.Args[0].Type().Type.(*iceberg.MapType).KeyType.Equals(primitives.String):
		return fmt.Sprintf("map_extract_value(%s, %s)", args[0], args[1])
	case t.Calls("json_extract_scalar") && t.Args[1].IsString() && jsonPath.MatchString(t.Args[1].Text):
		return jsonScalar(t, args[0])
	}
	return ""
}

// isPlain leaves out real, whose arithmetic would change if its column were widened.
func isPlain(t trinosql.Type) bool {
	_, _, isExact := t.Digits()
	return isExact || t.Is(primitives.Float64) || t.Is(primitives.String) || t.Is(primitives.Bool)
}

// whole is t.With, unless an argument could not be written.
func whole(t *trinosql.Term, args []string) string {
	if slices.Contains(args, "") {
		return ""
	}
	return t.With(args)
}

// cast gives a decimal all the digits, since its precision may not be known.
func cast(sql string, to trinosql.Type) string {
	if d, ok := to.Type.(iceberg.DecimalType); ok {
		to.Type = iceberg.DecimalTypeOf(maxPrecision, d.Scale())
	}
	return "CAST(" + sql + " AS " + duck.Type(to.Type) + ")"
}

// castExactly writes a cast of an integer or a decimal that cannot fail, and that both engines round alike.
func castExactly(sql string, from, to trinosql.Type) string {
	whole, scale, isExact := from.Digits()
	toWhole, toScale, toExact := to.Digits()
	switch {
	case !isExact || from.Loose:
	case to.IsFloat() && from.IsInteger():
		return cast(sql, to)
	case to.IsFloat() && whole+scale <= exactDigits:
		return cast("CAST("+sql+" AS VARCHAR)", to) // which gives the nearest double, as Trino's division does
	case toExact && toWhole >= whole && toScale >= scale && (from.IsInteger() || !to.IsInteger()):
		return cast(sql, to)
	}
	return ""
}

// convert brings a value to a wider type, or returns nothing if the engines may round it differently.
func convert(t *trinosql.Term, sql string, to trinosql.Type) string {
	from := t.Type()
	switch {
	case !to.IsFloat() || t.IsNull() || from.IsInteger() || from.Is(primitives.Float64):
		return cast(sql, to)
	case t.Kind == trinosql.LiteralExpr && t.Name == "number" && len(t.Text) <= exactDigits:
		return cast(duck.String(t.Text), to)
	}
	return ""
}

// compare leaves out floats, since the engines differ on NaN.
func compare(t *trinosql.Term, args []string) string {
	common := (&trinosql.Term{Kind: trinosql.CallExpr, Name: "coalesce", Args: t.Args}).Type()
	if !isPlain(common) || common.IsFloat() {
		return ""
	}
	for i := range args {
		args[i] = cast(args[i], common)
	}
	return t.With(args)
}

func arithmetic(t *trinosql.Term, args []string) string {
	typ := t.Type()
	for i, arg := range t.Args {
		to := typ
		if _, scale, _ := arg.Type().Digits(); t.Is("*") && !typ.IsInteger() && !typ.IsFloat() {
			to.Type = iceberg.DecimalTypeOf(maxPrecision, scale) // the scales of the factors add up
		}
		args[i] = convert(arg, args[i], to)
	}
	return whole(t, args)
}

func doubt(t *trinosql.Term) string {
	return "error(" + duck.String(fmt.Sprintf("%s for %.200s on some row", doubtful, t)) + ")"
}

// jsonScalar follows Trino, which stops reading at the value and gives a number as it is written. So for a broken
// text that may hold the key, and for a number other than a plain integer, the value is in doubt.
func jsonScalar(t *trinosql.Term, text string) string {
	path := t.Args[1].Text
	key := `"` + path[strings.LastIndexByte(path, '.')+1:] + `"`
	value := fmt.Sprintf("json_extract_string(%s, %s)", text, duck.String(path))
	return fmt.Sprintf(`CASE WHEN %[1]s IS NULL OR NOT contains(%[1]s, %[2]s) AND NOT contains(%[1]s, '\u') THEN NULL
		WHEN NOT json_valid(%[1]s) OR regexp_matches(%[1]s, %[3]s) THEN %[4]s
		ELSE CASE json_type(%[1]s, %[5]s) WHEN 'VARCHAR' THEN %[6]s WHEN 'BOOLEAN' THEN %[6]s WHEN 'UBIGINT' THEN %[6]s
			WHEN 'BIGINT' THEN CASE WHEN starts_with(%[6]s, '-') THEN %[6]s ELSE %[4]s END WHEN 'DOUBLE' THEN %[4]s END END`,
		text, duck.String(key), duck.String(lenientJSON), doubt(t), duck.String(path), value)
}
