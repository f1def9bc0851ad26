package capture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/sastrugi/sastrugi/capture/internal/event"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/internal/units"
)

const (
	maxRequests  = 1024
	memoryBudget = 2 * event.MaxKept
	// freeBytes is what an event may hold without drawing on the budget, so a few huge ones cannot shut out the rest.
	freeBytes = 32 << 10
	bodyTime  = 2 * time.Minute
)

var (
	errOverloaded = errors.New("overloaded")
	errEncoding   = errors.New("unsupported Content-Encoding")
	errCutShort   = errors.New("the request's body did not arrive whole")

	eventBytes = metrics.Counter("capture_received_bytes_total", "Bytes of events read, after gzip is undone.")
)

// Refusal says why an event was not taken.
type Refusal struct {
	// Status is 503 if the sender should try again, and otherwise a 4xx.
	Status int
	Reason string
}

// Receive takes the one event in a request from Trino's listener. Once it has returned nil, the event is durable,
// or is of a kind that is not logged. It writes nothing to w.
func (s *Service) Receive(w http.ResponseWriter, r *http.Request) *Refusal {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTime)) // not every writer has deadlines
	err := s.receive(r)
	if err == nil {
		return nil
	}
	outcome, status := refusalOf(err)
	if s.counts.add(outcome, 1, err.Error()) {
		s.opts.Log.Warn("refused an event", "reason", err, "from", r.RemoteAddr)
	}
	if r.Header.Get("Expect") == "" {
		// A client that is cut off while it sends sees a broken connection, and not the reason.
		_, _ = io.CopyN(io.Discard, r.Body, 4*s.opts.MaxEventBytes)
	}
	return &Refusal{status, err.Error()}
}

// TurnedAway counts an event that was refused before Receive could see it, as for its token.
func (s *Service) TurnedAway(r *http.Request, refusal Refusal) {
	outcome := refusedUnavailable
	switch refusal.Status {
	case http.StatusUnauthorized:
		outcome = refusedNoToken
	case http.StatusForbidden:
		outcome = refusedForbidden
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // empty if the listener has no such address
	if s.counts.add(outcome, 1, fmt.Sprintf("from %s: %s", host, refusal.Reason)) {
		s.opts.Log.Warn("refused an event", "reason", refusal.Reason, "from", r.RemoteAddr)
	}
}

func refusalOf(err error) (outcome string, status int) {
	switch {
	case errors.Is(err, event.ErrTooLarge):
		return refusedTooLarge, http.StatusRequestEntityTooLarge
	case errors.Is(err, errEncoding):
		return refusedMalformed, http.StatusUnsupportedMediaType
	case errors.Is(err, event.ErrMalformed):
		return refusedMalformed, http.StatusBadRequest
	case errors.Is(err, errCutShort):
		return refusedCutShort, http.StatusRequestTimeout // one of the few 4xx that the listener retries
	case errors.Is(err, errOverloaded):
		return refusedOverloaded, http.StatusServiceUnavailable
	}
	return refusedUnavailable, http.StatusServiceUnavailable
}

func (s *Service) receive(r *http.Request) error {
	if r.ContentLength > s.opts.MaxEventBytes {
		return s.tooLarge()
	}
	if backlog := s.spool.bytes.Load(); backlog > s.opts.MaxSpoolBytes {
		return fmt.Errorf("%w: %s of events wait to land in the query log, which is past capture.max_spool_size", errOverloaded, units.Bytes(backlog))
	}
	if !s.requests.TryAcquire(1) {
		return fmt.Errorf("%w: %d events are in flight", errOverloaded, maxRequests)
	}
	defer s.requests.Release(1)

	var held int64
	defer func() { s.memory.Release(held) }()
	e, err := s.decode(r, func(n int) error {
		if more := int64(n) - freeBytes - held; more > 0 {
			if !s.memory.TryAcquire(more) {
				return fmt.Errorf("%w: the events in flight hold %s", errOverloaded, units.Bytes(memoryBudget))
			}
			held += more
		}
		return nil
	})
	if err != nil {
		return err
	}
	// The event has arrived whole: keep it even if its sender hangs up.
	return s.accept(context.WithoutCancel(r.Context()), e)
}

func (s *Service) accept(ctx context.Context, e *event.Event) error {
	if outcome := skipped(e); outcome != "" {
		s.counts.add(outcome, 1, "")
		return nil
	}
	a, err := s.analyse(ctx, e, time.Now())
	if err != nil {
		return err
	}
	if err := s.spool.put(ctx, a.encoded); err != nil {
		return fmt.Errorf("cannot store the event: %w", err)
	}
	s.counts.add(accepted, 1, "")
	if a.failure != nil {
		s.counts.add(notAnalysed, 1, "query "+a.entry.QueryID)
	}
	if a.tables.doubt != nil {
		s.counts.add(hiddenInDoubt, 1, a.tables.doubt.Error())
	}
	return nil
}

func (s *Service) tooLarge() error {
	return fmt.Errorf("%w: the limit is %s; lower event.max-output-stage-size in Trino, or raise capture.max_event_size",
		event.ErrTooLarge, units.Bytes(s.opts.MaxEventBytes))
}

func (s *Service) decode(r *http.Request, reserve func(int) error) (*event.Event, error) {
	body := &meter{r: r.Body, left: s.opts.MaxEventBytes, past: s.tooLarge, blame: errCutShort}
	switch encoding := r.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
	case "gzip", "x-gzip":
		unzipped, err := gzip.NewReader(body)
		if err != nil {
			return nil, blamed(errBadGzip, err)
		}
		body = &meter{r: unzipped, left: s.opts.MaxEventBytes, past: s.tooLarge, blame: errBadGzip}
	default:
		return nil, fmt.Errorf("%w %.40q: send gzip or none", errEncoding, encoding)
	}
	e, err := event.Decode(body, reserve)
	eventBytes.WithLabelValues().Add(float64(s.opts.MaxEventBytes - body.left))
	return e, err
}

var errBadGzip = fmt.Errorf("%w: bad gzip", event.ErrMalformed)

// blamed puts err down to cause, unless its cause is already known.
func blamed(cause, err error) error {
	if errors.Is(err, errCutShort) || errors.Is(err, event.ErrTooLarge) {
		return err
	}
	return fmt.Errorf("%w: %s", cause, err.Error())
}

// meter limits a reader, and says whose fault its errors are.
type meter struct {
	r     io.Reader
	left  int64
	past  func() error
	blame error
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.r.Read(p)
	if m.left -= int64(n); m.left < 0 {
		return 0, m.past()
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = blamed(m.blame, err)
	}
	return n, err
}
