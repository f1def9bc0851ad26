package gcs

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"

	"google.golang.org/api/googleapi"
	api "google.golang.org/api/storage/v1"

	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

// Create implements storage.Store. A file below one part costs one request. The last carries the checksum of the whole.
func (s *Store) Create(ctx context.Context, location string) (storage.Writer, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	bucket, name := locate(location)
	insert := s.objects.Insert(bucket, &api.Object{Name: name}).Name(name).Context(ctx)
	insert.WithRetry(nil, func(error) bool { return false }) // the transport has tried again already
	if s.kmsKey != "" {
		insert.KmsKeyName(s.kmsKey)
	}
	content, pipe := io.Pipe()
	context.AfterFunc(ctx, func() { content.Close() })
	outcome := make(chan error, 1)
	go func() {
		defer cancel(nil)
		_, err := insert.Media(content, googleapi.ContentType("application/octet-stream"),
			googleapi.ChunkSize(web.PartSize), googleapi.EnableAutoChecksum()).Do()
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		outcome <- fail("write", location, err)
	}()
	return &writer{pipe: pipe, cancel: cancel, wait: sync.OnceValue(func() error { return <-outcome })}, nil
}

// writer feeds an upload. The SDK publishes the file only once the pipe is closed from this end.
type writer struct {
	pipe   *io.PipeWriter
	cancel context.CancelCauseFunc
	wait   func() error
}

func (w *writer) Write(p []byte) (int, error) {
	n, err := w.pipe.Write(p)
	if err != nil {
		return n, cmp.Or(w.wait(), err)
	}
	return n, nil
}

func (w *writer) Close() error {
	w.pipe.Close()
	return w.wait()
}

// Abort only stops: GCS drops an unfinished upload's parts after a week.
func (w *writer) Abort() {
	w.cancel(storage.ErrAborted)
	_ = w.wait() // Close reports it
}

// checkedParts fails an upload if the store has kept less than was sent, which the SDK does not look at.
type checkedParts struct{ base http.RoundTripper }

func (c checkedParts) RoundTrip(r *http.Request) (*http.Response, error) {
	const override = "X-Http-Status-Code-Override"
	reply, err := c.base.RoundTrip(r)
	if err != nil || reply.StatusCode != http.StatusPermanentRedirect && reply.Header.Get(override) != "308" {
		return reply, err
	}
	var first, last int64
	_, err = fmt.Sscanf(r.Header.Get("Content-Range"), "bytes %d-%d/*", &first, &last)
	if kept := reply.Header.Get("Range"); err != nil || kept != fmt.Sprint("bytes=0-", last) {
		reply.Body.Close()
		return nil, fmt.Errorf("the store kept only %q after the part %q", kept, r.Header.Get("Content-Range"))
	}
	// The SDK asks for "go on" in this form, and takes no other. Emulators answer with a plain 308.
	reply.StatusCode = http.StatusOK
	reply.Header.Set(override, "308")
	return reply, nil
}
