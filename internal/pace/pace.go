// Package pace keeps a crowd from starting at once. When 100,000 clients log in, wake or are written to in the same moment,
// their goroutines would take much memory, and Raft's goroutines would wait behind them for a processor.
package pace

import (
	"sync"
	"time"
)

// Gate lets a limited number of tasks run at a time, and starts the others in the order in which they came.
//
// A task may wait for a peer that has stalled, so its place is only leased. If tasks are waiting when a round of one lease
// ends, the gate forgets those that are running. So the line moves by at least the gate's size in each round.
type Gate struct {
	size  int
	lease time.Duration

	mu      sync.Mutex
	running int
	line    []func(Pass)
	// round starts at 1.
	round    uint64
	roundEnd time.Time
	timerSet bool
}

// NewGate returns a gate for size tasks. It has a timer only while tasks wait, and needs no closing.
func NewGate(size int, lease time.Duration) *Gate { return &Gate{size: size, lease: lease, round: 1} }

// Pass is a running task's place. The zero value is no place.
type Pass struct {
	gate  *Gate
	round uint64
}

// Go calls task on a new goroutine, once there is room. It does not wait, and a waiting task has no goroutine.
func (g *Gate) Go(task func(Pass)) {
	if pass, ok := g.enterOrQueue(task); ok {
		go task(pass)
	}
}

// Run is Go for a goroutine that has nothing else to do. If there is room now, that goroutine runs the task.
func (g *Gate) Run(task func(Pass)) {
	if pass, ok := g.enterOrQueue(task); ok {
		task(pass)
	}
}

// Enter waits for room. If done is closed first it returns no place.
func (g *Gate) Enter(done <-chan struct{}) Pass {
	entered := make(chan Pass)
	handOver := func(pass Pass) {
		select {
		case entered <- pass:
		case <-done:
			pass.Leave()
		}
	}
	if pass, ok := g.enterOrQueue(handOver); ok {
		return pass
	}
	select {
	case pass := <-entered:
		return pass
	case <-done:
		return Pass{}
	}
}

func (g *Gate) enterOrQueue(task func(Pass)) (pass Pass, entered bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running == g.size && !g.timerSet && !time.Now().Before(g.roundEnd) {
		g.startRound()
	}
	if g.running < g.size {
		g.running++
		return Pass{g, g.round}, true
	}
	if g.line = append(g.line, task); !g.timerSet {
		g.timerSet = true
		time.AfterFunc(time.Until(g.roundEnd), g.endRound)
	}
	return Pass{}, false
}

func (g *Gate) startRound() { g.round, g.running, g.roundEnd = g.round+1, 0, time.Now().Add(g.lease) }

func (g *Gate) endRound() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.line) > 0 {
		g.startRound()
		g.startWaiting()
	}
	if g.timerSet = len(g.line) > 0; g.timerSet {
		time.AfterFunc(g.lease, g.endRound)
	}
}

func (g *Gate) startWaiting() {
	for ; g.running < g.size && len(g.line) > 0; g.running++ {
		go g.line[0](Pass{g, g.round})
		if g.line[0], g.line = nil, g.line[1:]; len(g.line) == 0 {
			g.line = nil
		}
	}
}

// Leave gives the place to the next task. A further call does nothing.
func (p *Pass) Leave() {
	g := p.gate
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if p.gate = nil; p.round == g.round {
		g.running--
		g.startWaiting()
	}
}
