package mqtt

import (
	"sync"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/mqtt"
)

// stallWatch keeps a client connected while its publishes wait for room or for the disk. The broker then stops reading, so
// a PINGREQ stays in the socket behind those publishes, and the client would give up for lack of an answer.
// The watch sends a PINGRESP unasked for as long as one batch of requests is not handled.
//
// The timer is not reset for each batch, which would slow down every publish. It runs until it finds no batch.
type stallWatch struct {
	conn   *connection
	period time.Duration

	mu    sync.Mutex
	timer *time.Timer
	// handling is set while a batch is being handled, and seen once the timer has found that batch.
	handling, seen, running bool
}

// maxStallPeriod is well within the time that clients wait for a PINGRESP.
const maxStallPeriod = 2 * time.Second

// watchForStall is called before a batch is handled.
func (c *connection) watchForStall() {
	if c.keepAlive == 0 {
		return
	}
	if c.stall == nil {
		c.stall = &stallWatch{conn: c, period: min(c.keepAlive/4, maxStallPeriod)}
	}
	w := c.stall
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.handling, w.seen = true, false; !w.running {
		w.running, w.timer = true, time.AfterFunc(w.period, w.check)
	}
}

// handled and stop do nothing on a nil watch.
func (w *stallWatch) handled() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.handling = false
	}
}

func (w *stallWatch) stop() {
	if w != nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.handling = false
		w.timer.Stop()
	}
}

func (w *stallWatch) check() {
	w.mu.Lock()
	if w.running = w.handling; w.running {
		w.timer.Reset(w.period)
	}
	stalled := w.handling && w.seen
	w.seen = true
	w.mu.Unlock()
	if stalled && w.conn.UnwrittenAnswers() == 0 {
		w.conn.Answer(outgoing{kind: wire.PINGRESP})
	}
}
