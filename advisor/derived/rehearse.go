package derived

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/rollup"
)

func actionOf(r *recommend.Recommendation) (action Action, err error) {
	if err := json.Unmarshal(r.Action, &action); err != nil || action.Version != actionVersion {
		return action, fmt.Errorf("recommendation %s was made by another release; ask for advice again", r.ID)
	}
	return action, nil
}

// Builds reports whether r builds something, and does not drop it.
func (p provider) Builds(r *recommend.Recommendation) bool {
	action, err := actionOf(r)
	return err == nil && !action.Drop
}

// Try builds r on all of w's files, in scratch. It returns the bytes that each scan reads without it and with it.
func (p provider) Try(ctx context.Context, sess *duck.Session, w *recommend.Workload, r *recommend.Recommendation) (before, after []float64, err error) {
	action, err := actionOf(r)
	if err != nil {
		return nil, nil, err
	}
	s := newStudyOn(w, everyFile)
	s.findShapes(ctx, p.indexes.Lake, p.views)
	c := &candidate{rollup: action.Rollup}
	if action.Rollup == nil {
		if c.indexes, err = currentIndexes(w.Table, action.Indexes); err == nil {
			err = s.buildIndexes(ctx, sess, []*candidate{c})
		}
	} else {
		var size int64
		size, err = rollup.TrialSize(ctx, sess, p.indexes.Lake, w.Table, *action.Rollup, w.Files.Data)
		c.storage = float64(size)
		s.credit(ctx, p.indexes.Lake, c)
	}
	if err != nil {
		return nil, nil, err
	}
	for i, read := range s.reads {
		before, after = append(before, read.bytes(read.now, noFile)), append(after, read.bytes(read.now.with(c.outcomes[i]), noFile))
	}
	return before, after, nil
}

// everyFile picks all the files that some scan reads.
func everyFile(_ []lake.File, demand []float64) (picked []int) {
	for i, bytes := range demand {
		if bytes > 0 {
			picked = append(picked, i)
		}
	}
	return picked
}

// BuildOn builds r on a copy of its table: an index in home, or a rollup as the table of that name.
func (p provider) BuildOn(ctx context.Context, t *lake.Table, r *recommend.Recommendation, home index.Home, name lake.Name) error {
	action, err := actionOf(r)
	if err != nil {
		return err
	}
	if d := action.Rollup; d != nil {
		d.Table, d.View = name, name // no view is made
		if t, err = p.rollups.Refresher.Create(ctx, t, *d); err == nil {
			_, err = p.rollups.Refresher.Refresh(ctx, t, *d)
		}
		return err
	}
	indexes, err := currentIndexes(t, action.Indexes)
	if err != nil {
		return err
	}
	if t, err = index.Add(ctx, t, indexes...); err == nil {
		_, err = index.Builder{Home: home, Duck: p.indexes.Builder.Duck}.Sync(ctx, t, index.Reconcile)
	}
	return err
}
