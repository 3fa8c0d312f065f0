package node

import "github.com/keelmq/keelmq/internal/broker/memory"

// writeBufferFactor is how much memory each byte in the store's write buffer takes.
// The records that the buffer points into take up to three times as much as the buffer itself.
const writeBufferFactor = 4

// Memory counts the shares of memory that are used outside the broker's lock.
func (n *Node) Memory() *memory.Process { return n.cfg.Broker.Memory }

// countWriteBuffer is for the store's goroutine.
func (s *storeLoop) countWriteBuffer() {
	s.node.Memory().Set(memory.WriteBuffer, int64(s.state.BufferedBytes())*writeBufferFactor)
}

// countDatabase needs the store to be open. Asking the database is slow, so this is done only now and then.
func (s *storeLoop) countDatabase() { s.node.Memory().Set(memory.Store, s.db.MemoryBytes()) }

// countBacklog takes the size of the records that are on their way to the journal and the store.
func (d *driver) countBacklog(bytes int) { d.node.Memory().Set(memory.Log, int64(bytes)) }
