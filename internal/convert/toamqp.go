package convert

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// AppendAMQP encodes a delivery's message for an AMQP receiver. The encoding is head, which extends dst, and then body, which
// aliases the message. now is in Unix milliseconds. The caller inflates a compressed body first, if it can be inflated.
func AppendAMQP(dst []byte, d *model.Delivery, now int64) (head, body []byte) {
	m := d.Message
	if m.Encoding == model.AMQPEncoding || isNative(m) {
		sent, _ := amqp.SplitHead(m.Content)        // checked on arrival
		header, _ := amqp.DecodeHeader(sent.Header) // the same
		dst = appendHeader(dst, d, header.Priority, now)
		return appendAnnotations(dst, sent.Annotations, &m.Header), sent.Rest
	}
	return appendConverted(appendHeader(dst, d, m.Priority, now), d)
}

// CopiesBody reports whether AppendAMQP may copy the body of a message that another protocol has sent.
func CopiesBody(m *model.Message) bool {
	return m.Body != model.BytesBody && m.Body != model.ObjectBody || bytes.Contains(m.Properties, []byte(footerPrefix))
}

// Inflate returns a copy of a compressed message with its body inflated. If that takes
// more than limitBytes, it reports so. A body that cannot be inflated stays as it is.
func Inflate(m *model.Message, limitBytes int) (inflated *model.Message, tooLarge bool) {
	body, err := jmsBody(m).Inflate(limitBytes)
	if err != nil {
		return m, errors.Is(err, openwire.ErrBodyTooLarge)
	}
	inflated = &model.Message{Header: m.Header, Content: body.Content}
	inflated.Compressed = false
	return inflated, false
}

func jmsBody(m *model.Message) openwire.Body {
	return openwire.Body{Type: openwire.BodyType(m.Body), Compressed: m.Compressed, Content: m.Content}
}

func isNative(m *model.Message) bool {
	if m.Body != model.BytesBody || m.Compressed || !model.Property(&m.Header, nativeProperty).Bool() {
		return false
	}
	sections, err := amqp.SplitMessage(m.Content)
	_, headerErr := amqp.DecodeHeader(sections.Header)
	return len(sections.Rest) > 0 && len(sections.Annotations) <= model.MaxPropertiesBytes && errors.Join(err, headerErr, amqp.Check(m.Content)) == nil
}

func appendHeader(dst []byte, d *model.Delivery, priority uint8, now int64) []byte {
	m := d.Message
	h := amqp.Header{Durable: m.Persistent, Priority: priority, DeliveryCount: uint32(d.Redeliveries)}
	if left := m.Expiration - now; m.Expiration > 0 && left <= math.MaxUint32 {
		h.TTLMillis = amqp.Some(uint32(max(left, 1)))
	}
	return h.Append(dst)
}

// section is a map section that is being appended. One that gets no entry is left out.
type section struct {
	amqp.Compound
	start int
	// stringKeys is set for application properties. The other sections have symbols for keys.
	stringKeys bool
}

func beginSection(dst []byte, d amqp.Descriptor) section {
	return section{amqp.BeginCompound(amqp.AppendDescriptor(dst, d)), len(dst), d == amqp.ApplicationPropertiesSection}
}

func (s *section) put(key string, v primitive.Value) {
	if s.stringKeys {
		s.Add(amqp.AppendString(s.Buf, wellFormed(key)))
	} else {
		s.Add(amqp.AppendSymbol(s.Buf, wellFormed(key)))
	}
	s.Add(appendValue(s.Buf, v))
}

func (s *section) putAll(entries primitive.Map) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		s.put(key, entries[key])
	}
}

func (s *section) end() []byte {
	if s.Len() == 0 {
		return s.Buf[:s.start]
	}
	return s.EndMap()
}

// appendAnnotations appends the annotations of an AMQP message: the sender's, and what receivers and the broker have said about it.
func appendAnnotations(dst []byte, sent amqp.Value, h *model.Header) []byte {
	if sent.IsNull() && h.Annotations == nil && h.UserID == "" && h.OriginalDestination.IsZero() {
		return dst
	}
	var own primitive.Map
	if h.Annotations != nil || !h.OriginalDestination.IsZero() {
		stamps, _ := primitive.DecodeMap(h.Annotations) // the broker has encoded them
		own = make(primitive.Map, len(stamps)+1)
		for name, v := range stamps {
			key, fromReceiver := strings.CutPrefix(name, annotationPrefix)
			if !fromReceiver {
				own[brokerPrefix+name] = v
			} else if _, taken := own[key]; !taken { // the broker's word goes before a receiver's
				own[key] = v
			}
		}
		if !h.OriginalDestination.IsZero() {
			own[originAnnotation] = primitive.String(h.OriginalDestination.String())
		}
	}
	s := beginSection(dst, amqp.MessageAnnotationsSection)
	for entries := sent.Elements(); entries.Len() > 0; {
		key, value := entries.Next(), entries.Next()
		if _, replaced := own[string(key.Bytes())]; !replaced && !staysBehind(string(key.Bytes())) {
			s.AddValue(key)
			s.AddValue(value)
		}
	}
	if own != nil {
		s.putAll(own)
	}
	if h.UserID != "" {
		s.put(userAnnotation, primitive.String(h.UserID))
	}
	return s.end()
}

// appendConverted appends all but the header of a message that another protocol has sent.
func appendConverted(dst []byte, d *model.Delivery) (head, body []byte) {
	m := d.Message
	p := amqp.Properties{
		MessageID: idValue(m.ID.String()), CorrelationID: idValue(m.CorrelationID), UserID: m.UserID,
		To: wellFormed(d.Destination.String()), ReplyTo: wellFormed(m.ReplyTo.String()), Subject: wellFormed(m.Type),
		ExpiryTime: m.Expiration, CreationTime: max(m.Timestamp, 0),
		Group: wellFormed(m.GroupID), GroupSequence: amqp.Optional{N: uint32(m.GroupSequence), Set: m.GroupSequence != 0},
	}
	application, annotations, footer := sortProperties(m.Properties, &p)
	kind, value, err := readBody(m)
	if err != nil {
		annotations[errorAnnotation] = primitive.String(err.Error())
	} else if kind == model.ObjectBody {
		p.ContentType = javaObjectType
	}
	annotations[bodyTypeAnnotation] = primitive.Byte(int8(slices.Index(bodyTypes[:], kind)))
	annotations[toKindAnnotation] = primitive.Byte(int8(d.Destination.Kind) - 1)
	if delete(annotations, replyKindAnnotation); !m.ReplyTo.IsZero() {
		annotations[replyKindAnnotation] = primitive.Byte(int8(m.ReplyTo.Kind) - 1)
	}
	if !m.OriginalDestination.IsZero() {
		annotations[originAnnotation] = primitive.String(m.OriginalDestination.String())
	}
	if m.UserID != "" {
		annotations[userAnnotation] = primitive.String(m.UserID)
	}
	dst = p.Append(appendSection(dst, amqp.MessageAnnotationsSection, annotations))
	dst = appendSection(dst, amqp.ApplicationPropertiesSection, application)
	switch {
	case kind == model.BytesBody, kind == model.ObjectBody:
		body = value.Bytes()
		dst = amqp.AppendBinaryHead(amqp.AppendDescriptor(dst, amqp.DataSection), len(body))
	case kind == model.TextBody && value.Kind() == primitive.KindBytes:
		body = value.Bytes()
		dst = amqp.AppendStringHead(amqp.AppendDescriptor(dst, amqp.ValueSection), len(body))
	default:
		dst = appendValue(amqp.AppendDescriptor(dst, amqp.ValueSection), value)
	}
	if len(footer) > 0 {
		return appendSection(append(dst, body...), amqp.FooterSection, footer), nil
	}
	return dst, body
}

func appendSection(dst []byte, d amqp.Descriptor, entries primitive.Map) []byte {
	s := beginSection(dst, d)
	s.putAll(entries)
	return s.end()
}

// sortProperties gives each JMS property to the section, or the field of p, that it stands for.
func sortProperties(encoded []byte, p *amqp.Properties) (application, annotations, footer primitive.Map) {
	application, _ = primitive.DecodeMap(encoded) // checked on arrival
	annotations, footer = primitive.Map{}, primitive.Map{}
	p.ContentType = wellFormed(application[plainContentTypeProperty].Text())
	for name, v := range application {
		if !strings.HasPrefix(name, vendorPrefix) {
			continue
		}
		delete(application, name)
		if key, ok := strings.CutPrefix(name, annotationPrefix); ok && !staysBehind(key) {
			annotations[key] = v
		} else if key, ok := strings.CutPrefix(name, footerPrefix); ok {
			footer[key] = v
		}
		switch name {
		case ContentTypeProperty:
			p.ContentType = wellFormed(v.Text())
		case contentEncodingProperty:
			p.ContentEncoding = wellFormed(v.Text())
		case replyGroupProperty:
			p.ReplyGroup = wellFormed(v.Text())
		}
	}
	return application, annotations, footer
}

var errNotInflated = errors.New("the body is compressed, and cannot be inflated within the broker's limit")

// readBody returns a text as bytes if it needs no conversion. A body that cannot be read is
// returned as it is stored, with the reason. Holding it back would block its queue, and dropping it would lose it.
func readBody(m *model.Message) (model.BodyKind, primitive.Value, error) {
	content := m.Content
	switch {
	case m.External != nil:
		return model.TextBody, primitive.String(m.External.URL), nil
	case m.Compressed && len(content) > 0:
		return model.BytesBody, primitive.Bytes(content), errNotInflated
	case m.Body == model.TextBody && len(content) >= textLengthBytes:
		if text := content[textLengthBytes:]; int64(binary.BigEndian.Uint32(content)) == int64(len(text)) && utf8.Valid(text) {
			return model.TextBody, primitive.Bytes(text), nil
		}
	case m.Body > model.TextBody:
		return model.NoBody, primitive.Value{}, nil
	}
	value, err := jmsBody(m).Value(0)
	if err != nil {
		return model.BytesBody, primitive.Bytes(content), err
	}
	return m.Body, value, nil
}
