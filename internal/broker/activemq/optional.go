package activemq

import (
	"github.com/keelmq/keelmq/internal/broker/consumer"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// These are the advisories that a destination's policy turns on. None is ever about an advisory, so none can cause another.

// optionalTopicAbout differs from topicAbout for a temporary destination, as ActiveMQ's names do.
func optionalTopicAbout(subject string, d model.Destination) model.Destination {
	switch d.Kind {
	case model.TempQueue:
		return model.AdvisoryTopic(subject + ".TempQueue." + d.Name)
	case model.TempTopic:
		return model.AdvisoryTopic(subject + ".TempTopic." + d.Name)
	default:
		return topicAbout(subject, d)
	}
}

func (x *extension) MessageArrived(in model.Destination, m *model.Message) {
	x.adviseHeader(optionalTopicAbout("MessageDelivered", in), in, &m.Header, nil)
}

func (x *extension) MessageConsumed(from model.Destination, h *model.Header) {
	x.adviseHeader(optionalTopicAbout("MessageConsumed", from), from, h, nil)
}

func (x *extension) MessageDropped(backlog *queue.Queue, m *model.Message) {
	if m.Advisory != nil || len(backlog.Attachments()) == 0 {
		return
	}
	properties := primitive.Map{
		"consumerId":     primitive.String(consumer.Of(backlog.Attachments()[0]).Spec.Handle.String()),
		"discardedCount": primitive.Int(int32(backlog.Counts().Dropped)),
	}
	x.afterPublishing(func() {
		x.adviseHeader(optionalTopicAbout("MessageDiscarded", m.Destination), m.Destination, &m.Header, properties)
	})
}

// MessageUnwanted sends a copy of the whole message. Like ActiveMQ, it ignores a persistent message.
func (x *extension) MessageUnwanted(in model.Destination, m *model.Message) {
	if m.Persistent || m.Advisory != nil || model.IsAdvisory(in) {
		return
	}
	topic := topicAbout("NoConsumer", in)
	announce := func() {
		x.broker.Routes.Announce(topic, func() *model.Message {
			unwanted := &model.Message{Header: m.Header, Content: m.Content}
			unwanted.Destination, unwanted.Advisory = topic, &model.Advisory{Kind: model.MessageUnwanted, Destination: in}
			return unwanted
		})
	}
	if in.IsQueue() {
		announce()
	} else {
		x.afterPublishing(announce)
	}
}

// afterPublishing puts off an advisory about a message that a topic may be handing to its subscribers.
// A second publication must not start until that one has ended, because all publications share one commit.Body.
func (x *extension) afterPublishing(announce func()) {
	if x.postponed = append(x.postponed, announce); len(x.postponed) == 1 {
		x.broker.Clock.Later(x.announcePostponed)
	}
}

func (x *extension) announcePostponed() {
	postponed := x.postponed
	x.postponed = nil
	for _, announce := range postponed {
		announce()
	}
}

// SendBlocked reports the bytes that the queue holds, whichever limit it has reached.
func (x *extension) SendBlocked(in model.Destination, full *queue.Queue) {
	if model.IsAdvisory(in) {
		return
	}
	advise(x.broker, x.broker.Routes, optionalTopicAbout("FULL", in), func() (*model.Advisory, primitive.Map) {
		name := full.String()
		if x.broker.Disk.Full() != nil {
			name = "disk"
		}
		return &model.Advisory{Destination: in}, primitive.Map{"usageName": primitive.String(name), "usageCount": primitive.Long(full.Used().Bytes)}
	})
}

func (x *extension) ConsumerSlow(c *consumer.Consumer, from model.Destination) {
	advise(x.broker, x.broker.Routes, optionalTopicAbout("SlowConsumer", from), func() (*model.Advisory, primitive.Map) {
		return describeConsumer(model.ConsumerAdded, c), primitive.Map{"consumerId": primitive.String(c.Spec.Handle.String())}
	})
}
