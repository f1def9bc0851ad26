package plan

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

// longList is the number of paths past which it pays to pin the snapshot and list the files to read instead.
const longList = 100

const byBounds = "no row matches, by partition values and column bounds"

// prune leaves out of a mention the files that cannot match its filter.
func (j *job) prune(ctx context.Context, m *mention) error {
	if m.replaced {
		if j.explaining {
			m.report.skip("the rollup holds their aggregates, or no row matches", m.files.without(m.files.all, m.direct)...)
			j.reads(m, m.direct)
		}
		return nil
	}
	// A write is not sent again if the schema changes while it waits, so it must not depend on the schema staying.
	indexed := m.isIndexed() && (!j.writes || j.canPin(m))
	if !indexed && !j.explaining {
		return nil
	}
	if err := j.list(ctx, m.source); err != nil {
		return err
	}
	filter := predicate.Bind(m.filter, m.Metadata.CurrentSchema())
	kept, pruned := m.files.matching(m.files.all, trinoSees(filter))
	m.report.skip(byBounds, pruned...)
	m.report.skipAmount(byBounds, m.unlisted)
	if indexed {
		kept = j.exclude(ctx, m, filter, kept)
	}
	if j.explaining && !j.passes {
		j.leave(m, "%s", m.whyUnindexed())
	}
	j.reads(m, append(kept, m.files.without(m.direct, kept)...))
	return nil
}

// whyUnindexed says why no index rules a file out, for a mention where none does.
func (m *mention) whyUnindexed() string {
	switch {
	case !m.allows(Index):
		return "it has not opted in to indexes"
	case m.fixed != "":
		return "no index is used, since " + m.fixed
	case len(m.filter.Columns()) == 0:
		return "no filter compares a column with constants, which an index needs"
	case !m.isIndexed():
		return "there is no index on " + strings.Join(m.filter.Columns(), " or ")
	}
	return "no index rules out a file that Trino would read"
}

// trinoSees returns the part of a filter by which Trino skips files itself: ranges of single columns.
func trinoSees(f predicate.Filter) predicate.Filter {
	seen := predicate.Filter{Op: predicate.And}
	conjuncts := []predicate.Filter{f}
	if f.Op == predicate.And {
		conjuncts = f.Args
	}
	for _, c := range conjuncts {
		leaves := c.Leaves()
		if !slices.ContainsFunc(leaves, func(leaf predicate.Filter) bool { return leaf.Field.ID != leaves[0].Field.ID }) {
			seen.Args = append(seen.Args, c)
		}
	}
	return seen
}

// exclusions are files in which no row matches.
type exclusions struct {
	files   []*file
	reasons []string // by their place in the inventory
}

// probe returns those of the files that the indexes rule out.
func (j *job) probe(ctx context.Context, m *mention, files []*file, filter predicate.Expr) exclusions {
	places := make([]int, len(files))
	for i, f := range files {
		places[i] = f.at
	}
	out := exclusions{make([]*file, 0, len(files)), make([]string, len(m.files.all))}
	unindexed := j.Prober.ProbeLineup(ctx, m.Table, m.files.lineup, places, filter, func(place int, reason string) {
		out.files, out.reasons[place] = append(out.files, m.files.all[place]), reason
	})
	if unindexed > 0 {
		j.note("%d files of %s have no usable index yet, and are read", unindexed, m.Name)
	}
	return out
}

// exclude adds a condition on "$path" to a mention, and returns those of the candidates that it lets through.
func (j *job) exclude(ctx context.Context, m *mention, filter predicate.Filter, candidates []*file) []*file {
	open, pruned := candidates, []*file(nil)
	if len(trinoSees(filter).Leaves()) < len(filter.Leaves()) { // otherwise the candidates have passed it already
		open, pruned = m.files.matching(candidates, filter)
	}
	probed := j.probe(ctx, m, open, m.filter)
	excluded := append(probed.files, pruned...)
	if len(excluded) == 0 {
		return candidates
	}
	kept := m.files.without(candidates, excluded)
	condition, fits := "", -1
	if len(excluded) > max(longList, 2*len(kept)) && j.whyUnpinned(m.source) == "" {
		condition, fits = pathList("IN", kept, j.room())
	}
	if fits == len(kept) {
		m.pinned = true
	} else {
		slices.SortFunc(excluded, func(a, b *file) int { return cmp.Or(cmp.Compare(b.size, a.size), a.at-b.at) })
		if condition, fits = pathList("NOT IN", excluded, j.room()); fits < len(excluded) {
			j.note("%d files of %s cannot match, but are read since the query has no room for their paths", len(excluded)-fits, m.Name)
			excluded = excluded[:fits]
			kept = m.files.without(candidates, excluded)
		}
	}
	for _, f := range excluded {
		m.report.skip(cmp.Or(probed.reasons[f.at], byBounds), f)
	}
	if len(excluded) > 0 {
		m.conditions = append(m.conditions, condition)
		m.pinned = m.pinned || j.writes
		j.did(Index)
	}
	return kept
}

// pathList returns a condition on the paths of as many files as fit in room, from the first, and their number.
func pathList(operator string, files []*file, room int) (condition string, n int) {
	var paths []string
	for _, f := range files {
		path := sqlquote.String(f.FilePath())
		if room -= quotedLength(path) + len(", "); room < 0 {
			break
		}
		paths = append(paths, path)
	}
	if paths == nil {
		return "false", 0
	}
	return `"$path" ` + operator + " (" + strings.Join(paths, ", ") + ")", len(paths)
}
