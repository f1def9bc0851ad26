package sieve

import (
	"slices"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// maxValues is the longest IN list that is looked up. A longer one would hit a false positive in most files.
const maxValues = 2000

// Need is a condition on a set of terms, which the column of a file must meet if any row of it matches a filter.
// It is met when the set has all of Terms, all of All are met, and so is one of Any, if there are any.
// The zero Need is always met.
type Need struct {
	Terms []Term
	All   []Need
	Any   []Need
}

// IsTrivial reports whether every set meets n.
func (n Need) IsTrivial() bool { return len(n.Terms)+len(n.All)+len(n.Any) == 0 }

// MetBy reports whether a set meets n. It asks about as few terms as it can.
func (n Need) MetBy(has func(Term) bool) bool {
	for _, t := range n.Terms {
		if !has(t) {
			return false
		}
	}
	for _, part := range n.All {
		if !part.MetBy(has) {
			return false
		}
	}
	return len(n.Any) == 0 || slices.ContainsFunc(n.Any, func(choice Need) bool { return choice.MetBy(has) })
}

// Positions returns those of each term that MetBy may ask about.
func (n Need) Positions() map[Term]*Positions {
	all := map[Term]*Positions{}
	for rest := []Need{n}; len(rest) > 0; rest = rest[1:] {
		for _, t := range rest[0].Terms {
			all[t] = t.Positions()
		}
		rest = append(append(rest, rest[0].All...), rest[0].Any...)
	}
	return all
}

func allOf(needs ...Need) Need { return Need{All: slices.DeleteFunc(needs, Need.IsTrivial)} }

func anyOf(needs ...Need) Need {
	if slices.ContainsFunc(needs, Need.IsTrivial) {
		return Need{}
	}
	return Need{Any: needs}
}

// ValueNeed returns what a comparison needs of a Bloom filter of whole values.
func ValueNeed(leaf predicate.Filter) Need {
	return eachValue(leaf, func(v predicate.Value) Need {
		return Need{Terms: []Term{ValueTerm(AppendKey(nil, v))}}
	})
}

func eachValue(leaf predicate.Filter, need func(predicate.Value) Need) Need {
	if leaf.Op != predicate.Eq && leaf.Op != predicate.In || len(leaf.Values) > maxValues {
		return Need{}
	}
	needs := make([]Need, len(leaf.Values))
	for i, v := range leaf.Values {
		needs[i] = need(v)
	}
	return anyOf(needs...)
}

// TextNeed returns what a comparison on a string column needs of a text index.
func TextNeed(leaf predicate.Filter) Need {
	switch leaf.Op {
	case predicate.Contains:
		return literalNeed(leaf.Values[0].(string), false, false)
	case predicate.Regexp:
		return regexpNeed(leaf.Values[0].(string))
	case predicate.Like:
		parts := leaf.LikeParts()
		needs := make([]Need, len(parts))
		for i, part := range parts {
			needs[i] = literalNeed(part, i == 0, i == len(parts)-1)
		}
		return allOf(needs...)
	}
	return eachValue(leaf, func(v predicate.Value) Need { return literalNeed(v.(string), true, true) })
}
