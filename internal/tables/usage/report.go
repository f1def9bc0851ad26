package usage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// reportRows is the length of each list in a Report.
const reportRows = 10

// Report is what the whole lake spent in a period, what was saved, and what could be.
type Report struct {
	Summary Summary  `json:"summary"`
	Prices  []Price  `json:"prices" doc:"Those that are set."`
	Saved   Saved    `json:"saved"`
	Open    []Saving `json:"open" doc:"The best open recommendation of each table, for the first ten tables."`
	// The best of each table only: two recommendations on one table would save the same bytes.
	OpenTables        int      `json:"open_tables" doc:"The tables that have open advice that would pay."`
	OpenBytesPerMonth int64    `json:"open_bytes_per_month" doc:"What the best advice of every table would save."`
	OpenNetPerMonth   *float64 `json:"open_net_per_month" doc:"The same in money."`

	Unread           Unread `json:"unread" doc:"The first ten tables and columns."`
	UnreadTables     int    `json:"unread_tables"`
	UnreadTableBytes int64  `json:"unread_table_bytes"`
}

// Price is one setting, in words.
type Price struct {
	For    string  `json:"for"`
	Amount float64 `json:"amount"`
}

// Saved is what applied advice was measured to save, from when each was applied.
type Saved struct {
	Bytes   *int64     `json:"bytes" doc:"Null until something has been measured."`
	Amount  *float64   `json:"amount"`
	Changes []Measured `json:"changes" doc:"Largest first."`
}

// Measured is one applied recommendation.
type Measured struct {
	ID         string           `json:"id"`
	Table      string           `json:"table"`
	Title      string           `json:"title"`
	Status     recommend.Status `json:"status"`
	AppliedAt  time.Time        `json:"applied_at"`
	Predicted  float64          `json:"predicted_scan_reduction"`
	Measured   *float64         `json:"measured_scan_reduction" doc:"Null until enough queries have run again."`
	SavedBytes *int64           `json:"saved_bytes"`
	Amount     *float64         `json:"amount"`
}

// Report gathers the figures for Report.HTML.
func (s *Service) Report(ctx context.Context, period time.Duration) (r Report, err error) {
	r.Prices = s.priceList()
	if r.Summary, err = s.Summary(ctx, Selection{Period: period}); err != nil {
		return r, err
	}
	if r.Saved, err = s.saved(ctx); err != nil {
		return r, err
	}
	if r.Unread, err = s.Unread(ctx, period); err != nil {
		return r, err
	}
	r.UnreadTables = len(r.Unread.Tables)
	for _, t := range r.Unread.Tables {
		r.UnreadTableBytes += valueOf(t.Bytes)
	}
	r.Unread.Tables, r.Unread.Columns = first(r.Unread.Tables, reportRows), first(r.Unread.Columns, reportRows)

	savings, err := s.Savings(ctx, "", 0)
	r.Open = []Saving{}
	seen := map[string]bool{}
	for _, saving := range savings {
		if seen[saving.Table] || !saving.pays() {
			continue
		}
		seen[saving.Table] = true
		r.Open = append(r.Open, saving)
		r.OpenBytesPerMonth += saving.SavedBytesPerMonth
		if saving.NetPerMonth != nil {
			r.OpenNetPerMonth = new(valueOf(r.OpenNetPerMonth) + *saving.NetPerMonth)
		}
	}
	r.OpenTables, r.Open = len(r.Open), first(r.Open, reportRows)
	return r, err
}

// pays goes by money, or without prices by bytes.
func (s Saving) pays() bool {
	if s.NetPerMonth != nil {
		return *s.NetPerMonth > 0
	}
	return s.SavedBytesPerMonth > 0
}

func (s *Service) saved(ctx context.Context) (Saved, error) {
	saved := Saved{Changes: []Measured{}}
	page, err := s.advice.Briefs(ctx, recommend.BriefQuery{
		Statuses: []recommend.Status{recommend.Applied, recommend.Reverting, recommend.Reverted, recommend.Stale},
	})
	if err != nil || len(page.Briefs) == 0 {
		return saved, err
	}
	rates, err := s.ratesPage().get(ctx)
	for _, b := range page.Briefs {
		if b.Status == recommend.Stale && b.AppliedAt.IsZero() { // it was never carried out
			continue
		}
		m := Measured{ID: b.ID, Table: b.Table, Title: b.Title, Status: b.Status, AppliedAt: b.AppliedAt, Predicted: b.PredictedScanReduction}
		if b.Verdict != "" {
			m.Measured, m.SavedBytes, m.Amount = &b.MeasuredScanReduction, &b.SavedBytes, priced(float64(b.SavedBytes), rates.of(b.Table))
			saved.Bytes = new(valueOf(saved.Bytes) + b.SavedBytes)
		}
		if m.Amount != nil {
			saved.Amount = new(valueOf(saved.Amount) + *m.Amount)
		}
		saved.Changes = append(saved.Changes, m)
	}
	slices.SortStableFunc(saved.Changes, func(a, b Measured) int { return cmp.Compare(valueOf(b.SavedBytes), valueOf(a.SavedBytes)) })
	return saved, err
}

func (s *Service) priceList() []Price {
	p := s.Prices
	list := []Price{{"a TiB read by queries", p.ScanPerTiB}, {"an hour of engine CPU", p.CPUPerHour}}
	for _, engine := range slices.Sorted(maps.Keys(p.Engines)) {
		list = append(list,
			Price{"a TiB read in " + engine + ", in place of the general prices", p.Engines[engine].ScanPerTiB},
			Price{"an hour of CPU in " + engine + ", in place of the general prices", p.Engines[engine].CPUPerHour})
	}
	list = append(list,
		Price{"a GiB stored for a month", p.StoragePerGiBMonth}, Price{"a million requests to storage", p.PerMillionRequests},
		Price{"an hour of rewriting, which covers " + units.Bytes(int64(p.RewrittenPerHour)), p.ComputePerHour})
	return slices.DeleteFunc(list, func(p Price) bool { return p.Amount == 0 })
}
