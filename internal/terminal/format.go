// Package terminal is what the commands share to talk to a person: safe text, figures, questions and progress bars.
package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

func WriteJSON[T any](out io.Writer, v T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// Printable escapes the characters that a terminal would interpret or that would break a table, and the bytes that
// are not UTF-8. Most of what the commands show comes from clients.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range primitive.Escape(text) {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			quoted := strconv.QuoteRuneToASCII(r)
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func Size[N int | int64](bytes N) string { return humanize.IBytes(uint64(bytes)) }

// Age formats a number of seconds, and returns "" for zero.
func Age(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d == 0:
		return ""
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd%dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
	default:
		return d.Round(time.Second).String()
	}
}

func Time(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// TextIf returns word if the condition holds, and otherwise "".
func TextIf(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

// PreviewRunes is the most of a body or a selector that a table shows.
const PreviewRunes = 60

func Shorten(text string) string {
	if runes := []rune(text); len(runes) > PreviewRunes {
		return string(runes[:PreviewRunes-1]) + "…"
	}
	return text
}

func MessageCount[N int | int64](n N) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
