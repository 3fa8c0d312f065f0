package keelmq

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Handler processes one message. Returning nil acknowledges it; an error or a panic does not. See
// also [Reject] and [RetryAfter].
//
// ctx is cancelled if the connection is lost, with a cause that matches [ErrUnreachable]. The broker
// then delivers the message again, whatever the handler returns.
type Handler func(ctx context.Context, m *Message) error

// A BatchHandler processes several messages at once. Returning nil acknowledges them all.
type BatchHandler func(ctx context.Context, batch []*Message) error

// A TxHandler processes one message in a transaction. Returning nil commits its acknowledgement
// together with what it did through tx.
type TxHandler func(ctx context.Context, tx *Tx, m *Message) error

// Reject marks a handler's error as final: the message goes to the dead-letter queue at once, with
// the text of err.
func Reject(err error) error {
	if err == nil {
		err = errors.New("rejected by its handler")
	}
	return &rejection{err}
}

// RetryAfter returns an error with which a handler asks for the message again after delay. It uses
// none of the message's attempts.
func RetryAfter(delay time.Duration) error { return &postponement{delay} }

type rejection struct{ error }

func (r *rejection) Unwrap() error { return r.error }

func isRejection(err error) bool {
	var r *rejection
	// Nothing can bring back a temporary destination, so a send to one is not worth another attempt.
	return errors.As(err, &r) || errors.Is(err, errTemporaryGone)
}

type postponement struct{ delay time.Duration }

func (p *postponement) Error() string { return "retry after " + p.delay.String() }

var errHandlerExited = errors.New("the handler ended its goroutine")

// handle calls a handler between the hooks, and turns a panic into an error.
func (c *Client) handle(ctx context.Context, messages []*Message, handler BatchHandler) (err error) {
	var done func(error)
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("panic: %v", p)
			c.log.Error("keelmq: handler panicked", "error", err, "stack", string(debug.Stack()))
		}
		if done != nil {
			done(err)
		}
	}()
	for _, hooks := range c.hooks {
		if hooks.Handle != nil {
			var inner func(error)
			ctx, inner = hooks.Handle(ctx, messages)
			done = inTurn(inner, done)
		}
	}
	err = errHandlerExited // for done, should it call runtime.Goexit
	return handler(ctx, messages)
}

const deadLetterQueue = "ActiveMQ.DLQ"

// wouldDrop reports whether the broker would destroy a dead letter that it was told had failed for good.
func (s *subscription) wouldDrop(d *openwire.MessageDispatch) bool {
	return d.Destination.Name == deadLetterQueue && !d.Destination.IsTopic() && !s.conn.isKeelMQ
}

// reportFailure reports a message that has failed for good.
func (s *subscription) reportFailure(d *openwire.MessageDispatch, cfg *consumeConfig, cause error) {
	c := s.conn.link.client
	var why string
	switch from := d.Destination; {
	case !d.Message.Persistent:
		why = "it is not persistent"
	case from.IsTemporary():
		why = "its destination is temporary"
	case from.IsTopic() && cfg.durable == "":
		why = "its subscription is not durable"
	case from.Name == deadLetterQueue:
		c.log.Error("keelmq: message rejected in the dead-letter queue, which keeps it and offers it again",
			"destination", from.String(), "id", d.Message.MessageID.String(), "error", cause)
		return
	default:
		c.log.Error("keelmq: message dead-lettered", "destination", from.String(), "id", d.Message.MessageID.String(), "error", cause)
		return
	}
	err := fmt.Errorf("%w, not dead-lettered, because %s: %w", ErrDropped, why, cause)
	c.log.Error("keelmq: message dropped", "destination", d.Destination.String(), "id", d.Message.MessageID.String(), "error", err)
	c.alert(d, err)
}
