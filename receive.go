package keelmq

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime/debug"
	"time"

	"github.com/keelmq/keelmq/internal/openwire"
)

// A Handler processes one message. Returning nil acknowledges it; an error or a panic does not. See
// also [Reject] and [RetryAfter].
//
// ctx is cancelled if the connection is lost, with a cause that matches [ErrUnreachable]. The broker
// then delivers the message again, whatever the handler returns.
type Handler func(ctx context.Context, m *Message) error

// Receive waits for one message and calls handle with it. It fetches nothing ahead.
//
// If handle returns nil, Receive acknowledges the message and returns nil once the broker has confirmed
// that. An error that matches [ErrOutcomeUnknown] means that the message may come again. If handle
// fails, Receive returns its error and the message stays at the head of its queue, unless the error is
// from [Reject]. If ctx or [Wait] ends the wait, the error matches [ErrNoMessage].
func (c *Client) Receive(ctx context.Context, from Destination, handle Handler, options ...ConsumeOption) error {
	return failed("receive from", from, c.receive(ctx, from, handle, options))
}

func (c *Client) receive(ctx context.Context, from Destination, handle Handler, options []ConsumeOption) error {
	cfg, err := c.consumeConfig(forReceive, from, options)
	if err != nil {
		return err
	}
	link := c.pulls
	if cfg.durable != "" {
		link = c.named
	}
	var p *puller
	var d *openwire.MessageDispatch
	var until time.Time
	err = link.do(ctx, func(conn *conn) (err error) {
		if p, err = conn.openPuller(ctx, from, cfg, 0); err != nil {
			return err
		}
		if until.IsZero() {
			until = cfg.waitUntil()
		}
		if d, err = p.next(ctx, until); err != nil {
			p.drop(noneSeen)
		}
		return err
	})
	if err != nil {
		return err
	}
	m, err := decode(d, p.conn.endpoint.maxFrameBytes)
	if err != nil {
		p.drop(noneSeen)
		return err
	}

	seen, open := d.Message.MessageID.BrokerSequenceID, true
	defer func() {
		if open {
			p.drop(seen)
		}
	}()
	handlerCtx, cancel := p.conn.bind(ctx)
	defer cancel()
	err = c.handle(handlerCtx, []*Message{m}, func(ctx context.Context, _ []*Message) error { return handle(ctx, m) })

	ack := p.ack(d, openwire.AckIndividual)
	if isRejection(err) {
		ack = p.poison(d, err)
		c.reportFailure(d, cfg, err)
	} else if err != nil {
		// The answer means that the message is back at the head. Without one it is on its way there.
		open = false
		_ = p.close(ctx, seen)
		return err
	}
	if ackErr := p.conn.call(ctx, &ack); ackErr != nil {
		return errors.Join(err, outcomeUnknown(fmt.Errorf("acknowledge: %w", ackErr)))
	}
	seen = noneSeen
	return err
}

func (cfg *consumeConfig) waitUntil() time.Time {
	if cfg.wait < 0 {
		return time.Time{}
	}
	return time.Now().Add(cfg.wait)
}

// bind returns a context that also ends, with the reason as its cause, when the conn fails.
func (c *conn) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(c.ctx, func() { cancel(c.err) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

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
	if c.hooks.Handle != nil {
		ctx, done = c.hooks.Handle(ctx, messages)
	}
	err = errHandlerExited // for done, should it call runtime.Goexit
	return handler(ctx, messages)
}

const deadLetterQueue = "ActiveMQ.DLQ"

// reportFailure reports a message that has failed for good.
func (c *Client) reportFailure(d *openwire.MessageDispatch, cfg *consumeConfig, cause error) {
	var why string
	switch from := d.Destination; {
	case !d.Message.Persistent:
		why = "it is not persistent"
	case from.IsTemporary():
		why = "its destination is temporary"
	case from.IsTopic() && cfg.durable == "":
		why = "its subscription is not durable"
	case from.Name == deadLetterQueue:
		why = "it is in the dead-letter queue already"
	default:
		c.log.Error("keelmq: message dead-lettered", "destination", from.String(), "id", d.Message.MessageID.String(), "error", cause)
		return
	}
	err := fmt.Errorf("%w, not dead-lettered, because %s: %w", ErrDropped, why, cause)
	c.log.Error("keelmq: message dropped", "destination", d.Destination.String(), "id", d.Message.MessageID.String(), "error", err)
	c.alert(d, err)
}

func (c *Client) alert(d *openwire.MessageDispatch, err error) {
	if c.hooks.Alert != nil {
		m, _ := decode(d, c.endpoints[0].maxFrameBytes) // if the body is the trouble, the headers still help
		c.hooks.Alert(m, err)
	}
}

// Browse yields the messages in a queue without taking them. A message that cannot be read is yielded
// as an error, and the rest follow; any other error, such as a lost connection, is the last thing
// yielded. ActiveMQ shows only as many messages as fit in the queue's memory.
func (c *Client) Browse(ctx context.Context, queue Destination, options ...ConsumeOption) iter.Seq2[*Message, error] {
	return func(yield func(*Message, error) bool) {
		err := c.browse(ctx, queue, options, func(m *Message, err error) bool {
			if err != nil {
				m = nil
			}
			return yield(m, failed("browse", queue, err))
		})
		if err != nil {
			yield(nil, failed("browse", queue, err))
		}
	}
}

func (c *Client) browse(ctx context.Context, queue Destination, options []ConsumeOption, yield func(*Message, error) bool) error {
	cfg, err := c.consumeConfig(forBrowse, queue, options)
	if err != nil {
		return err
	}
	if queue.IsTopic() {
		return errors.New("only a queue can be browsed")
	}
	var p *puller
	err = c.pulls.do(ctx, func(conn *conn) (err error) {
		p, err = conn.openPuller(ctx, queue, cfg, min(max(c.browserPrefetch, 1), 1000))
		return err
	})
	if err != nil {
		return err
	}
	defer p.drop(noneSeen)
	for ctx.Err() == nil {
		d, err := p.next(ctx, time.Now())
		if errors.Is(err, ErrNoMessage) {
			break
		}
		if err == nil {
			err = p.conn.post(new(p.ack(d, openwire.AckStandard)))
		}
		if err != nil || !yield(decode(d, p.conn.endpoint.maxFrameBytes)) {
			return err
		}
	}
	return contextError(ctx)
}

// Unsubscribe deletes a durable subscription and its messages. The broker refuses if the subscription
// is in use or does not exist.
func (c *Client) Unsubscribe(ctx context.Context, name string) error {
	err := errNoClientID
	if c.named != nil {
		var conn *conn
		if conn, err = c.named.await(ctx); err == nil {
			remove := &openwire.RemoveSubscriptionInfo{ConnectionID: conn.id(), SubscriptionName: name, ClientID: c.clientID}
			if err = conn.call(ctx, remove); inDoubt(remove, err) {
				err = outcomeUnknown(err)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("keelmq: unsubscribe %q: %w", name, err)
	}
	return nil
}
