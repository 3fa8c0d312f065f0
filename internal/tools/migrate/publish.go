package migrate

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/tools/migrate/merge"
)

// A publication moves from KeelMQ to ActiveMQ the subscriptions that share a topic. It first reads their backlogs
// without taking them, so that a group that ActiveMQ cannot hold is refused before anything has changed.
type publication struct {
	*session
	*merge.Plan
	group []*subscription
	// largest is the size of the largest message.
	largest int
	// renumbered marks the subscriptions that the target had before this migration. ActiveMQ would take
	// a message that one of them has seen for a duplicate.
	renumbered []bool
}

// errBacklogChanged means that a message has expired or gone since the backlogs were read.
var errBacklogChanged = errors.New("the backlog keeps changing: stop the topic's publishers and subscribers")

func (s *session) publishBacklogs(group []*subscription) error {
	if !s.source.keelMQ {
		return errors.New("durable subscriptions move only to or from KeelMQ")
	}
	for fruitless := 0; ; {
		p := &publication{session: s, group: group, largest: 1, Plan: merge.New(len(group))}
		order, err := p.plan()
		if err != nil || s.DryRun {
			return err
		}
		before := s.done
		if err = p.run(order); !errors.Is(err, errBacklogChanged) {
			return err
		}
		if s.done == before {
			if fruitless++; fruitless == maxPasses {
				return err
			}
		}
	}
}

func (p *publication) plan() ([]int32, error) {
	existing, _, err := p.target.subscriptions()
	if err != nil {
		return nil, fmt.Errorf("cannot list the target's subscriptions: %w", err)
	}
	p.renumbered = make([]bool, len(p.group))
	filters := make([]filter, len(p.group))
	for i, sub := range p.group {
		filters[i] = filterOf(topicNamed(sub.topic), sub.selector)
		at := slices.IndexFunc(existing, func(o subscription) bool { return o.subscriptionKey == sub.subscriptionKey })
		if at < 0 {
			continue
		}
		if existing[at].definition != sub.definition {
			return nil, errOtherDefinition(sub)
		}
		p.Backlogs[i].Exists = true
		p.renumbered[i] = !strings.HasPrefix(existing[at].lastConnection, idPrefix+tagOf(p.source, p.target))
		existing = slices.Delete(existing, at, at+1)
	}
	others := &bystanders{target: p.target, durable: existing}
	for i, sub := range p.group {
		browser := sub.consumerInfo(0)
		_, err := p.source.browseEach(browser, math.MaxInt64, func(d *openwire.MessageDispatch) (bool, error) {
			p.largest = max(p.largest, d.Message.WindowBytes())
			return true, p.Add(int32(i), identityOf(d), func() (matchedBy []int32, err error) {
				header := headerOf(d)
				for j, f := range filters {
					if f.accepts(header) {
						matchedBy = append(matchedBy, int32(j))
					}
				}
				return matchedBy, others.check(d, header)
			})
		})
		if err != nil {
			for _, queue := range others.fed {
				p.fed[queue] = sub
			}
			return nil, err
		}
	}
	if err := others.close(); err != nil {
		return nil, err
	}
	order, err := p.Order()
	if c, ok := errors.AsType[merge.Conflict](err); ok {
		err = fmt.Errorf("%s %s", p.group[c.Backlog], c.Reason)
	}
	return order, err
}

// awaitedBy names a subscription that has stayed at the source, and that ActiveMQ could not take once it had the queue.
// A probe finds only the queues that exist, so the others are known by the default names of virtual topics.
func (s *session) awaitedBy(queue string) string {
	if sub := s.fed[queue]; sub != nil {
		return sub.String()
	}
	if parts := strings.SplitN(queue, ".", 3); !s.target.keelMQ && model.Covers("Consumer.*.VirtualTopic.>", queue) {
		for _, sub := range s.durables {
			if sub.Problem != "" && sub.overlaps(parts[2:]) {
				return sub.Name
			}
		}
	}
	return ""
}

// tap is a relay whose deliveries wait for their turn.
type tap struct {
	relay
	waiting []*openwire.MessageDispatch
}

func (p *publication) run(order []int32) error {
	producer, err := p.target.addProducer(openwire.Destination{})
	if err != nil {
		return err
	}
	taps := make([]*tap, len(p.group))
	var relays []*relay
	for i, sub := range p.group {
		if len(p.Backlogs[i].Messages) == 0 {
			continue
		}
		// All the windows together hold at most half a batch's bytes.
		window := min(max(p.batchBytes/2/p.largest/len(p.group), 1), p.batchMessages, maxBatchMessages/2)
		t := &tap{relay: relay{state: p.subscriptionState(sub), queue: topicNamed(sub.topic), producers: []openwire.ProducerID{producer}, fixedWindow: true}}
		info := sub.consumerInfo(window)
		err := p.source.subscribe(info, func(d *openwire.MessageDispatch) error {
			t.waiting = append(t.waiting, d)
			return nil
		})
		if err != nil {
			return err
		}
		t.consumer, taps[i], relays = info.ConsumerID, t, append(relays, &t.relay)
	}
	for _, at := range order {
		if err = p.publish(&p.Messages[at], taps); err != nil && !errors.Is(err, errBacklogChanged) {
			return err
		}
		if err = cmp.Or(err, p.stop.Err()); err != nil {
			break
		}
	}
	for _, r := range relays {
		r.producers = nil
	}
	if err := cmp.Or(p.closeRelays(relays...), err); err != nil {
		return err
	}
	for i := range int32(len(p.group)) {
		if err := p.create(i); err != nil {
			return err
		}
	}
	_, err = p.target.call(&openwire.RemoveInfo{ObjectID: producer})
	return err
}

// publish adds one message to the open batch: one send, and an acknowledgement for each subscription that holds it.
func (p *publication) publish(m *merge.Message, taps []*tap) error {
	renumber := m.Repeated
	for _, b := range m.HeldBy {
		if err := p.awaitDelivery(taps[b]); err != nil {
			return err
		}
		if identityOf(taps[b].waiting[0]) != m.Identity {
			return errBacklogChanged
		}
		renumber = renumber || p.renumbered[b]
	}
	for _, b := range m.HeldBy {
		if err := p.create(b); err != nil {
			return err
		}
	}
	var last *tap
	var d *openwire.MessageDispatch
	redeliveries := int32(math.MaxInt32)
	for _, b := range m.HeldBy {
		last, d = taps[b], taps[b].waiting[0]
		last.waiting[0], last.waiting = nil, last.waiting[1:]
		redeliveries = min(redeliveries, d.RedeliveryCounter)
		if err := p.take(&last.relay, d); err != nil {
			return err
		}
	}
	if d.RedeliveryCounter = redeliveries; renumber {
		p.renumber(d.Message, last.producers[0])
	}
	if err := p.give(&last.relay, d); err != nil || !p.open.full(p.batchMessages, p.batchBytes) {
		return err
	}
	return p.commit()
}

// awaitDelivery commits the open batch if the source pauses, since the tap's window may be used up.
func (p *publication) awaitDelivery(t *tap) error {
	for len(t.waiting) == 0 {
		patience := batchLinger
		if p.open == nil {
			patience = p.stuckAfter
		}
		switch arrived, err := p.source.step(patience); {
		case err != nil:
			return err
		case arrived:
		case p.open == nil:
			return errBacklogChanged
		default:
			if err := p.commit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// create makes a subscription at the target, unless it exists. It commits the open batch first, since ActiveMQ gives
// a transaction's messages to the subscriptions that exist at the commit.
func (p *publication) create(b int32) error {
	if p.Backlogs[b].Exists {
		return nil
	}
	if err := p.commit(); err != nil {
		return err
	}
	p.Backlogs[b].Exists = true
	return p.asSubscriber(p.target, p.group[b], func(c *peer) error {
		info := p.group[b].consumerInfo(0)
		if err := c.subscribe(info, func(*openwire.MessageDispatch) error { return nil }); err != nil {
			return err
		}
		return c.unsubscribe(info.ConsumerID)
	})
}

// headerOf returns what a selector can read of a delivery.
func headerOf(d *openwire.MessageDispatch) *model.Header {
	m := d.Message
	return &model.Header{
		ID: model.MessageID{Text: m.MessageID.String()}, Destination: modelDestination(d.Destination),
		OriginalDestination: modelDestination(m.OriginalDestination), ReplyTo: modelDestination(m.ReplyTo),
		CorrelationID: m.CorrelationID, Type: m.JMSType, UserID: m.UserID, GroupID: m.GroupID, GroupSequence: m.GroupSequence,
		Timestamp: m.Timestamp, Expiration: m.Expiration, Arrival: m.BrokerInTime, Properties: m.Properties,
		Priority: uint8(m.Priority), Blank: uint8(m.Empty), Persistent: m.Persistent,
	}
}

func modelDestination(d openwire.Destination) model.Destination {
	return model.Destination{Kind: model.DestinationKind(d.Kind), Name: d.Name}
}

func identityOf(d *openwire.MessageDispatch) merge.Identity {
	sum := sha256.Sum256([]byte(d.Message.MessageID.String() + "\x00" + d.Destination.Name))
	return merge.Identity(sum[:])
}

// groupByTopic splits subscriptions into groups that have no topic in common.
func groupByTopic(all []*subscription) (groups [][]*subscription) {
	for rest := slices.Clone(all); len(rest) > 0; {
		group := []*subscription{rest[0]}
		rest = rest[1:]
		for i := 0; i < len(group); i++ {
			topics := group[i].topics()
			rest = slices.DeleteFunc(rest, func(sub *subscription) bool {
				if !sub.overlaps(topics) {
					return false
				}
				group = append(group, sub)
				return true
			})
		}
		groups = append(groups, group)
	}
	return groups
}
