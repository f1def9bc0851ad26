package trinosql

import (
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

// SQL writes t for Trino, in a form that can stand as any operand. column writes its columns.
func (t *Term) SQL(column func(*Term) string) string {
	if t.IsColumn() {
		return column(t)
	}
	args := make([]string, len(t.Args))
	for i, arg := range t.Args {
		args[i] = arg.SQL(column)
	}
	return t.With(args)
}

// String writes t for people.
func (t *Term) String() string {
	text := t.SQL(func(c *Term) string { return c.Name })
	if t.Kind == OperatorExpr {
		return text[1 : len(text)-1]
	}
	return text
}

// With writes t, which is not a column, with the given SQL for its arguments.
func (t *Term) With(args []string) string {
	list := strings.Join(args, ", ")
	switch {
	case t.Kind == LiteralExpr:
		return t.literalSQL()
	case t.Kind == ParameterExpr:
		return "?"
	case t.Kind == OperatorExpr:
		return "(" + t.operatorSQL(args) + ")"
	case t.Kind == CastExpr && t.Try:
		return "TRY_CAST(" + list + " AS " + t.Name + ")"
	case t.Kind == CastExpr:
		return "CAST(" + list + " AS " + t.Name + ")"
	case t.Kind == CallExpr && niladic[t.Name] && len(args) == 0:
		return t.Name
	case t.isJoined():
		return t.Text
	case t.IsCase():
		return t.caseSQL(args)
	case t.Kind == OtherExpr && t.Name == "array":
		return "ARRAY[" + list + "]"
	case t.Kind == OtherExpr && t.Name == "subscript":
		return args[0] + "[" + args[1] + "]"
	case t.Kind == OtherExpr && t.Name == "at time zone":
		return "(" + args[0] + " AT TIME ZONE " + args[1] + ")"
	}
	return t.Name + "(" + list + ")"
}

func (t *Term) literalSQL() string {
	quoted := sqlquote.String(t.Text)
	unit, isInterval := strings.CutPrefix(t.Name, "interval ")
	switch {
	case t.Name == "null":
		return "NULL"
	case t.Name == "string":
		return quoted
	case t.Name == "binary":
		return "X" + quoted
	case t.Name == "number" && strings.HasPrefix(t.Text, "-"):
		return "(" + t.Text + ")"
	case t.Name == "number", t.Name == "boolean" && (t.Text == "true" || t.Text == "false"):
		return t.Text
	case isInterval:
		return "INTERVAL " + quoted + " " + strings.ToUpper(unit)
	}
	return strings.ToUpper(t.Name) + " " + quoted
}

func (t *Term) operatorSQL(args []string) string {
	switch {
	case t.Name == "is null":
		return args[0] + " IS NULL"
	case t.Name == "distinct":
		return args[0] + " IS DISTINCT FROM " + args[1]
	case t.Name == "between":
		return args[0] + " BETWEEN " + args[1] + " AND " + args[2]
	case t.Name == "in":
		return args[0] + " IN (" + strings.Join(args[1:], ", ") + ")"
	case t.Name == "like":
		return args[0] + " LIKE " + strings.Join(args[1:], " ESCAPE ")
	case len(args) == 1:
		return strings.ToUpper(t.Name) + " (" + args[0] + ")"
	}
	return strings.Join(args, " "+strings.ToUpper(t.Name)+" ")
}

func (t *Term) caseSQL(args []string) string {
	words := []string{"CASE"}
	for i, arg := range args {
		switch {
		case i == len(args)-1:
			words = append(words, "ELSE")
		case t.IsResult(i):
			words = append(words, "THEN")
		case i > 0 || t.Name == "case":
			words = append(words, "WHEN")
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ") + " END"
}
