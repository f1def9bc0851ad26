package pq

import (
	"context"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
)

// Inherited is an optional top-level column of longs that a file need not store. Where the file has no value, row n
// has First + n*Step, or null if First is nil.
type Inherited struct {
	Field iceberg.NestedField
	First *int64
	Step  int64
}

// Widen returns a source with the columns of a shape that src conforms to exactly, and after them the inherited ones,
// in full. Those lie in the spool, so the result can be read for as long as the spool can.
func (m *Mover) Widen(ctx context.Context, src *Source, shape *Shape, columns []Inherited, spool *Spool) (*Source, error) {
	counts, firsts := make([]int, src.Groups()), make([]int64, src.Groups()+1)
	for g := range counts {
		counts[g], firsts[g+1] = int(src.Rows(g)), firsts[g]+src.Rows(g)
	}
	wider, err := withColumns(src, shape, columns)
	if err != nil {
		return nil, err
	}
	out, kept := wider.blank(appended{src.r, src.size, spool}, 0, counts...), len(shape.Columns)
	out.Own = src.Own
	for g, group := range out.Meta.RowGroups {
		copy(group.Columns, src.Meta.RowGroups[g].Columns[:kept])
	}
	err = m.each(ctx, len(counts)*len(columns), func(i int, s *scratch) error {
		g, c := i/len(columns), i%len(columns)
		if most := m.encoding.MaxSlots; most > 0 && counts[g] > most {
			return fmt.Errorf("%w: a row group has more than %d rows", ErrCannotMove, most)
		}
		v := s.vector(out.Meta.Schema.Column(kept+c), place{row: counts[g], slot: counts[g]})
		if err := columns[c].fill(v, src, g, firsts[g], s); err != nil {
			return err
		}
		s.rows = appendRange(s.rows[:0], 0, counts[g])
		p := newPacker(v, m.encoding, s, s.raw)
		if err := p.pack(s.rows, columns[c].Field.Type, true); err != nil {
			return err
		}
		s.raw = p.data
		at, err := spool.add(p.data)
		p.describe(out, g, kept+c, src.size+at)
		return err
	})
	out.size = src.size + spool.end.Load()
	out.Meta.SetSourceFileSize(out.size)
	return out, err
}

// withColumns returns a source that has only the schema of Widen's result.
func withColumns(src *Source, shape *Shape, columns []Inherited) (*Source, error) {
	nodes := make(schema.FieldList, len(columns))
	for i, c := range columns {
		nodes[i] = schema.NewInt64Node(c.Field.Name, parquet.Repetitions.Optional, int32(c.Field.ID))
	}
	added, err := schema.NewGroupNode("added", parquet.Repetitions.Required, nodes, NoID)
	if err != nil {
		return nil, err
	}
	meta, footer := *src.Meta, *src.Meta.FileMetaData
	footer.Schema = append(schema.ToThrift(shape.root), schema.ToThrift(added)[1:]...)
	footer.Schema[0].NumChildren = new(int32(shape.root.NumFields() + len(columns)))
	root, err := schema.FromParquet(footer.Schema)
	if err != nil {
		return nil, err
	}
	meta.FileMetaData, meta.Schema = &footer, schema.NewSchema(root.(*schema.GroupNode))
	return &Source{Meta: &meta}, nil
}

// fill gives a vector the column's values in a row group that begins at the file's row first.
func (c Inherited) fill(v vector, src *Source, group int, first int64, s *scratch) error {
	stored, found, err := c.storedIn(src, group)
	if err != nil {
		return err
	}
	clear(v.levels)
	if found {
		asStored := v
		asStored.leaf = stored.leaf()
		if err := asStored.load(stored, place{}, s); err != nil {
			return err
		}
		if asStored.leaf.MaxDefinitionLevel() == 0 {
			fill(v.levels, 1)
		}
	}
	if c.First == nil {
		return nil
	}
	for row, level := range v.levels {
		if level == 0 {
			v.cells[row], v.levels[row] = uint64(*c.First+(first+int64(row))*c.Step), 1
		}
	}
	return nil
}

func (c Inherited) storedIn(src *Source, group int) (stored chunk, found bool, err error) {
	root, column := src.Meta.Schema.Root(), 0
	for i := range root.NumFields() {
		field := root.Field(i)
		if int(field.FieldID()) != c.Field.ID {
			column += countLeaves(field)
			continue
		}
		stored = chunk{src, group, column}
		leaf, isLeaf := field.(*schema.PrimitiveNode)
		if !isLeaf || leaf.PhysicalType() != parquet.Types.Int64 || isRepeated(stored.leaf()) || !stored.movable() {
			return stored, true, fmt.Errorf("%w: %s is not stored as plain longs", ErrCannotMove, c.Field.Name)
		}
		return stored, true, nil
	}
	return stored, false, nil
}

// appended reads a file that goes on in a spool. No read spans the two.
type appended struct {
	file  io.ReaderAt
	size  int64
	spool *Spool
}

func (a appended) ReadAt(p []byte, offset int64) (int, error) {
	if offset < a.size {
		return a.file.ReadAt(p, offset)
	}
	return a.spool.ReadAt(p, offset-a.size)
}
