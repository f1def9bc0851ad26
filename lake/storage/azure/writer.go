package azure

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"

	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/storage/internal/web"
)

// Create implements storage.Store. A large file goes up as blocks, which show only once their list is committed.
func (s *Store) Create(ctx context.Context, location string) (storage.Writer, error) {
	client, err := s.blob(ctx, location)
	if err != nil {
		return nil, err
	}
	return &writer{ctx: ctx, client: client, location: location, scope: s.scope}, nil
}

// writer sends one block at a time, each with its MD5.
type writer struct {
	ctx      context.Context
	client   *blockblob.Client
	location string
	scope    *blob.CPKScopeInfo

	part   []byte
	blocks []string
	done   bool
	err    error // the first failure
}

func (w *writer) Write(p []byte) (written int, _ error) {
	for w.err == nil && written < len(p) {
		if len(w.part) == web.PartSize {
			w.err = fail("write", w.location, w.stage())
			continue
		}
		n := min(len(p)-written, web.PartSize-len(w.part))
		w.part = append(w.part, p[written:written+n]...)
		written += n
	}
	return written, w.err
}

func (w *writer) checksum() blob.TransferValidationType {
	sum := md5.Sum(w.part)
	return blob.TransferValidationTypeMD5(sum[:])
}

func (w *writer) stage() error {
	id := base64.StdEncoding.EncodeToString([]byte(rand.Text()[:24]))
	_, err := w.client.StageBlock(w.ctx, id, streaming.NopCloser(bytes.NewReader(w.part)),
		&blockblob.StageBlockOptions{TransactionalValidation: w.checksum(), CPKScopeInfo: w.scope})
	w.blocks, w.part = append(w.blocks, id), w.part[:0]
	return err
}

func (w *writer) publish() error {
	if len(w.blocks) == 0 {
		_, err := w.client.Upload(w.ctx, streaming.NopCloser(bytes.NewReader(w.part)),
			&blockblob.UploadOptions{TransactionalValidation: w.checksum(), CPKScopeInfo: w.scope})
		return err
	}
	if err := w.stage(); err != nil {
		return err
	}
	_, err := w.client.CommitBlockList(w.ctx, w.blocks, &blockblob.CommitBlockListOptions{CPKScopeInfo: w.scope})
	return err
}

func (w *writer) Close() error {
	if !w.done && w.err == nil {
		w.err = fail("write", w.location, w.publish())
	}
	w.done = true
	return w.err
}

// Abort only stops: Azure drops an unfinished upload's blocks after a week.
func (w *writer) Abort() {
	if !w.done {
		w.done, w.err = true, fmt.Errorf("write %s: %w", w.location, storage.ErrAborted)
	}
}
