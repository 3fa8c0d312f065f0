package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// A retained message is an entry of record.RetainedQueue, and a key in topicTable names that entry.

// maxScanTopics ends a page, even if nothing matched. Each topic may cost a seek.
const maxScanTopics = 512

// retainedEntry returns the entry that is a topic's retained message.
func (s *Store) retainedEntry(k topicKey) (ref record.Ref, found bool, err error) {
	value, isBuffered := s.buffer.topics[k]
	if !isBuffered {
		value, err = s.kv.Get([]byte(k))
	}
	if err != nil || value == nil {
		return ref, false, err
	}
	ref, err = record.DecodeRef(value)
	return ref, err == nil, err
}

func (s *Store) retain(op *record.Retain) error {
	k := keyOfTopic(op.Topic)
	old, found, err := s.retainedEntry(k)
	switch {
	case err != nil:
		return err
	case found && old.Position > op.Entry.Position: // only a salvage has messages out of order
		return s.remove(logged, op.Entry)
	case found:
		err = s.remove(logged, old)
	}
	s.buffer.setTopic(k, record.EncodeRef(op.Entry))
	return err
}

func (s *Store) unretain(op *record.Unretain) error {
	k := keyOfTopic(op.Topic)
	old, found, err := s.retainedEntry(k)
	if !found || old.Position > op.Through {
		return err
	}
	s.buffer.setTopic(k, nil)
	s.deletedBytes += uint64(len(k))
	return s.remove(logged, old)
}

func (b *writeBuffer) setTopic(k topicKey, value []byte) {
	if b.topics == nil {
		b.topics = map[topicKey][]byte{}
	}
	b.topics[k] = value
	b.bytes += writeOverheadBytes + len(k) + len(value)
	b.total += int64(keyOverheadBytes + len(k) + len(value))
}

func (b *writeBuffer) writeTopics(batch Batch) (err error) {
	for _, k := range slices.Sorted(maps.Keys(b.topics)) {
		if value := b.topics[k]; value == nil {
			err = batch.Delete([]byte(k))
		} else {
			err = batch.Set([]byte(k), value)
		}
		if err != nil {
			return err
		}
	}
	b.topics = nil
	return nil
}

// readRetained answers a Read of retained messages.
func (p *pageReader) readRetained() (_ record.Page, err error) {
	switch topics := p.Retained.Topics; {
	case model.IsPattern(topics):
		err = p.readMatching(parseTopicPattern(topics))
	case topics == "" || keyOfTopic(topics) < keyOfTopic(p.Retained.From):
		p.page.Done = true
	default:
		err = p.readTopic(topics)
	}
	if err != nil {
		return p.page, fmt.Errorf("read the retained messages of %.200q: %w", p.Retained.Topics, err)
	}
	for _, id := range [...]record.Level{record.LastingRetained, record.ExpiringRetained} {
		if l := p.store.levels[levelID{logged, id}]; l != nil {
			p.page.Retained.Totals.Add(&l.LevelState)
		}
	}
	return p.page, nil
}

func (p *pageReader) readTopic(topic string) error {
	ref, found, err := p.store.retainedEntry(keyOfTopic(topic))
	if p.page.Done, p.page.Retained.Next = true, topic; found {
		p.page.Done, err = p.visitRetained(ref)
	}
	return err
}

func (p *pageReader) readMatching(pattern topicPattern) (err error) {
	if len(p.store.buffer.topics) > 0 {
		if err := p.store.WriteOut(); err != nil {
			return err
		}
	}
	low, high := pattern.bounds()
	if low = max(low, keyOfTopic(p.Retained.From)); low >= high {
		p.page.Done = true
		return nil
	}
	it, err := p.store.kv.Iterate([]byte(low), []byte(high))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for ok, steps := it.SeekGE([]byte(low)), 0; ok; steps++ {
		k := topicKey(it.Key())
		if p.scanned > 0 && p.pageBytes >= p.MaxBytes || steps == maxScanTopics || p.scanBytes >= maxScanBytes || p.Meter.PageIsFull() {
			p.page.Retained.Next = k.name()
			return nil
		}
		if next := pattern.firstFrom(k); next != k {
			ok = next < high && it.SeekGE([]byte(next))
			continue
		}
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		ref, err := record.DecodeRef(value)
		if err != nil {
			return err
		}
		if passed, err := p.visitRetained(ref); !passed {
			p.page.Retained.Next = k.name()
			return err
		}
		p.scanned++
		ok = it.Next()
	}
	p.page.Done = true
	return nil
}

// visitRetained is visit for the entry that the index names.
func (p *pageReader) visitRetained(ref record.Ref) (passed bool, err error) {
	p.Level, p.From, p.To = ref.Level, ref.Place, ref.Next()
	if err = p.addSource(logged); err == nil {
		if source, place := p.merged.first(); source == nil {
			err = fmt.Errorf("position %d is missing", ref.Position)
		} else {
			passed, err = p.visit(source, place)
		}
	}
	err = errors.Join(err, p.merged.close())
	p.merged = p.merged[:0]
	return passed && err == nil, err
}
