package broker

import (
	"crypto/sha256"
	"encoding/binary"
	"hash/fnv"

	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	// dedupProperty holds an application's own key for a message, as in Artemis.
	dedupProperty = "_AMQ_DUPL_ID"
	// deliveredKeyProperty repeats the key in each message that the broker hands out. An application
	// that sends such a message on copies both properties, which shows that it did not choose the key.
	deliveredKeyProperty = "_AMQ_DELIVERED_DUPL_ID"
	// maxKeyBytes leaves room in a frame for the second copy of the key.
	maxKeyBytes = 4096
)

func keyText(v primitive.Value) string {
	if v.Kind() == primitive.KindBytes {
		return string(v.Bytes())
	}
	return textOf(v)
}

// chosenKey returns the key that the message's sender chose, or "".
func chosenKey(m *record.Message) string {
	if !hasBrokerProperties(m) {
		return ""
	}
	key := keyText(property(&m.Header, dedupProperty))
	if key == "" || key == keyText(property(&m.Header, deliveredKeyProperty)) {
		return ""
	}
	return key
}

func checkKey(m *record.Message) error {
	if n := len(chosenKey(m)); n > maxKeyBytes {
		return Refuse(MessageInvalid, "%s is %d bytes long, and the limit is %d: use a hash of it", dedupProperty, n, maxKeyBytes)
	}
	return nil
}

// withKeyDelivered returns the message as a client is to see it.
func withKeyDelivered(m *record.Message) *record.Message {
	if key := chosenKey(m); key == "" || len(key) > maxKeyBytes {
		return m
	}
	return withProperties(m, primitive.Map{deliveredKeyProperty: property(&m.Header, dedupProperty)})
}

func digestOf(text []byte) record.Digest {
	sum := sha256.Sum256(text)
	return record.Digest{binary.BigEndian.Uint64(sum[:]), binary.BigEndian.Uint64(sum[8:])}
}

// keyOf returns the digest of the message's destination and chosen key, if it has one.
func keyOf(m *record.Message) (record.Digest, bool) {
	key := chosenKey(m)
	if key == "" {
		return record.Digest{}, false
	}
	name := m.Destination.String()
	return digestOf(append(binary.AppendUvarint(nil, uint64(len(name))), name+key...)), true
}

// hasKey reports whether the message's key has been sent to the same destination before.
func (c *Core) hasKey(m *record.Message) bool {
	digest, keyed := keyOf(m)
	return keyed && c.dedup.has(digest)
}

// temporaryShare is the one share of the window that all temporary destinations have together.
const temporaryShare = 1

// isRepeatedKey is hasKey, and remembers a new key, within a group.
func (c *Core) isRepeatedKey(m *record.Message) bool {
	digest, keyed := keyOf(m)
	if !keyed || c.dedup.has(digest) {
		return keyed
	}
	// The key of a temporary destination is not stored, and so its row has no id.
	row := record.DedupRow{Digest: digest, Destination: temporaryShare}
	if !onlyTemporary(m.Destination) {
		h := fnv.New64a()
		_, _ = h.Write([]byte(m.Destination.String())) // a hash never fails
		row.ID, row.Destination = c.nextPosition(), h.Sum64()
		c.saveRow(&row)
	}
	c.dedup.add(row, c.cfg.Limits.DedupKeys)
	// Two at a time, so that a window that was made smaller shrinks.
	for range 2 {
		if old, ok := c.dedup.evict(c.cfg.Limits.DedupKeys); ok && old.ID != 0 {
			c.propose(record.EraseRow(&old))
		}
	}
	return false
}

// saveKeysAgain stores the destinations of keys that were saved in format 1, a slice per commit.
func (c *Core) saveKeysAgain(rows []record.DedupRow) {
	n := min(len(rows), holdSlice)
	for _, row := range rows[:n] {
		if row.ID != 0 && row.Destination != 0 && c.dedup.has(row.Digest) {
			c.saveRow(&row)
		}
	}
	if n < len(rows) {
		c.whenCommitted(func() { c.saveKeysAgain(rows[n:]) })
	}
}
