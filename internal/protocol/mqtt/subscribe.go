package mqtt

import (
	"cmp"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
)

// filters is the topic filters of a SUBSCRIBE or an UNSUBSCRIBE.
type filters struct {
	// reasons has the answer to each filter of the packet. problem is the first refusal.
	reasons []wire.Reason
	problem error
	// valid is the filters that go to the session, and places their indexes in reasons.
	valid  []model.DeviceFilter
	places []int
}

func (c *connection) parseFilters(p *wire.Packet, r *request) error {
	s, err := wire.ParseSubscribe(c.version, p.Type, p.Body)
	if err != nil {
		return err
	}
	f := &filters{reasons: make([]wire.Reason, len(s.Filters))}
	if bytes := len(wire.AppendSuback(nil, c.version, p.Type+1, s.ID, f.reasons, nil)); bytes > c.maxPacketBytes {
		return wire.Errorf(wire.PacketTooLarge, "the answer to a %v takes %d bytes, and the client's maximum packet size is %d", p.Type, bytes, c.maxPacketBytes)
	}
	for i, asked := range s.Filters {
		filter, err := deviceFilter(asked, s.SubscriptionID)
		switch {
		case err != nil:
			f.refuse(i, err)
		case filter.NoLocal && filter.Share != "":
			return wire.Errorf(wire.ProtocolError, "a shared subscription cannot have the option No Local")
		default:
			f.reasons[i], f.valid, f.places = wire.Reason(asked.QoS), append(f.valid, filter), append(f.places, i)
		}
	}
	r.id, r.filters = s.ID, f
	return nil
}

func deviceFilter(asked wire.Filter, subscriptionID uint32) (filter model.DeviceFilter, err error) {
	filter = model.DeviceFilter{
		QoS: model.QoS(asked.QoS), NoLocal: asked.NoLocal, RetainAsPublished: asked.RetainAsPublished,
		RetainHandling: uint8(asked.RetainHandling), ID: subscriptionID,
	}
	text := string(asked.Text)
	group, rest, err := model.CutMQTTShare(text)
	if err != nil {
		return filter, err
	}
	if group != "" {
		filter.Share = text
	}
	filter.Topic, err = model.MQTTFilter(rest)
	return filter, err
}

func (f *filters) refuse(place int, err error) {
	f.reasons[place], f.problem = reasonOf(err, wire.FilterInvalid), cmp.Or(f.problem, err)
}

func (c *connection) subscribe(id uint16, f *filters) {
	c.device.Subscribe(f.valid, func(results []error) {
		for i, err := range results {
			if err != nil {
				f.refuse(f.places[i], err)
			}
		}
		if f.problem != nil {
			c.LogRefusedSubscription(f.problem)
		}
		c.answerFilters(wire.SUBACK, id, f)
	})
}

func (c *connection) unsubscribe(id uint16, f *filters) {
	c.device.Unsubscribe(f.valid, func(found []bool) {
		for i, existed := range found {
			if !existed {
				f.reasons[f.places[i]] = wire.NoSubscriptionExisted
			}
		}
		c.answerFilters(wire.UNSUBACK, id, f)
	})
}

func (c *connection) answerFilters(kind wire.Type, id uint16, f *filters) {
	c.Answer(outgoing{encoded: c.withReasonString(c.problem(f.problem), func(ps wire.Properties) []byte {
		return wire.AppendSuback(nil, c.version, kind, id, f.reasons, ps)
	})})
}
