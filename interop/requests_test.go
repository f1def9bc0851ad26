//go:build interop

package interop

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/testing/engines"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/jdbc"
	"github.com/sastrugi/sastrugi/lake/rows"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/stores"
)

// countedS3 is a folder on the S3 server, behind a proxy that shows each request to a hook.
type countedS3 struct {
	storage.Store
	dir string

	mu     sync.Mutex
	counts map[string]int           // by method and path
	hook   func(*http.Request) bool // false refuses the request
}

func newCountedS3(t *testing.T) *countedS3 {
	server := engines.S3(t)
	target, err := url.Parse(server.Endpoint)
	backendsMust(t, err)
	c, proxy := &countedS3{dir: server.Prefix(t), counts: map[string]int{}}, httputil.NewSingleHostReverseProxy(target)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		c.mu.Lock()
		c.counts[r.Method+" "+r.URL.Path]++
		hook := c.hook
		c.mu.Unlock()
		if hook != nil && !hook(r) {
			http.Error(w, "", http.StatusNotImplemented)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(front.Close)
	properties := server.Properties()
	properties["s3.endpoint"] = front.URL
	warehouse, err := stores.NewWarehouse(c.dir, properties)
	backendsMust(t, err)
	c.Store = stores.NewRouter(warehouse, nil)
	return c
}

// watch starts the counts again.
func (c *countedS3) watch(hook func(*http.Request) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts, c.hook = map[string]int{}, hook
}

func (c *countedS3) count(method, suffix string) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for request, times := range c.counts {
		if strings.HasPrefix(request, method+" ") && strings.HasSuffix(request, suffix) {
			n += times
		}
	}
	return n
}

func TestS3DeletesAThousandFilesInOneRequest(t *testing.T) {
	s3 := newCountedS3(t)
	neighbour := storage.Join(s3.dir, "line\nbreak")
	backendsMust(t, storage.WriteFile(t.Context(), s3, neighbour, nil))
	for _, served := range []bool{true, false} {
		var paths []string
		for _, name := range []string{"a", "p=a%2Fb/<&'\" é>+", "line\rbreak"} {
			paths = append(paths, storage.Join(s3.dir, name))
			backendsMust(t, storage.WriteFile(t.Context(), s3, paths[len(paths)-1], nil))
		}
		stored, wantSingle := paths, len(paths)
		if served {
			for n := range 1500 {
				paths = append(paths, storage.Join(s3.dir, fmt.Sprint("missing", n)))
			}
			wantSingle = 1 // XML would turn its name into its neighbour's
		}
		s3.watch(func(r *http.Request) bool { return served || r.Method != http.MethodPost })
		backendsMust(t, bulk.Delete(t.Context(), s3.Store, paths))
		if batches, single := s3.count("POST", ""), s3.count("DELETE", ""); batches != len(paths)/1000+1 || single != wantSingle {
			t.Errorf("%d files took %d requests for many and %d for one", len(paths), batches, single)
		}
		for _, path := range stored {
			if _, err := s3.Stat(t.Context(), path); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("%q: %v", path, err)
			}
		}
	}
	_, err := s3.Stat(t.Context(), neighbour)
	backendsMust(t, err)
}

// together holds each read of a data file until so many are waiting, and reports whether they ever were.
func together(n int) (hook func(*http.Request) bool, reached func() bool) {
	var mu sync.Mutex
	var waiting int
	var met bool
	all := make(chan struct{})
	open := sync.OnceFunc(func() { close(all) })
	hook = func(r *http.Request) bool {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, ".parquet") {
			return true
		}
		mu.Lock()
		waiting++
		if waiting == n {
			met = true
			open()
		}
		mu.Unlock()
		select {
		case <-all:
		case <-time.After(20 * time.Second):
			mu.Lock()
			waiting = n // too late
			mu.Unlock()
			open()
		}
		return true
	}
	return hook, func() bool {
		mu.Lock()
		defer mu.Unlock()
		return met
	}
}

func TestS3FilesAreFetchedManyAtOnce(t *testing.T) {
	s3, l, ctx := newCountedS3(t), lake.New(), t.Context()
	catalog, err := jdbc.Open(jdbc.Options{Name: "far", URI: "sqlite:" + t.TempDir() + "/catalog.db", Warehouse: s3.dir, Store: s3.Store})
	backendsMust(t, err)
	l.Add("far", catalog)
	defer l.Close()
	table, err := l.Create(ctx, lake.Name{Catalog: "far", Namespace: "db", Table: "t"}, lake.Definition{
		Schema: laketest.Schema(t, "id long, noise string"), Properties: map[string]string{"write.parquet.compression-codec": "uncompressed"},
	})
	backendsMust(t, err)
	sess, err := duck.Open(ctx, duck.Options{})
	backendsMust(t, err)
	defer sess.Close()
	const inputs = 36 // of 2 MB, so that the file that they make is fetched in two parts
	added, err := rows.Write(ctx, sess, table, fmt.Sprintf("SELECT i AS id, repeat(md5(i::VARCHAR), 31) AS noise FROM range(%d) t(i)", inputs*2048),
		rows.WriteOptions{FileSize: 1, RowGroupSize: 1})
	backendsMust(t, err)
	table, err = table.Commit(ctx, lake.Change{Add: added})
	backendsMust(t, err)

	bloom, err := index.On(table, index.Bloom, "id")
	backendsMust(t, err)
	table, err = index.Add(ctx, table, bloom)
	backendsMust(t, err)
	hook, reached := together(32)
	s3.watch(hook)
	report, err := index.Builder{Home: index.Home{Store: storage.Local{}, Root: t.TempDir()}}.Sync(ctx, table, index.Reconcile)
	if err != nil || report.Built != inputs || !reached() {
		t.Errorf("an index build: %+v, %v; 32 files at once: %t", report, err, reached())
	}

	files, err := table.Files(ctx, table.Head(""))
	backendsMust(t, err)
	hook, reached = together(32)
	s3.watch(hook)
	result, err := rewrite.Executor{Session: sess}.Run(ctx, table, files, rewrite.Group{Data: files.Data})
	if err != nil || result.FilesAdded != 1 || !reached() {
		t.Errorf("a merge: %d files, %v; 32 files at once: %t", result.FilesAdded, err, reached())
	}
	if reads := s3.count("GET", ".parquet"); reads != inputs+3 {
		t.Errorf("a merge of %d files took %d reads of data files", inputs, reads)
	}
}
