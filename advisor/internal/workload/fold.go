package workload

import (
	"bufio"
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

const (
	progressKey = "advisor/fold"
	// tablesPerCommit keeps each transaction short, since capture shares the state.
	tablesPerCommit = 16
	maxFilterLength = 64 << 10 // a scan with a longer filter counts as unfiltered
	maxSQLLength    = 16 << 10
)

// progress says that the log is folded in up to the batch Done. While Target is greater, those batches are being
// folded. The range stays fixed until it is finished, so that any daemon can redo it, skipping the tables that have it.
type progress struct {
	Log          string
	Done, Target int64
}

// Fold brings the digests up to date with the query log, reading only what has landed since the last time.
// It returns the number of scans read, and asks for a session only if there are any batches to read.
func (s *Store) Fold(ctx context.Context, l *lake.Lake, session func() (*duck.Session, error)) (read int64, err error) {
	for goal := int64(math.MaxInt64); ; {
		log, err := querylog.Open(ctx, l)
		if err != nil {
			return read, err
		}
		goal = min(goal, log.Cursor().Batch)
		p, err := s.claim(ctx, log.Cursor())
		switch {
		case err != nil || p.Done >= goal:
			return read, err
		case p.Target > log.Cursor().Batch:
			return read, nil // another daemon has seen a later version, and is folding it
		}
		sess, err := session()
		if err != nil {
			return read, err
		}
		n, err := s.fold(ctx, sess, log, p)
		if read += n; err != nil {
			return read, fmt.Errorf("digest the query log: %w", err)
		}
	}
}

func (s *Store) claim(ctx context.Context, end querylog.Cursor) (p progress, err error) {
	err = s.db.Tx(ctx, func(tx *state.Tx) error {
		p = progress{}
		if _, err := tx.Get(ctx, progressKey, &p); err != nil {
			return err
		}
		if p.Log != end.Log {
			p = progress{Log: end.Log}
		}
		if p.Target > p.Done || end.Batch <= p.Done {
			return nil
		}
		p.Target = end.Batch
		return tx.Put(ctx, progressKey, p)
	})
	return p, err
}

func (s *Store) fold(ctx context.Context, sess *duck.Session, log *querylog.Log, p progress) (read int64, err error) {
	rel, err := log.Relation(ctx, sess, querylog.Range{After: querylog.Cursor{Log: p.Log, Batch: p.Done}})
	if err != nil {
		return 0, err
	}
	defer rel.Close()
	dir, err := sess.Scratch()
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)

	scans, path := scansSQL(rel.SQL, p.Target), filepath.Join(dir, "scans")
	days, read, err := dayTotals(ctx, sess, scans)
	if err != nil {
		return 0, err
	}
	if err := sess.Exec(ctx, sampleSQL(scans, path)); err != nil {
		return 0, err
	}
	err = readUpdates(path, func(updates []update) error {
		return s.db.Tx(ctx, func(tx *state.Tx) error {
			for _, u := range updates {
				if err := u.apply(ctx, tx, p, days[u.table]); err != nil {
					return fmt.Errorf("%s: %w", u.table, err)
				}
			}
			return nil
		})
	})
	if err != nil {
		return 0, err
	}
	return read, s.db.Tx(ctx, func(tx *state.Tx) error {
		var now progress
		if _, err := tx.Get(ctx, progressKey, &now); err != nil || now != p {
			return err
		}
		return tx.Put(ctx, progressKey, progress{p.Log, p.Target, p.Target})
	})
}

// scansSQL selects the scans that count, with their bias and priority. The bias grows with the root of the bytes read:
// enough that a rare huge query is kept, and not so much that the cheap ones, which a new layout might hurt, are lost.
// A query dated in the future is left out, since it would outweigh all others.
func scansSQL(log string, lastBatch int64) string {
	return fmt.Sprintf(`SELECT *, bias - ln((hash(query_id || '/' || scan_index) // 4096 + 1)::DOUBLE / 4503599627370497) AS priority FROM (
		SELECT *, epoch_us(query_time) * %g + ln(greatest(coalesce(scan_bytes, 0) / 1048576, 1)) / 2 AS bias FROM (%s)
		WHERE batch <= %d AND state = 'FINISHED' AND table_name <> '' AND coalesce(query_type, '') <> 'EXPLAIN'
			AND epoch_us(query_time) BETWEEN 1e14 AND %d)`,
		math.Ln2/float64(halfLife.Microseconds()), log, lastBatch, time.Now().Add(24*time.Hour).UnixMicro())
}

// sampleSQL writes each table's scans of highest priority to a file, as the table's name and an item on each line.
// The lines are in no order, since sorting rows so wide would take more memory than all the rest.
// What the gateway rewrote says nothing of the layout's own cost, so its bytes are left out.
// So are those of Spark's event logs, which are often the sizes of whole files.
func sampleSQL(scans, path string) string {
	return fmt.Sprintf(`COPY (
		WITH scans AS NOT MATERIALIZED (%s),
		cutoffs AS (SELECT table_name, list_min(max(priority, %d)) AS cutoff FROM scans GROUP BY ALL),
		firsts AS (SELECT table_name, max(priority) AS priority, true AS is_first FROM scans GROUP BY table_name, fingerprint)
		SELECT concat_ws(chr(9), to_json(table_name)::VARCHAR, priority, bias, epoch_us(query_time), to_json(coalesce(fingerprint, ''))::VARCHAR,
			to_json({table_name: table_name, snapshot_id: snapshot_id, columns_read: columns_read, group_by: group_by,
				aggregates: aggregates, order_by: order_by, row_limit: row_limit, scan_rows: scan_rows,
				user_name: user_name, source: source, trino_version: trino_version,
				other_engine: engine <> 'trino' AND analysis <> 'catalog',
				scan_bytes: CASE WHEN rewritten OR engine = 'spark' AND analysis = 'plan' THEN NULL ELSE scan_bytes END,
				filter_json: CASE WHEN strlen(filter_json) <= %[3]d THEN filter_json::JSON END,
				joins: [{column_name: j.column_name, other_table: j.other_table, other_column: j.other_column, dynamic_filter: j.dynamic_filter, via: j.via,
					other_filter_json: CASE WHEN strlen(j.other_filter_json) <= %[3]d THEN j.other_filter_json::JSON END} FOR j IN joins]})::VARCHAR,
			CASE WHEN is_first AND strlen(sql_text) <= %d AND NOT coalesce(sql_truncated, false)
				THEN to_json({sql: sql_text, catalog: session_catalog, schema: session_schema})::VARCHAR ELSE '' END)
		FROM scans JOIN cutoffs USING (table_name) LEFT JOIN (SELECT DISTINCT * FROM firsts) USING (table_name, priority)
		WHERE priority >= cutoff
	) TO %s (FORMAT csv, PRESERVE_ORDER false, HEADER false, QUOTE '', ESCAPE '')`, scans, maxScans+1, maxFilterLength, maxSQLLength, duck.String(path))
}

func dayTotals(ctx context.Context, sess *duck.Session, scans string) (days map[string][]Total, read int64, err error) {
	rows, err := sess.Query(ctx, `SELECT table_name, epoch_us(query_time) // 86400000000 * 86400000000, count(*),
		least(coalesce(sum(greatest(scan_bytes, 0)), 0), 1e17)::BIGINT FROM (`+scans+`) GROUP BY ALL`)
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	days = map[string][]Total{}
	for rows.Next() {
		var t Total
		if err := rows.Scan(&t.Table, state.Time(&t.Day), &t.Scans, &t.Bytes); err != nil {
			return nil, 0, err
		}
		days[t.Table], read = append(days[t.Table], t), read+t.Scans
	}
	return days, read, rows.Err()
}

// update is the new scans of one table.
type update struct {
	table string
	items []item
}

// extent is where an item lies in the file that sampleSQL wrote.
type extent struct{ offset, length int64 }

// readUpdates reads what sampleSQL wrote, and hands it to apply a few tables at a time.
func readUpdates(path string, apply func([]update) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	extents, err := extentsByTable(f)
	if err != nil {
		return err
	}
	for names := range slices.Chunk(slices.Sorted(maps.Keys(extents)), tablesPerCommit) {
		updates := make([]update, len(names))
		for i, name := range names {
			if updates[i], err = readUpdate(f, name, extents[name]); err != nil {
				return err
			}
		}
		if err := apply(updates); err != nil {
			return err
		}
	}
	return nil
}

// extentsByTable finds the items of each table, by its name in JSON.
func extentsByTable(f io.Reader) (map[string][]extent, error) {
	extents, offset := map[string][]extent{}, int64(0)
	for lines := bufio.NewReaderSize(f, 1<<20); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return extents, nil
		} else if err != nil {
			return nil, err
		}
		name, rest, _ := bytes.Cut(line[:len(line)-1], []byte("\t"))
		extents[string(name)] = append(extents[string(name)], extent{offset + int64(len(name)) + 1, int64(len(rest))})
		offset += int64(len(line))
	}
}

func readUpdate(f io.ReaderAt, name string, extents []extent) (u update, err error) {
	if err := json.Unmarshal([]byte(name), &u.table); err != nil {
		return u, err
	}
	u.items = make([]item, len(extents))
	for i, e := range extents {
		line := make([]byte, e.length)
		if _, err := f.ReadAt(line, e.offset); err != nil {
			return u, err
		}
		if u.items[i], err = parseItem(line); err != nil {
			return u, err
		}
	}
	return u, nil
}

func (u update) apply(ctx context.Context, tx *state.Tx, p progress, days []Total) error {
	var log string
	var batch int64
	var data []byte
	d := &digest{}
	switch err := tx.QueryRow(ctx, "SELECT log, batch, digest FROM workloads WHERE table_name = ?", u.table).Scan(&log, &batch, &data); {
	case errors.Is(err, sql.ErrNoRows):
	case err != nil || log == p.Log && batch >= p.Target:
		return err
	default:
		if d, err = decodeDigest(data); err != nil {
			return err
		}
	}
	d.add(u.items)
	_, err := tx.Exec(ctx, `INSERT INTO workloads (table_name, log, batch, last_query, digest) VALUES (?, ?, ?, ?, ?) ON CONFLICT (table_name)
		DO UPDATE SET log = excluded.log, batch = excluded.batch, last_query = excluded.last_query, digest = excluded.digest`,
		u.table, p.Log, p.Target, d.latest(), d.encode())
	for ; err == nil && len(days) > 0; days = days[min(len(days), 100):] {
		var args []any
		for _, t := range days[:min(len(days), 100)] {
			args = append(args, t.Table, t.Day, t.Scans, t.Bytes)
		}
		_, err = tx.Exec(ctx, `INSERT INTO workload_days (table_name, day, scans, bytes) VALUES (?, ?, ?, ?)`+strings.Repeat(", (?, ?, ?, ?)", len(args)/4-1)+`
			ON CONFLICT (table_name, day) DO UPDATE SET scans = workload_days.scans + excluded.scans, bytes = workload_days.bytes + excluded.bytes`, args...)
	}
	return err
}
