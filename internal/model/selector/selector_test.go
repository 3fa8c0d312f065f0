package selector

import (
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func mustParse(t testing.TB, text string) *Selector {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatalf("Parse(%.80q): %v", text, err)
	}
	return s
}

func checkVerdict(t *testing.T, text string, message Fields, want bool) {
	t.Helper()
	if got := mustParse(t, text).Matches(message); got != want {
		t.Errorf("%.80q gives %v, want %v", text, got, want)
	}
}

func checkRefused(t *testing.T, text, want string) {
	t.Helper()
	if s, err := Parse(text); s != nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("Parse(%.80q) gives the error %v, want one with %q", text, err, want)
	}
}

func TestSelectorMatchesOnlyWhenTrue(t *testing.T) {
	for _, text := range slices.Concat(matching, matchingOnlyHere) {
		checkVerdict(t, text, sample, true)
	}
	for _, text := range notMatching {
		checkVerdict(t, text, sample, false)
	}
}

func TestErrorNamesPositionAndCause(t *testing.T) {
	for _, table := range []map[string]string{refused, refusedOnlyHere} {
		for text, want := range table {
			checkRefused(t, text, "invalid selector at character "+want)
		}
	}
	checkRefused(t, "XPATH '//a'", "character 1: XPATH is not supported")
	checkRefused(t, "a = '\xff'", "character 6: the text is not valid UTF-8")
	checkRefused(t, ConvertPrefix+"n = = 1", "character 5:")
}

func TestBlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \t\r\n", ConvertPrefix, ConvertPrefix + " "} {
		if s := mustParse(t, text); s != nil || !s.Matches(sample) || s.String() != "" {
			t.Errorf("Parse(%q) = %#v, want nil, which matches all", text, s)
		}
	}
}

func TestStringKeepsTheTextAndItsPrefix(t *testing.T) {
	const text = ConvertPrefix + " five  = 5"
	if got := mustParse(t, text).String(); got != text {
		t.Errorf("String() = %q, want %q", got, text)
	}
}

func TestLongGeneratedSelectorsNeedLittleStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(256 << 10))
	const n = 20_000
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprintf("'id-%d'", i)
	}
	last, other := properties{"id": primitive.String(fmt.Sprint("id-", n-1))}, properties{"id": primitive.String("id")}
	for _, text := range []string{
		"id IN (" + strings.Join(ids, ", ") + ")",
		"(id = " + strings.Join(ids, ") OR (id = ") + ")",
		"NOT (id <> " + strings.Join(ids, " AND id <> ") + ")",
	} {
		checkVerdict(t, text, last, true)
		checkVerdict(t, text, other, false)
	}
	checkVerdict(t, fmt.Sprint(strings.Repeat("1 * 1 + ", n), "0 = ", n), sample, true)
}

func TestLimitsAdmitTheirValueAndRefuseMore(t *testing.T) {
	for _, limit := range []struct {
		value    int
		selector func(n int) string
	}{
		{maxTextBytes, func(n int) string { return "yes" + strings.Repeat(" ", n-3) }},
		{maxNesting, func(n int) string { return strings.Repeat("(", n) + "yes" + strings.Repeat(" OR no)", n) }},
		{maxNesting, func(n int) string { return strings.Repeat("NOT ", n) + "yes" }},
		{maxNesting, func(n int) string { return strings.Repeat("- ", n) + "int = 5" }},
		{maxChained, func(n int) string { return "yes = yes" + strings.Repeat(" = yes", n) }},
		{maxChained, func(n int) string { return "int" + strings.Repeat(" NOT LIKE ''", n+1) }},
		{maxWildChars, func(n int) string { return "colour NOT LIKE '%_" + strings.Repeat("é", n-1) + "%'" }},
	} {
		checkVerdict(t, limit.selector(limit.value), sample, true)
		checkRefused(t, limit.selector(limit.value+1), fmt.Sprint("limit of ", limit.value))
	}
	checkRefused(t, strings.Repeat("(", maxTextBytes), "nesting is deeper")

	half := properties{"s": primitive.String(strings.Repeat("a", maxJoinedBytes/2))}
	checkVerdict(t, "s + s IS NULL", half, false)
	checkVerdict(t, "s + s + 'a' IS NULL", half, true)
}

type countingFields struct{ reads int }

func (c *countingFields) Field(string) primitive.Value {
	c.reads++
	return primitive.Int(1)
}

func TestNestedBetweenReadsItsValueOnce(t *testing.T) {
	text := "n"
	for range 20 {
		text = "-(" + text + " BETWEEN 0 AND 2)"
	}
	var message countingFields
	checkVerdict(t, text+" IS NULL", &message, true)
	if message.reads != 1 {
		t.Errorf("read the field %d times, want 1", message.reads)
	}
}

var everyday = []string{
	"colour = 'red' AND int > 4",
	"colour IN ('blue', 'red') AND missing IS NULL",
	"int * 2 + double BETWEEN 1 AND 20 OR NOT yes",
	"path LIKE '10%a%b_c%'",
	ConvertPrefix + "five > 4 AND price < 9.5 AND on = TRUE",
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	for _, text := range everyday {
		s := mustParse(t, text)
		if allocs := testing.AllocsPerRun(100, func() { s.Matches(sample) }); allocs != 0 {
			t.Errorf("%q allocates %v times", text, allocs)
		}
	}
}

func TestSelectorCanBeShared(t *testing.T) {
	var group sync.WaitGroup
	for _, text := range everyday {
		s := mustParse(t, text)
		for range 4 {
			group.Go(func() {
				if !s.Matches(sample) || s.Matches(properties{}) {
					t.Errorf("%q gives a wrong verdict", text)
				}
			})
		}
	}
	group.Wait()
}

func BenchmarkMatches(b *testing.B) {
	for _, text := range everyday {
		s := mustParse(b, text)
		b.Run(text, func(b *testing.B) {
			for b.Loop() {
				s.Matches(sample)
			}
		})
	}
}
