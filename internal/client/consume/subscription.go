package consume

import (
	"time"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A subscription is a consumer's subscription on one connection. The consumer's mutex guards it.
type subscription struct {
	*conn.Subscription
	consumer    *consumer
	ended       chan error // why the broker has closed the subscription
	confirmed   bool       // the broker has accepted the subscription
	unconfirmed bool       // acknowledgements have been sent, which only closing the subscription confirms
	size        int        // the window that the broker has
	brokerLimit int        // a window that the broker has set by itself, or 0
	pullsOnly   bool       // the broker has set the window to 0, as Artemis may
	pulling     bool       // a pull has not been answered
}

func (s *subscription) Dispatch(dispatch *openwire.MessageDispatch) {
	c := s.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.pulling = false; c.sub != s || c.fetching.Err() != nil {
		return // when the subscription closes, the broker takes the message back without flagging it
	}
	if dispatch.Message != nil {
		d := &Delivery{MessageDispatch: dispatch, sub: s, bytes: conn.Footprint(dispatch.Message), Attempt: FirstAttempt(dispatch)}
		if c.cfg.BatchCount > 1 {
			d.arrived = time.Now()
		}
		c.backlog.add(d)
		c.window.arrived(d.bytes)
		c.work.Signal()
	}
	c.resize()
	for c.full() && c.window.pausesReading && c.sub == s && s.confirmed && c.fetching.Err() == nil {
		c.room.Wait()
	}
}

func (s *subscription) Ended(reason error) { offer(s.ended, reason) }

// offer does nothing if the channel has an earlier reason.
func offer(ended chan<- error, reason error) {
	select {
	case ended <- reason:
	default:
	}
}

func (s *subscription) Control(control *openwire.ConsumerControl) {
	c := s.consumer
	c.mu.Lock()
	defer c.mu.Unlock()
	s.size = int(max(control.Prefetch, 0))
	s.brokerLimit, s.pullsOnly = s.size, s.size == 0
	c.resize()
}

func (c *consumer) full() bool { return c.backlog.bytes >= c.cfg.MaxBytes }

// resize tells the broker if the window should change. It needs mu. Post fails only if the connection has failed,
// which staySubscribed notices, so its error is ignored.
func (c *consumer) resize() {
	s := c.sub
	if s == nil || !s.confirmed {
		return
	}
	size, slack := c.window.size(&c.backlog, c.paused())
	if s.brokerLimit > 0 {
		size = min(size, s.brokerLimit+c.backlog.held())
		slack = min(slack, s.brokerLimit/2)
	}
	if c.fetching.Err() != nil {
		size, slack = 0, 0
	}
	switch {
	case s.pullsOnly:
		if !s.pulling && c.backlog.count < size {
			s.pulling = true
			_ = s.Conn.Post(&openwire.MessagePull{ConsumerID: s.ID, Destination: c.cfg.From})
		}
	case size > s.size+slack || size < s.size-slack || s.size == 0 && size > 0:
		s.size = size
		_ = s.Conn.Post(&openwire.ConsumerControl{ConsumerID: s.ID, Destination: c.cfg.From, Prefetch: int32(size)})
	}
}
