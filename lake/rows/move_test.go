package rows

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
)

// flatTypes has no small decimals, which iceberg-go does not store as the specification says.
const flatTypes = `b boolean, i int, f float, d double, d20 decimal(20,2), d38 decimal(38,0), day date, clock time, ts timestamp, tz timestamptz,
	s string, u uuid, raw binary, fx fixed[3], at struct<x double, z int>, noise string, nothing string`

// flatRows mixes the edge values of every type, in long runs and short ones, with values that no dictionary would hold.
func flatRows(random *rand.Rand, first, n int) (rows []row) {
	edges, pick := everyTypeRows(), 0
	for id := first; id < first+n; id++ {
		if id%300 < 100 || random.IntN(40) == 0 {
			pick = random.IntN(len(edges))
		}
		r := maps.Clone(edges[pick])
		r["id"], r["noise"] = id, fmt.Sprintf("%x", []uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()})
		r["at"] = []any{nil, row{}, row{"x": random.NormFloat64(), "z": -random.IntN(40)}}[random.IntN(3)]
		for _, name := range []string{"d9", "d18", "tags", "seen"} {
			delete(r, name)
		}
		rows = append(rows, r)
	}
	return rows
}

func (f *fixture) move(o WriteOptions) ([]iceberg.DataFile, error) {
	o.Partition = map[int]any{}
	return Move(f.t.Context(), f.sess, f.Load(), f.read(ReadOptions{}), o)
}

func metricsOf(d iceberg.DataFile) []any {
	return []any{d.Count(), d.ValueCounts(), d.NullValueCounts(), d.NaNValueCounts(), d.LowerBoundValues(), d.UpperBoundValues()}
}

// DuckDB's writer is the reference for the order and the metrics, and iceberg-go's reader for the rows.
func TestMoveEqualsWrite(t *testing.T) {
	byPosition := func(f *fixture) {
		f.DeleteWhere(func(r row) bool { id := r["id"].(int64); return id%7 == 0 && id < 900 || id >= 1600 })
	}
	for i, c := range []struct {
		name, codec, pages string
		change             func(*fixture)
		o                  WriteOptions
		shuffled           bool
		groups             int
	}{
		{"merge", "zstd", "1", nil, WriteOptions{}, false, 1},
		{"position deletes", "snappy", "2", byPosition, WriteOptions{Bloom: []string{"s", "id"}}, false, 1},
		{"equality deletes", "gzip", "1", func(f *fixture) { f.DeleteEqual(row{"i": 34}) }, WriteOptions{OrderBy: []string{"id"}}, true, 1},
		{"sort", "zstd", "2", byPosition, WriteOptions{OrderBy: []string{"s DESC", "noise"}, Bloom: []string{"d20"}}, true, 1},
		{"new codec", "snappy", "1", func(f *fixture) { f.SetProperty("write.parquet.compression-codec", "lz4_raw") }, WriteOptions{}, true, 1},
		{"cut", "uncompressed", "1", nil, WriteOptions{OrderBy: []string{"id % 3", "noise"}, Cut: "id % 3"}, true, 3},
		{"two writers", "zstd", "2", func(f *fixture) {
			f.write("SELECT * REPLACE (id + 5000 AS id) FROM ("+f.read(ReadOptions{}).SQL+")", WriteOptions{})
		}, WriteOptions{}, true, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			id := "id long not null, "
			if c.name == "two writers" { // DuckDB makes every column optional
				id = "id long, "
			}
			f := newFixture(t, id+flatTypes, laketest.Property("write.parquet.compression-codec", c.codec),
				laketest.Property(table.ParquetPageVersionKey, c.pages), laketest.Property("write.parquet.page-size-bytes", "3000"),
				laketest.Property("write.parquet.dict-size-bytes", "2000"))
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for n := range 3 {
				if c.shuffled {
					f.Append(flatRows(random, n*800, 800)...)
				} else { // iceberg-go begins every chunk with a dictionary, which leaves no pages to keep
					source := newFixture(t, id+flatTypes)
					source.Append(flatRows(random, n*800, 800)...)
					f.write(source.read(ReadOptions{}).SQL, WriteOptions{})
				}
			}
			if c.change != nil {
				c.change(f)
			}
			want, old := f.Rows(), f.files()
			moved := must[[]iceberg.DataFile](t)(f.move(c.o))
			written := must[[]iceberg.DataFile](t)(Write(t.Context(), f.sess, f.Load(), f.read(ReadOptions{}).SQL, c.o))
			if len(moved) != 1 || len(moved[0].SplitOffsets()) != c.groups {
				t.Fatalf("%d files, with the row groups %v", len(moved), moved[0].SplitOffsets())
			}
			if got, want := metricsOf(moved[0]), metricsOf(written[0]); !reflect.DeepEqual(got, want) {
				t.Errorf("metrics\n%v\nwant\n%v", got, want)
			}
			numbered := func(d iceberg.DataFile) string {
				return "SELECT *, file_row_number FROM " + duck.Parquet(localPath(d))
			}
			f.check("(" + numbered(moved[0]) + ") EXCEPT (" + numbered(written[0]) + ")")
			f.check("SELECT created_by LIKE 'sastrugi%' AS s FROM parquet_file_metadata("+duck.String(localPath(moved[0]))+")", fmt.Sprintf("{'s': %v}", c.shuffled))
			f.check("SELECT encodings FROM parquet_metadata([" + duck.String(localPath(moved[0])) + ", " + duck.String(localPath(written[0])) +
				"]) WHERE path_in_schema = 'u' AND encodings LIKE '%DICT%'")
			must[*lake.Table](t)(f.Load().Commit(t.Context(), lake.Change{Operation: table.OpReplace, Add: moved, Remove: append(old.Data, old.Deletes...)}))
			f.CheckRows(want)
		})
	}
}

func TestMoveLeavesToWriteWhatItCannotDo(t *testing.T) {
	const noise = "SELECT md5(i::VARCHAR) || repeat('x', %d) s FROM range(%d) t(i)"
	sorted := WriteOptions{OrderBy: []string{"s"}}
	f := newFixture(t, "s string")
	f.write(fmt.Sprintf(noise, 17<<20, 1)+" UNION ALL "+fmt.Sprintf(noise, 0, 5000), WriteOptions{})
	if _, err := f.move(sorted); !errors.Is(err, ErrNeedsWrite) {
		t.Errorf("a value of 17 MiB: %v", err)
	}
	f = newFixture(t, "id long, s string", laketest.Property("write.parquet.compression-codec", "uncompressed"),
		laketest.Property("write.parquet.dict-size-bytes", "150000"))
	for n := range 2 {
		f.write(fmt.Sprintf("SELECT i AS id, repeat('x', 1000) || (i %% 100 + %d) AS s FROM range(10000) t(i)", n*100), WriteOptions{})
	}
	if _, err := f.move(WriteOptions{OrderBy: []string{"id"}, RowGroupSize: 1 << 20}); !errors.Is(err, ErrNeedsWrite) {
		t.Errorf("values that outgrow their dictionaries: %v", err)
	}
	f = newFixture(t, "s string")
	f.write(fmt.Sprintf(noise, 10000, 7000), WriteOptions{})
	f.sess = must[*duck.Session](t)(duck.Open(t.Context(), duck.Options{Memory: duck.MinMemory}))
	t.Cleanup(func() { f.sess.Close() })
	if _, err := f.move(sorted); !errors.Is(err, ErrNeedsWrite) {
		t.Errorf("a row group larger than memory: %v", err)
	}
}

func TestMoveOfAColumnLargerThanMemory(t *testing.T) {
	f := newFixture(t, "id long, k long, s list<string>", laketest.Property("write.parquet.compression-codec", "snappy"))
	f.write("SELECT i AS id, nullif(hash(i) % 50, 7) AS k, [repeat(md5(i::VARCHAR), 16), NULL, repeat(md5(i || 'x'), 48)][:i % 4] AS s FROM range(90000) t(i)", WriteOptions{RowGroupSize: 1 << 19})
	f.DeleteEqual(row{"k": 3})
	f.sess = must[*duck.Session](t)(duck.Open(t.Context(), duck.Options{Memory: duck.MinMemory}))
	t.Cleanup(func() { f.sess.Close() })
	// The second order leaves most batches out of each segment, and without one each batch is a segment.
	for _, terms := range [][]string{{"k", "id"}, {"id DESC"}, nil} {
		moved := must[[]iceberg.DataFile](t)(f.move(WriteOptions{OrderBy: terms, RowGroupSize: 1 << 19}))
		terms = append(terms, "id")
		const digest = "SELECT count(*) n, sum(hash(place, id, k, h)) h FROM (SELECT %s AS place, id, k, h FROM %s)"
		f.check(fmt.Sprintf(digest, "file_row_number + 1", "(SELECT id, k, hash(s) h, file_row_number FROM "+duck.Parquet(localPath(moved[0]))+")"),
			f.texts(fmt.Sprintf(digest, "row_number() OVER (ORDER BY "+strings.Join(terms, ", ")+")", "(SELECT id, k, hash(s) h FROM ("+f.read(ReadOptions{}).SQL+"))"))...)
	}
}

func TestMoveOfOnlyDeletedRowsWritesNothing(t *testing.T) {
	f := newFixture(t, "s string")
	f.write("SELECT md5(i::VARCHAR) s FROM range(5000) t(i)", WriteOptions{})
	f.DeleteWhere(func(row) bool { return true })
	for _, order := range [][]string{nil, {"s"}} {
		if files, err := f.move(WriteOptions{OrderBy: order}); err != nil || len(files) != 0 {
			t.Errorf("order %v: %d files, %v", order, len(files), err)
		}
	}
}
