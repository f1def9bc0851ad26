package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// validation compares the snapshot that a change was planned on with the one it is about to follow.
// It compares the two states and not the history between them, so that a rollback or an expiry hides nothing.
type validation struct {
	base, now       *Table
	change          Change
	before, current []iceberg.ManifestFile

	removed map[string]File // by Key
}

func newValidation(ctx context.Context, base, now *Table, c Change, current []iceberg.ManifestFile) (*validation, error) {
	v := &validation{base: base, now: now, change: c, before: current, current: current, removed: byKey(c.Remove)}
	if planned := base.Head(c.Branch); len(c.Remove) > 0 && snapshotID(planned) != snapshotID(now.Head(c.Branch)) {
		var err error
		if v.before, err = base.Manifests(ctx, planned); err != nil {
			return nil, expiredIsConflict(err)
		}
	}
	return v, nil
}

func (v *validation) leaves(f File) bool {
	_, ok := v.removed[Key(f)]
	return ok
}

func expiredIsConflict(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w: the snapshot that the change was planned on has expired: %w", ErrConflict, err)
	}
	return err
}

// check returns the current manifests that list a removed file, with their entries, by path.
func (v *validation) check(ctx context.Context) (map[string][]Entry, error) {
	if err := v.checkShape(); err != nil {
		return nil, err
	}
	if err := v.checkRestored(ctx); err != nil {
		return nil, err
	}
	if len(v.removed) == 0 {
		return map[string][]Entry{}, nil
	}
	touched, err := v.locateRemoved(ctx)
	if err != nil {
		return nil, err
	}
	if err := v.checkDeletesUnchanged(ctx); err != nil {
		return nil, err
	}
	return touched, v.checkDroppedDeletes(ctx)
}

func (v *validation) checkShape() error {
	const nameMapping = "schema.name-mapping.default"
	switch c := v.change; {
	case c.Operation == table.OpAppend && len(c.Remove) > 0:
		return fmt.Errorf("%w: an append cannot remove files", ErrRefused)
	case c.Operation == table.OpReplace && len(c.Remove) == 0 && len(c.Add)+len(c.Restore) > 0:
		return fmt.Errorf("%w: a replace that removes no file cannot add one", ErrRefused)
	case len(c.Remove) == 0:
		return nil
	case v.base.Metadata.Version() != v.now.Metadata.Version():
		return fmt.Errorf("%w: its format version is now %d", ErrConflict, v.now.Metadata.Version())
	case v.base.Property(nameMapping) != v.now.Property(nameMapping):
		return fmt.Errorf("%w: its name mapping has changed", ErrConflict)
	}
	return nil
}

// checkRestored refuses to list a file twice, which would double its rows.
func (v *validation) checkRestored(ctx context.Context) error {
	if len(v.change.Restore) == 0 {
		return nil
	}
	live, err := v.now.FilesIn(ctx, v.current)
	if err != nil {
		return err
	}
	restored := byKey(v.change.Restore)
	for _, f := range slices.Concat(live.Data, live.Deletes) {
		if _, back := restored[Key(f)]; back && !v.leaves(f) {
			return fmt.Errorf("%w: %s is in the table already", ErrConflict, f.FilePath())
		}
	}
	return nil
}

// locateRemoved reads the manifests that listed the removed files, and those written since. No other can list them.
func (v *validation) locateRemoved(ctx context.Context) (map[string][]Entry, error) {
	old, listed, all := manifestPaths(v.before), map[string]bool{}, false
	planned := map[string][]File{} // a file may be listed more than once
	for _, f := range v.change.Remove {
		planned[Key(f)] = append(planned[Key(f)], f)
		listed[f.Manifest] = true
		all = all || !old[f.Manifest] // planned on an earlier snapshot than the caller's Table
	}
	candidates := selectManifests(v.current, func(m iceberg.ManifestFile) bool {
		return (all || listed[m.FilePath()] || !old[m.FilePath()]) && !v.now.memo.unrelated[m.FilePath()]
	})
	readAgain := v.change.dropsDeletes()
	touched, found, replaced := map[string][]Entry{}, map[string]int{}, map[string]bool{}
	err := v.now.EachManifest(ctx, candidates, func(i int, entries []Entry) {
		for _, e := range entries {
			listings := planned[Key(e)]
			if len(listings) == 0 || !e.Live() {
				continue
			}
			touched[candidates[i].FilePath()] = entries
			found[Key(e)]++
			same := func(f File) bool {
				return f.Sequence == e.Sequence && reflect.DeepEqual(f.FirstRowID(), e.FirstRowID())
			}
			if !slices.ContainsFunc(listings, same) {
				replaced[Key(e)] = true
			}
		}
		if m := candidates[i]; touched[m.FilePath()] == nil && m.ManifestContent() == iceberg.ManifestContentData && !readAgain {
			v.now.memo.markUnrelated(m)
		}
	})
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(planned)) {
		if found[key] < len(planned[key]) || replaced[key] {
			return nil, fmt.Errorf("%w: %s has been removed or replaced", ErrConflict, key)
		}
		if found[key] > len(planned[key]) {
			return nil, fmt.Errorf("%w: %s is listed %d times, and removing it would lose rows", ErrRefused, key, found[key])
		}
	}
	return touched, nil
}

// checkDeletesUnchanged refuses the change if a delete that applies to one of its data files has come or gone.
func (v *validation) checkDeletesUnchanged(ctx context.Context) error {
	isDeletes := func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentDeletes }
	old, current := manifestPaths(v.before), manifestPaths(v.current)
	gone, err := v.base.FilesIn(ctx, selectManifests(v.before, func(m iceberg.ManifestFile) bool { return isDeletes(m) && !current[m.FilePath()] }))
	if err != nil {
		return expiredIsConflict(err)
	}
	come, err := v.now.FilesIn(ctx, selectManifests(v.current, func(m iceberg.ManifestFile) bool { return isDeletes(m) && !old[m.FilePath()] }))
	if err != nil {
		return err
	}
	inputs := slices.DeleteFunc(slices.Clone(v.change.Remove), func(f File) bool { return f.ContentType() != iceberg.EntryContentData })

	if d, f, err := v.firstApplying(ctx, without(gone.Deletes, come.Deletes), inputs); err != nil || d != nil {
		return errors.Join(expiredIsConflict(err), conflictOver(d, f, "no longer apply to"))
	}
	arrived, err := v.withoutHarmless(without(come.Deletes, gone.Deletes), inputs)
	if err != nil {
		return err
	}
	d, f, err := v.firstApplying(ctx, arrived, inputs)
	return errors.Join(err, conflictOver(d, f, "now apply to"))
}

func conflictOver(deletes, data *File, verb string) error {
	if deletes == nil {
		return nil
	}
	return fmt.Errorf("%w: the deletes in %s %s %s", ErrConflict, deletes.FilePath(), verb, data.FilePath())
}

// withoutHarmless leaves out the new equality deletes that will apply to the change's output as they do to its input.
// They do so if the output keeps the planned sequence number and no row moves to another spec.
func (v *validation) withoutHarmless(arrived, inputs []File) ([]File, error) {
	c := v.change
	if c.Operation != table.OpReplace && len(c.Add)+len(c.Restore) > 0 {
		return arrived, nil
	}
	specs, outputs := map[int32]bool{}, map[string]bool{}
	for _, f := range inputs {
		specs[f.SpecID()] = true
	}
	moves := false
	for _, f := range c.added() {
		moves = moves || len(specs) > 1 || !specs[f.SpecID()]
		outputs[PartitionKey(f)] = true
	}
	var rest []File
	for _, d := range arrived {
		switch {
		case d.ContentType() != iceberg.EntryContentEqDeletes || d.Sequence <= v.base.Head(c.Branch).SequenceNumber:
			rest = append(rest, d)
		case IsGlobalDelete(d) || !moves:
		case outputs[PartitionKey(d)]:
			return nil, fmt.Errorf("%w: the deletes in %s would apply to rows that move to their partition", ErrConflict, d.FilePath())
		default:
			rest = append(rest, d)
		}
	}
	return rest, nil
}

// checkDroppedDeletes refuses a replace that drops a delete file which still applies to a data file that stays.
func (v *validation) checkDroppedDeletes(ctx context.Context) error {
	if !v.change.dropsDeletes() {
		return nil
	}
	manifests, err := v.reachedByDropped(ctx)
	if err != nil {
		return err
	}
	live, err := v.now.FilesIn(ctx, manifests)
	if err != nil {
		return err
	}
	// Of the deletes that stay, only a vector matters: it overrules position deletes. A streaming writer's would pair up in millions.
	live.Deletes = slices.DeleteFunc(live.Deletes, func(d File) bool { return !v.leaves(d) && !IsDeletionVector(d) })
	for _, f := range live.Data {
		if v.leaves(f) {
			continue
		}
		for _, d := range live.DeletesFor(f) {
			if !v.leaves(d) {
				continue
			}
			if applies, err := v.applies(ctx, d, f); err != nil {
				return err
			} else if applies {
				return fmt.Errorf("%w: the deletes in %s still apply to %s", ErrRefused, d.FilePath(), f.FilePath())
			}
		}
	}
	return nil
}

// reachedByDropped returns the current manifests of deletes, and those of data that a dropped delete file may apply to.
func (v *validation) reachedByDropped(ctx context.Context) ([]iceberg.ManifestFile, error) {
	var names []string
	for _, d := range v.change.Remove {
		if IsGlobalDelete(d) {
			return v.current, nil
		} else if d.ContentType() != iceberg.EntryContentData {
			names = append(names, cmp.Or(ReferencedFile(d), PartitionKey(d)))
		}
	}
	data, err := v.now.mayList(ctx, selectManifests(v.current, listsData), names)
	return append(data, slices.DeleteFunc(slices.Clone(v.current), listsData)...), err
}

func listsData(m iceberg.ManifestFile) bool {
	return m.ManifestContent() == iceberg.ManifestContentData
}

// firstApplying returns one of the deletes and one of the removed data files that it applies to, or nils.
func (v *validation) firstApplying(ctx context.Context, deletes, data []File) (*File, *File, error) {
	index := &Files{Deletes: slices.DeleteFunc(slices.Clone(deletes), v.knownToMiss)}
	for _, f := range data {
		for _, d := range index.DeletesFor(f) {
			if applies, err := v.applies(ctx, d, f); err != nil {
				return nil, nil, err
			} else if applies {
				return &d, &f, nil
			}
		}
	}
	return nil, nil, nil
}

// knownToMiss reports whether d has been looked into, and names no removed file.
// Left in, each such file would be paired with every input of its partition.
func (v *validation) knownToMiss(d File) bool {
	targets, known := v.now.memo.targets[deleteFileOf(d)]
	for path := range targets {
		if _, named := v.removed[path]; named {
			return false
		}
	}
	return known
}

// applies narrows DeletesFor by looking inside position delete files. A streaming writer adds such files for its own
// new rows at every checkpoint, and going by partition alone no rewrite of its table would ever commit.
func (v *validation) applies(ctx context.Context, d, data File) (bool, error) {
	if d.ContentType() == iceberg.EntryContentEqDeletes {
		return true, nil
	}
	targets, ok := v.now.memo.targets[deleteFileOf(d)]
	if !ok {
		var err error
		if targets, err = v.now.DeleteTargets(ctx, d); errors.Is(err, ErrUnsupported) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		v.now.memo.targets[deleteFileOf(d)] = targets
	}
	return targets[data.FilePath()], nil
}

// dropsDeletes reports whether the change is a replace that removes delete files. One that also adds some is
// rewriting them, and answers for their content itself.
func (c Change) dropsDeletes() bool {
	isDelete := func(f iceberg.DataFile) bool { return f.ContentType() != iceberg.EntryContentData }
	return c.Operation == table.OpReplace && slices.ContainsFunc(c.Remove, func(f File) bool { return isDelete(f) }) &&
		!slices.ContainsFunc(c.added(), isDelete)
}

// added returns the files of Add and Restore.
func (c Change) added() []iceberg.DataFile {
	files := slices.Clone(c.Add)
	for _, f := range c.Restore {
		files = append(files, f.DataFile)
	}
	return files
}

func byKey(files []File) map[string]File {
	set := make(map[string]File, len(files))
	for _, f := range files {
		set[Key(f)] = f
	}
	return set
}

// without returns the files that others does not list with the same sequence number.
func without(files, others []File) []File {
	set := byKey(others)
	return slices.DeleteFunc(slices.Clone(files), func(f File) bool {
		other, ok := set[Key(f)]
		return ok && other.Sequence == f.Sequence
	})
}
