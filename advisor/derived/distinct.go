package derived

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/rollup"
)

// A rollup by a column that hardly repeats is about as large as the columns that it is made of, and so is a bitmap index.
// One count of distinct values shows that for all the candidates, where a trial would take a pass over the files for each.

const (
	// countedValues is the share of the values, by their hash, that are counted.
	countedValues = 0.125
	// countError allows for a count that is too high.
	countError = 1.1
	// nearlyUnique is the share of new values from which grouping by a column merges next to nothing.
	nearlyUnique = 0.9
	// manyValues is the share from which a Bloom filter serves equality in less room than a bitmap.
	manyValues = 0.25
)

// plainKeys returns the field ids of the keys that are the fact table's own columns, as they are.
func plainKeys(d rollup.Definition) (ids []int) {
	for _, k := range d.Keys {
		if k.Source == 0 && k.Expression == "" && k.Grain == "" {
			ids = append(ids, k.FieldID)
		}
	}
	return ids
}

// countDistinct adds to s.distinct the fields that it lacks.
func (s *study) countDistinct(ctx context.Context, sess *duck.Session, ids []int) error {
	ids = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(ids))), func(id int) bool { _, known := s.distinct[id]; return known })
	if len(ids) == 0 {
		return nil
	}
	var columns, hashes []string
	for _, id := range ids {
		_, path := portable.Path(s.schema, id)
		columns = append(columns, path[0])
		// The hash of a value with its file, or null if it is not counted.
		hash := fmt.Sprintf("hash(%s, %s)", sqlquote.Ident(rows.PathColumn), sqlquote.Name(path...))
		hashes = append(hashes, fmt.Sprintf("CASE WHEN %s < %d THEN %[1]s END", hash, uint64(countedValues*(1<<64))))
	}
	rel, err := rows.Read(ctx, sess, s.Table, nil, s.trial, rows.ReadOptions{Columns: columns, WithPath: true})
	if err != nil {
		return err
	}
	defer rel.Close()
	counts, err := sess.Query(ctx, fmt.Sprintf(`SELECT place - 1, count(DISTINCT value) FROM (
		SELECT unnest(list) AS value, generate_subscripts(list, 1) AS place FROM (SELECT [%s] AS list FROM (%s)))
		WHERE value IS NOT NULL GROUP BY ALL`, strings.Join(hashes, ", "), rel.SQL))
	if err != nil {
		return err
	}
	defer counts.Close()
	var all float64
	for _, f := range s.trial {
		all += float64(f.Count())
	}
	for _, id := range ids {
		s.distinct[id] = 0
	}
	for counts.Next() {
		var place int
		var values float64
		if err := counts.Scan(&place, &values); err != nil {
			return err
		}
		s.distinct[ids[place]] = min(1, values/countedValues/all)
	}
	return counts.Err()
}

// isHopeless reports whether a rollup would surely take over so many bytes, or have as many rows as the table.
func (s *study) isHopeless(d rollup.Definition, limit float64) bool {
	if slices.ContainsFunc(d.Joins, func(j rollup.Join) bool { return !j.Left }) { // the join may drop any of the rows
		return false
	}
	unique := slices.ContainsFunc(plainKeys(d), func(id int) bool { return s.distinct[id] > nearlyUnique })
	return unique || s.leastStorage(d) > countError*limit
}

// leastStorage estimates, on the low side, the bytes of a rollup. It holds each value of each key, and has at least as many
// rows as any key has values.
func (s *study) leastStorage(d rollup.Definition) float64 {
	var share, groups float64
	for _, id := range plainKeys(d) {
		share, groups = share+s.distinct[id]*s.shares[id], max(groups, s.distinct[id])
	}
	for _, m := range d.Measures {
		if m.Source == 0 && m.Func != "count" {
			share += groups * s.shares[m.FieldID]
		}
	}
	return share * s.bytes
}
