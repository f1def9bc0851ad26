package replicate

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/tables/relocate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// trust is how far a sync believes the ledger about what is at the target.
type trust int

const (
	trustLedger  trust = iota // what it lists is there, and nothing else is
	trustListed               // a sync was cut short: what it lists is there, and more may be
	trustSizes                // look for every file
	trustNothing              // read every file back
)

// copier puts snapshots' files at the target. It writes a manifest only after its files, and a manifest list only
// after its manifests, so whatever is at the target is whole, and a manifest that is there need not be looked into.
type copier struct {
	pipe
	move   func(path string) string
	source *lake.Table
	ledger *ledger
	trust  trust
	// resumes says that the last sync was cut short. A file at the target that the ledger lacks is then one that it sent
	// and never counted, as when the store's reply was lost.
	resumes bool
	slots   chan struct{} // one for each transfer in progress
	// find, if set, decides in the place of trust whether a file is at the target. content is nil for a plain copy.
	find func(ctx context.Context, it item, t *Transfer, content []byte) (bool, error)

	mu     sync.Mutex
	placed map[string]*placement // by source path
}

func (s *Service) newCopier(source *lake.Table, to storage.Store, move func(string) string, l *ledger, limiter *rate.Limiter) *copier {
	return &copier{pipe: pipe{source.Store, to, limiter}, move: move, source: source, ledger: l,
		slots: make(chan struct{}, s.options.Transfers), placed: map[string]*placement{}}
}

// placement is the one attempt, in a sync, to put a file at the target.
type placement struct {
	done chan struct{}
	relocate.Rewritten
	err error
}

// item is a file to be placed.
type item struct {
	path   string
	kind   FileKind
	size   int64              // at the source, by its metadata
	format iceberg.FileFormat // of a data or delete file
	// rewrite gives the content for the target; nil for a plain copy.
	rewrite func(context.Context) ([]byte, relocate.Rewritten, error)
	// optional is for a file that a manifest lists as removed, and which the source may have erased.
	optional bool
}

// copySnapshots places everything that some snapshots of the source need.
func (c *copier) copySnapshots(ctx context.Context, snapshots []table.Snapshot, statistics []storage.Info) error {
	manifests, err := c.source.ManifestsOf(ctx, snapshots)
	if err != nil {
		return sourceError(err)
	}
	var items, lists []item
	for _, m := range manifests {
		items = append(items, item{path: m.FilePath(), kind: Manifest, rewrite: func(ctx context.Context) ([]byte, relocate.Rewritten, error) {
			return c.rewriteManifest(ctx, m)
		}})
	}
	for _, f := range statistics {
		items = append(items, item{path: f.Path, kind: Statistics, size: f.Size})
	}
	for _, s := range snapshots {
		if s.ManifestList == "" {
			return fmt.Errorf("%w: snapshot %d has no manifest list; any later commit has one", lake.ErrUnsupported, s.SnapshotID)
		}
		lists = append(lists, item{path: s.ManifestList, kind: ManifestList, rewrite: func(ctx context.Context) ([]byte, relocate.Rewritten, error) {
			return c.rewriteList(ctx, s.ManifestList)
		}})
	}
	if err := c.placeAll(ctx, items); err != nil {
		return err
	}
	return c.placeAll(ctx, lists)
}

func (c *copier) rewriteList(ctx context.Context, path string) ([]byte, relocate.Rewritten, error) {
	data, err := storage.ReadFile(ctx, c.source.Store, path)
	if err == nil {
		data, err = relocate.ManifestList(data, c.move, func(manifest string) (int64, bool) {
			r, ok := c.result(manifest)
			return r.Size, ok
		})
	}
	if err != nil {
		err = fmt.Errorf("manifest list %s: %w", path, sourceError(err))
	}
	return data, relocate.Rewritten{Size: int64(len(data))}, err
}

func (c *copier) rewriteManifest(ctx context.Context, m iceberg.ManifestFile) ([]byte, relocate.Rewritten, error) {
	data, err := storage.ReadFile(ctx, c.source.Store, m.FilePath())
	var items []item
	if err == nil {
		items, err = c.itemsOf(m, data)
	}
	if err != nil {
		return nil, relocate.Rewritten{}, fmt.Errorf("manifest %s: %w", m.FilePath(), sourceError(err))
	}
	if err := c.placeAll(ctx, items); err != nil {
		return nil, relocate.Rewritten{}, err
	}
	rewritten := map[string]relocate.Rewritten{}
	for _, it := range items {
		if r, ok := c.result(it.path); ok && it.rewrite != nil {
			rewritten[it.path] = r
		}
	}
	data, err = relocate.Manifest(data, c.move, func(path string) (relocate.Rewritten, bool) {
		r, ok := rewritten[path]
		return r, ok
	})
	if err != nil {
		err = fmt.Errorf("manifest %s: %w", m.FilePath(), err)
	}
	return data, relocate.Rewritten{Size: int64(len(data))}, err
}

// itemsOf returns a manifest's live files, and the removed ones whose size at the target it has to record.
func (c *copier) itemsOf(m iceberg.ManifestFile, data []byte) (items []item, err error) {
	files, err := icebergavro.ReadFiles(m, data)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		it := item{path: f.Path, kind: Data, size: f.Size, format: f.Format, optional: f.Status == iceberg.EntryStatusDELETED}
		if f.Content != iceberg.EntryContentData {
			it.kind = Deletes
		}
		if f.Content == iceberg.EntryContentPosDeletes {
			it.rewrite = func(ctx context.Context) ([]byte, relocate.Rewritten, error) {
				data, rewritten, err := relocate.Deletes(ctx, c.source.Store, f.Path, f.Format, c.move)
				return data, rewritten, sourceError(err)
			}
		}
		if !it.optional || it.rewrite != nil {
			items = append(items, it)
		}
	}
	return items, nil
}

// result returns what became of a file whose placement has finished.
func (c *copier) result(path string) (relocate.Rewritten, bool) {
	c.mu.Lock()
	p := c.placed[path]
	c.mu.Unlock()
	if p == nil {
		return relocate.Rewritten{}, false
	}
	<-p.done
	return p.Rewritten, p.err == nil
}

// placeAll returns once every item is at the target.
func (c *copier) placeAll(ctx context.Context, items []item) error {
	paths := make([]string, len(items))
	for i, it := range items {
		paths[i] = c.move(it.path)
	}
	listed, err := c.ledger.lookup(ctx, paths)
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(cap(c.slots))
	for i, it := range items {
		known, ok := listed[paths[i]]
		if ok && c.trust <= trustListed {
			c.once(it.path, func() (relocate.Rewritten, error) { return known.rewritten(), nil })
			continue
		}
		c.ledger.expect(it.size)
		g.Go(func() error {
			defer c.ledger.advance(it.size)
			err := c.once(it.path, func() (relocate.Rewritten, error) { return c.place(ctx, it, known) }).err
			if it.optional && (errors.Is(err, errSourceGone) || errors.Is(err, lake.ErrUnsupported)) {
				return nil
			}
			return err
		})
	}
	return g.Wait()
}

// once runs do unless the file is being placed already, as when two manifests list it, and waits for the outcome.
func (c *copier) once(path string, do func() (relocate.Rewritten, error)) *placement {
	c.mu.Lock()
	p, started := c.placed[path]
	if !started {
		p = &placement{done: make(chan struct{})}
		c.placed[path] = p
	}
	c.mu.Unlock()
	if !started {
		p.Rewritten, p.err = do()
		close(p.done)
	}
	<-p.done
	return p
}

// place puts one file at the target. known is its entry in the ledger, or zero.
func (c *copier) place(ctx context.Context, it item, known Transfer) (relocate.Rewritten, error) {
	if it.kind != Manifest { // a manifest waits for its files, so it must not hold a slot that they need
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			return relocate.Rewritten{}, ctx.Err()
		}
	}
	if err := ctx.Err(); err != nil {
		return relocate.Rewritten{}, err
	}
	t := Transfer{Path: c.move(it.path), Kind: it.kind, Size: it.size, CRC32C: unknownSum}
	var content []byte
	if it.rewrite != nil {
		data, info, err := it.rewrite(ctx)
		if err != nil {
			return info, err
		}
		content, t.Size, t.lower, t.upper, t.CRC32C = data, info.Size, info.Lower, info.Upper, int64(crc32.Checksum(data, castagnoli))
	}
	if there, err := c.isThere(ctx, it, &t, content, known); err != nil {
		return relocate.Rewritten{}, err
	} else if there {
		if known.Path != "" {
			return t.rewritten(), nil
		}
		return t.rewritten(), c.ledger.add(ctx, t, c.resumes)
	}
	began := time.Now()
	if err := c.send(ctx, it, content, &t); err != nil {
		return relocate.Rewritten{}, err
	}
	t.Seconds = time.Since(began).Seconds()
	return t.rewritten(), c.ledger.add(ctx, t, true)
}

func (c *copier) send(ctx context.Context, it item, content []byte, t *Transfer) error {
	if it.rewrite != nil {
		return c.write(ctx, t.Path, content)
	}
	sum, err := c.copy(ctx, it.path, t.Path, it.size)
	t.CRC32C = int64(sum)
	return err
}

// isThere looks at the target for a file that need not be sent. Stores publish a file only when it is whole.
func (c *copier) isThere(ctx context.Context, it item, t *Transfer, content []byte, known Transfer) (bool, error) {
	if c.find != nil {
		return c.find(ctx, it, t, content)
	}
	if c.trust == trustLedger {
		return false, nil
	}
	info, err := c.to.Stat(ctx, t.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if c.trust < trustNothing {
		if it.rewrite != nil { // it may be in use, and another release may have written it to another length
			t.Size, t.CRC32C = info.Size, unknownSum
		}
		return info.Size == t.Size, nil
	}
	have, err := checksum(ctx, c.to, t.Path)
	if err != nil {
		return false, err
	}
	if known.Path != "" && known.CRC32C == int64(have) && known.Size == info.Size {
		t.Size = known.Size
		return true, nil
	}
	if it.rewrite == nil {
		want, err := checksum(ctx, c.source.Store, it.path)
		if err != nil {
			return false, sourceError(err)
		}
		t.CRC32C = int64(want)
	}
	return t.CRC32C == int64(have) && t.Size == info.Size, nil
}
