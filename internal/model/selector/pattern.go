package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is a LIKE pattern, split into runs at each %. The first and the last run must match at the ends of the
// text. For every other run the earliest match is always good enough, so matching never backtracks and takes time
// linear in the text.
type pattern struct {
	head, tail string
	middle     []run
	open       bool // there is a %; otherwise head is the whole pattern
}

const (
	// anyChar stands for _ in a run. It occurs in no valid UTF-8.
	anyChar byte = 0xFF

	noEscape rune = -1
)

func compilePattern(source string, escape rune) (pattern, error) {
	runs := cutRuns(source, escape)
	if len(runs) == 1 {
		return pattern{head: runs[0]}, nil
	}
	p := pattern{head: runs[0], tail: runs[len(runs)-1], open: true}
	for _, text := range runs[1 : len(runs)-1] {
		switch {
		case text == "":
		case strings.IndexByte(text, anyChar) < 0:
			p.middle = append(p.middle, newLiteralRun(text))
		case utf8.RuneCountInString(text) > maxWildChars:
			return pattern{}, fmt.Errorf("a part of the pattern that has _ and lies between two %% exceeds the limit of %d characters", maxWildChars)
		default:
			p.middle = append(p.middle, run{wild: newWildRun(text)})
		}
	}
	return p, nil
}

// cutRuns resolves escapes. As in ActiveMQ, the escape character is an ordinary one
// unless it comes before _, % or itself.
func cutRuns(source string, escape rune) []string {
	var runs []string
	var current []byte
	for chars := []rune(source); len(chars) > 0; chars = chars[1:] {
		switch c := chars[0]; {
		case c == escape && len(chars) > 1 && (chars[1] == '_' || chars[1] == '%' || chars[1] == escape):
			chars = chars[1:]
			current = utf8.AppendRune(current, chars[0])
		case c == '%':
			runs, current = append(runs, string(current)), current[:0]
		case c == '_':
			current = append(current, anyChar)
		default:
			current = utf8.AppendRune(current, c)
		}
	}
	return append(runs, string(current))
}

func (p *pattern) matches(text string) bool {
	text, ok := cutHead(text, p.head)
	if !ok || !p.open {
		return ok && text == ""
	}
	text, ok = cutTail(text, p.tail)
	for i := 0; ok && i < len(p.middle); i++ {
		text, ok = p.middle[i].after(text)
	}
	return ok
}

func cutHead(text, head string) (rest string, ok bool) {
	for i := range len(head) {
		size := 1
		if text == "" || head[i] != anyChar && head[i] != text[0] {
			return "", false
		} else if head[i] == anyChar {
			_, size = utf8.DecodeRuneInString(text)
		}
		text = text[size:]
	}
	return text, true
}

func cutTail(text, tail string) (rest string, ok bool) {
	for i := len(tail) - 1; i >= 0; i-- {
		size := 1
		if text == "" || tail[i] != anyChar && tail[i] != text[len(text)-1] {
			return "", false
		} else if tail[i] == anyChar {
			_, size = utf8.DecodeLastRuneInString(text)
		}
		text = text[:len(text)-size]
	}
	return text, true
}

// run is what lies between two %.
type run struct {
	literal string
	wild    *wildRun // in place of literal, if the run has an _
	// borders has, for each prefix of a long literal, the length of the longest shorter one that also ends it.
	borders []int32
}

// maxPlainBytes is the longest literal that is searched for with strings.Cut, whose worst case is the literal's
// length times the text's.
const maxPlainBytes = 64

func newLiteralRun(text string) run {
	r := run{literal: text}
	if len(text) > maxPlainBytes {
		r.borders = make([]int32, len(text))
		for i := 1; i < len(text); i++ {
			r.borders[i] = r.extend(r.borders[i-1], text[i])
		}
	}
	return r
}

// extend is the step of Knuth, Morris and Pratt: how much of the literal is matched after one more byte.
func (r *run) extend(matched int32, c byte) int32 {
	for r.literal[matched] != c {
		if matched == 0 {
			return 0
		}
		matched = r.borders[matched-1]
	}
	return matched + 1
}

// after returns the text that follows the earliest match of the run.
func (r *run) after(text string) (rest string, ok bool) {
	if r.wild != nil {
		return r.wild.after(text)
	}
	if r.borders == nil {
		_, rest, ok = strings.Cut(text, r.literal)
		return rest, ok
	}
	var matched int32
	for i := range len(text) {
		if matched = r.extend(matched, text[i]); int(matched) == len(r.literal) {
			return text[i+1:], true
		}
	}
	return "", false
}

// wildRun finds a run by the shift-and method, which follows every partial match
// at once: bit i of the state says that the last i+1 characters read match the
// first i+1 of the run.
type wildRun struct {
	length int
	wild   positions       // where the run has _
	chars  []charPositions // sorted by char
}

type positions [maxWildChars / 64]uint64

func (p *positions) add(i int)      { p[i/64] |= 1 << (i % 64) }
func (p *positions) has(i int) bool { return p[i/64]&(1<<(i%64)) != 0 }

type charPositions struct {
	char rune
	at   positions
}

func newWildRun(text string) *wildRun {
	w := &wildRun{}
	for offset, c := range text {
		if text[offset] == anyChar {
			w.wild.add(w.length)
		} else {
			i, found := w.find(c)
			if !found {
				w.chars = slices.Insert(w.chars, i, charPositions{char: c})
			}
			w.chars[i].at.add(w.length)
		}
		w.length++
	}
	return w
}

func (w *wildRun) find(c rune) (index int, found bool) {
	// slices.BinarySearchFunc would make a call for each step, and this runs for each character of a text.
	for end := len(w.chars); index < end; {
		switch middle := (index + end) >> 1; {
		case w.chars[middle].char == c:
			return middle, true
		case w.chars[middle].char < c:
			index = middle + 1
		default:
			end = middle
		}
	}
	return index, false
}

func (w *wildRun) after(text string) (rest string, ok bool) {
	var state, none positions
	words := state[:(w.length+63)/64]
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		at := &none
		if i, found := w.find(c); found {
			at = &w.chars[i].at
		}
		carry := uint64(1)
		for i, word := range words {
			words[i], carry = (word<<1|carry)&(at[i]|w.wild[i]), word>>63
		}
		if state.has(w.length - 1) {
			return text, true
		}
	}
	return "", false
}
