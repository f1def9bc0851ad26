package index

import (
	"fmt"
	"sync/atomic"
	"testing"
)

func TestCacheKeepsWhatIsUsedWithinItsBudget(t *testing.T) {
	const blob, room = 10_000, 5
	c := newCache(room * (blob + 3*entryOverhead))
	key := func(i int) fileKey { return fileKey{path: fmt.Sprint(i)} }
	for i := range 50 {
		e := &entry{key: key(i), decoded: make([]atomic.Value, 1)}
		c.put(e)
		c.keep(e, 0, &i, blob)
		if c.get(key(0)) == nil || len(c.entries) != min(i+1, room) || c.free < 0 {
			t.Fatalf("after %d files it holds %d, with %d bytes free", i+1, len(c.entries), c.free)
		}
	}
}
