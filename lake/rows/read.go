package rows

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
)

// ReadOptions choose the columns of a Relation. The zero value gives every column of the current schema.
type ReadOptions struct {
	Schema  *iceberg.Schema // the current one if nil
	Columns []string        // top-level columns, in the order wanted; all if nil

	WithPath     bool // add PathColumn
	WithPosition bool // add PositionColumn
	WithLineage  bool // add _row_id and _last_updated_sequence_number, which are null before format version 3

	// MaxScratch bounds the bytes copied from a remote store to local disk; DefaultMaxScratch if 0.
	MaxScratch int64
	// Convert, if set, lets Read take ORC and Avro files, whose columns it finds through the name mapping.
	Convert Converter
}

// Relation is a set of rows that a session can query, any number of times, until Close.
type Relation struct {
	SQL string // a SELECT
	// Rows is the number of rows if Exact, and otherwise an upper bound. Read takes it from metadata
	// and position deletes, without running the SQL.
	Rows  int64
	Exact bool

	files   []*piece // if the rows are the live ones of these files, with all their columns
	lineage bool     // and with their lineage
	// numbered is SQL with numberColumn, which counts the rows of the files from 0.
	numbered func(context.Context) (string, error)
	close    func() error
}

// Close frees the relation's scratch files and memory.
func (r Relation) Close() error {
	if r.close == nil {
		return nil
	}
	return r.close()
}

// Read returns the live rows of some data files. The deletes come from files, which may be nil if there are none.
//
// Columns are matched by field id at every depth. One that a file lacks takes the file's identity partition
// value, or else its initial default, or else null. Remote files are copied to the session's scratch folder.
func Read(ctx context.Context, sess *duck.Session, t *lake.Table, files *lake.Files, data []lake.File, o ReadOptions) (Relation, error) {
	r, err := newReader(sess, t, files, data, o)
	if err != nil {
		return Relation{}, fmt.Errorf("read %s: %w", t.Name, err)
	}
	rel, err := r.read(ctx, data)
	if err != nil {
		return Relation{}, errors.Join(fmt.Errorf("read %s: %w", t.Name, err), r.close())
	}
	return rel, nil
}

// reader builds one Relation.
type reader struct {
	sess    *duck.Session
	table   *lake.Table
	options ReadOptions
	fields  []iceberg.NestedField // the columns asked for
	deletes *deleteSet
	stage   *stager
	release func()
}

func newReader(sess *duck.Session, t *lake.Table, files *lake.Files, data []lake.File, o ReadOptions) (r *reader, err error) {
	if o.Schema == nil {
		o.Schema = t.Metadata.CurrentSchema()
	}
	r = &reader{sess: sess, table: t, options: o, release: func() {}}
	if r.fields, err = chooseFields(o.Schema, o.Columns); err != nil {
		return nil, err
	}
	if r.deletes, err = collectDeletes(t, files, data); err != nil {
		return nil, err
	}
	if err := errors.Join(checkFields(slices.Concat(r.fields, r.extraFields()), true), checkFiles(readable(data, o.Convert))); err != nil {
		return nil, err
	}
	r.stage, err = newStager(sess, t, o.MaxScratch)
	r.stage.convert = o.Convert
	return r, err
}

func chooseFields(schema *iceberg.Schema, names []string) ([]iceberg.NestedField, error) {
	all := schema.Fields()
	if names == nil {
		return all, nil
	}
	var fields []iceberg.NestedField
	for _, name := range names {
		at := slices.IndexFunc(all, func(f iceberg.NestedField) bool { return f.Name == name })
		if at < 0 {
			at = slices.IndexFunc(all, func(f iceberg.NestedField) bool { return strings.EqualFold(f.Name, name) })
		}
		if at < 0 {
			return nil, fmt.Errorf("there is no column %q", name)
		}
		if !slices.ContainsFunc(fields, func(f iceberg.NestedField) bool { return f.ID == all[at].ID }) {
			fields = append(fields, all[at])
		}
	}
	return fields, nil
}

// The ids that Iceberg reserves for a row's file and position.
const (
	pathField     = 2147483646
	positionField = 2147483645
)

// numberField is an id that no column can have.
const (
	numberField  = -1
	numberColumn = "sastrugi:number"
)

func (r *reader) extraFields() (fields []iceberg.NestedField) {
	if r.options.WithPath {
		fields = append(fields, iceberg.NestedField{ID: pathField, Name: PathColumn, Type: iceberg.StringType{}})
	}
	// A SELECT needs a column, even when the caller only counts.
	if r.options.WithPosition || len(r.fields) == 0 && !r.options.WithPath {
		fields = append(fields, iceberg.NestedField{ID: positionField, Name: PositionColumn, Type: iceberg.Int64Type{}})
	}
	if r.options.WithLineage {
		fields = append(fields, lineageFields()...)
	}
	return fields
}

func lineageFields() []iceberg.NestedField {
	return []iceberg.NestedField{iceberg.RowID(), iceberg.LastUpdatedSequenceNumber()}
}

// wanted returns the ids of the top-level columns that must be fetched from a data file.
func (r *reader) wanted() []int {
	var ids []int
	for _, f := range slices.Concat(r.fields, r.extraFields()) {
		ids = append(ids, f.ID)
	}
	for _, path := range r.deletes.keys {
		ids = append(ids, path[0].ID)
	}
	return ids
}

func (r *reader) close() error {
	r.release()
	return r.stage.close()
}

func (r *reader) read(ctx context.Context, data []lake.File) (Relation, error) {
	pieces, err := r.stage.whole(ctx, data, r.wanted(), len(r.fields) == r.options.Schema.NumFields())
	if err != nil {
		return Relation{}, err
	}
	rel, err := r.relation(ctx, pieces)
	if o := r.options; o.Columns == nil && len(r.fields) > 0 && !o.WithPath && !o.WithPosition {
		rel.files, rel.lineage = pieces, o.WithLineage
	}
	return rel, err
}

func (r *reader) relation(ctx context.Context, pieces []*piece) (Relation, error) {
	rel := Relation{Exact: len(r.deletes.equalities) == 0, close: r.close}
	output := slices.Concat(r.fields, r.extraFields())
	if len(pieces) == 0 {
		nulls := make([]string, len(output))
		for i, f := range output {
			nulls[i] = cast("NULL", f.Type) + " AS " + sqlquote.Ident(f.Name)
		}
		rel.SQL = "SELECT " + strings.Join(nulls, ", ") + " WHERE false"
		return rel, nil
	}

	masks, err := r.deletes.loadMasks(ctx, r.table, pieces)
	if err != nil {
		return Relation{}, err
	}
	var number int64
	for i, p := range pieces {
		p.slot, p.mask, p.number, number = i, masks[i], number, number+p.rows
		rel.Rows += p.rows - masks[i].count()
	}
	var isLive func(string) string
	isLive, r.release = r.sess.Hook(liveRows(masks))

	rel.numbered = func(ctx context.Context) (string, error) {
		return r.query(ctx, pieces, append(output, iceberg.NestedField{ID: numberField, Name: numberColumn}), isLive)
	}
	rel.SQL, err = r.query(ctx, pieces, output, isLive)
	return rel, err
}

func (r *reader) query(ctx context.Context, pieces []*piece, output []iceberg.NestedField, isLive func(string) string) (string, error) {
	sql, err := unionScans(r.table, pieces, func(s *scan) error {
		for _, f := range output {
			if err := s.addColumn(f); err != nil {
				return err
			}
		}
		s.filter(isLive)
		return r.deletes.addKeys(s)
	})
	if err != nil || len(r.deletes.equalities) == 0 {
		return sql, err
	}
	return r.withoutEqualityDeletes(ctx, sql, output)
}

func cast(expr string, t iceberg.Type) string { return "CAST(" + expr + " AS " + duck.Type(t) + ")" }

func itoa[T int | int64](n T) string { return strconv.FormatInt(int64(n), 10) }
