package fleet

import (
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// socket is a device's connection to a term, and the broker's front end for it. Packets are functions, which run at the other end in order.
type socket struct {
	owner *device
	term  Term
	id    string
	// upAt and downAt are when the last packet in each direction arrives.
	upAt, downAt time.Duration
	// accepted is set once the device has its CONNACK.
	accepted bool

	// The rest is the broker's.
	inbox   []func(*broker.Broker)
	session *session.Session
	device  *session.Device
	closed  bool
}

func (s *socket) carry(last *time.Duration, arrive func()) {
	f := s.owner.fleet
	now := f.world.Now()
	*last = max(*last, now+f.upTo(f.latency))
	f.world.After(*last-now, arrive)
}

// send has the broker handle a packet, unless the device has lost the socket by the time it arrives.
func (s *socket) send(handle func(*broker.Broker)) {
	s.carry(&s.upAt, func() {
		if s.owner.socket == s {
			s.inbox = append(s.inbox, handle)
			s.Resume()
		}
	})
}

// answer has the device handle a packet, unless it has lost the socket.
func (s *socket) answer(handle func()) {
	if !s.closed {
		s.carry(&s.downAt, func() {
			if s.owner.socket == s {
				handle()
			}
		})
	}
}

// Resume implements session.Output.
func (s *socket) Resume() {
	s.term.Call(func(b *broker.Broker) {
		for len(s.inbox) > 0 && !s.closed && (s.session == nil || !s.session.Paused()) {
			container.PopFront(&s.inbox)(b)
		}
	})
}

// dropLater has the broker notice, in its own time, that the device has lost the socket.
func (s *socket) dropLater() {
	f := s.owner.fleet
	f.world.After(f.upTo(100*f.latency), func() {
		s.term.Call(func(*broker.Broker) { s.close() })
	})
}

func (s *socket) close() {
	if s.Evict(nil); s.session != nil {
		s.session.Drop()
	}
}

// Evict implements session.Output.
func (s *socket) Evict(error) {
	s.answer(s.owner.lose)
	s.closed = true
}

// Deliver implements session.Output. Now and then the socket's buffer is full.
func (s *socket) Deliver(d model.Delivery) bool {
	f := s.owner.fleet
	s.answer(func() { s.owner.receive(&d) })
	if !f.oneIn(20) {
		return true
	}
	f.world.After(f.upTo(10*f.latency), func() {
		s.term.Call(func(*broker.Broker) { s.session.Drained() })
	})
	return false
}

// Fits implements session.DeviceOutput.
func (s *socket) Fits(*model.Delivery) bool { return true }

// Release implements session.DeviceOutput.
func (s *socket) Release(packetID uint16) { s.answer(func() { s.owner.released(packetID) }) }
