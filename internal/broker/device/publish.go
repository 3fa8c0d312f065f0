package device

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/departure"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Stamp names the publisher in a message's id, for the filters that have NoLocal.
func (c *Conn) Stamp(m *model.Message) { m.ID.Producer.Value = c.session.inbox.Publisher }

// publisherOf returns the number that stands for a client id in a message's id. It is far above the numbers that other protocols give their producers.
func publisherOf(clientID string) int64 {
	sum := sha256.Sum256([]byte(clientID))
	return int64(binary.BigEndian.Uint64(sum[:])>>2 | 1<<62)
}

// Superseded reports whether the client has resumed its session on a later connection.
func (c *Conn) Superseded() bool { return c.number != c.session.connections }

// CheckRoomForID refuses a publish of QoS 2 if there is no memory for its packet id. A session's
// first few ids are never refused, so that a client can go on publishing to a broker that is full of sessions.
func (c *Conn) CheckRoomForID() error {
	const fewIDs = 32
	if len(c.session.unreleased) < fewIDs {
		return nil
	}
	return c.session.checkMemory(memory.PacketIDBytes)
}

// DropRepeat reports whether a publish of QoS 2 has been accepted before. It then calls done once the original has committed.
func (c *Conn) DropRepeat(packetID uint16, m *model.Message, done func(error)) bool {
	all := c.session.all
	if _, repeated := c.session.unreleased[packetID]; !repeated {
		return false
	}
	all.Departures.Depart(m.Destination, nil, departure.Duplicate)
	all.Log.WhenCommitted(func() { done(nil) })
	return true
}

// AcceptOnce calls accept, which writes a message of QoS 2, and stores the packet id in the same change.
// The connection may have ended while the message waited for room.
func (c *Conn) AcceptOnce(packetID uint16, accept func()) {
	s := c.session
	s.all.Log.Atomic(func(*commit.Change) {
		if accept(); !s.Removed() {
			s.addUnreleased(packetID)
			s.save(s.unreleasedRow(packetID))
		}
	})
}

func (s *Session) addUnreleased(packetID uint16) {
	if s.unreleased == nil {
		s.unreleased = map[uint16]struct{}{}
	}
	s.unreleased[packetID] = struct{}{}
	s.charge(memory.PacketIDBytes)
}

func (s *Session) unreleasedRow(packetID uint16) *record.PacketRow {
	return &record.PacketRow{Session: s.row.ID, PacketID: packetID, State: record.AwaitsRelease}
}

// Release handles a PUBREL. The client uses the id again after done. If the id came back after
// a crash, the client's next message would be dropped as a repeat. So done waits for the commit.
func (c *Conn) Release(packetID uint16, done func(found bool)) {
	s := c.session
	_, found := s.unreleased[packetID]
	if found {
		if delete(s.unreleased, packetID); len(s.unreleased) == 0 {
			s.unreleased = nil
		}
		s.charge(-memory.PacketIDBytes)
		s.erase(s.unreleasedRow(packetID))
	}
	if s.Stored() {
		s.all.Log.WhenCommitted(func() { done(found) })
	} else {
		done(found)
	}
}
