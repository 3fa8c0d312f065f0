package failover

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/wait"
)

// Health is the client's exported type of the same name, which documents the fields.
type Health struct {
	Connected bool
	Broker    string
	Err       error
}

var errConnecting = fmt.Errorf("%w: still connecting", conn.ErrUnreachable)

// A Monitor works out a client's health from the status of its connectors and consumers, and reports changes to a hook.
type Monitor struct {
	mu        sync.Mutex
	statuses  []*Status
	closed    bool
	connected bool          // as of the last change
	changes   []Health      // not yet given to the hook
	changed   chan struct{} // nil if there is no hook
	notified  chan struct{} // closed when the hook has had its last call
}

// A Status is the health of one connector or consumer. Up and Down do nothing on a nil Status.
type Status struct {
	monitor *Monitor
	conn    *conn.Conn // the part is healthy for as long as this works
	err     error      // why there is no connection
}

func (m *Monitor) start(hook func(Health)) {
	if hook != nil {
		m.changed, m.notified = make(chan struct{}, 1), make(chan struct{})
		go m.notify(hook)
	}
}

func (m *Monitor) Add() *Status {
	s := &Status{monitor: m, err: errConnecting}
	m.update(func() { m.statuses = append(m.statuses, s) })
	return s
}

func (s *Status) Up(c *conn.Conn) {
	if s != nil {
		s.monitor.update(func() { s.conn, s.err = c, nil })
	}
}

func (s *Status) Down(err error) {
	if s != nil {
		s.monitor.update(func() { s.conn, s.err = nil, err })
	}
}

func (s *Status) Remove() {
	m := s.monitor
	m.update(func() { m.statuses = slices.DeleteFunc(m.statuses, func(other *Status) bool { return other == s }) })
}

// Close reports the client as closed. It waits for the hook only until ctx ends, because the hook may be its caller.
func (m *Monitor) Close(ctx context.Context) {
	m.update(func() { m.closed = true })
	if m.changed != nil {
		wait.Signal(m.changed)
		select {
		case <-m.notified:
		case <-ctx.Done():
		}
	}
}

func (m *Monitor) Current() Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.summary()
}

func (m *Monitor) summary() Health {
	if m.closed {
		return Health{Err: conn.ErrClosed}
	}
	if len(m.statuses) == 0 {
		return Health{Err: errConnecting}
	}
	for _, s := range m.statuses {
		if s.err != nil {
			return Health{Err: s.err}
		}
		if !s.conn.Working() {
			return Health{Err: s.conn.Err()}
		}
	}
	return Health{Connected: true, Broker: m.statuses[0].conn.Endpoint.String()}
}

func (m *Monitor) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	health := m.summary()
	if m.changed == nil || health.Connected == m.connected {
		return
	}
	m.connected = health.Connected
	const maxChanges = 64
	if len(m.changes) == maxChanges {
		m.changes = slices.Delete(m.changes, 0, 2) // two at a time, so that the rest still alternate
	}
	m.changes = append(m.changes, health)
	wait.Signal(m.changed)
}

// notify passes changes to hook until the monitor is closed.
func (m *Monitor) notify(hook func(Health)) {
	defer close(m.notified)
	for closed := false; !closed; {
		<-m.changed
		m.mu.Lock()
		changes := m.changes
		m.changes, closed = nil, m.closed
		m.mu.Unlock()
		for _, health := range changes {
			hook(health)
		}
	}
}
