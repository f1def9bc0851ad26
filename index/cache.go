package index

import (
	"container/list"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	"github.com/apache/iceberg-go/puffin"
)

const (
	// entryOverhead is about what the cache itself spends on one entry or blob.
	entryOverhead = 256
	// footerEntrySize is about what the description of one blob takes in memory.
	footerEntrySize = 512
)

// fileKey names an index file by all that its identity is a hash of, which is quicker than working that out.
type fileKey struct {
	shelf       unique.Handle[string]
	path        string
	size, count int64
}

// entry is one reading of an index file: its footer and those of its blobs that have been decoded, or else its fault.
// Each blob is checked against this footer, so parts of two builds of one index are never mixed.
type entry struct {
	key     fileKey
	blobs   []puffin.BlobMetadata
	decoded []atomic.Value // by blob
	fault   *knownFault

	used  atomic.Bool
	size  int64                  // guarded by the cache
	place *list.Element          // guarded by the cache; nil if it is not in the cache
	slot  *atomic.Pointer[entry] // guarded by the cache; where a Lineup has it, if one does
}

// knownFault says that an index file was missing or damaged.
type knownFault struct {
	err   error
	until time.Time
	epoch int64
}

// cache keeps index files within a budget of bytes. It evicts the oldest entry that has not been used since it was
// last passed over, so that a hit changes no list: one probe has a hit for each data file.
type cache struct {
	mu      sync.RWMutex
	free    int64
	order   list.List // of *entry, the newest first
	entries map[fileKey]*entry
}

func newCache(budget int64) *cache { return &cache{free: budget, entries: map[fileKey]*entry{}} }

// get returns nil for a file that is not in the cache.
func (c *cache) get(key fileKey) *entry {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.entries[key].use()
}

func (e *entry) use() *entry {
	if e != nil && !e.used.Load() {
		e.used.Store(true)
	}
	return e
}

// link has a slot point to an entry for as long as that is in the cache, and no other slot.
func (c *cache) link(e *entry, slot *atomic.Pointer[entry]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.place != nil {
		e.unlink()
		e.slot = slot
		slot.Store(e)
	}
}

func (e *entry) unlink() {
	if e.slot != nil {
		e.slot.CompareAndSwap(e, nil)
	}
}

// put adds a new entry, in the place of any with the same key.
func (c *cache) put(e *entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.entries[e.key]; old != nil {
		c.remove(old)
	}
	c.entries[e.key], e.place = e, c.order.PushFront(e)
	c.charge(e, len(e.key.path)+footerEntrySize*len(e.blobs))
}

// keep adds a decoded blob to an entry.
func (c *cache) keep(e *entry, number int, value any, size int) {
	if !e.decoded[number].CompareAndSwap(nil, value) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if e.place != nil {
		c.charge(e, size)
	}
}

func (c *cache) charge(e *entry, size int) {
	e.size += int64(size) + entryOverhead
	for c.free -= int64(size) + entryOverhead; c.free < 0; {
		if oldest := c.order.Back().Value.(*entry); oldest.used.Swap(false) {
			c.order.MoveToFront(oldest.place)
		} else {
			c.remove(oldest)
		}
	}
}

func (c *cache) remove(e *entry) {
	e.unlink()
	c.order.Remove(e.place)
	delete(c.entries, e.key)
	c.free, e.place = c.free+e.size, nil
}
