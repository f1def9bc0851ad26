package index

import (
	"context"
	"fmt"
	"math"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/index/internal/sieve"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/lake"
)

// indexable says why a data file can have no index.
func indexable(data lake.File) error {
	if data.FileFormat() != iceberg.ParquetFile {
		return fmt.Errorf("%w: %s data files", lake.ErrUnsupported, data.FileFormat())
	} else if data.Count() > math.MaxUint32 {
		return fmt.Errorf("%w: a data file of more than 2^32 rows", lake.ErrUnsupported)
	}
	return nil
}

// build writes some indexes of one data file, and returns their size. Deletes are not applied:
// a rollback may bring the rows back. It holds one of the turns while it computes, and none while it waits for a store.
func build(ctx context.Context, sess *duck.Session, t *lake.Table, wanted []indexFile, turns chan struct{}) (size int64, err error) {
	data := wanted[0].data
	indexes := make([]Index, len(wanted))
	for i, f := range wanted {
		indexes[i] = f.Index
	}
	src, err := openSource(ctx, sess, t, nil, data, indexes)
	if err != nil {
		return 0, err
	}
	defer src.rel.Close()
	for _, f := range wanted {
		turns <- struct{}{}
		blobs, err := column{f.Index, src}.encode(ctx)
		<-turns
		if f.term != nil && portable.IsDoubt(err) { // some row may have any value, so the file is never ruled out
			blobs, err = sieve.Everything(), nil
		}
		if err != nil {
			return size, fmt.Errorf("%s: %w", f.Index, err)
		}
		n, err := f.write(ctx, blobs)
		if err != nil {
			return size, err
		}
		size += n
	}
	return size, nil
}

// column is one column of one data file. Only one index is in the making for each turn, which bounds the memory.
type column struct {
	Index
	source
}

func (c column) encode(ctx context.Context) ([][]byte, error) {
	switch c.Kind {
	case Bloom:
		var terms sieve.TermSet
		err := c.eachKey(ctx, func(_ uint32, key []byte) { terms.Add(sieve.ValueTerm(key)) }, nil)
		return terms.Encode(sieve.ValueRate), err
	case Text:
		var text sieve.Text
		err := c.eachKey(ctx, func(_ uint32, key []byte) { text.Add(key) }, nil)
		return text.Encode(), err
	}
	var survey sieve.Survey
	if err := c.eachKey(ctx, func(_ uint32, key []byte) { survey.Add(key) }, nil); err != nil {
		return nil, err
	}
	bitmap := survey.Bitmap()
	if err := c.eachKey(ctx, bitmap.Add, bitmap.AddNull); err != nil {
		return nil, err
	}
	return bitmap.Encode()
}

// eachKey visits every row. It fails unless it saw as many as the manifest promises.
func (c column) eachKey(ctx context.Context, visit func(row uint32, key []byte), visitNull func(row uint32)) error {
	var seen int64
	var key []byte
	err := c.eachRow(ctx, []Index{c.Index}, func(position int64, values []scanner) {
		if seen++; values[0].value != nil {
			key = sieve.AppendKey(key[:0], values[0].value)
			visit(uint32(position), key)
		} else if visitNull != nil {
			visitNull(uint32(position))
		}
	})
	if err == nil && seen != c.count {
		return fmt.Errorf("the file holds %d rows, but its manifest entry says %d", seen, c.count)
	}
	return err
}
