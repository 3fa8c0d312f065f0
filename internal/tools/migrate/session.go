package migrate

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// session is a migration over one pair of connections.
type session struct {
	*migration
	source, target *peer
	// statistics is whether the source tells its queues' depths.
	statistics bool
	open       *batch
}

const (
	// batchLinger is the pause in deliveries that ends a batch.
	batchLinger = 2 * time.Millisecond
	// drainLinger is the pause after which the source is asked whether the queue is empty.
	drainLinger = 50 * time.Millisecond
	// maxBusyBatches is how many batches of messages sent during the move are taken before a queue is called busy.
	maxBusyBatches = 50
	// maxPasses is how often the queues are gone through before one that has filled again is called busy.
	maxPasses = 3
	// With Follow, new queues are looked for, and failed ones tried again, at these intervals.
	listPeriod  = 2 * time.Second
	retryPeriod = 30 * time.Second
)

// tagOf names a direction between two running brokers.
func tagOf(source, target *peer) string {
	return digest(string(source.info.BrokerID), string(target.info.BrokerID))
}

func (m *migration) runSession(ctx context.Context) (err error) {
	s := &session{migration: m}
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
	tag, lock := tagOf(s.source, s.target), ""
	if !m.DryRun {
		lock = "keelmq-migrate-" + tag
	}
	for _, c := range []*peer{s.source, s.target} {
		if err := c.logIn(tag, lock); err != nil {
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
	pass := s.passOnce
	if m.Follow {
		pass = s.follow
	}
	for passes, again := 1, true; again; passes++ {
		if err := s.releaseRedeliveries(); err != nil {
			return err
		}
		if err := pass(); err != nil {
			return err
		}
		// The queues are checked after this, so a message that falls due meanwhile is seen in one place or the other.
		if m.left, err = s.leftBehind(); err != nil || m.DryRun || m.stop.Err() != nil {
			return err
		}
		if again, err = s.checkQueues(passes == maxPasses); err != nil {
			return err
		}
	}
	return nil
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
				return false, (&relay{queue: queueNamed(q.Name)}).blame(err)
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
		switch {
		case state.finished || s.stop.Err() != nil:
			continue
		case !s.DryRun:
			err = s.drain(state)
		case q.Left == unknown:
			state.Left, err = s.source.browse(q.Name, math.MaxInt64, func() { s.advance(1) })
		}
		if isRefusal(err) {
			return (&relay{queue: queueNamed(q.Name)}).blame(err)
		} else if err != nil {
			return err
		}
		state.finished, s.lastProgress = true, time.Now()
	}
	return nil
}

// openRelay creates the queue at the target even if it is empty, since a virtual topic feeds only queues that exist.
func (s *session) openRelay(queue string) (r *relay, err error) {
	r = &relay{queue: queueNamed(queue), window: 1}
	if s.needsQueue(queue) {
		err = r.addProducer(s.target, r.queue)
	}
	if err == nil && broker.IsPattern(queue) {
		// This relay may send to other queues too, and ActiveMQ binds a producer that names a queue to that one.
		err = r.addProducer(s.target, openwire.Destination{})
	}
	if err != nil {
		return nil, r.blame(err)
	}
	if err := s.checkLoop(queue); err != nil {
		return nil, r.blame(err)
	}
	info := &openwire.ConsumerInfo{Destination: r.queue, PrefetchSize: 1, DispatchAsync: true}
	if !s.source.keelMQ {
		// ActiveMQ remembers the ids that a queue has held, and would drop a message that
		// is moved back later. It forgets those that a network bridge has taken.
		info.PrefetchSize, info.NetworkSubscription = int32(s.state(queue).within(activeMQWindow)), true
	}
	err = s.source.subscribe(info, func(d *openwire.MessageDispatch) error { return s.forward(r, d) })
	r.consumer = info.ConsumerID
	return r, r.blame(err)
}

// moveBatch waits for a delivery, takes what follows it without a pause, and commits.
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

func (s *session) drain(q *queueState) error {
	r, err := s.openRelay(q.Name)
	if err != nil {
		return err
	}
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
		if q.Left, err = s.remaining(q.Name); err != nil {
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
			_, err = s.target.step(time.Millisecond) // takes its keep-alives, and notices its loss
		}
		if err != nil {
			return err
		}
	}
	return s.closeRelays(relays...)
}
