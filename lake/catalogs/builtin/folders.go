package builtin

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// ExtraLocationsProperty lists, with commas between, folders besides its own in which a table has files.
// Whoever may read the table may read them, so only an admin sets it.
const ExtraLocationsProperty = "sastrugi.extra-locations"

var (
	unsafeInFolder = regexp.MustCompile(`^\.|[^\pL\pN_.-]`)
	folderKeys     = []string{"write.data.path", "write.metadata.path", "write.object-storage.path", "write.folder-storage.path"}
)

func folderName(name string) string { return unsafeInFolder.ReplaceAllString(name, "_") }

// home is the default location in a namespace. The suffix keeps a name that is used again away from the earlier files.
func home(namespace map[string]string, name, suffix string) string {
	return storage.Join(namespace[locationProperty], folderName(strings.ToValidUTF8(name[:min(len(name), 200)], ""))+"-"+suffix)
}

func folderOf(location string) string {
	return strings.TrimSuffix(storage.Canonical(location), "/") + "/"
}

// Holds reports whether a location lies in one of some folders, however a store reads its dots.
func Holds(folders []string, location string) bool {
	path := folderOf(location)
	return !strings.Contains(path, "/../") && slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder) })
}

// accessOf returns the Access of an entry that has these facts, and had the folders before.
func accessOf(f facts, before []string) Access {
	a := Access{ACL: auth.ACLIn(f.properties), Folders: slices.Clone(before), Replica: f.properties[lake.ReplicaProperty] != ""}
	locations := []string{f.location}
	for _, key := range folderKeys {
		locations = append(locations, f.properties[key])
	}
	for _, location := range locations {
		if location != "" && !Holds(a.Folders, location) {
			a.Folders = append(a.Folders, folderOf(location))
		}
	}
	for location := range strings.SplitSeq(f.properties[ExtraLocationsProperty], ",") {
		if location = strings.TrimSpace(location); location != "" {
			a.ReadOnly = append(a.ReadOnly, folderOf(location))
		}
	}
	return a
}

type claim struct{ folder, uuid, owner string }

func claims(ctx context.Context, q state.Querier, where string, args ...any) ([]claim, error) {
	return state.All(ctx, q, func(row state.Row) (c claim, err error) {
		err = row.Scan(&c.folder, &c.uuid, &c.owner)
		return c, err
	}, `SELECT folder, uuid, owner FROM catalog_claims WHERE `+where, args...)
}

// overlapping returns the claims on a folder, and on those above and below it.
func overlapping(ctx context.Context, q state.Querier, folder string) ([]claim, error) {
	return claims(ctx, q, `substr(?, 1, length(folder)) = folder OR substr(folder, 1, length(?)) = ?`, folder, folder, folder)
}

func isLive(ctx context.Context, q state.Querier, uuid string) (bool, error) {
	var n int
	err := q.QueryRow(ctx, `SELECT count(*) FROM catalog_entries WHERE uuid = ?`, uuid).Scan(&n)
	return n > 0, err
}

// vet refuses a folder that someone other than an admin asks for, unless it is a new one directly in the namespace's.
func (s Session) vet(ctx context.Context, e Entry, folder string) error {
	if s.isAdmin() {
		return nil
	}
	if held, err := claims(ctx, s.catalog.db, `folder = ? AND uuid = ?`, folder, e.UUID); err != nil || len(held) > 0 {
		return err
	}
	namespace, err := s.catalog.namespace(ctx, s.catalog.db, e.Name.Namespace)
	if err != nil {
		return err
	}
	name, within := storage.Rel(namespace[locationProperty], folder)
	if !within || name == "" || name != folderName(name) || folder != folderOf(storage.Join(namespace[locationProperty], name)) {
		return fmt.Errorf("%w: %s is not a plainly named folder directly in %s; only an admin may use another", auth.ErrDenied, folder, namespace[locationProperty])
	}
	for _, err := range s.catalog.options.Store.List(ctx, strings.TrimSuffix(folder, "/")) {
		if err != nil {
			return err
		}
		return fmt.Errorf("%w: %s already holds files", auth.ErrDenied, folder)
	}
	return nil
}

// claim gives an entry a folder. An admin may take it from a table that was dropped, and no one from a live one.
func (s Session) claim(ctx context.Context, tx *state.Tx, e Entry, folder string, staged bool) error {
	others, err := overlapping(ctx, tx, folder)
	if err != nil {
		return err
	}
	for _, other := range others {
		if other.uuid == e.UUID {
			continue
		}
		if live, err := isLive(ctx, tx, other.uuid); err != nil {
			return err
		} else if !s.isAdmin() {
			return fmt.Errorf("%w: %s overlaps the location of another table or view", auth.ErrDenied, folder)
		} else if live {
			return invalid("Invalid location: %s overlaps %s, which belongs to another table or view", folder, other.folder)
		}
		if _, err := tx.Exec(ctx, `DELETE FROM catalog_claims WHERE folder = ?`, other.folder); err != nil {
			return err
		}
	}
	stagedAs := ""
	if staged {
		stagedAs = e.Name.String()
	}
	_, err = tx.Exec(ctx, `INSERT INTO catalog_claims (folder, uuid, owner, staged_as, claimed_at) VALUES (?, ?, ?, ?, {{now}})
		ON CONFLICT (folder) DO UPDATE SET staged_as = excluded.staged_as`, folder, e.UUID, s.who.Name, stagedAs)
	return err
}

// confined is a store that reaches one table's folders. Whoever may commit can name any path in a manifest,
// and a rewrite must not fetch that file for them.
type confined struct {
	storage.Store
	table  lake.Name
	access Access
}

func (c confined) check(path string, reading bool) error {
	if Holds(c.access.Folders, path) || reading && Holds(c.access.ReadOnly, path) {
		return nil
	}
	return fmt.Errorf("%s lies outside the folders of %s; an admin can add one to its property %s: %w", path, c.table, ExtraLocationsProperty, fs.ErrPermission)
}

func (c confined) Open(ctx context.Context, path string) (storage.File, error) {
	if err := c.check(path, true); err != nil {
		return nil, err
	}
	return c.Store.Open(ctx, path)
}

func (c confined) Stat(ctx context.Context, path string) (storage.Info, error) {
	if err := c.check(path, true); err != nil {
		return storage.Info{}, err
	}
	return c.Store.Stat(ctx, path)
}

func (c confined) List(ctx context.Context, dir string) iter.Seq2[storage.Info, error] {
	if err := c.check(dir, true); err != nil {
		return func(yield func(storage.Info, error) bool) { yield(storage.Info{}, err) }
	}
	return c.Store.List(ctx, dir)
}

func (c confined) Create(ctx context.Context, path string) (storage.Writer, error) {
	if err := c.check(path, false); err != nil {
		return nil, err
	}
	return c.Store.Create(ctx, path)
}

func (c confined) Delete(ctx context.Context, path string) error {
	if err := c.check(path, false); err != nil {
		return err
	}
	return c.Store.Delete(ctx, path)
}

func (c confined) DeleteAll(ctx context.Context, paths []string) error {
	for _, path := range paths {
		if err := c.check(path, false); err != nil {
			return err
		}
	}
	return bulk.Delete(ctx, c.Store, paths)
}
