package broker

import (
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Verb is what an operation does with each message.
type Verb string

// The verbs. Purge is Delete without a filter.
const (
	Purge  Verb = "purge"
	Delete Verb = "delete"
	Move   Verb = "move"
	Replay Verb = "replay"
)

// Order asks for an operation on the messages that a queue holds now, or that await a redelivery to it.
// Those that a consumer or a transaction has are left alone.
type Order struct {
	Verb   Verb
	Queue  string
	Filter Filter
	// Limit, if set, is the most messages to handle.
	Limit int64
	// To is where Move puts them.
	To record.Destination
}

// OperationStatus is how far an operation has come. Operations end with the term,
// leaving each message either handled or where it was.
type OperationStatus struct {
	ID      uint64
	Verb    Verb
	Queue   string
	To      record.Destination
	User    string
	Started time.Time
	// Total is the queue's depth at the start, and Examined how much of that has been looked at.
	Total, Examined int64
	// Handled counts the messages whose deletion or move is committed.
	Handled int64
	// Skipped counts those that Replay had nowhere to put, and SkipReason is about the first.
	Skipped    int64
	SkipReason string
	// Unsettled is the messages that consumers and transactions had at the end.
	Unsettled           int
	Finished, Cancelled bool
	// Err is why it stopped early.
	Err error
}

type operation struct {
	OperationStatus
	operator *Operator
	order    Order
	queue    *queue
	job      job
	// examined is counted beside the store.
	examined atomic.Int64
	proposed int64
	// replayTo is where the message that was last admitted goes back to.
	replayTo *queue
}

const (
	maxRunningOperations = 16
	maxKeptOperations    = 128
)

// Start begins an operation, which goes on whether or not anyone follows it.
func (o *Operator) Start(order Order, done func(OperationStatus, error)) {
	c := o.core
	d, err := o.findQueue(Admin, order.Queue)
	// A move shows the messages to whoever reads the target, and the count of those that a selector picks tells what they hold.
	if err == nil && (order.Verb == Move || order.Filter.Selector != nil) {
		err = o.conn.maySee(d.name)
	}
	if err == nil && order.Verb == Move {
		err = o.checkTarget(d, order.To)
	}
	if err == nil {
		err = c.roomForOperation()
	}
	if err != nil {
		done(OperationStatus{}, err)
		return
	}
	op := &operation{operator: o, order: order, queue: d.queue, OperationStatus: OperationStatus{
		ID: uint64(c.nextPosition()), Verb: order.Verb, Queue: order.Queue, To: order.To,
		User: o.conn.info.User, Started: time.UnixMilli(c.now), Total: d.queue.depth,
	}}
	end := c.lastPosition + 1
	op.job = job{
		filter: func(e *effort, h *record.Header, p record.Position) bool {
			op.examined.Add(1)
			// A later message that a consumer gives back is offered too.
			return p < end && order.Filter.picks(e, h, p)
		},
		headersOnly: order.Verb == Purge || order.Verb == Delete,
		admit:       op.admit, each: op.handle, end: end, done: op.scanRedeliveries,
	}
	c.operations = append(c.operations, op)
	if order.Verb == Purge {
		removed := c.removeParked(d.queue, ReasonDeleted)
		c.eventually(func() { op.Handled += removed })
	}
	c.addView(d.queue, nil, &op.job)
	done(op.status(), nil)
}

func (o *Operator) checkTarget(from *destination, to record.Destination) error {
	if err := checkSingle(to); err != nil {
		return err
	}
	if to == from.name {
		return Refuse(DestinationInvalid, "the messages are in %s already", to)
	}
	return o.conn.prepareToSend(to)
}

// roomForOperation forgets the oldest finished operation if there are many.
func (c *Core) roomForOperation() error {
	running := 0
	for _, op := range c.operations {
		if !op.Finished {
			running++
		}
	}
	if running >= maxRunningOperations {
		return Refuse(LimitReached, "%d operations are running: wait for one, or cancel it", running)
	}
	if len(c.operations) >= maxKeptOperations {
		i := slices.IndexFunc(c.operations, func(op *operation) bool { return op.Finished })
		c.operations = slices.Delete(c.operations, i, i+1)
	}
	return nil
}

func (op *operation) admit(m *record.Message) bool {
	c := op.operator.core
	switch op.Verb {
	case Move:
		_, op.Err = c.lackOfRoom(op.moved(m))
	case Replay:
		var err error
		if op.replayTo, err = op.origin(m); err != nil {
			if op.Skipped++; op.Skipped == 1 {
				op.SkipReason = fmt.Sprintf("message %s: %v", m.ID, err)
			}
			return false
		}
		op.Err = c.queueFull(op.replayTo)
	}
	op.job.stopped = op.Err != nil
	return op.Err == nil
}

// origin returns the one queue that a dead letter failed in. Sending it to its topic
// would repeat it for every subscriber that had handled it.
func (op *operation) origin(m *record.Message) (*queue, error) {
	o := op.operator
	dead, ok := deadLetterOf(&m.Header)
	if !ok {
		return nil, Refuse(Refused, "it is not a dead letter")
	}
	if err := checkSingle(dead.Origin); err != nil {
		return nil, err
	}
	if err := o.may(Write, dead.Origin); err != nil {
		return nil, err
	}
	if dead.Origin.IsQueue() {
		d, err := o.core.find(dead.Origin)
		if err != nil {
			return nil, err
		}
		return d.queue, nil
	}
	// Both a client id and a name may have colons.
	for i, r := range dead.Subscription[:min(len(dead.Subscription), MaxNameBytes+1)] {
		if r != ':' {
			continue
		}
		if s := o.core.subscriptions[subscriptionKey{dead.Subscription[:i], dead.Subscription[i+1:]}]; s != nil && s.queue.feed.wants(dead.Origin) {
			return s.queue, nil
		}
	}
	return nil, Refuse(Refused, "the subscription to %s that it failed in does not exist", dead.Origin)
}

func (op *operation) moved(m *record.Message) *record.Message {
	clone := new(*m)
	clone.Destination, clone.Arrival = op.To, op.operator.core.now
	return clone
}

func (op *operation) handle(d delivery, m *record.Message) {
	op.operator.core.remove(d, op.copy(m, d.body()))
	op.countHandled()
}

// copy puts a message where the order wants it, and returns the reason for its removal. The caller
// removes the message within the same group, so a crash finds the message in exactly one place.
func (op *operation) copy(m *record.Message, body *body) Reason {
	c := op.operator.core
	reason := ReasonMoved
	switch op.Verb {
	case Purge, Delete:
		reason = ReasonDeleted
	case Move:
		c.deposit(op.moved(m), body)
	case Replay:
		again := withProperties(m, nil, causeProperty, attemptsProperty, subscriptionProperty, originalExpirationProperty, RedeliveryDelayProperty)
		again.Destination, again.OriginalDestination, again.Arrival, again.Redeliveries = m.OriginalDestination, record.Destination{}, c.now, 0
		c.totals.Enqueued++
		c.put([]*queue{op.replayTo}, again, body)
	}
	op.proposed++
	op.job.stopped = op.proposed == op.order.Limit
	return reason
}

// scanRedeliveries goes on to the queue's messages that wait in the schedule, which would otherwise come back after the operation.
func (op *operation) scanRedeliveries() {
	c, q, filter := op.operator.core, op.queue, op.job.filter
	if op.job.stopped || q.condemned || !c.awaitsRedelivery(q) {
		op.finish()
		return
	}
	c.scanSchedule(&scheduleScan{
		to: endOfTime, done: op.finish,
		filter: func(h *record.Header, p record.Position) bool { return h.Target == q.id && filter(&c.inRead, h, p) },
		each: func(e record.Entry) {
			if e.Message.Target = 0; !op.job.stopped && op.admit(e.Message) {
				c.erase(c.schedule.lane, e.Ref, e.Scratch, q.source, op.copy(e.Message, bodyOf(e)))
				op.countHandled()
			}
		},
	})
}

func (op *operation) countHandled() { op.operator.core.eventually(func() { op.Handled++ }) }

func (op *operation) finish() {
	if op.queue.condemned && op.Err == nil {
		op.Err = Refuse(Refused, "%s was removed", op.queue)
	}
	op.Finished, op.Unsettled = true, op.queue.unsettled
	op.order, op.job.filter = Order{}, nil // its lists can be long
	if !op.job.stopped && op.Err == nil {
		op.examined.Store(op.Total)
	}
	op.operator.core.cfg.Logger.Info("an operator's order has ended", "order", string(op.Verb), "queue", op.Queue,
		"user", op.User, "messages", op.Handled, "skipped", op.Skipped, "cancelled", op.Cancelled, "error", op.Err)
}

func (op *operation) status() OperationStatus {
	s := op.OperationStatus
	s.Examined = min(op.examined.Load(), s.Total)
	return s
}

// Operations lists the running and the latest operations, oldest first.
func (o *Operator) Operations(done func([]OperationStatus, error)) {
	var list []OperationStatus
	for _, op := range o.core.operations {
		if op.User == o.conn.info.User || o.may(Read, op.queue.name) == nil {
			list = append(list, op.status())
		}
	}
	done(list, nil)
}

// Cancel stops an operation. What it has handled stays so.
func (o *Operator) Cancel(id uint64, done func(error)) {
	i := slices.IndexFunc(o.core.operations, func(op *operation) bool { return op.ID == id })
	if i < 0 {
		done(notFound("operation %d", id))
		return
	}
	op := o.core.operations[i]
	err := o.may(Admin, op.queue.name)
	if err == nil && !op.Finished {
		op.Cancelled, op.job.stopped = true, true
		if i := slices.IndexFunc(op.queue.views, func(v *view) bool { return v.job == &op.job }); i >= 0 {
			o.core.endJob(op.queue.views[i])
		}
	}
	o.confirm(err, done)
}
