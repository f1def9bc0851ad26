package trinodb

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/stall"
)

// coordinator takes one statement over TLS. It answers the POST with status, and each request for a page with page.
func coordinator(t *testing.T, status int, page func(w http.ResponseWriter, r *http.Request, n int32)) (posts int32, err error) {
	var statements, pages atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		switch r.Method {
		case http.MethodPost:
			statements.Add(1)
			w.WriteHeader(status)
			queued(w, r)
		case http.MethodGet:
			page(w, r, pages.Add(1))
		}
	}))
	defer server.Close()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	db, err := Open("url", server.URL+"?SSLCert="+url.QueryEscape(string(authority)), "")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	_, err = db.ExecContext(t.Context(), "DELETE FROM t")
	return statements.Load(), err
}

func queued(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintf(w, `{"id": "q", "nextUri": "https://%s/next", "stats": {"state": "QUEUED"}}`, r.Host)
}

func finished(w http.ResponseWriter) { fmt.Fprint(w, `{"id": "q", "stats": {"state": "FINISHED"}}`) }

func impatient(t *testing.T) {
	stall.SetLimit(500 * time.Millisecond)
	t.Cleanup(func() { stall.SetLimit(0) })
}

func TestAStatementIsSentOnce(t *testing.T) {
	for _, status := range []int{500, 502, 503, 504} {
		if posts, err := coordinator(t, status, nil); posts != 1 || err == nil {
			t.Errorf("after %d: sent %d times, %v", status, posts, err)
		}
	}
}

func TestAQueryOutlastsALongQueueAndBrokenPages(t *testing.T) {
	impatient(t)
	posts, err := coordinator(t, http.StatusOK, func(w http.ResponseWriter, r *http.Request, n int32) {
		switch {
		case n == 1:
			<-r.Context().Done()
		case n == 3:
			w.Header().Set("Content-Length", "1000")
			fmt.Fprint(w, `{"id"`)
		case n < 40:
			time.Sleep(stall.Limit() / 25)
			queued(w, r)
		default:
			finished(w)
		}
	})
	if posts != 1 || err != nil {
		t.Errorf("sent %d times, %v", posts, err)
	}
}

func TestASilentCoordinatorFailsTheQuery(t *testing.T) {
	impatient(t)
	posts, err := coordinator(t, http.StatusOK, func(_ http.ResponseWriter, r *http.Request, _ int32) { <-r.Context().Done() })
	if posts != 1 || err == nil || !strings.Contains(err.Error(), stall.Err.Error()) {
		t.Errorf("sent %d times, %v", posts, err)
	}
}
