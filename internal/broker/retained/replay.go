package retained

import (
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Replay gives a new subscription the retained messages of its topics, a page at a time.
//
// The copies go to the front of the subscription's queue, and the rest of the queue waits until the last page is there. A message
// that was retained after the subscription began is left out, since the subscription gets it the usual way, in its order.
type Replay struct {
	Queue *queue.Queue
	// Topics is names and patterns.
	Topics []model.Destination
	// Live is set if the subscription gets a message when the message is published, and not in the change that sends it.
	Live bool
	// Whole has every message copied before Done is called. Otherwise Done follows the first page, and each later page
	// is read when the subscriber has taken the one before.
	Whole bool
	// Selector and MayRead say which messages the subscription gets. Selector may be nil.
	Selector *selector.Selector
	MayRead  func(model.Destination) bool
	// Give puts a message in the queue with PutInFront, or leaves it out. It may change the message.
	Give func(*commit.Change, *model.Message)
	// Done is called once, unless the replay is cancelled or the queue is deleted first. The queue delivers nothing until then.
	Done func(error)
	// Abandoned, if set, is called in place of Done if the queue is deleted first.
	Abandoned func()

	store *Store
	// through is the last position that the replay covers.
	through model.Position
	// The next page is of Topics[topic], from the name next.
	topic     int
	next      string
	pageBytes int
	large     memory.Ticket
	// running is set until the replay ends, and answered once Done has been called.
	running, answered bool
}

const (
	// Most subscriptions have one small retained message or none, so a first page is small, and many are read at once.
	firstPageBytes = 8 << 10
	laterPageBytes = 256 << 10
	// maxReadingBytes bounds the pages that are on their way from the store to the log.
	maxReadingBytes = 2 << 20
	// replayBytes is the memory of a Replay with its functions.
	replayBytes = 512
)

// Start must be called in the locked call that puts the subscription into effect.
func (s *Store) Start(r *Replay) {
	if s.IsEmpty() || len(r.Topics) == 0 {
		r.Done(nil)
		return
	}
	if err := s.Memory.Pool.Check(memory.Consumers, replayBytes); err != nil {
		r.Done(err)
		return
	}
	r.store, r.running, r.pageBytes, r.large.Resume = s, true, firstPageBytes, r.askForPage
	s.replays++
	s.Memory.Pool.Add(memory.Consumers, replayBytes)
	r.Queue.Gate(queue.Everything, 1)
	if r.through = s.published; r.Live || s.order.Waiting() == 0 {
		r.askForPage()
		return
	}
	// The subscription has no copy of the messages that wait for their commit, so it reads them from the store afterwards.
	r.through = s.Log.LastPosition()
	s.Log.WhenCommitted(r.askForPage)
}

// Running reports whether the replay, which may be nil, has begun and not ended.
func (r *Replay) Running() bool { return r != nil && r.running }

// Cancel ends the replay, which may be nil or have ended. The copies that it has made stay in the queue.
func (r *Replay) Cancel() {
	if !r.Running() {
		return
	}
	s := r.store
	r.running = false
	s.replays--
	s.Memory.Pool.Add(memory.Consumers, -replayBytes)
	s.Memory.Large.Leave(&r.large)
	if r.answered {
		r.Queue.Gate(queue.BehindFront, -1)
	} else {
		r.Queue.Gate(queue.Everything, -1)
	}
}

// ended also ends the replay if its queue has been deleted.
func (r *Replay) ended() bool {
	if r.running && r.Queue.Deleted() {
		if r.Cancel(); !r.answered && r.Abandoned != nil {
			r.Abandoned()
		}
	}
	return !r.running
}

func (r *Replay) finish(err error) {
	if r.Cancel(); !r.answered {
		r.Done(err)
	}
}

// askForPage has the replay wait its turn: in the broker's line for large messages, or else in the store's own line.
func (r *Replay) askForPage() {
	switch s := r.store; {
	case r.ended():
	case !memory.IsLarge(r.pageBytes):
		s.line = append(s.line, r)
		s.serveLine()
	case s.Memory.Large.Admit(&r.large, r.pageBytes):
		r.read()
	}
}

func (s *Store) serveLine() {
	limit := min(maxReadingBytes, s.Memory.Cache.Limit/4)
	for len(s.line) > 0 && (s.readingBytes == 0 || s.readingBytes+s.line[0].pageBytes <= limit) {
		if r := container.PopFront(&s.line); !r.ended() {
			r.read()
		}
	}
}

// charge counts the memory of a page, or gives it back if bytes is negative.
func (s *Store) charge(bytes int) {
	if memory.IsLarge(max(bytes, -bytes)) {
		s.Memory.Large.Charge(bytes)
		return
	}
	s.readingBytes += bytes
	s.Memory.Cache.Add(bytes)
}

func (r *Replay) read() {
	s, bytes := r.store, r.pageBytes
	// The filter runs outside the lock.
	through, now, sel, earlier := r.through, s.Clock.Now(), r.Selector, r.Topics[:r.topic]
	filter := func(h *model.Header, position model.Position) bool {
		return position <= through && !h.Expired(now) && s.Meters.Read.Selects(sel, h, 0) &&
			!slices.ContainsFunc(earlier, func(t model.Destination) bool { return model.Matches(t, h.Destination) })
	}
	read := record.Read{
		Retained: &record.RetainedRead{Topics: r.Topics[r.topic].Name, From: r.next},
		Filter:   filter, MaxBytes: min(bytes, laterPageBytes), MaxEntryBytes: bytes,
	}
	s.charge(bytes)
	s.Log.Read(read, func(page record.Page) {
		logged, next := r.take(page)
		release := func() {
			if s.charge(-bytes); !r.ended() {
				next()
			}
			s.serveLine()
		}
		// Logged copies take memory until their commit, and a consumer sees them only afterwards.
		if logged {
			s.Log.WhenCommitted(release)
		} else {
			release()
		}
	})
}

// take copies a page to the queue. It returns whether the copies wait for the log, and what the replay does once they are visible.
func (r *Replay) take(page record.Page) (logged bool, next func()) {
	s := r.store
	if r.ended() {
		return false, nil
	}
	entries := slices.DeleteFunc(page.Entries, func(e record.Entry) bool { return !r.MayRead(e.Message.Destination) })
	err, nextBytes := r.lackOfRoom(), laterPageBytes
	if r.Live && !r.Whole && s.Disk.CopyingPaused() {
		if bytes := bytesOf(entries); bytes <= maxLoanBytes {
			if !s.loan.take(r.Queue, bytes) {
				return false, r.awaitLoan
			}
			err, nextBytes = nil, firstPageBytes
		}
	}
	if err != nil && len(entries) > 0 {
		if r.answered {
			return false, func() { s.awaitingDisk = append(s.awaitingDisk, r) }
		}
		return false, func() { r.finish(err) }
	}
	for _, e := range entries {
		s.Log.Atomic(func(ch *commit.Change) {
			r.Give(ch, e.Message)
			logged = logged || ch.WaitsForLog()
		})
		s.replayed++
		s.Disk.Use(int64(e.Bytes))
	}
	if r.next, r.pageBytes = page.Retained.Next, max(nextBytes, page.NextBytes); page.Done {
		r.topic, r.next, r.pageBytes = r.topic+1, "", firstPageBytes
	}
	return logged || r.Queue.FrontAwaitsCommit(), r.advance
}

func (r *Replay) advance() {
	switch {
	case r.topic == len(r.Topics):
		r.finish(nil)
	case r.Whole:
		r.askForPage()
	default:
		r.answerEarly()
		r.Queue.WhenFrontIsTaken(r.askForPage)
	}
}

// answerEarly calls Done, unless it has been called, and lets the queue deliver the copies that it has.
func (r *Replay) answerEarly() {
	if !r.answered {
		r.answered = true
		r.Queue.Gate(queue.BehindFront, 1)
		r.Queue.Gate(queue.Everything, -1)
		r.Done(nil)
	}
}

func (r *Replay) awaitLoan() {
	r.answerEarly()
	r.store.loan.waiting = append(r.store.loan.waiting, r)
}

var errNoDisk = model.Refuse(model.LimitReached, "the broker's disk has no room for the retained messages of a new subscription: subscribe again once it has")

// lackOfRoom lets a replay that keeps only a page go on while the disk is full, unless the disk's reserve is running out too.
// The replay then needs the store's loan.
// A quota counts only the copies of retained messages. A subscriber whose backlog is at the quota can then still subscribe again, and drain it.
func (r *Replay) lackOfRoom() error {
	disk := r.store.Disk
	if disk.CopyingPaused() || r.Whole && disk.Full() != nil {
		return errNoDisk
	}
	if quota, unit := r.Queue.QuotaReached(r.Queue.Front()); quota > 0 && r.Whole {
		return model.Refuse(model.LimitReached, "the retained messages of %s would fill the subscription (%d %s): subscribe to fewer topics, or raise its max-%[3]s",
			r.Topics[r.topic], quota, unit)
	}
	return nil
}
