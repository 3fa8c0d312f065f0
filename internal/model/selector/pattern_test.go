package selector

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomText joins up to most of the pieces.
func randomText(r *rand.Rand, most int, pieces ...string) string {
	var text strings.Builder
	for range r.IntN(most + 1) {
		text.WriteString(pick(r, pieces...))
	}
	return text.String()
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	toRegexp := strings.NewReplacer("%", ".*", "_", ".")
	matches := 0
	for range 3000 {
		source := randomText(r, 8, "a", "a", "é", "😀", "_", "%", "%")
		compiled, err := compilePattern(source, noEscape)
		if err != nil {
			t.Fatal(err)
		}
		reference := regexp.MustCompile("^" + toRegexp.Replace(source) + "$")
		for range 10 {
			text := randomText(r, 8, "a", "a", "é", "😀")
			want := reference.MatchString(text)
			if got := compiled.matches(text); got != want {
				t.Fatalf("%q LIKE %q gives %v", text, source, got)
			}
			if want {
				matches++
			}
		}
	}
	if matches < 1000 {
		t.Errorf("only %d cases match, too few to show much", matches)
	}
}

func TestLikeFindsWildRunsOfEveryLength(t *testing.T) {
	for length := 3; length <= maxWildChars; length++ {
		text := "s LIKE '%a" + strings.Repeat("_", length-2) + "b%'"
		for gap := length - 3; gap < length; gap++ {
			message := properties{"s": primitive.String("xa" + strings.Repeat("é", gap) + "bx")}
			checkVerdict(t, text, message, gap == length-2)
		}
	}
}

// hardPatterns never match a text of only the letter a, but almost do at every position.
var hardPatterns = []string{
	strings.Repeat("%a", 1000) + "%b%",
	strings.Repeat("%_", 1000) + "%b%",
	"%" + strings.Repeat("a", 100_000) + "b%",
	"%" + strings.Repeat("a_", maxWildChars/2-1) + "b%",
	"%b" + strings.Repeat("_a", 100_000),
}

// With backtracking this would outlast the test binary's timeout.
func TestLikeFinishesOnHardPatterns(t *testing.T) {
	message := properties{"s": primitive.String(strings.Repeat("a", 1<<20))}
	for _, source := range hardPatterns {
		checkVerdict(t, "s LIKE '"+source+"'", message, false)
	}
}

// The rate in bytes should not fall as the text grows.
func BenchmarkLikeOnHardPatterns(b *testing.B) {
	for i, source := range hardPatterns {
		s := mustParse(b, "s LIKE '"+source+"'")
		for _, size := range []int{1 << 18, 1 << 22} {
			message := properties{"s": primitive.String(strings.Repeat("a", size))}
			b.Run(fmt.Sprintf("pattern=%d/bytes=%d", i, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				for b.Loop() {
					s.Matches(message)
				}
			})
		}
	}
}
