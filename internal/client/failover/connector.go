// Package failover keeps a client connected. It dials the brokers of a URL until one accepts the login, replaces
// a connection that fails, and reports the client's health.
package failover

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
	"github.com/keelmq/keelmq/internal/client/conn"
	"github.com/keelmq/keelmq/internal/client/wait"
	"github.com/keelmq/keelmq/internal/codec/openwire"
)

const (
	// urgentPause caps the pause between rounds of dialling while a call is waiting. Otherwise a short
	// timeout could run out during a pause, although the broker is back.
	urgentPause = 100 * time.Millisecond
	// StableAfter is how long a connection must last for the backoff to start again from its first pause.
	StableAfter = time.Second
)

// A Pool makes the connectors of one client, and tracks their health.
type Pool struct {
	Health Monitor

	config    *brokerurl.Config
	addresses *addresses
	ctx       context.Context
	id        string // unique to the client; connection ids start with it
	count     atomic.Int64
}

// NewPool returns a pool whose connectors stop when ctx ends. onHealth may be nil.
func NewPool(ctx context.Context, config *brokerurl.Config, onHealth func(Health)) *Pool {
	p := &Pool{config: config, addresses: newAddresses(config), ctx: ctx, id: cmp.Or(config.IDPrefix, "ID:keelmq") + "-" + rand.Text()[:16]}
	p.Health.start(onHealth)
	return p
}

// NewConnector returns a connector that has not started. Without a clientID it makes one up. If status is not
// nil, the connector reports its health there and logs its outages.
func (p *Pool) NewConnector(clientID string, status *Status) *Connector {
	k := &Connector{config: p.config, addresses: p.addresses, status: status, callWaiting: make(chan struct{}, 1)}
	id := p.id + ":" + strconv.FormatInt(p.count.Add(1), 10)
	k.identity.ID, k.identity.ClientID = openwire.ConnectionID(id), clientID
	if clientID == "" {
		k.identity.ClientID = p.makeUpClientID(k.identity.ID)
	}
	k.ctx, k.cancel = context.WithCancel(p.ctx)
	return k
}

// maxClientIDBytes is the longest client id that KeelMQ takes.
const maxClientIDBytes = 1024

// makeUpClientID returns an id that no other connection has. It starts with jms.clientID if that is set, so that
// the rights of that id hold on all of the client's connections.
func (p *Pool) makeUpClientID(id openwire.ConnectionID) string {
	if sibling := openwire.SiblingClientID(p.config.ClientID, id); p.config.ClientID != "" && len(sibling) <= maxClientIDBytes {
		return sibling
	}
	return p.config.ClientIDPrefix + string(id)
}

// A Connector keeps one connection logged in, and replaces it whenever it fails.
type Connector struct {
	config      *brokerurl.Config
	addresses   *addresses
	identity    conn.Identity
	status      *Status
	ctx         context.Context
	cancel      context.CancelFunc
	callWaiting chan struct{} // a call has begun to wait for a connection
	once        sync.Once
	running     sync.WaitGroup

	mu       sync.Mutex
	conn     *conn.Conn
	lastErr  error
	failures int  // all failed rounds and refused logins so far
	used     bool // there has been a connection
	waiting  int  // calls in Await
	changed  wait.Event
	// misdirected is set while the latest answer from every address was in another protocol.
	misdirected bool
}

// Start begins to connect in the background. Without it, the first wait for a connection does.
func (k *Connector) Start() { k.once.Do(func() { k.running.Go(k.run) }) }

// Close logs out, waiting for the broker until ctx ends. It returns when the connector's goroutines have ended.
func (k *Connector) Close(ctx context.Context) {
	k.once.Do(func() {})
	k.cancel()
	k.running.Wait()
	k.mu.Lock()
	c := k.conn
	k.mu.Unlock()
	if c != nil {
		c.Close(ctx)
	}
}

// Await returns a working connection. It gives up when ctx ends, when the URL's timeout or attempt
// limit is reached, when the broker refuses the credentials, or when every address turns out to speak another protocol.
func (k *Connector) Await(ctx context.Context) (*conn.Conn, error) { return k.await(ctx, true) }

// AwaitForever is Await without the URL's timeout and attempt limit, for a consumer that outlasts any outage.
func (k *Connector) AwaitForever(ctx context.Context) (*conn.Conn, error) { return k.await(ctx, false) }

func (k *Connector) await(ctx context.Context, bounded bool) (*conn.Conn, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.conn != nil && k.conn.Working() && ctx.Err() == nil && k.ctx.Err() == nil {
		return k.conn, nil
	}
	k.Start()
	wait.Signal(k.callWaiting)
	var timeout <-chan time.Time
	maxAttempts, before := -1, k.failures
	if bounded {
		timeout, maxAttempts = time.After(k.config.Timeout), k.config.StartupMaxAttempts
		if k.used {
			maxAttempts = k.config.MaxAttempts
		}
		k.waiting++
		defer func() { k.waiting-- }()
	}
	for timedOut := false; ; {
		working, attempts := k.conn != nil && k.conn.Working(), k.failures-before
		switch {
		case k.ctx.Err() != nil:
			return nil, conn.ErrClosed
		case working && ctx.Err() != nil:
			return nil, wait.ContextError(ctx)
		case working:
			return k.conn, nil
		case attempts > 0 && errors.Is(k.lastErr, conn.ErrDenied):
			return nil, k.lastErr
		case attempts > 0 && bounded && k.misdirected && !k.used:
			// Once a broker has answered, another protocol at its address is more likely a proxy that stands in for it.
			return nil, fmt.Errorf("%w: %s", conn.ErrUnreachable, k.lastErr.Error())
		case ctx.Err() != nil:
			return nil, k.unreachable(wait.ContextError(ctx))
		case timedOut:
			return nil, k.unreachable(wait.Limit("timeout", k.config.Timeout))
		case maxAttempts >= 0 && attempts >= max(maxAttempts, 1):
			return nil, k.unreachable(fmt.Errorf("the URL's limit of %d attempts was reached", maxAttempts))
		}
		changed := k.changed.Wait()
		k.mu.Unlock()
		select {
		case <-changed:
		case <-timeout:
			timedOut = true
		case <-ctx.Done():
		case <-k.ctx.Done():
		}
		k.mu.Lock()
	}
}

// unreachable returns the error for a wait that ended for the given reason. It adds the last failure as text
// only, so that errors.Is does not report an old timeout or refusal as this call's outcome.
func (k *Connector) unreachable(reason error) error {
	if k.lastErr == nil {
		return fmt.Errorf("%w: %w: %v has not answered the handshake", conn.ErrUnreachable, reason, &k.config.Endpoints[0])
	}
	return fmt.Errorf("%w: %w: last failure: %s", conn.ErrUnreachable, reason, k.lastErr.Error())
}

// Do runs an operation that is safe to repeat. If the connection is lost meanwhile, Do runs it again on the next.
func (k *Connector) Do(ctx context.Context, operation func(*conn.Conn) error) error {
	var failingSince time.Time
	for {
		c, err := k.Await(ctx)
		if err != nil {
			return err
		}
		began := time.Now()
		if err = operation(c); !conn.IsLost(err) {
			return err
		}
		// The timeout also covers a broker that accepts each login and then hangs up.
		if failingSince.IsZero() || time.Since(began) > StableAfter {
			failingSince = time.Now()
		} else if time.Since(failingSince) > k.config.Timeout {
			return err
		}
	}
}

func (k *Connector) connect(ctx context.Context, e *brokerurl.Endpoint) (*conn.Conn, error) {
	var dialled atomic.Pointer[conn.Conn] // set before the login, which a list of brokers follows
	c, err := conn.Dial(ctx, k.config, e, &k.identity, func(command openwire.Command) {
		control, ok := command.(*openwire.ConnectionControl)
		if c := dialled.Load(); ok && c != nil && (k.config.UpdatesFromOthers || k.config.UpdatesFromKeelMQ && c.IsKeelMQ) {
			k.addresses.learn(control.ConnectedBrokers, e, c.RemoteAddress())
		}
	})
	dialled.Store(c)
	return c, err
}

func (k *Connector) run() {
	d := dialer{connector: k, results: make(chan dialResult), busy: map[*brokerurl.Endpoint]bool{}}
	for c := k.establish(&d); c != nil; {
		d.lastUsed = c.Endpoint.Address
		k.publish(c, d.failures)
		began := time.Now()
		preferred := k.watch(c)
		if preferred == nil && k.ctx.Err() != nil {
			return
		}
		c.Abort(errors.New("a preferred broker is back"))
		k.report(c.Err(), false)
		if k.status != nil {
			k.config.Log.Warn("keelmq: connection lost", "error", c.Err())
		}
		if time.Since(began) >= StableAfter {
			d.failures = 0
		} else if preferred == nil && !k.pause(&d, false) {
			return
		}
		if c = preferred; c == nil {
			c = k.establish(&d)
		}
	}
}

// establish returns a connection that is logged in, or nil if the connector closes first.
func (k *Connector) establish(d *dialer) *conn.Conn {
	for {
		c := d.dial()
		if c == nil {
			return nil
		}
		err := c.Login(k.ctx, k.used)
		if err == nil {
			return c
		}
		c.Abort(err)
		d.lastUsed = c.Endpoint.Address
		k.report(fmt.Errorf("log in to %v: %w", c.Endpoint, err), true)
		if !k.pause(d, errors.Is(err, conn.ErrDenied)) {
			return nil
		}
	}
}

// watch waits until the current connection fails or the connector closes, and returns nil. With priorityBackup
// it also tries the preferred brokers, and returns a connection to the first that accepts the login.
func (k *Connector) watch(current *conn.Conn) *conn.Conn {
	ctx, cancel := current.Bind(k.ctx)
	defer cancel()
	isPreferred := func(e *brokerurl.Endpoint) bool { return slices.Contains(k.config.PriorityAddresses, e.Address) }
	var preferred []*brokerurl.Endpoint
	for i := range k.config.Endpoints {
		if e := &k.config.Endpoints[i]; isPreferred(e) && !isPreferred(current.Endpoint) {
			preferred = append(preferred, e)
		}
	}
	for len(preferred) > 0 && wait.Sleep(ctx, StableAfter) {
		for _, e := range slices.Clone(preferred) {
			c, err := k.connect(ctx, e)
			if err != nil {
				continue
			}
			if err = c.Login(ctx, true); err == nil {
				return c
			}
			if c.Abort(err); errors.Is(err, conn.ErrDenied) { // more attempts could lock the account
				k.config.Log.Warn("keelmq: a preferred broker refuses the login, and is not tried again while this connection lasts",
					"broker", e.String(), "error", err)
				preferred = slices.DeleteFunc(preferred, func(other *brokerurl.Endpoint) bool { return other == e })
			}
		}
	}
	<-ctx.Done()
	return nil
}

func (k *Connector) publish(c *conn.Conn, failures int) {
	k.status.Up(c)
	if k.status != nil && (k.used || failures > 0) {
		k.config.Log.Info("keelmq: connected", "broker", c.Endpoint.String())
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.conn, k.used = c, true
	k.changed.Fire()
}

func (k *Connector) setMisdirected(misdirected bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.misdirected = misdirected
}

// report records a failure. attempt says that the failure ends a whole round of dialling or a login, and so
// counts towards the URL's attempt limit.
func (k *Connector) report(err error, attempt bool) {
	if k.ctx.Err() != nil {
		return
	}
	if errors.Is(err, conn.ErrDenied) || errors.Is(err, conn.ErrUnreachable) {
		k.status.Down(err)
	} else {
		k.status.Down(fmt.Errorf("%w: %w", conn.ErrUnreachable, err))
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.lastErr = err
	if attempt {
		// Every waiting call learns the result of this attempt, so none needs another one yet.
		select {
		case <-k.callWaiting:
		default:
		}
		k.failures++
		k.changed.Fire()
	}
}

// pause waits before the next attempt, and reports false if the connector has closed. If the broker has denied
// the credentials, pause first waits for a new call, because repeated failures can lock an account.
func (k *Connector) pause(d *dialer, denied bool) bool {
	next := d.nextRound()
	if denied {
		select {
		case <-k.callWaiting:
		case <-k.ctx.Done():
			return false
		}
	}
	for began := time.Now(); ; {
		select {
		case <-time.After(time.Until(began.Add(k.shorten(next)))):
			return true
		case <-k.callWaiting:
		case <-k.ctx.Done():
			return false
		}
	}
}

// shorten caps a pause while a call is waiting, unless the URL has set the pauses.
func (k *Connector) shorten(pause time.Duration) time.Duration {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.waiting > 0 && !k.config.ReconnectTuned {
		return min(pause, urgentPause)
	}
	return pause
}
