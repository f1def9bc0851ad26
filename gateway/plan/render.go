package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

func edit(span trinosql.Span, text string) trinosql.Edit {
	return trinosql.Edit{Span: span, Text: text}
}

// withArguments returns a part of the query with values in the place of its parameters.
func (j *job) withArguments(span trinosql.Span) string {
	edits := j.viewGuards()
	for i, parameter := range j.Parameters {
		value := j.Arguments[i]
		if value.Expr.Kind != trinosql.LiteralExpr { // LIMIT takes no brackets
			value.Text = "(" + value.Text + ")"
		}
		edits = append(edits, edit(parameter, value.Text))
	}
	return trinosql.Apply(j.Text, span, edits)
}

// render returns the rewritten statement. An edit holds the values of the parameters that it replaces.
func (j *job) render() string {
	edits := slices.Concat(j.edits, j.viewGuards())
	for _, m := range j.mentions {
		if m.pinned || m.conditions != nil {
			edits = append(edits, edit(m.relation.NameSpan, j.scanSQL(m)))
		}
		for i := 0; m.conditions != nil && i < len(m.scans); i++ {
			for _, prefix := range m.scans[i].Prefixes {
				edits = append(edits, edit(prefix, ""))
			}
		}
	}
	sql := trinosql.Apply(j.Text, trinosql.Span{End: len(j.Text)}, edits)
	var values []string
	for i, p := range j.Parameters {
		if !slices.ContainsFunc(j.edits, func(e trinosql.Edit) bool { return e.Start <= p.Start && p.End <= e.End }) {
			values = append(values, j.Arguments[i].Text)
		}
	}
	if values == nil {
		return sql
	}
	return "EXECUTE IMMEDIATE " + sqlquote.String(sql) + " USING " + strings.Join(values, ", ")
}

// scanSQL returns what takes the place of a table's name.
func (j *job) scanSQL(m *mention) string {
	table := m.relation.NameSpan.In(j.Text)
	if m.pinned {
		table += fmt.Sprintf(" FOR VERSION AS OF %d", m.Head("").SnapshotID)
	}
	if m.conditions == nil {
		return table
	}
	subquery := fmt.Sprintf("(SELECT %s FROM %s WHERE %s)", j.selectList(m), table, strings.Join(m.conditions, " AND "))
	if m.relation.Alias == "" {
		subquery += " AS " + sqlquote.Ident(m.name.Table)
	}
	return subquery
}

// selectList leaves out the columns that the query cannot mean, since the caller may have no grant on them.
func (j *job) selectList(m *mention) string {
	var columns []string
	for _, f := range m.Metadata.CurrentSchema().Fields() {
		if name := strings.ToLower(f.Name); j.Names[name] {
			columns = append(columns, sqlquote.Ident(name))
		}
	}
	if j.Names["*"] || columns == nil {
		return "*"
	}
	return strings.Join(columns, ", ")
}

// room returns how many more characters of conditions the statement can take, erring low.
func (j *job) room() int {
	used := len(j.query.SQL) + 4*len(j.Text) + 100 + 200*len(j.inlined)
	for _, e := range j.edits {
		used += quotedLength(e.Text)
	}
	for _, m := range j.mentions {
		used += 200 + len(j.selectList(m))
		for _, c := range m.conditions {
			used += quotedLength(c)
		}
	}
	return j.MaxLength - used
}

// quotedLength is the length of text inside an EXECUTE IMMEDIATE.
func quotedLength(text string) int { return len(sqlquote.String(text)) - len("''") }
