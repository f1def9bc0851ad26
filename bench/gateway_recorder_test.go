//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/trinosql"
)

// recordedStatement is what Trino was sent, and what came of it.
type recordedStatement struct {
	sql       string // as the client wrote it
	rewritten bool
	failed    bool
	bytes     int64
	start     time.Time
	took      time.Duration
}

// statementRecorder is a proxy in front of Trino that notes every statement.
type statementRecorder struct {
	*httptest.Server
	mu   sync.Mutex
	all  []*recordedStatement
	byID map[string]*recordedStatement
}

func newStatementRecorder(t *testing.T, trino string) *statementRecorder {
	r := &statementRecorder{byID: map[string]*recordedStatement{}}
	target := indexMust(url.Parse(trino))
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		start, sent := time.Now(), indexMust(io.ReadAll(req.Body))
		req.Body = io.NopCloser(bytes.NewReader(sent))
		req.Header.Del("Accept-Encoding")
		proxy := httputil.NewSingleHostReverseProxy(target)
		proxy.ModifyResponse = func(resp *http.Response) error {
			reply, err := io.ReadAll(resp.Body)
			resp.Body = io.NopCloser(bytes.NewReader(reply))
			r.note(string(sent), reply, start)
			return err
		}
		proxy.ServeHTTP(w, req)
	}))
	t.Cleanup(r.Close)
	return r
}

func (r *statementRecorder) note(sent string, reply []byte, start time.Time) {
	var page struct {
		ID    string
		Error any
		Stats struct{ PhysicalInputBytes int64 }
	}
	if json.Unmarshal(reply, &page) != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if sent != "" {
		s := &recordedStatement{sql: sent, start: start}
		if original, ok := trinosql.Original(sent); ok {
			s.sql, s.rewritten = original, true
		}
		r.all, r.byID[page.ID] = append(r.all, s), s
	}
	if s := r.byID[page.ID]; s != nil {
		s.failed, s.bytes, s.took = page.Error != nil, page.Stats.PhysicalInputBytes, time.Since(s.start)
	}
}

// take returns the statements since it was last called.
func (r *statementRecorder) take() (all []*recordedStatement) {
	r.mu.Lock()
	defer r.mu.Unlock()
	all, r.all = r.all, nil
	return all
}
