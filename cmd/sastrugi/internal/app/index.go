package app

import (
	"cmp"
	"context"

	"github.com/sastrugi/sastrugi/advisor/derived"
	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/cmd/sastrugi/internal/bridge"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/retain"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/rollup"
)

type indexArea struct {
	Indexes      *index.Service
	Prober       *index.Prober
	Rollups      *rollup.Service
	RollupReader *rollup.Reader

	advice []recommend.Provider
}

func (a *App) wireIndex(context.Context) error {
	session := duck.Options{Memory: int64(a.Config.Index.Memory), TempDir: a.Dir("scratch")}
	a.wireIndexes(session)
	a.wireRollups(session)
	a.advice = derived.ProvidersWithViews(a.knownViews(), a.Indexes, a.Rollups, a.RollupReader, a.Config.Index.StorageBudget)
	bridge.ClaimForDerivedData(retain.In(a.Trash), a.Indexes, a.RollupReader)
	return nil
}

func (a *App) wireIndexes(session duck.Options) {
	cfg := a.Config.Index
	files := bridge.NewIndexFiles(a.Lake, a.Trash, cfg.Catalog, cmp.Or(cfg.Location, a.Dir("indexes")))
	home := files.Home
	a.Prober = index.NewProber(home, index.ProberOptions{CacheBytes: int64(cfg.Cache), Repair: func(name lake.Name, depth index.Depth) {
		go bridge.AskRepair(a.Log, name, func(ctx context.Context) error { return a.Indexes.Schedule(ctx, name, depth) })
	}})
	a.Indexes = &index.Service{
		Lake: a.Lake, Queue: a.Queue, Synced: a.Prober.Retry,
		Builder: index.Builder{Home: home, Duck: session, Discard: files.Discard},
	}
	a.Queue.Handle(index.JobKind, a.Indexes.Handle, queue.Concurrency(2))
	a.Monitor.Subscribe("index", bridge.ToIndexes(a.Indexes, files))
	api.RegisterIndexes(a.API, a.Indexes)
}

func (a *App) wireRollups(session duck.Options) {
	cfg := a.Config.Index
	views := rollup.Views{URL: cfg.Trino.Reveal()}
	a.Rollups = &rollup.Service{
		Refresher: rollup.Refresher{Lake: a.Lake, Duck: session}, Views: views, State: a.State, Queue: a.Queue, Delay: cfg.RefreshDelay.Std(),
		DropTable: func(ctx context.Context, t *lake.Table) error {
			_, err := a.Trash.Drop(ctx, t, auth.Actor(ctx), false)
			return err
		},
	}
	a.RollupReader = rollup.NewReader(a.Lake, rollup.ReaderOptions{Duck: session, Repair: func(name lake.Name) {
		go bridge.AskRepair(a.Log, name, func(ctx context.Context) error { return a.Rollups.Schedule(ctx, name) })
	}})
	a.Queue.Handle(rollup.JobKind, a.Rollups.Handle, queue.Concurrency(2))
	a.Monitor.Subscribe("rollup", bridge.ToRollups(a.Rollups))
	api.RegisterRollups(a.API, a.Rollups, a.RollupReader)
}
