package optimizer

import (
	"context"
	"errors"
	"slices"

	"github.com/sastrugi/sastrugi/internal/config"
	"github.com/sastrugi/sastrugi/internal/lake/rewrite"
	"github.com/sastrugi/sastrugi/internal/units"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/lake/storage"
	"github.com/sastrugi/sastrugi/optimizer/internal/plan"
)

const (
	// groupSeconds is the fixed cost of a group: a session, manifests and a commit.
	groupSeconds = 0.5
	// A group may write maxGrowth times the bytes that it replaces, or growthSlack more, whichever is greater.
	// The slack covers the footers and Bloom filters of small files.
	maxGrowth   = 3
	growthSlack = 16 * units.MiB
	// littleScratch is too little to put any disk in danger.
	littleScratch = 16 * units.MiB
)

// growthLimit returns the most that a group of so many bytes may write, unless a request allows more.
func growthLimit(bytes int64) int64 { return max(maxGrowth*bytes, bytes+growthSlack) }

func (s *Service) estimate(ctx context.Context, w *work, memory int64) (Estimate, error) {
	var largest, largestEmbedded plan.Group
	for _, g := range w.Groups {
		if g.Bytes > largest.Bytes {
			largest = g
		}
		if g.Bytes > largestEmbedded.Bytes && w.engineFor(g) == config.EngineEmbedded {
			largestEmbedded = g
		}
	}
	sorts := w.goal.Layout.Kind != ""
	rate, err := s.rate(ctx, sorts)
	forecast := s.forecast(ctx, w, largest, memory)
	return Estimate{
		Seconds:           float64(w.Bytes())*max(1, forecast.Written)/rate + groupSeconds*float64(len(w.Groups)),
		ScratchBytes:      s.scratch(ctx, w, largestEmbedded, forecast, memory) * int64(min(len(w.Groups), s.opts.Config.Concurrency)),
		ExtraStorageBytes: int64(float64(w.Bytes()) * forecast.Written),
		Grows:             int64(float64(largest.Bytes)*forecast.Written) > growthLimit(largest.Bytes),
	}, err
}

// forecast tries a sort on a sample of one group. Without a sort, rows stream through and keep about their size.
func (s *Service) forecast(ctx context.Context, w *work, g plan.Group, memory int64) rewrite.Forecast {
	if w.goal.Layout.Kind == "" || len(g.Files) == 0 || w.engineFor(g) == config.EngineTrino {
		return rewrite.Forecast{Written: 1}
	}
	forecast, err := s.executor(min(memory, quickMemory)).Forecast(ctx, w.table, w.rewriteOf(g))
	if errors.Is(err, rewrite.ErrMemory) && memory > quickMemory {
		forecast, err = s.executor(memory).Forecast(ctx, w.table, w.rewriteOf(g))
	}
	if err != nil {
		// One unreadable file must not hide the plan, or keep the other groups from running.
		s.opts.Log.Warn("cannot sample a table, so its plan's sizes are a guess", "table", w.table.Name, "error", err)
		const usualRatio = 5
		return rewrite.Forecast{Decoded: usualRatio, Written: 1}
	}
	return forecast
}

func (w *work) rewriteOf(g plan.Group) rewrite.Group {
	paths := map[string]bool{}
	for _, f := range g.Files {
		paths[f.Path] = true
	}
	data := slices.DeleteFunc(slices.Clone(w.view.Files.Data), func(f lake.File) bool { return !paths[f.FilePath()] })
	return rewrite.Group{Data: data, Layout: &w.goal.Layout}
}

// scratch returns the local disk that a group will need. For a small merge it reads no file to learn that.
func (s *Service) scratch(ctx context.Context, w *work, g plan.Group, f rewrite.Forecast, memory int64) int64 {
	_, local := storage.LocalPath(w.table.Metadata.Location())
	most := mostScratch(g.Bytes, f, memory, local)
	if most <= littleScratch && w.goal.Layout.Kind == "" {
		return most
	}
	need, err := s.executor(memory).Scratch(ctx, w.table, w.view.Files, w.rewriteOf(g), f)
	if err != nil {
		s.opts.Log.Warn("cannot read a table's footers, so its plan's scratch disk is a guess", "table", w.table.Name, "error", err)
		return most
	}
	return need
}

// mostScratch is for a group's output, a copy of remote input, and a sort's spill.
func mostScratch(bytes int64, f rewrite.Forecast, memory int64, local bool) int64 {
	need := float64(bytes) * f.Written
	if !local {
		need += float64(bytes)
	}
	// A sort starts to spill when its rows fill about half of the cap.
	if decoded := float64(bytes) * f.Decoded; decoded > float64(memory)/2 {
		need += decoded
	}
	return int64(need)
}
