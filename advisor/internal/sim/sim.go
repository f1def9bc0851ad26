// Package sim predicts what stock Trino would read from a table under other layouts, and searches for the best one.
//
// It is pure: a Study is made from a sample of rows, the bounds of the present files, and logged queries. Candidate
// layouts order the sample through package layout, as a rewrite would order the table. The queries are then replayed
// against the resulting bounds and against the real ones by one and the same model of Trino's Parquet reader.
package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/predicate"
)

// Reader holds the settings of Trino's Parquet reader that decide how many bytes it fetches.
type Reader struct {
	SmallFile     float64 // a file below this size is read whole
	MergeDistance float64 // a gap up to this size between two wanted ranges is read too
	// ReportsSkipped says that its figures include what it reads for splits that it then skips.
	ReportsSkipped bool
	// Unsplit describes another engine than Trino: one that opens a file once, and reads no more of its end than the footer.
	Unsplit bool
}

// Fixed traits of Trino's reader, in bytes.
const (
	footerRead = 48 << 10
	splitSize  = 128 << 20 // of a file whose row groups the manifest does not list; each split reads the footer
	bufferSize = 8 << 20   // ranges are merged up to this length
)

// Table is what is known of the table. For a large one it describes only some partitions: see Query.Scale.
type Table struct {
	Schema  *iceberg.Schema
	Columns []Column // as in the schema
	// Stored holds the field ids of the top-level columns in the order that they lie in most of the present files. Nil means the schema's.
	Stored []int
	// Sample holds the columns that a layout or a filter may use.
	Sample *layout.Sample
	// Heads says that the sample was drawn from the starts of some row groups, and not from all rows.
	Heads bool
	// RowBytes is the mean stored size of a row now, by which a rewrite turns a row-group size into rows.
	RowBytes   float64
	Partitions []Partition
	// Aligned names the sampled columns whose range differs from one partition to the next.
	// A cut on one would be of no use in other partitions.
	Aligned []string
}

// Column is how something is stored that a query can read by itself: a top-level column, or a field of a struct.
// A list or a map is read whole.
type Column struct {
	ID     int    // of the top-level column
	Name   string // a field is parent.child
	Nested bool
	Now    Encoding // in the present files
	// Shuffled is how the rewrite would store it if the new order had nothing to do with its values.
	Shuffled Encoding
}

// Encoding describes a column's chunks.
type Encoding struct {
	Width float64 // stored bytes for each row
	// Dictionary is the dictionary page's share of a chunk, or zero if Trino cannot skip by it.
	Dictionary float64
	Bloom      bool
}

// Partition is one partition, or the whole of an unpartitioned table.
type Partition struct {
	Sample []int32 // its rows of Table.Sample
	Files  []File
}

// File is a present data file.
type File struct {
	Bytes  float64
	Footer float64  // its bytes
	Copies float64  // how many files it stands for
	Bounds []Bounds // from the manifest, for each column of the sample
	Groups []Group
	Sample []int32 // its rows of Table.Sample
	// Unlisted says that the manifest has no offsets for its row groups. Otherwise Trino makes each a split of its own.
	Unlisted bool
}

// Group is a present row group.
type Group struct {
	Rows, Bytes float64
	Bounds      []Bounds // from the footer, for each column of the sample
}

// Bounds is what is known of a column in a file or a row group. The zero Bounds knows nothing.
type Bounds struct {
	Min, Max *layout.Value
	NoNulls  bool
	NoValues bool
}

// Query is one logged scan.
type Query struct {
	Shape   string
	Time    time.Time
	Weight  float64 // how many such scans to expect in a day
	Filter  predicate.Expr
	Columns []string // nil if unknown
	// Settled names the columns whose filter the partitions decide, so that it is not tested on rows.
	Settled []string
	// Tested names the columns inside the filter's expressions.
	Tested []string
	// Scale says, for each partition, how many like it the query reads. It is zero where the partition is pruned.
	Scale []float64
	// Reported is what Trino read from the present files. It is zero if unknown.
	Reported float64
	// Protected marks the queries of a shape that a layout under a limit must not make worse at all.
	Protected bool
	// Stops marks a LIMIT without ORDER BY, which ends at the first rows that match.
	Stops bool
	// Top is the column of an ORDER BY with LIMIT whose scan the gateway narrows, and TopRows the limit.
	Top        string
	Descending bool
	TopRows    float64
}

// Sizes are the targets of a rewrite, in bytes.
type Sizes struct{ File, RowGroup int64 }

// Study holds a table and its queries, ready for replay. It is not safe for concurrent use.
type Study struct {
	table   Table
	reader  Reader
	axes    []*axis
	parts   []part
	queries []*query
	train   []*query // the earlier queries of each shape
	test    []*query // the later ones, or all if there are too few to spare any
	present *arrangement
	random  *rand.Rand
	// projectionIDs numbers the ways in which queries use the columns.
	projectionIDs map[string]int
	patterns      map[string]float64 // the residual of each text search so far
}

// part is a Partition with its totals and its own copy of the sample.
type part struct {
	rows, bytes float64
	sample      *layout.Sample
}

// New prepares a study. The same input always gives the same results.
func New(table Table, queries []Query, reader Reader) *Study {
	s := &Study{table: table, reader: reader, random: rand.New(rand.NewPCG(1, 2)), projectionIDs: map[string]int{},
		patterns: map[string]float64{}}
	if table.Heads {
		table.Sample = spreadOut(table)
		s.table = table
	}
	for _, p := range table.Partitions {
		// A rewrite puts rows that tie in no particular order.
		rows := slices.Clone(p.Sample)
		s.random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
		part := part{sample: table.Sample.Subset(rows)}
		for _, f := range p.Files {
			part.bytes += f.Bytes * f.Copies
			for _, g := range f.Groups {
				part.rows += g.Rows * f.Copies
			}
		}
		s.parts = append(s.parts, part)
	}
	domains := make([]domain, len(queries))
	for i, q := range queries {
		domains[i] = s.domainOf(q)
	}
	s.buildAxes(domains)
	for i, q := range queries {
		s.queries = append(s.queries, s.compile(q, domains[i]))
	}
	s.present = s.presentArrangement()
	s.weigh()
	s.holdOut()
	return s
}

func (s *Study) rows() (rows float64) {
	for _, p := range s.parts {
		rows += p.rows
	}
	return rows
}

// Reading is what one query costs.
type Reading struct {
	// Reported is the bytes that Trino counts. Served also has what it reads for the splits that it then skips.
	Reported, Served float64
	Requests         float64
}

// Present replays each query on the present files, by the model alone.
func (s *Study) Present() []Reading {
	readings := make([]Reading, len(s.queries))
	for i, q := range s.queries {
		readings[i] = Reading{q.shown, q.now, q.requests}
	}
	return readings
}
