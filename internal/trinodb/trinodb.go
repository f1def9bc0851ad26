// Package trinodb opens Sastrugi's own connections to Trino. No request on them hangs, and no statement that may
// write is sent twice. Trino answers each request within seconds, also while a query is queued or computes, so
// neither counts as a stall.
package trinodb

import (
	"cmp"
	"database/sql"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/stall"
)

// Open connects to a URL as trino-go-client takes it, which is the value of the setting that errors name.
// sessionProperty is empty, or NAME:VALUE.
func Open(setting, address, sessionProperty string) (*sql.DB, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, fmt.Errorf("%s is not a URL", setting) // the parser's error would show the password
	}
	u.User = cmp.Or(u.User, url.User("sastrugi"))
	query := u.Query()
	query.Set("source", "sastrugi")
	if sessionProperty != "" {
		query.Set("session_properties", strings.TrimPrefix(query.Get("session_properties")+";"+sessionProperty, ";"))
	}
	u.RawQuery = query.Encode()
	cfg, err := trino.ParseDSN(u.String())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return open(*cfg, func(base *http.Transport) http.RoundTripper { return sendOnce{Transport(base)} })
}

// OpenToRead connects for statements that change nothing, which the driver sends again while a proxy answers 502 to 504.
func OpenToRead(cfg trino.Config) (*sql.DB, error) { return open(cfg, Transport) }

// open moves the settings of TLS and proxies into a client of ours, since the driver takes only one or the other.
func open(cfg trino.Config, wrap func(*http.Transport) http.RoundTripper) (*sql.DB, error) {
	if _, err := trino.NewConnector(&cfg); err != nil { // it checks those settings
		return nil, err
	}
	base := http.DefaultTransport.(*http.Transport).Clone()
	var err error
	if base.TLSClientConfig, err = cfg.TLSConfig(); err != nil {
		return nil, err
	}
	if cfg.HTTPProxy != "" {
		base.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: cfg.HTTPProxy})
	}
	if cfg.SOCKSProxy != "" {
		base.Proxy = http.ProxyURL(&url.URL{Scheme: "socks5", Host: cfg.SOCKSProxy})
	}
	cfg.SSLCert, cfg.SSLCertPath, cfg.SSLVerification, cfg.HTTPProxy, cfg.SOCKSProxy = "", "", "", "", ""
	cfg.SSLClientCert, cfg.SSLClientCertPath, cfg.SSLClientKey, cfg.SSLClientKeyPath = "", "", "", ""
	cfg.HTTPClient = &http.Client{Transport: wrap(base)}
	connector, err := trino.NewConnector(&cfg)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// Transport returns base with the limit on stalls. It asks again for a page that stalls or breaks off, which Trino's
// protocol allows.
func Transport(base *http.Transport) http.RoundTripper { return paging{stall.Transport(base)} }

type paging struct{ base http.RoundTripper }

func (p paging) RoundTrip(r *http.Request) (reply *http.Response, err error) {
	err = retry.Policy{Attempts: stall.Attempts}.Do(r.Context(), func() (again bool, err error) {
		if reply, err = p.base.RoundTrip(r); err == nil {
			reply, err = stall.ReadWhole(reply)
		}
		return r.Method == http.MethodGet && stall.IsCut(err), err
	})
	return reply, err
}

// sendOnce hides from the driver the replies on which it would send a statement again, although Trino may have it.
type sendOnce struct{ base http.RoundTripper }

func (s sendOnce) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := s.base.RoundTrip(r)
	if err != nil || r.Method != http.MethodPost {
		return reply, err
	}
	switch reply.StatusCode {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		reply.Body.Close()
		return nil, fmt.Errorf("the answer was %s; the statement is not sent again, since it may have arrived", reply.Status)
	}
	return reply, nil
}
