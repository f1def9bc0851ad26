package scan

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

const maxDepth = 1000

var operators = map[string]predicate.Op{
	"eq": predicate.Eq, "not-eq": predicate.Ne, "in": predicate.In, "not-in": predicate.NotIn,
	"lt": predicate.Lt, "lt-eq": predicate.Le, "gt": predicate.Gt, "gt-eq": predicate.Ge,
	"is-null": predicate.IsNull, "not-null": predicate.NotNull, "starts-with": predicate.Like,
}

// Filter reads a filter in the protocol's JSON. What it does not understand may hold for any row.
// With hidden, the literals are those of a scan report, which clients replace by descriptions.
func Filter(text json.RawMessage, schema *iceberg.Schema, hidden bool) (predicate.Expr, error) {
	if len(text) == 0 {
		return predicate.Expr{}, nil
	}
	var tree any
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		return predicate.Expr{}, err
	}
	return reader{schema, hidden}.read(tree, false, 0)
}

type reader struct {
	schema *iceberg.Schema
	hidden bool
}

func constant(holds bool) predicate.Expr {
	if holds {
		return predicate.Expr{Op: predicate.Any}
	}
	return predicate.Expr{Op: predicate.None}
}

func (r reader) read(tree any, negated bool, depth int) (predicate.Expr, error) {
	if depth > maxDepth {
		return predicate.Expr{}, fmt.Errorf("the filter is nested more than %d deep", maxDepth)
	}
	if holds, ok := tree.(bool); ok {
		return constant(holds != negated), nil
	}
	node, _ := tree.(map[string]any)
	kind, _ := node["type"].(string)
	switch kind {
	case "":
		if tree == nil && depth == 0 {
			return constant(true), nil
		}
		return predicate.Expr{}, errors.New("a part of the filter has no type")
	case "true", "false":
		return constant((kind == "true") != negated), nil
	case "not-starts-with":
		return r.comparison(node, predicate.Like, !negated), nil
	case "not":
		return r.read(node["child"], !negated, depth+1)
	case "and", "or":
		left, err := r.read(node["left"], negated, depth+1)
		if err != nil {
			return left, err
		}
		right, err := r.read(node["right"], negated, depth+1)
		if (kind == "and") != negated {
			return predicate.AllOf(left, right), err
		}
		return predicate.AnyOf(left, right), err
	}
	return r.comparison(node, operators[kind], negated), nil
}

func (r reader) comparison(node map[string]any, op predicate.Op, negated bool) predicate.Expr {
	term := node["term"]
	if negated {
		op = op.Opposite()
	}
	if reference, ok := term.(map[string]any); ok && reference["type"] == "reference" {
		term = reference["term"]
	}
	name, _ := term.(string)
	column := strings.ToLower(name)
	field, _, found := predicate.FindColumn(r.schema, column)
	if op == "" || op == predicate.Any || !found {
		return constant(true)
	}
	if op == predicate.IsNull || op == predicate.NotNull {
		return predicate.Compare(column, op)
	}
	values, many := node["values"].([]any)
	if !many {
		values = []any{node["value"]}
	}
	if many != (op == predicate.In || op == predicate.NotIn) || len(values) == 0 {
		return constant(true)
	}
	e := predicate.Compare(column, op)
	for _, value := range values {
		literal, ok := r.literal(field.Type, value)
		if !ok {
			return constant(true)
		}
		e.Values = append(e.Values, literal)
	}
	if op == predicate.Like && !r.hidden {
		e.Values = predicate.PrefixPattern(e.Values[0].Text)
	}
	if negated || op == predicate.Ne || op == predicate.NotIn { // in Iceberg, unlike SQL, null is unequal to every value
		return predicate.AnyOf(e, predicate.Compare(column, predicate.IsNull))
	}
	return e
}

// literal reads a value of a column's type. Floats and UUIDs are left out: engines order NaN and UUIDs differently.
func (r reader) literal(t iceberg.Type, value any) (predicate.Literal, bool) {
	if r.hidden {
		return predicate.Literal{Kind: predicate.Hidden}, true
	}
	switch value := value.(type) {
	case bool:
		return predicate.Literal{Kind: predicate.Boolean, Text: strconv.FormatBool(value)}, t == iceberg.BooleanType{}
	case json.Number:
		n, err := value.Int64()
		switch t.(type) {
		case iceberg.Int32Type, iceberg.Int64Type, iceberg.DecimalType:
			return predicate.Literal{Kind: predicate.Number, Text: value.String()}, err == nil
		case iceberg.DateType: // the Java client sends days, and microseconds
			return predicate.LiteralOf(t, n), err == nil && n > -700_000 && n < 2_900_000
		case iceberg.TimestampType, iceberg.TimestampTzType:
			return predicate.LiteralOf(t, n), err == nil && n > -6e16 && n < 2.5e17
		}
	case string:
		switch t.(type) {
		case iceberg.StringType:
			return predicate.Literal{Kind: predicate.String, Text: value}, true
		case iceberg.DecimalType:
			return predicate.Literal{Kind: predicate.Number, Text: value}, true
		case iceberg.DateType, iceberg.TimestampType, iceberg.TimestampTzType:
			if parsed, err := iceberg.StringLiteral(value).To(t); err == nil {
				if v, ok := predicate.ValueOf(t, parsed.Any()); ok {
					return predicate.LiteralOf(t, v), true
				}
			}
		}
	}
	return predicate.Literal{}, false
}
