// Package web is what the stores on Azure's and Google's SDKs share. Those build and read the requests, with their
// own retries off. The Transport under them gives both the same rate caps, limit on stalls and retries as S3 has.
package web

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
)

// PartSize is the most that one request of an upload holds. It is a multiple of 256 KiB, as GCS demands.
const PartSize = 8 << 20

var requestRetry = retry.Policy{Attempts: 6, Wait: 200 * time.Millisecond, Jitter: true}

// Credentials is how a store signs in.
type Credentials interface {
	// Authorize adds a catalog's token to a request, or the store's own credentials if the token is empty.
	Authorize(r *http.Request, token string) error
	// Rejects reports whether a reply refuses the credentials themselves, as it does when they have expired.
	Rejects(reply *http.Response) bool
}

// NewClient returns a client for requests that are all safe to repeat. properties[capKey] caps its rate.
func NewClient(properties map[string]string, capKey string, credentials Credentials) (*http.Client, error) {
	limit := rate.Inf
	if text := properties[capKey]; text != "" {
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || !(n > 0) {
			return nil, fmt.Errorf("%s is %q; want a number above 0", capKey, text)
		}
		limit = rate.Limit(n)
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.MaxIdleConnsPerHost, base.DisableCompression = 64, true
	return &http.Client{
		Transport:     transport{credentials, rate.NewLimiter(limit, 1), stall.Transport(base)},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}, nil
}

type transport struct {
	credentials Credentials
	limiter     *rate.Limiter
	base        http.RoundTripper
}

// RoundTrip tries again while the store is busy or unreachable, and once with a fresh token if it rejects a catalog's.
func (t transport) RoundTrip(r *http.Request) (reply *http.Response, err error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context()
	var stalls stall.Counter
	var wait time.Duration
	var rejected string
	err = requestRetry.Do(ctx, func() (bool, error) {
		retry.Sleep(ctx, wait)
		wait = 0
		token, err := tokenOf(ctx, rejected)
		if err != nil {
			return false, err
		}
		attempt := withBody(r, body)
		if err := errors.Join(t.limiter.Wait(ctx), t.credentials.Authorize(attempt, token)); err != nil {
			return false, err
		}
		if reply, err = t.send(attempt); err != nil {
			return !stalls.Exhausted(err), err
		}
		reply.Request = r // whose URL holds no token
		if token != "" && rejected == "" && t.credentials.Rejects(reply) {
			rejected = token
			return true, nil
		}
		wait = min(stall.RetryAfter(reply.Header), stall.MaxRetryAfter/time.Duration(requestRetry.Attempts-1))
		status := reply.StatusCode
		return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout, nil
	})
	if err != nil {
		return nil, err
	}
	return reply, nil
}

// send reads the whole of any reply but a file's content, whose reader resumes by itself.
func (t transport) send(r *http.Request) (*http.Response, error) {
	reply, err := t.base.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	isContent := r.Header.Get("Range") != "" || r.Header["x-ms-range"] != nil //nolint:staticcheck // Azure's SDK spells it so
	if isContent && reply.StatusCode < http.StatusMultipleChoices {
		return reply, nil
	}
	return stall.ReadWhole(reply)
}

// readBody copies a request's body, since an attempt that failed may still be reading when the next begins.
func readBody(r *http.Request) ([]byte, error) {
	if r.Body == nil {
		return nil, nil
	}
	defer r.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(r.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(r.Body)
	return body.Bytes(), err
}

func withBody(r *http.Request, body []byte) *http.Request {
	clone := r.Clone(r.Context())
	clone.Body, clone.GetBody, clone.ContentLength = http.NoBody, nil, int64(len(body))
	if len(body) > 0 {
		clone.Body = io.NopCloser(bytes.NewReader(body))
	}
	return clone
}

// Refusal is a store's reply of 300 or above.
type Refusal struct {
	Status int
	Text   string
	// NoBucket says that the bucket or container is missing. That is a fault of the settings, and no missing file.
	NoBucket bool
}

func (e *Refusal) Error() string {
	text := strings.Join(strings.Fields(e.Text), " ")
	return fmt.Sprintf("the store answered %d %s %.300s", e.Status, http.StatusText(e.Status), text)
}

// Is gives 404, 401 and 403 their meanings in package fs.
func (e *Refusal) Is(target error) bool {
	if target == fs.ErrNotExist {
		return e.Status == http.StatusNotFound && !e.NoBucket
	}
	return target == fs.ErrPermission && (e.Status == http.StatusForbidden || e.Status == http.StatusUnauthorized)
}

// Fail names the location in place of the URL, which may hold the key of an upload.
func Fail(verb, location string, err error) error {
	if quoting, ok := errors.AsType[*url.Error](err); ok {
		err = quoting.Err
	}
	return fmt.Errorf("%s %s: %w", verb, location, err)
}

// ErrRangeIgnored is the error of a read that got the start of a file in place of a later part.
var ErrRangeIgnored = errors.New("the server ignored the requested range")
