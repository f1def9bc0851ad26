package rows

import (
	"context"
	"io"
	"os"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	// streams is how many files are fetched at once where each needs little memory. It hides a store's latency.
	streams = 32
	// One stream is slower than a network, so a file comes in one for each whole partBytes, up to maxParts.
	partBytes    = 32 << 20
	maxParts     = 4
	streamBuffer = 128 << 10
)

// downloaded stages a remote file whole, without a look at its footer first.
func (s *stager) downloaded(ctx context.Context, f lake.File, wanted []int) (*piece, error) {
	local, err := s.download(ctx, f)
	if err != nil {
		return nil, err
	}
	src, err := openLocal(ctx, local)
	if err != nil {
		return nil, err
	}
	if err := checkCount(src, f); err != nil {
		return nil, err
	}
	return &piece{file: f, rows: f.Count(), local: local, tree: s.intern(src.Tree(s.mapping))}, s.checkInt96(src, wanted)
}

func (s *stager) download(ctx context.Context, f lake.File) (string, error) {
	store, path := s.table.Store, f.FilePath()
	first, err := store.Open(bulk.Streaming(ctx, f.FileSizeBytes()), path)
	if err != nil {
		return "", err
	}
	defer first.Close()
	size := first.Size()
	parts := min(max(size/partBytes, 1), maxParts)
	return s.saveFile(size, func(out *os.File) error {
		return inParallel(ctx, int(parts), maxParts, func(ctx context.Context, i int) error {
			from, to := size*int64(i)/parts, size*int64(i+1)/parts
			if i == 0 {
				return copyRange(out, first, from, to)
			}
			in, err := store.Open(ctx, path)
			if err != nil {
				return err
			}
			defer in.Close()
			return copyRange(out, in, from, to)
		})
	})
}

func copyRange(out io.WriterAt, in storage.File, from, to int64) error {
	if _, err := in.Seek(from, io.SeekStart); err != nil {
		return err
	}
	n, err := io.CopyBuffer(io.NewOffsetWriter(out, from), io.LimitReader(in, to-from), make([]byte, streamBuffer))
	if err == nil && n < to-from {
		return io.ErrUnexpectedEOF
	}
	return err
}
