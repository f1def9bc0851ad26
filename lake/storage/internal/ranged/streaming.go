package ranged

import (
	"io"

	"github.com/sastrugi/sastrugi/lake/storage"
)

// Streaming returns a file of the given size whose first reads come from a reply that has already begun. It closes that.
func Streaming(size int64, body io.ReadCloser, fetch Fetch) storage.File {
	return &file{size: size, stream: body, fetch: fetch}
}
