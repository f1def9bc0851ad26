package trash

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/forbidden"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// Key returns one text for all the spellings that may name a file. It also merges spellings that differ in escapes
// or doubled slashes, which may be different files: taking two for one can only keep more.
func Key(path string) string {
	for strings.Contains(path, "%") {
		plain, err := url.PathUnescape(path)
		if err != nil {
			break
		}
		path = plain
	}
	scheme, rest, _ := strings.Cut(storage.Canonical(path), "://")
	for strings.Contains(rest, "//") {
		rest = strings.ReplaceAll(rest, "//", "/")
	}
	if key := scheme + "://" + rest; key != path {
		return key
	}
	return path // whoever keeps both then holds one string
}

// Territory is the folders in which a table keeps its files.
type Territory struct {
	Name lake.Name
	UUID string   // empty if the table could not be loaded
	Dirs []string // as Key gives them, each with a closing slash

	borrows bool  // the table has gc.enabled=false, as one has that lists another's files
	foreign bool  // another table format may need any file in the folders
	unseen  error // why the table could not be loaded, unless its metadata is lost or damaged
}

// TerritoryOf returns a table's location, and its data and metadata folders if they lie elsewhere.
func TerritoryOf(t *lake.Table) Territory {
	own := Territory{Name: t.Name, UUID: t.Metadata.TableUUID().String(), borrows: !GCEnabled(t), foreign: custody.IsForeign(t.Metadata)}
	for _, dir := range []string{t.Metadata.Location(), t.DataDir(), t.MetadataDir()} {
		if dir = Key(dir) + "/"; !own.Holds(dir) {
			own.Dirs = append(own.Dirs, dir)
		}
	}
	return own
}

// Holds reports whether a path, as Key gives it, lies in the territory.
func (t Territory) Holds(key string) bool {
	return slices.ContainsFunc(t.Dirs, func(dir string) bool { return strings.HasPrefix(key, dir) })
}

// Survey returns the territory of every table in every catalog. It fails if there is a table whose place it cannot learn.
// If that is only because some names are forbidden, it returns the others with the error.
func Survey(ctx context.Context, l *lake.Lake) ([]Territory, error) {
	return survey(ctx, l, func(string) bool { return false })
}

// survey is Survey that does without the place of an unrelated table.
func survey(ctx context.Context, l *lake.Lake, isUnrelated func(name string) bool) ([]Territory, error) {
	listed, skipped := l.Tables(ctx)
	if err := forbidden.Ignore(skipped); err != nil {
		return nil, fmt.Errorf("find the tables that may share files: %w", err)
	}
	all, refusals := make([]Territory, len(listed)), make([]error, len(listed))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(8)
	for i, entry := range listed {
		g.Go(func() error {
			t, err := l.Load(ctx, entry.Name)
			switch {
			case err == nil:
				all[i] = TerritoryOf(t)
			case entry.MetadataLocation != "": // one broken table holds up only its neighbours
				all[i] = Territory{Name: entry.Name, Dirs: []string{Key(homeOf(entry.MetadataLocation)) + "/"}}
				if !isBroken(err) {
					all[i].unseen = err
				}
			case isUnrelated(entry.Name.String()) && !errors.Is(err, lake.ErrNotFound):
				all[i] = Territory{Name: entry.Name}
			case forbidden.Is(err):
				all[i], refusals[i] = Territory{Name: entry.Name}, &forbidden.Error{Name: entry.Name.String(), Err: err}
			case !errors.Is(err, lake.ErrNotFound):
				return fmt.Errorf("find the tables that may share files: %w", err)
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	return all, errors.Join(skipped, errors.Join(refusals...))
}

// isBroken reports whether a table failed to load for a reason that lies in the table, so that no engine can read it.
func isBroken(err error) bool {
	return errors.Is(err, lake.ErrNotFound) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, table.ErrInvalidMetadata)
}
