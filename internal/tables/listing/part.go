package listing

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

// keptParts bounds the parts that Heads remembers. Most queries of a large table ask for the same few.
const keptParts = 16

// Part is every delete file of a snapshot and some of its data files. It is shared, and must not be changed.
type Part struct {
	Files *lake.Files
	// OtherFiles counts the data files that are left out, and OtherBytes is their size.
	OtherFiles int
	OtherBytes int64
}

// Part returns at least those data files of t's current snapshot whose partitions admit a filter.
//
// Of a table of more than large files, it leaves the manifests unread that the manifest list rules out. Their size then
// comes from the snapshot's summary. It returns all files if they are at hand, if the filter leaves over half of them,
// or if the summary's counts are not those of the list.
func (h *Heads) Part(ctx context.Context, t *lake.Table, filter predicate.Filter, large int) (*Part, error) {
	head, last := t.Head(""), h.cache.last(t.Name)
	if total(t, "total-data-files") > int64(large) && (last.partial || !last.isOf(t, head)) {
		if part, err := h.part(ctx, t, filter); part != nil || err != nil {
			return part, err
		}
	}
	files, err := h.Files(ctx, t)
	return &Part{Files: files}, err
}

// total returns a figure of the current snapshot's summary, or -1.
func total(t *lake.Table, name string) int64 {
	n, err := strconv.ParseInt(lake.SummaryOf(t.Head(""), name), 10, 64)
	if err != nil {
		return -1
	}
	return n
}

// part returns nil if the whole table must be read.
func (h *Heads) part(ctx context.Context, t *lake.Table, filter predicate.Filter) (_ *Part, err error) {
	l := h.cache.last(t.Name)
	if !l.isOf(t, t.Head("")) {
		if l, err = h.read(ctx, t, "the list of "+headName(t), func(iceberg.ManifestFile) bool { return false }); err != nil {
			return nil, err
		}
	}
	specs := t.Specs()
	wanted := func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() != iceberg.ManifestContentData || filter.MayMatchManifest(specs[m.PartitionSpecID()], m)
	}
	var places []int
	var files, others, rows int64
	for i, m := range l.Manifests {
		if m.ManifestContent() == iceberg.ManifestContentData {
			files, rows = files+int64(icebergavro.LiveFiles(m)), rows+m.AddedRows()+m.ExistingRows()
		}
		if wanted(m) {
			places = append(places, i)
		} else {
			others += int64(icebergavro.LiveFiles(m))
		}
	}
	agrees := files == total(t, "total-data-files") && rows == total(t, "total-records")
	if !agrees || others < files/2 || slices.ContainsFunc(l.Manifests, icebergavro.Incomplete) {
		return nil, nil
	}
	name := fmt.Sprint(headName(t), places)
	if part, ok := h.parts.Get(name); ok {
		return part, nil
	}
	if l, err = h.read(ctx, t, name, wanted); err != nil {
		return nil, err
	}
	part := &Part{Files: joinAt(l, places), OtherFiles: int(others)}
	if part.OtherBytes = total(t, "total-files-size") - storedSize(part.Files); part.OtherBytes < others {
		return nil, nil
	}
	h.parts.Add(name, part)
	return part, nil
}

func joinAt(l *Listing[lake.Files], places []int) *lake.Files {
	digests := make([]*lake.Files, len(places))
	for n, i := range places {
		digests[n] = l.Digests[i]
	}
	return Join(digests)
}

// storedSize counts as a summary does: a deletion vector is its own share of a file.
func storedSize(files *lake.Files) (size int64) {
	for _, f := range slices.Concat(files.Data, files.Deletes) {
		if share := f.ContentSizeInBytes(); share != nil {
			size += *share
		} else {
			size += f.FileSizeBytes()
		}
	}
	return size
}
