package sieve

import (
	"encoding/binary"
	"slices"

	"github.com/bits-and-blooms/bloom/v3"
	"github.com/cespare/xxhash/v2"
)

// The false-positive rates. A text search tests several terms, so each may be less exact.
const (
	ValueRate = 0.001
	TextRate  = 0.01
)

const (
	// MaxTerms bounds the memory of one TermSet, at 384 MiB while it grows.
	MaxTerms = 24 << 20
	// shardTerms keeps a shard near 100 KB, so that a lookup reads and caches little of a large filter.
	shardTerms = 1 << 16
	// minShardBits gives a set of few terms a far lower rate for next to nothing.
	minShardBits = 1024
	maxHashes    = 32
)

// Term is the 64-bit hash of something that a column holds.
type Term uint64

// ValueTerm returns the term of a whole value, given its key.
func ValueTerm(key []byte) Term { return Term(xxhash.Sum64(key)) }

// ShardOf returns which of n shards holds t.
func (t Term) ShardOf(n int) int { return int(uint64(t) >> 32 * uint64(n) >> 32) }

func (t Term) bytes() (b [8]byte) {
	binary.LittleEndian.PutUint64(b[:], uint64(t))
	return b
}

// TermSet collects distinct terms, so that a Bloom filter can be sized for them exactly. The zero value is empty.
// It is an open-addressed table, since terms are hashes already and text adds one for every byte.
type TermSet struct {
	slots    []Term // 0 marks a free slot
	used     int
	hasZero  bool
	overflow bool
}

// Add puts t in the set.
func (s *TermSet) Add(t Term) {
	if t == 0 {
		s.hasZero = true
		return
	}
	if 4*s.used >= 3*len(s.slots) && !s.grow() {
		return
	}
	mask := Term(len(s.slots) - 1)
	for i := t & mask; s.slots[i] != t; i = (i + 1) & mask {
		if s.slots[i] == 0 {
			s.slots[i] = t
			s.used++
			return
		}
	}
}

func (s *TermSet) grow() bool {
	if s.overflow || s.used >= MaxTerms {
		*s = TermSet{overflow: true}
		return false
	}
	old := s.slots
	s.slots, s.used = make([]Term, max(1024, 2*len(old))), 0
	for _, t := range old {
		if t != 0 {
			s.Add(t)
		}
	}
	return true
}

// Everything returns the shards of a Bloom or text index that rules nothing out.
func Everything() [][]byte { return [][]byte{encodeShard(1, []uint64{1<<64 - 1})} }

// Encode returns the shards of a Bloom filter with the given false-positive rate, and spends the set.
// A set that passed MaxTerms gives one shard that admits everything.
func (s *TermSet) Encode(rate float64) [][]byte {
	if s.overflow {
		return Everything()
	}
	terms := slices.DeleteFunc(s.slots, func(t Term) bool { return t == 0 })
	if s.hasZero {
		terms = append(terms, 0)
	}
	*s = TermSet{}
	filters := make([]*bloom.BloomFilter, len(terms)/shardTerms+1)
	bits, hashes := bloom.EstimateParameters(uint(len(terms)/len(filters)+1), rate)
	for i := range filters {
		filters[i] = bloom.New(max(minShardBits, (bits+63)&^63), hashes)
	}
	for _, t := range terms {
		b := t.bytes()
		filters[t.ShardOf(len(filters))].Add(b[:])
	}
	shards := make([][]byte, len(filters))
	for i, f := range filters {
		shards[i] = encodeShard(f.K(), f.BitSet().Words())
	}
	return shards
}

func encodeShard(hashes uint, words []uint64) []byte {
	b := binary.LittleEndian.AppendUint64(make([]byte, 0, 8+8*len(words)), uint64(hashes))
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, w)
	}
	return b
}

// Shard is one part of a Bloom filter. It is safe for concurrent use.
type Shard struct {
	words  []uint64
	hashes int
}

// DecodeShard reads one of the blobs that Encode gave.
func DecodeShard(b []byte) (*Shard, error) {
	if len(b) < 16 || len(b)%8 != 0 {
		return nil, ErrMalformed
	}
	hashes := binary.LittleEndian.Uint64(b)
	if hashes == 0 || hashes > maxHashes {
		return nil, ErrMalformed
	}
	words := make([]uint64, len(b)/8-1)
	for i := range words {
		words[i] = binary.LittleEndian.Uint64(b[8+8*i:])
	}
	return &Shard{words, int(hashes)}, nil
}

// Positions are a term's bits in any shard, before they are reduced to its size. A probe hashes each term only once.
type Positions [maxHashes]uint64

// Positions returns where t's bits lie.
func (t Term) Positions() *Positions {
	b := t.bytes()
	return (*Positions)(bloom.Locations(b[:], maxHashes))
}

// MayHold reports false only if t was never added.
func (s *Shard) MayHold(t Term) bool { return s.MayHoldAt(t.Positions()) }

// MayHoldAt is MayHold for a term's Positions.
func (s *Shard) MayHoldAt(at *Positions) bool {
	bits := 64 * uint64(len(s.words))
	for _, position := range at[:s.hashes] {
		if bit := position % bits; s.words[bit/64]&(1<<(bit%64)) == 0 {
			return false
		}
	}
	return true
}
