package advisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// AutopilotActor is who the autopilot's approvals are recorded as.
const AutopilotActor = "autopilot"

// Autopilot approves advice without a person. The zero value approves nothing.
type Autopilot struct {
	// Covers reports whether a table is in the autopilot's scope.
	Covers func(ctx context.Context, table string) (bool, error)
	Kinds  []recommend.Kind
	// MinReduction is what even the low end of the prediction must reach.
	MinReduction float64
	// Budget is the bytes that its approvals may rewrite in any 24 hours.
	Budget int64
	// AllowLosers lets it approve advice that goes over Settings.MaxLoss, or harms somebody in Settings.Protect.
	AllowLosers bool
	// RequireRehearsal has it rehearse advice first, and approve none that cannot be rehearsed.
	RequireRehearsal bool
	// RevertRegressions has it revert what it approved, if that is then measured to have made things worse.
	RevertRegressions bool
}

// fly approves the open advice that the autopilot covers, best first, while the budget lasts.
func (a *Advisor) fly(ctx context.Context) error {
	pilot, since := a.o.Autopilot, a.now().Add(-24*time.Hour)
	if pilot.Covers == nil {
		return nil
	}
	recent, err := a.store.List(ctx, recommend.Filter{Since: since})
	if err != nil {
		return err
	}
	left, approved := pilot.Budget, map[string]bool{}
	for _, r := range recent {
		if slices.ContainsFunc(r.History, func(d recommend.Decision) bool { return d.By == AutopilotActor && d.At.After(since) }) {
			left, approved[r.Table] = left-r.CostBytes, true
		}
	}
	open, err := a.store.List(ctx, recommend.Filter{Statuses: []recommend.Status{recommend.Proposed}})
	errs, limit := []error{err, a.revertRegressions(ctx)}, newLossLimit(a.o.MaxLoss, a.o.Protect)
	for _, r := range open {
		// One change a day for a table: each prediction assumed that the others were not made.
		if approved[r.Table] || r.Statement != "" || !slices.Contains(pilot.Kinds, r.Kind) || r.PredictedLow < pilot.MinReduction || r.CostBytes > left {
			continue
		}
		if !pilot.AllowLosers && !limit.allows(r) || r.Rehearsal != nil && !r.Rehearsal.AnswersAgree {
			continue
		}
		covered, err := pilot.Covers(ctx, r.Table)
		if covered && pilot.RequireRehearsal && r.Rehearsal == nil {
			err = a.rehearseOnce(ctx, r, since)
		} else if covered {
			if _, err = a.Approve(ctx, r.ID, Decision{Actor: AutopilotActor}); err == nil {
				left, approved[r.Table] = left-r.CostBytes, true
			}
		}
		if !errors.Is(err, recommend.ErrStatus) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// rehearseOnce queues a rehearsal, unless one has been tried since the given time.
func (a *Advisor) rehearseOnce(ctx context.Context, r *recommend.Recommendation, since time.Time) error {
	if !a.canRehearse(r) {
		return nil
	}
	tried, err := a.o.Queue.List(ctx, queue.Filter{Kind: jobRehearse, Key: r.ID, Limit: 1})
	if err != nil || len(tried) > 0 && tried[0].CreatedAt.After(since) {
		return err
	}
	_, err = a.enqueueRehearsal(ctx, r, nil, AutopilotActor)
	return err
}

// revertRegressions takes back the autopilot's own approvals that made things worse. A person's are left to them.
func (a *Advisor) revertRegressions(ctx context.Context) error {
	if !a.o.Autopilot.RevertRegressions {
		return nil
	}
	applied, err := a.store.List(ctx, recommend.Filter{Statuses: []recommend.Status{recommend.Applied}, Since: a.now().Add(-2 * impactWindow)})
	errs := []error{err}
	for _, r := range applied {
		why := a.whyRevert(r)
		if r.DecidedBy != AutopilotActor || why == "" {
			continue
		}
		covered, err := a.o.Autopilot.Covers(ctx, r.Table)
		if covered {
			_, err = a.Revert(ctx, r.ID, Decision{Actor: AutopilotActor, Note: why})
		}
		if !errors.Is(err, recommend.ErrStatus) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// whyRevert returns "" unless r's queries got worse as a whole, or a shape that has run a few times went over the limit.
func (a *Advisor) whyRevert(r *recommend.Recommendation) string {
	if r.Impact == nil {
		return ""
	}
	if r.Impact.Verdict == recommend.Regressed {
		return "the table's queries were measured to have got worse"
	}
	for _, s := range r.Impact.Shapes {
		limit := newLossLimit(a.o.MaxLoss, nil).factor
		if predicted := effectOn(r, s.Fingerprint); predicted != nil && predicted.Protected {
			limit = 1
		}
		// Other literals alone can make a noticeable difference.
		if !a.o.Autopilot.AllowLosers && min(s.QueriesBefore, s.QueriesAfter) >= minQueriesAfter && 1-s.Measured > limit*(1+noticeable) {
			return fmt.Sprintf("a query shape was measured to read %s as much", times(1-s.Measured))
		}
	}
	return ""
}
