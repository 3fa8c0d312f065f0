package stomp

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"strings"
)

// element is a Java object or one of its fields, as ActiveMQ writes it with XStream. It has text or children.
type element struct {
	// name is the broker's own, and needs no escapes. It is empty for a null field, which is left out.
	name string
	// class is set if the field's type does not tell the object's class.
	class string
	text  string
	// bare is set for a number or a boolean, which JSON does not quote.
	bare     bool
	children []element
}

func object(name string, children ...element) element { return element{name: name, children: children} }

// textField treats an empty string as null.
func textField(name, text string) element {
	if text == "" {
		return element{}
	}
	return element{name: name, text: wellFormed(text)}
}

func bareField[T bool | int | int32 | int64 | uint8](name string, value T) element {
	return element{name: name, text: fmt.Sprint(value), bare: true}
}

func (e element) of(class string) element {
	e.class = class
	return e
}

func (e element) xml() []byte {
	var out bytes.Buffer
	e.writeXML(&out, 0)
	return out.Bytes()
}

func (e element) writeXML(out *bytes.Buffer, depth int) {
	if out.WriteString("<" + e.name); e.class != "" {
		out.WriteString(` class="` + e.class + `"`)
	}
	if e.text == "" && len(e.children) == 0 {
		out.WriteString("/>")
		return
	}
	out.WriteByte('>')
	_ = xml.EscapeText(out, []byte(e.text)) // a buffer never fails
	newLine := "\n" + strings.Repeat("  ", depth)
	for _, child := range e.children {
		if child.name != "" {
			out.WriteString(newLine + "  ")
			child.writeXML(out, depth+1)
		}
	}
	if len(e.children) > 0 {
		out.WriteString(newLine)
	}
	out.WriteString("</" + e.name + ">")
}

func (e element) json() []byte { return object("", e).appendJSON(nil) }

// appendJSON appends the element's value.
func (e element) appendJSON(out []byte) []byte {
	if e.bare {
		return append(out, e.text...)
	}
	if len(e.children) == 0 {
		quoted, _ := json.Marshal(e.text) // every string can be
		return append(out, quoted...)
	}
	separator := byte('{')
	for _, child := range append([]element{textField("@class", e.class)}, e.children...) {
		if child.name != "" {
			out, separator = child.appendJSON(fmt.Appendf(append(out, separator), "%q:", child.name)), ','
		}
	}
	return append(out, '}')
}
