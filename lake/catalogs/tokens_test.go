package catalogs_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/lake/storage"
)

func TestVendedTokensReachAzureAndGCS(t *testing.T) {
	for path, keys := range map[string][2]string{
		"gs://b/t/f":                           {"gcs.oauth2.token", "gcs.oauth2.token-expires-at"},
		"abfss://c@a.dfs.core.windows.net/t/f": {"adls.sas-token.a.dfs.core.windows.net", "adls.sas-token-expires-at-ms.a.dfs.core.windows.net"},
		"wasb://c@a.blob.core.windows.net/t/f": {"adls.sas-token.a", "adls.sas-token-expires-at-ms.a"},
	} {
		var used []string
		bucket := serve(t, func(w http.ResponseWriter, r *http.Request) {
			token, isBearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
			if !isBearer {
				token = r.URL.RawQuery
			}
			used = append(used, token)
			w.WriteHeader(http.StatusAccepted)
		})
		loads := 0
		uri := serve(t, func(w http.ResponseWriter, r *http.Request) {
			expiry := time.Now().Add(time.Duration(loads) * time.Hour) // so the first token has expired
			if r.URL.Path != "/v1/config" {
				loads++
			}
			vended := map[string]string{keys[0]: fmt.Sprint("vended", loads), keys[1]: fmt.Sprint(expiry.UnixMilli())}
			_, _ = w.Write(tableReply(t, map[string]any{"config": vended}))
		})
		c := open(t, config.Catalog{Type: "rest", URI: config.Secret(uri), Properties: config.Properties{
			"gcs.service.host": bucket, "gcs.oauth2.token": "own", "adls.endpoint": bucket, "adls.sas-token": "own"}})
		state, err := c.Load(t.Context(), someTable)
		must(t, err)
		for _, store := range []storage.Store{state.Store, state.Store, c.Store()} {
			must(t, store.Delete(t.Context(), path))
		}
		if fmt.Sprint(used) != "[vended2 vended2 own]" {
			t.Errorf("%s was reached with %v", path, used)
		}
	}
}
