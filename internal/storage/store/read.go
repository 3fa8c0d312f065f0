package store

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// A page ends after the store has looked at this much, even if nothing matched. So a search of a deep queue never
// holds up the writes behind it for long.
const (
	maxScanEntries = 2048
	maxScanBytes   = 4 << 20
)

// Read returns a page that reflects everything applied so far.
func (s *Store) Read(r record.Read) (page record.Page, err error) {
	if len(r.Only) > 0 {
		r.From = record.Place{Position: r.Only[0]}
		r.To = record.Place{Position: r.Only[len(r.Only)-1] + 1}
	}
	var merged merge
	defer func() {
		if err = errors.Join(err, merged.close()); err != nil {
			err = fmt.Errorf("read queue %d: %w", r.Level.Queue, err)
		}
	}()
	for _, sp := range []space{logged, unlogged} {
		if err := s.addSource(&merged, sp, r); err != nil {
			return page, err
		}
	}
	only := r.Only
	var pageBytes, scanBytes int
	for scanned := 0; ; scanned++ {
		source, place := merged.first()
		if source == nil || place.Compare(r.To) >= 0 {
			page.Next, page.Done, page.NextDue = r.To, true, place.Due
			return page, nil
		}
		if scanned > 0 && pageBytes >= r.MaxBytes || scanned == maxScanEntries || scanBytes >= maxScanBytes {
			page.Next = place
			return page, nil
		}
		for len(only) > 0 && only[0] < place.Position {
			only = only[1:]
		}
		if len(only) > 0 && only[0] > place.Position {
			merged.seek(r.Level, record.Place{Position: only[0]})
			continue
		}
		value, err := source.it.ValueAndErr()
		if err != nil {
			return page, err
		}
		scanBytes += len(value)
		entry, err := decodeEntry(value)
		if err != nil {
			return page, fmt.Errorf("position %d: %w", place.Position, err)
		}
		if r.Filter == nil || r.Filter(&entry.Message.Header, place.Position) {
			if r.MaxEntryBytes > 0 && int(entry.Bytes) > r.MaxEntryBytes {
				page.Next, page.NextBytes = place, int(entry.Bytes)
				return page, nil
			}
			entry.Slot, entry.Unlogged = record.Slot{Level: r.Level, Place: place}, source.space == unlogged
			if err := s.copyOut(&entry, source.space, r.HeadersOnly); err != nil {
				return page, err
			}
			page.Entries = append(page.Entries, entry)
			pageBytes += entry.Message.Bytes()
		} else {
			page.Expiration = model.Earlier(page.Expiration, entry.Message.Expiration)
		}
		source.it.Next()
	}
}

// addSource adds an iterator over one space's entries of the priority level. The iterator has both bounds set, so
// that it does not step over tombstones outside the range.
func (s *Store) addSource(m *merge, sp space, r record.Read) error {
	l := s.levels[levelID{sp, r.Level}]
	if l == nil || l.Depth == 0 || r.UnloggedOnly && sp != unlogged {
		return nil
	}
	if l.dirty {
		if err := s.WriteOut(); err != nil {
			return err
		}
	}
	from := r.From
	if from.Compare(l.Head) < 0 {
		from = l.Head
	}
	low, high := entryKey(sp, r.Level, from), entryKey(sp, r.Level, r.To)
	if r.Level.Queue == record.ScheduleID {
		high = levelEnd(sp, r.Level)
	}
	if compareKeys(low, high) >= 0 {
		return nil
	}
	it, err := s.kv.Iterate(low[:], high[:])
	if err != nil {
		return err
	}
	it.SeekGE(low[:])
	*m = append(*m, source{sp, it})
	return nil
}

// decodeEntry returns an entry that aliases value.
func decodeEntry(value []byte) (record.Entry, error) {
	var blob, size, headerLength, inline uint64
	rest, err := uvarints(value, &blob, &size, &headerLength, &inline)
	if err != nil || headerLength > uint64(len(rest)) {
		return record.Entry{}, record.ErrMalformed
	}
	m := new(model.Message)
	if inline != 0 {
		m.Content = rest[headerLength:]
	}
	ref := record.Ref{Blob: record.BlobID(blob), Bytes: uint32(size)}
	return record.Entry{Ref: ref, Message: m}, record.DecodeHeader(&m.Header, rest[:headerLength])
}

// copyOut copies an entry's bytes out of the iterator's memory, and reads its blob's content.
func (s *Store) copyOut(e *record.Entry, sp space, headersOnly bool) (err error) {
	m := e.Message
	m.Properties, m.Content = bytes.Clone(m.Properties), bytes.Clone(m.Content)
	if a := m.Advisory; a != nil && a.Message != nil {
		a.Message.Properties = bytes.Clone(a.Message.Properties)
	}
	if e.Blob == 0 || headersOnly {
		return nil
	}
	low, high := partKey(sp, e.Blob, 0), partKey(sp, e.Blob+1, 0)
	it, err := s.kv.Iterate(low[:], high[:])
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	m.Content = make([]byte, 0, e.Bytes)
	for ok := it.SeekGE(low[:]); ok; ok = it.Next() {
		part, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		m.Content = append(m.Content, part...)
	}
	if len(m.Content) == 0 {
		return fmt.Errorf("position %d: blob %d is missing", e.Position, e.Blob)
	}
	return nil
}

// merge walks the logged and the unlogged entries of a priority level in one order. An iterator that fails ends
// early, and close returns its error.
type merge []source

type source struct {
	space space
	it    Iterator
}

func (m merge) first() (first *source, place record.Place) {
	for i := range m {
		if !m[i].it.Valid() {
			continue
		}
		if p := placeOf(m[i].it.Key()); first == nil || p.Compare(place) < 0 {
			first, place = &m[i], p
		}
	}
	return first, place
}

func (m merge) seek(l record.Level, p record.Place) {
	for _, s := range m {
		if s.it.Valid() && placeOf(s.it.Key()).Compare(p) < 0 {
			k := entryKey(s.space, l, p)
			s.it.SeekGE(k[:])
		}
	}
}

func (m merge) close() (err error) {
	for _, s := range m {
		err = errors.Join(err, s.it.Close())
	}
	return err
}
