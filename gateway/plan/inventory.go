package plan

import (
	"iter"
	"runtime"
	"sync"
	"weak"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

// inventory is the data files of one snapshot, in the form that makes planning quick. Queries share it.
type inventory struct {
	all    []*file
	byPath map[string]*file
	total  Amount
	survey *predicate.Survey
	lineup *index.Lineup
}

// file is a data file of an inventory.
type file struct {
	lake.File
	at   int // its place in the inventory
	size int64
	// columnSizes is ColumnSizes, decoded once.
	columnSizes func() map[int]int64
}

// inventories keeps an inventory for as long as the listing that it was made from is cached.
type inventories struct{ byListing sync.Map }

func (c *inventories) of(t *lake.Table, files *lake.Files) *inventory {
	key := weak.Make(files)
	if known, ok := c.byListing.Load(key); ok {
		return known.(*inventory)
	}
	v, raced := c.byListing.LoadOrStore(key, newInventory(t, files.Data))
	if !raced {
		runtime.AddCleanup(files, func(key weak.Pointer[lake.Files]) { c.byListing.Delete(key) }, key)
	}
	return v.(*inventory)
}

func newInventory(t *lake.Table, data []lake.File) *inventory {
	v := &inventory{all: make([]*file, len(data)), byPath: make(map[string]*file, len(data))}
	files, entries := make([]file, len(data)), make([]iceberg.DataFile, len(data))
	for i, f := range data {
		files[i], entries[i] = file{f, i, f.FileSizeBytes(), sync.OnceValue(f.ColumnSizes)}, f.DataFile
		v.all[i], v.byPath[f.FilePath()] = &files[i], &files[i]
	}
	v.total.add(v.all...)
	v.survey, v.lineup = predicate.NewSurvey(entries, t.Specs()), index.NewLineup(data)
	return v
}

// marks returns which of the inventory's files are among some.
func (v *inventory) marks(some []*file) []bool {
	marked := make([]bool, len(v.all))
	for _, f := range some {
		marked[f.at] = true
	}
	return marked
}

// matching splits files by whether their partition values and bounds admit a filter.
func (v *inventory) matching(files []*file, filter predicate.Filter) (kept, pruned []*file) {
	open := v.marks(files)
	v.survey.Narrow(filter, open)
	return split(files, open)
}

func (v *inventory) without(files, excluded []*file) []*file {
	_, rest := split(files, v.marks(excluded))
	return rest
}

func split(files []*file, marked []bool) (with, without []*file) {
	n := 0
	for _, f := range files {
		if marked[f.at] {
			n++
		}
	}
	with, without = make([]*file, 0, n), make([]*file, 0, len(files)-n)
	for _, f := range files {
		if marked[f.at] {
			with = append(with, f)
		} else {
			without = append(without, f)
		}
	}
	return with, without
}

// find returns the inventory's entries for some of its files.
func (v *inventory) find(files []lake.File) []*file {
	found := make([]*file, len(files))
	for i, f := range files {
		found[i] = v.byPath[f.FilePath()]
	}
	return found
}

// statsIn returns a function that gives a column's statistics in each of the files.
func (v *inventory) statsIn(files []*file) func(iceberg.NestedField) iter.Seq[predicate.Stats] {
	return func(field iceberg.NestedField) iter.Seq[predicate.Stats] {
		stats := v.survey.Stats(field)
		return func(yield func(predicate.Stats) bool) {
			for _, f := range files {
				if !yield(stats[f.at]) {
					return
				}
			}
		}
	}
}
