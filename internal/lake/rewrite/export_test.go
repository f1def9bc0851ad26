package rewrite

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/rows"
)

var (
	DeletesToDrop = deletesToDrop
	KeepFiles     = keep
)

// RunBroken is Run with a writer that describes its first file as spoil says.
func (e Executor) RunBroken(ctx context.Context, t *lake.Table, files *lake.Files, g Group, spoil func(iceberg.DataFile) iceberg.DataFile) (Result, error) {
	return e.replace(ctx, t, files, g, func(j *job, ctx context.Context) error {
		return j.eachPart(ctx, func(ctx context.Context, p part, o rows.WriteOptions) ([]iceberg.DataFile, inputSum, error) {
			written, sum, err := j.writePart(ctx, p, o)
			if err == nil {
				written[0] = spoil(written[0])
			}
			return written, sum, err
		})
	})
}
