package transport

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
)

// What a peer may cost before it has logged in.
const (
	LoginTimeout    = 10 * time.Second
	LoginFrameBytes = 8 << 10
	// LoginBytes bounds all of its frames together, since OpenWire's cache keeps parts of each.
	LoginBytes = 2 * LoginFrameBytes
)

// TokenBytes is what a login may take beyond LoginFrameBytes and LoginBytes, for an access token.
func (s *Shared) TokenBytes() int {
	if s.TakesTokens != nil && s.TakesTokens() {
		return model.MaxTokenBytes
	}
	return 0
}

// LoginTime is how long a login may take.
func (s *Shared) LoginTime() time.Duration { return cmp.Or(s.LoginTimeout, LoginTimeout) }

// Login is a client's credentials.
type Login struct {
	User, Password string
	// LiteralUser and LiteralPassword, if set, are the same before STOMP's escapes were decoded. Either pair may be the right one.
	LiteralUser, LiteralPassword string
	Address                      net.Addr
	// TLS is nil on a plain socket.
	TLS *tls.ConnectionState
}

// AwaitLeader waits until this node serves clients, at most until the login's deadline. The connection then ends with the node's term.
func (c *Conn[O]) AwaitLeader() (err error) {
	ctx, cancel := context.WithDeadline(c.ctx, c.Reader.Deadline)
	defer cancel()
	if c.term, err = c.Shared.Node.Lead(ctx); err == nil {
		c.Shared.rosters.add(c.term.Context(), c)
	}
	return err
}

// OpenSession checks a login and opens the session. It fills in the user and the address of info. If it
// succeeds, it calls opened in the same locked call and returns its error. A protocol may call it again once the session has finished closing.
func (c *Conn[O]) OpenSession(login Login, info model.ConnInfo, opened func() error) error {
	return c.logInAndOpen(session.Open, login, info, opened)
}

// opener is session.Open, or a variant of it.
type opener func(*broker.Broker, model.ConnInfo, session.Output) (*session.Session, error)

// OpenDeviceSession is OpenSession for an MQTT client.
func (c *Conn[O]) OpenDeviceSession(login Login, info model.ConnInfo, spec model.DeviceSpec, opened func() error) error {
	return c.logInAndOpen(func(b *broker.Broker, info model.ConnInfo, out session.Output) (*session.Session, error) {
		return session.OpenForDevice(b, info, out, spec)
	}, login, info, opened)
}

func (c *Conn[O]) logInAndOpen(open opener, login Login, info model.ConnInfo, opened func() error) error {
	who, err := c.LogIn(login)
	if err != nil {
		return err
	}
	info.User, info.Login, info.ClaimedUser = who.User, who.Login, who.ClaimedUser
	return c.openSession(open, info, opened)
}

// LogIn is the first half of OpenSession, for a protocol that must answer a login before it knows the client's id. It fills in only the users.
func (c *Conn[O]) LogIn(login Login) (who model.ConnInfo, err error) {
	if err := c.memory.admit(); err != nil {
		return who, err
	}
	who.ClaimedUser = strings.Clone(model.HideToken(login.User))
	principal, err := c.Shared.logIn(c.ctx, c.Socket, login)
	if who.SetPrincipal(principal); err != nil {
		actor := model.Actor{Address: c.Socket.RemoteAddr().String(), Via: strings.ToLower(c.name)}
		c.Shared.Audit.Report(actor.RefusedLogin(who.ClaimedUser, err))
	}
	return who, err
}

// CertificateUser tries a login with the client's certificate alone. The client has not asked for that, so a refusal is not audited.
func (c *Conn[O]) CertificateUser() (string, error) {
	who, err := c.Shared.logIn(c.ctx, c.Socket, Login{})
	return who.Name, err
}

// OpenSessionAs is the second half of OpenSession. info has the users that LogIn has returned.
func (c *Conn[O]) OpenSessionAs(info model.ConnInfo, opened func() error) error {
	return c.openSession(session.Open, info, opened)
}

func (c *Conn[O]) openSession(open opener, info model.ConnInfo, opened func() error) (err error) {
	scheme := "tcp://"
	if c.IsWebSocket() {
		scheme = "ws://"
	}
	info.Address = scheme + c.Socket.RemoteAddr().String()
	pass := c.Shared.pacing().sessions.Enter(nil)
	defer pass.Leave()
	if !c.term.Call(func(b *broker.Broker) {
		previous := c.Session
		if previous != nil && previous.Info().ID == info.ID {
			info.FormerUser = previous.Info().User
		}
		if c.Session, err = open(b, info, c); err == nil {
			if err = opened(); err != nil {
				c.Session.Drop()
			}
		}
		if err != nil {
			c.Session = previous
		}
	}) {
		return ErrStopped
	}
	return err
}

// logIn returns the user that the credentials stand for, or a refusal.
func (s *Shared) logIn(ctx context.Context, socket net.Conn, login Login) (model.Principal, error) {
	if s.Connections() > s.MaxConnections {
		return model.Principal{}, model.Refuse(model.LimitReached,
			"the broker is at its limit of %d connections: close some or raise %s", s.MaxConnections, cmp.Or(s.ConnectionsLimitedBy, "limits.connections"))
	}
	if !s.HasUsers() {
		return model.Principal{}, nil
	}
	login.Address, login.TLS = socket.RemoteAddr(), tlsState(socket)
	ctx, cancel := context.WithTimeout(ctx, s.LoginTime())
	defer cancel()
	user, err := s.Authenticate(ctx, login)
	if _, unchecked := errors.AsType[model.UncheckedLoginError](err); unchecked || err != nil && ctx.Err() != nil {
		// The login was not checked. Do not call that a denial, since a denied client does not try again.
		return model.Principal{}, model.Refuse(model.LimitReached, "%v", err)
	} else if err != nil {
		return model.Principal{}, LoginError{err}
	}
	return user, nil
}

// auditCertificate records a TLS handshake that has failed because the client's certificate is expired or untrusted.
func (s *Shared) auditCertificate(socket net.Conn, protocol string, handshakeErr error) {
	if refused, ok := errors.AsType[*tls.CertificateVerificationError](handshakeErr); ok && len(refused.UnverifiedCertificates) > 0 {
		who := model.Actor{User: refused.UnverifiedCertificates[0].Subject.CommonName, Address: socket.RemoteAddr().String(), Via: strings.ToLower(protocol)}
		s.Audit.Report(who.Event(model.AuditLogin, "", "").Ended(refused))
	}
}

// LoginError refuses credentials. Any other denial is for a known user who lacks a right.
type LoginError struct{ cause error }

func (e LoginError) Error() string  { return e.cause.Error() }
func (e LoginError) Unwrap() error  { return e.cause }
func (LoginError) Code() model.Code { return model.Denied }
