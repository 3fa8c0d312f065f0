package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/protocol/openwire"
	"github.com/keelmq/keelmq/internal/transport"
)

// protocol is a kind of listener for clients.
type protocol struct {
	// key is the setting that holds address.
	key     string
	address config.Address
	// serve is called once the node is open. It must not block, and closing its result closes the socket.
	serve func(net.Listener) io.Closer
}

// protocols lists the listeners for clients. Add a new protocol here. Like the others, it then gets TLS, and may
// listen beyond loopback only if there are users.
func (s *Server) protocols() []protocol {
	return []protocol{
		{"openwire", s.settings.OpenWire, s.serveOpenWire},
		{"stomp", s.settings.STOMP, s.serveSTOMP},
		{"websocket", s.settings.WebSocket, s.serveWebSocket},
		{"http", s.settings.HTTP, s.serveHTTP},
	}
}

func (s *Server) serveOpenWire(socket net.Listener) io.Closer {
	return transport.Serve(socket, s.shared, openwire.Handle)
}

// listener is a protocol with its port.
type listener struct {
	protocol
	bound *net.TCPAddr
	// leaderOnly is set if the port is open only while this node leads. socket is then nil until the node is open.
	leaderOnly bool
	socket     net.Listener
	close      func() error
}

func (s *Server) bindListeners() error {
	for _, p := range s.protocols() {
		if p.address == config.Off {
			continue
		}
		// Resolve the host name first, so that the checks see the same address that is then bound.
		address, err := net.ResolveTCPAddr("tcp", string(p.address))
		if err != nil {
			return listenError(p.key, string(p.address), err)
		}
		if err := cmp.Or(s.checkExposure(p.key, address), s.checkClash(p.key, address)); err != nil {
			return err
		}
		l := &listener{protocol: p, leaderOnly: s.settings.Node != "" && p.key != "http"}
		if l.leaderOnly {
			if l.bound, l.close, err = reserve(address); err != nil {
				return listenError(p.key, address.String(), err)
			}
		} else {
			if l.socket, err = s.listenForClients(p.key, address); err != nil {
				return err
			}
			l.bound, l.close = l.socket.Addr().(*net.TCPAddr), l.socket.Close
		}
		s.listeners = append(s.listeners, l)
	}
	return nil
}

// checkClash refuses two settings with the same port. The operating system would notice only once both were
// listening.
func (s *Server) checkClash(key string, address *net.TCPAddr) error {
	everywhere := func(ip net.IP) bool { return ip == nil || ip.IsUnspecified() }
	for _, l := range s.listeners {
		if l.bound.Port == address.Port && (l.bound.IP.Equal(address.IP) || everywhere(l.bound.IP) || everywhere(address.IP)) {
			return fmt.Errorf("%s is already in use: --%s and --%s need a port each", address, l.key, key)
		}
	}
	return nil
}

func (s *Server) listenForClients(key string, address *net.TCPAddr) (net.Listener, error) {
	socket, err := net.Listen("tcp", address.String())
	switch {
	case err != nil:
		return nil, listenError(key, address.String(), err)
	case s.settings.TLS.Covers(key):
		// The node is open by the time that a socket is accepted.
		return s.tls.Listen(socket, func(f func()) { s.node.Guard(f) }), nil
	}
	return socket, nil
}

// listenError explains a failure to bind the address that the setting key holds.
func listenError(key, address string, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return explained{err, fmt.Sprintf("%s is already in use: stop the program that listens there, or choose another address with --%s", address, key)}
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return explained{err, fmt.Sprintf("%s is not an address of this machine: choose another with --%s", address, key)}
	case errors.Is(err, os.ErrPermission):
		return explained{err, fmt.Sprintf("this user may not listen on %s: choose a port above 1023 with --%s", address, key)}
	}
	return fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, err, key)
}

// explained is an error with a clearer text than its cause. errors.Is still finds the cause.
type explained struct {
	cause error
	text  string
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

func (s *Server) addr(key string) string {
	for _, l := range s.listeners {
		if l.key == key {
			return l.bound.String()
		}
	}
	return ""
}
