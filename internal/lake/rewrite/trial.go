package rewrite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/sqlquote"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const (
	// A first, small sample gives the width of a row.
	probeRows  = 256
	probeBytes = 4 << 20
	// ordinaryRatio is how well rows compress whatever their order. Only those that do better can lose much by a sort.
	ordinaryRatio = 8
	// A trial reads at most trialBytes of the files, and keeps about trialDecoded of rows.
	trialRows    = 100_000
	trialBytes   = 128 << 20
	trialDecoded = 32 << 20
)

// Forecast gives the sizes of a group's rows, as multiples of the size of its files.
type Forecast struct {
	Decoded float64 // as a sort holds them
	Written float64 // in the new files
}

// Forecast measures a sample of the group's largest partition. If its rows compress unusually well, it also writes
// them in the new order, to nowhere: values that lay together may be scattered by it, and take many times the room.
func (e Executor) Forecast(ctx context.Context, t *lake.Table, g Group) (f Forecast, err error) {
	f = Forecast{Decoded: 1, Written: 1}
	if countRows(g.Data) == 0 {
		return f, nil
	}
	p := largestPart(t, g)
	stored := float64(countBytes(p.data)) / float64(countRows(p.data))
	j := &job{Executor: e, Group: g, table: t}
	measure := func() error {
		width, err := j.rowWidth(ctx, p)
		f.Decoded = width / stored
		if err != nil || f.Decoded <= ordinaryRatio {
			return err
		}
		written, err := j.tryWriting(ctx, p, width)
		f.Written = written / stored
		return err
	}
	err = j.withSession(ctx, func() error { return j.frugally(ctx, measure) })
	return f, err
}

func largestPart(t *lake.Table, g Group) part {
	return slices.MaxFunc(split(g.Data, t.Metadata.DefaultPartitionSpec()), func(a, b part) int {
		return cmp.Compare(countRows(a.data), countRows(b.data))
	})
}

// Scratch estimates the local disk that Run will use for a group with a forecast. Partitions are written in turn, so the
// largest decides.
func (e Executor) Scratch(ctx context.Context, t *lake.Table, files *lake.Files, g Group, f Forecast) (int64, error) {
	j := &job{Executor: e, Group: g, table: t}
	l, err := j.layout()
	if err != nil || len(g.Data) == 0 {
		return 0, err
	}
	p, memory := largestPart(t, g), engineMemory(cmp.Or(e.Memory, duck.DefaultMemory))
	stored := countBytes(p.data)
	isEquality := func(d lake.File) bool { return d.ContentType() == iceberg.EntryContentEqDeletes }
	need, err := rows.Outlook{
		Data: p.data, Options: j.options(l, p), Memory: memory, Threads: duck.Threads(e.Threads, memory), Sorts: l.Kind != "",
		Joins:   slices.ContainsFunc(p.data, func(f lake.File) bool { return slices.ContainsFunc(files.DeletesFor(f), isEquality) }),
		Written: int64(f.Written * float64(stored)), Decoded: int64(f.Decoded * float64(stored)),
	}.Scratch(ctx, t)
	if _, local := storage.LocalPath(p.data[0].FilePath()); !local {
		need += stored
	}
	return need, err
}

func countBytes[F iceberg.DataFile](files []F) (n int64) {
	for _, f := range files {
		n += f.FileSizeBytes()
	}
	return n
}

// rowWidth returns the mean size of a part's rows in memory.
func (j *job) rowWidth(ctx context.Context, p part) (width float64, err error) {
	sample, err := rows.Sample(ctx, j.Session, j.table, &lake.Files{Data: p.data}, rows.SampleOptions{Rows: probeRows, Bytes: probeBytes})
	if err != nil {
		return 0, err
	}
	defer sample.Close()
	var widths []string
	for _, f := range j.table.Metadata.CurrentSchema().Fields() {
		column := sqlquote.Ident(f.Name)
		switch f.Type.(type) {
		case iceberg.BinaryType, iceberg.FixedType:
			widths = append(widths, "16 + coalesce(avg(coalesce(octet_length("+column+"), 0)), 0)")
		case iceberg.StringType, iceberg.NestedType:
			widths = append(widths, "16 + coalesce(avg(coalesce(strlen(CAST("+column+" AS VARCHAR)), 0)), 0)")
		default:
			widths = append(widths, "8")
		}
	}
	// The count makes it one row even if no column needs an aggregate.
	query := "SELECT count(*), CAST(list_sum([" + strings.Join(widths, ", ") + "]) AS DOUBLE) FROM (" + sample.SQL + ")"
	err = j.Session.QueryRow(ctx, query).Scan(new(int64), &width)
	return width, err
}

// tryWriting returns the stored size that a row of the part will have.
func (j *job) tryWriting(ctx context.Context, p part, width float64) (float64, error) {
	l, err := j.layout()
	if err != nil {
		return 0, err
	}
	o := j.options(l, p)
	if err := j.order(ctx, l, p, &o); err != nil {
		return 0, err
	}
	wanted := min(trialRows, max(probeRows, int64(trialDecoded/width)))
	sample, err := rows.Sample(ctx, j.Session, j.table, &lake.Files{Data: p.data}, rows.SampleOptions{Rows: wanted, Bytes: trialBytes})
	if err != nil {
		return 0, err
	}
	defer sample.Close()
	nowhere := *j.table
	nowhere.Store = sink{}
	o.Cut, o.WithLineage, o.Partition = "", false, map[int]any{}
	write := func(query string) (bytes, count float64, err error) {
		files, err := rows.Write(ctx, j.Session, &nowhere, query, o)
		return float64(countBytes(files)), float64(countRows(files)), err
	}
	all, allRows, err := write(sample.SQL)
	if err != nil {
		return 0, err
	}
	half, halfRows, err := write("SELECT * FROM (" + sample.SQL + ") QUALIFY row_number() OVER () % 2 = 0")
	if err != nil {
		return 0, err
	}
	if halfRows == 0 {
		return 0, fmt.Errorf("a sample of %s has too few rows for a trial", j.table.Name)
	}
	// Footers and dictionaries weigh less in a real row group, so further rows cost only what the second half did.
	_, groupSize := rows.Sizes(j.table, o.FileSize, o.RowGroupSize)
	groupRows := max(allRows, min(float64(countRows(p.data)), float64(groupSize)/o.RowBytes))
	further := max(0, all-half) / (allRows - halfRows)
	return (all + further*(groupRows-allRows)) / groupRows, nil
}

// sink is a store for rows.Write that keeps nothing.
type sink struct{ storage.Store }

func (sink) Create(context.Context, string) (storage.Writer, error) { return sunk{}, nil }
func (sink) Delete(context.Context, string) error                   { return nil }

type sunk struct{}

func (sunk) Write(p []byte) (int, error) { return len(p), nil }
func (sunk) Close() error                { return nil }
func (sunk) Abort()                      {}
