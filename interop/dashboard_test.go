//go:build interop

package interop

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
)

// dashboardMarkup goes into a table's name, SQL, a note and a pause's reason.
const dashboardMarkup = `<u id=markup>text`

// dashboardSite is a daemon with a table whose queries would gain from a sort, and a browser signed in to it.
type dashboardSite struct {
	browser
	lake    *laketest.Lake
	daemon  *engines.Sastrugi
	orders  *laketest.Table
	issuer  string
	queries int
}

func newDashboardSite(t *testing.T) *dashboardSite {
	s := &dashboardSite{lake: laketest.New(t)}
	s.lake.NewCatalog("dr")
	s.orders = s.lake.Table("shop.orders", "id long, customer long, note string")
	for file := range 16 {
		s.orders.AppendN(4096, func(i int) laketest.Row {
			id := file*4096 + i
			return laketest.Row{"id": id, "customer": id * 7919 % 10007, "note": "n"}
		})
	}
	s.lake.Table("shop."+dashboardMarkup, "id long").Append(laketest.Row{"id": 1})
	s.daemon = engines.Configure(t, fmt.Sprintf("auth: {require_token: true, oidc: {client_id: sastrugi, client_secret: test, roles: {analysts: approver}}}\n"+
		"prices: {currency: USD, scan_per_tib: 5000000}\nmonitor: {interval: 1s}\ncatalogs: {test: {type: jdbc, uri: %q, warehouse: %q}}\n", s.lake.URI("test"), s.lake.Warehouse("test")))
	s.issuer = engines.OpenIDProvider(t, s.daemon.URL+"/")
	s.daemon.Env = []string{"SASTRUGI_AUTH_OIDC_ISSUER=" + s.issuer, "SASTRUGI_AUTH_OIDC_REDIRECT_URL=" + s.daemon.URL + "/"}
	s.daemon.Token = strings.TrimSpace(s.daemon.CLI(t, "token", "create", "ana", "--role", "admin"))
	s.daemon.Start(t)
	return s
}

func TestDashboard(t *testing.T) {
	s := newDashboardSite(t)
	viewer := strings.TrimSpace(s.daemon.CLI(t, "token", "create", "guest", "--role", "viewer", "--token", s.daemon.Token))
	s.browser = newBrowser(t)
	step := func(name string, do func()) { t.Run(name, func(t *testing.T) { s.browser = s.in(t); do() }) }
	step("sign in", func() {
		s.load(s.daemon.URL)
		s.signIn("sgi_wrong")
		s.see("unknown, expired or revoked")
		s.signIn(s.daemon.Token)
		s.see("ana (admin)", "No queries were logged")
	})
	step("review, approval and impact", s.approve)
	step("pause", s.pause)
	step("replication", s.replicate)
	step("restore", s.restore)
	step("grant", func() {
		s.visit("/tables/test.shop.orders?tab=access")
		s.submit("Grant", "Grant", "subject", "group:analysts", "access", "read")
		s.see("group:analysts")
	})
	step("soundness", s.repair)
	step("mistakes", s.mistakes)
	step("failover and failback", s.failBack)
	step("webhook", s.webhook)
	step("refused events", s.refusals)
	step("results of jobs", s.results)
	step("trash and audit", s.trashAndAudit)
	step("a rollup's view", s.rollupView)
	step("every page", s.tour)
	step("a token ends under a dialog", s.revoke)
	step("a viewer is offered no change", func() {
		s.press("Sign out")
		s.signIn(viewer)
		s.see("guest (viewer)")
		s.visit("/recommendations?tab=applied")
		s.visit(s.firstLink("recommendations"))
		s.until(`document.querySelectorAll('.heading button').length === 0`)
		s.until(`!document.body.textContent.includes('customer =')`)
	})
	step("single sign-on", func() {
		s.press("Sign out")
		s.press("Single sign-on")
		s.see("user:analyst (approver)")
		s.visit(s.evaluate("location.hash.slice(1)"))
		s.until(`document.body.textContent.includes('customer =')`) // which the group was granted
		s.bearerFromProvider()
	})
}

func (s *dashboardSite) signIn(token string) {
	s.fill("token", token)
	s.press("Sign in")
}

// bearerFromProvider signs in as an engine would, with a token that the provider gave for client credentials.
func (s *dashboardSite) bearerFromProvider() {
	for _, c := range []struct{ client, audience, spoil, want string }{
		{"sastrugi", "sastrugi", "", ""}, {"sastrugi", "elsewhere", "", "audience"}, {"outsider", "sastrugi", "", "none of your groups"}, {"sastrugi", "sastrugi", "AAAA", "signature"},
	} {
		flow := clientcredentials.Config{ClientID: c.client, ClientSecret: "test", TokenURL: s.issuer + "/token", EndpointParams: url.Values{"resource": {"urn:" + c.audience}}}
		token, err := flow.Token(s.t.Context())
		backendsMust(s.t, err)
		asClient := *s.daemon
		asClient.Token = token.AccessToken[:len(token.AccessToken)-len(c.spoil)] + c.spoil
		if err := asClient.TryAPI("GET", "/api/v1/acls/tables/test.shop.orders", nil, nil); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			s.t.Errorf("%+v: %v", c, err)
		}
	}
}

// firstLink returns the route of the first item of a page that the present page links to.
func (s *dashboardSite) firstLink(page string) string {
	s.t.Helper()
	link := fmt.Sprintf(`document.querySelector('main a[href^="#/%s/"]')`, page)
	s.until("%s", link)
	return s.evaluate(link + ".hash.slice(1)")
}

// query logs look-ups of customers. The events are made here, with the size of the files that each look-up
// cannot skip; events from Trino itself are the business of the other tests.
func (s *dashboardSite) query(at time.Time) {
	for range 8 {
		s.queries++
		customer := int64(s.queries * 397 % 10007)
		tasks, err := s.orders.Iceberg().Scan(table.WithRowFilter(iceberg.EqualTo(iceberg.Reference("customer"), customer))).PlanFiles(s.t.Context())
		if err != nil {
			s.t.Fatal(err)
		}
		var bytes int64
		for _, task := range tasks {
			bytes += task.File.FileSizeBytes()
		}
		type object = map[string]any
		s.daemon.API(s.t, "POST", "/v1/events", object{
			"createTime": at, "endTime": at,
			"metadata": object{"queryId": fmt.Sprint("q", s.queries), "queryState": "FINISHED",
				"query": fmt.Sprintf(`SELECT id AS "%s" FROM test.shop.orders WHERE customer = %d`, dashboardMarkup, customer)},
			"context":    object{"user": "bi", "queryType": "SELECT", "serverVersion": "434"},
			"statistics": object{"physicalInputBytes": bytes, "wallTime": 0.1},
			"ioMetadata": object{"inputs": []object{{"catalogName": "test", "schema": "shop", "table": "orders", "physicalInputBytes": bytes,
				"connectorInfo": object{"snapshotId": s.orders.Load().Head("").SnapshotID}}}},
		}, nil)
	}
	s.daemon.API(s.t, "POST", "/api/v1/capture/land", nil, nil)
}

func (s *dashboardSite) approve() {
	rows := s.orders.Rows()
	for day := range 6 {
		s.query(time.Now().AddDate(0, 0, -1-day))
	}
	s.daemon.CLI(s.t, "advise", "test.shop.orders", "--target-size", "16KiB", "--token", s.daemon.Token)
	s.visit("/recommendations")
	s.visit(s.firstLink("recommendations"))
	s.see("Net saving a month", "Predicted saving", "What a typical query reads", "Alternatives considered", dashboardMarkup)
	s.press("Approve")
	s.until(`((d) => d && d.innerText.includes('Also declare it') === d.ariaLabel.includes('linear('))(document.querySelector('dialog[open]'))`)
	s.press("Close")
	s.submit("Approve", "Approve", "note", "fine by "+dashboardMarkup)
	s.see("Predicted and measured", "fine by "+dashboardMarkup, "ana")
	s.orders.CheckRows(rows)
	s.query(time.Now())
	s.visit(s.evaluate("location.hash.slice(1)"))
	s.see("improved", "fewer bytes, as Trino reported")
	s.until(`!document.getElementById('markup')`)
}

func (s *dashboardSite) pause() {
	s.visit("/jobs")
	s.submit("Pause", "Pause", "area", "repl", "reason", dashboardMarkup)
	s.see("Paused: replication. " + dashboardMarkup)
	s.submit("Resume", "Resume")
	s.until(`!document.querySelector('.banner')`)
}

func (s *dashboardSite) replicate() {
	s.visit("/catalogs")
	s.submit("Add catalog", "Save", "name", "dr", "type", "jdbc", "uri", s.lake.URI("dr"), "warehouse", s.lake.Warehouse("dr"))
	s.submit("Edit", "Save", "aliases", "standby") // and the hidden uri must survive it
	s.submit("Add scope", "Save", "name", "orders", "namespace", "shop", "table", "orders")
	s.visit("/replication")
	s.submit("Add replication", "Save", "name", "nightly", "source", "test", "target", "dr", "include", "orders")
	s.submit("Sync", "Sync")
	s.see("dr.shop.orders")
	s.until(`[...document.querySelectorAll('.badge')].some((b) => b.textContent === 'synced')`)
	s.submit("Check", "Check", "depth", "rows")
	s.until(`document.querySelector('.badge.good')?.textContent === 'consistent'`)
	replica := s.orders.Name
	replica.Catalog = "dr"
	s.lake.Open(replica).CheckRows(s.orders.Rows())
}

func (s *dashboardSite) restore() {
	lost := s.lake.Table("shop.lost", "id long")
	lost.Append(laketest.Row{"id": 7})
	rows := lost.Rows()
	s.daemon.API(s.t, "POST", "/api/v1/tables/test.shop.lost/drop", nil, nil)
	s.visit("/trash")
	s.see("Dropped table of test.shop.lost")
	s.submit("Restore", "Restore")
	s.press("Done")
	s.see("restored")
	lost.CheckRows(rows)
}

// tour opens every page. With SASTRUGI_SCREENSHOTS set to a folder, it saves a picture of each in both themes.
func (s *dashboardSite) tour() {
	routes := strings.Fields(s.evaluate(`[...document.querySelectorAll('nav a')].map((a) => a.hash.slice(1)).join(' ')`))
	for _, tab := range []string{"files", "queries", "indexes", "policy", "cleanup", "soundness", "access", "jobs"} {
		routes = append(routes, "/tables/test.shop.orders?tab="+tab)
	}
	routes = append(routes, "/tables/"+url.PathEscape("test.shop."+dashboardMarkup), "/replication?tab=checks", "/replication?tab=mappings")
	routes = append(routes, "/usage?by=shape", "/usage?table=test.shop.orders", "/usage?tab=unread", "/usage?tab=savings")
	seen := 0
	look := func(route string) {
		s.visit(route)
		s.until(`!document.getElementById('markup')`)
		seen++
		name, whole := fmt.Sprintf("%02d", seen), s.browser
		s.t.Run(name, func(t *testing.T) {
			s.browser = s.in(t)
			s.picture(name)
			s.walk(route)
		})
		s.browser = whole
	}
	for _, route := range routes {
		look(route)
	}
	for _, list := range []string{"jobs", "trash", "replication?tab=operations", "recommendations?tab=applied"} {
		look("/" + list)
		page, _, _ := strings.Cut(list, "?")
		look(s.firstLink(page))
	}
	s.visit("/tables")
	s.see("test.shop." + dashboardMarkup)
}
