package api

import (
	"context"
	"net/http"
	"time"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/tables/usage"
	"github.com/sastrugi/sastrugi/internal/units"
)

// UsagePeriod is the parameter of every route about usage.
type UsagePeriod struct {
	Since string `query:"since" default:"30d" doc:"How far back to look, such as 12h or 90d."`
}

// UsageSelection holds the parameters that narrow usage to some queries.
type UsageSelection struct {
	UsagePeriod
	Table  string `query:"table" doc:"Only the scans of this table. In this and the next five, - selects those without a value."`
	User   string `query:"user"`
	Source string `query:"source"`
	Team   string `query:"team"`
	Shape  string `query:"shape" doc:"A fingerprint."`
	Engine string `query:"engine"`
}

func (in UsagePeriod) period() (time.Duration, error) {
	period, err := units.ParseDuration(in.Since)
	return period, Invalid(err)
}

func (in UsageSelection) selection() (usage.Selection, error) {
	period, err := in.period()
	return usage.Selection{
		Period: period, Table: in.Table, User: in.User, Source: in.Source, Team: in.Team, Shape: in.Shape, Engine: in.Engine,
	}, err
}

type rankInput struct {
	UsageSelection
	By    string `query:"by" default:"table" enum:"table,user,source,team,shape,engine"`
	Limit int    `query:"limit" minimum:"0" doc:"All rows if absent."`
}

type usageSummaryInput struct {
	UsageSelection
	Prepared bool `query:"prepared" doc:"For all or much of a large log, take the answer that a daemon has made; coverage.to says when."`
}

type unreadInput struct {
	UsagePeriod
	Prepared bool `query:"prepared" doc:"Give only the largest 500, and for a large log the answer that a daemon made in the last 12 hours."`
}

type savingsInput struct {
	Table string `query:"table"`
	Limit int    `query:"limit" minimum:"0" doc:"Consider only so many, those that save the most bytes. All if absent."`
}

// RegisterUsage adds the routes that say who reads what, and what it costs.
func RegisterUsage(s *Server, u *usage.Service) {
	s.MapError(usage.ErrInvalid, http.StatusBadRequest)

	Get(s, "/usage", auth.Viewer, "Rank tables, users, sources, teams, query shapes or engines by what they spend",
		func(ctx context.Context, in *rankInput) ([]usage.Row, error) {
			sel, err := in.selection()
			if err != nil {
				return nil, err
			}
			return u.Rank(ctx, sel, in.By, in.Limit)
		})
	Get(s, "/usage/summary", auth.Viewer, "Show the totals, the trend, the rankings and the advice for some queries",
		func(ctx context.Context, in *usageSummaryInput) (usage.Summary, error) {
			sel, err := in.selection()
			switch {
			case err != nil:
				return usage.Summary{}, err
			case in.Prepared:
				return u.PreparedSummary(ctx, sel)
			}
			return u.Summary(ctx, sel)
		})
	Get(s, "/usage/cures", auth.Viewer, "List the costly queries that their authors could mend",
		func(ctx context.Context, in *UsageSelection) ([]usage.Cure, error) {
			sel, err := in.selection()
			if err != nil {
				return nil, err
			}
			return u.Cures(ctx, sel)
		})
	Get(s, "/usage/unread", auth.Viewer, "List the tables and columns that no logged query read",
		func(ctx context.Context, in *unreadInput) (usage.Unread, error) {
			period, err := in.period()
			switch {
			case err != nil:
				return usage.Unread{}, err
			case in.Prepared:
				return u.PreparedUnread(ctx, period)
			}
			return u.Unread(ctx, period)
		})
	Get(s, "/usage/savings", auth.Viewer, "List open recommendations with their net saving a month",
		func(ctx context.Context, in *savingsInput) ([]usage.Saving, error) {
			return u.Savings(ctx, in.Table, in.Limit)
		})
	Get(s, "/usage/report", auth.Viewer, "Gather what was spent, what was saved and what is left to save",
		func(ctx context.Context, in *UsagePeriod) (usage.Report, error) {
			period, err := in.period()
			if err != nil {
				return usage.Report{}, err
			}
			return u.Report(ctx, period)
		})
}
