// Package gateway speaks Trino's client protocol in front of a coordinator, and rewrites queries to read less.
//
// It is a reverse proxy that keeps the Host header, so the links that Trino hands out lead back through it.
// It has no credentials of its own: every request that it makes carries the caller's headers. Package plan decides
// what a query becomes; this package makes sure that the caller cannot tell the difference, but for the time taken.
package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"runtime/debug"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/sastrugi/sastrugi/gateway/plan"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

const statementPath = "/v1/statement"

var (
	queries  = metrics.Counter("gateway_queries_total", "Statements sent through the gateway, by what it did with them.", "outcome")
	rewrites = metrics.Counter("gateway_rewrites_total", "Rewritten queries, by kind of rewrite; a query may take several.", "kind")
	resent   = metrics.Counter("gateway_resubmissions_total", "Rewritten queries that were sent again as the original.")
	checks   = metrics.Counter("gateway_checks_total", "Checks of a caller's right to run a query, by how each ended.", "result")
	planning = metrics.Seconds("gateway_planning_seconds", "Time that a statement spent in the gateway before it was sent on.", "outcome")
)

// Options configure a Gateway.
type Options struct {
	Trino *url.URL
	// Transport reaches Trino. By default it is NewTransport.
	Transport http.RoundTripper
	// ForwardHeaders adds the X-Forwarded headers that a request lacks.
	ForwardHeaders bool
	Log            *slog.Logger
}

// NewTransport returns a transport that leaves compression to the client and keeps many connections open.
func NewTransport() *http.Transport {
	t := http.DefaultTransport.(*http.Transport).Clone()
	t.Proxy, t.DisableCompression, t.ForceAttemptHTTP2 = nil, true, false
	t.MaxIdleConns, t.MaxIdleConnsPerHost = 1024, 1024
	return t
}

// Gateway is the HTTP handler that clients of Trino talk to.
type Gateway struct {
	Options
	planner     *plan.Planner
	proxy       *httputil.ReverseProxy
	permits     *lru.Cache[permitKey, permit]
	definitions *lru.Cache[permitKey, definition]
	watched     watchList
	// checkTimeout is how long a query waits for its access check.
	checkTimeout time.Duration
}

// New returns a Gateway.
func New(planner *plan.Planner, o Options) *Gateway {
	if o.Transport == nil {
		o.Transport = NewTransport()
	}
	if o.Log == nil {
		o.Log = slog.New(slog.DiscardHandler)
	}
	g := &Gateway{Options: o, planner: planner, watched: watchList{byID: map[string]*watch{}}, checkTimeout: checkTimeout}
	g.permits, _ = lru.New[permitKey, permit](maxPermits) // fails only for a size below 1
	g.definitions, _ = lru.New[permitKey, definition](maxDefinitions)
	g.proxy = &httputil.ReverseProxy{
		Rewrite: g.direct, Transport: o.Transport, BufferPool: &buffers{}, ErrorHandler: g.unreachable,
		ErrorLog: slog.NewLogLogger(o.Log.Handler(), slog.LevelDebug),
	}
	return g
}

// ServeHTTP implements http.Handler.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost && r.URL.Path == statementPath {
		g.submit(w, r)
	} else if q := g.watched.find(queryID(r.URL.Path)); q != nil {
		g.follow(w, r, q)
	} else {
		g.proxy.ServeHTTP(w, r)
	}
}

func (g *Gateway) direct(r *httputil.ProxyRequest) {
	r.SetURL(g.Trino)
	r.Out.Host = r.In.Host
	if g.ForwardHeaders {
		r.SetXForwarded()
	}
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := r.In.Header.Values(name); values != nil { // whether to trust them is for Trino to say
			r.Out.Header[name] = values
		}
	}
}

// unreachable answers with a status that every client of Trino retries.
func (g *Gateway) unreachable(w http.ResponseWriter, r *http.Request, err error) {
	if r.Context().Err() == nil {
		g.Log.Warn("cannot reach Trino", "trino", g.Trino.Redacted(), "error", err)
	}
	http.Error(w, "The Sastrugi gateway cannot reach Trino; its log has the cause.", http.StatusBadGateway)
}

func (g *Gateway) submit(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, trinosql.MaxLength+1))
	if err != nil {
		http.Error(w, "Cannot read the statement: "+err.Error(), http.StatusBadRequest)
		return
	}
	start := time.Now()
	q := &watch{request: r.Clone(context.Background()), original: string(body), views: map[trinosql.TableName]string{}}
	outcome := "passed"
	if g.plan(r.Context(), q); q.plan != nil {
		outcome = "rewritten"
	}
	queries.WithLabelValues(outcome).Inc()
	planning.WithLabelValues(outcome).Observe(time.Since(start).Seconds())
	if q.plan != nil {
		g.start(w, r, q)
		return
	}
	r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), r.Body))
	g.proxy.ServeHTTP(w, r)
}

// plan sets q.plan if the query is to be rewritten. A fault in planning must not fail the query.
func (g *Gateway) plan(ctx context.Context, q *watch) {
	defer func() {
		if p := recover(); p != nil {
			g.Log.Error("planning failed, so the query passes through", "error", p, "stack", string(debug.Stack()))
		}
	}()
	h := q.request.Header
	if !mayRewrite(h) || !utf8.ValidString(q.original) || g.watched.full() {
		return
	}
	q.plan = g.planner.Rewrite(ctx, plan.Query{
		SQL: q.original, Catalog: h.Get("X-Trino-Catalog"), Schema: h.Get("X-Trino-Schema"), TimeZone: h.Get("X-Trino-Time-Zone"),
		Prepared: func(name string) (string, bool) { return prepared(h, name) },
		View: func(catalog, schema, name string) (string, bool) {
			return g.viewQuery(ctx, q, trinosql.TableName{Catalog: catalog, Schema: schema, Table: name})
		},
	}, func(c plan.Check) bool {
		q.permit = keyOf(h, c)
		return g.permitted(ctx, q, c)
	})
	// A write cannot be taken back once it runs, so its views are checked now. Like its tables, they are then pinned.
	if q.plan != nil && q.plan.Writes() && g.viewsHold(ctx, q) != nil {
		q.plan = nil
	}
}

// mayRewrite reports whether a request's session is one that the planner understands and that can be tried twice.
func mayRewrite(h http.Header) bool {
	transaction := h.Get("X-Trino-Transaction-Id")
	scheme, _, _ := strings.Cut(h.Get("Authorization"), " ")
	_, charset, _ := strings.Cut(strings.ToLower(h.Get("Content-Type")), "charset=")
	return (transaction == "" || strings.EqualFold(transaction, "none")) && // a failure would abort it
		!strings.EqualFold(scheme, "negotiate") && // a Kerberos token is good for one request
		h.Get("X-Trino-Path") == "" && // a function's name may mean another function
		(charset == "" || charset == "utf-8") && h.Get("Content-Encoding") == "" && h.Get("X-Presto-User") == ""
}

// prepared finds a statement in the session's headers.
func prepared(h http.Header, name string) (text string, ok bool) {
	found := 0
	for entry := range strings.SplitSeq(strings.Join(h.Values("X-Trino-Prepared-Statement"), ","), ",") {
		key, value, _ := strings.Cut(entry, "=")
		key, keyErr := url.QueryUnescape(strings.TrimSpace(key))
		if keyErr == nil && key == name {
			var err error
			if text, err = url.QueryUnescape(strings.TrimSpace(value)); err != nil {
				return "", false
			}
			found++
		}
	}
	return text, found == 1
}

// maxReply bounds a reply that is held in memory. Trino sends at most 128 MB of rows at a time.
const maxReply = 512 << 20

// reply is a whole answer from Trino.
type reply struct {
	status int
	header http.Header
	body   []byte
	page   page
}

// send makes a request of Trino with the host and headers of the caller's request.
func (g *Gateway) send(ctx context.Context, as *http.Request, method, uri, body string) (*reply, error) {
	target, err := url.Parse(uri)
	if err != nil {
		return nil, err
	}
	out, err := http.NewRequestWithContext(ctx, method, "/", strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	out.URL = &url.URL{Path: target.Path, RawPath: target.RawPath, RawQuery: target.RawQuery}
	out.Header = as.Header.Clone()
	for _, name := range []string{"Accept-Encoding", "Connection", "Content-Length", "Expect", "Http2-Settings", "Te", "Upgrade"} {
		out.Header.Del(name)
	}
	g.direct(&httputil.ProxyRequest{In: as, Out: out})
	resp, err := g.Transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	r := &reply{status: resp.StatusCode, header: resp.Header}
	if r.body, err = io.ReadAll(io.LimitReader(resp.Body, maxReply+1)); err != nil {
		return nil, err
	} else if len(r.body) > maxReply {
		return nil, errors.New("the reply is too large")
	}
	if r.status == http.StatusOK && method != http.MethodDelete {
		if r.page, err = readPage(r.body); err != nil {
			return nil, fmt.Errorf("the reply is not Trino's: %w", err)
		}
	}
	return r, nil
}

func (g *Gateway) relay(w http.ResponseWriter, r *http.Request, answer *reply, err error) {
	if err != nil {
		g.unreachable(w, r, err)
		return
	}
	for name, values := range answer.header {
		if name != "Connection" && name != "Keep-Alive" {
			w.Header()[name] = values
		}
	}
	w.WriteHeader(answer.status)
	_, _ = w.Write(answer.body) // a client that has gone asks again or not at all
}

// buffers spares the proxy an allocation for every reply.
type buffers struct{ pool sync.Pool }

const bufferSize = 32 << 10

func (b *buffers) Get() []byte {
	if buffer, ok := b.pool.Get().(*[bufferSize]byte); ok {
		return buffer[:]
	}
	return make([]byte, bufferSize)
}

func (b *buffers) Put(buffer []byte) { b.pool.Put((*[bufferSize]byte)(buffer)) }
