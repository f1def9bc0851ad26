package pq

import (
	"bytes"
	"hash/maphash"
	"math/bits"
)

var seed = maphash.MakeSeed()

const (
	// spreader, multiplied by a number, makes its top bits depend on all the others.
	spreader   = 0x9e3779b97f4a7c15
	recentBits = 11
)

// coded is a cell, and its code plus one.
type coded struct {
	cell uint64
	slot uint32
}

// intern fills entries with the distinct cells and codes with the place of each, unless there are too many.
func (p *packer) intern(cells []uint64) bool {
	limit, room, text := min(len(cells)/dictionaryShare, p.DictionaryBytes/8), p.DictionaryBytes, isBytes(p.leaf)
	shift := 63 - bits.Len(uint(limit))
	p.slots, p.codes, p.entries = sized(p.slots, 1<<(64-shift)), sized(p.codes, len(cells)), sized(p.entries, limit)
	slots, codes, entries := p.slots, p.codes, p.entries[:0]
	clear(slots)
	if p.recent == nil {
		p.recent = new([1 << recentBits]coded)
	}
	recent, touched := p.recent, 0
	clear(recent[:])
	for i, cell := range cells {
		// Values that came out of one dictionary have one cell, so most need no look at their bytes.
		seen := &recent[cell*spreader>>(64-recentBits)]
		if seen.cell == cell && seen.slot != 0 {
			codes[i] = uint64(seen.slot - 1)
			continue
		}
		hash := cell
		if text {
			if i >= touched {
				p.touch(cells[i:])
				touched = i + touchBlock
			}
			hash = maphash.Bytes(seed, p.bytes(cell))
		}
		for at := int((hash ^ hash>>32) * spreader >> shift); ; at = (at + 1) & (len(slots) - 1) {
			if slots[at] == 0 {
				if text {
					room -= 4 + int(cell&lengthMask)
				}
				if len(entries) == limit || room < 0 {
					return false
				}
				entries = append(entries, cell)
				slots[at] = uint32(len(entries))
			}
			if code := slots[at] - 1; entries[code] == cell || text && bytes.Equal(p.bytes(entries[code]), p.bytes(cell)) {
				codes[i], *seen = uint64(code), coded{cell, code + 1}
				break
			}
		}
	}
	p.entries = entries
	return len(cells) > 0
}
