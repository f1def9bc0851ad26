package rows

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

// order is a scratch file with the number of each live row, in the order in which the rows are to be written.
type order struct {
	file    *pq.Source
	numbers pq.Numbers
	ends    []int          // the place at which each new row group ends
	cutEnds map[uint64]int // and at which each value of the cut does
}

// arrange has DuckDB work out the order, for which it reads only the keys. No new row group has over groupRows rows,
// or rows with different values of cut, an expression that may be empty.
func (w *writer) arrange(ctx context.Context, sess *duck.Session, rel Relation, path, cut string, groupRows int64) (o order, err error) {
	numbered, err := rel.numbered(ctx)
	if err != nil {
		return o, err
	}
	number := "CAST(" + sqlquote.Ident(numberColumn) + " AS UINTEGER)" // short keys sort much faster
	columns := number
	if cut != "" {
		columns += ", CAST(" + cut + " AS BIGINT)"
	}
	err = sess.Exec(ctx, fmt.Sprintf("COPY (SELECT %s FROM (%s) ORDER BY %s) TO %s (FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0)",
		columns, numbered, strings.Join(append(slices.Clone(w.OrderBy), number), ", "), duck.String(path)))
	if duck.OutOfMemory(err) {
		return o, ErrNeedsWrite
	} else if err != nil {
		return o, err
	}
	if o.file, err = openLocal(ctx, path); err != nil {
		return o, err
	}
	var cuts []int
	if cut != "" {
		if cuts, err = o.cuts(); err != nil {
			return o, err
		}
	}
	from, most := 0, int(groupRows)
	for _, to := range append(cuts, int(o.file.TotalRows())) {
		for left := (to - from + most - 1) / most; left > 0; left-- {
			from += (to - from) / left
			o.ends = append(o.ends, from)
		}
	}
	return o, nil
}

// cuts returns the places at which the cut changes, and fills in cutEnds.
func (o *order) cuts() (places []int, err error) {
	var place int
	var cut uint64
	o.cutEnds = map[uint64]int{}
	for g := range o.file.Groups() {
		values, err := o.numbers.Read(o.file, g, 1)
		if err != nil {
			return nil, fmt.Errorf("the cut expression: %w", err)
		}
		for _, now := range values {
			if now != cut {
				if place > 0 {
					o.cutEnds[cut] = place
				}
				cut, places = now, append(places, place)
			}
			place++
		}
	}
	o.cutEnds[cut] = place
	return places, nil
}

// lists returns the numbers from one place on, in a list that runs up to each of ends. It keeps those that pick
// accepts, as it changes them, and expects about so many.
func (o *order) lists(from int, ends []int, expect int, pick func(uint32) (uint32, bool)) ([][]uint32, error) {
	lists, kept := make([][]uint32, 0, len(ends)), make([]uint32, 0, expect)
	place := 0
	for g := 0; g < o.file.Groups() && len(lists) < len(ends); g++ {
		if rows := int(o.file.Rows(g)); place+rows <= from {
			place += rows
			continue
		}
		values, err := o.numbers.Read(o.file, g, 0)
		if err != nil {
			return nil, err
		}
		for _, v := range values {
			if place++; place <= from || len(lists) == len(ends) {
				continue
			}
			if number, ok := pick(uint32(v)); ok {
				kept = append(kept, number)
			}
			if place == ends[len(lists)] {
				lists, kept = append(lists, kept), kept[len(kept):]
			}
		}
	}
	return lists, nil
}
