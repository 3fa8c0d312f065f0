package openwire

import (
	"crypto/tls"
	"errors"
	"io"
)

// unexpectedMessage is a TLS record with a fatal alert.
const unexpectedMessage = "\x15\x03\x03\x00\x02\x02\x0a"

// alertPlainPeer answers a peer that has come to a TLS port without TLS. Go's TLS hangs up in silence, which a client
// cannot tell from a broker that is starting.
func alertPlainPeer(err error) {
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		_, _ = io.WriteString(plain.Conn, unexpectedMessage) // the log has the cause too
	}
}
