package mqtt

import (
	"bytes"
	"encoding/binary"
)

// Subscribe is a SUBSCRIBE, or an UNSUBSCRIBE, whose filters have no options.
type Subscribe struct {
	ID uint16
	// SubscriptionID is 0 if the packet has none.
	SubscriptionID uint32
	Filters        []Filter
}

// Filter is a topic filter with its subscription options.
type Filter struct {
	Text                       []byte
	QoS                        uint8
	NoLocal, RetainAsPublished bool
	RetainHandling             RetainHandling
}

// RetainHandling says whether a SUBSCRIBE asks for the retained messages.
type RetainHandling uint8

// The choices, with their numbers on the wire.
const (
	SendRetained RetainHandling = iota
	SendRetainedIfNew
	SendNoRetained
)

// MaxFilters bounds the filters of one packet, since a Filter takes several times its bytes on the wire.
const MaxFilters = 10_000

// ParseSubscribe reads a SUBSCRIBE or an UNSUBSCRIBE.
func ParseSubscribe(v Version, t Type, body []byte) (s Subscribe, err error) {
	f := fields{packet: t, rest: body}
	s.ID = f.packetID()
	if s.SubscriptionID, _ = f.properties(v, 1<<t).Number(SubscriptionID); len(f.rest) == 0 {
		f.fail(ProtocolError, "it has no topic filter")
	}
	for len(f.rest) > 0 {
		if len(s.Filters) == MaxFilters {
			f.fail(QuotaExceeded, "it has more than %d topic filters: send them in several packets", MaxFilters)
			break
		}
		filter := Filter{Text: f.text("topic filter")}
		if !isFilter(filter.Text) {
			f.fail(Malformed, "a topic filter must not be empty, + must be a whole level, and # the whole last level")
		}
		if t == SUBSCRIBE {
			f.options(v, &filter)
		}
		s.Filters = append(s.Filters, filter)
	}
	return s, f.finish()
}

func isFilter(text []byte) bool {
	for rest, more := text, true; more; {
		var level []byte
		if level, rest, more = bytes.Cut(rest, []byte("/")); len(level) > 1 && bytes.ContainsAny(level, "+#") || more && string(level) == "#" {
			return false
		}
	}
	return len(text) > 0
}

func (f *fields) options(v Version, filter *Filter) {
	bits := uint8(f.number(1, "subscription options"))
	filter.QoS, filter.NoLocal, filter.RetainAsPublished, filter.RetainHandling = bits&3, bits&4 != 0, bits&8 != 0, RetainHandling(bits>>4&3)
	switch {
	case bits>>6 != 0, v != V5 && bits > 3:
		f.fail(Malformed, "a filter's options have reserved bits set")
	case filter.QoS == 3:
		f.fail(ProtocolError, "a filter asks for QoS 3")
	case filter.RetainHandling > SendNoRetained:
		f.fail(ProtocolError, "a filter asks for retain handling 3")
	}
}

// AppendSuback appends a SUBACK or an UNSUBACK, with a reason for each filter.
func AppendSuback(dst []byte, v Version, t Type, id uint16, reasons []Reason, ps Properties) []byte {
	if v != V5 && t == UNSUBACK {
		reasons = nil
	}
	dst = ps.appendTo(binary.BigEndian.AppendUint16(appendHeader(dst, t, 0, 2+ps.encodedBytes(v)+len(reasons)), id), v)
	for _, reason := range reasons {
		if v != V5 {
			reason = min(reason, Unspecified)
		}
		dst = append(dst, byte(reason))
	}
	return dst
}
