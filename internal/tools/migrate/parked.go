package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// A scheduled message leaves KeelMQ through the queue model.ParkedSchedules. KeelMQ moves the message there in one
// step. The message can then no longer fall due, and a transaction can take it like any other. One that turns
// out not to move goes back into the source's schedule.

const (
	// parkedAtOnce bounds the messages that are late if a run is killed.
	parkedAtOnce = 50
	// repeatSlack is how far a repeating message may have moved on since it was listed, and still be found.
	repeatSlack = time.Hour
	// maxActiveMQRepeat is the default of ActiveMQ's maxSchedulerRepeatAllowed.
	maxActiveMQRepeat = 1000
	// cronMargin is how close to its time a cron job may be handed to ActiveMQ, which works out the next time by itself.
	cronMargin = 2 * time.Second
)

func (s *session) takeFromKeelMQ(all []job) error {
	for chunk := range slices.Chunk(all, parkedAtOnce) {
		if s.stop.Err() != nil {
			break
		}
		for _, j := range chunk {
			last := j.due
			if j.repeats {
				last += repeatSlack.Milliseconds()
			}
			request := primitive.Map{"id": primitive.String(j.id), "from": primitive.Long(j.due), "to": primitive.Long(last)}
			if err := s.source.askMigrationService(model.ParkSchedule, request, func(primitive.Map) {}); err != nil {
				return s.failJob(j.id, err)
			}
		}
		if err := s.drainParked(); err != nil {
			return err
		}
	}
	return nil
}

// parked returns how many messages are parked at the source. unknown means at least one.
func (s *session) parked() (int64, error) {
	if !s.source.keelMQ {
		return 0, nil
	}
	depths, err := s.listQueues(model.ParkedSchedules.Name)
	if depth := depths[model.ParkedSchedules.Name]; err != nil || depth != unknown {
		return depth, err
	}
	return s.remaining(model.ParkedSchedules.Name)
}

// drainParked moves or puts back every parked message, including those of a run that was killed.
func (s *session) drainParked() error {
	if s.DryRun {
		return nil
	}
	if left, err := s.parked(); err != nil || left == 0 || s.parking.Problem != "" {
		return unlessRefusal(err)
	}
	if err := s.checkTargetSchedules(); err != nil {
		return err
	}
	var waiting []*openwire.MessageDispatch
	info := &openwire.ConsumerInfo{Destination: queueNamed(model.ParkedSchedules.Name), PrefetchSize: 1}
	err := s.source.subscribe(info, func(d *openwire.MessageDispatch) error {
		waiting = append(waiting, d)
		return nil
	})
	for last := time.Now(); err == nil && time.Since(last) < s.stuckAfter; {
		if len(waiting) > 0 {
			d := waiting[0]
			waiting = waiting[1:]
			err, last = s.moveParked(d), time.Now()
			continue
		}
		var left int64
		if left, err = s.parked(); err != nil || left == 0 {
			break
		}
		if len(waiting) == 0 {
			_, err = s.source.step(drainLinger)
		}
	}
	if err != nil {
		return failureOf(&s.parking, err)
	}
	return s.source.unsubscribe(info.ConsumerID)
}

// unpark gives a parked message its own headers back. It keeps model.DueProperty.
func unpark(d *openwire.MessageDispatch) (err error) {
	m := d.Message
	m.Destination = parseDestination(propertyOf(m, model.ParkedDestinationProperty).Text())
	m.Expiration, m.Persistent = propertyOf(m, model.ParkedExpirationProperty).Int64(), propertyOf(m, model.ParkedPersistentProperty).Bool()
	if m.Expiration > 0 && m.Timestamp <= 0 {
		m.Timestamp = m.BrokerInTime // the time to live is the difference between the two
	}
	added := []string{model.ParkedDestinationProperty, model.ParkedExpirationProperty, model.ParkedPersistentProperty, model.ParkedRedeliveriesProperty}
	if d.RedeliveryCounter = int32(propertyOf(m, model.ParkedRedeliveriesProperty).Int64()); d.RedeliveryCounter == 0 {
		added = append(added, model.RedeliveryDelayProperty)
	}
	m.Properties, err = primitive.Without(m.Properties, added...)
	return err
}

func (s *session) moveParked(d *openwire.MessageDispatch) error {
	if err := unpark(d); err != nil {
		return err
	}
	m := d.Message
	id, to, due, t := propertyOf(m, jobProperty).Text(), m.Destination, propertyOf(m, model.DueProperty).Int64(), timetableOf(m)
	if !s.target.keelMQ && t.repeat > maxActiveMQRepeat {
		s.jobState(id).Problem = fmt.Sprintf("ActiveMQ repeats a message at most %d times", maxActiveMQRepeat)
	}
	if s.whyJobStays(id, to) != "" {
		return s.putBack(d)
	}
	if s.target.keelMQ {
		r := &relay{state: s.scheduleState(to), queue: to, scheduled: true, fixedWindow: true}
		producer, err := s.target.sender()
		if r.producers = []openwire.ProducerID{producer}; err == nil {
			err = s.forward(r, d)
		}
		if err == nil {
			err = s.commit()
		}
		return s.failJob(id, err)
	}
	if wait := time.Duration(due-s.target.latest()) * time.Millisecond; t.cron != "" && wait < cronMargin {
		// ActiveMQ might skip this time. Let the source deliver the message, and move it in the next pass.
		err := s.putBack(d)
		time.Sleep(max(wait, 0))
		return err
	}
	return s.failJob(id, s.giveToActiveMQ(d, due, t))
}

// putBack returns a parked message to the source's own schedule, in one transaction.
func (s *session) putBack(d *openwire.MessageDispatch) error {
	c, b := s.source, s.newBranch(model.ScheduleBatchPrefix, returning)
	producer, err := c.sender()
	if err != nil {
		return err
	}
	ack, m := ackOf(d, openwire.AckIndividual), d.Message
	readdress(m, d.RedeliveryCounter, producer, b.xid())
	ack.TransactionID = b.xid()
	err = c.callAll(c.transaction(openwire.TxBegin, b), m, ack, c.transaction(openwire.TxEnd, b), c.transaction(openwire.TxCommitOnePhase, b))
	if isRefusal(err) {
		return fmt.Errorf("cannot put a message back in the schedule: %w", err)
	}
	return err
}

// giveToActiveMQ hands a parked message over to ActiveMQ's scheduler.
func (s *session) giveToActiveMQ(d *openwire.MessageDispatch, due int64, t timetable) error {
	source, target, m := s.source, s.target, d.Message
	producer, err := target.sender()
	if err != nil {
		return err
	}
	// ActiveMQ gives the job an id of its own, so a later run knows the job by its stamp.
	m.Arrival = newStamp(target.earliest())
	h := s.newHandover(due, t.cron == "" && t.repeat == 0, false, strconv.FormatInt(m.Arrival, 10))
	ack := ackOf(d, openwire.AckIndividual)
	ack.TransactionID = h.xid()
	tx := openwire.TransactionID{ConnectionID: target.conn.ID, Value: target.conn.NextID()}
	readdress(m, d.RedeliveryCounter, producer, tx)
	s.unpackForActiveMQ(m)
	if m.Expiration > 0 {
		// Both brokers start the time to live when the message is due, but ActiveMQ does not list a job that has expired.
		m.Timestamp, m.Expiration = due, due+m.Expiration-m.Timestamp
	}
	operation := func(op openwire.TransactionOp) openwire.Command {
		return &openwire.TransactionInfo{ConnectionID: target.conn.ID, TransactionID: tx, Operation: op}
	}
	prepare := func() error {
		return source.callAll(source.transaction(openwire.TxBegin, h.branch), ack, source.transaction(openwire.TxEnd, h.branch))
	}
	moved, err := s.handOver(h, prepare, func() (made bool, err error) {
		set := primitive.Map{}
		if t.cron == "" {
			set[delayProperty] = primitive.Long(max(due-target.earliest(), 1)) // without a delay, ActiveMQ would wait a period
		}
		if m.Properties, err = primitive.With(m.Properties, set, jobProperty, model.DueProperty); err != nil {
			return false, err
		}
		marker := target.newMessage(producer, queueNamed(s.markerQueue(begun)))
		marker.Persistent, marker.CorrelationID, marker.TransactionID = true, h.batch, tx
		return true, target.callAll(operation(openwire.TxBegin), marker, m, operation(openwire.TxCommitOnePhase))
	})
	if moved {
		s.count(s.scheduleState(m.Destination), 1)
	}
	if err == nil && !moved {
		err = errors.New("the target did not schedule it")
	}
	return err
}
