package transport

import (
	"context"
	"crypto/tls"
	"net"

	"github.com/keelmq/keelmq/internal/model"
)

// LogIn returns the user that a socket's credentials stand for, or a refusal. It fills in the address and TLS.
func (s *Shared) LogIn(ctx context.Context, socket net.Conn, login Login) (string, error) {
	if s.Connections() > s.MaxConnections {
		return "", model.Refuse(model.LimitReached,
			"the broker is at its limit of %d connections: close some or raise limits.connections", s.MaxConnections)
	}
	if s.Authenticate == nil {
		return "", nil
	}
	login.Address = socket.RemoteAddr()
	if secure, ok := socket.(interface{ ConnectionState() tls.ConnectionState }); ok {
		login.TLS = new(secure.ConnectionState())
	}
	ctx, cancel := context.WithTimeout(ctx, LoginTimeout)
	defer cancel()
	user, err := s.Authenticate(ctx, login)
	if err != nil && ctx.Err() != nil {
		// The login was never checked, and a client takes a denial as final.
		return "", model.Refuse(model.LimitReached, "%v", err)
	} else if err != nil {
		return "", model.Refuse(model.Denied, "%v", err)
	}
	return user, nil
}
