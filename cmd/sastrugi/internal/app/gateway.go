package app

import (
	"context"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/cmd/sastrugi/internal/bridge"
	"github.com/sastrugi/sastrugi/gateway"
	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
)

func (a *App) wireGateway(context.Context) error {
	cfg := a.Config.Gateway
	planner := plan.New(a.Lake, plan.Options{
		Prober: a.Prober, Rollups: a.RollupReader, Views: cfg.Views, KnownViews: a.knownViews(),
		Timeout: cfg.Timeout.Std(), MaxLength: cfg.MaxQueryLength, CachedFiles: cfg.CachedFiles,
		Duck: duck.Options{Memory: int64(a.Config.Index.Memory), TempDir: a.Dir("scratch")},
	})
	api.RegisterGateway(a.API, planner, a.Lake)
	if cfg.Trino == "" {
		return nil
	}
	trino, transport, err := bridge.Coordinator(cfg, a.Config.TLS)
	if err != nil {
		return err
	}
	a.Listen("gateway", cfg.Listen, gateway.New(planner, gateway.Options{
		Trino: trino, Transport: transport, ForwardHeaders: cfg.ForwardHeaders, Log: a.Log,
	}))
	return nil
}

func (a *App) knownViews() *knownviews.Store { return knownviews.New(a.State, a.Config.Gateway.Views) }
