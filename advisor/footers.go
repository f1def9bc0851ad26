package advisor

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// A rehearsal replays few queries of a shape, and their literals may happen to be easy or hard. The model of Trino, on the
// footers of the real files, says how those queries compare with all of the shape's. The prediction is corrected by both.

// tellingScans is how many replays must read a small part of a table to count as much as the prediction.
const tellingScans = 10

// modelled is a scan with what it would read of the part as it is, and in the new layout.
type modelled struct {
	recommend.Scan
	queryID       string // empty unless it is one of those to replay
	before, after sim.Reading
}

func scanOf(row querylog.Row) recommend.Scan {
	return recommend.Scan{Scan: row.Scan, Time: row.Time, Fingerprint: row.Fingerprint, TrinoVersion: row.TrinoVersion,
		SQL: row.SQL, SessionCatalog: row.SessionCatalog, SessionSchema: row.SessionSchema, Count: 1, PerDay: 1}
}

// onFooters writes the new files to a local folder, and replays the scans against their footers and those of the table's own.
func (h *rehearsal) onFooters(ctx context.Context, logged []querylog.Row) error {
	scratch, files, err := h.layOut(ctx, func(properties map[string]string) (*lake.Table, error) {
		return h.ledger().Folder(ctx, h.job.ID, h.part.Table, h.localScratch(), properties)
	})
	if err != nil {
		return err
	}
	scans, err := h.model(ctx, logged, scratch, files)
	if err != nil {
		return err
	}
	for _, s := range scans {
		if s.queryID != "" {
			h.add(s.Fingerprint, recommend.Reading{Bytes: s.before.Reported, Requests: s.before.Requests},
				recommend.Reading{Bytes: s.after.Reported, Requests: s.after.Requests})
		}
	}
	h.extend(scans)
	h.notes = append(h.notes, "No query was run: the bytes are what Trino would read, going by the footers of the real files. "+
		"Set advisor.rehearsal.trino to measure them, and the times.")
	return nil
}

// model puts the replayed scans, and the advisor's sample of all, to the footers of the part and of its new files.
func (h *rehearsal) model(ctx context.Context, replayed []querylog.Row, scratch *lake.Table, files *lake.Files) ([]modelled, error) {
	if len(files.Data) == 0 {
		return nil, errors.New("all the rows of the part are deleted")
	}
	sample, err := h.workloads.Scans(ctx, h.advice.Table)
	if err != nil {
		return nil, err
	}
	var all []modelled
	for _, row := range replayed {
		all = append(all, modelled{Scan: scanOf(row), queryID: row.QueryID})
	}
	for _, scan := range sample {
		all = append(all, modelled{Scan: scan})
	}
	slices.SortStableFunc(all, func(x, y modelled) int { return x.Time.Compare(y.Time) })
	w := &recommend.Workload{Table: h.part.Table, Files: h.part.Files}
	for _, s := range all {
		w.Scans = append(w.Scans, s.Scan)
	}
	survey.AsTrinoScans(ctx, h.o.Lake, h.o.KnownViews, w)
	h.job.Progress(0, 0, "replaying against the footers")
	before, err := h.readFooters(ctx, w)
	if err != nil {
		return nil, err
	}
	after, err := h.readFooters(ctx, &recommend.Workload{Table: scratch, Files: files, Scans: w.Scans})
	if err != nil {
		return nil, err
	}
	for i := range all {
		all[i].before, all[i].after = before[i], after[i]
	}
	return all, nil
}

func (h *rehearsal) readFooters(ctx context.Context, w *recommend.Workload) ([]sim.Reading, error) {
	l, s := layoutActionOf(h.advice).Layout, &study{run: &run{Advisor: h.Advisor}, Workload: w}
	surveyed, err := survey.Take(ctx, h.sess, h.o.Lake, w, survey.Options{RowGroup: max(l.RowGroupSize, minSize), Columns: l.ColumnNames(),
		Joins: h.o.DynamicFilters, Top: h.o.Gateway && h.o.Rehearsals.Trino == "", Release: s.release(), PresentOnly: true})
	if err != nil {
		return nil, err
	}
	if surveyed == nil {
		return nil, errors.New("the layout has no column that the table has")
	}
	return sim.New(surveyed.Table, surveyed.Queries, s.reader()).Present(), nil
}

// extend carries each shape's result over from the queries that were replayed to all of its queries.
func (h *rehearsal) extend(scans []modelled) {
	type sums struct{ before, after, scans, reaching float64 }
	replayed, all := map[string]sums{}, map[string]sums{}
	for _, s := range scans {
		side := all
		if s.queryID != "" {
			side = replayed
		}
		sum := side[s.Fingerprint]
		side[s.Fingerprint] = sums{sum.before + s.Count*s.before.Reported, sum.after + s.Count*s.after.Reported,
			sum.scans + 1, sum.reaching + min(s.before.Reported, 1)}
	}
	optimism := cmp.Or(layoutActionOf(h.advice).Optimism, 1)
	for shape, trial := range h.trials {
		if min(all[shape].before, replayed[shape].before, trial.Before.Bytes) == 0 {
			continue
		}
		// All three are the bytes afterwards, as a multiple of those before.
		measured := trial.After.Bytes / trial.Before.Bytes
		ofReplayed, ofAll := replayed[shape].after/replayed[shape].before, all[shape].after/all[shape].before
		if ofAll < 1 {
			ofAll = min(ofAll*optimism, 1)
		}
		if trial.Joined { // Trino's figure includes the other tables
			measured = ofReplayed
		}
		// Where the model is far off, or the replays read next to nothing, their proportion says little.
		scale := 1.0
		if ofReplayed > 0 {
			scale = min(max(measured/ofReplayed, 0.5), 2)
		}
		expected := 1 - max(0, measured+scale*(ofAll-ofReplayed))
		if e, n := effectOn(h.advice, shape), replayed[shape].reaching; e != nil {
			// A small part of the table is read by few of the replays, whereas the prediction rests on all the shape's scans.
			weight := n / (n + tellingScans*(1-n/replayed[shape].scans))
			expected = weight*expected + (1-weight)*e.Reduction
		}
		trial.Expected = &expected
	}
}
