package keelmq

import (
	"context"
	"fmt"
	"slices"
	"sync"
)

// Health is a client's state at one moment.
type Health struct {
	// Connected means that the client is logged in and that every running Consume is subscribed.
	Connected bool
	// Broker is the address of the broker, such as "tcp://a:61616", while Connected.
	Broker string
	// Err says why the client is not Connected.
	Err error
}

var errConnecting = fmt.Errorf("%w: still connecting", ErrUnreachable)

// A healthBoard works out a client's health from the status of its links and consumers.
type healthBoard struct {
	mu        sync.Mutex
	statuses  []*status
	closed    bool
	connected bool          // as of the last change
	changes   []Health      // not yet given to the hook
	changed   chan struct{} // nil without that hook
	notified  chan struct{} // closed when the hook has had its last call
}

// A status is the health of one part. The nil status belongs to a part that does not count.
type status struct {
	board *healthBoard
	conn  *conn // the part is well for as long as this works
	err   error // why there is no conn
}

func (b *healthBoard) init(hook func(Health)) {
	if hook != nil {
		b.changed, b.notified = make(chan struct{}, 1), make(chan struct{})
		go b.notify(hook)
	}
}

func (b *healthBoard) add() *status {
	s := &status{board: b, err: errConnecting}
	b.update(func() { b.statuses = append(b.statuses, s) })
	return s
}

func (s *status) up(conn *conn) {
	if s != nil {
		s.board.update(func() { s.conn, s.err = conn, nil })
	}
}

func (s *status) down(err error) {
	if s != nil {
		s.board.update(func() { s.conn, s.err = nil, err })
	}
}

func (s *status) remove() {
	b := s.board
	b.update(func() { b.statuses = slices.DeleteFunc(b.statuses, func(other *status) bool { return other == s }) })
}

// close waits for the hook only until ctx ends, since the hook may be what called Close.
func (b *healthBoard) close(ctx context.Context) {
	b.update(func() { b.closed = true })
	if b.changed != nil {
		signal(b.changed)
		select {
		case <-b.notified:
		case <-ctx.Done():
		}
	}
}

func (b *healthBoard) current() Health {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.summary()
}

func (b *healthBoard) summary() Health {
	if b.closed {
		return Health{Err: ErrClosed}
	}
	for _, s := range b.statuses {
		if s.err != nil {
			return Health{Err: s.err}
		}
		if !s.conn.working() {
			return Health{Err: s.conn.err}
		}
	}
	return Health{Connected: true, Broker: b.statuses[0].conn.endpoint.String()}
}

func (b *healthBoard) update(change func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change()
	health := b.summary()
	if b.changed == nil || health.Connected == b.connected {
		return
	}
	b.connected = health.Connected
	const maxChanges = 64
	if len(b.changes) == maxChanges {
		b.changes = slices.Delete(b.changes, 0, 2) // two at a time, so that the rest still alternate
	}
	b.changes = append(b.changes, health)
	signal(b.changed)
}

// notify passes changes to hook until the board is closed.
func (b *healthBoard) notify(hook func(Health)) {
	defer close(b.notified)
	for closed := false; !closed; {
		<-b.changed
		b.mu.Lock()
		changes := b.changes
		b.changes, closed = nil, b.closed
		b.mu.Unlock()
		for _, health := range changes {
			hook(health)
		}
	}
}
