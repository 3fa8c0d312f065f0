package stomp

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// A map body travels in the forms that ActiveMQ gets from XStream:
//
//	<map><entry><string>k</string><int>1</int></entry></map>
//	{"map":{"entry":[{"string":"k","int":1},{"string":["k2","text"]}]}}
const (
	mapXML  = "jms-map-xml"
	mapJSON = "jms-map-json"
)

// transformations has the form of the map in a SEND, for each value of its transformation header.
var transformations = map[string]string{mapXML: mapXML, "jms-xml": mapXML, mapJSON: mapJSON, "jms-json": mapJSON}

// maxTransformedBytes bounds a map that is transformed, which takes many times its size in memory.
const maxTransformedBytes = 1 << 20

var errMapTooLarge = fmt.Errorf("a map over %d bytes is not transformed", maxTransformedBytes)

var typeNames = map[primitive.Kind]string{
	primitive.KindNull: "null", primitive.KindBool: "boolean", primitive.KindByte: "byte", primitive.KindChar: "char",
	primitive.KindShort: "short", primitive.KindInt: "int", primitive.KindLong: "long", primitive.KindFloat: "float",
	primitive.KindDouble: "double", primitive.KindString: "string", primitive.KindBytes: "byte-array",
}

// scalar is a key or a value: the name of its type, and its text.
type scalar struct {
	XMLName xml.Name
	Text    string `xml:",chardata"`
}

type entry struct {
	Parts []scalar `xml:",any"`
}

type xmlMap struct {
	XMLName xml.Name `xml:"map"`
	Entries []entry  `xml:"entry"`
}

func newScalar(typeName, text string) scalar { return scalar{xml.Name{Local: typeName}, text} }

func renderMap(form string, body openwire.Body) ([]byte, error) {
	if len(body.Content) > maxTransformedBytes {
		return nil, errMapTooLarge
	}
	m, err := body.Map(0)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, key := range slices.Sorted(maps.Keys(m)) {
		v := m[key]
		value := newScalar(typeNames[v.Kind()], wellFormed(v.Describe()))
		switch v.Kind() {
		case primitive.KindMap, primitive.KindList:
			return nil, fmt.Errorf("entry %.100q is a nested %s, which is not transformed", key, v.Kind())
		case primitive.KindBytes:
			value.Text = base64.StdEncoding.EncodeToString(v.Bytes())
		case primitive.KindNull:
			value.Text = ""
		default:
		}
		entries = append(entries, entry{[]scalar{newScalar("string", wellFormed(key)), value}})
	}
	if form == mapXML {
		return xml.Marshal(xmlMap{Entries: entries})
	}
	out := []byte(`{"map":{"entry":[`)
	for i, e := range entries {
		if i > 0 {
			out = append(out, ',')
		}
		key, value := e.Parts[0].json(), e.Parts[1].json()
		if name := e.Parts[1].XMLName.Local; name == "string" {
			out = fmt.Appendf(out, `{"string":[%s,%s]}`, key, value)
		} else {
			out = fmt.Appendf(out, `{"string":%s,%q:%s}`, key, name, value)
		}
	}
	return append(out, "]}}"...), nil
}

func (s scalar) json() []byte {
	if name := s.XMLName.Local; name != "string" && name != "char" && name != "byte-array" && json.Valid([]byte(s.Text)) {
		return []byte(s.Text)
	}
	quoted, _ := json.Marshal(s.Text) // every string can be
	return quoted
}

func parseTransformed(form string, text []byte) (openwire.Body, error) {
	var parsed xmlMap
	var err error
	switch {
	case form == "":
		err = errors.New("only jms-map-xml and jms-map-json are transformed")
	case len(text) > maxTransformedBytes:
		err = errMapTooLarge
	case form == mapXML:
		if err = xml.Unmarshal(text, &parsed); errors.Is(err, io.EOF) {
			err = errors.New("the body holds no XML element")
		}
	default:
		parsed.Entries, err = parseJSONEntries(text)
	}
	if err != nil {
		return openwire.Body{}, err
	}
	m := primitive.Map{}
	for _, e := range parsed.Entries {
		if len(e.Parts) != 2 || e.Parts[0].XMLName.Local != "string" {
			return openwire.Body{}, errors.New("each entry must hold a string and then a value")
		}
		if m[e.Parts[0].Text], err = e.Parts[1].value(); err != nil {
			return openwire.Body{}, fmt.Errorf("entry %.100q: %.200v", e.Parts[0].Text, err.Error())
		}
	}
	if len(m) == 0 {
		return openwire.MapBody(m)
	}
	content, err := primitive.AppendMapForJava(nil, m)
	return openwire.Body{Type: openwire.BodyMap, Content: content}, err
}

// oneOrMany reads a JSON array, which XStream writes without brackets if it has one element.
type oneOrMany[T any] []T

func (l *oneOrMany[T]) UnmarshalJSON(b []byte) error {
	if !bytes.HasPrefix(b, []byte("[")) {
		b = slices.Concat([]byte("["), b, []byte("]"))
	}
	return json.Unmarshal(b, (*[]T)(l))
}

func parseJSONEntries(text []byte) ([]entry, error) {
	var document struct {
		Map oneOrMany[struct {
			Entry oneOrMany[map[string]oneOrMany[json.RawMessage]]
		}]
	}
	if err := json.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document.Map) != 1 || document.Map[0].Entry == nil {
		return nil, errors.New(`the body must have the form {"map":{"entry":[...]}}`)
	}
	var entries []entry
	for _, object := range document.Map[0].Entry {
		var e entry
		add := func(typeName string) {
			for _, raw := range object[typeName] {
				var text string
				if json.Unmarshal(raw, &text) != nil {
					text = string(raw) // a number or a boolean
				}
				e.Parts = append(e.Parts, newScalar(typeName, text))
			}
		}
		add("string")
		for typeName := range object {
			if typeName != "string" {
				add(typeName)
			}
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func (s scalar) value() (primitive.Value, error) {
	switch s.XMLName.Local {
	case "null":
		return primitive.Value{}, nil
	case "string":
		return primitive.String(s.Text), nil
	case "boolean":
		b, err := strconv.ParseBool(s.Text)
		return primitive.Bool(b), err
	case "byte":
		n, err := strconv.ParseInt(s.Text, 10, 8)
		return primitive.Byte(int8(n)), err
	case "short":
		n, err := strconv.ParseInt(s.Text, 10, 16)
		return primitive.Short(int16(n)), err
	case "int":
		n, err := strconv.ParseInt(s.Text, 10, 32)
		return primitive.Int(int32(n)), err
	case "long":
		n, err := strconv.ParseInt(s.Text, 10, 64)
		return primitive.Long(n), err
	case "float":
		f, err := strconv.ParseFloat(s.Text, 32)
		return primitive.Float(float32(f)), err
	case "double":
		f, err := strconv.ParseFloat(s.Text, 64)
		return primitive.Double(f), err
	case "byte-array":
		b, err := base64.StdEncoding.DecodeString(s.Text)
		return primitive.Bytes(b), err
	case "char":
		if units := utf16.Encode([]rune(s.Text)); len(units) == 1 {
			return primitive.Char(units[0]), nil
		}
	}
	return primitive.Value{}, fmt.Errorf("a map cannot hold the %.40s %.40q", s.XMLName.Local, s.Text)
}
