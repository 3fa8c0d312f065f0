package stomp

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	wire "github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/transport"
)

// A carrier carries frames. One goroutine reads, and one at a time does the rest.
type carrier interface {
	io.Reader
	// write sends a frame, or keeps it until flush.
	write(head, body []byte) error
	flush() error
	beat() error
	// hangUp says that nothing follows and waits until the peer agrees or the socket is
	// closed. Closing with input unread could destroy the last frames on their way.
	hangUp()
	// closeWrite says that nothing follows, while the reader may still be reading.
	closeWrite()
	scheme() string
}

// stream is the carrier of a plain or TLS socket.
type stream struct {
	*transport.Reader
	// out is held only until flush, so idle connections have none.
	out *bufio.Writer
}

var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

func (s *stream) write(head, body []byte) error {
	if s.out == nil {
		s.out = writeBuffers.Get().(*bufio.Writer)
		s.out.Reset(s.Socket)
	}
	// A bufio.Writer repeats its first error.
	_, _ = s.out.Write(head)
	_, _ = s.out.Write(body)
	_, err := s.out.WriteString("\x00\n")
	return err
}

func (s *stream) flush() error {
	if s.out == nil {
		return nil
	}
	err := s.out.Flush()
	s.out.Reset(nil)
	writeBuffers.Put(s.out)
	s.out = nil
	return err
}

func (s *stream) beat() error {
	_, err := io.WriteString(s.Socket, "\n")
	return err
}

func (s *stream) hangUp() { linger(s.Reader) }

func (s *stream) closeWrite() { transport.CloseWrite(s.Socket) }

func (*stream) scheme() string { return "tcp" }

func linger(r *transport.Reader) {
	if transport.CloseWrite(r.Socket) {
		_, _ = io.Copy(io.Discard, r) // any end will do
	}
}

// explainWrongPort adds the remedy to the error of a peer that has come to the
// wrong port, and tells the peer itself if an ERROR frame would not reach it.
func explainWrongPort(socket net.Conn, err error) error {
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		err = errors.New("this port is for STOMP over TLS, and the peer does not use TLS")
		f := errorFrame(err, receipt{})
		_, _ = fmt.Fprintf(plain.Conn, "%s%s\x00\n", wire.AppendHead(nil, f, wire.V10), f.Body) // the log says it too
		return err
	}
	foreign, ok := errors.AsType[*wire.ForeignError](err)
	if !ok {
		return err
	}
	switch foreign.Protocol {
	case "HTTP":
		err = fmt.Errorf("%w: WebSocket and the console have ports of their own, usually 61614 and 8161", err)
		_ = respond(socket, http.StatusBadRequest, err) // the log says it too
	case "OpenWire":
		err = fmt.Errorf("%w: OpenWire has a port of its own, usually 61616", err)
	case "TLS":
		err = fmt.Errorf("%w: TLS must be on at both ends or neither", err)
	}
	return err
}
