package trinosql

import (
	"cmp"
	"slices"
	"strings"
)

// Edit puts text in the place of a span of the query, or inserts it if the span is empty.
type Edit struct {
	Span
	Text string
}

// Apply returns a span of sql with the edits that lie in it. One that lies within another is dropped.
func Apply(sql string, span Span, edits []Edit) string {
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Or(a.Start-b.Start, b.End-a.End) })
	var out strings.Builder
	at := span.Start
	for _, e := range edits {
		if e.Start >= at && e.End <= span.End {
			out.WriteString(sql[at:e.Start])
			// The spaces keep the new text apart from a keyword that touched a quote or a bracket.
			if e.Start > 0 && startsWord(sql[e.Start-1]) && e.Start < e.End {
				out.WriteByte(' ')
			}
			out.WriteString(e.Text)
			if e.Text != "" && e.End < len(sql) && startsWord(sql[e.End]) {
				out.WriteByte(' ')
			}
			at = e.End
		}
	}
	return out.String() + sql[at:span.End]
}

func startsWord(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || c == '_' }
