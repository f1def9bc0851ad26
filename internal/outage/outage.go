// Package outage lets long work wait for a server that is away for longer than its client's own retries last.
// The work then repeats one step, where a new run of its job would repeat them all.
package outage

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
)

var waiting = retry.Policy{Within: 3 * time.Minute, Wait: 250 * time.Millisecond, MaxWait: 10 * time.Second, Jitter: true}

type key struct{}

// Patient returns a context under which Outlast waits. It is for work that nobody is waiting on for an answer.
func Patient(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, true) }

// Outlast runs a step. Under a Patient context it runs it again for a few minutes, while it fails for an outage.
func Outlast(ctx context.Context, step func() error) error {
	if ctx.Value(key{}) == nil {
		return step()
	}
	return waiting.Do(ctx, func() (again bool, err error) {
		err = step()
		return ctx.Err() == nil && isOutage(err), err
	})
}

// isOutage reports whether a server could not be reached, or said that it cannot serve just now.
// A stall is none: its client has already waited as long as any work may go without progress.
func isOutage(err error) bool {
	if errors.Is(err, stall.Err) {
		return false
	}
	var reply interface{ HTTPStatusCode() int }
	if errors.As(err, &reply) && reply.HTTPStatusCode() >= http.StatusBadRequest {
		code := reply.HTTPStatusCode()
		return code == http.StatusTooManyRequests || code >= http.StatusInternalServerError && code != http.StatusNotImplemented
	}
	_, unreachable := errors.AsType[*net.OpError](err)
	_, unanswered := errors.AsType[*url.Error](err)
	return unreachable || unanswered
}
