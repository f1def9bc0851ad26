// Package trash is the one place where the files of tables are deleted.
//
// Putting files in the trash only records a tombstone: they stay where they are. Sweep erases them once their grace
// period is over, and only if, on looking again then, no table refers to them. Until then they can be restored.
// Every step is in the audit log. Whatever cannot be read or understood is a reason to keep.
package trash

import (
	"context"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/retain"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Kind says what a batch holds, and so what restoring it means.
type Kind string

// The kinds of batch.
const (
	Files     Kind = "files"     // orphans, indexes, output that was never committed
	Snapshots Kind = "snapshots" // expired snapshots, and the files that only they needed
	Dropped   Kind = "table"     // a dropped table
)

// Status is where a batch stands.
type Status string

// A batch is Pending until it is erased or restored. Kept is for one that can be restored but is never erased.
const (
	Pending   Status = "pending"
	Kept      Status = "kept"
	Erasing   Status = "erasing"
	Erased    Status = "erased"
	Restoring Status = "restoring"
	Restored  Status = "restored"
)

// Batch is a set of files that went into the trash together.
type Batch struct {
	ID        string    `json:"id"`
	Kind      Kind      `json:"kind" enum:"files,snapshots,table"`
	Status    Status    `json:"status" enum:"pending,kept,erasing,erased,restoring,restored,purged,unknown"`
	Table     string    `json:"table"`
	TableUUID string    `json:"table_uuid"`
	Catalog   string    `json:"catalog" doc:"The catalog whose storage holds the files."`
	Reason    string    `json:"reason"`
	Actor     string    `json:"actor,omitempty"`
	At        time.Time `json:"at"`
	Files     int       `json:"files"`
	Bytes     int64     `json:"bytes" doc:"Of the files whose size was known."`
	// MetadataLocation is the table's metadata file at the time.
	MetadataLocation string  `json:"metadata_location,omitempty"`
	SnapshotIDs      []int64 `json:"snapshot_ids,omitempty"`

	// A listing for people sets these, from a look at a dropped table's files.
	Note        string    `json:"note,omitempty" doc:"Why it is purged or unknown."`
	ConfirmedAt time.Time `json:"confirmed_at,omitzero" doc:"When a dropped table's files were last looked at."`

	snapshots []table.Snapshot
	doubt     doubt
	location  string // of the table, if known
}

// doubt is why a batch is Kept only until a sweep finds its table in a catalog.
type doubt string

const (
	tableMissing    doubt = "table-missing"    // the batch is then Pending again
	dropUnconfirmed doubt = "drop-unconfirmed" // the batch is then withdrawn
)

// Earliest returns the time of the batch's oldest snapshot, or else its own.
func (b Batch) Earliest() time.Time {
	earliest := b.At
	for _, s := range b.snapshots {
		if at := time.UnixMilli(s.TimestampMs).UTC(); at.Before(earliest) {
			earliest = at
		}
	}
	return earliest
}

// Deposit is what Add puts in the trash.
type Deposit struct {
	Kind          Kind
	Reason, Actor string
	Files         []storage.Info
	Snapshots     []table.Snapshot // those about to be expired
	Catalog       string           // whose storage holds the files, if not the table's own
}

// Trash holds the tombstones of all tables.
type Trash struct {
	db    *state.DB
	lake  *lake.Lake
	audit *audit.Log
	looks looks

	claimants //nolint:unused // retain.In reaches it through an interface
}

// claimants is who must be asked before anything is removed. Reach it with retain.In.
type claimants = retain.Home[*lake.Table] //nolint:unused // as above

// New returns the trash kept in db.
func New(db *state.DB, l *lake.Lake, log *audit.Log) *Trash {
	return &Trash{db: db, lake: l, audit: log}
}

// Put marks files that t no longer needs.
func (tr *Trash) Put(ctx context.Context, t *lake.Table, reason string, paths ...string) error {
	if len(paths) == 0 {
		return nil
	}
	files := make([]storage.Info, len(paths))
	for i, path := range paths {
		files[i].Path = path
	}
	_, err := tr.Add(ctx, t, Deposit{Kind: Files, Reason: reason, Files: files})
	return err
}

// Add records a batch. Call it before the commit that stops the table from needing the files, so that a crash
// in between leaves a harmless tombstone and never a change that cannot be undone.
func (tr *Trash) Add(ctx context.Context, t *lake.Table, d Deposit) (Batch, error) {
	return tr.record(ctx, describe(t, d), d.Files)
}

func describe(t *lake.Table, d Deposit) Batch {
	b := Batch{Files: len(d.Files), Kind: d.Kind, Status: Pending, Table: t.Name.String(), TableUUID: t.Metadata.TableUUID().String(),
		Catalog: t.Name.Catalog, Reason: d.Reason, Actor: d.Actor, MetadataLocation: t.MetadataLocation, snapshots: d.Snapshots,
		location: t.Metadata.Location()}
	if d.Catalog != "" {
		b.Catalog = d.Catalog
	}
	for _, s := range d.Snapshots {
		b.SnapshotIDs = append(b.SnapshotIDs, s.SnapshotID)
	}
	for _, f := range d.Files {
		b.Bytes += f.Size
	}
	return b
}

func (tr *Trash) record(ctx context.Context, b Batch, files []storage.Info) (Batch, error) {
	b.ID, b.At = uuid.NewString(), now()
	err := tr.db.Tx(ctx, func(tx *state.Tx) error { return tr.recordTx(ctx, tx, b, pathsOf(files)) })
	if err != nil {
		return Batch{}, fmt.Errorf("put files of %s in the trash: %w", b.Table, err)
	}
	return b, nil
}

func (tr *Trash) recordTx(ctx context.Context, tx *state.Tx, b Batch, paths []string) error {
	if err := insertBatch(ctx, tx, b, paths); err != nil {
		return err
	}
	return tr.audit.RecordTx(ctx, tx, audit.Entry{Actor: b.Actor, Action: actionPut, Table: b.Table, Detail: b.stored(), Files: paths})
}

// now is as exact as the state database is.
func now() time.Time { return time.Now().UTC().Truncate(time.Microsecond) }

func pathsOf(files []storage.Info) []string {
	paths := make([]string, len(files))
	for i, f := range files {
		paths[i] = f.Path
	}
	return paths
}

// Withdraw takes back a batch whose commit certainly did not happen.
func (tr *Trash) Withdraw(ctx context.Context, b Batch) error {
	return tr.db.Tx(ctx, func(tx *state.Tx) error {
		if _, err := tx.Exec(ctx, `DELETE FROM trash WHERE id = ?`, b.ID); err != nil {
			return err
		}
		return tr.audit.RecordTx(ctx, tx, audit.Entry{Actor: b.Actor, Action: actionWithdraw, Table: b.Table, Detail: step{Batch: b.ID}})
	})
}

// Held returns the files of a table that the trash answers for, by Key: those waiting in it and those restored from it.
func (tr *Trash) Held(ctx context.Context, t *lake.Table) (map[string]bool, error) {
	batches, err := tr.selectBatches(ctx, `table_uuid = ? AND status <> ?`, t.Metadata.TableUUID().String(), Erased)
	if err != nil {
		return nil, err
	}
	held := map[string]bool{}
	for _, b := range batches {
		if b.Status == Restored && b.Kind != Files { // the table itself refers to these again
			continue
		}
		paths, err := tr.Paths(ctx, b.ID)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			held[Key(path)] = true
		}
	}
	return held, nil
}
