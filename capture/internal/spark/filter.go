package spark

import (
	"errors"
	"regexp"
	"strings"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

const maxFilterDepth = 1000

var errFilter = errors.New("the filter is not understood")

// ParseFilters reads the list of filters that Iceberg prints for a scan. After an error it returns those before it.
//
// It is not quite SQL: names are not quoted, and quotes within strings are not escaped.
func ParseFilters(text string) (predicate.Expr, error) {
	p := &filterParser{rest: text}
	var terms []predicate.Expr
	for p.rest != "" {
		term := p.condition(false, 0)
		if p.failed || p.rest != "" && !p.take(", ") {
			return predicate.AllOf(terms...), errFilter
		}
		terms = append(terms, term)
	}
	return predicate.AllOf(terms...), nil
}

type filterParser struct {
	rest   string
	failed bool
}

func (p *filterParser) take(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

func (p *filterParser) expect(prefix string) {
	p.failed = p.failed || !p.take(prefix)
}

// match passes over what a pattern's first group matches, and returns all groups.
func (p *filterParser) match(pattern *regexp.Regexp) []string {
	m := pattern.FindStringSubmatch(p.rest)
	if m != nil {
		p.rest = p.rest[len(m[1]):]
	}
	return m
}

// ends is what may follow a value.
const ends = `(?:$|, |\)| AND | OR )`

var (
	constant   = regexp.MustCompile(`^(true|false)` + ends)
	nanTest    = regexp.MustCompile(`^((?:is|not)_nan\([^)]*\))`)
	comparison = regexp.MustCompile(`^((.+?) (IS NULL|IS NOT NULL|NOT IN \(|IN \(|NOT LIKE |LIKE |<= |>= |!= |< |> |= ))`)
	quoted     = regexp.MustCompile(`(?s)^((X?)'(.*?)')` + ends)
	bare       = regexp.MustCompile(`^(true|false|-?\d+(?:\.\d+)?([eE][-+]?\d+)?)` + ends)

	operators = map[string]predicate.Op{
		"IS NULL": predicate.IsNull, "IS NOT NULL": predicate.NotNull, "IN (": predicate.In, "NOT IN (": predicate.NotIn,
		"LIKE ": predicate.Like, "= ": predicate.Eq, "!= ": predicate.Ne,
		"< ": predicate.Lt, "<= ": predicate.Le, "> ": predicate.Gt, ">= ": predicate.Ge,
	}
)

func (p *filterParser) condition(negated bool, depth int) (e predicate.Expr) {
	switch {
	case p.failed || depth > maxFilterDepth:
		p.failed = true
	case p.take("NOT ("):
		e = p.condition(!negated, depth+1)
		p.expect(")")
	case p.take("("):
		left := p.condition(negated, depth+1)
		isAnd := p.take(" AND ")
		if !isAnd {
			p.expect(" OR ")
		}
		right := p.condition(negated, depth+1)
		p.expect(")")
		if isAnd != negated {
			return predicate.AllOf(left, right)
		}
		return predicate.AnyOf(left, right)
	case p.match(nanTest) != nil:
	default:
		return p.leaf(negated)
	}
	return e
}

func (p *filterParser) leaf(negated bool) predicate.Expr {
	if m := p.match(constant); m != nil {
		if (m[1] == "true") == negated {
			return predicate.Expr{Op: predicate.None}
		}
		return predicate.Expr{}
	}
	m := p.match(comparison)
	if m == nil {
		p.failed = true
		return predicate.Expr{}
	}
	column, operator := strings.ToLower(m[2]), m[3]
	if operator == "NOT LIKE " {
		operator, negated = "LIKE ", !negated
	}
	e := predicate.Compare(column, operators[operator])
	if negated {
		e.Op = e.Op.Opposite()
	}
	switch {
	case strings.HasSuffix(operator, "("):
		for more := true; more && !p.failed; more = p.take(", ") {
			e.Values = append(e.Values, p.literal())
		}
		p.expect(")")
	case operator == "LIKE ": // always a test of a prefix, which some releases print in double quotes
		prefix := strings.TrimSuffix(p.literal().Text, "%")
		if len(prefix) > 1 && prefix[0] == '"' && prefix[len(prefix)-1] == '"' {
			prefix = prefix[1 : len(prefix)-1]
		}
		e.Values = predicate.PrefixPattern(prefix)
	case !strings.HasSuffix(operator, "NULL"):
		e.Values = []predicate.Literal{p.literal()}
	}
	if e.Op == predicate.Any || strings.HasSuffix(column, ")") { // a transform of a column is no column
		return predicate.Expr{}
	}
	return e
}

func (p *filterParser) literal() predicate.Literal {
	if m := p.match(quoted); m != nil && m[2] == "X" {
		return predicate.Literal{Kind: predicate.Binary, Text: m[3]}
	} else if m != nil {
		return predicate.Literal{Kind: predicate.String, Text: m[3]}
	}
	switch m := p.match(bare); {
	case m == nil:
		p.failed = true
		return predicate.Literal{}
	case m[1] == "true" || m[1] == "false":
		return predicate.Literal{Kind: predicate.Boolean, Text: m[1]}
	case m[2] != "":
		return predicate.Literal{Kind: predicate.Double, Text: m[1]}
	default:
		return predicate.Literal{Kind: predicate.Number, Text: m[1]}
	}
}
