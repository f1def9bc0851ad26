// Package gcs is the storage.Store for Google Cloud Storage, on Google's client of its JSON API.
//
// That client, google.golang.org/api/storage/v1, is what cloud.google.com/go/storage sends its HTTP requests with.
// The larger package would add a gRPC stack of half a million lines to the program, and its own rules for retries.
package gcs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	api "google.golang.org/api/storage/v1"

	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/ranged"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

const (
	hostKey    = "gcs.service.host"
	tokenKey   = "gcs.oauth2.token"
	keyFileKey = "gcs.keypath"
	kmsKey     = "gcs.kms-key-name"
	capKey     = "gcs.max-requests-per-second"
)

// Keys returns the properties that New reads.
func Keys() []string { return []string{hostKey, tokenKey, keyFileKey, kmsKey, capKey} }

// Store reaches gs:// locations.
type Store struct {
	objects *api.ObjectsService
	kmsKey  string
}

// New returns a store that signs in with a token, a service account's key file, or Google's default chain.
// It makes no request.
func New(p map[string]string) (*Store, error) {
	client, err := web.NewClient(p, capKey, &credentials{properties: p})
	if err != nil {
		return nil, err
	}
	client.Transport = checkedParts{client.Transport}
	host := strings.TrimRight(cmp.Or(p[hostKey], "https://storage.googleapis.com"), "/")
	if u, err := url.Parse(host); err != nil || u.Host == "" {
		return nil, fmt.Errorf("%s must be a URL such as https://storage.googleapis.com", hostKey)
	}
	// Given a client, the SDK looks for no credentials and asks no metadata service.
	service, err := api.NewService(context.Background(), option.WithHTTPClient(client), option.WithEndpoint(host+"/storage/v1/"))
	if err != nil {
		return nil, err
	}
	return &Store{service.Objects, p[kmsKey]}, nil
}

func locate(location string) (bucket, name string) {
	_, bucket, rest := storage.Split(location)
	return bucket, strings.TrimPrefix(rest, "/")
}

// fail puts an error of the SDK's on one line, with its meaning in package fs. It passes nil on.
func fail(verb, location string, err error) error {
	if err == nil {
		return nil
	}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		text := cmp.Or(reply.Message, reply.Body)
		err = &web.Refusal{Status: reply.Code, Text: text, NoBucket: strings.Contains(text, "bucket does not exist")}
	}
	return web.Fail(verb, location, err)
}

func infoOf(location string, o *api.Object) storage.Info {
	modified, _ := time.Parse(time.RFC3339, o.Updated) // zero stands for unknown
	return storage.Info{Path: location, Size: int64(o.Size), Modified: modified}
}

// Stat implements storage.Store.
func (s *Store) Stat(ctx context.Context, location string) (storage.Info, error) {
	o, err := s.objects.Get(locate(location)).Context(ctx).Do()
	if err != nil {
		return storage.Info{}, fail("stat", location, err)
	}
	return infoOf(location, o), nil
}

// Open implements storage.Store.
func (s *Store) Open(ctx context.Context, location string) (storage.File, error) {
	o, err := s.objects.Get(locate(location)).Context(ctx).Do()
	if err != nil {
		return nil, fail("open", location, err)
	}
	return ranged.New(int64(o.Size), nil, func(offset, length int64) (io.ReadCloser, error) {
		get := s.objects.Get(locate(location)).IfGenerationMatch(o.Generation).Context(ctx)
		get.Header().Set("Range", fmt.Sprintf("bytes=%d-%d", offset, offset+length-1))
		part, err := get.Download()
		if err != nil {
			return nil, fail("read", location, err)
		}
		if offset > 0 && part.StatusCode != http.StatusPartialContent {
			part.Body.Close()
			return nil, fail("read", location, web.ErrRangeIgnored)
		}
		return part.Body, nil
	}), nil
}

// List implements storage.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[storage.Info, error] {
	dir = strings.TrimSuffix(dir, "/") + "/"
	bucket, prefix := locate(dir)
	return func(yield func(storage.Info, error) bool) {
		enough := errors.New("the caller wants no more")
		err := s.objects.List(bucket).Prefix(prefix).Pages(ctx, func(page *api.Objects) error {
			for _, o := range page.Items {
				name, inside := strings.CutPrefix(o.Name, prefix)
				if inside && !strings.HasSuffix(o.Name, "/") && !yield(infoOf(dir+name, o), nil) {
					return enough
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, enough) {
			yield(storage.Info{}, fail("list", dir, err))
		}
	}
}

// Delete implements storage.Store.
func (s *Store) Delete(ctx context.Context, location string) error {
	err := fail("delete", location, s.objects.Delete(locate(location)).Context(ctx).Do())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
