package migrate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// A batch ends at either limit, or when the source pauses. The messages that the source has already sent by then go
// into the next batch, so a consumer's window is at most half of each limit.
const (
	maxBatchMessages = 1000
	maxBatchBytes    = 16 << 20
)

// activeMQWindow is the fixed window on an ActiveMQ source, whose own memory limit bounds the bytes. It is large in
// order to keep the queue's order. ActiveMQ puts the messages that a consumer returns behind those that were returned
// earlier, such as a stopped application's prefetch or an earlier run's window. So if this run is killed, the order
// survives only if its window had taken all of those.
const activeMQWindow = 2000

// batch is the messages that have been sent to the target and not yet committed.
type batch struct {
	branch
	acks []*openwire.MessageAck
	// sends is less than the number of acknowledgements if several subscriptions share a message.
	sends, bytes int
	// moved counts the messages by relay, and byQueue by the queue or subscription that they were in.
	moved   map[*relay]int64
	byQueue map[*queueState]int64
	// failure is the first request that the target refused. The batch must not commit if there is one.
	failure error
	// answered counts the target's answers to sends. outOfRoom is set if the answers show that the target lacked the
	// memory for the whole batch.
	answered  int
	outOfRoom bool
}

// note records the target's answer to one request of the batch.
func (b *batch) note(err error) error {
	b.failure = cmp.Or(b.failure, err)
	return nil
}

func (b *batch) full(messages, bytes int) bool { return len(b.acks) >= messages || b.bytes >= bytes }

// errOutOfRoom ends a session, so that the next session can try smaller batches.
var errOutOfRoom = errors.New("the target has no room for a batch of this size")

// relay moves one queue, one durable subscription, or one scheduled message.
type relay struct {
	state *queueState
	// stamps are properties that tell KeelMQ where a message goes. scheduled is set for a scheduled message.
	stamps    primitive.Map
	scheduled bool
	queue     openwire.Destination
	consumer  openwire.ConsumerID
	// producers are the relay's producers at the target. The last one sends the messages.
	producers []openwire.ProducerID
	// On KeelMQ, the window starts at one message. It grows as far as the largest message so far allows.
	window, largest int
	fixedWindow     bool
	// began is the source's time at the first delivery. recent is set if the latest message reached the source after
	// that.
	began  int64
	recent bool
}

func (r *relay) addProducer(target *peer, to openwire.Destination) error {
	id, err := target.addProducer(to)
	r.producers = append(r.producers, id)
	return err
}

// queueError is a failure of one queue or job, or of some subscriptions. The rest can still move.
type queueError struct {
	states []*queueState
	error
}

func (e queueError) Unwrap() error { return e.error }

// failureOf blames an error on q, unless a new connection may cure it or it has been blamed already.
func failureOf(q *queueState, err error) error {
	if _, lost := errors.AsType[lostError](err); err == nil || lost {
		return err
	}
	if _, wrapped := errors.AsType[queueError](err); wrapped {
		return err
	}
	return queueError{[]*queueState{q}, err}
}

// forward passes a delivery on to the target at once, in the open batch.
func (s *session) forward(r *relay, d *openwire.MessageDispatch) error {
	if d.Message == nil {
		return nil
	}
	if err := s.take(r, d); err != nil {
		return err
	}
	return s.give(r, d)
}

// destinationOf returns where a delivery goes at the target.
func (r *relay) destinationOf(d *openwire.MessageDispatch) openwire.Destination {
	if !r.scheduled && (r.queue.IsTopic() || model.IsPattern(r.queue.Name)) {
		return d.Destination // the message may be from any destination that matches
	}
	return r.queue
}

// take adds a delivery's acknowledgement to the open batch, and opens one if need be.
func (s *session) take(r *relay, d *openwire.MessageDispatch) error {
	if s.open == nil {
		prefix := "keelmq-migrate-"
		if r.scheduled {
			prefix = model.ScheduleBatchPrefix
		}
		b := &batch{branch: s.newBranch(prefix, giving), moved: map[*relay]int64{}, byQueue: map[*queueState]int64{}}
		begin := s.target.transaction(openwire.TxBegin, b.branch)
		if err := s.target.request(begin, func(reply openwire.Reply) error { return b.note(s.target.check(reply)) }); err != nil {
			return err
		}
		s.open = b
	}
	b, m, state := s.open, d.Message, r.state
	kind := openwire.AckStandard
	if s.source.keelMQ {
		kind = openwire.AckIndividual // on KeelMQ, this kind opens the window before the commit
	}
	b.acks = append(b.acks, ackOf(d, kind))
	if from := r.destinationOf(d); from != r.queue && !from.IsTopic() {
		state = s.state(from.Name)
	}
	b.moved[r]++
	b.byQueue[state]++
	if r.began == 0 {
		r.began = m.BrokerOutTime
	}
	r.largest, r.recent = max(r.largest, m.WindowBytes()), m.BrokerInTime > r.began
	return nil
}

// readdress clears what the source has added to a message, and makes it a send in a transaction.
func readdress(m *openwire.Message, redeliveries int32, producer openwire.ProducerID, tx openwire.TransactionID) {
	// Keep the redelivered flag, but not the count. Each killed run would raise the count, and once it is high,
	// Java's client dead-letters the message before the application sees it.
	m.RedeliveryCounter, m.GroupFirstForConsumer = min(redeliveries, 1), false
	m.ProducerID, m.TransactionID, m.TargetConsumerID = producer, tx, openwire.ConsumerID{}
	m.OriginalTransactionID, m.MessageID.BrokerSequenceID, m.ReceivedByDFBridge = openwire.TransactionID{}, 0, false
}

// give sends a delivery that take has added to the open batch.
func (s *session) give(r *relay, d *openwire.MessageDispatch) error {
	b, m, id := s.open, d.Message, d.Message.MessageID
	b.sends++
	b.bytes += m.WindowBytes()
	queueFailure := func(err error) error {
		if err == nil {
			return nil
		}
		return failureOf(r.state, fmt.Errorf("message %s: %w", id, err))
	}
	m.Destination = r.destinationOf(d)
	readdress(m, d.RedeliveryCounter, r.producers[len(r.producers)-1], b.xid())
	if err := s.adapt(m, r.stamps); err != nil {
		return queueFailure(err)
	}
	place, earlier := b.sends, int(b.moved[r])-1
	return queueFailure(s.target.request(m, func(reply openwire.Reply) error {
		err := s.target.check(reply)
		b.answered++
		b.outOfRoom = b.outOfRoom || b.answered != place
		switch refused, ok := errors.AsType[refusal](err); {
		case ok && strings.HasSuffix(refused.Message, "while waiting for space"):
			// ActiveMQ sets a send aside when it has no room. If the send is in a transaction, ActiveMQ fails it once
			// there is room, so try again.
			b.outOfRoom, err = true, lostError{err}
		case ok && refused.JavaxClass() == openwire.ClassResourceAllocation:
			if b.outOfRoom = true; s.target.keelMQ && b.failure == nil && s.lowerWindow(r, earlier) {
				return b.note(errOutOfRoom)
			}
		}
		return b.note(queueFailure(err))
	}))
}

// lowerWindow lowers a queue's window after KeelMQ has accepted only some messages of a batch, and reports whether
// that can help. The new window is half of those messages, because the next batch starts before this one commits.
func (s *session) lowerWindow(r *relay, accepted int) bool {
	q, window := r.state, max(accepted/2, 1)
	if accepted == 0 || q.maxWindow != 0 && q.maxWindow <= window {
		return false
	}
	q.maxWindow = window
	return true
}

// within returns window, or the queue's own limit if that is lower.
func (q *queueState) within(window int) int { return min(window, cmp.Or(q.maxWindow, window)) }

// adapt changes what the target needs changed in a message.
func (s *session) adapt(m *openwire.Message, stamps primitive.Map) (err error) {
	has := func(name string) bool { return propertyOf(m, name).Kind() != primitive.KindNull }
	if !s.target.keelMQ {
		s.unpackForActiveMQ(m)
		// A dead-letter queue holds the same id once for each subscriber that failed, and ActiveMQ would silently
		// drop all but the first.
		if has(model.CauseProperty) {
			s.renumber(m, m.ProducerID)
		}
		return keepFromScheduler(m)
	}
	// KeelMQ knows a dead letter by its cause. ActiveMQ records none if the consumer gave none, as after STOMP's NACK.
	if !s.source.keelMQ && strings.Contains(m.Destination.Name, "DLQ") && !m.OriginalDestination.IsZero() &&
		has(model.OriginalExpirationProperty) && !has(model.CauseProperty) {
		m.Properties, err = primitive.With(m.Properties, primitive.Map{model.CauseProperty: primitive.String("")})
	}
	if stamps != nil && err == nil {
		m.Properties, err = primitive.With(m.Properties, stamps)
	}
	return err
}

// renumber gives a message a new internal id. ActiveMQ finds duplicates by the producer and the sequence
// number, while applications see only the text, which stays the same.
func (s *session) renumber(m *openwire.Message, producer openwire.ProducerID) {
	m.MessageID = openwire.MessageID{TextView: m.MessageID.String(), ProducerID: producer, ProducerSequenceID: s.target.conn.NextID()}
}

// keepFromScheduler adds a job id to a message that has scheduling properties. Without one, ActiveMQ would schedule
// the message again, and outside the transaction.
func keepFromScheduler(m *openwire.Message) (err error) {
	has := func(name string) bool { return propertyOf(m, name).Kind() != primitive.KindNull }
	if slices.ContainsFunc([]string{delayProperty, periodProperty, cronProperty}, has) && !has(jobProperty) {
		m.Properties, err = primitive.With(m.Properties, primitive.Map{jobProperty: primitive.String(m.MessageID.String())})
	}
	return err
}

// commit moves the open batch, by the steps in the package comment.
func (s *session) commit() error {
	b, source, target := s.open, s.source, s.target
	if b == nil {
		return nil
	}
	s.open = nil
	give, take := b.branch, b.as(taking)
	var given bool
	for i, step := range []func() error{
		func() error {
			if err := s.checkRoom(b); err != nil {
				return err
			}
			if err := target.awaitAnswers(); err != nil || b.failure != nil {
				return cmp.Or(err, b.failure)
			}
			return s.acknowledge(b)
		},
		func() (err error) {
			// ActiveMQ has nothing to commit if every message expired on the way.
			given, err = target.prepare(give)
			return err
		},
		func() error {
			taken, err := source.prepare(take)
			if err == nil && !taken {
				err = source.lose(errors.New("it ignored the acknowledgements"))
			}
			return err
		},
		func() (err error) {
			if given {
				_, err = target.call(target.transaction(openwire.TxCommitTwoPhase, give))
			}
			return err
		},
		func() error {
			_, err := source.call(source.transaction(openwire.TxCommitTwoPhase, take))
			return err
		},
	} {
		if err := step(); err != nil {
			return err
		}
		if s.afterStep != nil {
			s.afterStep(s, b, i+1)
		}
	}
	s.batchBytes = min(s.batchBytes+s.batchBytes/regrowth+1, maxBatchBytes)
	for q, n := range b.byQueue {
		s.count(q, n)
	}
	for r, n := range b.moved {
		if err := s.resize(r, int(n)); err != nil {
			return err
		}
	}
	return nil
}

// Each commit raises batchBytes by 1/regrowth, so a limit that was lowered doubles in about 180 batches.
const regrowth = 256

// checkRoom gives up a batch that does not fit in ActiveMQ's memory, where a batch stays until it commits. When
// ActiveMQ lacks room, it sets a send aside, perhaps for ever, and lets later commands overtake it. So checkRoom
// makes one more request after the sends. If its answer comes before theirs, a send was set aside.
func (s *session) checkRoom(b *batch) error {
	// A smaller batch is possible only if the source is KeelMQ, and the batch has more than one message of some
	// queue.
	if s.target.keelMQ || !s.source.keelMQ || len(b.acks) == len(b.moved) {
		return nil
	}
	if _, err := s.target.call(s.target.transaction(openwire.TxEnd, b.branch)); err != nil {
		return err
	}
	if !b.outOfRoom && b.answered == b.sends {
		return nil
	}
	s.batchBytes = min(s.batchBytes, b.bytes) / 4
	return errOutOfRoom
}

// acknowledge returns once the source has accepted every acknowledgement.
func (s *session) acknowledge(b *batch) error {
	take := b.as(taking)
	err := s.source.request(s.source.transaction(openwire.TxBegin, take), s.source.check)
	for _, ack := range b.acks {
		if ack.TransactionID = take.xid(); err == nil {
			err = s.source.request(ack, nil)
		}
	}
	if err == nil {
		_, err = s.source.call(s.source.transaction(openwire.TxEnd, take))
	}
	return err
}

func (s *session) resize(r *relay, moved int) error {
	window := r.state.within(min(max(r.window, 4*moved), maxBatchMessages/2, max(s.batchBytes/2/r.largest, 1)))
	if window == r.window || r.fixedWindow || !s.source.keelMQ {
		return nil
	}
	r.window = window
	return s.source.request(&openwire.ConsumerControl{Destination: r.queue, ConsumerID: r.consumer, Prefetch: int32(window)}, nil)
}
