package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/node"
)

// In a cluster, clients are asked to give up on a broker that has been silent for
// ClusterSilence, first looking after ClusterFirstCheck. A frozen or cut-off leader
// closes no socket, and would hold a stock Java client for over a minute. The
// broker stays as patient with clients as ever.
const (
	ClusterSilence    = 2 * time.Second
	ClusterFirstCheck = time.Second
)

// Gate returns a listener that follows the door of a cluster's node. It calls reopen for a
// socket at address each time that the port is to be open, and never before.
//
// While the door is ajar the port is open and nothing is accepted, so clients wait
// in the kernel's queue. Closing the port then resets them.
func Gate(address net.Addr, reopen func() (net.Listener, error), e *node.Engine) net.Listener {
	g := &gate{address: address, reopen: reopen, moved: make(chan struct{})}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.running.Go(func() { e.Guard(func() { g.follow(e) }) })
	return g
}

type gate struct {
	address net.Addr
	reopen  func() (net.Listener, error)
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// socket belongs to follow. It is nil while the port is closed.
	socket net.Listener

	mu sync.Mutex
	// open is socket while clients are served. moved is closed when it changes.
	open  net.Listener
	moved chan struct{}
}

// A port that cannot be opened is tried for this long. Then the node stops, since it
// is better that another leads than one that nobody can reach.
const (
	reopenDelay    = 50 * time.Millisecond
	reopenAttempts = 40
)

func (g *gate) follow(e *node.Engine) {
	defer func() { _ = g.move(node.DoorShut) }() // only opening can fail
	for failures := 0; ; {
		door, changed := e.Door()
		var retry <-chan time.Time
		if err := g.move(door); err == nil {
			failures = 0
		} else if failures++; failures < reopenAttempts {
			retry = time.After(reopenDelay)
		} else {
			e.Fail(err)
		}
		select {
		case <-changed:
		case <-retry:
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *gate) move(door node.Door) (err error) {
	// An Accept that is under way ends only with its socket.
	if g.socket != nil && (door == node.DoorShut || door == node.DoorAjar && g.open != nil) {
		_ = g.socket.Close() // nothing is lost with it
		g.socket = nil
	}
	if g.socket == nil && door != node.DoorShut {
		g.socket, err = g.reopen()
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open = nil; door == node.DoorOpen {
		g.open = g.socket
	}
	close(g.moved)
	g.moved = make(chan struct{})
	return err
}

func (g *gate) Accept() (net.Conn, error) {
	for {
		g.mu.Lock()
		open, moved := g.open, g.moved
		g.mu.Unlock()
		if open != nil {
			if socket, err := open.Accept(); !errors.Is(err, net.ErrClosed) {
				return socket, err
			}
		}
		select {
		case <-moved:
		case <-g.ctx.Done():
			return nil, net.ErrClosed
		}
	}
}

func (g *gate) Close() error {
	g.cancel()
	g.running.Wait()
	return nil
}

func (g *gate) Addr() net.Addr { return g.address }
