package transport

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keelmq/keelmq/internal/broker/memory"
)

// crowd is the readers of a broker whose pool is full.
type crowd struct {
	readers
	members []*crowdMember
}

// crowdMember is a connection whose activity is a function of the checks made.
type crowdMember struct {
	reader
	act            func(*activitySample)
	now            activitySample
	unread         bool
	started, ended bool
	reason         error
}

func (m *crowdMember) cancel(reason error)  { m.reason = reason }
func (m *crowdMember) hasUnreadInput() bool { return m.unread }
func (m *crowdMember) activity() activitySample {
	m.act(&m.now)
	return m.now
}

func withCrowd(t *testing.T, test func(c *crowd, places int)) {
	synctest.Test(t, func(*testing.T) {
		c := &crowd{}
		for c.process = memory.NewProcess(256 << 20); c.process.ReserveForSocket(1024) == nil; {
		}
		places, _ := c.limits()
		test(c, places)
		for _, m := range c.members {
			m.reason = ErrStopped
		}
		c.run(5 * time.Minute)
		if c.awake.Len() > 0 || c.consumers.taken != 0 || c.watching || c.crowded.Load() {
			t.Errorf("%d readers are left, %d in the reserve, and watching is %v", c.awake.Len(), c.consumers.taken, c.watching)
		}
	})
}

func (c *crowd) wake(n int, consumer bool, act func(*activitySample)) (last *crowdMember) {
	for range n {
		m := &crowdMember{act: act}
		m.conn, c.members, last = m, append(c.members, m), m
		if c.enter(&m.reader, consumer, func(time.Duration) { m.started = true }) {
			m.started = true
		}
	}
	return last
}

// run lets time pass, and ends the readers whose connections were closed.
func (c *crowd) run(d time.Duration) {
	for range d / checkPeriod {
		// The watch takes the mutex, which orders its next check after all that the test has done.
		c.mu.Lock()
		next := time.After(checkPeriod)
		c.mu.Unlock()
		<-next
		synctest.Wait()
		for _, m := range c.members {
			if m.started && m.reason != nil && !m.ended {
				m.ended = true
				c.leave(&m.reader)
			}
		}
	}
}

func (c *crowd) closedFor(reason error) (n int) {
	for _, m := range c.members {
		if errors.Is(m.reason, reason) {
			n++
		}
	}
	return n
}

func paused(*activitySample) {}

func TestStalledReadersAreClosedOnlyForThoseThatWait(t *testing.T) {
	for name, tc := range map[string]struct {
		act    func(*activitySample)
		reason error
	}{
		"silent":         {func(a *activitySample) { a.wait = forPeer }, errStalledMidFrame},
		"trickling":      {func(a *activitySample) { a.wait, a.readBytes = forPeer, a.readBytes+10 }, errStalledMidFrame},
		"behind a frame": {func(a *activitySample) { a.wait = forFrameMemory }, errFrameInTheWay},
	} {
		t.Run(name, func(t *testing.T) {
			withCrowd(t, func(c *crowd, places int) {
				c.wake(places, true, tc.act)
				if c.run(time.Minute); c.closedFor(tc.reason) > 0 {
					t.Error("a connection was closed although none waited")
				}
				last := c.wake(2, true, paused)
				if c.run(time.Second); last.started {
					t.Error("a reader started without room")
				}
				if c.run(10 * time.Second); !last.started || c.closedFor(tc.reason) == places {
					t.Errorf("%d connections were closed, and started is %v", c.closedFor(tc.reason), last.started)
				}
			})
		})
	}
}

func TestReadersThatAreNotStalledAreNotClosed(t *testing.T) {
	withCrowd(t, func(c *crowd, places int) {
		c.wake(1, true, func(a *activitySample) { a.wait, a.readBytes = forPeer, a.readBytes+stallBytes/2 })
		c.wake(1, true, func(a *activitySample) { a.wait = forPeer }).unread = true
		last := c.wake(places, true, paused)
		if c.run(time.Minute); last.started || c.closedFor(nil) != len(c.members) {
			t.Errorf("%d of %d connections are open, and started is %v", c.closedFor(nil), len(c.members), last.started)
		}
	})
}

func TestConsumersPassSendersThatWait(t *testing.T) {
	withCrowd(t, func(c *crowd, places int) {
		if sender := c.wake(2*places, false, paused); sender.started || !c.wake(1, true, paused).started {
			t.Errorf("the consumer waits, or the last sender does not (%v)", sender.started)
		}
	})
}

func TestStreamsDoNotHoldUpTheLine(t *testing.T) {
	withCrowd(t, func(c *crowd, places int) {
		c.wake(places, true, func(a *activitySample) { a.wait, a.batches = forPeer, a.batches+1 })
		last := c.wake(1, true, paused)
		if c.run(time.Second); !last.started || c.closedFor(nil) != len(c.members) {
			t.Errorf("%d of %d connections are open, and started is %v", c.closedFor(nil), len(c.members), last.started)
		}
	})
}

func TestLaterClientsPassALineOfStalledPeers(t *testing.T) {
	withCrowd(t, func(c *crowd, places int) {
		last := c.wake(20*places, true, func(a *activitySample) { a.wait = forPeer })
		if c.run(2 * time.Second); last.started || !c.wake(1, true, paused).started {
			t.Errorf("the later client waits, or the line has ended (%v)", last.started)
		}
	})
}

func TestARegularPassesStalledPeersAtOnce(t *testing.T) {
	withCrowd(t, func(c *crowd, places int) {
		stalled := func(a *activitySample) { a.wait = forPeer }
		c.wake(2*places, true, stalled)
		c.wake(2*places, false, stalled)
		m := &crowdMember{reader: reader{regular: true}, act: paused}
		m.conn, c.members = m, append(c.members, m)
		if m.started = c.enter(&m.reader, false, func(time.Duration) { m.started = true }); !m.started {
			t.Error("the regular waits")
		}
	})
}
