package migrate

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
)

// session is a migration over one pair of connections.
type session struct {
	*migration
	source, target *peer
	// statistics is set if the source reports its queues' depths.
	statistics bool
	open       *batch
	began      time.Time
	// listed is the source's durable subscriptions at listedAt.
	listed   []subscription
	listedAt time.Time
	// unschedulable, once targetChecked is set, says why the target can take no scheduled message.
	targetChecked bool
	unschedulable error
	// sharedIDs has the ids that ActiveMQ has given to more than one job, as of the last listing.
	sharedIDs map[string]bool
	// undecided has the handovers that need an operator.
	undecided []leftover
}

const (
	// batchLinger is the pause in deliveries that ends a batch.
	batchLinger = 2 * time.Millisecond
	// drainLinger is the pause after which the source is asked whether the queue is empty.
	drainLinger = 50 * time.Millisecond
	// A queue counts as busy after maxBusyBatches batches of messages that were sent to it during the move.
	maxBusyBatches = 50
	// A queue also counts as busy if it has filled again after maxPasses passes over all the queues.
	maxPasses = 3
	// With Follow, the run looks for new queues every listPeriod, and tries a failed queue again after retryPeriod.
	listPeriod  = 2 * time.Second
	retryPeriod = 30 * time.Second
)

// tagOf returns a name for the direction from one running broker to another.
func tagOf(source, target *peer) string {
	return digest(string(source.info.BrokerID), string(target.info.BrokerID))
}

func (m *migration) runSession(ctx context.Context) (err error) {
	s := &session{migration: m, began: time.Now()}
	if s.source, err = dial(ctx, m.from, m.Timeout); err != nil {
		return err
	}
	defer s.source.close()
	if s.target, err = dial(ctx, m.to, m.Timeout); err != nil {
		return err
	}
	defer s.target.close()
	if s.source.info.BrokerID == s.target.info.BrokerID {
		return fmt.Errorf("%s and %s are the same broker", s.source.name, s.target.name)
	}
	if s.source.keelMQ && m.journal != nil {
		return errors.New("--scheduler-dir is for a source that is ActiveMQ")
	}
	tag, lock := tagOf(s.source, s.target), ""
	if !m.DryRun {
		lock = "keelmq-migrate-" + tag
	}
	for _, c := range []*peer{s.source, s.target} {
		if err := c.logIn(tag, lock); errors.Is(err, errClientIDInUse) {
			return lostError{fmt.Errorf("another keelmq migrate between these brokers is connected to %s: unless it has just been killed, stop it, and name all the queues in one run", c.name)}
		} else if err != nil {
			return err
		}
	}
	m.connected = true
	if !m.DryRun {
		if err := s.recover(); err != nil {
			return err
		}
	}
	if err := s.probeStatistics(); err != nil {
		return err
	}
	for passes, again := 1, true; again; passes++ {
		if again, err = s.pass(passes == maxPasses); err != nil {
			return err
		}
	}
	return s.clearMarkers()
}

// pass moves everything once, and reports whether there is more to move.
//
// Subscriptions go first, so that they exist before a scheduled message for their topic does. Schedules go after
// the queues, so that a message that falls due does not overtake a backlog.
func (s *session) pass(last bool) (again bool, err error) {
	steps := []func() error{s.releaseRedeliveries, s.moveSubscriptions, s.passOnce, s.drainParked, s.moveSchedules}
	if s.Follow {
		steps = []func() error{s.releaseRedeliveries, s.drainParked, s.follow}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return false, err
		}
	}
	// List the leftovers before checking the queues and subscriptions. A scheduled message that falls due in between is
	// then seen either as a leftover or at its destination.
	if s.left, err = s.leftBehind(); err != nil || s.DryRun || s.stop.Err() != nil {
		return false, err
	}
	if again, err = s.checkQueues(last); err != nil {
		return false, err
	}
	if !last && (again || slices.ContainsFunc(s.left, func(l leftover) bool { return l.missedItsTurn })) {
		return true, nil
	}
	again, err = s.retireSubscriptions()
	return again && !last, err
}

// checkQueues reports whether the queues need another pass. A message can reach a queue after its turn:
// one that expires during the move goes to the dead-letter queue, for example.
func (s *session) checkQueues(last bool) (again bool, err error) {
	queues, err := s.chosenQueues()
	if err != nil {
		return false, err
	}
	for _, q := range queues {
		state := s.state(q.Name)
		if state.Problem != "" {
			continue
		}
		if state.Left = q.Left; q.Left == unknown {
			if state.Left, err = s.remaining(q.Name); err != nil {
				return false, failureOf(state, err)
			}
		}
		switch {
		case state.finished && state.Left == 0:
		case !last:
			state.finished, again = false, true
		case state.Left != 0:
			state.Problem = stillArriving
		}
	}
	return again, nil
}

const stillArriving = "messages are still arriving: stop their producers, or use --follow"

// passOnce empties the queues one by one, or in a dry run counts their messages.
func (s *session) passOnce() error {
	queues, err := s.chosenQueues()
	if err != nil {
		return err
	}
	var total int64
	for _, q := range queues {
		state := s.state(q.Name)
		if !state.finished {
			state.Left = q.Left
		}
		if total += state.Moved + q.Left; !s.statistics {
			total = unknown
		}
	}
	s.total = total
	for _, q := range queues {
		state := s.state(q.Name)
		switch sub := s.awaitedBy(q.Name); {
		case state.finished || s.stop.Err() != nil:
			continue
		case !s.DryRun && sub != "":
			state.Problem = "it stays until the durable subscription " + sub + " has moved, whose messages ActiveMQ would copy to it"
		case !s.DryRun:
			err = s.drainQueue(q.Name)
		case q.Left == unknown:
			state.Left, err = s.source.browse(q.Name, math.MaxInt64, func() { s.advance(1) })
		}
		if isRefusal(err) {
			return failureOf(state, err)
		} else if err != nil {
			return err
		}
		state.finished, s.lastProgress = true, time.Now()
	}
	return nil
}

// openRelay starts to move a queue. It creates the queue at the target even if it is empty, because a virtual topic
// feeds only the queues that exist.
func (s *session) openRelay(queue string) (r *relay, err error) {
	r = &relay{state: s.state(queue), queue: queueNamed(queue), window: 1}
	if s.needsQueue(queue) {
		err = r.addProducer(s.target, r.queue)
	}
	if err == nil && model.IsPattern(queue) {
		// This relay may also send to other queues that match the pattern. ActiveMQ ties a producer to the queue that
		// it names, so add a producer that names none.
		err = r.addProducer(s.target, openwire.Destination{})
	}
	if err != nil {
		return nil, failureOf(r.state, err)
	}
	if err := s.checkLoop(queue); err != nil {
		return nil, failureOf(r.state, err)
	}
	info := &openwire.ConsumerInfo{Destination: r.queue, PrefetchSize: 1, DispatchAsync: true}
	if !s.source.keelMQ {
		// Subscribe as a network bridge does. ActiveMQ remembers the ids that a queue has held, and would drop a
		// message that is later moved back. It forgets the ids of messages that a bridge has taken.
		info.PrefetchSize, info.NetworkSubscription = int32(s.state(queue).within(activeMQWindow)), true
	}
	err = s.source.subscribe(info, func(d *openwire.MessageDispatch) error { return s.forward(r, d) })
	r.consumer = info.ConsumerID
	return r, failureOf(r.state, err)
}

// moveBatch waits for a delivery, adds those that follow it without a pause, and commits them.
func (s *session) moveBatch(patience time.Duration) (moved bool, err error) {
	for deadline := time.Now().Add(patience); s.open == nil; {
		if arrived, err := s.source.step(time.Until(deadline)); !arrived || err != nil {
			return false, err
		}
	}
	for more := true; more && !s.open.full(s.batchMessages, s.batchBytes); {
		if more, err = s.source.step(batchLinger); err != nil {
			return false, err
		}
	}
	return true, s.commit()
}

func (s *session) drainQueue(name string) error {
	r, err := s.openRelay(name)
	if err != nil {
		return err
	}
	return s.drain(r, func() (int64, error) { return s.remaining(name) })
}

// drain commits a relay's deliveries until remaining reports none, and closes the relay.
func (s *session) drain(r *relay, remaining func() (int64, error)) error {
	q := r.state
	for last, busy := time.Now(), 0; s.stop.Err() == nil; {
		moved, err := s.moveBatch(drainLinger)
		if err != nil {
			return err
		}
		if moved {
			if last = time.Now(); !r.recent {
				continue
			}
		}
		if q.Left, err = remaining(); err != nil {
			return err
		}
		if q.Left == 0 && s.open == nil {
			break
		}
		if r.recent && moved {
			if busy++; busy > maxBusyBatches {
				q.Problem = stillArriving
				break
			}
		} else if s.open == nil && time.Since(last) > s.stuckAfter {
			q.Problem = "the source does not deliver the rest: another consumer or a transaction holds it, or the queue is paused"
			break
		}
	}
	return s.closeRelays(r)
}

// closeRelays commits what has been forwarded, and leaves the rest at the source.
func (s *session) closeRelays(relays ...*relay) error {
	for _, r := range relays {
		delete(s.source.consumers, r.consumer.Value)
	}
	if err := s.commit(); err != nil {
		return err
	}
	for _, r := range relays {
		if err := s.source.unsubscribe(r.consumer); err != nil {
			return err
		}
		for _, producer := range r.producers {
			if _, err := s.target.call(&openwire.RemoveInfo{ObjectID: producer}); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *session) follow() error {
	var relays []*relay
	following := map[string]bool{}
	for listAt := time.Now(); s.stop.Err() == nil; {
		if !time.Now().Before(listAt) {
			queues, err := s.chosenQueues()
			if err != nil {
				return err
			}
			for _, q := range queues {
				state := s.state(q.Name)
				if following[q.Name] || time.Since(state.failedAt) < retryPeriod {
					continue
				}
				r, err := s.openRelay(q.Name)
				if err == nil {
					err = s.commit()
				}
				if err != nil {
					return err
				}
				relays, following[q.Name], state.Problem = append(relays, r), true, ""
				s.Logger.Info("forwarding", "queue", q.Name)
			}
			listAt = time.Now().Add(listPeriod)
		}
		moved, err := s.moveBatch(drainLinger)
		if err == nil && !moved {
			_, err = s.target.step(time.Millisecond) // notices if the target has gone
		}
		if err != nil {
			return err
		}
	}
	return s.closeRelays(relays...)
}
