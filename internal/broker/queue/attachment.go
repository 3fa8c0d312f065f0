package queue

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
)

// Receiver is a consumer as its queues see it.
type Receiver interface {
	// Ready reports whether the receiver has credit for a message.
	Ready() bool
	// Deliver hands over an entry. from is the destination that the receiver is to see.
	Deliver(e Entry, m *model.Message, from model.Destination, firstInGroup bool)
	// AwaitCredit asks the receiver to call the attachment's Resume once it is ready again.
	AwaitCredit(*Attachment)
	// ResumeIfReady has the receiver call Resume now, if it is ready.
	ResumeIfReady()
	// Detached says that the attachment has ended.
	Detached(*Attachment)
	Prefetch() int
	// HasPattern reports whether the receiver was subscribed with a wildcard.
	HasPattern() bool
	// Delivered counts the receiver's deliveries. The count before a delivery is that delivery's serial.
	Delivered() uint64
	// SettledThrough reports whether every delivery up to a serial is settled.
	SettledThrough(serial uint64) bool
}

// Attachment connects one receiver to one queue.
type Attachment struct {
	container.Slot
	// receiver and reader are nil once the attachment has ended.
	receiver  Receiver
	reader    *Reader
	priority  int
	exclusive bool
	// served orders the attachments of equal priority, so that they take turns.
	served       uint64
	awaitsCredit bool
}

// Attach starts dispatch to a receiver. If several receivers are ready, the one with the highest priority is served.
// An exclusive receiver keeps all others out.
func (q *Queue) Attach(to Receiver, s *selector.Selector, priority int, exclusive bool) *Attachment {
	i := slices.IndexFunc(q.readers, func(r *Reader) bool {
		return r.job == nil && (r.selector == s || r.selector != nil && s != nil && r.selector.String() == s.String())
	})
	var r *Reader
	if i >= 0 {
		r = q.readers[i]
	} else {
		r = q.addReader(s, nil)
	}
	q.set.served++
	a := &Attachment{receiver: to, reader: r, priority: priority, exclusive: exclusive, served: q.set.served}
	r.attachments++
	q.attachments.Add(a)
	q.set.Memory.Pool.Add(memory.Consumers, memory.AttachmentBytes)
	if exclusive && (q.exclusive == nil || priority > q.exclusive.priority) {
		q.exclusive = a
	}
	a.makeReady()
	return a
}

// Detach ends dispatch to the receiver. The entries that the receiver has taken stay with it.
func (a *Attachment) Detach() {
	r, q := a.reader, a.reader.queue
	r.ready.Remove(a)
	a.receiver.Detached(a)
	q.attachments.Remove(a)
	q.set.Memory.Pool.Add(memory.Consumers, -memory.AttachmentBytes)
	q.idleSince = q.set.Clock.Uptime()
	if r.attachments--; r.attachments == 0 {
		r.remove()
	}
	if q.exclusive == a {
		q.exclusive = nil
		for _, next := range q.attachments.Items() {
			if next.exclusive && (q.exclusive == nil || next.Before(q.exclusive)) {
				q.exclusive = next
			}
			next.makeReady()
		}
	}
	// Message groups still point at the attachment, and must not keep its connection in memory.
	a.receiver, a.reader = nil, nil
	q.wake()
}

// Attachments returns the queue's attachments. The slice is not a copy, and is valid until the next Attach or Detach.
func (q *Queue) Attachments() []*Attachment { return q.attachments.Items() }

// Exclusive returns the attachment that keeps the others out, or nil.
func (q *Queue) Exclusive() *Attachment { return q.exclusive }

// Receiver and Reader return nil once the attachment has ended.
func (a *Attachment) Receiver() Receiver { return a.receiver }
func (a *Attachment) Reader() *Reader    { return a.reader }

// Before implements container.Ranked.
func (a *Attachment) Before(other *Attachment) bool {
	if a.priority != other.priority {
		return a.priority > other.priority
	}
	return a.served < other.served
}

// Eligible is false while another attachment is the exclusive one.
func (a *Attachment) Eligible() bool {
	exclusive := a.reader.queue.exclusive
	return exclusive == nil || exclusive == a
}

// Resume answers Receiver.AwaitCredit.
func (a *Attachment) Resume() {
	a.awaitsCredit = false
	a.makeReady()
}

func (a *Attachment) makeReady() {
	if a.reader == nil {
		return
	}
	if !a.InHeap() {
		a.reader.ready.Put(a)
	}
	a.reader.queue.wake()
}

func (a *Attachment) awaitCredit() {
	if !a.awaitsCredit {
		a.awaitsCredit = true
		a.receiver.AwaitCredit(a)
	}
}

// ExpectsMore reports whether a message may be on its way to the receiver, from the store or behind a commit.
func (a *Attachment) ExpectsMore() bool {
	r := a.reader
	return r.awaitsCommit || r.large.Waiting() || slices.ContainsFunc(r.cursors, func(cur *cursor) bool {
		return cur.reading || len(cur.cache) > 0 && cur.level.mark < cur.level.proposedMark
	})
}

// nextReady returns the attachment to serve next, or nil. On the way it takes those
// without credit out of the heap. Their receivers resume them when they have more.
func (r *Reader) nextReady() *Attachment {
	for r.ready.Len() > 0 {
		a := r.ready.Items()[0]
		if a.Eligible() && a.receiver.Ready() {
			return a
		}
		r.ready.Remove(a)
		if a.Eligible() {
			a.awaitCredit()
		}
	}
	return nil
}
