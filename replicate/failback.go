package replicate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/sastrugi/sastrugi/internal/named"
	"github.com/sastrugi/sastrugi/internal/queue"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
)

// A failback undoes a failover, in three steps:
//
//  1. The files that the old primary lacks are copied to its folder. Nothing there is overwritten or removed.
//  2. One change in its catalog, on condition that it has not moved, gives it the promoted table's state. It keeps its
//     UUID and all its snapshots, and those that were never copied get a tag.
//  3. The promoted table becomes its replica again.
//
// Until the last step both are ordinary tables, so a failback that is cut short loses nothing, and can be run again.

// FailbackRequest names the promoted tables that are to hand back to their old primaries: one, or those of a replication.
type FailbackRequest struct {
	Table       lake.Name  `json:"table,omitzero" doc:"A promoted replica."`
	Replication string     `json:"replication,omitempty" doc:"In place of a table: every promoted table of this replication."`
	Bandwidth   units.Size `json:"bandwidth,omitempty" doc:"Bytes a second, for each table."`
	Confirm     string     `json:"confirm,omitempty" doc:"The confirmation that a dry run gave."`
}

// Failback is what the failback of one table would do, or has done.
type Failback struct {
	Source     lake.Name `json:"source" doc:"The promoted table, which becomes a replica again."`
	Target     lake.Name `json:"target" doc:"The old primary."`
	Snapshots  int       `json:"snapshots" doc:"Snapshots that the old primary lacks."`
	Files      int64     `json:"files" doc:"Files that it lacks, manifests included."`
	Bytes      int64     `json:"bytes"`
	Uncopied   []Commit  `json:"uncopied,omitempty" doc:"The old primary's commits that were never copied, newest first. They leave their branch."`
	Properties []string  `json:"properties,omitempty" doc:"How the old primary's properties and current schema change."`
	Problem    string    `json:"problem,omitempty" doc:"Why this table cannot fail back. The others still can."`

	record  int64
	version string // the old primary's metadata file
}

// Commit is a commit of an old primary that its replica never got.
type Commit struct {
	SnapshotID  int64     `json:"snapshot_id,string"`
	At          time.Time `json:"at"`
	Ref         string    `json:"ref" doc:"The branch or tag that it is on."`
	Operation   string    `json:"operation"`
	AddedRows   string    `json:"added_rows,omitempty" doc:"As its writer counted them."`
	DeletedRows string    `json:"deleted_rows,omitempty" doc:"Those of the files that it removed."`
	Tag         string    `json:"tag" doc:"The tag of the old primary that keeps it."`
}

// FailbackPlan is what a failback would do, and the jobs that do it once it is confirmed.
type FailbackPlan struct {
	Tables       []Failback `json:"tables"`
	Confirmation string     `json:"confirmation" doc:"It holds for as long as none of the old primaries moves."`
	Jobs         []int64    `json:"jobs,omitempty" doc:"One for each table that has no problem. Its result is what it did."`
}

// failbackArgs are the arguments of a job.
type failbackArgs struct {
	Table     lake.Name  `json:"table"`
	Record    int64      `json:"record_id"`
	Confirmed string     `json:"confirmed_version"`
	Bandwidth units.Size `json:"bandwidth,omitempty"`
}

func (f Failback) args(bandwidth units.Size) failbackArgs {
	return failbackArgs{Table: f.Source, Record: f.record, Confirmed: f.version, Bandwidth: bandwidth}
}

// PlanFailback says what a failback would copy, and what it would set aside. It changes nothing.
func (s *Service) PlanFailback(ctx context.Context, r FailbackRequest) (FailbackPlan, error) {
	var plan FailbackPlan
	records, err := s.promotedRecords(ctx, r)
	if err != nil {
		return plan, err
	}
	versions := sha256.New()
	for _, record := range records {
		one, err := s.planOneFailback(ctx, record)
		if err != nil && r.Replication == "" {
			return plan, err
		} else if err != nil {
			one.Problem, one.version = err.Error(), ""
		}
		plan.Tables = append(plan.Tables, one)
		fmt.Fprintf(versions, "%q %q\n", record.Target, one.version)
	}
	plan.Confirmation = fmt.Sprintf("%.6x", versions.Sum(nil))
	return plan, ctx.Err()
}

// promotedRecords returns the newest record of each table of a request, if that is of a promoted table.
func (s *Service) promotedRecords(ctx context.Context, r FailbackRequest) ([]Replica, error) {
	if (r.Table == lake.Name{}) == (r.Replication == "") {
		return nil, fmt.Errorf("%w: name either a promoted table or a replication", ErrInvalid)
	}
	column, value, none := "replication", r.Replication, "the replication %s has no promoted table"
	if r.Replication == "" {
		column, value, none = "target_name", r.Table.String(), "%s is not a promoted replica"
	}
	records, err := s.replicas(ctx, column+` = ? AND status = ? AND id IN (SELECT MAX(id) FROM replicas
		WHERE target_root <> '' GROUP BY target_name)`, value, Promoted)
	if err == nil && len(records) == 0 {
		err = fmt.Errorf("%w: "+none, ErrInvalid, value)
	}
	return records, err
}

func (s *Service) planOneFailback(ctx context.Context, record Replica) (Failback, error) {
	h, err := s.openHandback(ctx, record)
	if err != nil || h.isDemoted() {
		return h.report, err
	}
	return h.report, h.measure(ctx)
}

// StartFailback enqueues a failback, if the request confirms the plan as it is now.
func (s *Service) StartFailback(ctx context.Context, r FailbackRequest, actor string) (FailbackPlan, error) {
	if r.Confirm == "" {
		return FailbackPlan{}, fmt.Errorf("%w: a failback needs the confirmation that its dry run gives", ErrInvalid)
	}
	plan, err := s.PlanFailback(ctx, r)
	if err != nil {
		return plan, err
	}
	if r.Confirm != plan.Confirmation {
		return plan, fmt.Errorf("%w: an old primary has moved since the dry run, or the confirmation is not of this failback; look at the plan again", ErrForeign)
	}
	for _, one := range plan.Tables {
		if one.Problem != "" {
			continue
		}
		job, err := s.queue.Enqueue(ctx, queue.Spec{Kind: failbackKind, Table: one.Target.String(), Lock: lockOf(one.Source.String()),
			Actor: actor, Args: one.args(r.Bandwidth)})
		if err != nil {
			return plan, err
		}
		plan.Jobs = append(plan.Jobs, job.ID)
	}
	return plan, nil
}

func (s *Service) failBack(ctx context.Context, args failbackArgs, progress func(done, total int64)) (Failback, error) {
	records, err := s.replicas(ctx, `id = ?`, args.Record)
	if err != nil || len(records) == 0 {
		return Failback{}, cmp.Or(err, fmt.Errorf("the record of %s: %w", args.Table, lake.ErrNotFound))
	}
	h, err := s.openHandback(ctx, records[0])
	if err == nil && !h.isDemoted() {
		err = h.copyBack(ctx, args, progress)
	}
	if err == nil {
		err = h.demote(ctx)
	}
	if err != nil {
		err = fmt.Errorf("fail back from %s to %s: %w", records[0].Target, records[0].Source, err)
	}
	return h.report, err
}

// handback is the failback of one table.
type handback struct {
	*Service
	merge
	record Replica
	held   *holdings // the old primary's, once read
	report Failback
}

func (s *Service) openHandback(ctx context.Context, record Replica) (*handback, error) {
	h := &handback{Service: s, record: record, report: Failback{record: record.id}}
	var err error
	if h.report.Source, h.report.Target, err = namesOf(record); err != nil {
		return h, err
	}
	if h.promoted, err = s.loadSource(ctx, Request{Source: h.report.Source, Target: h.report.Target}); err != nil {
		return h, err
	}
	if h.primary, err = s.lake.Load(ctx, h.report.Target); err != nil {
		return h, err
	}
	h.report.version = h.primary.MetadataLocation
	samePrimary := h.primary.Metadata.TableUUID().String() == record.sourceUUID
	if samePrimary && h.isDemoted() {
		return h, nil
	}
	if !samePrimary || record.Status != Promoted || rootOf(h.promoted) != record.Location {
		return h, h.cannot("one of the two is no longer the table that took part in the failover")
	}
	if h.copied, err = readEarlier(ctx, h.primary, record.sourceMetadata); err != nil {
		return h, err
	}
	return h, h.compare()
}

func namesOf(record Replica) (replica, source lake.Name, err error) {
	replica, err1 := lake.ParseName(record.Target)
	source, err2 := lake.ParseName(record.Source)
	return replica, source, cmp.Or(err1, err2)
}

// isDemoted reports whether an earlier try has got as far as making the promoted table a replica.
func (h *handback) isDemoted() bool {
	return h.promoted.Property(sourceUUIDProperty) == h.record.sourceUUID
}

// compare fills in what the two tables' metadata says of the failback, or refuses it.
func (h *handback) compare() error {
	h.report.Snapshots, h.report.Uncopied, h.report.Properties = len(h.newSnapshots()), h.uncopied(), h.propertyChanges()
	if why := h.conflict(); why != "" {
		return h.cannot(why)
	}
	return nil
}

// cannot is the error for two tables that cannot be merged.
func (h *handback) cannot(why string) error {
	return fmt.Errorf("%w: %s; `sastrugi replicate %s %s --all-snapshots --afresh` copies the whole table, and keeps the old one in the trash",
		ErrForeign, why, h.report.Source, h.report.Target)
}

// demote makes the promoted table a replica again, and syncs it.
func (h *handback) demote(ctx context.Context) error {
	r := Request{Source: h.primary.Name, Target: h.promoted.Name, Replication: h.record.Replication, AllSnapshots: h.hadAllSnapshots()}
	rule, err := h.Replications.Get(ctx, r.Replication)
	if err == nil {
		r.AllSnapshots, r.Mappings, r.Bandwidth = rule.AllSnapshots, rule.Mappings, rule.Bandwidth
	} else if !errors.Is(err, named.ErrNotFound) {
		return err
	}
	// A replica holds all its files in its own folder. One that has come by others is copied afresh.
	if r.Afresh, err = h.hasOutsideFiles(ctx); err != nil {
		return err
	}
	if !h.isDemoted() {
		if !r.Afresh {
			err = h.adopt(ctx)
		}
		if err == nil {
			err = h.markReplica(ctx, r.AllSnapshots)
		}
		if err != nil {
			return err
		}
	}
	_, err = h.Sync(ctx, r)
	return err
}

// adopt lists the promoted table's files in its ledger, by which they are tidied away once it no longer needs them.
func (h *handback) adopt(ctx context.Context) error {
	if err := errors.Join(h.forgetFiles(ctx, h.record.id), h.update(ctx, h.record.id, `adopted = TRUE`)); err != nil {
		return err
	}
	l := h.newLedger(h.promoted, nil)
	l.replica = h.record.id
	c := h.newCopier(h.primary, h.promoted.Store, h.forward().move, l, nil)
	c.trust = trustSizes
	shared := h.sharedSnapshots()
	return errors.Join(c.copySnapshots(ctx, shared, statisticsOf(h.primary.Metadata, shared)), l.flush(ctx))
}

// markReplica vouches for the version that was copied back. If a commit slips in first, the replica is diverged.
func (h *handback) markReplica(ctx context.Context, all bool) error {
	now, err := h.promoted.Refresh(ctx)
	if err != nil {
		return err
	}
	if now.MetadataLocation != h.promoted.MetadataLocation {
		return h.stillWritten()
	}
	markers := map[string]string{
		lake.ReplicaProperty: h.primary.Name.String(), sourceUUIDProperty: h.record.sourceUUID,
		sourceRootProperty: h.record.sourceRoot, allProperty: strconv.FormatBool(all),
	}
	o := outlineOf(now.Metadata, true)
	maps.Copy(o.Properties, markers)
	markers[fingerprintProperty] = o.fingerprint()
	_, err = now.SetProperties(ctx, markers)
	return err
}

func (h *handback) stillWritten() error {
	return fmt.Errorf("%w: %s is still being written, and stays promoted; stop its writers, and fail back again", ErrForeign, h.promoted.Name)
}
