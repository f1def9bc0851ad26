package janitor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"

	"github.com/sastrugi/sastrugi/internal/icebergavro"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// flinkManifest matches the manifests in which a Flink job lists the files of a checkpoint until it commits them.
// Their names begin with the job's id.
var flinkManifest = regexp.MustCompile(`^[0-9a-f]{32}-.*\.avro$`)

// referFlinkPending protects the files of checkpoints that a stopped Flink job will commit when it is restored.
func (s *Service) referFlinkPending(ctx context.Context, t *lake.Table, e *evidence) error {
	props := &propertyReader{table: t}
	since, candidates := s.now().Add(-props.restartWindow()), e.listed
	if props.err != nil {
		return props.err
	}
	if dir := t.Property("flink.manifests.location"); dir != "" || !storage.Within(t.Metadata.Location(), t.MetadataDir()) {
		if dir == "" {
			dir = t.MetadataDir()
		}
		var err error
		if candidates, err = list(ctx, t, dir); err != nil {
			return err
		}
		maps.Copy(candidates, e.listed)
	}
	for key, f := range candidates {
		stale := f.Modified.Unix() > 0 && f.Modified.Before(since)
		if stale || e.isReferenced(key) || !flinkManifest.MatchString(storage.Base(key)) {
			continue
		}
		entries, err := readLooseManifest(ctx, t.Store, f.Path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("read the pending Flink manifest %s: %w", f.Path, err)
		}
		e.refer(f)
		for _, entry := range entries {
			e.refer(storage.Info{Path: entry.Path})
		}
	}
	return nil
}

// readLooseManifest reads a manifest that no manifest list describes.
func readLooseManifest(ctx context.Context, store storage.Store, path string) ([]icebergavro.Listed, error) {
	data, err := storage.ReadFile(ctx, store, path)
	if err != nil {
		return nil, err
	}
	return icebergavro.ReadFiles(nil, data)
}
