package server

import (
	"io"
	"net"

	"github.com/keelmq/keelmq/internal/protocol/stomp"
	"github.com/keelmq/keelmq/internal/transport"
)

func (s *Server) serveSTOMP(socket net.Listener) io.Closer {
	return transport.Serve(socket, s.shared, stomp.Handle)
}

func (s *Server) serveWebSocket(socket net.Listener) io.Closer {
	return transport.Serve(socket, s.shared, stomp.WebSocketHandler(s.settings.WebSocketOrigins))
}

// STOMPAddr returns the host and port of the STOMP listener, or "" if it is off.
func (s *Server) STOMPAddr() string { return s.addr("stomp") }

// WebSocketAddr returns the host and port of the listener for STOMP over WebSocket, or "" if it is off.
func (s *Server) WebSocketAddr() string { return s.addr("websocket") }
