package survey

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/sastrugi/sastrugi/advisor/internal/sim"
	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/lake/querylog"
	"github.com/sastrugi/sastrugi/lake/recommend"
)

const day = 24 * time.Hour

// window is a column of a shape. route is zero for a column of the scanned table.
type window struct {
	shape string
	route
	column string
}

// route is a table that is joined to the scanned one, and the scanned table's column by which that begins.
type route struct{ key, table string }

func routeOf(joins []querylog.Join, i int) route {
	first := i
	for joins[first].Via > 0 && joins[first].Via <= first {
		first = joins[first].Via - 1
	}
	return route{joins[first].Column, joins[i].OtherTable}
}

// sighting is the earliest literal that one query compared a column with.
type sighting struct{ literal, asked time.Time }

// moveWindows finds the filters whose literals follow the clock, such as "the last 7 days", and moves them all
// to the time of the latest query. Otherwise last month's queries would argue for arranging last month's data.
// The queries are those of the scans, oldest first, and the scans get their own copies of their joins.
// It returns the scanned table's columns that the windows fall on, directly or through a join.
func moveWindows(scans []recommend.Scan, queries []sim.Query) []string {
	eachFilter := func(visit func(q *sim.Query, by route, filter *predicate.Expr)) {
		for i := range queries {
			visit(&queries[i], route{}, &queries[i].Filter)
			for j := range scans[i].Joins {
				visit(&queries[i], routeOf(scans[i].Joins, j), &scans[i].Joins[j].OtherFilter)
			}
		}
	}
	seen := map[window][]sighting{}
	eachFilter(func(q *sim.Query, by route, filter *predicate.Expr) {
		for column, at := range earliestInstants(*filter, q.Time) {
			seen[window{q.Shape, by, column}] = append(seen[window{q.Shape, by, column}], sighting{at, q.Time})
		}
	})
	maps.DeleteFunc(seen, func(_ window, sightings []sighting) bool { return !followsClock(sightings) })
	for i := range scans {
		scans[i].Joins = slices.Clone(scans[i].Joins)
	}
	columns := map[string]bool{}
	eachFilter(func(q *sim.Query, by route, filter *predicate.Expr) {
		*filter = mapLeaves(*filter, func(leaf predicate.Expr) predicate.Expr {
			if seen[window{q.Shape, by, leaf.Column}] == nil {
				return leaf
			}
			columns[cmp.Or(by.key, leaf.Column)], leaf.Values = true, slices.Clone(leaf.Values)
			for j, l := range leaf.Values {
				leaf.Values[j] = moved(l, q.Time, queries[len(queries)-1].Time)
			}
			return leaf
		})
	})
	return slices.Sorted(maps.Keys(columns))
}

// earliestInstants takes a number for a time only within two years of the query: otherwise it is more likely a key.
func earliestInstants(filter predicate.Expr, asked time.Time) map[string]time.Time {
	earliest := map[string]time.Time{}
	for _, leaf := range filter.Leaves() {
		for _, l := range leaf.Values {
			at, spell := instant(l)
			if spell == nil || l.Kind == predicate.Number && asked.Sub(at).Abs() > 2*365*day {
				continue
			}
			if earliest[leaf.Column].IsZero() || at.Before(earliest[leaf.Column]) {
				earliest[leaf.Column] = at
			}
		}
	}
	return earliest
}

// followsClock reports whether the literals vary far less as ages than as dates.
func followsClock(sightings []sighting) bool {
	variance := func(of func(sighting) time.Duration) float64 {
		var sum, squares float64
		for _, s := range sightings {
			x := (of(s) - of(sightings[0])).Hours()
			sum, squares = sum+x, squares+x*x
		}
		return squares - sum*sum/float64(len(sightings))
	}
	asDates := variance(func(s sighting) time.Duration { return s.literal.Sub(sightings[0].literal) })
	return len(sightings) >= 3 && variance(func(s sighting) time.Duration { return s.asked.Sub(s.literal) }) < asDates/2
}

// timeFormats are the ways in which a time is written, in a literal of its own type or as text or a number.
var timeFormats = []string{time.DateOnly, "2006-01-02 15:04:05.999999999", "2006-01-02T15:04:05.999999999", time.RFC3339Nano,
	"2006-01-02 15", "2006-01-02-15", "2006/01/02", "20060102", "2006010215"}

// epochUnits gives the unit of a time since 1970 by its number of digits.
var epochUnits = map[int]time.Duration{10: time.Second, 13: time.Millisecond, 16: time.Microsecond}

// instant reads a literal as a time, and returns a function that spells another time alike. That is nil if it is no time.
func instant(l predicate.Literal) (time.Time, func(time.Time) string) {
	for _, format := range timeFormats {
		// Seconds since 1970 can look like an hour in the 1700s.
		if at, err := time.Parse(format, l.Text); err == nil && at.Year() >= 1970 && at.Year() < 2200 {
			return at, func(t time.Time) string { return t.Format(format) }
		}
	}
	n, err := strconv.ParseInt(l.Text, 10, 64)
	if unit := int64(epochUnits[len(l.Text)]); err == nil && unit > 0 && n > 0 && l.Text < "4" { // up to the year 2096
		return time.Unix(0, n*unit).UTC(), func(t time.Time) string { return strconv.FormatInt(t.UnixNano()/unit, 10) }
	}
	return time.Time{}, nil
}

// moved returns a literal as a query asked at the time to would give it. One at midnight stays at midnight.
func moved(l predicate.Literal, from, to time.Time) predicate.Literal {
	at, spell := instant(l)
	if spell == nil {
		return l
	}
	if at.Equal(at.Truncate(day)) {
		from, to = from.Truncate(day), to.Truncate(day)
	}
	l.Text = spell(at.Add(to.Sub(from)))
	return l
}
