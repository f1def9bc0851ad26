package bridge

import (
	"context"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// Rewrite returns what the gateway would send to Trino for a statement.
type Rewrite = func(ctx context.Context, sql, catalog, schema string) (string, error)

// RehearsalPlanner gives each rehearsal a planner of its own, which caches nothing for longer and asks for no repair.
func RehearsalPlanner(l *lake.Lake, session duck.Options) func(*index.Prober) Rewrite {
	return func(prober *index.Prober) Rewrite {
		planner := plan.New(l, plan.Options{Prober: prober, Rollups: rollup.NewReader(l, rollup.ReaderOptions{Duck: session}), Duck: session})
		return func(ctx context.Context, sql, catalog, schema string) (string, error) {
			p, err := planner.Explain(ctx, plan.Query{SQL: sql, Catalog: catalog, Schema: schema})
			if err != nil || len(p.Rewrites) == 0 {
				return sql, err
			}
			return p.SQL, nil
		}
	}
}
