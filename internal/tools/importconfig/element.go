package importconfig

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// element is an XML element without its namespace.
type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
	text       []byte
}

type attribute struct {
	name, value string
	// shorthand is true for Spring's p:name="value", which stands for a <property>.
	shorthand bool
}

const maxDepth = 100

// withoutBOM decodes data as its byte order mark says, if it has one.
func withoutBOM(data []byte) io.Reader {
	return transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop))
}

func parseXML(data []byte) (*element, error) {
	d := xml.NewDecoder(withoutBOM(data))
	d.CharsetReader = func(label string, in io.Reader) (io.Reader, error) {
		if strings.HasPrefix(strings.ToLower(label), "utf-16") {
			return in, nil // the input has already been decoded, according to its byte order mark
		}
		encoding, err := htmlindex.Get(label)
		if err != nil {
			return nil, errors.New("this encoding is not known: save the file as UTF-8")
		}
		return encoding.NewDecoder().Reader(in), nil
	}
	document := &element{}
	for open := []*element{document}; ; {
		line, _ := d.InputPos()
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return document, nil
		} else if syntax, ok := errors.AsType[*xml.SyntaxError](err); ok && strings.Contains(syntax.Msg, "&") {
			// The decoder's message quotes what follows the &, which may be the rest of a password.
			return nil, fmt.Errorf("line %d: an & starts no entity that is known: write it as &amp;", syntax.Line)
		} else if err != nil {
			return nil, err
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			if len(open) > maxDepth {
				return nil, fmt.Errorf("line %d: elements are nested over %d deep", line, maxDepth)
			}
			e, err := newElement(token, line)
			if err != nil {
				return nil, err
			}
			parent.children, open = append(parent.children, e), append(open, e)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			parent.text = append(parent.text, token...)
		}
	}
}

func newElement(start xml.StartElement, line int) (*element, error) {
	e, seen := &element{name: start.Name.Local, line: line}, map[xml.Name]bool{}
	for _, a := range start.Attr {
		if seen[a.Name] {
			return nil, fmt.Errorf("line %d: <%s> has %s twice", line, e.name, a.Name.Local)
		}
		seen[a.Name] = true
		if a.Name.Local != "xmlns" && a.Name.Local != "schemaLocation" && a.Name.Space != "xmlns" {
			e.attributes = append(e.attributes, attribute{a.Name.Local, a.Value, strings.HasSuffix(a.Name.Space, "/schema/p")})
		}
	}
	return e, nil
}

func (e *element) attribute(name string) (string, bool) {
	for _, a := range e.attributes {
		if a.name == name && !a.shorthand {
			return a.value, true
		}
	}
	return "", false
}
