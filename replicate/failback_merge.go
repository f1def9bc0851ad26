package replicate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/metafile"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// keepingTag starts the name of a tag that keeps an old primary's uncopied commits.
const keepingTag = "before-failback-"

// merge is all that decides an old primary's metadata after a failback. Its methods do no I/O.
type merge struct {
	primary, promoted *lake.Table
	// copied is the old primary as it was last synced, or nil if that version is gone. Then only the snapshots that the
	// promoted table still has count as copied, which can list too many commits as uncopied, but never too few.
	copied table.Metadata
}

// readEarlier returns an earlier version of a table, or nil if its file is gone.
func readEarlier(ctx context.Context, t *lake.Table, location string) (table.Metadata, error) {
	if location == "" {
		return nil, nil
	}
	text, err := storage.ReadMetadata(ctx, t.Store, location)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return metafile.Parse(text)
}

// newSnapshots returns those that the old primary lacks.
func (m merge) newSnapshots() []table.Snapshot {
	held := idSet(m.primary.Metadata.Snapshots())
	return slices.DeleteFunc(slices.Clone(m.promoted.Metadata.Snapshots()), func(s table.Snapshot) bool { return held[s.SnapshotID] })
}

// sharedSnapshots returns those of the old primary's that the promoted table has too.
func (m merge) sharedSnapshots() []table.Snapshot {
	held := idSet(m.promoted.Metadata.Snapshots())
	return slices.DeleteFunc(slices.Clone(m.primary.Metadata.Snapshots()), func(s table.Snapshot) bool { return !held[s.SnapshotID] })
}

// hadAllSnapshots reports whether the replica was given more than its source's current snapshot.
func (m merge) hadAllSnapshots() bool {
	if m.copied == nil {
		return true
	}
	return slices.ContainsFunc(m.copied.Snapshots(), func(s table.Snapshot) bool {
		current := m.copied.CurrentSnapshot()
		return (current == nil || s.SnapshotID != current.SnapshotID) && m.promoted.Metadata.SnapshotByID(s.SnapshotID) != nil
	})
}

// ancestry returns a snapshot's id and those of its ancestors, newest first, as far as either table knows them.
func (m merge) ancestry(head *table.Snapshot) (ids []int64) {
	if head == nil {
		return nil
	}
	parents := map[int64]*int64{}
	for _, meta := range []table.Metadata{m.copied, m.primary.Metadata, m.promoted.Metadata} {
		if meta == nil {
			continue
		}
		for _, s := range meta.Snapshots() {
			parents[s.SnapshotID] = cmp.Or(parents[s.SnapshotID], s.ParentSnapshotID)
		}
	}
	for id := &head.SnapshotID; id != nil && len(ids) <= len(parents); id = parents[*id] {
		ids = append(ids, *id)
	}
	return ids
}

// uncopied returns the commits of the old primary that the failback takes off their branch or tag.
func (m merge) uncopied() (commits []Commit) {
	theirs := maps.Collect(m.promoted.Metadata.Refs())
	ours := maps.Collect(m.primary.Metadata.Refs())
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if _, replaced := theirs[name]; replaced || name == table.MainBranch {
			commits = append(commits, m.uncopiedOn(name)...)
		}
	}
	return commits
}

func (m merge) uncopiedOn(ref string) (commits []Commit) {
	head, next := m.primary.Metadata.SnapshotByName(ref), m.promoted.Metadata.SnapshotByName(ref)
	if head == nil || next != nil && next.SnapshotID == head.SnapshotID {
		return nil
	}
	tag := fmt.Sprint(keepingTag, head.SnapshotID)
	var synced []int64
	if m.copied != nil && (ref == table.MainBranch || m.hadAllSnapshots()) {
		synced = m.ancestry(m.copied.SnapshotByName(ref))
	}
	if slices.Index(synced, head.SnapshotID) > 0 {
		at := time.UnixMilli(m.primary.Metadata.LastUpdatedMillis()).UTC()
		return []Commit{{SnapshotID: head.SnapshotID, At: at, Ref: ref, Operation: "rollback", Tag: tag}}
	}
	known := map[int64]bool{}
	for _, id := range slices.Concat(synced, m.ancestry(next)) {
		known[id] = true
	}
	for _, id := range m.ancestry(head) {
		s := m.primary.Metadata.SnapshotByID(id)
		if s == nil || known[id] {
			break
		}
		c := Commit{SnapshotID: id, At: time.UnixMilli(s.TimestampMs).UTC(), Ref: ref, Tag: tag,
			AddedRows: lake.SummaryOf(s, "added-records"), DeletedRows: lake.SummaryOf(s, "deleted-records")}
		if s.Summary != nil {
			c.Operation = string(s.Summary.Operation)
		}
		commits = append(commits, c)
	}
	return commits
}

// refs are the promoted table's, those that only the old primary has, and the tags that keep its uncopied commits.
func (m merge) refs() map[string]table.SnapshotRef {
	refs := maps.Collect(m.primary.Metadata.Refs())
	for _, c := range m.uncopied() {
		refs[c.Tag] = table.SnapshotRef{SnapshotID: refs[c.Ref].SnapshotID, SnapshotRefType: table.TagRef, MaxRefAgeMs: new(forever)}
	}
	delete(refs, table.MainBranch)
	maps.Insert(refs, m.promoted.Metadata.Refs())
	return refs
}

// forever, in milliseconds, keeps a tag from the table's history.expire.max-ref-age-ms. It is about a century.
const forever = int64(100 * 365 * 24 * time.Hour / time.Millisecond)

// properties are the promoted table's, but for those that say where a table is kept.
func (m merge) properties() map[string]string {
	properties := map[string]string{}
	staysPut := func(key string) bool { return isLocal(key) || key == "gc.enabled" } // some catalogs force that one
	for key, value := range m.promoted.Metadata.Properties() {
		if !staysPut(key) && !isMarker(key) {
			properties[key] = value
		}
	}
	for key, value := range m.primary.Metadata.Properties() {
		if staysPut(key) {
			properties[key] = value
		}
	}
	return properties
}

func (m merge) propertyChanges() (lines []string) {
	old, next := m.primary.Metadata.Properties(), m.properties()
	for _, key := range changedKeys(old, next) {
		lines = append(lines, fmt.Sprintf("%s goes from %.200q to %.200q", key, old[key], next[key]))
	}
	was, now := m.primary.Metadata, m.promoted.Metadata
	if was.CurrentSchema().ID != now.CurrentSchema().ID {
		lines = append(lines, fmt.Sprintf("the columns go from (%s) to (%s)", columnsOf(was), columnsOf(now)))
	}
	if was.DefaultPartitionSpec() != now.DefaultPartitionSpec() {
		lines = append(lines, fmt.Sprintf("the partition spec goes from %d to %d", was.DefaultPartitionSpec(), now.DefaultPartitionSpec()))
	}
	if was.DefaultSortOrder() != now.DefaultSortOrder() {
		lines = append(lines, fmt.Sprintf("the sort order goes from %d to %d", was.DefaultSortOrder(), now.DefaultSortOrder()))
	}
	return lines
}

func columnsOf(meta table.Metadata) string {
	var names []string
	for _, f := range meta.CurrentSchema().Fields() {
		names = append(names, f.Name)
	}
	return strings.Join(names, ", ")
}

// isDone reports whether the old primary has the promoted table's state already.
func (m merge) isDone() bool {
	return len(m.newSnapshots()) == 0 && len(m.propertyChanges()) == 0 && m.primary.Metadata.Version() == m.promoted.Metadata.Version() &&
		len(changedKeys(maps.Collect(m.primary.Metadata.Refs()), m.refs())) == 0
}

// conflict says why one table cannot hold the snapshots of both, if that is so.
func (m merge) conflict() string {
	ours, theirs := m.primary.Metadata, m.promoted.Metadata
	_, schemasAgree := m.schemas()
	_, specsAgree := m.specs()
	_, ordersAgree := m.orders()
	switch objection := custody.ToChange(context.Background(), ours); {
	case objection != nil:
		return objection.Error()
	case !schemasAgree:
		return "both tables have changed their columns since the failover, so the same ids stand for different ones"
	case !specsAgree || !ordersAgree:
		return "both tables have changed their partitioning or sort order since the failover"
	case ours.Version() > theirs.Version():
		return fmt.Sprintf("%s has been upgraded to format version %d since the failover", m.primary.Name, ours.Version())
	case m.primary.Property("nessie.commit.id") != "":
		return "Nessie keeps only a table's current snapshot"
	}
	return ""
}

func (m merge) schemas() ([]*iceberg.Schema, bool) {
	return unite(m.primary.Metadata.Schemas(), m.promoted.Metadata.Schemas(), func(s *iceberg.Schema) int { return s.ID }, (*iceberg.Schema).Equals)
}

func (m merge) specs() ([]iceberg.PartitionSpec, bool) {
	return unite(m.primary.Metadata.PartitionSpecs(), m.promoted.Metadata.PartitionSpecs(),
		func(s iceberg.PartitionSpec) int { return s.ID() }, func(a, b iceberg.PartitionSpec) bool { return a.Equals(b) })
}

func (m merge) orders() ([]table.SortOrder, bool) {
	return unite(m.primary.Metadata.SortOrders(), m.promoted.Metadata.SortOrders(), table.SortOrder.OrderID, table.SortOrder.Equals)
}

// unite returns the items of both lists by id. They agree unless one id stands for two items, or each has gone past the other.
func unite[T any](ours, theirs []T, id func(T) int, equal func(a, b T) bool) (all []T, agree bool) {
	byID, agree := map[int]T{}, true
	for _, item := range slices.Concat(ours, theirs) {
		if other, seen := byID[id(item)]; seen && !equal(item, other) {
			agree = false
		}
		byID[id(item)] = item
	}
	// An expiry removes unused items, so the id that both sides gave out may be left on one side alone.
	newestShared := -1
	has := func(list []T, wanted int) bool {
		return slices.ContainsFunc(list, func(item T) bool { return id(item) == wanted })
	}
	newOurs, newTheirs := false, false
	ids := slices.Sorted(maps.Keys(byID))
	for _, n := range ids {
		all = append(all, byID[n])
		if has(ours, n) && has(theirs, n) {
			newestShared = n
		}
	}
	for _, n := range ids {
		newOurs = newOurs || n > newestShared && has(ours, n)
		newTheirs = newTheirs || n > newestShared && has(theirs, n)
	}
	return all, agree && (!newOurs || !newTheirs)
}

// metadata returns the old primary's next metadata as JSON. back gives the path there of a file of the promoted table.
func (m merge) metadata(back func(string) string, now time.Time) ([]byte, error) {
	ours, theirs := m.primary.Metadata, m.promoted.Metadata
	fields, err := fieldsOf(theirs)
	if err != nil {
		return nil, err
	}
	snapshots := slices.Clone(ours.Snapshots())
	for _, s := range m.newSnapshots() {
		s.ManifestList = back(s.ManifestList)
		snapshots = append(snapshots, s)
	}
	slices.SortStableFunc(snapshots, func(a, b table.Snapshot) int { return cmp.Compare(a.SequenceNumber, b.SequenceNumber) })
	fields["snapshots"], fields["snapshot-log"], fields["refs"] = append([]table.Snapshot{}, snapshots...), m.snapshotLog(), m.refs()
	fields["statistics"], fields["partition-statistics"] = m.statistics(back)
	fields["schemas"], _ = m.schemas()
	fields["partition-specs"], _ = m.specs()
	fields["sort-orders"], _ = m.orders()
	fields["table-uuid"], fields["location"], fields["properties"] = ours.TableUUID().String(), ours.Location(), m.properties()

	// No id that either side has given out is given out again.
	fields["last-column-id"] = max(ours.LastColumnID(), theirs.LastColumnID())
	if last := max(orZero(ours.LastPartitionSpecID()), orZero(theirs.LastPartitionSpecID())); last > 0 {
		fields["last-partition-id"] = last
	}
	if theirs.Version() > 1 {
		fields["last-sequence-number"] = max(ours.LastSequenceNumber(), theirs.LastSequenceNumber())
	}
	if theirs.Version() > 2 {
		fields["next-row-id"] = max(ours.NextRowID(), theirs.NextRowID())
	}
	blueprint{source: m.promoted, target: m.primary}.setHistory(fields)
	fields["last-updated-ms"] = max(ours.LastUpdatedMillis(), theirs.LastUpdatedMillis(), now.UnixMilli())
	return json.Marshal(fields)
}

// snapshotLog is the promoted table's, after what led up to it at the old primary. If the two do not meet, the older part is
// left out, since a gap would send time travel to the wrong snapshot.
func (m merge) snapshotLog() []table.SnapshotLogEntry {
	ours, theirs := slices.Collect(m.primary.Metadata.SnapshotLogs()), slices.Collect(m.promoted.Metadata.SnapshotLogs())
	log := []table.SnapshotLogEntry{}
	if len(theirs) > 0 {
		meet := slices.IndexFunc(ours, func(e table.SnapshotLogEntry) bool { return e.SnapshotID == theirs[0].SnapshotID })
		if meet > 0 && ours[meet-1].TimestampMs <= theirs[0].TimestampMs {
			log = ours[:meet]
		}
	}
	return append(log, theirs...)
}

// statistics are the promoted table's, and the old primary's for other snapshots.
func (m merge) statistics(back func(string) string) ([]table.StatisticsFile, []table.PartitionStatisticsFile) {
	files := append([]table.StatisticsFile{}, slices.Collect(m.primary.Metadata.Statistics())...)
	for f := range m.promoted.Metadata.Statistics() {
		f.StatisticsPath = back(f.StatisticsPath)
		files = append(slices.DeleteFunc(files, func(old table.StatisticsFile) bool { return old.SnapshotID == f.SnapshotID }), f)
	}
	partitions := append([]table.PartitionStatisticsFile{}, slices.Collect(m.primary.Metadata.PartitionStatistics())...)
	for f := range m.promoted.Metadata.PartitionStatistics() {
		f.StatisticsPath = back(f.StatisticsPath)
		partitions = append(slices.DeleteFunc(partitions, func(old table.PartitionStatisticsFile) bool { return old.SnapshotID == f.SnapshotID }), f)
	}
	return files, partitions
}
