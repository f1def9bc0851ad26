// Package capture takes Trino's query events, and files of past queries, into the query log.
//
// An event is analysed as it arrives, stripped of literals if a table asks for that, and acknowledged once the
// result is in the spool, a table of the state database. Land moves the spool to the log, and only then deletes from it.
// The log refuses a query id that it already has. So a process may be killed at any instant, a listener may send an
// event twice, and any number of daemons may land at once: each acknowledged query is logged exactly once.
package capture

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/knownviews"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
)

// Options configure a Service. The zero value is usable.
type Options struct {
	MaxEventBytes int64         // after gzip is undone; default 64 MiB
	MaxSpoolBytes int64         // past this backlog, events are refused; default 1 GiB
	Retention     time.Duration // 0 keeps queries for ever
	// HideLiterals holds patterns of catalog.namespace.table, in which * is any text, for tables whose literals
	// are not logged. LiteralsProperty does the same from the table's side.
	HideLiterals []string
	// PrivateCatalog names the catalog, if there is one, that holds only Sastrugi's own tables.
	PrivateCatalog string
	// KnownViews lets a query that has no usable plan be logged under the tables of its views. It may be nil.
	KnownViews *knownviews.Store
	TempDir    string
	Log        *slog.Logger
}

// Service receives, imports and lands queries. It is safe for concurrent use.
type Service struct {
	opts   Options
	lake   *lake.Lake
	db     *state.DB
	tables *tableCache
	spool  *spool
	counts *counts

	requests *semaphore.Weighted
	memory   *semaphore.Weighted // bytes kept of the events in flight
	writing  *semaphore.Weighted // one batch at a time is held for the log
}

// New returns a Service. It does no I/O.
func New(l *lake.Lake, db *state.DB, opts Options) *Service {
	opts.MaxEventBytes = cmp.Or(opts.MaxEventBytes, 64<<20)
	opts.MaxSpoolBytes = cmp.Or(opts.MaxSpoolBytes, 1<<30)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	return &Service{
		opts: opts, lake: l, db: db,
		tables:   newTableCache(l, opts.HideLiterals),
		spool:    &spool{db: db},
		counts:   &counts{db: db, pending: map[string]tally{}},
		requests: semaphore.NewWeighted(maxRequests),
		memory:   semaphore.NewWeighted(memoryBudget),
		writing:  semaphore.NewWeighted(1),
	}
}

// session opens DuckDB for one piece of work, so that its memory is given back in between.
// Batches and row groups keep the use far below the cap, which is there for the rare run of huge queries.
func (s *Service) session(ctx context.Context) (*duck.Session, error) {
	return duck.Open(ctx, duck.Options{Memory: 1 << 30, Threads: 1, TempDir: s.opts.TempDir})
}
