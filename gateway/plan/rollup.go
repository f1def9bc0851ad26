package plan

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/catalogname"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/regroup"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// offer is a rollup whose definition answers an aggregation.
type offer struct {
	// uses holds the aggregation once for each use of the named query that it lies in.
	uses       []*trinosql.Aggregation
	star       *regroup.Star
	fact       *mention
	definition rollup.Definition
	answer     *regroup.Answer
}

// substitution is an offer whose rollup is fit to be read.
type substitution struct {
	*offer
	rollup *rollup.Rollup
	from   []string // around the subqueries
	direct []*file  // of the fact table: those not covered, and those of the edges
	cost   int64
}

// findOffers matches each aggregation with the definitions of rollups. It looks at no table's contents.
func (j *job) findOffers() {
	hasRollups := func(m *mention) bool { return m.allows(Rollup) && len(m.definitions()) > 0 }
	if j.passes || !j.explaining && !slices.ContainsFunc(j.mentions, hasRollups) {
		return
	}
	all := j.Aggregations()
	uses := map[*trinosql.Query][]*trinosql.Aggregation{}
	for _, a := range all {
		uses[a.Query] = append(uses[a.Query], a)
	}
	for _, a := range all {
		if uses[a.Query][0] != a {
			continue
		}
		for fact := range a.Scans {
			j.offerFor(uses[a.Query], fact)
		}
	}
	for _, m := range j.mentions {
		isGrouped := func(a *trinosql.Aggregation) bool { return slices.Contains(a.Scans, m.scans[0]) }
		if hasRollups(m) && !slices.ContainsFunc(all, isGrouped) {
			j.leave(m, "no rollup is used, since its rows reach no aggregate through joins, filters and projections alone")
		}
	}
}

// definitions leaves out a rollup that cannot be read.
func (s *source) definitions() []rollup.Definition {
	if s.rollups == nil {
		s.rollups, _ = rollup.Defined(s.Table)
	}
	return s.rollups
}

func (j *job) offerFor(uses []*trinosql.Aggregation, fact int) {
	a := uses[0]
	m := j.mentionOf(a.Scans[fact])
	if m == nil {
		return
	} else if len(m.definitions()) == 0 {
		j.leave(m, "it has no rollup")
		return
	}
	var tables []*lake.Table
	for _, scan := range a.Scans {
		other := j.mentionOf(scan)
		if other == nil || !other.allows(Rollup) { // a row filter on any would be lost
			j.leave(m, "no rollup is used, since %s has not opted in to them", scan.Table.SQL())
			return
		} else if why := j.whyUnpinned(other.source); why != "" {
			j.leave(m, "no rollup is used: %s", why)
			return
		}
		tables = append(tables, other.Table)
	}
	star, err := regroup.NewStar(a, fact, func(s *trinosql.Scan) string { return j.table(s).Name.String() })
	if err != nil {
		j.leave(m, "no rollup can answer the aggregation: %v", err)
		return
	}
	for _, d := range m.definitions() {
		o := &offer{uses: uses, star: star, fact: m, definition: d}
		contents, err := d.Contents(m.Table, tables...)
		if err == nil {
			o.answer, err = star.Answer(contents)
		}
		if err != nil {
			j.leave(m, "rollup %s is not used: %v", d.Name, err)
		} else {
			j.offers = append(j.offers, o)
		}
	}
}

// rollUp answers each aggregation from the rollup that reads least, unless the table itself reads less still.
func (j *job) rollUp(ctx context.Context) error {
	for rest := j.offers; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].uses[0] == rest[0].uses[0] {
			n++
		}
		best, err := j.cheapest(ctx, rest[:n])
		if err == nil && best != nil {
			err = j.adopt(ctx, best)
		}
		if err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

func (j *job) cheapest(ctx context.Context, offers []*offer) (best *substitution, err error) {
	var table *estimate
	for _, o := range offers {
		if table == nil || table.star != o.star {
			if table, err = j.estimate(ctx, o.fact, o.star); err != nil {
				return nil, err
			}
		}
		if s, err := j.substitute(ctx, o, table); err != nil {
			j.leave(o.fact, "rollup %s is not used: %v", o.definition.Name, err)
		} else if best == nil || s.cost < best.cost {
			best = s
		}
	}
	return best, ctx.Err()
}

func (j *job) substitute(ctx context.Context, o *offer, table *estimate) (*substitution, error) {
	r := j.Rollups.OpenOne(ctx, o.fact.Table, o.fact.listing, o.definition)
	if r == nil {
		return nil, errors.New("it is not fresh and whole enough")
	}
	for i, dimension := range r.Dimensions {
		if !sameVersion(j.table(o.star.Scans[o.answer.Sources[i+1]]).Table, dimension) {
			return nil, errors.New("a dimension has just changed")
		}
	}
	if err := regroup.CheckZones(o.answer, o.fact.files.statsIn(table.files)); err != nil {
		return nil, err
	}
	r = r.WithMeasures(o.answer.Measures)
	s := &substitution{offer: o, rollup: r}
	s.direct = j.directFiles(s, table)
	if s.cost = r.Bytes + table.bytes(s.direct); !table.exceeds(s.cost - min(r.Bytes, smallRollup)) {
		return nil, errors.New("it would read no less than the table does")
	}
	var direct string
	if len(o.answer.Edges) > 0 {
		var ok bool
		if direct, ok = r.Direct(j.trinoName); !ok {
			return nil, errors.New("the table's snapshot lacks one of its columns")
		}
	}
	q := o.uses[0].Query
	s.from = o.answer.From(r.Relation(j.trinoName), direct, j.withArguments(trinosql.Span{Start: q.Select.Start, End: q.End}))
	if quotedLength(strings.Join(s.from, "")) > j.room() {
		return nil, errors.New("too many files have changed since it was refreshed to list them in the query")
	}
	return s, nil
}

// directFiles returns the files of the fact table that are likely to be read beside a rollup.
func (j *job) directFiles(s *substitution, table *estimate) []*file {
	files := s.fact.files
	direct, _ := files.matching(files.find(s.rollup.Uncovered), table.filter)
	if len(s.answer.Edges) == 0 {
		return direct
	}
	zone, _ := regroup.SessionZone(j.query.TimeZone)
	cut, _ := files.matching(table.files, predicate.Bind(s.answer.GuessEdges(time.Now(), zone), s.fact.Metadata.CurrentSchema()))
	return append(direct, files.without(cut, direct)...)
}

func sameVersion(a, b *lake.Table) bool {
	return a.Name == b.Name && b.Head("") != nil && a.Head("").SnapshotID == b.Head("").SnapshotID &&
		a.Metadata.CurrentSchema().ID == b.Metadata.CurrentSchema().ID
}

// trinoName prefers the name by which the query knows a catalog.
func (j *job) trinoName(name lake.Name) string {
	trino := trinosql.TableName{Catalog: name.Catalog, Schema: name.Namespace, Table: name.Table}
	if i := slices.IndexFunc(j.mentions, func(m *mention) bool { return m.Name.Catalog == name.Catalog }); i >= 0 {
		trino.Catalog = j.mentions[i].name.Catalog
	} else if alias, ok := catalogname.InTrino(j.lake, j.Aliases)[name.Catalog]; ok {
		trino.Catalog = alias
	}
	return trino.SQL()
}

func (j *job) adopt(ctx context.Context, s *substitution) error {
	j.edits = append(j.edits, s.edits()...)
	j.did(Rollup)
	if j.Rollup == nil {
		j.Rollup = &s.rollup.Name
	}
	for _, a := range s.uses {
		for _, scan := range a.Scans {
			j.replaced[scan] = true
		}
	}
	for _, scan := range s.star.Scans {
		m := j.mentionOf(scan)
		j.gatherFilters(m)
		m.pinned, m.report.Rollup = true, s.rollup.Name
		if !j.explaining {
			continue
		}
		if err := j.list(ctx, m.source); err != nil {
			return err
		}
		if m == s.fact {
			m.direct = append(m.direct, m.files.without(s.direct, m.direct)...)
		} else if len(s.direct) > 0 { // a dimension is joined to whatever is read directly
			m.direct = m.files.all
		}
	}
	return nil
}

// edits puts the rollup in the place of the aggregation's rows, keys and aggregates.
func (s *substitution) edits() []trinosql.Edit {
	a := s.uses[0]
	var edits []trinosql.Edit
	rest := a.Query.Select.From.Span
	for i, subquery := range a.Subqueries { // they stay, and may have rewrites of their own
		edits = append(edits, edit(trinosql.Span{Start: rest.Start, End: subquery.Start}, s.from[i]))
		rest.Start = subquery.End
	}
	edits = append(edits, edit(rest, s.from[len(a.Subqueries)]))
	if where := a.Query.Select.Where; where != nil {
		edits = append(edits, edit(where.Span, "true"))
	}
	for _, use := range a.Uses {
		from := s.answer.Keys
		if use.IsCall {
			from = s.answer.Calls
		}
		e := edit(use.Span, from[use.Index])
		if use.Name != "" {
			e.Text += " AS " + use.Name
		} else if use.Computed {
			e.Text = "coalesce(" + e.Text + ", NULL)" // a bare column would give its name to the output
		}
		edits = append(edits, e)
	}
	return edits
}
