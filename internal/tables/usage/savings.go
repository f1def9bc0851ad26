package usage

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	daysPerMonth = 30
	month        = daysPerMonth * units.Day
	// spreadMonths is how long a one-off cost is spread over.
	spreadMonths = 12
	// requestBytes is about what one request to storage moves. Each byte is read once and written once.
	requestBytes = 8 * units.MiB
)

// Saving is an open recommendation in money. An amount is null if the prices that it needs are not set.
type Saving struct {
	ID    string         `json:"id"`
	Table string         `json:"table"`
	Kind  recommend.Kind `json:"kind"`
	Title string         `json:"title"`

	PredictedScanReduction float64 `json:"predicted_scan_reduction"`
	SavedBytesPerMonth     int64   `json:"saved_bytes_per_month"`
	CostBytes              int64   `json:"cost_bytes" doc:"The bytes that applying it would rewrite or build from."`

	Currency        string   `json:"currency,omitempty"`
	GrossPerMonth   *float64 `json:"gross_per_month" doc:"The saved bytes, at what a byte of this table costs its queries."`
	UpkeepPerMonth  *float64 `json:"upkeep_per_month" doc:"Of doing the same to new data."`
	StoragePerMonth *float64 `json:"storage_per_month" doc:"Of an index or a rollup. Negative for advice to drop one."`
	OneOff          *float64 `json:"one_off" doc:"Of applying it, and of keeping the replaced files for a month."`
	NetPerMonth     *float64 `json:"net_per_month" doc:"Gross, less upkeep, storage and a twelfth of the one-off cost."`

	Losers []Loser `json:"losers" doc:"The query shapes that are predicted to read more."`
}

// Loser is a query shape that advice would make worse.
type Loser struct {
	Shape       string `json:"shape" private:"false"`
	SQL         string `json:"sql,omitempty" private:"true"`
	Queries     int64  `json:"queries"`
	BytesBefore int64  `json:"bytes_before" doc:"For each query."`
	BytesAfter  int64  `json:"bytes_after"`
}

// Savings returns the open advice on all tables or the named one, best first.
// With a limit, it considers only so many: those that save the most bytes.
func (s *Service) Savings(ctx context.Context, table string, limit int) ([]Saving, error) {
	open, err := s.advice.List(ctx, recommend.Filter{Table: table, Statuses: []recommend.Status{recommend.Proposed}, Limit: limit})
	if err != nil || len(open) == 0 {
		return []Saving{}, err
	}
	rates, err := s.ratesPage().get(ctx)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, r := range open {
		names = append(names, r.Table)
	}
	tables, err := s.load(ctx, names)
	savings := make([]Saving, len(open))
	for i, r := range open {
		savings[i] = appraise(r, s.Prices, rates.of(r.Table), addedPerMonth(tables[r.Table], time.Now()))
	}
	slices.SortStableFunc(savings, func(a, b Saving) int { return cmp.Compare(valueOf(b.NetPerMonth), valueOf(a.NetPerMonth)) })
	return savings, err
}

// rates is what a byte of each table costs its queries. 0 means that no price applies.
type rates struct {
	Tables map[string]float64
	Others float64
}

func (r rates) of(table string) float64 {
	if rate, ok := r.Tables[table]; ok {
		return rate
	}
	return r.Others
}

// byteRates divides the last month's cost of each table by its bytes. So CPU is taken to fall as the bytes do.
// A table without reported bytes gets the mean price of its scans' engines.
func (s *Service) byteRates(ctx context.Context) (rates, error) {
	r := rates{Tables: map[string]float64{}, Others: s.Prices.ScanPerTiB / units.TiB}
	if s.Prices.Currency == "" {
		return r, nil
	}
	type rate struct {
		table  string
		amount float64
	}
	err := s.study(ctx, Selection{Period: month}, func(st *study) error {
		list, err := all(ctx, st, `SELECT by_table, coalesce(sum(`+st.costSQL("table_bytes")+`) FILTER (table_bytes IS NOT NULL)
			/ nullif(sum(table_bytes), 0), avg(coalesce(`+st.bytePriceSQL()+`, 0))) FROM facts GROUP BY by_table`,
			func(from *sql.Rows, r *rate) error { return from.Scan(&r.table, &r.amount) })
		for _, item := range list {
			r.Tables[item.table] = item.amount
		}
		return err
	})
	return r, err
}

// addedPerMonth is the bytes that writers add to a table, going by the last month's snapshots that it still has.
// The oldest of them only starts the clock, since it may be the first load. Less than a day counts as one.
func addedPerMonth(t *lake.Table, now time.Time) float64 {
	if t == nil {
		return 0
	}
	history, _ := t.Since(0)
	if len(history) == 0 {
		return 0
	}
	span := min(month, now.Sub(time.UnixMilli(history[0].TimestampMs)))
	var added int64
	for _, s := range history[1:] {
		if s.Summary != nil && s.Summary.Operation != table.OpReplace && now.Sub(time.UnixMilli(s.TimestampMs)) <= month {
			added += valueOf(summaryBytes(s, "added-files-size"))
		}
	}
	return float64(added) * float64(month) / float64(max(span, units.Day))
}

// derivedAction is what the action of advice on an index or a rollup says of its costs. A layout's may give storage too.
type derivedAction struct {
	Drop              bool    `json:"drop"`
	StorageBytes      float64 `json:"storage_bytes"`
	UpkeepBytesPerDay float64 `json:"upkeep_bytes_per_day"`
}

// appraise prices one recommendation. rate is the cost of a scanned byte, and added the table's new bytes in a month.
func appraise(r *recommend.Recommendation, p config.Prices, rate, added float64) Saving {
	s := Saving{
		ID: r.ID, Table: r.Table, Kind: r.Kind, Title: r.Title, PredictedScanReduction: r.PredictedScanReduction,
		SavedBytesPerMonth: r.SavedBytesPerDay * daysPerMonth, CostBytes: r.CostBytes, Currency: p.Currency, Losers: losersOf(r),
	}
	work := p.ComputePerHour/float64(p.RewrittenPerHour) + 2*p.PerMillionRequests/1e6/requestBytes
	storage := p.StoragePerGiBMonth / units.GiB

	var derived derivedAction
	upkept, replaced := 0.0, 0.0
	_ = json.Unmarshal(r.Action, &derived) // an action that says nothing of them costs nothing
	switch {
	case r.Kind == recommend.Index || r.Kind == recommend.Rollup:
		upkept = derived.UpkeepBytesPerDay * daysPerMonth
	case r.CostBytes > 0:
		upkept, replaced = added, float64(r.CostBytes)
	}
	if derived.Drop {
		upkept, derived.StorageBytes = -upkept, -derived.StorageBytes
	}
	s.GrossPerMonth = priced(float64(s.SavedBytesPerMonth), rate)
	s.UpkeepPerMonth = priced(upkept, work)
	s.StoragePerMonth = priced(derived.StorageBytes, storage)
	if work > 0 || storage > 0 {
		s.OneOff = new(float64(r.CostBytes)*work + replaced*storage)
	}
	if s.GrossPerMonth != nil || derived.Drop && s.OneOff != nil {
		s.NetPerMonth = new(valueOf(s.GrossPerMonth) - valueOf(s.UpkeepPerMonth) - valueOf(s.StoragePerMonth) - valueOf(s.OneOff)/spreadMonths)
	}
	return s
}

// priced returns the cost of some bytes, or nil if their price is not set.
func priced(bytes, price float64) *float64 {
	if price == 0 {
		return nil
	}
	return new(bytes * price)
}

func losersOf(r *recommend.Recommendation) []Loser {
	losers := []Loser{}
	for _, shape := range r.Evidence.Shapes {
		if shape.BytesAfter > shape.BytesBefore {
			losers = append(losers, Loser{shape.Fingerprint, shape.SQL, shape.Queries, shape.BytesBefore, shape.BytesAfter})
		}
	}
	slices.SortStableFunc(losers, func(a, b Loser) int {
		return cmp.Compare((b.BytesAfter-b.BytesBefore)*b.Queries, (a.BytesAfter-a.BytesBefore)*a.Queries)
	})
	return losers
}
