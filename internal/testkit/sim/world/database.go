package world

import (
	"bytes"
	"context"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// database stands in for Pebble, which has goroutines of its own. It keeps the
// promise of store.KV and no more: the end of a process forgets what was not flushed.
type database struct {
	live, flushed version
	// damaged is a key that fails its checksum, or empty.
	damaged string
	// user is the process that has the database open, or had it open last. It is nil for a checkpoint.
	user   *process
	closed bool
	// failed is told of a flush that fails.
	failed func(error)
}

// databases implements node.Databases. A database hangs on the inode of its directory, and so moves with that directory.
type databases struct{ p *process }

func (d databases) Open(cfg store.PebbleConfig) (node.Database, error) {
	m := d.p.machine
	dir := m.disk.lookup(cfg.Dir)
	if dir.db == nil {
		dir.db = new(database)
	}
	db := dir.db
	db.live, db.user, db.closed, db.failed = db.flushed, d.p, false, cfg.Failed
	m.db = db
	return db, nil
}

func (d databases) Inspect(_ context.Context, _ vfs.FS, dir string) (store.Applied, record.Format, error) {
	checkpoint := *d.p.machine.disk.lookup(dir).db
	if _, found := search(checkpoint.live.pairs, checkpoint.damaged); found {
		return store.Applied{}, 0, store.ErrDamaged
	}
	s, err := store.Open(&checkpoint, 0)
	d.p.must(err)
	format, err := store.FormatOf(&checkpoint)
	return s.Applied(), format, err
}

// checkOpen stands for Pebble's panic.
func (db *database) checkOpen() {
	if db.closed {
		db.user.violate(Stopped, "node %s uses a database that it has closed", db.user.machine.Name)
	}
}

// version never changes, so that a flush, an iterator and a snapshot need no copy.
type version struct {
	pairs  []*pair
	serial int
	// applied is the last entry of the log that the pairs reflect.
	applied uint64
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
	metaTable    = 'm'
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
	db.checkOpen()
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
func (*database) Ranges(int64) []store.Range               { return make([]store.Range, 1) }
func (*database) Tidy()                                    {}

func (db *database) Close() error {
	db.closed = true
	return nil
}

func (db *database) Iterate(low, high []byte) (store.Iterator, error) {
	db.checkOpen()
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
	db.checkOpen()
	v, disk := db.live, db.user.machine.disk
	err := disk.sync()
	if db.checkOpen(); err == nil && disk.full() {
		err = errDiskFull
	}
	if err != nil {
		db.failed(err)
	} else if v.serial > db.flushed.serial {
		db.flushed = v
	}
	return err
}

func (db *database) Checkpoint(dir string) error {
	if err := db.Flush(); err != nil {
		return err
	}
	disk := db.user.machine.disk
	err := disk.MkdirAll(dir, 0)
	disk.lookup(dir).db = &database{live: db.flushed, flushed: db.flushed, damaged: db.damaged}
	return err
}

var compactions = feat("node: store compacted for lack of room")

// Compact only takes time, since this database keeps no garbage.
func (db *database) Compact(context.Context, store.Range) error {
	db.user.count(compactions)
	db.user.machine.disk.awaitSync()
	db.checkOpen()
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
	b.db.checkOpen()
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
			if p.key[0] == durableSpace && p.key[1] == metaTable {
				v.applied, _ = binary.Uvarint(p.value)
			}
			v.digest += p.digest
			v.pairs = slices.Insert(v.pairs, from, p)
		}
	}
	if p := b.db.user; p != nil {
		p.replicas.checkStore(p.machine, *v)
		if p.oneIn(p.plan.batchesPerFlush) && !p.machine.disk.full() {
			b.db.flushed = *v
		}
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
