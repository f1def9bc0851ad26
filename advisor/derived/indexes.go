package derived

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/index"
	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/portable"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

const (
	maxIndexIdeas      = 24
	minIndexCandidates = 2
	maxIndexCandidates = 10
	maxBitmapColumns   = 3
	// trialWork bounds a trial's indexes times its rows, at a few seconds.
	trialWork = 6 << 20
)

// indexIdeas returns the sets of indexes that might serve a filter: one for each comparison, and the bitmaps of a conjunction.
func indexIdeas(t *lake.Table, f predicate.Filter) (ideas [][]index.Index) {
	var bitmaps []index.Index
	for _, leaf := range f.Leaves() {
		kinds := []index.Kind{index.Bitmap}
		switch leaf.Op {
		case predicate.Eq, predicate.In:
			kinds = append(kinds, index.Bloom)
		case predicate.Like, predicate.Contains, predicate.Regexp:
			kinds = []index.Kind{index.Text}
		case predicate.Ne, predicate.NotIn, predicate.NotNull:
			continue
		}
		for _, kind := range kinds {
			x, err := index.On(t, kind, strings.Join(leaf.Path, "."))
			if err != nil || !x.Serves(leaf) {
				continue
			}
			ideas = append(ideas, []index.Index{x})
			if kind == index.Bitmap && !slices.ContainsFunc(bitmaps, func(b index.Index) bool { return b.FieldID == x.FieldID }) {
				bitmaps = append(bitmaps, x)
			}
		}
	}
	if f.Op != predicate.And || len(bitmaps) < 2 || len(bitmaps) > maxBitmapColumns+1 {
		return ideas
	}
	slices.SortFunc(bitmaps, func(a, b index.Index) int { return a.FieldID - b.FieldID })
	if len(bitmaps) <= maxBitmapColumns {
		ideas = append(ideas, bitmaps)
	}
	for i := range bitmaps { // one column is often the partition's, which bounds serve already
		if len(bitmaps) > 2 {
			ideas = append(ideas, slices.Delete(slices.Clone(bitmaps), i, i+1))
		}
	}
	return ideas
}

// indexCandidates returns the ideas that could save the most, less the indexes that the table has.
func (s *study) indexCandidates(ctx context.Context, sess *duck.Session) ([]*candidate, error) {
	ideas, readers, weights := map[string][]index.Index{}, map[string][]*read{}, map[string]float64{}
	for _, r := range s.reads {
		for _, idea := range indexIdeas(s.Table, r.filter) {
			key := fmt.Sprint(idea)
			if last := len(readers[key]) - 1; len(s.lacking(idea)) > 0 && (last < 0 || readers[key][last] != r) {
				ideas[key], readers[key], weights[key] = idea, append(readers[key], r), weights[key]+r.before*r.PerDay
			}
		}
	}
	if err := s.dropLargeBitmaps(ctx, sess, ideas, weights); err != nil {
		return nil, err
	}
	keys := s.heaviest(weights, maxIndexIdeas)
	var all []index.Index
	for _, key := range keys {
		all = append(all, ideas[key]...)
	}
	if all == nil {
		return nil, nil
	}
	heads, err := s.readHeads(ctx, sess, all)
	if err != nil {
		return nil, err
	}
	defer heads.close(ctx)
	hopes := map[string]float64{}
	for _, key := range keys {
		share, err := heads.mostSkipped(ctx, ideas[key], readers[key])
		if err != nil {
			return nil, err
		}
		hopes[key] = share * weights[key]
	}
	var candidates []*candidate
	for _, key := range s.heaviest(hopes, maxIndexCandidates) {
		candidates = append(candidates, s.indexCandidate(s.lacking(ideas[key])...))
	}
	return s.affordable(candidates), nil
}

// dropLargeBitmaps takes from weights the ideas with a bitmap on a column of many values, if a Bloom filter on it
// would serve all the same reads.
func (s *study) dropLargeBitmaps(ctx context.Context, sess *duck.Session, ideas map[string][]index.Index, weights map[string]float64) error {
	served := map[index.Kind]map[int]float64{index.Bloom: {}, index.Bitmap: {}}
	for key, idea := range ideas {
		if x := idea[0]; len(idea) == 1 && x.Expression == "" && served[x.Kind] != nil {
			served[x.Kind][x.FieldID] = weights[key]
		}
	}
	var ids []int
	least := minReduction * s.bytesPerDay()
	for id, weight := range served[index.Bloom] {
		if weight >= max(served[index.Bitmap][id], least) {
			ids = append(ids, id)
		}
	}
	if err := s.countDistinct(ctx, sess, ids); err != nil {
		return err
	}
	maps.DeleteFunc(weights, func(key string, _ float64) bool {
		return slices.ContainsFunc(ideas[key], func(x index.Index) bool {
			return x.Kind == index.Bitmap && slices.Contains(ids, x.FieldID) && s.distinct[x.FieldID] > manyValues
		})
	})
	return nil
}

func (s *study) indexCandidate(indexes ...index.Index) *candidate {
	c := &candidate{indexes: indexes}
	for _, x := range indexes {
		if t, err := portable.Decode(x.Expression, s.schema); err == nil {
			c.reads = append(c.reads, t.Columns()[0].Name)
		} else {
			c.reads = append(c.reads, x.Column)
		}
	}
	return c
}

func (s *study) lacking(indexes []index.Index) []index.Index {
	return slices.DeleteFunc(slices.Clone(indexes), func(x index.Index) bool { return index.Has(s.Table, x) })
}

// affordable keeps the first few candidates, and then those whose indexes can be built within trialWork.
func (s *study) affordable(candidates []*candidate) (kept []*candidate) {
	var rows int64
	for _, f := range s.trial {
		rows += f.Count()
	}
	built := map[string]bool{}
	for _, c := range candidates {
		with := maps.Clone(built)
		for _, x := range c.indexes {
			with[x.String()] = true
		}
		if len(kept) < minIndexCandidates || int64(len(with))*rows <= trialWork {
			kept, built = append(kept, c), with
		}
	}
	return kept
}

// heaviest returns up to n keys by their bytes a day, and spares a trial of those that could never save enough.
func (s *study) heaviest(weights map[string]float64, n int) []string {
	least := minReduction * s.bytesPerDay()
	maps.DeleteFunc(weights, func(_ string, weight float64) bool { return weight < least })
	keys := slices.SortedFunc(maps.Keys(weights), func(a, b string) int { return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b)) })
	return keys[:min(n, len(keys))]
}

// tryIndexes builds the candidates on the trial files, beside the present indexes, and sees which files each read skips.
func (s *study) tryIndexes(ctx context.Context, sess *duck.Session) ([]*candidate, error) {
	if len(s.trial) < 2 {
		return nil, nil
	}
	candidates, err := s.indexCandidates(ctx, sess)
	if len(candidates) == 0 {
		return nil, err
	}
	return candidates, s.buildIndexes(ctx, sess, candidates)
}

// buildIndexes gives each candidate its size and its outcomes, and each read the outcome of the present indexes.
func (s *study) buildIndexes(ctx context.Context, sess *duck.Session, candidates []*candidate) error {
	present := index.Defined(s.Table)
	all := slices.Clone(present)
	for _, c := range candidates {
		all = append(all, c.indexes...)
	}
	trial, err := index.NewTrial(ctx, sess, s.Table, s.trial, all)
	if err != nil {
		return err
	}
	defer trial.Close()
	outcomes := func(indexes []index.Index) []outcome {
		all, known := make([]outcome, len(s.reads)), map[string][]bool{}
		for i, r := range s.reads {
			key := r.text + r.shape.key
			if known[key] == nil {
				known[key] = trial.Excludes(ctx, indexes, r.filter, s.trial)
			}
			all[i].skipped = known[key]
		}
		return all
	}
	for i, o := range outcomes(present) {
		s.reads[i].now = o
	}
	for _, c := range candidates {
		c.outcomes = outcomes(slices.Concat(present, c.indexes))
		for _, x := range c.indexes {
			for _, f := range s.trial {
				c.storage += float64(trial.Size(ctx, x, f)) * s.bytes / sizeOf(s.trial)
			}
		}
	}
	return ctx.Err()
}
