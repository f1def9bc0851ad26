package layout

import "slices"

// PlaceColumns returns the order in which a row group holds the chunks of a table's top-level columns, as indexes into
// ids, their field ids. Those in order come first, and the rest follow as in the schema.
//
// The schema's first and last columns stay where they are. Readers take a row group's start from the one and its end from
// the other, and parquet-java would drop a row group whose middle then seemed to lie beyond the file.
func PlaceColumns(ids, order []int) []int {
	ranks := make(map[int]int, len(order))
	for i, id := range slices.Backward(order) {
		ranks[id] = i - len(order)
	}
	places := make([]int, len(ids))
	for i := range places {
		places[i] = i
	}
	if len(places) > 2 {
		slices.SortStableFunc(places[1:len(places)-1], func(a, b int) int { return ranks[ids[a]] - ranks[ids[b]] })
	}
	return places
}
