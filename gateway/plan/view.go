package plan

import (
	"context"
	"slices"

	"github.com/sastrugi/sastrugi/internal/trinosql"
)

func (p *Planner) isView(name trinosql.TableName) bool {
	return slices.Contains(p.views, name)
}

// inlineViews returns a job for the statement with the queries of the views that have opted in in their places, or nil.
func (j *job) inlineViews(ctx context.Context) *job {
	if j.query.View == nil || j.passes {
		return nil
	}
	current := j
	for range trinosql.MaxViewDepth {
		text, views := current.InlineViews(current.inlined, j.viewQuery)
		if len(views) == len(current.inlined) {
			break
		}
		statement, err := j.Resolve(text)
		if err != nil {
			return nil
		}
		next := j.newJob(j.query, j.explaining)
		next.inlined = views
		loading, cancel := j.limited(ctx)
		err = next.analyseStatement(loading, statement)
		cancel()
		if err != nil {
			return nil
		}
		next.original, current = j.original, next
	}
	if current == j || !current.viewsAreSafe() {
		return nil
	}
	return current
}

// limited bounds a wait for the lake, unless the job only explains.
func (j *job) limited(ctx context.Context) (context.Context, context.CancelFunc) {
	if j.explaining {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, j.Timeout)
}

func (j *job) viewQuery(name trinosql.TableName) (string, bool) {
	if !j.isView(name) {
		return "", false
	}
	return j.query.View(name.Catalog, name.Schema, name.Table)
}

// viewsAreSafe reports whether all that the views read has opted in, and so has no row filter or mask. A view runs
// with its definer's rights, and in its place the query would run under the caller's filters and masks instead.
func (j *job) viewsAreSafe() bool {
	for _, s := range j.Analysis.Scans {
		inView := func(v trinosql.Inlined) bool { return v.Start <= s.Relation.Start && s.Relation.End <= v.End }
		if t := j.table(s); slices.ContainsFunc(j.inlined, inView) && (t == nil || len(t.kinds) == 0) {
			return false
		}
	}
	return true
}

// viewGuards make Trino analyse each view too, and so check the caller's grants on it every time.
func (j *job) viewGuards() (edits []trinosql.Edit) {
	for _, v := range j.inlined {
		edits = append(edits,
			edit(trinosql.Span{Start: v.Start, End: v.Start}, "SELECT * FROM ("),
			edit(trinosql.Span{Start: v.End, End: v.End}, ") WHERE true OR EXISTS (SELECT * FROM "+v.Name.SQL()+")"))
	}
	return edits
}
