package stores

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/sastrugi/sastrugi/lake/internal/ctxstore"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

const (
	renewBefore = time.Minute      // a token's expiry
	assumedLife = 10 * time.Minute // of a token whose expiry is not given
)

// tokens is what a REST catalog gave with one table for Azure or GCS.
type tokens struct {
	renew func(context.Context) (map[string]string, error)

	mu         sync.Mutex
	properties map[string]string
	fetchedAt  time.Time
}

// tokenKeys returns the properties that may hold the token for a path, each with the one that holds its expiry.
func tokenKeys(path string) (keys [][2]string) {
	switch scheme, authority, _ := storage.Split(path); scheme {
	case "gs":
		return [][2]string{{"gcs.oauth2.token", "gcs.oauth2.token-expires-at"}}
	case "abfs", "wasb":
		_, host, _ := strings.Cut(authority, "@")
		account, _, _ := strings.Cut(host, ".")
		for _, name := range []string{host, strings.Replace(host, ".blob.", ".dfs.", 1), account} {
			keys = append(keys, [2]string{"adls.sas-token." + name, "adls.sas-token-expires-at-ms." + name})
		}
	}
	return keys
}

// lend returns s with the token for a canonical path, if there is one.
func (t *tokens) lend(s storage.Store, path string) storage.Store {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, keys := range tokenKeys(path) {
		if t.properties[keys[0]] != "" {
			token := func(ctx context.Context, rejected string) (string, error) {
				return t.current(ctx, keys[0], keys[1], rejected)
			}
			return ctxstore.New(s, func(ctx context.Context) context.Context { return web.WithToken(ctx, token) })
		}
	}
	return s
}

func (t *tokens) current(ctx context.Context, key, expiryKey, rejected string) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	expiry := t.fetchedAt.Add(assumedLife)
	if ms, err := strconv.ParseInt(t.properties[expiryKey], 10, 64); err == nil {
		expiry = time.UnixMilli(ms)
	}
	if time.Until(expiry) < renewBefore || t.properties[key] == rejected {
		fresh, err := t.renew(ctx)
		if err != nil {
			return "", fmt.Errorf("renew the catalog's storage credentials: %w", err)
		}
		if fresh[key] == "" {
			return "", fmt.Errorf("renew the catalog's storage credentials: it no longer gives %s: %w", key, fs.ErrPermission)
		}
		t.properties, t.fetchedAt = fresh, time.Now()
	}
	return t.properties[key], nil
}
