package lake

import (
	"context"
	"fmt"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
)

const (
	// manifestReaders bounds the manifests read at once: enough to hide an object store's latency.
	manifestReaders = 8
	// entriesInFlight bounds them further where they are large.
	entriesInFlight = 200_000
)

// File is a data or delete file as a manifest lists it.
type File struct {
	iceberg.DataFile
	Sequence     int64  // the data sequence number, which decides what deletes apply
	FileSequence int64  // the sequence number of the commit that added it; -1 if its writer did not say
	AddedBy      int64  // the snapshot that added it; in Diff.Removed, the one that removed it
	Manifest     string // the manifest that lists it
}

// Key identifies a file within a table. It is the path, except for a deletion vector, which shares its file with others.
func Key(f iceberg.DataFile) string {
	if offset := f.ContentOffset(); offset != nil {
		return fmt.Sprintf("%s@%d", f.FilePath(), *offset)
	}
	return f.FilePath()
}

// Files holds the live files of one snapshot. Do not change Deletes after the first call of DeletesFor.
type Files struct {
	Data    []File
	Deletes []File

	once  sync.Once
	index *deleteIndex
}

// Diff is what one commit did to a table's files.
type Diff struct {
	Added, Removed []File
}

// Entry is a line of a manifest.
type Entry struct {
	File
	Status iceberg.ManifestEntryStatus
}

// Live reports whether the entry's file is part of the snapshots that hold its manifest.
func (e Entry) Live() bool { return e.Status != iceberg.EntryStatusDELETED }

// Manifests returns the manifests of a snapshot; a nil snapshot has none.
func (t *Table) Manifests(ctx context.Context, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	if s.ManifestList == "" && s.ManifestLocations != nil {
		return t.unlistedManifests(ctx, s)
	}
	if s.ManifestList == "" {
		return nil, fmt.Errorf("%s: %w: snapshot %d has no manifest list", t.Name, ErrUnsupported, s.SnapshotID)
	}
	var manifests []iceberg.ManifestFile
	data, err := t.readFile(ctx, s.ManifestList)
	if err == nil {
		manifests, err = icebergavro.ReadList(data)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: read manifest list %s: %w", t.Name, s.ManifestList, err)
	}
	return manifests, nil
}

// unlistedManifests describes the manifests of a snapshot that names them itself, as format v1 allows.
func (t *Table) unlistedManifests(ctx context.Context, s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	manifests := make([]iceberg.ManifestFile, len(s.ManifestLocations))
	describe := func(ctx context.Context, path string) (m iceberg.ManifestFile, err error) {
		data, err := t.readFile(ctx, path)
		if err == nil {
			m, err = icebergavro.Unlisted(path, data, s.SnapshotID)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: read manifest %s: %w", t.Name, path, err)
		}
		return m, nil
	}
	err := readEach(ctx, s.ManifestLocations, describe, func(i int, m iceberg.ManifestFile) { manifests[i] = m })
	return manifests, err
}

// Entries returns every line of a manifest, those of removed files included.
func (t *Table) Entries(ctx context.Context, m iceberg.ManifestFile) ([]Entry, error) {
	spec := t.Metadata.PartitionSpecByID(int(m.PartitionSpecID()))
	if spec == nil {
		return nil, fmt.Errorf("%s: manifest %s has the unknown partition spec %d", t.Name, m.FilePath(), m.PartitionSpecID())
	}
	decode := icebergavro.ReadManifest
	if t.memo != nil || icebergavro.IsLight(ctx) { // what a commit reads stays within it
		decode = icebergavro.ReadLight
	}
	var raw []icebergavro.Entry
	data, err := t.readFile(ctx, m.FilePath())
	if err == nil {
		raw, err = decode(m, data, *spec, t.SchemaFor(*spec))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: read manifest %s: %w", t.Name, m.FilePath(), err)
	}
	entries := make([]Entry, len(raw))
	for i, e := range raw {
		f := File{DataFile: e.File, Sequence: max(e.Sequence, 0), FileSequence: e.FileSequence, AddedBy: e.Snapshot, Manifest: m.FilePath()}
		entries[i] = Entry{File: f, Status: e.Status}
		if e.Sequence < 0 && entries[i].Live() {
			return nil, fmt.Errorf("%s: manifest %s gives %s no sequence number", t.Name, m.FilePath(), f.FilePath())
		}
	}
	return entries, nil
}

// EachManifest reads manifests in parallel and hands each one's entries to visit, one call at a time and
// in no fixed order. It stops at the first error.
func (t *Table) EachManifest(ctx context.Context, manifests []iceberg.ManifestFile, visit func(i int, entries []Entry)) error {
	room := semaphore.NewWeighted(entriesInFlight)
	weight := func(m iceberg.ManifestFile) int64 { return min(int64(icebergavro.LiveFiles(m)), entriesInFlight) }
	read := func(ctx context.Context, m iceberg.ManifestFile) ([]Entry, error) {
		if err := room.Acquire(ctx, weight(m)); err != nil {
			return nil, err
		}
		return t.recallEntries(ctx, m) // an error ends every wait for room
	}
	return readEach(ctx, manifests, read, func(i int, entries []Entry) {
		defer room.Release(weight(manifests[i]))
		visit(i, entries)
	})
}

func readEach[In, Out any](ctx context.Context, items []In, read func(context.Context, In) (Out, error), visit func(int, Out)) error {
	var mu sync.Mutex
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(manifestReaders)
	for i, item := range items {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			out, err := read(ctx, item)
			if err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			visit(i, out)
			return nil
		})
	}
	return g.Wait()
}

func (t *Table) readManifests(ctx context.Context, manifests []iceberg.ManifestFile) ([][]Entry, error) {
	all := make([][]Entry, len(manifests))
	err := t.EachManifest(ctx, manifests, func(i int, entries []Entry) { all[i] = entries })
	return all, err
}

// Files returns the live files of a snapshot; a nil snapshot has none.
func (t *Table) Files(ctx context.Context, s *table.Snapshot) (*Files, error) {
	manifests, err := t.Manifests(ctx, s)
	if err != nil {
		return nil, err
	}
	return t.FilesIn(ctx, manifests)
}

// FilesIn returns the live files of some of a snapshot's manifests.
func (t *Table) FilesIn(ctx context.Context, manifests []iceberg.ManifestFile) (*Files, error) {
	all, err := t.readManifests(ctx, manifests)
	if err != nil {
		return nil, err
	}
	files := &Files{}
	for _, entries := range all {
		for _, e := range entries {
			switch {
			case !e.Live():
			case e.ContentType() == iceberg.EntryContentData:
				files.Data = append(files.Data, e.File)
			default:
				files.Deletes = append(files.Deletes, e.File)
			}
		}
	}
	return files, nil
}

// Diff returns the data and delete files that a snapshot added and removed. It reads only the manifests written with it.
func (t *Table) Diff(ctx context.Context, s *table.Snapshot) (Diff, error) {
	manifests, err := t.Manifests(ctx, s)
	if err != nil {
		return Diff{}, err
	}
	all, err := t.readManifests(ctx, selectManifests(manifests, func(m iceberg.ManifestFile) bool { return m.SnapshotID() == s.SnapshotID }))
	if err != nil {
		return Diff{}, err
	}
	var diff Diff
	for _, entries := range all {
		for _, e := range entries {
			switch {
			case e.AddedBy != s.SnapshotID:
			case e.Status == iceberg.EntryStatusADDED:
				diff.Added = append(diff.Added, e.File)
			case e.Status == iceberg.EntryStatusDELETED:
				diff.Removed = append(diff.Removed, e.File)
			}
		}
	}
	return diff, nil
}

func selectManifests(manifests []iceberg.ManifestFile, keep func(iceberg.ManifestFile) bool) []iceberg.ManifestFile {
	var kept []iceberg.ManifestFile
	for _, m := range manifests {
		if keep(m) {
			kept = append(kept, m)
		}
	}
	return kept
}

func manifestPaths(manifests []iceberg.ManifestFile) map[string]bool {
	paths := make(map[string]bool, len(manifests))
	for _, m := range manifests {
		paths[m.FilePath()] = true
	}
	return paths
}
