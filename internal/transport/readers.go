package transport

import (
	"container/list"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
)

// readerBytes is what a connection costs beyond its idle cost while it has a reader: a stack, a small buffer and a small frame.
const readerBytes = 16 << 10

// readers bounds the memory of the connections that are not idle.
//
// The pool admits a connection at its idle cost, so not all connections can have a reader at once. A reader borrows from the pool's
// free room, or else takes a place in a small reserve. A connection that wakes when there is neither waits in a line. It has no
// goroutine there, and its input stays in the kernel. These rules keep some connections from stopping the others:
//
//   - A connection whose peer has stalled in the middle of a frame is closed.
//   - A client that streams may never be idle. So once it has been seen to make progress, it gives up its place.
//   - Senders that wait for a full queue keep their readers. So the consumers that could drain the queue have a lane of their own.
//   - Stalled peers may hold both lanes until they are closed. So a third lane is for regulars, which have been at work for a while.
//   - A line may take only half of its lane's places. So a client that wakes later need not wait for a long line of stalled peers.
type readers struct {
	process *memory.Process
	// crowded is set while a connection waits in line.
	crowded atomic.Bool

	mu sync.Mutex
	// awake has the readers, oldest first.
	awake                        list.List
	consumers, senders, regulars lane
	watching                     bool
}

// lanes is the number of lanes.
const lanes = 3

// lane is a part of the reserve, and the line for it. Nobody waits for the regulars' lane.
type lane struct {
	taken int
	line  []waitingReader
}

// reader is one stretch of time in which a connection is not idle. The mutex of readers guards it.
type reader struct {
	conn    readingConn
	element *list.Element
	// lane is nil unless the reader has a place in the reserve.
	lane *lane
	// regular is set if the connection has handled several batches of requests.
	regular bool
	// evicted is set once the connection has been told to close.
	evicted bool
	// last is the activity that the watch saw stillChecks checks ago. The reader has made no progress since. sampled is set once there is one.
	last        activitySample
	sampled     bool
	stillChecks int
}

type waitingReader struct {
	reader *reader
	start  func(waited time.Duration)
	since  time.Time
}

// readingConn is what readers needs of a connection.
type readingConn interface {
	canceller
	activity() activitySample
	// hasUnreadInput reports whether the kernel holds input for the connection.
	hasUnreadInput() bool
}

const (
	// While memory is short, the watch checks the readers once in each checkPeriod. It counts checks and not time, in case the process is paused.
	checkPeriod = 250 * time.Millisecond
	// A reader has stalled if stallChecks checks have found it in the same wait, with less than stallBytes read.
	stallChecks = 4
	stallBytes  = 4 << 10
	// windowBytes is less than any kernel buffers for a socket. A peer that has sent more may have been held up by the broker.
	windowBytes = 32 << 10
	// linePatience is how long the line waits behind readers that themselves wait for the memory of a large frame.
	linePatience = 2 * time.Second
)

var (
	errStalledMidFrame = model.Refuse(model.LimitReached,
		"the peer stopped in the middle of a frame, and the broker needs the memory to read from other connections")
	errFrameInTheWay = model.Refuse(model.LimitReached,
		"too many connections wait for memory for a large frame, and the broker needs theirs to read from others: raise memory")
)

func (s *Shared) awakeReaders() *readers {
	s.readersOnce.Do(func() { s.readers.process = s.Node.Memory() })
	return &s.readers
}

// add counts a reader that cannot wait, since it is running already or must end its connection.
func (all *readers) add(r *reader) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.list(r)
}

// enter reports whether the reader may start now. If not, start is called once it may. start must not wait.
func (all *readers) enter(r *reader, consumer bool, start func(waited time.Duration)) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	l := &all.senders
	if consumer {
		l = &all.consumers
	}
	places, _ := all.limits()
	if all.admit(r, l, places) || r.regular && all.admit(r, &all.regulars, places) {
		return true
	}
	l.line = append(l.line, waitingReader{r, start, time.Now()})
	all.crowded.Store(true)
	all.watch()
	return false
}

// admit reports false unless the reader gets a loan, or one of so many places of its lane.
func (all *readers) admit(r *reader, l *lane, places int) bool {
	if _, loan := all.limits(); all.awake.Len()-all.consumers.taken-all.senders.taken-all.regulars.taken >= loan {
		if l.taken >= places {
			return false
		}
		r.lane = l
		l.taken++
	}
	all.list(r)
	return true
}

func (all *readers) list(r *reader) {
	r.element = all.awake.PushBack(r)
	all.process.SetReaderBytes(int64(all.awake.Len()) * readerBytes)
	all.watch()
}

func (all *readers) leave(r *reader) {
	all.mu.Lock()
	defer all.mu.Unlock()
	r.leaveLane()
	all.awake.Remove(r.element)
	all.process.SetReaderBytes(int64(all.awake.Len()) * readerBytes)
	all.startWaiting()
}

func (r *reader) leaveLane() {
	if r.lane != nil {
		r.lane.taken--
		r.lane = nil
	}
}

// limits returns how many places a lane has, and how many readers fit in the pool's free room.
func (all *readers) limits() (places, loan int) {
	return max(int(all.process.ReaderReserveBytes()/readerBytes/lanes), 2), int(all.process.ReaderLoanBytes() / readerBytes)
}

func (all *readers) waiting() int { return len(all.consumers.line) + len(all.senders.line) }

func (all *readers) startWaiting() {
	if all.waiting() == 0 {
		return
	}
	places, _ := all.limits()
	for _, l := range [...]*lane{&all.consumers, &all.senders} {
		for len(l.line) > 0 && all.admit(l.line[0].reader, l, places/2) {
			next := container.PopFront(&l.line)
			next.start(time.Since(next.since))
		}
		if len(l.line) == 0 {
			l.line = nil
		}
	}
	all.crowded.Store(all.waiting() > 0)
}

// watch sets the timer for the next check. There is none while all connections are idle.
func (all *readers) watch() {
	if !all.watching {
		all.watching = true
		time.AfterFunc(checkPeriod, all.check)
	}
}

func (all *readers) check() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.startWaiting()
	places, loan := all.limits()
	if wanted := all.waiting() + max(all.awake.Len()-lanes*places-loan, 0); wanted > 0 {
		all.evict(wanted)
		all.startWaiting()
	}
	if all.watching = false; all.awake.Len() > 0 {
		all.watch()
	}
}

// evict closes the connections of up to wanted stalled readers. Those that wait for their peers go first.
func (all *readers) evict(wanted int) {
	var awaitingPeer, awaitingMemory []*reader
	for e := all.awake.Front(); e != nil; e = e.Next() {
		r := e.Value.(*reader)
		if r.evicted {
			wanted--
			continue
		}
		switch all.sample(r); {
		case r.stillChecks < stallChecks:
		case r.last.wait == forPeer:
			awaitingPeer = append(awaitingPeer, r)
		case r.last.wait == forFrameMemory && all.longestWait() >= linePatience:
			awaitingMemory = append(awaitingMemory, r)
		}
	}
	for _, r := range append(awaitingPeer, awaitingMemory...) {
		switch {
		case wanted <= 0:
			return
		case r.last.wait == forFrameMemory:
			r.conn.cancel(errFrameInTheWay)
		case r.conn.hasUnreadInput(): // the broker is the slow one
			continue
		default:
			r.conn.cancel(errStalledMidFrame)
		}
		r.evicted, wanted = true, wanted-1
	}
}

func (all *readers) sample(r *reader) {
	now := r.conn.activity()
	if r.sampled && now.batches != r.last.batches {
		r.leaveLane()
	}
	if r.sampled && now.batches == r.last.batches && now.wait == r.last.wait && now.readBytes-r.last.readBytes < stallBytes {
		r.stillChecks++
	} else {
		r.last, r.sampled, r.stillChecks = now, true, 0
	}
}

func (all *readers) longestWait() (longest time.Duration) {
	for _, line := range [...][]waitingReader{all.consumers.line, all.senders.line} {
		if len(line) > 0 {
			longest = max(longest, time.Since(line[0].since))
		}
	}
	return longest
}

// expectInput is for a reader that has waited in line, while others still do. The peer has had all that time for its frame.
// So if the frame is incomplete and little of it has come, the peer has stalled, and the reader need not wait for the watch.
func (r *Reader) expectInput(waited time.Duration) {
	if periods := int64(waited / (stallChecks * checkPeriod)); periods > 0 {
		r.idle.wokeAt, r.idle.expectedBytes = r.read, min(periods*stallBytes, windowBytes)
	}
}

// readExpected returns no bytes and no error if the read should go on as usual.
func (r *Reader) readExpected(p []byte) (int, error) {
	if got := r.read - r.idle.wokeAt; got == 0 || got >= r.idle.expectedBytes {
		return 0, nil
	}
	if n, err := r.readUntil(p, longAgo); !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if r.hasUnreadInput() {
		return 0, nil
	}
	return 0, errStalledMidFrame
}
