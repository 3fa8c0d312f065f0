package stomp

import (
	"cmp"
	"fmt"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/transport"
)

// request is a frame, with whatever work on it could be done outside the broker's lock.
type request struct {
	frame   *wire.Frame
	receipt receipt
	// destination is that of a SEND, even if it has no message.
	destination model.Destination
	message     *model.Message
	spec        *model.ConsumerSpec
	err         error
}

// IsSend implements transport.Protocol.
func (*connection) IsSend(r *request) bool { return r.message != nil }

// Paused implements transport.Protocol.
func (c *connection) Paused(next *request) bool {
	if len(c.answers) >= maxAnswers {
		return true
	}
	if command := next.frame.Command; command != "SUBSCRIBE" && command != "UNSUBSCRIBE" || c.Session.Closed() || c.Session.Aborted() {
		return false
	}
	// A COMMIT that is held behind a SEND may need this subscription to make room.
	return c.Session.AwaitsSends() || c.committing > 0 && !c.Session.Waiting()
}

// abbreviations has the short commands that ActiveMQ takes.
var abbreviations = map[string]string{"SUB": "SUBSCRIBE", "UNSUB": "UNSUBSCRIBE"}

// errUnknownCommand does not repeat the line, which may be part of a mistyped CONNECT.
var errUnknownCommand = fmt.Errorf("%w: unknown command: a frame starts with SEND, SUBSCRIBE, UNSUBSCRIBE, ACK, NACK, BEGIN, COMMIT, ABORT or DISCONNECT", wire.ErrMalformed)

// Decode implements transport.Protocol.
func (c *connection) Decode(batch []request) ([]request, error) {
	if err := c.finishUnsubscribing(); err != nil {
		return batch, err
	}
	c.ReturnInput()
	c.SetDecoderBytes(c.decoder.HeldBytes())
	if started, err := c.decoder.SkipHeartBeats(); !started {
		return batch, err
	}
	for len(batch) == 0 || len(batch) < transport.MaxBatch && c.decoder.Ready() {
		f, err := c.decoder.Decode()
		if err != nil {
			return batch, err
		}
		if len(f.Get("receipt")) > maxReceiptBytes {
			return batch, fmt.Errorf("%w: its receipt is longer than %d bytes", wire.ErrTooLarge, maxReceiptBytes)
		}
		keepBytes(f)
		f.Command = cmp.Or(abbreviations[f.Command], f.Command)
		r := request{frame: f, receipt: receiptOf(f, c.framesRead.Add(1))}
		switch f.Command {
		case "SEND":
			if r.destination, r.err = c.destinationIn(f); r.err == nil {
				r.message, r.err = c.envelope(f, r.destination)
			}
		case "SUBSCRIBE":
			r.spec, r.err = c.consumerSpec(f)
		case "ACK", "NACK", "BEGIN", "COMMIT", "ABORT":
		case "UNSUBSCRIBE":
			// End the batch here. An UNSUBSCRIBE waits for the writer, and the next frames must wait for the UNSUBSCRIBE.
			return append(batch, r), nil
		case "DISCONNECT":
			c.disconnect = r.receipt
			return batch, transport.ErrGoodbye
		case "CONNECT", "STOMP":
			return batch, fmt.Errorf("%w: the connection is open already", wire.ErrMalformed)
		default:
			return batch, errUnknownCommand
		}
		batch = append(batch, r)
	}
	return batch, nil
}

// Drained implements transport.Idler.
func (c *connection) Drained() bool { return c.unsubscribing == nil && c.decoder.Drained() }

// Idle implements transport.Idler.
func (c *connection) Idle() {
	c.decoder.Release()
	c.SetDecoderBytes(0)
}

// Handle implements transport.Protocol.
func (c *connection) Handle(r request) {
	f := r.frame
	if c.Session.Closed() {
		if f.Command == "SEND" && c.lastFrame > 0 {
			c.LogRefusal(r.destination, session.ErrSendRefused)
		}
		return
	}
	if r.receipt.asked {
		c.answerFor(r.receipt)
	}
	switch {
	case f.Command == "SEND":
		c.send(r)
	case r.err != nil:
		c.finish(r.receipt, r.err)
	case f.Command == "SUBSCRIBE":
		c.subscribe(f, r.receipt, r.spec)
	case f.Command == "UNSUBSCRIBE":
		c.unsubscribe(f, r.receipt)
	case f.Command == "ACK", f.Command == "NACK":
		c.acknowledge(f, r.receipt)
	default:
		c.transact(f, r.receipt)
	}
}

// nameIn returns a header that the connection will keep as a name.
func nameIn(f *wire.Frame, header string) (string, error) {
	name, ok := f.Lookup(header)
	switch {
	case !ok:
		return "", fmt.Errorf("%s has no %s header", f.Command, header)
	case len(name) > model.MaxNameBytes:
		return "", fmt.Errorf("the %s header is %d bytes long, and the limit is %d", header, len(name), model.MaxNameBytes)
	}
	return name, nil
}
