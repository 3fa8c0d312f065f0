package migrate

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

// bystanders finds out whether a message that is published on ActiveMQ would reach anyone but the subscriptions being moved.
//
// ActiveMQ lists its subscribers, but not its virtual and composite topics. So check sends a probe: a copy of the
// message without its body, which has expired. No consumer gets the probe, but each destination that the probe
// reaches announces its expiry. The probe cannot be in a transaction, which would hold those advisories back.
type bystanders struct {
	target *peer
	// durable is the target's other durable subscriptions.
	durable []subscription

	// The rest is set by open.
	subscribers map[string]filter
	producer    openwire.ProducerID
	consumers   []openwire.ConsumerID
	// reached collects the advisory topics that speak of the current probe.
	reached []string
	// fed is the queues that a probe has reached.
	fed []string
	// probed has the digests of the recent probes, since equal headers take an equal route.
	probed map[[sha256.Size]byte]bool
}

const maxProbesRemembered = 10_000

// filter is the messages that a subscriber wants.
type filter struct {
	topics   []string
	selector *selector.Selector
}

// filterOf accepts every message of the topics if the selector is one that only ActiveMQ knows, such as XPATH.
func filterOf(d openwire.Destination, text string) filter {
	parsed, _ := selector.Parse(text)
	return filter{membersOf(d, model.Topic), parsed}
}

func (f filter) accepts(h *model.Header) bool {
	return slices.ContainsFunc(f.topics, func(topic string) bool { return model.Match(topic, h.Destination.Name) }) &&
		new(model.Meter).Selects(f.selector, h, 0)
}

func (b *bystanders) open() (err error) {
	c := b.target
	b.subscribers, b.probed = map[string]filter{}, map[[sha256.Size]byte]bool{}
	for _, sub := range b.durable {
		b.subscribers["the durable subscription "+sub.String()] = filterOf(topicNamed(sub.topic), sub.selector)
	}
	err = c.advised("Consumer.>", func(o openwire.Object) {
		if info, ok := o.(*openwire.ConsumerInfo); ok && info.SubscriptionName == "" {
			b.subscribers["the subscriber "+info.ConsumerID.String()] = filterOf(info.Destination, info.Selector)
		}
	})
	if err == nil {
		b.producer, err = c.addProducer(openwire.Destination{})
	}
	for _, subject := range []string{"Expired.>", "MessageDLQd.>"} {
		// Without DispatchAsync, ActiveMQ writes an advisory ahead of its answer to the probe.
		info := &openwire.ConsumerInfo{Destination: topicNamed(model.AdvisoryPrefix + subject), PrefetchSize: math.MaxInt32 / 4}
		if err == nil {
			err = c.subscribe(info, func(d *openwire.MessageDispatch) error {
				if m, ok := d.Message.DataStructure.(*openwire.Message); ok && m.MessageID.ProducerID == b.producer {
					b.reached = append(b.reached, strings.TrimPrefix(d.Message.Destination.Name, model.AdvisoryPrefix))
				}
				return c.request(ackOf(d, openwire.AckStandard), nil)
			})
			b.consumers = append(b.consumers, info.ConsumerID)
		}
	}
	if isRefusal(err) {
		return fmt.Errorf("cannot tell who else would get its messages: %w", err)
	}
	return err
}

// check returns an error unless only the subscriptions being moved would get a message.
func (b *bystanders) check(d *openwire.MessageDispatch, header *model.Header) error {
	if b.subscribers == nil {
		if err := b.open(); err != nil {
			return err
		}
	}
	for name, f := range b.subscribers {
		if f.accepts(header) {
			return fmt.Errorf("ActiveMQ would also give its messages to %s of %s: stop or remove that at the target", name, header.Destination)
		}
	}
	m := d.Message
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %d %x", d.Destination.Name, m.JMSType, m.CorrelationID, m.GroupID, m.Priority, m.Properties))
	if b.probed[key] {
		return nil
	}
	if len(b.probed) == maxProbesRemembered {
		clear(b.probed)
	}
	b.probed[key], b.reached = true, nil
	// The probe has no timestamp, since timeStampingBrokerPlugin would give it a new time to live. Its target is a consumer that does not exist.
	probe := &openwire.Message{
		ProducerID: b.producer, MessageID: openwire.MessageID{ProducerID: b.producer, ProducerSequenceID: b.target.conn.NextID()},
		Destination: d.Destination, Expiration: 1, TargetConsumerID: b.target.conn.NewConsumerID(), ReplyTo: m.ReplyTo,
		JMSType: m.JMSType, CorrelationID: m.CorrelationID, GroupID: m.GroupID, Priority: m.Priority, Properties: m.Properties,
	}
	if err := keepFromScheduler(probe); err != nil {
		return err
	}
	if _, err := b.target.call(probe); err != nil {
		return err
	}
	return b.judge(d.Destination.Name)
}

func (b *bystanders) judge(topic string) error {
	own := "Expired.Topic." + topic
	var others []string
	for _, subject := range b.reached {
		if other, expired := strings.CutPrefix(subject, "Expired."); expired && subject != own {
			kind, name, _ := strings.Cut(other, ".")
			if others = append(others, strings.ToLower(kind)+"://"+name); kind == "Queue" {
				b.fed = append(b.fed, name)
			}
		}
	}
	switch {
	case others != nil:
		return fmt.Errorf("ActiveMQ would also copy its messages to %s: delete a virtual topic's queue at the target once it is empty, "+
			"or take out the forward for the move, and run again", strings.Join(others, ", "))
	case !slices.Contains(b.reached, own):
		return errors.New("cannot tell who else would get its messages: the target needs advisorySupport, and no plugin that changes expiry or forwards the topic")
	case len(b.reached) > 1:
		return errors.New("cannot tell who else would get its messages, since the target has put an empty probe in its dead-letter queue: " +
			"delete that, and turn off processNonPersistent for the topic during the move")
	}
	return nil
}

// close is needed only after success, since a failure ends the connection.
func (b *bystanders) close() error {
	if b.subscribers == nil {
		return nil
	}
	c := b.target
	_, err := c.call(&openwire.RemoveInfo{ObjectID: b.producer})
	for _, id := range b.consumers {
		if err == nil {
			err = c.unsubscribe(id)
		}
	}
	return err
}
