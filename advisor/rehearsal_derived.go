package advisor

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/sastrugi/sastrugi/advisor/internal/rehearse"
	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
	"github.com/sastrugi/sastrugi/lake/storage"
)

// rehearser is a Provider of indexes or rollups whose advice can be rehearsed.
type rehearser interface {
	// Builds reports whether r builds something, and does not drop it.
	Builds(r *recommend.Recommendation) bool
	// Try builds r on all of w's files, in scratch. It returns the bytes that each scan reads without it and with it.
	Try(ctx context.Context, sess *duck.Session, w *recommend.Workload, r *recommend.Recommendation) (before, after []float64, err error)
	// BuildOn builds r on a copy of its table: an index in home, or a rollup as the table of that name.
	BuildOn(ctx context.Context, t *lake.Table, r *recommend.Recommendation, home index.Home, rollup lake.Name) error
}

// canRehearse reports whether r writes files that could be tried first.
func (a *Advisor) canRehearse(r *recommend.Recommendation) bool {
	p, isRehearser := a.appliers[r.Kind].(rehearser)
	return r.Kind == recommend.Layout || isRehearser && a.o.Planner != nil && p.Builds(r)
}

// servedBy keeps the scans of the shapes that an index or a rollup is to help. The gateway leaves the others as they are.
func servedBy(r *recommend.Recommendation, scans []querylog.Row) []querylog.Row {
	return slices.DeleteFunc(scans, func(scan querylog.Row) bool { return effectOn(r, scan.Fingerprint) == nil })
}

// derivedOnFiles builds the index or rollup on the part's own files, and works out what each scan would read.
func (h *rehearsal) derivedOnFiles(ctx context.Context, logged []querylog.Row) error {
	w := &recommend.Workload{Table: h.part.Table, Files: h.part.Files}
	for _, row := range logged {
		scan := scanOf(row)
		scan.Bytes = nil // those are of the whole table
		w.Scans = append(w.Scans, scan)
	}
	survey.AsTrinoScans(ctx, h.o.Lake, h.o.KnownViews, w)
	h.job.Progress(0, 0, fmt.Sprintf("building the %s", h.advice.Kind))
	before, after, err := h.appliers[h.advice.Kind].(rehearser).Try(ctx, h.sess, w, h.advice)
	if err != nil {
		return err
	}
	for i, scan := range w.Scans {
		h.add(scan.Fingerprint, recommend.Reading{Bytes: before[i]}, recommend.Reading{Bytes: after[i]})
	}
	h.notes = append(h.notes, fmt.Sprintf("No query was run: the %s was built on the part, and the bytes are those of the columns "+
		"that would still be read. Set advisor.rehearsal.trino to measure them, and to compare the answers.", h.advice.Kind))
	return nil
}

// derivedOnTrino builds the index or rollup on a copy of the part, and runs each query as it is and as the gateway would send it.
func (h *rehearsal) derivedOnTrino(ctx context.Context, replays []replay) error {
	scratch, err := h.copyPart(ctx)
	if err != nil {
		return err
	}
	dir, err := h.sess.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	var rollup lake.Name
	if h.advice.Kind == recommend.Rollup {
		if rollup, err = h.ledger().Reserve(ctx, h.job.ID, h.part.Table, h.o.Rehearsals.Namespace); err != nil {
			return err
		}
	}
	h.job.Progress(0, 0, fmt.Sprintf("building the %s", h.advice.Kind))
	home := index.Home{Store: storage.Local{}, Root: dir}
	if err := h.appliers[h.advice.Kind].(rehearser).BuildOn(ctx, scratch, h.advice, home, rollup); err != nil {
		return err
	}
	rewrite := h.o.Planner(index.NewProber(home, index.ProberOptions{}))
	_, err = h.replay(ctx, replays, func(q replay) ([2]string, error) {
		plain := q.On(scratch.Name)
		served, err := rewrite(ctx, plain, q.SessionCatalog, q.SessionSchema)
		if err != nil {
			return [2]string{}, cmp.Or(ctx.Err(), errUnplanned) // the planner's own error may quote the query
		}
		return [2]string{plain, served}, nil
	})
	return err
}

var errUnplanned error = rehearse.QueryError("an error in the gateway's planner")
