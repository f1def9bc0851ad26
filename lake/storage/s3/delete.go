package s3

import (
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/sastrugi/sastrugi/internal/bulk"
)

// maxDeletes is the most keys that S3 takes in one request.
const maxDeletes = 1000

// DeleteAll is Delete for many files, with a request for each thousand. Whatever the server does not report as
// deleted is then deleted by itself: so a server without such requests works, and an error names its file.
func (s *Store) DeleteAll(ctx context.Context, paths []string) error {
	byBucket := map[string][]object{}
	var rest []string
	for _, path := range paths {
		if o := parse(path); survivesXML(*o.key) {
			byBucket[*o.bucket] = append(byBucket[*o.bucket], o)
		} else {
			rest = append(rest, path)
		}
	}
	for _, objects := range byBucket {
		for batch := range slices.Chunk(objects, maxDeletes) {
			rest = append(rest, s.deleteBatch(ctx, batch)...)
		}
	}
	return bulk.DeleteEach(ctx, s, rest)
}

// survivesXML reports whether a server will read a key in a request's body as it was meant, and not as another file's.
func survivesXML(key string) bool {
	odd := func(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }
	return key != "" && key == strings.TrimSpace(key) && !strings.ContainsFunc(key, odd)
}

// deleteBatch returns the paths of the objects, all of one bucket, that are not known to be gone.
func (s *Store) deleteBatch(ctx context.Context, batch []object) (left []string) {
	keys := make([]types.ObjectIdentifier, len(batch))
	for i, o := range batch {
		keys[i].Key = o.key
	}
	gone := map[string]bool{}
	reply, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: batch[0].bucket, Delete: &types.Delete{Objects: keys}})
	if err == nil {
		for _, deleted := range reply.Deleted {
			gone[aws.ToString(deleted.Key)] = true
		}
	}
	for _, o := range batch {
		if !gone[*o.key] {
			left = append(left, o.path)
		}
	}
	return left
}
