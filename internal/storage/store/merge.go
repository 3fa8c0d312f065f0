package store

import (
	"bytes"
	"errors"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// merge walks the logged and the unlogged entries of a priority level in one order. An iterator that fails ends
// early, and close returns its error.
type merge []source

// source is the entries of one space, up to the key end.
type source struct {
	space space
	it    Iterator
	end   key
	// bodies is nil until a body is read. bodyIsNext is set while no entry has been skipped since the last body.
	bodies     Iterator
	bodyIsNext bool
	// bodyKey is a field so that passing it to an iterator allocates nothing.
	bodyKey key
}

// body returns a copy of the body of the present entry.
func (s *source) body(kv KV) (body []byte, err error) {
	s.bodyKey = key(s.it.Key()).body()
	if s.bodies == nil {
		low, high := s.bodyKey, s.end.body()
		if s.bodies, err = kv.Iterate(low[:], high[:]); err != nil {
			return nil, err
		}
	}
	found := func(valid bool) bool { return valid && bytes.Equal(s.bodies.Key(), s.bodyKey[:]) }
	if (!s.bodyIsNext || !found(s.bodies.Next())) && !found(s.bodies.SeekGE(s.bodyKey[:])) {
		return nil, errors.New("the body is missing")
	}
	s.bodyIsNext = true
	body, err = s.bodies.ValueAndErr()
	return bytes.Clone(body), err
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
	for i := range m {
		if s := &m[i]; s.it.Valid() && placeOf(s.it.Key()).Compare(p) < 0 {
			k := entryKey(s.space, l, p)
			s.it.SeekGE(k[:])
			s.bodyIsNext = false
		}
	}
}

func (m merge) close() (err error) {
	for _, s := range m {
		if err = errors.Join(err, s.it.Close()); s.bodies != nil {
			err = errors.Join(err, s.bodies.Close())
		}
	}
	return err
}
