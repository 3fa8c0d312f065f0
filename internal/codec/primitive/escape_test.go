package primitive

import (
	"errors"
	"testing"
)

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

func TestOnlyTheOutermostValuesMayBeInAnotherCharset(t *testing.T) {
	const count, raw = "\x00\x00\x00\x01", "\x00\x04caf\xe9"
	for _, value := range []string{"\x09" + raw, "\x0d\x00\x00" + raw} {
		encoded := []byte(count + "\x00\x01k" + value)
		m, err := DecodeMap(encoded)
		if found, _ := Lookup(encoded, "k"); err != nil || Escape(m["k"].Text()) != `caf\xe9` || found.Text() != m["k"].Text() || !HasRawText(encoded) {
			t.Errorf("%q gave %v and %v, %v", encoded, m, found, err)
		}
	}
	for _, encoded := range []string{count + raw + "\x00", count + "\x00\x01k\x0c" + count + "\x09" + raw} {
		if err := Check([]byte(encoded)); !errors.Is(err, ErrInvalidText) {
			t.Errorf("%q gave %v", encoded, err)
		}
	}
	if HasRawText(must(AppendMap(nil, Map{"k": String("é\x00😀\xed\xb3\xa9")}))) {
		t.Error("Java's own UTF-8 counts as raw")
	}
}
