package rehearse

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"github.com/cespare/xxhash/v2"
)

const (
	// tolerance is the share by which two floating-point numbers may differ, since their last digits depend on the order of a sum.
	// Rounding them would not do: a sum of cents often lies just where it rounds either way.
	tolerance = 1e-6
	// piles is how many sums those numbers are spread over, so that the tolerance of many does not hide a change in one.
	piles = 1024
)

// Answer stands for a query's rows, in any order and in constant room.
type Answer struct {
	rows, checksum uint64 // the checksum leaves out the floating-point numbers
	piles          [piles]pile
}

// pile sums up the numbers that their rows and places send to it, on a scale that turns shares into differences.
type pile struct{ count, sum float64 }

// Equal reports whether the rows are the same, but for the last digits of floating-point numbers.
func (a *Answer) Equal(b *Answer) bool {
	for i, p := range a.piles {
		if math.Abs(p.sum-b.piles[i].sum) > tolerance*p.count {
			return false
		}
	}
	return a.rows == b.rows && a.checksum == b.checksum
}

func (a *Answer) add(row []any) {
	floats := map[string]float64{}
	hash := xxhash.Sum64String(fmt.Sprintf("%#v", takeFloats(row, "", floats)))
	a.rows, a.checksum = a.rows+1, a.checksum+hash
	for place, x := range floats {
		p := &a.piles[(hash^xxhash.Sum64String(place))%piles]
		p.count, p.sum = p.count+1, p.sum+math.Asinh(x)
	}
}

// takeFloats moves the floating-point numbers in a value to floats, by their places, and leaves a zero for each.
// Trino sends decimals, NaN and the infinities as text.
func takeFloats(value any, place string, floats map[string]float64) any {
	switch v := value.(type) {
	case json.Number:
		if x, err := v.Float64(); err == nil && strings.ContainsAny(v.String(), ".eE") {
			floats[place] = x
			return 0
		}
	case []any:
		for i := range v {
			v[i] = takeFloats(v[i], fmt.Sprint(place, "/", i), floats)
		}
	case map[string]any:
		for key := range v {
			v[key] = takeFloats(v[key], place+"/"+key, floats)
		}
	}
	return value
}
