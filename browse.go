package keelmq

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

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
