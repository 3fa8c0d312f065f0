package directory

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	"github.com/go-ldap/ldap/v3"
)

const (
	// maxAnswerBytes bounds all that a server sends for one login.
	maxAnswerBytes = 4 << 20
	// pageEntries is below the limits that OpenLDAP and Active Directory set by default.
	pageEntries = 500
)

// A connection is one socket to a server. One goroutine at a time uses it.
type connection struct {
	*ldap.Conn
	socket               *meteredSocket
	bindDN, bindPassword string
	// boundAsUser is set from a check of a user's password until the next search.
	boundAsUser bool
}

// meteredSocket fails once it has read its allowance.
type meteredSocket struct {
	net.Conn
	left atomic.Int64
}

func (s *meteredSocket) Read(p []byte) (int, error) {
	if s.left.Load() <= 0 {
		return 0, fmt.Errorf("the answer has over %d MiB", maxAnswerBytes>>20)
	}
	n, err := s.Conn.Read(p)
	s.left.Add(-int64(n))
	return n, err
}

// dial returns a connection that is encrypted and ready to search.
func dial(ctx context.Context, s *Settings, server Server, trust *tls.Config, bindPassword string) (*connection, error) {
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", server.address())
	if err != nil {
		return nil, err
	}
	c := &connection{socket: &meteredSocket{Conn: raw}, bindDN: s.BindDN, bindPassword: bindPassword}
	trust.ServerName, _, _ = net.SplitHostPort(server.address()) // ParseServer has joined it
	var stream net.Conn = c.socket
	if !server.Plain() {
		stream = tls.Client(c.socket, trust)
	}
	c.socket.left.Store(maxAnswerBytes)
	c.Conn = ldap.NewConn(stream, !server.Plain())
	c.Start()
	err = c.within(ctx, func(c *connection) error {
		if secure, ok := stream.(*tls.Conn); ok {
			if err := secure.HandshakeContext(ctx); err != nil {
				return fmt.Errorf("TLS failed: %w", err)
			}
		} else if !s.Cleartext {
			if err := c.StartTLS(trust); err != nil {
				return fmt.Errorf("StartTLS failed, so no password was sent: %w", err)
			}
		}
		if c.bindDN == "" {
			return nil
		}
		return c.bindToSearch()
	})
	if err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// within runs an exchange, and ends it with ctx. The library's calls take no context, but all fail once the socket is closed.
func (c *connection) within(ctx context.Context, exchange func(*connection) error) error {
	c.socket.left.Store(maxAnswerBytes)
	stop := context.AfterFunc(ctx, c.hangUp)
	if err := exchange(c); stop() {
		return err
	}
	return context.Cause(ctx)
}

func (c *connection) hangUp() { _ = c.socket.Close() } // it fails only if it is closed already

func (c *connection) close() {
	c.hangUp()
	_ = c.Close() // this ends the library's goroutines
}

var errBindRefused = errors.New("the server refused bind-dn with the password in bind-password-file")

func (c *connection) bindToSearch() error {
	_, err := c.SimpleBind(&ldap.SimpleBindRequest{Username: c.bindDN, Password: c.bindPassword, AllowEmptyPassword: c.bindDN == ""})
	if c.boundAsUser = err != nil; ldap.IsErrorWithCode(err, ldap.LDAPResultInvalidCredentials) {
		return fmt.Errorf("%w: %w", errBindRefused, err)
	}
	return err
}

// checkPassword returns errWrongPassword for a password that is wrong, or an account that is locked.
func (c *connection) checkPassword(dn, password string) error {
	c.boundAsUser = true
	err := c.Bind(dn, password)
	if ldap.IsErrorAnyOf(err, ldap.LDAPResultInvalidCredentials, ldap.LDAPResultInappropriateAuthentication, ldap.LDAPResultNoSuchObject,
		ldap.LDAPResultUnwillingToPerform, ldap.LDAPResultConstraintViolation, ldap.LDAPResultInsufficientAccessRights) {
		return fmt.Errorf("%w: %w", errWrongPassword, err)
	}
	return err
}

// search follows no referral, since that would send passwords to a server that the settings do not name.
func (c *connection) search(in Search, filter string, attributes ...string) ([]*ldap.Entry, error) {
	if c.boundAsUser {
		if err := c.bindToSearch(); err != nil {
			return nil, err
		}
	}
	request := &ldap.SearchRequest{BaseDN: in.Base, Scope: ldap.ScopeWholeSubtree, Filter: filter, Attributes: attributes}
	if in.OneLevel {
		request.Scope = ldap.ScopeSingleLevel
	}
	result, err := c.SearchWithPaging(request, pageEntries)
	if err != nil {
		return nil, fmt.Errorf("the search below %s failed: %w", in.Base, err)
	}
	return result.Entries, nil
}

// checkBase fails if the server has no entry with a DN.
func (c *connection) checkBase(key, dn string) error {
	if dn == "" {
		return nil
	}
	const noAttributes = "1.1"
	if _, err := c.Search(&ldap.SearchRequest{BaseDN: dn, Scope: ldap.ScopeBaseObject, Filter: "(objectClass=*)", Attributes: []string{noAttributes}}); err != nil {
		return fmt.Errorf("cannot read the %s %s: %w", key, dn, err)
	}
	return nil
}

// isAnswer reports whether an error is a server's result for one request. Such a server may well answer others.
func isAnswer(err error) bool {
	result, ok := errors.AsType[*ldap.Error](err)
	return ok && result.ResultCode < ldap.ErrorNetwork && !errors.Is(err, errBindRefused)
}
