package stores

import (
	"context"

	"github.com/sastrugi/sastrugi/internal/bulk"
)

// DeleteAll is Delete for many files, in few requests where their stores allow it.
func (r *Router) DeleteAll(ctx context.Context, paths []string) error {
	batches := map[bulk.Deleter][]string{}
	var rest []string
	for _, path := range paths {
		store, err := r.route(path)
		if err != nil {
			return err
		}
		if many, ok := store.(bulk.Deleter); ok {
			batches[many] = append(batches[many], path)
		} else {
			rest = append(rest, path)
		}
	}
	for store, batch := range batches {
		if err := store.DeleteAll(ctx, batch); err != nil {
			return err
		}
	}
	return bulk.DeleteEach(ctx, r, rest)
}
