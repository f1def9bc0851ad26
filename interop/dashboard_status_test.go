//go:build interop

package interop

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"

	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// repair finds and mends a table whose manifest list hides its partitions.
func (s *dashboardSite) repair() {
	damaged := s.lake.Table("shop.damaged", "id long, country string", laketest.PartitionBy("country"))
	damaged.Append(laketest.Row{"id": 1, "country": ""}, laketest.Row{"id": 2, "country": "NO"}) // iceberg-go writes a null bound
	s.visit("/tables/test.shop.damaged?tab=soundness")
	s.submit("Verify", "Verify")
	s.see("Unsound: 1 problem", "partitions[country].lower_bound")
	s.visit("/tables/test.shop.damaged")
	s.see("This table is unsound")
	s.visit("/tables/test.shop.damaged?tab=soundness")
	s.submit("Repair", "Repair")
	s.see("mended 1 problem", "may have made wrong rows permanent", "Unsound snapshots")
}

func (s *dashboardSite) mistakes() {
	for route, says := range map[string]string{
		"/jobs?tab=nothing": "No such page", "/tables/test.shop.nothing": "No such table", "/jobs/99999": "No such job",
		"/monitors/nothing": "No such monitor", "/replication/99999": "No such operation", "/trash/nothing": "No such batch",
	} {
		s.visit(route)
		s.see(says)
	}
	s.visit("/catalogs")
	s.press("Add scope")
	s.fill("name", "shop", "catalog", "tset", "namespace", "shop")
	s.press("Save")
	s.see(`there is no catalog "tset"`)
	s.fill("catalog", "test", "table", "orders")
	s.press("Preview")
	s.see("It holds 1 table.")
	s.until(`document.querySelector('dialog [role=alert]').hidden`)
	s.press("Save")
	s.see("Saved the scope shop.")
}

func (s *dashboardSite) badge(status string) {
	s.t.Helper()
	s.until(`[...document.querySelectorAll('.badge')].some((b) => b.textContent === %q)`, status)
}

// failBack takes the replica of the step before through every status that the page offers an action for.
func (s *dashboardSite) failBack() {
	name := s.orders.Name
	name.Catalog = "dr"
	replica := s.lake.Open(name)
	row := func(id int) laketest.Row { return laketest.Row{"id": id, "customer": 1, "note": "n"} }
	s.visit("/replication")
	replica.Append(row(-1))
	s.badge("diverged")
	s.submit("Copy afresh", "Copy afresh")
	s.badge("succeeded")

	s.visit("/replication")
	s.badge("synced")
	s.submit("Fail over", "Fail over")
	s.see("Nothing")
	s.press("Done")
	s.badge("promoted")
	s.orders.Append(row(-2))
	replica.Append(row(-3))
	s.press("Fail back")
	s.see("1 commit of the old primary never reached the replica", "kept by before-failback-")
	s.picture("failback")
	s.orders.Append(row(-4))
	s.press("Fail back")
	s.see("an old primary has moved")
	s.press("Close")
	want := replica.Rows()
	s.submit("Fail back", "Fail back")
	s.badge("succeeded")
	s.see("2 commits of the old primary")
	s.orders.CheckRows(want)
	s.visit("/replication")
	s.badge("synced")
}

func (s *dashboardSite) webhook() {
	var answer atomic.Int64
	answer.Store(http.StatusBadRequest)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(int(answer.Load())) }))
	defer server.Close()
	s.visit("/monitors")
	s.submit("Add monitor", "Save", "name", "hook", "catalog", "test", "events", "created", "webhook", server.URL)
	s.badge("untried")
	s.lake.Table("shop.announced", "id long")
	s.badge("refused") // with the page open
	s.see("400")
	answer.Store(http.StatusOK)
	s.submit("Send again", "Send again")
	s.badge("ok")
	s.submit("Delete", "Delete")
	s.see("Deleted the monitor hook.")
}

func (s *dashboardSite) refusals() {
	stranger := *s.daemon
	for _, stranger.Token = range []string{"", "sgi_wrong"} {
		if stranger.TryAPI("POST", "/v1/events", struct{}{}, nil) == nil {
			s.t.Error("an event was taken without a token")
		}
	}
	s.visit("/querylog")
	s.see("Refused unauthenticated", "The latest causes", "unknown, expired or revoked")
	s.visit("/")
	s.see("Query events")
}

func (s *dashboardSite) results() {
	small := s.lake.Table("shop.small", "id long")
	for i := range 3 {
		small.Append(laketest.Row{"id": i})
	}
	files := func(n int) {
		s.visit("/tables")
		s.until(`[...document.querySelectorAll('tr')].some((r) => r.innerText.includes('shop.small') && r.cells[4].innerText === '%d')`, n)
	}
	files(3)
	s.visit("/tables/test.shop.small")
	s.press("Optimize")
	s.fill("max_bytes", "1B")
	s.press("Preview")
	s.see("Some files need rewriting, but none can be rewritten now", "no two of its files fit")
	s.press("Close")
	s.submit("Optimize", "Optimize")
	s.see("Rewrote 3 files", "with the same 3 rows")
	job := s.evaluate("location.hash.slice(1)")
	files(1)
	s.visit(job)
	s.submit("Undo", "Undo")
	s.see("3 files back in place of 1")
	s.visit(job)
	s.until(`!document.querySelector('.heading button.danger')`)

	s.visit("/tables/test.shop.small?tab=cleanup")
	s.press("Clean")
	s.press("Preview")
	s.see("Would expire 0 snapshots", "Orphans")
	s.press("Close")
	s.submit("Advise now", "Advise now")
	s.see("Looked at 1 table")
}

func (s *dashboardSite) trashAndAudit() {
	for _, name := range []string{"purged", "spared"} {
		tb := s.lake.Table("shop."+name, "id long")
		tb.Append(laketest.Row{"id": 1})
		s.visit("/tables")
		s.until(`[...document.querySelectorAll('tr')].some((r) => r.innerText.includes('shop.%s') && r.cells[4].innerText === '1')`, name)
		dir, _ := storage.LocalPath(tb.Load().Metadata.Location())
		if name == "purged" {
			backendsMust(s.t, os.RemoveAll(dir+"/data"))
		}
		backendsMust(s.t, s.lake.Raw("test").Drop(s.t.Context(), tb.Name))
	}
	s.visit("/trash")
	const row = `[...document.querySelectorAll('tr')].find((r) => r.innerText.includes('Dropped table of test.shop.%s'))`
	s.until(row+`?.innerText.match(/kept\s+1\s[^]*Restore/)`, "spared")
	s.until(row+`?.matches(':has(.badge.bad):not(:has(button))')`, "purged")
	s.visit("/audit")
	s.see("Noted that the table was dropped by another engine", "Saved the monitor hook: catalog is now test; events is now created", "Started a failback")
}

func (s *dashboardSite) rollupView() {
	s.visit("/tables/test.shop.orders?tab=indexes")
	s.submit("Add rollup", "Add rollup", "name", "notes", "by", "note")
	s.badge("succeeded")
	s.visit("/tables/test.shop.orders?tab=indexes")
	s.click(`document.querySelector('td summary')`)
	s.see("Sastrugi has not created it", "CREATE VIEW")
}

func (s *dashboardSite) revoke() {
	token := strings.TrimSpace(s.daemon.CLI(s.t, "token", "create", "brief", "--role", "admin", "--token", s.daemon.Token))
	s.press("Sign out")
	s.signIn(token)
	s.visit("/jobs")
	s.press("Pause")
	s.until(`document.querySelector('dialog[open]')`)
	s.daemon.API(s.t, "DELETE", "/api/v1/tokens/brief", nil, nil)
	s.until(`document.querySelector('.signin') && !document.querySelector('dialog[open]')`)
	s.signIn(s.daemon.Token)
	s.visit("/access")
	s.press("Revoke")
	s.see("last admin token")
	s.press("Close")
}

// picture saves the page, if SASTRUGI_SCREENSHOTS names a folder.
func (s *dashboardSite) picture(name string) {
	if dir := os.Getenv("SASTRUGI_SCREENSHOTS"); dir != "" {
		s.photograph(fmt.Sprint(dir, "/", name))
	}
}
