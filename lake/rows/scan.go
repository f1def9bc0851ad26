package rows

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

// scan builds the SELECT over files that share one physical schema. It refers to their columns by position,
// since names in old files mean nothing.
type scan struct {
	table   *lake.Table
	pieces  []*piece
	root    *pq.Node
	columns []string
	where   []string
	lambdas int
}

// unionScans groups pieces by physical schema, lets build fill in each group's scan, and joins the results.
func unionScans(t *lake.Table, pieces []*piece, build func(*scan) error) (string, error) {
	var scans []*scan
	byTree := map[*pq.Node]*scan{}
	for _, p := range pieces {
		s := byTree[p.tree]
		if s == nil {
			s = &scan{table: t, root: p.tree}
			byTree[p.tree], scans = s, append(scans, s)
		}
		s.pieces = append(s.pieces, p)
	}
	selects := make([]string, len(scans))
	for i, s := range scans {
		if err := build(s); err != nil {
			return "", fmt.Errorf("%s: %w", s.pieces[0].file.FilePath(), err)
		}
		selects[i] = s.sql()
	}
	return union(selects), nil
}

// union nests as a balanced tree, because DuckDB limits how deep a query may be.
func union(selects []string) string {
	if len(selects) == 1 {
		return selects[0]
	}
	half := len(selects) / 2
	return "SELECT * FROM ((" + union(selects[:half]) + ") UNION ALL (" + union(selects[half:]) + "))"
}

func (s *scan) sql() string {
	paths, aliases := make([]string, len(s.pieces)), make([]string, len(s.root.Children))
	for i, p := range s.pieces {
		paths[i] = p.local
	}
	for i := range aliases {
		aliases[i] = "c" + itoa(i)
	}
	sql := "SELECT " + strings.Join(s.columns, ", ") + " FROM " + duck.Parquet(paths...) + " AS f(" + strings.Join(aliases, ", ") + ")"
	if len(s.where) > 0 {
		sql += " WHERE " + strings.Join(s.where, " AND ")
	}
	return sql
}

func (s *scan) add(expr, name string) {
	s.columns = append(s.columns, expr+" AS "+sqlquote.Ident(name))
}

// perFile returns an expression whose value depends on the file that a row is in.
func (s *scan) perFile(t iceberg.Type, value func(*piece) string) string {
	values := make([]string, len(s.pieces))
	for i, p := range s.pieces {
		values[i] = value(p)
	}
	if !slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
		return cast(values[0], t)
	}
	return "(CAST([" + strings.Join(values, ", ") + "] AS " + duck.Type(t) + "[]))[CAST(f.file_index AS BIGINT) + 1]"
}

func (s *scan) perFileLong(value func(*piece) int64) string {
	return s.perFile(iceberg.Int64Type{}, func(p *piece) string { return itoa(value(p)) })
}

func (s *scan) position() string {
	return "(f.file_row_number + " + s.perFileLong(func(p *piece) int64 { return p.firstRow }) + ")"
}

// filter drops the rows that are deleted by position, and those that a sample leaves out.
func (s *scan) filter(isLive func(string) string) {
	if slices.ContainsFunc(s.pieces, func(p *piece) bool { return p.mask != nil }) {
		s.where = append(s.where, isLive("f.file_row_number + "+s.perFileLong(func(p *piece) int64 { return int64(p.slot) << positionBits })))
	}
	if slices.ContainsFunc(s.pieces, func(p *piece) bool { return p.drop > 0 }) {
		salt := s.perFileLong(func(p *piece) int64 { return p.salt })
		limit := s.perFileLong(func(p *piece) int64 { return int64(p.drop * (1 << 40)) })
		s.where = append(s.where, "CAST(hash(f.file_row_number + "+salt+") >> 24 AS BIGINT) >= "+limit)
	}
}

func (s *scan) addColumn(f iceberg.NestedField) error {
	var expr string
	var err error
	switch f.ID {
	case pathField:
		expr = s.perFile(f.Type, func(p *piece) string { return duck.String(p.file.FilePath()) })
	case positionField:
		expr = s.position()
	case numberField:
		expr = "(f.file_row_number + " + s.perFileLong(func(p *piece) int64 { return p.number }) + ")"
	case iceberg.RowIDFieldID, iceberg.LastUpdatedSequenceNumberFieldID:
		expr, err = s.lineage(f)
	default:
		expr, err = s.value([]iceberg.NestedField{f})
	}
	s.add(expr, f.Name)
	return err
}

// lineage gives the value that a row carries, or else the one that it inherits from its file.
func (s *scan) lineage(f iceberg.NestedField) (string, error) {
	inherited := s.perFile(f.Type, func(p *piece) string {
		if first := inheritedLineage(s.table, p.file, f.ID); first != nil {
			return itoa(*first)
		}
		return "NULL"
	})
	if f.ID == iceberg.RowIDFieldID {
		inherited += " + " + s.position()
	}
	stored, err := s.value([]iceberg.NestedField{f})
	return "coalesce(" + stored + ", " + inherited + ")", err
}

// inheritedLineage returns the value of a lineage column that a file's first row inherits, or nil if there is none.
func inheritedLineage(t *lake.Table, f lake.File, id int) *int64 {
	if id != iceberg.RowIDFieldID && t.Metadata.Version() >= 3 {
		// Rows from before an upgrade have no id yet. A rewrite must still store this, or Java would take the rewrite's.
		return &f.Sequence
	}
	return f.FirstRowID()
}

// value reads the last field of a path that starts at a top-level column and leads through structs.
func (s *scan) value(path []iceberg.NestedField) (string, error) {
	node, expr, leaf := s.root, "", path[len(path)-1]
	for depth, f := range path {
		if err := checkStruct(node); err != nil {
			return "", err
		}
		at := node.Index(f.ID)
		if at < 0 {
			return s.absent(leaf)
		}
		node, expr = node.Children[at], childSQL(expr, depth, at)
	}
	expr, err := s.convert(expr, node, leaf.Type)
	return cast(expr, leaf.Type), err
}

// structsPresent counts the structs on a path to a field that are not null.
func (s *scan) structsPresent(path []iceberg.NestedField) string {
	node, expr, count := s.root, "", "0"
	for depth, f := range path[:len(path)-1] {
		at := node.Index(f.ID)
		if at < 0 {
			break
		}
		node, expr = node.Children[at], childSQL(expr, depth, at)
		count += " + CAST(" + expr + " IS NOT NULL AS INTEGER)"
	}
	return count
}

// childSQL is a field of a file by its position: in the struct parent, or at depth 0 among the columns.
func childSQL(parent string, depth, at int) string {
	if depth == 0 {
		return "f.c" + itoa(at)
	}
	return fmt.Sprintf("struct_extract_at(%s, %d)", parent, at+1)
}

// checkStruct refuses fields that cannot be told apart. Reading them as null would lose their values.
func checkStruct(n *pq.Node) error {
	if n.Kind != pq.Struct {
		return fmt.Errorf("column %q is not stored as a struct", n.Name)
	}
	if !n.Identified() {
		return unsupported("columns without field ids (in %q) that schema.name-mapping.default does not cover", n.Name)
	}
	return nil
}

// convert returns an expression that a plain cast turns into type t: expr itself, wherever that will do.
func (s *scan) convert(expr string, n *pq.Node, t iceberg.Type) (string, error) {
	switch t := t.(type) {
	case *iceberg.StructType:
		if n.Kind == pq.Struct {
			return s.convertStruct(expr, n, t)
		}
	case *iceberg.ListType:
		if n.Kind == pq.List {
			e := s.lambda()
			element, err := s.convert(e, n.Children[0], t.Element)
			if element == e {
				return expr, err
			}
			return fmt.Sprintf("list_transform(%s, lambda %s: %s)", expr, e, element), err
		}
	case *iceberg.MapType:
		if n.Kind == pq.Map {
			return s.convertMap(expr, n, t)
		}
	case iceberg.UnknownType:
		return "NULL", nil
	default:
		if n.Kind == pq.Leaf && pq.Holds(n.Leaf, t) {
			return convertLeaf(expr, n, t), nil
		}
	}
	if n.Kind == pq.Ambiguous {
		return "", unsupported("an old Parquet encoding of lists or maps that engines read differently (%q)", n.Name)
	}
	return "", unsupported("column %q is not stored as a %s", n.Name, t)
}

// convertLeaf goes between text and bytes without the escaping that a cast does.
func convertLeaf(expr string, n *pq.Node, t iceberg.Type) string {
	switch t.(type) {
	case iceberg.StringType:
		if !n.IsText() {
			return "decode(" + expr + ")"
		}
	case iceberg.BinaryType, iceberg.FixedType:
		if n.IsText() {
			return "encode(" + expr + ")"
		}
	}
	return expr
}

func (s *scan) lambda() string {
	s.lambdas++
	return "sastrugi_e" + itoa(s.lambdas)
}

func (s *scan) convertStruct(expr string, n *pq.Node, t *iceberg.StructType) (string, error) {
	if err := checkStruct(n); err != nil {
		return "", err
	}
	same := len(n.Children) == len(t.FieldList)
	fields := make([]string, len(t.FieldList))
	for i, f := range t.FieldList {
		var value string
		var err error
		if at := n.Index(f.ID); at < 0 {
			value, err = s.absent(f)
			same = false
		} else {
			stored := fmt.Sprintf("struct_extract_at(%s, %d)", expr, at+1)
			value, err = s.convert(stored, n.Children[at], f.Type)
			same = same && value == stored && at == i && n.Children[at].Name == f.Name
		}
		if err != nil {
			return "", err
		}
		fields[i] = sqlquote.Ident(f.Name) + " := " + cast(value, f.Type)
	}
	if same {
		return expr, nil
	}
	return "CASE WHEN " + expr + " IS NOT NULL THEN struct_pack(" + strings.Join(fields, ", ") + ") END", nil
}

func (s *scan) convertMap(expr string, n *pq.Node, t *iceberg.MapType) (string, error) {
	e := s.lambda()
	storedKey, storedValue := "struct_extract_at("+e+", 1)", "struct_extract_at("+e+", 2)"
	key, err := s.convert(storedKey, n.Children[0], t.KeyType)
	if err != nil {
		return "", err
	}
	value, err := s.convert(storedValue, n.Children[1], t.ValueType)
	if key == storedKey && value == storedValue {
		return expr, err
	}
	return fmt.Sprintf("map_from_entries(list_transform(map_entries(%s), lambda %s: {'key': %s, 'value': %s}))", expr, e, key, value), err
}

// absent gives the value of a field that the files lack.
func (s *scan) absent(f iceberg.NestedField) (string, error) {
	fallback, err := defaultSQL(f.Type, f.InitialDefault)
	if err != nil {
		return "", fmt.Errorf("the default of column %q: %w", f.Name, err)
	}
	if _, nested := f.Type.(iceberg.NestedType); nested {
		return cast(fallback, f.Type), nil
	}
	expr := s.perFile(f.Type, func(p *piece) string {
		value, ok := identityValue(s.table, p.file, f.ID)
		if !ok {
			return cast(fallback, f.Type)
		}
		sql, bad := valueSQL(f.Type, value)
		if bad != nil {
			err = fmt.Errorf("the partition value of column %q: %w", f.Name, bad)
		}
		return sql
	})
	return expr, err
}

func identityValue(t *lake.Table, f iceberg.DataFile, source int) (any, bool) {
	spec := t.Metadata.PartitionSpecByID(int(f.SpecID()))
	if spec == nil {
		return nil, false
	}
	for _, field := range spec.FieldsBySourceID(source) {
		if field.Transform.Equals(iceberg.IdentityTransform{}) {
			return f.Partition()[field.FieldID], true
		}
	}
	return nil, false
}
