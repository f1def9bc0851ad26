// Package s3 is the storage.Store for Amazon S3 and the servers that speak its protocol.
package s3

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/ranged"
)

// Store reaches s3://, s3a:// and s3n:// locations, in any bucket that its credentials allow.
type Store struct {
	client *s3.Client
	sse    encryption
}

type object struct {
	path        string
	bucket, key *string
}

func parse(path string) object {
	_, bucket, rest := storage.Split(path)
	return object{path, &bucket, aws.String(strings.TrimPrefix(rest, "/"))}
}

func status(err error) int {
	var reply *awshttp.ResponseError
	if errors.As(err, &reply) {
		return reply.HTTPStatusCode()
	}
	return 0
}

// fail names the object and adds the fs error that the reply amounts to. A missing bucket is a fault of the
// settings, so it does not count as a missing file.
func (o object) fail(verb string, err error) error {
	var coded interface{ ErrorCode() string }
	switch {
	case errors.As(err, &coded) && coded.ErrorCode() == "NoSuchBucket":
		return fmt.Errorf("%s %s: there is no bucket %q: %w", verb, o.path, *o.bucket, err)
	case coded != nil && coded.ErrorCode() == "NoSuchUpload":
	case status(err) == http.StatusNotFound:
		return &fs.PathError{Op: verb, Path: o.path, Err: fs.ErrNotExist}
	case status(err) == http.StatusForbidden:
		return fmt.Errorf("%s %s: %w: %w", verb, o.path, fs.ErrPermission, err)
	case status(err) == http.StatusMovedPermanently:
		return fmt.Errorf("%s %s: the bucket is in another region; set s3.region: %w", verb, o.path, err)
	}
	return fmt.Errorf("%s %s: %w", verb, o.path, err)
}

func (s *Store) get(ctx context.Context, o object, offset, length int64, etag *string) (*s3.GetObjectOutput, error) {
	return s.client.GetObject(ctx, &s3.GetObjectInput{
		Bucket: o.bucket, Key: o.key, IfMatch: etag, Range: aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+length-1)),
		SSECustomerAlgorithm: s.sse.algorithm, SSECustomerKey: s.sse.key, SSECustomerKeyMD5: s.sse.keyMD5,
	})
}

// Open implements storage.Store.
func (s *Store) Open(ctx context.Context, path string) (storage.File, error) {
	o := parse(path)
	streamed := bulk.StreamSize(ctx)
	first, err := s.get(ctx, o, 0, max(streamed, ranged.Head), nil)
	if status(err) == http.StatusRequestedRangeNotSatisfiable {
		return ranged.New(0, nil, nil), nil // only an empty object has no first byte
	}
	if err != nil {
		return nil, o.fail("open", err)
	}
	size := aws.ToInt64(first.ContentLength)
	if _, total, ok := strings.Cut(aws.ToString(first.ContentRange), "/"); ok {
		if size, err = strconv.ParseInt(total, 10, 64); err != nil || size < 0 {
			first.Body.Close()
			return nil, fmt.Errorf("open %s: the server gave the size %q", path, total)
		}
	}
	fetch := func(offset, length int64) (io.ReadCloser, error) {
		part, err := s.get(ctx, o, offset, length, first.ETag)
		if err != nil {
			return nil, o.fail("read", err)
		}
		if part.ContentRange == nil && offset > 0 {
			part.Body.Close()
			return nil, fmt.Errorf("read %s: the server ignored the requested range", path)
		}
		return part.Body, nil
	}
	if streamed > 0 {
		return ranged.Streaming(size, first.Body, fetch), nil
	}
	defer first.Body.Close()
	head := make([]byte, min(size, ranged.Head))
	n, _ := io.ReadFull(first.Body, head) // whatever did not arrive is fetched when it is read
	return ranged.New(size, head[:n], fetch), nil
}

func (s *Store) head(ctx context.Context, o object) (*s3.HeadObjectOutput, error) {
	return s.client.HeadObject(ctx, &s3.HeadObjectInput{
		Bucket: o.bucket, Key: o.key, SSECustomerAlgorithm: s.sse.algorithm, SSECustomerKey: s.sse.key, SSECustomerKeyMD5: s.sse.keyMD5,
	})
}

// Stat implements storage.Store.
func (s *Store) Stat(ctx context.Context, path string) (storage.Info, error) {
	o := parse(path)
	head, err := s.head(ctx, o)
	if err != nil {
		return storage.Info{}, o.fail("stat", err)
	}
	return storage.Info{Path: path, Size: aws.ToInt64(head.ContentLength), Modified: aws.ToTime(head.LastModified)}, nil
}

// pages calls visit with each page of a folder's listing and the length of the folder's prefix, until it returns false.
func (s *Store) pages(ctx context.Context, dir string, delimiter *string, visit func(*s3.ListObjectsV2Output, int) bool) error {
	o := parse(strings.TrimSuffix(dir, "/") + "/")
	pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{Bucket: o.bucket, Prefix: o.key, Delimiter: delimiter})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return o.fail("list", err)
		}
		if !visit(page, len(*o.key)) {
			break
		}
	}
	return nil
}

// List implements storage.Store. Paths begin with dir as it was spelled. Folder markers are left out.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		err := s.pages(ctx, dir, nil, func(page *s3.ListObjectsV2Output, prefix int) bool {
			for _, item := range page.Contents {
				path := strings.TrimSuffix(dir, "/") + "/" + aws.ToString(item.Key)[prefix:]
				if !strings.HasSuffix(path, "/") && !yield(storage.Info{Path: path, Size: aws.ToInt64(item.Size), Modified: aws.ToTime(item.LastModified)}, nil) {
					return false
				}
			}
			return true
		})
		if err != nil {
			yield(storage.Info{}, err)
		}
	}
}

// Folders implements storage.Browser.
func (s *Store) Folders(ctx context.Context, dir string) ([]string, error) {
	var names []string
	err := s.pages(ctx, dir, aws.String("/"), func(page *s3.ListObjectsV2Output, prefix int) bool {
		for _, folder := range page.CommonPrefixes {
			names = append(names, strings.TrimSuffix(aws.ToString(folder.Prefix)[prefix:], "/"))
		}
		return true
	})
	return names, err
}

// Delete implements storage.Store.
func (s *Store) Delete(ctx context.Context, path string) error {
	o := parse(path)
	if _, err := s.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: o.bucket, Key: o.key}); err != nil {
		if err = o.fail("delete", err); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *Store) put(ctx context.Context, o object, data []byte, ifNoneMatch *string, options ...func(*s3.Options)) error {
	_, err := s.client.PutObject(ctx, &s3.PutObjectInput{
		Bucket: o.bucket, Key: o.key, Body: bytes.NewReader(data), ContentMD5: contentMD5(data), IfNoneMatch: ifNoneMatch,
		ServerSideEncryption: s.sse.kind, SSEKMSKeyId: s.sse.kmsKey,
		SSECustomerAlgorithm: s.sse.algorithm, SSECustomerKey: s.sse.key, SSECustomerKeyMD5: s.sse.keyMD5,
	}, append(options, unsignedPayload)...)
	if err != nil {
		return o.fail("write", err)
	}
	return nil
}

// WriteNew implements storage.Exclusive. It is never retried, since a second try would take the first for a rival.
func (s *Store) WriteNew(ctx context.Context, path string, data []byte) error {
	err := s.put(ctx, parse(path), data, aws.String("*"), func(o *s3.Options) { o.Retryer, o.HTTPClient = aws.NopRetryer{}, oneShot{o.HTTPClient} })
	if status(err) == http.StatusPreconditionFailed {
		return &fs.PathError{Op: "write", Path: path, Err: fs.ErrExist}
	}
	return err
}

// oneShot closes its connection after the reply. MinIO hangs up after a refusal, and the next WriteNew to pick
// that connection would not know what became of it.
type oneShot struct{ s3.HTTPClient }

func (c oneShot) Do(r *http.Request) (*http.Response, error) {
	r.Close = true
	return c.HTTPClient.Do(r)
}
