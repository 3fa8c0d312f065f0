package rest

import (
	"cmp"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

const (
	// defaultPriority is that of ActiveMQ's servlet, and not JMS's 4.
	defaultPriority = 5
	maxTTLMillis    = 100 * 365 * 24 * 3600 * 1000
)

// notProperties are the parameters of a send that do not become properties. JMSExpiration has no
// effect at all, since JMS overwrites it from the time to live.
var notProperties = []string{
	"destination", "type", "body", "JMSCorrelationID", "JMSType", "JMSReplyTo", "JMSDeliveryMode", "JMSPriority", "JMSTimeToLive", "JMSExpiration",
}

func send(w http.ResponseWriter, c Caller, p parameters) error {
	m := &model.Message{Header: model.Header{Timestamp: time.Now().UnixMilli()}}
	if err := cmp.Or(p.setHeaders(&m.Header), p.setProperties(&m.Header), p.setBody(m)); err != nil {
		return err
	}
	if err := c.Send(m); err != nil {
		return err
	}
	w.Header()["messageID"] = []string{m.ID.String()}
	w.Header().Set("Content-Type", plainText)
	_, _ = io.WriteString(w, "Message sent") // it fails only if the client has gone
	return nil
}

func (p parameters) setHeaders(h *model.Header) error {
	h.CorrelationID, h.Type = p.Get("JMSCorrelationID"), p.Get("JMSType")
	if name := p.Get("JMSReplyTo"); name != "" {
		h.ReplyTo = model.Destination{Kind: model.Queue, Name: name}
	}
	// ActiveMQ takes every word but "persistent" for non-persistent, so that a typing mistake can lose messages.
	switch mode := p.Get("JMSDeliveryMode"); strings.ToLower(strings.TrimSpace(mode)) {
	case "", "persistent", "2":
		h.Persistent = true
	case "non_persistent", "non-persistent", "nonpersistent", "1":
	default:
		return invalid("JMSDeliveryMode must be persistent or non_persistent, not %.100q", mode)
	}
	priority, priorityErr := p.number("JMSPriority", defaultPriority, 0, 9)
	ttl, ttlErr := p.number("JMSTimeToLive", 0, 0, maxTTLMillis)
	if h.Priority = uint8(priority); ttl > 0 {
		h.Expiration = h.Timestamp + ttl
	}
	var err error
	h.Destination, err = p.destination()
	return cmp.Or(err, priorityErr, ttlErr)
}

func (p parameters) setProperties(h *model.Header) (err error) {
	properties := primitive.Map{}
	for name := range p.Values {
		switch {
		case slices.Contains(notProperties, name):
		case !utf8.ValidString(name) || !utf8.ValidString(p.Get(name)):
			return invalid("the parameter %.100q is not UTF-8: convert it", name)
		default:
			properties[name] = primitive.String(p.Get(name))
		}
	}
	if len(properties) == 0 {
		return nil
	}
	if h.Properties, err = primitive.AppendMapForJava(nil, properties); err != nil {
		return invalid("the properties cannot be sent: %v", err)
	}
	return nil
}

// setBody makes a text message, or a bytes message of a body that no text could hold unchanged.
func (p parameters) setBody(m *model.Message) error {
	if p.Has("body") && len(p.content) > 0 {
		return invalid("the request has both a parameter body and a body of its own: send one")
	}
	text := cmp.Or(p.Get("body"), string(p.content))
	if !utf8.ValidString(text) {
		m.Body, m.Content = model.BytesBody, []byte(text)
		return nil
	}
	body, err := openwire.TextBody(text)
	if err != nil {
		return invalid("the body cannot be sent: %v", err)
	}
	m.Body, m.Content = model.TextBody, body.Content
	return nil
}
