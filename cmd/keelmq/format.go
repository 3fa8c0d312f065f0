package main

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

func writeJSON[T any](out io.Writer, v T) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printable escapes the characters that a terminal would interpret or that would break a table, and the bytes that
// are not UTF-8. Most of what the commands show comes from clients.
func printable(text string) string {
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

func size[N int | int64](bytes N) string { return humanize.IBytes(uint64(bytes)) }

// age formats a number of seconds, and returns "" for zero.
func age(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d == 0:
		return ""
	case d >= 48*time.Hour:
		return fmt.Sprintf("%dd%dh", d/(24*time.Hour), d%(24*time.Hour)/time.Hour)
	default:
		return d.Round(time.Second).String()
	}
}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// textIf returns word if the condition holds, and otherwise "".
func textIf(condition bool, word string) string {
	if condition {
		return word
	}
	return ""
}

// previewRunes is the most of a body or a selector that a table shows.
const previewRunes = 60

func shorten(text string) string {
	if runes := []rune(text); len(runes) > previewRunes {
		return string(runes[:previewRunes-1]) + "…"
	}
	return text
}

func messageCount[N int | int64](n N) string {
	if n == 1 {
		return "1 message"
	}
	return fmt.Sprintf("%d messages", n)
}
