package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"time"
)

// greeting is the first bytes that a peer has sent. Five tell the protocols apart, and eight the versions of AMQP.
type greeting struct {
	bytes  [8]byte
	length uint8
}

func (g *greeting) add(p []byte) {
	if int(g.length) < len(g.bytes) {
		g.length += uint8(copy(g.bytes[g.length:], p))
	}
}

// protocol returns the name of the protocol that starts with these bytes, or "".
func (g *greeting) protocol() string {
	b := g.bytes[:g.length]
	starts := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return bytes.HasPrefix(b, []byte(prefix)) })
	}
	switch {
	case starts("AMQP\x00\x00\x09"):
		return "AMQP 0-9-1"
	case starts("AMQP"):
		return "AMQP"
	case starts("\x10"):
		return "MQTT"
	case starts("\x16\x03"):
		return "TLS"
	case starts("\x01Acti"), starts("\x00\x00") && len(b) > 4 && b[4] == 1:
		return "OpenWire"
	case starts("CONNE", "STOMP") && !starts("CONNECT "):
		return "STOMP"
	case starts("GET ", "HEAD ", "POST ", "PUT ", "DELET", "OPTIO", "PRI *"):
		return "HTTP"
	}
	return ""
}

// remedies says, for each protocol that a peer may speak, what to do if it came to another's port.
var remedies = map[string]string{
	"OpenWire":   "OpenWire has a port of its own, usually 61616",
	"STOMP":      "STOMP has a port of its own, usually 61613",
	"AMQP":       "AMQP has a port of its own, which --amqp turns on",
	"AMQP 0-9-1": "KeelMQ speaks only AMQP 1.0, which needs another client library",
	"MQTT":       "MQTT has a port of its own, which --mqtt turns on",
	"HTTP":       "WebSocket and the console have ports of their own, usually 61614 and 8161",
	"TLS":        "TLS must be on at both ends or neither",
}

// logWrongPort logs a peer that spoke another protocol than the port's, and reports whether this one did.
// Such a client usually retries for ever, so the log has one line a minute for each host and pair of protocols.
// The socket must be closed, since a TLS handshake that still runs would be waited for.
func (s *Shared) logWrongPort(socket net.Conn, port string, first greeting) bool {
	wanted, remedy := port, ""
	if secure, ok := layer[*tls.Conn](socket); ok {
		err := secure.Handshake()
		s.auditCertificate(socket, port, err)
		if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
			first, wanted = greeting{}, port+" over TLS"
			if first.add(plain.RecordHeader[:]); first.protocol() == port || first.protocol() == "HTTP" && port == webSocketName {
				remedy = remedies["TLS"]
			}
		}
	}
	speaks := first.protocol()
	if speaks == "" || remedy == "" && (speaks == port || speaks == "HTTP" && port == webSocketName) {
		return false
	}
	if _, upgraded := socket.(*webSocket); upgraded {
		remedy = "a WebSocket's subprotocol chooses the protocol, so ask for amqp, mqtt or v12.stomp"
	} else if remedy == "" {
		remedy = remedies[speaks]
	}
	peer := socket.RemoteAddr().String()
	host := peer[:max(strings.LastIndexByte(peer, ':'), 0)]
	if omitted, ok := s.wrongPorts.admit(logKind{subject: host + " " + speaks + " " + wanted}, time.Now()); ok {
		s.Logger.Warn(port+" connection closed", "peer", peer, "reason", "the peer speaks "+speaks+", not "+wanted+": "+remedy, "omitted", omitted)
	}
	return true
}

// WatchGreetings prepares a listener that Serve does not serve for LogWrongPort. If there is TLS, put it on top.
func WatchGreetings(l net.Listener) net.Listener {
	return wrappingListener{l, func(socket net.Conn) net.Conn {
		if tcp, ok := socket.(*net.TCPConn); ok {
			return &watchedSocket{TCPConn: tcp}
		}
		return socket
	}}
}

type watchedSocket struct {
	*net.TCPConn
	first greeting
}

func (s *watchedSocket) Read(p []byte) (int, error) {
	n, err := s.TCPConn.Read(p)
	s.first.add(p[:n])
	return n, err
}

// LogWrongPort logs the peer of a closed socket if it spoke another protocol than the port's, and reports whether it did.
func (s *Shared) LogWrongPort(socket net.Conn, port string) bool {
	var first greeting
	if watched, ok := socket.(*watchedSocket); ok {
		first = watched.first
	}
	return s.logWrongPort(socket, port, first)
}
