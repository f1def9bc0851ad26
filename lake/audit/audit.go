// Package audit keeps the record of who did what, in an Iceberg table.
//
// An entry is durable once Record returns: it waits in the state database until Flush appends it, exactly once.
package audit

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
)

// Entry is one step that someone, or Sastrugi itself, took.
type Entry struct {
	At     time.Time `json:"at"`               // now, if zero
	Actor  string    `json:"actor"`            // "sastrugi", if empty
	Action string    `json:"action"`           // area.verb, such as trash.erase
	Table  string    `json:"table,omitempty"`  // catalog.namespace.table
	Detail any       `json:"detail,omitempty"` // stored as JSON, and read back as a json.RawMessage
	Files  []string  `json:"files,omitempty"`  // the files that the step was about

	Summary string `json:"summary,omitempty" doc:"What was done, in a sentence."` // made by the API, and not stored
}

// Log is the audit log.
type Log struct {
	db      *state.DB
	lake    *lake.Lake
	duck    duck.Options
	denials *lru.Cache[[2]string, time.Time] // when each actor was last refused each table
}

// New returns the log, whose table is made when it is first flushed.
func New(db *state.DB, l *lake.Lake, options duck.Options) *Log {
	denials, _ := lru.New[[2]string, time.Time](4096) // it fails only for a size of 0
	return &Log{db: db, lake: l, duck: options, denials: denials}
}

// Record adds an entry.
func (l *Log) Record(ctx context.Context, e Entry) error {
	return l.db.Tx(ctx, func(tx *state.Tx) error { return l.RecordTx(ctx, tx, e) })
}

// Denied records a refusal, at most once a minute for one actor and table: an engine's tasks are all refused together.
func (l *Log) Denied(ctx context.Context, actor, table, request string, cause error) {
	key := [2]string{actor, table}
	if last, _ := l.denials.Get(key); time.Since(last) < time.Minute {
		return
	}
	l.denials.Add(key, time.Now())
	entry := Entry{Actor: actor, Action: "access.deny", Table: table, Detail: fmt.Sprintf("%.500s: %.500s", request, cause)}
	if err := l.Record(context.WithoutCancel(ctx), entry); err != nil {
		slog.Error("cannot write the audit log", "actor", actor, "denied", cause, "error", err)
	}
}

// RecordTx adds an entry if, and only if, the transaction commits.
func (l *Log) RecordTx(ctx context.Context, tx *state.Tx, e Entry) error {
	if e.At.IsZero() {
		e.At = time.Now()
	}
	if e.Actor == "" {
		e.Actor = "sastrugi"
	}
	text, err := json.Marshal(e)
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO audit_outbox (entry) VALUES (?)`, string(text))
	}
	if err != nil {
		return fmt.Errorf("record %s in the audit log: %w", e.Action, err)
	}
	return nil
}
