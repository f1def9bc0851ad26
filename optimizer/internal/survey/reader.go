// Package survey turns a table's metadata into what the planner and people need to know of it. It changes nothing.
package survey

import (
	"context"
	"hash/fnv"
	"maps"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/tables/listing"
	"github.com/sastrugi/sastrugi/lake"
)

// cacheWeight bounds the digests that are kept, in numbers of 8 bytes.
const cacheWeight = 4 << 20

// Reader reads manifests, and keeps a small digest of each. Manifests never change, so after a commit
// it reads only the new ones and those of the partitions asked for. The zero Reader is ready for concurrent use.
type Reader struct {
	once  sync.Once
	cache *listing.Cache[digest]
}

// digest describes the live files of a manifest.
type digest struct {
	partitions  []uint64 // hashes of their keys, sorted
	sizes       []int64  // of the data files, sorted
	bytes, rows int64    // of the data files
	deletes     int64
	references  [][2]uint64 // for each delete file that names a data file: the hashes of its own partition and of that path
	global      bool        // a delete file applies to every partition
}

// Hash shortens a path or a partition key. A collision only makes us look at one more file.
func Hash(text string) uint64 {
	h := fnv.New64a()
	h.Write([]byte(text))
	return h.Sum64()
}

func digestOf(entries []lake.Entry) *digest {
	d := &digest{}
	for _, e := range entries {
		if !e.Live() {
			continue
		}
		d.partitions = append(d.partitions, Hash(lake.PartitionKey(e)))
		if e.ContentType() == iceberg.EntryContentData {
			d.sizes, d.bytes, d.rows = append(d.sizes, e.FileSizeBytes()), d.bytes+e.FileSizeBytes(), d.rows+e.Count()
		} else {
			d.deletes++
			if path := lake.ReferencedFile(e); path != "" {
				d.references = append(d.references, [2]uint64{Hash(lake.PartitionKey(e)), Hash(path)})
			}
			d.global = d.global || lake.IsGlobalDelete(e)
		}
	}
	slices.Sort(d.partitions)
	slices.Sort(d.sizes)
	d.partitions = slices.Clone(slices.Compact(d.partitions))
	return d
}

// weight counts the manifest's line in its list too, which the cache keeps beside the digest.
func (d *digest) weight() int {
	return 100 + len(d.partitions) + len(d.sizes) + 2*len(d.references)
}

// Totals counts the files of a table's current snapshot.
type Totals struct {
	Bytes       int64 `json:"bytes" doc:"Of the data files."`
	Rows        int64 `json:"rows" doc:"In the data files, deleted ones included."`
	DataFiles   int64 `json:"data_files"`
	SmallFiles  int64 `json:"small_files" doc:"Data files under three quarters of the target size."`
	DeleteFiles int64 `json:"delete_files"`
	Manifests   int64 `json:"manifests"`
}

// View is the current snapshot of a table, or some partitions of it.
type View struct {
	// Files holds every data and delete file of the partitions asked for. It holds the whole table if a delete file
	// spans partitions, so it is always enough to tell that a delete file applies to nothing.
	Files *lake.Files
	// SpareManifests is how many small manifests a rewrite of the manifests would save.
	SpareManifests int

	digests []*digest
}

// Read returns the partitions with the given keys, or all if keys is nil.
func (r *Reader) Read(ctx context.Context, t *lake.Table, keys []string) (*View, error) {
	return r.ReadAt(ctx, t, t.Head(""), keys)
}

// ReadAt is Read at a given snapshot.
func (r *Reader) ReadAt(ctx context.Context, t *lake.Table, s *table.Snapshot, keys []string) (*View, error) {
	return r.read(ctx, t, s, newSelection(t, keys, predicate.Filter{}))
}

// ReadWhere is Read for those of the partitions in which a row may pass a filter. It does not open the data manifests
// that the manifest list rules out, so the view may have no Totals.
func (r *Reader) ReadWhere(ctx context.Context, t *lake.Table, keys []string, where predicate.Filter) (*View, error) {
	return r.read(ctx, t, t.Head(""), newSelection(t, keys, where))
}

func (r *Reader) digests() *listing.Cache[digest] {
	r.once.Do(func() { r.cache = listing.NewCache(digestOf, (*digest).weight, cacheWeight) })
	return r.cache
}

func (r *Reader) read(ctx context.Context, t *lake.Table, s *table.Snapshot, sel selection) (*View, error) {
	kept := map[int]*lake.Files{}
	l, err := r.digests().Read(ctx, t, s, sel.needs, func(i int, entries []lake.Entry) {
		kept[i] = listing.Live(slices.DeleteFunc(entries, func(e lake.Entry) bool { return !sel.has(e.File) }))
	})
	if err != nil {
		return nil, err
	}
	v := &View{Files: joinInOrder(kept), SpareManifests: SpareManifests(t, l.Manifests), digests: l.Digests}
	if sel.cutsDeletes(v) {
		return r.ReadAt(ctx, t, s, nil)
	}
	return v, nil
}

// joinInOrder joins the files of some manifests, which are given by their places in the list.
func joinInOrder(byPlace map[int]*lake.Files) *lake.Files {
	var parts []*lake.Files
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		parts = append(parts, byPlace[place])
	}
	return listing.Join(parts)
}

// Totals counts the whole table, whichever partitions were read. It is not for a view from ReadWhere.
func (v *View) Totals(smallBelow int64) Totals {
	totals := Totals{Manifests: int64(len(v.digests))}
	for _, d := range v.digests {
		small, _ := slices.BinarySearch(d.sizes, smallBelow)
		totals.Bytes, totals.Rows, totals.DeleteFiles = totals.Bytes+d.bytes, totals.Rows+d.rows, totals.DeleteFiles+d.deletes
		totals.DataFiles, totals.SmallFiles = totals.DataFiles+int64(len(d.sizes)), totals.SmallFiles+int64(small)
	}
	return totals
}

// SpareManifests returns how many of a snapshot's manifests merging the small ones would save.
func SpareManifests(t *lake.Table, manifests []iceberg.ManifestFile) (spare int) {
	target := icebergavro.TargetSize(t.Metadata.Properties())
	seen := map[[2]int32]bool{}
	for _, m := range manifests {
		if kind := [2]int32{int32(m.ManifestContent()), m.PartitionSpecID()}; icebergavro.IsSmall(m, target) {
			if seen[kind] {
				spare++
			}
			seen[kind] = true
		}
	}
	return spare
}
