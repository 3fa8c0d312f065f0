package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/node"
)

// In a cluster, clients are asked to give up on a broker that has been silent for ClusterSilence, and to start checking after
// ClusterFirstCheck. A leader that is frozen or cut off closes no socket, so a Java client with default settings
// would wait for over a minute. The broker's own limit on a client's silence does not change.
const (
	ClusterSilence    = 2 * time.Second
	ClusterFirstCheck = time.Second
)

// ListenWhileLeading returns a listener whose port is open only while this node leads, or may be about to.
// It calls reopen for a socket at address each time that the port has to open.
//
// During an election the port is open and nothing is accepted, so clients wait
// in the kernel's queue. If another node wins, closing the port resets them.
func ListenWhileLeading(address net.Addr, reopen func() (net.Listener, error), n *node.Node) net.Listener {
	l := &leaderListener{address: address, reopen: reopen, changed: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	l.running.Go(func() { n.Guard(func() { l.follow(n) }) })
	return l
}

type leaderListener struct {
	address net.Addr
	reopen  func() (net.Listener, error)
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// socket belongs to follow. It is nil while the port is closed.
	socket net.Listener

	mu sync.Mutex
	// open is socket while clients are served, and otherwise nil. changed is closed when open changes.
	open    net.Listener
	changed chan struct{}
}

// If the port still cannot be opened after these attempts, the node stops, so that a node that clients can reach takes over.
const (
	reopenDelay    = 50 * time.Millisecond
	reopenAttempts = 40
)

func (l *leaderListener) follow(n *node.Node) {
	defer func() { _ = l.setPorts(node.PortsClosed) }() // only opening can fail
	for failures := 0; ; {
		ports, portsChanged := n.Ports()
		var retry <-chan time.Time
		if err := l.setPorts(ports); err == nil {
			failures = 0
		} else if failures++; failures < reopenAttempts {
			retry = time.After(reopenDelay)
		} else {
			n.Fail(err)
		}
		select {
		case <-portsChanged:
		case <-retry:
		case <-l.ctx.Done():
			return
		}
	}
}

func (l *leaderListener) setPorts(ports node.PortState) (err error) {
	// To go from serving to holding clients, close the socket and open another. Nothing else ends an Accept that is waiting.
	if l.socket != nil && (ports == node.PortsClosed || ports == node.PortsHolding && l.open != nil) {
		_ = l.socket.Close() // closing a listener loses no data
		l.socket = nil
	}
	if l.socket == nil && ports != node.PortsClosed {
		l.socket, err = l.reopen()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open = nil; ports == node.PortsServing {
		l.open = l.socket
	}
	close(l.changed)
	l.changed = make(chan struct{})
	return err
}

func (l *leaderListener) Accept() (net.Conn, error) {
	for {
		l.mu.Lock()
		open, changed := l.open, l.changed
		l.mu.Unlock()
		if open != nil {
			if socket, err := open.Accept(); !errors.Is(err, net.ErrClosed) {
				return socket, err
			}
		}
		select {
		case <-changed:
		case <-l.ctx.Done():
			return nil, net.ErrClosed
		}
	}
}

func (l *leaderListener) Close() error {
	l.cancel()
	l.running.Wait()
	return nil
}

func (l *leaderListener) Addr() net.Addr { return l.address }
