package rewrite

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/figures"
	"github.com/sastrugi/sastrugi/internal/lake/rowproof"
	"github.com/sastrugi/sastrugi/internal/lake/rowsum"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

// Checksum returns the Sum of the live rows of some data files, whose deletes come from files.
func (e Executor) Checksum(ctx context.Context, t *lake.Table, files *lake.Files, data []lake.File) (sum rowsum.Sum, err error) {
	j := &job{Executor: e, table: t}
	err = j.withSession(ctx, func() (err error) {
		sum, err = rowsum.Live(ctx, j.Session, t, files, data)
		return err
	})
	return sum, err
}

func (j *job) sum(ctx context.Context, input rows.Relation) (sum rowsum.Sum, err error) {
	err = j.frugally(ctx, func() (err error) {
		sum, err = rowsum.Of(ctx, j.Session, j.table, input.SQL)
		return err
	})
	return sum, err
}

// verify reads written files back from the store, as any reader would. One pass takes their checksum and proves
// their manifest entries. Output that is too large is refused first, unread.
func (j *job) verify(ctx context.Context, written []iceberg.DataFile, input inputSum) error {
	if size := countBytes(j.written); j.MaxBytes > 0 && size > j.MaxBytes {
		_, _ = input() // it must end, whatever it finds
		return fmt.Errorf("%w: %s would replace %s", ErrGrew, units.Bytes(size), units.Bytes(countBytes(j.Data)))
	}
	j.meter.enter(Verifying)
	if j.limit < twoPassMemory {
		if _, err := input(); err != nil {
			return err
		}
	}
	pass := rowproof.Pass{Sums: rowsum.Aggregates(rowsum.Hasher{}.Row(rowsum.Columns(j.table)...))}
	var faults []figures.Fault
	var totals []uint64
	read := func() (err error) {
		faults, totals, err = pass.Run(ctx, j.Session, j.table, written)
		return err
	}
	outcome := read()
	want, err := input()
	if err == nil {
		err = j.retryFrugally(ctx, outcome, read)
	}
	if err != nil {
		return err
	}
	if got := rowsum.FromTotals(totals); got != want {
		err = fmt.Errorf("%w: %d rows with checksum %016x went in, and %d with %016x came out",
			ErrMismatch, want.Rows, want.Hash, got.Rows, got.Hash)
	}
	return errors.Join(err, figures.Err(faults))
}

// ListedOnce returns those of data that files lists once. If there are others, the error wraps ErrListedTwice.
// Engines read such a file's rows twice, most likely by the accident of a retried commit, which a rewrite would make permanent.
func ListedOnce(files *lake.Files, data []lake.File) (once []lake.File, err error) {
	listings := make(map[string]int, len(data))
	for _, f := range data {
		listings[f.FilePath()] = 0
	}
	for _, f := range files.Data {
		if n, ours := listings[f.FilePath()]; ours {
			listings[f.FilePath()] = n + 1
		}
	}
	for _, f := range data {
		if listings[f.FilePath()] <= 1 {
			once = append(once, f)
		} else if err == nil {
			err = fmt.Errorf("%w: %s; see `sastrugi verify`", ErrListedTwice, f.FilePath())
		}
	}
	return once, err
}
