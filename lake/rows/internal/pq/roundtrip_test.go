package pq

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
)

var seeds = flag.Int("roundtrip.seeds", 1, "how many seeds TestRoundTrips tries; 12 give every writer every codec and pattern of nulls")

// TestRoundTrips builds files in each way that the package can, out of files that DuckDB and arrow-go wrote.
// Both must then read the rows that the files were made from.
func TestRoundTrips(t *testing.T) {
	sess, err := duck.Open(t.Context(), duck.Options{Threads: 1})
	must(t, err)
	defer sess.Close()
	for seed := range *seeds {
		for o, from := range origins() {
			// One seed gives each writer half the patterns of nulls.
			for n := (o + seed) % 2; n < len(nullPatterns); n += 2 {
				codec := (o + n/2*3 + seed/2) % len(testCodecs)
				name := fmt.Sprintf("seed %d/%s/%s/nulls %s", seed, from.name, testCodecs[codec].duck, nullPatterns[n].name)
				t.Run(name, func(t *testing.T) {
					random := rand.New(rand.NewPCG(uint64(seed), uint64(o*len(nullPatterns)+n)))
					tr := newTrial(t, sess, random, from, codec, nullPatterns[n].sql)
					mover := NewMover(Encoding{Codec: testCodecs[codec].arrow, PageBytes: 2000, PageRows: 30 << random.IntN(4),
						DictionaryBytes: 100 << random.IntN(10)}, 2)
					tr.copySubset()
					tr.split()
					tr.join(nil)
					tr.join(mover)
					if got := Movable(tr.shape(movableColumns), tr.groups); got != from.movable {
						t.Fatalf("Movable is %t", got)
					}
					if from.movable {
						tr.dropRows(mover)
						tr.shuffle(mover)
					}
				})
			}
		}
	}
}

// DuckDB computes the deltas of 32-bit integers in 64 bits, and arrow-go refuses those that overflow.
// The error must be the one on which a rewrite lets DuckDB decode the rows.
func TestOverflowingDeltas(t *testing.T) {
	sess, err := duck.Open(t.Context(), duck.Options{Threads: 1})
	must(t, err)
	defer sess.Close()
	tr := &trial{T: t, sess: sess, dir: t.TempDir()}
	tr.exec("CREATE TABLE truth AS SELECT n, if(n %% 2 = 0, 2147483647, -2147483648)::INT AS small FROM range(100) r(n)")
	data := tr.export("true", "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 0")
	src, err := Open(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	shape, err := Conform(src, []iceberg.NestedField{{ID: 1, Name: "small", Type: iceberg.Int32Type{}}})
	must(t, err)
	if err := NewWriter(io.Discard, shape, nil).Append(Group{Source: src}, Group{Source: src}); !errors.Is(err, ErrCannotMove) {
		t.Errorf("joining gave %v", err)
	}
	blooms := map[int]Bloom{1: {FalsePositives: 0.01, MaxBytes: 1 << 10}}
	if err := NewWriter(io.Discard, shape, blooms).Append(Group{Source: src}); !errors.Is(err, ErrCannotMove) {
		t.Errorf("a Bloom filter gave %v", err)
	}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (tr *trial) shape(columns int) *Shape {
	shape, err := Conform(tr.groups[0].Source, tr.fields[:columns])
	must(tr, err)
	return shape
}

func (tr *trial) copySubset() {
	src := tr.groups[0].Source
	columns := slices.Sorted(slices.Values(tr.random.Perm(len(tr.fields))[:6]))
	shape, err := Subset(src, columns)
	must(tr, err)
	var whole, head bytes.Buffer
	must(tr, CopyGroups(&whole, shape, src, 0, 1))
	tr.checkRows("a subset", whole.Bytes(), columns, upTo(int(src.Rows(0))))
	rows := 1 + tr.random.IntN(int(src.Rows(0)))
	must(tr, src.Head(&head, shape, 0, int64(rows)))
	tr.checkRows("a head", head.Bytes(), columns, upTo(rows))
}

func (tr *trial) split() {
	var out bytes.Buffer
	must(tr, tr.groups[0].Split(&out, 1+tr.random.Int64N(200)))
	tr.checkRows("split", out.Bytes(), upTo(len(tr.fields)), upTo(int(tr.groups[0].Rows())))
}

func (tr *trial) join(mover *Mover) {
	runs := [][]Group{tr.groups}
	if tr.random.IntN(2) == 0 {
		runs = [][]Group{tr.groups[:2], tr.groups[2:]}
	}
	tr.build(fmt.Sprintf("joined (with a Mover: %t)", mover != nil), tr.shape(len(tr.fields)), mover, runs, upTo(tr.rows))
}

func (tr *trial) dropRows(mover *Mover) {
	run, first := slices.Clone(tr.groups), 0
	var kept []int
	for i, g := range tr.groups {
		share := []float64{0.5, 0, 0.9}[i]
		for row := range int(g.Rows()) {
			if tr.random.Float64() < share {
				run[i].Gone = append(run[i].Gone, uint32(row))
			} else {
				kept = append(kept, first+row)
			}
		}
		first += int(g.Rows())
	}
	tr.build("with rows dropped", tr.shape(movableColumns), mover, [][]Group{run}, kept)
}

func (tr *trial) shuffle(mover *Mover) {
	order, shape := tr.random.Perm(tr.rows), tr.shape(movableColumns)
	var rows []uint32
	for _, row := range order {
		rows = append(rows, uint32(row))
	}
	spool, err := NewSpool(tr.dir, 20_000) // the rest goes to disk
	must(tr, err)
	defer spool.Close()
	cut := 2 + tr.random.IntN(tr.rows-2)
	src, err := mover.Shuffle(tr.Context(), shape, tr.groups, [][]uint32{rows[:1], rows[1:cut], rows[cut:]}, spool, int64(tr.random.IntN(2))<<30)
	must(tr, err)
	runs := [][]Group{{{Source: src}}, {{Source: src, Index: 1}}, {{Source: src, Index: 2}}}
	tr.build("shuffled", shape.For(src), mover, runs, order)
}

// build writes a row group for each run, with the columns placed at random. The file must hold the given rows of truth.
func (tr *trial) build(what string, shape *Shape, mover *Mover, runs [][]Group, rows []int) {
	blooms := map[int]Bloom{}
	for _, f := range tr.fields {
		if slices.Contains(bloomColumns, f.Name) {
			blooms[f.ID] = Bloom{FalsePositives: 0.01, MaxBytes: 1 << 20}
		}
	}
	var out bytes.Buffer
	w := NewWriter(&out, shape, blooms)
	w.Mover = mover
	w.Place(tr.random.Perm(shape.root.NumFields()))
	for _, run := range runs {
		if err := w.Append(run...); err != nil {
			tr.Fatalf("%s: %v", what, err)
		}
	}
	summary, err := w.Close()
	must(tr, err)
	if summary.Size != int64(out.Len()) || summary.Rows != int64(len(rows)) || len(summary.Splits) != len(runs) {
		tr.Errorf("%s: the summary has %d bytes, %d rows and the splits %v", what, summary.Size, summary.Rows, summary.Splits)
	}
	tr.checkRows(what, out.Bytes(), upTo(shape.root.NumFields()), rows)
	tr.checkSummary(what, shape, summary)
	tr.checkFooter(what, out.Bytes(), shape, summary)
	tr.checkLookups(what)
	// Only a Mover can mend pages that split a row, as arrow-go's do.
	if indexed := checkPageIndex(tr.T, what, out.Bytes()); !indexed && mover != nil {
		tr.Errorf("%s: the file has no page index", what)
	}
}

func (tr *trial) outputPath() string { return filepath.Join(tr.dir, "output.parquet") }

// checkRows reads a file with both readers. It leaves the rows in the DuckDB table got.
func (tr *trial) checkRows(what string, data []byte, columns, rows []int) {
	cells := cellsOf(arrowTable(tr.T, data))
	var names []string
	for i, c := range columns {
		names = append(names, tr.fields[c].Name)
		if len(cells[i]) != len(rows) {
			tr.Fatalf("%s: arrow-go reads %d rows of %s, want %d", what, len(cells[i]), names[i], len(rows))
		}
		for at, row := range rows {
			if cells[i][at] != tr.cells[c][row] {
				tr.Fatalf("%s: arrow-go reads %q in row %d of %s, want %q", what, cells[i][at], at, names[i], tr.cells[c][row])
			}
		}
	}
	must(tr, os.WriteFile(tr.outputPath(), data, 0o600))
	tr.exec("CREATE OR REPLACE TABLE got AS FROM read_parquet(%s)", sqlquote.String(tr.outputPath()))
	// As text, -0 differs from 0.
	text := "row(" + strings.Join(names, ", ") + ")::VARCHAR"
	got, truth := tr.texts("SELECT "+text+" FROM got ORDER BY rowid"), tr.texts("SELECT "+text+" FROM truth ORDER BY n")
	if len(got) != len(rows) {
		tr.Fatalf("%s: DuckDB reads %d rows, want %d", what, len(got), len(rows))
	}
	for at, row := range rows {
		if got[at] != truth[row] {
			tr.Fatalf("%s: DuckDB reads row %d as\n%s, want\n%s", what, at, got[at], truth[row])
		}
	}
}

func (tr *trial) texts(query string, args ...any) (texts []string) {
	result, err := tr.sess.Query(tr.Context(), query, args...)
	must(tr, err)
	defer result.Close()
	for result.Next() {
		var text string
		must(tr, result.Scan(&text))
		texts = append(texts, text)
	}
	must(tr, result.Err())
	return texts
}

func isFloat(t iceberg.Type) bool { return t == iceberg.Float32Type{} || t == iceberg.Float64Type{} }

// checkSummary has DuckDB judge the counts and bounds that a manifest would get for the top-level columns.
func (tr *trial) checkSummary(what string, shape *Shape, summary Summary) {
	var faults []string
	for i, c := range shape.Columns {
		if c.Field.ID > len(tr.fields) {
			continue
		}
		name, stats, isNaN := c.Field.Name, summary.Columns[i], "false"
		if isFloat(c.Field.Type) {
			isNaN = "isnan(" + name + ")"
		}
		claims := []string{
			fmt.Sprintf("count(*) - count(%s) = %d", name, stats.Nulls),
			fmt.Sprintf("count(*) FILTER (%s) = %d", isNaN, stats.NaNs),
		}
		lower, upper := stats.Bounds(c.Field.Type, 0)
		if _, unbounded := c.Field.Type.(iceberg.UUIDType); !unbounded {
			// Another writer's footer may give looser bounds for long strings, so they need only hold.
			const claim = "coalesce(%[1]s(%[2]s) FILTER (NOT %[3]s) %[4]s %[5]s, count(%[2]s) FILTER (NOT %[3]s) = 0)"
			claims = append(claims, fmt.Sprintf(claim, "min", name, isNaN, ">=", tr.literal(c.Field, lower)),
				fmt.Sprintf(claim, "max", name, isNaN, "<=", tr.literal(c.Field, upper)))
		}
		for _, claim := range claims {
			faults = append(faults, fmt.Sprintf("if(%s, NULL, %s)", claim, sqlquote.String(name+": "+claim)))
		}
	}
	if found := tr.texts("SELECT concat_ws(chr(10), " + strings.Join(faults, ", ") + ") FROM got"); found[0] != "" {
		tr.Errorf("%s: the summary is wrong that\n%s", what, found[0])
	}
}

// literal decodes a manifest's bound with iceberg-go, and writes it as SQL.
func (tr *trial) literal(field iceberg.NestedField, bound []byte) string {
	if bound == nil {
		return "NULL"
	}
	value, err := iceberg.LiteralFromBytes(field.Type, bound)
	must(tr, err)
	switch field.Type.(type) {
	case iceberg.BinaryType, iceberg.FixedType:
		return fmt.Sprintf("unhex('%x')", bound)
	}
	return sqlquote.String(value.String())
}

// checkFooter has arrow-go read the counts of the footer, which must add up to the summary's.
func (tr *trial) checkFooter(what string, data []byte, shape *Shape, summary Summary) {
	reader, err := file.NewParquetReader(bytes.NewReader(data))
	must(tr, err)
	defer reader.Close()
	for i, c := range shape.Columns {
		var values, nulls, size int64
		for _, group := range reader.MetaData().RowGroups {
			chunk := group.Columns[i].MetaData
			values, nulls, size = values+chunk.NumValues, nulls+chunk.Statistics.GetNullCount(), size+chunk.TotalCompressedSize
		}
		if want := summary.Columns[i]; values != want.Values || nulls != want.Nulls || size != want.Bytes {
			tr.Errorf("%s: %s has %d values, %d nulls and %d bytes; the summary has %+v", what, c.Field.Name, values, nulls, size, want)
		}
	}
}

var bloomColumns = []string{"small", "big", "word"}

// checkLookups filters the file, so that DuckDB skips row groups by their bounds and Bloom filters. No row may be lost.
func (tr *trial) checkLookups(what string) {
	other := tr.fields[tr.random.IntN(primitiveColumns)].Name
	for _, column := range []string{bloomColumns[tr.random.IntN(len(bloomColumns))], other} {
		ends := fmt.Sprintf("SELECT v::VARCHAR FROM (SELECT unnest([min(%[1]s), max(%[1]s)]) v FROM got) WHERE v IS NOT NULL", column)
		for _, value := range tr.texts(ends) {
			where := " WHERE " + column + " = " + sqlquote.String(value)
			counts := tr.texts("SELECT count(*)::VARCHAR FROM got" + where +
				" UNION ALL SELECT count(*)::VARCHAR FROM read_parquet(" + sqlquote.String(tr.outputPath()) + ")" + where)
			if counts[0] != counts[1] || counts[0] == "0" {
				tr.Errorf("%s:%s finds %v rows in the table and in the file", what, where, counts)
			}
		}
	}
}
