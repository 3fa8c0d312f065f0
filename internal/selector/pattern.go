package selector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// pattern is a LIKE pattern cut into runs at each %. The first and last runs are
// tied to the ends of the text. For each run between, the earliest match is as good
// as any, so matching never backtracks and is linear in the text.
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
			p.middle = append(p.middle, run{literal: text})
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
}

// after returns the text that follows the earliest match of the run.
func (r run) after(text string) (rest string, ok bool) {
	if r.wild != nil {
		return r.wild.after(text)
	}
	_, rest, ok = strings.Cut(text, r.literal)
	return rest, ok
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
	return slices.BinarySearchFunc(w.chars, c, func(p charPositions, c rune) int { return cmp.Compare(p.char, c) })
}

func (w *wildRun) after(text string) (rest string, ok bool) {
	var state positions
	for text != "" {
		c, size := utf8.DecodeRuneInString(text)
		text = text[size:]
		var at positions
		if i, found := w.find(c); found {
			at = w.chars[i].at
		}
		carry := uint64(1)
		for i, word := range state {
			state[i], carry = (word<<1|carry)&(at[i]|w.wild[i]), word>>63
		}
		if state.has(w.length - 1) {
			return text, true
		}
	}
	return "", false
}
