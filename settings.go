package keelmq

import (
	"crypto/tls"
	"log/slog"
	"time"
)

// settings is what a URL and the options of New say. It does not change once New has returned.
type settings struct {
	endpoints []endpoint
	tls       *tls.Config
	log       *slog.Logger
	hooks     []Hooks

	user, password string
	clientID       string
	clientIDPrefix string
	idPrefix       string

	timeout, sendTimeout, closeTimeout, requestTimeout time.Duration

	reconnect            backoff
	reconnectTuned       bool // the URL sets the pauses, so a waiting call does not shorten them
	maxAttempts          int  // rounds for which a call waits; negative for no limit
	startupMaxAttempts   int
	warnAfterAttempts    int
	randomize            bool
	priorityBackup       bool
	priorityAddresses    []string
	compress             bool
	noTimestamps         bool
	sendWindowBytes      int
	queuePrefetch        int
	topicPrefetch        int
	durablePrefetch      int
	browserPrefetch      int
	pendingLimit         int
	exclusive            bool
	retroactive          bool
	ordered              bool
	byPriority           bool
	checkExpiry          bool
	retry                retryPolicy
	javaRedeliveryPolicy *javaRedelivery // nil unless the URL has a redeliveryPolicy option
}

func defaultSettings() *settings {
	return &settings{
		log:                slog.Default(),
		timeout:            30 * time.Second,
		sendTimeout:        30 * time.Second,
		requestTimeout:     30 * time.Second,
		closeTimeout:       5 * time.Second,
		reconnect:          backoff{first: 10 * time.Millisecond, base: 10 * time.Millisecond, factor: 2, limit: time.Second},
		maxAttempts:        -1,
		startupMaxAttempts: -1,
		warnAfterAttempts:  10,
		randomize:          true,
		sendWindowBytes:    8 << 20,
		queuePrefetch:      1000,
		topicPrefetch:      32766,
		durablePrefetch:    100,
		browserPrefetch:    8,
		checkExpiry:        true,
		retry:              defaultRetry,
	}
}

// An Option configures a client, when given to [New]. Apart from [WithHooks], an option replaces an
// earlier one of its kind.
type Option func(*settings)

// WithCredentials sets the user and password, in place of any in the URL.
func WithCredentials(user, password string) Option {
	return func(s *settings) { s.user, s.password = user, password }
}

// WithTLS sets the configuration of ssl:// connections. The default trusts the system's roots. With
// this option, New refuses a URL that has an address without TLS.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) { s.tls = config.Clone() }
}

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		if logger != nil {
			s.log = logger
		}
	}
}

// WithHooks adds functions that observe the client. If it is given several times, the hooks run in that
// order, and the done functions that they return run in the reverse order.
func WithHooks(hooks Hooks) Option {
	return func(s *settings) { s.hooks = append(s.hooks, hooks) }
}

// answerLimit bounds the wait for any answer from a broker that is logged in to.
func (s *settings) answerLimit() timeoutError { return timeoutError{"jms.sendTimeout", s.sendTimeout} }
