package plan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/regroup"
)

const (
	// Trino reads a file below wholeFile at one go. Of a larger one it reads the footer, and the columns that it needs.
	wholeFile = 3 << 20
	footer    = 48 << 10
	// smallRollup is how much of a rollup's size is not held against it: about the cost of opening one more file.
	smallRollup = footer
)

// estimate is what an aggregation would read of its fact table without a rollup.
type estimate struct {
	star *regroup.Star
	// files are those that are left by filter, which is what Trino skips by. indexed are those that indexes leave of them.
	filter         predicate.Filter
	files, indexed []*file
	fields         []int
	// seeks says that the filter picks single values of the column that the files are sorted by.
	seeks bool
}

func (j *job) estimate(ctx context.Context, m *mention, star *regroup.Star) (*estimate, error) {
	if err := j.list(ctx, m.source); err != nil {
		return nil, err
	}
	wanted := star.Scans[0].FullFilter
	e := &estimate{star: star, filter: trinoSees(predicate.Bind(wanted, m.Metadata.CurrentSchema()))}
	e.files, _ = m.files.matching(m.files.all, e.filter)
	e.indexed = e.files
	if m.fixed == "" && m.hasIndexFor(wanted) {
		e.indexed = m.files.without(e.files, j.probe(ctx, m, e.files, wanted).files)
	}
	for _, c := range star.Columns() {
		e.fields = append(e.fields, leafIDs(c.Field)...)
	}
	e.fields = slices.Compact(slices.Sorted(slices.Values(e.fields)))
	for _, first := range m.Metadata.SortOrder().Fields() {
		e.seeks = slices.ContainsFunc(e.filter.Args, func(f predicate.Filter) bool {
			return f.Op == predicate.Eq && f.Field.ID == first.SourceID()
		})
		break
	}
	return e, nil
}

func leafIDs(f iceberg.NestedField) (ids []int) {
	nested, ok := f.Type.(iceberg.NestedType)
	if !ok {
		return []int{f.ID}
	}
	for _, child := range nested.Fields() {
		ids = append(ids, leafIDs(child)...)
	}
	return ids
}

// bytes returns what the aggregation reads of some files.
func (e *estimate) bytes(files []*file) (total int64) {
	for _, f := range files {
		total += e.bytesOf(f)
	}
	return total
}

func (e *estimate) bytesOf(f *file) int64 {
	if f.size < wholeFile {
		return f.size
	}
	sizes := f.columnSizes()
	if len(sizes) == 0 {
		return f.size
	}
	var columns int64
	for _, id := range e.fields {
		columns += sizes[id]
	}
	if groups := int64(len(f.SplitOffsets())); e.seeks && groups > 1 {
		columns /= groups
	}
	return footer + columns
}

// exceeds reports whether the table, with its indexes, reads more than so many bytes.
func (e *estimate) exceeds(bytes int64) bool {
	for _, f := range e.indexed {
		if bytes -= e.bytesOf(f); bytes < 0 {
			return true
		}
	}
	return false
}
