package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/advisor"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// says runs a command, and expects its output to hold each of some texts.
func (s shell) says(command string, texts ...string) string {
	s.t.Helper()
	out := s.run(strings.Fields(command)...)
	for _, text := range texts {
		if !strings.Contains(out, text) {
			s.t.Errorf("%s does not say %q:\n%s", command, text, out)
		}
	}
	return out
}

func (s shell) overview(days int) (o advisor.Overview) {
	s.t.Helper()
	client := &cli{app: s.open()}
	s.must(client.get(s.t.Context(), withQuery(route("overview"), "days", days), &o))
	return o
}

func TestEventsRefusedForTheirTokenAreCountedWithEachCause(t *testing.T) {
	s := newShell(t, "auth: {require_token: true}\n")
	a := s.open()
	viewer, err := a.Auth.Tokens.Create(t.Context(), auth.Token{Name: "guest", Role: auth.Viewer})
	s.must(err)
	for _, token := range []string{"", "sgi_wrong", "sgi_wrong", viewer} {
		if code := answer(a.API, http.MethodPost, "/v1/events", token, "{}").Code; code != http.StatusUnauthorized && code != http.StatusForbidden {
			t.Errorf("the token %q gets %d", token, code)
		}
	}
	status, err := a.Capture.Status(t.Context())
	s.must(err)
	var causes []string
	for _, c := range status.Causes {
		causes = append(causes, fmt.Sprint(c.Outcome, " ", c.Total))
	}
	slices.Sort(causes)
	if want := []string{"refused_forbidden 1", "refused_unauthenticated 1", "refused_unauthenticated 2"}; status.Refused != 4 || !slices.Equal(causes, want) {
		t.Errorf("got %+v", status)
	}
	s.says("capture", "guest has the role viewer", "unknown, expired or revoked")
}

func TestTheOverviewsDaysEndToday(t *testing.T) {
	l := laketest.New(t)
	l.Table("db.t", "id long")
	s := newShell(t, catalogConfig(l))
	ran := time.Now().AddDate(0, 0, -20).UTC().Truncate(time.Second)
	s.must(os.WriteFile(s.path("history.csv"), []byte("query,created\nSELECT id FROM test.db.t,"+ran.Format(time.RFC3339)+"\n"), 0o600))
	s.run("import", s.path("history.csv"))
	if week, month := s.overview(7), s.overview(30); len(week.Days)+len(week.Tables) != 0 || len(month.Days) != 1 || !week.LastQuery.Equal(ran) {
		t.Errorf("7 days: %+v; 30 days: %+v", week, month)
	}
}

func TestTheTrashSaysWhatCanBeRestored(t *testing.T) {
	l := laketest.New(t)
	s := newShell(t, catalogConfig(l))
	a := s.open()
	for name, purged := range map[string]string{"whole": "", "emptied": "data", "purged": "."} {
		tb := l.Table("db."+name, "id long")
		tb.Append(laketest.Row{"id": 1})
		tb.Append(laketest.Row{"id": 2})
		last := tb.Load()
		s.must(l.Raw(tb.Name.Catalog).Drop(t.Context(), tb.Name))
		s.must(a.Trash.NoteDrop(t.Context(), tb.Name, last.Metadata.TableUUID().String(), last.MetadataLocation))
		if dir, _ := storage.LocalPath(last.Metadata.Location()); purged != "" {
			s.must(os.RemoveAll(filepath.Join(dir, purged)))
		}
	}
	var batches []trash.Batch
	s.json(&batches, "trash", "list")
	var got []string
	for _, b := range batches {
		got = append(got, fmt.Sprint(b.Table, " ", b.Status, " ", b.Files, " ", b.Bytes > 0, " ", !b.ConfirmedAt.IsZero()))
	}
	slices.Sort(got)
	want := []string{"test.db.emptied purged 0 false true", "test.db.purged purged 0 false true", "test.db.whole kept 2 true true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	s.says("trash list test.db.purged", "cannot be restored")
	s.run("restore", "test.db.whole")
}

func TestCommandsSayWhatHappened(t *testing.T) {
	l := laketest.New(t)
	tb := l.Table("db.t", "id long, at timestamptz")
	for i := range 3 {
		tb.Append(laketest.Row{"id": i})
	}
	s := newShell(t, catalogConfig(l))
	s.says("describe test.db.t", "timestamptz")
	s.run("optimize", "test.db.t")
	s.says("jobs show 1", "Result: rewrote 3 files")
	s.run("rollup", "create", "test.db.t", "by_id", "--by", "id")
	s.says("rollup view test.db.t by_id", "has not created it", "CREATE VIEW")
	s.run("rollup", "drop", "test.db.t", "by_id")

	for _, definition := range []string{"{namespace: db, table: t}", "{namespace: other}"} {
		s.must(os.WriteFile(s.path("scope.yaml"), []byte(definition), 0o600))
		s.run("scope", "set", "mine", s.path("scope.yaml"))
	}
	s.must(os.WriteFile(s.path("catalog.yaml"), []byte("{type: jdbc, uri: 'sqlite:"+s.path("hushed.db")+"', warehouse: "+s.path("w")+"}"), 0o600))
	s.run("catalog", "set", "more", s.path("catalog.yaml"))
	s.run("grant", "group:bi", "read", "test.db.t")
	s.run("grant", "group:bi", "none", "test.db.t")
	s.run("clean", "test.db.t", "--snapshots-older-than", "0s", "--keep-snapshots", "1")
	s.run("drop", "test.db.t")
	out := s.says("audit", "Saved the scope mine: namespace was db, and is now other; table was t, and is removed",
		"took away the access of group:bi", "Expired 3 of the table's snapshots", "Dropped the table, and put its", "Started a rewrite: job 1")
	if strings.Contains(out, `{"`) || strings.Contains(out, "hushed") {
		t.Errorf("the audit log shows JSON, or a secret:\n%s", out)
	}
}

func TestFailbackNeedsItsPlanConfirmed(t *testing.T) {
	l := laketest.New(t)
	l.NewCatalog("dr")
	primary := l.Table("db.t", "id long")
	primary.Append(laketest.Row{"id": 1})
	s := newShell(t, catalogConfig(l)+fmt.Sprintf("  dr: {type: jdbc, uri: %q, warehouse: %q}\n", l.URI("dr"), l.Warehouse("dr"))+
		"replications: {dr: {source: test, target: dr}}\n")
	s.run("replication", "sync", "dr")
	if out := s.says("usage unread", "test.db.t"); strings.Contains(out, "dr.db.t") {
		t.Errorf("a replica is listed as unread:\n%s", out)
	}
	s.fails(1, "not a promoted replica", "failback", "dr.db.t")
	s.run("replication", "promote", "dr")
	lost := primary.Append(laketest.Row{"id": 2})
	name := primary.Name
	name.Catalog = "dr"
	l.Open(name).Append(laketest.Row{"id": 3})

	s.fails(1, "needs --confirm", "replication", "failback", "dr")
	confirmation := func() string {
		return regexp.MustCompile(`--confirm \w+`).FindString(s.says("replication failback dr --dry-run", fmt.Sprint(lost)))
	}
	stale := confirmation()
	primary.SetProperty("owner", "ana")
	s.fails(1, "has moved", strings.Fields("replication failback dr "+stale)...)
	s.says("replication failback dr "+confirmation(), "Failed back", `owner goes from "ana" to ""`, fmt.Sprint("before-failback-", lost))
	if ids := primary.Ints("id"); !slices.Equal(ids, []int64{1, 3}) {
		t.Errorf("the old primary has the ids %v", ids)
	}
	s.says("replication status", "synced")
	s.says("audit", "Synced by hand", "Started a failback: from dr.db.t; uncopied commits set aside: 1")
}
