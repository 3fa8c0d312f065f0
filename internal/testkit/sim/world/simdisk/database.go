package simdisk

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

// Database stands in for Pebble, which has goroutines of its own. It keeps the
// promise of store.KV and no more: the end of a process forgets what was not flushed.
type Database struct {
	live, flushed Version
	// damaged is a key that fails its checksum, or empty.
	damaged string
	// disk is set once a node has opened the database.
	disk   *Disk
	closed bool
	// failed is told of a flush that fails.
	failed func(error)
}

// Databases implements node.Databases. A database hangs on the inode of its directory, and so moves with that directory.
type Databases struct{ Disk *Disk }

func (d Databases) Open(cfg store.PebbleConfig) (node.Database, error) {
	dir := d.Disk.lookup(cfg.Dir)
	if dir.db == nil {
		dir.db = new(Database)
	}
	db := dir.db
	db.live, db.disk, db.closed, db.failed = db.flushed, d.Disk, false, cfg.Failed
	d.Disk.DB = db
	return db, nil
}

func (d Databases) Inspect(_ context.Context, _ vfs.FS, dir string) (store.Applied, record.Format, error) {
	checkpoint := d.Disk.ReadCheckpoint(dir)
	if _, found := search(checkpoint.live.pairs, checkpoint.damaged); found {
		return store.Applied{}, 0, store.ErrDamaged
	}
	s, err := store.Open(checkpoint, 0)
	if err != nil {
		return store.Applied{}, 0, err
	}
	format, err := store.FormatOf(checkpoint)
	return s.Applied(), format, err
}

// ReadCheckpoint returns a copy of the checkpoint in dir.
func (d *Disk) ReadCheckpoint(dir string) *Database { return new(*d.lookup(dir).db) }

// SaveCheckpoint puts a checkpoint into dir, which exists, and syncs it.
func (d *Disk) SaveCheckpoint(dir string, checkpoint *Database) error {
	if d.full() {
		return errDiskFull
	}
	d.lookup(dir).db = checkpoint
	return d.sync()
}

// DamageStore makes one flushed key fail its checksum. It reports false if there is none.
func (d *Disk) DamageStore() bool {
	pairs := d.DB.flushed.pairs
	if len(pairs) > 0 {
		d.DB.damaged = pick(d, pairs...).key
	}
	return len(pairs) > 0
}

func (db *Database) Damaged() bool    { return db.damaged != "" }
func (db *Database) Mend()            { db.damaged = "" }
func (db *Database) Live() Version    { return db.live }
func (db *Database) Flushed() Version { return db.flushed }

// checkOpen panics as Pebble does.
func (db *Database) checkOpen() {
	if db.closed {
		panic("the database is closed")
	}
}

// Version never changes, so that a flush, an iterator and a snapshot need no copy.
type Version struct {
	pairs  []*pair
	serial int
	// Applied is the last entry of the log that the pairs reflect.
	Applied uint64
	// Digest is the same wherever the replicated state is.
	Digest uint64
}

type pair struct {
	key    string
	value  []byte // nil in a batch deletes
	digest uint64
}

// The layout is drawn at store's key type.
const (
	durableSpace = 'd'
	levelTable   = 'l'
	metaTable    = 'm'
)

func newPair(key, value []byte) *pair {
	p := &pair{key: string(key), value: value}
	if key[0] != durableSpace {
		return p
	}
	if level := new(record.LevelState); key[1] == levelTable && level.Decode(value) == nil {
		// The head is a hint, which depends on when a store wrote its batches.
		level.Head = record.Place{}
		value = level.Encode()
	}
	sum := crc32.ChecksumIEEE(key)
	p.digest = uint64(sum)<<32 | uint64(crc32.Update(sum, crc32.IEEETable, value))
	return p
}

func search(pairs []*pair, key string) (int, bool) {
	return slices.BinarySearchFunc(pairs, key, func(p *pair, key string) int { return strings.Compare(p.key, key) })
}

func (v Version) between(low, high []byte) []*pair {
	from, _ := search(v.pairs, string(low))
	to, _ := search(v.pairs, string(high))
	return v.pairs[from:max(from, to)]
}

func (db *Database) get(v Version, key []byte) ([]byte, error) {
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

func (db *Database) Get(key []byte) ([]byte, error)        { return db.get(db.live, key) }
func (db *Database) GetFlushed(key []byte) ([]byte, error) { return db.get(db.flushed, key) }
func (db *Database) NewBatch(int) store.Batch              { return &batch{db: db} }
func (*Database) DiskBytes() uint64                        { return 0 }
func (*Database) Ranges(int64) []store.Range               { return make([]store.Range, 1) }
func (*Database) MemoryBytes() int64                       { return 0 }
func (*Database) CompactIfDue()                            {}

func (db *Database) Close() error {
	db.closed = true
	return nil
}

func (db *Database) Iterate(low, high []byte) (store.Iterator, error) {
	db.checkOpen()
	return &iterator{pairs: db.live.between(low, high), damaged: db.damaged}, nil
}

func (db *Database) DeleteRange(low, high []byte) error {
	b := &batch{db: db}
	for _, p := range db.live.between(low, high) {
		b.writes = append(b.writes, &pair{key: p.key})
	}
	return b.Commit()
}

func (db *Database) Flush() error {
	db.checkOpen()
	v, disk := db.live, db.disk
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

func (db *Database) Checkpoint(dir string) error {
	if err := db.Flush(); err != nil {
		return err
	}
	disk := db.disk
	err := disk.MkdirAll(dir, 0)
	disk.lookup(dir).db = &Database{live: db.flushed, flushed: db.flushed, damaged: db.damaged}
	return err
}

var compactions = outcome("node: store compacted for lack of room")

// Compact only takes time, since this database keeps no garbage.
func (db *Database) Compact(context.Context, store.Range) error {
	db.disk.host.Count(compactions)
	db.disk.awaitSync()
	db.checkOpen()
	return nil
}

type batch struct {
	db     *Database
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
			v.Digest -= v.pairs[from].digest
			v.pairs = slices.Delete(v.pairs, from, from+1)
		}
		if p.value != nil {
			if p.key[0] == durableSpace && p.key[1] == metaTable {
				v.Applied, _ = binary.Uvarint(p.value)
			}
			v.Digest += p.digest
			v.pairs = slices.Insert(v.pairs, from, p)
		}
	}
	if d := b.db.disk; d != nil {
		d.cfg.Written(*v)
		if d.oneIn(d.cfg.BatchesPerFlush) && !d.full() {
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
