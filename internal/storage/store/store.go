// Package store is the replicated state: it applies committed records and reads
// pages back. It never syncs on the path of a message. After a crash it opens at
// some earlier index, and the journal replays the rest.
//
// A Store belongs to one goroutine, except for the methods that say otherwise.
package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// Applied identifies the last entry of the log that the store reflects.
type Applied struct {
	Index, Term uint64
	// Membership is the log's own; the store only keeps the latest.
	Membership []byte
}

// Store applies records to a KV.
type Store struct {
	kv        KV
	holdBytes int
	meta      meta
	held      held
	lanes     map[laneID]*lane
	touched   []*lane
	// unwritten is the size of the records applied since the last batch. Held
	// writes alias those records, so this bounds what they keep in memory.
	unwritten    int
	writtenIndex uint64
	// liveBytes counts shared content once for each entry, which is all that the lanes tell at a start.
	liveBytes uint64
	// distinctBytes starts from the size of the files, and from then on counts shared content once.
	distinctBytes map[space]int64
	deletedBytes  uint64
}

type laneID struct {
	space space
	lane  record.Lane
}

// lane is a lane that has entries, or had some at the last batch.
type lane struct {
	record.LaneState
	space   space
	touched bool
	// gapped is set when an entry that reached the database is removed, so that
	// Head may now be followed by tombstones.
	gapped bool
}

// meta is in every batch: index, term and last position as varints, then the membership.
type meta struct {
	Applied
	lastPosition record.Position
}

func (m *meta) encode() []byte {
	b := binary.AppendUvarint(nil, m.Index)
	b = binary.AppendUvarint(b, m.Term)
	b = binary.AppendUvarint(b, uint64(m.lastPosition))
	return append(b, m.Membership...)
}

func decodeMeta(b []byte) (m meta, err error) {
	if b == nil {
		return m, nil
	}
	rest, err := uvarints(b, &m.Index, &m.Term, (*uint64)(&m.lastPosition))
	if len(rest) > 0 {
		m.Membership = rest
	}
	return m, err
}

func uvarints(b []byte, values ...*uint64) (rest []byte, err error) {
	for _, v := range values {
		n, width := binary.Uvarint(b)
		if width <= 0 {
			return nil, record.ErrMalformed
		}
		*v, b = n, b[width:]
	}
	return b, nil
}

// Open reads the state of the lanes, and no message. It wipes the scratch space of the last
// run, or of the leader that sent a snapshot. The store holds back up to holdBytes of writes.
func Open(kv KV, holdBytes int) (*Store, error) {
	s := &Store{kv: kv, holdBytes: holdBytes, held: held{writes: map[key]write{}}, lanes: map[laneID]*lane{}}
	value, err := kv.Get(metaKey[:])
	if err != nil {
		return nil, err
	}
	if s.meta, err = decodeMeta(value); err != nil {
		return nil, fmt.Errorf("read the store's applied index: %w", err)
	}
	s.writtenIndex = s.meta.Index
	err = s.scan(laneTable, func(_, value []byte) error {
		l := &lane{space: durable}
		if err := l.Decode(value); err != nil {
			return err
		}
		s.lanes[laneID{durable, l.Lane}] = l
		s.liveBytes += l.Bytes
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the store's queues: %w", err)
	}
	s.distinctBytes = map[space]int64{durable: int64(min(s.liveBytes, kv.DiskBytes()))}
	return s, s.wipeScratch()
}

func (s *Store) scan(t table, each func(key, value []byte) error) (err error) {
	low := []byte{byte(durable), byte(t)}
	it, err := s.kv.Iterate(low, []byte{byte(durable), byte(t) + 1})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, it.Close()) }()
	for ok := it.SeekGE(low); ok; ok = it.Next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		if err := each(it.Key(), value); err != nil {
			return err
		}
	}
	return nil
}

// Applied returns how far the store has come.
func (s *Store) Applied() Applied { return s.meta.Applied }

// Load wipes the scratch space and returns what a new core starts from.
func (s *Store) Load() (*record.State, error) {
	if err := s.wipeScratch(); err != nil {
		return nil, err
	}
	state := &record.State{LastPosition: s.meta.lastPosition}
	for _, l := range s.lanes {
		state.Lanes = append(state.Lanes, l.LaneState)
	}
	slices.SortFunc(state.Lanes, func(a, b record.LaneState) int { return a.Lane.Compare(b.Lane) })
	err := errors.Join(
		s.scan(rowTable, func(key, value []byte) error { return state.AddRow(record.Table(firstID(key)), value) }),
		s.scan(looseTable, func(key, _ []byte) error {
			state.LooseBlobs = append(state.LooseBlobs, record.BlobID(firstID(key)))
			return nil
		}))
	return state, err
}

// wipeScratch first writes out what is held, some of which may be scratch.
func (s *Store) wipeScratch() error {
	if err := s.WriteOut(); err != nil {
		return err
	}
	maps.DeleteFunc(s.lanes, func(id laneID, l *lane) bool {
		if id.space == scratch {
			s.liveBytes -= l.Bytes
		}
		return id.space == scratch
	})
	delete(s.distinctBytes, scratch)
	low, high := []byte{byte(scratch)}, []byte{byte(scratch) + 1}
	it, err := s.kv.Iterate(low, high)
	if err != nil {
		return err
	}
	used := it.SeekGE(low)
	if err := it.Close(); err != nil || !used {
		return err
	}
	s.deletedBytes += s.kv.DiskBytes()
	return s.kv.DeleteRange(low, high)
}

// WriteOut hands the held writes to the database, where the next flush makes them durable.
func (s *Store) WriteOut() error {
	if len(s.held.writes) == 0 && len(s.touched) == 0 && s.writtenIndex == s.meta.Index {
		return nil
	}
	for _, l := range s.touched {
		switch {
		case l.space != durable:
		case l.Depth == 0:
			s.held.delete(laneKey(l.Lane))
		default:
			s.held.set(laneKey(l.Lane), l.Encode())
		}
	}
	s.held.set(metaKey, s.meta.encode())
	if err := s.held.writeTo(s.kv); err != nil {
		return err
	}
	for _, l := range s.touched {
		if l.Depth == 0 {
			delete(s.lanes, laneID{l.space, l.Lane})
		} else if err := s.advanceHead(l); err != nil {
			return err
		}
		l.touched, l.gapped = false, false
	}
	clear(s.touched)
	s.touched, s.unwritten, s.writtenIndex = s.touched[:0], 0, s.meta.Index
	return nil
}

// advanceHead steps over the tombstones at the front of a lane once, so that
// readers, and the next start, need not.
func (s *Store) advanceHead(l *lane) error {
	if !l.gapped {
		return nil
	}
	low, high := entryKey(l.space, l.Lane, l.Head), laneEnd(l.space, l.Lane)
	it, err := s.kv.Iterate(low[:], high[:])
	if err != nil {
		return err
	}
	if it.SeekGE(low[:]) {
		l.Head = placeOf(it.Key())
	}
	return it.Close()
}

// Usage is how much the store holds.
type Usage struct {
	// LiveBytes estimates the size of the messages. Content that several entries share counts once.
	LiveBytes uint64
	// DeletedBytes grows with each removal of something that reached the database.
	DeletedBytes uint64
}

// Usage returns the current figures.
func (s *Store) Usage() Usage {
	distinct := uint64(max(0, s.distinctBytes[durable]+s.distinctBytes[scratch]))
	return Usage{min(s.liveBytes, distinct), s.deletedBytes}
}

// WrittenBytes adds up the keys and values of all writes, which is the most disk that their flushes can take.
func (s *Store) WrittenBytes() int64 { return s.held.total }

// Flush makes what was written out durable. Any goroutine may call it.
func (s *Store) Flush() error { return s.kv.Flush() }

// FlushedIndex is the index that the store would open at after a crash, and so
// how far the journal may be cut. Any goroutine may call it.
func (s *Store) FlushedIndex() (uint64, error) {
	value, err := s.kv.GetFlushed(metaKey[:])
	if err != nil {
		return 0, err
	}
	m, err := decodeMeta(value)
	return m.Index, err
}

// DiskBytes is the size of the database's files. Any goroutine may call it.
func (s *Store) DiskBytes() uint64 { return s.kv.DiskBytes() }
