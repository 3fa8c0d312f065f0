package convert

import (
	"cmp"
	"math"
	"strconv"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// maxPriority is the highest priority of JMS.
const maxPriority = 9

// SlackBytes is what a converted body must leave free in an OpenWire frame, for the headers and a dead letter's properties.
const SlackBytes = 32 << 10

// FromAMQP checks an encoded message, and returns it with the header that JMS would see. The message keeps encoded as its content.
// Its Destination is its "to", which may be zero, and of its ID only the Text is set. now is in Unix milliseconds.
//
// limitBytes is the most that the message may take once ToJMS has converted it. A body that would grow past that stays bytes.
func FromAMQP(encoded []byte, now int64, limitBytes int) (*model.Message, error) {
	sections, err := amqp.SplitMessage(encoded)
	if err = cmp.Or(err, amqp.Check(encoded)); err != nil {
		return nil, err
	}
	header, headerErr := amqp.DecodeHeader(sections.Header)
	p, err := amqp.DecodeProperties(sections.Properties)
	if err = cmp.Or(headerErr, err); err != nil {
		return nil, err
	}
	m := &model.Message{Content: encoded}
	m.Encoding, m.Persistent, m.Priority = model.AMQPEncoding, header.Durable, min(header.Priority, maxPriority)
	if m.Timestamp = p.CreationTime; m.Timestamp <= 0 {
		m.Timestamp = now
	}
	if ttl := header.TTLMillis.N; p.ExpiryTime > 0 {
		m.Expiration = p.ExpiryTime
	} else if ttl > 0 {
		m.Expiration = now + int64(ttl)
	}
	// Each delivery copies the annotations, including those that JMS cannot hold.
	v := view{bodyType: -1, tooLarge: len(sections.Annotations) > model.MaxPropertiesBytes}
	if size := len(sections.ApplicationProperties) + len(sections.Annotations); size > 0 {
		v.properties.Grow(min(size+size/2, model.MaxPropertiesBytes))
	}
	v.addAll("", sections.ApplicationProperties)
	v.addAnnotations(sections.Annotations, now)
	v.addAll(footerPrefix, sections.Footer)
	if !sections.Properties.IsNull() {
		v.addProperties(&m.Header, &p)
	}
	if m.Properties = v.properties.Bytes(); v.overflowed() {
		return nil, model.Refuse(model.MessageInvalid, "the message's properties and annotations take more than the limit of %d bytes: move the data to the body", model.MaxPropertiesBytes)
	}
	m.Body = bodyKind(&sections, p.ContentType, v.bodyType, max(len(encoded), limitBytes-m.VariableBytes()))
	if model.AsksToRetain(&m.Header) && !IsSlow(m) && model.HasEmptyPayload(ToJMS(m)) {
		_ = v.properties.Add(model.EmptyBodyProperty, primitive.Bool(true)) // a boolean always encodes
		m.Properties = v.properties.Bytes()
	}
	return m, nil
}

// view collects a message's JMS properties, and what its annotations say about the rest of it.
type view struct {
	properties primitive.MapWriter
	// toKind and replyKind are zero, and bodyType is -1, unless an annotation gives them.
	toKind, replyKind model.DestinationKind
	bodyType          int64
	// tooLarge is set if one value or section alone is over the limit.
	tooLarge bool
}

func (v *view) overflowed() bool {
	return v.tooLarge || len(v.properties.Bytes()) > model.MaxPropertiesBytes
}

// add leaves out what JMS cannot hold. AMQP receivers still get it.
func (v *view) add(name string, value amqp.Value) {
	if !isSimple(value) || len(name) > math.MaxUint16 {
		return
	}
	if v.tooLarge = v.tooLarge || len(value) > model.MaxPropertiesBytes; !v.tooLarge {
		_ = v.properties.Add(primitive.KeepEveryByte(name), jmsValue(value)) // it fails only for a name that is too long
	}
}

func (v *view) addText(name, value string) {
	if value != "" {
		_ = v.properties.Add(name, primitive.String(primitive.KeepEveryByte(value))) // such a string always encodes
	}
}

// keyText is not ok for a key that is not text, or is too long to name a property.
func keyText(key amqp.Value) (text string, ok bool) {
	if !key.Kind().IsText() || len(key) > math.MaxUint16 {
		return "", false
	}
	return string(key.Bytes()), true
}

func (v *view) addAll(prefix string, section amqp.Value) {
	for entries := section.Elements(); entries.Len() > 0 && !v.overflowed(); {
		key, ok := keyText(entries.Next())
		if value := entries.Next(); ok {
			v.add(prefix+key, value)
		}
	}
}

func (v *view) addAnnotations(section amqp.Value, now int64) {
	var due, delay amqp.Value
	for entries := section.Elements(); entries.Len() > 0 && !v.overflowed(); {
		key, _ := keyText(entries.Next())
		switch value := entries.Next(); key {
		case "", userAnnotation:
		case bodyTypeAnnotation:
			v.bodyType = smallNumber(value)
		case toKindAnnotation:
			v.toKind = destinationKind(value)
		case replyKindAnnotation:
			v.replyKind = destinationKind(value)
		case delayAnnotation:
			delay = value
		case deliveryTimeAnnotation:
			due = value
			v.add(annotationPrefix+key, value)
		case brokerPrefix + model.DeliveredKeyProperty: // a receiver has sent the message on, and did not choose its key
			v.add(model.DeliveredKeyProperty, value)
		default:
			v.add(cmp.Or(timetableProperties[key], annotationPrefix+key), value)
		}
	}
	if at, ok := wholeNumber(due); ok && at > now {
		delay = amqp.AppendLong(nil, at-now)
	} else if ok {
		delay = nil
	} else if !due.IsNull() {
		delay = due // the scheduler refuses what is not a number
	}
	if millis, ok := wholeNumber(delay); ok {
		delay = amqp.AppendLong(nil, millis)
	}
	if !delay.IsNull() {
		v.add(delayProperty, delay)
	}
}

// ReceiversAnnotations returns the properties that stand for the annotations of a "modified" outcome, or nil.
// It leaves out what JMS cannot hold, and what only the broker may say.
func ReceiversAnnotations(annotations amqp.Value) (properties primitive.Map) {
	if len(annotations) == 0 {
		return nil
	}
	for entries := annotations.Elements(); entries.Len() > 0; {
		key, ok := keyText(entries.Next())
		if value := entries.Next(); ok && isSimple(value) && !staysBehind(key) {
			if properties == nil {
				properties = primitive.Map{}
			}
			properties[annotationPrefix+primitive.KeepEveryByte(key)] = jmsValue(value)
		}
	}
	return properties
}

// wholeNumber also takes a floating-point number, which is all that some clients have, and digits in a string.
func wholeNumber(v amqp.Value) (n int64, ok bool) {
	if v.IsNull() || !isSimple(v) || len(v) > 64 {
		return 0, false
	}
	switch value := jmsValue(v); value.Kind() {
	case primitive.KindByte, primitive.KindShort, primitive.KindInt, primitive.KindLong:
		return value.Int64(), true
	case primitive.KindFloat, primitive.KindDouble:
		return int64(value.Float64()), math.Abs(value.Float64()) < 1<<62
	case primitive.KindString:
		n, err := strconv.ParseInt(value.Text(), 10, 64)
		return n, err == nil
	default:
		return 0, false
	}
}

// smallNumber returns -1 for what is not a number.
func smallNumber(v amqp.Value) int64 {
	if n, ok := wholeNumber(v); ok {
		return n
	}
	return -1
}

// destinationKind reads the number that AMQP's JMS mapping gives to a kind, which is the broker's number less one.
func destinationKind(v amqp.Value) model.DestinationKind {
	if n := smallNumber(v); n >= 0 && n < int64(model.TempTopic) {
		return model.DestinationKind(n + 1)
	}
	return 0
}

func (v *view) addProperties(h *model.Header, p *amqp.Properties) {
	h.ID.Text, h.CorrelationID = messageIDText(p.MessageID), idText(p.CorrelationID)
	h.Type, h.UserID, h.GroupID = primitive.KeepEveryByte(p.Subject), primitive.KeepEveryByte(p.UserID), primitive.KeepEveryByte(p.Group)
	h.GroupSequence = int32(p.GroupSequence.N)
	h.Destination, h.ReplyTo = destinationAt(p.To, v.toKind), destinationAt(p.ReplyTo, v.replyKind)
	v.addText(ContentTypeProperty, p.ContentType)
	v.addText(contentEncodingProperty, p.ContentEncoding)
	v.addText(replyGroupProperty, p.ReplyGroup)
}

// destinationAt returns zero for an address without a name.
func destinationAt(address string, kind model.DestinationKind) model.Destination {
	if d, _ := ParseAddress(primitive.KeepEveryByte(address), cmp.Or(kind, model.Queue)); d.Name != "" {
		return d
	}
	return model.Destination{}
}
