package catalogs_test

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/internal/stall"
	"github.com/sastrugi/sastrugi/internal/testing/badnet"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/catalogs/catalogtest"
	"github.com/sastrugi/sastrugi/lake/storage"
)

func glueSettings(endpoint string) config.Properties {
	return config.Properties{"glue.endpoint": endpoint, "glue.access-key-id": "a", "glue.secret-access-key": "b"}
}

// reads returns one read of each backend that speaks HTTP, all on one server.
func reads(t *testing.T, server string) map[string]func(context.Context) error {
	stat := func(path string, settings config.Properties) func(context.Context) error {
		store := open(t, config.Catalog{Type: "rest", URI: config.Secret(server), Properties: settings}).Store()
		return func(ctx context.Context) error {
			_, err := store.Stat(ctx, path)
			return err
		}
	}
	return map[string]func(context.Context) error{
		"s3":    stat("s3://b/f", s3Settings(server)),
		"azure": stat("abfss://c@a.dfs.core.windows.net/f", config.Properties{"adls.endpoint": server, "adls.sas-token": "x"}),
		"gcs":   stat("gs://b/f", config.Properties{"gcs.service.host": server, "gcs.oauth2.token": "x"}),
		"rest":  namespacesOf(t, config.Catalog{Type: "rest", URI: config.Secret(server)}),
		"glue":  namespacesOf(t, config.Catalog{Type: "glue", Properties: glueSettings(server)}),
	}
}

func namespacesOf(t *testing.T, c config.Catalog) func(context.Context) error {
	opened := open(t, c)
	return func(ctx context.Context) error {
		_, err := opened.Namespaces(ctx)
		return err
	}
}

func TestEveryBackendGivesUpOnASilentServer(t *testing.T) {
	badnet.Impatient(t, 50*time.Millisecond)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(io.Discard, conn)
			}()
		}
	}()
	silent := listener.Addr().String()
	calls := reads(t, "http://"+silent)
	t.Setenv("AWS_ENDPOINT_URL_STS", "http://"+silent)
	role := glueSettings("http://" + silent)
	role["client.assume-role.arn"] = "arn:aws:iam::123456789012:role/any"
	calls["sts"] = namespacesOf(t, config.Catalog{Type: "glue", Properties: role})
	calls["hive"] = namespacesOf(t, config.Catalog{Type: "hive", URI: config.Secret("thrift://" + silent)})
	calls["postgres"] = namespacesOf(t, config.Catalog{Type: "jdbc", URI: config.Secret("postgres://u@" + silent + "/db")})
	calls["mysql"] = namespacesOf(t, config.Catalog{Type: "jdbc", URI: config.Secret("mysql://u@" + silent + "/db")})
	calls["hdfs"] = namespacesOf(t, config.Catalog{Type: "hadoop", Warehouse: "hdfs://" + silent + "/w"})
	for name, call := range calls {
		if err := call(t.Context()); err == nil || !strings.Contains(err.Error(), stall.Err.Error()) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEveryHTTPBackendOutlastsThrottling(t *testing.T) {
	throttled := map[string]bool{}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if request := r.Method + r.URL.Path; !throttled[request] {
			throttled[request] = true
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{}`)
	})
	for name, call := range reads(t, server) {
		if err := call(t.Context()); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

// committing serves a table, and answers the commits to it with one status after another, and then with the last.
func committing(t *testing.T, retryAfter string, statuses ...int) (tb *lake.Table, tokens *[]string) {
	tokens = new([]string)
	location := "file://" + t.TempDir()
	reply := strings.ReplaceAll(string(tableReply(t, map[string]any{"config": map[string]string{"token": "own"}})), "s3://bucket/t", location)
	uri := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			status := statuses[min(len(*tokens), len(statuses)-1)]
			*tokens = append(*tokens, strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "))
			w.Header().Set("Retry-After", retryAfter)
			w.WriteHeader(status)
		}
		fmt.Fprint(w, reply)
	})
	l := lake.New()
	l.Add("c", open(t, config.Catalog{Type: "rest", URI: config.Secret(uri), Token: "catalog's"}))
	tb, err := l.Load(t.Context(), lake.Name{Catalog: "c", Namespace: "db", Table: "t"})
	must(t, err)
	return tb, tokens
}

func TestRESTCommitIsSentAgainOnlyIfItWasNotCarriedOut(t *testing.T) {
	property := map[string]string{"k": "v"}
	tb, tokens := committing(t, "1", 429, 419, 200)
	began := time.Now()
	_, err := tb.SetProperties(t.Context(), property)
	if got := fmt.Sprint(*tokens); err != nil || got != "[own own catalog's]" || time.Since(began) < time.Second {
		t.Errorf("got %v, with the tokens %s, after %s", err, got, time.Since(began))
	}

	tb, tokens = committing(t, time.Now().Add(time.Hour).UTC().Format(http.TimeFormat), 429)
	_, err = tb.SetProperties(t.Context(), property)
	if !errors.Is(err, lake.ErrRefused) || errors.Is(err, lake.ErrUnknownOutcome) || len(*tokens) != 1 {
		t.Errorf("a wait of an hour gave %v, after %d tries", err, len(*tokens))
	}

	tb, _ = committing(t, "3600", 504, 429)
	if _, err = tb.Commit(t.Context(), lake.Change{}); !errors.Is(err, lake.ErrUnknownOutcome) {
		t.Errorf("a timeout and then throttling gave %v", err)
	}
}

func TestForbiddenNamespaceHidesNoOther(t *testing.T) {
	rest := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.String(), "secret"):
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Query().Has("parent"):
			fmt.Fprint(w, `{}`)
		default:
			fmt.Fprint(w, `{"namespaces": [["secret"], ["shown"]], "identifiers": [{"name": "t"}]}`)
		}
	})
	glue := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "secret") {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `{"__type": "AccessDeniedException"}`)
			return
		}
		fmt.Fprint(w, `{"DatabaseList": [{"Name": "secret"}, {"Name": "shown"}],
			"TableList": [{"Name": "t", "Parameters": {"table_type": "ICEBERG", "metadata_location": "x"}}]}`)
	})
	for _, c := range []config.Catalog{{Type: "rest", URI: config.Secret(rest)}, {Type: "glue", Properties: glueSettings(glue)}} {
		l := lake.New()
		l.Add(catalogtest.Name, open(t, c))
		tables, err := l.Tables(t.Context())
		skipped, err := forbidden.Split(err)
		if err != nil || len(tables) != 1 || fmt.Sprint(skipped) != "[tested.secret]" {
			t.Errorf("%s: listed %v, skipped %v, %v", c.Type, tables, skipped, err)
		}
		_, err = l.Load(t.Context(), lake.Name{Catalog: catalogtest.Name, Namespace: "secret", Table: "t"})
		if !forbidden.Is(err) || errors.Is(err, lake.ErrNotFound) {
			t.Errorf("%s: a forbidden table gave %v", c.Type, err)
		}
	}
}

func TestKeysOfAStagedTableAreRenewed(t *testing.T) {
	var signedWith, payer string
	settings := s3Settings(serve(t, func(_ http.ResponseWriter, r *http.Request) {
		signedWith, payer = r.Header.Get("Authorization"), r.Header.Get("X-Amz-Request-Payer")
	}))
	settings["s3.requester-pays"] = "true"
	stagings := 0
	uri := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPost:
			expiry := time.Now().Add(time.Duration(stagings) * time.Hour) // so the first keys have expired
			stagings++
			reply := tableReply(t, map[string]any{"config": map[string]string{
				"s3.access-key-id": fmt.Sprint("vended", stagings), "s3.secret-access-key": "x",
				"s3.session-token-expires-at-ms": fmt.Sprint(expiry.UnixMilli())}})
			fmt.Fprint(w, strings.Replace(string(reply), `"s3://bucket/t/metadata/1.json"`, "null", 1))
		case strings.Contains(r.URL.Path, "/tables/"):
			w.WriteHeader(http.StatusNotFound)
		default:
			fmt.Fprint(w, `{}`)
		}
	})
	_, store, err := open(t, config.Catalog{Type: "rest", URI: config.Secret(uri), Properties: settings}).(lake.Mirror).Place(t.Context(), someTable, "")
	must(t, err)
	must(t, storage.WriteFile(t.Context(), store, "s3://bucket/t/f", nil))
	if !strings.Contains(signedWith, "vended2") || payer != "requester" || !strings.Contains(signedWith, "x-amz-request-payer") {
		t.Errorf("signed with %s; the payer is %q", signedWith, payer)
	}
}

func TestRESTSignsInToAWSAndGoogle(t *testing.T) {
	var authorization, warehouse string
	uri := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/config" {
			authorization, warehouse = r.Header.Get("Authorization"), r.FormValue("warehouse")
		}
		fmt.Fprint(w, `{"access_token": "google", "token_type": "bearer", "expires_in": 3600}`)
	})
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	account, err := json.Marshal(map[string]string{"type": "service_account", "client_email": "a@example.com", "token_uri": uri + "/token",
		"private_key": string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))})
	must(t, err)
	keyFile := filepath.Join(t.TempDir(), "key.json")
	must(t, os.WriteFile(keyFile, account, 0o600))
	for want, c := range map[string]config.Catalog{
		"Bearer google": {Warehouse: "bq://projects/p", Properties: config.Properties{"rest.auth.type": "google", "gcp.auth.credentials-path": keyFile}},
		"/eu-west-1/s3tables/aws4_request": {Warehouse: "arn:aws:s3tables:eu-west-1:1:bucket/b", Properties: config.Properties{
			"rest.sigv4-enabled": "true", "rest.signing-name": "s3tables", "rest.signing-region": "eu-west-1",
			"rest.access-key-id": "a", "rest.secret-access-key": "b"}},
	} {
		c.Type, c.URI = "rest", config.Secret(uri)
		must(t, namespacesOf(t, c)(t.Context()))
		if !strings.Contains(authorization, want) || warehouse != c.Warehouse {
			t.Errorf("sent %q for the warehouse %q, want %q", authorization, warehouse, want)
		}
	}
}

func TestGlueGetsCommentsThatItTakes(t *testing.T) {
	var created struct {
		TableInput struct {
			StorageDescriptor struct{ Columns []struct{ Comment string } }
		}
	}
	endpoint := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("X-Amz-Target") {
		case "AWSGlue.GetTable":
			w.WriteHeader(http.StatusBadRequest)
		case "AWSGlue.CreateTable":
			_ = json.NewDecoder(r.Body).Decode(&created)
		}
		fmt.Fprint(w, `{"__type": "EntityNotFoundException"}`)
	})
	column := laketest.Schema(t, "id int").Field(0)
	column.Doc = "a\r\nb\t" + strings.Repeat("😀", 200)
	c := open(t, config.Catalog{Type: "glue", Warehouse: t.TempDir(), Properties: glueSettings(endpoint)})
	made, err := c.Create(t.Context(), lake.Name{Namespace: "db", Table: "t"}, lake.Definition{Schema: iceberg.NewSchema(0, column)})
	must(t, err)
	got := created.TableInput.StorageDescriptor.Columns[0].Comment
	if got != "a  b\t"+strings.Repeat("😀", 125) || made.Metadata.CurrentSchema().Field(0).Doc != column.Doc {
		t.Errorf("Glue got %q", got)
	}
}
