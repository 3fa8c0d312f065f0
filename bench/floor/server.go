package main

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// A connection that sends only acknowledgements is parked: it leaves the poller, and is read once in each
// sweepPeriod. Otherwise every acknowledgement would wake the thread.
const (
	parkAfterAcks = 100
	sweepPeriod   = 2 * time.Millisecond
)

// A server is the loop that moves bytes between the sockets and the journal.
type server struct {
	listener, poller int
	events           [128]unix.EpollEvent
	conns            map[int]*conn // by descriptor
	parked           []*conn
	sweptAt          time.Time
	relay            relay
}

func listen(port int, journal *journal) (s *server, err error) {
	s = &server{conns: map[int]*conn{}, relay: relay{journal: journal, consumers: map[openwire.Destination][]consumer{}}}
	if s.poller, err = unix.EpollCreate1(0); err != nil {
		return nil, err
	}
	if s.listener, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0); err != nil {
		return nil, err
	}
	err = unix.SetsockoptInt(s.listener, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	if err == nil {
		err = unix.Bind(s.listener, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
	}
	if err != nil {
		return nil, fmt.Errorf("listen on port %d: %w", port, err)
	}
	return s, errors.Join(unix.Listen(s.listener, 128), s.watch(unix.EPOLL_CTL_ADD, s.listener))
}

func (s *server) watch(operation, fd int) error {
	return unix.EpollCtl(s.poller, operation, fd, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(fd)})
}

// step reads every socket that has data, syncs once, and only then writes to the sockets.
func (s *server) step() error {
	ready, err := s.poll()
	if err != nil {
		return err
	}
	for _, event := range ready {
		if c := s.conns[int(event.Fd)]; c != nil {
			err = s.serve(c)
		} else {
			err = s.accept()
		}
		if err != nil {
			return err
		}
	}
	if err := errors.Join(s.sweep(), s.relay.journal.sync()); err != nil {
		return err
	}
	// Senders that wait for an answer go first.
	for _, c := range s.relay.answered {
		c.flush()
	}
	for _, c := range s.relay.dispatched {
		c.flush()
	}
	s.relay.answered, s.relay.dispatched = s.relay.answered[:0], s.relay.dispatched[:0]
	return nil
}

func (s *server) poll() ([]unix.EpollEvent, error) {
	var n int
	var err error
	if len(s.parked) > 0 {
		n, err = pollBriefly(s.poller, s.events[:], int(2*sweepPeriod/time.Millisecond))
	} else {
		n, err = unix.EpollWait(s.poller, s.events[:], -1)
	}
	if errors.Is(err, unix.EINTR) {
		return nil, nil
	}
	return s.events[:max(n, 0)], err
}

func (s *server) accept() error {
	fd, _, err := unix.Accept(s.listener)
	if err != nil {
		return err
	}
	c, err := newConn(fd)
	if err != nil {
		return err
	}
	s.conns[fd] = c
	c.flush()
	return errors.Join(unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), s.watch(unix.EPOLL_CTL_ADD, fd))
}

// serve reads a connection once, and handles its whole frames.
func (s *server) serve(c *conn) error {
	if !c.read() {
		c.acksInARow = 0
	}
	for frame := c.nextFrame(); frame != nil; frame = c.nextFrame() {
		if err := s.relay.handle(c, frame); err != nil {
			return err
		}
	}
	switch park := c.acksInARow >= parkAfterAcks; {
	case c.ended:
		s.relay.forget(func(k consumer) bool { return k.conn == c })
		delete(s.conns, c.fd)
		c.parked = false
		return unix.Close(c.fd)
	case park && !c.parked:
		c.parked, s.parked = true, append(s.parked, c)
		return s.watch(unix.EPOLL_CTL_DEL, c.fd)
	case !park && c.parked:
		c.parked = false
		return s.watch(unix.EPOLL_CTL_ADD, c.fd)
	}
	return nil
}

func (s *server) sweep() error {
	if len(s.parked) == 0 || time.Since(s.sweptAt) < sweepPeriod {
		return nil
	}
	s.sweptAt = time.Now()
	for _, c := range s.parked {
		if err := s.serve(c); err != nil {
			return err
		}
	}
	s.parked = slices.DeleteFunc(s.parked, func(c *conn) bool { return !c.parked })
	return nil
}
