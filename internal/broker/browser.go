package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// browser shows a consumer the messages that its queues held when it started,
// dispatched or not, and then a Delivery without a message.
type browser struct {
	lanes []browsedLane
	page  []record.Entry
	// pageBytes is what the page, or the read of it, is charged to the cache.
	pageBytes int
	// largeBytes is the size of the next entry, if the last page stopped short of it.
	largeBytes int
	large      largeTicket
	waiting    bool
	ended      bool
}

type browsedLane struct {
	lane      *lane
	next, end record.Position
}

func (consumer *Consumer) startBrowsing() {
	b := &browser{waiting: true}
	for _, q := range consumer.queues() {
		for _, l := range q.lanes {
			if l.depth > 0 {
				b.lanes = append(b.lanes, browsedLane{lane: l, end: l.tail + 1})
			}
		}
	}
	consumer.browser, b.large.resume = b, consumer.browse
	// What was acknowledged before must be gone from the store.
	consumer.conn.core.whenCommitted(func() {
		b.waiting = false
		consumer.browse()
	})
}

func (consumer *Consumer) browse() {
	b, c := consumer.browser, consumer.conn.core
	for !b.ended && !b.waiting && consumer.hasCredit() {
		switch {
		case len(b.page) > 0:
			e := popFront(&b.page)
			c.chargeLarge(-e.Message.Bytes())
			l := b.lanes[0].lane
			d := delivery{position: e.Position, redeliveries: l.redeliveries(&e.Message.Header, e.Position).count}
			consumer.deliver(d, e.Message, l.queue.name, false)
		case len(b.lanes) == 0:
			b.stop(c)
			consumer.endPull()
		case b.lanes[0].next >= b.lanes[0].end:
			b.lanes = b.lanes[1:]
		case b.largeBytes > 0 && !c.admitLarge(&b.large, b.largeBytes):
			return
		default:
			consumer.readForBrowser()
		}
	}
	c.stopAwaitingLarge(&b.large)
}

func (consumer *Consumer) readForBrowser() {
	b, c := consumer.browser, consumer.conn.core
	at, s, now := &b.lanes[0], consumer.spec.Selector, c.now
	flagged, large := at.lane.flagged, b.largeBytes
	r := record.Read{
		Lane: at.lane.id, From: record.Place{Position: at.next}, To: record.Place{Position: at.end},
		MaxBytes: pageBytes, MaxEntryBytes: max(pageBytes, large),
		Filter: func(h *record.Header, p record.Position) bool {
			return !h.Expired(now) && c.inRead.selects(s, h, initialRedeliveries(h, p, flagged))
		},
	}
	if large > 0 || c.totals.CacheBytes >= c.cfg.Limits.CacheBytes {
		r.MaxBytes = 1
	}
	b.charge(c, r.MaxBytes)
	c.chargeLarge(large)
	b.waiting = true
	c.read(r, func(page record.Page) {
		c.chargeLarge(-large)
		if b.waiting = false; !b.ended {
			b.page, at.next, b.largeBytes = page.Entries, page.Next.Position, page.NextBytes
			for _, e := range b.page {
				c.chargeLarge(e.Message.Bytes())
			}
			consumer.browse()
		}
	})
}

func (b *browser) charge(c *Core, bytes int) {
	c.totals.CacheBytes += bytes - b.pageBytes
	b.pageBytes = bytes
}

func (b *browser) stop(c *Core) {
	b.charge(c, 0)
	c.stopAwaitingLarge(&b.large)
	for _, e := range b.page {
		c.chargeLarge(-e.Message.Bytes())
	}
	b.ended, b.page = true, nil
}
