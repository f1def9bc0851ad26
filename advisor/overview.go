package advisor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	profileRows = 20
	// smallSite is the number of queried tables up to which a page waits for the newest queries to be digested.
	// On more tables that takes seconds, so pages show the log as of the last Tick.
	smallSite = 100
	tickedKey = "advisor/ticked"
)

// overviewDays are the dashboard's periods, whose totals Tick prepares.
var overviewDays = []int{7, 30, 90}

func (a *Advisor) digestForPage(ctx context.Context) error {
	large, err := a.workloads.Exceeds(ctx, smallSite)
	var ticked time.Time
	if err == nil && large {
		_, err = a.o.State.Get(ctx, tickedKey, &ticked)
	}
	if err == nil && a.now().Sub(ticked) > 3*TickInterval { // the site is small, or no daemon is running
		_, err = a.Digest(ctx)
	}
	return err
}

func (a *Advisor) prepareOverview(ctx context.Context) error {
	for _, days := range overviewDays {
		if _, err := a.workloads.Totals(ctx, "", days, a.now()); err != nil {
			return err
		}
	}
	return a.o.State.Tx(ctx, func(tx *state.Tx) error { return tx.Put(ctx, tickedKey, a.now()) })
}

// Overview returns the bytes scanned on each of so many days up to today, in all tables or in the named one.
func (a *Advisor) Overview(ctx context.Context, table string, days int) (*Overview, error) {
	if err := a.digestForPage(ctx); err != nil {
		return nil, err
	}
	totals, err := a.workloads.Totals(ctx, table, days, a.now())
	if err != nil {
		return nil, err
	}
	o := &Overview{Days: []DayTotal{}, Marks: []Mark{}, Tables: []TableTotal{}}
	if o.LastQuery, err = a.workloads.LastQuery(ctx); err != nil {
		return nil, err
	}
	start := a.now().Truncate(units.Day).Add(-time.Duration(days-1) * units.Day)
	for _, t := range totals.ByDay {
		o.Days = append(o.Days, DayTotal{t.Day.UTC(), t.Scans, t.Bytes})
	}
	for _, t := range totals.ByTable {
		o.Tables = append(o.Tables, TableTotal{t.Table, t.Scans, t.Bytes})
	}
	done, err := a.Briefs(ctx, recommend.BriefQuery{Table: table, Statuses: []recommend.Status{recommend.Applied, recommend.Reverting, recommend.Reverted, recommend.Stale}})
	if err != nil {
		return nil, err
	}
	for _, r := range done.Briefs {
		if !r.AppliedAt.IsZero() { // neither a saving nor its cost is taken back by a revert
			o.EverApplied++
			o.SavedBytes += r.SavedBytes
			o.SpentBytes += r.CostBytes
		}
		for _, m := range []Mark{{r.AppliedAt, r.ID, r.Table, r.Title, recommend.Applied}, {r.RevertedAt, r.ID, r.Table, r.Title, recommend.Reverted}} {
			if !m.At.Before(start) {
				o.Marks = append(o.Marks, m)
			}
		}
	}
	slices.SortFunc(o.Marks, func(x, y Mark) int { return x.At.Compare(y.At) })
	o.Open, o.OpenSavedBytesPerDay, err = a.store.Open(ctx, table)
	return o, err
}

// Profile returns how a table has been queried in the last 30 days that the log has of it.
func (a *Advisor) Profile(ctx context.Context, table string) (*Profile, error) {
	if err := a.digestForPage(ctx); err != nil {
		return nil, err
	}
	scans, err := a.workloads.Scans(ctx, table)
	if err != nil {
		return nil, err
	}
	p := &Profile{Table: table, Scans: countScans(scans), Columns: columnUses(scans), Shapes: shapeCosts(scans)}
	entries, err := a.workloads.Tables(ctx, table)
	if len(entries) > 0 {
		p.Finding, p.AdvisedAt = entries[0].Finding, entries[0].At
	}
	return p, err
}

func columnUses(scans []recommend.Scan) []ColumnUse {
	counts, operators := map[string]float64{}, map[string][]string{}
	var total float64
	for _, s := range scans {
		used := map[string]bool{}
		note := func(column, operator string) {
			if used[column] = true; !slices.Contains(operators[column], operator) {
				operators[column] = append(operators[column], operator)
			}
		}
		for _, leaf := range s.Filter.Hide().Leaves() {
			note(leaf.Column, string(leaf.Op))
		}
		for i, j := range s.Joins {
			if s.BringsFilter(i) {
				note(j.Column, "join")
			}
		}
		for column := range used {
			counts[column] += s.Count
		}
		total += s.Count
	}
	uses := []ColumnUse{}
	for column, n := range counts {
		uses = append(uses, ColumnUse{column, int64(n + 0.5), n / total, slices.Sorted(slices.Values(operators[column]))})
	}
	slices.SortFunc(uses, func(x, y ColumnUse) int {
		return cmp.Or(cmp.Compare(y.Scans, x.Scans), cmp.Compare(x.Column, y.Column))
	})
	return uses[:min(len(uses), profileRows)]
}

func shapeCosts(scans []recommend.Scan) []ShapeCost {
	groups := map[string][]recommend.Scan{}
	for _, s := range scans {
		groups[s.Fingerprint] = append(groups[s.Fingerprint], s)
	}
	costs := []ShapeCost{}
	for fingerprint, group := range groups {
		cost := ShapeCost{Fingerprint: fingerprint, SQL: shorten(group[0].SQL), Scans: countScans(group)}
		for _, s := range group {
			if s.Bytes != nil {
				cost.Bytes += int64(float64(*s.Bytes) * s.Count)
			}
		}
		costs = append(costs, cost)
	}
	slices.SortFunc(costs, func(x, y ShapeCost) int {
		return cmp.Or(cmp.Compare(y.Bytes, x.Bytes), cmp.Compare(y.Scans, x.Scans), cmp.Compare(x.Fingerprint, y.Fingerprint))
	})
	return costs[:min(len(costs), profileRows)]
}
