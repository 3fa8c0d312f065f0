package migrate

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
)

// A batch ends at either limit, or when the source pauses. What the source has
// already sent by then goes into the next, so a window keeps to half of each.
const (
	maxBatchMessages = 1000
	maxBatchBytes    = 16 << 20
)

// activeMQWindow is the fixed window on ActiveMQ, where its own memory limit bounds
// the bytes. ActiveMQ puts what a consumer returns behind what was returned before.
// So order outlasts a kill only if the window has taken in all of the latter: a
// stopped application's prefetch, or the window of an earlier run.
const activeMQWindow = 2000

// batch is the messages that have been sent to the target and not yet committed.
type batch struct {
	branch
	acks  []*openwire.MessageAck
	bytes int
	// moved counts the messages by relay, and byQueue by the queue that they were in.
	moved   map[*relay]int64
	byQueue map[string]int64
	// failure is the first thing that the target refused. The batch must not commit without it.
	failure error
	// answered counts the target's answers to sends. crowded is set if they show that it lacked the memory for all at once.
	answered int
	crowded  bool
}

// note is told how the target took one request of the batch.
func (b *batch) note(err error) error {
	b.failure = cmp.Or(b.failure, err)
	return nil
}

func (b *batch) full(messages, bytes int) bool { return len(b.acks) >= messages || b.bytes >= bytes }

// errCrowded ends a session, so that the next can try smaller batches.
var errCrowded = errors.New("the target has no room for a batch of this size")

// relay moves one queue.
type relay struct {
	queue    openwire.Destination
	consumer openwire.ConsumerID
	// producers are those at the target. The last one sends.
	producers []openwire.ProducerID
	// On KeelMQ, the window starts at one message and grows while messages prove small.
	window, largest int
	// began is the source's time at the first delivery, and recent is whether the latest arrived there after it.
	began  int64
	recent bool
}

func (r *relay) addProducer(target *peer, to openwire.Destination) error {
	id, err := target.addProducer(to)
	r.producers = append(r.producers, id)
	return err
}

// queueError is a failure that leaves other queues free to move.
type queueError struct {
	queue string
	error
}

func (e queueError) Unwrap() error { return e.error }

func (r *relay) blame(err error) error {
	if _, lost := errors.AsType[lostError](err); err == nil || lost {
		return err
	}
	if _, blamed := errors.AsType[queueError](err); blamed {
		return err
	}
	return queueError{r.queue.Name, err}
}

// forward passes a delivery on to the target at once, in the open batch.
func (s *session) forward(r *relay, d *openwire.MessageDispatch) error {
	m := d.Message
	if m == nil {
		return nil
	}
	if s.open == nil {
		b := &batch{branch: branch{"keelmq-migrate-" + rand.Text(), giving, s.source.mark(), s.target.mark()}, moved: map[*relay]int64{}, byQueue: map[string]int64{}}
		begin := s.target.transaction(openwire.TxBegin, b.branch)
		if err := s.target.request(begin, func(reply openwire.Reply) error { return b.note(s.target.check(reply)) }); err != nil {
			return err
		}
		s.open = b
	}
	b, id := s.open, m.MessageID
	kind := openwire.AckStandard
	if s.source.keelMQ {
		kind = openwire.AckIndividual // which opens the window before the commit
	}
	b.acks = append(b.acks, ackOf(d, kind))
	b.bytes += m.WindowBytes()
	queue := r.queue
	if broker.IsPattern(queue.Name) {
		queue = d.Destination // it may be another queue that matches
	}
	earlier := int(b.moved[r])
	b.moved[r]++
	b.byQueue[queue.Name]++
	if r.began == 0 {
		r.began = m.BrokerOutTime
	}
	r.largest, r.recent = max(r.largest, m.WindowBytes()), m.BrokerInTime > r.began

	blame := func(err error) error {
		if err == nil {
			return nil
		}
		return r.blame(fmt.Errorf("message %s: %w", id, err))
	}
	// The flag is kept and the count is not: each killed run would raise it, and
	// Java dead-letters a message unseen once the count is high.
	m.RedeliveryCounter, m.GroupFirstForConsumer = min(d.RedeliveryCounter, 1), false
	m.Destination, m.ProducerID, m.TransactionID = queue, r.producers[len(r.producers)-1], b.xid()
	m.OriginalTransactionID, m.MessageID.BrokerSequenceID, m.ReceivedByDFBridge = openwire.TransactionID{}, 0, false
	if !s.target.keelMQ {
		if err := s.adaptForActiveMQ(m); err != nil {
			return blame(err)
		}
	}
	place := len(b.acks)
	return blame(s.target.request(m, func(reply openwire.Reply) error {
		err := s.target.check(reply)
		b.answered++
		b.crowded = b.crowded || b.answered != place
		switch refused, ok := errors.AsType[refusal](err); {
		case ok && strings.HasSuffix(refused.Message, "while waiting for space"):
			// ActiveMQ fails a transaction's send that it had set aside, once there is room for it.
			b.crowded, err = true, lostError{err}
		case ok && refused.JavaxClass() == openwire.ClassResourceAllocation:
			if b.crowded = true; s.target.keelMQ && b.failure == nil && s.narrow(r, earlier) {
				return b.note(errCrowded)
			}
		}
		return b.note(blame(err))
	}))
}

// narrow lowers a queue's window after KeelMQ had room for only so many messages of a batch, and reports
// whether that can help. The window is half of them, since the next batch starts before this one commits.
func (s *session) narrow(r *relay, accepted int) bool {
	q, window := s.state(r.queue.Name), max(accepted/2, 1)
	if accepted == 0 || q.maxWindow != 0 && q.maxWindow <= window {
		return false
	}
	q.maxWindow = window
	return true
}

// within returns window, or the queue's own limit if that is lower.
func (q *queueState) within(window int) int { return min(window, cmp.Or(q.maxWindow, window)) }

// adaptForActiveMQ keeps ActiveMQ from treating a moved message as a new one.
func (s *session) adaptForActiveMQ(m *openwire.Message) error {
	properties, err := primitive.DecodeMap(m.Properties)
	if err != nil {
		return err
	}
	has := func(name string) bool { return properties[name].Kind() != primitive.KindNull }
	// A dead-letter queue holds an id once for each subscriber that failed, and
	// ActiveMQ would silently drop all but the first. It compares the producer and
	// the sequence number, while applications see the text.
	if has("dlqDeliveryFailureCause") {
		m.MessageID = openwire.MessageID{TextView: m.MessageID.String(), ProducerID: m.ProducerID, ProducerSequenceID: s.target.conn.NextID()}
	}
	// It schedules whatever has a timetable and no job id, and does so outside the transaction's guarantee.
	if slices.ContainsFunc([]string{"AMQ_SCHEDULED_DELAY", "AMQ_SCHEDULED_PERIOD", "AMQ_SCHEDULED_CRON"}, has) && !has("scheduledJobId") {
		m.Properties, err = primitive.With(m.Properties, primitive.Map{"scheduledJobId": primitive.String(m.MessageID.String())})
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
			if err := target.settle(); err != nil || b.failure != nil {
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
	for queue, n := range b.byQueue {
		s.count(queue, n)
	}
	for r, n := range b.moved {
		if err := s.resize(r, int(n)); err != nil {
			return err
		}
	}
	return nil
}

// regrowth makes a limit that was lowered double in about 180 batches.
const regrowth = 256

// checkRoom gives up a batch that does not fit in ActiveMQ's memory, where it stays until it
// commits. ActiveMQ sets a send aside for lack of room, perhaps for ever, and lets later ones
// overtake it. Its answer to a request that follows the sends shows whether it has.
func (s *session) checkRoom(b *batch) error {
	// Only KeelMQ's window can be made smaller, and no smaller than one message of each queue.
	if s.target.keelMQ || !s.source.keelMQ || len(b.acks) == len(b.moved) {
		return nil
	}
	if _, err := s.target.call(s.target.transaction(openwire.TxEnd, b.branch)); err != nil {
		return err
	}
	if !b.crowded && b.answered == len(b.acks) {
		return nil
	}
	s.batchBytes = min(s.batchBytes, b.bytes) / 4
	return errCrowded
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
	window := s.state(r.queue.Name).within(min(max(r.window, 4*moved), maxBatchMessages/2, max(s.batchBytes/2/r.largest, 1)))
	if window == r.window || !s.source.keelMQ {
		return nil
	}
	r.window = window
	return s.source.request(&openwire.ConsumerControl{Destination: r.queue, ConsumerID: r.consumer, Prefetch: int32(window)}, nil)
}
