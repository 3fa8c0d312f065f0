package convert

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// ToJMS returns the message with its content laid out as in OpenWire. That is m itself unless m was sent with AMQP.
// The result may share memory with m.
func ToJMS(m *model.Message) *model.Message {
	if m.Encoding != model.AMQPEncoding {
		return m
	}
	sections, _ := amqp.SplitMessage(m.Content) // checked on arrival
	out := &model.Message{Header: m.Header}
	out.Encoding, out.Annotations = model.JMSEncoding, nil
	switch first := sections.FirstBody(); {
	case m.Body == model.TextBody && (sections.BodyKind == amqp.DataSection || !first.IsNull()):
		out.Content = textContent(sections.Body)
	case m.Body == model.MapBody:
		out.Content = mapContent(first)
	case m.Body == model.StreamBody:
		out.Content = streamContent(sections.Body)
	case sections.BodyKind == amqp.DataSection, first.Kind() == amqp.KindBinary:
		out.Content = joined(sections.Body)
	case !first.IsNull():
		out.Content = sections.Body
	}
	return out
}

// slowBytes is the size from which a conversion needs a share of the memory budget.
const slowBytes = 64 << 10

// IsSlow reports whether ToJMS may take long or need much memory. IsSlow itself is quick.
func IsSlow(m *model.Message) bool {
	if m.Body == model.MapBody || m.Body == model.StreamBody {
		return m.Encoding == model.AMQPEncoding && len(m.Content) >= slowBytes/maxNumberBytes
	}
	return m.Encoding == model.AMQPEncoding && len(m.Content) >= slowBytes
}

// JMSBytes returns about how much memory ToJMS needs for the content.
func JMSBytes(m *model.Message) int {
	if m.Encoding != model.AMQPEncoding {
		return 0
	}
	sections, _ := amqp.SplitMessage(m.Content) // checked on arrival
	switch _, more := amqp.NextBody(sections.Body); {
	case m.Body == model.TextBody:
		return textBytes(sections.Body)
	case m.Body == model.MapBody, m.Body == model.StreamBody:
		size, _ := elementsBytes(sections.Body)
		return size
	case sections.BodyKind == amqp.DataSection && len(more) > 0:
		return len(sections.Body)
	}
	return 0
}

// bodyKind picks the JMS type for a body. bodyType is the sender's wish, or -1. The converted body must fit in limitBytes.
func bodyKind(m *amqp.Message, contentType string, bodyType int64, limitBytes int) model.BodyKind {
	wished, hasWish := model.NoBody, bodyType >= 0 && bodyType < int64(len(bodyTypes))
	if hasWish {
		wished = bodyTypes[bodyType]
	}
	first := m.FirstBody()
	isData := m.BodyKind == amqp.DataSection
	switch kind := first.Kind(); {
	case (isData || kind == amqp.KindBinary) && contentType == javaObjectType:
		return model.ObjectBody
	case isData && wished != model.TextBody && (wished == model.BytesBody || !isTextual(contentType)):
	case isData, kind == amqp.KindString:
		if isText(m.Body, limitBytes) {
			return model.TextBody
		}
	case m.BodyKind == amqp.SequenceSection, kind == amqp.KindList, kind == amqp.KindMap:
		if size, simple := elementsBytes(m.Body); simple && size <= limitBytes && kind == amqp.KindMap {
			return model.MapBody
		} else if simple && size <= limitBytes {
			return model.StreamBody
		}
	case kind == amqp.KindNull && (hasWish || m.BodyKind == amqp.NoDescriptor):
		return wished
	case kind == amqp.KindNull:
		return model.TextBody
	}
	return model.BytesBody
}

// isTextual reports whether a content type is for text that may be UTF-8.
func isTextual(contentType string) bool {
	if contentType == "" {
		return false
	}
	name, parameters, _ := strings.Cut(strings.ToLower(contentType), ";")
	if _, charset, named := strings.Cut(parameters, "charset="); named {
		charset, _, _ = strings.Cut(charset, ";")
		if charset = strings.Trim(charset, `" `); charset != "utf-8" && charset != "utf8" && charset != "us-ascii" {
			return false
		}
	}
	switch family, subtype, _ := strings.Cut(strings.TrimSpace(name), "/"); family {
	case "text":
		return true
	case "application":
		format := subtype[strings.LastIndexByte(subtype, '+')+1:]
		return format == "json" || format == "xml" || format == "xml-dtd" || format == "javascript" || format == "ecmascript"
	}
	return false
}

func isText(body []byte, limitBytes int) bool {
	for rest := body; len(rest) > 0; {
		var v amqp.Value
		if v, rest = amqp.NextBody(rest); !utf8.Valid(v.Bytes()) {
			return false
		}
	}
	return 2*len(body) <= limitBytes || textBytes(body) <= limitBytes
}

// textLengthBytes is the length that OpenWire puts before a text.
const textLengthBytes = 4

func textBytes(body []byte) int {
	size := textLengthBytes
	for len(body) > 0 {
		var v amqp.Value
		v, body = amqp.NextBody(body)
		size += javaBytes(v.Bytes())
	}
	return size
}

// javaBytes returns the size of a text in Java's modified UTF-8, where a NUL takes one more byte and a character of four bytes takes two more.
func javaBytes(text []byte) int {
	size := len(text) + bytes.Count(text, []byte{0})
	for lead := byte(0xF0); lead <= 0xF4; lead++ {
		size += 2 * bytes.Count(text, []byte{lead})
	}
	return size
}

func textContent(body []byte) []byte {
	size := textBytes(body)
	content := binary.BigEndian.AppendUint32(make([]byte, 0, size), uint32(size-textLengthBytes))
	for len(body) > 0 {
		var v amqp.Value
		v, body = amqp.NextBody(body)
		// Convert whole characters a piece at a time, so that a long text is not copied twice.
		for text := v.Bytes(); len(text) > 0; {
			n := min(len(text), slowBytes)
			for n < len(text) && !utf8.RuneStart(text[n]) {
				n++
			}
			content, _ = primitive.AppendUTF(content, string(text[:n])) // checked on arrival
			text = text[n:]
		}
	}
	return content
}

// joined does not copy the bytes of a single section.
func joined(body []byte) []byte {
	first, rest := amqp.NextBody(body)
	if len(rest) == 0 {
		return first.Bytes()
	}
	content := make([]byte, 0, len(body))
	for len(body) > 0 {
		var v amqp.Value
		v, body = amqp.NextBody(body)
		content = append(content, v.Bytes()...)
	}
	return content
}

// The most that a value takes in OpenWire, with its tag. A ulong or a UUID may become a string.
const (
	maxNumberBytes = 9
	maxDigitsBytes = 39
	maxHeadBytes   = 5
)

// elementsBytes returns the most that the lists or the map in a body take in OpenWire. simple is false if JMS cannot hold them.
func elementsBytes(body []byte) (size int, simple bool) {
	size, count := 4, 0
	for len(body) > 0 {
		var compound amqp.Value
		compound, body = amqp.NextBody(body)
		for elements := compound.Elements(); elements.Len() > 0; count++ {
			if compound.Kind() == amqp.KindMap {
				key := elements.Next()
				keyBytes := javaBytes(key.Bytes())
				if size += 2 + keyBytes; !key.Kind().IsText() || !utf8.Valid(key.Bytes()) || keyBytes > math.MaxInt16 {
					return 0, false
				}
			}
			switch v := elements.Next(); {
			case !isSimple(v), count == primitive.MaxValues, v.Kind().IsText() && !utf8.Valid(v.Bytes()):
				return 0, false
			case v.Kind().IsText():
				size += maxHeadBytes + javaBytes(v.Bytes())
			case v.Kind() == amqp.KindBinary:
				size += maxHeadBytes + len(v.Bytes())
			case v.Kind() == amqp.KindUUID, v.Uint() > math.MaxInt64:
				size += maxDigitsBytes
			default:
				size += maxNumberBytes
			}
		}
	}
	return size, true
}

func mapContent(entries amqp.Value) []byte {
	var content primitive.MapWriter
	content.Grow(len(entries))
	for elements := entries.Elements(); elements.Len() > 0; {
		_ = content.Add(string(elements.Next().Bytes()), jmsValue(elements.Next())) // checked on arrival
	}
	return content.Bytes()
}

func streamContent(body []byte) (content []byte) {
	for len(body) > 0 {
		var list amqp.Value
		list, body = amqp.NextBody(body)
		for elements := list.Elements(); elements.Len() > 0; {
			content, _ = primitive.AppendStream(content, jmsValue(elements.Next())) // checked on arrival
		}
	}
	return content
}

// SimpleValue returns the value of an AMQP body that is one number, boolean, symbol or the like. JMS has no body for such a value.
func SimpleValue(m *model.Message) (value primitive.Value, ok bool) {
	if m.Encoding != model.AMQPEncoding || m.Body != model.BytesBody {
		return value, false
	}
	sections, _ := amqp.SplitMessage(m.Content) // checked on arrival
	v := sections.FirstBody()
	if v.IsNull() || !isSimple(v) || v.Kind() == amqp.KindBinary || v.Kind() == amqp.KindString || len(v) >= slowBytes {
		return value, false
	}
	return jmsValue(v), true
}
