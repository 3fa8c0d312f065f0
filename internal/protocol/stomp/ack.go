package stomp

import (
	"container/list"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/convert"
	"github.com/keelmq/keelmq/internal/model"
)

// unacked is a delivery that the client has yet to acknowledge.
type unacked struct {
	subscription *subscription
	// key is how an ACK names the delivery: by the ack header in STOMP 1.2, and by the message id in older versions.
	key     string
	ref     model.MessageRef
	serial  int64
	element *list.Element
}

// unackedBytes is the memory of an unacked, with its entries in the list and the map and without its key.
const unackedBytes = 240

// count notes that the connection has begun (1) or ceased (-1) to keep a delivery.
func (c *connection) count(u *unacked, change int) {
	c.Session.Memory().AddForDelivery(change * (unackedBytes + len(u.key)))
}

// Prepare implements transport.Protocol.
func (c *connection) Prepare(d model.Delivery) (item outgoing, slow bool) {
	item = outgoing{subscription: c.subscriptions[d.Consumer.Value], delivery: d}
	if d.Message == nil {
		return item, false
	}
	if s := item.subscription; s.mode != ackAuto {
		u := &unacked{subscription: s, ref: d.Ref(), serial: c.nextSerial()}
		if c.version == wire.V12 {
			u.key = strconv.FormatInt(u.serial, 10)
			item.ackID = u.key
		} else {
			u.key = d.Message.ID.String()
		}
		u.element = s.unacked.PushBack(u)
		c.unacked[u.key] = append(c.unacked[u.key], u)
		c.mostUnacked = max(c.mostUnacked, len(c.unacked))
		c.count(u, 1)
	}
	// Inflating a body may wait for memory, and transforming a map or an advisory takes long.
	return item, d.Message.Compressed || d.Message.Body == model.MapBody || d.Message.Advisory != nil || convert.IsSlow(d.Message)
}

// expectAck undoes forget.
func (c *connection) expectAck(u *unacked) {
	s := u.subscription
	if s.stopped.Load() {
		return
	}
	// Order matters only in client mode, where an ACK also covers the earlier messages.
	next := s.unacked.Front()
	for s.mode == ackClient && next != nil && next.Value.(*unacked).serial < u.serial {
		next = next.Next()
	}
	if next == nil {
		u.element = s.unacked.PushBack(u)
	} else {
		u.element = s.unacked.InsertBefore(u, next)
	}
	c.unacked[u.key] = slices.Insert(c.unacked[u.key], 0, u)
	c.count(u, 1)
}

// smallMapLen is the default window of a queue's consumer. A map that never outgrew it is not worth replacing.
const smallMapLen = model.DefaultQueuePrefetch

func (c *connection) forget(u *unacked) {
	u.subscription.unacked.Remove(u.element)
	if same := slices.DeleteFunc(c.unacked[u.key], func(o *unacked) bool { return o == u }); len(same) > 0 {
		c.unacked[u.key] = same
	} else {
		delete(c.unacked, u.key)
	}
	c.count(u, -1)
	// A map never gives memory back, so replace one that has become mostly empty.
	if c.mostUnacked > smallMapLen && len(c.unacked) < c.mostUnacked/8 {
		c.unacked, c.mostUnacked = maps.Collect(maps.All(c.unacked)), len(c.unacked)
	}
}

var errAckAfterLostSend = errors.New("a SEND in an open transaction was refused: ABORT that transaction before an ACK or a NACK outside it")

// acknowledge handles ACK and NACK.
func (c *connection) acknowledge(f *wire.Frame, asked receipt) {
	tx, err := c.transactionOf(f)
	if tx == nil && c.lostSends > 0 {
		c.Session.PauseForSends(func() { c.end(asked, errAckAfterLostSend) })
		return
	}
	var last *unacked
	if err == nil {
		last, err = c.namedBy(f)
	}
	switch {
	case err != nil && f.Command == "ACK" && tx != nil && tx.ackedKeys[f.Get(c.keyHeader())]:
		err = nil // an earlier ACK in the transaction has covered the message
	case err != nil:
		c.failTransaction(tx, err)
	case f.Command == "NACK":
		err = c.reject(last, tx)
	case last.subscription.mode == ackClient:
		c.consumeThrough(last, tx, asked)
		return
	default:
		err = c.consume(last, tx)
	}
	c.confirm(asked, err)
}

// keyHeader is the header of an ACK that holds the key of a delivery.
func (c *connection) keyHeader() string {
	if c.version == wire.V12 {
		return "id"
	}
	return "message-id"
}

func (c *connection) namedBy(f *wire.Frame) (*unacked, error) {
	header := c.keyHeader()
	key, ok := f.Lookup(header)
	if !ok {
		return nil, fmt.Errorf("%s has no %s header, which STOMP %s requires", f.Command, header, c.version)
	}
	id, narrowed := f.Lookup("subscription")
	for _, u := range c.unacked[key] {
		if !narrowed || c.version == wire.V12 || u.subscription.id == id {
			return u, nil
		}
	}
	return nil, fmt.Errorf("unexpected %s: no message with %s %.200q awaits one", f.Command, header, key)
}

// consume accepts one message. In a transaction, the message then makes room for another delivery, as in ActiveMQ.
func (c *connection) consume(u *unacked, tx *transaction) error {
	if err := u.subscription.consumer.Accept(u.ref, tx.idOrNil()); err != nil {
		return err
	}
	if c.forget(u); tx != nil {
		tx.noteAck(u)
		c.count(u, 1)
	}
	return nil
}

var errAckInterrupted = errors.New("the subscription ended before the ACK had covered all its messages, and the rest will be delivered again")

// consumeThrough accepts a subscription's messages from the oldest to last, and then answers.
func (c *connection) consumeThrough(last *unacked, tx *transaction, asked receipt) {
	s, outcome := last.subscription, errAckInterrupted
	c.Session.Repeat(func() bool {
		if s.consumer == nil {
			return false
		}
		u := s.unacked.Front().Value.(*unacked)
		if err := c.consume(u, tx); err != nil || u == last {
			outcome = err
			return false
		}
		return true
	}, func() {
		c.failTransaction(tx, outcome)
		c.confirm(asked, outcome)
	})
}

func (c *connection) reject(u *unacked, tx *transaction) error {
	switch {
	case c.version == wire.V10:
		return errors.New("NACK needs STOMP 1.1 or later")
	case u.subscription.browser:
		return errors.New("a browser cannot NACK a message")
	}
	err := u.subscription.consumer.Reject(model.Range{First: u.ref, Last: u.ref}, tx.idOrNil(), model.Rejection{Cause: "a STOMP consumer sent NACK"})
	if err == nil {
		c.forget(u)
	}
	return err
}
