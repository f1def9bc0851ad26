// Package badnet puts a network that stalls and cuts replies in front of a test's server, whatever its protocol,
// and a Gate that throttles and refuses in front of an HTTP server. It has the checks that every store and catalog
// must pass behind them.
package badnet

import (
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/stall"
)

// Mode is what happens to the connection on which a fault falls.
type Mode string

// The modes.
const (
	Cut   Mode = "cut"   // it is closed
	Stall Mode = "stall" // it stays open, and the client gets nothing more
)

// Proxy passes connections on to a server.
type Proxy struct {
	Address string // host:port

	mu             sync.Mutex
	mode           Mode // empty if no fault is due
	replies, bytes int  // to let through first
	fired          bool
}

// New starts a proxy in front of host:port.
func New(t testing.TB, server string) *Proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	p := &Proxy{Address: listener.Addr().String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go p.relay(client, server)
		}
	}()
	return p
}

// Front starts a proxy in front of the server of a URL, and returns the URL that goes through it.
func Front(t testing.TB, address string) (*Proxy, string) {
	u, err := url.Parse(address)
	if err != nil {
		t.Fatal(err)
	}
	p := New(t, u.Host)
	return p, strings.Replace(address, u.Host, p.Address, 1)
}

// Fail has one fault fall after so many whole replies, and then so many bytes.
func (p *Proxy) Fail(mode Mode, replies, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode, p.replies, p.bytes, p.fired = mode, replies, bytes, false
}

// Clear cancels Fail, and reports whether its fault fell.
func (p *Proxy) Clear() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mode = ""
	return p.fired
}

// admit returns how many of n bytes pass, and the fault that follows them, if any.
func (p *Proxy) admit(n int, startsReply bool) (int, Mode) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if startsReply {
		p.replies--
	}
	if p.mode == "" || p.replies >= 0 {
		return n, ""
	}
	if n <= p.bytes {
		p.bytes -= n
		return n, ""
	}
	mode := p.mode
	p.mode, p.fired = "", true
	return p.bytes, mode
}

// noting marks that the client has sent something, so that what the server sends next starts a reply.
type noting struct {
	io.Writer
	asked *atomic.Bool
}

func (n noting) Write(p []byte) (int, error) {
	n.asked.Store(true)
	return n.Writer.Write(p)
}

func (p *Proxy) relay(client net.Conn, server string) {
	defer client.Close()
	upstream, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	var asked atomic.Bool
	left := make(chan struct{})
	go func() {
		_, _ = io.Copy(noting{upstream, &asked}, client)
		upstream.Close()
		close(left)
	}()
	buffer := make([]byte, 32<<10)
	for {
		n, err := upstream.Read(buffer)
		if err != nil {
			return
		}
		n, fault := p.admit(n, asked.Swap(false))
		_, _ = client.Write(buffer[:n]) // if the client has left, the next read fails
		if fault == Stall {
			<-left
		}
		if fault != "" {
			return
		}
	}
}

// Impatient shortens the limit on stalls until the test ends. The test must not run in parallel with others.
func Impatient(t testing.TB, limit time.Duration) {
	stall.SetLimit(limit)
	t.Cleanup(func() { stall.SetLimit(0) })
}
