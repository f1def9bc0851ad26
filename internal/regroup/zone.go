package regroup

import (
	"fmt"
	"iter"
	"regexp"
	"time"
	_ "time/tzdata" // a query names its zones, and the host may have no zone files

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
)

var (
	// Copies of the time zone database agree from 1970 on; before that, some merge zones that others keep apart.
	agreedSince = time.Unix(0, 0)
	// horizon is a time by which every zone has settled into its last rule.
	horizon = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)

	wholeOffset = regexp.MustCompile(`^[+-]\d\d:00$`)
)

// SessionZone reads the name of a session's time zone, for estimates. It gives UTC for none, or one that it cannot read.
func SessionZone(name string) (zone *time.Location, ok bool) {
	if at, err := time.Parse("-07:00", name); err == nil {
		_, offset := at.Zone()
		return time.FixedZone(name, offset), true
	}
	if zone, err := time.LoadLocation(name); err == nil && name != "Local" {
		return zone, true
	}
	return time.UTC, false
}

// CheckZones returns an error unless each zone in which the query reads a time has been a whole number of hours from
// UTC for all the rows that the query needs of the fact table. statsOf gives a column's statistics in the files of those.
func CheckZones(a *Answer, statsOf func(iceberg.NestedField) iter.Seq[predicate.Stats]) error {
	for _, c := range a.zoned {
		for _, zone := range c.zones {
			if wholeOffset.MatchString(zone) {
				continue
			}
			var since time.Time
			known := c.column.Source == 0 && !c.far && !isDate(c.column)
			if known {
				since, known = earliest(statsOf(c.column.Field))
			}
			if !known || !wholeHours(zone, since) {
				return fmt.Errorf("the hours of %s are not known to begin with those of UTC for all of %s", zone, c.column.Name)
			}
		}
	}
	return nil
}

// earliest returns a time that no value of a timestamp column lies before.
func earliest(files iter.Seq[predicate.Stats]) (time.Time, bool) {
	least := horizon.UnixMicro()
	for stats := range files {
		micros, ok := stats.Min.(int64)
		if ok {
			least = min(least, micros)
		} else if !stats.NoValues {
			return time.Time{}, false
		}
	}
	return time.UnixMicro(least), true
}

// wholeHours reports whether a zone's offsets, and the times at which they change, are whole hours from since on.
func wholeHours(name string, since time.Time) bool {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" || since.Before(agreedSince) {
		return false
	}
	// It starts early, since a time may be shifted, and one without a zone may be read in this one.
	for at := since.AddDate(0, 0, -maxShift-2).In(zone); at.Before(horizon); {
		_, offset := at.Zone()
		_, end := at.ZoneBounds()
		if offset%3600 != 0 || !end.Truncate(time.Hour).Equal(end) {
			return false
		} else if end.IsZero() {
			break
		}
		// ZoneBounds may end the last rule's year a day early, and then gives that end again.
		if !end.After(at) {
			end = at.Add(time.Hour)
		}
		at = end
	}
	return true
}
