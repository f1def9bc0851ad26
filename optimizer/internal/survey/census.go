package survey

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/tables/listing"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
)

// Census sums up a whole snapshot. It holds the delete files, but of the data files only those being counted.
type Census struct {
	// View has the table's totals and its delete files.
	View       *View
	Partitions []*Tally // by name
	Dangling   int      // delete files that apply to nothing
}

// Tally sums up the data files of one partition.
type Tally struct {
	Key, Name                  string
	Files, SmallFiles, Deletes int
	Bytes, Rows, OrderedBytes  int64
	// Overlap is as plan.OverlapOf gives it, if the goal has an order.
	Overlap float64

	deletes map[int32]bool // by their place among the table's
	// With an order, these hold each file's run and its bounds on the first key.
	runs   []string
	bounds []predicate.Stats
}

// Census counts a table's current snapshot. It also hands the data files of each manifest to visit, one call at a time.
func (r *Reader) Census(ctx context.Context, t *lake.Table, g Goal, visit func(manifest int, data []lake.File)) (*Census, error) {
	read := func(content iceberg.ManifestContent, visit func(int, *lake.Files)) (*listing.Listing[digest], error) {
		wanted := func(m iceberg.ManifestFile, _ *digest) bool { return m.ManifestContent() == content }
		return r.digests().Read(ctx, t, t.Head(""), wanted, func(i int, entries []lake.Entry) { visit(i, listing.Live(entries)) })
	}
	parts := map[int]*lake.Files{}
	first, err := read(iceberg.ManifestContentDeletes, func(i int, files *lake.Files) { parts[i] = files })
	if err != nil {
		return nil, err
	}
	view := &View{Files: joinInOrder(parts), SpareManifests: SpareManifests(t, first.Manifests)}
	c, err := newCounter(ctx, t, g, view.Files)
	if err != nil {
		return nil, err
	}
	second, err := read(iceberg.ManifestContentData, func(i int, files *lake.Files) {
		for _, f := range files.Data {
			c.add(f)
		}
		visit(i, files.Data)
	})
	if err != nil {
		return nil, err
	}
	for i, d := range second.Digests { // the cache may have forgotten the first reading
		view.digests = append(view.digests, cmp.Or(d, first.Digests[i]))
	}
	return c.census(view), nil
}

type counter struct {
	table      *lake.Table
	goal       Goal
	judge      func(lake.File) (ordered, exact bool)
	key        *iceberg.NestedField // the layout's first, if any
	deletes    *Deletes
	places     map[string]int32 // of the delete files, by lake.Key
	used       []bool           // by place
	partitions map[string]*Tally
}

func newCounter(ctx context.Context, t *lake.Table, g Goal, files *lake.Files) (c *counter, err error) {
	c = &counter{table: t, goal: g, judge: g.Judge(t), places: map[string]int32{}, used: make([]bool, len(files.Deletes)),
		partitions: map[string]*Tally{}}
	for i, d := range files.Deletes {
		c.places[lake.Key(d)] = int32(i)
	}
	if len(g.Layout.Columns) > 0 {
		field, _ := t.Metadata.CurrentSchema().FindFieldByID(g.Layout.Columns[0].ID) // the layout is bound
		c.key = &field
	}
	c.deletes, err = ReadDeletes(ctx, t, files)
	return c, err
}

func (c *counter) add(f lake.File) {
	key, size := lake.PartitionKey(f), f.FileSizeBytes()
	p := c.partitions[key]
	if p == nil {
		p = &Tally{Key: key, Name: c.table.PartitionPath(f), deletes: map[int32]bool{}}
		c.partitions[key] = p
	}
	p.Files, p.Bytes, p.Rows = p.Files+1, p.Bytes+size, p.Rows+f.Count()
	if size < plan.SmallBelow(c.goal.Layout.FileSize) {
		p.SmallFiles++
	}
	if ordered, _ := c.judge(f); ordered && c.goal.keep {
		p.OrderedBytes += size
	}
	for _, d := range c.deletes.For(f) {
		place := c.places[lake.Key(d)]
		p.deletes[place], c.used[place] = true, true
	}
	if c.key != nil {
		p.runs = append(p.runs, strings.Clone(StampOf(f.FilePath()).Run))
		p.bounds = append(p.bounds, predicate.FileStats(*c.key, f))
	}
}

func (c *counter) census(view *View) *Census {
	census := &Census{View: view, Partitions: slices.SortedFunc(maps.Values(c.partitions), func(a, b *Tally) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Key, b.Key))
	})}
	for _, p := range census.Partitions {
		if c.key != nil {
			p.Overlap = plan.OverlapOf(p.runs, ranges(p.bounds))
		}
		p.Deletes, p.deletes, p.runs, p.bounds = len(p.deletes), nil, nil, nil
	}
	for _, d := range view.Files.Deletes {
		if !c.used[c.places[lake.Key(d)]] {
			census.Dangling++
		}
	}
	return census
}
