package janitor

import (
	"bytes"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/figures"
	"github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
)

func daysAgo(n int) string { return time.Now().UTC().AddDate(0, 0, -n).Format(time.RFC3339) }

func TestTTLDropsWholePartitionsByMetadataAlone(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long, ts timestamptz", laketest.PartitionBy("day(ts)"))
	tb.Append(row{"id": 1, "ts": daysAgo(40)}, row{"id": 2, "ts": daysAgo(5)}, row{"id": 3, "ts": nil})
	h.Faults.Calls()
	if report := h.clean(tb, Policy{TTL: age(30 * day)}); report.TTL.Count != 1 || report.TTL.Column != "ts" {
		t.Errorf("report: %+v", report.TTL)
	}
	for _, call := range h.Faults.Calls() {
		if strings.HasSuffix(call.Target, ".parquet") {
			t.Errorf("%s of the data file %s", call.Op, call.Target)
		}
	}
	wantSame(t, "ids", tb.Ints("id"), 2, 3)
}

func TestTTLByColumnSettles(t *testing.T) {
	for version := 2; version <= 3; version++ {
		t.Run(strconv.Itoa(version), func(t *testing.T) {
			h := newHarness(t)
			tb := h.Table("db.t", "id long, ts timestamptz", laketest.Version(version))
			tb.Append(row{"id": 1, "ts": daysAgo(40)}, row{"id": 2, "ts": daysAgo(5)}, row{"id": 3, "ts": nil}, row{"id": 4, "ts": daysAgo(1)})
			tb.Append(row{"id": 5, "ts": daysAgo(50)})
			tb.DeleteWhere(func(r row) bool { return r["id"] == int64(4) })
			policy, now := Policy{TTL: age(30 * day), TTLColumn: "ts"}, time.Now()
			h.now = func() time.Time { return now }
			h.clean(tb, policy)
			wantSame(t, "ids", tb.Ints("id"), 2, 3)
			before := tb.Load().MetadataLocation
			if h.clean(tb, policy); tb.Load().MetadataLocation != before {
				t.Error("the second run committed")
			}
		})
	}
}

func TestTTLMakesTheFirstCommitsAfterAnUpgrade(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long, ts timestamptz", laketest.Version(2))
	tb.Append(row{"id": 1, "ts": daysAgo(40)}, row{"id": 2, "ts": daysAgo(5)})
	tb.Append(row{"id": 3, "ts": daysAgo(40)}, row{"id": 4, "ts": daysAgo(5)})
	tb.Append(row{"id": 5, "ts": daysAgo(50)})
	tb.Append(row{"id": 6, "ts": daysAgo(40)}, row{"id": 7, "ts": daysAgo(5)})
	tb.Update(table.NewUpgradeFormatVersionUpdate(3))
	h.Faults.Calls()
	h.clean(tb, Policy{TTL: age(30 * day), TTLColumn: "ts"})
	written := 0
	for _, call := range h.Faults.Calls() {
		if call.Op == "Write" && strings.HasPrefix(call.Target, tb.Load().DataDir()) {
			written++
		}
	}
	wantSame(t, "ids", tb.Ints("id"), 2, 4, 7)
	if written != 4 { // only the first attempt is lost
		t.Errorf("%d data files were written for 3", written)
	}
}

// Age comes from the rows and the clock alone, so a commit of ours between two runs changes nothing.
func TestTTLTwiceOnAnIdleTable(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long, ts timestamptz", laketest.PartitionBy("day(ts)"))
	tb.Append(row{"id": 1, "ts": daysAgo(100)}, row{"id": 2, "ts": daysAgo(20)})
	for _, want := range []int{1, 0} {
		if got := h.clean(tb, Policy{TTL: age(30 * day), SnapshotsOlderThan: age(0)}).TTL.Count; got != want {
			t.Errorf("%d files went, want %d", got, want)
		}
	}
	wantSame(t, "ids", tb.Ints("id"), 2)
	h.ahead = 12 * day
	h.clean(tb, Policy{TTL: age(30 * day)})
	wantSame(t, "ids once they are old", tb.Ints("id"))
}

func TestTTLNamesWhatIsWrong(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long")
	for column, want := range map[string]string{"": "sastrugi.ttl.column", "id": "of type long", "ts": "not in the schema"} {
		if _, err := h.Clean(t.Context(), tb.Name, Request{Policy: Policy{TTL: age(day), TTLColumn: column}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("column %q: %v, want %q", column, err, want)
		}
	}
}

func TestTTLVerifiesWhatItWrote(t *testing.T) {
	for want, spoil := range map[error]func([]byte) []byte{
		rewrite.ErrMismatch: func(b []byte) []byte { return bytes.ReplaceAll(b, []byte("middle"), []byte("muddle")) },
		figures.ErrUnsound:  laketest.Lengthen,
	} {
		h := newHarness(t)
		tb := h.Table("db.t", "s string, ts timestamptz", laketest.Property("write.parquet.compression-codec", "uncompressed"))
		tb.Append(row{"s": "old", "ts": daysAgo(40)}, row{"s": "a"}, row{"s": "middle"}, row{"s": "z"})
		before := tb.Rows()
		h.SpoilNewFiles(spoil)
		_, err := h.Clean(t.Context(), tb.Name, Request{Policy: Policy{TTL: age(30 * day), TTLColumn: "ts"}})
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		tb.CheckRows(before)
	}
}

func TestTTLOnFilesListedTwice(t *testing.T) {
	h := newHarness(t)
	tb := h.Table("db.t", "id long, ts timestamptz")
	mixed, old := tb.WriteFiles(row{"id": 1, "ts": daysAgo(40)}, row{"id": 2}), tb.WriteFiles(row{"id": 3, "ts": daysAgo(40)})
	tb.Append(row{"id": 4, "ts": daysAgo(40)}, row{"id": 5})
	for range 2 {
		must(tb.Load().Commit(t.Context(), lake.Change{Add: slices.Concat(mixed, old)}))
	}
	_, err := h.Clean(t.Context(), tb.Name, Request{Policy: Policy{TTL: age(30 * day), TTLColumn: "ts"}})
	if !errors.Is(err, rewrite.ErrListedTwice) || !strings.Contains(err.Error(), mixed[0].FilePath()) {
		t.Errorf("got %v", err)
	}
	wantSame(t, "ids", tb.Ints("id"), 1, 1, 2, 2, 3, 3, 5)
}
