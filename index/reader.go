package index

import (
	"context"
	"errors"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2"

	"github.com/sastrugi/sastrugi/index/internal/sieve"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

// reader consults one index file through the cache, and opens it only on a miss.
// After any fault it rules nothing out.
type reader struct {
	prober *Prober
	shelf  *shelf
	slots  []atomic.Pointer[entry] // the lineup's for the shelf
	data   *lake.File
	place  int // of data, in the lineup
	entry  *entry
	open   *openFile
	fault  error
}

func (r *reader) key() fileKey {
	return fileKey{r.shelf.handle, r.data.FilePath(), r.data.FileSizeBytes(), r.data.Count()}
}

func (r *reader) close() {
	if r.open != nil {
		r.open.Close()
	}
}

func (r *reader) fail(err error) {
	r.fault = err
	if errors.Is(err, errDamaged) || errors.Is(err, fs.ErrNotExist) {
		r.prober.cache.put(&entry{key: r.key(), fault: &knownFault{err, time.Now().Add(faultLifetime), r.prober.epoch.Load()}})
	}
}

func (r *reader) ensureOpen(ctx context.Context) (err error) {
	if r.open == nil {
		r.open, err = r.shelf.fileFor(*r.data).open(ctx)
	}
	return err
}

// ready reports whether the footer is known.
func (r *reader) ready(ctx context.Context) bool {
	if r.fault != nil || r.entry != nil {
		return r.fault == nil
	}
	if r.entry = r.slots[r.place].Load().use(); r.entry != nil {
		return true
	}
	if r.fault = indexable(*r.data); r.fault != nil || !r.find(ctx) {
		return false
	}
	r.prober.cache.link(r.entry, &r.slots[r.place])
	return true
}

// find takes the footer from the cache, or else from the store.
func (r *reader) find(ctx context.Context) bool {
	switch known := r.prober.cache.get(r.key()); {
	case known == nil:
	case known.fault == nil:
		r.entry = known
		return true
	case known.fault.epoch == r.prober.epoch.Load() && time.Now().Before(known.fault.until):
		r.fault = known.fault.err
		return false
	}
	err := r.ensureOpen(ctx)
	if err == nil {
		err = r.open.readFooter()
	}
	if err != nil {
		r.fail(err)
		return false
	}
	r.entry = &entry{key: r.key(), blobs: r.open.blobs, decoded: make([]atomic.Value, len(r.open.blobs))}
	r.prober.cache.put(r.entry)
	return true
}

// load returns a decoded blob, or nil after a fault.
func load[T any](ctx context.Context, r *reader, number int, decode func([]byte) (*T, error)) *T {
	if !r.ready(ctx) {
		return nil
	}
	if known, ok := r.entry.decoded[number].Load().(*T); ok {
		return known
	}
	if err := r.ensureOpen(ctx); err != nil {
		r.fail(err)
		return nil
	}
	r.open.blobs = r.entry.blobs
	data, err := r.open.readBlob(number)
	if err != nil {
		r.fail(err)
		return nil
	}
	value, err := decode(data)
	if err != nil {
		r.fail(r.open.damaged(err))
		return nil
	}
	size := len(data)
	if bins, ok := any(value).(*sieve.Bins); ok {
		size = bins.Size()
	}
	r.prober.cache.keep(r.entry, number, value, size)
	return value
}

func (r *reader) mayMatch(ctx context.Context, t *test) bool {
	if r.shelf.Kind == Bitmap {
		bins := load(ctx, r, 0, sieve.DecodeBins)
		return bins == nil || !bins.Select(t.leaf).IsEmpty()
	}
	if !r.ready(ctx) {
		return true
	}
	return t.need.MetBy(func(term sieve.Term) bool {
		shard := load(ctx, r, term.ShardOf(len(r.entry.decoded)), sieve.DecodeShard)
		return shard == nil || shard.MayHoldAt(t.positions[term])
	})
}

// rows returns the positions at which a comparison may hold, or nil after a fault.
func (r *reader) rows(ctx context.Context, leaf predicate.Filter) *roaring.Bitmap {
	bins, slices := load(ctx, r, 0, sieve.DecodeBins), load(ctx, r, 1, sieve.DecodeSlices)
	if bins == nil || slices == nil {
		return nil
	}
	return slices.Rows(bins.Select(leaf))
}
