package badnet

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"
)

// Reply is what a Gate answers in its server's place.
type Reply struct {
	Status int // 0 for no answer at all, for as long as the client waits
	Header map[string]string
	Body   string
}

// Rule picks the requests that a Gate answers itself, by their text: the first line, the headers and the start of the body.
// A Gate never calls it concurrently.
type Rule func(request string) *Reply

// Gate passes HTTP requests on to a server unchanged, so that their signatures hold, unless a Rule answers them.
type Gate struct {
	// Issuer is the URL of a service that gives a new OAuth2 token, or new keys of an AWS role, to whoever asks.
	Issuer string

	mu     sync.Mutex
	rule   Rule
	issued []string // what marks the requests that use each token or key
}

// NewGate starts a gate in front of the server of a URL, and returns the URL that goes through it.
func NewGate(t testing.TB, address string) (*Gate, string) {
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	g := &Gate{}
	proxy := &httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = u.Scheme, u.Host, r.In.URL.RawQuery
	}}
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !g.answer(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	issuer := httptest.NewServer(http.HandlerFunc(g.issue))
	t.Cleanup(func() {
		front.CloseClientConnections()
		front.Close()
		issuer.Close()
	})
	g.Issuer = issuer.URL
	return g, strings.Replace(address, u.Host, front.Listener.Addr().String(), 1)
}

// Apply sets the rule until the test ends.
func (g *Gate) Apply(t testing.TB, rule Rule) {
	set := func(rule Rule) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.rule = rule
	}
	set(rule)
	t.Cleanup(func() { set(nil) })
}

func (g *Gate) answer(w http.ResponseWriter, r *http.Request) bool {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return true // the client has left
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	var reply *Reply
	g.mu.Lock()
	if g.rule != nil {
		reply = g.rule(fmt.Sprintf("%s %s\n%v\n%.1000s", r.Method, r.RequestURI, r.Header, body))
	}
	g.mu.Unlock()
	if reply == nil {
		return false
	}
	if reply.Status == 0 {
		<-r.Context().Done()
		return true
	}
	for name, value := range reply.Header {
		w.Header().Set(name, value)
	}
	w.WriteHeader(reply.Status)
	fmt.Fprint(w, reply.Body)
	return true
}

func (g *Gate) issue(w http.ResponseWriter, r *http.Request) {
	key := rand.Text()
	g.note(key)
	if r.FormValue("Action") != "AssumeRole" {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "bearer", "expires_in": 3600}`, key)
		return
	}
	fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId>"+
		"<SecretAccessKey>x</SecretAccessKey><SessionToken>x</SessionToken><Expiration>%s</Expiration>"+
		"</Credentials></AssumeRoleResult></AssumeRoleResponse>", key, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
}

func (g *Gate) note(mark string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.issued = append(g.issued, mark)
}

// expiring refuses every request that lacks a live key. The function that it returns ends the life of all keys so far,
// long before the time that their issuer gave.
func (g *Gate) expiring(t testing.TB, refusal Reply) (expire func()) {
	g.Apply(t, func(request string) *Reply {
		for _, mark := range g.issued {
			if strings.Contains(request, mark) {
				return nil
			}
		}
		return &refusal
	})
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.issued = nil
	}
}

// throttling refuses every other request. The refusals take turns, and the first asks for a wait of a second.
// The function that it returns says how long the client did wait after that one.
func (g *Gate) throttling(t testing.TB, refusals ...Reply) (waited func() time.Duration) {
	var arrivals []time.Time
	g.Apply(t, func(string) *Reply {
		n := len(arrivals)
		arrivals = append(arrivals, time.Now())
		switch {
		case n == 0:
			return &Reply{Status: http.StatusTooManyRequests, Header: map[string]string{"Retry-After": "1"}}
		case n%2 == 0:
			return &refusals[n/2%len(refusals)]
		}
		return nil
	})
	return func() time.Duration {
		g.mu.Lock()
		defer g.mu.Unlock()
		return arrivals[1].Sub(arrivals[0])
	}
}

// denying refuses the requests that hold a word.
func (g *Gate) denying(t testing.TB, word string, refusal Reply) {
	g.Apply(t, func(request string) *Reply {
		if strings.Contains(request, word) {
			return &refusal
		}
		return nil
	})
}
