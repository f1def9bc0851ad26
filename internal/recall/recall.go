// Package recall spares the steps of one piece of work from each fetching the same files, which must never change.
// It acts only under a context that a Files has marked, so whoever must see the store as it is, does.
package recall

import (
	"context"
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// Files holds the contents of the files that were read last. It is safe for concurrent use.
type Files struct {
	mu     sync.Mutex
	recent *simplelru.LRU[string, []byte]
	free   int
}

type key struct{}

// New returns a Files that holds at most so many bytes.
func New(bytes int) *Files {
	f := &Files{free: bytes}
	f.recent, _ = simplelru.NewLRU(math.MaxInt32, func(path string, data []byte) { // fails only for a size below 1
		f.free += len(path) + cap(data)
	})
	return f
}

// Mark returns a context under which File goes through f.
func (f *Files) Mark(ctx context.Context) context.Context { return context.WithValue(ctx, key{}, f) }

// Passing returns a context under which File uses what is held, but keeps nothing more. It is for reading so many
// files once that they would push out all else.
func Passing(ctx context.Context) context.Context { return context.WithValue(ctx, passingKey{}, true) }

type passingKey struct{}

// File returns what read gives for a path, or gave earlier. The bytes may be shared, and must not be changed.
func File(ctx context.Context, path string, read func() ([]byte, error)) ([]byte, error) {
	f, marked := ctx.Value(key{}).(*Files)
	if !marked {
		return read()
	}
	f.mu.Lock()
	data, known := f.recent.Get(path)
	f.mu.Unlock()
	if known {
		return data, nil
	}
	data, err := read()
	if err == nil && ctx.Value(passingKey{}) == nil {
		f.keep(path, data)
	}
	return data, err
}

func (f *Files) keep(path string, data []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.recent.Remove(path)
	f.recent.Add(path, data)
	f.free -= len(path) + cap(data)
	for f.free < 0 {
		f.recent.RemoveOldest()
	}
}
