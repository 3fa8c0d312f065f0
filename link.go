package keelmq

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	// dialStagger is how long one broker has to answer before the next is dialled as well. A frozen
	// broker accepts the socket and says nothing, so waiting for it to fail would waste the whole
	// connection timeout.
	dialStagger = 250 * time.Millisecond
	// urgentPause caps the pause between rounds while a call is waiting, so that a short timeout does
	// not run out beside a broker that is back.
	urgentPause = 100 * time.Millisecond
	// A connection that lasts for steadyAfter resets the backoff.
	steadyAfter = time.Second
)

// A link keeps one logged-in connection, replacing it whenever it fails. Every connection has the
// link's id, so a broker that still holds the old socket drops it, and recognises resent messages.
type link struct {
	client   *Client
	id       string
	clientID string
	status   *status
	ctx      context.Context
	cancel   context.CancelFunc
	demand   chan struct{} // a call has begun to wait
	once     sync.Once
	running  sync.WaitGroup

	mu       sync.Mutex
	conn     *conn
	lastErr  error
	failures int  // failed rounds and refused logins, ever
	used     bool // there has been a connection
	waiting  int  // calls in await
	changed  event
}

func (c *Client) newLink() *link {
	l := &link{client: c, id: c.id + ":" + strconv.FormatInt(c.counter.Add(1), 10), demand: make(chan struct{}, 1)}
	l.clientID = c.clientIDPrefix + l.id
	l.ctx, l.cancel = context.WithCancel(c.alive)
	return l
}

func (l *link) start() { l.once.Do(func() { l.running.Go(l.run) }) }

// close says goodbye to the broker, until ctx ends, and returns when the link's goroutines have gone.
func (l *link) close(ctx context.Context) {
	l.once.Do(func() {})
	l.cancel()
	l.running.Wait()
	l.mu.Lock()
	conn := l.conn
	l.mu.Unlock()
	if conn != nil {
		conn.close(ctx)
	}
}

// await returns a working connection. It gives up when ctx ends, when the URL's timeout or attempt
// limit is reached, or when the broker refuses the credentials.
func (l *link) await(ctx context.Context) (*conn, error) { return l.wait(ctx, true) }

func (l *link) wait(ctx context.Context, bounded bool) (*conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil && l.conn.working() && ctx.Err() == nil && l.ctx.Err() == nil {
		return l.conn, nil
	}
	l.start()
	signal(l.demand)
	var timeout <-chan time.Time
	maxAttempts, before := -1, l.failures
	if bounded {
		timeout, maxAttempts = time.After(l.client.timeout), l.client.startupMaxAttempts
		if l.used {
			maxAttempts = l.client.maxAttempts
		}
		l.waiting++
		defer func() { l.waiting-- }()
	}
	for timedOut := false; ; {
		working, attempts := l.conn != nil && l.conn.working(), l.failures-before
		switch {
		case l.ctx.Err() != nil:
			return nil, ErrClosed
		case working && ctx.Err() != nil:
			return nil, contextError(ctx)
		case working:
			return l.conn, nil
		case attempts > 0 && errors.Is(l.lastErr, ErrDenied):
			return nil, l.lastErr
		case ctx.Err() != nil:
			return nil, l.unreachable(contextError(ctx))
		case timedOut:
			return nil, l.unreachable(timeoutError{"timeout", l.client.timeout})
		case maxAttempts >= 0 && attempts >= max(maxAttempts, 1):
			return nil, l.unreachable(fmt.Errorf("the URL's limit of %d attempts was reached", maxAttempts))
		}
		changed := l.changed.wait()
		l.mu.Unlock()
		select {
		case <-changed:
		case <-timeout:
			timedOut = true
		case <-ctx.Done():
		case <-l.ctx.Done():
		}
		l.mu.Lock()
	}
}

// unreachable describes a wait that ended for reason. The last failure is given as text only: were it
// wrapped, an old timeout or refusal would answer errors.Is for this call.
func (l *link) unreachable(reason error) error {
	if l.lastErr == nil {
		return fmt.Errorf("%w: %w: %v has not answered the handshake", ErrUnreachable, reason, &l.client.endpoints[0])
	}
	return fmt.Errorf("%w: %w: last failure: %s", ErrUnreachable, reason, l.lastErr.Error())
}

// do runs an operation that is safe to repeat, and repeats it if the connection is lost under it.
func (l *link) do(ctx context.Context, operation func(*conn) error) error {
	var failingSince time.Time
	for {
		conn, err := l.await(ctx)
		if err != nil {
			return err
		}
		began := time.Now()
		if err = operation(conn); !isLost(err) {
			return err
		}
		// A broker that logs us in and then hangs up every time gives no working connection either.
		if failingSince.IsZero() || time.Since(began) > steadyAfter {
			failingSince = time.Now()
		} else if time.Since(failingSince) > l.client.timeout {
			return err
		}
	}
}

func (l *link) run() {
	d := dialer{link: l, results: make(chan dialResult), busy: make([]bool, len(l.client.endpoints))}
	var preferred *conn
	for {
		conn := preferred
		if conn == nil {
			if conn = d.dial(l.client.endpoints); conn == nil {
				return
			}
		}
		preferred = nil
		d.lastUsed = conn.endpoint.address
		if err := conn.login(l.ctx, l.used); err != nil {
			conn.discard(err)
			l.report(fmt.Errorf("log in to %v: %w", conn.endpoint, err), true)
			if !l.pause(&d, errors.Is(err, ErrDenied)) {
				return
			}
			continue
		}
		l.publish(conn, d.streak)
		began := time.Now()
		if preferred = l.watch(conn); preferred == nil && l.ctx.Err() != nil {
			return
		}
		conn.discard(errors.New("a preferred broker is back"))
		l.report(conn.err, false)
		if l.status != nil {
			l.client.log.Warn("keelmq: connection lost", "error", conn.err)
		}
		if time.Since(began) >= steadyAfter {
			d.streak = 0
		} else if preferred == nil && !l.pause(&d, false) {
			return
		}
	}
}

// watch waits until conn fails or the link closes. With priorityBackup it also ends when a preferred
// broker answers, and returns the connection to it.
func (l *link) watch(current *conn) *conn {
	var preferred []endpoint
	for _, e := range l.client.endpoints {
		if slices.Contains(l.client.priorityAddresses, e.address) {
			preferred = append(preferred, e)
		}
	}
	if len(preferred) == 0 || slices.Contains(l.client.priorityAddresses, current.endpoint.address) {
		select {
		case <-current.ctx.Done():
		case <-l.ctx.Done():
		}
		return nil
	}
	ctx, cancel := context.WithCancel(l.ctx)
	defer cancel()
	defer context.AfterFunc(current.ctx, cancel)()
	for sleep(ctx, steadyAfter) {
		for i := range preferred {
			if conn, err := l.connect(ctx, &preferred[i]); err == nil {
				return conn
			}
		}
	}
	return nil
}

func (l *link) publish(conn *conn, failures int) {
	l.status.up(conn)
	if l.status != nil && (l.used || failures > 0) {
		l.client.log.Info("keelmq: connected", "broker", conn.endpoint.String())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conn, l.used = conn, true
	l.changed.fire()
}

// report records a failure. It counts as an attempt if it ends a round or a login.
func (l *link) report(err error, attempt bool) {
	if l.ctx.Err() != nil {
		return
	}
	if errors.Is(err, ErrDenied) || errors.Is(err, ErrUnreachable) {
		l.status.down(err)
	} else {
		l.status.down(fmt.Errorf("%w: %w", ErrUnreachable, err))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastErr = err
	if attempt {
		// Every call that is waiting hears of this attempt, so its demand is met.
		select {
		case <-l.demand:
		default:
		}
		l.failures++
		l.changed.fire()
	}
}

// pause waits before the next attempt, and reports false if the link has closed. Credentials that were
// refused are offered again only for a new call, since repeated failures can lock an account.
func (l *link) pause(d *dialer, denied bool) bool {
	next := d.nextRound()
	if denied {
		select {
		case <-l.demand:
		case <-l.ctx.Done():
			return false
		}
	}
	for began := time.Now(); ; {
		select {
		case <-time.After(time.Until(began.Add(l.hurry(next)))):
			return true
		case <-l.demand:
		case <-l.ctx.Done():
			return false
		}
	}
}

func (l *link) hurry(pause time.Duration) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting > 0 && !l.client.reconnectTuned {
		return min(pause, urgentPause)
	}
	return pause
}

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
