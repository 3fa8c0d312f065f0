package primitive

import "testing"

func TestBytesThatAreNotUTF8AreKeptAndEscaped(t *testing.T) {
	for _, c := range []struct{ text, kept, escaped string }{
		{"é😀\uFFFD", "é😀\uFFFD", "é😀\uFFFD"},
		{"caf\xe9.\x80\xff", "caf\xed\xb3\xa9.\xed\xb2\x80\xed\xb3\xbf", `caf\xe9.\x80\xff`},
		{"\xed\xa0\x80é\xed", "\xed\xa0\x80é\xed\xb3\xad", `\ud800é\xed`},
	} {
		if got := KeepBytes(c.text); got != c.kept || KeepBytes(got) != got {
			t.Errorf("KeepBytes(%q) = %q, want %q", c.text, got, c.kept)
		}
		if bare, kept := Escape(c.text), Escape(c.kept); bare != c.escaped || kept != c.escaped {
			t.Errorf("%q is escaped as %q and %q, want %q", c.text, bare, kept, c.escaped)
		}
	}
}
