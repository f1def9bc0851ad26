package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/audit"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// eraseChunk is how many files go between two looks at the guards, so that a pause takes hold within seconds.
// It is also as many as S3 deletes in one request.
const eraseChunk = 1000

var erasedFiles = metrics.Counter("trash_erased_files_total", "Files erased after their time in the trash.")

// SweepOptions says which batches are due.
type SweepOptions struct {
	// Before returns the time before which a table's batches are due.
	Before func(table string) time.Time
	Actor  string
	DryRun bool
}

// Swept is what a sweep did, or would do, for one table.
type Swept struct {
	Table  string   `json:"table"`
	Erased []string `json:"erased"`
	Spared int      `json:"spared" doc:"Files that turned out to be needed."`
	Note   string   `json:"note,omitempty"`
}

// Sweep erases the files of the batches that are due. A table at which it fails does not stop the others.
func (tr *Trash) Sweep(ctx context.Context, o SweepOptions) ([]Swept, error) {
	due, err := tr.selectBatches(ctx, `status IN (?, ?, ?) ORDER BY created_at`, Pending, Erasing, Kept)
	due = slices.DeleteFunc(due, func(b Batch) bool {
		keptForGood := b.Status == Kept && b.doubt == ""
		return keptForGood || !b.At.Before(o.Before(b.Table))
	})
	if err != nil || len(due) == 0 {
		return nil, err
	}
	tables, err := tr.surveyForErasure(ctx)
	if err == nil {
		due, err = tr.reconsider(ctx, due, tables, o)
	}
	if err != nil {
		return nil, fmt.Errorf("sweep the trash: nothing erased: %w", err)
	}
	loans := &loans{lake: tr.lake, tables: tables}
	byTable := map[string][]Batch{}
	for _, b := range due {
		byTable[b.TableUUID] = append(byTable[b.TableUUID], b)
	}
	var results []Swept
	var errs []error
	for _, id := range slices.Sorted(maps.Keys(byTable)) {
		s := &sweep{Trash: tr, options: o, tables: tables, loans: loans, due: byTable[id], result: Swept{Table: byTable[id][0].Table}}
		if err := s.run(ctx); err != nil {
			s.result.Note = err.Error()
			errs = append(errs, fmt.Errorf("sweep the trash of %s: %w", s.result.Table, err))
		}
		results = append(results, s.result)
	}
	return results, errors.Join(errs...)
}

// sweep is the work on the due batches of one table.
type sweep struct {
	*Trash
	options SweepOptions
	tables  []Territory
	loans   *loans
	due     []Batch
	result  Swept
}

func (s *sweep) run(ctx context.Context) error {
	if err := s.postponeWaiting(ctx); err != nil || len(s.due) == 0 {
		return err
	}
	owner, err := s.owner(ctx)
	if err != nil || len(s.due) == 0 {
		return err
	}
	if owner == nil {
		return s.keepAll(ctx, tableMissing, "no catalog has the table, which may live on in one that Sastrugi does not know")
	}
	// A replica's trash holds only what its replication put there.
	ctx = lake.AsReplicator(ctx)
	if objection := custody.ToChange(ctx, owner.Metadata); objection != nil {
		return s.keepAll(ctx, "", objection.Reason)
	}
	if !GCEnabled(owner) {
		return s.keepAll(ctx, "", "the table has gc.enabled=false")
	}
	if !s.options.DryRun {
		if err := s.lake.Permit(ctx, owner); err != nil {
			return err
		}
		// Claim before looking: from here on, no restore can make these files needed again.
		for i, b := range s.due {
			if err := s.claim(ctx, b, Erasing); err != nil {
				return errors.Join(err, s.release(ctx, s.due[:i]))
			}
		}
	}
	paths, doomed, err := s.unneeded(ctx)
	var lent map[string]lake.Name
	if err == nil {
		lent, err = s.loans.among(ctx, doomed)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("nothing erased: %w", err), s.release(ctx, s.due))
	}
	for i, b := range s.due {
		rest, waits, err := s.setAsideLent(ctx, b, paths[i], lent)
		if err != nil {
			return errors.Join(err, s.release(ctx, s.due[i:]))
		}
		if waits {
			continue
		}
		if err := s.erase(ctx, owner, b, rest, doomed); err != nil {
			s.due[i].Status = Erasing // some of it may be gone, and the next sweep takes the rest
			return errors.Join(err, s.release(ctx, s.due[i:]))
		}
	}
	return nil
}

func (s *sweep) release(ctx context.Context, batches []Batch) (err error) {
	for _, b := range batches {
		if !s.options.DryRun {
			err = errors.Join(err, s.settle(ctx, b, b.Status, nil))
		}
	}
	return err
}

// owner returns the table that the batches came from, or nil if no catalog has it and it was not dropped through us.
func (s *sweep) owner(ctx context.Context) (*lake.Table, error) {
	id := s.due[0].TableUUID
	if i := slices.IndexFunc(s.tables, func(t Territory) bool { return t.UUID == id }); i >= 0 {
		return s.lake.Load(ctx, s.tables[i].Name)
	}
	// A table that is listed and merely failed to load is not gone.
	if slices.ContainsFunc(s.tables, func(t Territory) bool { return t.UUID == "" && t.Name.String() == s.result.Table }) {
		return nil, errors.New("nothing erased: the table cannot be loaded")
	}
	batches, err := s.selectBatches(ctx, `table_uuid = ? AND status IN (?, ?) ORDER BY created_at DESC`, id, Pending, Erasing)
	i := slices.IndexFunc(batches, func(b Batch) bool { return b.Kind == Dropped })
	if err != nil || i < 0 {
		return nil, err
	}
	drop := batches[i]
	t, err := s.droppedVersion(ctx, drop, drop.MetadataLocation)
	if errors.Is(err, fs.ErrNotExist) && drop.Status == Erasing {
		return nil, s.finishErased(ctx, drop)
	}
	return t, err
}

// finishErased settles a dropped table whose sweep was cut short just after it erased the last file.
func (s *sweep) finishErased(ctx context.Context, drop Batch) error {
	s.due = slices.DeleteFunc(s.due, func(b Batch) bool { return b.ID == drop.ID })
	if s.options.DryRun {
		return nil
	}
	detail := step{Batch: drop.ID, Note: "erased by an earlier sweep, but for what was still needed"}
	return s.settle(ctx, drop, Erased, &audit.Entry{Actor: s.options.Actor, Action: actionErase, Detail: detail})
}

// GCEnabled reports whether a table allows its files to be deleted.
func GCEnabled(t *lake.Table) bool {
	value := t.Property("gc.enabled")
	return value == "" || strings.EqualFold(value, "true")
}

func (s *sweep) keepAll(ctx context.Context, until doubt, why string) error {
	s.result.Note = "kept: " + why
	for _, b := range s.due {
		s.result.Spared += b.Files
		if s.options.DryRun {
			continue
		}
		entry := audit.Entry{Actor: s.options.Actor, Action: actionKeep, Detail: step{b.ID, why}}
		if _, err := s.move(ctx, b, Kept, until, entry); err != nil {
			return err
		}
	}
	return nil
}

// unneeded returns the paths of each due batch, and the keys of those that nothing needs now.
func (s *sweep) unneeded(ctx context.Context) (paths [][]string, doomed map[string]bool, err error) {
	doomed = map[string]bool{}
	for _, b := range s.due {
		list, err := s.Paths(ctx, b.ID)
		if err != nil {
			return nil, nil, err
		}
		paths = append(paths, list)
		for _, path := range list {
			doomed[Key(path)] = true
		}
	}
	spare := func(f storage.Info) { delete(doomed, Key(f.Path)) }
	if err := s.spareLater(ctx, spare); err != nil {
		return nil, nil, err
	}
	for _, other := range s.sharing(doomed) {
		if other.foreign {
			maps.DeleteFunc(doomed, func(key string, _ bool) bool { return other.Holds(key) })
			continue
		}
		t, err := s.lake.Load(ctx, other.Name)
		if err == nil && other.UUID != "" && t.Metadata.TableUUID().String() != other.UUID {
			err = fmt.Errorf("%s was replaced during the sweep", other.Name)
		}
		if err == nil {
			err = t.Reach(ctx, spare)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return paths, doomed, nil
}

// spareLater spares the files that a batch which is not yet due also holds: that one must stay restorable.
func (s *sweep) spareLater(ctx context.Context, spare func(storage.Info)) error {
	others, err := s.selectBatches(ctx, `table_uuid = ? AND status IN (?, ?, ?)`, s.due[0].TableUUID, Pending, Kept, Restoring)
	if err != nil {
		return err
	}
	for _, b := range others {
		if slices.ContainsFunc(s.due, func(due Batch) bool { return due.ID == b.ID }) {
			continue
		}
		paths, err := s.Paths(ctx, b.ID)
		if err != nil {
			return err
		}
		for _, path := range paths {
			spare(storage.Info{Path: path})
		}
	}
	return nil
}

// sharing returns the tables that may refer to some of the files: their own, under any name, and any whose folders hold one.
func (s *sweep) sharing(keys map[string]bool) []Territory {
	dirs := foldersAbove(maps.Keys(keys))
	return slices.DeleteFunc(slices.Clone(s.tables), func(t Territory) bool {
		return t.UUID != s.due[0].TableUUID && !slices.ContainsFunc(t.Dirs, func(dir string) bool { return dirs[dir] })
	})
}

func (s *sweep) erase(ctx context.Context, owner *lake.Table, b Batch, paths []string, doomed map[string]bool) error {
	all := len(paths)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !doomed[Key(path)] })
	s.result.Spared += all - len(paths)
	if s.options.DryRun {
		s.result.Erased = append(s.result.Erased, paths...)
		return nil
	}
	store, err := s.storeFor(owner, b)
	if err != nil {
		return err
	}
	// A dropped table's metadata file goes last and alone: a sweep that is cut short needs it to go on.
	rest := slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == b.MetadataLocation })
	chunks := slices.Collect(slices.Chunk(rest, eraseChunk))
	if len(rest) < len(paths) {
		chunks = append(chunks, []string{b.MetadataLocation})
	}
	for _, chunk := range chunks {
		if err := errors.Join(s.lake.Permit(ctx, owner), s.claim(ctx, b, Erasing)); err != nil {
			return err
		}
		if err := bulk.Delete(ctx, store, chunk); err != nil {
			return err
		}
		s.result.Erased = append(s.result.Erased, chunk...)
		erasedFiles.WithLabelValues().Add(float64(len(chunk)))
	}
	detail := step{Batch: b.ID, Note: fmt.Sprintf("%d erased, %d still needed", len(paths), all-len(paths))}
	return s.settle(ctx, b, Erased, &audit.Entry{Actor: s.options.Actor, Action: actionErase, Detail: detail, Files: paths})
}

func (s *sweep) storeFor(owner *lake.Table, b Batch) (storage.Store, error) {
	name, err := lake.ParseName(b.Table)
	if err != nil {
		return nil, err
	}
	isRenamed := b.Catalog == name.Catalog && !slices.Contains(s.lake.Catalogs(), b.Catalog)
	if b.Catalog == owner.Name.Catalog || isRenamed {
		return owner.Store, nil
	}
	c, err := s.lake.Catalog(b.Catalog)
	if err != nil {
		return nil, err
	}
	return c.Store(), nil
}
