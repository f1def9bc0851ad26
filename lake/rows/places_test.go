package rows

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
)

// shuffledIDs returns the ids of the top-level columns in a random order.
func (f *fixture) shuffledIDs(random *rand.Rand) (ids []int) {
	fields := f.Load().Metadata.CurrentSchema().Fields()
	for _, i := range random.Perm(len(fields)) {
		ids = append(ids, fields[i].ID)
	}
	return ids
}

// checkPlaces holds a file's chunks to an order of top-level columns, between the schema's first and its last.
// Its own schema must be in the table's order, as some readers go by position.
func (f *fixture) checkPlaces(file iceberg.DataFile, ids []int) {
	f.t.Helper()
	schema := f.Load().Metadata.CurrentSchema()
	var names, middle []string
	for _, field := range schema.Fields() {
		names = append(names, field.Name)
	}
	first, last := names[0], names[len(names)-1]
	for _, id := range ids {
		name, _ := schema.FindColumnName(id)
		middle = append(middle, name)
	}
	middle = append(middle, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(middle, name) })...)
	middle = slices.DeleteFunc(middle, func(name string) bool { return name == first || name == last })
	for by, want := range map[string][]string{"column_id": names, "data_page_offset": slices.Concat([]string{first}, middle, []string{last})} {
		f.check(fmt.Sprintf(`SELECT DISTINCT string_agg(name, ' ' ORDER BY place) AS s FROM (SELECT row_group_id, split_part(path_in_schema, ', ', 1) AS name,
			min(%s) AS place FROM parquet_metadata(%s) GROUP BY ALL) GROUP BY row_group_id`, by, duck.String(localPath(file))), "{'s': "+strings.Join(want, " ")+"}")
	}
}

func TestColumnOrderChangesNeitherRowsNorMetrics(t *testing.T) {
	source, random := newFixture(t, everyType), rand.New(rand.NewPCG(1, 2))
	source.Append(everyTypeRows()...)
	_, plain := source.copyInto("db.plain", everyType)
	for _, listed := range []int{1, 7, 20} {
		f := newFixture(t, everyType)
		ids := f.shuffledIDs(random)[:listed]
		// A dropped column's id and a repeated one are passed over.
		files := f.write(source.read(ReadOptions{}).SQL, WriteOptions{Cut: "id // 3", ColumnOrder: slices.Concat([]int{999}, ids, ids[:1])})
		f.checkPlaces(files[0], ids)
		f.CheckRows(source.Rows())
		f.check(f.read(ReadOptions{}).SQL, f.texts(source.read(ReadOptions{}).SQL)...)
		if got, want := metricsOf(files[0]), metricsOf(plain[0]); !reflect.DeepEqual(got, want) {
			t.Errorf("order %v: metrics\n%v\nwant\n%v", ids, got, want)
		}
	}
}

// Under a layout that orders columns, a rewrite meets its own files beside those of the table's writers.
func TestMoveOfFilesWhoseColumnsLieInDifferentOrders(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, orderBy := range [][]string{nil, {"noise"}} {
		f := newFixture(t, "id long, "+flatTypes)
		for n, order := range [][]int{f.shuffledIDs(random), nil, f.shuffledIDs(random)} {
			source := newFixture(t, "id long, "+flatTypes)
			source.Append(flatRows(random, n*800, 800)...)
			f.write(source.read(ReadOptions{}).SQL, WriteOptions{ColumnOrder: order})
		}
		f.DeleteWhere(func(r row) bool { return r["id"].(int64)%7 == 0 })
		want, old, ids := f.Rows(), f.files(), f.shuffledIDs(random)
		moved := must[[]iceberg.DataFile](t)(f.move(WriteOptions{OrderBy: orderBy, ColumnOrder: ids, Bloom: []string{"s"}}))
		written := must[[]iceberg.DataFile](t)(Write(t.Context(), f.sess, f.Load(), f.read(ReadOptions{}).SQL, WriteOptions{}))
		if got, want := metricsOf(moved[0]), metricsOf(written[0]); !reflect.DeepEqual(got, want) {
			t.Errorf("metrics\n%v\nwant\n%v", got, want)
		}
		f.checkPlaces(moved[0], ids)
		f.check("SELECT path_in_schema AS p FROM parquet_metadata("+duck.String(localPath(moved[0]))+") WHERE bloom_filter_offset > 0", "{'p': s}")
		must[*lake.Table](t)(f.Load().Commit(t.Context(), lake.Change{Operation: table.OpReplace, Add: moved, Remove: append(old.Data, old.Deletes...)}))
		f.CheckRows(want)
	}
}
