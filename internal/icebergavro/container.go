// Package icebergavro reads and writes Iceberg's manifests and manifest lists.
//
// It reads what Iceberg Java reads: fields are found by id, whatever their names, order or nullability, the header's
// claims are ignored, and partition values get the types of the table's spec. iceberg-go's own codec refuses many
// such files, and cannot write every partition type.
//
// Package proof checks what is written here, and must share no code with it.
package icebergavro

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
)

const (
	magic = "Obj\x01"
	// maxBlock bounds a block after decompression. Most writers end one at 64 kB; some put a whole manifest in one.
	maxBlock = 1 << 30
)

var (
	headerSchema = avro.MustParse(`{"type": "record", "name": "header", "fields": [
		{"name": "meta", "type": {"type": "map", "values": "bytes"}},
		{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)
	blockSchema = avro.MustParse(`{"type": "record", "name": "block", "fields": [
		{"name": "count", "type": "long"},
		{"name": "data", "type": "bytes"},
		{"name": "sync", "type": {"type": "fixed", "name": "sync", "size": 16}}]}`)

	zstdCodec = sync.OnceValue(func() ocf.Codec { return ocf.MustZstdCodec(nil, nil) })
)

// container is an Avro file that is decoded under the canonical form of its schema, which ocf.Reader cannot do.
type container struct {
	*layout
	header map[string]string
	sync   [16]byte
	blocks []byte
}

func open(data []byte) (*container, error) {
	if !bytes.HasPrefix(data, []byte(magic)) {
		return nil, errors.New("it is not an Avro file")
	}
	var header struct {
		Meta map[string]string `avro:"meta"`
		Sync [16]byte          `avro:"sync"`
	}
	blocks, err := headerSchema.Decode(data[len(magic):], &header)
	if err != nil {
		return nil, fmt.Errorf("its Avro header is damaged: %w", err)
	}
	l, err := layoutOf(header.Meta["avro.schema"])
	if err != nil {
		return nil, fmt.Errorf("its Avro schema: %w", err)
	}
	return &container{layout: l, header: header.Meta, sync: header.Sync, blocks: blocks}, nil
}

// each decodes the container's records one by one. Fields that T lacks are skipped.
func each[T any](c *container, visit func(*T) error) error {
	return eachEncoded(c, func(record *T, _ []byte) error { return visit(record) })
}

// eachEncoded is each that also gives a record's bytes, which last only for the call.
func eachEncoded[T any](c *container, visit func(record *T, encoded []byte) error) error {
	room := inflaters.Get().(*inflater)
	defer inflaters.Put(room)
	for rest := c.blocks; len(rest) > 0; {
		var block struct {
			Count int64    `avro:"count"`
			Data  []byte   `avro:"data"`
			Sync  [16]byte `avro:"sync"`
		}
		var err error
		rest, err = blockSchema.Decode(rest, &block, avro.AliasInput())
		if err != nil || block.Sync != c.sync {
			return fmt.Errorf("an Avro block is damaged or cut short: %w", io.ErrUnexpectedEOF)
		}
		records, err := c.decompress(block.Data, room)
		if err != nil {
			return err
		}
		if block.Count > int64(len(records)) {
			return fmt.Errorf("an Avro block of %d bytes claims %d records", len(records), block.Count)
		}
		for range block.Count {
			var record T
			from := records
			if records, err = c.schema.Decode(records, &record, avro.SkipUnknown()); err != nil {
				return err
			}
			if err := visit(&record, from[:len(from)-len(records)]); err != nil {
				return err
			}
		}
		if len(records) > 0 {
			return errors.New("an Avro block holds more records than it claims")
		}
	}
	return nil
}

// inflater keeps its tables and its buffer from block to block. ocf's codec makes them anew, and takes twice as long.
type inflater struct {
	reader io.ReadCloser
	out    bytes.Buffer
}

var inflaters = sync.Pool{New: func() any { return &inflater{reader: flate.NewReader(nil)} }}

func (f *inflater) inflate(block []byte) ([]byte, error) {
	if err := f.reader.(flate.Resetter).Reset(bytes.NewReader(block), nil); err != nil {
		return nil, err
	}
	f.out.Reset()
	n, err := f.out.ReadFrom(io.LimitReader(f.reader, maxBlock+1))
	if n > maxBlock {
		return nil, fmt.Errorf("an Avro block is larger than %d bytes", maxBlock)
	}
	return f.out.Bytes(), err
}

// decompress returns a block's records, which last until room is used again.
func (c *container) decompress(block []byte, room *inflater) ([]byte, error) {
	var codec ocf.Codec
	switch c.header["avro.codec"] {
	case "", "null":
		return block, nil
	case "deflate":
		return room.inflate(block)
	case "snappy":
		codec = ocf.SnappyCodec()
	case "zstandard":
		codec = zstdCodec()
	default:
		return nil, fmt.Errorf("its Avro codec %q is not one that Iceberg writes", c.header["avro.codec"])
	}
	return codec.(ocf.BoundedDecompressor).DecompressBounded(block, maxBlock)
}

// newWriter starts an Avro file of a schema, which is given as text. It takes records in the schema's canonical form.
func newWriter(out io.Writer, schema string, header map[string]string, options ...ocf.WriterOpt) (*ocf.Writer, error) {
	l, err := layoutOf(schema)
	if err != nil {
		return nil, err
	}
	metadata := map[string][]byte{}
	for key, value := range header {
		if !strings.HasPrefix(key, "avro.") {
			metadata[key] = []byte(value)
		}
	}
	options = append(options, ocf.WithSchema(schema), ocf.WithMetadata(metadata), ocf.WithCodec(ocf.DeflateCodec(flate.DefaultCompression)))
	return ocf.NewWriter(out, l.schema, options...)
}

// Patch passes each record of a manifest or a list through patch, and keeps the file's schema and header, so that fields
// which nobody here knows come out as they went in. The records' fields have the spec's names.
// The output depends only on the input.
func Patch(data []byte, patch func(record map[string]any) error) ([]byte, error) {
	c, err := open(data)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	w, err := newWriter(&out, c.header["avro.schema"], c.header, ocf.WithSyncMarker(c.sync))
	if err != nil {
		return nil, err
	}
	err = each(c, func(record *map[string]any) error {
		if err := patch(*record); err != nil {
			return err
		}
		return w.Encode(*record)
	})
	if err != nil {
		return nil, err
	}
	err = w.Close()
	return out.Bytes(), err
}
