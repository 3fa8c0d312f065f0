package jolokia

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestGlobAgreesWithARegularExpression(t *testing.T) {
	toRegexp := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringOfN(rapid.RuneFrom([]rune("aé/**?")), 0, 6, -1).Draw(t, "pattern")
		text := rapid.StringOfN(rapid.RuneFrom([]rune("aé/")), 0, 6, -1).Draw(t, "text")
		want := regexp.MustCompile("^" + toRegexp.Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(text)
		if glob(pattern, text) != want {
			t.Errorf("want %v", want)
		}
	})
}
