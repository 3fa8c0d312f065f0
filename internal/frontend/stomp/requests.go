package stomp

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/keelmq/keelmq/internal/core"
	"github.com/keelmq/keelmq/internal/frontend"
	"github.com/keelmq/keelmq/internal/record"
	wire "github.com/keelmq/keelmq/internal/stomp"
)

// request is a frame, with whatever work on it could be done outside the turn.
type request struct {
	frame   *wire.Frame
	message *record.Message
	spec    *core.ConsumerSpec
	err     error
}

func (c *connection) readRequests() error {
	return frontend.Requests[request]{
		Term: c.term, Conn: c.conn, Resumed: c.resumed, Read: c.readBatch, Handle: c.handle,
		IsSend: func(r *request) bool { return r.message != nil },
		Handled: func() error {
			c.frameHandled()
			if err := c.finishUnsubscribing(); err != nil {
				return err
			}
			return c.outbox.AwaitAnswersRead(c.ctx)
		},
	}.Run(c.ctx)
}

// readBatch waits for one frame, and takes those that arrived with it.
func (c *connection) readBatch(batch []request) ([]request, error) {
	for len(batch) == 0 || len(batch) < frontend.MaxBatch && c.decoder.Ready() {
		f, err := c.decoder.Decode()
		if err != nil {
			return batch, err
		}
		r := request{frame: f, err: checkText(f)}
		if len(f.Get("receipt")) > maxReceiptBytes {
			return batch, fmt.Errorf("%w: its receipt is longer than %d bytes", wire.ErrTooLarge, maxReceiptBytes)
		}
		switch f.Command {
		case "SEND":
			if r.err == nil {
				r.message, r.err = c.envelope(f)
			}
		case "SUBSCRIBE":
			if r.err == nil {
				r.spec, r.err = c.consumerSpec(f)
			}
		case "ACK", "NACK", "BEGIN", "COMMIT", "ABORT":
		case "UNSUBSCRIBE":
			// It has to wait for the writer, and what follows has to wait for it.
			return append(batch, r), nil
		case "DISCONNECT":
			c.farewell = receiptOf(f)
			return batch, frontend.ErrGoodbye
		case "CONNECT", "STOMP":
			return batch, fmt.Errorf("%w: the connection is open already", wire.ErrMalformed)
		default:
			return batch, fmt.Errorf("%w: unknown command %.40q", wire.ErrMalformed, f.Command)
		}
		batch = append(batch, r)
	}
	return batch, nil
}

// checkText keeps out of the broker what no Java consumer could be sent.
func checkText(f *wire.Frame) error {
	for _, h := range f.Headers {
		if !utf8.ValidString(h.Name) || !utf8.ValidString(h.Value) {
			return fmt.Errorf("header %.100q is not valid UTF-8", h.Name)
		}
	}
	return nil
}

// handle runs inside a turn.
func (c *connection) handle(r request) {
	f := r.frame
	switch {
	case c.conn.Closed():
	case f.Command == "SEND":
		c.send(r)
	case r.err != nil:
		c.finish(receiptOf(f), r.err)
	case f.Command == "SUBSCRIBE":
		c.subscribe(f, r.spec)
	case f.Command == "UNSUBSCRIBE":
		c.unsubscribe(f)
	case f.Command == "ACK", f.Command == "NACK":
		c.acknowledge(f)
	default:
		c.transact(f)
	}
}

func (c *connection) send(r request) {
	asked := receiptOf(r.frame)
	tx, err := c.transactionOf(r.frame)
	// The closure outlives the turn, and must not keep the frame.
	done := func(err error) {
		c.spoil(tx, err)
		c.finish(asked, err)
	}
	if err = errors.Join(err, r.err); err == nil {
		err = c.addTemporaries(r.message.Destination, r.message.ReplyTo)
	}
	if err != nil {
		done(err)
		return
	}
	c.producer.Send(r.message, tx.coreID(), done)
}

// maxReceiptBytes bounds the answers that wait for a peer, which are counted and not weighed.
const maxReceiptBytes = 1024

// receipt is a frame's wish to be answered.
type receipt struct {
	id    string
	asked bool
}

func receiptOf(f *wire.Frame) receipt {
	id, asked := f.Lookup("receipt")
	return receipt{id, asked}
}

func (c *connection) answer(f *wire.Frame) { c.outbox.Answer(outgoing{frame: f}) }

// finish tells the client how a frame went, if it asked or if it failed.
func (c *connection) finish(r receipt, err error) {
	if err != nil {
		c.answer(errorFrame(err, r))
	} else if r.asked {
		c.answer(&wire.Frame{Command: "RECEIPT", Headers: []wire.Header{{Name: "receipt-id", Value: r.id}}})
	}
}

// confirm is finish, once the connection's changes so far are committed.
func (c *connection) confirm(r receipt, err error) {
	if err == nil && r.asked {
		c.conn.Confirm(func() { c.finish(r, nil) })
	} else {
		c.finish(r, err)
	}
}

func errorFrame(err error, r receipt) *wire.Frame {
	text := fmt.Sprintf("%.1000s", strings.ReplaceAll(err.Error(), "\x00", ""))
	if core.CodeOf(err) == core.DestinationGone {
		text = "the temporary destination no longer exists: " + text
	}
	f := &wire.Frame{Command: "ERROR", Body: []byte(text + "\n")}
	f.Add("message", text)
	f.Add("content-type", "text/plain")
	if r.asked {
		f.Add("receipt-id", r.id)
	}
	return f
}

// nameIn returns a header that the connection will keep as a name.
func nameIn(f *wire.Frame, header string) (string, error) {
	name, ok := f.Lookup(header)
	switch {
	case !ok:
		return "", fmt.Errorf("%s has no %s header", f.Command, header)
	case len(name) > core.MaxNameBytes:
		return "", fmt.Errorf("the %s header is %d bytes long, and the limit is %d", header, len(name), core.MaxNameBytes)
	}
	return name, nil
}
