package advisor

import (
	"math"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/sastrugi/sastrugi/advisor/internal/survey"
	"github.com/sastrugi/sastrugi/lake"
)

// lifetime is how long a table's data lives before a user overwrites or deletes it.
type lifetime struct {
	days float64 // in the partitions that this happens to; infinite if there are none
	// lasting is the share of the queries' load that falls on the other partitions.
	lasting float64
}

// churn is the pace at which users replace a table's data.
type churn struct {
	bytes      float64 // removed between the first such commit and the last
	span, idle time.Duration
	last       time.Time
}

// churnOf looks at the snapshots that the table still has. It reports false unless there is a habit: three such
// commits, over days. hot is the size of the queried data.
func churnOf(t *lake.Table, hot int64, now time.Time) (c churn, habit bool) {
	history, _ := t.Since(0)
	var times []time.Time
	for _, s := range history {
		if n := summaryNumber(s, "removed-files-size"); n > 0 && s.Summary.Operation != table.OpReplace {
			if len(times) > 0 { // the first only starts the clock
				c.bytes += float64(n)
			}
			times = append(times, time.UnixMilli(s.TimestampMs))
		}
	}
	if len(times) < 3 {
		return c, false
	}
	c.last = times[len(times)-1]
	c.span, c.idle = c.last.Sub(times[0]), now.Sub(c.last)
	return c, c.span >= 36*time.Hour || c.bytes >= 1.5*float64(hot) // not a morning's repairs, unless it all went more than once
}

// lifetime finds the partitions that the churn falls on. Data that is replaced at this pace cannot be much older than
// its size divided by the pace, so they are the youngest, for as long as that holds. Older ones have outlived it.
// Those whose snapshots have expired are at least as old as the habit, and share the lot of the oldest with a known age.
func (c churn) lifetime(partitions []survey.Standing, hot int64) lifetime {
	byAge := slices.SortedFunc(slices.Values(partitions), func(a, b survey.Standing) int { return b.Written.Compare(a.Written) })
	var bytes, load, churned, churnedLoad float64
	var outlived bool
	for i, p := range byAge {
		bytes, load = bytes+p.Bytes, load+p.Load
		young := func(age time.Duration) bool { return i == 0 || age.Hours() <= 2*bytes/c.bytes*c.span.Hours() }
		if !p.Written.IsZero() {
			outlived = !young(c.last.Sub(p.Written))
		}
		if !outlived && (!p.Written.IsZero() || young(c.span)) {
			churned, churnedLoad = bytes, load
		}
	}
	return lifetime{min(churned, float64(hot)) / c.bytes * max(c.span, c.idle).Hours() / 24, fall(load, churnedLoad)}
}

func (s *study) lifetime() lifetime {
	c, habit := churnOf(s.Table, s.survey.HotBytes, s.now())
	if !habit {
		return lifetime{math.Inf(1), 1}
	}
	return c.lifetime(s.survey.Standings(s.Table), s.survey.HotBytes)
}
