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

func TestALineupHoldsOnlyWhatTheCacheDoes(t *testing.T) {
	c, slots := newCache(1<<20), make([]atomic.Pointer[entry], 2)
	e := &entry{}
	c.put(e)
	c.link(e, &slots[0])
	c.link(e, &slots[1])
	if slots[0].Load() != nil || slots[1].Load() != e {
		t.Error("the entry has not moved to the newer lineup")
	}
	c.put(&entry{fault: &knownFault{}})
	c.link(e, &slots[0])
	if slots[0].Load() != nil || slots[1].Load() != nil {
		t.Error("a lineup holds an entry that has been replaced")
	}
}
