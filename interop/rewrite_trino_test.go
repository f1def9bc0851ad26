//go:build interop

package interop

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/lake/rows"
)

func TestRewriteOutputOnTrino(t *testing.T) {
	namespace := engines.Namespace(t)
	trino := engines.Trino(t).In(namespace)
	types, nans := rewriteEveryType(t, namespace), rewriteNaNs(t, namespace)
	try := func(ctx context.Context, query string) (engines.Result, error) {
		return trino.Try(ctx, withoutFixedPruning(t, query))
	}
	rewriteFindAll(t, try, types, func(c rewriteColumn) [2]string { return c.trino })
	rewriteExpect(t, trino.Query(t, "SELECT id FROM "+nans+" WHERE d > 2"), "3")
	rewriteExpect(t, trino.Query(t, "SELECT id FROM "+nans+" WHERE d <> 1"), "1", "3", "4")
	trino.Exec(t, "SHOW STATS FOR "+nans, "SHOW STATS FOR "+types)

	clocks := rewriteCreate(t, namespace, "clocks", "clock time", nil, rows.WriteOptions{}, "SELECT TIME '23:59:59.999999' clock") // Spark has no such type
	// As text, or Trino rounds it to milliseconds for this client.
	rewriteExpect(t, trino.Query(t, "SELECT CAST(clock AS varchar) FROM "+clocks+" WHERE clock > TIME '12:00:00'"), "23:59:59.999999")

	const half = "SELECT md5(i::VARCHAR) noise, nullif('k' || i // 4000, 'k0') kind, i %% 3 d, [i %% 2, NULL] tags FROM range(%d, %d) t(i)"
	table := rewriteCreate(t, namespace, "stitched", "noise string, kind string, d double, tags list<int>", nil, rows.WriteOptions{},
		fmt.Sprintf(half, 0, 10000), fmt.Sprintf(half, 10000, 20000))
	rewriteMerge(t, trino.Query, table, `"stitched$files"`)
}

// withoutFixedPruning hides a filter on the column fx from Trino 483, which cannot convert a file's bounds of the type fixed.
func withoutFixedPruning(t *testing.T, query string) string {
	if engines.TrinoRelease(t) < 483 {
		return query
	}
	return strings.ReplaceAll(query, "WHERE fx =", "WHERE from_hex(to_hex(fx)) =")
}
