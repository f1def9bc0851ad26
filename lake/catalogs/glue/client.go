package glue

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/sastrugi/sastrugi/internal/awsconf"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
)

// client speaks Glue's JSON protocol. The seven calls that we need do not warrant the SDK's package for it, one
// of its largest; and the SDK would retry an update, taking its own first try for another writer's.
type client struct {
	config    aws.Config
	endpoint  string
	catalogID string
	http      *http.Client
}

type object = map[string]any

// refusal is an error that Glue answered with.
type refusal struct {
	status        int
	code, message string
	retryAfter    time.Duration
}

func (r *refusal) Error() string {
	return fmt.Sprintf("Glue answered %d %s: %s", r.status, r.code, r.message)
}

func (r *refusal) Is(target error) bool {
	return target == fs.ErrPermission && r.code == "AccessDeniedException"
}

func (r *refusal) isThrottling() bool {
	return r.code == "ThrottlingException" || r.status == http.StatusTooManyRequests
}

func codeOf(err error) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.code
	}
	return ""
}

var callRetry = retry.Policy{Attempts: 5, Wait: 100 * time.Millisecond, Factor: 3}

// call tries again only when Glue has throttled the request or found its keys expired, or the request changes nothing.
func (c *client) call(ctx context.Context, action string, request object, reply any) error {
	if c.catalogID != "" {
		request["CatalogId"] = c.catalogID
	}
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	var stalls stall.Counter
	isRead := strings.HasPrefix(action, "Get")
	return callRetry.Do(ctx, func() (bool, error) {
		err := c.send(ctx, action, body, reply)
		r, refused := errors.AsType[*refusal](err)
		if !refused {
			return isRead && stall.IsCut(err) && !stalls.Exhausted(err), err
		}
		if r.code == "ExpiredTokenException" { // before their time, as when clocks differ
			awsconf.Forget(c.config)
			return true, err
		}
		again := r.isThrottling() || isRead && r.status >= http.StatusInternalServerError
		return again && retry.Sleep(ctx, min(r.retryAfter, stall.MaxRetryAfter/time.Duration(callRetry.Attempts))), err
	})
}

func (c *client) send(ctx context.Context, action string, body []byte, into any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.endpoint, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-amz-json-1.1")
	request.Header.Set("X-Amz-Target", "AWSGlue."+action)
	keys, err := c.config.Credentials.Retrieve(ctx)
	if err == nil {
		err = v4.NewSigner().SignHTTP(ctx, keys, request, fmt.Sprintf("%x", sha256.Sum256(body)), "glue", c.config.Region, time.Now())
	}
	if err != nil {
		return fmt.Errorf("sign a request to Glue: %w", err)
	}
	reply, err := c.http.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	decoder := json.NewDecoder(io.LimitReader(reply.Body, 256<<20))
	decoder.UseNumber()
	if reply.StatusCode != http.StatusOK {
		var cause struct {
			Type    string `json:"__type"`
			Message string
		}
		_ = decoder.Decode(&cause) // a proxy's page has only its status to tell
		return &refusal{reply.StatusCode, cause.Type[strings.LastIndexByte(cause.Type, '#')+1:], cause.Message, stall.RetryAfter(reply.Header)}
	}
	if into == nil {
		return nil
	}
	return decoder.Decode(into)
}
