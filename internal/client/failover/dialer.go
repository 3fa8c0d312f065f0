package failover

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
)

// dialStagger is how long one broker has to answer before the next is dialled as well. A frozen
// broker accepts the socket and says nothing, so waiting for it to fail would waste the whole
// connection timeout.
const dialStagger = 250 * time.Millisecond

var errNoAnswer = errors.New("no broker has answered the handshake yet")

// A dialer finds a broker that answers the handshake. It belongs to the connector's goroutine.
type dialer struct {
	connector *Connector
	failures  int    // rounds that have failed in a row
	lastUsed  string // the address to try last
	results   chan dialResult
	busy      []bool // by endpoint: an attempt is under way
}

type dialResult struct {
	index int
	conn  *conn.Conn
	err   error
}

// dial tries the brokers in rounds until one answers, and returns nil if the connector closes first.
// If an attempt hangs, later rounds start without waiting for it, and leave its broker out.
func (d *dialer) dial(endpoints []brokerurl.Endpoint) *conn.Conn {
	k := d.connector
	ctx, cancel := context.WithCancel(k.ctx)
	defer func() {
		cancel()
		for slices.Contains(d.busy, true) {
			r := <-d.results
			if d.busy[r.index] = false; r.conn != nil {
				r.conn.Abort(conn.ErrClosed)
			}
		}
	}()

	failed := make([]bool, len(endpoints))  // by endpoint: it has failed since the last round was counted
	foreign := make([]bool, len(endpoints)) // by endpoint: its latest answer was in another protocol
	queue := d.order(endpoints)
	var since time.Time     // when the current wait began
	var pause time.Duration // between rounds; 0 within one
	for {
		delay := dialStagger
		if pause > 0 {
			delay = k.shorten(pause)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-k.callWaiting:
			continue
		case r := <-d.results:
			foreign[r.index] = errors.Is(r.err, conn.ErrWrongPort)
			k.setMisdirected(!slices.Contains(foreign, false))
			if d.busy[r.index] = false; r.err == nil {
				return r.conn
			}
			failed[r.index] = true
			everyone := !slices.Contains(failed, false)
			if k.report(r.err, everyone); everyone {
				clear(failed)
			}
			if pause > 0 {
				continue
			}
		case <-time.After(time.Until(since.Add(delay))):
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
			c, err := k.connect(ctx, &endpoints[i])
			d.results <- dialResult{i, c, err}
		}()
	}
}

// nextRound counts a failed round and returns the pause that follows it.
func (d *dialer) nextRound() time.Duration {
	k := d.connector
	d.failures++
	if every := k.config.WarnAfterAttempts; k.status != nil && every > 0 && d.failures%every == 0 {
		k.config.Log.Warn("keelmq: cannot connect", "attempts", d.failures, "error", cmp.Or(k.lastErr, errNoAnswer))
	}
	return k.config.Reconnect.Jittered(d.failures)
}

// order lists the idle endpoints in the order to try them.
func (d *dialer) order(endpoints []brokerurl.Endpoint) []int {
	s := d.connector.config
	var order []int
	for i := range endpoints {
		if !d.busy[i] {
			order = append(order, i)
		}
	}
	if s.Randomize {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	rank := func(i int) int {
		switch address := endpoints[i].Address; {
		case address == d.lastUsed:
			return 2
		case slices.Contains(s.PriorityAddresses, address):
			return 0
		}
		return 1
	}
	slices.SortStableFunc(order, func(a, b int) int { return rank(a) - rank(b) })
	return order
}
