package outage

import (
	"net"
	"net/url"
	"syscall"
	"testing"

	"github.com/sastrugi/sastrugi/internal/stall"
)

func TestAnOutageIsOutlastedAndAStallIsNot(t *testing.T) {
	for cause, want := range map[error]int{&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}: 2, stall.Err: 1} {
		tries := 0
		err := Outlast(Patient(t.Context()), func() error {
			if tries++; tries > 1 {
				return nil
			}
			return &url.Error{Op: "Get", Err: cause}
		})
		if tries != want || (err == nil) != (want == 2) {
			t.Errorf("%v: %d tries, and then %v", cause, tries, err)
		}
	}
}
