package dedup

import (
	"encoding/binary"
	"hash/fnv"
	"slices"

	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/broker/memory"
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// digestOf returns the digest of the message's destination and key, if the message has a key.
func digestOf(m *model.Message) (record.Digest, bool) {
	key := model.DedupKey(m)
	if key == "" {
		return record.Digest{}, false
	}
	name := storedName(m.Destination)
	return record.DigestOf(append(binary.AppendUvarint(nil, uint64(len(name))), name+key...)), true
}

// storedName is the text of a destination that goes into stored digests, so it must never change.
func storedName(d model.Destination) string { return d.Kind.Prefix() + d.Name }

// HasKey reports whether the message's key has been sent to the same destination before.
func (x *Index) HasKey(m *model.Message) bool {
	digest, keyed := digestOf(m)
	return keyed && x.keys.has(digest)
}

// temporaryShare is the one share of the window that all temporary destinations have together.
const temporaryShare = 1

// AddKey remembers the message's key, if it has one. It reports false if the key is a repeat.
func (x *Index) AddKey(ch *commit.Change, m *model.Message) bool {
	digest, keyed := digestOf(m)
	if !keyed || x.keys.has(digest) {
		return !keyed
	}
	// The key of a temporary destination is not stored, so its row has no id.
	row := record.DedupRow{Digest: digest, Destination: temporaryShare}
	if !model.OnlyTemporary(m.Destination) {
		h := fnv.New64a()
		_, _ = h.Write([]byte(storedName(m.Destination))) // a hash never fails
		row.ID, row.Destination = x.log.NextPosition(), h.Sum64()
		ch.Save(&row)
	}
	x.keys.add(row)
	// Up to two keys go for each new one, so that the window shrinks if its limit was lowered.
	for range 2 {
		if old, ok := x.keys.evict(); ok && old.ID != 0 {
			ch.Erase(&old)
		}
	}
	return true
}

// SaveForFormat2 stores the keys again, with the destinations that format 1 left out.
func (x *Index) SaveForFormat2() {
	commit.InSlices(x.log, x.keys.rows(), func(ch *commit.Change, row record.DedupRow) {
		if row.ID != 0 && row.Destination != 0 && x.keys.has(row.Digest) {
			ch.Save(&row)
		}
	}, func() {})
}

// keyWindow is the keys that the broker remembers, at most twice its limit.
//
// The latest keys of the whole broker are always kept, up to the limit. Up to the same number of older
// keys are also kept. When there are too many, the destination with the most keys loses its oldest.
// A flood of keys to one destination therefore pushes out only that destination's own.
// Equal shares alone would not do: the stale keys of thousands of idle destinations would leave a busy one almost none.
type keyWindow struct {
	pool   *memory.Pool
	limit  int
	known  map[record.Digest]struct{}
	latest []record.DedupRow
	shares map[uint64]*keyShare
	// largest has the shares that have older keys, the one with the most keys first. older counts those keys.
	largest container.Heap[*keyShare]
	older   int
}

// keyShare is one destination's part of the window.
type keyShare struct {
	container.Slot
	// keys counts the destination's keys in both latest and older.
	keys  int
	older []record.DedupRow
}

// Before implements container.Ranked.
func (s *keyShare) Before(other *keyShare) bool { return s.keys > other.keys }

func (w *keyWindow) has(digest record.Digest) bool {
	_, ok := w.known[digest]
	return ok
}

func (w *keyWindow) add(row record.DedupRow) {
	w.known[row.Digest] = struct{}{}
	w.pool.Add(memory.Duplicates, memory.DedupKeyBytes)
	w.latest = append(w.latest, row)
	s := w.shares[row.Destination]
	if s == nil {
		s = new(keyShare)
		w.shares[row.Destination] = s
	}
	if s.keys++; s.InHeap() {
		w.largest.Put(s)
	}
	if len(w.latest) <= w.limit {
		return
	}
	row = container.PopFront(&w.latest)
	s = w.shares[row.Destination]
	w.older++
	if s.older = append(s.older, row); !s.InHeap() {
		w.largest.Put(s)
	}
}

func (w *keyWindow) rows() []record.DedupRow {
	rows := slices.Clone(w.latest)
	for _, s := range w.largest.Items() {
		rows = append(rows, s.older...)
	}
	return rows
}

// evict forgets one key if the window, or a destination, has too many.
func (w *keyWindow) evict() (record.DedupRow, bool) {
	if w.largest.Len() == 0 || w.older <= w.limit && w.largest.Items()[0].keys <= w.limit {
		return record.DedupRow{}, false
	}
	s := w.largest.Items()[0]
	row := container.PopFront(&s.older)
	w.older--
	delete(w.known, row.Digest)
	w.pool.Add(memory.Duplicates, -memory.DedupKeyBytes)
	if s.keys--; len(s.older) > 0 {
		w.largest.Put(s)
	} else {
		w.largest.Remove(s)
		s.older = nil
	}
	if s.keys == 0 {
		delete(w.shares, row.Destination)
	}
	return row, true
}
