package queue

import (
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Browser shows a receiver the messages that some queues held when the browse began, dispatched or not.
type Browser struct {
	set      *Set
	to       Receiver
	selector *selector.Selector
	done     func()
	levels   []browsedLevel
	page     []record.Entry
	// pageBytes is what the page, or the read of it, is charged to the cache.
	pageBytes int
	// largeBytes is the size of the next entry, if the last page stopped short of it.
	largeBytes     int
	large          memory.Ticket
	waiting, ended bool
}

type browsedLevel struct {
	*Level
	next, end model.Position
}

// NewBrowser returns a browser that calls done after its last message. The caller then calls Add for each queue, and Start.
func (s *Set) NewBrowser(sel *selector.Selector, to Receiver, done func()) *Browser {
	b := &Browser{set: s, to: to, selector: sel, done: done, waiting: true}
	b.large.Resume = b.Resume
	return b
}

// Add includes the messages that a queue holds now.
func (b *Browser) Add(q *Queue) {
	for _, l := range q.levels {
		if l.depth > 0 {
			b.levels = append(b.levels, browsedLevel{Level: l, end: l.End()})
		}
	}
}

// Queues yields the queue of each level that the browser has yet to finish.
func (b *Browser) Queues(yield func(*Queue) bool) {
	for i := 0; i < len(b.levels) && !b.ended && yield(b.levels[i].queue); i++ {
	}
}

// Start waits until the messages that were acknowledged before have left the store, and then begins.
func (b *Browser) Start() {
	b.set.Log.WhenCommitted(func() {
		b.waiting = false
		b.Resume()
	})
}

// Resume shows messages for as long as the receiver is ready.
func (b *Browser) Resume() {
	large := &b.set.Memory.Large
	for !b.ended && !b.waiting && b.to.Ready() {
		switch {
		case len(b.page) > 0:
			e, l := container.PopFront(&b.page), b.levels[0]
			large.Charge(-e.Message.Bytes())
			from := l.queue.Name
			if l.queue.Kind == Durable {
				from = e.Message.Destination
			}
			b.to.Deliver(Entry{Position: e.Position, Redeliveries: l.Redeliveries(&e.Message.Header, e.Position)}, e.Message, from, false)
		case len(b.levels) == 0:
			b.Stop()
			b.done()
		case b.levels[0].next >= b.levels[0].end:
			b.levels = b.levels[1:]
		case b.largeBytes > 0 && !large.Admit(&b.large, b.largeBytes):
			return
		default:
			b.read()
		}
	}
	large.Leave(&b.large)
}

func (b *Browser) read() {
	s, at := b.set, &b.levels[0]
	now, inheritedMark, large := s.Clock.Now(), at.inheritedMark, b.largeBytes
	r := record.Read{
		Level: at.id, From: record.Place{Position: at.next}, To: record.Place{Position: at.end},
		MaxBytes: memory.PageBytes, MaxEntryBytes: max(memory.PageBytes, large),
		Filter: func(h *model.Header, p model.Position) bool {
			return !h.Expired(now) && s.Meters.Read.Selects(b.selector, h, initialRedeliveries(h, p, inheritedMark))
		},
	}
	if large > 0 || s.Memory.Cache.Full() {
		r.MaxBytes = 1
	}
	b.charge(r.MaxBytes)
	s.Memory.Large.Charge(large)
	b.waiting = true
	s.Log.Read(r, func(page record.Page) {
		s.Memory.Large.Charge(-large)
		if b.waiting = false; !b.ended {
			b.page, at.next, b.largeBytes = page.Entries, page.Next.Position, page.NextBytes
			for _, e := range b.page {
				s.Memory.Large.Charge(e.Message.Bytes())
			}
			b.Resume()
		}
	})
}

func (b *Browser) charge(bytes int) {
	b.set.Memory.Cache.Add(bytes - b.pageBytes)
	b.pageBytes = bytes
}

// Stop ends the browse without calling done, and gives back its memory.
func (b *Browser) Stop() {
	b.charge(0)
	b.set.Memory.Large.Leave(&b.large)
	for _, e := range b.page {
		b.set.Memory.Large.Charge(-e.Message.Bytes())
	}
	b.ended, b.page = true, nil
}
