package badnet

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/stores"
)

// StoreDialect is how one kind of store refuses, by its maker's documentation, and how a catalog hands out its keys.
type StoreDialect struct {
	Endpoint              string // the property that names the server
	Busy, Denied, Expired Reply
	// Vend returns the properties with a new key, and a text that every request with that key holds.
	Vend func() (properties map[string]string, mark string, err error)
}

// CatalogDialect is how one kind of catalog refuses.
type CatalogDialect struct{ Busy, Denied, Expired Reply }

// The dialects of the catalogs that speak HTTP.
var (
	REST = CatalogDialect{Busy: Reply{Status: 429}, Expired: Reply{Status: 419},
		Denied: Reply{Status: 403, Body: `{"error": {"type": "ForbiddenException", "code": 403}}`}}
	Glue = CatalogDialect{Busy: Reply{Status: 400, Body: `{"__type": "ThrottlingException"}`},
		Expired: Reply{Status: 400, Body: `{"__type": "ExpiredTokenException"}`},
		Denied:  Reply{Status: 400, Body: `{"__type": "AccessDeniedException"}`}}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func list(ctx context.Context, store storage.Store, dir string) (paths []string, _ error) {
	for info, err := range store.List(ctx, dir) {
		if err != nil {
			return paths, err
		}
		paths = append(paths, info.Path)
	}
	return paths, nil
}

// lifeOfAFile writes, reads, lists and deletes a file of some size, and calls between before each step.
func lifeOfAFile(t *testing.T, store storage.Store, dir string, size int, between func()) {
	ctx, path, content := t.Context(), storage.Join(dir, "f"), make([]byte, size)
	_, _ = rand.Read(content) // it never fails
	w, err := store.Create(ctx, path)
	must(t, err)
	defer w.Abort()
	_, err = w.Write(content)
	must(t, err)
	between()
	must(t, w.Close())

	between()
	f, err := store.Open(ctx, path)
	must(t, err)
	defer f.Close()
	between()
	got, err := io.ReadAll(f)
	must(t, err)
	between()
	info, err := store.Stat(ctx, path)
	must(t, err)
	between()
	listed, err := list(ctx, store, dir)
	must(t, err)
	if !bytes.Equal(got, content) || info.Size != int64(size) || !slices.Equal(listed, []string{path}) {
		t.Errorf("wrote %d bytes and read %d; Stat gave %d, and List %v", size, len(got), info.Size, listed)
	}
	between()
	must(t, store.Delete(ctx, path))
}

// CheckStore tests a store that is reached through g, in the empty folder dir.
func (g *Gate) CheckStore(t *testing.T, store *stores.Router, dir string, dialect StoreDialect) {
	t.Run("Throttling", func(t *testing.T) {
		waited := g.throttling(t, dialect.Busy, Reply{Status: http.StatusTooManyRequests})
		lifeOfAFile(t, store, storage.Join(dir, "throttled"), 300<<10, func() {})
		if waited() < time.Second {
			t.Errorf("it was asked to wait for a second, and waited %s", waited())
		}
	})
	t.Run("ExpiringKeys", func(t *testing.T) {
		var turn sync.Mutex
		vend := func(context.Context) (map[string]string, error) {
			turn.Lock()
			defer turn.Unlock()
			properties, mark, err := dialect.Vend()
			g.note(mark)
			return properties, err
		}
		first, err := vend(t.Context())
		must(t, err)
		vended, err := store.Vended(first, vend)
		must(t, err)
		const inParts = 9 << 20
		lifeOfAFile(t, vended, storage.Join(dir, "expiring"), inParts, g.expiring(t, dialect.Expired))
	})
	t.Run("PartialPermission", func(t *testing.T) {
		CheckForbiddenFolder(t, store, dir, func() { g.denying(t, "secret", dialect.Denied) })
	})
}

// CheckForbiddenFolder tests a store in which forbid takes away every right to the folder "secret" in dir.
// Nothing in there may then seem missing, empty or done, and the rest of dir must work.
func CheckForbiddenFolder(t *testing.T, store storage.Store, dir string, forbid func()) {
	ctx, path := t.Context(), storage.Join(dir, "secret", "f")
	must(t, storage.WriteFile(ctx, store, path, []byte("x")))
	forbid()
	errs := map[string]error{"Write": storage.WriteFile(ctx, store, path+"2", []byte("x")), "Delete": store.Delete(ctx, path)}
	_, errs["Open"] = storage.ReadFile(ctx, store, path)
	_, errs["Stat"] = store.Stat(ctx, path)
	_, errs["List"] = list(ctx, store, storage.Join(dir, "secret"))
	for call, err := range errs {
		if !errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s gave %v", call, err)
		}
	}
	lifeOfAFile(t, store, storage.Join(dir, "allowed"), 10, func() {})
}

func newTable(t *testing.T, catalog string, c lake.Catalog, prefix string) lake.Name {
	name := lake.Name{Catalog: catalog, Namespace: prefix + strings.ToLower(rand.Text()[:8]), Table: "t"}
	_, err := c.Create(t.Context(), name, lake.Definition{Schema: laketest.Schema(t, "id long")})
	must(t, err)
	return name
}

// lifeOfATable commits to a table, loads it and lists it, and calls between before each step.
func lifeOfATable(t *testing.T, c lake.Catalog, name lake.Name, between func()) {
	key := rand.Text()
	between()
	_, err := c.Commit(t.Context(), name, nil, []table.Update{table.NewSetPropertiesUpdate(iceberg.Properties{key: "v"})})
	must(t, err)
	between()
	now, err := c.Load(t.Context(), name)
	must(t, err)
	between()
	listed, err := c.Tables(t.Context(), name.Namespace)
	must(t, err)
	if now.Metadata.Properties()[key] != "v" || len(listed) != 1 {
		t.Errorf("the properties are %v, and the tables %v", now.Metadata.Properties(), listed)
	}
}

// CheckCatalog tests a catalog that is called name, is reached through g, and signs in at g's Issuer.
func (g *Gate) CheckCatalog(t *testing.T, name string, c lake.Catalog, dialect CatalogDialect) {
	tb := newTable(t, name, c, "ns_")
	t.Run("Throttling", func(t *testing.T) {
		waited := g.throttling(t, dialect.Busy)
		lifeOfATable(t, c, tb, func() {})
		if waited() < time.Second {
			t.Errorf("it was asked to wait for a second, and waited %s", waited())
		}
	})
	t.Run("ExpiringKeys", func(t *testing.T) { lifeOfATable(t, c, tb, g.expiring(t, dialect.Expired)) })
	t.Run("PartialPermission", func(t *testing.T) {
		CheckForbiddenNamespace(t, name, c, func(namespace string) { g.denying(t, namespace, dialect.Denied) })
	})
}

// CheckForbiddenNamespace tests a catalog in which forbid takes away every right to a namespace.
// That one must be named as skipped, unless the server still lists it, as a Hive metastore does. Its table must not
// seem dropped, and the others must work.
func CheckForbiddenNamespace(t *testing.T, name string, c lake.Catalog, forbid func(namespace string)) {
	secret, allowed := newTable(t, name, c, "secret_"), newTable(t, name, c, "allowed_")
	forbid(secret.Namespace)
	l := lake.New()
	l.Add(name, c)
	tables, err := l.TablesOf(t.Context(), name)
	skipped, err := forbidden.Split(err)
	isListed := func(name lake.Name) bool {
		return slices.ContainsFunc(tables, func(tb lake.Listed) bool { return tb.Name == name })
	}
	if err != nil || !isListed(allowed) || isListed(secret) == slices.Contains(skipped, name+"."+secret.Namespace) {
		t.Errorf("listed %v, and skipped %v: %v", tables, skipped, err)
	}
	if _, err := c.Load(t.Context(), secret); !forbidden.Is(err) || errors.Is(err, lake.ErrNotFound) {
		t.Errorf("a load of the forbidden table gave %v", err)
	}
	lifeOfATable(t, c, allowed, func() {})
}
