package replicate

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/metafile"
	"github.com/sastrugi/sastrugi/internal/stall"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

func (s *Service) mirror(catalog string) (lake.Mirror, error) {
	c, err := s.lake.Catalog(catalog)
	if err != nil {
		return nil, err
	}
	m, ok := c.(lake.Mirror)
	if !ok {
		return nil, fmt.Errorf("%w: the catalog %s cannot hold replicas", lake.ErrUnsupported, catalog)
	}
	return m, nil
}

func (s *Service) place(ctx context.Context, name lake.Name, location string) (string, storage.Store, error) {
	m, err := s.mirror(name.Catalog)
	if err != nil {
		return "", nil, err
	}
	location, store, err := m.Place(ctx, name, location)
	if err != nil {
		return "", nil, fmt.Errorf("find a place for %s: %w", name, err)
	}
	return strings.TrimRight(location, "/"), store, nil
}

// chooseLocation finds an empty folder for a new replica. If the usual one holds files, which may be another
// table's, the replica goes beside it.
func (s *Service) chooseLocation(ctx context.Context, source *lake.Table, r Request) (string, storage.Store, error) {
	mappings, err := s.resolveMappings(ctx, r.Mappings)
	if err != nil {
		return "", nil, err
	}
	wanted := mapLocation(mappings, rootOf(source))
	if r.Location != "" {
		if wanted, err = s.options.Warehouse(ctx, r.Location); err != nil {
			return "", nil, fmt.Errorf("%w: location: %s", ErrInvalid, err.Error())
		}
	}
	location, store, err := s.place(ctx, r.Target, wanted)
	if err != nil {
		return "", nil, err
	}
	if from := rootOf(source); storage.Within(from, location) || storage.Within(location, from) {
		return "", nil, fmt.Errorf("%w: the replica's location %s overlaps its source's, %s; give the target catalog another warehouse, or use a mapping", ErrInvalid, location, from)
	}
	for _, err := range store.List(ctx, location) {
		switch {
		case err != nil:
			return "", nil, err
		case r.Location != "":
			return "", nil, fmt.Errorf("%w: %s is not empty; choose another location", ErrInvalid, location)
		}
		return s.place(ctx, r.Target, location+"-"+uuid.NewString()[:8])
	}
	return location, store, nil
}

// longDefault finds a column default that iceberg-go would round if it sent the schema in a commit.
var longDefault = regexp.MustCompile(`-default":\s*-?\d{16}`)

// sendMetadata writes a table's metadata file. No later sync looks for that file, so after a failure it looks at once
// whether only the reply was lost, unless the store has stalled.
func sendMetadata(ctx context.Context, next *lake.Table, text []byte, l *ledger) error {
	sent := Transfer{Path: next.MetadataLocation, Kind: Metadata, Size: int64(len(text)), CRC32C: unknownSum}
	err := storage.WriteMetadata(ctx, next.Store, sent.Path, text)
	if errors.Is(err, stall.Err) {
		return err
	}
	if err != nil {
		if _, missing := next.Store.Stat(ctx, sent.Path); missing != nil {
			return err
		}
	}
	return errors.Join(err, l.add(ctx, sent, true))
}

// publish makes the target's next state current. Every file that it refers to is in place.
func (s *Service) publish(ctx context.Context, v survey, name lake.Name, l *ledger) error {
	want, text, err := v.metadata()
	if err == nil {
		text, err = keepUnknown(ctx, v.source, text)
	}
	if err != nil {
		return fmt.Errorf("build the replica's metadata: %w", err)
	}
	previous := ""
	if v.target != nil {
		previous = v.target.MetadataLocation
	}
	next := &lake.Table{Name: name, State: lake.State{Metadata: want, Store: v.store,
		MetadataLocation: storage.NextMetadataPath(v.to, want.Properties(), previous)}}
	if err := sendMetadata(ctx, next, text, l); err != nil {
		return err
	}
	if err := errors.Join(l.flush(ctx), s.lake.Permit(ctx, next)); err != nil {
		return err
	}
	if v.replaced != nil {
		if err := s.makeWay(ctx, v.replaced); err != nil {
			return err
		}
	}
	if v.target == nil {
		_, err := s.lake.Register(ctx, name, next.MetadataLocation)
		return err
	}
	m, err := s.mirror(name.Catalog)
	if err != nil {
		return err
	}
	if err := m.Repoint(ctx, name, previous, next.MetadataLocation, true); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err = errInexpressible; !longDefault.Match(text) || want.CurrentSchema().ID == v.target.Metadata.CurrentSchema().ID {
		err = commitSteps(ctx, v.target, want)
	}
	if !errors.Is(err, lake.ErrRefused) && !errors.Is(err, errInexpressible) {
		return err
	}
	// The last resort, since the catalog does not check that the table is as we last saw it.
	now, loadErr := v.target.Refresh(ctx)
	if loadErr == nil {
		loadErr = checkUntouched(now)
	}
	if loadErr != nil {
		return loadErr
	}
	if forceErr := m.Repoint(ctx, name, now.MetadataLocation, next.MetadataLocation, false); forceErr != nil {
		return fmt.Errorf("%w; nor did the catalog take a new metadata file in its place: %s", err, forceErr.Error())
	}
	return nil
}

// keepUnknown puts back into a replica's metadata file what iceberg-go has lost of its source's.
func keepUnknown(ctx context.Context, source *lake.Table, text []byte) ([]byte, error) {
	original, err := storage.ReadMetadata(ctx, source.Store, source.MetadataLocation)
	if err != nil {
		return nil, sourceError(err)
	}
	return metafile.Preserve(original, text)
}

// commitSteps takes a replica to want through ordinary commits: one for each snapshot or, if the catalog
// refuses that, as it may for old timestamps, one for all.
func commitSteps(ctx context.Context, target *lake.Table, want table.Metadata) (err error) {
	for _, each := range []bool{true, false} {
		var steps []step
		if steps, err = planSteps(target.Metadata, want, each); err != nil {
			return err
		}
		for _, step := range steps {
			var next *lake.Table
			if next, err = target.Update(ctx, step.requirements, step.updates); err != nil {
				break
			}
			target = next
		}
		if !errors.Is(err, lake.ErrRefused) || len(steps) == 1 {
			break
		}
	}
	return err
}
