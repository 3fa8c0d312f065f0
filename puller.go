package keelmq

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A puller is a subscription whose messages one goroutine takes one at a time.
type puller struct {
	*subscription
	arrived   chan *openwire.MessageDispatch
	ended     chan struct{}
	pullsOnly atomic.Bool // the broker has set the window to 0
	onExpiry  openwire.AckType
	pulling   bool // a pull has not been answered
}

func (c *conn) openPuller(ctx context.Context, from Destination, cfg *consumeConfig, window int) (*puller, error) {
	p := &puller{
		subscription: c.newSubscription(from),
		arrived:      make(chan *openwire.MessageDispatch, window+4), // with room for end markers
		ended:        make(chan struct{}, 1),
	}
	p.pullsOnly.Store(window == 0)
	if p.onExpiry = openwire.AckExpired; cfg.use == forBrowse {
		p.onExpiry = openwire.AckStandard // a browser only moves its window
	}
	if err := p.open(ctx, cfg, window, p); err != nil {
		p.drop(noneSeen)
		return nil, err
	}
	return p, nil
}

func (p *puller) dispatch(d *openwire.MessageDispatch) {
	select {
	case p.arrived <- d:
	default:
		p.conn.fail(errors.New("the broker sent more messages than were asked for"))
	}
}

func (p *puller) control(c *openwire.ConsumerControl) {
	if c.Close {
		signal(p.ended)
	} else if c.Prefetch == 0 {
		p.pullsOnly.Store(true)
	}
}

// next returns the next message that has not expired. It waits until ctx ends and, unless until is zero,
// has the broker give up at that time: a timer of our own could fire with a message on its way.
func (p *puller) next(ctx context.Context, until time.Time) (*openwire.MessageDispatch, error) {
	client := p.conn.link.client
	for {
		var overdue <-chan time.Time
		var timeout int64 // for ever
		if !until.IsZero() {
			wait := max(time.Until(until), 0)
			if overdue, timeout = time.After(wait+client.sendTimeout), -1; wait > 0 {
				timeout = ceilMilliseconds(wait)
			}
		}
		if p.pullsOnly.Load() && len(p.arrived) == 0 && (!p.pulling || timeout != 0) {
			if err := p.conn.post(&openwire.MessagePull{ConsumerID: p.id, Destination: p.from.wire, Timeout: timeout}); err != nil {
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
			case !client.expired(d):
				return d, nil
			}
			if err := p.conn.post(new(p.ack(d, p.onExpiry))); err != nil {
				return nil, err
			}
		case <-p.ended:
			return nil, errEndedByBroker
		case <-overdue:
			return nil, p.conn.unanswered(client.answerLimit())
		case <-p.conn.ctx.Done():
			return nil, p.conn.err
		case <-ctx.Done():
			return nil, fmt.Errorf("%w: %w", ErrNoMessage, contextError(ctx))
		}
	}
}
