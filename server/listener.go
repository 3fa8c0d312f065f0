package server

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/frontend"
	"github.com/keelmq/keelmq/internal/frontend/openwire"
)

// protocol is a kind of listener for clients.
type protocol struct {
	// key is the setting that holds address.
	key     string
	address config.Address
	// serve is called once the engine is open. It must not block, and its result closes the socket.
	serve func(net.Listener) io.Closer
}

// protocols is where a new protocol gets its line. Its socket then has TLS, and is refused
// beyond loopback without users, like the others.
func (s *Server) protocols() []protocol {
	return []protocol{
		{"openwire", s.settings.OpenWire, s.serveOpenWire},
		{"stomp", s.settings.STOMP, s.serveSTOMP},
		{"websocket", s.settings.WebSocket, s.serveWebSocket},
		{"http", s.settings.HTTP, s.serveHTTP},
	}
}

func (s *Server) serveOpenWire(socket net.Listener) io.Closer {
	return frontend.Serve(socket, s.shared, openwire.Handle)
}

// listener is a protocol with its bound socket.
type listener struct {
	protocol
	socket net.Listener
	close  func() error
}

func (s *Server) bindListeners() error {
	for _, p := range s.protocols() {
		if p.address == config.Off {
			continue
		}
		// What is judged is the very address that is bound, whatever a host name stands for.
		address, err := resolve(p.key, p.address)
		if err != nil {
			return err
		}
		if err := s.checkExposure(p.key, address); err != nil {
			return err
		}
		socket, err := listen(p.key, config.Address(address.String()))
		if err != nil {
			return err
		}
		if s.settings.TLS.Covers(p.key) {
			socket = s.tls.Listen(socket)
		}
		s.listeners = append(s.listeners, &listener{protocol: p, socket: socket, close: socket.Close})
	}
	return nil
}

func resolve(key string, address config.Address) (*net.TCPAddr, error) {
	resolved, err := net.ResolveTCPAddr("tcp", string(address))
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, err, key)
	}
	return resolved, nil
}

// listen binds the address that the setting key holds.
func listen(key string, address config.Address) (net.Listener, error) {
	socket, err := net.Listen("tcp", string(address))
	switch {
	case err == nil:
		return socket, nil
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("%s is already in use: stop the program that listens there, or choose another address with --%s", address, key)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine: choose another with --%s", address, key)
	case errors.Is(err, os.ErrPermission):
		return nil, fmt.Errorf("this user may not listen on %s: choose a port above 1023 with --%s", address, key)
	}
	return nil, fmt.Errorf("cannot listen on %s (%w): choose another address with --%s", address, err, key)
}

func (s *Server) addr(key string) string {
	for _, l := range s.listeners {
		if l.key == key {
			return l.socket.Addr().String()
		}
	}
	return ""
}
