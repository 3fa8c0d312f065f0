package keelmq

import (
	"slices"
	"sync"
)

// A Gate pauses and resumes any number of consumers; see [PausedBy]. The zero Gate is open.
type Gate struct {
	mu        sync.Mutex
	paused    bool
	consumers []*consumer
}

// Pause stops fetching, and starts no more handlers. Those already running carry on.
func (g *Gate) Pause() { g.set(true) }

// Resume undoes Pause.
func (g *Gate) Resume() { g.set(false) }

func (g *Gate) set(paused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.paused = paused
	for _, c := range g.consumers {
		c.setPaused(g, paused)
	}
}

func (g *Gate) attach(c *consumer) (detach func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.consumers = append(g.consumers, c)
	c.setPaused(g, g.paused)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.consumers = slices.DeleteFunc(g.consumers, func(other *consumer) bool { return other == c })
	}
}

// PausedBy lets gate pause and resume Consume. With several gates, Consume runs while all are open.
func PausedBy(gate *Gate) ConsumeOption {
	return consumeOption("PausedBy", forConsume, gate != nil, "a gate", func(cfg *consumeConfig) { cfg.gates = append(cfg.gates, gate) })
}
