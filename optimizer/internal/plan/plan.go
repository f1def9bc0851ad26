// Package plan decides which files to rewrite. It does no I/O and reads no clock, so a dry run, autotune and a real
// run all see the same decision.
//
// A plan settles: every rewrite lowers the number of runs in a partition, or removes deletes, or puts files into the
// layout for good. So planning again and again on a table that nobody writes ends with nothing to do.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/internal/units"
)

// File is what the planner knows of a data file.
type File struct {
	Path       string
	Size, Rows int64
	// Run names the rewrite that wrote the file; it is empty for another writer's. A run's files were sorted
	// together, so merging them with each other gains nothing.
	Run string
	// Ordered means that its rows are in the layout's order; Exact, that it also has the layout's sizes and filters.
	Ordered, Exact bool
	// Exempt files are not rewritten for the layout's sake.
	Exempt bool
	// Ranges has the file's bounds on each column that tells whether files overlap.
	Ranges []Range
	// HasDeletes says that delete files apply to it. DeletedRows estimates the rows that they remove.
	HasDeletes  bool
	DeletedRows int64
}

// Range is the span of a column's values, on any scale that keeps their order. Unknown ends are infinite.
type Range struct{ Lo, Hi float64 }

// Partition holds the files of one partition that may be rewritten.
type Partition struct {
	Key, Name   string // as lake.PartitionKey and Table.PartitionPath give them
	Spec        int32
	Files       []File
	DeleteFiles int
	// If the partition gets no more writes, the present load has ended at IdleAt, and all loading at CoolAt.
	IdleAt, CoolAt time.Time
	// BusyUntil is the end of the time in which our commit could fail a user's row-level write.
	BusyUntil time.Time
}

// Order is what the planner needs to know of a layout.
type Order struct {
	Set     bool // false if there is no layout to keep
	Columns int  // its sort keys
	Linear  bool
}

// Rules are the thresholds and limits of one planning.
type Rules struct {
	Target   int64 // the size of a good file
	MaxGroup int64 // the most bytes rewritten in one commit
	MaxBytes int64 // the most bytes in the whole plan; 0 for no limit
	Order    Order

	MinFiles    int     // how many small files or delete files make a merge worthwhile while writes go on
	Drift       float64 // the share of bytes out of order at which re-clustering pays
	DeleteRatio float64 // the share of deleted rows at which a file is rewritten

	Thorough bool // a person asked: do not wait, and take small gains too
	Insist   bool // bring every file to exactly this layout, with no overlap
	Split    bool // cut files that are over twice the target
	All      bool // rewrite every file
	NewOnly  bool // never re-cluster files that are in the layout already
	Separate bool // never put two partitions in one group

	// Reads, if set, says how often a partition is read. It is asked only about partitions with work.
	Reads func(*Partition) float64
}

// Plan is the work to do, best first.
type Plan struct {
	Groups  []Group
	Skipped []Skip
}

// Group is the input of one rewrite and one commit.
type Group struct {
	Partitions []*Partition
	Files      []*File
	Bytes      int64
	Reason     string
	// Score estimates the scan bytes saved for each byte rewritten.
	Score float64

	reads, saved float64
}

// Skip is something left alone, and why.
type Skip struct {
	Key       string    `json:"-"`
	Partition string    `json:"partition"`
	Reason    string    `json:"reason"`
	Until     time.Time `json:"until,omitzero" doc:"When to look again, if the reason passes with time."`
	Blocked   bool      `json:"blocked,omitempty" doc:"The work is due, and something stands in its way."`
}

// Limits that are not worth a setting.
const (
	// MaxSmall is the most small files that a partition is left with while writes go on.
	MaxSmall = 20
	// openCost is the scan bytes that opening one more file is taken to cost.
	openCost = 4 * units.MiB

	maxGroupFiles   = 10_000
	batchBytes      = 256 * units.MiB
	batchPartitions = 32
)

// SmallBelow returns the size under which a file is small.
func SmallBelow(target int64) int64 { return target / 4 * 3 }

// Make plans the rewrites of a table.
func Make(partitions []*Partition, r Rules, now time.Time) Plan {
	if r.MaxBytes > 0 {
		r.MaxGroup = min(r.MaxGroup, r.MaxBytes)
	}
	var p Plan
	for _, part := range partitions {
		p.add(part, r, now)
	}
	slices.SortStableFunc(p.Groups, func(a, b Group) int {
		if r.Thorough && a.reads != b.reads {
			return cmp.Compare(b.reads, a.reads)
		}
		return cmp.Compare(b.Score, a.Score)
	})
	if r.MaxBytes > 0 {
		p.Limit(r.MaxBytes, fmt.Sprintf("past the limit of %s for one run", units.Bytes(r.MaxBytes)), time.Time{})
	}
	if !r.Separate {
		p.Groups = batch(p.Groups, min(r.MaxGroup, batchBytes))
	}
	return p
}

func (p *Plan) add(part *Partition, r Rules, now time.Time) {
	c := choose(part, r, now)
	skip := Skip{Key: part.Key, Partition: part.Name}
	switch {
	case len(c.files) > 0 && !r.Thorough && now.Before(part.BusyUntil):
		skip.Reason, skip.Until, skip.Blocked = "recent or recurring row-level writes, which our commit could fail", part.BusyUntil, true
	case len(c.files) > 0:
		if groups := c.groups(); len(groups) > 0 || r.MaxBytes == 0 || size(c.files) <= r.MaxBytes {
			p.Groups = append(p.Groups, groups...)
			return
		}
		skip.Reason, skip.Blocked = fmt.Sprintf("no two of its files fit in the limit of %s for one run", units.Bytes(r.MaxBytes)), true
	case !c.idle && len(choose(part, r, part.IdleAt).files) > 0:
		skip.Reason, skip.Until = "still being written; waiting for it to cool", part.IdleAt
	case !c.cool && len(choose(part, r, part.CoolAt).files) > 0:
		skip.Reason, skip.Until = "still being written; waiting for it to cool", part.CoolAt
	case r.Thorough && c.loneSmall:
		skip.Reason = "1 small file"
	default:
		return
	}
	p.Skipped = append(p.Skipped, skip)
}

// Limit keeps the best groups that fit in a number of bytes, and skips the others for the given reason.
func (p *Plan) Limit(bytes int64, reason string, until time.Time) {
	var kept []Group
	skipped := map[*Partition]bool{}
	for _, g := range p.Groups {
		if g.Bytes <= bytes {
			kept, bytes = append(kept, g), bytes-g.Bytes
			continue
		}
		for _, part := range g.Partitions {
			if !skipped[part] {
				skipped[part] = true
				p.Skipped = append(p.Skipped, Skip{Key: part.Key, Partition: part.Name, Reason: reason, Until: until, Blocked: true})
			}
		}
	}
	p.Groups = kept
}

// Bytes returns the size of all the files to be rewritten.
func (p *Plan) Bytes() (n int64) {
	for _, g := range p.Groups {
		n += g.Bytes
	}
	return n
}

// batch joins small neighbours in rank, so that a table of many tiny partitions does not get a snapshot for each.
func batch(groups []Group, limit int64) []Group {
	var out []Group
	open := false
	for _, g := range groups {
		tiny := g.Bytes <= limit/8
		if !open || !tiny || !out[len(out)-1].admits(g, limit) {
			out, open = append(out, g), tiny
			continue
		}
		b := &out[len(out)-1]
		b.Partitions, b.Files = append(b.Partitions, g.Partitions...), append(b.Files, g.Files...)
		b.Bytes, b.saved = b.Bytes+g.Bytes, b.saved+g.saved
		b.Score = b.saved / float64(max(b.Bytes, 1))
		if b.Reason != g.Reason {
			b.Reason = "small partitions, for various reasons"
		}
	}
	return out
}

func (b *Group) admits(g Group, limit int64) bool {
	return b.Bytes+g.Bytes <= limit && len(b.Files)+len(g.Files) <= maxGroupFiles && len(b.Partitions) < batchPartitions &&
		b.Partitions[0].Spec == g.Partitions[0].Spec && !slices.Contains(b.Partitions, g.Partitions[0])
}
