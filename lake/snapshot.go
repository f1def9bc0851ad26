package lake

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// snapshotWriter writes the manifests and the manifest list of one attempt to commit.
type snapshotWriter struct {
	base, now *Table
	change    Change
	parent    *table.Snapshot
	id        int64
	prefix    string // makes the names of this attempt's files unique

	unmarked map[string]bool // the keys of removed files that get no entry
	written  []string
	updates  []table.Update
}

func newSnapshotWriter(base, now *Table, c Change) *snapshotWriter {
	return &snapshotWriter{base: base, now: now, change: c, parent: now.Head(c.Branch), id: NewSnapshotID(), prefix: uuid.NewString()}
}

// NewSnapshotID returns a fresh snapshot id.
func NewSnapshotID() int64 { return 1 + rand.Int64N(math.MaxInt64) }

func (w *snapshotWriter) write(ctx context.Context) error {
	ref, err := w.branch()
	if err != nil {
		return err
	}
	current, err := w.now.Manifests(ctx, w.parent)
	if err != nil {
		return err
	}
	v, err := newValidation(ctx, w.base, w.now, w.change, current)
	if err != nil {
		return err
	}
	w.now.memo.keepOnly(w.parent, v.before, current)
	touched, err := v.check(ctx)
	if err != nil {
		return err
	}
	if w.change.Repair != nil {
		if err := w.addRepaired(ctx, current, touched); err != nil {
			return err
		}
	}
	if w.unmarked, err = w.sharedVectors(ctx, current, v.removed); err != nil {
		return err
	}
	manifests, err := w.writeManifests(ctx, current, touched, v.removed)
	if err != nil {
		return err
	}
	snapshot := w.describe()
	if err := w.writeList(ctx, snapshot, manifests); err != nil {
		return err
	}
	if w.change.Repair != nil {
		if err := w.recount(ctx, snapshot); err != nil {
			return err
		}
	}
	if err := w.prove(ctx, snapshot); err != nil {
		return err
	}
	w.updates = slices.Concat([]table.Update{
		table.NewAddSnapshotUpdate(snapshot),
		table.NewSetSnapshotRefUpdate(w.change.Branch, w.id, table.BranchRef,
			orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep)),
	}, w.carryStatistics(), propertyUpdates(w.change.Properties))
	return nil
}

// branch returns the ref that the commit moves, whose retention settings must survive it.
func (w *snapshotWriter) branch() (table.SnapshotRef, error) {
	for name, ref := range w.now.Metadata.Refs() {
		if name != w.change.Branch {
			continue
		}
		if ref.SnapshotRefType != table.BranchRef {
			return ref, fmt.Errorf("%w: %q is a tag, not a branch", ErrRefused, name)
		}
		return ref, nil
	}
	return table.SnapshotRef{}, nil
}

func (w *snapshotWriter) requirements() []table.Requirement {
	return []table.Requirement{table.AssertRefSnapshotID(w.change.Branch, w.parentID())}
}

func (w *snapshotWriter) parentID() *int64 {
	if w.parent == nil {
		return nil
	}
	return &w.parent.SnapshotID
}

func (w *snapshotWriter) describe() *table.Snapshot {
	meta := w.now.Metadata
	s := &table.Snapshot{
		SnapshotID:       w.id,
		ParentSnapshotID: w.parentID(),
		// Time travel needs timestamps that never go back, whatever another writer's clock said.
		TimestampMs:  max(time.Now().UnixMilli(), meta.LastUpdatedMillis()),
		ManifestList: fmt.Sprintf("%s/snap-%d-1-%s.avro", w.now.MetadataDir(), w.id, w.prefix),
		Summary:      summarize(w.change, w.parent),
		SchemaID:     new(meta.CurrentSchema().ID),
	}
	if meta.Version() > 1 {
		s.SequenceNumber = meta.LastSequenceNumber() + 1
	}
	if meta.Version() > 2 {
		s.FirstRowID = new(meta.NextRowID())
	}
	return s
}

// writeList writes the manifest list, and in format v3 records in s the row ids that the list assigned.
func (w *snapshotWriter) writeList(ctx context.Context, s *table.Snapshot, manifests []iceberg.ManifestFile) error {
	data, err := icebergavro.WriteList(w.now.Metadata.Version(), s, manifests)
	if err != nil {
		return fmt.Errorf("encode the manifest list: %w", err)
	}
	return w.put(ctx, s.ManifestList, data)
}

// carryStatistics points a replace at the newest statistics of its ancestors. The rows are the same, and
// engines would otherwise lose the statistics when that ancestor expires.
func (w *snapshotWriter) carryStatistics() []table.Update {
	if w.change.Operation != table.OpReplace {
		return nil
	}
	files := map[int64]table.StatisticsFile{}
	for f := range w.now.Metadata.Statistics() {
		files[f.SnapshotID] = f
	}
	for s := w.parent; s != nil && len(files) > 0; s = w.now.Parent(s) {
		if f, ok := files[s.SnapshotID]; ok {
			f.SnapshotID = w.id
			return []table.Update{table.NewSetStatisticsUpdate(f)}
		}
	}
	return nil
}

func (w *snapshotWriter) put(ctx context.Context, path string, data []byte) error {
	w.written = append(w.written, path)
	if err := storage.WriteFile(ctx, w.now.Store, path, data); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// discard deletes the manifests of an attempt that can never apply. One left behind is merely an orphan.
func (w *snapshotWriter) discard(ctx context.Context) {
	for _, path := range w.written {
		_ = w.now.Store.Delete(ctx, path)
	}
	w.written = nil
}

func orZero[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
