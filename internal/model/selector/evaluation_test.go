package selector

import (
	"slices"
	"strings"
	"testing"
)

func TestEvaluationInStepsGivesTheSameVerdict(t *testing.T) {
	nested := []string{"(n = n) = (n = n)", "NOT (n BETWEEN n AND n) OR (n = n AND n > n)", "(n <> n) = ((n = n) = (n < n))"}
	for _, text := range slices.Concat(matching, matchingOnlyHere, notMatching, nested) {
		s := mustParse(t, text)
		e := s.Begin(sample)
		for steps := 1; ; steps++ {
			matches, done := e.Step(1)
			if done && matches != s.Matches(sample) || steps > s.scans+1 {
				t.Fatalf("%.80q gives %v after %d steps", text, matches, steps)
			}
			if done {
				break
			}
		}
	}
}

func TestEvaluationDoesOnlyTheScansThatItIsAllowed(t *testing.T) {
	e := mustParse(t, strings.Repeat("a LIKE '%x%' OR ", 99)+"a LIKE '%y%'").Begin(properties{})
	steps := 1
	for _, done := e.Step(10); !done; _, done = e.Step(10) {
		steps++
	}
	if steps != 10 {
		t.Errorf("100 scans took %d steps of 10", steps)
	}
}
