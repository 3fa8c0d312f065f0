package transport

import (
	"crypto/tls"
	"sync/atomic"
)

// What an idle socket costs, with its goroutines. TestChargesCoverWhatThingsReallyCost in package
// server measures these, and fails if one is too low.
const (
	socketBytes = 12 << 10
	// A socket with TLS or WebSocket costs this much more.
	tlsBytes       = 15 << 10
	webSocketBytes = 12 << 10
)

// socketMemory is a socket's part of the pool for clients.
type socketMemory struct {
	// admittedBytes is what admitSocket has charged. It belongs to the reader goroutine.
	admittedBytes int
	// unadmitted is set if the pool had no room when the socket was accepted. The socket then
	// counts among Shared.unadmitted until it is admitted or closed.
	unadmitted bool
	// hasInputLoan is set between BorrowInput and ReturnInput. It belongs to the reader goroutine.
	hasInputLoan bool
	// decoderBytes and encoderBytes are what the protocol has reported.
	decoderBytes, encoderBytes atomic.Int64
}

// openSocket reports whether the socket is to be served. If the pool is full, a few sockets are
// served all the same, up to their login, so that their clients can be told why they are refused.
func (c *Conn[O]) openSocket() bool {
	if c.admitSocket() == nil {
		return true
	}
	c.memory.unadmitted = true
	return c.Shared.unadmitted.Add(1) <= refusalSlack
}

// admitSocket charges the pool for whatever part of the socket's cost has not been charged yet, or returns the refusal.
func (c *Conn[O]) admitSocket() error {
	m, bytes := &c.memory, socketBytes
	if _, secure := c.Socket.(*tls.Conn); secure {
		bytes += tlsBytes
	}
	if c.IsWebSocket() {
		bytes += webSocketBytes
	}
	if bytes == m.admittedBytes {
		return nil
	}
	if err := c.Shared.Node.Memory().ReserveForSocket(bytes - m.admittedBytes); err != nil {
		return err
	}
	m.admittedBytes = bytes
	c.leaveUnadmitted()
	return nil
}

func (c *Conn[O]) leaveUnadmitted() {
	if c.memory.unadmitted {
		c.memory.unadmitted = false
		c.Shared.unadmitted.Add(-1)
	}
}

// SetDecoderBytes says how much the protocol's decoder now keeps in buffers and caches. The pool counts that, but cannot refuse it.
func (c *Conn[O]) SetDecoderBytes(bytes int) { c.recount(&c.memory.decoderBytes, bytes) }

// SetEncoderBytes is the same for the encoder. Call it from Encode.
func (c *Conn[O]) SetEncoderBytes(bytes int) { c.recount(&c.memory.encoderBytes, bytes) }

func (c *Conn[O]) recount(counted *atomic.Int64, bytes int) {
	if counted.Load() != int64(bytes) {
		c.Shared.Node.Memory().AddForSocket(bytes - int(counted.Swap(int64(bytes))))
	}
}

// releaseSocket is called once nothing can be decoded or encoded any more.
func (c *Conn[O]) releaseSocket() {
	c.leaveUnadmitted()
	c.ReturnInput()
	c.SetDecoderBytes(0)
	c.SetEncoderBytes(0)
	c.Shared.Node.Memory().AddForSocket(-c.memory.admittedBytes)
}
