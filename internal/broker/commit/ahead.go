package commit

import (
	"slices"

	"github.com/keelmq/keelmq/internal/storage/record"
)

// AheadBytes is the size above which content is worth writing ahead of its message.
const AheadBytes = 2 << 20

// At most aheadSlices slices of aheadSliceParts parts are on their way to the store. Other clients' records wait for no more than that.
const (
	aheadSlices     = 2
	aheadSliceParts = 2
)

// Spaces says whether content is stored through the log, without the log, both or neither.
type Spaces struct{ Logged, Unlogged bool }

// Add includes one of the two.
func (s *Spaces) Add(unlogged bool) {
	s.Logged, s.Unlogged = s.Logged || !unlogged, s.Unlogged || unlogged
}

// Ahead is huge content that is written before its message, a slice at a time, with other records in between.
// WriteMessage then refers to it. Until then the content is a blob without a reference, which the next leader would delete.
type Ahead struct {
	log     *Log
	content []byte
	// blobs has one blob for each space, until a message takes it.
	blobs []*aheadBlob
	done  func()
}

type aheadBlob struct {
	id       record.BlobID
	unlogged bool
	parts    uint64
	rest     []byte
}

// aheadWork is the content that has not been released, oldest first, and the count of the slices that the store has yet to apply.
type aheadWork struct {
	list   []*Ahead
	slices int
}

// WriteAhead calls done in a later locked call, once the content is in the store. The caller must call Release in the end.
func (l *Log) WriteAhead(content []byte, spaces Spaces, done func()) *Ahead {
	a := &Ahead{log: l, content: content, done: done}
	if spaces.Logged {
		a.blobs = append(a.blobs, &aheadBlob{id: record.BlobID(l.NextPosition()), rest: content})
	}
	if spaces.Unlogged {
		a.blobs = append(a.blobs, &aheadBlob{id: record.BlobID(l.NextPosition()), rest: content, unlogged: true})
	}
	l.ahead.list = append(l.ahead.list, a)
	l.continueAhead()
	return a
}

func (l *Log) continueAhead() {
	for _, a := range l.ahead.list {
		for a.unwrittenBytes() > 0 {
			if l.ahead.slices == aheadSlices {
				return
			}
			for range aheadSliceParts {
				a.writePart()
			}
			l.ahead.slices++
			last := a.unwrittenBytes() == 0
			l.WhenApplied(func() {
				if l.ahead.slices--; last && a.done != nil {
					a.done()
				}
				l.continueAhead()
			})
		}
	}
}

func (a *Ahead) unwrittenBytes() (bytes int) {
	for _, b := range a.blobs {
		bytes += len(b.rest)
	}
	return bytes
}

// UnwrittenBytes is the size of the content that is still to be written ahead. The disk must keep room for it.
func (l *Log) UnwrittenBytes() (bytes int) {
	for _, a := range l.ahead.list {
		bytes += a.unwrittenBytes()
	}
	return bytes
}

func (a *Ahead) writePart() {
	for _, b := range a.blobs {
		if n := min(len(b.rest), record.PartBytes); n > 0 {
			a.log.writePart(&record.Part{Blob: b.id, Number: b.parts, Content: b.rest[:n]}, b.unlogged)
			b.parts, b.rest = b.parts+1, b.rest[n:]
			return
		}
	}
}

// Finish writes the rest of the content at once. The function given to WriteAhead is then not called.
func (a *Ahead) Finish() {
	for a.done = nil; a.unwrittenBytes() > 0; {
		a.writePart()
	}
}

// Release stops the writing, and deletes what no message has referred to.
func (a *Ahead) Release() {
	l := a.log
	l.ahead.list = slices.DeleteFunc(l.ahead.list, func(other *Ahead) bool { return other == a })
	for _, b := range a.blobs {
		if b.parts > 0 {
			l.Atomic(func(ch *Change) { ch.WriteTo(b.unlogged, &record.DropBlob{Blob: b.id}) })
		}
	}
	a.content, a.blobs, a.done = nil, nil, nil
}

// takeAhead returns the blob that has the content already, or zero. Each blob is returned once, since it goes with its last reference.
func (l *Log) takeAhead(content []byte, unlogged bool) record.BlobID {
	for _, a := range l.ahead.list {
		for i, b := range a.blobs {
			if b.unlogged == unlogged && a.unwrittenBytes() == 0 && sameBytes(a.content, content) {
				a.blobs = slices.Delete(a.blobs, i, i+1)
				return b.id
			}
		}
	}
	return 0
}
