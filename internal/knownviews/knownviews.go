// Package knownviews keeps the query of each view that has opted in, as a gateway last read it from Trino.
//
// Only the gateway can ask Trino, with a caller's credentials. What it learns lets the query log, the advisor and
// explain look into the same views. A definition here may be out of date, so no answer may depend on it.
package knownviews

import (
	"context"
	"slices"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

const keyPrefix = "gateway/view/"

// Store holds the definitions in the state database. A nil Store knows no view.
type Store struct {
	db     *state.DB
	listed []trinosql.TableName
}

// New returns a Store for the views with these full names. It does no I/O.
func New(db *state.DB, views []string) *Store {
	return &Store{db: db, listed: trinosql.ParseTableNames(views)}
}

// Remember records a view's query.
func (s *Store) Remember(ctx context.Context, view trinosql.TableName, query string) error {
	if known, _ := s.Query(ctx, view); s == nil || known == query {
		return nil
	}
	return s.db.Put(ctx, keyPrefix+view.SQL(), query)
}

// Query returns a view's query, if the view is listed and its query can be had.
func (s *Store) Query(ctx context.Context, view trinosql.TableName) (query string, ok bool) {
	if s == nil || !slices.Contains(s.listed, view) {
		return "", false
	}
	found, err := s.db.Get(ctx, keyPrefix+view.SQL(), &query)
	return query, found && err == nil
}

// Analyze analyses a statement with the known views' queries in their places.
func (s *Store) Analyze(ctx context.Context, statement *trinosql.Statement, o trinosql.Options) (*trinosql.Analysis, error) {
	a, err := statement.Analyze(o)
	if err != nil || s == nil || s.listed == nil {
		return a, err
	}
	var views []trinosql.Inlined
	for range trinosql.MaxViewDepth {
		text, more := a.InlineViews(views, func(view trinosql.TableName) (string, bool) { return s.Query(ctx, view) })
		if len(more) == len(views) {
			break
		}
		deeper, err := analyzeAs(statement, text, o)
		if err != nil { // it has grown past some limit, so the views are taken for tables
			break
		}
		a, views = deeper, more
	}
	return a, nil
}

func analyzeAs(statement *trinosql.Statement, text string, o trinosql.Options) (*trinosql.Analysis, error) {
	resolved, err := statement.Resolve(text)
	if err != nil {
		return nil, err
	}
	return resolved.Analyze(o)
}
