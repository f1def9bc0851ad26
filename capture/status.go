package capture

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
)

// The outcomes that are counted. They are stored, and are the labels of a metric.
const (
	accepted      = "accepted"
	landed        = "landed"
	imported      = "imported"
	duplicate     = "duplicate"
	notAnalysed   = "not_analysed"
	hiddenInDoubt = "hidden_in_doubt"
	skippedOwn    = "skipped_own"
	skippedEarly  = "skipped_not_completed"
	landingFailed = "landing_failed"

	refusedPrefix      = "refused_"
	refusedMalformed   = refusedPrefix + "malformed"
	refusedTooLarge    = refusedPrefix + "too_large"
	refusedCutShort    = refusedPrefix + "cut_short"
	refusedOverloaded  = refusedPrefix + "overloaded"
	refusedUnavailable = refusedPrefix + "unavailable"
	refusedNoToken     = refusedPrefix + "unauthenticated"
	refusedForbidden   = refusedPrefix + "forbidden"
)

const reportInterval = 5 * time.Second

var (
	eventsTotal  = metrics.Counter("capture_events_total", "Query events, by what became of them.", "outcome")
	spoolEvents  = metrics.Gauge("capture_spool_events", "Acknowledged events that have not landed in the query log.")
	spoolBytes   = metrics.Gauge("capture_spool_bytes", "The size of those events in the spool.")
	spoolSeconds = metrics.Gauge("capture_spool_age_seconds", "How long the oldest of them has waited.")
)

// Run publishes this process's counts, and watches the backlog, until ctx ends. Every daemon runs it.
func (s *Service) Run(ctx context.Context) error {
	for {
		b, err := s.spool.measure(ctx)
		if err := errors.Join(err, s.counts.save(ctx)); err != nil && ctx.Err() == nil {
			return err
		}
		age := 0.0
		if b.Events > 0 {
			age = time.Since(b.Oldest).Seconds()
		}
		spoolEvents.WithLabelValues().Set(float64(b.Events))
		spoolBytes.WithLabelValues().Set(float64(b.Bytes))
		spoolSeconds.WithLabelValues().Set(age)
		select {
		case <-time.After(reportInterval):
		case <-ctx.Done():
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), reportInterval)
			defer cancel()
			return s.counts.save(last)
		}
	}
}

// Status is the state of capture.
type Status struct {
	Counts  []Count `json:"counts" doc:"What became of events and imported queries, by outcome."`
	Causes  []Cause `json:"causes" doc:"The latest 20 different causes of each outcome, newest first."`
	Refused int64   `json:"refused" doc:"The sum of the outcomes that start with refused_."`
	Waiting Backlog `json:"waiting" doc:"Acknowledged events that have not landed yet."`
	Log     LogSize `json:"log"`
}

// LogSize describes the query log.
type LogSize struct {
	Table lake.Name `json:"table"`
	Rows  int64     `json:"rows"`
	Files int64     `json:"files"`
	Bytes int64     `json:"bytes"`
	Error string    `json:"error,omitempty" doc:"Why the log could not be looked at."`
}

// Status reports on every daemon that shares the state.
func (s *Service) Status(ctx context.Context) (st Status, err error) {
	if err := s.counts.save(ctx); err != nil {
		return st, err
	}
	if st.Counts, err = s.counts.read(ctx); err != nil {
		return st, err
	}
	if st.Causes, err = s.counts.readCauses(ctx); err != nil {
		return st, err
	}
	for _, c := range st.Counts {
		if strings.HasPrefix(c.Outcome, refusedPrefix) {
			st.Refused += c.Total
		}
	}
	st.Log = s.logSize(ctx)
	st.Waiting, err = s.spool.measure(ctx)
	return st, err
}

func (s *Service) logSize(ctx context.Context) LogSize {
	size := LogSize{Table: s.lake.OwnName(querylog.TableName)}
	t, err := s.lake.Load(ctx, size.Table)
	if err != nil {
		if !errors.Is(err, lake.ErrNotFound) {
			size.Error = err.Error()
		}
		return size
	}
	total := func(key string) int64 {
		n, _ := strconv.ParseInt(lake.SummaryOf(t.Head(""), key), 10, 64)
		return n
	}
	size.Rows, size.Files, size.Bytes = total("total-records"), total("total-data-files"), total("total-files-size")
	return size
}
