package rehearse

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAnswersDifferOnlyBeyondTheOrderOfASum(t *testing.T) {
	answerOf := func(text string) *Answer {
		var rows [][]any
		decoder := json.NewDecoder(strings.NewReader("[" + text + "]"))
		decoder.UseNumber()
		if err := decoder.Decode(&rows); err != nil {
			t.Fatal(err)
		}
		answer := &Answer{}
		for _, row := range rows {
			answer.add(row)
		}
		return answer
	}
	var many string
	for i := range 10_000 {
		many += fmt.Sprintf("[%d, 1.0E12],", i)
	}
	for _, c := range []struct {
		a, b  string
		equal bool
	}{
		{`[1, 12345.650000000001]`, `[1, 12345.649999999998]`, true},
		{`[1, 2.8E-14], [2, [{"k": 0.30000000000000004}]]`, `[2, [{"k": 0.3}]], [1, -1.4E-14]`, true},
		{`[1, 12345.65]`, `[1, 12345.75]`, false},
		{`[1, 1.5], [2, 2.5]`, `[1, 2.5], [2, 1.5]`, false},
		{`[1.5, 2.5]`, `[2.5, 1.5]`, false},
		{`[1, 0.0]`, `[1, null]`, false},
		{`[1, 0.0]`, `[1, 0]`, false},
		{`[9007199254740993]`, `[9007199254740992]`, false},
		{`["1.50"]`, `["1.51"]`, false},
		{`[1], [1]`, `[1]`, false},
		{many + `[-1, 3.0]`, many + `[-1, 3.001]`, false},
	} {
		if got := answerOf(c.a).Equal(answerOf(c.b)); got != c.equal {
			t.Errorf("%.60s and %.60s: equal is %v", c.a, c.b, got)
		}
	}
}
