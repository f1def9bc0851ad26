package app

import (
	"context"
	"time"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/capture"
)

const queryLogUpkeepInterval = 10 * time.Minute

type captureArea struct {
	Capture *capture.Service
}

func (a *App) wireCapture(context.Context) error {
	cfg := a.Config.Capture
	opts := capture.Options{
		MaxEventBytes: int64(cfg.MaxEventSize), MaxSpoolBytes: int64(cfg.MaxSpoolSize), Retention: cfg.Retention.Std(),
		HideLiterals: cfg.HideLiterals, KnownViews: a.knownViews(), TempDir: a.Dir("scratch"), Log: a.Log,
	}
	if a.Config.OwnTables == "" {
		opts.PrivateCatalog = privateCatalog
	}
	a.Capture = capture.New(a.Lake, a.State, opts)
	api.RegisterCapture(a.API, a.Capture)
	a.Go("capture", a.Capture.Run)
	a.Queue.Every("land-events", cfg.LandInterval.Std(), func(ctx context.Context) error {
		_, err := a.Capture.Land(ctx)
		return err
	})
	a.Queue.Every("maintain-query-log", queryLogUpkeepInterval, func(ctx context.Context) error {
		return a.Capture.Maintain(ctx, time.Now())
	})
	return nil
}
