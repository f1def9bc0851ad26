package lake

import (
	"context"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sort"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/internal/recall"
)

// roll is the sorted hashes of the paths and partition keys that a manifest's live entries have, four bytes each.
// It is made from the entries, so unlike the summaries in a manifest list it cannot be wrong about an absence.
type roll []byte

var rollSeed = maphash.MakeSeed()

func rollHash(name string) uint32 { return uint32(maphash.String(rollSeed, name)) }

func rollOf(entries []Entry) roll {
	hashes := make([]uint32, 0, 2*len(entries))
	for _, e := range entries {
		if e.Live() {
			hashes = append(hashes, rollHash(e.FilePath()), rollHash(PartitionKey(e)))
		}
	}
	slices.Sort(hashes)
	hashes = slices.Compact(hashes)
	r := make(roll, 0, 4*len(hashes))
	for _, h := range hashes {
		r = binary.BigEndian.AppendUint32(r, h)
	}
	return r
}

func (r roll) has(hash uint32) bool {
	at := func(i int) uint32 { return binary.BigEndian.Uint32(r[4*i:]) }
	i := sort.Search(len(r)/4, func(i int) bool { return at(i) >= hash })
	return i < len(r)/4 && at(i) == hash
}

// mayList returns those of the manifests that may list one of some paths or partition keys. It is only for a table
// with a memo. Each manifest is read for that once in a commit, or once in all under a context that recall has marked.
func (t *Table) mayList(ctx context.Context, manifests []iceberg.ManifestFile, names []string) ([]iceberg.ManifestFile, error) {
	hashes := make([]uint32, len(names))
	for i, name := range names {
		hashes[i] = rollHash(name)
	}
	may := map[string]bool{}
	err := readEach(ctx, manifests, t.recallRoll, func(i int, r roll) { may[manifests[i].FilePath()] = slices.ContainsFunc(hashes, r.has) })
	return selectManifests(manifests, func(m iceberg.ManifestFile) bool { return may[m.FilePath()] }), err
}

func (t *Table) recallRoll(ctx context.Context, manifest iceberg.ManifestFile) (roll, error) {
	m := t.memo
	m.mu.Lock()
	r, known := m.rolls[manifest.FilePath()]
	entries, read := m.entries[listingOf(manifest)]
	m.mu.Unlock()
	if known {
		return r, nil
	}
	r, err := recall.File(ctx, "the roll of "+manifest.FilePath(), func() (_ []byte, err error) {
		if !read {
			forgetful := *t // the memo must not come to hold the whole table
			forgetful.memo = nil
			entries, err = forgetful.Entries(icebergavro.Light(recall.Passing(ctx)), manifest)
		}
		return rollOf(entries), err
	})
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.rolls[manifest.FilePath()] = r
	return r, nil
}
