package usage

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

const (
	// RecallInterval is how often each daemon calls Recall.
	RecallInterval = time.Hour
	// recalledBytes bounds the memory that the recalled queries take, at about exampleBytes for each scan besides its SQL.
	recalledBytes = 32 * units.MiB
	exampleBytes  = 400
)

// example is one scan, with its query.
type example struct {
	shape, table         string
	at                   time.Time
	sql, catalog, schema string
	filtered, joined     []string // columns
	columns              []string
	stopsEarly           bool // it keeps only the first rows that it finds
	ran                  bool // it was understood, and was no EXPLAIN
}

const ranSQL = `analysis IS DISTINCT FROM '` + string(querylog.NotAnalysed) + `' AND analysis_error IS NULL AND query_type IS DISTINCT FROM 'EXPLAIN'`

// readExamples returns the rows of the log that some clauses, from WHERE on, select.
func (st *study) readExamples(ctx context.Context, clauses string) ([]example, error) {
	query := `SELECT by_shape, by_table, epoch_us(query_time), coalesce(sql_text, ''),
			coalesce(session_catalog, ''), coalesce(session_schema, ''), to_json(coalesce(filter_columns, []))::VARCHAR,
			to_json(coalesce([j.column_name FOR j IN joins IF coalesce(j.via, 0) = 0], []))::VARCHAR,
			to_json(coalesce(columns_read, []))::VARCHAR, row_limit IS NOT NULL AND coalesce(len(order_by), 0) = 0, ` + ranSQL + `
		FROM log ` + clauses
	return all(ctx, st, query, func(from *sql.Rows, e *example) error {
		return from.Scan(&e.shape, &e.table, state.Time(&e.at), &e.sql, &e.catalog, &e.schema,
			state.JSON(&e.filtered), state.JSON(&e.joined), state.JSON(&e.columns), &e.stopsEarly, &e.ran)
	})
}

// recalled holds the scans of each shape's latest query, the largest first.
type recalled map[string][]example

// of returns those on one table, or all if its name is empty.
func (r recalled) of(shape, table string) (found []example) {
	for _, e := range r[shape] {
		if table == "" || e.table == table {
			found = append(found, e)
		}
	}
	return found
}

// Recall keeps the latest query of the most frequent shapes in memory, if the log is large. One user's queries lie all over
// such a log, and to find their SQL there would take several times as long as to sum them up.
func (s *Service) Recall(ctx context.Context) error {
	large, err := s.isLarge(ctx)
	if err != nil || !large {
		s.recalled.Store(nil)
		return err
	}
	return s.recall(ctx)
}

func (s *Service) recall(ctx context.Context) error {
	latest := recalled{}
	err := s.scan(ctx, Selection{Period: pagePeriods[len(pagePeriods)-1]}, func(st *study) error {
		examples, err := st.readExamples(ctx, fmt.Sprintf(`JOIN (SELECT by_shape, max(query_time) AS query_time, count(*) AS scans
				FROM log WHERE by_shape <> '' GROUP BY by_shape ORDER BY scans DESC LIMIT %d) USING (by_shape, query_time)
			QUALIFY rank() OVER (PARTITION BY by_shape ORDER BY query_id) = 1
				AND sum(%d + coalesce(strlen(sql_text), 0)) OVER (ORDER BY scans DESC, by_shape) <= %d
			ORDER BY scan_bytes DESC NULLS LAST, scan_index`, recalledBytes/exampleBytes, exampleBytes, recalledBytes))
		for _, e := range examples {
			latest[e.shape] = append(latest[e.shape], e)
		}
		return err
	})
	if err != nil {
		latest = nil
	}
	s.recalled.Store(&latest)
	return err
}
