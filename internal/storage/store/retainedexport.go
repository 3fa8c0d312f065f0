package store

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// An export needs no index of the retained messages, since each message names its topic. Damage to the index therefore loses nothing.

// unretained is how far the replayed records have removed one topic's retained messages: by those that the store has applied, and by all.
type unretained struct{ applied, all model.Position }

func (r *Reader) replayUnretain(topic string, through model.Position, applied bool) {
	if r.unretained == nil {
		r.unretained = map[string]unretained{}
	}
	u := r.unretained[topic]
	if u.all = max(u.all, through); applied {
		u.applied = u.all
	}
	r.unretained[topic] = u
}

// retainedMessage emits an entry of record.RetainedQueue with its place in the index, unless a replayed record has removed it.
func (x *export) retainedMessage(put *record.Put, topic string) error {
	slot := put.Slots[0]
	if u := x.unretained[topic]; slot.Position <= u.all {
		if slot.Position > u.applied {
			x.replacedRetained++
		}
		return nil
	}
	x.holdings[slot.Queue].Intact++
	if err := x.emit(put); err != nil {
		return err
	}
	return x.emit(&record.Retain{Topic: topic, Entry: record.Ref{Slot: slot, Blob: put.Blob, Bytes: put.Bytes}})
}

// checkTopics reads the index only to notice damage, which would stop a broker.
func (x *export) checkTopics() error {
	if x.db == nil {
		return nil
	}
	it, err := x.db.NewIter(&pebble.IterOptions{LowerBound: []byte(topicsStart), UpperBound: []byte(topicsEnd)})
	if err != nil {
		return err
	}
	for ok := it.First(); ok; ok = it.Next() {
		if _, err := record.DecodeRef(x.valueOf(it)); err != nil {
			x.noteDamage("the index of retained messages cannot be read")
		}
	}
	if err := it.Close(); err != nil {
		x.noteError(err)
	}
	return nil
}
