package keelmq

import (
	"context"
	"crypto/tls"
	"log/slog"
	"sync/atomic"

	"github.com/keelmq/keelmq/internal/client/brokerurl"
)

// An Option configures a client in [New]. If an option is given twice, the later one counts, except
// for [WithHooks].
type Option func(*settings)

type settings struct {
	config *brokerurl.Config
	hooks  hookList
}

// WithCredentials sets the user and password, in place of any in the URL.
func WithCredentials(user, password string) Option {
	return func(s *settings) { s.config.User, s.config.Password = user, password }
}

// WithToken logs in with an OpenID Connect access token in place of a password. The client calls token before each
// login, perhaps from several goroutines at once, and token must return when its context ends.
//
// The broker closes a connection when its token expires. The client then connects again with the next token, as it
// does after any lost connection. If token fails, the client tries again as if the broker were unreachable.
func WithToken(token func(context.Context) (string, error)) Option {
	return func(s *settings) { s.config.Token, s.config.LoggedIn = token, new(atomic.Bool) }
}

// WithTLS sets the configuration of ssl:// connections. The default trusts the system's roots. With
// this option, New refuses a URL that has an address without TLS.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) { s.config.TLS = config.Clone() }
}

// WithLogger sets the logger. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option {
	return func(s *settings) {
		if logger != nil {
			s.config.Log = logger
		}
	}
}

// WithHooks adds functions that observe the client. If it is given several times, the hooks run in the order
// given, and the done functions that they return run in the reverse order.
func WithHooks(hooks Hooks) Option {
	return func(s *settings) { s.hooks = append(s.hooks, hooks) }
}
