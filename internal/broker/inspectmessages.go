package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Filter picks the messages that meet all of its conditions. The zero value picks all.
// Its maps must not change once core has it.
type Filter struct {
	Selector  *selector.Selector
	IDs       map[string]bool
	Positions map[record.Position]bool
	// Cause and Origin pick dead letters, as a DeadLetterGroup gives them.
	Cause  string
	Origin record.Destination
}

func (f *Filter) picks(e *effort, h *record.Header, p record.Position) bool {
	if f.Positions != nil && !f.Positions[p] || f.IDs != nil && !f.IDs[h.ID.String()] {
		return false
	}
	if f.Cause != "" || !f.Origin.IsZero() {
		dead, ok := deadLetterOf(h)
		if !ok || !f.Origin.IsZero() && f.Origin != dead.Origin || f.Cause != "" && f.Cause != summariseCause(dead.Cause) {
			return false
		}
	}
	return e.selects(f.Selector, h, h.Redeliveries)
}

// span returns positions before and after all that the filter can pick in a lane.
func (f *Filter) span(l *lane) (from, to record.Position) {
	if len(f.Positions) == 0 {
		return 0, l.tail + 1
	}
	positions := slices.Collect(maps.Keys(f.Positions))
	return slices.Min(positions), min(slices.Max(positions), l.tail) + 1
}

// Bookmark is where a page of messages starts. The zero value is the very start.
type Bookmark struct {
	// Major is a queue's priority lane, counted down from 10, or a time in the schedule.
	Major    int64
	Position record.Position
}

// MessagePage is some of the messages of a queue or of the schedule. It may be
// short, or empty, without being the last.
type MessagePage struct {
	Messages []StoredMessage
	// Next is zero after the last page.
	Next Bookmark
}

// StoredMessage is a message where it waits.
type StoredMessage struct {
	*record.Message
	Position record.Position
	// Due is when a scheduled message is next delivered, in Unix milliseconds.
	Due int64
	// Redelivered is the count that it would be dispatched with.
	Redelivered int32
	// Unsettled is set while a consumer or a transaction has it.
	Unsettled bool
}

// A page ends at this size, or after searching for this long.
const (
	browseBytes = 4 << 20
	browseTime  = 2 * time.Second
)

// pager fills one MessagePage.
type pager struct {
	*Operator
	page     MessagePage
	limit    int
	bytes    int
	deadline time.Duration
	done     func(MessagePage, error)
	// largeBytes is the size of the next entry, if the last read stopped short of it.
	largeBytes int
	large      largeTicket
}

func (o *Operator) newPager(limit int, done func(MessagePage, error)) *pager {
	return &pager{Operator: o, limit: limit, deadline: o.core.uptime + browseTime, done: done}
}

func (p *pager) filter(f *Filter) func(*record.Header, record.Position) bool {
	return func(h *record.Header, at record.Position) bool { return f.picks(&p.core.inRead, h, at) }
}

// endsAt hands over the page if it is full, with next as its bookmark.
func (p *pager) endsAt(next Bookmark) bool {
	if len(p.page.Messages) < p.limit && p.bytes < browseBytes && p.core.uptime < p.deadline && p.ctx.Err() == nil {
		return false
	}
	p.page.Next = next
	p.done(p.page, nil)
	return true
}

func (p *pager) add(m StoredMessage) {
	m.Message = withKeyDelivered(m.Message)
	p.page.Messages = append(p.page.Messages, m)
	p.bytes += m.Bytes()
	p.core.lendLarge(p.ctx, m.Bytes())
}

// read carries out r, which starts at the bookmark. A large message waits for its turn, unless
// the page can end before it: waiting with messages in hand might be waiting for their room.
func (p *pager) read(r record.Read, at Bookmark, then func(record.Page)) {
	c, large := p.core, p.largeBytes
	if large > 0 {
		if p.ctx.Err() != nil || !c.admitLarge(&p.large, large) {
			if p.ctx.Err() == nil && len(p.page.Messages) == 0 {
				p.large.resume = func() { p.read(r, at, then) }
				return
			}
			c.stopAwaitingLarge(&p.large)
			p.page.Next = at
			p.done(p.page, nil)
			return
		}
		r.MaxBytes = 1
	}
	r.MaxEntryBytes = max(pageBytes, large)
	c.chargeLarge(large)
	c.read(r, func(page record.Page) {
		c.chargeLarge(-large)
		p.largeBytes = page.NextBytes
		then(page)
	})
}

// Browse returns up to limit of a queue's messages, dispatched or not, in the order of delivery.
func (o *Operator) Browse(queue string, f Filter, from Bookmark, limit int, done func(MessagePage, error)) {
	d, err := o.findMessages(queue)
	if err != nil {
		done(MessagePage{}, err)
		return
	}
	// What was acknowledged before must be gone from the store.
	o.core.whenCommitted(func() { o.newPager(limit, done).readQueue(d.queue, &f, from) })
}

func (l *lane) major() int64 { return 10 - int64(l.id.Priority) }

func (p *pager) readQueue(q *queue, f *Filter, at Bookmark) {
	i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.major() >= at.Major && l.depth > 0 })
	if i < 0 {
		p.done(p.page, nil)
		return
	}
	l := q.lanes[i]
	if l.major() > at.Major {
		at = Bookmark{Major: l.major()}
	}
	if p.endsAt(at) {
		return
	}
	r := record.Read{Lane: l.id, MaxBytes: min(pageBytes, p.limit<<12), Filter: p.filter(f)}
	r.From.Position, r.To.Position = f.span(l)
	r.From.Position = max(r.From.Position, at.Position)
	p.read(r, at, func(page record.Page) {
		for i, e := range page.Entries {
			if i > 0 && p.endsAt(Bookmark{at.Major, e.Position}) {
				return
			}
			p.add(StoredMessage{
				Message: e.Message, Position: e.Position,
				Redelivered: l.redeliveries(&e.Message.Header, e.Position).count, Unsettled: !l.available(e.Position),
			})
		}
		if page.Done {
			p.readQueue(q, f, Bookmark{Major: at.Major + 1})
		} else {
			p.readQueue(q, f, Bookmark{at.Major, page.Next.Position})
		}
	})
}

// Schedule returns up to limit of the messages that are not yet due, earliest first,
// among those for destinations that the user may read.
func (o *Operator) Schedule(f Filter, from Bookmark, limit int, done func(MessagePage, error)) {
	o.core.whenCommitted(func() {
		o.newPager(limit, done).readSchedule(&f, record.Place{Due: from.Major, Position: from.Position})
	})
}

func (p *pager) readSchedule(f *Filter, at record.Place) {
	r := record.Read{Lane: p.core.schedule.lane.id, From: at, To: endOfTime, MaxBytes: pageBytes, Filter: p.filter(f)}
	p.read(r, Bookmark{at.Due, at.Position}, func(page record.Page) {
		for i, e := range page.Entries {
			if i > 0 && p.endsAt(Bookmark{e.Due, e.Position}) {
				return
			}
			if p.conn.maySee(e.Message.Destination) == nil {
				p.add(StoredMessage{Message: e.Message, Position: e.Position, Due: e.Due, Redelivered: e.Message.Redeliveries})
			}
		}
		if page.Done {
			p.done(p.page, nil)
		} else if !p.endsAt(Bookmark{page.Next.Due, page.Next.Position}) {
			p.readSchedule(f, page.Next)
		}
	})
}

// ScheduleID returns the id by which a scheduled message is cancelled. A redelivery has none.
func ScheduleID(h *record.Header) string {
	if h.Target != 0 {
		return ""
	}
	return textOf(property(h, jobProperty))
}
