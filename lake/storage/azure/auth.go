package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sastrugi/sastrugi/internal/stall"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

const (
	accountKey = "adls.auth.shared-key.account.name"
	secretKey  = "adls.auth.shared-key.account.key"
	sasKey     = "adls.sas-token"
)

// credentials uses a catalog's SAS token, or else a shared key, a SAS token of its own, or Azure's default chain.
type credentials struct {
	key   *container.SharedKeyCredential
	sas   string
	chain func() (*azidentity.DefaultAzureCredential, error)
}

func newCredentials(p map[string]string) (*credentials, error) {
	c := &credentials{chain: sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) {
		base := http.DefaultTransport.(*http.Transport).Clone()
		return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{
			ClientOptions: azcore.ClientOptions{Transport: &http.Client{Transport: stall.Transport(base)}},
		})
	})}
	if p[accountKey] == "" && p[secretKey] == "" {
		c.sas = p[sasKey]
		return c, nil
	}
	var err error
	c.key, err = container.NewSharedKeyCredential(p[accountKey], p[secretKey])
	if err != nil || p[accountKey] == "" || p[secretKey] == "" {
		return nil, errors.New("set both " + accountKey + " and, in base64, " + secretKey + ", or neither")
	}
	return c, nil
}

// Authorize adds a SAS token. The SDK adds the other credentials.
func (c *credentials) Authorize(r *http.Request, vended string) error {
	if token := cmp.Or(vended, c.sas); token != "" {
		r.URL.RawQuery = strings.TrimPrefix(r.URL.RawQuery+"&"+strings.TrimPrefix(token, "?"), "&")
	}
	return nil
}

// Rejects takes both of Azure's codes for a bad token. A valid one that lacks a right has others.
func (c *credentials) Rejects(reply *http.Response) bool {
	code := bloberror.Code(reply.Header.Get("x-ms-error-code"))
	return code == bloberror.AuthenticationFailed || code == bloberror.AuthorizationFailure
}

type clientKey struct {
	url    string
	vended bool
}

// container returns the client of a container's URL. It is kept, since it holds the chain's token.
func (s *Store) container(ctx context.Context, url string) (*container.Client, error) {
	key := clientKey{url, web.HasToken(ctx)}
	if kept, ok := s.clients.Load(key); ok {
		return kept.(*container.Client), nil
	}
	client, err := s.newContainer(key)
	if err != nil {
		return nil, fmt.Errorf("sign in to Azure: %w", err)
	}
	s.clients.Store(key, client)
	return client, nil
}

func (s *Store) newContainer(key clientKey) (*container.Client, error) {
	options := &container.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: s.http, Retry: policy.RetryOptions{MaxRetries: -1},
		InsecureAllowCredentialWithHTTP: strings.HasPrefix(s.endpoint, "http://"), // the operator chose that
	}}
	switch {
	case key.vended || s.credentials.sas != "":
		return container.NewClientWithNoCredential(key.url, options)
	case s.credentials.key != nil:
		return container.NewClientWithSharedKeyCredential(key.url, s.credentials.key, options)
	}
	chain, err := s.credentials.chain()
	if err != nil {
		return nil, err
	}
	return container.NewClient(key.url, chain, options)
}
