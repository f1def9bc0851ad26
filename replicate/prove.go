package replicate

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/proof"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// proof returns the comparison of the source with a replica that has this metadata and store.
func (b blueprint) proof(metadata table.Metadata, store storage.Store) *proof.Copy {
	readSource := func(ctx context.Context, path string) ([]byte, error) {
		data, err := storage.ReadFile(ctx, b.source.Store, path)
		return data, sourceError(err)
	}
	readTarget := func(ctx context.Context, path string) ([]byte, error) { return storage.ReadFile(ctx, store, path) }
	return &proof.Copy{
		Source: proof.Table{Metadata: b.source.Metadata, Read: readSource},
		Target: proof.Table{Metadata: metadata, Read: readTarget},
		Move:   b.move,
	}
}

// prove reads back the lists and manifests that the target is about to gain, and holds them against the source's.
func (v survey) prove(ctx context.Context) error {
	next, _, err := v.metadata()
	if err != nil {
		return fmt.Errorf("build the replica's metadata: %w", err)
	}
	var trusted []table.Snapshot
	if v.target != nil {
		trusted = keptSnapshots(v.target.Metadata, false)
	}
	err = proveCopy(ctx, v.proof(next, v.store), v.store, trusted, v.missing())
	if errors.Is(err, lake.ErrRefused) {
		err = fmt.Errorf("%w, and --repair sends damaged files again", err)
	}
	return err
}

// proveCopy checks some snapshots of the source at the target, but for the manifests of the target's trusted ones.
func proveCopy(ctx context.Context, copied *proof.Copy, store storage.Store, trusted, snapshots []table.Snapshot) error {
	var rewritten []proof.Entry // plain copies were measured as they were sent
	copied.Visit = func(_, target *proof.Manifest) {
		for _, e := range target.Entries {
			if e.Live() && e.NamesFiles() {
				rewritten = append(rewritten, e)
			}
		}
	}
	for _, s := range trusted {
		if err := copied.Trust(ctx, &s); err != nil {
			return err
		}
	}
	var faults []proof.Fault
	for _, s := range snapshots {
		found, err := copied.Check(ctx, &s, copied.Target.Metadata.SnapshotByID(s.SnapshotID))
		if err != nil {
			return err
		}
		faults = append(faults, found...)
	}
	found, err := proof.Lengths(ctx, rewritten, func(ctx context.Context, path string) (int64, error) {
		info, err := store.Stat(ctx, path)
		return info.Size, err
	})
	if err != nil {
		return err
	}
	if err := proof.Error(append(faults, found...)); err != nil {
		return fmt.Errorf("%w: %w; nothing was published", lake.ErrRefused, err)
	}
	return nil
}
