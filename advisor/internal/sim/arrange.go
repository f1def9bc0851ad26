package sim

import (
	"fmt"
	"math"
	"slices"

	"github.com/sastrugi/sastrugi/internal/layout"
)

// minBlockRows is the fewest sampled rows whose bounds are trusted. Where a row group has fewer,
// several are simulated as one, which understates what the layout would save.
const minBlockRows = 48

// arrangement is a table's files under some layout, real or simulated.
type arrangement struct {
	parts     [][]file
	encodings []Encoding // of each column
	order     []int      // of those in a row group
	groupRows float64    // in a typical row group
	pairs     []pairs    // for each axis
	written   bool       // its files exist

	classes []float64      // the rows in row groups of about the same size
	plans   map[int][]plan // for each projection so far, and each class
}

// classesPerDoubling is how finely the sizes of row groups are told apart.
const classesPerDoubling = 16

// classify sorts arr's row groups into classes.
func (arr *arrangement) classify() {
	index := map[float64]int{}
	arr.classes, arr.plans = nil, map[int][]plan{}
	for _, files := range arr.parts {
		for _, f := range files {
			for i := range f.blocks {
				b := &f.blocks[i]
				rows := max(b.rows/b.groups, 1)
				step := math.Round(math.Log2(rows) * classesPerDoubling)
				if _, seen := index[step]; !seen {
					index[step], arr.classes = len(arr.classes), append(arr.classes, rows)
				}
				b.class = index[step]
			}
		}
	}
}

// inOrder returns the same files with their columns in another order.
func (arr *arrangement) inOrder(order []int) *arrangement {
	other := *arr
	other.order, other.plans = order, map[int][]plan{}
	return &other
}

type file struct {
	bytes  float64
	footer float64
	copies float64 // how many files it stands for
	zones  []zone  // for each axis
	blocks []block

	unlisted bool // as in File
}

// block is a row group, or several alike.
type block struct {
	rows, bytes float64
	groups      float64
	partition   *extent
	zones       []zone
	presence    []presence // for each axis
	class       int        // in arrangement.classes
}

func (s *Study) presentArrangement() *arrangement {
	arr := &arrangement{order: s.storedOrder(s.table.Stored), written: true}
	for _, c := range s.table.Columns {
		arr.encodings = append(arr.encodings, c.Now)
	}
	zones := func(bounds []Bounds) []zone {
		z := make([]zone, len(bounds))
		for i, b := range bounds {
			z[i] = s.axes[i].zoneOf(b)
		}
		return z
	}
	var rows, squares float64
	for i, p := range s.table.Partitions {
		var files []file
		var sampled [][]int32 // the sample does not say which row group a row came from
		for _, f := range p.Files {
			out := file{bytes: f.Bytes, footer: f.Footer, copies: f.Copies, zones: zones(f.Bounds), unlisted: f.Unlisted}
			values := s.presenceOfFile(f, out.zones)
			for _, g := range f.Groups {
				out.blocks = append(out.blocks, block{rows: g.Rows, bytes: g.Bytes, groups: 1, zones: zones(g.Bounds), presence: values})
				rows, squares = rows+g.Rows, squares+g.Rows*g.Rows
			}
			files, sampled = append(files, out), append(sampled, f.Sample)
		}
		if !s.table.Heads {
			s.countPairs(arr, s.table.Sample, sampled)
		}
		notePartition(files, s.parts[i].rows)
		arr.parts = append(arr.parts, files)
	}
	arr.groupRows = squares / max(rows, 1)
	arr.classify()
	return arr
}

// The rewrite makes row groups in steps of so many rows, and lets a leaf of so many row groups be one.
const (
	vectorRows = 2048
	cutSlack   = 1.5
)

// groupRows is how many rows the rewrite puts in a row group of the given size.
func (s *Study) groupRows(bytes float64) float64 {
	return max(1, math.Round(bytes/s.table.RowBytes/vectorRows)) * vectorRows
}

// shuffledWidth is the stored size of a row in a random order.
func (s *Study) shuffledWidth() (width float64) {
	for _, c := range s.table.Columns {
		width += c.Shuffled.Width
	}
	return max(width, 0.01)
}

// arrange simulates a rewrite into l, whose sizes are set. With perFile, each file is sorted by itself, as a writer does.
func (s *Study) arrange(l layout.Layout, perFile bool) (*arrangement, error) {
	arr, err := s.arrangeAt(l, perFile, s.shuffledWidth(), nil)
	if err != nil || float64(l.FileSize) >= s.reader.SmallFile {
		return arr, err
	}
	// A small file is read once for each of its row groups, so it matters just how many fit.
	return s.arrangeAt(l, perFile, max(arr.width(), 0.01), nil)
}

// width is the stored size of a row.
func (arr *arrangement) width() (sum float64) {
	for _, e := range arr.encodings {
		sum += e.Width
	}
	return sum
}

// arrangeAt fills files as if a row took width bytes. trial may be nil.
func (s *Study) arrangeAt(l layout.Layout, perFile bool, width float64, trial *Trial) (*arrangement, error) {
	arr := &arrangement{order: s.storedOrder(l.ColumnOrder), groupRows: s.groupRows(float64(l.RowGroupSize))}
	if l.Kind == layout.Learned {
		arr.groupRows = s.groupRows(cutSlack * float64(l.RowGroupSize))
	}
	entropy, starts := make([]float64, len(s.axes)), make([]float64, len(s.table.Columns))
	var rows, squares float64
	for _, p := range s.parts {
		keys, err := l.Fit(s.table.Schema, p.sample, p.bytes/float64(l.RowGroupSize))
		if err != nil {
			return nil, err
		}
		for _, name := range l.ColumnNames() {
			if p.sample.Column(name) == nil {
				return nil, fmt.Errorf("column %q was not sampled", name)
			}
		}
		scale := p.rows / float64(max(p.sample.Rows, 1))
		fileRows := float64(l.FileSize) / width / scale
		runs := keys.Arrange(p.sample)
		if perFile {
			runs = deal(runs[0], fileRows)
		}
		files := cut(runs, arr.groupRows/scale, fileRows)
		sampled := slices.Concat(files...)
		blocks := s.measure(p.sample, sampled, scale, arr.groupRows, entropy)
		s.countPairs(arr, p.sample, sampled)
		for i, b := range blocks {
			s.addRareNulls(b, len(sampled[i]), l)
			var leaf *layout.Node
			if rows, squares = rows+b.rows, squares+b.rows*b.rows/b.groups; l.Tree != nil {
				leaf = s.confine(b.zones, l.Tree, p.sample, sampled[i])
			}
			s.addRuns(starts, l, leaf, b)
		}
		var out []file
		for _, f := range files {
			out, blocks = append(out, newFile(blocks[:len(f)])), blocks[len(f):]
		}
		notePartition(out, p.rows)
		arr.parts = append(arr.parts, out)
	}
	arr.groupRows = squares / max(rows, 1)
	s.encode(arr, l, entropy, starts)
	if trial != nil {
		s.encodeAsTried(arr, l, trial)
	}
	arr.fill(l)
	arr.classify()
	return arr, nil
}

// deal spreads sorted rows over files in turn, so that each file is sorted and all overlap.
func deal(rows []int32, fileRows float64) [][]int32 {
	files := make([][]int32, pieces(len(rows), max(fileRows, minBlockRows)))
	for i, row := range rows {
		files[i%len(files)] = append(files[i%len(files)], row)
	}
	return files
}

// pieces is how many equal parts of about the given size n rows are cut into.
func pieces(n int, size float64) int { return max(1, int(math.Round(float64(n)/size))) }

// cut divides runs of sampled rows into files of blocks, as the rewrite does: full row groups and a tail in each run,
// and files that close at the row group nearest their share.
func cut(runs [][]int32, groupRows, fileRows float64) (files [][][]int32) {
	total := 0
	for _, run := range runs {
		total += len(run)
	}
	fileRows = float64(total) / float64(pieces(total, max(fileRows, minBlockRows)))
	done := 0
	for _, run := range runs {
		size := max(groupRows, minBlockRows)
		n := max(1, int(math.Ceil((float64(len(run))-minBlockRows/2)/size)))
		for i := range n {
			rows := run[int(float64(i)*size):]
			if i+1 < n {
				rows = run[int(float64(i)*size):int(float64(i+1)*size)]
			}
			if len(files) == 0 || float64(done+len(rows)/2) > float64(len(files))*fileRows {
				files = append(files, nil)
			}
			files[len(files)-1] = append(files[len(files)-1], rows)
			done += len(rows)
		}
	}
	return files
}

// measure finds the bounds of blocks of sampled rows. It adds to entropy, for each axis,
// the rows times the share of a random order's stored size that they would take.
func (s *Study) measure(sample *layout.Sample, rows [][]int32, scale, groupRows float64, entropy []float64) []block {
	blocks, zones := make([]block, len(rows)), make([]zone, len(rows)*len(s.axes))
	for b := range blocks {
		n := float64(len(rows[b])) * scale
		blocks[b] = block{rows: n, groups: max(1, math.Round(n/groupRows-0.1)),
			zones: zones[b*len(s.axes):][:len(s.axes)], presence: make([]presence, len(s.axes))}
	}
	counts := make([]int32, maxPresenceValues+1)
	tail := min(0.1, 3*float64(len(rows))/float64(max(sample.Rows, 1)))
	for i, a := range s.axes {
		edges := zone{lo: a.at(tail), hi: a.at(1 - a.nulls - tail)}
		seen, reach := make([]observation, len(blocks)), edges
		for b, blk := range blocks {
			seen[b] = a.observe(sample.Columns[i].Codes, rows[b], edges)
			if blk.zones[i] = seen[b].zone; a.tracked() && seen[b].lo < seen[b].hi {
				blk.presence[i] = a.presenceIn(sample.Columns[i].Codes, rows[b], seen[b].zone, counts)
			}
			entropy[i] += blk.rows * a.compression(seen[b], blk.rows/blk.groups)
			reach = seen[b].extend(reach, len(rows[b]))
		}
		for _, blk := range blocks {
			if a.widen(&blk.zones[i], edges, reach); sample.Rows == 0 {
				blk.zones[i] = a.extent
			}
		}
	}
	return blocks
}

// observation is what one block's sampled rows show of a column.
type observation struct {
	zone
	low, high int     // the rows in the column's two tails
	falls     float64 // how often a row is below the one before: a half in a random order, none in a sorted one
}

func (a *axis) observe(codes []uint32, rows []int32, edges zone) observation {
	o, null := observation{zone: zone{lo: math.MaxInt32, hi: -1}}, a.null()
	var last, falls, rises int32
	for _, row := range rows {
		p := a.position[codes[row]]
		if p == null {
			o.null = true
			continue
		}
		o.lo, o.hi = min(o.lo, p), max(o.hi, p)
		o.low += int(uint32(p-edges.lo) >> 31)
		o.high += int(uint32(edges.hi-p) >> 31)
		falls += int32(uint32(p-last) >> 31)
		rises += int32(uint32(last-p) >> 31)
		last = p
	}
	o.falls = float64(falls) / float64(max(falls+rises, 1))
	return o
}

// compression estimates a chunk's stored size, as a share of its size in a random order, by the bits that a value needs.
func (a *axis) compression(o observation, rows float64) float64 {
	if o.lo >= o.hi {
		return 0.02
	}
	distinct := max(2, a.distinct*a.mass(o.lo, o.hi))
	bits := math.Log2(distinct)
	if o.falls < 0.1 {
		bits = min(bits, math.Log2(1+distinct/rows)+8*min(1, distinct/rows)+o.falls*10*bits)
	}
	return max(0.02, min(1, bits/math.Log2(max(2, a.distinct))))
}

// extend widens reach, the range of a column's scattered values, by this block's. A tail holds about three rows of
// a block; one with many more is where the layout gathers such values.
func (o observation) extend(reach zone, rows int) zone {
	gathered := min(15, (rows+1)/2)
	if o.low > 0 && o.low < gathered {
		reach.lo = min(reach.lo, o.lo)
	}
	if o.high > 0 && o.high < gathered {
		reach.hi = max(reach.hi, o.hi)
	}
	return reach
}

// widen corrects sampled bounds for the rows that the sample missed. A block that comes near a column's tail surely
// holds some of the rare values that are scattered there, though its few sampled rows do not.
func (a *axis) widen(z *zone, edges, reach zone) {
	if z.lo > z.hi {
		return
	}
	if z.lo <= edges.lo {
		if z.lo = min(z.lo, reach.lo); z.lo == a.position[0] && z.lo < edges.lo {
			z.lo = a.extent.lo
		}
	}
	if z.hi >= edges.hi {
		if z.hi = max(z.hi, reach.hi); z.hi == a.position[len(a.position)-2] && z.hi > edges.hi {
			z.hi = a.extent.hi
		}
	}
}

// confine narrows a block's widened bounds to the cuts that all its rows fall on one side of.
// It returns the lowest node that holds them all.
func (s *Study) confine(zones []zone, n *layout.Node, sample *layout.Sample, rows []int32) *layout.Node {
	for len(rows) > 0 && !n.IsLeaf() {
		i := s.sampled(n.Column)
		a, codes, z := s.axes[i], sample.Columns[i].Codes, &zones[i]
		cut := a.find(*n.Cut)
		// The rows are in the order of the leaves, so the first and the last speak for all.
		switch first, last := a.position[codes[rows[0]]] < cut, a.position[codes[rows[len(rows)-1]]] < cut; {
		case first != last:
			return n
		case first:
			z.hi, z.null, n = min(z.hi, cut-1), false, n.Low
		default:
			z.lo, n = max(z.lo, cut), n.High
		}
	}
	return n
}

func newFile(blocks []block) file {
	f := file{copies: 1, blocks: blocks, zones: slices.Clone(blocks[0].zones)}
	for _, b := range blocks[1:] {
		for i, z := range b.zones {
			if all := &f.zones[i]; all.lo > all.hi {
				*all = zone{z.lo, z.hi, true}
			} else if all.null = all.null || z.null; z.lo <= z.hi {
				all.lo, all.hi = min(all.lo, z.lo), max(all.hi, z.hi)
			}
		}
	}
	return f
}

// encode works out each column's stored size under the layout.
func (s *Study) encode(arr *arrangement, l layout.Layout, entropy, starts []float64) {
	for i, c := range s.table.Columns {
		e := c.Shuffled
		e.Width *= starts[i] / max(s.rows(), 1)
		e.Bloom = c.Now.Bloom || slices.Contains(l.Bloom, c.Name)
		arr.encodings = append(arr.encodings, e)
	}
	for i, a := range s.axes {
		if a.column >= 0 && s.table.Columns[a.column].Name == a.Name {
			e := &arr.encodings[a.column]
			e.Width = min(e.Width, s.table.Columns[a.column].Shuffled.Width*entropy[i]/max(s.rows(), 1))
		}
	}
}

// Trial is how the columns came out when some of the table was really written in a layout.
type Trial struct {
	Encodings []Encoding // for each column; zero for one that was left out
	// Whole says that the rows were all of a partition. Among fewer rows, neighbours in the order are less alike.
	Whole bool
}

func (s *Study) encodeAsTried(arr *arrangement, l layout.Layout, trial *Trial) {
	for i, tried := range trial.Encodings {
		e := &arr.encodings[i]
		if tried.Width == 0 {
			continue
		}
		if !trial.Whole && slices.Contains(l.ColumnNames(), s.table.Columns[i].Name) {
			tried.Width = min(tried.Width, e.Width)
		}
		e.Width, e.Dictionary = tried.Width, tried.Dictionary
	}
}

// chunkFooter is about how many bytes of a footer describe one column of one row group.
const chunkFooter = 110

// fill works out the sizes of blocks and files from those of the columns.
func (arr *arrangement) fill(l layout.Layout) {
	width := arr.width()
	for _, files := range arr.parts {
		for i := range files {
			f := &files[i]
			for b := range f.blocks {
				f.blocks[b].bytes = f.blocks[b].rows * width
				f.bytes += f.blocks[b].bytes
			}
			if len(f.blocks) == 1 { // a block that stands for many row groups may stand for several files too
				f.copies = max(1, math.Round(f.bytes/float64(l.FileSize)))
				b := &f.blocks[0]
				f.bytes, b.bytes, b.rows, b.groups = f.bytes/f.copies, b.bytes/f.copies, b.rows/f.copies, max(1, b.groups/f.copies)
			}
			f.footer = (f.splits() + 1) * float64(len(arr.encodings)) * chunkFooter
		}
	}
}
