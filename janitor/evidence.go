package janitor

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// evidence is what an orphan search has seen. Files are by trash.Key.
type evidence struct {
	listed     map[string]storage.Info // but for those that were known to be referenced by then
	referenced map[string]reference    // by the table, or by a Flink job's pending commit
	foreign    trash.Territory         // the folders of other tables within this one's

	manifests map[string]bool  // those whose files are in referenced, by path
	snapshots map[int64]string // likewise, each with its manifest list
}

// reference is a file that is needed.
type reference struct {
	size int64 // by the table's metadata
	seen bool  // the listing had it, and left it out of evidence.listed
}

func (e *evidence) isReferenced(key string) bool {
	_, ok := e.referenced[key]
	return ok
}

func (e *evidence) refer(f storage.Info) {
	if key := trash.Key(f.Path); !e.isReferenced(key) {
		e.referenced[key] = reference{size: f.Size}
	}
}

// see reports whether a listed file is referenced, and if so notes that it is there.
func (e *evidence) see(path string) bool {
	key := trash.Key(path)
	r, ok := e.referenced[key]
	if ok {
		e.referenced[key] = reference{size: r.size, seen: true}
	}
	return ok
}

// reach adds all that a version of the table refers to. It reads no list or manifest a second time.
func (e *evidence) reach(ctx context.Context, t *lake.Table) error {
	e.refer(storage.Info{Path: t.MetadataLocation})
	for previous := range t.Metadata.PreviousFiles() {
		e.refer(storage.Info{Path: previous.MetadataFile})
	}
	var unread []table.Snapshot
	for _, s := range t.Metadata.Snapshots() {
		if s.ManifestList == "" || e.snapshots[s.SnapshotID] != s.ManifestList {
			unread, e.snapshots[s.SnapshotID] = append(unread, s), s.ManifestList
		}
	}
	manifests, err := t.ManifestsOf(ctx, unread)
	if err != nil {
		return err
	}
	manifests = slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool { return e.manifests[m.FilePath()] })
	for _, m := range manifests {
		e.manifests[m.FilePath()] = true
	}
	return t.ReachThrough(ctx, t.Metadata.Snapshots(), manifests, e.refer)
}
