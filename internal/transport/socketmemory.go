package transport

import (
	"crypto/tls"
	"net"
	"sync/atomic"
)

// What an idle socket costs, with its goroutine. TestChargesCoverWhatThingsReallyCost in package
// server measures these, and fails if one is too low.
const (
	socketBytes = 6 << 10
	// A socket with TLS or WebSocket costs this much more.
	tlsBytes       = 10 << 10
	webSocketBytes = 3 << 10
	// stackBytes is the goroutine of a connection that is logging in, or that cannot be idle.
	stackBytes = 8 << 10
)

// socketMemory is a socket's part of the pool for clients. Its plain fields belong to the reader goroutine.
type socketMemory struct {
	shared *Shared
	// costBytes is what the socket costs when it is idle.
	costBytes int
	// admitted is set once that cost is charged. unadmitted is set while the socket counts among Shared.unadmitted.
	admitted, unadmitted bool
	stackCharged         bool
	// hasInputLoan is set between BorrowInput and ReturnInput.
	hasInputLoan bool
	// reader is set while a connection that could be idle is not.
	reader *reader
	// decoderBytes and encoderBytes are what the protocol has reported.
	decoderBytes, encoderBytes atomic.Int64
}

// open reports whether the socket is to be served. If the pool is full, a few sockets are
// served all the same, up to their login, so that their clients can be told why they are refused.
func (m *socketMemory) open(shared *Shared, socket net.Conn, extraBytes int) bool {
	m.shared, m.costBytes = shared, socketBytes+extraBytes
	if _, secure := socket.(*tls.Conn); secure {
		m.costBytes += tlsBytes
	}
	m.unadmitted = m.admit() != nil
	m.stackCharged = true
	shared.Node.Memory().AddForSocket(stackBytes)
	return !m.unadmitted || shared.unadmitted.Add(1) <= refusalSlack
}

// admit charges the pool for the socket if that has not been done yet, or returns the refusal.
func (m *socketMemory) admit() error {
	if m.admitted {
		return nil
	}
	if err := m.shared.Node.Memory().ReserveForSocket(m.costBytes); err != nil {
		return err
	}
	m.admitted = true
	m.leaveUnadmitted()
	return nil
}

func (m *socketMemory) leaveUnadmitted() {
	if m.unadmitted {
		m.unadmitted = false
		m.shared.unadmitted.Add(-1)
	}
}

// releaseReader is called when the reader goroutine ends.
func (m *socketMemory) releaseReader() {
	if m.stackCharged {
		m.stackCharged = false
		m.shared.Node.Memory().AddForSocket(-stackBytes)
	}
	if m.reader != nil {
		m.shared.awakeReaders().leave(m.reader)
		m.reader = nil
	}
}

// SetDecoderBytes says how much the protocol's decoder now keeps in buffers and caches. The pool counts that, but cannot refuse it.
func (c *Conn[O]) SetDecoderBytes(bytes int) { c.memory.recount(&c.memory.decoderBytes, bytes) }

// SetEncoderBytes is the same for the encoder. Call it from Encode.
func (c *Conn[O]) SetEncoderBytes(bytes int) { c.memory.recount(&c.memory.encoderBytes, bytes) }

func (m *socketMemory) recount(counted *atomic.Int64, bytes int) {
	if counted.Load() != int64(bytes) {
		m.shared.Node.Memory().AddForSocket(bytes - int(counted.Swap(int64(bytes))))
	}
}

// release is called once nothing can be decoded or encoded any more.
func (m *socketMemory) release() {
	m.leaveUnadmitted()
	m.releaseReader()
	m.recount(&m.decoderBytes, 0)
	m.recount(&m.encoderBytes, 0)
	if m.admitted {
		m.admitted = false
		m.shared.Node.Memory().AddForSocket(-m.costBytes)
	}
}
