package trinosql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

// identities are the functions whose values inside a view may depend on who defined it, and where.
var identities = wordSet("current_user current_role current_groups current_catalog current_schema current_path")

// IsSelfContained reports whether a view's query means the same wherever it stands and whoever runs it: it gives
// each table its full name, and does not ask who the user is.
func IsSelfContained(query string) bool {
	a, err := Analyze(query, Options{})
	if err != nil || a.Kind != "SELECT" || a.Execute || a.Untouchable() != "" || a.Parameters != nil {
		return false
	}
	for t := scanCode(query, 0); t.kind != tokEnd; t = scanCode(query, t.End) {
		if word := strings.ToLower(strings.Trim(t.In(query), `"`)); identities[word] || word == ";" {
			return false
		}
	}
	return !slices.ContainsFunc(a.Scans, func(s *Scan) bool { return len(s.Relation.Name) != 3 })
}

// ParseTableName reads catalog.schema.table, whose parts may be in quotes.
func ParseTableName(text string) (TableName, error) {
	var parts []string
	if _, err := parse(text, func(p *parser) { parts = p.qualifiedName() }); err != nil || len(parts) != 3 {
		return TableName{}, fmt.Errorf("%.200q is not a name of the form catalog.schema.name", text)
	}
	return TableName{parts[0], parts[1], parts[2]}, nil
}

// ParseTableNames leaves out the names that cannot be read.
func ParseTableNames(texts []string) (names []TableName) {
	for _, text := range texts {
		if name, err := ParseTableName(text); err == nil {
			names = append(names, name)
		}
	}
	return names
}

// MaxViewDepth is how many views deep a query is followed.
const MaxViewDepth = 4

// maxViews is how many times a view is put in its place in one statement.
const maxViews = 16

// Inlined is a view whose query stands in a statement, inside brackets.
type Inlined struct {
	Span // all that is inside the brackets
	Name TableName
}

// InlineViews puts in place each view that the statement names and whose query is known. The statement holds the
// earlier views already. It returns the new text, and all the views in that.
func (a *Analysis) InlineViews(earlier []Inlined, queryOf func(TableName) (string, bool)) (string, []Inlined) {
	var edits []Edit
	var views []Inlined
	lengths := map[int]int{} // of what goes inside the brackets, by the place of the view's name
	for _, s := range a.Scans {
		r := s.Relation
		if _, done := lengths[r.NameSpan.Start]; done || s.schema != nil || s.Fixed != "" || r.Versioned || r.NameSpan.End == 0 {
			continue
		}
		query, ok := queryOf(s.Table)
		if !ok || !IsSelfContained(query) {
			continue
		} else if len(views)+len(earlier) == maxViews {
			return a.Text, earlier
		}
		inside := " " + query + "\n" // the padding keeps edits at its two ends outside the spans of the query
		text := "(" + inside + ")"
		if r.Alias == "" {
			text += " AS " + sqlquote.Ident(s.Table.Table)
		}
		edits, lengths[r.NameSpan.Start] = append(edits, Edit{r.NameSpan, text}), len(inside)
		views = append(views, Inlined{r.NameSpan, s.Table})
		for _, prefix := range s.Prefixes {
			edits = append(edits, Edit{prefix, ""})
		}
	}
	moved := func(at int) int { return len(Apply(a.Text, Span{End: at}, edits)) }
	for i, v := range views {
		start := moved(v.Start) + len("(")
		if startsWord(a.Text[v.Start-1]) { // Apply has put a space there
			start++
		}
		views[i].Span = Span{Start: start, End: start + lengths[v.Start]}
	}
	for _, v := range earlier {
		views = append(views, Inlined{Span{Start: moved(v.Start), End: moved(v.End)}, v.Name})
	}
	return Apply(a.Text, Span{End: len(a.Text)}, edits), views
}
