package advisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/advisor/internal/rehearse"
	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	maxReplays         = 300
	maxReplaysPerShape = 20
	// replayBytes is how many times the cap on the part one replay may read, from all its tables together.
	replayBytes = 4
)

// What a shape's answers were like, from good to bad.
const (
	answersSame   = "same"
	answersOpen   = "open"
	answersDiffer = "different"
)

// unseenScans returns the scans of queries that r's search did not see: those that came later, and the latest of each
// shape, which it had held out. The shapes take turns, so that a rehearsal that runs out of time has tried the most.
func (a *Advisor) unseenScans(ctx context.Context, sess *duck.Session, r *recommend.Recommendation) ([]querylog.Row, error) {
	log, err := querylog.Open(ctx, a.o.Lake)
	if err != nil {
		return nil, err
	}
	rel, err := log.Relation(ctx, sess, querylog.Range{Table: r.Table, From: r.Evidence.From})
	if err != nil {
		return nil, err
	}
	defer rel.Close()
	rows, err := sess.Query(ctx, fmt.Sprintf(`WITH log AS NOT MATERIALIZED (%s), ranked AS (
			SELECT *, row_number() OVER (PARTITION BY fingerprint ORDER BY query_time DESC, query_id) AS nth, count(*) OVER (PARTITION BY fingerprint) AS n
			FROM (SELECT DISTINCT query_id, query_time, fingerprint FROM log
				WHERE state = 'FINISHED' AND fingerprint <> '' AND coalesce(query_type, '') <> 'EXPLAIN')),
		picked AS (SELECT * FROM ranked WHERE nth <= %d AND (epoch_us(query_time) > %d OR %t AND n > 1 AND nth <= ceil(%g * n))
			ORDER BY nth, n DESC, fingerprint LIMIT %d)
		SELECT to_json({query_id: query_id, query_time: strftime(query_time, '%%Y-%%m-%%dT%%H:%%M:%%S.%%fZ'), fingerprint: fingerprint,
			sql_text: sql_text, sql_truncated: sql_truncated, literals_hidden: literals_hidden, trino_version: trino_version,
			session_catalog: session_catalog, session_schema: session_schema, table_name: table_name, columns_read: columns_read,
			order_by: order_by, row_limit: row_limit, scan_bytes: scan_bytes, filter_json: filter_json::JSON,
			joins: [{column_name: j.column_name, other_table: j.other_table, other_column: j.other_column, dynamic_filter: j.dynamic_filter,
				via: j.via, other_filter_json: j.other_filter_json::JSON} FOR j IN joins]})::VARCHAR
		FROM log JOIN picked USING (query_id, query_time, fingerprint) ORDER BY nth, n DESC, fingerprint, scan_index`,
		rel.SQL, maxReplaysPerShape, r.Evidence.To.UnixMicro(), r.Evidence.HeldOut > 0 || isDerived(r), sim.HeldOutShare, maxReplays))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var scans []querylog.Row
	for rows.Next() {
		var text string
		var scan querylog.Row
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		if err := json.Unmarshal([]byte(text), &scan); err != nil {
			return nil, err
		}
		scans = append(scans, scan)
	}
	return scans, rows.Err()
}

// replay is a logged query that may be run.
type replay struct {
	querylog.Query
	*rehearse.Statement
}

// onTrino runs each query that may be run, on copies of the part as it is and as the advice would have it.
func (h *rehearsal) onTrino(ctx context.Context, logged []querylog.Row, caller *auth.Principal) (err error) {
	if h.trino, err = rehearse.NewTrino(h.o.Rehearsals.Trino, replayBytes*h.o.Rehearsals.MaxBytes); err != nil {
		return err
	}
	defer func() {
		for _, why := range slices.Sorted(maps.Keys(h.leftOut)) {
			h.notes = append(h.notes, fmt.Sprintf("Queries were left out that %s: %d.", why, h.leftOut[why]))
		}
	}()
	replays := h.prepare(ctx, logged, caller)
	switch {
	case len(replays) == 0:
		return nil
	case isDerived(h.advice):
		return h.derivedOnTrino(ctx, replays)
	}
	return h.layoutOnTrino(ctx, replays, logged)
}

func (h *rehearsal) layoutOnTrino(ctx context.Context, replays []replay, logged []querylog.Row) error {
	old, err := h.copyPart(ctx)
	if err != nil {
		return err
	}
	laidOut, files, err := h.layOut(ctx, func(properties map[string]string) (*lake.Table, error) { return h.scratchTable(ctx, properties) })
	if err != nil {
		return err
	}
	written := make([]iceberg.DataFile, len(files.Data))
	for i, f := range files.Data {
		written[i] = f.DataFile
	}
	if _, err = laidOut.Commit(ctx, lake.Change{Add: written}); err != nil {
		return err
	}
	// The model goes first, since the replays may take all the time that is left.
	scans, err := h.model(ctx, logged, laidOut, files)
	if err != nil {
		return err
	}
	ran, err := h.replay(ctx, replays, func(q replay) ([2]string, error) { return [2]string{q.On(old.Name), q.On(laidOut.Name)}, nil })
	h.extend(slices.DeleteFunc(scans, func(s modelled) bool { return s.queryID != "" && !ran[s.queryID] }))
	return err
}

// replay runs the two texts that sides gives for each query, and returns the ids of those that ran.
func (h *rehearsal) replay(ctx context.Context, replays []replay, sides func(replay) ([2]string, error)) (map[string]bool, error) {
	ran := map[string]bool{}
	for i, q := range replays {
		h.job.Progress(int64(i), int64(len(replays)), "replaying on Trino")
		var runs [2]rehearse.Run
		texts, err := sides(q)
		for turn := 0; turn < 2 && err == nil; turn++ {
			side := (i + turn) % 2 // the second to run finds the code compiled, so the sides take turns
			runs[side], err = h.trino.Run(ctx, texts[side], q.SessionCatalog, q.SessionSchema)
		}
		if failure, own := errors.AsType[rehearse.QueryError](err); own {
			h.leftOut[failure.Error()]++
			continue
		}
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && len(h.trials) > 0 {
			h.leftOut["did not fit in advisor.rehearsal.max_time"] = len(replays) - i
			break
		}
		if err != nil {
			return nil, err
		}
		trial := h.add(q.Fingerprint, runs[0].Reading, runs[1].Reading)
		trial.Joined, ran[q.QueryID] = q.Joined, true
		switch differ := !runs[0].Answer.Equal(&runs[1].Answer); {
		case differ && !q.Open:
			trial.Answers = answersDiffer
		case differ && trial.Answers != answersDiffer:
			trial.Answers = answersOpen
		case trial.Answers == "":
			trial.Answers = answersSame
		}
	}
	return ran, nil
}

// prepare returns the queries that may be run, and counts the others by the reason.
func (h *rehearsal) prepare(ctx context.Context, logged []querylog.Row, caller *auth.Principal) (replays []replay) {
	own, verdicts := h.part.Table.Name, map[lake.Name]error{}
	resolve := func(n trinosql.TableName) (lake.Name, error) {
		name, known := h.o.Lake.Resolve(n.Catalog, n.Schema, n.Table)
		if !known {
			return name, rehearse.ErrNotTable
		}
		if _, asked := verdicts[name]; !asked {
			verdicts[name] = nil
			if _, err := h.o.Lake.Load(ctx, name); err != nil {
				verdicts[name] = rehearse.ErrNotTable
			} else if (caller != nil || name != own) && !h.mayRead(ctx, caller, name) {
				verdicts[name] = rehearse.ErrDenied
			}
		}
		return name, verdicts[name]
	}
	for _, row := range slices.CompactFunc(slices.Clone(logged), func(x, y querylog.Row) bool { return x.QueryID == y.QueryID }) {
		statement, err := rehearse.Prepare(row.SQL, trinosql.Options{Catalog: row.SessionCatalog, Schema: row.SessionSchema, Now: time.Now()}, own, resolve)
		switch {
		case row.LiteralsHidden || row.SQLTruncated:
			h.leftOut[rehearse.ErrParameters.Error()]++
		case err != nil:
			h.leftOut[err.Error()]++
		default:
			replays = append(replays, replay{row.Query, statement})
		}
	}
	return replays
}

func (h *rehearsal) scratchTable(ctx context.Context, properties map[string]string) (*lake.Table, error) {
	return h.ledger().Table(ctx, h.job.ID, h.part.Table, h.o.Rehearsals.Namespace, properties)
}

// copyPart returns a scratch table with the part as it lies now.
func (h *rehearsal) copyPart(ctx context.Context) (*lake.Table, error) {
	h.job.Progress(0, 0, "copying the present files")
	old, err := h.scratchTable(ctx, nil)
	if err != nil {
		return nil, err
	}
	copied, rewritten, err := h.part.Copy(ctx, h.sess, old)
	if err != nil {
		return nil, err
	}
	if rewritten > 0 {
		h.notes = append(h.notes, fmt.Sprintf("%d of the present files have deleted rows, an earlier partition spec or no field ids. "+
			"Their live rows were written again in the same order, and may compress differently.", rewritten))
	}
	h.unlike = rewritten > len(h.part.Files.Data)/10
	if h.unlike {
		h.notes = append(h.notes, "That is over a tenth of them, so the prediction is left as it was.")
	}
	if _, err := old.Commit(ctx, lake.Change{Add: copied}); err != nil {
		return nil, err
	}
	return old.Refresh(ctx)
}
