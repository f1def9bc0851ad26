package pq

import "encoding/binary"

// The encodings that writers of Parquet's version 2 add. These decoders panic on damaged input; their callers recover.

// decodeDeltas fills out from DELTA_BINARY_PACKED, and returns what follows it. Sums wrap around, so of narrower
// integers only the low bits count.
func decodeDeltas(out []uint64, data []byte) (rest []byte) {
	unsigned := func() uint64 {
		value, n := binary.Uvarint(data)
		if n <= 0 {
			panic("a bad header of deltas")
		}
		data = data[n:]
		return value
	}
	signed := func() uint64 {
		zigzag := unsigned()
		return zigzag>>1 ^ -(zigzag & 1)
	}
	block, minis, count, value := unsigned(), unsigned(), unsigned(), signed()
	if block == 0 || block > 1<<24 || minis == 0 || minis > block || block%(8*minis) != 0 || count != uint64(len(out)) {
		panic("a bad header of deltas")
	}
	perMini := int(block / minis)
	out[0], out = value, out[1:]
	for len(out) > 0 {
		least := signed()
		widths := data[:minis]
		data = data[minis:]
		for _, width := range widths {
			if len(out) == 0 {
				break
			}
			deltas := out[:min(perMini, len(out))]
			unpackWide(deltas, data, int(width))
			for i, delta := range deltas {
				value += least + delta
				deltas[i] = value
			}
			out, data = out[len(deltas):], data[min(len(data), perMini/8*int(width)):]
		}
	}
	return data
}

// unpackWide is unpack for values of up to 64 bits.
func unpackWide(out []uint64, data []byte, width int) {
	if width <= 32 {
		unpack(out, data, width)
		return
	}
	if width > 64 || len(out)*width > 8*len(data) {
		panic("a bad block of deltas")
	}
	for i := range out {
		var window [9]byte
		first, shift := i*width/8, i*width%8
		copy(window[:], data[first:])
		low := binary.LittleEndian.Uint64(window[:])
		out[i] = (low>>shift | uint64(window[8])<<(64-shift)) & (1<<width - 1)
	}
}

// decodeStreams fills out from BYTE_STREAM_SPLIT, for numbers of so many bytes.
func decodeStreams(out []uint64, data []byte, size int) {
	if len(data) != size*len(out) {
		panic("streams of the wrong length")
	}
	clear(out)
	for b := range size {
		for i, part := range data[b*len(out):][:len(out)] {
			out[i] |= uint64(part) << (8 * b)
		}
	}
}
