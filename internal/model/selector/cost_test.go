package selector

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func repeatTerm(term string, n int) string { return strings.Repeat(term+" OR ", n-1) + term }

func TestTermsThatReadWholeValuesAreLimited(t *testing.T) {
	for _, term := range []string{"a LIKE '%x_y%'", "a NOT LIKE 'x%y%'", "a = b", "a + '' <> b", "a < b", "a BETWEEN 1 AND b"} {
		mustParse(t, repeatTerm(term, 1000))
		checkRefused(t, repeatTerm(term, 1001), "limit of 1000")
	}
	for _, term := range []string{"a > 1.5", "-1.5 = a"} {
		mustParse(t, repeatTerm(term, 1001))
		checkRefused(t, ConvertPrefix+repeatTerm(term, 1001), "limit of 1000")
	}
	for _, term := range []string{"a LIKE 'x_%y'", "a = 'x'", "a = -1", "a BETWEEN 1 AND 2", "a IN ('x')", "a = TRUE"} {
		mustParse(t, ConvertPrefix+repeatTerm(term, 1001))
	}
}

func TestPaddedIntegersConvert(t *testing.T) {
	for _, length := range []int{0, 1, 19, 20, 21, 511, 512, 513, 769, 2000} {
		pad := strings.Repeat("0", length)
		for text, want := range map[string]string{
			pad + "0": "= 0", "+" + pad + "7": "= 7", "-" + pad + "9223372036854775808": "= -9223372036854775808",
		} {
			checkVerdict(t, ConvertPrefix+"s "+want, properties{"s": primitive.String(text)}, true)
		}
		for _, text := range []string{"0" + pad + "-7", "-" + pad + "+7", "1" + pad + "00000000000000000000", pad + "x"} {
			checkVerdict(t, ConvertPrefix+"s < 9000000000 OR s >= 9000000000", properties{"s": primitive.String(text)}, false)
		}
	}
}

func TestLongStringsOrderByTheirFirstDifference(t *testing.T) {
	for length := stride - 8; length < 2*stride+8; length++ {
		shared := strings.Repeat("x", length)
		// In UTF-16 the first is the lesser, and in UTF-8 the greater.
		message := properties{"a": primitive.String(shared + "😀z"), "b": primitive.String(shared + "\uFFFDa")}
		checkVerdict(t, "a < b AND b > a AND a <= a AND NOT (a < a)", message, true)
	}
}

func TestLongLiteralsAreFoundWhereStringsFindsThem(t *testing.T) {
	r, found := rand.New(rand.NewPCG(2, 2)), 0
	pieces := []string{strings.Repeat("a", 100), strings.Repeat("a", 100), strings.Repeat("ab", 50), "b"}
	for range 1000 {
		literal, text := pieces[0]+pick(r, pieces...)+pieces[0]+pick(r, pieces[:3]...)+randomText(r, 2, pieces...), randomText(r, 20, pieces...)
		compiled, err := compilePattern("%"+literal+"%", noEscape)
		if err != nil {
			t.Fatal(err)
		}
		_, want, wantOK := strings.Cut(text, literal)
		if rest, ok := compiled.middle[0].after(text); rest != want || ok != wantOK {
			t.Fatalf("%q in %q leaves %q, %v", literal, text, rest, ok)
		}
		if wantOK {
			found++
		}
	}
	if found < 100 {
		t.Errorf("only %d cases match, too few to show much", found)
	}
}

// BenchmarkCostliestSelectors evaluates the longest accepted run of each term on a property of 1 MiB.
func BenchmarkCostliestSelectors(b *testing.B) {
	for _, c := range []struct {
		name, term, char string
		terms            int
	}{
		{"wild", "a LIKE '%x_y%'", "x", 1000},
		{"literal", "a LIKE '%" + strings.Repeat("x", 300) + "y%'", "x", 1000},
		{"order", "a < a", "x", 1000},
		{"float", "a > 1.5", "0", 1000},
		{"integer", "a=1", "0", 70_000},
		{"in", "a IN ('1','2','3','4','5','6','7','8','9')", "x", 11_000},
	} {
		s := mustParse(b, ConvertPrefix+repeatTerm(c.term, c.terms))
		message := properties{"a": primitive.String(strings.Repeat(c.char, 1<<20))}
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				s.Matches(message)
			}
		})
	}
}
