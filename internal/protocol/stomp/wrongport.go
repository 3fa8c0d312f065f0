package stomp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/transport"
)

// explainWrongPort adds the remedy to the error of a peer that has come to the
// wrong port, and tells the peer itself if an ERROR frame would not reach it.
func explainWrongPort(socket net.Conn, err error) error {
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		err = errors.New("this port is for STOMP over TLS, and the peer does not use TLS")
		writeError(plain.Conn, err)
		return err
	}
	foreign, ok := errors.AsType[*wire.ForeignError](err)
	if !ok {
		return err
	}
	switch foreign.Protocol {
	case "HTTP":
		err = fmt.Errorf("%w: WebSocket and the console have ports of their own, usually 61614 and 8161", err)
		_ = transport.WriteHTTPError(socket, http.StatusBadRequest, err) // the log says it too
	case "OpenWire":
		err = fmt.Errorf("%w: OpenWire has a port of its own, usually 61616", err)
		writeError(socket, err)
	case "TLS":
		err = fmt.Errorf("%w: TLS must be on at both ends or neither", err)
		writeError(socket, err)
	}
	return err
}

// writeError lets a peer of another protocol tell this port from that of a broker which is starting, and hangs up in silence.
func writeError(socket net.Conn, err error) {
	f := errorFrame(err, receipt{})
	_, _ = fmt.Fprintf(socket, "%s%s\x00\n", wire.AppendHead(nil, f, wire.V10), f.Body) // the log says it too
}
