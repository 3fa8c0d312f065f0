package node

import (
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// PortState is the state of a node's ports for clients.
type PortState int

const (
	// PortsClosed means that the ports are closed, so that clients and load balancers try the next node at once.
	PortsClosed PortState = iota
	// PortsHolding means that the ports hold clients during an election: they connect, and get no answer yet. Java's
	// client doubles its delay after each round of failed connections, and would otherwise find the new leader late.
	PortsHolding
	// PortsServing means that the ports serve clients.
	PortsServing
)

// maxHold is how long the ports hold clients while there is no leader. A Java client that is held cannot time out.
const maxHold = 2 * time.Second

// Ports returns the state of the ports, and a channel that is closed when it changes. A lone broker's ports always serve.
func (n *Node) Ports() (PortState, <-chan struct{}) {
	if n.cluster == nil {
		return PortsServing, nil
	}
	p := &n.cluster.ports
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state, p.changed
}

// ports has a lock of its own, since the ports must close even while the log or the broker is stuck.
type ports struct {
	runner *runner

	mu      sync.Mutex
	facts   portFacts
	state   PortState
	changed chan struct{}
}

// portFacts is what the state of the ports follows from.
type portFacts struct {
	// term is the latest term, served the latest whose broker has started, and handedOver the latest to be given away.
	term, served, handedOver *Term
	// following is whether another node leads.
	following bool
	holdUntil time.Time
	leaving   bool
}

func (f *portFacts) state(now time.Time) PortState {
	leads := f.term != nil && f.term.ctx.Err() == nil && f.term != f.handedOver
	switch {
	case f.leaving:
		return PortsClosed
	case leads && f.term == f.served:
		return PortsServing
	case leads || now.Before(f.holdUntil):
		return PortsHolding
	}
	return PortsClosed
}

func (p *ports) update(change func(*portFacts)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.facts)
	if state := p.facts.state(p.runner.now()); state != p.state {
		close(p.changed)
		p.state, p.changed = state, make(chan struct{})
	}
}

// follow takes the log's status. Only a voter that has lost its leader holds clients.
// A leader that has lost its leadership does not, since it is the least likely to win the election.
func (p *ports) follow(status raftlog.Status, voter bool, t *Term) {
	following := status.Leader != 0 && status.Leader != status.ID
	p.update(func(f *portFacts) {
		if following || t != nil {
			f.holdUntil = time.Time{}
		} else if f.following && voter {
			f.holdUntil = p.runner.now().Add(maxHold)
		}
		f.following, f.term = following, t
	})
}
