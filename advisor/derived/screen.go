package derived

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/rows"
)

const (
	headRows = 1 << 15
	// screenReads is how many of the reads that an idea would serve are tried on the heads.
	// An idea that skips plainShare for the first few needs no more.
	screenReads, firstReads = 32, 4
	plainShare              = 0.75
)

// heads is the first rows of each trial file, in a table of the session. No index can skip a file whose head
// matches, which shows most ideas to be useless at a small part of the cost of building them.
type heads struct {
	sess   *duck.Session
	table  string
	schema *iceberg.Schema
}

// fileBit is the column of the heads in which bit i stands for trial file i.
const fileBit = "sastrugi_file_bit"

func (s *study) readHeads(ctx context.Context, sess *duck.Session, indexes []index.Index) (heads, error) {
	columns := []string{} // not nil, which would mean all
	for _, name := range s.indexCandidate(indexes...).reads {
		if _, path, ok := predicate.FindColumn(s.schema, name); ok {
			columns = append(columns, path[0])
		}
	}
	rel, err := rows.Read(ctx, sess, s.Table, nil, s.trial, rows.ReadOptions{Columns: columns, WithPath: true, WithPosition: true})
	if err != nil {
		return heads{}, err
	}
	defer rel.Close()
	h, bits := heads{sess, sess.NewName("heads"), s.schema}, "CASE "+sqlquote.Ident(rows.PathColumn)
	for i, f := range s.trial {
		bits += fmt.Sprintf(" WHEN %s THEN %d", duck.String(f.FilePath()), 1<<i)
	}
	return h, sess.Exec(ctx, fmt.Sprintf("CREATE TABLE %s AS SELECT *, %s END AS %s FROM (%s) WHERE %s < %d",
		h.table, bits, fileBit, rel.SQL, sqlquote.Ident(rows.PositionColumn), headRows))
}

func (h heads) close(ctx context.Context) {
	_ = h.sess.Exec(ctx, "DROP TABLE "+h.table) // it goes with the session anyway
}

// mostSkipped returns the greatest share of the reads' bytes that indexes on these columns could skip.
func (h heads) mostSkipped(ctx context.Context, indexes []index.Index, reads []*read) (float64, error) {
	share, err := h.skippedBy(ctx, indexes, reads, min(firstReads, len(reads)))
	if err != nil || share >= plainShare || len(reads) <= firstReads {
		return share, err
	}
	return h.skippedBy(ctx, indexes, reads, min(screenReads, len(reads)))
}

// skippedBy tries n of the reads.
func (h heads) skippedBy(ctx context.Context, indexes []index.Index, reads []*read, n int) (float64, error) {
	tried, lists, matching, targets := make([]*read, n), make([]string, n), make([]int64, n), make([]any, n)
	for i := range n {
		tried[i], targets[i] = reads[i*len(reads)/n], &matching[i]
		lists[i] = fmt.Sprintf("coalesce(bit_or(CASE WHEN %s THEN %s END), 0)", onColumns(tried[i].filter, indexes).SQL(), fileBit)
	}
	err := h.sess.QueryRow(ctx, fmt.Sprintf("SELECT %s FROM %s", strings.Join(lists, ", "), h.with(indexes))).Scan(targets...)
	if portable.IsDoubt(err) { // that spoils the index of some file, but perhaps not of all
		return 1, nil
	} else if err != nil {
		return 0, err
	}
	var all, skipped float64
	for i, r := range tried {
		unsure := slices.ContainsFunc(r.filter.Leaves(), func(leaf predicate.Filter) bool { return leaf.Op == predicate.Regexp })
		for j, weight := range r.weights {
			// DuckDB is given only some regular expressions, and takes every row to match the others.
			if all += weight; unsure || matching[i]>>j&1 == 0 {
				skipped += weight
			}
		}
	}
	return skipped / max(1, all), nil
}

// with returns the heads with a column for each of the indexes' expressions, named as a filter names it.
func (h heads) with(indexes []index.Index) string {
	list := "*"
	for _, x := range indexes {
		if t, err := portable.Decode(x.Expression, h.schema); err == nil {
			sql, _ := portable.SQL(t, func(c *trinosql.Term) string { // Decode has checked it
				_, path := portable.Path(h.schema, c.Field.ID)
				return sqlquote.Name(path...)
			})
			list += ", " + sql + " AS " + sqlquote.Ident(x.Column)
		}
	}
	return "(SELECT " + list + " FROM " + h.table + ")"
}

// onColumns returns f without its comparisons of other columns.
func onColumns(f predicate.Filter, indexes []index.Index) predicate.Filter {
	if f.Path != nil && !slices.ContainsFunc(indexes, func(x index.Index) bool { return x.FieldID == f.Field.ID }) {
		return predicate.Filter{Op: predicate.Any}
	}
	f.Args = slices.Clone(f.Args)
	for i, a := range f.Args {
		f.Args[i] = onColumns(a, indexes)
	}
	return f
}
