package lake

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
)

// memo keeps what one commit has read, so that a further attempt reads only the files written since the last.
// Otherwise a rewrite that has outlasted many of a streaming writer's commits needs longer to check them than the
// writer takes to make another, and falls further behind with each attempt. It keeps files' contents, never a verdict.
type memo struct {
	targets map[string]map[string]bool // DeleteTargets, by Key

	mu      sync.Mutex // manifests are read in parallel
	entries map[listing][]Entry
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

func newMemo() *memo {
	return &memo{targets: map[string]map[string]bool{}, entries: map[listing][]Entry{}}
}

// on returns a copy of t that reads manifests through the memo. Their entries are shared, and must not be changed.
func (m *memo) on(t *Table) *Table {
	through := *t
	through.memo = m
	return &through
}

// keepOnly forgets the manifests that are in none of the lists.
func (m *memo) keepOnly(lists ...[]iceberg.ManifestFile) {
	listed := manifestPaths(slices.Concat(lists...))
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.entries, func(l listing, _ []Entry) bool { return !listed[l.path] })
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
