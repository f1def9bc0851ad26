package rehearse

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/trinodb"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// Source is what replays give Trino as their source, and Prefix starts the name of each scratch table.
// By the two together, capture keeps replays out of the query log.
const (
	Source = "sastrugi-rehearsal"
	Prefix = custody.RehearsalPrefix
)

const (
	maxPage       = 64 << 20
	cancelTimeout = 5 * time.Second
)

// busyRetry is for the replies by which Trino's protocol asks a client to try again.
var busyRetry = retry.Policy{Attempts: 10, Wait: 100 * time.Millisecond, MaxWait: 2 * time.Second}

// Trino runs replays. trino-go-client will not do here: it drops a query's last statistics when it is busy.
type Trino struct {
	base     *url.URL
	user     *url.Userinfo
	maxBytes int64
}

// NewTrino takes a URL with the user to run as. A query that reads over maxBytes is cancelled.
func NewTrino(address string, maxBytes int64) (*Trino, error) {
	u, err := url.Parse(address)
	if err != nil || u.User.Username() == "" {
		return nil, errors.New("advisor.rehearsal.trino must be a URL with a user") // the parser's error would show the password
	}
	return &Trino{&url.URL{Scheme: u.Scheme, Host: u.Host}, u.User, maxBytes}, nil
}

// Run is one query's outcome.
type Run struct {
	recommend.Reading
	Answer Answer
}

// QueryError is the failure of one query. It holds only the kind of failure, since Trino's message may quote a row.
type QueryError string

func (e QueryError) Error() string { return "failed with " + string(e) }

type page struct {
	NextURI string
	Data    [][]any
	Stats   struct{ PhysicalInputBytes, CPUTimeMillis, ElapsedTimeMillis, QueuedTimeMillis float64 }
	Error   *struct{ ErrorName string }
}

// Run runs a statement to its end, in a session with that catalog and schema.
func (t *Trino) Run(ctx context.Context, sql, catalog, schema string) (run Run, err error) {
	header := http.Header{"X-Trino-Source": {Source}}
	if catalog != "" {
		header.Set("X-Trino-Catalog", catalog)
	}
	if catalog != "" && schema != "" {
		header.Set("X-Trino-Schema", schema)
	}
	if strings.ContainsFunc(catalog+schema, func(r rune) bool { return r < ' ' || r == 0x7f }) {
		return run, QueryError("a session that cannot be named")
	}
	p, err := t.call(ctx, http.MethodPost, "/v1/statement", sql, header)
	for ; err == nil; p, err = t.follow(ctx, p.NextURI) {
		for _, row := range p.Data {
			run.Answer.add(row)
		}
		switch s := p.Stats; {
		case p.Error != nil:
			return run, QueryError(cmp.Or(p.Error.ErrorName, "an unnamed error"))
		case p.NextURI == "":
			run.Reading = recommend.Reading{Bytes: s.PhysicalInputBytes, CPUMillis: s.CPUTimeMillis, Millis: s.ElapsedTimeMillis - s.QueuedTimeMillis}
			return run, nil
		case s.PhysicalInputBytes > float64(t.maxBytes):
			t.cancel(ctx, p.NextURI)
			return run, QueryError("too many bytes read")
		}
	}
	return run, err
}

// follow fetches a query's next page, and cancels the query if that fails.
func (t *Trino) follow(ctx context.Context, next string) (page, error) {
	p, err := t.call(ctx, http.MethodGet, next, "", http.Header{})
	if err != nil {
		t.cancel(ctx, next)
	}
	return p, err
}

func (t *Trino) cancel(ctx context.Context, next string) {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer stop()
	_, _ = t.call(ctx, http.MethodDelete, next, "", http.Header{}) // Trino abandons a query that nobody asks after
}

// client follows no redirect, and call takes only the path of a link, so the password goes to no other host.
var client = http.Client{
	Transport:     trinodb.Transport(http.DefaultTransport.(*http.Transport).Clone()),
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func (t *Trino) call(ctx context.Context, method, link, body string, header http.Header) (p page, err error) {
	u, err := url.Parse(link)
	if err != nil {
		return p, err
	}
	u.Scheme, u.Host, u.User = t.base.Scheme, t.base.Host, nil
	err = busyRetry.Do(ctx, func() (again bool, err error) {
		req, err := http.NewRequestWithContext(ctx, method, u.String(), strings.NewReader(body))
		if err != nil {
			return false, err
		}
		req.Header = header.Clone()
		req.Header.Set("X-Trino-User", t.user.Username())
		if password, set := t.user.Password(); set {
			req.SetBasicAuth(t.user.Username(), password)
		}
		reply, err := client.Do(req)
		if err != nil {
			return false, err
		}
		defer reply.Body.Close()
		if status := reply.StatusCode; status != http.StatusOK {
			busy := status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
			return busy, fmt.Errorf("it answered %s", reply.Status)
		}
		decoder := json.NewDecoder(io.LimitReader(reply.Body, maxPage))
		decoder.UseNumber()
		return false, decoder.Decode(&p)
	})
	if err != nil {
		return p, fmt.Errorf("advisor.rehearsal.trino at %s: %w", t.base.Host, err)
	}
	return p, nil
}
