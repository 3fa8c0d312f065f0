package selector

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/testheap"
)

// FuzzParse also makes up the property "text", for conversions and comparisons to read.
func FuzzParse(f *testing.F) {
	for _, text := range slices.Concat(matching, notMatching, matchingOnlyHere, slices.Sorted(maps.Keys(refused)), slices.Sorted(maps.Keys(refusedOnlyHere))) {
		f.Add(text, "")
	}
	for _, value := range []string{" -1.5e3f ", "+Infinity", "true", "\xed\xa0\xbd", strings.Repeat("0", 3*stride) + "5"} {
		f.Add(ConvertPrefix+"text = byte OR text = short OR text < int OR text > long OR text = float OR text = 1.5 OR text = yes", value)
		f.Add("text + float + char > text + 1e9 OR text LIKE '_%5_%'", value)
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		var s *Selector
		var err error
		testheap.Within(t, 64<<10+500*len(text), func() { s, err = Parse(text) })
		if err != nil {
			if s != nil || !strings.HasPrefix(err.Error(), "invalid selector") || len(err.Error()) > 1000 || !utf8.ValidString(err.Error()) {
				t.Fatalf("Parse gives %v and the error %q", s, err)
			}
			return
		}
		message := maps.Clone(sample)
		message["text"] = primitive.String(value)
		isTrue := s.Matches(message)
		if s == nil || len(text) > maxNesting/2 || strings.Contains(text, "--") { // brackets would change these
			return
		}
		body := strings.TrimPrefix(text, ConvertPrefix)
		prefix := strings.TrimSuffix(text, body)
		isFalse := mustParse(t, prefix+"NOT ("+body+")").Matches(message)
		isUnknown := mustParse(t, prefix+"(NOT ("+body+")) IS NULL").Matches(message)
		if isTrue && isFalse || isUnknown == (isTrue || isFalse) {
			t.Fatalf("want one truth value, got true: %v, false: %v, unknown: %v", isTrue, isFalse, isUnknown)
		}
	})
}

// FuzzLike holds LIKE to the regular expression that means the same.
func FuzzLike(f *testing.F) {
	long := strings.Repeat("ab", maxPlainBytes)
	f.Add("a%b_c%", "axbéc")
	f.Add("%!%_!!%'", "1%😀!'")
	f.Add("%"+long+"c%", "ab"+long+"c")
	f.Add("_%"+long+"_c%_", "ab"+long+"écd")
	f.Fuzz(func(t *testing.T, source, text string) {
		if len(source) > maxWildChars || !utf8.ValidString(source) || !utf8.ValidString(text) {
			return
		}
		reference := regexp.MustCompile(`(?s)^` + likeToRegexp.Replace(regexp.QuoteMeta(source)) + `$`)
		selector := "text LIKE '" + strings.ReplaceAll(source, "'", "''") + "' ESCAPE '!'"
		checkVerdict(t, selector, properties{"text": primitive.String(text)}, reference.MatchString(text))
	})
}

var likeToRegexp = strings.NewReplacer("!!", "!", "!%", "%", "!_", "_", "%", ".*", "_", ".")
