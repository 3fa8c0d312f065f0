package mqtt

import (
	"errors"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
	"github.com/keelmq/keelmq/internal/model"
)

// topics is the names that a connection remembers.
type topics struct {
	// latest spares a client that publishes to one topic the conversion of its name.
	latest *topic
	// aliases has the topic of each alias, from alias 1 on.
	aliases    []*topic
	aliasBytes int
}

// topic is a name that a client has published to.
type topic struct {
	name string
	// The name has a destination or is refused with err.
	destination model.Destination
	err         error
	// doneAtMostOnce takes the outcome of each publish of QoS 0. The broker's lock guards it.
	doneAtMostOnce func(error)
}

// topicBytes is the memory of a topic without its names.
const topicBytes = 128

func (t *topic) bytes() int {
	if t == nil {
		return 0
	}
	if t.err != nil {
		return topicBytes + len(t.err.Error())
	}
	return topicBytes + len(t.name) + len(t.destination.Name)
}

// find returns the topic of a PUBLISH, and learns its alias.
func (ts *topics) find(p *wire.Publish) (*topic, error) {
	alias, aliased := p.Properties.Number(wire.TopicAlias)
	if alias > maxAliases {
		return nil, wire.Errorf(wire.TopicAliasInvalid, "the topic alias is %d, and the limit is %d", alias, maxAliases)
	}
	if len(p.Topic) == 0 {
		if int(alias) > len(ts.aliases) || ts.aliases[alias-1] == nil {
			return nil, wire.Errorf(wire.ProtocolError, "no topic has been given to the alias %d on this connection", alias)
		}
		return ts.aliases[alias-1], nil
	}
	if ts.latest == nil || ts.latest.name != string(p.Topic) {
		t := &topic{name: string(p.Topic)}
		if t.destination, t.err = model.MQTTTopic(t.name); t.err != nil {
			t.name = "" // the name may be far over the limit
		}
		ts.latest = t
	}
	if aliased {
		ts.aliases = append(ts.aliases, make([]*topic, max(int(alias)-len(ts.aliases), 0))...)
		ts.aliasBytes += ts.latest.bytes() - ts.aliases[alias-1].bytes()
		ts.aliases[alias-1] = ts.latest
	}
	return ts.latest, nil
}

func (c *connection) parsePublish(packet *wire.Packet, r *request, now int64) (err error) {
	var p wire.Publish
	if err := p.Parse(c.version, packet.Flags, packet.Body); err != nil {
		return err
	}
	if r.topic, err = c.topics.find(&p); err != nil {
		return err
	}
	if r.id, r.qos, r.repeated, r.err = p.ID, model.QoS(p.QoS), p.Dup, r.topic.err; r.err == nil {
		r.message, r.err = c.envelope(&p, r.topic.destination, packet.Owned, now)
	}
	return nil
}

func (c *connection) publish(r *request) {
	t, id, qos := r.topic, r.id, r.qos
	if qos == model.AtMostOnce {
		if t.doneAtMostOnce == nil {
			t.doneAtMostOnce = func(err error) { c.publishedAtMostOnce(t.destination, err) }
		}
		if r.err != nil {
			t.doneAtMostOnce(r.err)
		} else {
			c.device.Publish(r.message, qos, 0, t.doneAtMostOnce)
		}
		return
	}
	// A repeat is not counted, since the first PUBLISH may have been counted already.
	counted := qos == model.ExactlyOnce && c.version == wire.V5 && !r.repeated
	if counted {
		if c.unreleased++; c.unreleased > receiveMaximum {
			err := wire.Errorf(wire.ReceiveMaximumPassed, "more than %d publishes of QoS 2 await their PUBREL", receiveMaximum)
			c.LogRefusal(t.destination, err)
			c.hangUp(wire.ReceiveMaximumPassed, err, false)
			return
		}
	}
	c.unanswered++
	done := func(err error) {
		if err != nil && counted {
			c.unreleased = max(c.unreleased-1, 0)
		}
		c.answerPublish(t.destination, qos, id, err)
	}
	if r.err != nil {
		c.device.Refuse(r.err, done)
	} else {
		c.device.Publish(r.message, qos, id, done)
	}
}

// publishedAtMostOnce closes the connection after a refusal, since QoS 0 has no other way to tell the client.
func (c *connection) publishedAtMostOnce(to model.Destination, err error) {
	if err != nil {
		c.LogRefusal(to, err)
		c.hangUp(reasonOf(err, wire.TopicInvalid), err, false)
	}
}

// answerPublish is called in the order of the publishes.
func (c *connection) answerPublish(to model.Destination, qos model.QoS, id uint16, err error) {
	kind := wire.PUBACK
	if qos == model.ExactlyOnce {
		kind = wire.PUBREC
	}
	if err == nil {
		c.Answer(outgoing{kind: kind, id: id})
	} else if c.LogRefusal(to, err); c.version == wire.V5 {
		c.Answer(outgoing{encoded: c.withReasonString(c.problem(err), func(ps wire.Properties) []byte {
			return wire.AppendAck(nil, wire.V5, kind, id, reasonOf(err, wire.TopicInvalid), ps)
		})})
	} else {
		// In MQTT 3 every acknowledgement confirms, and none may overtake another.
		c.hangUp(wire.Unspecified, err, true)
	}
	c.answered()
}

func (c *connection) release(id uint16) {
	c.unreleased = max(c.unreleased-1, 0)
	c.device.Release(id, func(found bool) {
		answer := outgoing{kind: wire.PUBCOMP, id: id}
		if !found {
			answer.reason = wire.PacketIDNotFound
		}
		c.Answer(answer)
	})
}

var errAfterEnd = errors.New("the publish came after the broker had begun to close its connection")

// ignore drops a request that comes too late. A client sends it again, unless it is a publish of QoS 0.
func (c *connection) ignore(r *request) {
	if r.kind == wire.PUBLISH && r.qos == model.AtMostOnce {
		c.LogRefusal(r.topic.destination, errAfterEnd)
	}
}
