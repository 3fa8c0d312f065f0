package store

import (
	"bytes"
	"slices"
)

// writeBuffer holds the writes that have not gone to the database yet. A key that is created and deleted while it
// is buffered never reaches the database. While consumers keep up, that is true of most messages.
type writeBuffer struct {
	// writes is in the order of arrival, which for one queue is mostly the order of the keys.
	writes []write
	// index finds a key in writes. It leaves out the deletions of entries, since nothing follows those.
	index map[key]int
	// topics is the writes to topicTable, with nil for a deletion.
	topics map[topicKey][]byte
	// dropped counts the elements of writes that are no longer in effect.
	dropped int
	bytes   int
	// total is the size that all writes so far would take on disk.
	total int64
}

type write struct {
	pieces [3][]byte
	key    key
	delete bool
	// created is set if the database is known not to have the key.
	created bool
	// withBody makes the write of an entry cover its key in bodyTable too. The last piece is the body.
	withBody bool
	dropped  bool
}

// What a write takes besides its value, in memory and on disk.
const (
	writeOverheadBytes = 160
	keyOverheadBytes   = 48
)

func (w *write) bytes() int {
	return writeOverheadBytes + len(w.pieces[0]) + len(w.pieces[1]) + len(w.pieces[2])
}

func (b *writeBuffer) empty() bool { return len(b.writes) == b.dropped }

// get returns the first piece of a key's value, which is nil if the key is deleted.
func (b *writeBuffer) get(k key) (value []byte, buffered bool) {
	i, buffered := b.index[k]
	if !buffered {
		return nil, false
	}
	return b.writes[i].pieces[0], true
}

// create writes a key that has never existed.
func (b *writeBuffer) create(k key, value []byte) { b.createEntry(k, [3][]byte{value}, false) }

func (b *writeBuffer) createEntry(k key, pieces [3][]byte, withBody bool) {
	b.index[k] = b.add(write{key: k, pieces: pieces, created: true, withBody: withBody})
}

func (b *writeBuffer) add(w write) (index int) {
	b.writes = append(b.writes, w)
	b.bytes += w.bytes()
	if b.total += int64(w.bytes() - writeOverheadBytes + keyOverheadBytes); w.withBody {
		b.total += keyOverheadBytes
	}
	return len(b.writes) - 1
}

func (b *writeBuffer) set(k key, value []byte) {
	b.index[k] = b.add(write{key: k, pieces: [3][]byte{value}, created: b.drop(k)})
}

// delete deletes a key. cancelled is set if the key never reached the database.
func (b *writeBuffer) delete(k key) (cancelled bool) {
	if cancelled = b.drop(k); !cancelled {
		b.index[k] = b.add(write{key: k, delete: true})
	}
	return cancelled
}

// deleteEntry is delete for an entry, whose key is never used again.
func (b *writeBuffer) deleteEntry(k key, withBody bool) (cancelled bool) {
	if cancelled = b.drop(k); !cancelled {
		b.add(write{key: k, delete: true, withBody: withBody})
	}
	return cancelled
}

// minSqueezed is the fewest dropped writes that are worth a pass over the buffer.
const minSqueezed = 256

func (b *writeBuffer) drop(k key) (created bool) {
	i, ok := b.index[k]
	if !ok {
		return false
	}
	delete(b.index, k)
	created = b.writes[i].created
	b.bytes -= b.writes[i].bytes()
	b.writes[i] = write{dropped: true}
	if b.dropped++; b.dropped >= max(minSqueezed, len(b.writes)/2) {
		b.squeeze()
	}
	return created
}

func (b *writeBuffer) squeeze() {
	b.writes, b.dropped = slices.DeleteFunc(b.writes, func(w write) bool { return w.dropped }), 0
	for i := range b.writes {
		if w := &b.writes[i]; !w.delete || !w.key.isEntry() {
			b.index[w.key] = i
		}
	}
}

// writeTo commits the buffer as one batch. It sorts the keys, because a skip list inserts sorted keys fastest.
// The entries are sorted by themselves, which takes one pass if they are in order already.
func (b *writeBuffer) writeTo(kv KV) error {
	entries, others := make([]*write, 0, len(b.writes)-b.dropped), []*write(nil)
	for i := range b.writes {
		if w := &b.writes[i]; w.key.isEntry() {
			entries = append(entries, w)
		} else if !w.dropped {
			others = append(others, w)
		}
	}
	batch := kv.NewBatch(b.bytes)
	for _, writes := range [][]*write{others, entries} {
		slices.SortFunc(writes, func(a, b *write) int { return bytes.Compare(a.key[:], b.key[:]) })
		for _, w := range writes {
			pieces := w.pieces[:]
			if w.withBody {
				pieces = pieces[:2]
			}
			if err := w.addTo(batch, pieces); err != nil {
				return err
			}
		}
	}
	for _, w := range entries {
		if w.withBody {
			w.key = w.key.body()
			if err := w.addTo(batch, w.pieces[2:]); err != nil {
				return err
			}
		}
	}
	if err := b.writeTopics(batch); err != nil {
		return err
	}
	clear(b.writes)
	clear(b.index)
	b.writes, b.dropped, b.bytes = b.writes[:0], 0, 0
	return batch.Commit()
}

func (w *write) addTo(batch Batch, pieces [][]byte) error {
	if w.delete {
		return batch.Delete(w.key[:])
	}
	return batch.Set(w.key[:], pieces...)
}
