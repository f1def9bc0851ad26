package predicate

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

var symbols = map[Op]string{Eq: "=", Ne: "<>", Lt: "<", Le: "<=", Gt: ">", Ge: ">=", In: "IN", NotIn: "NOT IN"}

// String returns the literal as Trino writes it, or ? if it is hidden.
func (l Literal) String() string {
	switch l.Kind {
	case Boolean, Number:
		return l.Text
	case String:
		return sqlquote.String(l.Text)
	case Binary:
		return "X" + sqlquote.String(l.Text)
	case TimestampTZ:
		return "TIMESTAMP " + sqlquote.String(l.Text+" UTC")
	case Double, UUID, Date, Time, Timestamp:
		return strings.ToUpper(string(l.Kind)) + " " + sqlquote.String(l.Text)
	}
	return "?"
}

// String returns e in the style of SQL, for people to read. To run a filter, use Filter.SQL.
func (e Expr) String() string {
	switch e.Op {
	case Any, "":
		return "true"
	case None:
		return "false"
	case And, Or:
		parts := make([]string, len(e.Args))
		for i, a := range e.Args {
			if parts[i] = a.String(); len(a.Args) > 0 {
				parts[i] = "(" + parts[i] + ")"
			}
		}
		return strings.Join(parts, " "+strings.ToUpper(string(e.Op))+" ")
	}
	values := make([]string, len(e.Values))
	for i, v := range e.Values {
		values[i] = v.String()
	}
	list := strings.Join(values, ", ")
	switch e.Op {
	case IsNull:
		return e.Column + " IS NULL"
	case NotNull:
		return e.Column + " IS NOT NULL"
	case In, NotIn:
		return e.Column + " " + symbols[e.Op] + " (" + list + ")"
	case Like:
		return e.Column + " LIKE " + strings.Join(values, " ESCAPE ")
	case Contains:
		return "strpos(" + e.Column + ", " + list + ") > 0"
	case Regexp:
		return "regexp_like(" + e.Column + ", " + list + ")"
	}
	return e.Column + " " + symbols[e.Op] + " " + list
}

// stringArgument matches a map's key or a JSON path in the SQL of an expression, or else a column's name in quotes.
var stringArgument = regexp.MustCompile(`"[^"]*"|, '(?:[^']|'')*'`)

// Hide returns a copy of e with every literal withheld. Columns, operators and list lengths remain.
func (e Expr) Hide() Expr {
	hidden := Expr{Op: e.Op, Column: e.Column}
	if strings.HasSuffix(e.Column, ")") {
		hidden.Column = stringArgument.ReplaceAllStringFunc(e.Column, func(match string) string {
			if match[0] == '"' {
				return match
			}
			return ", ?"
		})
	}
	for range e.Values {
		hidden.Values = append(hidden.Values, Literal{Kind: Hidden})
	}
	for _, a := range e.Args {
		hidden.Args = append(hidden.Args, a.Hide())
	}
	return hidden
}

// Columns returns the columns that e tests, sorted, each once.
func (e Expr) Columns() []string {
	var columns []string
	for _, leaf := range e.Leaves() {
		columns = append(columns, leaf.Column)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

var likeEscaper = strings.NewReplacer(`\`, `\\`, `%`, `\%`, `_`, `\_`)

// PrefixPattern returns the values of a Like that holds for the strings that start with prefix.
func PrefixPattern(prefix string) []Literal {
	return []Literal{{Kind: String, Text: likeEscaper.Replace(prefix) + "%"}, {Kind: String, Text: `\`}}
}

// LikeParts returns the runs of plain characters in a LIKE pattern, split at every wildcard. A match starts with
// the first, ends with the last and holds the others; any of them may be empty. One part means no wildcard.
// The result is nil if the pattern misuses its escape character.
func LikeParts(pattern, escape string) []string {
	var parts []string
	var part strings.Builder
	for pattern != "" {
		switch {
		case escape != "" && strings.HasPrefix(pattern, escape):
			pattern = pattern[len(escape):]
			n := 1
			if strings.HasPrefix(pattern, escape) {
				n = len(escape)
			} else if pattern == "" || pattern[0] != '%' && pattern[0] != '_' {
				return nil
			}
			part.WriteString(pattern[:n])
			pattern = pattern[n:]
			continue
		case pattern[0] == '%' || pattern[0] == '_':
			parts = append(parts, part.String())
			part.Reset()
		default:
			part.WriteByte(pattern[0])
		}
		pattern = pattern[1:]
	}
	return append(parts, part.String())
}
