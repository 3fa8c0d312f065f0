package node

import "sync"

// An Errand is brief work that follows from a turn, such as writing an answer.
// Whoever took the turn runs it, since waking a goroutine would cost more than the work.
type Errand interface {
	// Run must not wait, nor take a turn.
	Run()
}

// maxErrands is how many one turn runs. Any more is worth sharing among the cores.
const maxErrands = 64

// errands gathers those of the turn under way.
type errands struct {
	mu   sync.Mutex
	open bool
	list []Errand
}

// AfterTurn has errand run as soon as the turn under way ends. It reports false,
// and does nothing, if there is no turn or that has enough to do.
func (e *Engine) AfterTurn(errand Errand) bool {
	r := &e.errands
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.open || len(r.list) == maxErrands {
		return false
	}
	r.list = append(r.list, errand)
	return true
}

// lockForTurn takes the lock, which unlockAfterTurn must release.
func (e *Engine) lockForTurn() {
	e.mu.Lock()
	e.errands.mu.Lock()
	e.errands.open = true
	e.errands.mu.Unlock()
}

func (e *Engine) unlockAfterTurn() {
	r := &e.errands
	r.mu.Lock()
	due := append(make([]Errand, 0, maxErrands), r.list...)
	clear(r.list)
	r.open, r.list = false, r.list[:0]
	r.mu.Unlock()
	e.mu.Unlock()
	for _, errand := range due {
		e.Guard(errand.Run)
	}
}
