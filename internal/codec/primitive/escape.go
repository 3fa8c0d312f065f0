package primitive

import (
	"fmt"
	"unicode/utf8"
)

// KeepBytes turns s into text that a Java string can hold. Each byte that is not UTF-8 becomes one of U+DC80 to
// U+DCFF, as it does in a STOMP header. Half of a surrogate pair stays as it is.
func KeepBytes(s string) string {
	return replaceInvalid(s, appendSurrogate)
}

// KeepEveryByte is KeepBytes for bytes that never were a Java string. It also keeps, one by
// one, the three bytes that would stand for half of a surrogate pair. So all of s can be restored.
func KeepEveryByte(s string) string {
	if utf8.ValidString(s) {
		return s
	}
	var out []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == utf8.RuneError && size == 1 {
			out = appendSurrogate(out, keptByte+rune(s[0]))
		} else {
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return string(out)
}

// Escape turns s into UTF-8 for a person to read. A byte that is not UTF-8, whether bare or kept by KeepBytes, is
// written like \xe9, and any other half of a surrogate pair like \ud800.
func Escape(s string) string {
	return replaceInvalid(s, func(out []byte, half rune) []byte {
		if half >= keptByte+0x80 && half <= keptByte+0xFF {
			return fmt.Appendf(out, `\x%02x`, half-keptByte)
		}
		return fmt.Appendf(out, `\u%04x`, half)
	})
}

// keptByte plus a byte is the half of a surrogate pair that stands for the byte.
const keptByte = 0xDC00

// replaceInvalid calls replace for each half of a surrogate pair in s, and for each other byte that is not UTF-8.
func replaceInvalid(s string, replace func(out []byte, half rune) []byte) string {
	if utf8.ValidString(s) {
		return s
	}
	var out []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch half := surrogateAt(s); {
		case half != 0:
			out, size = replace(out, half), 3
		case r == utf8.RuneError && size == 1:
			out = replace(out, keptByte+rune(s[0]))
		default:
			out = append(out, s[:size]...)
		}
		s = s[size:]
	}
	return string(out)
}
