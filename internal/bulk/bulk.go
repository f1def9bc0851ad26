// Package bulk lets a store save requests where its caller has many files to delete, a whole file to read,
// or a folder of mostly known files to list.
// A store that knows nothing of it does the same work with more requests.
package bulk

import (
	"context"

	"golang.org/x/sync/errgroup"
)

// singleDeletes is how many files are deleted at once, where each takes a request.
const singleDeletes = 16

// Store is the part of a storage.Store that deletes.
type Store interface {
	Delete(ctx context.Context, path string) error
}

// Deleter is a Store that can delete many files in one request.
type Deleter interface {
	// DeleteAll is Delete for each path, in any order. After an error, any of the files may be gone.
	DeleteAll(ctx context.Context, paths []string) error
}

// Delete removes files in as few requests as the store allows. After an error, any of them may be gone.
func Delete(ctx context.Context, s Store, paths []string) error {
	if many, ok := s.(Deleter); ok {
		return many.DeleteAll(ctx, paths)
	}
	return DeleteEach(ctx, s, paths)
}

// DeleteEach removes files with one call of Delete for each, several at a time.
func DeleteEach(ctx context.Context, s Store, paths []string) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(singleDeletes)
	for _, path := range paths {
		g.Go(func() error { return s.Delete(ctx, path) })
	}
	return g.Wait()
}

type streamKey struct{}

// Streaming returns a context for opening a file of about so many bytes that will be read from its start to its end.
func Streaming(ctx context.Context, size int64) context.Context {
	return context.WithValue(ctx, streamKey{}, size)
}

// StreamSize returns the size that Streaming was given, or 0.
func StreamSize(ctx context.Context) int64 {
	size, _ := ctx.Value(streamKey{}).(int64)
	return size
}

type knownKey struct{}

// Skipping returns a context under which a listing may leave out the files that known accepts. A store does so where
// the size and the time of each cost a call. known is called from the goroutine that reads the listing.
func Skipping(ctx context.Context, known func(path string) bool) context.Context {
	return context.WithValue(ctx, knownKey{}, known)
}

// Known returns the function that Skipping was given, or else one that accepts no file.
func Known(ctx context.Context) func(path string) bool {
	if known, ok := ctx.Value(knownKey{}).(func(string) bool); ok {
		return known
	}
	return func(string) bool { return false }
}
