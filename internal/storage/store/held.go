package store

import (
	"maps"
	"slices"
)

// held is the writes that have not gone to the database yet. A key that is
// created and deleted while held never reaches it, which is the fate of most
// messages when consumers keep up.
type held struct {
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
func (h *held) create(k key, pieces [3][]byte) {
	h.add(k, write{pieces: pieces, created: true})
}

func (h *held) add(k key, w write) {
	h.writes[k] = w
	h.bytes += w.bytes()
	h.total += int64(w.bytes() - writeOverheadBytes + keyOverheadBytes)
}

func (h *held) set(k key, value []byte) {
	h.add(k, write{pieces: [3][]byte{value}, created: h.drop(k)})
}

// delete reports whether the key never reached the database.
func (h *held) delete(k key) (cancelled bool) {
	if h.drop(k) {
		return true
	}
	h.add(k, write{delete: true})
	return false
}

func (h *held) drop(k key) (created bool) {
	w, ok := h.writes[k]
	if ok {
		h.bytes -= w.bytes()
		delete(h.writes, k)
	}
	return w.created
}

// writeTo commits everything as one batch, in key order, which a skip list takes fastest.
func (h *held) writeTo(kv KV) error {
	batch := kv.NewBatch(h.bytes)
	keys := slices.AppendSeq(make([]key, 0, len(h.writes)), maps.Keys(h.writes))
	slices.SortFunc(keys, compareKeys)
	var w write
	for i := range keys {
		var err error
		if w = h.writes[keys[i]]; w.delete {
			err = batch.Delete(keys[i][:])
		} else {
			err = batch.Set(keys[i][:], w.pieces[:]...)
		}
		if err != nil {
			return err
		}
	}
	clear(h.writes)
	h.bytes = 0
	return batch.Commit()
}
