package pq

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/thrift/lib/go/thrift"
)

// The types of page.
const (
	dataPage       = 0
	dictionaryPage = 2
	dataPageV2     = 3
)

// pageHeader holds the numbers of a PageHeader of parquet.thrift, by field id.
type pageHeader struct {
	kind, size, stored int
	detail             [8]int // of the header for its kind; 7 is set for a version 2 page that is not compressed
}

func (h *pageHeader) values() int { return h.detail[1] }

func (h *pageHeader) encoding() parquet.Encoding {
	if h.kind == dataPageV2 {
		return parquet.Encoding(h.detail[4])
	}
	return parquet.Encoding(h.detail[2])
}

// nextPage splits the first page off a column chunk. It panics on damaged input.
func nextPage(data []byte) (h pageHeader, body, rest []byte) {
	h, length, err := readHeader(data)
	if err != nil {
		panic(err)
	}
	rest = data[length:]
	return h, rest[:h.stored:len(rest)], rest[h.stored:]
}

// readHeader decodes the header at the front of data, and returns its length.
func readHeader(data []byte) (h pageHeader, length int, err error) {
	if len(data) == 0 {
		return h, 0, io.ErrUnexpectedEOF
	}
	in := &thrift.TMemoryBuffer{Buffer: bytes.NewBuffer(data)}
	limits := &thrift.TConfiguration{MaxMessageSize: int32(min(len(data), 1<<30))}
	var top [8]int
	err = readNumbers(thrift.NewTCompactProtocolConf(in, limits), &top, &h.detail)
	h.kind, h.size, h.stored = top[1], top[2], top[3]
	return h, len(data) - in.Len(), err
}

// readNumbers reads a struct's integers and negated booleans, and those of the structs in it if inner is not nil.
func readNumbers(p *thrift.TCompactProtocol, fields, inner *[8]int) error {
	ctx := context.Background()
	_, err := p.ReadStructBegin(ctx)
	for err == nil {
		var kind thrift.TType
		var id int16
		if _, kind, id, err = p.ReadFieldBegin(ctx); err != nil || kind == thrift.STOP {
			break
		}
		switch known := id >= 0 && int(id) < len(fields); {
		case kind == thrift.STRUCT && inner != nil:
			err = readNumbers(p, inner, nil)
		case kind == thrift.I32 && known:
			var n int32
			n, err = p.ReadI32(ctx)
			fields[id] = int(n)
		case kind == thrift.BOOL && known:
			var set bool
			if set, err = p.ReadBool(ctx); !set {
				fields[id] = 1
			}
		default:
			err = p.Skip(ctx, kind)
		}
	}
	if err != nil {
		return err
	}
	return p.ReadStructEnd(ctx)
}

// appendHeader writes the header of a dictionary page or a version 1 data page, in Thrift's compact protocol.
func appendHeader(out []byte, kind, size, stored, values int, encoding parquet.Encoding) []byte {
	const nextInteger, structType, stop = 0x15, 0x0c, 0
	integers := func(numbers ...int) {
		for _, n := range numbers {
			out = binary.AppendVarint(append(out, nextInteger), int64(n))
		}
	}
	integers(kind, size, stored)
	if kind == dictionaryPage {
		out = append(out, 4<<4|structType) // field 7
		integers(values, int(encoding))
	} else {
		out = append(out, 2<<4|structType) // field 5
		integers(values, int(encoding), int(parquet.Encodings.RLE), int(parquet.Encodings.RLE))
	}
	return append(out, stop, stop)
}
