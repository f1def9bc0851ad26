package api

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/replicate"
)

// SyncReply holds the plan of a dry run, or else the job, whose result will be the operation.
type SyncReply struct {
	Plan *replicate.Plan `json:"plan,omitempty"`
	Job  *queue.Job      `json:"job,omitempty"`
}

// ReplicationSyncReply holds the tables of a dry run, or else the job that ends when all are synced.
type ReplicationSyncReply struct {
	Tables []lake.Name `json:"tables,omitempty"`
	Job    *queue.Job  `json:"job,omitempty"`
}

// PromoteReply names a promoted table and its former source.
type PromoteReply struct {
	Table  lake.Name `json:"table"`
	Source string    `json:"source"`
}

// LiftOptions adjust a lift.
type LiftOptions struct {
	Watch     *bool      `json:"watch,omitempty" doc:"Also turn on or off the lifting of the table after each commit. Off lifts nothing now."`
	Bandwidth units.Size `json:"bandwidth,omitempty" doc:"Bytes a second."`
}

// LiftReply holds the plan of a dry run, or else the job, if one was started.
type LiftReply struct {
	Plan *replicate.Lifted `json:"plan,omitempty"`
	Job  *queue.Job        `json:"job,omitempty"`
}

type replicateInput struct {
	Preview
	Body replicate.Request
}

type failbackInput struct {
	Preview
	Body replicate.FailbackRequest
}

type consistencyInput struct {
	Body replicate.CheckRequest
}

type promoteInput struct {
	Preview
	Table lake.Name `path:"table"`
}

type liftInput struct {
	Preview
	Table lake.Name `path:"table"`
	Body  LiftOptions
}

type replicasInput struct {
	Replication string `query:"replication"`
}

type operationsInput struct {
	Table       lake.Name `query:"table" doc:"A source or a target."`
	Replication string    `query:"replication"`
	Before      int64     `query:"before" doc:"Only those with a lower id, for paging."`
	Limit       int       `query:"limit" default:"100" minimum:"1" maximum:"1000"`
}

type transfersInput struct {
	ID    int64  `path:"id"`
	After string `query:"after" doc:"Only those with a later path, for paging."`
	Limit int    `query:"limit" default:"1000" minimum:"1" maximum:"10000"`
}

type replicateRoutes struct {
	*Server
	service *replicate.Service
}

// RegisterReplicate adds the routes of replication, consistency checks and lift.
func RegisterReplicate(s *Server, service *replicate.Service) {
	s.MapError(replicate.ErrInvalid, http.StatusBadRequest)
	s.MapError(replicate.ErrForeign, http.StatusConflict)
	r := replicateRoutes{s, service}
	RegisterDefinitions(s, service.Replications)
	RegisterDefinitions(s, service.Mappings)
	Post(s, "/replications/{name}/sync", auth.Admin, "Sync every table of a replication now", r.syncAll)
	Post(s, "/replications/{name}/promote", auth.Admin, "Promote every table of a replication, and say what each lacks of its source", r.promoteAll)
	Post(s, "/failback", auth.Admin, "Give old primaries what their promoted replicas have gained, and make those replicas again", r.failBack)
	Post(s, "/replicate", auth.Admin, "Copy a table, or bring its copy up to date", r.sync)
	Post(s, "/check", auth.Approver, "Check that a replica matches its source; the job's result is the report", func(ctx context.Context, in *consistencyInput) (*queue.Job, error) {
		return service.StartCheck(ctx, in.Body, auth.Actor(ctx))
	})
	Post(s, "/tables/{table}/promote", auth.Admin, "Make a replica an ordinary table", r.promote)
	Post(s, "/tables/{table}/lift", auth.Admin, "Copy a table's remote files to its own location", r.lift)
	Get(s, "/replicas", auth.Viewer, "List replicas, with their status and lag", func(ctx context.Context, in *replicasInput) ([]replicate.Replica, error) {
		return service.Replicas(ctx, in.Replication)
	})
	Get(s, "/operations", auth.Viewer, "List table syncs, newest first", func(ctx context.Context, in *operationsInput) ([]replicate.Operation, error) {
		return service.Operations(ctx, replicate.OperationQuery(*in))
	})
	Get(s, "/operations/{id}/transfers", auth.Viewer, "List the files of a table sync", func(ctx context.Context, in *transfersInput) ([]replicate.Transfer, error) {
		return service.Transfers(ctx, in.ID, in.After, in.Limit)
	})
}

func (r replicateRoutes) sync(ctx context.Context, in *replicateInput) (SyncReply, error) {
	if in.DryRun {
		plan, err := r.service.Plan(ctx, in.Body)
		return SyncReply{Plan: &plan}, err
	}
	job, err := r.service.Start(ctx, in.Body, auth.Actor(ctx))
	if err == nil {
		detail := "to " + in.Body.Target.String()
		if in.Body.Afresh {
			detail += ", afresh"
		}
		r.audit(ctx, "replicate", in.Body.Source.String(), detail)
	}
	return SyncReply{Job: job}, err
}

func (r replicateRoutes) syncAll(ctx context.Context, in *nameChangeInput) (out ReplicationSyncReply, err error) {
	if in.DryRun {
		out.Tables, err = r.service.Selected(ctx, in.Name)
	} else {
		out.Job, err = r.service.StartReplication(ctx, in.Name, auth.Actor(ctx))
	}
	if out.Job != nil {
		r.audit(ctx, "replication.sync", "", fmt.Sprintf("started a sync of every table of %s, as job %d", in.Name, out.Job.ID))
	}
	return out, err
}

func (r replicateRoutes) promoteAll(ctx context.Context, in *nameChangeInput) ([]replicate.Replica, error) {
	replicas, err := r.service.PromoteAll(ctx, in.Name, in.DryRun)
	if len(replicas) > 0 && !in.DryRun {
		detail := fmt.Sprintf("promoted the tables of %s", in.Name)
		if err != nil {
			detail = err.Error()
		}
		r.audit(ctx, "replication.promote", "", detail)
	}
	return replicas, err
}

func (r replicateRoutes) failBack(ctx context.Context, in *failbackInput) (replicate.FailbackPlan, error) {
	if in.DryRun {
		return r.service.PlanFailback(ctx, in.Body)
	}
	plan, err := r.service.StartFailback(ctx, in.Body, auth.Actor(ctx))
	for _, one := range plan.Tables {
		if len(plan.Jobs) > 0 && one.Problem == "" {
			detail := fmt.Sprintf("from %s; uncopied commits set aside: %d", one.Source, len(one.Uncopied))
			r.audit(ctx, "replication.failback", one.Target.String(), strings.Join(append([]string{detail}, one.Properties...), "; "))
		}
	}
	return plan, err
}

func (r replicateRoutes) promote(ctx context.Context, in *promoteInput) (PromoteReply, error) {
	source, err := r.service.Promote(ctx, in.Table, in.DryRun)
	if err == nil && !in.DryRun {
		r.audit(ctx, "promote", in.Table.String(), "was a replica of "+source)
	}
	return PromoteReply{in.Table, source}, err
}

func (r replicateRoutes) lift(ctx context.Context, in *liftInput) (LiftReply, error) {
	plan, err := r.service.PlanLift(ctx, in.Table)
	if err != nil || in.DryRun {
		return LiftReply{Plan: &plan}, err
	}
	if watch := in.Body.Watch; watch != nil {
		if err := r.service.WatchLift(ctx, in.Table, *watch); err != nil || !*watch {
			return LiftReply{}, err
		}
	}
	job, err := r.service.StartLift(ctx, replicate.LiftRequest{Table: in.Table, Bandwidth: in.Body.Bandwidth}, auth.Actor(ctx))
	if err == nil {
		r.audit(ctx, "lift", in.Table.String(), "")
	}
	return LiftReply{Job: job}, err
}
