package session

import (
	"cmp"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/broker/route"
)

// hugeSend is a send whose content is being written ahead, so that other clients need not wait for all of it.
//
// The send has had its checks and has claimed its room, and is accepted once the content is in the store. Meanwhile it is its
// sender's first waiting send. That keeps the sender's order, holds back a commit, and pauses the session.
type hugeSend struct {
	content *commit.Ahead
	claimed []*queue.Queue
	amount  queue.Amount
}

// WritesAhead reports whether a send's huge content is being written. The transport keeps the memory of the send's frame
// charged until that is over, and Output.Resume follows.
func (s *Session) WritesAhead() bool { return s.hugeSends > 0 }

// spacesAhead returns where a send's content must be written before the send is accepted. It is mostly zero.
func (p *Sender) spacesAhead(pending *send, plan *route.Plan) commit.Spaces {
	if len(pending.message.Content) <= cmp.Or(p.session.broker.Config.AheadBytes, commit.AheadBytes) || p.session.dropped {
		return commit.Spaces{}
	}
	return p.producer.Spaces(plan, pending.tx)
}

// writeAhead begins on the first waiting send, which has room.
func (p *Sender) writeAhead(plan *route.Plan, spaces commit.Spaces) {
	s, b, first := p.session, p.session.broker, &p.waiting[0]
	b.Clock.Stop(&p.timer)
	b.Waiters.Remove(p)
	b.Disk.Use(plan.DiskBytes())
	h := &hugeSend{claimed: plan.QuotaQueues(), amount: queue.Amount{Messages: 1, Bytes: int64(first.message.Bytes())}}
	for _, q := range h.claimed {
		q.Claim(h.amount)
	}
	h.content = b.Log.WriteAhead(first.message.Content, spaces, func() {
		if p.acceptHuge(); len(p.waiting) > 0 {
			b.Waiters.Add(p)
			p.Retry()
		}
	})
	s.hugeSends++
	done := first.done
	// A topic writes to its subscribers' backlogs only after the commit, so the content is kept until the send has its outcome.
	first.huge, first.done = h, func(err error) {
		h.content.Release()
		done(err)
	}
}

func (p *Sender) acceptHuge() {
	p.endWait(new(p.session.broker.Routes.Plan(p.waiting[0].message)), nil)
}

// endHuge comes just before the send is accepted or refused.
func (s *Session) endHuge(h *hugeSend) {
	s.hugeSends--
	for _, q := range h.claimed {
		q.Release(h.amount)
	}
}

// finishHuge accepts a huge send whose connection is lost, since a client may send and hang up at once. Nothing
// counts the content's memory any longer, so the rest is written at once. A transaction's send fails with the connection.
func (p *Sender) finishHuge() {
	if len(p.waiting) > 0 && p.waiting[0].huge != nil && p.waiting[0].tx == nil {
		p.waiting[0].huge.content.Finish()
		p.acceptHuge()
	}
}
