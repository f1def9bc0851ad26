package pq

import (
	"github.com/DataDog/zstd"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/klauspost/compress/s2"
)

const (
	// zstdDefault is the level of Iceberg's and Parquet's own writers.
	zstdDefault = 3
	zstdQuick   = 1
	// quickLoss is how much larger the quick level's pages may be, as a share of the default's.
	quickLoss = 0.01
)

// codecs compress one goroutine's pages. For zstd they use the C library, which is several times as fast as the Go one.
type codecs struct {
	zstdContext zstd.Ctx
	squeezed    []byte
}

func (c *codecs) zstd() zstd.Ctx {
	if c.zstdContext == nil {
		c.zstdContext = zstd.NewCtx()
	}
	return c.zstdContext
}

// compress returns a page as it is stored, which lasts until the next call. Only zstd heeds the level.
func (c *codecs) compress(codec compress.Compression, level int, page []byte) (body []byte, err error) {
	switch codec {
	case compress.Codecs.Uncompressed:
		return page, nil
	case compress.Codecs.Snappy: // the Parquet library picks a variant that is slower than other writers'
		c.squeezed = s2.EncodeSnappy(c.squeezed[:cap(c.squeezed)], page)
		return c.squeezed, nil
	case compress.Codecs.Zstd:
		c.squeezed = sized(c.squeezed, zstd.CompressBound(len(page)))
		return c.zstd().CompressLevel(c.squeezed, page, level)
	}
	library, err := compress.GetCodec(codec)
	if err != nil {
		return nil, err
	}
	c.squeezed = sized(c.squeezed, int(library.CompressBound(int64(len(page)))))
	return library.EncodeLevel(c.squeezed, page, compress.DefaultCompressionLevel), nil
}

// levelFor returns the zstd level for pages like one that the default level stores in so many bytes.
// On ids, hashes and measurements the default finds nothing more than the quick level, in over twice the time.
func (c *codecs) levelFor(page []byte, stored int) (int, error) {
	quick, err := c.compress(compress.Codecs.Zstd, zstdQuick, page)
	if float64(len(quick)) > float64(stored)*(1+quickLoss) {
		return zstdDefault, err
	}
	return zstdQuick, err
}

// decompress returns a page's content, which lies in buffer if the codec can put it there. buffer is not empty.
func (c *codecs) decompress(codec compress.Compression, buffer, body []byte) ([]byte, error) {
	if codec == compress.Codecs.Uncompressed || len(body) == 0 {
		return body, nil
	}
	if codec == compress.Codecs.Zstd {
		n, err := c.zstd().DecompressInto(buffer, body)
		if err != nil {
			return nil, err
		}
		return buffer[:n], nil
	}
	library, err := compress.GetCodec(codec)
	if err != nil {
		return nil, err
	}
	return compress.Decode(library, buffer, body)
}
