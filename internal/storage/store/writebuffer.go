package store

import (
	"maps"
	"slices"
)

// writeBuffer holds the writes that have not gone to the database yet. A key that is created and deleted while it
// is buffered never reaches the database. While consumers keep up, that is true of most messages.
type writeBuffer struct {
	writes map[key]write
	bytes  int
	// total is the size that all writes so far would take on disk.
	total int64
}

type write struct {
	pieces [3][]byte
	delete bool
	// created is set if the database is known not to have the key.
	created bool
}

// What a write takes besides its value, in memory and on disk.
const (
	writeOverheadBytes = 160
	keyOverheadBytes   = 48
)

func (w *write) bytes() int {
	return writeOverheadBytes + len(w.pieces[0]) + len(w.pieces[1]) + len(w.pieces[2])
}

// create writes a key that has never existed.
func (b *writeBuffer) create(k key, pieces [3][]byte) {
	b.add(k, write{pieces: pieces, created: true})
}

func (b *writeBuffer) add(k key, w write) {
	b.writes[k] = w
	b.bytes += w.bytes()
	b.total += int64(w.bytes() - writeOverheadBytes + keyOverheadBytes)
}

func (b *writeBuffer) set(k key, value []byte) {
	b.add(k, write{pieces: [3][]byte{value}, created: b.drop(k)})
}

// delete deletes a key. cancelled is set if the key never reached the database.
func (b *writeBuffer) delete(k key) (cancelled bool) {
	if b.drop(k) {
		return true
	}
	b.add(k, write{delete: true})
	return false
}

func (b *writeBuffer) drop(k key) (created bool) {
	w, ok := b.writes[k]
	if ok {
		b.bytes -= w.bytes()
		delete(b.writes, k)
	}
	return w.created
}

// writeTo commits the buffer as one batch. It sorts the keys, because a skip list inserts sorted keys fastest.
func (b *writeBuffer) writeTo(kv KV) error {
	batch := kv.NewBatch(b.bytes)
	keys := slices.AppendSeq(make([]key, 0, len(b.writes)), maps.Keys(b.writes))
	slices.SortFunc(keys, compareKeys)
	var w write
	for i := range keys {
		var err error
		if w = b.writes[keys[i]]; w.delete {
			err = batch.Delete(keys[i][:])
		} else {
			err = batch.Set(keys[i][:], w.pieces[:]...)
		}
		if err != nil {
			return err
		}
	}
	clear(b.writes)
	b.bytes = 0
	return batch.Commit()
}
