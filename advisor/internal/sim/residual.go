package sim

import (
	"math"
	"slices"
	"strings"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

// Some conditions skip nothing, and yet save bytes: where no row passes them, Trino does not load the other columns.

// residual estimates the share of the rows that pass those conditions of a filter.
func (s *Study) residual(e predicate.Expr) float64 {
	switch e.Op {
	case predicate.And:
		share := 1.0
		for _, arg := range e.Args {
			share *= s.residual(arg)
		}
		return share
	case predicate.Eq, predicate.In:
		name, lowered := strings.CutPrefix(e.Column, "lower(")
		if i := s.sampled(strings.TrimSuffix(name, ")")); lowered && i >= 0 {
			return min(1, float64(len(e.Values))/s.axes[i].distinct)
		}
	case predicate.Like, predicate.Contains:
		key := e.String()
		if _, known := s.patterns[key]; !known {
			s.patterns[key] = s.containing(e)
		}
		return s.patterns[key]
	}
	return 1
}

// containing estimates the share of the rows whose text holds the parts of a search, besides any prefix.
func (s *Study) containing(e predicate.Expr) float64 {
	i, f := s.sampled(e.Column), predicate.Bind(e, s.table.Schema)
	if i < 0 || f.Op != e.Op || len(s.patterns) >= maxPatterns {
		return 1
	}
	parts := []string{e.Values[0].Text}
	if e.Op == predicate.Like {
		parts = f.LikeParts()[1:]
	}
	a, share := s.axes[i], 0.0
	for code, v := range s.table.Sample.Columns[i].Values {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(v.Text, part) }) {
			share += a.mass(a.position[code], a.position[code])
		}
	}
	// What the sample lacks is somewhere between one row in the table and one in the sample.
	return max(share, 1/math.Sqrt(s.rows()*float64(s.table.Sample.Rows)))
}

// maxPatterns is how many text searches are tried on the sample.
const maxPatterns = 200
