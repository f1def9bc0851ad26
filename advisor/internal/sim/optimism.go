package sim

import "math"

// A tree serves the queries that it was grown on better than it will serve others. Those that were held out are free of
// that bias, but few, and their literals may happen to be easy or hard. A sort or a curve shows how hard each query is.
// So all the queries count for a tree, and those that it saw are charged what the others lost, relative to that layout.

// pooledQueries is how many held-out queries of a shape count as much as those of all the shapes together.
const pooledQueries = 10

// sums are the bytes of some queries under a tree, and under the layout that it is compared with.
type sums struct{ tree, control, count float64 }

func (s *sums) add(other sums) {
	*s = sums{s.tree + other.tree, s.control + other.control, s.count + other.count}
}

// logOptimism is zero if either side has nothing to go by.
func logOptimism(seen, unseen sums) float64 {
	if min(seen.tree, seen.control, unseen.tree, unseen.control) <= 0 {
		return 0
	}
	return math.Log(unseen.tree / unseen.control / (seen.tree / seen.control))
}

// withOptimism returns all the queries, each with the factor by which the tree flatters it.
func (s *Study) withOptimism(tree, control *arrangement) []*query {
	wasSeen := map[int]bool{}
	for _, q := range s.train {
		wasSeen[q.index] = true
	}
	groups := byShape(s.queries)
	seen, unseen := make([]sums, len(groups)), make([]sums, len(groups))
	var logSum, weight float64
	for i, group := range groups {
		for _, q := range group {
			side := &unseen[i]
			if wasSeen[q.index] {
				side = &seen[i]
			}
			side.add(sums{s.replay(q, tree).bytes * q.weight, s.replay(q, control).bytes * q.weight, 1})
		}
		if seen[i].count > 0 && unseen[i].count > 0 && len(group[0].terms) > 0 { // a full scan taught the tree nothing
			bytes := seen[i].tree + unseen[i].tree
			logSum, weight = logSum+bytes*logOptimism(seen[i], unseen[i]), weight+bytes
		}
	}
	if weight == 0 {
		return s.test
	}
	var queries []*query
	for i, group := range groups {
		own := unseen[i].count / (unseen[i].count + pooledQueries)
		factor := math.Exp(max(0, own*logOptimism(seen[i], unseen[i])+(1-own)*logSum/weight))
		for _, q := range group {
			queries = append(queries, new(*q))
			if wasSeen[q.index] && len(q.terms) > 0 {
				queries[len(queries)-1].flattered = factor - 1
			}
		}
	}
	return queries
}
