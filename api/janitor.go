package api

import (
	"context"
	"net/http"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/janitor"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// CleanReply holds the report of a dry run, or else the job whose result will be the report.
type CleanReply struct {
	Report *janitor.Report `json:"report,omitempty"`
	Job    *queue.Job      `json:"job,omitempty"`
}

// SweepRequest narrows a sweep of the trash.
type SweepRequest struct {
	Table lake.Name       `json:"table,omitzero" doc:"Only this table's files."`
	Grace *units.Duration `json:"grace,omitempty" doc:"Erase what has been in the trash this long, instead of the configured time."`
}

type janitorTable struct {
	Table lake.Name `path:"table"`
}

type cleanInput struct {
	Preview
	Table lake.Name `path:"table"`
	Body  janitor.Request
}

type restoreInput struct {
	Preview
	Table lake.Name `path:"table"`
	Body  janitor.RestoreRequest
}

type dropInput struct {
	Preview
	Table lake.Name `path:"table"`
}

type sweepInput struct {
	Preview
	Body SweepRequest
}

type trashInput struct {
	Table lake.Name `query:"table"`
	Limit int       `query:"limit" default:"200" minimum:"1" maximum:"10000"`
}

type batchInput struct {
	ID string `path:"id"`
}

type janitorRoutes struct {
	janitor *janitor.Service
	trash   *trash.Trash
	queue   *queue.Queue
	lake    *lake.Lake
}

// RegisterJanitor adds the routes for cleaning, the trash and the audit log.
func RegisterJanitor(s *Server, j *janitor.Service, tr *trash.Trash, log *audit.Log, q *queue.Queue, l *lake.Lake) {
	r := janitorRoutes{j, tr, q, l}
	s.MapError(trash.ErrGone, http.StatusGone)
	s.MapError(trash.ErrBusy, http.StatusConflict)
	Post(s, "/tables/{table}/clean", auth.Admin, "Expire rows and snapshots, and remove orphans", r.clean)
	Post(s, "/tables/{table}/drop", auth.Admin, "Drop a table, and put its files in the trash", r.drop)
	Post(s, "/tables/{table}/restore", auth.Admin, "Restore a dropped table, an expired snapshot or files", func(ctx context.Context, in *restoreInput) (trash.Restoration, error) {
		return j.Restore(ctx, in.Table, in.Body, auth.Actor(ctx), in.DryRun)
	})
	Get(s, "/tables/{table}/erasure", auth.Viewer, "Report what may still hold a table's deleted rows", func(ctx context.Context, in *janitorTable) (janitor.Erasure, error) {
		return j.Erasure(ctx, in.Table)
	})
	Get(s, "/trash", auth.Viewer, "List the batches in the trash, newest first", func(ctx context.Context, in *trashInput) ([]trash.Batch, error) {
		return tr.ListAsNow(ctx, nameOrEmpty(in.Table), in.Limit)
	})
	Get(s, "/trash/{id}/files", auth.Viewer, "List the files of a batch", func(ctx context.Context, in *batchInput) ([]string, error) {
		return tr.Paths(ctx, in.ID)
	})
	Post(s, "/trash/sweep", auth.Admin, "Erase the files whose time in the trash is over", r.sweep)
	registerAudit(s, log)
}

func nameOrEmpty(name lake.Name) string {
	text, _ := name.MarshalText() // it cannot fail
	return string(text)
}

func (r janitorRoutes) clean(ctx context.Context, in *cleanInput) (CleanReply, error) {
	req := in.Body
	req.Actor, req.DryRun = auth.Actor(ctx), in.DryRun
	if in.DryRun {
		report, err := r.janitor.Clean(ctx, in.Table, req)
		return CleanReply{Report: &report}, err
	}
	job, err := r.janitor.Enqueue(ctx, r.queue, in.Table, req)
	return CleanReply{Job: job}, err
}

func (r janitorRoutes) drop(ctx context.Context, in *dropInput) (trash.Batch, error) {
	t, err := r.lake.Load(ctx, in.Table)
	if err != nil {
		return trash.Batch{}, err
	}
	return r.trash.Drop(ctx, t, auth.Actor(ctx), in.DryRun)
}

func (r janitorRoutes) sweep(ctx context.Context, in *sweepInput) ([]trash.Swept, error) {
	req := janitor.SweepRequest{Table: in.Body.Table, Actor: auth.Actor(ctx), DryRun: in.DryRun}
	if in.Body.Grace != nil {
		req.Grace = new(in.Body.Grace.Std())
	}
	return r.janitor.Sweep(ctx, req)
}
