package selector

import (
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// lexer reads tokens one at a time. After its first error it yields only tokenEnd,
// which ends every loop of the parser.
type lexer struct {
	text     string
	offset   int // of the first byte after tok
	lastLine int // offset of the last line
	tok      token
	err      error
}

type token struct {
	kind   tokenKind
	text   string // a keyword is in upper case, and quotes are removed
	offset int
}

type tokenKind uint8

const (
	tokenEnd    tokenKind = iota
	tokenSymbol           // an operator, punctuation or a keyword
	tokenName
	tokenQuotedName
	tokenString
	tokenInteger
	tokenFloat
)

var (
	keywords = []string{
		"AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE", "XPATH", "XQUERY",
	}
	// operators lists each one ahead of those that it starts with.
	operators = []string{"<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","}
	// mistakes pairs text from other languages and from word processors with what a selector uses in its place.
	mistakes = [][2]string{
		{"==", "="}, {"!=", "<>"}, {"&&", "AND"}, {"||", "OR"}, {"!", "NOT"},
		{"‘", "a straight quote (')"}, {"’", "a straight quote (')"},
	}
)

const (
	decimalDigits = "0123456789"
	hexDigits     = "0123456789abcdefABCDEF"
	whitespace    = " \t\n\r\f"
)

func newLexer(text string) lexer {
	l := lexer{text: text, lastLine: strings.LastIndexAny(text, "\r\n") + 1}
	for offset, r := range text {
		if r == utf8.RuneError && !strings.HasPrefix(text[offset:], string(utf8.RuneError)) {
			l.fail(offset, "the text is not valid UTF-8")
			break
		}
	}
	l.next()
	return l
}

func (l *lexer) fail(offset int, format string, args ...any) {
	if l.err == nil {
		l.err = errorAt(l.text, offset, fmt.Sprintf(format, args...))
	}
	l.offset = len(l.text)
	l.tok = token{kind: tokenEnd, offset: l.offset}
}

func (l *lexer) rest() string { return l.text[l.offset:] }

// next moves to the next token and returns the one it leaves.
func (l *lexer) next() token {
	left := l.tok
	l.skipBlanks()
	rest := l.rest()
	first, _ := utf8.DecodeRuneInString(rest)
	switch {
	case rest == "":
		l.emit(tokenEnd, "", 0)
	case first == '\'':
		l.quoted(tokenString, "'")
	case first == '"':
		l.quoted(tokenQuotedName, `"`)
	case startsWithAny(strings.TrimPrefix(rest, "."), decimalDigits):
		l.number()
	case isNameStart(first):
		l.word()
	default:
		l.operator(first)
	}
	return left
}

func (l *lexer) emit(kind tokenKind, text string, size int) {
	l.tok = token{kind: kind, text: text, offset: l.offset}
	l.offset += size
}

func (l *lexer) skipBlanks() {
	for {
		l.offset += span(l.rest(), whitespace)
		switch rest := l.rest(); {
		case strings.HasPrefix(rest, "/*"):
			end := strings.Index(rest[2:], "*/")
			if end < 0 {
				l.fail(l.offset, "the comment has no closing */")
				return
			}
			l.offset += end + len("/**/")
		case strings.HasPrefix(rest, "--") && l.offset < l.lastLine:
			l.offset += strings.IndexAny(rest, "\r\n")
		case strings.HasPrefix(rest, "--") && (rest == "--" || startsWithAny(rest[2:], whitespace)):
			// Without the space, the last line is arithmetic as in ActiveMQ: n--1 is n + 1.
			l.offset = len(l.text)
		default:
			return
		}
	}
}

// quoted reads text in quotes, where a doubled quote stands for one.
func (l *lexer) quoted(kind tokenKind, quote string) {
	rest := l.rest()
	size := 0
	for strings.HasPrefix(rest[size:], quote) {
		end := strings.Index(rest[size+1:], quote)
		if end < 0 {
			l.fail(l.offset, "the quote has no closing %s", quote)
			return
		}
		size += end + 2
	}
	l.emit(kind, strings.ReplaceAll(rest[1:size-1], quote+quote, quote), size)
}

func (l *lexer) number() {
	rest := l.rest()
	kind, size, suffixes := tokenInteger, span(rest, decimalDigits), "lLfFdD"
	if rest[:size] == "0" && startsWithAny(rest[1:], "xX") && startsWithAny(rest[2:], hexDigits) {
		size = 2 + span(rest[2:], hexDigits)
		if hasSuffixLetter(rest[size:], "lL") {
			size++
		}
		l.emit(kind, rest[:size], size)
		return
	}
	if startsWithAny(rest[size:], ".") {
		kind = tokenFloat
		size += 1 + span(rest[size+1:], decimalDigits)
	}
	if exponent := exponentSize(rest[size:]); exponent > 0 {
		kind = tokenFloat
		size += exponent
	}
	if kind == tokenFloat {
		suffixes = "fFdD"
	}
	if hasSuffixLetter(rest[size:], suffixes) {
		if !startsWithAny(rest[size:], "lL") {
			kind = tokenFloat
		}
		size++
	}
	l.emit(kind, rest[:size], size)
}

func exponentSize(s string) int {
	if !startsWithAny(s, "eE") {
		return 0
	}
	size := 1
	if startsWithAny(s[1:], "+-") {
		size++
	}
	if digits := span(s[size:], decimalDigits); digits > 0 {
		return size + digits
	}
	return 0
}

// hasSuffixLetter reports whether s starts with one of letters, other than as the start of LIKE.
func hasSuffixLetter(s, letters string) bool {
	return startsWithAny(s, letters) && !strings.EqualFold(s[:min(len(s), len("LIKE"))], "LIKE")
}

func (l *lexer) word() {
	rest := l.rest()
	word := rest[:len(rest)-len(strings.TrimLeftFunc(rest, isNamePart))]
	// Comparing the lengths rules out non-ASCII letters that EqualFold would match with ASCII ones.
	i := slices.IndexFunc(keywords, func(k string) bool { return len(k) == len(word) && strings.EqualFold(k, word) })
	if i >= 0 {
		l.emit(tokenSymbol, keywords[i], len(word))
	} else {
		l.emit(tokenName, word, len(word))
	}
}

func (l *lexer) operator(first rune) {
	for _, mistake := range mistakes {
		if strings.HasPrefix(l.rest(), mistake[0]) {
			l.fail(l.offset, "write %s in place of %s", mistake[1], mistake[0])
			return
		}
	}
	for _, op := range operators {
		if strings.HasPrefix(l.rest(), op) {
			l.emit(tokenSymbol, op, len(op))
			return
		}
	}
	l.fail(l.offset, "unexpected character %q (%U)", first, first)
}

func isNameStart(r rune) bool { return r == '_' || r == '$' || unicode.IsLetter(r) }

func isNamePart(r rune) bool { return isNameStart(r) || unicode.IsDigit(r) || unicode.IsMark(r) }

func startsWithAny(s, ascii string) bool { return s != "" && strings.IndexByte(ascii, s[0]) >= 0 }

// span returns how many bytes at the start of s are in ascii.
func span(s, ascii string) int { return len(s) - len(strings.TrimLeft(s, ascii)) }

// String describes the token for an error.
func (t token) String() string {
	switch t.kind {
	case tokenEnd:
		return "the end"
	case tokenString:
		return fmt.Sprintf("the string %.40q", t.text)
	default:
		return fmt.Sprintf("%.40q", t.text)
	}
}
