package replicate

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/tables/relocate"
	"github.com/sastrugi/sastrugi/lake"
)

// FileKind is the part that a file plays in a table.
type FileKind string

// The kinds of file.
const (
	Data         FileKind = "data"
	Deletes      FileKind = "deletes"
	Manifest     FileKind = "manifest"
	ManifestList FileKind = "manifest-list"
	Statistics   FileKind = "statistics"
	Metadata     FileKind = "metadata"
)

const unknownSum = -1

// Transfer is one file that a sync put at the target.
type Transfer struct {
	Path    string   `json:"path" doc:"At the target."`
	Kind    FileKind `json:"kind"`
	Size    int64    `json:"size"`
	CRC32C  int64    `json:"crc32c" doc:"-1 for a file that was found in place when a sync resumed."`
	Seconds float64  `json:"seconds"`

	lower, upper string
}

func (t Transfer) rewritten() relocate.Rewritten {
	return relocate.Rewritten{Size: t.Size, Lower: t.lower, Upper: t.upper}
}

const (
	transferColumns = `path, kind, size, crc32c, duration, lower_path, upper_path`
	ledgerBatch     = 500
)

func scanTransfer(row state.Row) (t Transfer, err error) {
	var micros int64
	err = row.Scan(&t.Path, &t.Kind, &t.Size, &t.CRC32C, &micros, &t.lower, &t.upper)
	t.Seconds = float64(micros) / 1e6
	return t, err
}

// ledger is the record of one replica's files. It is written in batches: what a kill loses of it is found again
// by looking at the target.
type ledger struct {
	db                 *state.DB
	replica, operation int64 // without a replica it only counts
	// permit is asked at each batch, so that a pause or a lost lease stops a long copy.
	permit   func(context.Context) error
	progress func(done, total int64)

	files, bytes atomic.Int64 // sent
	done, total  atomic.Int64 // bytes dealt with, and known of

	mu      sync.Mutex
	pending []Transfer
	flushed time.Time
}

// newLedger returns a ledger of no replica, for a copy that pauses with the table t. progress may be nil.
func (s *Service) newLedger(t *lake.Table, progress func(done, total int64)) *ledger {
	if progress == nil {
		progress = func(int64, int64) {}
	}
	return &ledger{db: s.db, progress: progress, flushed: time.Now(),
		permit: func(ctx context.Context) error { return s.lake.Permit(custody.AsReader(ctx), t) }}
}

func (l *ledger) expect(bytes int64) { l.total.Add(bytes) }

func (l *ledger) advance(bytes int64) { l.progress(l.done.Add(bytes), l.total.Load()) }

func (l *ledger) lookup(ctx context.Context, paths []string) (map[string]Transfer, error) {
	found := map[string]Transfer{}
	for batch := range slices.Chunk(paths, ledgerBatch) {
		in, args := inList(l.replica, batch)
		rows, err := state.All(ctx, l.db, scanTransfer, `SELECT `+transferColumns+` FROM replica_files WHERE `+in, args...)
		if err != nil {
			return nil, err
		}
		for _, t := range rows {
			found[t.Path] = t
		}
	}
	return found, nil
}

func inList(replica int64, paths []string) (condition string, args []any) {
	args = append(args, replica)
	for _, path := range paths {
		args = append(args, path)
	}
	return `replica_id = ? AND path IN (?` + strings.Repeat(", ?", len(paths)-1) + `)`, args
}

func (l *ledger) add(ctx context.Context, t Transfer, sent bool) error {
	if sent {
		l.files.Add(1)
		l.bytes.Add(t.Size)
	}
	l.mu.Lock()
	l.pending = append(l.pending, t)
	due := len(l.pending) >= ledgerBatch || time.Since(l.flushed) > time.Second
	l.mu.Unlock()
	if !due {
		return nil
	}
	if err := l.flush(ctx); err != nil {
		return err
	}
	return l.permit(ctx)
}

func (l *ledger) flush(ctx context.Context) error {
	l.mu.Lock()
	batch := l.pending
	l.pending, l.flushed = nil, time.Now()
	l.mu.Unlock()
	if len(batch) == 0 || l.replica == 0 {
		return nil
	}
	ctx = context.WithoutCancel(ctx) // the files are there, whatever became of the sync
	return l.db.Tx(ctx, func(tx *state.Tx) error {
		for rows := range slices.Chunk(batch, 50) {
			var args []any
			for _, t := range rows {
				args = append(args, l.replica, l.operation, t.Path, string(t.Kind), t.Size, t.CRC32C, int64(t.Seconds*1e6), t.lower, t.upper)
			}
			if _, err := tx.Exec(ctx, `INSERT INTO replica_files (replica_id, operation_id, `+transferColumns+`) VALUES `+
				strings.Repeat(", (?, ?, ?, ?, ?, ?, ?, ?, ?)", len(rows))[2:]+` ON CONFLICT (replica_id, path) DO UPDATE
				SET operation_id = excluded.operation_id, size = excluded.size, crc32c = excluded.crc32c, duration = excluded.duration`, args...); err != nil {
				return err
			}
		}
		return nil
	})
}
