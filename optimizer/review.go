package optimizer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/optimizer/internal/activity"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
	"github.com/sastrugi/sastrugi/optimizer/internal/survey"
)

const (
	// restAfterUndo keeps autotune from doing again at once what a person has just undone.
	restAfterUndo = units.Day
	// restAfterFailure follows a job of autotune's that failed or was cancelled.
	restAfterFailure = time.Hour
	// restFactor times the length of a job that gave way altogether is the wait before the next.
	restFactor = 5
	// contested is how long major work stops after another tool has undone the layout for a second time.
	contested = 7 * units.Day
	// recheck is how soon autotune looks again at something that gives no sign when it ends, such as a pause.
	recheck = 15 * time.Second
)

// memory is what autotune keeps of a table between looks. It can be lost without harm.
type memory struct {
	Version   int              `json:"version"`
	UUID      string           `json:"uuid"`
	FirstSeen time.Time        `json:"first_seen"`
	History   activity.History `json:"history"`
	// Settings is a hash of all that plans depend on besides files. When it changes, every partition is planned.
	Settings uint64 `json:"settings,string"`
	// Pending holds the partitions to plan again though nothing may have changed in them, with when.
	Pending map[string]pending `json:"pending,omitempty"`

	// Undone holds the last two times that another tool rewrote files of the layout, and UndoneBy names it.
	Undone   []time.Time `json:"undone,omitempty"`
	UndoneBy string      `json:"undone_by,omitempty"`
}

type pending struct {
	At time.Time `json:"at,omitzero"`
	// Blocked is since when work has been due there and not done, and Reason says why.
	Blocked time.Time `json:"blocked,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	// Held says that the whole table was held up, by something that may end before At.
	Held bool `json:"held,omitempty"`
}

// review is autotune's judgement of one table.
type review struct {
	*work
	keys    []string // the partitions that were planned; nil for all
	tidy    bool     // there is tidying that is worth a job by itself
	waiting string   // what holds up all work on the table
	alerts  []Alert
	next    time.Time // when to look again if nothing changes; zero for never
}

func (in *intent) keepToMinor() { in.rules.Order = plan.Order{} }

// review plans the partitions that changed since mem was last brought up to date, or all. It changes only mem.
func (s *Service) review(ctx context.Context, t *lake.Table, mem *memory, all bool) (*review, error) {
	if uuid := t.Metadata.TableUUID().String(); mem.Version != formatVersion || mem.UUID != uuid {
		*mem = memory{Version: formatVersion, UUID: uuid, FirstSeen: s.now()}
	}
	in, err := s.settings(ctx, t, Request{})
	if err != nil {
		return nil, err
	}
	if in.tuning.Level == config.TuneOff {
		*mem = memory{}
		w, err := s.makePlan(ctx, in, []string{}, nil)
		return &review{work: w}, err
	}
	if err := rows.Check(t, nil); err != nil {
		return nil, err
	}
	changes, err := mem.History.Advance(ctx, t, in.tuning.Quiet.Std(), s.now())
	if err != nil {
		return nil, err
	}
	for key := range changes.Served {
		if p, ok := mem.Pending[key]; ok {
			p.Blocked = time.Time{}
			mem.Pending[key] = p
		}
	}
	r := &review{alerts: mem.noteRewrites(in, changes.Rewrites, s.now())}
	if err := s.applyPolicy(&in, mem); err != nil {
		return nil, err
	}
	settings := survey.Hash(fmt.Sprint(in.tuning, s.opts.Config.DailyBudget, in.rules.Order,
		in.goal.Layout.Encode(), in.goal.Where.SQL(), t.Property(ScopeProperty)))
	if !all && !changes.Gap && settings == mem.Settings {
		r.keys = mem.due(changes.Partitions, s.now())
	}
	if r.work, err = s.makePlan(ctx, in, r.keys, &mem.History); err != nil {
		return nil, err
	}
	mem.Settings = settings
	r.tidy = r.dangling >= in.tuning.MinFiles || r.dangling > 0 && r.keys == nil || mergesManifests(r.view.SpareManifests, false)
	if in.tuning.Where != "" || len(mem.Undone) > 0 {
		r.lookAgain(s.now().Add(units.Day)) // a condition may name the date, and an alert runs out
	}
	return r, s.holdBack(ctx, r)
}

// applyPolicy narrows an intent to what the table's policy allows.
func (s *Service) applyPolicy(in *intent, mem *memory) error {
	tuning, schema := in.tuning, in.table.Metadata.CurrentSchema()
	if err := s.chooseEngine(in, ""); err != nil {
		return invalidError{fmt.Errorf("%s: %w", in.table.Name, err)}
	}
	if tuning.Level == config.TuneMinor || len(mem.Undone) > 1 {
		in.keepToMinor()
	}
	in.rules.MaxBytes = int64(tuning.MaxBytes)
	for _, budget := range []units.Size{tuning.DailyBudget, s.opts.Config.DailyBudget} {
		if budget > 0 { // a larger group could never run
			in.rules.MaxGroup = min(in.rules.MaxGroup, int64(budget))
		}
	}
	if tuning.NewDataOnly {
		in.rules.NewOnly = true
		if in.goal.LayoutSince.IsZero() {
			in.goal.LayoutSince = mem.FirstSeen
		}
	}
	if tuning.Where != "" {
		where, err := trinosql.ParseFilter(tuning.Where, s.now().UTC().Truncate(units.Day))
		if err == nil {
			err = predicate.Check(where, schema)
		}
		if err != nil {
			return invalidError{fmt.Errorf("%s: the policy's where: %w", in.table.Name, err)}
		}
		in.goal.Where = predicate.Bind(where, schema)
	}
	return nil
}

// due returns the keys of the partitions that have changed or whose wait is over. It is never nil.
func (m *memory) due(changed map[string]bool, now time.Time) []string {
	for key, p := range m.Pending {
		if !p.At.After(now) || p.Held {
			changed[key] = true
		}
	}
	return slices.AppendSeq([]string{}, maps.Keys(changed))
}

// noteRewrites notices when another tool replaces files that were in the table's layout.
func (m *memory) noteRewrites(in intent, rewrites []activity.Rewrite, now time.Time) []Alert {
	judge := in.goal.Judge(in.table)
	for _, rewrite := range rewrites {
		// An engine that follows the declared order undoes nothing.
		if in.table.Property(layout.Property) == "" || in.goal.Declared ||
			!slices.ContainsFunc(rewrite.Removed, func(f lake.File) bool { ordered, _ := judge(f); return ordered }) {
			continue
		}
		if n := len(m.Undone); n > 0 && rewrite.At.Sub(m.Undone[n-1]) < time.Hour { // one run of a tool may commit many times
			m.Undone = m.Undone[:n-1]
		}
		m.Undone, m.UndoneBy = append(m.Undone[max(0, len(m.Undone)-1):], rewrite.At), rewrite.Engine
	}
	if len(m.Undone) == 0 || now.Sub(m.Undone[len(m.Undone)-1]) > contested {
		m.Undone = nil
		return nil
	}
	message := fmt.Sprintf("a rewrite by %s replaced files that were in the layout; turn off that tool's compaction of this table", m.UndoneBy)
	if len(m.Undone) > 1 {
		message += "; since it has happened again, autotune does only minor work until a week has passed without it"
	}
	return []Alert{{Kind: AlertLayoutUndone, Since: m.Undone[0], Message: message}}
}

// holdBack drops all of a review's work if something stands in the way of the whole table.
func (s *Service) holdBack(ctx context.Context, r *review) error {
	if len(r.Groups) == 0 && !r.tidy {
		return nil
	}
	var last *queue.Job
	if jobs, err := s.queue.List(ctx, queue.Filter{Kind: KindOptimize, Table: r.table.Name.String(), Limit: 1}); err != nil {
		return err
	} else if len(jobs) > 0 && jobs[0].Key == autotuneKey(r.table.Name) { // a person's job since then ends the rest
		last = jobs[0]
	}
	if last != nil && last.State == queue.Failed {
		r.alerts = append(r.alerts, Alert{Kind: AlertFailing, Since: last.FinishedAt, Message: last.Err().Error()})
	}
	reason, until, err := s.obstacle(ctx, r.intent, last)
	if reason != "" {
		r.Limit(-1, reason, until)
		r.waiting, r.tidy = reason, false
		r.lookAgain(until)
	}
	return err
}

func (s *Service) obstacle(ctx context.Context, in intent, last *queue.Job) (reason string, until time.Time, err error) {
	t, now := in.table, s.now()
	if err := s.opts.Paused(ctx, t.Name.String()); err != nil {
		return err.Error(), now.Add(recheck), nil
	}
	if holds, err := s.holds(ctx, t); err != nil {
		return "", until, err
	} else if len(holds) > 0 {
		return "on hold (" + holds[0].Name + ")", minTime(holds[0].Until, now.Add(4*recheck)), nil
	}
	if opens := in.tuning.NextWindow(now); opens.After(now) {
		return "outside the policy's windows", opens, nil
	}
	for s := t.Head(""); s != nil && now.Sub(time.UnixMilli(s.TimestampMs)) < restAfterUndo; s = t.Parent(s) {
		if lake.SummaryOf(s, actionKey) == undoAction {
			return "resting after an undo", time.UnixMilli(s.TimestampMs).Add(restAfterUndo), nil
		}
	}
	if reason, until = restAfter(last); until.After(now) {
		return reason, until, nil
	}
	return "", time.Time{}, nil
}

// restAfter says how long to wait after a job of autotune's, so that work which cannot succeed is not repeated flat out.
func restAfter(job *queue.Job) (reason string, until time.Time) {
	var result Result
	switch {
	case job == nil || !job.State.Finished():
	case job.Err() != nil:
		return "resting because " + job.Err().Error(), job.FinishedAt.Add(restAfterFailure)
	case json.Unmarshal(job.Result, &result) == nil && result.FilesRemoved == 0 && len(result.GaveWay) > 0:
		wasted := max(job.FinishedAt.Sub(job.StartedAt), time.Second)
		return "resting because its last job " + result.GaveWay[0], job.FinishedAt.Add(min(restFactor*wasted, restAfterFailure))
	}
	return "", until
}

func (r *review) lookAgain(at time.Time) { r.next = minTime(r.next, at) }

// minTime returns the earlier of two times, of which a zero one is never.
func minTime(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// settle records in mem what a review leaves to be done, and raises the alert for work that has waited too long.
func (r *review) settle(mem *memory, now time.Time) {
	before := maps.Clone(mem.Pending)
	if r.keys == nil || mem.Pending == nil {
		mem.Pending = map[string]pending{}
	}
	for _, key := range r.keys {
		delete(mem.Pending, key)
	}
	wait := func(key string, at time.Time, blockedBy string) {
		p := pending{At: at, Reason: blockedBy, Held: r.waiting != "" && blockedBy == r.waiting}
		if blockedBy != "" {
			p.Blocked = minTime(before[key].Blocked, now)
		}
		mem.Pending[key] = p
	}
	for _, skip := range r.Skipped {
		switch {
		case skip.Blocked && skip.Until.IsZero(): // past the limit of one job
			wait(skip.Key, now.Add(4*recheck), skip.Reason)
		case skip.Blocked:
			wait(skip.Key, skip.Until, skip.Reason)
		case !skip.Until.IsZero():
			wait(skip.Key, skip.Until, "")
		}
	}
	for _, g := range r.Groups {
		for _, part := range g.Partitions { // the group may give way, and then no commit brings us back
			wait(part.Key, now, "its rewrites keep giving way to other writers")
		}
	}
	r.starvation(mem, now)
}

func (r *review) starvation(mem *memory, now time.Time) {
	var oldest pending
	for _, p := range mem.Pending {
		r.lookAgain(p.At)
		if !p.Blocked.IsZero() && (oldest.Blocked.IsZero() || p.Blocked.Before(oldest.Blocked)) {
			oldest = p
		}
	}
	switch starved := oldest.Blocked.Add(r.tuning.StarveAfter.Std()); {
	case oldest.Blocked.IsZero():
	case starved.After(now):
		r.lookAgain(starved)
	default:
		r.alerts = append(r.alerts, Alert{Kind: AlertStarved, Since: oldest.Blocked, Message: "work has been due for over " +
			r.tuning.StarveAfter.String() + ": " + oldest.Reason + "; run `sastrugi optimize` at a safe time, or change the policy"})
	}
}
