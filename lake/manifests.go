package lake

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
)

// manifestKind is what the entries of one manifest must have in common.
type manifestKind struct {
	content iceberg.ManifestContent
	spec    int32
	family  string // see icebergavro.Family
}

func kindOf(f iceberg.DataFile) manifestKind {
	if f.ContentType() == iceberg.EntryContentData {
		return manifestKind{iceberg.ManifestContentData, f.SpecID(), icebergavro.Family(f)}
	}
	return manifestKind{iceberg.ManifestContentDeletes, f.SpecID(), icebergavro.Family(f)}
}

// writeManifests returns the manifests of the new snapshot. It writes the added files, and writes again
// the manifests that lose a file (touched) and those that are due to be merged. The rest are kept as they are.
func (w *snapshotWriter) writeManifests(ctx context.Context, current []iceberg.ManifestFile, touched map[string][]Entry, removed map[string]File) ([]iceberg.ManifestFile, error) {
	current = selectManifests(current, func(m iceberg.ManifestFile) bool { return m.HasAddedFiles() || m.HasExistingFiles() })
	untouched := selectManifests(current, func(m iceberg.ManifestFile) bool { return touched[m.FilePath()] == nil })
	replaced := manifestPaths(slices.Concat(w.dueForMerge(untouched), selectManifests(untouched, icebergavro.Incomplete)))
	merged := selectManifests(untouched, func(m iceberg.ManifestFile) bool { return replaced[m.FilePath()] })
	rewritten, err := w.now.readManifests(ctx, merged)
	if err != nil {
		return nil, err
	}
	for _, path := range slices.Sorted(maps.Keys(touched)) {
		rewritten = append(rewritten, touched[path])
	}
	var carried []Entry
	for _, e := range slices.Concat(rewritten...) {
		if e.Live() && !w.unmarked[Key(e)] {
			e.Status = iceberg.EntryStatusEXISTING
			if _, ok := removed[Key(e)]; ok {
				e.Status = iceberg.EntryStatusDELETED
			}
			carried = append(carried, e)
		}
	}

	var manifests []iceberg.ManifestFile
	for _, entries := range [][]Entry{w.addedEntries(), carried} {
		for _, run := range groupEntries(entries) {
			written, err := w.writeRun(ctx, run)
			if err != nil {
				return nil, err
			}
			manifests = append(manifests, written...)
		}
	}
	return append(manifests, selectManifests(untouched, func(m iceberg.ManifestFile) bool { return !replaced[m.FilePath()] })...), nil
}

// sharedVectors returns the keys of the removed deletion vectors whose Puffin file holds others that stay. They leave
// without an entry: Iceberg Java's expiry erases the whole file of an entry that is marked as deleted.
func (w *snapshotWriter) sharedVectors(ctx context.Context, current []iceberg.ManifestFile, removed map[string]File) (map[string]bool, error) {
	if !slices.ContainsFunc(w.change.Remove, func(f File) bool { return IsDeletionVector(f) }) {
		return nil, nil
	}
	live, err := w.now.FilesIn(ctx, selectManifests(current, func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() == iceberg.ManifestContentDeletes
	}))
	if err != nil {
		return nil, err
	}
	inUse, shared := map[string]bool{}, map[string]bool{}
	for _, d := range live.Deletes {
		if _, leaves := removed[Key(d)]; !leaves {
			inUse[d.FilePath()] = true
		}
	}
	for key, f := range removed {
		if inUse[f.FilePath()] {
			shared[key] = true
		}
	}
	return shared, nil
}

func (w *snapshotWriter) manifestTarget() int {
	return icebergavro.TargetSize(w.now.Metadata.Properties())
}

// dueForMerge picks small manifests of each kind once there are as many as the table's properties allow: neighbours in
// the list, up to icebergavro.MaxMerged entries. A rewrite picks none, so that it costs what it changes.
func (w *snapshotWriter) dueForMerge(manifests []iceberg.ManifestFile) (due []iceberg.ManifestFile) {
	props := w.now.Metadata.Properties()
	threshold := max(2, props.GetInt("commit.manifest.min-count-to-merge", 100))
	if w.change.RewriteManifests {
		threshold = 2
	} else if w.change.Operation == table.OpReplace || !props.GetBool("commit.manifest-merge.enabled", true) {
		return nil
	}
	target := w.manifestTarget()
	small := selectManifests(manifests, func(m iceberg.ManifestFile) bool { return icebergavro.IsSmall(m, target) })
	kind := func(m iceberg.ManifestFile) manifestKind {
		return manifestKind{content: m.ManifestContent(), spec: m.PartitionSpecID()}
	}
	byKind := map[manifestKind][]iceberg.ManifestFile{}
	for _, m := range small {
		byKind[kind(m)] = append(byKind[kind(m)], m)
	}
	room := icebergavro.MaxMerged
	for _, first := range small {
		alike := byKind[kind(first)]
		delete(byKind, kind(first))
		n, entries := 0, 0
		for ; n < len(alike) && entries+icebergavro.LiveFiles(alike[n]) <= room; n++ {
			entries += icebergavro.LiveFiles(alike[n])
		}
		if len(alike) >= threshold && n > 1 {
			due, room = append(due, alike[:n]...), room-entries
		}
	}
	return due
}

func (w *snapshotWriter) addedEntries() []Entry {
	sequence := int64(-1) // inherited from the snapshot
	if planned := w.base.Head(w.change.Branch); w.change.Operation == table.OpReplace && planned != nil {
		sequence = planned.SequenceNumber
	}
	var entries []Entry
	for _, f := range w.change.Add {
		entries = append(entries, Entry{File{DataFile: f, Sequence: sequence, FileSequence: -1}, iceberg.EntryStatusADDED})
	}
	for _, f := range w.change.Restore {
		f.FileSequence = w.restoredFileSequence(f)
		entries = append(entries, Entry{f, iceberg.EntryStatusADDED})
	}
	return entries
}

// restoredFileSequence returns the file sequence number that a restored file keeps, or -1 if it gets the snapshot's.
// In format v3, Iceberg Java shows that number as the _last_updated_sequence_number of the file's rows.
func (w *snapshotWriter) restoredFileSequence(f File) int64 {
	if w.now.Metadata.Version() < 3 || f.FileSequence < f.Sequence {
		return -1
	}
	return f.FileSequence
}

// groupEntries splits entries by kind, and keeps each partition together so that readers can skip whole manifests.
func groupEntries(entries []Entry) [][]Entry {
	type keyed struct {
		Entry
		partition string
	}
	kinds := map[manifestKind][]keyed{}
	for _, e := range entries {
		kind := kindOf(e)
		kinds[kind] = append(kinds[kind], keyed{e, PartitionKey(e)})
	}
	var runs [][]Entry
	for _, kind := range slices.SortedFunc(maps.Keys(kinds), func(a, b manifestKind) int {
		return cmp.Or(cmp.Compare(a.content, b.content), cmp.Compare(a.spec, b.spec), cmp.Compare(a.family, b.family))
	}) {
		slices.SortStableFunc(kinds[kind], func(a, b keyed) int { return cmp.Compare(a.partition, b.partition) })
		run := make([]Entry, len(kinds[kind]))
		for i, e := range kinds[kind] {
			run[i] = e.Entry
		}
		runs = append(runs, run)
	}
	return runs
}

// writeRun writes entries of one kind into as many manifests of the target size as they need.
func (w *snapshotWriter) writeRun(ctx context.Context, entries []Entry) ([]iceberg.ManifestFile, error) {
	var manifests []iceberg.ManifestFile
	for len(entries) > 0 {
		path := fmt.Sprintf("%s/%s-m%d.avro", w.now.MetadataDir(), w.prefix, len(w.written))
		m, data, n, err := w.now.EncodeManifest(path, w.id, entries, w.manifestTarget())
		if err != nil {
			return nil, err
		}
		if err := w.put(ctx, path, data); err != nil {
			return nil, err
		}
		manifests, entries = append(manifests, m), entries[n:]
	}
	return manifests, nil
}

// EncodeManifest encodes a manifest that a snapshot will store at path. The entries must share their spec and be all
// data or all deletes. It takes entries until the manifest has reached about size bytes, and returns how many.
func (t *Table) EncodeManifest(path string, snapshot int64, entries []Entry, size int) (m iceberg.ManifestFile, data []byte, n int, err error) {
	kind := kindOf(entries[0])
	spec := t.Metadata.PartitionSpecByID(int(kind.spec))
	if spec == nil {
		return nil, nil, 0, fmt.Errorf("%w: %s has the unknown partition spec %d", ErrRefused, entries[0].FilePath(), kind.spec)
	}
	out, err := icebergavro.NewWriter(t.Metadata.Version(), kind.content, *spec, t.SchemaFor(*spec), snapshot)
	for ; err == nil && n < len(entries) && (n == 0 || out.Len() < size); n++ {
		e := entries[n]
		err = out.Add(icebergavro.Entry{Status: e.Status, Snapshot: e.AddedBy, Sequence: e.Sequence, FileSequence: e.FileSequence, File: e.DataFile})
	}
	if err == nil {
		m, data, err = out.Close(path)
	}
	if err != nil {
		return nil, nil, 0, fmt.Errorf("encode a manifest: %w", err)
	}
	return m, data, n, nil
}
