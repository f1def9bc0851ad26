package predicate

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
)

// Survey puts many filters to the same data files. It gives the answers of MayMatchFile, but decodes each column's
// metrics and partition values only once. It is safe for concurrent use.
type Survey struct {
	files []iceberg.DataFile
	specs map[int32]*iceberg.PartitionSpec

	mu      sync.Mutex
	columns map[columnKey]func() *surveyed
}

// columnKey has the type too, since a column may be widened.
type columnKey struct {
	id  int
	typ string
}

// surveyed is what is known of one column.
type surveyed struct {
	stats      []Stats // by file
	partition  []int   // by file, its place in partitions
	partitions [][]partitionValue
}

// NewSurvey returns a Survey of files that were written under specs. It reads nothing yet.
func NewSurvey(files []iceberg.DataFile, specs map[int32]*iceberg.PartitionSpec) *Survey {
	return &Survey{files: files, specs: specs, columns: map[columnKey]func() *surveyed{}}
}

// Stats returns FileStats for each file. The result is shared, and must not be changed.
func (s *Survey) Stats(field iceberg.NestedField) []Stats { return s.column(field).stats }

func (s *Survey) column(field iceberg.NestedField) *surveyed {
	key := columnKey{field.ID, field.Type.String()}
	s.mu.Lock()
	read := s.columns[key]
	if read == nil {
		read = sync.OnceValue(func() *surveyed { return s.read(field) })
		s.columns[key] = read
	}
	s.mu.Unlock()
	return read()
}

func (s *Survey) read(field iceberg.NestedField) *surveyed {
	c := &surveyed{stats: make([]Stats, len(s.files)), partition: make([]int, len(s.files))}
	places := map[string]int{}
	for i, file := range s.files {
		values := partitionOf(field, s.specs[file.SpecID()], file)
		key := ""
		for _, p := range values {
			key += fmt.Sprintf("%s %#v\n", p.transform, p.value)
		}
		if _, known := places[key]; !known {
			places[key], c.partitions = len(c.partitions), append(c.partitions, values)
		}
		c.stats[i], c.partition[i] = FileStats(field, file), places[key]
	}
	// Copies that are made in one go lie close together in memory, which matters more than the comparisons do.
	for i := range c.stats {
		for _, bound := range []*Value{&c.stats[i].Min, &c.stats[i].Max} {
			if text, ok := (*bound).(string); ok {
				*bound = strings.Clone(text)
			}
		}
	}
	return c
}

// Narrow clears open[i] for each file i that cannot hold a row that satisfies f.
func (s *Survey) Narrow(f Filter, open []bool) {
	switch f.Op {
	case Any, "":
	case None:
		clear(open)
	case And:
		for _, arg := range f.Args {
			s.Narrow(arg, open)
		}
	case Or:
		undecided, matched := slices.Clone(open), make([]bool, len(open))
		clear(open)
		for _, arg := range f.Args {
			copy(matched, undecided)
			s.Narrow(arg, matched)
			for i, matches := range matched {
				if matches {
					open[i], undecided[i] = true, false
				}
			}
		}
	default:
		c := s.column(f.Field)
		admitted := make([]bool, len(c.partitions))
		for i, values := range c.partitions {
			admitted[i] = f.admitsPartition(values)
		}
		for i := range open {
			open[i] = open[i] && admitted[c.partition[i]] && f.admitsFile(c.stats[i])
		}
	}
}
