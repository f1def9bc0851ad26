package plan

import (
	"cmp"
	"math"
	"slices"
)

// minDepth is the number of runs, on average, that a lookup must read before merging them pays.
const minDepth = 1.5

// run is a set of files that were sorted together.
type run struct {
	files []*File
	size  int64
}

// runsOf groups files by run, smallest run first. The taken files are about to become one run.
func runsOf(files []*File, taken map[*File]bool) []run {
	var runs []run
	index := map[string]int{}
	for _, f := range files {
		name := f.Run
		if taken[f] {
			name = " taken"
		}
		i, ok := index[name]
		if !ok {
			i, runs = len(runs), append(runs, run{})
			if name != "" {
				index[name] = i
			}
		}
		runs[i].files, runs[i].size = append(runs[i].files, f), runs[i].size+f.Size
	}
	slices.SortStableFunc(runs, func(a, b run) int { return cmp.Compare(a.size, b.size) })
	return runs
}

func filesOf(runs []run) (files []*File) {
	for _, r := range runs {
		files = append(files, r.files...)
	}
	return files
}

// tier returns how many of the smallest runs to merge: as many as possible, at least least, such that together they
// are growth times the largest of them. A big run is thus left alone until enough has gathered beside it.
// Runs too large to share a group of limit bytes are left out.
func tier(runs []run, least int, growth float64, limit int64) (n int) {
	var total int64
	for i, r := range runs {
		total += r.size
		if i > 0 && runs[i-1].size+r.size > limit {
			break
		}
		if i+1 >= least && float64(total) >= growth*float64(r.size) {
			n = i + 1
		}
	}
	return n
}

// recluster merges the runs whose ranges overlap. It looks only at files that are, or are about to be, in the layout.
func (c *choice) recluster() {
	files := append(c.rest(func(f *File) bool { return f.Ordered && !f.Exempt }), c.files...)
	if len(files) < 2 {
		return
	}
	// Runs that any one column tells apart are as good as merged.
	var stacks [][]*File
	var column int
	for i := range files[0].Ranges {
		if s := stacksOf(files, i, c.Order.Columns > 1); len(s) > len(stacks) {
			stacks, column = s, i
		}
	}
	var chosen []*File
	for _, stack := range stacks {
		runs := runsOf(stack, c.taken)
		runs = runs[:c.runsToMerge(runs)]
		if d := depth(runs, column); len(runs) > 1 && (c.Insist || d >= minDepth) {
			chosen = append(chosen, filesOf(runs)...)
			c.saved += float64(size(filesOf(runs))) * (1 - 1/max(d, 1))
		}
	}
	c.take(chosen, count(len(chosen), "file")+" with overlapping ranges")
}

func (c *choice) runsToMerge(runs []run) int {
	var total int64
	fit := 0 // a merge that had to be cut into groups would leave its runs overlapping
	for fit < len(runs) && total+runs[fit].size <= c.MaxGroup {
		total, fit = total+runs[fit].size, fit+1
	}
	switch runs = runs[:fit]; {
	case c.Insist:
		return fit
	case c.cool:
		return tier(runs, 2, 1/(1-c.Drift), c.MaxGroup)
	}
	// While writes go on, small files are left to their own tiers.
	if n := tier(runs, c.MinFiles, min(hotGrowth, 0.75*float64(c.MinFiles)), c.MaxGroup); n > 0 && runs[n-1].size >= SmallBelow(c.Target) {
		return n
	}
	return 0
}

// stacksOf splits files into the smallest sets such that no file overlaps one of another set on a column.
// Files that only touch do not overlap, unless both hold just that value and a further key could order them.
func stacksOf(files []*File, column int, moreKeys bool) (stacks [][]*File) {
	files = slices.Clone(files)
	slices.SortStableFunc(files, func(a, b *File) int {
		return cmp.Or(cmp.Compare(a.Ranges[column].Lo, b.Ranges[column].Lo), cmp.Compare(a.Ranges[column].Hi, b.Ranges[column].Hi))
	})
	start, top := 0, files[0].Ranges[column].Hi
	for i := 1; i < len(files); i++ {
		r := files[i].Ranges[column]
		if r.Lo >= top && (!moreKeys || r != files[i-1].Ranges[column]) {
			stacks, start = append(stacks, files[start:i]), i
		}
		top = max(top, r.Hi)
	}
	return append(stacks, files[start:])
}

// depth returns how many of the runs hold a value of the column, on average over their whole range.
func depth(runs []run, column int) float64 {
	spans := make([]Range, len(runs))
	for i, r := range runs {
		spans[i] = r.files[0].Ranges[column]
		for _, f := range r.files[1:] {
			spans[i] = spans[i].union(f.Ranges[column])
		}
	}
	return depthOf(spans)
}

func depthOf(spans []Range) float64 {
	var widths float64
	whole := Range{math.Inf(1), math.Inf(-1)}
	for _, span := range spans {
		widths, whole = widths+span.Hi-span.Lo, whole.union(span)
	}
	if d := widths / (whole.Hi - whole.Lo); !math.IsNaN(d) && !math.IsInf(d, 0) {
		return d
	}
	return float64(len(spans))
}

func (r Range) union(o Range) Range { return Range{min(r.Lo, o.Lo), max(r.Hi, o.Hi)} }

// OverlapOf returns how many of a partition's runs hold a value of the layout's first column, on average.
// It is given each file's Run, and its range on that column.
func OverlapOf(runs []string, ranges []Range) float64 {
	var spans []Range
	places := map[string]int{}
	for i, run := range runs {
		if at, known := places[run]; known {
			spans[at] = spans[at].union(ranges[i])
			continue
		}
		if run != "" {
			places[run] = len(spans)
		}
		spans = append(spans, ranges[i])
	}
	return max(1, depthOf(spans))
}
