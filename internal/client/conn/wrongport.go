package conn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// ErrWrongPort marks a handshake that was answered in another protocol. Dialling again will not help.
var ErrWrongPort = errors.New("wrong port")

// platformDetails ends in a line feed for the sake of HTTP servers. They wait for the end of a line
// before they refuse a request, and the rest of an offer has none.
const platformDetails = "Go\n"

// describeHandshake names the cause of a handshake that has failed.
func describeHandshake(err error) error {
	if _, plain := errors.AsType[tls.RecordHeaderError](err); plain {
		return fmt.Errorf("%w: it does not use TLS: write tcp://, or give the broker's port for TLS", ErrWrongPort)
	}
	foreign, ok := errors.AsType[*openwire.ForeignError](err)
	if !ok {
		return describeEOF(err)
	}
	const remedy = "give the broker's OpenWire port, usually 61616"
	switch start := foreign.Start; {
	case strings.HasPrefix(start, "\x15\x03"): // an alert
		return fmt.Errorf("%w: it needs TLS: write ssl://, or give the broker's plain port", ErrWrongPort)
	case strings.HasPrefix(start, "HTTP/"):
		return fmt.Errorf("%w: it speaks HTTP, not OpenWire: %s", ErrWrongPort, remedy)
	case strings.HasPrefix(start, "ERROR"):
		return fmt.Errorf("%w: it speaks STOMP, not OpenWire: %s", ErrWrongPort, remedy)
	}
	return fmt.Errorf("%w: %w: %s", ErrWrongPort, err, remedy)
}
