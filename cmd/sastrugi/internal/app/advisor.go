package app

import (
	"context"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/cmd/sastrugi/internal/bridge"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/retain"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake/acl"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

type advisorArea struct {
	Advisor *advisor.Advisor
}

func (a *App) wireAdvisor(context.Context) error {
	cfg := a.Config.Advisor
	a.Advisor = advisor.New(advisor.Options{
		Settings: advisor.Settings{
			Interval: cfg.Interval.Std(), MinReduction: cfg.MinReduction, MaxPayback: cfg.MaxPayback.Std(), Cooldown: cfg.Cooldown.Std(),
			MaxLoss: cfg.MaxLoss, Protect: cfg.Protect,
			Rehearsals: advisor.Rehearsals{
				Trino: cfg.Rehearsal.Trino.Reveal(), Namespace: cfg.Rehearsal.Namespace,
				MaxBytes: int64(cfg.Rehearsal.MaxBytes), MaxTime: cfg.Rehearsal.MaxTime.Std(),
			},
			TrinoRelease: cfg.Trino.Release, SmallFile: int64(cfg.Trino.SmallFileThreshold), MergeDistance: int64(cfg.Trino.MaxMergeDistance),
			OrderColumns: cfg.OrderColumns, DynamicFilters: cfg.Trino.DynamicFilters, Gateway: a.Config.Gateway.Trino != "", Autopilot: bridge.Autopilot(cfg.Autopilot, a.Policies),
		},
		Lake: a.Lake, State: a.State, Queue: a.Queue, Log: a.Log, Duck: duck.Options{Memory: int64(cfg.Memory), TempDir: a.Dir("scratch")},
		Rewriter: bridge.Rewriter(a.Optimizer, a.Queue), Providers: a.advice, Compact: a.Optimizer.Compact, Land: a.Capture.Land,
		Planner: bridge.RehearsalPlanner(a.Lake, duck.Options{Memory: int64(a.Config.Index.Memory), TempDir: a.Dir("scratch")}),
		InScope: a.Scopes.Contains, MayRead: acl.New(a.Lake, a.Config.Auth.Readers).MayRead, Retain: retain.In(a.Trash), KnownViews: a.knownViews(),
		Record: func(ctx context.Context, tx *state.Tx, actor, action string, r *recommend.Recommendation) error {
			detail := map[string]string{"recommendation": r.ID, "title": r.Title}
			return a.Audit.RecordTx(ctx, tx, audit.Entry{Actor: actor, Action: "advice." + action, Table: r.Table, Detail: detail})
		},
	})
	a.Queue.Every("advisor", advisor.TickInterval, a.Advisor.Tick)
	api.RegisterAdvisor(a.API, a.Advisor)
	return nil
}

// guardAdvice is the advisor's Guard, for handlers that are registered before the advisor is wired.
func (a *App) guardAdvice(next queue.Handler) queue.Handler {
	return func(ctx context.Context, job *queue.Job) (any, error) { return a.Advisor.Guard(next)(ctx, job) }
}
