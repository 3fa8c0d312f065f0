package world

import (
	"bytes"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// database stands in for Pebble, which has goroutines of its own. It keeps the
// promise of store.KV and no more: the end of a process forgets what was not flushed.
type database struct {
	live, flushed version
	// flushing takes the time of a flush, and written may start one unasked. Both may be nil.
	flushing func() error
	written  func()
	// damaged is a key that fails its checksum, or empty.
	damaged string
}

// version never changes, so that a flush, an iterator and a snapshot need no copy.
type version struct {
	pairs  []*pair
	serial int
	// digest is the same wherever the replicated state is.
	digest uint64
}

type pair struct {
	key    string
	value  []byte // nil in a batch deletes
	digest uint64
}

// The layout is drawn at store's key type.
const (
	durableSpace = 'd'
	laneTable    = 'l'
)

func newPair(key, value []byte) *pair {
	p := &pair{key: string(key), value: value}
	if key[0] != durableSpace {
		return p
	}
	if lane := new(record.LaneState); key[1] == laneTable && lane.Decode(value) == nil {
		// The head is a hint, which depends on when a store wrote its batches.
		lane.Head = record.Place{}
		value = lane.Encode()
	}
	sum := crc32.ChecksumIEEE(key)
	p.digest = uint64(sum)<<32 | uint64(crc32.Update(sum, crc32.IEEETable, value))
	return p
}

func search(pairs []*pair, key string) (int, bool) {
	return slices.BinarySearchFunc(pairs, key, func(p *pair, key string) int { return strings.Compare(p.key, key) })
}

func (v version) between(low, high []byte) []*pair {
	from, _ := search(v.pairs, string(low))
	to, _ := search(v.pairs, string(high))
	return v.pairs[from:max(from, to)]
}

func (db *database) get(v version, key []byte) ([]byte, error) {
	i, found := search(v.pairs, string(key))
	switch {
	case !found:
		return nil, nil
	case v.pairs[i].key == db.damaged:
		return nil, store.ErrDamaged
	}
	return bytes.Clone(v.pairs[i].value), nil
}

func (db *database) Get(key []byte) ([]byte, error)        { return db.get(db.live, key) }
func (db *database) GetFlushed(key []byte) ([]byte, error) { return db.get(db.flushed, key) }
func (db *database) NewBatch(int) store.Batch              { return &batch{db: db} }
func (*database) DiskBytes() uint64                        { return 0 }
func (*database) Close() error                             { return nil }

func (db *database) Iterate(low, high []byte) (store.Iterator, error) {
	return &iterator{pairs: db.live.between(low, high), damaged: db.damaged}, nil
}

func (db *database) DeleteRange(low, high []byte) error {
	b := &batch{db: db}
	for _, p := range db.live.between(low, high) {
		b.writes = append(b.writes, &pair{key: p.key})
	}
	return b.Commit()
}

func (db *database) Flush() error {
	v := db.live
	if db.flushing != nil {
		if err := db.flushing(); err != nil {
			return err
		}
	}
	if v.serial > db.flushed.serial {
		db.flushed = v
	}
	return nil
}

type batch struct {
	db     *database
	writes []*pair
}

func (b *batch) Set(key []byte, pieces ...[]byte) error {
	b.writes = append(b.writes, newPair(key, bytes.Join(pieces, nil)))
	if p := b.writes[len(b.writes)-1]; p.value == nil {
		p.value = []byte{}
	}
	return nil
}

func (b *batch) Delete(key []byte) error {
	b.writes = append(b.writes, &pair{key: string(key)})
	return nil
}

func (b *batch) Commit() error {
	v := &b.db.live
	v.pairs = append(make([]*pair, 0, len(v.pairs)+len(b.writes)), v.pairs...)
	v.serial++
	for _, p := range b.writes {
		from, found := search(v.pairs, p.key)
		if found {
			v.digest -= v.pairs[from].digest
			v.pairs = slices.Delete(v.pairs, from, from+1)
		}
		if p.value != nil {
			v.digest += p.digest
			v.pairs = slices.Insert(v.pairs, from, p)
		}
	}
	if b.db.written != nil {
		b.db.written()
	}
	return nil
}

// iterator ends early at damage, as Pebble's does, and says why when it is closed.
type iterator struct {
	pairs   []*pair
	at      int
	damaged string
	err     error
}

func (it *iterator) SeekGE(key []byte) bool {
	it.at, _ = search(it.pairs, string(key))
	return it.Valid()
}

func (it *iterator) Next() bool {
	it.at++
	return it.Valid()
}

func (it *iterator) Valid() bool {
	if it.at < len(it.pairs) && it.pairs[it.at].key == it.damaged {
		it.err = store.ErrDamaged
	}
	return it.err == nil && it.at < len(it.pairs)
}

func (it *iterator) Key() []byte                  { return []byte(it.pairs[it.at].key) }
func (it *iterator) ValueAndErr() ([]byte, error) { return it.pairs[it.at].value, nil }
func (it *iterator) Close() error                 { return it.err }
