package optimizer

import (
	"context"
	"errors"

	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/optimizer/internal/activity"
)

// Compact merges the small files of one of Sastrugi's own tables in size tiers, and folds in its deletes, before it
// returns. It costs a look at the manifests when there is nothing to do, so call it after every few commits.
func (s *Service) Compact(ctx context.Context, name lake.Name) error {
	t, err := s.lake.Load(ctx, name)
	if err != nil {
		return err
	}
	in, err := s.settings(ctx, t, Request{})
	if err != nil {
		return err
	}
	in.keepToMinor()
	in.tuning.Quiet = 0 // its writers are ours, and plan again after a conflict
	var history activity.History
	recent, _ := t.Since(0)
	if len(recent) > compactHistory {
		history.Snapshot = recent[len(recent)-1-compactHistory].SnapshotID
	}
	if _, err := history.Advance(ctx, t, 0, s.now()); err != nil {
		return err
	}
	w, err := s.makePlan(ctx, in, nil, &history)
	if err != nil {
		return err
	}
	for _, g := range w.Groups {
		_, err := s.rewriteGroup(ctx, s.executor(quickMemory), w.argsFor(g, groupArgs{}), 0)
		if err != nil && !errors.Is(err, lake.ErrConflict) && !errors.Is(err, errGiveWay) {
			return err
		}
	}
	if len(w.Groups)+w.dangling == 0 && !mergesManifests(w.view.SpareManifests, false) {
		return nil
	}
	return s.tidy(ctx, planArgs{Request: Request{Table: name}, Auto: true}, 0, &Result{})
}

// compactHistory is how many commits Compact reads to see which partitions are still being written.
const compactHistory = 8
