// Package duck runs an embedded DuckDB that behaves the same on every machine: it loads no extension,
// counts time in UTC, keeps to a memory cap and spills into a private scratch folder.
package duck

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/sastrugi/sastrugi/internal/disk"
	"github.com/sastrugi/sastrugi/internal/pulse"
)

const (
	// DefaultMemory is the cap of a session that names none.
	DefaultMemory = 2 << 30
	// MinMemory is the smallest cap that DuckDB can work in.
	MinMemory = 64 << 20
	// memoryPerThread is what a thread needs to sort and to encode Parquet without failing.
	memoryPerThread = 128 << 20
)

// Options configure a Session. The zero value is usable.
type Options struct {
	Memory  int64  // bytes that DuckDB may hold before it spills; DefaultMemory if 0
	TempDir string // where the scratch folder is made; the system's if empty
	Threads int    // all cores if 0; fewer when Memory cannot feed that many
}

// Session is one in-memory database. It is safe for concurrent use. Statements run on a pool of
// connections, so use ordinary tables, views and macros, never TEMP ones, and SET GLOBAL rather than SET.
type Session struct {
	db      *sql.DB
	scratch *disk.Scratch
	memory  int64
	threads int
	names   atomic.Int64
	hooks   hooks
}

// Open starts a session. Close it to free its memory and its scratch folder.
func Open(ctx context.Context, o Options) (*Session, error) {
	s := &Session{memory: o.Memory}
	if s.memory == 0 {
		s.memory = DefaultMemory
	}
	if s.memory < MinMemory {
		return nil, fmt.Errorf("a memory cap of %d bytes is too small: allow at least %d MiB", o.Memory, MinMemory>>20)
	}
	s.threads = Threads(o.Threads, s.memory)

	var err error
	if s.scratch, err = disk.NewScratch(o.TempDir); err != nil {
		return nil, fmt.Errorf("make a scratch folder: %w", err)
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start DuckDB: %w", err), s.Close())
	}
	return s, nil
}

// Threads returns how many threads a session with so much memory has, given Options.Threads.
func Threads(asked int, memory int64) int {
	if asked <= 0 {
		asked = runtime.GOMAXPROCS(0)
	}
	return max(1, min(asked, int(memory/memoryPerThread)))
}

func (s *Session) start(ctx context.Context) error {
	settings := url.Values{
		"autoinstall_known_extensions": {"false"},
		"autoload_known_extensions":    {"false"},
		"memory_limit":                 {strconv.FormatInt(s.memory, 10) + "B"},
		"threads":                      {strconv.Itoa(s.threads)},
		"temp_directory":               {filepath.Join(s.scratch.Path, "spill")},
	}
	connector, err := duckdb.NewConnector("?"+settings.Encode(), nil)
	if err != nil {
		return err
	}
	s.db = sql.OpenDB(connector)
	err = s.Exec(ctx, `SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
		SET GLOBAL enable_geoparquet_conversion = false; SET GLOBAL enable_external_file_cache = false;
		SET GLOBAL partitioned_write_flush_threshold = 1000000000000000`) // or a sorted partition is written in several runs
	if err != nil {
		return err
	}
	return s.registerFunctions(ctx)
}

// Close ends the session and removes its scratch folder.
func (s *Session) Close() error {
	var err error
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.scratch.Remove())
}

// DB gives the session as a database/sql handle. The session still owns it.
func (s *Session) DB() *sql.DB { return s.db }

// Memory is the session's cap in bytes.
func (s *Session) Memory() int64 { return s.memory }

// Threads is the number of threads that a statement may use.
func (s *Session) Threads() int { return s.threads }

// Trim gives back to the system the memory that finished statements used. DuckDB does so when its cap is set.
func (s *Session) Trim(ctx context.Context) error {
	return s.Exec(ctx, fmt.Sprintf("SET GLOBAL memory_limit = '%dB'", s.memory))
}

// Scratch makes an empty folder, which goes at the latest when the session is closed.
func (s *Session) Scratch() (string, error) { return os.MkdirTemp(s.scratch.Path, "") }

// NewName returns a name for a table or view that no other call returns. It needs no quoting if prefix needs none.
func (s *Session) NewName(prefix string) string {
	return prefix + "_" + strconv.FormatInt(s.names.Add(1), 10)
}

// Exec runs statements. Cancelling ctx interrupts them.
func (s *Session) Exec(ctx context.Context, query string, args ...any) error {
	defer pulse.Computing(ctx)()
	_, err := s.db.ExecContext(ctx, query, args...)
	return err
}

// OutOfMemory reports whether a statement failed at the session's cap.
func OutOfMemory(err error) bool {
	var e *duckdb.Error
	return errors.As(err, &e) && e.Type == duckdb.ErrorTypeOutOfMemory
}

// Query runs a query. Its whole result is held in memory, outside the cap.
func (s *Session) Query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	defer pulse.Computing(ctx)()
	return s.db.QueryContext(ctx, query, args...)
}

// QueryRow runs a query that gives one row.
func (s *Session) QueryRow(ctx context.Context, query string, args ...any) *sql.Row {
	defer pulse.Computing(ctx)()
	return s.db.QueryRowContext(ctx, query, args...)
}

// Appender loads rows into a table quickly. They are visible after Close.
type Appender struct {
	conn     *sql.Conn
	appender *duckdb.Appender
}

// Appender starts to load an existing table, named without quotes.
func (s *Session) Appender(ctx context.Context, table string) (*Appender, error) {
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	a := &Appender{conn: conn}
	err = conn.Raw(func(raw any) (err error) {
		a.appender, err = duckdb.NewAppenderFromConn(raw.(driver.Conn), "", table)
		return err
	})
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return a, nil
}

// AppendRow adds one row: nil for NULL, a slice for a list, map[string]any or a struct for a struct.
func (a *Appender) AppendRow(values ...any) error {
	row := make([]driver.Value, len(values))
	for i, v := range values {
		row[i] = v
	}
	return a.appender.AppendRow(row...)
}

// Close stores the rows. A second call does nothing.
func (a *Appender) Close() error {
	if a.conn == nil {
		return nil
	}
	err := errors.Join(a.appender.Close(), a.conn.Close())
	a.conn = nil
	return err
}
