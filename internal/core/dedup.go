package core

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/keelmq/keelmq/internal/primitive"
	"github.com/keelmq/keelmq/internal/record"
)

// dedupProperty holds an application's own key for a message, as in Artemis.
const dedupProperty = "_AMQ_DUPL_ID"

// dedupWindow is the latest keys that the broker has accepted.
type dedupWindow struct {
	known map[record.Digest]struct{}
	order []record.DedupRow
}

func (w *dedupWindow) add(row record.DedupRow) {
	if w.known == nil {
		w.known = map[record.Digest]struct{}{}
	}
	w.known[row.Digest] = struct{}{}
	w.order = append(w.order, row)
}

// isRepeatedKey reports whether the message's key has been sent to the same
// destination before. If not, it remembers the key, within a group.
func (c *Core) isRepeatedKey(m *record.Message) bool {
	if !hasBrokerProperties(m) {
		return false
	}
	value := property(&m.Header, dedupProperty)
	key := textOf(value)
	if value.Kind() == primitive.KindBytes {
		key = string(value.Bytes())
	}
	if key == "" {
		return false
	}
	name := m.Destination.String()
	sum := sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(name))), name+key...))
	row := record.DedupRow{Digest: record.Digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}}
	w := &c.dedup
	if _, ok := w.known[row.Digest]; ok {
		return true
	}
	row.ID = c.nextPosition()
	w.add(row)
	c.propose(record.SaveRow(&row))
	// Two at a time, so that a window that was made smaller shrinks.
	for range min(len(w.order)-c.cfg.Limits.DedupKeys, 2) {
		oldest := popFront(&w.order)
		delete(w.known, oldest.Digest)
		c.propose(record.EraseRow(&oldest))
	}
	return false
}
