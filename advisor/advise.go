package advisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"slices"

	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/advisor/internal/workload"
	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

// minSize is the least file or row-group size that may be asked for.
const minSize = 4 << 10

// Request asks for advice.
type Request struct {
	Table        string     `json:"table,omitempty" doc:"Without it, every table that has logged queries."`
	TargetSize   units.Size `json:"target_size,omitempty" doc:"The size of the files to write. Without either size, the advisor chooses both."`
	RowGroupSize units.Size `json:"row_group_size,omitempty" doc:"By default a quarter of the file size."`
	WhatIf       string     `json:"what_if,omitempty" doc:"A layout to score instead of searching, such as zorder(a, b). Nothing is stored."`
	LayoutOnly   bool       `json:"layout_only,omitempty" doc:"Do not consider indexes and rollups, which takes longer."`
	MaxLoss      float64    `json:"max_loss,omitempty" doc:"Also offer the best layout under which no shape reads over so many times its present bytes. By default, advisor.max_loss."`
	Protect      string     `json:"protect,omitempty" maxLength:"4000" doc:"Users and sources, with commas, whose queries that layout must not make worse at all, besides those in advisor.protect."`
	DryRun       bool       `json:"dry_run,omitempty" doc:"Store nothing."`
}

// check finds what is wrong with a request, and gives the table's name its usual form.
func (a *Advisor) check(ctx context.Context, req *Request) error {
	invalid := func(err error) error { return fmt.Errorf("%w: %w", ErrInvalid, err) }
	switch {
	case req.TargetSize != 0 && req.TargetSize < minSize, req.RowGroupSize != 0 && req.RowGroupSize < minSize:
		return invalid(fmt.Errorf("a size must be at least %s", units.Size(minSize)))
	case req.TargetSize != 0 && req.RowGroupSize > req.TargetSize:
		return invalid(errors.New("a row group cannot be larger than its file"))
	case req.MaxLoss != 0 && (!(req.MaxLoss >= 1) || math.IsInf(req.MaxLoss, 1)):
		return invalid(errors.New("the greatest loss is a factor: give 1 or more, as in 1.5"))
	case req.Table == "" && req.WhatIf != "":
		return invalid(errors.New("name the table that the layout is for"))
	case req.Table == "":
		return nil
	}
	name, err := lake.ParseName(req.Table)
	if err != nil {
		return invalid(err)
	}
	t, err := a.o.Lake.Load(ctx, name)
	if req.Table = name.String(); err != nil || req.WhatIf == "" {
		return err
	}
	if _, err := proposedLayout(req.WhatIf, t); err != nil {
		return invalid(fmt.Errorf("%s: %w", name, err))
	}
	return nil
}

func proposedLayout(text string, t *lake.Table) (layout.Layout, error) {
	l, err := layout.Decode(text)
	if err != nil {
		return l, err
	}
	return l.Bind(t.Metadata.CurrentSchema())
}

// Submit checks a request and queues it. The job's result is an Advice.
func (a *Advisor) Submit(ctx context.Context, req Request, actor string) (*queue.Job, error) {
	if err := a.check(ctx, &req); err != nil {
		return nil, err
	}
	return a.o.Queue.Enqueue(ctx, queue.Spec{Kind: JobAdvise, Table: req.Table, Actor: actor, Args: req})
}

// Advise reads what is new in the query log, and advises on one table or on all. With all, a table that cannot be
// analysed gets a failed Finding, and one that has not changed since its last advice keeps that. progress may be nil.
func (a *Advisor) Advise(ctx context.Context, req Request, progress func(done, total int64, note string)) (*Advice, error) {
	if progress == nil {
		progress = func(int64, int64, string) {}
	}
	if err := a.check(ctx, &req); err != nil {
		return nil, err
	}
	progress(0, 0, "reading the query log")
	a.land(ctx)
	if _, err := a.Digest(ctx); err != nil {
		return nil, err
	}
	entries, err := a.workloads.Tables(ctx, req.Table)
	if err != nil {
		return nil, err
	}
	c, err := a.calibrate(ctx)
	if err != nil {
		return nil, err
	}
	advice, err := a.advise(ctx, req, entries, c, progress)
	if err != nil {
		return nil, err
	}
	return a.conclude(ctx, req, advice)
}

// conclude publishes the advice that somebody asked for, and turns to the tables' health if there was nothing to go by.
func (a *Advisor) conclude(ctx context.Context, req Request, advice *Advice) (_ *Advice, err error) {
	if !req.DryRun {
		a.publish(ctx)
	}
	if len(advice.Findings) > 0 {
		return advice, nil
	}
	if req.Table != "" {
		advice.Findings = append(advice.Findings, Finding{Table: req.Table, Reason: "No logged query reads it. Import some, or connect Trino's event listener."})
	}
	advice.Health, err = a.Health(ctx, req.Table)
	return advice, err
}

// run is one pass over the tables.
type run struct {
	*Advisor
	Request
	session     *session
	calibration calibration
}

func (a *Advisor) advise(ctx context.Context, req Request, entries []workload.Entry, c calibration, progress func(done, total int64, note string)) (*Advice, error) {
	advice := &Advice{Recommendations: []*recommend.Recommendation{}, Findings: []Finding{}}
	r := &run{Advisor: a, Request: req, session: a.session(ctx), calibration: c}
	defer r.session.Close()
	for i, e := range entries {
		progress(int64(i), int64(len(entries)), e.Table)
		open, reason, err := r.table(ctx, e)
		if err != nil && (req.Table != "" || ctx.Err() != nil) {
			return nil, err
		}
		if err != nil {
			reason = err.Error()
			a.o.Log.Warn("advisor: cannot analyse a table", "table", e.Table, "error", err)
			// It is tried again after an interval, and not at every tick.
			if err := r.remember(ctx, e.Table, workload.Advised{At: a.now(), Finding: reason}); err != nil {
				return nil, err
			}
		}
		advice.Findings = append(advice.Findings, Finding{Table: e.Table, Reason: reason, Failed: err != nil})
		advice.Recommendations = append(advice.Recommendations, open...)
	}
	slices.SortStableFunc(advice.Recommendations, bestFirst)
	return advice, nil
}

// bestFirst puts what Sastrugi can apply itself first, by the bytes that it saves.
func bestFirst(x, y *recommend.Recommendation) int {
	return cmp.Or(cmp.Compare(min(len(x.Statement), 1), min(len(y.Statement), 1)), cmp.Compare(y.SavedBytesPerDay, x.SavedBytesPerDay))
}

func (r *run) stores() bool { return !r.DryRun && r.WhatIf == "" }

func (r *run) remember(ctx context.Context, table string, advised workload.Advised) error {
	if !r.stores() {
		return nil
	}
	return r.workloads.SetAdvised(ctx, table, advised)
}

// table advises on one table. It returns the open advice, and what was concluded about the layout.
func (r *run) table(ctx context.Context, e workload.Entry) (open []*recommend.Recommendation, reason string, err error) {
	defer func() {
		if p := recover(); p != nil { // one odd table must not keep all those after it from advice
			r.o.Log.Error("advisor: internal error", "table", e.Table, "panic", p, "stack", string(debug.Stack()))
			err = fmt.Errorf("advise on %s: internal error: %v", e.Table, p)
		}
	}()
	if err := r.refresh(ctx, e.Table); err != nil {
		return nil, "", err
	}
	advised := workload.Advised{Batch: e.Batch, At: r.now()}
	t, err := r.load(ctx, e.Table)
	if errors.Is(err, lake.ErrNotFound) {
		advised.Finding = "It is in none of the configured catalogs. If it is an Iceberg table, add its catalog, or that catalog's name in Trino to aliases."
		return nil, advised.Finding, r.remember(ctx, e.Table, advised)
	} else if err != nil {
		return nil, "", err
	}
	if advised.Finding = r.offLimits(t); advised.Finding != "" {
		return nil, advised.Finding, r.remember(ctx, e.Table, advised)
	}
	advised.For = fmt.Sprint(t.MetadataLocation, r.TargetSize, r.RowGroupSize, r.LayoutOnly, r.o.MinReduction, r.o.MaxPayback, r.o.OrderColumns, r.o.TrinoRelease, r.limit(), r.now().UTC().YearDay())
	if r.Table == "" && e.Batch == e.Advised.Batch && e.For == advised.For {
		open, err = r.store.List(ctx, recommend.Filter{Table: e.Table, Statuses: []recommend.Status{recommend.Proposed}})
		return open, e.Finding, err
	}
	fresh, kinds, reason, err := r.propose(ctx, t)
	if duck.OutOfMemory(err) {
		return nil, "", fmt.Errorf("a sample of %s does not fit in advisor.memory, which is %s; raise that", e.Table, units.Size(r.o.Duck.Memory))
	} else if err != nil {
		return nil, "", err
	}
	if !r.stores() {
		for i := range fresh {
			fresh[i].Status, fresh[i].History, open = recommend.Proposed, []recommend.Decision{}, append(open, &fresh[i])
		}
		return open, reason, nil
	}
	if open, err = r.store.Propose(ctx, e.Table, kinds, fresh, r.now()); err != nil {
		return nil, "", err
	}
	if len(fresh) > 0 && fresh[0].Kind == recommend.Layout && (len(open) == 0 || open[0].Kind != recommend.Layout) {
		reason = fmt.Sprintf("%s It is not offered, since a person declined it within the last 30 days.", reason)
	}
	advised.Finding = reason
	return open, reason, r.remember(ctx, e.Table, advised)
}

// offLimits says why a table gets no advice at all, or returns "".
func (r *run) offLimits(t *lake.Table) string {
	if objection := custody.ToTune(t.Metadata, r.o.Lake.IsOwn(t.Name)); objection != nil {
		return fmt.Sprintf("It gets no advice: %s.", objection.Reason)
	}
	return ""
}

// propose returns the fresh advice on a table, a layout first, and the kinds that were considered.
func (r *run) propose(ctx context.Context, t *lake.Table) (fresh []recommend.Recommendation, kinds []recommend.Kind, reason string, err error) {
	w := &recommend.Workload{Table: t}
	if w.Scans, err = r.workloads.Scans(ctx, t.Name.String()); err != nil {
		return nil, nil, "", err
	}
	if w.Files, err = t.Files(ctx, t.Head("")); err != nil {
		return nil, nil, "", err
	}
	kinds = []recommend.Kind{recommend.Layout, recommend.Metrics, recommend.Partition, recommend.Writer}
	if len(w.Scans) == 0 || !slices.ContainsFunc(w.Files.Data, func(f lake.File) bool { return f.Count() > 0 }) {
		return nil, kinds, "Nothing would pay: it has no rows, or no recent queries.", nil
	}
	survey.AsTrinoScans(ctx, r.o.Lake, r.o.KnownViews, w)
	sess, err := r.session.get()
	if err != nil {
		return nil, nil, "", err
	}
	dir, err := sess.Scratch()
	if err != nil {
		return nil, nil, "", err
	}
	defer os.RemoveAll(dir)
	w.Table = survey.FetchOnce(t, dir)
	applied, err := r.store.List(ctx, recommend.Filter{Table: t.Name.String(), Statuses: []recommend.Status{recommend.Applied}})
	if err != nil {
		return nil, nil, "", err
	}
	if fresh, reason, err = r.studyLayout(ctx, sess, w, applied); err != nil {
		return nil, nil, "", err
	}
	if r.WhatIf == "" && !r.LayoutOnly {
		more, considered := r.askProviders(ctx, sess, sinceLayouts(w, applied))
		fresh, kinds = append(fresh, more...), append(kinds, considered...)
	}
	for i := range fresh {
		complete(&fresh[i], w)
	}
	noteRescues(fresh)
	return fresh, kinds, reason, r.keepRehearsals(ctx, t.Name.String(), fresh)
}

// askProviders leaves out the kind of a provider that fails, so that its earlier advice stands.
func (r *run) askProviders(ctx context.Context, sess *duck.Session, w *recommend.Workload) (fresh []recommend.Recommendation, kinds []recommend.Kind) {
	for _, p := range r.o.Providers {
		more, err := p.Propose(ctx, sess, w)
		if err != nil {
			r.o.Log.Warn("advisor: cannot consider a kind of advice", "table", w.Table.Name, "kind", p.Kind(), "error", err)
			continue
		}
		for i := range more {
			more[i].Kind = p.Kind()
		}
		fresh, kinds = append(fresh, more...), append(kinds, p.Kind())
	}
	return fresh, kinds
}

// complete fills in what every kind of advice has.
func complete(r *recommend.Recommendation, w *recommend.Workload) {
	r.Table, r.TableUUID = w.Table.Name.String(), w.Table.Metadata.TableUUID().String()
	r.Evidence.From, r.Evidence.To = w.Scans[0].Time, w.Scans[len(w.Scans)-1].Time
	if r.Evidence.Queries == 0 {
		r.Evidence.Queries = countScans(w.Scans)
	}
	if r.PredictedLow == 0 && r.PredictedHigh == 0 {
		r.PredictedLow, r.PredictedHigh = r.PredictedScanReduction, r.PredictedScanReduction
	}
	r.PaybackDays = paybackDays(r)
	nameExamples(r.Evidence.Shapes, w.Scans)
}

func countScans(scans []recommend.Scan) int64 {
	var n float64
	for _, s := range scans {
		n += s.Count
	}
	return int64(n + 0.5)
}
