package sim

import (
	"encoding/binary"
	"errors"

	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// Census counts what the database holds on behalf of messages, logged or
// unlogged. It is zero once every message is gone.
type Census struct {
	Entries, Bodies, Levels, Blobs, LooseBlobs, Parts int
	Transactions, Holds                               int
	// DeviceRows counts the rows of MQTT sessions and wills.
	DeviceRows int
	// ValueBytes is the size of the entries, the bodies and the parts.
	ValueBytes int
}

// TakeCensus reads the database's keys itself, so that it does not depend on the
// store's own bookkeeping.
func TakeCensus(kv store.KV) (c Census, err error) {
	it, err := kv.Iterate([]byte{0}, []byte{0xff})
	if err != nil {
		return c, err
	}
	for ok := it.SeekGE([]byte{0}); ok; ok = it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return c, errors.Join(err, it.Close())
		}
		// The layout is drawn at store's key type.
		switch key := it.Key(); key[1] {
		case 'e':
			c.Entries++
			c.ValueBytes += len(value)
		case 'f':
			c.Bodies++
			c.ValueBytes += len(value)
		case 'b':
			c.Parts++
			c.ValueBytes += len(value)
		case 'l':
			c.Levels++
		case 'n':
			c.Blobs++
		case 'u':
			c.LooseBlobs++
		case 'r':
			switch record.Table(binary.BigEndian.Uint64(key[2:])) {
			case new(record.TransactionRow).Key().Table:
				c.Transactions++
			case new(record.HoldRow).Key().Table:
				c.Holds++
			case new(record.SessionRow).Key().Table, new(record.FilterRow).Key().Table, new(record.PacketRow).Key().Table, new(record.WillRow).Key().Table:
				c.DeviceRows++
			}
		}
	}
	return c, it.Close()
}

// Census counts what the store has applied.
func (n *Node) Census() Census {
	n.must(n.store.WriteOut())
	c, err := TakeCensus(n.kv)
	n.must(err)
	return c
}
