package sim

import "github.com/sastrugi/sastrugi/internal/layout"

// The rows that a lookup finds are seldom strewn at random. A user belongs to one tenant, so a sort by tenant gathers
// each user's rows too. The sample shows that by the values of which it has just two rows in a partition.

// minPairs is the fewest such values that say anything.
const minPairs = 20

// pairs counts, for one column, the values with two sampled rows.
type pairs struct {
	all, together float64
	byChance      float64 // how many would be together if the rows were strewn
}

// add looks at the sampled rows of one partition, in their row groups or files.
func (p *pairs) add(codes []uint32, null uint32, groups [][]int32) {
	type sighting struct{ count, first, last int32 }
	seen := map[uint32]sighting{}
	var rows, squares float64
	for g, group := range groups {
		rows, squares = rows+float64(len(group)), squares+float64(len(group)*len(group))
		for _, row := range group {
			s, again := seen[codes[row]]
			if !again {
				s.first = int32(g)
			}
			seen[codes[row]] = sighting{s.count + 1, s.first, int32(g)}
		}
	}
	for code, s := range seen {
		if s.count != 2 || code == null {
			continue
		}
		p.all, p.byChance = p.all+1, p.byChance+squares/rows/rows
		if s.first == s.last {
			p.together++
		}
	}
}

// clumping is 0 if a value's rows are strewn over its partition, and 1 if they all lie in one row group.
func (p pairs) clumping() float64 {
	if p.all-p.byChance < minPairs {
		return 0
	}
	return max(0, (p.together-p.byChance)/(p.all-p.byChance))
}

// countPairs adds a partition's pairs for each column that is looked up.
func (s *Study) countPairs(arr *arrangement, sample *layout.Sample, groups [][]int32) {
	if arr.pairs == nil {
		arr.pairs = make([]pairs, len(s.axes))
	}
	for i, a := range s.axes {
		if v := sample.Columns[i]; a.lookedUp {
			arr.pairs[i].add(v.Codes, v.Null(), groups)
		}
	}
}

// extent is the rows and bounds of a whole partition.
type extent struct {
	rows  float64
	zones []zone
}

// notePartition tells each block of a partition's files about the whole.
func notePartition(files []file, rows float64) {
	var all []block
	for _, f := range files {
		all = append(all, block{zones: f.zones})
	}
	if len(all) == 0 {
		return
	}
	whole := &extent{rows, newFile(all).zones}
	for _, f := range files {
		for i := range f.blocks {
			f.blocks[i].partition = whole
		}
	}
}

// chanceIn returns the chance that a row group of b holds a match. It is expected to hold so many of t's rows,
// of which a share pass the rest of the filter.
func (s *Study) chanceIn(t *term, arr *arrangement, b *block, expected, passing float64) float64 {
	strewn := someOf(expected*passing, t.rows)
	if !t.points || len(t.spans) > 1 || arr.pairs == nil || expected == 0 {
		return strewn
	}
	inPartition := max(expected, b.partition.rows*t.share(s.axes[t.axis], b.partition.zones[t.axis]))
	gathered, c := expected/inPartition*someOf(inPartition*passing, t.rows), arr.pairs[t.axis].clumping()
	return c*gathered + (1-c)*strewn
}
