package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

const maxDefinitions = 10_000

// definition is a view's query as one caller was shown it. It is empty if the view cannot be put in place for them.
type definition struct {
	query string
	until time.Time
}

// table is the result of one of the gateway's own statements.
type table struct {
	Columns []struct{ Name, Type string }
	Data    []any
}

func viewKey(h http.Header, view trinosql.TableName) permitKey {
	return keyOf(h, plan.Check{Shape: view.SQL()})
}

// viewQuery returns the query of a view, if the caller may read both and they give the same columns. It may be out of
// date, which viewsHold finds out.
func (g *Gateway) viewQuery(ctx context.Context, q *watch, view trinosql.TableName) (string, bool) {
	key := viewKey(q.request.Header, view)
	d, known := g.definitions.Get(key)
	if !known || time.Now().After(d.until) {
		d = definition{until: time.Now().Add(refusalLifetime)}
		query, err := g.readView(ctx, q.request, view)
		if err == nil {
			err = g.compareColumns(ctx, q.request, view, query)
		}
		if err == nil {
			d = definition{query, time.Now().Add(permitLifetime)}
			g.rememberView(ctx, view, query)
		} else if ctx.Err() != nil {
			return "", false
		} else {
			g.Log.Debug("a view is left alone for one caller", "view", view.SQL(), "cause", err)
		}
		g.definitions.Add(key, d)
	}
	if earlier, seen := q.views[view]; d.query == "" || seen && earlier != d.query {
		return "", false
	}
	q.views[view] = d.query
	return d.query, true
}

func (g *Gateway) rememberView(ctx context.Context, view trinosql.TableName, query string) {
	ctx, cancel := context.WithTimeout(ctx, g.planner.Timeout)
	defer cancel()
	if err := g.planner.KnownViews.Remember(ctx, view, query); err != nil {
		g.Log.Warn("cannot record a view's query for the advisor and explain", "view", view.SQL(), "error", err)
	}
}

func (g *Gateway) readView(ctx context.Context, as *http.Request, view trinosql.TableName) (string, error) {
	rows, err := g.ask(ctx, as, fmt.Sprintf("SELECT view_definition FROM %s.information_schema.views WHERE table_schema = %s AND table_name = %s",
		sqlquote.Ident(view.Catalog), sqlquote.String(view.Schema), sqlquote.String(view.Table)))
	if err != nil {
		return "", err
	}
	if len(rows.Data) == 1 {
		if row, _ := rows.Data[0].([]any); len(row) == 1 {
			query, _ := row[0].(string)
			return query, nil
		}
	}
	return "", errors.New("the caller sees no such view")
}

// compareColumns returns an error unless a view's columns are its query's. A catalog may store other names and types
// for them, to which Trino then converts.
func (g *Gateway) compareColumns(ctx context.Context, as *http.Request, view trinosql.TableName, query string) error {
	if !trinosql.IsSelfContained(query) {
		return errors.New("its query depends on a session, or cannot be read")
	}
	both, err := g.ask(ctx, as, fmt.Sprintf("SELECT * FROM %s AS stored, (%s\n) AS inlined LIMIT 0", view.SQL(), query))
	if err != nil {
		return err
	}
	if n := len(both.Columns) / 2; n == 0 || !slices.Equal(both.Columns[:n], both.Columns[n:]) {
		return errors.New("its columns have other names or types than its query gives")
	}
	return nil
}

// viewsHold returns an error unless each view that the query was planned with still has that definition.
func (g *Gateway) viewsHold(ctx context.Context, q *watch) error {
	if q.viewsHeld.Load() {
		return nil
	}
	for view, planned := range q.views {
		if query, err := g.readView(ctx, q.request, view); err != nil || query != planned {
			g.definitions.Remove(viewKey(q.request.Header, view))
			return errors.Join(fmt.Errorf("the view %s may have been defined anew", view.SQL()), err)
		}
	}
	q.viewsHeld.Store(true)
	return nil
}

// add takes in the columns and rows of a reply.
func (t *table) add(body []byte) error {
	var more table
	if err := json.Unmarshal(body, &more); err != nil {
		return err
	}
	if more.Columns != nil {
		t.Columns = more.Columns
	}
	t.Data = append(t.Data, more.Data...)
	return nil
}
