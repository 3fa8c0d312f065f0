package model

import "time"

// SendRules overrides what the sender of a message chose. The zero value changes nothing.
type SendRules struct {
	Persistence Persistence
	// DefaultTTL is the time to live of a message that has none, and MaxTTL caps that of a message that has one.
	DefaultTTL, MaxTTL time.Duration
}

// Persistence says whether a destination's messages are persistent.
type Persistence uint8

// The choices of persistence.
const (
	AsSent Persistence = iota
	AlwaysPersistent
	NeverPersistent
)

// Apply returns a copy of a message that follows the rules, or m itself if the rules change nothing.
// Applying the same rules to the result changes nothing more.
func (r SendRules) Apply(m *Message) *Message {
	if r == (SendRules{}) {
		return m
	}
	persistent := r.Persistence == AlwaysPersistent || r.Persistence == AsSent && m.Persistent
	timestamp, expiration := r.times(&m.Header)
	if persistent == m.Persistent && timestamp == m.Timestamp && expiration == m.Expiration {
		return m
	}
	changed := &Message{Header: m.Header, Content: m.Content}
	changed.Persistent, changed.Timestamp, changed.Expiration = persistent, timestamp, expiration
	return changed
}

// times moves a message's timestamp and expiration to the broker's clock, as ActiveMQ's timeStampingBrokerPlugin does.
// So a sender whose clock is wrong neither loses its messages nor escapes the ceiling.
func (r SendRules) times(h *Header) (timestamp, expiration int64) {
	if r.DefaultTTL == 0 && r.MaxTTL == 0 {
		return h.Timestamp, h.Expiration
	}
	sent := h.Arrival
	if h.Timestamp > 0 { // otherwise the sender has turned timestamps off
		sent, timestamp = h.Timestamp, h.Arrival
	}
	var ttl int64
	switch {
	case h.Expiration > sent:
		ttl = h.Expiration - sent
	case h.Expiration > h.Arrival: // the timestamp is later than the expiration, so only the expiration can be right
		ttl = h.Expiration - h.Arrival
	case h.Expiration > 0 || r.DefaultTTL == 0: // the message has expired already, or never will
		return timestamp, h.Expiration
	default:
		ttl = wholeMilliseconds(r.DefaultTTL)
	}
	if r.MaxTTL > 0 {
		ttl = min(ttl, wholeMilliseconds(r.MaxTTL))
	}
	return timestamp, h.Arrival + min(ttl, 1<<63-1-h.Arrival)
}

func wholeMilliseconds(d time.Duration) int64 { return max(d.Milliseconds(), 1) }
