package listing

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/sastrugi/sastrugi/lake"
)

// readTimeout bounds a reading that nobody waits for any more.
const readTimeout = 5 * time.Minute

// Heads holds the live files of tables' current snapshots. It is safe for concurrent use.
type Heads struct {
	cache  *Cache[lake.Files]
	parts  *lru.Cache[string, *Part]
	flight singleflight.Group
}

// NewHeads returns a Heads that keeps about so many files in all.
func NewHeads(files int) *Heads {
	count := func(f *lake.Files) int { return len(f.Data) + len(f.Deletes) }
	parts, _ := lru.New[string, *Part](keptParts) // fails only for a size below 1
	return &Heads{cache: NewCache(Live, count, files), parts: parts}
}

// Files returns the files of t's current snapshot. They are shared, and must not be changed.
// Callers who ask at once share one reading, which outlives ctx for the sake of later ones.
func (h *Heads) Files(ctx context.Context, t *lake.Table) (*lake.Files, error) {
	head := t.Head("")
	if head == nil {
		return &lake.Files{}, nil
	}
	if last := h.cache.last(t.Name); last.isOf(t, head) && !last.partial {
		return filesOf(last), nil
	}
	l, err := h.read(ctx, t, headName(t), func(iceberg.ManifestFile) bool { return true })
	if err != nil {
		return nil, err
	}
	return filesOf(l), nil
}

func headName(t *lake.Table) string {
	head := t.Head("")
	return fmt.Sprint(t.Name, " ", head.SnapshotID, " ", head.ManifestList, " ", t.Metadata.CurrentSchema().ID)
}

// read returns a listing that has the wanted manifests. Callers who give one name must want the same.
func (h *Heads) read(ctx context.Context, t *lake.Table, name string, wanted func(iceberg.ManifestFile) bool) (*Listing[lake.Files], error) {
	outcome := h.flight.DoChan(name, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		isNew := func(m iceberg.ManifestFile, known *lake.Files) bool { return known == nil && wanted(m) }
		return h.cache.Read(ctx, t, t.Head(""), isNew, func(int, []lake.Entry) {})
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case o := <-outcome:
		return o.Val.(*Listing[lake.Files]), o.Err
	}
}

// filesOf gives every caller the same value, so that its index of deletes is built once.
func filesOf(l *Listing[lake.Files]) *lake.Files {
	l.joining.Do(func() { l.joined = Join(l.Digests) })
	return l.joined
}

// Live returns the live files among a manifest's entries.
func Live(entries []lake.Entry) *lake.Files {
	files := &lake.Files{}
	for _, e := range entries {
		switch {
		case !e.Live():
		case e.ContentType() == iceberg.EntryContentData:
			files.Data = append(files.Data, e.File)
		default:
			files.Deletes = append(files.Deletes, e.File)
		}
	}
	return files
}

// Join returns the files of all the parts, in order. A part may be nil.
func Join(parts []*lake.Files) *lake.Files {
	files := &lake.Files{}
	for _, part := range parts {
		if part != nil {
			files.Data = append(files.Data, part.Data...)
			files.Deletes = append(files.Deletes, part.Deletes...)
		}
	}
	return files
}
