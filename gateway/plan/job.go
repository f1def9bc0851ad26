package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// maxTables bounds the catalog look-ups of one query, which are made before its sender is known.
const maxTables = 64

// job is the planning of one query.
type job struct {
	*Planner
	*Plan
	*trinosql.Analysis

	query      Query
	explaining bool
	passes     bool // the whole statement is left alone
	byName     map[trinosql.TableName]*source
	sources    map[lake.Name]*source
	mentions   []*mention
	edits      []trinosql.Edit
	offers     []*offer
	inlined    []trinosql.Inlined
	// replaced holds the scans that a rollup stands in for.
	replaced map[*trinosql.Scan]bool
}

// source is what a name in the query stands for. Table is nil unless it is a table that has opted in.
type source struct {
	*lake.Table
	isTable  bool
	kinds    []Kind
	listing  *lake.Files // set, with files and unlisted, by list
	files    *inventory
	unlisted Amount // the files that no mention can match, by the manifest list
	rollups  []rollup.Definition
	pinned   bool
}

// mention is a place in the query that names a source. It has several scans if it is in a named query.
type mention struct {
	*source
	relation *trinosql.Relation
	name     trinosql.TableName
	scans    []*trinosql.Scan
	// filter holds for the rows that its scans need, apart from those scans that a rollup stands in for.
	filter predicate.Expr
	// fixed says why no subquery can take its place, if that is so.
	fixed string
	// reasons say why each kind of rewrite does nothing for it.
	reasons []string
	// conditions are added to the scan.
	conditions []string
	// replaced says that a rollup stands in for all its scans.
	replaced bool
	// direct holds the files that are read beside a rollup.
	direct []*file
	report Scan
}

func (p *Planner) newJob(q Query, explaining bool) *job {
	return &job{
		Planner: p, query: q, explaining: explaining,
		Plan:   &Plan{SQL: q.SQL, Files: []string{}, Rewrites: []Kind{}, Scans: []Scan{}, Notes: []string{}},
		byName: map[trinosql.TableName]*source{}, sources: map[lake.Name]*source{}, replaced: map[*trinosql.Scan]bool{},
	}
}

func (j *job) note(format string, args ...any) {
	if !j.explaining {
		return
	}
	if text := fmt.Sprintf(format, args...); !slices.Contains(j.Notes, text) {
		j.Notes = append(j.Notes, text)
	}
}

// leave records why a rewrite does nothing for a mention.
func (j *job) leave(m *mention, format string, args ...any) {
	if !j.explaining {
		return
	}
	if text := fmt.Sprintf(format, args...); !slices.Contains(m.reasons, text) {
		m.reasons = append(m.reasons, text)
	}
}

func (j *job) did(kind Kind) {
	if !slices.Contains(j.Rewrites, kind) {
		j.Rewrites = append(j.Rewrites, kind)
	}
}

func (j *job) table(s *trinosql.Scan) *source { return j.byName[s.Table] }

func (s *source) allows(kind Kind) bool { return s != nil && slices.Contains(s.kinds, kind) }

func (j *job) parse() (*trinosql.Statement, error) {
	s, err := trinosql.Parse(j.query.SQL)
	if err != nil || s.Prepared == "" {
		return s, err
	}
	if j.query.Prepared != nil {
		if text, ok := j.query.Prepared(s.Prepared); ok {
			return s.Resolve(text)
		}
	}
	return nil, fmt.Errorf("the session has no prepared statement %q", s.Prepared)
}

// analyse reads the query, loads its tables and finds their mentions.
func (j *job) analyse(ctx context.Context) error {
	s, err := j.parse()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return j.analyseStatement(ctx, s)
}

func (j *job) analyseStatement(ctx context.Context, s *trinosql.Statement) (err error) {
	var loadErr error
	lookup := func(name trinosql.TableName) *iceberg.Schema {
		if _, ok := j.byName[name]; !ok && len(j.byName) < maxTables && loadErr == nil {
			j.byName[name], loadErr = j.load(ctx, name)
		}
		if t := j.byName[name]; t != nil && t.Table != nil {
			return t.Metadata.CurrentSchema()
		}
		return nil
	}
	if why := untouchable(s); why != "" && !j.explaining {
		return errors.New(why)
	}
	if j.Analysis, err = s.Analyze(trinosql.Options{Catalog: j.query.Catalog, Schema: j.query.Schema, Lookup: lookup}); err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	j.original, j.writes = s.Text, s.Kind != "SELECT"
	j.findMentions()
	if why := cmp.Or(untouchable(s), j.readsTarget()); why != "" {
		j.note("the query passes through: %s", why)
		for _, m := range j.mentions {
			m.kinds = nil
			j.leave(m, "%s", why)
		}
		j.passes = true
	}
	j.findOffers()
	return loadErr
}

// untouchable says why no rewrite may be tried, if that is so.
func untouchable(s *trinosql.Statement) string {
	if len(s.Parameters) != len(s.Arguments) {
		return "its parameters have no values"
	}
	return s.Untouchable()
}

// readsTarget refuses a write to a table that it reads: Trino checks the commit for conflicts with what was read.
func (j *job) readsTarget() string {
	target, writes := j.Written()
	if name, ok := j.lake.Resolve(target.Catalog, target.Schema, target.Table); writes && ok && j.sources[name] != nil {
		return "it reads the table that it writes"
	}
	return ""
}

func (j *job) load(ctx context.Context, trino trinosql.TableName) (*source, error) {
	if j.isView(trino) {
		j.note("%s is a view that is not looked into: the gateway has not yet read its query, or that query does not qualify", trino.SQL())
		return nil, nil
	}
	name, ok := j.lake.Resolve(trino.Catalog, trino.Schema, trino.Table)
	if !ok || trino.Schema == "" {
		j.note("%s is in no catalog that Sastrugi knows; a table's full name is catalog.namespace.table, and a view must be in gateway.views", trino.SQL())
		return nil, nil
	}
	if s, ok := j.sources[name]; ok {
		return s, nil
	}
	s := &source{}
	j.sources[name] = s
	if !j.explaining {
		if s.Table, s.isTable = j.optedIn.load(ctx, j.lake, name); s.Table != nil {
			s.kinds = Enabled(s.Table)
		}
		return s, nil
	}
	t, err := j.lake.Load(ctx, name)
	if errors.Is(err, lake.ErrNotFound) {
		j.note("%s is not a table; a view is left alone unless gateway.views lists it", name)
		return s, nil
	} else if err != nil {
		return nil, err
	}
	if s.Table, s.isTable, s.kinds = t, true, Enabled(t); len(s.kinds) == 0 {
		s.kinds = Kinds
		j.note("%s has not opted in, so the gateway does none of this until: sastrugi gateway enable %s", name, name)
	}
	return s, nil
}

func (j *job) findMentions() {
	for _, s := range j.Analysis.Scans {
		if s.Relation.Versioned {
			j.note("%s is read at a version of its own, which is left alone", s.Table.SQL())
			continue
		}
		m, t := j.mentionOf(s), j.table(s)
		if m == nil && t != nil && t.Table != nil {
			m = &mention{source: t, relation: s.Relation, name: s.Table}
			j.mentions = append(j.mentions, m)
		}
		if m != nil {
			m.scans, m.fixed = append(m.scans, s), cmp.Or(m.fixed, s.Fixed)
		}
	}
	for _, m := range j.mentions {
		if m.relation.NameSpan.End == 0 {
			m.fixed = "it is named in a place where no subquery can stand"
		}
		j.gatherFilters(m)
	}
}

// gatherFilters sets a mention's filter from the scans that still read it. With none left, it keeps the last.
func (j *job) gatherFilters(m *mention) {
	var filters []predicate.Expr
	for _, s := range m.scans {
		if !j.replaced[s] {
			filters = append(filters, s.FullFilter)
		}
	}
	if m.replaced = filters == nil; !m.replaced {
		m.filter = predicate.AnyOf(filters...)
	}
}

func (j *job) mentionOf(s *trinosql.Scan) *mention {
	for _, m := range j.mentions {
		if m.relation == s.Relation {
			return m
		}
	}
	return nil
}

// promising reports whether a rewrite may apply, going by the query and the tables' definitions alone.
func (j *job) promising() bool {
	ranks := func(b *trinosql.Block) bool { return j.topN(b) != nil }
	return len(j.offers) > 0 || slices.ContainsFunc(j.mentions, (*mention).isIndexed) || slices.ContainsFunc(j.Blocks, ranks)
}

func (m *mention) isIndexed() bool { return m.fixed == "" && m.hasIndexFor(m.filter) }

func (s *source) hasIndexFor(filter predicate.Expr) bool {
	if !s.allows(Index) || filter.IsAny() {
		return false
	}
	columns := filter.Columns()
	return slices.ContainsFunc(index.Defined(s.Table), func(x index.Index) bool {
		return slices.Contains(columns, x.Column) || x.Expression == "" && slices.Contains(columns, strings.ToLower(x.Column))
	})
}

// whyUnpinned says why not every scan of a source can be held to its current snapshot, if that is so.
// Trino gives a query one snapshot of each table, and pinning only some scans would break that.
func (j *job) whyUnpinned(t *source) string {
	for _, s := range j.Analysis.Scans {
		if other := j.table(s); !s.Relation.Versioned && (other == nil || !other.isTable || other == t && s.Relation.NameSpan.End == 0) {
			return fmt.Sprintf("no snapshot can be pinned, since %s may be a view or is named where it takes no version", s.Table.SQL())
		}
	}
	head := t.Head("")
	if head == nil || head.SchemaID == nil || *head.SchemaID != t.Metadata.CurrentSchema().ID {
		return fmt.Sprintf("%s cannot be pinned to a snapshot until rows are written under its current schema", t.Name)
	}
	return ""
}

// canPin gives the reason to the mention if it cannot be pinned.
func (j *job) canPin(m *mention) bool {
	why := j.whyUnpinned(m.source)
	if why != "" {
		j.leave(m, "%s", why)
	}
	return why == ""
}

func (j *job) list(ctx context.Context, t *source) error {
	if t.files != nil {
		return ctx.Err()
	}
	large := j.CachedFiles
	if j.explaining { // it is asked once, so reading all files would spare nothing later
		large = 0
	}
	part, err := j.files.Part(ctx, t.Table, j.needs(t), large)
	if err != nil {
		return fmt.Errorf("list the files of %s: %w", t.Name, err)
	}
	t.listing, t.unlisted = part.Files, Amount{part.OtherFiles, part.OtherBytes}
	t.files = j.inventories.of(t.Table, t.listing)
	return nil
}

// needs returns a filter that passes every file of a source which the query may read. A rollup must see them all.
func (j *job) needs(t *source) predicate.Filter {
	if len(j.offers) > 0 {
		return predicate.Filter{}
	}
	needs := predicate.Filter{Op: predicate.Or}
	for _, m := range j.mentions {
		if m.source == t {
			needs.Args = append(needs.Args, trinoSees(predicate.Bind(m.filter, t.Metadata.CurrentSchema())))
		}
	}
	return needs
}

// plan tries the rewrites from the one that saves most to the one that saves least.
func (j *job) plan(ctx context.Context) error {
	if err := j.rollUp(ctx); err != nil {
		return err
	}
	for _, b := range j.Blocks {
		if err := j.limit(ctx, b); err != nil {
			return err
		}
	}
	for _, m := range j.mentions {
		if err := j.prune(ctx, m); err != nil {
			return err
		}
	}
	j.finish()
	return nil
}

func (j *job) finish() {
	for _, m := range j.mentions {
		if m.report.Table, m.report.Filter = m.Name, m.filter.String(); m.pinned {
			m.report.Snapshot = m.Head("").SnapshotID
		}
		if m.report.Rollup == "" && m.conditions == nil {
			m.report.Reason = strings.Join(m.reasons, "; ")
		}
		m.report.Skipped = append([]Skipped{}, m.report.Skipped...)
		j.Plan.Scans = append(j.Plan.Scans, m.report)
		if !slices.Contains(j.tables, m.Table) {
			j.tables = append(j.tables, m.Table)
		}
	}
	if len(j.Rewrites) == 0 {
		return
	}
	if j.SQL = j.render(); len(j.Plan.Statement()) > j.MaxLength {
		why := fmt.Sprintf("rewritten, it would be longer than the %d characters that Trino takes", j.MaxLength)
		j.note("the query passes through: %s", why)
		for i := range j.Plan.Scans {
			j.Plan.Scans[i].Rollup, j.Plan.Scans[i].Reason = "", why
		}
		j.SQL, j.Rewrites, j.Rollup = j.query.SQL, []Kind{}, nil
	}
}

// reads records the files that a mention is left with.
func (j *job) reads(m *mention, files []*file) {
	m.report.Total = m.files.total.plus(m.unlisted)
	m.report.Read.add(files...)
	for i := 0; j.explaining && i < len(files); i++ {
		j.Files = append(j.Files, files[i].FilePath())
	}
}
