// Package bridge holds the rules that join two workers, which may not import each other: what each does about a
// table event, and how one's answer becomes another's input.
package bridge

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/monitor"
)

type autotuner interface {
	Changed(ctx context.Context, table lake.Name) error
	Dropped(ctx context.Context, table lake.Name) error
}

// ToOptimizer tells autotune of events. It knows tables by name, so a rename is a drop and a change.
func ToOptimizer(o autotuner) monitor.Handler {
	return func(ctx context.Context, e monitor.Event) error {
		switch e.Kind {
		case monitor.Dropped:
			return o.Dropped(ctx, e.Table)
		case monitor.Renamed:
			return errors.Join(o.Dropped(ctx, e.From), o.Changed(ctx, e.Table))
		}
		return o.Changed(ctx, e.Table)
	}
}

type rollups interface {
	Changed(ctx context.Context, tableUUID string) error
	Renamed(ctx context.Context, tableUUID string, from, to lake.Name) error
}

// ToRollups tells rollups of events. A change that leaves the current snapshot alone gives them nothing to do.
func ToRollups(r rollups) monitor.Handler {
	return func(ctx context.Context, e monitor.Event) error {
		switch {
		case e.Kind == monitor.Renamed:
			return errors.Join(r.Renamed(ctx, e.UUID, e.From, e.Table), r.Changed(ctx, e.UUID))
		case e.Kind == monitor.Dropped || e.Kind == monitor.Changed && e.SnapshotID == e.PreviousSnapshotID:
			return nil
		}
		return r.Changed(ctx, e.UUID)
	}
}

// ToIndexes has indexes follow their tables, and puts those of a dropped table in the trash.
func ToIndexes(indexes *index.Service, files IndexFiles) monitor.Handler {
	return func(ctx context.Context, e monitor.Event) error {
		if strings.HasPrefix(e.Table.Table, custody.RehearsalPrefix) { // a rehearsal builds its own, in scratch
			return nil
		}
		if e.Kind == monitor.Dropped {
			return files.discardDropped(ctx, e.Table, e.UUID)
		}
		return indexes.Changed(ctx, e.Table)
	}
}

type dropNoter interface {
	NoteDrop(ctx context.Context, table lake.Name, tableUUID, metadataLocation string) error
}

// ToTrash notes a table that another engine dropped, if its last metadata file is known, so that it can be restored.
func ToTrash(tr dropNoter) monitor.Handler {
	return func(ctx context.Context, e monitor.Event) error {
		if e.Kind != monitor.Dropped || e.MetadataLocation == "" {
			return nil
		}
		return tr.NoteDrop(ctx, e.Table, e.UUID, e.MetadataLocation)
	}
}

type replicator interface {
	TableChanged(ctx context.Context, table lake.Name, at time.Time) error
}

// ToReplicator tells replication of events, under both names of a table that was renamed.
func ToReplicator(r replicator) monitor.Handler {
	return func(ctx context.Context, e monitor.Event) error {
		return errors.Join(r.TableChanged(ctx, e.From, e.At), r.TableChanged(ctx, e.Table, e.At))
	}
}
