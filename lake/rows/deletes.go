package rows

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
)

// Working columns of a scan with equality deletes.
const (
	sequenceColumn  = "sastrugi:sequence"
	partitionColumn = "sastrugi:partition"
)

func keyColumn(id int) string { return "sastrugi:key" + itoa(id) }

// deleteSet is the delete files that apply to some data files.
type deleteSet struct {
	positions  []positionDeletes
	equalities []*equalityDeletes
	keys       map[int][]iceberg.NestedField // the path of each equality key, by field id
	partitions map[string]int64              // a number for each lake.PartitionKey
	bytes      int64
}

// positionDeletes is a position delete file or deletion vector, with the paths of the data files that it may name.
type positionDeletes struct {
	file    lake.File
	targets map[string]bool
}

// equalityDeletes are files with the same key, which either all apply to their own partition or all to every one.
type equalityDeletes struct {
	key    []int
	global bool
	files  []lake.File
	pieces []*piece // once they are staged
}

func collectDeletes(t *lake.Table, files *lake.Files, data []lake.File) (*deleteSet, error) {
	set := &deleteSet{keys: map[int][]iceberg.NestedField{}, partitions: map[string]int64{}}
	if files == nil {
		return set, nil
	}
	targets := map[string]map[string]bool{}
	for _, f := range data {
		for _, d := range files.DeletesFor(f) {
			key := lake.Key(d)
			if targets[key] == nil {
				targets[key] = map[string]bool{}
				if err := set.add(t, d, targets[key]); err != nil {
					return nil, err
				}
			}
			if d.ContentType() == iceberg.EntryContentPosDeletes {
				targets[key][f.FilePath()] = true
			} else if err := cmp.Or(set.checkUUIDKeys(d, f), set.checkNestedKeys(t, d, f)); err != nil {
				return nil, err
			}
		}
	}
	return set, nil
}

func (s *deleteSet) add(t *lake.Table, d lake.File, targets map[string]bool) error {
	if err := checkFiles([]lake.File{d}); err != nil {
		return err
	}
	if size := d.ContentSizeInBytes(); size != nil {
		s.bytes += *size
	} else {
		s.bytes += d.FileSizeBytes()
	}
	if d.ContentType() == iceberg.EntryContentPosDeletes {
		s.positions = append(s.positions, positionDeletes{d, targets})
		return nil
	}
	key, global := slices.Sorted(slices.Values(d.EqualityFieldIDs())), lake.IsGlobalDelete(d)
	if len(key) == 0 {
		return fmt.Errorf("the equality delete file %s names no key", d.FilePath())
	}
	at := slices.IndexFunc(s.equalities, func(e *equalityDeletes) bool { return e.global == global && slices.Equal(e.key, key) })
	if at >= 0 {
		s.equalities[at].files = append(s.equalities[at].files, d)
		return nil
	}
	s.equalities = append(s.equalities, &equalityDeletes{key: key, global: global, files: []lake.File{d}})
	for _, id := range key {
		if s.keys[id] = lastKnown(t, id); s.keys[id] == nil {
			return fmt.Errorf("the key of the equality deletes in %s has field id %d, which no schema of the table has", d.FilePath(), id)
		}
		if err := checkFields(s.keys[id][len(s.keys[id])-1:], true); err != nil {
			return err
		}
	}
	return nil
}

// lastKnown finds a field in the newest schema that has it: a delete still counts after its key column is dropped.
func lastKnown(t *lake.Table, id int) []iceberg.NestedField {
	schemas := slices.SortedFunc(slices.Values(t.Metadata.Schemas()), func(a, b *iceberg.Schema) int { return b.ID - a.ID })
	for _, schema := range slices.Insert(schemas, 0, t.Metadata.CurrentSchema()) {
		if path := pathTo(schema.Fields(), id); path != nil {
			return path
		}
	}
	return nil
}

// addKeys gives a scan of data files the columns that equality deletes are matched on.
func (s *deleteSet) addKeys(sc *scan) error {
	if len(s.keys) == 0 {
		return nil
	}
	return s.addMatchColumns(sc, slices.Sorted(maps.Keys(s.keys)))
}

func (s *deleteSet) addMatchColumns(sc *scan, key []int) error {
	for _, id := range key {
		value, err := sc.value(s.keys[id])
		if err != nil {
			return err
		}
		if path := s.keys[id]; len(path) > 1 {
			// Java, and so every engine, tells a null struct from a struct of nulls, though the specification does not.
			value = "struct_pack(structs := " + sc.structsPresent(path) + ", leaf := " + value + ")"
		}
		sc.add(value, keyColumn(id))
	}
	sc.add(sc.perFileLong(func(p *piece) int64 { return p.file.Sequence }), sequenceColumn)
	sc.add(sc.perFileLong(func(p *piece) int64 {
		key := lake.PartitionKey(p.file)
		if _, ok := s.partitions[key]; !ok {
			s.partitions[key] = int64(len(s.partitions))
		}
		return s.partitions[key]
	}), partitionColumn)
	return nil
}

// withoutEqualityDeletes drops each row whose key, nulls included, is in a later delete file of its partition.
func (r *reader) withoutEqualityDeletes(ctx context.Context, rows string, output []iceberg.NestedField) (string, error) {
	names := make([]string, len(output))
	for i, f := range output {
		names[i] = "d." + sqlquote.Ident(f.Name)
	}
	sql := "SELECT " + strings.Join(names, ", ") + " FROM (" + rows + ") AS d"
	for i, e := range r.deletes.equalities {
		var wanted []int
		alias := "e" + itoa(i)
		compare := func(column, op string) string {
			return alias + "." + sqlquote.Ident(column) + op + "d." + sqlquote.Ident(column)
		}
		conditions := []string{compare(sequenceColumn, " > ")}
		if !e.global {
			conditions = append(conditions, compare(partitionColumn, " = "))
		}
		for _, id := range e.key {
			wanted = append(wanted, r.deletes.keys[id][0].ID)
			conditions = append(conditions, compare(keyColumn(id), " IS NOT DISTINCT FROM "))
		}
		if e.pieces == nil {
			pieces, err := r.stage.whole(ctx, e.files, wanted, false)
			if err != nil {
				return "", err
			}
			e.pieces = pieces
		}
		keys, err := unionScans(r.table, e.pieces, func(s *scan) error { return r.deletes.addMatchColumns(s, e.key) })
		if err != nil {
			return "", err
		}
		// A hot key is deleted many times over, and only the last time matters.
		sequence := sqlquote.Ident(sequenceColumn)
		sql += fmt.Sprintf(" ANTI JOIN (SELECT * EXCLUDE (%[1]s), max(%[1]s) AS %[1]s FROM (%[2]s) GROUP BY ALL) AS %[3]s ON %[4]s",
			sequence, keys, alias, strings.Join(conditions, " AND "))
	}
	return sql, nil
}
