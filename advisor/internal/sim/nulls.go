package sim

import (
	"slices"

	"github.com/sastrugi/sastrugi/internal/layout"
)

// Nulls that are rare, as those are which a check of the data looks for, may be in every row group and in few of their samples.

// tellingNulls is how many nulls a block's sample must be expected to hold, for their absence to say anything.
const tellingNulls = 3

// mostHaveNulls reports whether over half of the present row groups are known to hold nulls in a column of the sample.
func (s *Study) mostHaveNulls(column int) bool {
	var all, with int
	for _, p := range s.table.Partitions {
		for _, f := range p.Files {
			for _, g := range f.Groups {
				if all++; g.Bounds[column].Min != nil && !g.Bounds[column].NoNulls {
					with++
				}
			}
		}
	}
	return 2*with > all
}

// addRareNulls gives b the nulls that its sampled rows probably missed. A sort or a curve gathers those of its own columns.
func (s *Study) addRareNulls(b block, sampled int, l layout.Layout) {
	for i, a := range s.axes {
		likely := a.strewnNulls || a.nulls*b.rows/b.groups >= 1
		if likely && a.nulls*float64(sampled) < tellingNulls && (l.Tree != nil || !slices.Contains(l.ColumnNames(), a.Name)) {
			b.zones[i].null = true
		}
	}
}
