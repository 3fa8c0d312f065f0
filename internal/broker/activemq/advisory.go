package activemq

import (
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/route"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

const advisoryType = "Advisory"

var (
	connectionAdvisories  = model.AdvisoryTopic("Connection")
	destinationAdvisories = map[model.DestinationKind]model.Destination{
		model.Queue:     model.AdvisoryTopic("Queue"),
		model.Topic:     model.AdvisoryTopic("Topic"),
		model.TempQueue: model.AdvisoryTopic("TempQueue"),
		model.TempTopic: model.AdvisoryTopic("TempTopic"),
	}
)

// topicAbout spells commas as ActiveMQ does, so that the name is not a composite.
func topicAbout(subject string, d model.Destination) model.Destination {
	kind := ".Topic."
	if d.IsQueue() {
		kind = ".Queue."
	}
	return model.AdvisoryTopic(subject + kind + strings.ReplaceAll(d.Name, ",", "&sbquo;"))
}

// audience is all subscribers of a topic (a route.Table), or one new subscriber (a route.Binding).
type audience interface {
	Announce(topic model.Destination, build func() *model.Message)
}

// advise calls build only if someone in the audience wants the topic.
func advise(b *broker.Broker, to audience, topic model.Destination, build func() (*model.Advisory, primitive.Map)) {
	to.Announce(topic, func() *model.Message {
		advisory, properties := build()
		if properties == nil {
			properties = primitive.Map{}
		}
		properties["originBrokerId"], properties["originBrokerName"] = primitive.String(b.Config.BrokerID), primitive.String(b.Config.BrokerName)
		return &model.Message{Header: model.Header{
			ID: b.Log.NextMessageID(), Destination: topic, Type: advisoryType, Timestamp: b.Clock.Now(), Arrival: b.Clock.Now(),
			Advisory: advisory, Properties: encodeMap(properties),
		}}
	})
}

// Advise publishes properties on the topic "ActiveMQ.Advisory." + subject.
func Advise(b *broker.Broker, subject string, properties primitive.Map) {
	advise(b, b.Routes, model.AdvisoryTopic(subject), func() (*model.Advisory, primitive.Map) { return nil, properties })
}

// Subscribed tells a new subscriber of what exists already. If that takes several locked calls, the answer to the subscriber
// waits, because Java refuses to reply to a temporary destination that it has not heard of.
func (x *extension) Subscribed(subscriber *consumer.Consumer, to *route.Binding) {
	b := x.broker
	if !slices.ContainsFunc(to.Topics(), func(t model.Destination) bool { return model.IsAdvisory(t) || model.HasWildcard(t) }) {
		return
	}
	r := &recital{extension: x, subscriber: subscriber, to: to}
	// Every Java connection subscribes for the temporary destinations alone, so the rest must cost it nothing.
	if slices.ContainsFunc(to.Topics(), func(t model.Destination) bool { return model.IsAdvisory(t) && !model.IsAboutTemporaries(t) }) {
		r.listAll()
	} else if !to.Wants(destinationAdvisories[model.TempQueue]) && !to.Wants(destinationAdvisories[model.TempTopic]) {
		return
	}
	r.temporaries = slices.Clone(b.Routes.Temporaries())
	subscriber.Client.Tracker.Repeat(r.tellNext, adviseWork)
}

// adviseWork is what building and sending one message counts for in a slice.
const adviseWork = 3

func (x *extension) DestinationAdded(d *route.Destination) {
	x.adviseDestination(x.broker.Routes, model.DestinationAdded, d)
}

func (x *extension) DestinationRemoved(d *route.Destination) {
	x.adviseDestination(x.broker.Routes, model.DestinationRemoved, d)
}

func (x *extension) adviseDestination(to audience, kind model.AdvisoryKind, d *route.Destination) {
	if model.IsAdvisory(d.Name) {
		return
	}
	advise(x.broker, to, destinationAdvisories[d.Name.Kind], func() (*model.Advisory, primitive.Map) {
		return &model.Advisory{Kind: kind, Destination: d.Name}, nil
	})
}

func (x *extension) ConnectionAdded(conn *broker.Conn) {
	x.adviseConnection(x.broker.Routes, model.ConnectionAdded, conn)
}

func (x *extension) ConnectionRemoved(conn *broker.Conn) {
	x.adviseConnection(x.broker.Routes, model.ConnectionRemoved, conn)
}

func (x *extension) adviseConnection(to audience, kind model.AdvisoryKind, conn *broker.Conn) {
	advise(x.broker, to, connectionAdvisories, func() (*model.Advisory, primitive.Map) {
		info := &conn.Info
		return &model.Advisory{
			Kind: kind, Subject: model.Handle{Connection: info.ID}, ClientID: info.ClientID, User: info.User, Address: info.Address,
		}, nil
	})
}

func (x *extension) ConsumerAdded(c *consumer.Consumer) {
	x.consumers[c.Spec.Destination]++
	x.adviseConsumer(x.broker.Routes, model.ConsumerAdded, c)
}

func (x *extension) ConsumerRemoved(c *consumer.Consumer) {
	if x.consumers[c.Spec.Destination]--; x.consumers[c.Spec.Destination] == 0 {
		delete(x.consumers, c.Spec.Destination)
	}
	x.adviseConsumer(x.broker.Routes, model.ConsumerRemoved, c)
}

func (x *extension) adviseConsumer(to audience, kind model.AdvisoryKind, c *consumer.Consumer) {
	spec := &c.Spec
	if model.IsAdvisory(spec.Destination) {
		return
	}
	advise(x.broker, to, topicAbout("Consumer", spec.Destination), func() (*model.Advisory, primitive.Map) {
		return describeConsumer(kind, c), primitive.Map{"consumerCount": primitive.Int(int32(x.consumers[spec.Destination]))}
	})
}

func describeConsumer(kind model.AdvisoryKind, c *consumer.Consumer) *model.Advisory {
	spec := &c.Spec
	return &model.Advisory{
		Kind: kind, Subject: spec.Handle, Destination: spec.Destination, ClientID: c.Client.Info.ClientID,
		Selector: model.SelectorText(spec.Selector), Subscription: spec.Subscription, Prefetch: int32(spec.Prefetch), Browser: spec.Browser,
	}
}

func (x *extension) ProducerAdded(p *broker.Producer) {
	x.adviseProducer(x.broker.Routes, model.ProducerAdded, p)
}

func (x *extension) ProducerRemoved(p *broker.Producer) {
	x.adviseProducer(x.broker.Routes, model.ProducerRemoved, p)
}

func (x *extension) adviseProducer(to audience, kind model.AdvisoryKind, p *broker.Producer) {
	if p.Destination.IsZero() || model.IsAdvisory(p.Destination) {
		return
	}
	advise(x.broker, to, topicAbout("Producer", p.Destination), func() (*model.Advisory, primitive.Map) {
		count := primitive.Int(int32(x.broker.Routes.Producers(p.Destination)))
		return &model.Advisory{Kind: kind, Subject: p.Handle, Destination: p.Destination}, primitive.Map{"producerCount": count}
	})
}

func (x *extension) SubscriptionRemoved(s *route.Subscription) {
	row := s.Row()
	advise(x.broker, x.broker.Routes, topicAbout("Consumer", row.Topic), func() (*model.Advisory, primitive.Map) {
		return &model.Advisory{Kind: model.SubscriptionRemoved, ClientID: row.ClientID, Subscription: row.Name}, nil
	})
}

func (x *extension) MessageExpired(origin model.Destination, m *model.Message) {
	x.adviseHeader(topicAbout("Expired", origin), origin, &m.Header, nil)
}

func (x *extension) MessageDeadLettered(origin model.Destination, m *model.Message) {
	x.adviseHeader(topicAbout("MessageDLQd", origin), origin, &m.Header, nil)
}

// adviseHeader announces what became of a message in origin, with its header but not its content. properties may be nil.
func (x *extension) adviseHeader(topic, origin model.Destination, h *model.Header, properties primitive.Map) {
	if h.Advisory != nil {
		return
	}
	advise(x.broker, x.broker.Routes, topic, func() (*model.Advisory, primitive.Map) {
		header := *h
		// The properties share a buffer with the content, which the advisory must not keep in memory.
		header.Properties = slices.Clone(header.Properties)
		if properties == nil {
			properties = primitive.Map{}
		}
		// Both names are spelt as ActiveMQ spells them.
		properties["orignalMessageId"], properties["orignalDestination"] = primitive.String(h.ID.String()), primitive.String(origin.String())
		return &model.Advisory{Kind: model.MessageAdvised, Destination: origin, Message: &header}, properties
	})
}
