package usage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

// study is one question's DuckDB. Its view log holds the period's rows, and its table facts those of the selection.
type study struct {
	*Service
	sel  Selection
	now  time.Time
	sess *duck.Session
	// known holds queries that need not be looked up in the log. They may be another user's than the selected one.
	known recalled
}

// maxPeriod keeps the start of a period after 1970, before which no query is logged.
const maxPeriod = 50 * 365 * units.Day

func (s *Service) study(ctx context.Context, sel Selection, work func(*study) error) error {
	return s.scan(ctx, sel, func(st *study) error {
		if err := st.sess.Exec(ctx, st.factsSQL()); err != nil {
			return fmt.Errorf("sum up the query log: %w", err)
		}
		return work(st)
	})
}

// scan is study without the table facts.
func (s *Service) scan(ctx context.Context, sel Selection, work func(*study) error) (err error) {
	if sel.Period <= 0 || sel.Period > maxPeriod {
		return fmt.Errorf("%w: the period must be more than 0 and at most 50 years, such as 30d", ErrInvalid)
	}
	select {
	case s.turns <- struct{}{}:
		defer func() { <-s.turns }()
	case <-ctx.Done():
		return ctx.Err()
	}
	log, err := querylog.Open(ctx, s.Lake)
	if err != nil {
		return err
	}
	st := &study{Service: s, sel: sel, now: time.Now().UTC()}
	if st.sess, err = duck.Open(ctx, s.Duck); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.sess.Close()) }()
	relation, err := log.Relation(ctx, st.sess, querylog.Range{From: st.now.Add(-sel.Period)})
	if err != nil {
		return err
	}
	defer relation.Close()
	if err := st.sess.Exec(ctx, st.logSQL(relation.SQL)); err != nil {
		return fmt.Errorf("sum up the query log: %w", err)
	}
	return work(st)
}

// logSQL gives each row its key in every grouping. Before the log recorded engines, all SQL was taken for Trino's.
func (st *study) logSQL(relation string) string {
	return `SET GLOBAL preserve_insertion_order = false; CREATE VIEW log AS SELECT *,
		coalesce(table_name, '') AS by_table, coalesce(user_name, '') AS by_user, coalesce(source, '') AS by_source,
		coalesce(fingerprint, '') AS by_shape, ` + teamSQL(st.Teams) + ` AS by_team,
		coalesce(engine, CASE WHEN analysis = 'catalog' THEN '' ELSE 'trino' END) AS by_engine
		FROM (` + relation + `)`
}

// factsSQL deals a query's figures out to its rows, so that any sum counts them once.
//
// Bytes have two measures. A table is charged only what was reported for its scans. A user, like any other grouping of
// whole queries, is charged the query's own figure when some scan has none. CPU goes to the scans by their bytes, or
// else in equal parts. Only the queries with several scans need a window, which spares most of the work.
func (st *study) factsSQL() string {
	ofQueries := st.sel
	ofQueries.Table = ""
	return `CREATE TABLE parts AS SELECT query_id, scan_index, count(*) OVER q AS scans,
			count(scan_bytes) OVER q = count(*) OVER q AS all_reported, sum(scan_bytes) OVER q AS sum_bytes,
			scan_index = min(scan_index) OVER (PARTITION BY query_id, table_name) AS first_of_table
		FROM log WHERE query_id IN (SELECT query_id FROM log WHERE scan_index = 1 AND ` + ofQueries.where() + `)
		WINDOW q AS (PARTITION BY query_id);
	CREATE TABLE facts AS SELECT query_time, by_table, by_user, by_source, by_team, by_shape, by_engine,
		scan_index = 0 AS query_counts, coalesce(first_of_table, true) AS table_counts,
		CASE WHEN coalesce(all_reported, scan_bytes IS NOT NULL) OR log.query_bytes IS NULL THEN scan_bytes
			WHEN scan_index = 0 THEN log.query_bytes ELSE 0 END AS query_bytes,
		scan_bytes AS table_bytes,
		cpu_ms * CASE WHEN all_reported AND sum_bytes > 0 THEN scan_bytes / sum_bytes ELSE 1 / coalesce(scans, 1) END AS cpu
	FROM log LEFT JOIN parts USING (query_id, scan_index) WHERE ` + st.sel.where()
}

// keyColumns are the log's own columns behind some groupings. A test on one of them is made while its file is read.
var keyColumns = map[string]string{"table": "table_name", "user": "user_name", "source": "source", "shape": "fingerprint"}

func (s Selection) where() string {
	terms, keys := []string{"true"}, s.keys()
	for _, grouping := range Groupings {
		switch key := keys[grouping]; key {
		case "":
		case None:
			terms = append(terms, "by_"+grouping+" = ''")
		default:
			terms = append(terms, cmp.Or(keyColumns[grouping], "by_"+grouping)+" = "+duck.String(key))
		}
	}
	return strings.Join(terms, " AND ")
}

func teamSQL(teams []config.Team) string {
	if len(teams) == 0 {
		return "''"
	}
	text := "CASE"
	for _, team := range teams {
		terms := slices.Concat(
			matchSQL("user_name", team.Users, false), matchSQL("source", team.Sources, false),
			matchSQL("client_tags", team.ClientTags, true), matchSQL("resource_group", team.ResourceGroups, false))
		text += " WHEN " + strings.Join(terms, " AND ") + " THEN " + duck.String(team.Name)
	}
	return text + " ELSE '' END"
}

// matchSQL returns the test that a column matches one of the patterns, or no test if there are none.
// In a list, which has commas between its items, one item must match.
func matchSQL(column string, patterns []string, isList bool) []string {
	if len(patterns) == 0 {
		return nil
	}
	anyText, before, after := ".*", "", ""
	if isList {
		anyText, before, after = "[^,]*", "(?:.*,)?", "(?:,.*)?"
	}
	choices := make([]string, len(patterns))
	for i, pattern := range patterns {
		choices[i] = strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, anyText)
	}
	expression := "(?is)" + before + "(?:" + strings.Join(choices, "|") + ")" + after
	return []string{"regexp_full_match(coalesce(" + column + ", ''), " + duck.String(expression) + ")"}
}

// priceSQL returns one price of a row's engine, which is null if it is not set.
func (st *study) priceSQL(of func(config.QueryPrices) float64) string {
	amount := func(p config.QueryPrices) string { return fmt.Sprintf("nullif('%g'::DOUBLE, 0)", of(p)) }
	text := amount(st.Prices.QueryPrices)
	for _, engine := range slices.Sorted(maps.Keys(st.Prices.Engines)) {
		text = "if(by_engine = " + duck.String(engine) + ", " + amount(st.Prices.Engines[engine]) + ", " + text + ")"
	}
	return text
}

func (st *study) bytePriceSQL() string {
	return st.priceSQL(func(p config.QueryPrices) float64 { return p.ScanPerTiB / units.TiB })
}

// costSQL returns what a row of facts costs, given the column of its bytes. It is null only if both parts are.
func (st *study) costSQL(bytes string) string {
	const millisPerHour = 3_600_000
	scan := bytes + " * " + st.bytePriceSQL()
	cpu := "cpu * " + st.priceSQL(func(p config.QueryPrices) float64 { return p.CPUPerHour / millisPerHour })
	return fmt.Sprintf("coalesce(%[1]s + %[2]s, %[1]s, %[2]s)", scan, cpu)
}

// all runs a query and returns what scan makes of each row. The list is never nil.
func all[T any](ctx context.Context, st *study, query string, scan func(*sql.Rows, *T) error) ([]T, error) {
	rows, err := st.sess.Query(ctx, query)
	if err != nil {
		return nil, fmt.Errorf("sum up the query log: %w", err)
	}
	defer rows.Close()
	list := []T{}
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, fmt.Errorf("sum up the query log: %w", err)
		}
		list = append(list, item)
	}
	return list, rows.Err()
}
