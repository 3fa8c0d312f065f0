package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/failover"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A Reader is given one message, and the connection on which it arrived.
type Reader func(ctx context.Context, c *conn.Conn, d *openwire.MessageDispatch) error

// Receive pulls one message and calls handle. It acknowledges the message if handle returns nil, dead-letters it
// after Reject, and otherwise leaves it at the head of its queue.
func Receive(ctx context.Context, cfg *Config, connector *failover.Connector, handle Reader) error {
	var p *puller
	var d *openwire.MessageDispatch
	var until time.Time
	err := connector.Do(ctx, func(c *conn.Conn) (err error) {
		if p, err = openPuller(ctx, c, cfg.From, cfg.consumerInfo(0)); err != nil {
			return err
		}
		if until.IsZero() {
			until = cfg.waitUntil()
		}
		if d, err = p.next(ctx, until); err != nil {
			p.Drop(conn.NoneSeen)
		}
		return err
	})
	if err != nil {
		return err
	}
	seen, open := d.Message.MessageID.BrokerSequenceID, true
	defer func() {
		if open {
			p.Drop(seen)
		}
	}()
	handlerCtx, cancel := p.Conn.Bind(ctx)
	defer cancel()
	err = handle(handlerCtx, p.Conn, d)

	ack := conn.Ack(d, openwire.AckIndividual)
	switch bad, unreadable := errors.AsType[unreadableError](err); {
	case unreadable:
		seen = conn.NoneSeen
		return bad.error
	case isRejection(err) && !wouldDrop(p.Conn, d):
		ack = p.PoisonAck(d, FirstAttempt(d), err)
		cfg.reportFailure(d, err)
	case err != nil:
		// Wait for the answer, so that the next Receive finds the message. If no answer comes, the message
		// still returns to its queue, only later.
		open = false
		_ = p.Close(ctx, seen)
		return err
	}
	if ackErr := p.Conn.Call(ctx, &ack); ackErr != nil {
		return errors.Join(err, conn.OutcomeUnknown(fmt.Errorf("acknowledge: %w", ackErr)))
	}
	seen = conn.NoneSeen
	return err
}

// javaBrowserPrefetch is a window that a broker's policy may enlarge without saying so, which would overflow the puller.
const javaBrowserPrefetch = 500

// Browse calls yield with each message of a queue, without taking it, until yield returns false.
func Browse(ctx context.Context, cfg *Config, connector *failover.Connector, yield func(*conn.Conn, *openwire.MessageDispatch) bool) error {
	var p *puller
	err := connector.Do(ctx, func(c *conn.Conn) (err error) {
		info := cfg.consumerInfo(min(max(cfg.Client.BrowserPrefetch, 1), 1000))
		if info.Browser = true; info.PrefetchSize == javaBrowserPrefetch {
			info.PrefetchSize--
		}
		p, err = openPuller(ctx, c, cfg.From, info)
		return err
	})
	if err != nil {
		return err
	}
	defer p.Drop(conn.NoneSeen)
	for ctx.Err() == nil {
		d, err := p.next(ctx, time.Now())
		if errors.Is(err, ErrNoMessage) {
			break
		}
		if err == nil {
			err = p.Conn.Post(new(conn.Ack(d, openwire.AckStandard)))
		}
		if err != nil || !yield(p.Conn, d) {
			return err
		}
	}
	return wait.ContextError(ctx)
}

// A TxReceiver holds the subscriptions through which one transaction receives. Its zero value is ready for use.
type TxReceiver struct{ pullers map[txSource]*txPuller }

type txSource struct {
	from     openwire.Destination
	selector string
}

type txPuller struct {
	*puller
	lastSeen int64
}

// Receive pulls one message and calls read. If read returns nil, the transaction's commit acknowledges the message.
func (r *TxReceiver) Receive(ctx context.Context, cfg *Config, tx *conn.Tx, read Reader) error {
	if err := tx.Check(ctx); err != nil {
		return err
	}
	source := txSource{cfg.From, cfg.Selector}
	p := r.pullers[source]
	if p == nil {
		puller, err := openPuller(ctx, tx.Conn, cfg.From, cfg.consumerInfo(0))
		if err != nil {
			return err
		}
		if r.pullers == nil {
			r.pullers = map[txSource]*txPuller{}
		}
		p = &txPuller{puller, conn.NoneSeen}
		r.pullers[source] = p
	}
	d, err := p.next(ctx, cfg.waitUntil())
	if errors.Is(err, conn.ErrEndedByBroker) {
		tx.Broken = err
	}
	if err == nil {
		err = read(ctx, tx.Conn, d)
	}
	if err == nil {
		p.lastSeen = d.Message.MessageID.BrokerSequenceID
		tx.Acknowledge(d)
	}
	return err
}

// Close ends the subscriptions. Unless the transaction has committed, what it received is flagged as redelivered.
func (r *TxReceiver) Close(committed bool) {
	for _, p := range r.pullers {
		if committed {
			p.lastSeen = conn.NoneSeen
		}
		p.Drop(p.lastSeen)
	}
}
