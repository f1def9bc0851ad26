package s3

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"golang.org/x/time/rate"

	"github.com/sastrugi/sastrugi/internal/stall"
)

// httpClient spaces out requests, retries included, and ends those that stall.
type httpClient struct {
	base    aws.HTTPClient
	limiter *rate.Limiter
}

func newHTTPClient(base aws.HTTPClient, perSecond string) (aws.HTTPClient, error) {
	buildable, ok := base.(*awshttp.BuildableClient) // set when the environment names a CA bundle
	if !ok {
		buildable = awshttp.NewBuildableClient()
	}
	client := buildable.WithTransportOptions(func(t *http.Transport) {
		t.MaxIdleConns, t.MaxIdleConnsPerHost = 256, 128
	}).Freeze() // frozen, so that the clients made from this one share its connections
	limit := rate.Inf
	if perSecond != "" {
		n, err := strconv.ParseFloat(perSecond, 64)
		if err != nil || !(n > 0) {
			return nil, fmt.Errorf("s3.max-requests-per-second is %q; want a number above 0", perSecond)
		}
		limit = rate.Limit(n)
	}
	return httpClient{client, rate.NewLimiter(limit, 1)}, nil
}

// Do reads the whole of any reply but a file's content, since the SDK tries again only what fails in here.
func (c httpClient) Do(r *http.Request) (*http.Response, error) {
	if err := c.limiter.Wait(r.Context()); err != nil {
		return nil, err
	}
	reply, err := stall.Do(r, c.base.Do)
	if err != nil {
		return nil, err
	}
	if r.Header.Get("Range") != "" && reply.StatusCode < http.StatusMultipleChoices {
		return reply, nil
	}
	return stall.ReadWhole(reply)
}

// newRetryer is the SDK's own, but it also takes 429 for throttling, as some S3 servers and proxies send it.
// It has no quota of retries, which a throttled bucket would use up for all tables at once.
func newRetryer() aws.Retryer {
	const attempts = 6
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts, o.RateLimiter = attempts, ratelimit.None
		o.Retryables = append(o.Retryables, retry.RetryableHTTPStatusCode{Codes: map[int]struct{}{http.StatusTooManyRequests: {}}})
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, err error) (time.Duration, error) {
			if errors.Is(err, stall.Err) {
				if attempt >= stall.Attempts {
					return 0, err
				}
				return 0, nil // it has waited long enough
			}
			if reply, ok := errors.AsType[*awshttp.ResponseError](err); ok && reply.Response != nil && reply.Response.Response != nil {
				if wait := stall.RetryAfter(reply.Response.Header); wait > 0 {
					return min(wait, stall.MaxRetryAfter/(attempts-1)), nil
				}
			}
			return retry.NewExponentialJitterBackoff(retry.DefaultMaxBackoff).BackoffDelay(attempt, err)
		})
	})
}
