package node

import (
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// Door is what a node does with its ports for clients.
type Door int

const (
	// DoorShut keeps them closed, so that clients and balancers try the next node at once.
	DoorShut Door = iota
	// DoorAjar lets clients connect during an election, and tells them nothing. Java's
	// client doubles its delay after each round that fails, and would otherwise come late.
	DoorAjar
	// DoorOpen serves them.
	DoorOpen
)

// maxHold is how long the door stays ajar without a winner. A Java client that is held cannot time out.
const maxHold = 2 * time.Second

// Door returns the door's position, and a channel that is closed when it moves.
// A lone broker's is always open.
func (e *Engine) Door() (Door, <-chan struct{}) {
	if e.cluster == nil {
		return DoorOpen, nil
	}
	d := &e.cluster.door
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.position, d.changed
}

// door has a lock of its own, since it must shut while the log or core is stuck.
type door struct {
	mu       sync.Mutex
	facts    doorFacts
	position Door
	changed  chan struct{}
}

type doorFacts struct {
	// term is the latest, served the latest to have had a core, and yielded the latest to be handed over.
	term, served, yielded *Term
	// following is whether another node leads.
	following bool
	holdUntil time.Time
	leaving   bool
}

func (f *doorFacts) position() Door {
	leads := f.term != nil && f.term.ctx.Err() == nil && f.term != f.yielded
	switch {
	case f.leaving:
		return DoorShut
	case leads && f.term == f.served:
		return DoorOpen
	case leads || time.Now().Before(f.holdUntil):
		return DoorAjar
	}
	return DoorShut
}

func (d *door) update(change func(*doorFacts)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.facts)
	if position := d.facts.position(); position != d.position {
		close(d.changed)
		d.position, d.changed = position, make(chan struct{})
	}
}

// follow holds clients only on a voter that has lost its leader. A leader that
// has lost its seat is the one least likely to win it.
func (d *door) follow(status raftlog.Status, voter bool, t *Term) {
	following := status.Leader != 0 && status.Leader != status.ID
	d.update(func(f *doorFacts) {
		if following || t != nil {
			f.holdUntil = time.Time{}
		} else if f.following && voter {
			f.holdUntil = time.Now().Add(maxHold)
		}
		f.following, f.term = following, t
	})
}
