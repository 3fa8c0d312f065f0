package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// unknown stands for a number that a broker does not report.
const unknown = -1

func queueNamed(name string) openwire.Destination {
	return openwire.Destination{Kind: openwire.Queue, Name: name}
}

func topicNamed(name string) openwire.Destination {
	return openwire.Destination{Kind: openwire.Topic, Name: name}
}

func isRefusal(err error) bool {
	_, refused := errors.AsType[refusal](err)
	_, lost := errors.AsType[lostError](err)
	return refused && !lost
}

func unlessRefusal(err error) error {
	if isRefusal(err) {
		return nil
	}
	return err
}

// openReplies opens the temporary queue on which the broker's services answer.
func (c *peer) openReplies() error {
	if !c.replies.IsZero() {
		return nil
	}
	replies := c.conn.NewTempQueue()
	if _, err := c.call(&openwire.DestinationInfo{ConnectionID: c.conn.ID, Destination: replies}); err != nil {
		return err
	}
	err := c.subscribe(&openwire.ConsumerInfo{Destination: replies, PrefetchSize: 500, DispatchAsync: true}, func(d *openwire.MessageDispatch) error {
		c.onReply(d.Message)
		return c.request(ackOf(d, openwire.AckStandard), nil)
	})
	if err == nil {
		c.replies = replies
	}
	return err
}

// ask sends a request to one of a broker's services, and calls each with every reply. A broker that lacks the service
// sends nothing at all. So after the request, ask sends a message of its own to the reply queue, and stops when that
// message arrives. That message also shows the broker's time. If service is zero, the request goes to the reply queue.
func (c *peer) ask(service openwire.Destination, properties primitive.Map, each func(*openwire.Message)) error {
	producer, err := c.sender()
	if err = cmp.Or(err, c.openReplies()); err != nil {
		return err
	}
	request := c.newMessage(producer, cmp.Or(service, c.replies))
	end, ended := c.newMessage(producer, c.replies), false
	request.ReplyTo, end.Priority = c.replies, 0
	if request.Properties, err = primitive.AppendMap(nil, properties); err != nil {
		return err
	}
	var sentAt time.Time
	c.onReply = func(m *openwire.Message) {
		if m.MessageID.ProducerID != producer {
			each(m)
		} else if m.MessageID.ProducerSequenceID == end.MessageID.ProducerSequenceID {
			ended, c.clock, c.clockAfter, c.clockBefore = true, m.BrokerInTime, sentAt, time.Now()
		}
	}
	if _, err := c.call(request); err != nil {
		return err
	}
	sentAt = time.Now()
	if _, err := c.call(end); err != nil {
		return err
	}
	return c.await(func() bool { return ended })
}

// greet refuses a KeelMQ that lacks the migration service.
func (c *peer) greet() error {
	if c.greeted {
		return nil
	}
	request := primitive.Map{model.MigrationAction: primitive.String(model.Hello)}
	err := c.ask(topicNamed(model.MigrationService.Name), request, func(*openwire.Message) { c.greeted = true })
	if err == nil && !c.greeted {
		return c.cannot("that takes a later release of KeelMQ, so upgrade it")
	}
	return err
}

// askMigrationService adds the action to request, and calls each with the body of every reply.
func (c *peer) askMigrationService(action string, request primitive.Map, each func(primitive.Map)) error {
	if err := c.greet(); err != nil {
		return err
	}
	request[model.MigrationAction] = primitive.String(action)
	return c.ask(topicNamed(model.MigrationService.Name), request, func(m *openwire.Message) { each(figuresOf(m)) })
}

// figuresOf returns the body of a service's reply, or nil if it has none.
func figuresOf(m *openwire.Message) primitive.Map {
	figures, err := m.Body().Map(1 << 20)
	if err != nil {
		return nil
	}
	return figures
}

// figures asks a statistics service, and returns the replies that are not empty.
func (c *peer) figures(service openwire.Destination) (all []primitive.Map, err error) {
	err = c.ask(service, nil, func(m *openwire.Message) {
		if figures := figuresOf(m); len(figures) > 0 {
			all = append(all, figures)
		}
	})
	return all, err
}

// advised subscribes to an advisory topic, and calls each with the current state, which a broker replays to a new
// subscriber.
func (c *peer) advised(topic string, each func(openwire.Object)) error {
	// Without DispatchAsync, ActiveMQ writes the replay ahead of its answer.
	consumer := &openwire.ConsumerInfo{Destination: topicNamed("ActiveMQ.Advisory." + topic), PrefetchSize: math.MaxInt32 / 4}
	err := c.subscribe(consumer, func(d *openwire.MessageDispatch) error {
		each(d.Message.DataStructure)
		return nil
	})
	if err == nil {
		_, err = c.call(&openwire.SessionInfo{SessionID: consumer.ConsumerID.Session()})
	}
	if err != nil {
		return err
	}
	return c.unsubscribe(consumer.ConsumerID)
}

// probeStatistics finds out whether the source reports its queues' depths. It asks on a topic, so that the request is
// not stored if the source has no statistics service.
func (s *session) probeStatistics() error {
	figures, err := s.source.figures(topicNamed("ActiveMQ.Statistics.Broker"))
	if s.statistics = len(figures) > 0; isRefusal(err) {
		return nil
	}
	return err
}

// listQueues returns the source's queues that match a pattern, with their depths if the source reports them.
func (s *session) listQueues(pattern string) (map[string]int64, error) {
	depths := map[string]int64{}
	if s.statistics {
		all, err := s.source.figures(queueNamed("ActiveMQ.Statistics.Destination." + pattern))
		if s.statistics = !isRefusal(err); s.statistics {
			for _, figures := range all {
				depths[strings.TrimPrefix(figures["destinationName"].Text(), "queue://")] = figures["size"].Int64()
			}
			return depths, err
		}
	}
	err := s.source.advised("Queue", func(o openwire.Object) {
		if info, ok := o.(*openwire.DestinationInfo); ok && info.Destination.Kind == openwire.Queue && model.Match(pattern, info.Destination.Name) {
			if depths[info.Destination.Name] = unknown; info.Operation == openwire.DestinationRemove {
				delete(depths, info.Destination.Name)
			}
		}
	})
	return depths, err
}

// chosenQueues returns the queues to move, in the order to move them.
func (s *session) chosenQueues() ([]Queue, error) {
	if len(s.Queues) == 0 {
		return nil, nil
	}
	depths, err := s.listQueues(">")
	if err != nil && !isRefusal(err) {
		return nil, err
	}
	patterns := slices.ContainsFunc(s.Queues, model.IsPattern)
	switch {
	case err != nil && patterns:
		return nil, fmt.Errorf("cannot list the queues (%w): name each one, or let the user read ActiveMQ.Advisory.Queue", err)
	case len(depths) == 0 && patterns && !s.statistics && !s.Follow && !s.source.advises():
		return nil, fmt.Errorf("%s lists no queue: if it has advisorySupport off, name each one", s.source.name)
	}
	listed := len(depths) > 0 || s.statistics
	maps.DeleteFunc(depths, func(name string, depth int64) bool {
		return depth == 0 && !s.needsQueue(name) || strings.HasPrefix(name, "ActiveMQ.Statistics.") || strings.HasPrefix(name, markerPrefix)
	})
	chosen := map[string]int64{}
	for _, pattern := range s.Queues {
		found := false
		for name, depth := range depths {
			if model.Covers(pattern, name) {
				chosen[name], found = depth, true
			}
		}
		switch {
		case found || pattern == ">" || !s.Follow && s.hasScheduleFor(pattern):
		case listed && !s.Follow:
			return nil, fmt.Errorf("%s has no queue that matches %q: a dry run without names lists them", s.source.name, pattern)
		case !model.IsPattern(pattern):
			chosen[pattern] = unknown
		}
	}
	var queues []Queue
	for _, name := range slices.Sorted(maps.Keys(chosen)) {
		queues = append(queues, Queue{Name: name, Left: chosen[name]})
	}
	// A queue whose name is a pattern goes last. Its consumer also receives from the queues that match, and those are
	// empty by then.
	patterned := slices.DeleteFunc(slices.Clone(queues), func(q Queue) bool { return !model.IsPattern(q.Name) })
	return append(slices.DeleteFunc(queues, func(q Queue) bool { return model.IsPattern(q.Name) }), patterned...), nil
}

// advises reports whether a broker sends advisories. If it does, it tells a subscriber of the subscriber's own connection.
func (c *peer) advises() (advises bool) {
	err := c.advised("Connection", func(openwire.Object) { advises = true })
	return advises && err == nil
}

// needsQueue reports whether a queue must be created at the target even if it is empty. ActiveMQ lists the pattern of
// every wildcard consumer as a queue, but only the pattern of a virtual topic's consumer collects messages.
func (s *session) needsQueue(name string) bool {
	return !model.IsPattern(name) || s.source.keelMQ || strings.HasPrefix(name, "Consumer.")
}

// browse counts a queue's messages, and stops at limit.
func (c *peer) browse(queue string, limit int64, counted func()) (int64, error) {
	return c.browseEach(&openwire.ConsumerInfo{Destination: queueNamed(queue)}, limit, func(d *openwire.MessageDispatch) (bool, error) {
		own := !model.IsPattern(queue) || d.Destination.Name == queue
		if own {
			counted()
		}
		return own, nil
	})
}

// browseEach calls each with the messages of a queue or a subscription, until each has reported true for limit of them.
func (c *peer) browseEach(browser *openwire.ConsumerInfo, limit int64, each func(*openwire.MessageDispatch) (bool, error)) (n int64, err error) {
	ended := false
	browser.Browser, browser.PrefetchSize, browser.DispatchAsync = true, int32(min(limit, 500)), true
	err = c.subscribe(browser, func(d *openwire.MessageDispatch) error {
		if ended = ended || d.Message == nil || n == limit; ended {
			return nil
		}
		counts, err := each(d)
		if counts {
			n++
		}
		return cmp.Or(err, c.request(ackOf(d, openwire.AckStandard), nil))
	})
	if err == nil {
		err = c.await(func() bool { return ended || n == limit })
	}
	if err != nil {
		return 0, err
	}
	return n, c.unsubscribe(browser.ConsumerID)
}

// remaining returns how many messages a queue still holds. unknown means at least one.
func (s *session) remaining(queue string) (int64, error) {
	if s.statistics {
		depths, err := s.listQueues(queue)
		if err != nil || s.statistics {
			return max(depths[queue], 0), err
		}
	}
	n, err := s.source.browse(queue, 1, func() {})
	return n * unknown, err
}

// checkLoop refuses a queue that another run is forwarding the opposite way. It looks for that run's consumer and its
// producer, so it finds the run even if one of the brokers sends no advisories.
func (s *session) checkLoop(queue string) error {
	reverse, loop := idPrefix+tagOf(s.target, s.source), false
	look := func(o openwire.Object) {
		switch o := o.(type) {
		case *openwire.ConsumerInfo:
			loop = loop || !o.Browser && strings.HasPrefix(string(o.ConsumerID.ConnectionID), reverse)
		case *openwire.ProducerInfo:
			loop = loop || strings.HasPrefix(string(o.ProducerID.ConnectionID), reverse)
		}
	}
	for c, topic := range map[*peer]string{s.target: "Consumer.Queue.", s.source: "Producer.Queue."} {
		if err := c.advised(topic+queue, look); err != nil && !isRefusal(err) {
			return err
		}
	}
	if loop {
		return errors.New("another keelmq migrate is moving it the other way, so its messages would go round for ever: stop that one first")
	}
	return nil
}
