package rewrite_test

import (
	"net"
	"sync"
	"syscall"
	"testing"

	. "github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
)

// The store and the catalog each refuse the connection once, at every kind of call that follows the first read.
func TestAnOutageRepeatsOnlyTheStepThatMetIt(t *testing.T) {
	f := newFixture(t, "id int")
	f.appendIDs(1, 2)
	f.appendIDs(3)
	f.appendIDs(4)
	table, files := f.pin()
	var mu sync.Mutex
	refused, opened := map[string]bool{}, map[string]int{}
	f.faults.Before(func(c laketest.Call) error {
		mu.Lock()
		defer mu.Unlock()
		if len(opened) > 0 && !refused[c.Op] && c.Op != "Commit" {
			refused[c.Op] = true
			return &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		if c.Op == "Open" {
			opened[c.Target]++
		}
		return nil
	})
	_, err := shared.Run(t.Context(), table, files, Group{Data: files.Data})
	f.must(err)
	f.faults.Clear()
	for _, op := range []string{"Open", "Write", "Stat", "Load"} {
		if !refused[op] {
			t.Errorf("no %s met the outage", op)
		}
	}
	for _, data := range files.Data {
		if n := opened[data.FilePath()]; n != 1 {
			t.Errorf("%s was fetched %d times", data.FilePath(), n)
		}
	}
	f.checkFiles(1, 0)
	f.checkIDs(1, 2, 3, 4)
}
