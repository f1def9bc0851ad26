package janitor

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// surveyLife lets one survey of all tables serve a round of scheduled searches. A sweep always makes its own.
const surveyLife = 10 * time.Minute

type surveyCache struct {
	mu     sync.Mutex
	at     time.Time
	tables []trash.Territory
}

func (c *surveyCache) get(ctx context.Context, l *lake.Lake) ([]trash.Territory, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.at) > surveyLife {
		tables, err := trash.Survey(ctx, l)
		if err := forbidden.Ignore(err); err != nil { // a search only marks files, and the sweep waits for such names
			return nil, err
		}
		c.at, c.tables = time.Now(), tables
	}
	return c.tables, nil
}

func (c *surveyCache) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.at = time.Time{}
}

// foreignTerritory finds the tables nested in t's location, and fails if one shares the location itself.
// It asks the catalogs, and since they may not know every table, also the metadata files in the listing.
func (s *Service) foreignTerritory(ctx context.Context, t *lake.Table, e *evidence) (foreign trash.Territory, err error) {
	location, id := trash.Key(t.Metadata.Location())+"/", t.Metadata.TableUUID().String()
	claim := func(dir, by string) error {
		switch dir {
		case location, trash.Key(t.DataDir()) + "/", trash.Key(t.MetadataDir()) + "/":
			return fmt.Errorf("the table shares %s with %s, whose files would be taken for orphans", dir, by)
		}
		if strings.HasPrefix(dir, location) {
			foreign.Dirs = append(foreign.Dirs, dir)
		}
		return nil
	}

	var strays []storage.Info
	for key, f := range e.listed {
		if _, ok := trash.MetadataVersion(key); ok && !e.isReferenced(key) {
			strays = append(strays, f)
		}
	}
	owners, err := readOwners(ctx, t.Store, strays)
	if err != nil {
		return foreign, err
	}
	current, _ := trash.MetadataVersion(t.MetadataLocation)
	for path, owner := range owners {
		dir := strings.TrimSuffix(trash.Key(path), storage.Base(trash.Key(path)))
		version, _ := trash.MetadataVersion(path)
		switch {
		case owner != id || dir != trash.Key(t.MetadataDir())+"/" && dir != location+"metadata/":
			err = claim(strings.TrimSuffix(dir, "metadata/"), fmt.Sprintf("another table (UUID %q, in %s)", owner, path))
		case version > current+1: // a failed commit leaves the next number, and no higher one
			err = fmt.Errorf("%s is newer than the catalog's version, so another catalog may be committing to the table", path)
		}
		if err != nil {
			return foreign, err
		}
	}

	tables, err := s.survey.get(ctx, s.lake)
	for _, other := range tables {
		for _, dir := range other.Dirs {
			if other.Name != t.Name {
				err = errors.Join(err, claim(dir, other.Name.String()))
			}
		}
	}
	return foreign, err
}

// readOwners returns the table UUID in each metadata file, by path. It is empty for a file that does not say.
func readOwners(ctx context.Context, store storage.Store, files []storage.Info) (map[string]string, error) {
	var mu sync.Mutex
	owners := map[string]string{}
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(16)
	for _, f := range files {
		g.Go(func() error {
			id, err := readOwner(ctx, store, f.Path)
			if errors.Is(err, fs.ErrNotExist) { // its writer has cleaned up
				return nil
			}
			mu.Lock()
			defer mu.Unlock()
			owners[f.Path] = id
			return err
		})
	}
	return owners, g.Wait()
}

func readOwner(ctx context.Context, store storage.Store, path string) (string, error) {
	f, err := store.Open(ctx, path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	// Most writers put the UUID first, and the file may have megabytes of snapshots after it.
	if id := tableUUID(io.NewSectionReader(f, 0, min(f.Size(), 4096))); id != "" {
		return id, nil
	}
	data, err := storage.ReadMetadata(ctx, store, path)
	return tableUUID(bytes.NewReader(data)), err
}

func tableUUID(r io.Reader) string {
	decoder := json.NewDecoder(r)
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return ""
	}
	for decoder.More() {
		var value json.RawMessage
		key, err := decoder.Token()
		if err != nil || decoder.Decode(&value) != nil {
			return ""
		}
		if key == "table-uuid" {
			return strings.ToLower(strings.Trim(string(value), `"`))
		}
	}
	return ""
}
