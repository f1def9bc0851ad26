package derived

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sastrugi/sastrugi/internal/duck"
	"github.com/sastrugi/sastrugi/internal/regroup"
	"github.com/sastrugi/sastrugi/lake"
	"github.com/sastrugi/sastrugi/rollup"
)

const (
	// maxDrafts is how many sets of keys are tried, and maxMerges how many unions of them. Each reads the trial files.
	maxDrafts = 20
	maxMerges = 20
	// mergedShare is the most that a merged rollup may take of what any of its queries reads now, unless its parts are
	// of like size and together as large. A query reads all of a small rollup, so each key that it has no use for costs it.
	mergedShare = 0.05
)

// draft is a rollup that some reads ask for.
type draft struct {
	spec rollup.Spec
	// weight is the bytes a day of those reads, and least what the lightest kind of them reads each time.
	weight, least float64

	definition rollup.Definition
	storage    float64
}

// specFor returns the least rollup that is likely to answer a star.
func specFor(star *regroup.Star) (spec rollup.Spec) {
	needs := star.Needs(time.Now())
	for _, k := range needs.Keys {
		name := nameOf(star, k.Term)
		if k.Grain != "" {
			name = k.Grain + "(" + name + ")"
		}
		spec.By = append(spec.By, name)
	}
	for _, m := range needs.Measures {
		spec.Measures = append(spec.Measures, m.Func+"("+nameOf(star, m.Term)+")")
	}
	for _, j := range needs.Joins {
		var on []string
		for _, p := range j.On {
			on = append(on, p.Fact.Name+" = "+p.Dimension.Name)
		}
		join := j.Table + " ON " + strings.Join(slices.Compact(slices.Sorted(slices.Values(on))), " AND ")
		if j.Left {
			spec.LeftJoins = append(spec.LeftJoins, join)
		} else {
			spec.Joins = append(spec.Joins, join)
		}
	}
	return union(spec, spec)
}

func joinsOf(spec rollup.Spec) string { return fmt.Sprint(spec.Joins, spec.LeftJoins) }

// union returns the rollup with the keys and measures of both, in one order and without a key that another implies.
// The same rollup gets the same name each time that it is proposed.
func union(a, b rollup.Spec) rollup.Spec {
	both := func(x, y []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(x, y)))) }
	keys := both(a.By, b.By)
	spec := rollup.Spec{Measures: both(a.Measures, b.Measures), Joins: both(a.Joins, b.Joins), LeftJoins: both(a.LeftJoins, b.LeftJoins)}
	for _, key := range keys {
		grain, column, _ := strings.Cut(strings.TrimSuffix(key, ")"), "(")
		hasExact := slices.Contains(keys, column)
		implied := grain == "hour" && hasExact || grain == "day" && (hasExact || slices.Contains(keys, "hour("+column+")"))
		if !implied {
			spec.By = append(spec.By, key)
		}
	}
	spec.Name = fmt.Sprintf("rollup_%06x", xxhash.Sum64String(fmt.Sprint(spec.By, spec.Measures, spec.Joins, spec.LeftJoins))>>40)
	return spec
}

// drafter tries rollups on the trial files, to learn their size.
type drafter struct {
	*study
	sess   *duck.Session
	lake   *lake.Lake
	room   float64 // the bytes that the budget has left
	merges int
}

// drafts returns a rollup for each set of keys that the reads ask for, the heaviest first.
func (d *drafter) drafts(ctx context.Context, reads []*read) ([]*draft, error) {
	type kind struct {
		spec                 rollup.Spec
		weight, bytes, count float64
	}
	kinds, specs := map[string]*kind{}, map[*regroup.Star]rollup.Spec{}
	for _, r := range reads {
		var spec rollup.Spec
		for _, star := range r.shape.stars {
			if _, known := specs[star]; !known {
				specs[star] = specFor(star)
			}
			spec = union(spec, specs[star])
		}
		if kinds[spec.Name] == nil {
			kinds[spec.Name] = &kind{spec: spec}
		}
		k := kinds[spec.Name]
		k.weight, k.bytes, k.count = k.weight+r.before*r.PerDay, k.bytes+r.before*r.Count, k.count+r.Count
	}
	byKeys := map[string]*draft{}
	for _, name := range slices.Sorted(maps.Keys(kinds)) {
		k := kinds[name]
		definition, err := rollup.Define(ctx, d.lake, d.Table, k.spec)
		if err != nil {
			continue // it cannot be exact, and must not spoil those with the same keys
		}
		one, keys := &draft{spec: k.spec, weight: k.weight, least: k.bytes / k.count}, fmt.Sprint(k.spec.By, joinsOf(k.spec))
		if other := byKeys[keys]; other != nil {
			one = one.with(other)
		}
		one.definition = definition // for its keys; try sets it anew
		byKeys[keys] = one
	}
	all := slices.SortedFunc(maps.Values(byKeys), func(a, b *draft) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.spec.Name, b.spec.Name))
	})
	all = all[:min(maxDrafts, len(all))]
	var keys []int
	for _, one := range all {
		keys = append(keys, plainKeys(one.definition)...)
	}
	if err := d.countDistinct(ctx, d.sess, keys); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(one *draft) bool { return !d.try(ctx, one, d.room) }), nil
}

func (a *draft) with(b *draft) *draft {
	return &draft{spec: union(a.spec, b.spec), weight: a.weight + b.weight, least: min(a.least, b.least)}
}

// try reports false for a rollup that cannot be computed, as when a sum overflows, or that surely takes over limit bytes.
func (d *drafter) try(ctx context.Context, one *draft, limit float64) bool {
	var err error
	if one.definition, err = rollup.Define(ctx, d.lake, d.Table, one.spec); err != nil || d.isHopeless(one.definition, limit) {
		return false
	}
	size, err := rollup.TrialSize(ctx, d.sess, d.lake, d.Table, one.definition, d.trial)
	one.storage = float64(size) * d.bytes / sizeOf(d.trial)
	return err == nil
}

// merge gathers drafts into few rollups. It takes the smallest first, and adds each to the first rollup that stays small.
func (d *drafter) merge(ctx context.Context, drafts []*draft) (merged []*draft) {
	bySize := slices.SortedStableFunc(slices.Values(drafts), func(a, b *draft) int { return cmp.Compare(a.storage, b.storage) })
next:
	for _, one := range bySize {
		for i, other := range merged {
			if both := d.mergeTwo(ctx, one, other); both != nil {
				merged[i] = both
				continue next
			}
		}
		merged = append(merged, one)
	}
	return merged
}

func (d *drafter) mergeTwo(ctx context.Context, a, b *draft) *draft {
	both := a.with(b)
	limit := mergedShare * both.least
	if alike := max(a.storage, b.storage) <= 2*min(a.storage, b.storage); alike {
		limit = max(limit, a.storage+b.storage)
	}
	if joinsOf(a.spec) != joinsOf(b.spec) || max(a.storage, b.storage) > limit || d.merges >= maxMerges {
		return nil
	}
	d.merges++
	if !d.try(ctx, both, limit) || both.storage > limit {
		return nil
	}
	return both
}
