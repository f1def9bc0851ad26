package sim

// maxPresenceValues is the most values that a column may have in the sample for their presence in blocks to be tracked.
const maxPresenceValues = 1024

// bitset is a set of a sampled column's codes.
type bitset []uint64

func newBitset(codes int) bitset { return make(bitset, codes/64+1) }

func (b bitset) add(code uint32) { b[code/64] |= 1 << (code % 64) }

func (b bitset) has(code uint32) bool { return b[code/64]>>(code%64)&1 == 1 }

func (b bitset) meets(other bitset) bool {
	for i, word := range b {
		if word&other[i] != 0 {
			return true
		}
	}
	return false
}

// presence is which values of a column a block holds. It matters where columns go together, such as a region and its
// cities: a block of one region has bounds that admit nearly any city, and a dictionary that rules most of them out.
type presence struct {
	seen bitset // nil if nothing is known
	// unseen is the chance that the block holds a value within its bounds that none of its sampled rows has.
	unseen float64
}

// tracked reports whether a's values are few enough, and were sampled often enough, to be followed one by one.
func (a *axis) tracked() bool {
	return len(a.position) <= maxPresenceValues+1 && a.distinct < 2*maxPresenceValues
}

// presenceIn looks at a block's sampled rows. The values seen once tell what share of the block's rows have values that
// were not seen (Good and Turing). If the unseen values are a far greater share of the table, most of them are absent.
// counts is scratch with an entry for each code, all zero.
func (a *axis) presenceIn(codes []uint32, rows []int32, z zone, counts []int32) presence {
	for _, row := range rows {
		counts[codes[row]]++
	}
	p, null := presence{seen: newBitset(len(a.position))}, uint32(len(a.position)-1)
	var once, twice, seenMass float64
	for _, row := range rows {
		if code := codes[row]; counts[code] > 0 && code != null {
			switch counts[code] {
			case 1:
				once++
			case 2:
				twice++
			}
			p.seen.add(code)
			seenMass, counts[code] = seenMass+a.mass(a.position[code], a.position[code]), 0
		}
	}
	expected := float64(len(rows)-int(counts[null])) * (1 - seenMass/max(a.mass(z.lo, z.hi), 1e-12))
	if counts[null] = 0; expected < 2*once+6 {
		return presence{} // no more is missing than chance explains
	}
	// That share overstates how many values those are, where the block has each of its values more often than the table
	// does. The values seen twice show it (Chao).
	missed := (once*once + 1) / (2*twice + 2)
	p.unseen = min((once+0.5)/expected, missed/max(a.lacking(p.seen, z), 1))
	return p
}

// lacking counts the sample's values within z that are not among those seen.
func (a *axis) lacking(seen bitset, z zone) (n float64) {
	for code, p := range a.position[:len(a.position)-1] {
		if p >= z.lo && p <= z.hi && !seen.has(uint32(code)) {
			n++
		}
	}
	return n
}

// maskOf returns the codes that lie in the spans.
func (a *axis) maskOf(t *term) bitset {
	mask := newBitset(len(a.position))
	for code, p := range a.position[:len(a.position)-1] {
		if first, end := t.within(p, p); first < end {
			mask.add(uint32(code))
		}
	}
	return mask
}

// chance returns how likely the block is to hold a value of t, given that its bounds admit one.
func (p presence) chance(t *term) float64 {
	if p.seen == nil || t.null || p.seen.meets(t.mask) {
		return 1
	}
	return min(1, p.unseen*float64(len(t.spans)))
}

// presenceOfFile is for a present file. The sample does not say which row group a row came from.
func (s *Study) presenceOfFile(f File, zones []zone) []presence {
	all := make([]presence, len(s.axes))
	for i, a := range s.axes {
		if a.tracked() && !s.table.Heads {
			all[i] = a.presenceIn(s.table.Sample.Columns[i].Codes, f.Sample, zones[i], make([]int32, len(a.position)))
		}
	}
	return all
}
