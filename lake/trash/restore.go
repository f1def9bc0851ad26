package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
)

// statWorkers is how many files are looked for at once.
const statWorkers = 16

// ErrGone means that files which a restore needs no longer exist.
var ErrGone = errors.New("it can no longer be restored")

// RestoreOptions says what of a batch to restore, and how.
type RestoreOptions struct {
	Snapshot int64     // of a batch of snapshots: the one to restore; all if 0
	As       lake.Name // of a dropped table: its new name; its old one if zero
	Actor    string
	DryRun   bool // only check that it would work
}

// Restoration is what a restore brought back.
type Restoration struct {
	Batch   Batch    `json:"batch"`
	Table   string   `json:"table"`
	Tags    []string `json:"tags,omitempty" doc:"The tags under which restored snapshots can be read."`
	Summary string   `json:"summary"`
}

// Restore brings a batch back. A table returns to its catalog. Files lose their tombstone and are not taken for orphans again.
// A snapshot returns under the tag restored-ID, with a new id, as Iceberg cannot add an old one; no branch moves.
func (tr *Trash) Restore(ctx context.Context, b Batch, o RestoreOptions) (r Restoration, err error) {
	if b.Status == Erased || b.Status == Erasing {
		return r, fmt.Errorf("restore %s: batch %s is %s: %w", b.Table, b.ID, b.Status, ErrGone)
	}
	r = Restoration{Batch: b, Table: b.Table}
	if !o.DryRun {
		if err := tr.claim(ctx, b, Restoring); err != nil {
			return r, fmt.Errorf("restore %s: %w", b.Table, err)
		}
	}
	after := Restored
	switch b.Kind {
	case Dropped:
		err = tr.restoreTable(ctx, &r, o)
	case Snapshots:
		err = tr.restoreSnapshots(ctx, &r, o)
		if len(r.Tags) < len(b.snapshots) { // the others still expire; a sweep spares what the tag needs
			after = b.Status
		}
	default:
		r.Summary = fmt.Sprintf("%d files are out of the trash", b.Files)
	}
	if err != nil {
		err = fmt.Errorf("restore %s: %w", b.Table, err)
	}
	if o.DryRun {
		return r, err
	}
	if err != nil {
		return r, errors.Join(err, tr.settle(ctx, b, b.Status, nil))
	}
	r.Batch.Status = after
	return r, tr.settle(ctx, b, after, &audit.Entry{Actor: o.Actor, Action: actionRestore, Detail: step{b.ID, r.Summary}})
}

func (tr *Trash) restoreTable(ctx context.Context, r *Restoration, o RestoreOptions) error {
	t, err := tr.lastVersion(ctx, r.Batch)
	if err == nil {
		err = checkPresent(ctx, t, t.Head(""))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w, since its files were purged: %w", ErrGone, err)
	} else if err != nil {
		return err
	}
	name := t.Name
	if o.As != (lake.Name{}) {
		name = o.As
	}
	r.Table, r.Summary = name.String(), fmt.Sprintf("%s is back, from %s", name, t.MetadataLocation)
	// Two catalog entries for one table would each take the other's new files for orphans.
	tables, err := Survey(ctx, tr.lake)
	if err := forbidden.Ignore(err); err != nil {
		return err
	}
	for _, other := range tables {
		switch {
		case other.UUID == r.Batch.TableUUID && other.Name == name: // an earlier try got this far
			return nil
		case other.UUID == r.Batch.TableUUID:
			return fmt.Errorf("the table %w, as %s", lake.ErrExists, other.Name)
		case other.Name == name:
			return fmt.Errorf("another table named %s %w; restore it under a new name", name, lake.ErrExists)
		}
	}
	if !o.DryRun {
		_, err = tr.lake.Register(ctx, name, t.MetadataLocation)
	}
	return err
}

func (tr *Trash) restoreSnapshots(ctx context.Context, r *Restoration, o RestoreOptions) error {
	t, err := tr.tableOf(ctx, r.Batch)
	if err != nil {
		return err
	}
	for _, s := range r.Batch.snapshots {
		if o.Snapshot != 0 && s.SnapshotID != o.Snapshot {
			continue
		}
		if err := checkPresent(ctx, t, &s); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("snapshot %d: %w: %w", s.SnapshotID, ErrGone, err)
		} else if err != nil {
			return err
		}
		tag := "restored-" + strconv.FormatInt(s.SnapshotID, 10)
		if !o.DryRun {
			if t, err = tagCopy(ctx, t, s, tag); err != nil {
				return err
			}
		}
		r.Tags = append(r.Tags, tag)
	}
	if len(r.Tags) == 0 {
		return fmt.Errorf("snapshot %d in batch %s: %w", o.Snapshot, r.Batch.ID, lake.ErrNotFound)
	}
	r.Table, r.Summary = t.Name.String(), fmt.Sprintf("%d snapshots are back; read one with FOR VERSION AS OF %s", len(r.Tags), sqlquote.String(r.Tags[0]))
	return nil
}

// tableOf finds a batch's table, which may have been renamed.
func (tr *Trash) tableOf(ctx context.Context, b Batch) (*lake.Table, error) {
	name, err := lake.ParseName(b.Table)
	if err != nil {
		return nil, err
	}
	if t, err := tr.lake.Load(ctx, name); err == nil && t.Metadata.TableUUID().String() == b.TableUUID {
		return t, nil
	}
	tables, err := Survey(ctx, tr.lake)
	if err := forbidden.Ignore(err); err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(tables, func(t Territory) bool { return t.UUID == b.TableUUID }); i >= 0 {
		return tr.lake.Load(ctx, tables[i].Name)
	}
	return nil, fmt.Errorf("its table was %w; if it was dropped, restore the table first", lake.ErrNotFound)
}

// tagCopy adds a snapshot with the manifests of an expired one. They keep their sequence numbers, so it reads the same rows.
func tagCopy(ctx context.Context, t *lake.Table, old table.Snapshot, tag string) (*lake.Table, error) {
	var done *lake.Table
	failed := false
	err := retry.Policy{Attempts: 6}.Do(ctx, func() (again bool, err error) {
		if failed { // another commit may have taken the sequence number
			if t, err = t.Refresh(ctx); err != nil {
				return false, err
			}
		}
		if t.Head(tag) != nil {
			done = t
			return false, nil
		}
		s := copyOf(t, old)
		done, err = t.Update(ctx, []table.Requirement{table.AssertRefSnapshotID(tag, nil)},
			[]table.Update{table.NewAddSnapshotUpdate(s), table.NewSetSnapshotRefUpdate(tag, s.SnapshotID, table.TagRef, 0, 0, 0)})
		failed = err != nil
		return failed, err
	})
	return done, err
}

func copyOf(t *lake.Table, old table.Snapshot) *table.Snapshot {
	s := old
	s.SnapshotID, s.ParentSnapshotID = lake.NewSnapshotID(), &old.SnapshotID
	s.TimestampMs = max(time.Now().UnixMilli(), t.Metadata.LastUpdatedMillis())
	s.Summary = &table.Summary{Operation: table.OpOverwrite, Properties: map[string]string{}}
	if old.Summary != nil {
		maps.Copy(s.Summary.Properties, old.Summary.Properties)
	}
	// Only the totals describe the copy. The rest would pass it off as some writer's commit.
	maps.DeleteFunc(s.Summary.Properties, func(key, _ string) bool { return !strings.HasPrefix(key, "total-") })
	s.Summary.Properties["sastrugi.restored-from"] = strconv.FormatInt(old.SnapshotID, 10)
	if t.Metadata.Version() > 1 {
		s.SequenceNumber = t.Metadata.LastSequenceNumber() + 1
	}
	if t.Metadata.Version() > 2 {
		s.FirstRowID, s.AddedRows = new(t.Metadata.NextRowID()), new(int64(0))
	}
	return &s
}

// checkPresent fails unless every data and delete file of a snapshot exists.
func checkPresent(ctx context.Context, t *lake.Table, s *table.Snapshot) error {
	files, err := t.Files(ctx, s)
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(statWorkers)
	for _, f := range slices.Concat(files.Data, files.Deletes) {
		g.Go(func() error {
			_, err := t.Store.Stat(ctx, f.FilePath())
			return err
		})
	}
	return g.Wait()
}
