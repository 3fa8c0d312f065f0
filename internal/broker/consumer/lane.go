package consumer

import (
	"container/list"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

// lane is a small part of the memory for output, by which some clients pass the outputLine one message at a time.
//
// Hundreds of clients in the line may have stopped reading, and each needs a turn and half a minute before the broker can tell.
// So a client that acknowledges its messages need not wait behind those. Neither need a client that has had no message
// yet, but it has a lane of its own, since it too may turn out to have stopped.
type lane struct {
	// bytes is the deliveries that have passed and are not written yet.
	bytes int
	// waiting holds a *Client in each element, newest first. They also have places in the line, so none waits for ever.
	waiting list.List
	// served is the client that has last been taken from waiting, or nil. While others wait, the lane admits only that one.
	served *Client
}

// laneState is a client as the lanes see it.
type laneState struct {
	// admittedBy is the lane that the client's next delivery uses, or nil.
	admittedBy *lane
	// charged is the lane that counts chargedBytes for the client, until its output has been written.
	charged      *lane
	chargedBytes int
	// place is set while the client waits for the lane waitsFor.
	waitsFor *lane
	place    *list.Element
	// answeredAt is when the client last showed that it reads, if answered is set. owesAnswer is set if it has had a delivery since.
	answeredAt           time.Duration
	answered, owesAnswer bool
}

const (
	// lanesInRoom is how many lanes would fill the room for output.
	lanesInRoom = 16
	// answerTime is how long a client keeps its lane while it gets messages and acknowledges none.
	answerTime = 5 * time.Second
)

// noteAnswer says that the client has acknowledged a message.
func (cl *Client) noteAnswer() {
	cl.lane.answeredAt, cl.lane.answered, cl.lane.owesAnswer = cl.set.Clock.Uptime(), true, false
}

// laneOf returns nil for a client that must wait in the line.
func (l *outputLine) laneOf(cl *Client) *lane {
	switch s := &cl.lane; {
	case s.answered && (!s.owesAnswer || l.set.Clock.Since(s.answeredAt) < answerTime):
		return &l.answering
	case cl.lastBytes == 0:
		return &l.newcomers
	}
	return nil
}

func (l *outputLine) isOpen(lane *lane) bool {
	return lane.bytes < l.set.Memory.Pool.OutputRoomBytes()/lanesInRoom && l.hasRoom(memory.FlowingOutput)
}

// admitsToLane reports whether a client may pass the line now. If its lane is full, the client waits for the lane.
func (l *outputLine) admitsToLane(cl *Client) bool {
	s, lane := &cl.lane, l.laneOf(cl)
	if s.admittedBy = nil; lane != nil && (lane.served == cl || lane.waiting.Len() == 0) && l.isOpen(lane) {
		s.admittedBy = lane
		return true
	}
	if lane != s.waitsFor {
		if s.stopWaiting(); lane != nil {
			s.waitsFor, s.place = lane, lane.waiting.PushFront(cl)
		}
	}
	return false
}

func (s *laneState) stopWaiting() {
	if s.waitsFor != nil {
		s.waitsFor.waiting.Remove(s.place)
		s.waitsFor, s.place = nil, nil
	}
}

// notePassed follows a delivery that a lane has admitted. It reports whether the client may have another before Drained.
func (l *outputLine) notePassed(cl *Client, bytes int) (room bool) {
	s, lane := &cl.lane, cl.lane.admittedBy
	if s.admittedBy = nil; !l.active || s.charged != nil || memory.IsLarge(bytes) || !cl.Peer.WatchDrain() {
		return true
	}
	s.charged, s.chargedBytes = lane, bytes
	lane.bytes += bytes
	l.leave(cl)
	return false
}

func (s *laneState) release() {
	if s.charged != nil {
		s.charged.bytes -= s.chargedBytes
		s.charged, s.chargedBytes = nil, 0
	}
}

// serveLane resumes one client that has a message waiting, if the lane has room. Resuming more would read a message for each.
func (l *outputLine) serveLane(lane *lane) {
	if lane.served = nil; lane.waiting.Len() == 0 || !l.isOpen(lane) {
		return
	}
	for left := min(lane.waiting.Len(), resumedTogether); left > 0; {
		cl := lane.waiting.Front().Value.(*Client)
		wants, work := cl.wantsMessage()
		if wants {
			lane.served = cl
			cl.lane.stopWaiting()
			cl.resumeConsumers()
			return
		}
		lane.waiting.MoveToBack(cl.lane.place)
		left -= max(work, 1)
	}
}
