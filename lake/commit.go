package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/proof"
	"github.com/sastrugi/sastrugi/internal/retry"
)

// CommitIDKey is the summary entry that every snapshot of ours has. It holds the Change's ID.
const CommitIDKey = "sastrugi.commit-id"

const (
	maxAttempts = 12 // enough to find a gap between the commits of a streaming writer
	maxFailures = 3  // attempts that the catalog may leave without a clear answer
)

// commitRetry allows one round more than maxAttempts, in which Commit only looks at what became of the last attempt.
var commitRetry = retry.Policy{
	Attempts: maxAttempts + 1, Wait: 10 * time.Millisecond, MaxWait: 1280 * time.Millisecond, Jitter: true,
}

// ErrUnknownOutcome means that a commit may have happened, or may yet happen. Its files must stay.
// Committing the same Change again settles it, by succeeding or by failing with ErrConflict.
var ErrUnknownOutcome = errors.New("the outcome of the commit is unknown")

// Change is one snapshot's worth of added and removed files, planned on the Table whose Commit is called.
type Change struct {
	// ID makes the commit happen at most once, however often it is tried. Empty means a fresh one.
	ID string
	// Operation is append if empty. A replace must keep the table's rows: its new files get the
	// sequence number of the snapshot it was planned on, so that later equality deletes apply to them.
	Operation table.Operation
	Branch    string // main if empty

	Add []iceberg.DataFile
	// Restore adds files with the data sequence numbers that they carry.
	Restore []File
	Remove  []File
	// RewriteManifests merges small manifests, up to 50,000 entries of them, and orders those by partition.
	RewriteManifests bool
	// Repair corrects what the table's manifests say. It is for Sastrugi's own repair alone.
	Repair *proof.Repair

	Summary    map[string]string
	Properties map[string]string // table properties, set in the same commit
	// Check is the caller's own validation, run on the table's newest version before each attempt.
	Check func(ctx context.Context, now *Table) error
}

// Committed returns the snapshot that a Change with this ID made, or nil.
func (t *Table) Committed(id string) *table.Snapshot {
	for _, s := range t.Metadata.Snapshots() {
		if id != "" && SummaryOf(&s, CommitIDKey) == id {
			return &s
		}
	}
	return nil
}

// Commit makes a change that was planned on t, and returns a version of the table that has it.
//
// It fails with ErrConflict, and the caller must plan again, if since t a removed file has left the table or the
// deletes that apply to one have changed. It fails with ErrRefused if a replace would drop deletes that still apply,
// or if the manifests, read back, are not what the change asks for.
func (t *Table) Commit(ctx context.Context, c Change) (*Table, error) {
	c.ID = cmp.Or(c.ID, uuid.NewString())
	c.Operation = cmp.Or(c.Operation, table.OpAppend)
	c.Branch = cmp.Or(c.Branch, table.MainBranch)
	release, err := t.takeTurn(ctx)
	if err != nil {
		return nil, fmt.Errorf("commit to %s: %w", t.Name, err)
	}
	defer release()

	run := &commitRun{base: t, change: c, memo: newMemo()}
	done, err := run.commit(ctx)
	for _, w := range run.dead { // only now, as time spent between attempts loses the next race
		w.discard(ctx)
	}
	switch {
	case err == nil:
		return done, nil
	case run.inDoubt:
		// The cause is not wrapped: a caller that saw ErrConflict in it would throw the files away.
		return nil, fmt.Errorf("commit to %s: %w: %s", t.Name, ErrUnknownOutcome, err.Error())
	}
	return nil, fmt.Errorf("commit to %s: nothing was committed: %w", t.Name, err)
}

func (t *Table) takeTurn(ctx context.Context) (release func(), err error) {
	if t.lake == nil {
		return nil, fmt.Errorf("%w: this version did not come from a catalog", ErrRefused)
	}
	slot, _ := t.lake.turns.LoadOrStore(t.Name, make(chan struct{}, 1))
	turn := slot.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// commitRun is the state of one call of Commit.
//
// Each attempt requires the branch to be where it was when the attempt was validated. So of all the attempts
// at most one can ever apply, even late, and one whose answer was lost is dead once the branch has moved on without it.
type commitRun struct {
	base   *Table
	change Change
	memo   *memo
	dead   []*snapshotWriter // attempts that can never apply

	inDoubt   bool  // an attempt may have applied, or may yet
	doubtedOn int64 // the parent of that attempt
}

func (r *commitRun) commit(ctx context.Context) (done *Table, err error) {
	var last *snapshotWriter
	var lastErr error
	attempts, failures := 0, 0
	err = commitRetry.Do(ctx, func() (again bool, err error) {
		now, err := r.base.Refresh(ctx)
		if err != nil {
			return false, errors.Join(lastErr, err)
		}
		if now.Committed(r.change.ID) != nil {
			done = now
			return false, nil
		}
		if err := r.settle(now, last); err != nil {
			return false, errors.Join(lastErr, err)
		}
		if attempts == maxAttempts || failures == maxFailures || last != nil && final(lastErr, last.now, now) {
			return false, lastErr
		}

		if last, err = r.prepare(ctx, now); err != nil {
			return false, err
		}
		attempts++
		done, lastErr = now.send(ctx, last.requirements(), last.updates)
		if lastErr != nil && !certain(lastErr) {
			r.inDoubt, r.doubtedOn = true, snapshotID(last.parent)
			failures++
		}
		return lastErr != nil, lastErr
	})
	return done, err
}

// settle draws what follows from seeing a version of the table that lacks our snapshot.
func (r *commitRun) settle(now *Table, last *snapshotWriter) error {
	if r.inDoubt {
		newer, whole := now.between(r.doubtedOn, now.Head(r.change.Branch))
		if !whole {
			return errors.New("the snapshots that would show it have expired or were rolled back")
		}
		r.inDoubt = len(newer) == 0
	}
	if last != nil && !r.inDoubt {
		r.dead = append(r.dead, last)
	}
	return nil
}

// prepare validates the change against now, and writes the manifests of a snapshot on top of it.
func (r *commitRun) prepare(ctx context.Context, now *Table) (*snapshotWriter, error) {
	if r.change.Check != nil {
		if err := r.change.Check(ctx, now); err != nil {
			return nil, err
		}
	}
	w := newSnapshotWriter(r.memo.on(r.base), r.memo.on(now), r.change)
	err := w.write(ctx)
	if err == nil {
		err = now.lake.Permit(ctx, now) // last, to leave a pause or a lost lease the shortest window
	}
	if err != nil {
		w.discard(ctx)
		return nil, err
	}
	return w, nil
}

// certain reports whether a catalog's error proves that the commit did not happen.
func certain(err error) bool {
	return errors.Is(err, ErrConflict) || errors.Is(err, ErrRefused) || errors.Is(err, ErrNotFound)
}

// final reports whether another attempt is pointless. A commit to another branch takes the sequence number that
// we chose, which some catalogs report as a bad request and not as a conflict. So it is with a snapshot that was
// written for the format version before an upgrade.
func final(err error, before, now *Table) bool {
	upgraded := now.Metadata.Version() != before.Metadata.Version()
	return errors.Is(err, ErrRefused) && !upgraded && now.Metadata.LastSequenceNumber() == before.Metadata.LastSequenceNumber()
}

func (t *Table) send(ctx context.Context, requirements []table.Requirement, updates []table.Update) (*Table, error) {
	c, err := t.lake.Catalog(t.Name.Catalog)
	if err != nil {
		return nil, err
	}
	requirements = append([]table.Requirement{table.AssertTableUUID(t.Metadata.TableUUID())}, requirements...)
	state, err := c.Commit(ctx, t.Name, requirements, updates)
	if err != nil {
		return nil, err
	}
	return &Table{Name: t.Name, State: state, lake: t.lake}, nil
}

// Update makes one attempt at a change of metadata that adds no files, such as a property, a sort order or an expiry.
// The requirements must cover whatever the updates depend on.
func (t *Table) Update(ctx context.Context, requirements []table.Requirement, updates []table.Update) (*Table, error) {
	release, err := t.takeTurn(ctx)
	if err != nil {
		return nil, fmt.Errorf("update %s: %w", t.Name, err)
	}
	defer release()
	if err := t.lake.Permit(ctx, t); err != nil {
		return nil, fmt.Errorf("update %s: %w", t.Name, err)
	}
	done, err := t.send(ctx, requirements, updates)
	if err != nil && !certain(err) {
		err = fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
	}
	if err != nil {
		return nil, fmt.Errorf("update %s: %w", t.Name, err)
	}
	return done, nil
}

// SetProperties sets table properties, and removes those whose value is empty.
func (t *Table) SetProperties(ctx context.Context, properties map[string]string) (*Table, error) {
	var done *Table
	err := commitRetry.On(ctx, ErrConflict, func() (err error) {
		done, err = t.Update(ctx, nil, propertyUpdates(properties))
		return err
	})
	return done, err
}

func propertyUpdates(properties map[string]string) []table.Update {
	set, remove := iceberg.Properties{}, []string(nil)
	for key, value := range properties {
		if value == "" {
			remove = append(remove, key)
		} else {
			set[key] = value
		}
	}
	var updates []table.Update
	if len(set) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(set))
	}
	if len(remove) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(remove))
	}
	return updates
}
