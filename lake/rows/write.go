package rows

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows/internal/pq"
)

const (
	// vectorRows is the step in which DuckDB sizes row groups.
	vectorRows = 2048
	// guessedRowBytes stands in for the stored size of a row where nothing is known of it.
	guessedRowBytes = 100
	// cutSlack lets a run that is a little over the row-group size stay one row group.
	cutSlack = 1.5
)

// WriteOptions shape the files that Write makes. The zero value follows the table's properties.
type WriteOptions struct {
	// OrderBy holds ORDER BY terms over the table's columns. The files of a partition, and their row groups,
	// are then consecutive ranges of that order. Without terms, the rows of an unpartitioned table keep the query's order.
	OrderBy []string
	// Cut is an integer expression that never falls along the order. Rows with different values never share a row group.
	Cut string
	// Ranges, if over 1, has the rows sorted in at least so many parts, which takes less memory. The query then runs
	// once for each, and must give the same rows every time.
	Ranges int
	// SortColumns get bounds in the manifest even where the table's default metrics mode gives none.
	SortColumns []string
	// SortOrderID is recorded in each file's entry. Leave it 0 unless OrderBy is exactly that sort order.
	SortOrderID int

	FileSize, RowGroupSize int64    // in stored bytes; see Sizes
	RowBytes               float64  // a row's expected stored size, which turns RowGroupSize into rows; the table's mean if 0
	Bloom                  []string // columns that get Bloom filters, besides those that the table's properties name
	// ColumnOrder holds field ids of top-level columns, in the order that their bytes are to lie in a row group.
	// The schema's first and last columns stay where they are, and the file's own schema keeps the table's order.
	ColumnOrder []int

	// WithLineage stores the query's _row_id and _last_updated_sequence_number columns.
	WithLineage bool
	// Partition, if not nil, is the caller's word that every row has these values of the current spec's fields.
	Partition map[int]any
	// Prefix starts the name of each file.
	Prefix string
	// Progress, if set, is told of rows as they reach their files. It is called from several goroutines.
	Progress func(rows int64)
}

// Write stores the rows of a SELECT as data files of the table's current schema and partition spec, and commits
// nothing. Columns are matched by name and cast. The files come in order. After an error none is left behind.
//
// DuckDB sorts and encodes into scratch files, whose row groups are then dealt out to the real files. So the
// sizes and boundaries of files are exact, where DuckDB's own rotation of files would give up the order.
func Write(ctx context.Context, sess *duck.Session, t *lake.Table, query string, o WriteOptions) ([]iceberg.DataFile, error) {
	files, err := write(ctx, sess, t, query, o)
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", t.Name, err)
	}
	return files, nil
}

func write(ctx context.Context, sess *duck.Session, t *lake.Table, query string, o WriteOptions) ([]iceberg.DataFile, error) {
	w, err := newWriter(t, o)
	if err != nil {
		return nil, err
	}
	var computed []partitionField
	if o.Partition == nil {
		if computed, err = partitionFields(w.spec, t.Metadata.CurrentSchema()); err != nil {
			return nil, err
		}
	}
	dir, err := sess.Scratch()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	dirs := []string{dir}
	if o.Ranges > 1 && len(o.OrderBy) > 0 {
		dirs, err = w.copyInRanges(ctx, sess, w.conformed(query), computed, dir)
	} else {
		err = w.copy(ctx, sess, w.conformed(query), computed, dir)
	}
	if err != nil {
		return nil, err
	}
	partitions, err := w.collect(ctx, dirs, computed)
	if err != nil {
		return nil, err
	}
	if err := w.startMover(sess); err != nil {
		return nil, err
	}
	return w.publish(ctx, partitions)
}

// conformed gives the rows of a query the columns of a file.
func (w *writer) conformed(query string) string {
	columns := make([]string, len(w.fields))
	for i, f := range w.fields {
		value := cast("q."+sqlquote.Ident(f.Name), f.Type)
		if _, nested := f.Type.(iceberg.NestedType); nested && f.Required { // other columns are checked by their null counts
			value = "coalesce(" + value + ", error(" + duck.String(errRequired(f).Error()) + "))"
		}
		columns[i] = value + " AS " + sqlquote.Ident(f.Name)
	}
	return "SELECT " + strings.Join(columns, ", ") + " FROM (" + query + "\n) AS q"
}

// copy fills dir: with one file, or one for each partition and Cut.
// A file's columns are the table's, then the computed partition values, then the Cut.
func (w *writer) copy(ctx context.Context, sess *duck.Session, rows string, computed []partitionField, dir string) error {
	options, err := encodingOptions(w.table.Metadata.Properties())
	if err != nil {
		return err
	}
	// A row group is held whole, more than once, by each thread that encodes one.
	options = append(options, "ROW_GROUP_SIZE "+itoa(w.groupRows()), "ROW_GROUP_SIZE_BYTES "+itoa(sess.Memory()/int64(6*sess.Threads())))

	keys, order := splitKeys(computed, w.Cut), strings.Join(w.OrderBy, ", ")
	if len(keys) == 0 {
		if order != "" {
			rows = "SELECT * FROM (" + rows + ") ORDER BY " + order
		}
		return sess.Exec(ctx, fmt.Sprintf("COPY (%s) TO %s (%s)", rows, duck.String(filepath.Join(dir, "rows.parquet")), strings.Join(options, ", ")))
	}
	names := make([]string, len(keys))
	for i := range keys {
		names[i] = "sastrugi_split" + itoa(i)
		keys[i] += " AS " + names[i]
	}
	options = append(options, "PARTITION_BY ("+strings.Join(names, ", ")+")", "WRITE_PARTITION_COLUMNS true", "HIVE_FILE_PATTERN false")
	if order != "" {
		options = append(options, "ORDER_BY ("+order+")")
	}
	return sess.Exec(ctx, fmt.Sprintf("COPY (SELECT *, %s FROM (%s)) TO %s (%s)", strings.Join(keys, ", "), rows, duck.String(dir), strings.Join(options, ", ")))
}

func splitKeys(computed []partitionField, cut string) (keys []string) {
	for _, p := range computed {
		keys = append(keys, p.sql)
	}
	if cut != "" {
		keys = append(keys, "CAST("+cut+" AS BIGINT)")
	}
	for _, p := range computed {
		if predicate.IsFloat(p.result) { // -0.0 and 0.0 are one value to DuckDB, and two partitions to Iceberg
			keys = append(keys, "(signbit("+p.sql+") AND "+p.sql+" = 0)")
		}
	}
	return keys
}

func (w *writer) groupRows() int64 {
	rowBytes := w.RowBytes
	if rowBytes <= 0 {
		rowBytes = meanRowBytes(w.table)
	}
	rows := float64(w.RowGroupSize) / rowBytes
	if w.Cut != "" {
		rows *= cutSlack
	}
	return max(1, int64(math.Round(min(rows, 1<<30)/vectorRows))) * vectorRows
}

func meanRowBytes(t *lake.Table) float64 {
	total := func(key string) float64 {
		n, _ := strconv.ParseFloat(lake.SummaryOf(t.Head(""), key), 64)
		return n
	}
	// In tiny files the footers outweigh the rows.
	if rows, size := total("total-records"), total("total-files-size"); size > 0 && rows > 1000*total("total-data-files") {
		return size / rows
	}
	return guessedRowBytes
}

// collect sorts the row groups that DuckDB wrote into partitions, each in order.
func (w *writer) collect(ctx context.Context, dirs []string, computed []partitionField) ([]*partition, error) {
	var paths []string
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	byKey := map[string]*partition{}
	for _, path := range paths {
		src, err := openLocal(ctx, path)
		if err != nil {
			return nil, err
		}
		if src.Own = true; src.TotalRows() == 0 {
			continue
		}
		found, err := w.identify(src, computed)
		if err != nil {
			return nil, err
		}
		key := fmt.Sprintf("%#v", found.values)
		if p := byKey[key]; p != nil {
			p.groups = append(p.groups, found.groups...)
		} else {
			byKey[key] = found
		}
	}
	var partitions []*partition
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		slices.SortStableFunc(byKey[key].groups, func(a, b rowGroup) int { return cmp.Compare(a.cut, b.cut) })
		partitions = append(partitions, byKey[key])
	}
	return partitions, nil
}

// identify reads a scratch file's partition values and Cut from its last columns.
func (w *writer) identify(src *pq.Source, computed []partitionField) (*partition, error) {
	shape, err := pq.Conform(src, w.stored)
	if err != nil {
		return nil, err
	}
	p := &partition{values: w.partitionValues(w.Partition), shape: shape}
	for i, field := range computed {
		if p.values[field.id], err = firstValue(src, len(shape.Columns)+i, field.result); err != nil {
			return nil, err
		}
	}
	var cut int64
	if w.Cut != "" {
		value, err := firstValue(src, len(shape.Columns)+len(computed), iceberg.Int64Type{})
		if err != nil {
			return nil, err
		}
		var ok bool
		if cut, ok = value.(int64); !ok {
			return nil, errors.New("the cut expression is null for some row")
		}
	}
	p.add(src, cut)
	return p, nil
}
