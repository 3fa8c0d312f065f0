// Package rawdial lends the client's URL syntax, TLS and handshake to tools that
// speak OpenWire themselves, without the client having to export them.
package rawdial

import (
	"context"
	"crypto/tls"
	"io"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

// Parse reads a broker URL. config may be nil. The client's package sets Parse
// when it is imported.
var Parse func(url string, config *tls.Config) (Broker, error)

// Broker is what a URL says.
type Broker struct {
	Endpoints      []Endpoint
	User, Password string
}

// Endpoint is one of a URL's addresses.
type Endpoint struct {
	// Name is the scheme, host and port, and holds no secret.
	Name string
	Dial func(context.Context) (*Stream, error)
}

// Stream is a connection that has been negotiated, and not logged in to. Reads
// and writes fail once the peer has been silent, or has not read, for too long.
type Stream struct {
	io.Writer
	io.Closer
	Decoder *openwire.Decoder
	Terms   openwire.Terms
}
