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
	busy      map[*brokerurl.Endpoint]bool // has those with an attempt under way
}

type dialResult struct {
	endpoint *brokerurl.Endpoint
	conn     *conn.Conn
	err      error
}

// dial tries the brokers in rounds until one answers, and returns nil if the connector closes first.
// If an attempt hangs, later rounds start without waiting for it, and leave its broker out.
func (d *dialer) dial() *conn.Conn {
	k := d.connector
	ctx, cancel := context.WithCancel(k.ctx)
	defer func() {
		cancel()
		for len(d.busy) > 0 {
			r := <-d.results
			if delete(d.busy, r.endpoint); r.conn != nil {
				r.conn.Abort(conn.ErrClosed)
			}
		}
	}()

	failed := map[*brokerurl.Endpoint]bool{}  // since the last round was counted
	foreign := map[*brokerurl.Endpoint]bool{} // its latest answer was in another protocol
	queue := d.order()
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
			foreign[r.endpoint] = errors.Is(r.err, conn.ErrWrongPort)
			k.setMisdirected(k.addresses.allIn(foreign))
			if delete(d.busy, r.endpoint); r.err == nil {
				return r.conn
			}
			failed[r.endpoint] = true
			everyone := k.addresses.allIn(failed)
			if k.report(r.err, everyone); everyone {
				clear(failed)
			}
			if pause > 0 {
				continue
			}
		case <-time.After(time.Until(since.Add(delay))):
		}
		if pause > 0 {
			queue, pause = d.order(), 0
		}
		since = time.Now()
		if len(queue) == 0 {
			pause = d.nextRound()
			continue
		}
		e := queue[0]
		queue, d.busy[e] = queue[1:], true
		go func() {
			c, err := k.connect(ctx, e)
			d.results <- dialResult{e, c, err}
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

// order lists the idle endpoints in the order to try them. Those that a broker named come after the URL's own.
func (d *dialer) order() []*brokerurl.Endpoint {
	s, addresses := d.connector.config, d.connector.addresses
	order := slices.DeleteFunc(addresses.all(), func(e *brokerurl.Endpoint) bool { return d.busy[e] })
	if s.Randomize {
		rand.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
	}
	rank := func(e *brokerurl.Endpoint) int {
		switch {
		case e.Address == d.lastUsed:
			return 3
		case slices.Contains(s.PriorityAddresses, e.Address):
			return 0
		case slices.Contains(addresses.own, e):
			return 1
		}
		return 2
	}
	slices.SortStableFunc(order, func(a, b *brokerurl.Endpoint) int { return rank(a) - rank(b) })
	return order
}
