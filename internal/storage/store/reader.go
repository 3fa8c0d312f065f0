package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// Reader reads a store that is not in use. Records of the log can be replayed on top of it, in memory. A Reader
// changes no file, and continues past damage. The zero Reader is an empty store.
type Reader struct {
	db    *pebble.DB
	files *readerFS
	// overlay has what the records wrote, and nil for what they deleted.
	overlay map[key][]byte
	sorted  []key
	// change is the net change to each queue's depth from the records that the store has not applied.
	change     map[model.QueueID]int64
	unretained map[string]unretained

	mu      sync.Mutex // Pebble may report damage from any goroutine
	damaged map[string]bool
}

const readerCacheBytes = 8 << 20

// OpenReader returns an empty store if dir holds no database.
func OpenReader(fs vfs.FS, dir string) (r *Reader, err error) {
	r = &Reader{files: &readerFS{FS: fs}}
	r.db, err = openReadOnly(r.files, dir, readerCacheBytes, func(info pebble.DataCorruptionInfo) {
		r.files.remember(info.Details)
		r.noteFile(info.Path)
	})
	if errors.Is(err, pebble.ErrDBDoesNotExist) {
		return new(Reader), nil
	} else if damage, ok := errors.AsType[*damageError](err); ok {
		return nil, damage.cause // without the advice to run a check, since this is one
	} else if err != nil {
		return nil, err
	}
	lost, err := lostFiles(r.db, fs, dir)
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	for _, file := range lost {
		r.noteFile(file.place)
	}
	return r, nil
}

// Close releases the files.
func (r *Reader) Close() error {
	if r.db == nil {
		return nil
	}
	return r.db.Close()
}

func (r *Reader) noteDamage(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.damaged == nil {
		r.damaged = map[string]bool{}
	}
	if len(r.damaged) < maxDamageNotes {
		r.damaged[what] = true
	}
}

const maxDamageNotes = 100

func (r *Reader) noteFile(path string) { r.noteDamage(path + " is damaged or missing") }

// noteError records a failed read, unless its file has been named already.
func (r *Reader) noteError(err error) {
	if path, ok := r.files.remember(err); ok {
		r.noteFile(path)
	} else if !pebble.IsCorruptionError(err) && !errors.Is(err, ErrDamaged) && !errors.Is(err, errBadBlock) || len(r.Damage()) == 0 {
		r.noteDamage(fmt.Sprintf("a read of the store failed: %.200v", err))
	}
}

// Damage describes what has been found wrong so far.
func (r *Reader) Damage() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Sorted(maps.Keys(r.damaged))
}

// Applied returns the last entry that the files reflect, and false if that cannot be read.
func (r *Reader) Applied() (Applied, bool) {
	if r.db == nil {
		return Applied{}, true
	}
	value, err := (&Pebble{db: r.db, dir: "the store"}).Get(metaKey[:])
	if err != nil {
		r.noteError(err)
		return Applied{}, false
	}
	m, err := decodeMeta(value)
	return m.Applied, err == nil
}

// Replay applies a record in memory, on top of the store. A record that the store has already applied may be
// replayed to make up for damage, provided that all later records are replayed too.
func (r *Reader) Replay(data []byte, applied bool) error {
	ops, err := record.Decode(data)
	if err != nil {
		return err
	}
	if r.sorted = nil; r.overlay == nil {
		r.overlay, r.change = map[key][]byte{}, map[model.QueueID]int64{}
	}
	count := func(queue model.QueueID, n int64) {
		if !applied {
			r.change[queue] += n
		}
	}
	for _, op := range ops {
		switch op := op.(type) {
		case *record.Put:
			value := slices.Concat(entryPrefix(op, false), op.Header, op.Content)
			for _, slot := range op.Slots {
				r.overlay[entryKey(logged, slot.Level, slot.Place)] = value
				count(slot.Queue, 1)
			}
		case *record.Remove:
			r.overlay[entryKey(logged, op.Level, op.Place)] = nil
			count(op.Queue, -1)
		case *record.Part:
			r.overlay[partKey(logged, op.Blob, op.Number)] = op.Content
		case *record.Save:
			r.overlay[rowKey(op.Key)] = op.Value
		case *record.Erase:
			r.overlay[rowKey(op.Key)] = nil
		case *record.Retain:
			r.replayUnretain(op.Topic, op.Entry.Position-1, applied)
		case *record.Unretain:
			r.replayUnretain(op.Topic, op.Through, applied)
		}
	}
	return nil
}

// visitor is given a key and its value, which is nil if it cannot be read. Both are valid only during the call.
type visitor func(k, value []byte) error

func (r *Reader) walkTable(t table, visit visitor) (whole bool, err error) {
	return r.walk(makeKey(logged, t, 0, 0, 0, 0), makeKey(logged, t+1, 0, 0, 0, 0), visit)
}

// walk visits the keys from low up to high in order. whole is false if damage may have hidden a key.
func (r *Reader) walk(low, high key, visit visitor) (whole bool, err error) {
	if r.sorted == nil {
		r.sorted = slices.SortedFunc(maps.Keys(r.overlay), compareKeys)
	}
	next, _ := slices.BinarySearchFunc(r.sorted, low, compareKeys)
	overlayBefore := func(end key) error {
		for ; next < len(r.sorted) && compareKeys(r.sorted[next], end) < 0; next++ {
			if value := r.overlay[r.sorted[next]]; value != nil {
				if err := visit(r.sorted[next][:], value); err != nil {
					return err
				}
			}
		}
		return nil
	}
	whole = true
	for r.db != nil && compareKeys(low, high) < 0 {
		it, err := r.db.NewIter(&pebble.IterOptions{LowerBound: bytes.Clone(low[:]), UpperBound: high[:]})
		if err != nil {
			return false, err
		}
		seen := false
		for ok := it.First(); ok && err == nil && len(it.Key()) == len(low); ok = it.Next() {
			low, seen = key(it.Key()), true
			_, replaced := r.overlay[low]
			if err = overlayBefore(low); err == nil && !replaced {
				err = visit(low[:], r.valueOf(it))
			}
		}
		failure := it.Close()
		if err != nil {
			return false, err
		}
		if failure == nil {
			break
		}
		// A bad value also ends an iterator. In that case the very next key is readable, and no key was missed.
		r.noteError(failure)
		after := low.plus(big.NewInt(1), high)
		low = r.firstReadable(after, high)
		whole = whole && seen && low == after
	}
	return whole, overlayBefore(high)
}

// lookups reads single keys of the files, and is quickest if they rise.
type lookups struct {
	*Reader
	it *pebble.Iterator
}

// get returns nil if the key is missing or cannot be read. The value is valid until the next call.
func (l *lookups) get(k key) (value []byte, err error) {
	if l.db == nil {
		return nil, nil
	}
	if l.it == nil {
		if l.it, err = l.db.NewIter(nil); err != nil {
			return nil, err
		}
	}
	// The limit keeps the iterator from going on into a later block, which may be damaged.
	if l.it.SeekGEWithLimit(k[:], append(k[:], 0)) == pebble.IterValid && bytes.Equal(l.it.Key(), k[:]) {
		value = l.valueOf(l.it)
	}
	if value == nil {
		l.close() // damage ends an iterator
	}
	return value, nil
}

func (l *lookups) close() {
	if l.it == nil {
		return
	}
	if err := l.it.Close(); err != nil {
		l.noteError(err)
	}
	l.it = nil
}

// valueOf returns nil if the value cannot be read.
func (r *Reader) valueOf(it *pebble.Iterator) []byte {
	defer func() {
		// Pebble 2.1 panics as it reports that a file of values is missing, or has a bad footer.
		if cause := recover(); cause != nil {
			r.noteDamage("a .blob file of the store is missing, or its end is damaged")
		}
	}()
	value, err := it.ValueAndErr()
	if err != nil {
		r.noteError(err)
		return nil
	}
	return value
}

// plus returns the key that is n further on, or limit if that comes first.
func (k key) plus(n *big.Int, limit key) (sum key) {
	total := new(big.Int).SetBytes(k[:])
	if total.Add(total, n).Cmp(new(big.Int).SetBytes(limit[:])) >= 0 {
		return limit
	}
	total.FillBytes(sum[:])
	return sum
}

// firstReadable returns the first key after a damaged block, or high if nothing more can be read. Pebble does not
// say where the block ends, so this takes doubling steps until a read succeeds, and then bisects.
func (r *Reader) firstReadable(from, high key) key {
	readable := func(k key) bool {
		if k == high {
			return true
		}
		it, err := r.db.NewIter(&pebble.IterOptions{LowerBound: k[:], UpperBound: high[:]})
		if err != nil {
			return false
		}
		it.First()
		return it.Close() == nil
	}
	if readable(from) {
		return from
	}
	step := big.NewInt(1)
	for !readable(from.plus(step, high)) {
		from = from.plus(step, high)
		step.Lsh(step, 1)
	}
	for step.Rsh(step, 1).Sign() > 0 {
		if middle := from.plus(step, high); !readable(middle) {
			from = middle
		}
	}
	return from.plus(big.NewInt(1), high)
}
