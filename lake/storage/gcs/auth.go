package gcs

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
	api "google.golang.org/api/storage/v1"

	"github.com/sastrugi/sastrugi/internal/stall"
)

// credentials uses a catalog's token, or else a token of its own, a service account's key file, or Google's default chain.
type credentials struct {
	properties map[string]string

	mu     sync.Mutex
	source oauth2.TokenSource // made on first use
}

func (c *credentials) Authorize(r *http.Request, vended string) error {
	if vended != "" {
		r.Header.Set("Authorization", "Bearer "+vended)
		return nil
	}
	token, err := c.token()
	if err != nil {
		return fmt.Errorf("sign in to Google Cloud: %w", err)
	}
	token.SetAuthHeader(r)
	return nil
}

func (c *credentials) Rejects(reply *http.Response) bool {
	return reply.StatusCode == http.StatusUnauthorized
}

func (c *credentials) token() (*oauth2.Token, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.source == nil {
		source, err := tokenSource(c.properties)
		if err != nil {
			return nil, err
		}
		c.source = source
	}
	return c.source.Token()
}

func tokenSource(p map[string]string) (oauth2.TokenSource, error) {
	ctx := context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: stall.Limit()})
	if p[tokenKey] != "" {
		return oauth2.StaticTokenSource(&oauth2.Token{AccessToken: p[tokenKey]}), nil
	}
	if p[keyFileKey] == "" {
		return google.DefaultTokenSource(ctx, api.DevstorageReadWriteScope)
	}
	key, err := os.ReadFile(p[keyFileKey])
	if err != nil {
		return nil, err
	}
	account, err := google.JWTConfigFromJSON(key, api.DevstorageReadWriteScope)
	if err != nil {
		return nil, err
	}
	return account.TokenSource(ctx), nil
}
