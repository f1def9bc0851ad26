// Package plan decides how a query can read less, and writes the SQL that does.
//
// A plan changes no answer. It does so in one of two ways. Leaving out files that cannot match is right for any
// snapshot, since a file never changes. Everything else is right for one snapshot only, so the query is pinned to
// the snapshot that was current when it arrived. Whatever is not fully understood is left as it is.
package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/tables/listing"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// Options configure a Planner. A zero limit takes its default.
type Options struct {
	Prober  *index.Prober
	Rollups *rollup.Reader
	// Aliases gives catalogs' names in Trino, in place of the aliases that the lake has for them.
	Aliases map[string]string
	// Duck is for reading the query log.
	Duck duck.Options
	// Views holds the full names in Trino of the views that have opted in.
	Views []string
	// KnownViews is where Explain finds their queries. It may be nil.
	KnownViews *knownviews.Store
	// Timeout bounds the loading of tables, and again the reading of manifests, indexes and rollups. 2 s by default.
	Timeout time.Duration
	// MaxLength is Trino's query.max-length. A million by default.
	MaxLength int
	// CachedFiles bounds the manifest entries kept in memory. 200,000 by default.
	CachedFiles int
}

// Planner plans queries. It is safe for concurrent use.
type Planner struct {
	Options
	lake    *lake.Lake
	optedIn *optIns
	views   []trinosql.TableName
	files   *listing.Heads

	inventories inventories
}

// New returns a Planner for the tables of l.
func New(l *lake.Lake, o Options) *Planner {
	if o.Timeout == 0 {
		o.Timeout = 2 * time.Second
	}
	if o.MaxLength == 0 {
		o.MaxLength = 1_000_000
	}
	if o.CachedFiles == 0 {
		o.CachedFiles = 200_000
	}
	views := trinosql.ParseTableNames(o.Views) // the configuration refuses a name that cannot be read
	return &Planner{Options: o, lake: l, views: views, optedIn: newOptIns(), files: listing.NewHeads(o.CachedFiles)}
}

// Query is a statement and its session.
type Query struct {
	SQL             string
	Catalog, Schema string
	// TimeZone is the session's, if it is known. It serves estimates only: no answer depends on it.
	TimeZone string
	// Prepared returns the text of the session's prepared statement of that name. It may be nil.
	Prepared func(name string) (string, bool)
	// View returns the query of a view that has opted in, if the caller may run that too. It may be nil.
	// Whoever gives it must make sure, before passing on the first row or sending a write, that the view still has
	// that query.
	View func(catalog, schema, name string) (string, bool)
}

// Check is a statement that reads nothing, and that Trino accepts only if it would accept the query.
type Check struct {
	SQL string
	// Shape is equal for queries that need the same grants and have filters of the same form.
	Shape string
}

// Plan is what a query becomes.
type Plan struct {
	Files    []string `json:"files" private:"false" doc:"The data files that would be read, apart from the rollup's own"`
	Rollup   *string  `json:"rollup" private:"false" doc:"The name of the rollup that would be used"`
	SQL      string   `json:"sql" private:"true" doc:"What would be sent to Trino"`
	Rewrites []Kind   `json:"rewrites" doc:"Empty if the query would pass through"`
	Scans    []Scan   `json:"scans"`
	Notes    []string `json:"notes" doc:"Why no more is done"`

	original string // what the query log should show
	tables   []*lake.Table
	writes   bool
}

// Scan is what a plan does to one mention of a table.
type Scan struct {
	Table    lake.Name `json:"table"`
	Filter   string    `json:"filter" private:"true" doc:"What the query needs of its rows"`
	Rollup   string    `json:"rollup,omitempty" private:"false"`
	Reason   string    `json:"reason,omitempty" private:"true" doc:"Why the scan is left alone, if it is"`
	Snapshot int64     `json:"snapshot,omitempty,string" doc:"Set if the query is pinned to it"`
	Total    Amount    `json:"total"`
	Read     Amount    `json:"read"`
	Skipped  []Skipped `json:"skipped"`
}

// Amount is a number of data files and their size.
type Amount struct {
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
}

// Skipped counts the files that are not read for one reason.
type Skipped struct {
	Amount
	Reason string `json:"reason"`
}

func (a *Amount) add(files ...*file) {
	for _, f := range files {
		a.Files, a.Bytes = a.Files+1, a.Bytes+f.size
	}
}

func (a *Amount) plus(b Amount) Amount { return Amount{a.Files + b.Files, a.Bytes + b.Bytes} }

func (s *Scan) skip(reason string, files ...*file) {
	var amount Amount
	amount.add(files...)
	s.skipAmount(reason, amount)
}

func (s *Scan) skipAmount(reason string, amount Amount) {
	if amount.Files == 0 {
		return
	}
	i := slices.IndexFunc(s.Skipped, func(s Skipped) bool { return s.Reason == reason })
	if i < 0 {
		i, s.Skipped = len(s.Skipped), append(s.Skipped, Skipped{Reason: reason})
	}
	s.Skipped[i].Amount = s.Skipped[i].plus(amount)
}

// Statement returns the text to send: SQL, with the original in a comment for the query log.
func (p *Plan) Statement() string { return trinosql.WithOriginal(p.SQL, p.original) }

// Writes reports whether the statement writes a table. Such a statement must not run twice, so it is always pinned,
// and needs no Holds.
func (p *Plan) Writes() bool { return p.writes }

// Holds returns an error if a name in the query may have come to mean another column or table since it was planned.
// Trino resolves names only when a query leaves its queue.
func (p *Plan) Holds(ctx context.Context) error {
	for _, t := range p.tables {
		now, err := t.Refresh(ctx)
		if err != nil {
			return err
		}
		if now.Metadata.CurrentSchema().ID != t.Metadata.CurrentSchema().ID {
			return fmt.Errorf("the schema of %s changed while the query waited", t.Name)
		}
	}
	return nil
}

// Rewrite plans a query for the tables that have opted in. It returns nil if the query should pass as it is.
//
// A plan reveals something of a table's contents, and so does the fact that there is one. So before it looks at any,
// Rewrite calls permit, which must run the check with the caller's credentials.
func (p *Planner) Rewrite(ctx context.Context, q Query, permit func(Check) bool) *Plan {
	j := p.newJob(q, false)
	loading, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	if err := j.analyse(loading); err != nil {
		return nil
	}
	if inlined := j.inlineViews(ctx); inlined != nil && inlined.promising() && permit(j.check()) {
		if plan := inlined.rewrite(ctx, permit); plan != nil {
			return plan
		}
	}
	return j.rewrite(ctx, permit)
}

func (j *job) rewrite(ctx context.Context, permit func(Check) bool) *Plan {
	if !j.promising() || !permit(j.check()) {
		return nil
	}
	reading, cancel := context.WithTimeout(ctx, j.Timeout)
	defer cancel()
	if err := j.plan(reading); err != nil || len(j.Rewrites) == 0 {
		return nil
	}
	return j.Plan
}

// ErrUnreadable is wrapped by the errors of Explain that lie in the query's text.
var ErrUnreadable = errors.New("the gateway would pass this query through, since it cannot read it")

// Explain plans a query as if every table had opted in, without a time limit, and notes those that have not.
func (p *Planner) Explain(ctx context.Context, q Query) (*Plan, error) {
	if q.View == nil {
		q.View = func(catalog, schema, name string) (string, bool) {
			return p.KnownViews.Query(ctx, trinosql.TableName{Catalog: catalog, Schema: schema, Table: name})
		}
	}
	j := p.newJob(q, true)
	if err := j.analyse(ctx); err != nil {
		return nil, err
	}
	if err := j.plan(ctx); err != nil {
		return nil, err
	}
	if inlined := j.inlineViews(ctx); inlined != nil {
		if err := inlined.plan(ctx); err != nil {
			return nil, err
		}
		if len(inlined.Rewrites) > 0 || len(j.Rewrites) == 0 {
			j = inlined
			j.note("views are taken as the gateway last read them, and the caller as one who may run their queries")
		}
	}
	slices.Sort(j.Files)
	j.Files = slices.Compact(j.Files)
	return j.Plan, nil
}

// check asks for a full plan only where Trino may insist on a partition filter, which a rewrite would satisfy.
func (j *job) check() Check {
	explain, shape := "EXPLAIN (TYPE VALIDATE) ", []string{trinosql.Fingerprint(j.Text)}
	for _, s := range j.Analysis.Scans {
		shape = append(shape, fmt.Sprintf("%q %q %q", s.Table, s.Columns, s.Filter.Hide()))
		if t := j.table(s); t != nil && t.Table != nil && !t.Metadata.PartitionSpec().IsUnpartitioned() {
			explain = "EXPLAIN "
		}
	}
	return Check{SQL: explain + j.withArguments(j.Query.Span), Shape: strings.Join(shape, "\n")}
}
