package derived

import (
	"context"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/regroup"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// maxDimensionBytes is the largest table that is taken for a dimension. Each refresh reads them whole.
const maxDimensionBytes = 1 << 30

func tableSize(t *lake.Table) (size float64) {
	if head := t.Head(""); head != nil {
		size, _ = strconv.ParseFloat(lake.SummaryOf(head, "total-files-size"), 64)
	}
	return size
}

// tryRollups returns the rollups that the reads ask for, alone and merged, with what each would do for every read.
func (s *study) tryRollups(ctx context.Context, sess *duck.Session, l *lake.Lake, present []*candidate, room float64) (tried []*candidate, err error) {
	for _, c := range present {
		if c.rollup == nil {
			continue
		}
		s.credit(ctx, l, c)
		for i, r := range s.reads {
			r.now = r.now.with(c.outcomes[i])
		}
	}
	if len(s.trial) == 0 {
		return nil, nil
	}
	// A read that a rollup answers already asks for its own only if that one is large for it.
	asking := slices.DeleteFunc(slices.Clone(s.reads), func(r *read) bool {
		return r.shape.stars == nil || r.now.rollups != nil && r.bytes(r.now, noFile) < r.before/2
	})
	d := &drafter{study: s, sess: sess, lake: l, room: room}
	drafts, err := d.drafts(ctx, asking)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, one := range slices.Concat(d.merge(ctx, drafts), drafts) {
		if _, err := rollup.Find(s.Table, one.spec.Name); seen[one.spec.Name] || err == nil {
			continue
		}
		seen[one.spec.Name] = true
		c := &candidate{rollup: &one.definition, storage: one.storage}
		s.credit(ctx, l, c)
		tried = append(tried, c)
	}
	return tried, ctx.Err()
}

// credit finds what a rollup reads of the table, and what each read would cost with it. It matches as the gateway does.
func (s *study) credit(ctx context.Context, l *lake.Lake, c *candidate) {
	c.outcomes = make([]outcome, len(s.reads))
	var dimensions []*lake.Table
	for _, j := range c.rollup.Joins {
		if dimension, err := l.Load(ctx, j.Table); err == nil {
			_, commits := activity(dimension)
			dimensions, c.rebuilds = append(dimensions, dimension), c.rebuilds+commits
		}
	}
	contents, err := c.rollup.Contents(s.Table, dimensions...)
	if err != nil {
		return
	}
	c.reads = contents.FactColumns()
	costs := map[*regroup.Star][]float64{}
	for i, r := range s.reads {
		if r.shape.stars == nil {
			continue
		}
		first := r.shape.stars[0]
		if _, known := costs[first]; !known {
			costs[first] = nil
			if edges, ok := s.edgeBytes(r.shape, contents); ok {
				costs[first] = []float64{c.storage + edges}
			}
		}
		c.outcomes[i].rollups = costs[first]
	}
}

// edgeBytes returns what a scan still reads of the table, if a rollup answers all the stars of its statement.
func (s *study) edgeBytes(shape shape, contents regroup.Contents) (bytes float64, ok bool) {
	for _, star := range shape.stars {
		answer, err := star.Answer(contents)
		if err != nil || regroup.CheckZones(answer, statsIn(s.surveyed(star.Scans[0].Filter))) != nil {
			return 0, false
		}
		bytes = max(bytes, sizeOf(s.surveyed(answer.GuessEdges(time.Now(), time.UTC))))
	}
	return bytes * s.shareOf(shape.columns()) * s.bytes / max(1, sizeOf(s.survey)), true
}

func statsIn(files []lake.File) func(iceberg.NestedField) iter.Seq[predicate.Stats] {
	return func(field iceberg.NestedField) iter.Seq[predicate.Stats] {
		all := make([]predicate.Stats, len(files))
		for i, f := range files {
			all[i] = predicate.FileStats(field, f)
		}
		return slices.Values(all)
	}
}

// surveyed returns those of the surveyed files whose bounds admit a filter.
func (s *study) surveyed(e predicate.Expr) (files []lake.File) {
	for i, kept := range s.keptByBounds(predicate.Bind(e, s.schema)) {
		if kept {
			files = append(files, s.survey[i])
		}
	}
	return files
}

func describeRollup(d *rollup.Definition) string {
	var keys, joins []string
	for _, k := range d.Keys {
		keys = append(keys, k.As)
	}
	for _, j := range d.Joins {
		joins = append(joins, j.Table.Table)
	}
	text := "totals"
	if keys != nil {
		text += " by " + strings.Join(keys, ", ")
	}
	if joins != nil {
		text += ", joined to " + strings.Join(joins, " and ")
	}
	return text
}
