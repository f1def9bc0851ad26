package replicate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/metafile"
	"github.com/sastrugi/sastrugi/internal/tables/relocate"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// origin tells a file from another of the same name: a snapshot's id is random, and follows its files into a replica.
type origin struct{ addedBy, size int64 }

// holdings are the files that a table's snapshots name.
type holdings struct {
	needed map[string]origin // by path; zero for a list or statistics, and without a size for a manifest
	named  []string          // also those that a manifest lists as removed
}

func holdingsOf(ctx context.Context, t *lake.Table) (*holdings, error) {
	snapshots := t.Metadata.Snapshots()
	manifests, err := t.ManifestsOf(ctx, snapshots)
	if err != nil {
		return nil, err
	}
	h := &holdings{needed: map[string]origin{}}
	for _, s := range snapshots {
		h.needed[s.ManifestList] = origin{}
	}
	for _, f := range statisticsOf(t.Metadata, snapshots) {
		h.needed[f.Path] = origin{}
	}
	err = t.EachManifest(ctx, manifests, func(i int, entries []lake.Entry) {
		h.needed[manifests[i].FilePath()] = origin{addedBy: manifests[i].SnapshotID()}
		for _, e := range entries {
			if e.Live() {
				h.needed[e.FilePath()] = origin{e.AddedBy, e.FileSizeBytes()}
			} else {
				h.named = append(h.named, e.FilePath())
			}
		}
	})
	h.named = slices.AppendSeq(h.named, maps.Keys(h.needed))
	return h, err
}

// forward maps the old primary's paths to the promoted table's, as its replication did.
func (h *handback) forward() relocation { return relocation{h.record.sourceRoot, h.record.Location} }

// backward returns the way back, on which a file that lay outside the old primary's folder finds its original.
func (h *handback) backward(ctx context.Context) (back func(string) string, err error) {
	if h.held, err = holdingsOf(ctx, h.primary); err != nil {
		return nil, err
	}
	plain, originals := relocation{h.record.Location, h.record.sourceRoot}, map[string]string{}
	for _, path := range h.held.named {
		if copied := h.forward().move(path); plain.move(copied) != path {
			originals[copied] = path
		}
	}
	return func(path string) string {
		if original, ok := originals[path]; ok {
			return original
		}
		return plain.move(path)
	}, nil
}

// hasOutsideFiles reports whether the promoted table names files that a sync would look for elsewhere.
func (h *handback) hasOutsideFiles(ctx context.Context) (bool, error) {
	theirs, err := holdingsOf(ctx, h.promoted)
	if err != nil {
		return false, err
	}
	plain := relocation{h.record.Location, h.record.sourceRoot}
	return slices.ContainsFunc(theirs.named, func(path string) bool { return h.forward().move(plain.move(path)) != path }), nil
}

// measure counts the files that the old primary lacks.
func (h *handback) measure(ctx context.Context) error {
	back, err := h.backward(ctx)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	return h.promoted.ReachFrom(ctx, h.promoted.Metadata.Snapshots(), func(f storage.Info) {
		if _, held := h.held.needed[back(f.Path)]; !held && !seen[f.Path] {
			seen[f.Path] = true
			h.report.Files++
			h.report.Bytes += f.Size
		}
	})
}

// copyBack gives the old primary the promoted table's state, and follows the commits that come to that meanwhile.
func (h *handback) copyBack(ctx context.Context, args failbackArgs, progress func(done, total int64)) error {
	if h.primary.MetadataLocation != args.Confirmed && !h.isDone() { // done by an earlier try of this job
		return h.moved()
	}
	back, err := h.backward(ctx)
	if err != nil {
		return err
	}
	l := h.newLedger(h.primary, progress)
	c := h.newCopier(h.promoted, h.primary.Store, back, l, newLimiter(int64(args.Bandwidth)))
	r := &reuse{handback: h, back: back}
	c.find = r.find
	for attempt := 1; ; attempt++ {
		if r.theirs, err = holdingsOf(ctx, h.promoted); err != nil {
			return err
		}
		snapshots := h.promoted.Metadata.Snapshots()
		err := c.copySnapshots(ctx, snapshots, statisticsOf(h.promoted.Metadata, snapshots))
		h.report.Files, h.report.Bytes = l.files.Load(), l.bytes.Load()
		if err != nil {
			return err
		}
		now, err := h.promoted.Refresh(ctx)
		if err != nil {
			return err
		}
		if now.MetadataLocation == h.promoted.MetadataLocation {
			break
		}
		if attempt == sourceAttempts {
			return h.stillWritten()
		}
		h.promoted, c.source = now, now
		if err := h.compare(); err != nil {
			return err
		}
	}
	if !h.isDone() {
		if err := r.checkStrays(ctx); err != nil {
			return err
		}
		if err := h.publishBack(ctx, back); err != nil {
			return err
		}
	}
	// From here on the table needs these files, so no new sweep erases them. The promoted table still has its copies.
	return r.checkStrays(ctx)
}

func (h *handback) moved() error {
	return fmt.Errorf("%w: %s has moved since the failback was confirmed; stop its writers, and look at the plan again", ErrForeign, h.primary.Name)
}

// reuse decides whether a file that is in the old primary's folder is the one that the promoted table means.
type reuse struct {
	*handback
	theirs *holdings
	back   func(string) string

	mu     sync.Mutex
	strays []string // files that are reused though the old primary does not need them, so that they may be in the trash
}

// find reports whether a file need not be sent, and fails if another has its name.
func (r *reuse) find(ctx context.Context, it item, t *Transfer, content []byte) (bool, error) {
	ours, needed := r.held.needed[t.Path]
	info, err := r.primary.Store.Stat(ctx, t.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist) && needed && it.rewrite != nil: // a copy would not have the length that is recorded
		return false, r.cannot(fmt.Sprintf("%s has lost its file %s", r.primary.Name, t.Path))
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	}
	same := false
	switch {
	case it.kind == Manifest || it.kind == ManifestList: // the proof reads those that the old primary does not need
		same = !needed || ours == r.theirs.needed[it.path]
	case it.rewrite != nil:
		var kept []byte
		kept, _, err = relocate.Deletes(ctx, r.primary.Store, t.Path, it.format, func(path string) string { return path })
		same = bytes.Equal(kept, content)
	case info.Size != it.size:
	case ours.addedBy != 0 && ours == r.theirs.needed[it.path]:
		same = true
	default:
		same, err = r.sameBytes(ctx, it.path, t.Path)
	}
	if err != nil {
		return false, err
	}
	if !same {
		return false, r.cannot(fmt.Sprintf("%s is not the same file as %s", t.Path, it.path))
	}
	t.Size = info.Size
	if !needed && !it.optional {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.strays = append(r.strays, t.Path)
	}
	return true, nil
}

func (r *reuse) sameBytes(ctx context.Context, theirs, ours string) (bool, error) {
	want, err1 := checksum(ctx, r.promoted.Store, theirs)
	have, err2 := checksum(ctx, r.primary.Store, ours)
	return want == have, errors.Join(err1, err2)
}

// checkStrays fails if the trash has taken a reused file, or may be about to. The next try sends it.
func (r *reuse) checkStrays(ctx context.Context) error {
	if len(r.strays) == 0 {
		return nil
	}
	batches, err := r.trash.List(ctx, r.primary.Name.String(), 0)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(batches, func(b trash.Batch) bool { return b.Status == trash.Erasing }) {
		return trash.ErrBusy
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(r.options.Transfers)
	for _, path := range r.strays {
		g.Go(func() error {
			_, err := r.primary.Store.Stat(ctx, path)
			return err
		})
	}
	return g.Wait()
}

// publishBack proves the old primary's next state, and makes it current unless the table has moved.
func (h *handback) publishBack(ctx context.Context, back func(string) string) error {
	text, err := h.metadata(back, time.Now())
	for _, t := range []*lake.Table{h.primary, h.promoted} {
		if err == nil {
			text, err = keepUnknown(ctx, t, text)
		}
	}
	var want table.Metadata
	if err == nil {
		want, err = metafile.Parse(text)
	}
	if err != nil {
		return fmt.Errorf("build the metadata of %s: %w", h.primary.Name, err)
	}
	copied := blueprint{source: h.promoted}.proof(want, h.primary.Store)
	copied.Move = back
	if err := proveCopy(ctx, copied, h.primary.Store, h.primary.Metadata.Snapshots(), h.newSnapshots()); err != nil {
		return err
	}
	location := storage.NextMetadataPath(rootOf(h.primary), want.Properties(), h.primary.MetadataLocation)
	if err := storage.WriteMetadata(ctx, h.primary.Store, location, text); err != nil {
		return err
	}
	if err := h.lake.Permit(ctx, h.primary); err != nil {
		return err
	}
	if err := h.repoint(ctx, want, location); errors.Is(err, lake.ErrConflict) {
		return h.moved()
	} else if err != nil {
		return err
	}
	h.primary, err = h.primary.Refresh(ctx)
	return err
}

func (h *handback) repoint(ctx context.Context, want table.Metadata, location string) error {
	name, from := h.primary.Name, h.primary.MetadataLocation
	m, err := h.mirror(name.Catalog)
	if err != nil {
		return err
	}
	if err := m.Repoint(ctx, name, from, location, true); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	// A REST catalog takes a commit, whose conditions cover less than the whole table.
	if now, err := h.primary.Refresh(ctx); err != nil {
		return err
	} else if now.MetadataLocation != from {
		return lake.ErrConflict
	}
	commit, err := planMerge(h.primary.Metadata, want)
	if err == nil {
		_, err = h.primary.Update(ctx, commit.requirements, commit.updates)
	}
	// The last resort, as for a sync. Repoint looks once more at whether the table has moved.
	if !errors.Is(err, lake.ErrRefused) && !errors.Is(err, lake.ErrConflict) && !errors.Is(err, errInexpressible) {
		return err
	}
	if err = m.Repoint(ctx, name, from, location, false); errors.Is(err, lake.ErrRefused) {
		return h.cannot(err.Error())
	}
	return err
}
