package server

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/keelmq/keelmq/internal/auth"
	"github.com/keelmq/keelmq/internal/config"
	"github.com/keelmq/keelmq/internal/protocol/amqp"
	"github.com/keelmq/keelmq/internal/protocol/mqtt"
	"github.com/keelmq/keelmq/internal/protocol/openwire"
	"github.com/keelmq/keelmq/internal/protocol/stomp"
	"github.com/keelmq/keelmq/internal/transport"
)

// listener is a port for clients.
type listener struct {
	config.Listener
	// tls is nil if the listener is plain.
	tls   *auth.TLS
	bound *net.TCPAddr
	// members is nil unless the listener tells OpenWire clients the members of a cluster.
	members *openwire.Members
	// serving is nil for HTTP, and until the node is open.
	serving *transport.Listener
	// leaderOnly is set if the port is open only while this node leads. socket is then nil until the node is open.
	leaderOnly bool
	socket     net.Listener
	close      func() error
}

// serve is called once the node is open. It does not block, and closing its result closes the socket.
func (s *Server) serve(l *listener) io.Closer {
	switch {
	case l.Protocol == config.HTTP:
		return s.serveHTTP(l)
	case l.Protocol == config.WebSocket:
		l.serving = transport.Serve(l.socket, s.shared, s.webSocketHandler())
	case l.members != nil:
		l.serving = transport.Serve(l.socket, s.shared, l.members.Handle)
	default:
		l.serving = transport.Serve(l.socket, s.shared, s.handler(l.Protocol))
	}
	return l.serving
}

// webSocketHandler serves the subprotocols that ActiveMQ's ws connector does.
func (s *Server) webSocketHandler() transport.Handler {
	return transport.WebSocketHandler(s.settings.WebSocketOrigins, stomp.OverWebSocket(),
		transport.WebSocketProtocol{Subprotocols: []string{"amqp"}, Handle: s.handler(config.AMQP)},
		transport.WebSocketProtocol{Subprotocols: []string{"mqtt", "mqttv3.1"}, Handle: s.handler(config.MQTT)})
}

// handler returns what serves one client of a messaging protocol.
//
// Add a new protocol here. Like the others, it then gets TLS, and may listen beyond loopback only if there are users.
func (s *Server) handler(p config.Protocol) transport.Handler {
	switch p {
	case config.OpenWire:
		return openwire.Handle
	case config.STOMP:
		return stomp.Handle
	case config.AMQP:
		return amqp.Handle
	case config.MQTT:
		return mqtt.Handle
	}
	return nil
}

func (s *Server) bindListeners() error {
	for _, settings := range s.settings.AllListeners() {
		l := &listener{Listener: settings, leaderOnly: s.settings.Node != "" && settings.Protocol != config.HTTP}
		if l.leaderOnly && l.UpdatesClients() && l.Protocol == config.OpenWire {
			l.members = new(openwire.Members)
		}
		if err := s.bind(l); err != nil {
			return err
		}
		s.listeners = append(s.listeners, l)
	}
	return nil
}

func (s *Server) bind(l *listener) (err error) {
	if l.tls, err = s.loadTLS(l); err != nil {
		return err
	}
	// Resolve the host name first, so that the checks see the same address that is then bound.
	address, err := net.ResolveTCPAddr("tcp", string(l.Address))
	if err != nil {
		return listenError(l.Setting(), string(l.Address), err)
	}
	if err := cmp.Or(s.checkExposure(l.Setting(), address), s.checkClash(l.Setting(), address)); err != nil {
		return err
	}
	if l.leaderOnly {
		if l.bound, l.close, err = reserve(address); err != nil {
			return listenError(l.Setting(), address.String(), err)
		}
		return nil
	}
	if l.socket, err = s.listenForClients(l, address); err == nil {
		l.bound, l.close = l.socket.Addr().(*net.TCPAddr), l.socket.Close
	}
	return err
}

// checkClash refuses two settings with the same port. The operating system would notice only once both were
// listening.
func (s *Server) checkClash(setting string, address *net.TCPAddr) error {
	everywhere := func(ip net.IP) bool { return ip == nil || ip.IsUnspecified() }
	for _, l := range s.listeners {
		if l.bound.Port == address.Port && (l.bound.IP.Equal(address.IP) || everywhere(l.bound.IP) || everywhere(address.IP)) {
			return fmt.Errorf("%s is already in use: %s and %s need a port each", address, l.Setting(), setting)
		}
	}
	return nil
}

func (s *Server) listenForClients(l *listener, address *net.TCPAddr) (net.Listener, error) {
	socket, err := net.Listen("tcp", address.String())
	switch {
	case err != nil:
		return nil, listenError(l.Setting(), address.String(), err)
	case l.Protocol == config.HTTP:
		socket = transport.WatchGreetings(socket)
	case l.tls != nil:
		socket = transport.BelowTLS(socket)
	}
	if l.tls != nil {
		// The node is open by the time that a socket is accepted.
		socket = l.tls.Listen(socket, func(f func()) { s.node.Guard(f) })
	}
	return socket, nil
}

// listenError explains a failure to bind an address. setting names where the address is set, such as "--openwire".
func listenError(setting, address string, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return explained{err, fmt.Sprintf("%s is already in use: stop the program that listens there, or choose another address with %s", address, setting)}
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return explained{err, fmt.Sprintf("%s is not an address of this machine: choose another with %s", address, setting)}
	case errors.Is(err, os.ErrPermission):
		return explained{err, fmt.Sprintf("this user may not listen on %s: choose a port above 1023 with %s", address, setting)}
	}
	return fmt.Errorf("cannot listen on %s (%w): choose another address with %s", address, err, setting)
}

// explained is an error with a clearer text than its cause. errors.Is still finds the cause.
type explained struct {
	cause error
	text  string
}

func (e explained) Error() string { return e.text }
func (e explained) Unwrap() error { return e.cause }

// Addr returns the host and port of the listener with the given name, or "" if there is none. A listener that the
// configuration does not name is called after its protocol: "openwire", then "openwire-2", and so on.
func (s *Server) Addr(name string) string {
	return s.findAddr(func(l *listener) bool { return string(l.Name) == name })
}

// OpenWireAddr returns the host and port of the first OpenWire listener, or "" if there is none.
func (s *Server) OpenWireAddr() string { return s.firstAddr(config.OpenWire) }

// STOMPAddr returns the host and port of the first STOMP listener, or "" if there is none.
func (s *Server) STOMPAddr() string { return s.firstAddr(config.STOMP) }

// AMQPAddr returns the host and port of the first AMQP listener, or "" if there is none.
func (s *Server) AMQPAddr() string { return s.firstAddr(config.AMQP) }

// MQTTAddr returns the host and port of the first MQTT listener, or "" if there is none.
func (s *Server) MQTTAddr() string { return s.firstAddr(config.MQTT) }

// WebSocketAddr returns the host and port of the first WebSocket listener, or "" if there is none.
func (s *Server) WebSocketAddr() string { return s.firstAddr(config.WebSocket) }

// HTTPAddr returns the host and port of the first HTTP listener, or "" if there is none.
func (s *Server) HTTPAddr() string { return s.firstAddr(config.HTTP) }

func (s *Server) firstAddr(p config.Protocol) string {
	return s.findAddr(func(l *listener) bool { return l.Protocol == p })
}

func (s *Server) findAddr(matches func(*listener) bool) string {
	if i := slices.IndexFunc(s.listeners, matches); i >= 0 {
		return s.listeners[i].bound.String()
	}
	return ""
}
