package predicate_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/sastrugi/sastrugi/internal/predicate"
	"github.com/sastrugi/sastrugi/internal/testing/laketest"
	"github.com/sastrugi/sastrugi/internal/trinosql"
)

func TestASurveyAgreesWithEachFile(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	tb := laketest.New(t).Table("db.t", "a long, b int, c int", laketest.PartitionBy("bucket[3](a)", "truncate[4](b)"))
	var rows []laketest.Row
	for range 30 {
		row := laketest.Row{"a": r.IntN(12), "b": r.IntN(12), "c": r.IntN(12)}
		delete(row, string(rune('a'+r.IntN(9))))
		rows = append(rows, row)
	}
	files, table := tb.WriteFiles(rows...), tb.Load()
	var condition func(depth int) string
	condition = func(depth int) string {
		if depth > 0 && r.IntN(3) > 0 {
			return "(" + condition(depth-1) + []string{" AND ", " OR "}[r.IntN(2)] + condition(depth-1) + ")"
		}
		test := []string{"= %d", "< %d", ">= %d", "<> %d", "IN (%d, 5)", "IS NULL -- %d\n"}[r.IntN(6)]
		return fmt.Sprintf("%c "+test, 'a'+r.IntN(3), r.IntN(12))
	}
	survey, pruned := predicate.NewSurvey(files, table.Specs()), 0
	for range 500 {
		e, err := trinosql.ParseFilter(condition(3), time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		filter, open := predicate.Bind(e, table.Metadata.CurrentSchema()), slices.Repeat([]bool{true}, len(files))
		open[0] = false
		survey.Narrow(filter, open)
		for i, f := range files {
			if want := i > 0 && filter.MayMatchFile(table.Specs()[0], f); open[i] != want {
				t.Fatalf("%s: file %d is open: %t", e, i, open[i])
			} else if i > 0 && !want {
				pruned++
			}
		}
	}
	if pruned < 500 {
		t.Errorf("only %d files were ruled out", pruned)
	}
	// A column that has been widened is read anew.
	wide := iceberg.NestedField{ID: 3, Type: iceberg.PrimitiveTypes.Int64}
	if got, want := survey.Stats(wide)[1], predicate.FileStats(wide, files[1]); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHideWithholdsTheKeysOfExpressions(t *testing.T) {
	for column, want := range map[string]string{
		`lower(element_at(tags, 'it''s, ''"x'))`:   "lower(element_at(tags, ?))",
		`json_extract_scalar("a, 'b", '$.secret')`: `json_extract_scalar("a, 'b", ?)`,
		"a, 'plain' column":                        "a, 'plain' column",
	} {
		if got := predicate.Compare(column, predicate.IsNull).Hide().Column; got != want {
			t.Errorf("%s became %s", column, got)
		}
	}
}
