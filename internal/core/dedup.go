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

// keyOf returns the digest of the message's destination and key, if it has one.
func keyOf(m *record.Message) (record.Digest, bool) {
	if !hasBrokerProperties(m) {
		return record.Digest{}, false
	}
	value := property(&m.Header, dedupProperty)
	key := textOf(value)
	if value.Kind() == primitive.KindBytes {
		key = string(value.Bytes())
	}
	if key == "" {
		return record.Digest{}, false
	}
	name := m.Destination.String()
	sum := sha256.Sum256(append(binary.AppendUvarint(nil, uint64(len(name))), name+key...))
	return record.Digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}, true
}

// hasKey reports whether the message's key has been sent to the same destination before.
func (c *Core) hasKey(m *record.Message) bool {
	digest, keyed := keyOf(m)
	_, known := c.dedup.known[digest]
	return keyed && known
}

// isRepeatedKey is hasKey, and remembers a new key, within a group.
func (c *Core) isRepeatedKey(m *record.Message) bool {
	digest, keyed := keyOf(m)
	if !keyed {
		return false
	}
	row := record.DedupRow{Digest: digest}
	w := &c.dedup
	if _, ok := w.known[row.Digest]; ok {
		return true
	}
	row.ID = c.nextPosition()
	w.add(row)
	c.saveRow(&row)
	// Two at a time, so that a window that was made smaller shrinks.
	for range min(len(w.order)-c.cfg.Limits.DedupKeys, 2) {
		oldest := popFront(&w.order)
		delete(w.known, oldest.Digest)
		c.propose(record.EraseRow(&oldest))
	}
	return false
}
