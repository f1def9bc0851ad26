package capture

import (
	"bytes"

	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

// numbered returns a function that gives copies of one event, each with its own query id.
func numbered(t *testing.T) func(n int) []byte {
	template := recorded(t, "434", "alias", set("metadata.queryId", "@ID@"))
	return func(n int) []byte { return bytes.Replace(template, []byte("@ID@"), fmt.Appendf(nil, "q%04d", n), 1) }
}

func (f fixture) expectQueries(count int) {
	f.Helper()
	ids := convert(f.logged(), func(r querylog.Row) string { return r.QueryID })
	slices.Sort(ids)
	if rows, distinct := len(ids), len(slices.Compact(ids)); rows != count || distinct != count {
		f.Errorf("%d rows of %d queries, want %d", rows, distinct, count)
	}
	if status, err := f.Status(f.Context()); err != nil || status.Waiting.Events != 0 || status.Log.Rows != int64(count) {
		f.Errorf("status %+v, %v", status, err)
	}
}

func TestEventSentAgainIsLoggedOnce(t *testing.T) {
	f, event := setUp(t, Options{}), numbered(t)
	f.send(event(1), event(1))
	f.expectQueries(1)
	f.send(event(1), event(2))
	if refusal := f.post(bytes.NewReader(zipped(event(3))), "Content-Encoding", "gzip"); refusal != nil {
		t.Fatal(refusal)
	}
	f.expectQueries(3)
	if a, l, d := f.count(accepted), f.count(landed), f.count(duplicate); a != 5 || l != 3 || d != 2 {
		t.Errorf("accepted %d, landed %d, duplicates %d", a, l, d)
	}
}

func TestWhatIsLeftOutAndWhatIsOnlyCounted(t *testing.T) {
	f := setUp(t, Options{})
	f.send(
		recorded(t, "476", "join", set("context.source", "sastrugi")),
		recorded(t, "476", "explain", set("metadata.query", trinosql.CheckMarker+"EXPLAIN SELECT 1")),
		recorded(t, "476", "alias", set("metadata.queryState", "QUEUED")),
		[]byte(`{"queryId": "q", "stageId": "0", "taskId": "1"}`),
		recorded(t, "476", "alias"),
		recorded(t, "476", "syntax-error"),
	)
	f.expectQueries(2)
	if own, early, failed := f.count(skippedOwn), f.count(skippedEarly), f.count(notAnalysed); own != 2 || early != 2 || failed != 1 {
		t.Errorf("own %d, not completed %d, not analysed %d", own, early, failed)
	}
}

func TestRefusalsNameTheirCause(t *testing.T) {
	f := setUp(t, Options{MaxEventBytes: 20 << 20})
	good := string(recorded(t, "434", "alias"))
	text := func(s string) io.Reader { return strings.NewReader(s) }
	cases := []struct {
		body     io.Reader
		encoding string
		status   int
		cause    string
	}{
		{text(""), "", 400, "expected a JSON object, but the JSON ends"},
		{text("<html>"), "", 400, "found '<'"},
		{text(good[:len(good)/2]), "", 400, "the JSON ends at byte"},
		{text(good + good), "", 400, "nothing after the event"},
		{text(`{"a": [1,], "b": 2}`), "", 400, "a JSON value at byte 9"},
		{text(`{"hello": "world"}`), "", 400, "no metadata.queryId"},
		{text(`{"a":` + strings.Repeat("[", 100_000)), "", 400, "nested more than"},
		{bytes.NewReader(recorded(t, "434", "alias", set("createTime", "9999-01-01T00:00:00Z"))), "", 400, "time"},
		{text(good), "gzip", 400, "bad gzip"},
		{bytes.NewReader(zipped([]byte(good))[:300]), "gzip", 400, "bad gzip"},
		{text(good), "br", 415, "gzip or none"},
		{io.MultiReader(text(good[:100]), iotest.ErrReader(io.ErrUnexpectedEOF)), "", 408, "did not arrive whole"},
		{withPayload([]byte(good), 21<<20), "", 413, "the limit is 20"},
		{text(strings.Repeat(" ", 21<<20)), "", 413, "capture.max_event_size"},
		{bytes.NewReader(zipped(make([]byte, 0))), "gzip", 400, "a JSON object"},
		{bytes.NewReader(zipped(bytes.Repeat([]byte(" "), 21<<20))), "gzip", 413, "the limit is 20"},
		{text(`{"metadata": {"query": "` + strings.Repeat("x", 17<<20) + `"}}`), "", 413, "more than 16 MiB"},
	}
	for i, c := range cases {
		if r := f.post(c.body, "Content-Encoding", c.encoding); r == nil || r.Status != c.status || !strings.Contains(r.Reason, c.cause) {
			t.Errorf("case %d: got %+v, want %d %q", i, r, c.status, c.cause)
		}
	}
	if status, err := f.Status(t.Context()); err != nil || status.Refused != int64(len(cases)) || status.Waiting.Events != 0 {
		t.Errorf("status %+v, %v", status, err)
	}
	if !f.memory.TryAcquire(memoryBudget) {
		t.Error("a refused event kept its memory")
	}
}

var payloadChunk = strings.Repeat(`{\"stageId\" : \"20250301.0\",\n  \"path\" : \"a\\\\b\"} `, 1000)

// withPayload streams an event with a payload of about the given size.
func withPayload(event []byte, size int) io.Reader {
	before, after, _ := bytes.Cut(event, []byte(`"metadata":{`))
	parts := []io.Reader{bytes.NewReader(before), strings.NewReader(`"metadata":{"payload":"`)}
	for range size / len(payloadChunk) {
		parts = append(parts, strings.NewReader(payloadChunk))
	}
	return io.MultiReader(append(parts, strings.NewReader(`",`), bytes.NewReader(after))...)
}

func TestManyHugeEventsAtOnceNeedLittleMemory(t *testing.T) {
	f, event := setUp(t, Options{}), numbered(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var wg sync.WaitGroup
	for n := range 8 {
		wg.Go(func() {
			if refusal := f.post(withPayload(event(n), []int{13e6, 40e6}[n%2])); refusal != nil {
				t.Error(refusal)
			}
		})
	}
	wg.Wait()
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 10e6 {
		t.Errorf("212 MB of events allocated %d bytes", allocated)
	}
	f.expectQueries(8)
}

func TestOverloadAsksForARetry(t *testing.T) {
	f, event := setUp(t, Options{MaxSpoolBytes: 100}), numbered(t)
	expect503 := func(body []byte, cause string) {
		t.Helper()
		if r := f.post(bytes.NewReader(body)); r == nil || r.Status != http.StatusServiceUnavailable || !strings.Contains(r.Reason, cause) {
			t.Errorf("got %+v, want 503 %q", r, cause)
		}
	}
	f.requests.TryAcquire(maxRequests)
	expect503(event(1), "in flight")
	f.requests.Release(maxRequests)

	f.memory.TryAcquire(memoryBudget)
	expect503(recorded(t, "434", "alias", set("metadata.query", strings.Repeat("x", 1<<20))), "in flight hold")
	f.send(event(1))
	expect503(event(2), "max_spool_size")
	f.expectQueries(1)
	f.send(event(2))
	f.expectQueries(2)

	check(t, f.db.Close())
	expect503(event(3), "cannot store")
}

func TestLandingSurvivesACrashAtEveryStep(t *testing.T) {
	f, event := setUp(t, Options{}), numbered(t)
	sent := 0
	for _, mode := range []laketest.Mode{laketest.Crash, laketest.LoseReply} {
		for n, fired := 0, true; fired; n++ {
			sent++
			f.send(event(sent))
			f.tables.Faults.At(n, mode, "Write", "Commit")
			_, err := f.Land(t.Context())
			if fired = f.tables.Faults.Clear(); !fired {
				check(t, err)
			}
		}
	}
	// The log has the batch, and the process dies before it can delete from the spool.
	f.send(event(0))
	_, entries, err := f.spool.take(t.Context(), 1<<62)
	check(t, err)
	check(t, f.withLog(t.Context(), func(log *querylog.Log, sess *duck.Session) error {
		_, err := log.Append(t.Context(), sess, entries)
		return err
	}))
	f.expectQueries(sent + 1)
	if f.count(landingFailed) == 0 {
		t.Error("no failure was counted")
	}
}

func TestDaemonsReceiveAndLandAtOnce(t *testing.T) {
	f, event := setUp(t, Options{}), numbered(t)
	const daemons, each = 3, 60
	var wg sync.WaitGroup
	for d := range daemons {
		daemon := fixture{t, New(f.lake, f.db, f.opts), f.tables}
		for half := range 2 {
			wg.Go(func() {
				for n := half; n < each; n += 2 { // each event goes to two daemons
					if refusal := daemon.post(bytes.NewReader(event(d*each/2 + n))); refusal != nil {
						t.Error(refusal)
					}
					if n%25 == 0 {
						if _, err := daemon.Land(t.Context()); err != nil {
							t.Error(err)
						}
					}
				}
			})
		}
	}
	wg.Wait()
	f.expectQueries((daemons + 1) * each / 2)
}

func TestRetentionAndCompaction(t *testing.T) {
	f := setUp(t, Options{Retention: 48 * time.Hour})
	now := time.Date(2025, 3, 10, 12, 0, 0, 0, time.UTC)
	check(t, f.Maintain(t.Context(), now))
	for n, age := range []time.Duration{100, 24, 25, 26} {
		f.send(recorded(t, "434", "alias", set("metadata.queryId", fmt.Sprint(n)), set("createTime", now.Add(-age*time.Hour))))
		_, err := f.Land(t.Context())
		check(t, err)
	}
	check(t, f.Maintain(t.Context(), now))
	if size := f.logSize(t.Context()); size.Rows != 3 || size.Files != 1 {
		t.Errorf("the log is %+v, want 3 rows in 1 file", size)
	}
}

func TestOnlyTheLatestCausesAreKept(t *testing.T) {
	f := setUp(t, Options{})
	for i := range 2 * keptCauses {
		f.counts.add(refusedMalformed, 1, fmt.Sprint("cause ", i))
		check(t, f.counts.save(t.Context()))
	}
	status, err := f.Status(t.Context())
	if err != nil || len(status.Causes) != keptCauses || status.Refused != 2*keptCauses {
		t.Errorf("got %+v, %v", status, err)
	}
}
