package keelmq

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// dialStagger is how long one broker has to answer before the next is dialled as well. A frozen
// broker accepts the socket and says nothing, so waiting for it to fail would waste the whole
// connection timeout.
const dialStagger = 250 * time.Millisecond

// A dialer finds a broker that answers the handshake. It belongs to the link's goroutine.
type dialer struct {
	link     *link
	streak   int    // failures in a row
	lastUsed string // the address to try last
	results  chan dialResult
	busy     []bool // by endpoint: an attempt is under way
}

type dialResult struct {
	index int
	conn  *conn
	err   error
}

// dial tries the brokers in rounds until one answers, and returns nil if the link closes first. An
// attempt that hangs carries on through later rounds without delaying them.
func (d *dialer) dial(endpoints []endpoint) *conn {
	l := d.link
	ctx, cancel := context.WithCancel(l.ctx)
	defer func() {
		cancel()
		for slices.Contains(d.busy, true) {
			r := <-d.results
			if d.busy[r.index] = false; r.conn != nil {
				r.conn.discard(ErrClosed)
			}
		}
	}()

	failed := make([]bool, len(endpoints)) // since the last attempt was counted
	queue := d.order(endpoints)
	var since time.Time     // when the current wait began
	var pause time.Duration // between rounds; 0 within one
	for {
		wait := dialStagger
		if pause > 0 {
			wait = l.hurry(pause)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-l.demand:
			continue
		case r := <-d.results:
			if d.busy[r.index] = false; r.err == nil {
				return r.conn
			}
			failed[r.index] = true
			everyone := !slices.Contains(failed, false)
			if l.report(r.err, everyone); everyone {
				clear(failed)
			}
			if pause > 0 {
				continue
			}
		case <-time.After(time.Until(since.Add(wait))):
		}
		if pause > 0 {
			queue, pause = d.order(endpoints), 0
		}
		since = time.Now()
		if len(queue) == 0 {
			pause = d.nextRound()
			continue
		}
		i := queue[0]
		queue, d.busy[i] = queue[1:], true
		go func() {
			conn, err := l.connect(ctx, &endpoints[i])
			d.results <- dialResult{i, conn, err}
		}()
	}
}

// nextRound counts a failed round and returns the pause that follows it.
func (d *dialer) nextRound() time.Duration {
	l := d.link
	d.streak++
	if every := l.client.warnAfterAttempts; l.status != nil && every > 0 && d.streak%every == 0 {
		l.client.log.Warn("keelmq: cannot connect", "attempts", d.streak, "error", l.lastErr)
	}
	return l.client.reconnect.jittered(d.streak)
}

// order lists the idle endpoints in the order to try them.
func (d *dialer) order(endpoints []endpoint) []int {
	s := d.link.client.settings
	var order []int
	for i := range endpoints {
		if !d.busy[i] {
			order = append(order, i)
		}
	}
	if s.randomize {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	rank := func(i int) int {
		switch address := endpoints[i].address; {
		case address == d.lastUsed:
			return 2
		case slices.Contains(s.priorityAddresses, address):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(order, func(a, b int) int { return rank(a) - rank(b) })
	return order
}
