package stomp

import (
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	wire "github.com/keelmq/keelmq/internal/codec/stomp"
)

// A header may hold bytes that are not UTF-8, and the broker's text is what a Java string can hold.
// So each such byte is kept as half of a surrogate pair, U+DC80 to U+DCFF, as Python keeps file names.
// No character has those numbers, so the bytes can be restored without guessing a charset.
//
// The three bytes of such a half are 0xED, then 0xB2 or 0xB3, and a continuation byte.

// keepBytes makes the headers of a frame from a client fit for the broker.
func keepBytes(f *wire.Frame) {
	for i, h := range f.Headers {
		f.Headers[i] = wire.Header{Name: primitive.KeepEveryByte(h.Name), Value: primitive.KeepEveryByte(h.Value)}
	}
}

// appendHead is wire.AppendHead with the bytes restored. It changes the frame.
func appendHead(dst []byte, f *wire.Frame, v wire.Version) []byte {
	for i, h := range f.Headers {
		f.Headers[i] = wire.Header{Name: restoreBytes(h.Name), Value: restoreBytes(h.Value)}
	}
	return wire.AppendHead(dst, f, v)
}

// restoreBytes reverses primitive.KeepEveryByte. Any other half of a pair becomes U+FFFD.
func restoreBytes(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out []byte
	start := 0
	for i := 0; i+2 < len(s); i++ {
		if s[i] == 0xED && s[i+1]&0xFE == 0xB2 && s[i+2]&0xC0 == 0x80 {
			out = append(append(out, wellFormed(s[start:i])...), s[i+1]<<6|s[i+2]&0x3F)
			start = i + 3
		}
	}
	return string(out) + wellFormed(s[start:])
}

// wellFormed replaces the half surrogate pairs that a Java string may hold.
func wellFormed(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
