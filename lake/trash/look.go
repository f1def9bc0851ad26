package trash

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/lake"
)

// The statuses that are never stored. They follow from a look at a dropped table's files.
const (
	purged  Status = "purged"
	unknown Status = "unknown"
)

const (
	// lookTime bounds the looks of one listing. The tables that it does not reach are unknown until a later one does.
	lookTime = 5 * time.Second
	// A look holds for lookLife, and one that found the files gone for longer, since a site collects many of those.
	lookLife       = time.Minute
	purgedLookLife = time.Hour
)

// look is what a dropped table's files were found to be.
type look struct {
	at           time.Time
	status       Status // purged, unknown, or empty if they are there
	why          string
	files, bytes int64
}

func (l look) holds() bool {
	return time.Since(l.at) < lookLife || l.status == purged && time.Since(l.at) < purgedLookLife
}

// looks remembers the last look at each dropped table, by the id of its batch.
type looks struct{ sync.Map }

// ListAsNow is List for people. A dropped table whose files are gone has the status purged, as have the other batches of that
// table. One that another engine dropped has the size of its last snapshot.
func (tr *Trash) ListAsNow(ctx context.Context, table string, limit int) ([]Batch, error) {
	batches, err := tr.List(ctx, table, limit)
	if err != nil {
		return nil, err
	}
	looking, cancel := context.WithTimeout(ctx, lookTime)
	defer cancel()
	var g errgroup.Group
	g.SetLimit(statWorkers)
	for i, b := range batches {
		if b.Kind == Dropped && b.isOpen() {
			g.Go(func() error {
				batches[i] = b.asSeen(tr.lookAt(looking, b))
				return nil
			})
		}
	}
	_ = g.Wait() // no task returns an error
	gone := map[string]Batch{}
	for _, b := range batches {
		if b.Status == purged {
			gone[b.TableUUID] = b
		}
	}
	for i, b := range batches {
		if drop, ok := gone[b.TableUUID]; ok && b.isOpen() && b.Kind == Snapshots && b.At.Before(drop.At) {
			batches[i].Status, batches[i].Note, batches[i].ConfirmedAt = purged, "its table was purged", drop.ConfirmedAt
		}
	}
	return batches, ctx.Err()
}

func (b Batch) isOpen() bool { return b.Status == Pending || b.Status == Kept }

func (b Batch) asSeen(l look) Batch {
	if l.status != unknown {
		b.ConfirmedAt = l.at.UTC()
	}
	if l.status != "" {
		b.Status, b.Note = l.status, l.why
	}
	if b.Files == 0 {
		b.Files, b.Bytes = int(l.files), l.bytes
	}
	return b
}

func (tr *Trash) lookAt(ctx context.Context, b Batch) look {
	if last, ok := tr.looks.Load(b.ID); ok && last.(look).holds() {
		return last.(look)
	}
	now := look{at: time.Now()}
	t, err := tr.lastVersion(ctx, b)
	if err == nil {
		err = sampleFiles(ctx, t)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		now.status, now.why = purged, "its files were deleted, so it cannot be restored"
	case err != nil:
		now.status, now.why = unknown, "its files cannot be looked at: "+err.Error()
	default:
		total := func(key string) int64 {
			n, _ := strconv.ParseInt(lake.SummaryOf(t.Head(""), key), 10, 64) // 0 if its writer gave none
			return n
		}
		now.files, now.bytes = total("total-data-files")+total("total-delete-files"), total("total-files-size")
	}
	if ctx.Err() == nil {
		tr.looks.Store(b.ID, now)
	}
	return now
}

// sampleFiles looks for one live file of the current snapshot. A purge takes them all, and a restore checks each.
func sampleFiles(ctx context.Context, t *lake.Table) error {
	manifests, err := t.Manifests(ctx, t.Head(""))
	if err != nil {
		return err
	}
	i := slices.IndexFunc(manifests, func(m iceberg.ManifestFile) bool { return m.HasAddedFiles() || m.HasExistingFiles() })
	if i < 0 {
		return nil
	}
	entries, err := t.Entries(ctx, manifests[i])
	if i := slices.IndexFunc(entries, lake.Entry.Live); i >= 0 {
		_, err = t.Store.Stat(ctx, entries[i].FilePath())
	}
	return err
}
