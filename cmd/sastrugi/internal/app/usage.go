package app

import (
	"context"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/tables/usage"
)

func (a *App) wireUsage(context.Context) error {
	service := usage.New(usage.Options{
		Lake: a.Lake, State: a.State, Prices: a.Config.Prices, Teams: a.Config.Teams,
		Duck: duck.Options{Memory: int64(a.Config.Advisor.Memory), TempDir: a.Dir("scratch")},
	})
	api.RegisterUsage(a.API, service)
	a.Queue.Every("prepare-usage", usage.PrepareInterval, service.Prepare)
	a.Repeat("recall query shapes", usage.RecallInterval, func(ctx context.Context) {
		if err := service.Recall(ctx); err != nil && ctx.Err() == nil {
			a.Log.Warn("usage pages will be slower, since the shapes' SQL could not be read", "error", err)
		}
	})
	return nil
}
