package schema

import (
	"strings"
	"testing"
)

func TestEachNameHasOneClassAndEachChangeAnExplanation(t *testing.T) {
	seen := map[setting]bool{}
	add := func(s setting) {
		if seen[s] {
			t.Errorf("%v is listed twice", s)
		}
		seen[s] = true
	}
	for _, s := range table {
		if (s.class == Carried) != (s.why == "") {
			t.Errorf("%s: every class but carried needs an explanation", s.elements)
		}
		for element := range strings.FieldsSeq(s.elements) {
			add(setting{element, ""})
			for _, r := range s.rows {
				if r.why == "" && r.class >= Harmless && r.class != s.class {
					t.Errorf("%s: %s need an explanation", element, r.names)
				}
				for name := range strings.FieldsSeq(r.names) {
					name, _, _ = strings.Cut(name, "=")
					add(setting{element, name})
				}
			}
		}
	}
}
