package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

// RollupChange is the reply to a request that creates, refreshes or drops a rollup.
type RollupChange struct {
	Rollup rollup.Definition `json:"rollup,omitzero"`
	Job    *queue.Job        `json:"job,omitempty" doc:"Refreshes it, and creates its view."`
	Note   string            `json:"note,omitempty"`
}

type rollupCreateInput struct {
	Table lake.Name `path:"table"`
	Preview
	Body rollup.Spec
}

type rollupInput struct {
	Table lake.Name `path:"table"`
	Name  string    `path:"name"`
	Preview
}

type rollupRoutes struct {
	server  *Server
	service *rollup.Service
	lake    *lake.Lake
}

// RegisterRollups adds the routes of rollups.
func RegisterRollups(s *Server, svc *rollup.Service, reader *rollup.Reader) {
	r := rollupRoutes{s, svc, svc.Refresher.Lake}
	s.MapError(rollup.ErrInvalid, http.StatusBadRequest)
	Get(s, "/tables/{table}/rollups", auth.Viewer, "List a table's rollups", func(ctx context.Context, in *indexTableInput) ([]rollup.Status, error) {
		fact, err := r.lake.Load(ctx, in.Table)
		if err != nil {
			return nil, err
		}
		return reader.Status(ctx, fact)
	})
	Post(s, "/tables/{table}/rollups", auth.Admin, "Create a rollup and fill it", r.create)
	Post(s, "/tables/{table}/rollups/{name}/refresh", auth.Admin, "Refresh a rollup, and create its view", r.refresh)
	Get(s, "/tables/{table}/rollups/{name}/view", auth.Viewer, "Say whether a rollup's view exists, and give its SQL", r.view)
	Delete(s, "/tables/{table}/rollups/{name}", auth.Admin, "Drop a rollup, its table and its view", r.drop)
}

func (r rollupRoutes) create(ctx context.Context, in *rollupCreateInput) (out RollupChange, err error) {
	fact, err := r.lake.Load(ctx, in.Table)
	if err != nil {
		return out, err
	}
	if out.Rollup, err = rollup.Define(ctx, r.lake, fact, in.Body); err != nil || in.DryRun {
		return out, err
	}
	if err := r.service.Create(ctx, fact, out.Rollup); err != nil {
		return out, err
	}
	r.server.audit(ctx, "create-rollup", in.Table.String(), in.Body.Name+" in "+out.Rollup.Table.String())
	out.Job, err = enqueueAsked(ctx, r.service.Queue, rollup.Job(in.Table, in.Body.Name))
	return out, err
}

func (r rollupRoutes) refresh(ctx context.Context, in *rollupInput) (out RollupChange, err error) {
	fact, err := r.lake.Load(ctx, in.Table)
	if err != nil {
		return out, err
	}
	if out.Rollup, err = rollup.Find(fact, in.Name); err != nil || in.DryRun {
		return out, err
	}
	out.Job, err = enqueueAsked(ctx, r.service.Queue, rollup.Job(in.Table, in.Name))
	return out, err
}

func (r rollupRoutes) drop(ctx context.Context, in *rollupInput) (out RollupChange, err error) {
	fact, err := r.lake.Load(ctx, in.Table)
	if err != nil {
		return out, err
	}
	if out.Rollup, err = rollup.Find(fact, in.Name); errors.Is(err, lake.ErrNotFound) {
		return out, err
	} else if in.DryRun {
		return out, nil
	}
	if out.Note, err = r.service.Drop(ctx, fact, in.Name); err == nil {
		r.server.audit(ctx, "drop-rollup", in.Table.String(), in.Name)
	}
	return out, err
}
