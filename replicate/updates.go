package replicate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/lake"
)

// step is one commit in the protocol of a REST catalog, which takes changes and not a metadata file.
type step struct {
	requirements []table.Requirement
	updates      []table.Update
}

// errInexpressible means that no list of changes leads to the wanted metadata.
var errInexpressible = errors.New("the change cannot be expressed as a commit")

// planSteps returns commits that take a replica from have to want. A catalog logs only the last snapshot of a commit,
// and time travel goes by that log; so with each, every snapshot of main gets a commit of its own. After any of the
// commits the replica holds a state that its source once had, under a valid fingerprint.
func planSteps(have, want table.Metadata, each bool) ([]step, error) {
	updates, err := structureUpdates(have, want)
	if err != nil {
		return nil, err
	}
	before, final := outlineOf(have, true), outlineOf(want, true)
	now := before
	now.Version, now.Schema, now.Spec, now.Order = final.Version, final.Schema, final.Spec, final.Order
	logged := map[int64]bool{}
	for entry := range want.SnapshotLogs() {
		logged[entry.SnapshotID] = true
	}
	var steps []step
	added := addedSnapshots(have, want)
	for i, s := range added {
		updates = append(updates, table.NewAddSnapshotUpdate(&s))
		now.Snapshots = slices.Sorted(slices.Values(append(slices.Clone(now.Snapshots), s.SnapshotID)))
		if each && logged[s.SnapshotID] && i < len(added)-1 {
			main := table.SnapshotRef{SnapshotID: s.SnapshotID, SnapshotRefType: table.BranchRef}
			now.Refs = maps.Clone(now.Refs)
			now.Refs[table.MainBranch] = main
			updates = append(updates, setRef(table.MainBranch, main), table.NewSetPropertiesUpdate(now.sealed()))
			steps = append(steps, step{before.requirements(), updates})
			before, updates = now, nil
		}
	}
	updates = slices.Concat(updates, statisticsUpdates(have, want), now.updatesTo(final))
	return append(steps, step{before.requirements(), append(updates, table.NewSetPropertiesUpdate(final.sealed()))}), nil
}

// planMerge returns the one commit that takes a table which is no replica from have to want.
func planMerge(have, want table.Metadata) (step, error) {
	updates, err := structureUpdates(have, want)
	last := have.LastSequenceNumber()
	for _, s := range addedSnapshots(have, want) {
		if s.SequenceNumber > 0 && s.SequenceNumber <= last {
			s = renumbered(s, last+1)
		}
		last = max(last, s.SequenceNumber)
		updates = append(updates, table.NewAddSnapshotUpdate(&s))
	}
	before, final := outlineOf(have, true), outlineOf(want, true)
	updates = slices.Concat(updates, statisticsUpdates(have, want), before.updatesTo(final))
	return step{before.requirements(), append(updates, table.NewSetPropertiesUpdate(final.Properties))}, err
}

// firstSequenceKey, in a snapshot's summary, holds the sequence number that it was committed with, if it has another now.
const firstSequenceKey = "sastrugi.first-sequence-number"

// renumbered returns a snapshot under a later sequence number, since a catalog takes none that the table has used. It reads the
// same rows: deletes apply by the numbers in its manifests, which stay below those of every later commit.
func renumbered(s table.Snapshot, sequence int64) table.Snapshot {
	summary := table.Summary{Operation: table.OpOverwrite, Properties: map[string]string{}}
	if s.Summary != nil {
		summary.Operation = s.Summary.Operation
		maps.Copy(summary.Properties, s.Summary.Properties)
	}
	summary.Properties[firstSequenceKey] = firstSequenceOf(&s)
	s.SequenceNumber, s.Summary = sequence, &summary
	return s
}

func firstSequenceOf(s *table.Snapshot) string {
	return cmp.Or(lake.SummaryOf(s, firstSequenceKey), strconv.FormatInt(s.SequenceNumber, 10))
}

// addedSnapshots returns the new snapshots, oldest first. A catalog adds up row ids from the snapshots that it is
// given, so each claims those of any that were skipped too.
func addedSnapshots(have, want table.Metadata) []table.Snapshot {
	held := idSet(have.Snapshots())
	added := slices.DeleteFunc(slices.Clone(want.Snapshots()), func(s table.Snapshot) bool { return held[s.SnapshotID] })
	slices.SortStableFunc(added, func(a, b table.Snapshot) int { return int(a.SequenceNumber - b.SequenceNumber) })
	next := have.NextRowID()
	for i, s := range added {
		if s.FirstRowID != nil && s.AddedRows != nil {
			end := max(next, *s.FirstRowID+*s.AddedRows)
			if i == len(added)-1 {
				end = want.NextRowID()
			}
			added[i].FirstRowID, added[i].AddedRows, next = new(next), new(end-next), end
		}
	}
	return added
}

// structureUpdates adds schemas, specs and sort orders. The catalog numbers these itself, each one above its
// highest, so they can be added only if the source's ids have no gap.
func structureUpdates(have, want table.Metadata) (updates []table.Update, err error) {
	if want.Version() != have.Version() {
		updates = append(updates, table.NewUpgradeFormatVersionUpdate(want.Version()))
	}
	schemas, err1 := newItems("schema", have.Schemas(), want.Schemas(), func(s *iceberg.Schema) int { return s.ID })
	specs, err2 := newItems("partition spec", have.PartitionSpecs(), want.PartitionSpecs(), func(s iceberg.PartitionSpec) int { return s.ID() })
	orders, err3 := newItems("sort order", have.SortOrders(), want.SortOrders(), table.SortOrder.OrderID)
	for _, schema := range schemas {
		updates = append(updates, table.NewAddSchemaUpdate(schema))
	}
	if id := want.CurrentSchema().ID; id != have.CurrentSchema().ID {
		updates = append(updates, table.NewSetCurrentSchemaUpdate(id))
	}
	for _, spec := range specs {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false))
	}
	if id := want.DefaultPartitionSpec(); id != have.DefaultPartitionSpec() {
		updates = append(updates, table.NewSetDefaultSpecUpdate(id))
	}
	for _, order := range orders {
		updates = append(updates, table.NewAddSortOrderUpdate(&order))
	}
	if id := want.DefaultSortOrder(); id != have.DefaultSortOrder() {
		updates = append(updates, table.NewSetDefaultSortOrderUpdate(id))
	}
	return updates, errors.Join(err1, err2, err3)
}

func newItems[T any](what string, have, want []T, id func(T) int) (added []T, err error) {
	held, highest := map[int]bool{}, 0
	for _, item := range have {
		held[id(item)], highest = true, max(highest, id(item))
	}
	for _, item := range slices.SortedFunc(slices.Values(want), func(a, b T) int { return id(a) - id(b) }) {
		if held[id(item)] {
			continue
		}
		if added = append(added, item); id(item) == 0 { // the unsorted order always gets 0
			continue
		}
		if highest++; id(item) != highest {
			return nil, fmt.Errorf("%w: the catalog would give %s %d the id %d", errInexpressible, what, id(item), highest)
		}
	}
	return added, nil
}

func statisticsUpdates(have, want table.Metadata) (updates []table.Update) {
	stale, stalePartitions := map[int64]string{}, map[int64]string{}
	for f := range have.Statistics() {
		stale[f.SnapshotID] = f.StatisticsPath
	}
	for f := range have.PartitionStatistics() {
		stalePartitions[f.SnapshotID] = f.StatisticsPath
	}
	for f := range want.Statistics() {
		if stale[f.SnapshotID] != f.StatisticsPath {
			updates = append(updates, table.NewSetStatisticsUpdate(f))
		}
		delete(stale, f.SnapshotID)
	}
	for f := range want.PartitionStatistics() {
		if stalePartitions[f.SnapshotID] != f.StatisticsPath {
			updates = append(updates, table.NewSetPartitionStatisticsUpdate(f))
		}
		delete(stalePartitions, f.SnapshotID)
	}
	for id := range stale {
		updates = append(updates, table.NewRemoveStatisticsUpdate(id))
	}
	for id := range stalePartitions {
		updates = append(updates, table.NewRemovePartitionStatisticsUpdate(id))
	}
	return updates
}

// updatesTo brings refs and snapshots to those of want, whose snapshots must all be there, and removes the properties that it lacks.
func (o outline) updatesTo(want outline) (updates []table.Update) {
	for _, name := range changedKeys(o.Refs, want.Refs) {
		if ref, ok := want.Refs[name]; ok {
			updates = append(updates, setRef(name, ref))
		} else {
			updates = append(updates, table.NewRemoveSnapshotRefUpdate(name))
		}
	}
	for _, id := range o.Snapshots { // one at a time, which is all that older servers take
		if _, stays := slices.BinarySearch(want.Snapshots, id); !stays {
			updates = append(updates, table.NewRemoveSnapshotsUpdate([]int64{id}, false))
		}
	}
	if gone := slices.DeleteFunc(changedKeys(o.Properties, want.Properties), func(key string) bool { _, ok := want.Properties[key]; return ok }); len(gone) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(gone))
	}
	return updates
}

func setRef(name string, ref table.SnapshotRef) table.Update {
	return table.NewSetSnapshotRefUpdate(name, ref.SnapshotID, ref.SnapshotRefType, orZero(ref.MaxRefAgeMs), orZero(ref.MaxSnapshotAgeMs), orZero(ref.MinSnapshotsToKeep))
}

func orZero[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// requirements makes a commit fail if another writer has come first.
func (o outline) requirements() []table.Requirement {
	requirements := []table.Requirement{table.AssertCurrentSchemaID(o.Schema), table.AssertDefaultSpecID(o.Spec), table.AssertDefaultSortOrderID(o.Order)}
	for name, ref := range o.Refs {
		requirements = append(requirements, table.AssertRefSnapshotID(name, &ref.SnapshotID))
	}
	if _, ok := o.Refs[table.MainBranch]; !ok {
		requirements = append(requirements, table.AssertRefSnapshotID(table.MainBranch, nil))
	}
	return requirements
}
