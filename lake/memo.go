package lake

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/recall"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// memo keeps what one commit has read, so that a further attempt reads only the files written since the last.
// Otherwise a rewrite that has outlasted many of a streaming writer's commits needs longer to check them than the
// writer takes to make another, and falls further behind with each attempt.
// It keeps only facts about files, which never change; each attempt judges them afresh.
type memo struct {
	targets map[deleteFile]map[string]bool // DeleteTargets
	// unrelated holds the paths of data manifests that list no removed file.
	// Their entries are let go, since after another tool's rewrite of the manifests they are the whole table's.
	unrelated map[string]bool

	mu      sync.Mutex // manifests are read in parallel
	entries map[listing][]Entry
	stored  map[string][]byte // the bytes of manifests and lists, by path, which the proof decodes by itself
	rolls   map[string]roll   // by the manifest's path
}

// listing is a manifest with what its entries inherit from a manifest list, which can differ between two lists.
type listing struct {
	path                           string
	snapshot, sequence, firstRowID int64
}

func listingOf(m iceberg.ManifestFile) listing {
	l := listing{m.FilePath(), m.SnapshotID(), m.SequenceNum(), -1}
	if id := m.FirstRowID(); id != nil {
		l.firstRowID = *id
	}
	return l
}

// deleteFile tells a delete file from one that was added later under its name.
type deleteFile struct {
	key      string
	sequence int64
}

func deleteFileOf(d File) deleteFile { return deleteFile{Key(d), d.Sequence} }

func newMemo() *memo {
	return &memo{targets: map[deleteFile]map[string]bool{}, unrelated: map[string]bool{}, entries: map[listing][]Entry{},
		stored: map[string][]byte{}, rolls: map[string]roll{}}
}

// on returns a copy of t that reads manifests through the memo. Their entries are shared, and must not be changed.
func (m *memo) on(t *Table) *Table {
	through := *t
	through.memo = m
	return &through
}

// keepOnly forgets the manifests that are in none of the lists, and every manifest list but the parent's.
func (m *memo) keepOnly(parent *table.Snapshot, lists ...[]iceberg.ManifestFile) {
	listed := manifestPaths(slices.Concat(lists...))
	if parent != nil {
		listed[parent.ManifestList] = true
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(l listing, _ []Entry) bool { return !listed[l.path] })
	maps.DeleteFunc(m.stored, func(path string, _ []byte) bool { return !listed[path] })
}

func (m *memo) markUnrelated(manifest iceberg.ManifestFile) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.unrelated[manifest.FilePath()] = true
	delete(m.entries, listingOf(manifest))
	delete(m.stored, manifest.FilePath())
}

// readFile reads a manifest or a list, and keeps its bytes if the table has a memo.
func (t *Table) readFile(ctx context.Context, path string) ([]byte, error) {
	data, err := recall.File(ctx, path, func() ([]byte, error) { return storage.ReadFile(ctx, t.Store, path) })
	if m := t.memo; m != nil && err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.stored[path] = data
	}
	return data, err
}

// recallFile returns the bytes that readFile has kept, or else reads them. It is only for a table with a memo.
func (t *Table) recallFile(ctx context.Context, path string) ([]byte, error) {
	t.memo.mu.Lock()
	data, ok := t.memo.stored[path]
	t.memo.mu.Unlock()
	if ok {
		return data, nil
	}
	return storage.ReadFile(ctx, t.Store, path)
}

// recallEntries is Entries, by way of the table's memo if it has one.
func (t *Table) recallEntries(ctx context.Context, manifest iceberg.ManifestFile) ([]Entry, error) {
	m := t.memo
	if m == nil {
		return t.Entries(ctx, manifest)
	}
	m.mu.Lock()
	entries, ok := m.entries[listingOf(manifest)]
	m.mu.Unlock()
	if ok {
		return entries, nil
	}
	entries, err := t.Entries(ctx, manifest)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.entries[listingOf(manifest)] = entries
	return entries, nil
}
