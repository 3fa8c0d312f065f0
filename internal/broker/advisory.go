package broker

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	advisoryPrefix = "ActiveMQ.Advisory."
	advisoryType   = "Advisory"
)

var (
	temporaryQueueAdvisories = advisoryTopic("TempQueue")
	temporaryTopicAdvisories = advisoryTopic("TempTopic")
	connectionAdvisories     = advisoryTopic("Connection")
	destinationAdvisories    = map[record.DestinationKind]record.Destination{
		record.Queue:     advisoryTopic("Queue"),
		record.Topic:     advisoryTopic("Topic"),
		record.TempQueue: temporaryQueueAdvisories,
		record.TempTopic: temporaryTopicAdvisories,
	}
)

func advisoryTopic(subject string) record.Destination {
	return record.Destination{Kind: record.Topic, Name: advisoryPrefix + subject}
}

// advisoryTopicAbout spells commas as ActiveMQ does, so that the name is not a composite.
func advisoryTopicAbout(subject string, d record.Destination) record.Destination {
	kind := ".Topic."
	if d.IsQueue() {
		kind = ".Queue."
	}
	return advisoryTopic(subject + kind + strings.ReplaceAll(d.Name, ",", "&sbquo;"))
}

func isAdvisory(d record.Destination) bool {
	return d.Kind == record.Topic && strings.HasPrefix(d.Name, advisoryPrefix)
}

// showsMessage reports whether an advisory carries another message's header.
func showsMessage(m *record.Message) bool { return m.Advisory != nil && m.Advisory.Message != nil }

// advise publishes an advisory, or replays it to one feed. An advisory topic
// exists only while someone names it, and nothing is built that nobody wants.
func (c *Core) advise(only *feed, topic record.Destination, build func() (*record.Advisory, primitive.Map)) {
	d := c.byName[topic]
	if c.restoring || only != nil && !only.wants(topic) {
		return
	}
	if only == nil && d == nil {
		d = &destination{name: topic}
		for _, f := range c.patternFeeds.items {
			if f.wants(topic) {
				f.among(d).add(f)
			}
		}
	}
	if only == nil && d.stored.len()+d.live.len() == 0 {
		return
	}
	advisory, properties := build()
	if properties == nil {
		properties = primitive.Map{}
	}
	properties["originBrokerId"], properties["originBrokerName"] = primitive.String(c.cfg.BrokerID), primitive.String(c.cfg.BrokerName)
	m := &record.Message{Header: record.Header{
		ID: c.nextMessageID(), Destination: topic, Type: advisoryType, Timestamp: c.now, Arrival: c.now,
		Advisory: advisory, Properties: encodeMap(properties),
	}}
	if only != nil {
		if c.accepts(only, m) {
			c.tell(only, m, &body{})
		}
		return
	}
	c.beginGroup()
	c.depositInTopic(d, m, &body{})
	c.endGroup(nil, nil)
}

// Advise publishes properties on the topic "ActiveMQ.Advisory." + subject.
func (c *Core) Advise(subject string, properties primitive.Map) {
	c.advise(nil, advisoryTopic(subject), func() (*record.Advisory, primitive.Map) { return nil, properties })
}

// replayAdvisories tells a new subscriber of what exists already.
func (c *Core) replayAdvisories(f *feed) {
	// Every Java connection comes through here for the temporary destinations alone.
	for _, d := range c.temporaries.items {
		c.adviseDestination(f, record.DestinationAdded, d)
	}
	if !slices.ContainsFunc(f.topics, func(t record.Destination) bool {
		return isAdvisory(t) && t != temporaryQueueAdvisories && t != temporaryTopicAdvisories
	}) {
		return
	}
	for _, d := range c.destinations.items {
		if d.owner == nil {
			c.adviseDestination(f, record.DestinationAdded, d)
		}
	}
	for _, conn := range c.conns.items {
		c.adviseConnection(f, record.ConnectionAdded, conn)
		for _, consumer := range conn.consumers.items {
			c.adviseConsumer(f, record.ConsumerAdded, consumer)
		}
		for _, p := range conn.producers.items {
			c.adviseProducer(f, record.ProducerAdded, p)
		}
	}
}

func (c *Core) adviseDestination(only *feed, kind record.AdvisoryKind, d *destination) {
	if isAdvisory(d.name) {
		return
	}
	c.advise(only, destinationAdvisories[d.name.Kind], func() (*record.Advisory, primitive.Map) {
		return &record.Advisory{Kind: kind, Destination: d.name}, nil
	})
}

func (c *Core) adviseConnection(only *feed, kind record.AdvisoryKind, conn *Conn) {
	c.advise(only, connectionAdvisories, func() (*record.Advisory, primitive.Map) {
		info := &conn.info
		return &record.Advisory{
			Kind: kind, Subject: record.Handle{Connection: info.ID}, ClientID: info.ClientID, User: info.User, Address: info.Address,
		}, nil
	})
}

// audienceKey counts the producers or the consumers that name a destination.
type audienceKey struct {
	destination record.Destination
	producers   bool
}

// countAudience applies a change unless the advisory is a replay, and returns the count.
func (c *Core) countAudience(only *feed, key audienceKey, added bool) primitive.Value {
	n := c.audiences[key]
	switch {
	case only != nil:
	case added:
		n++
		c.audiences[key] = n
	case n == 1:
		n = 0
		delete(c.audiences, key)
	default:
		n--
		c.audiences[key] = n
	}
	return primitive.Int(int32(n))
}

func (c *Core) adviseConsumer(only *feed, kind record.AdvisoryKind, consumer *Consumer) {
	spec := &consumer.spec
	if isAdvisory(spec.Destination) {
		return
	}
	count := c.countAudience(only, audienceKey{spec.Destination, false}, kind == record.ConsumerAdded)
	c.advise(only, advisoryTopicAbout("Consumer", spec.Destination), func() (*record.Advisory, primitive.Map) {
		return &record.Advisory{
			Kind: kind, Subject: spec.Handle, Destination: spec.Destination, ClientID: consumer.conn.info.ClientID,
			Selector: selectorText(spec.Selector), Subscription: spec.Subscription, Prefetch: int32(spec.Prefetch), Browser: spec.Browser,
		}, primitive.Map{"consumerCount": count}
	})
}

func (c *Core) adviseProducer(only *feed, kind record.AdvisoryKind, p *Producer) {
	if p.destination.IsZero() || isAdvisory(p.destination) {
		return
	}
	count := c.countAudience(only, audienceKey{p.destination, true}, kind == record.ProducerAdded)
	c.advise(only, advisoryTopicAbout("Producer", p.destination), func() (*record.Advisory, primitive.Map) {
		return &record.Advisory{Kind: kind, Subject: p.handle, Destination: p.destination}, primitive.Map{"producerCount": count}
	})
}

func (c *Core) adviseSubscriptionRemoved(s *subscription) {
	c.advise(nil, advisoryTopicAbout("Consumer", s.row.Topic), func() (*record.Advisory, primitive.Map) {
		return &record.Advisory{Kind: record.SubscriptionRemoved, ClientID: s.row.ClientID, Subscription: s.row.Name}, nil
	})
}

// adviseMessage announces what became of a message, with its header but not its content.
func (c *Core) adviseMessage(subject string, origin record.Destination, m *record.Message) {
	if m.Advisory != nil {
		return
	}
	c.advise(nil, advisoryTopicAbout(subject, origin), func() (*record.Advisory, primitive.Map) {
		header := m.Header
		header.Properties = slices.Clone(header.Properties) // or it would pin the content beside it
		// The first is spelt as ActiveMQ spells it.
		properties := primitive.Map{"orignalMessageId": primitive.String(m.ID.String()), "orignalDestination": primitive.String(origin.String())}
		return &record.Advisory{Kind: record.MessageAdvised, Destination: origin, Message: &header}, properties
	})
}
