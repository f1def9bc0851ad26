// Package listing remembers what was learnt from a table's manifests. A manifest never changes, so after a commit
// only the new ones have to be read.
package listing

import (
	"context"
	"math"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/lake"
)

// maxTables bounds the tables remembered, however little each of them weighs.
const maxTables = 4096

// Cache holds a digest of each manifest of the snapshot at which a table was last read. It is safe for concurrent use.
type Cache[D any] struct {
	digest func([]lake.Entry) *D
	weigh  func(*D) int
	limit  int

	mu     sync.Mutex
	tables *simplelru.LRU[lake.Name, *Listing[D]]
	weight int
}

// NewCache returns a cache whose digests together weigh at most limit. The table read last is kept even if it
// alone weighs more.
func NewCache[D any](digest func([]lake.Entry) *D, weigh func(*D) int, limit int) *Cache[D] {
	c := &Cache[D]{digest: digest, weigh: weigh, limit: limit}
	c.tables, _ = simplelru.NewLRU(maxTables, func(_ lake.Name, l *Listing[D]) { // fails only for a size below 1
		c.weight -= l.weight
	})
	return c
}

// Listing is the manifests of one snapshot. It is shared, and must not be changed.
type Listing[D any] struct {
	Manifests []iceberg.ManifestFile
	Digests   []*D // of each manifest; nil for one that has not been read

	manifestList string
	schema       int // whose types the entries' partition values have
	weight       int
	partial      bool // a manifest has no digest

	joining sync.Once // for Heads
	joined  *lake.Files
}

// identity is a manifest with what its entries inherit from a manifest list, which can differ between two lists.
type identity struct {
	path                           string
	snapshot, sequence, firstRowID int64
}

func identityOf(m iceberg.ManifestFile) identity {
	id := identity{m.FilePath(), m.SnapshotID(), m.SequenceNum(), math.MinInt64}
	if first := m.FirstRowID(); first != nil {
		id.firstRowID = *first
	}
	return id
}

// Read lists a snapshot, which may be nil. It reads the manifests that wanted picks, given their digest or nil, and
// hands their entries to visit, one call at a time and in no fixed order. i is the manifest's place in the listing.
func (c *Cache[D]) Read(ctx context.Context, t *lake.Table, s *table.Snapshot,
	wanted func(iceberg.ManifestFile, *D) bool, visit func(i int, entries []lake.Entry)) (*Listing[D], error) {
	if s == nil {
		return &Listing[D]{}, nil
	}
	l, err := c.recall(ctx, t, s)
	if err != nil {
		return nil, err
	}
	var toRead []iceberg.ManifestFile
	var places []int
	for i, m := range l.Manifests {
		if wanted(m, l.Digests[i]) {
			toRead, places = append(toRead, m), append(places, i)
		}
	}
	err = t.EachManifest(icebergavro.Light(ctx), toRead, func(n int, entries []lake.Entry) {
		i := places[n]
		if l.Digests[i] == nil {
			l.Digests[i] = c.digest(entries)
		}
		visit(i, entries)
	})
	if err != nil {
		return nil, err
	}
	c.remember(t.Name, l)
	return l, nil
}

func (c *Cache[D]) last(name lake.Name) *Listing[D] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if l, ok := c.tables.Get(name); ok {
		return l
	}
	return &Listing[D]{}
}

// recall returns a new listing of a snapshot, with the digests that are known.
func (c *Cache[D]) recall(ctx context.Context, t *lake.Table, s *table.Snapshot) (_ *Listing[D], err error) {
	last := c.last(t.Name)
	l := &Listing[D]{Manifests: last.Manifests, manifestList: s.ManifestList, schema: t.Metadata.CurrentSchema().ID}
	if !last.isOf(t, s) {
		if l.Manifests, err = t.Manifests(ctx, s); err != nil {
			return nil, err
		}
	}
	known := make(map[identity]*D, len(last.Manifests))
	for i, m := range last.Manifests {
		if last.schema == l.schema {
			known[identityOf(m)] = last.Digests[i]
		}
	}
	l.Digests = make([]*D, len(l.Manifests))
	for i, m := range l.Manifests {
		l.Digests[i] = known[identityOf(m)]
	}
	return l, nil
}

func (l *Listing[D]) isOf(t *lake.Table, s *table.Snapshot) bool {
	return l.manifestList != "" && l.manifestList == s.ManifestList && l.schema == t.Metadata.CurrentSchema().ID
}

func (c *Cache[D]) remember(name lake.Name, l *Listing[D]) {
	for _, d := range l.Digests {
		if d != nil {
			l.weight += c.weigh(d)
		} else {
			l.partial = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tables.Remove(name)
	c.tables.Add(name, l)
	c.weight += l.weight
	for c.weight > c.limit && c.tables.Len() > 1 {
		c.tables.RemoveOldest()
	}
}
