package replicate

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// With lake.ReplicaProperty, these make a replica self-describing: a sync can carry on without our state.
const (
	propertyPrefix      = "sastrugi.replica."
	sourceUUIDProperty  = propertyPrefix + "source-uuid"
	sourceRootProperty  = propertyPrefix + "source-root"
	allProperty         = propertyPrefix + "all-snapshots"
	fingerprintProperty = propertyPrefix + "fingerprint" // of the replica as we left it
)

func isMarker(key string) bool {
	return key == lake.ReplicaProperty || strings.HasPrefix(key, propertyPrefix)
}

// isLocal reports whether a property is about where a table is kept, and so must not travel.
func isLocal(key string) bool {
	return strings.HasPrefix(key, "nessie.") ||
		slices.Contains([]string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}, key)
}

// relocation maps a source's paths to its replica's, for the replica's whole life.
type relocation struct{ from, to string }

// move keeps a file's path below the table. Any other file goes under the replica too, so that the replica needs
// nothing of its source. Deletes name their data files by exact text, so two spellings never become one.
func (r relocation) move(location string) string {
	if rest, ok := strings.CutPrefix(location, r.from+"/"); ok && path.Clean("/"+rest) == "/"+rest {
		return r.to + "/" + rest
	}
	return storage.Join(r.to, "data", "external", uniqueName(location))
}

// uniqueName returns a relative path that only this location gives, and that ends as it does.
func uniqueName(location string) string {
	base := storage.Base(location)
	if base == "" || base == "." || base == ".." {
		return fmt.Sprintf("%.10x", sha256.Sum256([]byte(location)))
	}
	return fmt.Sprintf("%.10x/%s", sha256.Sum256([]byte(strings.TrimSuffix(location, base))), base)
}

// mapLocation returns where the longest matching mapping sends a table, or "" if none matches.
func mapLocation(mappings []relocation, location string) string {
	best, longest := "", -1
	for _, m := range mappings {
		if rest, ok := storage.Rel(m.from, location); ok && len(storage.Canonical(m.from)) > longest {
			best, longest = storage.Join(m.to, rest), len(storage.Canonical(m.from))
		}
	}
	return best
}

// keptSnapshots returns the snapshots that a replica of meta holds.
func keptSnapshots(meta table.Metadata, all bool) []table.Snapshot {
	if all {
		return meta.Snapshots()
	}
	if current := meta.CurrentSnapshot(); current != nil {
		return []table.Snapshot{*current}
	}
	return nil
}

// statisticsOf returns the statistics files of some snapshots.
func statisticsOf(meta table.Metadata, snapshots []table.Snapshot) (files []storage.Info) {
	ids := idSet(snapshots)
	for f := range meta.Statistics() {
		if ids[f.SnapshotID] {
			files = append(files, storage.Info{Path: f.StatisticsPath, Size: f.FileSizeInBytes})
		}
	}
	for f := range meta.PartitionStatistics() {
		if ids[f.SnapshotID] {
			files = append(files, storage.Info{Path: f.StatisticsPath, Size: f.FileSizeInBytes})
		}
	}
	return files
}

func idSet(snapshots []table.Snapshot) map[int64]bool {
	ids := make(map[int64]bool, len(snapshots))
	for _, s := range snapshots {
		ids[s.SnapshotID] = true
	}
	return ids
}

// blueprint is all that decides a replica's next metadata.
type blueprint struct {
	source *lake.Table
	target *lake.Table // nil before the first sync
	uuid   string      // the replica's own
	all    bool
	relocation
}

// metadata returns the source's metadata as its replica should have it, parsed and as JSON.
func (b blueprint) metadata() (table.Metadata, []byte, error) {
	fields, err := fieldsOf(b.source.Metadata)
	if err != nil {
		return nil, nil, err
	}
	o := b.outline()
	b.setSnapshots(fields)
	b.setHistory(fields)
	fields["table-uuid"], fields["location"], fields["refs"], fields["properties"] = b.uuid, b.to, o.Refs, o.sealed()
	text, err := json.Marshal(fields)
	if err != nil {
		return nil, nil, err
	}
	meta, err := table.ParseMetadataBytes(text)
	return meta, text, err
}

// fieldsOf returns the top-level fields of a metadata file, to be changed and marshalled again.
func fieldsOf(meta table.Metadata) (map[string]any, error) {
	text, err := json.Marshal(meta)
	if err != nil {
		return nil, err
	}
	var raw map[string]json.RawMessage
	err = json.Unmarshal(text, &raw)
	fields := map[string]any{}
	for key, value := range raw {
		fields[key] = value
	}
	return fields, err
}

func (b blueprint) setSnapshots(fields map[string]any) {
	meta := b.source.Metadata
	snapshots := append([]table.Snapshot{}, keptSnapshots(meta, b.all)...)
	for i := range snapshots {
		snapshots[i].ManifestList = b.move(snapshots[i].ManifestList)
	}
	kept := idSet(snapshots)
	statistics, partitionStatistics := []table.StatisticsFile{}, []table.PartitionStatisticsFile{}
	for f := range meta.Statistics() {
		if f.StatisticsPath = b.move(f.StatisticsPath); kept[f.SnapshotID] {
			statistics = append(statistics, f)
		}
	}
	for f := range meta.PartitionStatistics() {
		if f.StatisticsPath = b.move(f.StatisticsPath); kept[f.SnapshotID] {
			partitionStatistics = append(partitionStatistics, f)
		}
	}
	log := []table.SnapshotLogEntry{}
	for entry := range meta.SnapshotLogs() {
		if log = append(log, entry); !kept[entry.SnapshotID] {
			log = log[:0] // a gap would send time travel to the wrong snapshot
		}
	}
	fields["snapshots"], fields["snapshot-log"], fields["statistics"], fields["partition-statistics"] = snapshots, log, statistics, partitionStatistics
}

// setHistory gives the replica a log of its own metadata files.
func (b blueprint) setHistory(fields map[string]any) {
	log, updated := []table.MetadataLogEntry{}, b.source.Metadata.LastUpdatedMillis()
	if b.target != nil {
		last := b.target.Metadata.LastUpdatedMillis()
		log = append(slices.Collect(b.target.Metadata.PreviousFiles()), table.MetadataLogEntry{MetadataFile: b.target.MetadataLocation, TimestampMs: last})
		keep := max(1, b.source.Metadata.Properties().GetInt(table.MetadataPreviousVersionsMaxKey, table.MetadataPreviousVersionsMaxDefault))
		log, updated = log[max(0, len(log)-keep):], max(updated, last)
	}
	fields["metadata-log"], fields["last-updated-ms"] = log, updated
}

// outline is what any commit to a table changes, in a form that survives a catalog server's own rewriting of metadata.
type outline struct {
	Version, Schema, Spec, Order int
	Snapshots                    []int64
	Refs                         map[string]table.SnapshotRef
	Statistics                   []string
	Properties                   map[string]string
}

func outlineOf(meta table.Metadata, all bool) outline {
	snapshots := keptSnapshots(meta, all)
	o := outline{
		Version: meta.Version(), Schema: meta.CurrentSchema().ID, Spec: meta.DefaultPartitionSpec(), Order: meta.DefaultSortOrder(),
		Snapshots: slices.Sorted(maps.Keys(idSet(snapshots))), Refs: map[string]table.SnapshotRef{}, Properties: map[string]string{},
	}
	for name, ref := range meta.Refs() {
		if all || name == table.MainBranch {
			o.Refs[name] = ref
		}
	}
	for _, f := range statisticsOf(meta, snapshots) {
		o.Statistics = append(o.Statistics, f.Path)
	}
	slices.Sort(o.Statistics)
	for key, value := range meta.Properties() {
		if key != fingerprintProperty && !strings.HasPrefix(key, "nessie.") {
			o.Properties[key] = value
		}
	}
	return o
}

// outline returns that of the replica as it should be.
func (b blueprint) outline() outline {
	o := outlineOf(b.source.Metadata, b.all)
	for i, path := range o.Statistics {
		o.Statistics[i] = b.move(path)
	}
	slices.Sort(o.Statistics)
	maps.DeleteFunc(o.Properties, func(key, _ string) bool { return isMarker(key) || isLocal(key) })
	maps.Copy(o.Properties, map[string]string{
		lake.ReplicaProperty: b.source.Name.String(), sourceUUIDProperty: b.source.Metadata.TableUUID().String(),
		sourceRootProperty: b.from, allProperty: fmt.Sprint(b.all),
	})
	return o
}

// fingerprint begins with the version of its own format. It leaves out gc.enabled, which some catalogs force.
func (o outline) fingerprint() string {
	o.Properties = maps.Clone(o.Properties)
	delete(o.Properties, "gc.enabled")
	text, _ := json.Marshal(o) // it holds only numbers and strings
	return fmt.Sprintf("1:%.16x", sha256.Sum256(text))
}

// sealed returns the properties with the fingerprint among them.
func (o outline) sealed() map[string]string {
	properties := maps.Clone(o.Properties)
	properties[fingerprintProperty] = o.fingerprint()
	return properties
}

// differences says in words how a replica's outline falls short of the one wanted.
func (o outline) differences(want outline) (lines []string) {
	for what, pair := range map[string][2]any{
		"format version": {o.Version, want.Version}, "current schema id": {o.Schema, want.Schema},
		"default partition spec id": {o.Spec, want.Spec}, "sort order id": {o.Order, want.Order},
		"list of statistics files": {o.Statistics, want.Statistics},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			lines = append(lines, fmt.Sprintf("the %s is %v, and should be %v", what, pair[0], pair[1]))
		}
	}
	for _, id := range slices.Concat(o.Snapshots, want.Snapshots) {
		_, has := slices.BinarySearch(o.Snapshots, id)
		if _, should := slices.BinarySearch(want.Snapshots, id); has != should {
			lines = append(lines, fmt.Sprintf("snapshot %d is only at the %s", id, map[bool]string{true: "target", false: "source"}[has]))
		}
	}
	for _, name := range changedKeys(o.Refs, want.Refs) {
		lines = append(lines, fmt.Sprintf("the %s %s differs", cmp.Or(want.Refs[name].SnapshotRefType, o.Refs[name].SnapshotRefType), name))
	}
	for _, key := range changedKeys(o.Properties, want.Properties) {
		if forced := key == "gc.enabled" && want.Properties[key] == "" && o.Properties[key] == "false"; !forced {
			lines = append(lines, fmt.Sprintf("the property %s differs", key))
		}
	}
	slices.Sort(lines)
	return lines
}

func changedKeys[V any](a, b map[string]V) (keys []string) {
	for key, value := range a {
		if other, ok := b[key]; !ok || !reflect.DeepEqual(value, other) {
			keys = append(keys, key)
		}
	}
	for key := range b {
		if _, ok := a[key]; !ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// checkReplica returns nil if target is a replica of source, and just as our last sync left it.
func checkReplica(source, target *lake.Table) error {
	switch of := target.Property(lake.ReplicaProperty); {
	case of == "":
		return fmt.Errorf("%w: %s exists and is not a replica; choose another target, or drop it", ErrForeign, target.Name)
	case target.Property(sourceUUIDProperty) != source.Metadata.TableUUID().String():
		return fmt.Errorf("%w: %s is a replica of another table, which was named %s; promote it and rename it, or replace it with replicate --afresh", ErrForeign, target.Name, of)
	}
	return checkUntouched(target)
}

func checkUntouched(target *lake.Table) error {
	if target.Property("nessie.commit.id") != "" && target.Property(allProperty) == "true" {
		return fmt.Errorf("%w: Nessie keeps only a table's current snapshot; promote and drop %s, and replicate without all snapshots", ErrForeign, target.Name)
	}
	if outlineOf(target.Metadata, true).fingerprint() != target.Property(fingerprintProperty) {
		return fmt.Errorf("%w: another writer has committed to %s since its last sync; promote it to keep that change, or copy it again with replicate --afresh, which keeps the old one in the trash", ErrForeign, target.Name)
	}
	return nil
}

// blueprintOf returns what an existing replica was made by.
func blueprintOf(source, target *lake.Table) blueprint {
	return blueprint{source: source, target: target, uuid: target.Metadata.TableUUID().String(), all: target.Property(allProperty) == "true",
		relocation: relocation{target.Property(sourceRootProperty), rootOf(target)}}
}

func rootOf(t *lake.Table) string { return strings.TrimRight(t.Metadata.Location(), "/") }
