package pq

import (
	"os"
	"sync/atomic"
)

// Spool holds new chunks until they are copied into files: in memory at first, and beyond that on scratch disk.
type Spool struct {
	// Passing says that the chunks are only to be read again, and so should be compressed for speed.
	Passing bool

	end  atomic.Int64
	head []byte
	free func()
	tail *os.File
}

// NewSpool keeps up to so many bytes in memory, and the rest in a file in dir, which the caller removes.
func NewSpool(dir string, memory int64) (*Spool, error) {
	tail, err := os.CreateTemp(dir, "spool")
	if err != nil {
		return nil, err
	}
	head, free := arena(int(memory))
	return &Spool{head: head, free: free, tail: tail}, nil
}

// add stores a chunk, and returns where. Chunks may be added side by side.
func (s *Spool) add(chunk []byte) (offset int64, err error) {
	offset = s.end.Add(int64(len(chunk))) - int64(len(chunk))
	return offset, s.writeAt(chunk, offset)
}

func (s *Spool) writeAt(p []byte, offset int64) (err error) {
	if n := copy(s.head[min(offset, int64(len(s.head))):], p); n < len(p) {
		_, err = s.tail.WriteAt(p[n:], offset+int64(n-len(s.head)))
	}
	return err
}

// ReadAt implements io.ReaderAt.
func (s *Spool) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, s.head[min(offset, int64(len(s.head))):])
	if n == len(p) {
		return n, nil
	}
	more, err := s.tail.ReadAt(p[n:], offset+int64(n-len(s.head)))
	return n + more, err
}

// Close frees the memory, after which nothing may read the spool.
func (s *Spool) Close() error {
	s.free()
	s.head = nil
	return s.tail.Close()
}
