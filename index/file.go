package index

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"unique"

	"github.com/apache/iceberg-go/puffin"
	"github.com/cespare/xxhash/v2"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	checksumKey = "xxh64"
	maxFooter   = 1 << 20
)

// errDamaged marks an index file that was read and found wrong, as against one that could not be reached.
var errDamaged = errors.New("damaged index file")

// Home is where index files are kept: a folder outside every table's location.
type Home struct {
	Store storage.Store
	Root  string
}

// folder returns the folder of one table. A replica may share its source's UUID, but not its location.
func (h Home) folder(t *lake.Table) string {
	location := xxhash.Sum64String(t.Metadata.Location())
	return storage.Join(h.Root, t.Metadata.TableUUID().String(), fmt.Sprintf("%016x", location))
}

// shelf is the part of a Home that holds one index of one table.
type shelf struct {
	Index
	store  storage.Store
	folder string
	// reading is all that decides, besides the data file itself, which keys the column gives.
	reading string
	handle  unique.Handle[string] // of folder and reading
}

func (h Home) shelves(t *lake.Table) []*shelf { return h.shelvesOf(t, Defined(t)) }

func (h Home) shelvesOf(t *lake.Table, indexes []Index) []*shelf {
	var shelves []*shelf
	mapping := xxhash.Sum64String(t.Metadata.Properties()[nameMappingKey])
	for _, x := range indexes {
		s := &shelf{
			Index:   x,
			store:   h.Store,
			folder:  fmt.Sprintf("%s/%s-%d", h.folder(t), x.Kind, x.FieldID),
			reading: fmt.Sprintf("%s\n%d\n%s\n%016x", blobType(x.Kind), x.FieldID, keyType(x.typ), mapping) + x.Expression,
		}
		s.handle = unique.Make(s.folder + "\n" + s.reading)
		shelves = append(shelves, s)
	}
	return shelves
}

func blobType(k Kind) puffin.BlobType { return puffin.BlobType("sastrugi-" + k + "-v1") }

// indexFile is the index of one data file, which may or may not have been built. Its identity is a hash of
// all that it depends on, and is its name: so a stale index is never found, and looks like a missing one.
type indexFile struct {
	*shelf
	data     lake.File
	identity string
}

func (s *shelf) fileFor(data lake.File) indexFile {
	b := append(make([]byte, 0, 512), s.reading...)
	b = strconv.AppendInt(append(b, '\n'), data.FileSizeBytes(), 10)
	b = strconv.AppendInt(append(b, '\n'), data.Count(), 10)
	sum := sha256.Sum256(append(append(b, '\n'), data.FilePath()...))
	return indexFile{shelf: s, data: data, identity: hex.EncodeToString(sum[:16])}
}

func (f indexFile) path() string { return f.folder + "/" + f.identity + ".puffin" }

// checksum ties a blob to its file and to its place there, so that no change to the footer can go unnoticed.
func (f indexFile) checksum(number, count int, blob []byte) string {
	h := xxhash.New()
	fmt.Fprintf(h, "%s %d %d\n", f.identity, number, count)
	_, _ = h.Write(blob)
	return fmt.Sprintf("%016x", h.Sum64())
}

// write stores the blobs, and returns the size of the file.
func (f indexFile) write(ctx context.Context, blobs [][]byte) (int64, error) {
	properties := map[string]string{"referenced-data-file": f.data.FilePath(), "key-type": keyType(f.typ)}
	described := make([]blob, len(blobs))
	for i, data := range blobs {
		described[i] = blob{data: data, meta: puffin.BlobMetadataInput{
			Type: blobType(f.Kind), Fields: []int32{int32(f.FieldID)}, SnapshotID: -1, SequenceNumber: -1,
			Properties: map[string]string{checksumKey: f.checksum(i, len(blobs), data)},
		}}
	}
	file, _, err := encodePuffin(properties, described)
	if err != nil {
		return 0, err
	}
	return int64(len(file)), storage.WriteFile(ctx, f.store, f.path(), file)
}

// openFile is an indexFile being read.
type openFile struct {
	indexFile
	storage.File
	blobs []puffin.BlobMetadata
}

func (f indexFile) open(ctx context.Context) (*openFile, error) {
	file, err := f.store.Open(ctx, f.path())
	if err != nil {
		return nil, err
	}
	return &openFile{indexFile: f, File: file}, nil
}

func (f *openFile) readFooter() error {
	watched := &watchedFile{File: f.File}
	r, err := puffin.NewReader(watched, puffin.WithMaxFooterSize(maxFooter))
	if watched.err != nil {
		return watched.err
	} else if err != nil {
		return f.damaged(err)
	}
	if f.blobs = r.Blobs(); len(f.blobs) == 0 || f.Kind == Bitmap && len(f.blobs) != 2 {
		return f.damaged(errors.New("wrong number of blobs"))
	}
	return nil
}

func (f *openFile) readBlob(number int) ([]byte, error) {
	meta := f.blobs[number]
	if meta.Offset < 0 || meta.Length < 0 || meta.Length > f.Size()-meta.Offset {
		return nil, f.damaged(errors.New("a blob lies outside the file"))
	}
	data := make([]byte, meta.Length)
	if _, err := f.ReadAt(data, meta.Offset); err != nil {
		return nil, err
	}
	if meta.Properties[checksumKey] != f.checksum(number, len(f.blobs), data) {
		return nil, f.damaged(errors.New("wrong checksum"))
	}
	return data, nil
}

func (f indexFile) damaged(cause error) error {
	return fmt.Errorf("%w %s: %w", errDamaged, f.path(), cause)
}

// verify reads the whole file.
func (f indexFile) verify(ctx context.Context) error {
	open, err := f.open(ctx)
	if err != nil {
		return err
	}
	defer open.Close()
	err = open.readFooter()
	for i := 0; err == nil && i < len(open.blobs); i++ {
		_, err = open.readBlob(i)
	}
	return err
}
