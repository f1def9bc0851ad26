package replicate

import (
	"context"
	"errors"
	"fmt"

	"github.com/sastrugi/sastrugi/lake"
)

// replaces reports whether a sync is to put a new copy in the place of the table that has the target's name. It fails
// if that table has never been a replica of ours, nor the primary that the source was promoted from.
// begun is where an unfinished copy has been going.
func (s *Service) replaces(ctx context.Context, r Request, source, target *lake.Table, begun relocation) (bool, error) {
	if !r.Afresh {
		return false, nil
	}
	if begun.to == rootOf(target) && checkReplica(source, target) == nil { // the new copy, from a sync that was cut short
		return false, nil
	}
	if target.Property(lake.ReplicaProperty) != "" {
		return true, nil
	}
	known, err := s.replicas(ctx, `target_name = ? AND source_uuid = ? AND target_root <> '' OR target_name = ? AND source_name = ? AND status = ?`,
		r.Target.String(), source.Metadata.TableUUID().String(), r.Source.String(), r.Target.String(), Promoted)
	if err == nil && len(known) == 0 {
		err = fmt.Errorf("%w: %s has never been a replica of %s; choose another target, or drop it", ErrForeign, r.Target, r.Source)
	}
	return err == nil, err
}

// makeWay puts the table that a fresh copy replaces in the trash, as it is now, so that no commit to it is lost.
func (s *Service) makeWay(ctx context.Context, old *lake.Table) error {
	now, err := old.Refresh(ctx)
	if errors.Is(err, lake.ErrNotFound) {
		return nil
	}
	if err == nil {
		_, err = s.trash.Drop(ctx, now, "replicate --afresh", false)
	}
	return err
}
