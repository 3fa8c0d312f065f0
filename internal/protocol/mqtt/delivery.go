package mqtt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
)

// payloadOf returns a message's body as a payload, and whether that is UTF-8 text. Its only error is
// openwire.ErrBodyTooLarge, for a body that inflates to more than limitBytes.
//
// A body that cannot be read is returned as it is stored. Holding it back would block the session, and dropping it would lose it.
func payloadOf(m *model.Message, limitBytes int) (payload []byte, isText bool, err error) {
	if isPlain(m) {
		return m.Content, false, nil
	}
	if m = convert.ToJMS(m); m.External != nil {
		return []byte(m.External.URL), false, nil
	}
	body, err := openwire.Body{Type: openwire.BodyType(m.Body), Compressed: m.Compressed, Content: m.Content}.Inflate(limitBytes)
	if errors.Is(err, openwire.ErrBodyTooLarge) {
		return nil, false, err
	} else if err != nil {
		return m.Content, false, nil
	}
	switch body.Type {
	case openwire.BodyText:
		payload, isText = textIn(body)
		return payload, isText, nil
	case openwire.BodyMap:
		if entries, err := body.Value(0); err == nil {
			return []byte(strings.ToValidUTF8(entries.Describe(), "\uFFFD")), true, nil
		}
	default:
	}
	return body.Content, false, nil
}

// isPlain reports whether a message's content is its payload.
func isPlain(m *model.Message) bool {
	return m.Body == model.BytesBody && !m.Compressed && m.Encoding == model.JMSEncoding
}

// textIn does not copy text that is the same in Java's UTF-8 as in the standard one.
func textIn(body openwire.Body) (payload []byte, isText bool) {
	const lengthBytes = 4
	b := body.Content
	whole := len(b) >= lengthBytes && int64(binary.BigEndian.Uint32(b)) == int64(len(b)-lengthBytes)
	if whole && utf8.Valid(b[lengthBytes:]) {
		return b[lengthBytes:], true
	}
	switch text, err := body.Text(0); {
	case err == nil:
		return []byte(strings.ToValidUTF8(text, "\uFFFD")), true
	case whole:
		return b[lengthBytes:], false // the C++ client sends text in any charset
	default:
		return b, false
	}
}

// fill makes p the PUBLISH of a delivery. It reuses the memory of p's topic and properties.
func (c *connection) fill(p *wire.Publish, item *outgoing, payload []byte, isText bool) {
	m := item.message
	p.Topic = model.AppendMQTTName(p.Topic[:0], model.Destination{Kind: model.Topic, Name: item.topic})
	p.Payload, p.ID, p.QoS, p.Retain, p.Dup = payload, item.id, uint8(item.qos), item.retain, item.duplicate
	if c.version != wire.V5 {
		return
	}
	if p.Properties = append(p.Properties[:0], m.MQTTProperties...); m.MQTTProperties == "" {
		p.Properties = appendHeaders(p.Properties, &m.Header, isText)
	}
	if m.Expiration > 0 {
		left := max(m.Expiration-time.Now().UnixMilli(), 0)
		p.Properties = p.Properties.WithNumber(wire.MessageExpiry, uint32(min((left-1)/1000+min(left, 1), math.MaxUint32)))
	}
	for _, id := range item.subscriptionIDs {
		p.Properties = p.Properties.WithNumber(wire.SubscriptionID, id)
	}
}

// appendHeaders translates the headers and properties of a message that came without MQTT 5 properties.
// It leaves out a text that is too long for MQTT.
func appendHeaders(ps wire.Properties, h *model.Header, isText bool) wire.Properties {
	if isText {
		ps = ps.WithNumber(wire.PayloadFormat, 1)
	}
	if to := h.ReplyTo; to.Kind == model.Topic && !strings.Contains(to.Name, ",") && !model.HasWildcard(to) {
		ps = ps.WithText(wire.ResponseTopic, model.MQTTName(to))
	}
	if h.CorrelationID != "" {
		ps = ps.WithText(wire.CorrelationData, string(correlationData(h.CorrelationID)))
	}
	if len(h.Properties) == 0 || bytes.Equal(h.Properties, model.PublishProperties(model.QoSOf(h))) {
		return ps
	}
	properties, _ := primitive.DecodeMap(h.Properties) // validated on arrival
	contentType := wellFormed(cmp.Or(properties[contentTypeProperty].Text(), properties[convert.ContentTypeProperty].Text()))
	if contentType != "" && len(contentType) <= wire.MaxTextBytes {
		ps = ps.WithText(wire.ContentType, contentType)
	}
	for _, name := range slices.Sorted(maps.Keys(properties)) {
		if isFlag(name) || name == contentTypeProperty || strings.HasPrefix(name, "JMS_AMQP_") || properties[name].Kind() == primitive.KindNull {
			continue
		}
		if name, value := wellFormed(name), wellFormed(properties[name].Describe()); max(len(name), len(value)) <= wire.MaxTextBytes {
			ps = ps.WithUser(name, value)
		}
	}
	return ps
}

func correlationData(id string) []byte {
	if digits, isBinary := strings.CutPrefix(id, binaryIDPrefix); isBinary {
		if data, err := hex.DecodeString(digits); err == nil {
			return data
		}
	}
	return []byte(id)
}
