package importconfig

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// element is an XML element without its namespace. Reading a part marks it as used. So the parts that were left out
// can be listed, even those that this package does not know.
type element struct {
	name       string
	line       int
	attributes []attribute
	children   []*element
	text       []byte
	used       bool
}

type attribute struct {
	name, value string
	used        bool
}

const maxDepth = 100

func parseXML(data []byte) (*element, error) {
	d := xml.NewDecoder(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(transform.Nop)))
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
		if !slices.Contains([]string{"xmlns", "schemaLocation", "id"}, a.Name.Local) && a.Name.Space != "xmlns" {
			e.attributes = append(e.attributes, attribute{name: a.Name.Local, value: a.Value})
		}
	}
	// In Spring, <property name="x"> means the same as <x>.
	if e.name == "property" {
		if name, ok := e.raw("name"); ok {
			value, _ := e.raw("value")
			e.name, e.text = name, []byte(value)
		}
	}
	return e, nil
}

// raw returns a setting, which may be an attribute or a child that holds only text.
func (e *element) raw(name string) (string, bool) {
	for i := range e.attributes {
		if a := &e.attributes[i]; a.name == name {
			a.used = true
			return a.value, true
		}
	}
	for _, child := range e.children {
		if child.name == name && len(child.children) == 0 && len(bytes.TrimSpace(child.text)) > 0 {
			child.used = true
			return string(child.text), true
		}
	}
	return "", false
}

// find returns the children that have a name. It also looks inside the given wrapper elements, which Spring lets a
// file nest or leave out.
func (e *element) find(name string, wrappers ...string) []*element {
	return e.findAny([]string{name}, wrappers...)
}

func (e *element) findAny(names []string, wrappers ...string) (found []*element) {
	for _, child := range e.children {
		wrapper := child.name == "list" || slices.Contains(wrappers, child.name)
		wanted := slices.Contains(names, child.name)
		child.used = child.used || wrapper || wanted
		switch {
		// In <systemUsage><systemUsage>, the outer one is the wrapper.
		case wanted && (!wrapper || !slices.ContainsFunc(child.children, func(c *element) bool { return c.name == child.name })):
			found = append(found, child)
		case wrapper:
			found = append(found, child.findAny(names, wrappers...)...)
		}
	}
	return found
}

// walk calls visit with e and, if visit returns true, walks the children of e.
func (e *element) walk(visit func(*element) bool) {
	if visit(e) {
		for _, child := range e.children {
			child.walk(visit)
		}
	}
}

// dismiss marks e and everything inside it as used.
func (e *element) dismiss() {
	e.walk(func(e *element) bool {
		e.used = true
		for i := range e.attributes {
			e.attributes[i].used = true
		}
		return true
	})
}
