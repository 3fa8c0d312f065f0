package broker

import (
	"math"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// schedule is the messages that are not yet due. They are in the store, in the
// order of their times; core knows only the earliest time.
//
// One page is handled at a time, and the next is read only after what that one
// changed is committed, so no entry is ever handled twice.
type schedule struct {
	lane *lane
	// nextDue is at or before the earliest entry's time, or zero.
	nextDue int64
	busy    bool
	scans   []*scheduleScan
	// scanTurn lets a scan have every other page while deliveries are behind.
	scanTurn bool
	timer    timer
	// temporary counts the entries for temporary destinations, which are in scratch space.
	// temporaryRemoved is set if some of them may have lost their destination.
	temporary                  int
	temporaryRemoved, sweeping bool
}

// scheduleScan visits the entries that are due in a range of time.
type scheduleScan struct {
	from, to record.Place
	// filter may be nil.
	filter      func(*record.Header, record.Position) bool
	scratchOnly bool
	// each is called within a group. It may call unschedule.
	each func(record.Entry)
	done func()
}

func (c *Core) scheduleFirst(m *record.Message, t timetable, body *body) {
	// Now is rounded down to a millisecond, and nothing may be early.
	due := c.now + t.delay + 1
	if t.cron != nil {
		due = c.nextCron(t.cron)
	}
	c.scheduleAt(due, withProperties(m, primitive.Map{jobProperty: primitive.String(m.ID.String())}), body)
}

// scheduleAt adds an entry, within a group. Even a non-persistent message goes through the log,
// unless it is for a temporary destination.
func (c *Core) scheduleAt(due int64, m *record.Message, body *body) {
	if m.Target == 0 && onlyTemporary(m.Destination) {
		// Scratch space can be read at once, so the entry is written only when the group has committed.
		c.group.pubs = append(c.group.pubs, publication{lane: c.schedule.lane, item: item{message: m}, due: due})
		return
	}
	c.addToSchedule(due, item{message: m}, body)
}

func (c *Core) scheduleTemporary(due int64, m *record.Message) {
	if c.isGone(m.Destination) {
		c.depart(m.Destination, nil, ReasonDestinationRemoved)
		return
	}
	c.schedule.temporary++
	c.addToSchedule(due, item{message: m, scratch: true}, &body{})
}

func (c *Core) addToSchedule(due int64, it item, body *body) {
	s := &c.schedule
	c.writeEntries([]record.Slot{{Lane: s.lane.id, Place: record.Place{Due: due, Position: c.nextPosition()}}}, &it, body)
	s.lane.count(1, it.bytes)
	s.lane.queue.counts.Enqueued++
	c.whenCommitted(func() {
		s.nextDue = record.Earlier(s.nextDue, due)
		c.runSchedule()
	})
}

func (c *Core) runSchedule() {
	s := &c.schedule
	due := s.nextDue != 0 && s.nextDue <= c.now && !c.copies.paused
	switch {
	case s.busy:
	case len(s.scans) > 0 && (!due || s.scanTurn):
		s.scanTurn = false
		c.scanSchedulePage(s.scans[0])
	case due:
		s.scanTurn, s.nextDue = true, 0
		c.readSchedule(record.Read{To: record.Place{Due: c.now + 1}}, c.fire, func(page record.Page) {
			if page.Done {
				s.nextDue = record.Earlier(s.nextDue, page.NextDue)
			} else {
				s.nextDue = record.Earlier(s.nextDue, page.Next.Due)
			}
		})
	case s.nextDue != 0 && !c.copies.paused:
		// Looking again each second follows a wall clock that is set forward.
		c.timers.set(&s.timer, c.uptime+time.Duration(min(s.nextDue-c.now, 1000))*time.Millisecond)
	}
}

func (c *Core) readSchedule(r record.Read, each func(record.Entry), then func(record.Page)) {
	s := &c.schedule
	s.busy, r.Lane, r.MaxBytes = true, s.lane.id, pageBytes
	c.read(r, func(page record.Page) {
		logLimit := c.log.bytes + sliceBytes
		for _, e := range page.Entries {
			if c.log.bytes >= logLimit {
				page.Next, page.Done = e.Place, false
				break
			}
			c.beginGroup()
			each(e)
			c.endGroup(nil, nil)
		}
		c.whenCommitted(func() {
			s.busy = false
			then(page)
			c.runSchedule()
		})
	})
}

// unschedule removes an entry, within the group that has made any copies of it.
func (c *Core) unschedule(e record.Entry, reason Reason) {
	if c.erase(c.schedule.lane, e.Ref, e.Scratch, e.Message.Destination, reason); e.Scratch {
		c.schedule.temporary--
	}
}

// isGone reports whether a destination is temporary, and no longer exists.
func (c *Core) isGone(d record.Destination) bool {
	members, _ := appendMembers(nil, d) // validated on arrival
	return !slices.ContainsFunc(members, func(member record.Destination) bool { return !member.IsTemporary() || c.byName[member] != nil })
}

func (c *Core) unscheduleRemovedTemporaries() {
	s := &c.schedule
	if !s.temporaryRemoved || s.sweeping {
		return
	}
	s.temporaryRemoved, s.sweeping = false, true
	c.scanSchedule(&scheduleScan{to: endOfTime, scratchOnly: true, done: func() { s.sweeping = false }, each: func(e record.Entry) {
		if c.isGone(e.Message.Destination) {
			c.unschedule(e, ReasonDestinationRemoved)
		}
	}})
}

func (c *Core) scanSchedule(scan *scheduleScan) {
	c.schedule.scans = append(c.schedule.scans, scan)
	c.whenCommitted(c.runSchedule)
}

var endOfTime = record.Place{Due: math.MaxInt64}

func (c *Core) scanSchedulePage(scan *scheduleScan) {
	r := record.Read{From: scan.from, To: scan.to, Filter: scan.filter, ScratchOnly: scan.scratchOnly}
	c.readSchedule(r, scan.each, func(page record.Page) {
		if scan.from = page.Next; page.Done {
			popFront(&c.schedule.scans)
			if scan.done != nil {
				scan.done()
			}
		}
	})
}

// fire handles an entry that is due.
func (c *Core) fire(e record.Entry) {
	if c.copies.paused { // since the page was asked for
		c.schedule.nextDue = record.Earlier(c.schedule.nextDue, e.Due)
		return
	}
	m, content := e.Message, bodyOf(e)
	reason := reasonInternal
	switch q := c.queuesByID[m.Target]; {
	case m.Target == 0 && c.isGone(m.Destination):
		reason = ReasonDestinationRemoved
	case m.Target == 0:
		c.followTimetable(e, content)
	case q == nil || q.condemned:
		reason = ReasonDestinationRemoved
	default:
		m.Target = 0
		c.put([]*queue{q}, m, content)
	}
	c.unschedule(e, reason)
}

// followTimetable delivers a scheduled message that is due, and schedules its repeats.
func (c *Core) followTimetable(e record.Entry, content *body) {
	m := e.Message
	t, _ := c.timetableOf(m) // validated on arrival
	repeats := t.cron != nil || t.repeat != 0
	if repeats {
		// The message that a sender was told is stored must arrive, full or not.
		// One that multiplies waits for room.
		if _, full := c.lackOfRoom(m); full != nil {
			c.scheduleAt(c.now+1000, m, content)
			return
		}
	}
	switch {
	case t.cron != nil:
		if next := c.nextCron(t.cron); next != 0 {
			c.scheduleAt(next, m, content)
		}
		if t.delay > 0 || t.repeat != 0 {
			run := withProperties(m, nil, cronProperty)
			run.ID = c.nextMessageID()
			c.scheduleAt(e.Due+t.delay, run, content)
			return
		}
	case t.repeat != 0:
		next := e.Due + t.period
		if next < c.now {
			// Downtime is not made up for with a burst.
			next = c.now + t.period
		}
		c.scheduleAt(next, withProperties(m, primitive.Map{repeatProperty: primitive.Int(int32(max(t.repeat-1, -1)))}), content)
	}
	out := withProperties(m, nil, delayProperty, periodProperty, repeatProperty, cronProperty)
	if repeats {
		out.ID = c.nextMessageID()
	}
	if out.Expiration > 0 {
		// As in ActiveMQ, the time to live starts when the message is due.
		out.Timestamp, out.Expiration = c.now, c.now+out.Expiration-startOfLife(m)
	}
	out.Arrival = c.now
	c.deposit(out, content)
}

func startOfLife(m *record.Message) int64 {
	if m.Timestamp > 0 {
		return m.Timestamp
	}
	return m.Arrival
}
