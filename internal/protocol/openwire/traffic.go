package openwire

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/transport"
)

func (c *connection) send(cmd *wire.Message, r request) {
	// The closure outlives the turn, and must not keep the command.
	head, tx, windowBytes := cmd.Header, txIDOf(cmd.TransactionID), int32(cmd.WindowBytes())
	p := c.producer(cmd.ProducerID)
	// The application believes that such a message is safe, and may acknowledge the work that it came from.
	to, ordered := destinationOf(cmd.Destination), cmd.Persistent && tx == nil && !head.ResponseRequired
	done := func(err error) {
		switch {
		case err != nil:
			if !head.ResponseRequired {
				c.shared.LogRefusal("OpenWire", c.socket, to, err)
			}
			c.failed(head, tx, err)
			if ordered && !transport.IsLostReply(to, err) && !c.ended && c.conn.HoldsMessages() {
				c.end()
			}
		case head.ResponseRequired:
			c.answer(&wire.Response{CorrelationID: head.CommandID})
		}
		if p != nil && p.windowed && !head.ResponseRequired {
			c.answer(&wire.ProducerAck{ProducerID: p.id, Size: windowBytes})
		}
	}
	switch {
	case p == nil:
		done(illegalState("producer %.200s has not been registered", cmd.ProducerID))
	case ordered:
		p.SendInOrder(r.message, tx, done)
	default:
		p.Send(r.message, tx, done)
	}
}

// end returns the connection's messages and hangs up, since OpenWire has no other way to take
// messages back from a client. Sends that are already on their way are still accepted.
func (c *connection) end() {
	c.conn.DropHeld()
	c.ended = true
	close(c.ending)
	transport.CloseSoon(c.cancel)
}

// failed reports an error. If the client was not waiting for it, its transaction
// must not commit as though all had gone well.
func (c *connection) failed(head wire.Header, tx *broker.TxID, err error) {
	if tx != nil && !head.ResponseRequired {
		c.conn.Fail(*tx, err)
	}
	c.throw(head, c.throwable(err))
}

var ackKinds = map[wire.AckType]broker.AckKind{
	wire.AckDelivered:   broker.AckDelivered,
	wire.AckPoison:      broker.AckPoison,
	wire.AckStandard:    broker.AckConsumed,
	wire.AckRedelivered: broker.AckRedelivered,
	wire.AckIndividual:  broker.AckIndividual,
	wire.AckExpired:     broker.AckExpired,
}

// deliveryCount finds in a poison cause how often the client tried by itself, which it tells nowhere else.
var deliveryCount = regexp.MustCompile(`^Delivery\[(\d{1,9})\]`)

// duplicateCause is what Java says when its audit of message ids, not the application, poisons a message.
var duplicateCause = regexp.MustCompile(`^(Suppressing duplicate delivery|Duplicate delivery to )`)

func refOf(id wire.MessageID) broker.MessageRef {
	return broker.MessageRef{Position: record.Position(id.BrokerSequenceID), Sequence: id.ProducerSequenceID}
}

func (c *connection) acknowledge(cmd *wire.MessageAck) {
	kind, known := ackKinds[cmd.AckType]
	ack := broker.Ack{
		Kind: kind, First: refOf(cmd.FirstMessageID), Last: refOf(cmd.LastMessageID),
		Count: int(cmd.MessageCount), Tx: txIDOf(cmd.TransactionID),
	}
	if cause := cmd.PoisonCause; cause != nil {
		ack.Duplicate = duplicateCause.MatchString(cause.Message)
		if found := deliveryCount.FindStringSubmatch(cause.Message); found != nil {
			attempts, _ := strconv.Atoi(found[1]) // at most nine digits
			ack.Attempts = int32(attempts)
			// The Go client puts the count before its handler's error, which is the whole cause.
			cause.Message = strings.TrimPrefix(cause.Message, found[0]+" failed: ")
		}
		ack.Cause = cause.String()
	}
	var err error
	switch consumer := c.consumer(cmd.ConsumerID); {
	case !known:
		err = broker.Refuse(broker.Refused, "KeelMQ does not accept acknowledgements of type %d", cmd.AckType)
	case consumer != nil:
		err = consumer.Ack(ack)
	case ack.Tx != nil && (kind == broker.AckConsumed || kind == broker.AckIndividual):
		c.conn.Fail(*ack.Tx, illegalState("consumer %.200s was closed before its acknowledgement", cmd.ConsumerID))
	}
	switch {
	case err == nil:
		c.confirmAcks(cmd)
	case broker.CodeOf(err) == broker.AckStale && !cmd.ResponseRequired:
		// It is left over from before a failover. An error would reach the
		// application's ExceptionListener, which may well rebuild the connection.
	default:
		c.failed(cmd.Header, ack.Tx, err)
	}
}

// maxPullMillis keeps a timeout of Long.MAX_VALUE from overflowing.
const maxPullMillis = 100 * 365 * 24 * 3600 * 1000

func (c *connection) pull(cmd *wire.MessagePull) {
	consumer := c.consumer(cmd.ConsumerID)
	if consumer == nil {
		c.finish(cmd, illegalState("consumer %.200s has not been registered", cmd.ConsumerID))
		return
	}
	consumer.Pull(time.Duration(min(max(cmd.Timeout, -1), maxPullMillis)) * time.Millisecond)
	c.finish(cmd, nil)
}
