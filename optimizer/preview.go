package optimizer

import (
	"context"
	"fmt"

	"github.com/sastrugi/sastrugi/internal/disk"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/layout"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/optimizer/internal/activity"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
)

// Skip is a partition that is left alone, and why.
type Skip = plan.Skip

// Preview is a plan as people see it.
type Preview struct {
	Table      lake.Name `json:"table"`
	Layout     string    `json:"layout,omitempty"`
	TargetSize int64     `json:"target_size"`
	Files      int       `json:"files" doc:"The data files to rewrite."`
	Bytes      int64     `json:"bytes"`
	Groups     []Group   `json:"groups" doc:"In the order in which they would run. Each is one commit."`
	Skipped    []Skip    `json:"skipped"`

	BusyPartitions  int      `json:"busy_partitions" doc:"Planned partitions with a recent MERGE, UPDATE or DELETE. One that is running there when we commit will fail."`
	DanglingDeletes int      `json:"dangling_deletes" doc:"Delete files that apply to nothing, and would be dropped."`
	MergeManifests  bool     `json:"merge_manifests"`
	Estimate        Estimate `json:"estimate"`
}

// Group is the files of one commit.
type Group struct {
	Partitions []string `json:"partitions"`
	Files      int      `json:"files"`
	Bytes      int64    `json:"bytes"`
	Reason     string   `json:"reason"`
	Engine     string   `json:"engine" enum:"embedded,spark,trino"`
	Score      float64  `json:"score" doc:"Estimated scan bytes saved a day, for each byte rewritten."`
}

// Estimate is what a plan will cost.
type Estimate struct {
	Seconds           float64 `json:"seconds" doc:"On one daemon, at the speed of earlier rewrites by the embedded engine."`
	ScratchBytes      int64   `json:"scratch_bytes" doc:"Local disk, at its peak."`
	ExtraStorageBytes int64   `json:"extra_storage_bytes" doc:"Until the snapshots with the old files expire."`
	Grows             bool    `json:"grows,omitempty" doc:"A trial says that the new files will be far larger than the old, so that the job stops unless growth is allowed."`
}

// Preview returns what Submit would do now, and changes nothing.
func (s *Service) Preview(ctx context.Context, r Request) (*Preview, error) {
	ctx = s.manifests.Mark(ctx)
	t, err := s.lake.Load(ctx, r.Table)
	if err != nil {
		return nil, err
	}
	in, err := s.resolve(ctx, t, r)
	if err != nil {
		return nil, err
	}
	w, err := s.makePlan(ctx, in, nil, nil)
	if err != nil {
		return nil, err
	}
	p, err := s.preview(ctx, w, s.memory(r.Memory))
	if err != nil {
		return nil, err
	}
	busy, err := activity.Busy(ctx, t, s.now().Add(-in.tuning.Quiet.Std()))
	for _, g := range w.Groups {
		for _, part := range g.Partitions {
			if busy[part.Key] {
				p.BusyPartitions, busy[part.Key] = p.BusyPartitions+1, false
			}
		}
	}
	return p, err
}

func (s *Service) preview(ctx context.Context, w *work, memory int64) (*Preview, error) {
	p := &Preview{
		Table: w.table.Name, TargetSize: w.rules.Target, Bytes: w.Bytes(), Groups: []Group{}, Skipped: append([]Skip{}, w.Skipped...),
		Layout: layoutText(w.goal.Layout), DanglingDeletes: w.dangling, MergeManifests: mergesManifests(w.view.SpareManifests, w.rules.Thorough),
	}
	for _, g := range w.Groups {
		p.Groups = append(p.Groups, w.describe(g))
		p.Files += len(g.Files)
	}
	var err error
	p.Estimate, err = s.estimate(ctx, w, memory)
	return p, err
}

func (w *work) describe(g plan.Group) Group {
	described := Group{Files: len(g.Files), Bytes: g.Bytes, Reason: g.Reason, Engine: w.engineFor(g), Score: g.Score}
	for _, part := range g.Partitions {
		described.Partitions = append(described.Partitions, part.Name)
	}
	return described
}

// timedBytes is the size from which a group says something about speed.
const timedBytes = 32 * units.MiB

// checkRoom refuses a group before anything is downloaded if its scratch cannot fit. It counts a spill at the size
// of the input, the least that it can be, so that a high estimate refuses no work that would have succeeded.
func checkRoom(e rewrite.Executor, t *lake.Table, args groupArgs) error {
	need := args.Bytes // the output
	if _, local := storage.LocalPath(t.Metadata.Location()); !local {
		need += args.Bytes
	}
	if args.Layout.Kind != "" && args.Bytes > e.Memory {
		need += args.Bytes
	}
	if err := disk.Need(e.TempDir, need); err != nil {
		return fmt.Errorf("rewrite %s: %w; free some, move optimizer.temp_dir, or lower the policy's max_group", t.Name, err)
	}
	return nil
}

func rateKey(sorts bool) string {
	if sorts {
		return "optimizer/rate/sort"
	}
	return "optimizer/rate/merge"
}

// rate returns the stored bytes that a rewrite gets through in a second. Until one has been timed, it is a guess.
func (s *Service) rate(ctx context.Context, sorts bool) (float64, error) {
	rate := 30.0 * units.MiB
	if sorts {
		rate /= 3
	}
	_, err := s.db.Get(ctx, rateKey(sorts), &rate)
	return rate, err
}

// learnRate moves the stored rate halfway to a measured one.
func (s *Service) learnRate(ctx context.Context, sorts bool, measured float64) error {
	rate := measured
	if _, err := s.db.Get(ctx, rateKey(sorts), &rate); err != nil {
		return err
	}
	return s.db.Put(ctx, rateKey(sorts), (rate+measured)/2)
}

// memory returns the cap of one rewrite, given the cap that a request put on all of them, if any.
func (s *Service) memory(asked int64) int64 {
	if asked == 0 {
		asked = int64(s.opts.Config.Memory)
	}
	if asked == 0 {
		asked = duck.DefaultMemory
	}
	return max(asked/int64(s.opts.Config.Concurrency), duck.MinMemory)
}

func layoutText(l layout.Layout) string {
	if l.Kind == "" {
		return ""
	}
	return l.String()
}
