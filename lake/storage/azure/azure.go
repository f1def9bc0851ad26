// Package azure is the storage.Store for Azure Blob Storage and Data Lake Storage, on Microsoft's SDK for blobs.
package azure

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/ranged"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

const (
	endpointKey = "adls.endpoint"
	scopeKey    = "adls.encryption-scope"
	capKey      = "adls.max-requests-per-second"
)

// Keys returns the properties that New reads.
func Keys() []string { return []string{accountKey, secretKey, sasKey, endpointKey, scopeKey, capKey} }

// Store reaches abfs:// and wasb:// locations, such as abfss://container@account.dfs.core.windows.net/path.
type Store struct {
	http        *http.Client
	credentials *credentials
	endpoint    string
	scope       *blob.CPKScopeInfo
	clients     *sync.Map // clientKey -> *container.Client
}

// New returns a store. It makes no request.
func New(p map[string]string) (*Store, error) {
	credentials, err := newCredentials(p)
	if err != nil {
		return nil, err
	}
	client, err := web.NewClient(p, capKey, credentials)
	if err != nil {
		return nil, err
	}
	s := &Store{http: client, credentials: credentials, endpoint: strings.TrimRight(p[endpointKey], "/"), clients: &sync.Map{}}
	if scope := p[scopeKey]; scope != "" {
		s.scope = &blob.CPKScopeInfo{EncryptionScope: &scope}
	}
	return s, nil
}

// azureHosts are those that a location may name. A table's metadata must not be able to send our token elsewhere.
var azureHosts = []string{"blob.core.windows.net", "blob.core.usgovcloudapi.net", "blob.core.chinacloudapi.cn"}

// locate returns the client of a location's container, and its name in there.
func (s *Store) locate(ctx context.Context, location string) (client *container.Client, name string, err error) {
	_, authority, rest := storage.Split(location)
	bucket, host, ok := strings.Cut(authority, "@")
	account, domain, _ := strings.Cut(strings.Replace(host, ".dfs.", ".blob.", 1), ".")
	endpoint := s.endpoint
	for _, known := range azureHosts {
		if endpoint == "" && domain == known {
			endpoint = "https://" + url.QueryEscape(account) + "." + domain
		}
	}
	if !ok || endpoint == "" {
		return nil, "", fmt.Errorf("%s: want abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH, or set %s", location, endpointKey)
	}
	client, err = s.container(ctx, endpoint+"/"+url.PathEscape(bucket))
	return client, strings.TrimPrefix(rest, "/"), err
}

func (s *Store) blob(ctx context.Context, location string) (*blockblob.Client, error) {
	client, name, err := s.locate(ctx, location)
	if err != nil {
		return nil, err
	}
	return client.NewBlockBlobClient(name), nil
}

// fail puts an error of the SDK's on one line, with its meaning in package fs. It passes nil on.
func fail(verb, location string, err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		err = &web.Refusal{Status: reply.StatusCode, Text: reply.ErrorCode, NoBucket: bloberror.HasCode(err, bloberror.ContainerNotFound)}
	}
	return web.Fail(verb, location, err)
}

func valueOf[T any](p *T) (value T) {
	if p != nil {
		return *p
	}
	return value
}

// isFolder reports whether a blob stands for a folder, as it does in Data Lake Storage.
func isFolder(metadata map[string]*string) bool {
	for key, value := range metadata {
		if strings.EqualFold(key, "hdi_isfolder") {
			return valueOf(value) == "true"
		}
	}
	return false
}

func (s *Store) head(ctx context.Context, verb, location string) (*blockblob.Client, blob.GetPropertiesResponse, error) {
	client, err := s.blob(ctx, location)
	if err != nil {
		return nil, blob.GetPropertiesResponse{}, err
	}
	head, err := client.GetProperties(ctx, nil)
	if err == nil && isFolder(head.Metadata) {
		err = fs.ErrNotExist
	}
	return client, head, fail(verb, location, err)
}

// Stat implements storage.Store.
func (s *Store) Stat(ctx context.Context, location string) (storage.Info, error) {
	_, head, err := s.head(ctx, "stat", location)
	if err != nil {
		return storage.Info{}, err
	}
	return storage.Info{Path: location, Size: valueOf(head.ContentLength), Modified: valueOf(head.LastModified)}, nil
}

// Open implements storage.Store.
func (s *Store) Open(ctx context.Context, location string) (storage.File, error) {
	client, head, err := s.head(ctx, "open", location)
	if err != nil {
		return nil, err
	}
	unchanged := &blob.AccessConditions{ModifiedAccessConditions: &blob.ModifiedAccessConditions{IfMatch: head.ETag}}
	return ranged.New(valueOf(head.ContentLength), nil, func(offset, length int64) (io.ReadCloser, error) {
		part, err := client.DownloadStream(ctx, &blob.DownloadStreamOptions{
			Range: blob.HTTPRange{Offset: offset, Count: length}, AccessConditions: unchanged,
		})
		if err != nil {
			return nil, fail("read", location, err)
		}
		if offset > 0 && part.ContentRange == nil {
			part.Body.Close()
			return nil, fail("read", location, web.ErrRangeIgnored)
		}
		return part.Body, nil
	}), nil
}

// List implements storage.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[storage.Info, error] {
	dir = strings.TrimSuffix(dir, "/") + "/"
	return func(yield func(storage.Info, error) bool) {
		client, prefix, err := s.locate(ctx, dir)
		if err != nil {
			yield(storage.Info{}, err)
			return
		}
		options := &container.ListBlobsFlatOptions{Include: container.ListBlobsInclude{Metadata: true}}
		if prefix != "" {
			options.Prefix = &prefix
		}
		for pages := client.NewListBlobsFlatPager(options); pages.More(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(storage.Info{}, fail("list", dir, err))
				return
			}
			for _, item := range valueOf(page.Segment).BlobItems {
				name, inside := strings.CutPrefix(valueOf(item.Name), prefix)
				if !inside || isFolder(item.Metadata) || strings.HasSuffix(dir+name, "/") {
					continue
				}
				p := valueOf(item.Properties)
				if !yield(storage.Info{Path: dir + name, Size: valueOf(p.ContentLength), Modified: valueOf(p.LastModified)}, nil) {
					return
				}
			}
		}
	}
}

// Delete implements storage.Store.
func (s *Store) Delete(ctx context.Context, location string) error {
	client, err := s.blob(ctx, location)
	if err != nil {
		return err
	}
	_, err = client.Delete(ctx, nil)
	if err = fail("delete", location, err); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
