package keelmq

import (
	"time"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A feed is a consumer's current subscription. The consumer's mutex guards it.
type feed struct {
	*subscription
	consumer    *consumer
	ended       chan struct{} // the broker has closed it
	confirmed   bool          // the broker has accepted it
	unconfirmed bool          // acks have been sent, which only closing confirms
	size        int           // the broker's window
	brokerLimit int           // a window that the broker has set, or 0
	pullsOnly   bool          // the broker has set it to 0, as Artemis may
	pulling     bool
}

func (f *feed) dispatch(dispatch *openwire.MessageDispatch) {
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.pulling = false; c.feed != f || c.fetching.Err() != nil {
		return // the broker takes it back, unflagged, when the subscription closes
	}
	if dispatch.Message != nil {
		d := &delivery{MessageDispatch: dispatch, feed: f, bytes: footprint(dispatch.Message), attempt: firstAttempt(dispatch)}
		if c.cfg.batchCount > 1 {
			d.arrived = time.Now()
		}
		c.backlog.add(d)
		c.window.arrived(d.bytes)
		c.work.Signal()
	}
	c.resize()
	for c.full() && c.window.throttles && c.feed == f && f.confirmed && c.fetching.Err() == nil {
		c.room.Wait()
	}
}

func (f *feed) control(control *openwire.ConsumerControl) {
	if control.Close {
		signal(f.ended)
		return
	}
	c := f.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	f.size = int(max(control.Prefetch, 0))
	f.brokerLimit, f.pullsOnly = f.size, f.size == 0
	c.resize()
}

func (c *consumer) full() bool { return c.backlog.bytes >= c.cfg.maxBytes }

// resize tells the broker if the window should change. The caller holds mu. A failure to post means that
// the conn has failed, which the consumer hears of anyway.
func (c *consumer) resize() {
	f := c.feed
	if f == nil || !f.confirmed {
		return
	}
	size, slack := c.window.size(&c.backlog, c.paused())
	if f.brokerLimit > 0 {
		size = min(size, f.brokerLimit+c.backlog.held())
		slack = min(slack, f.brokerLimit/2)
	}
	if c.fetching.Err() != nil {
		size, slack = 0, 0
	}
	switch {
	case f.pullsOnly:
		if !f.pulling && c.backlog.count < size {
			f.pulling = true
			_ = f.conn.post(&openwire.MessagePull{ConsumerID: f.id, Destination: c.from.wire})
		}
	case size > f.size+slack || size < f.size-slack || f.size == 0 && size > 0:
		f.size = size
		_ = f.conn.post(&openwire.ConsumerControl{ConsumerID: f.id, Destination: c.from.wire, Prefetch: int32(size)})
	}
}
