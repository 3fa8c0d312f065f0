package main

import (
	"errors"
	"slices"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A relay turns the clients' commands into journal entries, answers and dispatches. It only queues them.
type relay struct {
	journal   *journal
	consumers map[openwire.Destination][]consumer
	sequence  int64

	answered, dispatched []*conn // the connections that have output

	// These are reused, because a command that is passed to the encoder would be allocated each time.
	response openwire.Response
	dispatch openwire.MessageDispatch
}

type consumer struct {
	*conn
	id openwire.ConsumerID
}

// handle ends a connection whose frame it cannot read. An error that it returns ends the server.
func (r *relay) handle(c *conn, frame []byte) error {
	if c.encoder == nil {
		if c.ended = c.negotiate(frame) != nil; c.ended {
			return nil
		}
		return c.put(&openwire.BrokerInfo{BrokerID: "floor", BrokerName: "floor"}, &r.answered)
	}
	// With transactions, the client's cache of ids turns over. An acknowledgement may then fill a slot of that cache
	// which a later command names, so it must be decoded.
	if openwire.Type(frame[sizePrefixBytes]) == openwire.TypeMessageAck && !c.transacted {
		c.acksInARow++
		return nil
	}
	c.acksInARow = 0
	command, err := c.decode(frame)
	if c.ended = err != nil; c.ended {
		return nil
	}
	if head := command.Head(); head.ResponseRequired {
		r.response.CorrelationID = head.CommandID
		if err := c.put(&r.response, &r.answered); err != nil {
			return err
		}
	}
	switch command := command.(type) {
	case *openwire.Message:
		return r.send(c, command, frame)
	case *openwire.TransactionInfo:
		return r.transact(c, command.Operation, frame)
	case *openwire.ConsumerInfo:
		if command.Browser { // there is never anything to browse
			return c.put(&openwire.MessageDispatch{ConsumerID: command.ConsumerID}, &r.answered)
		}
		r.consumers[command.Destination] = append(r.consumers[command.Destination], consumer{c, command.ConsumerID})
	case *openwire.RemoveInfo:
		r.forget(func(k consumer) bool { return command.ObjectID == openwire.Object(k.id) })
	case *openwire.ShutdownInfo:
		c.ended = true
	}
	return nil
}

func (r *relay) send(c *conn, m *openwire.Message, frame []byte) error {
	if !m.TransactionID.IsZero() {
		c.uncommitted = append(c.uncommitted, m)
		return nil
	}
	if m.Persistent {
		if err := r.journal.add(frame); err != nil {
			return err
		}
	}
	return r.route(m)
}

// transact assumes one transaction at a time on each connection. A commit always costs a sync, as it does in a broker
// even if it holds only acknowledgements.
func (r *relay) transact(c *conn, operation openwire.TransactionOp, frame []byte) (err error) {
	if operation == openwire.TxCommitOnePhase {
		for _, m := range c.uncommitted {
			if m.Persistent {
				err = errors.Join(err, r.journal.add(m.Content))
			}
			err = errors.Join(err, r.route(m))
		}
		err = errors.Join(err, r.journal.add(frame))
	}
	c.transacted, c.uncommitted = true, c.uncommitted[:0]
	return err
}

// route gives a message to every subscriber of a topic, or to a queue's consumers in turn.
func (r *relay) route(m *openwire.Message) error {
	r.sequence++
	m.Header, m.TransactionID, m.MessageID.BrokerSequenceID = openwire.Header{}, openwire.TransactionID{}, r.sequence
	consumers := r.consumers[m.Destination]
	if len(consumers) > 0 && !m.Destination.IsTopic() {
		consumers = consumers[r.sequence%int64(len(consumers)):][:1]
	}
	for _, k := range consumers {
		r.dispatch.ConsumerID, r.dispatch.Destination, r.dispatch.Message = k.id, m.Destination, m
		if err := k.put(&r.dispatch, &r.dispatched); err != nil {
			return err
		}
	}
	openwire.Recycle(m)
	return nil
}

func (r *relay) forget(gone func(consumer) bool) {
	for destination, consumers := range r.consumers {
		r.consumers[destination] = slices.DeleteFunc(consumers, gone)
	}
}
