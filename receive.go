package keelmq

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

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
	if isRejection(err) && !p.wouldDrop(d) {
		ack = p.poison(d, firstAttempt(d), err)
		p.reportFailure(d, cfg, err)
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
