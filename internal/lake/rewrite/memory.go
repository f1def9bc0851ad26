package rewrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/units"
)

// DuckDB is given a share of the memory cap, less a fixed amount. Its Parquet codecs, our buffers and the program's
// own code take the rest.
const (
	engineShare = 0.7
	fixedMemory = 80 << 20
)

// twoPassMemory is the least cap under which the input and the output are read side by side.
const twoPassMemory = 1 << 30

func engineMemory(limit int64) int64 {
	if limit < duck.MinMemory {
		return limit
	}
	return max(duck.MinMemory, int64(engineShare*float64(limit))-fixedMemory)
}

func (j *job) withSession(ctx context.Context, do func() error) (err error) {
	if j.Session != nil {
		return do()
	}
	j.limit = cmp.Or(j.Memory, duck.DefaultMemory)
	if j.Session, err = duck.Open(ctx, duck.Options{Memory: engineMemory(j.limit), TempDir: j.TempDir, Threads: j.Threads}); err != nil {
		return err
	}
	if err = do(); duck.OutOfMemory(err) {
		// DuckDB's own text advises settings that our users cannot reach.
		err = fmt.Errorf("%w: a cap of %s is too small for these rows; raise --memory or optimizer.memory", ErrMemory, units.Bytes(j.limit))
	}
	return errors.Join(err, j.Session.Close())
}

// frugally runs a pass that only reads. Each of DuckDB's threads holds 2,048 rows at a time, however long they are.
// So if memory runs out, the pass runs again on one thread, with the whole cap: nothing else needs any by then.
func (j *job) frugally(ctx context.Context, read func() error) error {
	return j.retryFrugally(ctx, read(), read)
}

// retryFrugally is the rest of frugally, for a pass whose first run gave an outcome. No other pass may be running.
func (j *job) retryFrugally(ctx context.Context, outcome error, read func() error) error {
	if !duck.OutOfMemory(outcome) || j.limit == 0 {
		return outcome
	}
	set := func(ctx context.Context, threads int, memory int64) error {
		return j.Session.Exec(ctx, fmt.Sprintf("SET GLOBAL threads = %d; SET GLOBAL memory_limit = '%dB'", threads, memory))
	}
	if err := set(ctx, 1, j.limit); err != nil {
		return err
	}
	err := read()
	return errors.Join(err, set(context.WithoutCancel(ctx), j.Session.Threads(), j.Session.Memory()))
}
