package replicate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/sastrugi/sastrugi/internal/custody"
	"github.com/sastrugi/sastrugi/internal/metrics"
	"github.com/sastrugi/sastrugi/internal/retry"
	"github.com/sastrugi/sastrugi/internal/state"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
)

var (
	bytesTotal = metrics.Counter("replication_bytes_total", "Bytes written to replicas.", "replication")
	syncsTotal = metrics.Counter("replication_syncs_total", "Table syncs, by outcome.", "replication", "outcome")
)

// sourceAttempts is how often a sync starts over from a newer source that has erased files which it was copying.
const sourceAttempts = 5

// Request asks for one table to be synced.
type Request struct {
	Source       lake.Name  `json:"source"`
	Target       lake.Name  `json:"target"`
	AllSnapshots bool       `json:"all_snapshots,omitempty" doc:"Copy every snapshot, branch and tag. A replica that has them all keeps them all."`
	Mappings     []string   `json:"mappings,omitempty" doc:"Mappings that place a new replica."`
	Location     string     `json:"location,omitempty" doc:"Where a new replica goes, in place of any mapping."`
	Bandwidth    units.Size `json:"bandwidth,omitempty" doc:"Bytes a second."`
	Repair       bool       `json:"repair,omitempty" doc:"Read every file of the replica back, and send again those that are missing or damaged."`
	Afresh       bool       `json:"afresh,omitempty" doc:"Make a new copy, and then put the old one, even if diverged or promoted, in the trash."`

	Replication string                  `json:"-"` // whose work it is, if any's
	Progress    func(done, total int64) `json:"-"`
}

// Plan is what a sync would do.
type Plan struct {
	Source    lake.Name `json:"source"`
	Target    lake.Name `json:"target"`
	Location  string    `json:"location"`
	First     bool      `json:"first" doc:"The target does not exist yet."`
	UpToDate  bool      `json:"up_to_date"`
	Snapshots int       `json:"snapshots" doc:"Snapshots that the target lacks."`
	Files     int64     `json:"files" doc:"Files that it lacks, manifests included."`
	Bytes     int64     `json:"bytes"`
}

// survey is a source and a target as they stand.
type survey struct {
	blueprint
	store    storage.Store // the target's
	replaced *lake.Table   // what has the target's name, if a fresh copy is to take its place
}

// missing returns the snapshots that the target lacks.
func (v survey) missing() []table.Snapshot {
	held := map[int64]bool{}
	if v.target != nil {
		held = idSet(v.target.Metadata.Snapshots())
	}
	return slices.DeleteFunc(slices.Clone(keptSnapshots(v.source.Metadata, v.all)), func(s table.Snapshot) bool { return held[s.SnapshotID] })
}

func (v survey) upToDate() bool {
	return v.target != nil && v.outline().fingerprint() == v.target.Property(fingerprintProperty)
}

func (s *Service) loadSource(ctx context.Context, r Request) (*lake.Table, error) {
	if r.Source == r.Target {
		return nil, fmt.Errorf("%w: the source and the target are both %s", ErrInvalid, r.Source)
	}
	if _, err := s.lake.Catalog(r.Target.Catalog); err != nil {
		return nil, err
	}
	source, err := s.lake.Load(ctx, r.Source)
	if err != nil {
		return nil, err
	}
	if objection := custody.ToCopy(source.Metadata); objection != nil {
		return nil, fmt.Errorf("%s: %w", r.Source, objection)
	}
	return source, nil
}

// survey looks at the target. begun is where an unfinished first copy has been going, if there is one.
func (s *Service) survey(ctx context.Context, source *lake.Table, r Request, begun relocation) (survey, error) {
	target, err := s.lake.Load(ctx, r.Target)
	fresh := errors.Is(err, lake.ErrNotFound)
	if err == nil {
		fresh, err = s.replaces(ctx, r, source, target, begun)
	}
	if fresh {
		v := survey{blueprint: blueprint{source: source, uuid: uuid.NewString(), all: r.AllSnapshots, relocation: begun}, replaced: target}
		if target != nil {
			v.all = v.all || target.Property(allProperty) == "true"
		}
		if begun.to != "" && (target == nil || begun.to != rootOf(target)) {
			_, v.store, err = s.place(ctx, r.Target, begun.to)
			return v, err
		}
		v.from = rootOf(source)
		v.to, v.store, err = s.chooseLocation(ctx, source, r)
		return v, err
	}
	if err == nil {
		err = checkReplica(source, target)
	}
	if err != nil {
		return survey{}, err
	}
	v := survey{blueprint: blueprintOf(source, target), store: target.Store}
	v.all = v.all || r.AllSnapshots // forgetting the flag once must not throw a replica's history away
	return v, nil
}

// Validate returns the error with which a sync would stop before it copies anything.
func (s *Service) Validate(ctx context.Context, r Request) error {
	_, err := s.preview(ctx, r)
	return err
}

func (s *Service) preview(ctx context.Context, r Request) (survey, error) {
	source, err := s.loadSource(ctx, r)
	if err != nil {
		return survey{}, err
	}
	known, err := s.replicas(ctx, `target_name = ? AND source_uuid = ?`, r.Target.String(), source.Metadata.TableUUID().String())
	if err != nil {
		return survey{}, err
	}
	return s.survey(ctx, source, r, append(known, Replica{})[0].begun())
}

// begun returns where an unfinished first copy has been going.
func (r Replica) begun() relocation {
	if !r.SyncedAt.IsZero() {
		return relocation{}
	}
	return relocation{r.sourceRoot, r.Location}
}

// Plan says what Sync would do, and changes nothing.
func (s *Service) Plan(ctx context.Context, r Request) (Plan, error) {
	v, err := s.preview(ctx, r)
	if err != nil {
		return Plan{}, err
	}
	p := Plan{Source: r.Source, Target: r.Target, Location: v.to, First: v.target == nil, UpToDate: v.upToDate(), Snapshots: len(v.missing())}
	seen := map[string]bool{}
	if v.target != nil && p.Snapshots > 0 {
		if err := v.target.Reach(ctx, func(f storage.Info) { seen[f.Path] = true }); err != nil {
			return p, err
		}
	}
	err = v.source.ReachFrom(ctx, v.missing(), func(f storage.Info) {
		if path := v.move(f.Path); !seen[path] {
			seen[path], p.Files, p.Bytes = true, p.Files+1, p.Bytes+f.Size
		}
	})
	return p, err
}

// Sync brings a replica up to its source, and makes it if need be. The target moves from one whole state to the
// next, and a sync that fails at any point can be run again. Two syncs to one target should not run at once.
func (s *Service) Sync(ctx context.Context, r Request) (Operation, error) {
	ctx = lake.AsReplicator(ctx)
	op := Operation{Source: r.Source, Target: r.Target, Replication: r.Replication, Outcome: outcomeUnfinished, StartedAt: time.Now().UTC()}
	source, err := s.loadSource(ctx, r)
	if err != nil {
		return op, err
	}
	replica, err := s.enrol(ctx, source, r)
	if err != nil {
		return op, err
	}
	newest := source
	err = retry.Policy{Attempts: sourceAttempts}.Do(ctx, func() (again bool, err error) {
		source = newest
		if err = s.attempt(ctx, source, r, &replica, &op); !errors.Is(err, errSourceGone) {
			return false, err
		}
		var loadErr error
		newest, loadErr = source.Refresh(ctx)
		return loadErr == nil && newest.MetadataLocation != source.MetadataLocation, err
	})
	if err != nil {
		err = fmt.Errorf("replicate %s to %s: %w", r.Source, r.Target, err)
	}
	return op, errors.Join(err, s.conclude(context.WithoutCancel(ctx), source, replica, &op, err))
}

func (s *Service) attempt(ctx context.Context, source *lake.Table, r Request, replica *Replica, op *Operation) error {
	v, err := s.survey(ctx, source, r, replica.begun())
	if err != nil {
		return err
	}
	snapshots := v.missing()
	if op.Location, op.Snapshots = v.to, len(snapshots); source.Head("") != nil {
		op.SnapshotID = source.Head("").SnapshotID
	}
	trust := trustFor(v, *replica, r.Repair)
	resumes := replica.copying != nil && !replica.adopted && replica.Location == v.to
	if err := s.begin(ctx, v, replica); err != nil {
		return err
	}
	if r.Repair {
		snapshots = keptSnapshots(source.Metadata, v.all)
	} else if v.upToDate() {
		op.Outcome = outcomeUpToDate
		return nil
	}
	if err := s.saveOperation(ctx, replica.id, op); err != nil {
		return err
	}
	l := s.newLedger(source, r.Progress)
	l.replica, l.operation = replica.id, op.ID
	c := s.newCopier(source, v.store, v.move, l, s.limiter(r))
	c.trust, c.resumes = trust, resumes
	err = c.copySnapshots(ctx, snapshots, statisticsOf(source.Metadata, keptSnapshots(source.Metadata, v.all)))
	if err == nil && !v.upToDate() {
		err = v.prove(ctx)
	}
	if err == nil && !v.upToDate() {
		err = s.publish(ctx, v, r.Target, l)
	}
	op.Files, op.Bytes = op.Files+l.files.Load(), op.Bytes+l.bytes.Load()
	return errors.Join(err, l.flush(ctx))
}

func trustFor(v survey, replica Replica, repair bool) trust {
	switch {
	case repair:
		return trustNothing
	case v.target == nil && replica.begun().to == v.to: // no table has guarded the files since they were copied
		return trustSizes
	case v.target != nil && (replica.copying != nil || replica.adopted || replica.Location != v.to):
		return trustListed
	}
	return trustLedger
}

// begin records where a sync is about to write, before it does.
func (s *Service) begin(ctx context.Context, v survey, replica *Replica) error {
	if replica.Location != v.to || v.target == nil && !replica.SyncedAt.IsZero() { // the ledger is of another table
		if err := s.forgetFiles(ctx, replica.id); err != nil {
			return err
		}
		replica.SyncedAt, replica.adopted = time.Time{}, v.target != nil
	}
	replica.sourceRoot, replica.Location, replica.copying = v.from, v.to, []int64{}
	for _, snapshot := range v.missing() {
		replica.copying = append(replica.copying, snapshot.SnapshotID)
	}
	return s.update(ctx, replica.id, `source_root = ?, target_root = ?, copying = ?, synced_at = ?, adopted = ?`,
		v.from, v.to, state.JSON(replica.copying), replica.SyncedAt, replica.adopted)
}

// conclude records how a sync ended.
func (s *Service) conclude(ctx context.Context, source *lake.Table, replica Replica, op *Operation, failure error) (err error) {
	op.Seconds = time.Since(op.StartedAt).Seconds()
	switch {
	case failure != nil:
		status := Failing
		if errors.Is(failure, ErrForeign) {
			status = Diverged
		}
		op.Outcome, op.Error = outcomeFailed, failure.Error()
		err = s.update(ctx, replica.id, `status = ?, error = ?`, status, op.Error)
	default:
		if op.Outcome == outcomeUnfinished {
			op.Outcome = outcomeSynced
		}
		err = s.update(ctx, replica.id, `status = ?, error = '', source_metadata = ?, copying = '', synced_at = ?, behind_since = 0, untidy = (untidy OR ?)`,
			Synced, source.MetadataLocation, time.Now(), op.Outcome == outcomeSynced)
	}
	syncsTotal.WithLabelValues(op.Replication, op.Outcome).Inc()
	bytesTotal.WithLabelValues(op.Replication).Add(float64(op.Bytes))
	if op.Outcome == outcomeUpToDate && op.ID == 0 {
		return err
	}
	return errors.Join(err, s.saveOperation(ctx, replica.id, op))
}
