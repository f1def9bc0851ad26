//go:build bench

package bench

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"
)

// benchRuns is $SASTRUGI_BENCH_RUNS, or three.
func benchRuns(t *testing.T) int {
	runs, err := strconv.Atoi(cmp.Or(os.Getenv("SASTRUGI_BENCH_RUNS"), "3"))
	if err != nil || runs < 1 || runs%2 == 0 {
		t.Fatalf("SASTRUGI_BENCH_RUNS is %q, and must be an odd number above 0", os.Getenv("SASTRUGI_BENCH_RUNS"))
	}
	return runs
}

func medianSeconds(t *testing.T, run func() time.Duration) float64 {
	times := make([]time.Duration, benchRuns(t))
	for i := range times {
		times[i] = run()
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds()
}

// medianFigure returns the median of a figure over several runs.
//
// The median of three lies between the first two. So with $SASTRUGI_BENCH_QUICK set, it leaves out a third run that
// cannot change whether the goal is met, and returns the worse of the two.
func (g target) medianFigure(t *testing.T, run func() float64) float64 {
	runs, quick := benchRuns(t), os.Getenv("SASTRUGI_BENCH_QUICK") != ""
	var figures []float64
	for len(figures) < runs {
		figures = append(figures, run())
		slices.Sort(figures)
		if quick && runs == 3 && len(figures) == 2 && g.reaches(figures[0], g.goal) == g.reaches(figures[1], g.goal) {
			if g.upper {
				return figures[1]
			}
			return figures[0]
		}
	}
	return figures[runs/2]
}

func TestAQuickMedianIsNeverBetterThanTheWholeOne(t *testing.T) {
	t.Setenv("SASTRUGI_BENCH_RUNS", "3")
	t.Setenv("SASTRUGI_BENCH_QUICK", "1")
	for _, c := range []struct {
		target  target
		figures []float64
		want    float64
	}{
		{atLeast(2), []float64{4, 3}, 3},
		{atLeast(2), []float64{1.5, 1}, 1},
		{atLeast(2), []float64{1, 3, 2.5}, 2.5},
		{atMost(2), []float64{1, 1.5}, 1.5},
		{atMost(2), []float64{1, 3, 4}, 3},
	} {
		runs := 0
		got := c.target.medianFigure(t, func() float64 { runs++; return c.figures[runs-1] })
		if got != c.want || runs != len(c.figures) {
			t.Errorf("%+v of %v: %v after %d runs, want %v", c.target, c.figures, got, runs, c.want)
		}
	}
}
