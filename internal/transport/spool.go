package transport

import (
	"net"
	"sync"
)

// spool lies between a TLS or WebSocket library and the socket, and lets those connections have inline writes.
//
// The libraries hold a lock while they write, and they write from their reads too, to answer a key update or a ping.
// So once the spool has started, its Write never waits. It keeps what the socket has not taken, and the writer goroutine
// waits for the socket afterwards, outside the library. Several records or messages also share one system call.
type spool struct {
	net.Conn
	socket tryWriter

	mu sync.Mutex
	// writer is nil until the handshake has ended. Until then, Write is the socket's own.
	writer interface{ request(writerJobs) }
	// unsent comes from spoolBuffers, and is nil when there is nothing to send.
	unsent *[]byte
	// collecting is set while the connection's writer calls the library, and draining while it waits for the socket.
	collecting, draining bool
	// strayBytes is the part of unsent that the library has written of its own accord.
	strayBytes int
}

const (
	// spoolBytes is how much the writer goroutine collects before it waits for the socket.
	spoolBytes = 64 << 10
	// maxStrayBytes bounds the answers to a peer that sends pings and does not read.
	maxStrayBytes = 16 << 10
)

var spoolBuffers = sync.Pool{New: func() any { return new([]byte) }}

// withSpool returns the socket itself if that cannot be written to without waiting.
func withSpool(socket net.Conn) net.Conn {
	if try, ok := socket.(tryWriter); ok {
		return &spool{Conn: socket, socket: try}
	}
	return socket
}

// NetConn returns the socket below, as a tls.Conn does.
func (s *spool) NetConn() net.Conn { return s.Conn }

func (s *spool) start(writer interface{ request(writerJobs) }) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer = writer
}

func (s *spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	if s.writer == nil {
		s.mu.Unlock()
		return s.Conn.Write(p)
	}
	defer s.mu.Unlock()
	if !s.collecting {
		if s.strayBytes += len(p); s.strayBytes > maxStrayBytes {
			return 0, ErrNotReading
		}
	}
	if s.unsent == nil {
		s.unsent = spoolBuffers.Get().(*[]byte)
	}
	if *s.unsent = append(*s.unsent, p...); !s.collecting && (s.draining || !s.try()) {
		s.writer.request(jobWrite)
	}
	return len(p), nil
}

// collect has Write keep all that it is given, until tryDrain or drain. It reports false if earlier bytes are unsent.
func (s *spool) collect() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collecting = s.unsent == nil
	return s.collecting
}

// tryDrain reports whether the socket took everything at once.
func (s *spool) tryDrain() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collecting = false
	return s.try()
}

func (s *spool) try() (drained bool) {
	if s.unsent == nil {
		return true
	}
	b := *s.unsent
	if taken := s.socket.TryWrite(b); taken < len(b) {
		*s.unsent = b[:copy(b, b[taken:])]
		return false
	}
	recycleSpoolBuffer(s.unsent)
	s.unsent, s.strayBytes = nil, 0
	return true
}

// drain waits until the socket has taken everything. It then collects again if more is to come. A nil spool has nothing to drain.
func (s *spool) drain(more bool) (err error) {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collecting, s.draining = false, true
	for err == nil && !s.try() {
		b := s.unsent
		s.unsent, s.strayBytes = nil, 0
		s.mu.Unlock()
		_, err = s.Conn.Write(*b)
		recycleSpoolBuffer(b)
		s.mu.Lock()
	}
	s.collecting, s.draining = more && err == nil, false
	return err
}

// drainIfFull is for the writer goroutine, between two calls of the library. A nil spool is never full.
func (s *spool) drainIfFull() error {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	full := s.unsent != nil && len(*s.unsent) >= spoolBytes
	s.mu.Unlock()
	if full {
		return s.drain(true)
	}
	return nil
}

func recycleSpoolBuffer(b *[]byte) {
	if *b = (*b)[:0]; cap(*b) <= 4*spoolBytes {
		spoolBuffers.Put(b)
	}
}
