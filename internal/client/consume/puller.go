package consume

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A puller is a subscription whose messages one goroutine takes one at a time.
type puller struct {
	*conn.Subscription
	arrived   chan *openwire.MessageDispatch
	ended     chan error
	pullsOnly atomic.Bool // the window is 0, so each message must be pulled
	onExpiry  openwire.AckType
	pulling   bool // a pull has not been answered
}

func openPuller(ctx context.Context, c *conn.Conn, from openwire.Destination, info *openwire.ConsumerInfo) (*puller, error) {
	p := &puller{
		Subscription: c.NewSubscription(from),
		arrived:      make(chan *openwire.MessageDispatch, info.PrefetchSize+4), // with room for the empty dispatches that end a pull
		ended:        make(chan error, 1),
	}
	p.pullsOnly.Store(info.PrefetchSize == 0)
	if p.onExpiry = openwire.AckExpired; info.Browser {
		p.onExpiry = openwire.AckStandard // a browser removes nothing, and acknowledges only to open its window
	}
	if err := p.Open(ctx, info, p); err != nil {
		p.Drop(conn.NoneSeen)
		return nil, err
	}
	return p, nil
}

func (p *puller) Dispatch(d *openwire.MessageDispatch) {
	select {
	case p.arrived <- d:
	default:
		p.Conn.Fail(errors.New("the broker sent more messages than were asked for"))
	}
}

func (p *puller) Ended(reason error) { offer(p.ended, reason) }

func (p *puller) Control(c *openwire.ConsumerControl) {
	if c.Prefetch == 0 {
		p.pullsOnly.Store(true)
	}
}

// next returns the next message that has not expired. It waits until ctx ends or, unless until is zero, until
// that time. The broker times that wait, because a timer in the client could fire with a message on its way.
func (p *puller) next(ctx context.Context, until time.Time) (*openwire.MessageDispatch, error) {
	client := p.Conn.Config
	for {
		var overdue <-chan time.Time
		var timeout int64 // for ever
		if !until.IsZero() {
			left := max(time.Until(until), 0)
			if overdue, timeout = time.After(left+client.SendTimeout), -1; left > 0 {
				timeout = wait.Milliseconds(left)
			}
		}
		if p.pullsOnly.Load() && len(p.arrived) == 0 && (!p.pulling || timeout != 0) {
			if err := p.Conn.Post(&openwire.MessagePull{ConsumerID: p.ID, Destination: p.From, Timeout: timeout}); err != nil {
				return nil, err
			}
			p.pulling = true
		}
		select {
		case d := <-p.arrived:
			switch p.pulling = false; {
			case d.Message == nil && until.IsZero():
				continue // the end of an earlier, timed pull
			case d.Message == nil:
				return nil, ErrNoMessage
			case !expired(client, d):
				return d, nil
			}
			if err := p.Conn.Post(new(conn.Ack(d, p.onExpiry))); err != nil {
				return nil, err
			}
		case reason := <-p.ended:
			return nil, reason
		case <-overdue:
			return nil, p.Conn.Unanswered(client.AnswerLimit())
		case <-p.Conn.Done():
			return nil, p.Conn.Err()
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ErrNoMessage, wait.ContextError(ctx))
		}
	}
}
