package rehearse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

const ledgerKey = "advisor/rehearsals"

// Scratch is a place that holds copies of a table's rows: a table in a catalog, or a local folder.
type Scratch struct {
	ID        string    `json:"id"` // unique, and a part of its name and of its location
	Job       int64     `json:"job"`
	TableUUID string    `json:"table_uuid"` // of the table that was copied
	Since     time.Time `json:"since"`
	Name      lake.Name `json:"name,omitzero"` // zero for a folder
	Location  string    `json:"location,omitempty"`
}

// Ledger makes and removes scratch. Each place is recorded before it exists, so that none is lost to a kill.
type Ledger struct {
	DB   *state.DB
	Lake *lake.Lake
}

// List returns the places that may exist.
func (l Ledger) List(ctx context.Context) (all []Scratch, err error) {
	_, err = l.DB.Get(ctx, ledgerKey, &all)
	return all, err
}

// record replaces the entry of s, or with keep false removes it.
func (l Ledger) record(ctx context.Context, s Scratch, keep bool) error {
	return l.DB.Tx(ctx, func(tx *state.Tx) error {
		all := []Scratch{}
		if _, err := tx.Get(ctx, ledgerKey, &all); err != nil {
			return err
		}
		all = slices.DeleteFunc(all, func(other Scratch) bool { return other.ID == s.ID })
		if keep {
			all = append(all, s)
		}
		return tx.Put(ctx, ledgerKey, all)
	})
}

func newScratch(job int64, of *lake.Table) Scratch {
	return Scratch{ID: Prefix + strings.ToLower(rand.Text()[:12]), Job: job, TableUUID: of.Metadata.TableUUID().String(), Since: time.Now().UTC()}
}

// definitionLike has t's columns, partitions, ACL and ways of writing, and none of its paths.
func definitionLike(t *lake.Table, more map[string]string) lake.Definition {
	properties := iceberg.Properties{
		"format-version": fmt.Sprint(max(t.Metadata.Version(), 2)),
		"comment":        fmt.Sprintf("A part of %s, which Sastrugi copied for a rehearsal and will drop", t.Name),
	}
	for key, value := range t.Metadata.Properties() {
		for _, prefix := range []string{"write.parquet.", "write.metadata.metrics.", "sastrugi.acl."} {
			if strings.HasPrefix(key, prefix) {
				properties[key] = value
			}
		}
	}
	maps.Copy(properties, more)
	return lake.Definition{Schema: t.Metadata.CurrentSchema(), Spec: new(t.Metadata.PartitionSpec()), Properties: properties}
}

// Reserve returns the name for a scratch table that the caller will create, and mark as Sastrugi's own.
func (l Ledger) Reserve(ctx context.Context, job int64, t *lake.Table, namespace string) (lake.Name, error) {
	s, err := l.reserve(ctx, job, t, namespace)
	return s.Name, err
}

func (l Ledger) reserve(ctx context.Context, job int64, t *lake.Table, namespace string) (Scratch, error) {
	s := newScratch(job, t)
	s.Name = lake.Name{Catalog: t.Name.Catalog, Namespace: namespace, Table: s.ID}
	return s, l.record(ctx, s, true)
}

// Table creates an empty table like t, with more properties, in another namespace of t's catalog.
func (l Ledger) Table(ctx context.Context, job int64, t *lake.Table, namespace string, more map[string]string) (*lake.Table, error) {
	s, err := l.reserve(ctx, job, t, namespace)
	if err != nil {
		return nil, err
	}
	def := definitionLike(t, more)
	def.Spec = nil                                       // until the table has the field ids that the spec refers to
	def.Properties["sastrugi.hold-until"] = "9000-01-01" // no policy may compact it meanwhile
	made, err := l.Lake.Create(ctx, s.Name, lake.Owned(s.Name, def))
	if err != nil {
		return nil, fmt.Errorf("advisor.rehearsal.namespace: %w", err)
	}
	s.Location = made.Metadata.Location()
	if !strings.Contains(s.Location, s.ID) {
		return nil, fmt.Errorf("catalog %s put %s at %s, which does not bear its name, so its files could not be told from others", t.Name.Catalog, s.Name, s.Location)
	}
	if err := l.record(ctx, s, true); err != nil {
		return nil, err
	}
	return makeAlike(ctx, made, t)
}

// makeAlike gives an empty table t's own field ids, which a catalog numbers afresh, and its partitions.
// t's files can then be copied into it as they are.
func makeAlike(ctx context.Context, empty, t *lake.Table) (*lake.Table, error) {
	var updates []table.Update
	if schema, fresh := t.Metadata.CurrentSchema(), empty.Metadata.CurrentSchema(); !schema.Equals(fresh) {
		renumbered := iceberg.NewSchemaWithIdentifiers(fresh.ID+1, schema.IdentifierFieldIDs, schema.Fields()...)
		updates = append(updates, table.NewAddSchemaUpdate(renumbered), table.NewSetCurrentSchemaUpdate(-1))
	}
	if spec := t.Metadata.PartitionSpec(); !spec.IsUnpartitioned() {
		updates = append(updates, table.NewAddPartitionSpecUpdate(&spec, false), table.NewSetDefaultSpecUpdate(-1))
	}
	if len(updates) == 0 {
		return empty, nil
	}
	return empty.Update(ctx, nil, updates)
}

// Folder returns an empty table like t, with more properties, that lies below parent and is known to no catalog.
func (l Ledger) Folder(ctx context.Context, job int64, t *lake.Table, parent string, more map[string]string) (_ *lake.Table, err error) {
	s := newScratch(job, t)
	if s.Location, err = filepath.Abs(filepath.Join(parent, s.ID)); err != nil {
		return nil, err
	}
	if err := l.record(ctx, s, true); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.Location, 0o700); err != nil {
		return nil, err
	}
	def := definitionLike(t, more)
	meta, err := table.NewMetadata(def.Schema, def.Spec, table.UnsortedSortOrder, s.Location, def.Properties)
	if err != nil {
		return nil, err
	}
	return &lake.Table{Name: t.Name, State: lake.State{Metadata: meta, Store: storage.Local{}}}, nil
}

// Remove deletes a place with all its files, and forgets it. The trash would keep the copies for days, and does not
// know of those that were never committed.
func (l Ledger) Remove(ctx context.Context, s Scratch) error {
	remove := l.removeTable
	if s.Name == (lake.Name{}) {
		remove = func(context.Context, Scratch) error { return os.RemoveAll(s.Location) }
	}
	if err := remove(ctx, s); err != nil {
		return fmt.Errorf("remove %s: %w", s.ID, err)
	}
	return l.record(ctx, s, false)
}

func (l Ledger) removeTable(ctx context.Context, s Scratch) error {
	catalog, err := l.Lake.Catalog(s.Name.Catalog)
	if err != nil {
		return err
	}
	store := catalog.Store()
	switch t, err := l.Lake.Load(ctx, s.Name); {
	case errors.Is(err, lake.ErrNotFound):
	case err != nil:
		return err
	case !t.IsOwned(): // somebody has put a table of their own in its place
		return nil
	default:
		if s.Location == "" {
			s.Location = t.Metadata.Location()
		}
		store = t.Store
		if err := l.record(ctx, s, true); err != nil {
			return err
		}
		// The rows go first, since the keys that a catalog vends may end with the table.
		if err := deleteBelow(ctx, store, s.Location, "/data", s.ID); err != nil {
			return err
		}
		if err := catalog.Drop(ctx, s.Name); err != nil && !errors.Is(err, lake.ErrNotFound) {
			return err
		}
	}
	return deleteBelow(ctx, store, s.Location, "", s.ID)
}

// deleteBelow empties a folder of a scratch table. A location without the table's unique name may be shared with
// others, and is left to its catalog.
func deleteBelow(ctx context.Context, store storage.Store, location, folder, id string) error {
	if !strings.Contains(location, id) {
		return nil
	}
	var paths []string
	for info, err := range store.List(ctx, strings.TrimSuffix(location, "/")+folder) {
		if err != nil {
			return err
		}
		paths = append(paths, info.Path)
	}
	return bulk.Delete(ctx, store, paths)
}
