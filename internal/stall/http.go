package stall

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/sastrugi/sastrugi/internal/pulse"
)

// Transport returns base with the Limit on every request and reply.
func Transport(base *http.Transport) http.RoundTripper { return transport{base} }

type transport struct{ *http.Transport }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	return Do(r, t.Transport.RoundTrip)
}

// Do sends a request through send, with the Limit on its upload, on the wait for the reply, and on each read of that.
func Do(r *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context())
	w := &watch{timer: time.AfterFunc(Limit(), func() { cancel(Err) })}
	r = r.WithContext(ctx)
	if r.Body != nil && r.Body != http.NoBody {
		r.Body = upload{r.Body, ctx, w}
	}
	reply, err := send(r)
	w.answered()
	if err != nil {
		err = blame(ctx, err)
		cancel(nil)
		return nil, err
	}
	pulse.Beat(ctx)
	reply.Body = &download{ReadCloser: reply.Body, ctx: ctx, cancel: cancel, timer: w.timer}
	return reply, nil
}

// watch is the timer of one request. A server may answer before the upload ends, which must then leave the timer alone.
type watch struct {
	mu        sync.Mutex
	timer     *time.Timer
	hasAnswer bool
}

func (w *watch) sent() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.hasAnswer {
		w.timer.Reset(Limit())
	}
}

func (w *watch) answered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hasAnswer = true
	w.timer.Stop()
}

type upload struct {
	io.ReadCloser
	ctx   context.Context
	watch *watch
}

func (u upload) Read(p []byte) (int, error) {
	u.watch.sent()
	pulse.Beat(u.ctx)
	return u.ReadCloser.Read(p)
}

type download struct {
	io.ReadCloser
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

func (d *download) Read(p []byte) (int, error) {
	d.timer.Reset(Limit())
	n, err := d.ReadCloser.Read(p)
	d.timer.Stop()
	if n > 0 {
		pulse.Beat(d.ctx)
	}
	if errors.Is(err, io.EOF) {
		return n, err
	}
	return n, blame(d.ctx, err)
}

func (d *download) Close() error {
	defer d.cancel(nil)
	return d.ReadCloser.Close()
}

// maxWholeReply bounds what ReadWhole keeps. A page of a listing or of rows has a few megabytes at most.
const maxWholeReply = 64 << 20

// ReadWhole returns a reply with its body in memory, so that a break shows while the request can still be sent again.
func ReadWhole(reply *http.Response) (*http.Response, error) {
	defer reply.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxWholeReply))
	if err != nil {
		return nil, fmt.Errorf("the reply broke off: %w", err)
	}
	whole := *reply
	whole.Body = io.NopCloser(bytes.NewReader(body))
	return &whole, nil
}

// MaxRetryAfter is the longest that one call waits, in all, because a server asks it to.
const MaxRetryAfter = time.Minute

// RetryAfter returns how long a reply asks its client to wait, or 0.
func RetryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(text); err == nil {
		return max(0, time.Until(at))
	}
	return 0
}
