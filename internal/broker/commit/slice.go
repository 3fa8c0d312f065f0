package commit

import "github.com/keelmq/keelmq/internal/storage/record"

const (
	// SliceBytes is how much long work, such as a purge, may write between two commits.
	SliceBytes = 3 << 19
	// SliceCopies is how many copies for topics' subscribers long work may make before it waits for the store.
	SliceCopies = 4096
	// sliceRows is how many small rows long work may write between two commits.
	sliceRows = 8192
)

// CountCopies notes that a message goes to so many subscribers. A copy takes few bytes in the log, but the store and dispatch handle each one.
func (ch *Change) CountCopies(n int) { ch.log.copies += n }

// Copies is the sum of all calls of CountCopies.
func (l *Log) Copies() int { return l.copies }

// WhenApplied calls f once this node's store has applied all that is written so far.
func (l *Log) WhenApplied(f func()) {
	l.WhenCommitted(func() { l.Read(record.Read{}, func(record.Page) { f() }) })
}

// Slice is the writes that long work makes in one locked call.
type Slice struct {
	log           *Log
	bytes, copies int
	delays        uint64
}

func (l *Log) BeginSlice() Slice { return Slice{l, l.bytes, l.copies, l.Delays()} }

func (s Slice) hasManyCopies() bool { return s.log.copies-s.copies >= SliceCopies }

// Full reports whether the work must stop, and call Wait.
func (s Slice) Full() bool { return s.log.bytes-s.bytes >= SliceBytes || s.hasManyCopies() }

// Wait calls f when the next slice may begin.
func (s Slice) Wait(f func()) {
	if s.hasManyCopies() {
		s.log.WhenPublished(s.delays, func() { s.log.WhenApplied(f) })
	} else {
		s.log.WhenCommitted(f)
	}
}

// InSlices makes one change for each item, and waits for the store to apply every sliceRows of them.
// It calls then right after the last change.
func InSlices[T any](l *Log, items []T, each func(*Change, T), then func()) {
	n := min(len(items), sliceRows)
	for _, item := range items[:n] {
		l.Atomic(func(ch *Change) { each(ch, item) })
	}
	if n == len(items) {
		then()
		return
	}
	// Small rows take few bytes, so the send throttle would let seconds of the store's work pile up before it held anyone back.
	l.slicesDue++
	l.WhenApplied(func() {
		l.slicesDue--
		InSlices(l, items[n:], each, then)
	})
}
