package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
)

// Total counts the scans of a day, of a table, or of both.
type Total struct {
	Table        string
	Day          time.Time
	Scans, Bytes int64
}

// Totals sums up some days: by day, and by table with the greatest first.
type Totals struct{ ByDay, ByTable []Total }

// topTables is how many tables Totals lists.
const topTables = 20

// Totals returns so many days up to that of an instant, in all tables or the named one. Those of all tables take a
// row for each table and day, so they are stored until more of the log is folded in, or the day ends.
func (s *Store) Totals(ctx context.Context, only string, days int, at time.Time) (Totals, error) {
	after := at.Truncate(24 * time.Hour).Add(-time.Duration(days) * 24 * time.Hour)
	if only != "" {
		return s.sum(ctx, only, after)
	}
	var now progress
	var stored struct {
		At    progress
		After time.Time
		Totals
	}
	key := fmt.Sprint("advisor/totals/", days)
	if _, err := s.db.Get(ctx, progressKey, &now); err != nil {
		return Totals{}, err
	}
	if found, err := s.db.Get(ctx, key, &stored); err != nil || found && stored.At.Log == now.Log && stored.At.Done == now.Done && stored.After.Equal(after) {
		return stored.Totals, err
	}
	totals, err := s.sum(ctx, "", after)
	if err != nil {
		return totals, err
	}
	stored.At, stored.After, stored.Totals = now, after, totals
	return totals, s.db.Tx(ctx, func(tx *state.Tx) error { return tx.Put(ctx, key, stored) })
}

func (s *Store) sum(ctx context.Context, only string, after time.Time) (all Totals, err error) {
	where, args := " FROM workload_days WHERE day > ?", []any{after}
	if only != "" {
		where, args = where+" AND table_name = ?", append(args, only)
	}
	const sums = ", CAST(sum(scans) AS BIGINT), CAST(sum(bytes) AS BIGINT)"
	all.ByDay, err = state.All(ctx, s.db, func(row state.Row) (t Total, err error) { return t, row.Scan(state.Time(&t.Day), &t.Scans, &t.Bytes) },
		"SELECT day"+sums+where+" GROUP BY day ORDER BY day", args...)
	if err != nil {
		return all, err
	}
	all.ByTable, err = state.All(ctx, s.db, func(row state.Row) (t Total, err error) { return t, row.Scan(&t.Table, &t.Scans, &t.Bytes) },
		"SELECT table_name"+sums+where+" GROUP BY table_name ORDER BY 3 DESC, 2 DESC, 1 LIMIT ?", append(args, topTables)...)
	return all, err
}

// LastQuery returns the time of the newest query that has been folded in, or zero.
func (s *Store) LastQuery(ctx context.Context) (at time.Time, err error) {
	err = s.db.QueryRow(ctx, "SELECT coalesce(max(last_query), 0) FROM workloads").Scan(state.Time(&at))
	return at, err
}

// Exceeds reports whether more than n tables have logged scans.
func (s *Store) Exceeds(ctx context.Context, n int) (bool, error) {
	var count int
	err := s.db.QueryRow(ctx, "SELECT count(*) FROM (SELECT 1 FROM workloads LIMIT ?) t", n+1).Scan(&count)
	return count > n, err
}
