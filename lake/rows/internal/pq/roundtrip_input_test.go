package pq

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
)

// testColumns gives each column's value in DuckDB, from a random number h. The edges of each type come often.
var testColumns = []struct{ name, icebergType, sql string }{
	{"flag", "boolean", "h % 3 = 0"},
	{"small", "int", "[-edge - 1, edge, (h % 2000)::INT - 1000, 0][1 + h % 4]::INT"},
	{"big", "long", "[-9223372036854775808, 9223372036854775807, h * 7919, -h][1 + h % 4]::BIGINT"},
	{"single", "float", "['nan', '-0.0', '0.0', '-inf', (h / 7)::VARCHAR][1 + h % 5]::FLOAT"},
	{"wide", "double", "['-0.0', '0.0', 'inf', (h / 7)::VARCHAR][1 + h % 4]::DOUBLE"},
	{"day", "date", "DATE '1970-01-01' + (h % 40000 - 20000)::INT"},
	{"moment", "timestamp", "make_timestamp(h * 1000003 - 500000000000000)"},
	{"price", "decimal(9,2)", "((h % 100000 - 50000) * 0.01)::DECIMAL(9, 2)"},
	{"total", "decimal(18,3)", "((h - 500000000) * 0.001)::DECIMAL(18, 3)"},
	{"word", "string", "['', 'é' || h, '😀', repeat('z', 300) || h][1 + h % 4]"},
	{"essay", "string", "sha256(h::VARCHAR) || sha256(h || 'x')"}, // large enough for its pages to be kept
	{"bytes", "binary", "unhex(['', '00', 'ffff', md5(h::VARCHAR)][1 + h % 4])"},
	{"id", "uuid", "md5(h::VARCHAR)::UUID"},
	{"place", "struct<x long, y string>", "{x: if(h % 3 = 0, NULL, h), y: if(h % 5 = 0, NULL, 'y' || h % 7)}"},
	{"tags", "list<long>", "[h, NULL, -h][:h % 4]"},
	{"seen", "map<string,long>", "map(['a', 'b'][:h % 3], [NULL, h][:h % 3])"},
	{"grid", "list<list<double>>", "[[h / 3, 'nan'::DOUBLE], [], NULL, [NULL, 0.5]][1 + h % 3:h % 5]"},
	{"steps", "list<struct<at long, notes list<string>>>", "[{'at': h, notes: [md5(h::VARCHAR), NULL]}, NULL, {'at': NULL, notes: []}][:h % 4]"},
	// From here on a Mover may be unable to work on a column.
	{"huge", "decimal(25,4)", "((h - 500000000)::HUGEINT * 100000000007)::DECIMAL(25, 4)"},
	{"code", "fixed[3]", "unhex(md5(h::VARCHAR)[:6])"},
}

const (
	primitiveColumns = 13
	movableColumns   = 18
)

// nullPatterns say which values are null, by the row's number n and a random number.
var nullPatterns = []struct{ name, sql string }{
	{"none", "false"}, {"scattered", "coin % 3 = 0"}, {"runs", "n // 37 % 2 = 0"}, {"nearly all", "n <> 1"},
}

var testCodecs = []struct {
	duck  string
	arrow compress.Compression
}{
	{"uncompressed", compress.Codecs.Uncompressed}, {"snappy", compress.Codecs.Snappy}, {"zstd", compress.Codecs.Zstd},
	{"gzip", compress.Codecs.Gzip}, {"lz4_raw", compress.Codecs.Lz4Raw}, {"brotli", compress.Codecs.Brotli},
}

// origin is a writer of input files: DuckDB with the options duck, or else arrow-go.
type origin struct {
	name    string
	duck    string
	arrow   []parquet.WriterProperty
	movable bool
	// shortInts keeps the differences of ints within 32 bits, for arrow-go to read them: see TestOverflowingDeltas.
	shortInts bool
}

func origins() []origin {
	e, plain := parquet.Encodings, parquet.WithDictionaryDefault(false)
	encoded := func(integers, floats, text parquet.Encoding) []parquet.WriterProperty {
		return []parquet.WriterProperty{plain,
			parquet.WithEncodingFor("small", integers), parquet.WithEncodingFor("moment", integers),
			parquet.WithEncodingFor("single", floats), parquet.WithEncodingFor("wide", floats),
			parquet.WithEncodingFor("word", text), parquet.WithEncodingFor("essay", text)}
	}
	all := []origin{
		{name: "DuckDB plain", duck: "PARQUET_VERSION V1, DICTIONARY_SIZE_LIMIT 0", movable: true},
		{name: "DuckDB dictionary", duck: "PARQUET_VERSION V1, DICTIONARY_SIZE_LIMIT 10000", movable: true},
		{name: "DuckDB delta", duck: "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0", shortInts: true, movable: true},
	}
	for _, o := range []origin{
		{name: "plain", arrow: []parquet.WriterProperty{plain, parquet.WithStats(false)}, movable: true},
		{name: "dictionary", arrow: []parquet.WriterProperty{parquet.WithEncodingFor("flag", e.RLE)}, movable: true},
		{name: "full dictionary", arrow: []parquet.WriterProperty{parquet.WithDictionaryPageSizeLimit(300)}, movable: true},
		{name: "delta", arrow: encoded(e.DeltaBinaryPacked, e.Plain, e.DeltaByteArray)},
		{name: "split", arrow: encoded(e.Plain, e.ByteStreamSplit, e.DeltaLengthByteArray), movable: true},
		{name: "delta lengths", arrow: encoded(e.DeltaBinaryPacked, e.Plain, e.DeltaLengthByteArray), movable: true},
		{name: "indexed", arrow: []parquet.WriterProperty{plain, parquet.WithPageIndexEnabled(true)}, movable: true},
	} {
		for i, version := range []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2} {
			options := append(slices.Clone(o.arrow), parquet.WithDataPageVersion(version))
			all = append(all, origin{name: fmt.Sprintf("arrow-go %s v%d", o.name, i+1), arrow: options, movable: o.movable})
		}
	}
	return all
}

// trial is one set of input files. The DuckDB table truth holds their rows, numbered by n.
type trial struct {
	*testing.T
	random *rand.Rand
	sess   *duck.Session
	dir    string
	fields []iceberg.NestedField
	groups []Group
	cells  [][]string // by column and row, as arrow-go shows them
	rows   int
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newTrial(t *testing.T, sess *duck.Session, random *rand.Rand, from origin, codec int, nulls string) *trial {
	tr := &trial{T: t, random: random, sess: sess, dir: t.TempDir()}
	// Half the trials have no short file, so that pages are strung together.
	lengths := []int{300 + random.IntN(200), 300 + random.IntN(200), []int{1 + random.IntN(9), 400}[random.IntN(2)]}
	tr.rows = lengths[0] + lengths[1] + lengths[2]
	var declared, values []string
	for _, c := range testColumns {
		distinct := []int{1, 20, 1_000_000_000, 1_000_000_000}[random.IntN(4)]
		h := fmt.Sprintf("((hash(n + %d) %% %d + %d) %% 1000000000)::BIGINT", random.Uint32(), distinct, random.IntN(100))
		isNull := strings.ReplaceAll(nulls, "coin", fmt.Sprintf("hash(n + %d)", random.Uint32()))
		declared = append(declared, c.name+" "+c.icebergType)
		values = append(values, fmt.Sprintf("if(%s, NULL, list_transform([%s], lambda h: %s)[1]) AS %s", isNull, h, c.sql, c.name))
	}
	tr.fields = laketest.Schema(t, strings.Join(declared, ", ")).Fields()
	edge := math.MaxInt32
	if from.shortInts {
		edge /= 2
	}
	tr.exec("CREATE OR REPLACE TABLE truth AS SELECT n, %s FROM (SELECT n, %d AS edge FROM range(%d) r(n))",
		strings.Join(values, ", "), edge, tr.rows)
	whole := arrowTable(t, tr.export("true", "COMPRESSION uncompressed"))
	tr.cells = cellsOf(whole)

	first := 0
	for _, length := range lengths {
		var data []byte
		if from.duck != "" {
			data = tr.export(fmt.Sprintf("n >= %d AND n < %d", first, first+length), from.duck+", COMPRESSION "+testCodecs[codec].duck)
		} else {
			options := append(slices.Clone(from.arrow), parquet.WithCompression(testCodecs[codec].arrow))
			data = tr.writeWithArrow(whole, first, first+length, nulls != "false", options)
		}
		src, err := Open(bytes.NewReader(data), int64(len(data)))
		must(t, err)
		tr.groups = append(tr.groups, Group{Source: src})
		first += length
	}
	return tr
}

func (tr *trial) exec(format string, args ...any) {
	tr.Helper()
	must(tr, tr.sess.Exec(tr.Context(), fmt.Sprintf(format, args...)))
}

func (tr *trial) export(where, options string) []byte {
	path := filepath.Join(tr.dir, "input.parquet")
	tr.exec("COPY (SELECT * EXCLUDE n FROM truth WHERE %s ORDER BY n) TO %s (%s)", where, sqlquote.String(path), options)
	data, err := os.ReadFile(path)
	must(tr, err)
	return data
}

// writeWithArrow writes small pages, so that each chunk has many.
func (tr *trial) writeWithArrow(table arrow.Table, from, to int, nullable bool, options []parquet.WriterProperty) []byte {
	var fields []arrow.Field
	var columns []arrow.Column
	for i, field := range table.Schema().Fields() {
		field.Nullable = nullable
		part := array.NewChunkedSlice(table.Column(i).Data(), int64(from), int64(to))
		fields, columns = append(fields, field), append(columns, *arrow.NewColumn(field, part))
	}
	options = append(options, parquet.WithStoreDecimalAsInteger(true), parquet.WithBatchSize(100), parquet.WithDataPageSize(500))
	var out bytes.Buffer
	must(tr, pqarrow.WriteTable(array.NewTable(arrow.NewSchema(fields, nil), columns, int64(to-from)), &out, int64(to-from),
		parquet.NewWriterProperties(options...), pqarrow.DefaultWriterProps()))
	return out.Bytes()
}

func arrowTable(t *testing.T, data []byte) arrow.Table {
	t.Helper()
	table, err := pqarrow.ReadTable(t.Context(), bytes.NewReader(data), nil, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	must(t, err)
	return table
}

func cellsOf(table arrow.Table) [][]string {
	cells := make([][]string, table.NumCols())
	for c := range cells {
		for _, part := range table.Column(c).Data().Chunks() {
			for row := range part.Len() {
				cells[c] = append(cells[c], part.ValueStr(row))
			}
		}
	}
	return cells
}
