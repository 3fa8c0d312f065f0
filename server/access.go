package server

import (
	"context"
	"fmt"
	"net"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/transport"
)

func (s *Server) loadAccess() (err error) {
	s.accounts = s.settings.Accounts()
	if s.settings.TLS.On() {
		s.tls, err = auth.LoadTLS(s.settings.TLS.Files(), s.logger)
	}
	return err
}

// loadTLS returns nil for a plain listener.
func (s *Server) loadTLS(l *listener) (*auth.TLS, error) {
	switch l.TLS {
	case nil:
		return nil, nil
	case &s.settings.TLS:
		return s.tls, nil
	}
	return auth.LoadListenerTLS(string(l.Name), l.TLS.Files(), s.logger)
}

// checkExposure refuses to open a broker without users to other machines, unless that was asked for.
func (s *Server) checkExposure(setting string, address *net.TCPAddr) error {
	if address.IP.IsLoopback() || len(s.settings.Users) > 0 || bool(s.settings.Anonymous) {
		return nil
	}
	return fmt.Errorf("%s %s can be reached from other machines, and there are no users: "+
		"add users to the configuration, or let everyone in with --anonymous", setting, address)
}

// warnOfExposure names the listeners that other machines can use without a password, or send one to in the clear.
func (s *Server) warnOfExposure() {
	for _, l := range s.listeners {
		switch {
		case l.bound.IP.IsLoopback():
		case s.accounts == nil:
			s.logger.Warn("there are no users, so whoever can connect may do everything", "listener", l.Name)
		case len(s.settings.Users) > 0 && l.tls == nil:
			s.logger.Warn("TLS is off, so passwords cross the network in the clear", "listener", l.Name)
		}
	}
}

// rights returns nil if everyone may do everything.
func (s *Server) rights() model.Access {
	if s.accounts == nil {
		return nil
	}
	return s.accounts
}

// authenticator returns nil if everyone is let in.
func (s *Server) authenticator() func(context.Context, transport.Login) (model.Principal, error) {
	if s.accounts == nil {
		return nil
	}
	return func(ctx context.Context, login transport.Login) (model.Principal, error) {
		return s.accounts.Authenticate(ctx, auth.Login(login))
	}
}
