package primitive

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// ErrInvalidText marks bytes that are neither standard nor modified UTF-8.
var ErrInvalidText = errors.New("text is not valid UTF-8")

// DecodeUTF returns a copy of the text in b, which may be modified UTF-8,
// standard UTF-8 or a mixture.
//
// A Java string can hold half of a surrogate pair, which UTF-8 cannot express.
// Such a half keeps its three bytes in the result (as in WTF-8), and AppendUTF
// writes them back unchanged.
func DecodeUTF(b []byte) (string, error) {
	if utf8.Valid(b) {
		return string(b), nil
	}
	var text strings.Builder
	text.Grow(len(b))
	for i := 0; i < len(b); {
		r, size := nextRune(b[i:])
		switch {
		case size == 0:
			return "", invalidText(b[i], i)
		case utf16.IsSurrogate(r):
			text.Write(b[i : i+size])
		default:
			text.WriteRune(r)
		}
		i += size
	}
	return text.String(), nil
}

// AppendUTF appends s as modified UTF-8, without a length. If s holds bytes that
// DecodeUTF could not have produced, it returns dst and ErrInvalidText.
func AppendUTF(dst []byte, s string) ([]byte, error) {
	out, copied := dst, 0
	for i := asciiPrefix(s); i < len(s); i += asciiPrefix(s[i:]) {
		r, size := utf8.DecodeRuneInString(s[i:])
		switch {
		case r == 0:
			out = append(append(out, s[copied:i]...), 0xC0, 0x80)
			copied = i + size
		case size == 4:
			high, low := utf16.EncodeRune(r)
			out = appendSurrogate(appendSurrogate(append(out, s[copied:i]...), high), low)
			copied = i + size
		case size == 1:
			if surrogateAt(s[i:]) == 0 {
				return dst, invalidText(s[i], i)
			}
			size = 3
		}
		i += size
	}
	return append(out, s[copied:]...), nil
}

// IsASCII reports whether every character of s is in U+0001 to U+007F, so that s
// is its own modified UTF-8.
func IsASCII(s string) bool { return asciiPrefix(s) == len(s) }

// asciiPrefix counts the leading bytes of s that are in 0x01 to 0x7F.
func asciiPrefix(s string) int {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	i := 0
	for ; i+8 <= len(s); i += 8 {
		b := s[i : i+8]
		word := uint64(b[0]) | uint64(b[1])<<8 | uint64(b[2])<<16 | uint64(b[3])<<24 |
			uint64(b[4])<<32 | uint64(b[5])<<40 | uint64(b[6])<<48 | uint64(b[7])<<56
		if (word|(word-ones))&highBits != 0 { // only a zero byte borrows
			break
		}
	}
	for i < len(s) && s[i] != 0 && s[i] < utf8.RuneSelf {
		i++
	}
	return i
}

// checkUTF returns the error that DecodeUTF would.
func checkUTF(b []byte) error {
	if utf8.Valid(b) {
		return nil
	}
	for i := 0; i < len(b); {
		_, size := nextRune(b[i:])
		if size == 0 {
			return invalidText(b[i], i)
		}
		i += size
	}
	return nil
}

// equalUTF reports whether b decodes to s, without allocating.
func equalUTF(b []byte, s string) bool {
	if len(b) <= len(s) { // decoding changes text only by shortening it
		if same := string(b) == s; !same || utf8.Valid(b) {
			return same
		}
	}
	for len(b) > 0 && len(s) > 0 {
		got, gotSize := nextRune(b)
		want, wantSize := utf8.DecodeRuneInString(s)
		if half := surrogateAt(s); half != 0 {
			want, wantSize = half, 3
		} else if want == utf8.RuneError && wantSize == 1 {
			return false
		}
		if gotSize == 0 || got != want {
			return false
		}
		b, s = b[gotSize:], s[wantSize:]
	}
	return len(b) == 0 && len(s) == 0
}

// nextRune decodes the first character of b, which is not empty. It joins a
// surrogate pair, returns a lone half as it is, and gives size 0 for invalid bytes.
func nextRune(b []byte) (r rune, size int) {
	if r, size = utf8.DecodeRune(b); r != utf8.RuneError || size > 1 {
		return r, size
	}
	if len(b) >= 2 && b[0] == 0xC0 && b[1] == 0x80 {
		return 0, 2
	}
	half := surrogateAt(b)
	if half == 0 {
		return 0, 0
	}
	if r = utf16.DecodeRune(half, surrogateAt(b[3:])); r != utf8.RuneError {
		return r, 6
	}
	return half, 3
}

// surrogateAt returns the surrogate that b starts with, or 0.
func surrogateAt[T string | []byte](b T) rune {
	if len(b) < 3 || b[0] != 0xED || b[1]&0xE0 != 0xA0 || b[2]&0xC0 != 0x80 {
		return 0
	}
	return 0xD000 | rune(b[1]&0x3F)<<6 | rune(b[2]&0x3F)
}

func appendSurrogate(dst []byte, half rune) []byte {
	return append(dst, 0xED, 0x80|byte(half>>6)&0x3F, 0x80|byte(half)&0x3F)
}

func invalidText(b byte, offset int) error {
	return fmt.Errorf("%w: byte 0x%02X at offset %d", ErrInvalidText, b, offset)
}
