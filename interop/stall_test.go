//go:build interop

package interop

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/api"
	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/testing/badnet"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/monitor"
)

// stallLake is a catalog on S3 behind a gate, which never answers the requests that a test picks.
type stallLake struct {
	*laketest.Lake
	config string
	timed  bool // the default limit applies, and so does the promise of 90 s

	mu     sync.Mutex
	picked map[string]*regexp.Regexp // by table
	began  map[string]time.Time      // when each table's first request stalled
}

func newStallLake(t *testing.T) *stallLake {
	s := &stallLake{Lake: laketest.New(t), timed: os.Getenv("SASTRUGI_TIMED_STALLS") == "1",
		picked: map[string]*regexp.Regexp{}, began: map[string]time.Time{}}
	server := engines.S3(t)
	c := config.Catalog{Type: "jdbc", URI: config.Secret(engines.Postgres(t)), Warehouse: server.Prefix(t), Properties: server.Properties()}
	s.Attach("far", backendsOpen(t, "far", c))
	gate, address := badnet.NewGate(t, server.Endpoint)
	gate.Apply(t, s.rule)
	c.Properties = server.Properties()
	c.Properties["s3.endpoint"] = address
	s.config = "catalogs:\n" + backendsEntry("far", c)
	if !s.timed {
		s.config = "stall_timeout: 1s\n" + s.config
	}
	return s
}

func (s *stallLake) rule(request string) *badnet.Reply {
	s.mu.Lock()
	defer s.mu.Unlock()
	line, _, _ := strings.Cut(request, "\n")
	for table, picked := range s.picked {
		if strings.Contains(line, table) && picked.MatchString(line) {
			if s.began[table].IsZero() {
				s.began[table] = time.Now()
			}
			return &badnet.Reply{}
		}
	}
	return nil
}

func (s *stallLake) table(name string) *laketest.Table {
	tb := s.Table("far.db."+name, "id long")
	tb.Append(laketest.Row{"id": 1})
	tb.Append(laketest.Row{"id": 2})
	return tb
}

// stall picks the requests whose first line holds a table's name and matches a pattern.
func (s *stallLake) stall(table, pattern string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.picked[table] = regexp.MustCompile(pattern)
}

func (s *stallLake) since(table string) (_ time.Duration, stalled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.began[table]), !s.began[table].IsZero()
}

// ended checks what a worker said when it gave up on a table.
func (s *stallLake) ended(t *testing.T, table, said string) {
	took, stalled := s.since(table)
	if !stalled || !strings.Contains(said, "stalled: the server made no progress") || s.timed && took > 90*time.Second {
		t.Errorf("%s: stalled is %v; after %.0f s it said: %s", table, stalled, took.Seconds(), said)
	} else {
		t.Logf("%s: %.0f s", table, took.Seconds())
	}
}

func TestStallsEndEveryWorker(t *testing.T) {
	s := newStallLake(t)
	stages := map[string]string{
		"metadata": `^GET .*\.metadata\.json`, "manifest": `^GET .*\.avro`, "data": `^GET .*\.parquet`,
		"upload": `^PUT `, "listing": `^GET .*list-type`,
	}
	var running sync.WaitGroup
	var cases []func()
	for _, worker := range []struct{ command, stages string }{
		{"optimize TABLE --all", "metadata manifest data upload"},
		{"index TABLE --bloom id", "manifest data"},
		{"rollup create TABLE by_id --by id", "manifest data"},
		{"clean TABLE --snapshots-older-than 0s --orphans-older-than 0s", "manifest listing upload"},
		{"replicate TABLE TABLE_copy", "manifest data upload"},
		{"verify TABLE", "metadata manifest"},
		{"inspect TABLE", "manifest"},
	} {
		for stage := range strings.FieldsSeq(worker.stages) {
			name := strings.Fields(worker.command)[0] + "_" + stage
			args := strings.Fields(strings.ReplaceAll(worker.command, "TABLE", s.table(name).Name.String()))
			d := engines.Configure(t, s.config)
			s.stall(name, stages[stage])
			cases = append(cases, func() {
				out, err := d.TryCLI(t, args...)
				s.ended(t, name, fmt.Sprint(out, err))
			})
		}
	}
	for _, run := range cases {
		running.Go(run)
	}
	running.Wait()
}

func TestStallsOfOneTableHoldUpNoOther(t *testing.T) {
	s := newStallLake(t)
	rewritten, watched, healthy := s.table("rewritten"), s.table("watched"), s.table("healthy")
	s.stall("rewritten", `^GET .*\.parquet`)
	s.stall("watched", `^GET .*\.metadata\.json`)
	d := engines.Daemon(t, "monitor: {interval: 200ms}\nmonitors: {all: {catalog: far}}\n"+s.config)
	var stuck, behind api.OptimizeReply
	d.JSON(t, &stuck, "optimize", rewritten.Name.String(), "--all", "--no-wait")
	engines.Eventually(t, time.Minute, func() error {
		if _, stalled := s.since("rewritten"); !stalled {
			return fmt.Errorf("job %d has not reached the data", stuck.Job.ID)
		}
		return nil
	})
	d.JSON(t, &behind, "optimize", healthy.Name.String(), "--all", "--no-wait")

	await := func(table, path string) { // until the daemon names the stall there
		var said any
		engines.Eventually(t, 3*time.Minute, func() error {
			if d.API(t, "GET", path, nil, &said); !strings.Contains(fmt.Sprint(said), "stalled") {
				return fmt.Errorf("%s gives %v", path, said)
			}
			return nil
		})
		s.ended(t, table, fmt.Sprint(said))
	}
	await(watched.Name.Table, "/api/v1/catalog-polls")
	await(rewritten.Name.Table, "/api/v1/jobs?table="+rewritten.Name.String())
	d.CLI(t, "jobs", "wait", fmt.Sprint(behind.Job.ID))
	engines.Eventually(t, 3*time.Minute, func() error {
		var events []monitor.Event
		d.API(t, "GET", "/api/v1/table-events?monitor=all&table="+healthy.Name.String(), nil, &events)
		if len(events) == 0 {
			return fmt.Errorf("the monitor has not seen %s", healthy.Name)
		}
		return nil
	})
	took, _ := s.since("rewritten")
	t.Logf("the other table was rewritten and seen %.0f s after the stall", took.Seconds())
}
