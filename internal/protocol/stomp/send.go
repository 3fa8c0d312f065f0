package stomp

import (
	"errors"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

func (c *connection) send(r request) {
	tx, err := c.transactionOf(r.frame)
	// The closure outlives the locked call, and must not keep the frame or the message.
	asked, to, waited := r.receipt, r.destination, false
	done := func(err error) {
		if err == nil {
			c.finish(asked, nil)
			return
		}
		c.LogRefusal(to, err)
		if waited || session.IsLostReply(to, err) {
			c.sendFailed(asked, to, tx, err)
		} else {
			c.Session.PauseForSends(func() { c.sendFailed(asked, to, tx, err) })
		}
	}
	if err = errors.Join(err, r.err); err == nil {
		err = c.addTemporaries(r.message.Destination, r.message.ReplyTo)
	}
	if err != nil {
		c.Session.RefuseSend(to, tx.idOrNil(), session.Pipelined, err, done)
		return
	}
	c.producer.Send(r.message, tx.idOrNil(), session.Pipelined, done)
	waited = true
}

func (c *connection) sendFailed(r receipt, to model.Destination, tx *transaction, err error) {
	switch {
	case tx != nil && !c.Session.HoldsAcks():
		// The connection can stay open, because the COMMIT will fail too.
		if !tx.lostSend && !tx.ended {
			tx.lostSend = true
			c.lostSends++
		}
		c.finish(r, err)
	case tx == nil && session.IsLostReply(to, err):
		c.finish(r, err)
	default:
		c.notSent(r, err)
	}
}

// notSent answers a SEND or a COMMIT that failed. Frames that rely on its success may be on their way, so
// the connection ends, as the specification says. ActiveMQ keeps the connection open. KeelMQ does so only if the
// client is waiting for the answer, and has nothing that a later frame could consume or commit.
func (c *connection) notSent(r receipt, err error) {
	consumes := len(c.transactions) > 0 || slices.ContainsFunc(slices.Collect(maps.Values(c.subscriptions)), func(s *subscription) bool { return s.keepsMessages })
	if r.asked && c.framesRead.Load() == r.frame && !consumes {
		c.finish(r, err)
	} else {
		c.end(r, err)
	}
}

// end makes an error the connection's last answer. No later frame takes effect, and its unacknowledged messages return.
func (c *connection) end(r receipt, err error) {
	if c.lastFrame > 0 && c.lastFrame < r.frame {
		return
	}
	c.lastFrame = r.frame
	c.answers = slices.DeleteFunc(c.answers, func(a answer) bool { return a.frame > r.frame })
	for _, s := range c.subscriptions {
		s.stopped.Store(true)
	}
	c.Session.Drop()
	c.finish(r, err)
	c.Resume()
}
