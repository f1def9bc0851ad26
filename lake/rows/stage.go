package rows

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/disk"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/outage"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	// DefaultMaxScratch bounds what one Read copies to local disk.
	DefaultMaxScratch = 64 << 30
	// transfers is how many files are in flight at once.
	transfers = 8
	// smallFile is the size up to which one request for everything beats several for parts.
	smallFile = 2 << 20
)

// piece is a run of a file's rows, in a local Parquet file that DuckDB can open.
type piece struct {
	file     lake.File
	local    string
	tree     *pq.Node // shared by the pieces of one physical schema
	firstRow int64    // the position in file of local's first row
	rows     int64

	slot   int   // its index among the relation's pieces
	mask   mask  // its rows that are deleted by position
	number int64 // how many rows the pieces before it have

	drop float64 // the share of its rows that a sample leaves out
	salt int64   // decides which
}

// stager makes pieces.
type stager struct {
	table   *lake.Table
	mapping iceberg.NameMapping
	convert Converter
	dir     string
	limit   int64
	used    atomic.Int64
	trees   sync.Map // by signature
}

func newStager(sess *duck.Session, t *lake.Table, limit int64) (*stager, error) {
	mapping := t.Metadata.NameMapping()
	dir, err := sess.Scratch()
	return &stager{table: t, mapping: mapping, dir: dir, limit: cmp.Or(limit, DefaultMaxScratch)}, err
}

func (s *stager) close() error { return os.RemoveAll(s.dir) }

// inParallel calls do for 0 to n-1, a few at a time, until one fails.
func inParallel(ctx context.Context, n, limit int, do func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(limit)
	for i := range n {
		g.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return do(ctx, i)
		})
	}
	return g.Wait()
}

// withSource opens a table's Parquet file for the length of a call, and holds it to what its manifest says.
func withSource(ctx context.Context, t *lake.Table, f iceberg.DataFile, use func(*pq.Source) error) error {
	return withParquet(ctx, t, f.FilePath(), func(src *pq.Source) error {
		if err := checkCount(src, f); err != nil {
			return err
		}
		return use(src)
	})
}

func checkCount(src *pq.Source, f iceberg.DataFile) error {
	if src.TotalRows() != f.Count() {
		return fmt.Errorf("it holds %d rows, but its manifest says %d", src.TotalRows(), f.Count())
	}
	return nil
}

// inFile names the file in which something failed, if anything did.
func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, pq.ErrEncrypted) {
		err = unsupported("encryption")
	}
	return fmt.Errorf("%s: %w", path, err)
}

func withParquet(ctx context.Context, t *lake.Table, path string, use func(*pq.Source) error) (err error) {
	defer func() { err = inFile(path, err) }()
	in, err := t.Store.Open(ctx, path)
	if err != nil {
		return err
	}
	defer in.Close()
	var r io.ReaderAt = in
	if _, local := storage.LocalPath(path); !local && in.Size() <= smallFile {
		if r, err = pq.Preload(in, in.Size()); err != nil {
			return err
		}
	}
	src, err := pq.Open(r, in.Size())
	if err != nil {
		return err
	}
	return use(src)
}

// whole returns one piece for each file, with at least the wanted top-level columns. all says that those are all the table's.
func (s *stager) whole(ctx context.Context, files []lake.File, wanted []int, all bool) ([]*piece, error) {
	pieces, atOnce := make([]*piece, len(files)), transfers
	if all && s.convert == nil && slices.ContainsFunc(files, isRemote) {
		atOnce = streams
	}
	return pieces, inParallel(ctx, len(files), atOnce, func(ctx context.Context, i int) error {
		return outage.Outlast(ctx, func() (err error) {
			pieces[i], err = s.stage(ctx, files[i], wanted, all)
			return err
		})
	})
}

func isRemote(f lake.File) bool {
	_, local := storage.LocalPath(f.FilePath())
	return !local
}

func (s *stager) stage(ctx context.Context, f lake.File, wanted []int, all bool) (p *piece, err error) {
	if s.convert != nil && f.FileFormat() != iceberg.ParquetFile {
		return s.converted(ctx, f)
	}
	if all && isRemote(f) {
		p, err = s.downloaded(ctx, f, wanted)
		return p, inFile(f.FilePath(), err)
	}
	err = withSource(ctx, s.table, f, func(src *pq.Source) (err error) {
		if err := s.checkInt96(src, wanted); err != nil {
			return err
		}
		p, err = s.wholeFile(f, src, wanted)
		return err
	})
	return p, err
}

// checkInt96 refuses times that DuckDB would change without a word, in its checksum as in what it writes.
func (s *stager) checkInt96(src *pq.Source, wanted []int) error {
	for _, column := range src.Tree(s.mapping).Children {
		if !slices.Contains(wanted, column.ID) {
			continue
		}
		found, err := src.HasExtremeInt96(column)
		if err != nil {
			return err
		}
		if found {
			return unsupported("INT96 timestamps before 4713 BC or past the year 287,000, which engines read differently (column %q)",
				column.Name)
		}
	}
	return nil
}

func (s *stager) wholeFile(f lake.File, src *pq.Source, wanted []int) (*piece, error) {
	p := &piece{file: f, rows: f.Count()}
	if path, local := storage.LocalPath(f.FilePath()); local {
		p.local, p.tree = path, s.intern(src.Tree(s.mapping))
		return p, nil
	}
	shape, tree, err := s.subset(src, wanted)
	if err != nil {
		return nil, err
	}
	var size int64
	for g := range src.Groups() {
		size += src.Bytes(g, shape)
	}
	if size > src.Size()/2 {
		p.tree = s.intern(src.Tree(s.mapping))
		p.local, err = s.save(src.Size(), src.CopyTo)
		return p, err
	}
	p.tree = tree
	p.local, err = s.save(size, func(out io.Writer) error { return pq.CopyGroups(out, shape, src, 0, src.Groups()) })
	return p, err
}

// subset narrows a file to the wanted columns. It keeps one other if need be, to carry the number of rows.
func (s *stager) subset(src *pq.Source, wanted []int) (*pq.Shape, *pq.Node, error) {
	tree := src.Tree(s.mapping)
	if err := checkStruct(tree); err != nil {
		return nil, nil, err
	}
	var keep []int
	for i, column := range tree.Children {
		if slices.Contains(wanted, column.ID) {
			keep = append(keep, i)
		}
	}
	if keep == nil {
		keep = []int{slices.IndexFunc(tree.Children, func(n *pq.Node) bool { return n.ID != pq.NoID })}
	}
	narrow := &pq.Node{Name: tree.Name, Kind: pq.Struct}
	for _, i := range keep {
		narrow.Children = append(narrow.Children, tree.Children[i])
	}
	shape, err := pq.Subset(src, keep)
	return shape, s.intern(narrow), err
}

func (s *stager) intern(tree *pq.Node) *pq.Node {
	shared, _ := s.trees.LoadOrStore(tree.Signature(), tree)
	return shared.(*pq.Node)
}

// save writes a scratch file of about the given size.
func (s *stager) save(size int64, write func(io.Writer) error) (string, error) {
	return s.saveFile(size, func(out *os.File) error {
		buffered := bufio.NewWriter(out)
		return errors.Join(write(buffered), buffered.Flush())
	})
}

func (s *stager) saveFile(size int64, write func(*os.File) error) (string, error) {
	if s.used.Add(size) > s.limit {
		return "", fmt.Errorf("the files need more than %d bytes of scratch disk; read fewer at once", s.limit)
	}
	if err := disk.Need(s.dir, size); err != nil {
		return "", err
	}
	out, err := os.CreateTemp(s.dir, "*.parquet")
	if err != nil {
		return "", err
	}
	if err := errors.Join(write(out), out.Close()); err != nil {
		s.used.Add(-size) // it may be fetched again
		return "", errors.Join(err, os.Remove(out.Name()))
	}
	return out.Name(), nil
}
