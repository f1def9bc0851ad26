package api

import (
	"context"
	"net/http"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// DecisionRequest is the optional body of an approval, a rejection or a revert.
type DecisionRequest struct {
	Note             string `json:"note,omitempty" maxLength:"2000" doc:"Why, for the recommendation's history."`
	DeclareSortOrder bool   `json:"declare_sort_order,omitempty" doc:"On approving a plain linear layout, also make it the table's sort order. That slows its writers."`
}

// SelectionRequest is the body of a decision on several recommendations.
type SelectionRequest struct {
	advisor.Selection
	Note string `json:"note,omitempty" maxLength:"2000" doc:"Why, for the history of each."`
}

type selectionInput struct {
	Preview
	Body SelectionRequest
}

// RehearseReply is the answer to a request for a rehearsal.
type RehearseReply struct {
	Job *queue.Job `json:"job,omitempty" doc:"Absent in a dry run. Its result is advice that holds the recommendation."`
}

type rehearseInput struct {
	ID string `path:"id"`
	Preview
}

type decisionInput struct {
	ID string `path:"id"`
	Preview
	Body *DecisionRequest
}

type recommendationInput struct {
	ID string `path:"id"`
}

type recommendationsInput struct {
	Table  string   `query:"table"`
	Kind   string   `query:"kind"`
	Status []string `query:"status" enum:"proposed,rejected,superseded,stale,accepted,applying,applied,failed,reverting,reverted" doc:"One or more, with commas."`
	Limit  int      `query:"limit" default:"500" minimum:"1" maximum:"10000"`
}

type briefsInput struct {
	Table    string             `query:"table"`
	Statuses []recommend.Status `query:"status" enum:"proposed,rejected,superseded,stale,accepted,applying,applied,failed,reverting,reverted" doc:"One or more, with commas."`
	Verdict  recommend.Verdict  `query:"verdict" enum:"improved,unchanged,regressed"`
	Search   string             `query:"search" maxLength:"200" doc:"Words of the table's name, the title or the kind."`
	Sort     string             `query:"sort" enum:"table,kind,status,predicted,measured,saved_per_day,cost,payback" doc:"Best first if left out."`
	Desc     bool               `query:"desc"`
	Limit    int                `query:"limit" default:"100" minimum:"1" maximum:"10000"`
	Offset   int                `query:"offset" minimum:"0"`
}

type adviseInput struct {
	Preview
	Body *advisor.Request
}

type overviewInput struct {
	Table string `query:"table"`
	Days  int    `query:"days" default:"30" minimum:"1" maximum:"400"`
}

type workloadInput struct {
	Table lake.Name `path:"table"`
}

type tableHealthInput struct {
	Table string `query:"table"`
}

// RegisterAdvisor adds the routes that ask for advice, decide on it and report on it.
func RegisterAdvisor(s *Server, a *advisor.Advisor) {
	s.MapError(advisor.ErrInvalid, http.StatusBadRequest)
	s.MapError(recommend.ErrNotFound, http.StatusNotFound)
	s.MapError(recommend.ErrStatus, http.StatusConflict)

	Post(s, "/advise", auth.Approver, "Queue a run of the advisor; the job's result is the advice", func(ctx context.Context, in *adviseInput) (*queue.Job, error) {
		var req advisor.Request
		if in.Body != nil {
			req = *in.Body
		}
		req.DryRun = req.DryRun || in.DryRun
		return a.Submit(ctx, req, auth.Actor(ctx))
	})
	Get(s, "/overview", auth.Viewer, "Show the bytes scanned by day, and the optimisations among them", func(ctx context.Context, in *overviewInput) (*advisor.Overview, error) {
		return a.Overview(ctx, in.Table, in.Days)
	})
	Get(s, "/tables/{table}/workload", auth.Viewer, "Show a table's most filtered columns and costliest query shapes", func(ctx context.Context, in *workloadInput) (*advisor.Profile, error) {
		return a.Profile(ctx, in.Table.String())
	})
	Get(s, "/table-health", auth.Viewer, "Rank the tables by health, worst first", func(ctx context.Context, in *tableHealthInput) ([]advisor.TableHealth, error) {
		if _, err := lake.ParseName(in.Table); in.Table != "" && err != nil {
			return nil, Invalid(err)
		}
		return a.Health(ctx, in.Table)
	})
	registerRecommendations(s, a)
}

func registerRecommendations(s *Server, a *advisor.Advisor) {
	Get(s, "/recommendations", auth.Viewer, "List recommendations, best first", func(ctx context.Context, in *recommendationsInput) ([]*recommend.Recommendation, error) {
		f := recommend.Filter{Table: in.Table, Kind: recommend.Kind(in.Kind), Limit: in.Limit}
		for _, status := range in.Status {
			f.Statuses = append(f.Statuses, recommend.Status(status))
		}
		return a.List(ctx, f)
	})
	Get(s, "/recommendation-briefs", auth.Viewer, "Search, sort and page through recommendations, without their evidence", func(ctx context.Context, in *briefsInput) (recommend.BriefPage, error) {
		return a.Briefs(ctx, recommend.BriefQuery(*in))
	})
	Get(s, "/recommendations/{id}", auth.Viewer, "Show a recommendation and its evidence", func(ctx context.Context, in *recommendationInput) (*recommend.Recommendation, error) {
		return a.Get(ctx, in.ID)
	})
	Get(s, "/recommendations/{id}/impact", auth.Viewer, "Measure what an applied recommendation saved", func(ctx context.Context, in *recommendationInput) (*recommend.Impact, error) {
		r, err := a.Get(ctx, in.ID)
		if err != nil {
			return nil, err
		}
		impact, err := a.Impact(ctx, in.ID)
		if err != nil {
			return nil, err
		}
		return conceal(ctx, s, r.Table, impact)
	}, ownPrivacy)
	decision := func(verb, summary string, decide func(context.Context, string, advisor.Decision) (*recommend.Recommendation, error)) {
		Post(s, "/recommendations/{id}/"+verb, auth.Approver, summary, func(ctx context.Context, in *decisionInput) (*recommend.Recommendation, error) {
			d := advisor.Decision{Actor: auth.Actor(ctx), DryRun: in.DryRun}
			if in.Body != nil {
				d.Note, d.DeclareSortOrder = in.Body.Note, in.Body.DeclareSortOrder
			}
			return decide(ctx, in.ID, d)
		})
	}
	Post(s, "/recommendations/{id}/rehearse", auth.Approver, "Queue a job that measures proposed advice on copies", func(ctx context.Context, in *rehearseInput) (RehearseReply, error) {
		who, _ := auth.From(ctx)
		job, err := a.Rehearse(ctx, in.ID, who, in.DryRun)
		if job != nil {
			s.audit(ctx, "advice.rehearse", job.Table, "recommendation "+in.ID)
		}
		return RehearseReply{job}, err
	})
	inBulk := func(verb, summary string, decide func(context.Context, advisor.Selection, advisor.Decision) (*advisor.Decisions, error)) {
		Post(s, "/recommendations/"+verb, auth.Approver, summary, func(ctx context.Context, in *selectionInput) (*advisor.Decisions, error) {
			return decide(ctx, in.Body.Selection, advisor.Decision{Actor: auth.Actor(ctx), Note: in.Body.Note, DryRun: in.DryRun})
		})
	}
	inBulk("approve", "Approve several recommendations, by id or by a filter", a.ApproveAll)
	inBulk("reject", "Reject several recommendations, by id or by a filter", a.RejectAll)
	decision("approve", "Approve a recommendation, and queue the job that applies it", a.Approve)
	decision("reject", "Reject a recommendation", a.Reject)
	decision("revert", "Queue the job that undoes an applied recommendation", a.Revert)
}
