package survey

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake"
)

// A table within both limits is simulated whole. Of a larger one, some partitions stand for the rest.
const (
	maxGroups     = 1200
	maxPartitions = 200
)

// choose returns the partitions to simulate, picked at even steps through the bytes that queries reach.
func choose(all []*partition, rowGroup int64) []*partition {
	var bytes, load, typical float64
	for _, p := range all {
		bytes, load, typical = bytes+p.bytes, load+p.bytes*p.traffic, typical+p.bytes*p.bytes*p.traffic
	}
	if len(all) <= maxPartitions && bytes <= maxGroups*float64(rowGroup) {
		return all
	}
	if load == 0 {
		return all[:1]
	}
	n := max(1, min(math.Floor(maxGroups/2*float64(rowGroup)/(typical/load)), maxPartitions/4))
	var chosen []*partition
	due := load / n / 2
	for _, p := range all {
		if due -= p.bytes * p.traffic; due < 0 {
			chosen, due = append(chosen, p), due+math.Ceil(-due/(load/n))*load/n
		}
	}
	return chosen
}

// scale has the chosen partitions that a query reaches stand for all that it reaches. A query that reaches none of
// them is moved onto them.
func (s *Survey) scale(all, chosen []*partition, reach [][]bool, starts map[*partition]time.Time) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range s.Queries {
		q := &s.Queries[i]
		misses := func(p *partition) bool { return !reach[i][p.index] }
		reached, standIns := slices.DeleteFunc(slices.Clone(all), misses), slices.DeleteFunc(slices.Clone(chosen), misses)
		if len(standIns) == 0 && len(reached) > 0 {
			standIns = chosen
			var shift time.Duration
			if starts != nil {
				to := starts[chosen[random.IntN(len(chosen))]]
				standIns = slices.DeleteFunc(slices.Clone(chosen), func(p *partition) bool { return !starts[p].Equal(to) })
				shift = to.Sub(starts[reached[random.IntN(len(reached))]])
			}
			s.move(q, shift)
		}
		q.Scale = make([]float64, len(chosen))
		share := bytesOf(reached) / max(bytesOf(standIns), 1)
		for j, p := range chosen {
			if slices.Contains(standIns, p) {
				q.Scale[j] = share
			}
		}
	}
}

// move drops q's conditions on the columns that set partitions apart. A window of time that cuts through partitions is
// shifted instead, since it also prunes within them.
func (s *Survey) move(q *sim.Query, shift time.Duration) {
	isTime := func(l predicate.Literal) bool {
		_, spell := instant(l)
		return spell != nil && (l.Kind == predicate.Date || l.Kind == predicate.Timestamp || l.Kind == predicate.TimestampTZ)
	}
	q.Filter = mapLeaves(q.Filter, func(leaf predicate.Expr) predicate.Expr {
		if !named(s.Table.Aligned, leaf.Column) {
			return leaf
		}
		if shift == 0 || named(q.Settled, leaf.Column) || !slices.ContainsFunc(leaf.Values, isTime) {
			return predicate.Expr{}
		}
		leaf.Values = slices.Clone(leaf.Values)
		for i, l := range leaf.Values {
			if at, spell := instant(l); spell != nil {
				leaf.Values[i].Text = spell(at.Add(shift))
			}
		}
		return leaf
	})
}

func bytesOf(parts []*partition) (sum float64) {
	for _, p := range parts {
		sum += p.bytes
	}
	return sum
}

// startTimes returns when each partition begins, or nil unless all of them are periods of time.
func startTimes(t *lake.Table, all []*partition) map[*partition]time.Time {
	field, column, found := TimePartition(t)
	if !found {
		return nil
	}
	starts := map[*partition]time.Time{}
	for _, p := range all {
		start := predicate.PartitionStats(column.Type, field.Transform, p.values.values[field.FieldID]).Min
		if start == nil {
			return nil
		}
		at, spell := instant(predicate.LiteralOf(column.Type, start))
		if spell == nil {
			return nil
		}
		starts[p] = at
	}
	return starts
}
