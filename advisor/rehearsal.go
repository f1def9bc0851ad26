package advisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/rehearse"
	"github.com/sastrugi/sastrugi/internal/auth"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/retain"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const (
	jobRehearse = "rehearse"
	// cleanUpTimeout bounds the removal of scratch at the end of a job. What is left goes at a later Tick.
	cleanUpTimeout = time.Minute
)

// Rehearsals say where rehearsals run, and how large they may be.
type Rehearsals struct {
	// Trino is a URL with a read-only user. Without it, queries are replayed against footers.
	Trino string
	// Namespace takes the scratch tables, in the catalog of the table that is rehearsed.
	Namespace string
	MaxBytes  int64
	MaxTime   time.Duration
}

type rehearseArgs struct {
	ID string `json:"recommendation"`
	// Caller must be able to read every table of a query. Without one, only queries on the table alone are replayed.
	Caller *auth.Principal `json:"caller,omitempty"`
}

// Rehearse queues a job that measures proposed advice on copies of a part of its table. The job's result is an
// Advice with the recommendation. A dry run only checks that it could be queued, and returns nil.
func (a *Advisor) Rehearse(ctx context.Context, id string, caller auth.Principal, dryRun bool) (*queue.Job, error) {
	r, err := a.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	t, err := a.rehearsable(ctx, r)
	if err != nil {
		return nil, err
	}
	if !a.mayRead(ctx, &caller, t.Name) {
		return nil, fmt.Errorf("%w: %s may not read %s", auth.ErrDenied, caller.Name, r.Table)
	}
	if dryRun {
		return nil, nil
	}
	return a.enqueueRehearsal(ctx, r, &caller, caller.Name)
}

func (a *Advisor) enqueueRehearsal(ctx context.Context, r *recommend.Recommendation, caller *auth.Principal, actor string) (*queue.Job, error) {
	return a.o.Queue.Enqueue(ctx, queue.Spec{Kind: jobRehearse, Table: r.Table, Key: r.ID, Actor: actor, Args: rehearseArgs{r.ID, caller}})
}

func (a *Advisor) mayRead(ctx context.Context, who *auth.Principal, name lake.Name) bool {
	return who != nil && (who.Role == auth.Admin || a.o.MayRead != nil && a.o.MayRead(ctx, *who, name))
}

// rehearsable returns r's table, or says why r cannot be rehearsed.
func (a *Advisor) rehearsable(ctx context.Context, r *recommend.Recommendation) (*lake.Table, error) {
	switch {
	case !a.canRehearse(r):
		return nil, fmt.Errorf("%w: %s writes no files; only a layout, a new index or a new rollup can be rehearsed", ErrInvalid, r.ID)
	case r.Status != recommend.Proposed:
		return nil, fmt.Errorf("recommendation %s on %s is %s, and only proposed advice is rehearsed: %w", r.ID, r.Table, r.Status, recommend.ErrStatus)
	}
	t, outdated, err := a.tableOf(ctx, r)
	if err == nil && outdated != "" {
		err = fmt.Errorf("recommendation %s on %s is stale, since %s; advise again: %w", r.ID, r.Table, outdated, recommend.ErrStatus)
	}
	return t, err
}

func (a *Advisor) ledger() rehearse.Ledger { return rehearse.Ledger{DB: a.o.State, Lake: a.o.Lake} }

// removeScratch removes what the job own has made, and what other jobs left that are not running.
func (a *Advisor) removeScratch(ctx context.Context, own int64) error {
	all, err := a.ledger().List(ctx)
	errs := []error{err}
	for _, s := range all {
		job, err := a.o.Queue.Get(ctx, s.Job)
		if errors.Is(err, queue.ErrNotFound) || err == nil && (s.Job == own || job.State != queue.Running) {
			err = a.ledger().Remove(ctx, s)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// copiesOf names the scratch that holds rows of a table, for the report on erasure.
func (a *Advisor) copiesOf(ctx context.Context, t *lake.Table) (claims []retain.Claim, err error) {
	all, err := a.ledger().List(ctx)
	for _, s := range all {
		if s.TableUUID != t.Metadata.TableUUID().String() {
			continue
		}
		name := s.Location
		if s.Name != (lake.Name{}) {
			name = s.Name.String()
		}
		claims = append(claims, retain.Claim{Kind: "rehearsal", Name: name, Since: s.Since, Why: fmt.Sprintf("job %d copied a part of the table", s.Job)})
	}
	return claims, err
}

func (a *Advisor) runRehearsal(ctx context.Context, job *queue.Job) (any, error) {
	var args rehearseArgs
	if err := job.Decode(&args); err != nil {
		return nil, err
	}
	cleanUp := func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
		defer cancel()
		if err := a.removeScratch(ctx, job.ID); err != nil {
			a.o.Log.Warn("advisor: a rehearsal's copies are left for now", "error", err)
		}
	}
	cleanUp() // after a run that was killed
	defer cleanUp()
	r, err := a.Get(ctx, args.ID)
	if err != nil {
		return nil, err
	}
	limited, cancel := context.WithTimeout(ctx, a.o.Rehearsals.MaxTime)
	defer cancel()
	result, err := a.rehearse(limited, job, r, args.Caller)
	switch {
	case err != nil && limited.Err() != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("the rehearsal of %s took over %s; raise advisor.rehearsal.max_time, or lower max_bytes", r.ID, a.o.Rehearsals.MaxTime)
	case duck.OutOfMemory(err):
		return nil, fmt.Errorf("a partition of %s does not fit in advisor.memory; raise that, or lower advisor.rehearsal.max_bytes", r.Table)
	case err != nil:
		return nil, fmt.Errorf("rehearse %s on %s: %w", r.ID, r.Table, err)
	}
	r, err = a.store.Update(ctx, r.ID, func(_ *state.Tx, now *recommend.Recommendation) error {
		if now.Status != recommend.Proposed || !sameWork(now, r) {
			return fmt.Errorf("recommendation %s has changed during its rehearsal: %w", r.ID, recommend.ErrStatus)
		}
		attach(now, *result)
		return nil
	})
	if err != nil {
		return nil, err
	}
	a.publish(ctx)
	return Advice{Recommendations: []*recommend.Recommendation{r}, Findings: []Finding{}}, nil
}

// rehearsal is one run.
type rehearsal struct {
	*Advisor
	job     *queue.Job
	sess    *duck.Session
	advice  *recommend.Recommendation
	part    *rehearse.Part
	trials  map[string]*recommend.ShapeTrial // by fingerprint, with sums in place of means
	notes   []string
	trino   *rehearse.Trino
	leftOut map[string]int // the queries that were not replayed, by the reason
	unlike  bool           // the copy of the present files may read otherwise than they do
}

func (a *Advisor) rehearse(ctx context.Context, job *queue.Job, r *recommend.Recommendation, caller *auth.Principal) (*recommend.Rehearsal, error) {
	t, err := a.rehearsable(ctx, r)
	if err != nil {
		return nil, err
	}
	session := a.session(ctx)
	defer session.Close()
	h := &rehearsal{Advisor: a, job: job, advice: r, trials: map[string]*recommend.ShapeTrial{}, leftOut: map[string]int{}}
	if h.sess, err = session.get(); err != nil {
		return nil, err
	}
	a.land(ctx)
	scans, err := a.unseenScans(ctx, h.sess, r)
	if err != nil {
		return nil, err
	}
	if isDerived(r) {
		scans = servedBy(r, scans)
	}
	if len(scans) == 0 {
		return nil, errors.New("the search saw every logged query; let more of them run first")
	}
	files, err := t.Files(ctx, t.Head(""))
	if err != nil {
		return nil, err
	}
	filters := make([]predicate.Expr, len(scans))
	for i, scan := range scans {
		filters[i] = scan.Filter
	}
	if h.part = rehearse.Pick(t, files, layoutActionOf(r).Where, filters, a.o.Rehearsals.MaxBytes); h.part.Bytes == 0 {
		return nil, fmt.Errorf("no file fits in advisor.rehearsal.max_bytes, which is %s", units.Size(a.o.Rehearsals.MaxBytes))
	}
	source := "footers"
	switch {
	case a.o.Rehearsals.Trino != "":
		source, err = "Trino", h.onTrino(ctx, scans, caller)
	case isDerived(r):
		err = h.derivedOnFiles(ctx, scans)
	default:
		err = h.onFooters(ctx, scans)
	}
	if err != nil {
		return nil, err
	}
	var total int64
	for _, f := range files.Data {
		total += f.FileSizeBytes()
	}
	return h.result(source, total)
}

// layOut writes the part in the proposed layout, to the place that makePlace gives for a table with those properties.
func (h *rehearsal) layOut(ctx context.Context, makePlace func(properties map[string]string) (*lake.Table, error)) (*lake.Table, *lake.Files, error) {
	action, properties := layoutActionOf(h.advice), map[string]string{}
	for key, change := range action.Properties {
		properties[key] = change.To
	}
	h.job.Progress(0, 0, "writing "+units.Bytes(h.part.Bytes)+" in the new layout")
	scratch, err := makePlace(properties)
	if err != nil {
		return nil, nil, err
	}
	written, err := h.part.LayOut(ctx, h.sess, action.Layout, scratch)
	return scratch, rehearse.AsFiles(written), err
}

func (h *rehearsal) localScratch() string { return cmp.Or(h.o.Duck.TempDir, os.TempDir()) }

// add counts one query's readings towards its shape.
func (h *rehearsal) add(fingerprint string, before, after recommend.Reading) *recommend.ShapeTrial {
	if h.trials[fingerprint] == nil {
		h.trials[fingerprint] = &recommend.ShapeTrial{Fingerprint: fingerprint}
	}
	trial := h.trials[fingerprint]
	trial.Queries++
	trial.Before, trial.After = mix(trial.Before, before, 1), mix(trial.After, after, 1)
	return trial
}

// mix returns a plus so many times b.
func mix(a, b recommend.Reading, times float64) recommend.Reading {
	return recommend.Reading{Bytes: a.Bytes + times*b.Bytes, Requests: a.Requests + times*b.Requests,
		CPUMillis: a.CPUMillis + times*b.CPUMillis, Millis: a.Millis + times*b.Millis}
}

func (h *rehearsal) result(source string, tableBytes int64) (*recommend.Rehearsal, error) {
	thinned := h.part.Thinned && !isDerived(h.advice) // indexes and rollups work file by file
	result := &recommend.Rehearsal{At: h.now().UTC(), Source: source, Bytes: h.part.Bytes, Share: float64(h.part.Bytes) / float64(tableBytes),
		AnswersAgree: true, Corrected: !thinned && !h.unlike, Notes: h.notes}
	if thinned {
		result.Notes = append(result.Notes, "No whole partition fits in advisor.rehearsal.max_bytes. A part of one has fewer row groups to skip, "+
			"so the saving is understated, and the prediction is left as it was.")
	}
	var before, after float64
	for _, trial := range h.trials {
		result.AnswersAgree = result.AnswersAgree && trial.Answers != answersDiffer
		if trial.Before.Bytes == 0 && trial.Answers != answersDiffer { // its queries read other partitions
			continue
		}
		n := float64(trial.Queries)
		trial.Before, trial.After = mix(recommend.Reading{}, trial.Before, 1/n), mix(recommend.Reading{}, trial.After, 1/n)
		trial.Reduction = fall(trial.Before.Bytes, trial.After.Bytes)
		if e := effectOn(h.advice, trial.Fingerprint); e != nil {
			n = float64(e.Queries)
		}
		before, after = before+n*trial.Before.Bytes, after+n*trial.After.Bytes
		result.Queries, result.Shapes = result.Queries+trial.Queries, append(result.Shapes, *trial)
	}
	if len(result.Shapes) == 0 {
		return nil, fmt.Errorf("no query could be replayed on the part that was copied. %s", inWords(h.notes))
	}
	slices.SortFunc(result.Shapes, func(x, y recommend.ShapeTrial) int {
		return cmp.Or(cmp.Compare(x.Reduction, y.Reduction), cmp.Compare(x.Fingerprint, y.Fingerprint))
	})
	result.Reduction = fall(before, after)
	return result, nil
}
