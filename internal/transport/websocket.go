package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/coder/websocket"
)

// webSocket reads messages as one stream, since clients split frames anywhere. It writes one frame in each message,
// as clients expect. Its waits end when the socket is closed, so it needs no context.
type webSocket struct {
	// Conn is the plain or TLS socket below.
	net.Conn
	conn *websocket.Conn
	text bool
	// closing is set once our close frame has been written.
	closing atomic.Bool

	// The rest belongs to the reader goroutine. reader applies the connection's limits on silence.
	reader *Reader
	// ahead comes from aheadBuffers, and is nil while the connection is idle. The library reads from
	// it through its own buffer, in, which it never gives up and which is therefore tiny.
	ahead, in *bufio.Reader
	// current is the message being read.
	current io.Reader
}

const aheadBytes = 4 << 10

var aheadBuffers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, aheadBytes) }}

var errTextMessage = errors.New("the peer sent a text message, and this protocol needs binary WebSocket messages")

// NetConn returns the socket below, as a tls.Conn does.
func (ws *webSocket) NetConn() net.Conn { return ws.Conn }

func (ws *webSocket) Read(p []byte) (n int, err error) {
	// Any error would end the library's connection, so ErrIdle must come before the library is called.
	mayIdle := ws.reader.idle.allowed
	ws.reader.idle.allowed = false
	for n == 0 && err == nil && len(p) > 0 {
		if ws.current == nil {
			err = ws.nextMessage(mayIdle)
		} else if n, err = ws.current.Read(p); err == io.EOF { //nolint:errorlint // a wrapped EOF is the socket's, not the message's
			ws.current, err = nil, nil
		}
	}
	if err != nil && websocket.CloseStatus(err) >= 0 {
		err = io.EOF
	}
	return n, err
}

func (ws *webSocket) nextMessage(mayIdle bool) error {
	if ahead := ws.buffer(); mayIdle && ws.in.Buffered() == 0 && ahead.Buffered() == 0 {
		ws.reader.idle.allowed = true
		if _, err := ahead.Peek(1); err != nil {
			ahead.Reset(nil)
			aheadBuffers.Put(ahead)
			ws.ahead = nil
			return err
		}
	}
	kind, message, err := ws.conn.Reader(context.Background())
	if err == nil && kind == websocket.MessageText && !ws.text {
		return errTextMessage
	}
	ws.current = message
	return err
}

func (ws *webSocket) buffer() *bufio.Reader {
	if ws.ahead == nil {
		ws.ahead = aheadBuffers.Get().(*bufio.Reader)
		ws.ahead.Reset(frameSource{ws})
	}
	return ws.ahead
}

// frameSource is the bytes of the WebSocket's frames.
type frameSource struct{ ws *webSocket }

func (s frameSource) Read(p []byte) (int, error) { return s.ws.reader.readSocket(p) }

// librarySocket is the socket that the library sees.
type librarySocket struct {
	net.Conn
	ws *webSocket
}

func (s librarySocket) Read(p []byte) (int, error) { return s.ws.buffer().Read(p) }

func (s librarySocket) Write(p []byte) (int, error) {
	if s.ws.closing.Load() {
		return len(p), nil // nothing may follow a close frame
	}
	return s.Conn.Write(p)
}

// Write sends one message.
func (ws *webSocket) Write(p []byte) (int, error) {
	if err := ws.conn.Write(context.Background(), ws.kindOf(p), p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// startMessage returns the writer of a message that will consist of the pieces.
func (ws *webSocket) startMessage(pieces ...[]byte) (io.WriteCloser, error) {
	return ws.conn.Writer(context.Background(), ws.kindOf(pieces...))
}

func (ws *webSocket) kindOf(pieces ...[]byte) websocket.MessageType {
	if ws.text && !slices.ContainsFunc(pieces, func(piece []byte) bool { return !utf8.Valid(piece) }) {
		return websocket.MessageText
	}
	return websocket.MessageBinary
}

// normalClosure is a close frame with the status 1000.
const normalClosure = "\x88\x02\x03\xe8"

// CloseWrite sends a close frame. The library's Close would also read the peer's, and reading belongs to the reader goroutine.
func (ws *webSocket) CloseWrite() (err error) {
	if !ws.closing.Swap(true) {
		_, err = io.WriteString(ws.Conn, normalClosure)
	}
	return err
}
