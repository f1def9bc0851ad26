package usage

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
)

const (
	largestFirst = "cost DESC NULLS LAST, bytes DESC NULLS LAST, cpu_ms DESC NULLS LAST, scans DESC, queries DESC"
	// shownSQL is how many characters of a query a row shows.
	shownSQL = 4000
)

// figuresSQL returns the aggregates that Figures.targets reads, in the measure of tables or in that of whole queries.
func (st *study) figuresSQL(ofTables bool) string {
	measure := "query"
	if ofTables || st.sel.Table != "" && st.sel.Table != None {
		measure = "table"
	}
	return fmt.Sprintf(`count(*) FILTER (%[1]s_counts) AS queries, count(*) FILTER (by_table <> '') AS scans,
		TRY_CAST(sum(%[1]s_bytes) AS BIGINT) AS bytes, count(*) FILTER (by_table <> '' AND %[1]s_bytes IS NULL),
		TRY_CAST(sum(cpu) AS BIGINT) AS cpu_ms, sum(%[2]s) AS cost`, measure, st.costSQL(measure+"_bytes"))
}

// targets returns where to scan the columns of figuresSQL, followed by more.
func (f *Figures) targets(more ...any) []any {
	return append([]any{&f.Queries, &f.Scans, &f.Bytes, &f.UnreportedScans, &f.CPUMillis, &f.Cost}, more...)
}

func (st *study) rank(ctx context.Context, by string, limit int) ([]Row, error) {
	if !slices.Contains(Groupings, by) {
		return nil, fmt.Errorf("%w: cannot rank by %q; want one of %s", ErrInvalid, by, strings.Join(Groupings, ", "))
	}
	query := "SELECT " + st.figuresSQL(by == "table") + ", by_" + by + ` AS key,
		count(DISTINCT by_user) FILTER (by_user <> ''), epoch_us(max(query_time)) FROM facts`
	if by == "table" {
		query += " WHERE by_table <> ''"
	}
	query += " GROUP BY key ORDER BY " + largestFirst + ", key"
	if limit > 0 {
		query += fmt.Sprint(" LIMIT ", limit)
	}
	rows, err := all(ctx, st, query, func(from *sql.Rows, r *Row) error {
		err := from.Scan(r.targets(&r.Key, &r.Users, state.Time(&r.LastAt))...)
		if r.Cost != nil {
			r.Currency = st.Prices.Currency
		}
		return err
	})
	if err == nil && by == "shape" {
		err = st.addSQL(ctx, rows)
	}
	return rows, err
}

// addSQL gives each shape the text of its latest query, and the table by which it is decided who may see that.
func (st *study) addSQL(ctx context.Context, shapes []Row) error {
	var times []time.Time
	index := map[string]int{}
	for i, r := range shapes {
		if known := st.known.of(r.Key, st.sel.Table); len(known) > 0 {
			shapes[i].Table, shapes[i].SQL = known[0].table, fmt.Sprintf("%.*s", shownSQL, known[0].sql)
		} else if r.Key != "" {
			times, index[r.Key] = append(times, r.LastAt), i
		}
	}
	examples, err := all(ctx, st, fmt.Sprintf(`SELECT by_shape, by_table, left(coalesce(sql_text, ''), %d) FROM log WHERE %s
		QUALIFY row_number() OVER (PARTITION BY by_shape ORDER BY query_time DESC, scan_bytes DESC NULLS LAST, query_id, scan_index) = 1`,
		shownSQL, st.selectedAt(times)), func(from *sql.Rows, r *Row) error { return from.Scan(&r.Key, &r.Table, &r.SQL) })
	for _, example := range examples {
		if i, ok := index[example.Key]; ok {
			shapes[i].Table, shapes[i].SQL = example.Table, example.SQL
		}
	}
	return err
}

// selectedAt returns the test for the selection's rows at some instants. The bounds let DuckDB pass over most files.
func (st *study) selectedAt(times []time.Time) string {
	if len(times) == 0 {
		return "false"
	}
	micros := make([]string, len(times))
	for i, t := range times {
		micros[i] = fmt.Sprint(t.UnixMicro())
	}
	return fmt.Sprintf("%s AND query_time >= make_timestamptz(%d) AND query_time IN (SELECT make_timestamptz(unnest([%s])))",
		st.sel.where(), slices.MinFunc(times, time.Time.Compare).UnixMicro(), strings.Join(micros, ","))
}

func (st *study) total(ctx context.Context) (total Figures, err error) {
	err = st.sess.QueryRow(ctx, "SELECT "+st.figuresSQL(false)+" FROM facts").Scan(total.targets()...)
	return total, err
}

func (st *study) days(ctx context.Context) ([]Day, error) {
	query := fmt.Sprintf("SELECT %s, epoch_us(query_time) // %[2]d * %[2]d AS day FROM facts GROUP BY day ORDER BY day",
		st.figuresSQL(false), units.Day.Microseconds())
	return all(ctx, st, query, func(from *sql.Rows, d *Day) error { return from.Scan(d.targets(state.Time(&d.Day))...) })
}

// coverage is that of the whole log, whatever the selection.
func (st *study) coverage(ctx context.Context) (Coverage, error) {
	c := Coverage{From: st.now.Add(-st.sel.Period), To: st.now, Days: int((st.sel.Period + units.Day - 1) / units.Day)}
	err := st.sess.QueryRow(ctx, `SELECT count(DISTINCT least(greatest(? - epoch_us(query_time), 0) // ?, ?)),
		epoch_us(min(query_time)), epoch_us(max(query_time)), count(*) FILTER (scan_index = 0 AND (analysis = 'none' OR analysis_error <> ''))
		FROM log`,
		st.now.UnixMicro(), units.Day.Microseconds(), c.Days-1,
	).Scan(&c.DaysWithQueries, state.Time(&c.FirstQuery), state.Time(&c.LastQuery), &c.NotUnderstood)
	return c, err
}
