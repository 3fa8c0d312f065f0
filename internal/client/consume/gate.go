package consume

import (
	"slices"
	"sync"
)

// A Gate pauses and resumes any number of consumers. The zero Gate is open.
type Gate struct {
	mu        sync.Mutex
	paused    bool
	consumers []*consumer
}

func (g *Gate) SetPaused(paused bool) {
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
