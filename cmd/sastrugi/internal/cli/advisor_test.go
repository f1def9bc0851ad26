package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

func TestAdviseApproveAndRevert(t *testing.T) {
	l := laketest.New(t)
	orders := l.Table("db.orders", "id long, customer long")
	orders.AppendN(20_000, func(i int) laketest.Row { return laketest.Row{"id": i, "customer": i * i * 7919 % 10007} })
	s := newShell(t, catalogConfig(l))
	var history strings.Builder
	for i := range 20 {
		fmt.Fprintf(&history, "SELECT id FROM test.db.orders WHERE customer = %d;\n", i*491)
	}
	s.must(os.WriteFile(s.path("history.sql"), []byte(history.String()), 0o600))
	s.run("import", s.path("history.sql"))

	var advice []recommend.Recommendation
	s.json(&advice, "advise", "--target-size", "16KiB")
	if len(advice) == 0 || advice[0].Kind != recommend.Layout || advice[0].PredictedScanReduction < 0.5 {
		t.Fatalf("advice: %+v", advice)
	}
	var r recommend.Recommendation
	s.json(&r, "approve", advice[0].ID, "--wait")
	now := orders.Load()
	if r.Status != recommend.Applied || r.DecidedBy == "" || now.Property(layout.Property) == "" || lake.SummaryOf(now.Head(""), "total-data-files") == "1" {
		t.Fatalf("after approval: %+v", r.History)
	}
	if status, _, errOut := s.try("reject", r.ID); status != 1 || !strings.Contains(errOut, "is applied") {
		t.Errorf("reject after approval: %d, %s", status, errOut)
	}

	orders.Append(laketest.Row{"id": -1, "customer": 5})
	want := orders.Rows()
	s.json(&r, "revert", r.ID)
	now = orders.Load()
	if r.Status != recommend.Reverted || now.Property(layout.Property) != "" || lake.SummaryOf(now.Head(""), "total-data-files") != "2" {
		t.Errorf("after a revert: %+v", r.History)
	}
	orders.CheckRows(want)
	if o := s.overview(30); o.SpentBytes != r.CostBytes || o.SpentBytes == 0 || o.EverApplied != 1 {
		t.Errorf("after a revert, the overview is %+v", o)
	}
}
