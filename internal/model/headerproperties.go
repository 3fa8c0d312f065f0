package model

import (
	"bytes"
	"math"

	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// AdoptHeaderProperties moves the properties that are named like a message's group, type or correlation id into those
// headers, as Java's client does. Selectors and groups look only at the headers. A property stays if the sender has
// set its header to another value. Properties that do not decode are left for the caller to refuse.
func (h *Header) AdoptHeaderProperties() error {
	if !bytes.Contains(h.Properties, []byte("JMS")) {
		return nil
	}
	var adopted []string
	for _, header := range [...]struct {
		name  string
		value *string
	}{{"JMSXGroupID", &h.GroupID}, {"JMSType", &h.Type}, {"JMSCorrelationID", &h.CorrelationID}} {
		if text, ok := Property(h, header.name).JavaText(); ok && (*header.value == "" || *header.value == text) {
			*header.value, adopted = text, append(adopted, header.name)
		}
	}
	const sequenceProperty = "JMSXGroupSeq"
	if Property(h, sequenceProperty).Kind() != primitive.KindNull {
		n, err := NumberProperty(h, sequenceProperty, math.MinInt32, math.MaxInt32)
		if err != nil {
			return err
		}
		if h.GroupSequence == 0 || h.GroupSequence == int32(n) {
			h.GroupSequence, adopted = int32(n), append(adopted, sequenceProperty)
		}
	}
	h.removeProperties(adopted...)
	return nil
}

// SetUser records who sent the message. It drops the sender's own property JMSXUserID, which a consumer that
// reads the properties as a map would take for the broker's.
func (h *Header) SetUser(name string) {
	const userProperty = "JMSXUserID"
	if h.UserID = name; Property(h, userProperty).Kind() != primitive.KindNull {
		h.removeProperties(userProperty)
	}
}

func (h *Header) removeProperties(names ...string) {
	if len(names) == 0 {
		return
	}
	if rest, err := primitive.With(h.Properties, nil, names...); err == nil {
		h.Properties = rest
	}
}
