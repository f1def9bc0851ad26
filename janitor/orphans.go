package janitor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sastrugi/sastrugi/internal/bulk"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/lake/trash"
)

// plausibleOrphans is how many orphans are believed whatever share of the table they are.
const plausibleOrphans = 10

// planOrphans returns the files to remove, or the reason to distrust the evidence. It is pure.
func planOrphans(e evidence, before time.Time, maxShare float64) ([]storage.Info, error) {
	unlisted := map[string]string{} // by base name
	var suspects int
	var suspectBytes, allBytes int64
	for key, r := range e.referenced {
		if _, listed := e.listed[key]; !listed && !r.seen {
			unlisted[storage.Base(key)] = key
		} else if !listed && !e.foreign.Holds(key) {
			allBytes += r.size
		}
	}
	orphans := map[string]storage.Info{}
	for key, f := range e.listed {
		if e.foreign.Holds(key) {
			continue
		}
		// Metadata files pile up by design, and say nothing of how believable the rest is.
		_, isMetadata := trash.MetadataVersion(key)
		if !isMetadata {
			allBytes += f.Size
		}
		if e.isReferenced(key) || f.Modified.Unix() <= 0 || !f.Modified.Before(before) {
			continue
		}
		if twin, ok := unlisted[storage.Base(key)]; ok {
			return nil, fmt.Errorf("the table refers to %s and the listing has %s, which may be one file under two names", twin, f.Path)
		}
		if orphans[key] = f; !isMetadata {
			suspects, suspectBytes = suspects+1, suspectBytes+f.Size
		}
	}
	if suspects > plausibleOrphans && float64(suspectBytes) > maxShare*float64(allBytes) {
		return nil, fmt.Errorf("%d files with %.0f%% of the bytes in the table's folders seem to be orphans, which is implausible; "+
			"if it is right, run again with --max-orphan-share 1", suspects, 100*float64(suspectBytes)/float64(allBytes))
	}
	return trash.Sorted(orphans), nil
}

func (s *Service) removeOrphans(ctx context.Context, t *lake.Table, req Request) (*Removal, error) {
	before := s.now().Add(-req.OrphansOlderThan.Std())
	e := evidence{referenced: map[string]reference{}, manifests: map[string]bool{}, snapshots: map[int64]string{}}
	// The table is read before the listing, so that only the few other files need be kept, and again after it:
	// whatever is committed during the listing is then seen to be referenced.
	err := e.reach(ctx, t)
	if err != nil {
		return nil, err
	}
	// A data folder outside the location is not searched, since tables that we cannot see may share it.
	if e.listed, err = list(bulk.Skipping(ctx, e.see), t, t.Metadata.Location()); err != nil {
		return nil, err
	}
	if t, err = t.Refresh(ctx); err != nil {
		return nil, err
	}
	if err := s.gather(ctx, t, &e); err != nil {
		return nil, err
	}
	files, err := planOrphans(e, before, req.MaxOrphanShare)
	if err != nil {
		return nil, err
	}
	result := &Removal{}
	_, err = s.discard(ctx, t, req, trash.Deposit{Kind: trash.Files, Reason: "orphans", Files: files}, result)
	return result, err
}

func (s *Service) gather(ctx context.Context, t *lake.Table, e *evidence) (err error) {
	if err := e.reach(ctx, t); err != nil {
		return err
	}
	held, err := s.trash.Held(ctx, t)
	if err != nil {
		return err
	}
	maps.DeleteFunc(e.listed, func(key string, _ storage.Info) bool { return held[key] && !e.isReferenced(key) })
	if err := s.referFlinkPending(ctx, t, e); err != nil {
		return err
	}
	e.foreign, err = s.foreignTerritory(ctx, t, e)
	return err
}

// removeOldMetadata removes the metadata files that have dropped out of the table's own log of them.
func (s *Service) removeOldMetadata(ctx context.Context, t *lake.Table, req Request) (*Removal, error) {
	listed, err := list(ctx, t, t.MetadataDir())
	if err != nil {
		return nil, err
	}
	held, err := s.trash.Held(ctx, t)
	if err != nil {
		return nil, err
	}
	oldest, _ := trash.MetadataVersion(t.MetadataLocation)
	for previous := range t.Metadata.PreviousFiles() {
		version, _ := trash.MetadataVersion(previous.MetadataFile)
		oldest = min(oldest, version)
	}
	before := s.now().Add(-orDefault(req.SnapshotsOlderThan, defaultSnapshotAge))
	maps.DeleteFunc(listed, func(key string, f storage.Info) bool {
		version, ok := trash.MetadataVersion(key)
		return !ok || version >= oldest || held[key] || f.Modified.Unix() <= 0 || !f.Modified.Before(before)
	})
	owners, err := readOwners(ctx, t.Store, trash.Sorted(listed))
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(listed, func(_ string, f storage.Info) bool { return owners[f.Path] != t.Metadata.TableUUID().String() })
	result := &Removal{}
	_, err = s.discard(ctx, t, req, trash.Deposit{Kind: trash.Files, Reason: "old metadata files", Files: trash.Sorted(listed)}, result)
	return result, err
}

// list returns the files below a folder, by trash.Key, but for those that are not a table's to remove,
// and those that the context calls known.
func list(ctx context.Context, t *lake.Table, dir string) (map[string]storage.Info, error) {
	listed, root, known := map[string]storage.Info{}, trash.Key(dir), bulk.Known(ctx)
	for f, err := range t.Store.List(ctx, dir) {
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", dir, err)
		}
		if known(f.Path) {
			continue
		}
		if key := trash.Key(f.Path); !isHidden(strings.TrimPrefix(key, root)) {
			listed[key] = f
		}
	}
	return listed, nil
}

// isHidden reports whether a path within a table is one that engines leave alone: checksums, markers, a stream's
// checkpoints, the Hadoop catalog's version hint. A partition folder such as _day=1 is not, nor is a write of ours that was cut short.
func isHidden(path string) bool {
	if name := storage.Base(path); name == "version-hint.text" {
		return true
	} else if strings.HasPrefix(name, ".sastrugi-") {
		return false
	}
	return slices.ContainsFunc(strings.Split(path, "/"), func(part string) bool {
		return (strings.HasPrefix(part, ".") || strings.HasPrefix(part, "_")) && !strings.Contains(part, "=")
	})
}
