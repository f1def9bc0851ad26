package plan

import (
	"container/heap"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
)

// ranking is an ORDER BY with a LIMIT, straight on the rows of one table.
type ranking struct {
	trinosql.SortKey
	field iceberg.NestedField
	rows  int64
}

// topN returns the ranking of a block, or nil if it has none that a table's bounds can speak to.
func (j *job) topN(b *trinosql.Block) *ranking {
	if b.First == nil || b.Rejected.IsAny() || *b.First.Scan.Limit == 0 {
		return nil
	}
	m := j.mentionOf(b.First.Scan)
	if m == nil || !m.allows(TopN) || m.fixed != "" {
		return nil
	}
	field, path, ok := predicate.FindColumn(m.Metadata.CurrentSchema(), b.First.Name)
	if !ok || len(path) > 1 {
		return nil
	}
	switch field.Type.(type) {
	case iceberg.Int32Type, iceberg.Int64Type, iceberg.DecimalType, iceberg.Float32Type, iceberg.Float64Type,
		iceberg.StringType, iceberg.DateType:
	case iceberg.TimestampType, iceberg.TimestampTzType:
		if m.Property("schema.name-mapping.default") != "" { // Trino rounds the nanoseconds of imported files
			return nil
		}
	default:
		return nil
	}
	return &ranking{b.Query.OrderBy[0], field, *b.First.Scan.Limit}
}

// limit finds a value that enough rows are certain to reach, and adds the condition that rows reach it.
// Trino then skips files and row groups by their bounds. Ties with that value stay in.
func (j *job) limit(ctx context.Context, b *trinosql.Block) error {
	r := j.topN(b)
	if r == nil {
		return nil
	}
	m := j.mentionOf(b.First.Scan)
	if m.replaced || m.conditions != nil || !j.canPin(m) {
		return nil
	}
	if err := j.list(ctx, m.source); err != nil {
		return err
	}
	schema := m.Metadata.CurrentSchema()
	candidates, _ := m.files.matching(m.files.all, predicate.Bind(m.filter, schema))
	_, whole := m.files.matching(candidates, predicate.Bind(b.Rejected, schema))
	reach, ok := r.threshold(m.source, candidates, whole)
	if !ok {
		j.leave(m, "its bounds and row counts do not show where the first %d rows lie", r.rows)
		return nil
	}
	condition := predicate.Compare(b.First.Name, predicate.Le, predicate.LiteralOf(r.field.Type, reach))
	if r.Descending {
		condition.Op = predicate.Ge
	}
	if _, skipped := m.files.matching(candidates, predicate.Bind(condition, schema)); len(skipped) == 0 {
		return nil
	}
	m.filter, m.pinned = predicate.AllOf(m.filter, condition), true
	m.conditions = append(m.conditions, r.sql(condition))
	j.did(TopN)
	return nil
}

// threshold returns a value that at least r.rows live rows of the whole files are at or ahead of.
// Every row of a whole file passes the query's filter; the candidates are all the files in which any may.
func (r *ranking) threshold(t *source, candidates, whole []*file) (predicate.Value, bool) {
	stats := t.files.survey.Stats(r.field)
	for _, f := range candidates {
		// Nulls and NaN fail the added condition, so none may belong in front. Trino sorts NaN above every number.
		if s := stats[f.at]; r.NullsFirst && !s.NoNulls || r.Descending && !s.NoNaNs {
			return nil, false
		}
	}
	queue := &promises{all: make([]promise, 0, len(whole)), descending: r.Descending}
	for _, f := range whole {
		worst := stats[f.at].Max
		if r.Descending {
			worst = stats[f.at].Min
		}
		if text, isText := worst.(string); worst != nil && (!isText || utf8.ValidString(text)) {
			queue.all = append(queue.all, promise{worst, f})
		}
	}
	heap.Init(queue)
	for needed := r.rows; queue.Len() > 0; {
		p := heap.Pop(queue).(promise)
		if needed -= max(0, r.valuesIn(p.File, t.listing.DeletesFor(p.File))); needed <= 0 {
			return p.worst, true
		}
	}
	return nil, false
}

// promise is a file, and a value that all its keys are at or ahead of.
type promise struct {
	worst predicate.Value
	*file
}

// promises is a heap with the best promise on top. Few are needed, so sorting them all would be a waste.
type promises struct {
	all        []promise
	descending bool
}

func (h *promises) Len() int      { return len(h.all) }
func (h *promises) Swap(i, j int) { h.all[i], h.all[j] = h.all[j], h.all[i] }
func (h *promises) Push(p any)    { h.all = append(h.all, p.(promise)) }

func (h *promises) Less(i, j int) bool {
	if h.descending {
		i, j = j, i
	}
	return predicate.CompareValues(h.all[i].worst, h.all[j].worst) < 0
}

func (h *promises) Pop() any {
	last := h.all[len(h.all)-1]
	h.all = h.all[:len(h.all)-1]
	return last
}

// valuesIn returns a number of live rows that a file is certain to have with a key other than null and NaN.
func (r *ranking) valuesIn(f lake.File, deletes []lake.File) int64 {
	nulls, knowNulls := f.NullValueCounts()[r.field.ID]
	nans, knowNaNs := f.NaNValueCounts()[r.field.ID]
	// Some ORC writers cut the bounds of timestamps to milliseconds.
	if f.FileFormat() != iceberg.ParquetFile || !knowNulls || nulls < 0 || !knowNaNs && predicate.IsFloat(r.field.Type) {
		return 0
	}
	n := f.Count() - nulls - nans
	for _, d := range deletes {
		if d.ContentType() != iceberg.EntryContentPosDeletes {
			return 0
		}
		n -= d.Count()
	}
	return n
}

// sql writes the condition with a literal of the column's own type, so that Trino can compare it with bounds.
func (r *ranking) sql(condition predicate.Expr) string {
	v := condition.Values[0]
	literal := v.String()
	switch r.field.Type.(type) {
	case iceberg.DecimalType:
		literal = "DECIMAL '" + v.Text + "'"
	case iceberg.Float32Type:
		literal = "CAST(" + literal + " AS real)"
	}
	operator := " <= "
	if r.Descending {
		operator = " >= "
	}
	return sqlquote.Ident(strings.ToLower(r.field.Name)) + operator + literal
}
