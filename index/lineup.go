package index

import (
	"sync"
	"sync/atomic"
	"unique"

	"github.com/sastrugi/sastrugi/lake"
)

// Lineup is a list of data files that is probed again and again. It remembers where each file's indexes are in the
// cache, since finding them there takes longer than testing them. It is safe for concurrent use, with one Prober.
type Lineup struct {
	files []lake.File

	mu    sync.Mutex
	slots map[unique.Handle[string]][]atomic.Pointer[entry] // by shelf, then by file
}

// NewLineup returns a Lineup of files, which must not change.
func NewLineup(files []lake.File) *Lineup {
	return &Lineup{files: files, slots: map[unique.Handle[string]][]atomic.Pointer[entry]{}}
}

func (l *Lineup) slotsOf(s *shelf) []atomic.Pointer[entry] {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.slots[s.handle] == nil {
		l.slots[s.handle] = make([]atomic.Pointer[entry], len(l.files))
	}
	return l.slots[s.handle]
}
