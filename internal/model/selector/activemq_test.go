//go:build interop

package selector

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

var seed = flag.Uint64("seed", 1, "seed of the selectors and messages that are compared with ActiveMQ")

const refusedVerdict = "refused"

func TestVerdictsAreThoseOfActiveMQ(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(*seed, 0))}
	messages := []properties{sample}
	for range 60 {
		messages = append(messages, g.message())
	}
	agreed := slices.Concat(matching, notMatching, slices.Collect(maps.Keys(refused)))
	differing := slices.Concat(matchingOnlyHere, slices.Collect(maps.Keys(refusedOnlyHere)))
	generated := make([]string, 8000)
	for i := range generated {
		generated[i] = pick(g.Rand, "", "", ConvertPrefix) + g.condition(i%4)
	}
	theirs := askActiveMQ(t, slices.Concat(agreed, differing, generated), messages)

	t.Run("tables", func(t *testing.T) {
		for _, text := range agreed {
			if ours := verdicts(text, messages); ours[0] != theirs[text][0] {
				t.Errorf("%q gives %c here and %c in ActiveMQ", text, ours[0], theirs[text][0])
			}
		}
		for _, text := range differing {
			if verdicts(text, messages)[0] == theirs[text][0] {
				t.Errorf("%q is listed as a difference, but ActiveMQ agrees", text)
			}
		}
	})
	t.Run("generated", func(t *testing.T) {
		for _, text := range generated {
			compareVerdicts(t, text, messages, theirs[text])
		}
		all := strings.Join(slices.Collect(maps.Values(theirs)), "")
		matched, unmatched, threw := strings.Count(all, "T"), strings.Count(all, "F"), strings.Count(all, "X")
		refusals := strings.Count(all, refusedVerdict)
		t.Logf("seed %d: %d distinct selectors, %d refused; %d matches, %d non-matches, %d where ActiveMQ threw",
			*seed, len(theirs), refusals, matched, unmatched, threw)
		if min(matched, unmatched) < len(all)/10 || threw > len(all)/4 || refusals > len(theirs)/3 {
			t.Error("the generated cases are too lopsided to show much")
		}
	})
}

func compareVerdicts(t *testing.T, text string, messages []properties, theirs string) {
	t.Helper()
	ours := verdicts(text, messages)
	if ours == refusedVerdict || theirs == refusedVerdict {
		if ours != theirs {
			t.Errorf("%q gives %.7s here and %.7s in ActiveMQ", text, ours, theirs)
		}
		return
	}
	for i, message := range messages {
		if theirs[i] != 'X' && theirs[i] != ours[i] {
			t.Errorf("%q gives %c here and %c in ActiveMQ on %v", text, ours[i], theirs[i], message)
			return
		}
	}
}

// verdicts answers in the format of testdata/Verdicts.java.
func verdicts(text string, messages []properties) string {
	s, err := Parse(text)
	if err != nil {
		return refusedVerdict
	}
	letters := bytes.Repeat([]byte("F"), len(messages))
	for i, message := range messages {
		if s.Matches(message) {
			letters[i] = 'T'
		}
	}
	return string(letters)
}

func askActiveMQ(t *testing.T, selectors []string, messages []properties) map[string]string {
	t.Helper()
	var input, stderr bytes.Buffer
	for _, message := range messages {
		encoded, err := primitive.AppendMap(nil, primitive.Map(message))
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&input, "M%x\n", encoded)
	}
	for _, text := range selectors {
		fmt.Fprintf(&input, "S%x\n", text)
	}
	var jars []string
	for _, name := range []string{"activemq-client", "geronimo-jms_1.1_spec", "hawtbuf", "slf4j-api", "slf4j-nop"} {
		jars = append(jars, "/usr/share/java/"+name+".jar")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	java := exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
		"-cp", strings.Join(jars, ":"), "testdata/Verdicts.java")
	java.Stdin, java.Stderr = &input, &stderr
	output, err := java.Output()
	lines := strings.Fields(string(output))
	if err != nil || len(lines) != len(selectors) {
		t.Fatalf("java (needs default-jdk-headless and libactivemq-java) answered %d of %d selectors: %v\n%s",
			len(lines), len(selectors), err, &stderr)
	}
	answers := map[string]string{}
	for i, text := range selectors {
		answers[text] = lines[i]
	}
	return answers
}

// generator makes selectors in the syntax that both sides know, some of them
// ill-typed, and messages whose few values often meet the selectors' literals.
// Fields n and m are numbers, s and t strings, and x and y anything.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return pick(g.Rand, choices...) }

func (g generator) message() properties {
	anything := func() primitive.Value {
		return pick(g.Rand, g.numberValue(), g.stringValue(), primitive.Bool(true), primitive.Bool(false),
			primitive.Char(pick[uint16](g.Rand, 'a', '1')))
	}
	message := properties{
		"n": g.numberValue(), "m": g.numberValue(), "s": g.stringValue(), "t": g.stringValue(),
		"x": anything(), "y": anything(),
	}
	delete(message, g.pick("n", "m", "s", "t", "x", "y"))
	return message
}

func (g generator) numberValue() primitive.Value {
	whole := pick[int64](g.Rand, 0, 1, 1, 2, 5, 5, -1, 127, 1<<24+1, math.MaxInt32, math.MinInt32, 1<<53+1, math.MinInt64)
	fraction := pick(g.Rand, 0, math.Copysign(0, -1), 0.1, 1, 2.5, 5, -1, 1<<24, 1<<53, math.NaN(), math.Inf(1))
	return pick(g.Rand, primitive.Byte(int8(whole)), primitive.Short(int16(whole)), primitive.Int(int32(whole)),
		primitive.Long(whole), primitive.Float(float32(fraction)), primitive.Double(fraction))
}

func (g generator) stringValue() primitive.Value { return primitive.String(g.text()) }

func (g generator) text() string {
	if g.IntN(2) == 0 {
		return randomText(g.Rand, 3, "a", "a", "b", "%", "_", "!", "'", "\n", "é", "ﬁ", "😀", ".", `\`)
	}
	return g.pick("1", "5", "+5", "05", "-1", " 5", "2.5", "0.1", "1e0", "5f", "5.", ".", "128", "2147483648", "-0",
		"0x1p0", "0x5", "1_0", "NaN", "nan", "Infinity", "inf", "true", "TRUE", "false")
}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func (g generator) condition(depth int) string {
	if depth > 0 {
		switch left := g.condition(depth - 1); g.IntN(6) {
		case 0:
			return g.pick("NOT ", "not", "") + "(" + left + ")" + g.pick("", "", " IS NULL", " = x", " <> TRUE")
		case 1:
			return g.pick("NOT ", "/* c */", "-- c\n") + left
		case 2:
			return left + g.pick(" IS NULL", " IS NOT NULL", " = FALSE", " <> y")
		default:
			return left + g.pick(" AND ", " OR ", " and\n", "\tOr ") + g.condition(depth-1)
		}
	}
	not := g.pick(" ", " NOT ")
	switch g.IntN(10) {
	case 0:
		return g.value() + g.pick("", " IS NULL", " IS NOT NULL")
	case 1:
		return g.number(1) + not + "BETWEEN " + g.number(1) + " AND " + g.number(0)
	case 2:
		return g.pick("s", "t", "x", "(s)") + not + "IN (" + quote(g.text()) + "," + quote(g.text()) + ", 'a')"
	case 3, 4:
		source := randomText(g.Rand, 4, "%", "%", "%", "_", "_", "a", "!", ".", "5", "😀", `\`)
		return g.pick("s", "t", "x", "s + t") + not + "LIKE " + quote(source) +
			g.pick("", "", " ESCAPE '!'", ` ESCAPE '\'`, " ESCAPE '%'", " ESCAPE '_'")
	case 5, 6:
		return g.number(2) + g.pick(" = ", "<>", " < ", "<=", " > ", ">=") + g.number(1)
	default:
		return g.value() + g.pick(" = ", " = ", "<>", " < ", ">=") + g.value()
	}
}

func (g generator) value() string {
	switch g.IntN(10) {
	case 0:
		return g.pick("TRUE", "false", "TRUE", "false", "NULL")
	case 1:
		return quote(g.text())
	case 2:
		return g.pick("s", "''") + " + " + g.pick("t", "x", "1", "2.5", "TRUE")
	case 3, 4:
		return g.number(1)
	default:
		return g.pick("n", "m", "s", "t", "x", "y")
	}
}

func (g generator) number(depth int) string {
	switch choice := g.IntN(8); {
	case depth > 0 && choice < 3:
		return g.number(depth-1) + g.pick(" + ", " - ", " * ", " / ", " % ") + g.number(depth-1)
	case depth > 0 && choice == 3:
		return g.pick("-", "+", "") + "(" + g.number(depth-1) + ")"
	case choice%2 == 0:
		return g.pick("n", "m", "n", "m", "n", "m", "x")
	default:
		return g.pick("0", "1", "2", "5", "-1", "5L", "0x7f", "010", "2.5", ".1", "5.", "1e0", "0.0", "-0.0", "16777216",
			"16777217", "2147483647", "2147483648", "-2147483648", "9007199254740993", "-9223372036854775808")
	}
}
