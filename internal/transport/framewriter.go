package transport

import (
	"io"
	"net"
	"slices"
	"sync"
)

// WriteBufferBytes is how much output is collected for one write. A body of this size or more is written without being copied.
const WriteBufferBytes = 128 << 10

// FrameWriter is the write buffer of one call of Encode. It comes from a pool, so an idle connection holds none.
type FrameWriter struct {
	// Buf is where a protocol appends a frame, before it calls EndFrame.
	Buf []byte

	socket    io.Writer
	webSocket *webSocket
	// spool is nil unless this writer is to drain it.
	spool *spool
	wrote bool
}

var frameWriters = sync.Pool{New: func() any { return new(FrameWriter) }}

func newFrameWriter(socket io.Writer, spool *spool) *FrameWriter {
	w := frameWriters.Get().(*FrameWriter)
	w.socket, w.spool = socket, spool
	w.webSocket, _ = socket.(*webSocket)
	return w
}

func (w *FrameWriter) release() {
	if *w = (FrameWriter{Buf: w.Buf[:0]}); cap(w.Buf) <= 4*WriteBufferBytes {
		frameWriters.Put(w)
	}
}

// EndFrame completes the frame at the end of Buf. If the protocol has left a body out of Buf, that body belongs at offset bodyAt.
func (w *FrameWriter) EndFrame(body []byte, bodyAt int) (err error) {
	if w.wrote = true; len(body) > 0 && len(body) < WriteBufferBytes {
		w.Buf, body = slices.Insert(w.Buf, bodyAt, body...), nil
	}
	switch {
	case len(body) > 0 && w.webSocket != nil:
		err = w.writeMessage(w.Buf[:bodyAt], body, w.Buf[bodyAt:])
	case w.webSocket != nil && len(w.Buf) > spoolBytes:
		err = w.writeMessage(w.Buf)
	case w.webSocket != nil:
		return w.flush()
	case len(body) > 0 && w.spool != nil:
		err = w.writeInChunks(w.socket, w.Buf[:bodyAt], body, w.Buf[bodyAt:])
	case len(body) > 0:
		pieces := net.Buffers{w.Buf[:bodyAt], body, w.Buf[bodyAt:]}
		_, err = pieces.WriteTo(w.socket)
	case len(w.Buf) >= WriteBufferBytes:
		return w.flush()
	default:
		return nil
	}
	w.Buf = w.Buf[:0]
	return err
}

func (w *FrameWriter) flush() (err error) {
	if w.spool != nil {
		err = w.writeInChunks(w.socket, w.Buf)
	} else if len(w.Buf) > 0 {
		_, err = w.socket.Write(w.Buf)
	}
	w.Buf = w.Buf[:0]
	return err
}

func (w *FrameWriter) writeMessage(pieces ...[]byte) error {
	message, err := w.webSocket.startMessage(pieces...)
	if err == nil {
		err = w.writeInChunks(message, pieces...)
	}
	if err != nil {
		return err
	}
	return message.Close()
}

// writeInChunks keeps the spool small, however large the pieces are.
func (w *FrameWriter) writeInChunks(to io.Writer, pieces ...[]byte) error {
	for _, piece := range pieces {
		for chunk := range slices.Chunk(piece, spoolBytes) {
			if _, err := to.Write(chunk); err != nil {
				return err
			}
			if err := w.spool.drainIfFull(); err != nil {
				return err
			}
		}
	}
	return nil
}
