package keelmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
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
	for conn := l.establish(&d); conn != nil; {
		d.lastUsed = conn.endpoint.address
		l.publish(conn, d.streak)
		began := time.Now()
		preferred := l.watch(conn)
		if preferred == nil && l.ctx.Err() != nil {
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
		if conn = preferred; conn == nil {
			conn = l.establish(&d)
		}
	}
}

// establish returns a connection that is logged in, or nil if the link closes first.
func (l *link) establish(d *dialer) *conn {
	for {
		conn := d.dial(l.client.endpoints)
		if conn == nil {
			return nil
		}
		err := conn.login(l.ctx, l.used)
		if err == nil {
			return conn
		}
		conn.discard(err)
		d.lastUsed = conn.endpoint.address
		l.report(fmt.Errorf("log in to %v: %w", conn.endpoint, err), true)
		if !l.pause(d, errors.Is(err, ErrDenied)) {
			return nil
		}
	}
}

// watch waits until current fails or the link closes. With priorityBackup it also ends when a preferred
// broker has accepted the login, and returns the connection to it.
func (l *link) watch(current *conn) *conn {
	ctx, cancel := current.bind(l.ctx)
	defer cancel()
	isPreferred := func(e *endpoint) bool { return slices.Contains(l.client.priorityAddresses, e.address) }
	var preferred []*endpoint
	for i := range l.client.endpoints {
		if e := &l.client.endpoints[i]; isPreferred(e) && !isPreferred(current.endpoint) {
			preferred = append(preferred, e)
		}
	}
	for len(preferred) > 0 && sleep(ctx, steadyAfter) {
		for _, e := range slices.Clone(preferred) {
			conn, err := l.connect(ctx, e)
			if err != nil {
				continue
			}
			if err = conn.login(ctx, true); err == nil {
				return conn
			}
			if conn.discard(err); errors.Is(err, ErrDenied) { // more tries could lock the account
				l.client.log.Warn("keelmq: a preferred broker refuses the login, and is not tried again while this connection lasts",
					"broker", e.String(), "error", err)
				preferred = slices.DeleteFunc(preferred, func(other *endpoint) bool { return other == e })
			}
		}
	}
	<-ctx.Done()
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
