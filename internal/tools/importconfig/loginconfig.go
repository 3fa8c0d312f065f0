package importconfig

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// loginModule is one line of an entry in JAAS's login.config.
type loginModule struct {
	// at is named after the module's class, without its package.
	at             place
	class, control string
	options        map[string]string
}

// loginToken matches space, a comment, a string, a word, or any other character. As in Java, a string also ends with
// its line.
var loginToken = regexp.MustCompile(`^(?:\s+|//[^\r\n]*|(?s:/\*.*?(?:\*/|$))|"(?:[^"\\\r\n]|\\.)*"?|[\pL\pN_$.*-]+|(?s:.))`)

// loginParser reads a login.config, which has entries of the form: name { class control option="value" …; … };
type loginParser struct {
	file, rest string
	// token is the next token, or "" at the end of the file.
	token string
	line  int
	err   error
}

func readLoginConfig(file string) (map[string][]loginModule, error) {
	data, err := readNamedFile(file)
	if err == nil {
		data, err = io.ReadAll(withoutBOM(data))
	}
	if err != nil {
		return nil, err
	}
	p, entries := &loginParser{file: file, rest: string(data), line: 1}, map[string][]loginModule{}
	for p.next(); p.token != "" && p.err == nil; {
		name := p.word("an entry's name")
		if _, twice := entries[name]; twice {
			p.fail("an entry with a new name")
		}
		entries[name] = nil
		for p.expect("{"); p.token != "}" && p.err == nil; {
			entries[name] = append(entries[name], p.module())
		}
		p.expect("}")
		p.expect(";")
	}
	return entries, p.err
}

func (p *loginParser) module() loginModule {
	m := loginModule{at: place{file: p.file, line: p.line}, options: map[string]string{}}
	m.class = p.word("a login module's class")
	m.at.name = m.class[strings.LastIndexByte(m.class, '.')+1:]
	if m.control = strings.ToLower(p.token); !slices.Contains([]string{"required", "requisite", "sufficient", "optional"}, m.control) {
		p.fail("required, requisite, sufficient or optional")
	}
	for p.next(); p.token != ";" && p.err == nil; {
		name := p.word("an option or ;")
		p.expect("=")
		m.options[name] = p.word("the option's value")
	}
	p.expect(";")
	return m
}

func (p *loginParser) next() {
	for p.token = ""; p.token == "" && p.rest != ""; {
		token := loginToken.FindString(p.rest)
		p.rest, p.line = p.rest[len(token):], p.line+strings.Count(token, "\n")
		if strings.TrimSpace(token) != "" && !strings.HasPrefix(token, "//") && !strings.HasPrefix(token, "/*") {
			p.token = token
		}
	}
}

var escaped = regexp.MustCompile(`\\(.)`)

// word returns a word, or a string without its quotes.
func (p *loginParser) word(what string) string {
	token := p.token
	if token == "" || len(token) == 1 && strings.ContainsAny(token, `{};="/`) {
		p.fail(what)
	}
	p.next()
	if len(token) > 1 && token[0] == '"' {
		return escaped.ReplaceAllString(strings.TrimSuffix(token[1:], `"`), "$1")
	}
	return token
}

func (p *loginParser) expect(token string) {
	if p.token != token {
		p.fail(token)
	}
	p.next()
}

// fail does not quote the file, which may hold passwords.
func (p *loginParser) fail(wanted string) {
	if p.err == nil {
		p.err = fmt.Errorf("%s:%d: expected %s", p.file, p.line, wanted)
	}
}
