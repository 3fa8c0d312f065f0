package broker

import (
	"errors"
	"strings"

	"github.com/keelmq/keelmq/internal/storage/record"
)

var errClosedByOperator = errors.New("an operator closed the connection")

// confirm calls done with err, or with nil once the change is committed.
func (o *Operator) confirm(err error, done func(error)) {
	if err != nil {
		done(err)
		return
	}
	o.core.whenCommitted(func() { done(nil) })
}

// checkSingle refuses a name that stands for several destinations, or for the broker.
func checkSingle(name record.Destination) error {
	if strings.Contains(name.Name, ",") || isPattern(name) || name.IsTemporary() || isService(name) || isAdvisory(name) {
		return Refuse(DestinationInvalid, "%s is not one ordinary queue or topic", name)
	}
	_, err := appendMembers(nil, name)
	return err
}

// Create adds a queue or a topic, unless it exists.
func (o *Operator) Create(name record.Destination, done func(error)) {
	err := checkSingle(name)
	if err == nil {
		err = o.conn.AddDestination(name)
	}
	o.confirm(err, done)
}

// Remove deletes a destination that has no consumer, with its messages.
func (o *Operator) Remove(name record.Destination, done func(error)) {
	d, err := o.find(Admin, name)
	if err == nil && d.owner != nil {
		err = Refuse(Refused, "%s ends with its connection: close that instead", d.name)
	}
	if err == nil {
		err = o.conn.RemoveDestination(d.name)
	}
	o.confirm(err, done)
}

// SetPaused stops or resumes a queue's dispatch. A paused queue still takes messages.
func (o *Operator) SetPaused(queue string, paused bool, done func(error)) {
	d, err := o.findQueue(Admin, queue)
	if err == nil && d.queue.paused != paused {
		d.queue.paused = paused
		if !d.name.IsTemporary() {
			o.core.saveRow(d.row())
		}
		o.core.wake(d.queue)
	}
	o.confirm(err, done)
}

// Unsubscribe deletes a durable subscription that has no consumer, with its messages.
func (o *Operator) Unsubscribe(clientID, name string, done func(error)) {
	s := o.core.subscriptions[subscriptionKey{clientID, name}]
	if s == nil {
		done(notFound("durable subscription %s:%s", clientID, name))
		return
	}
	err := o.may(Admin, s.row.Topic)
	if err == nil && s.consumer != nil {
		err = Refuse(Refused, "%s has a consumer at %s: close it first", s.queue, s.consumer.conn.info.Address)
	}
	if err == nil {
		o.core.removeSubscription(s)
	}
	o.confirm(err, done)
}

// Disconnect drops a client's connection, which returns its messages and rolls back its open transactions.
func (o *Operator) Disconnect(id string, done func(error)) {
	err := o.may(Admin, everyQueue)
	if conn := o.core.connsByID[id]; err == nil && conn == nil {
		err = notFound("connection %s", id)
	} else if err == nil {
		conn.evict(errClosedByOperator)
	}
	done(err)
}

// Unschedule deletes the scheduled message that has the given ScheduleID, with its repeats.
func (o *Operator) Unschedule(id string, done func(error)) {
	c := o.core
	if len(c.schedule.scans) >= maxScheduleScans {
		done(Refuse(LimitReached, "%d requests to the scheduler are waiting: try again later", maxScheduleScans))
		return
	}
	err := notFound("schedule %s", id)
	c.scanSchedule(&scheduleScan{
		to:     endOfTime,
		filter: func(h *record.Header, _ record.Position) bool { return id != "" && ScheduleID(h) == id },
		each: func(e record.Entry) {
			if err = o.may(Admin, e.Message.Destination); err == nil {
				c.unschedule(e, ReasonDeleted)
			}
		},
		done: func() { done(err) },
	})
}
