package commit

import (
	"github.com/keelmq/keelmq/internal/container"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// storeWork is what the broker asks of this node's store directly, without the log.
type storeWork struct {
	unlogged []record.Op
	reads    []record.Read
	// readers has a function for each read that is not answered, oldest first.
	readers    []func(record.Page)
	answered   uint64
	afterReads []afterReads
	// undecided is the reads whose selectors need many steps for one entry. Only the first is under way,
	// so the store's other work waits for one step at most.
	undecided []func()
}

type afterReads struct {
	answered uint64
	call     func()
}

// Read asks the store for a page, which comes in a later locked call.
//
// The store answers reads in order. But it gives up on an entry with a huge blob or a costly selector after a bounded
// amount of work. That read is then asked for again, and counts as a new one for the order and for AfterReads.
func (l *Log) Read(r record.Read, then func(record.Page)) {
	s := &l.store
	r.Meter = l.ReadMeter
	s.reads = append(s.reads, r)
	s.readers = append(s.readers, func(page record.Page) {
		again := r
		again.InSteps, again.Partial = page.Undecided, page.Partial
		if r.InSteps && !page.Undecided {
			if container.PopFront(&s.undecided); len(s.undecided) > 0 {
				s.undecided[0]()
			}
		}
		switch {
		case page.Undecided && !r.InSteps:
			if s.undecided = append(s.undecided, func() { l.Read(again, then) }); len(s.undecided) == 1 {
				s.undecided[0]()
			}
		case page.Undecided || page.Partial.Position != 0:
			l.Read(again, then)
		default:
			then(page)
		}
	})
}

// AfterReads calls f once every read that has been asked for so far is answered, which may be at once.
func (l *Log) AfterReads(f func()) {
	s := &l.store
	if len(s.readers) == 0 {
		f()
		return
	}
	s.afterReads = append(s.afterReads, afterReads{s.answered + uint64(len(s.readers)), f})
}

// ReadsAnswered counts the answered reads of this term.
func (l *Log) ReadsAnswered() uint64 { return l.store.answered }

// TakeStoreWork appends the unlogged operations, and the reads that must follow them.
// The caller answers each read with Page, in order.
func (l *Log) TakeStoreWork(unlogged []record.Op, reads []record.Read) ([]record.Op, []record.Read) {
	s := &l.store
	unlogged, reads = append(unlogged, s.unlogged...), append(reads, s.reads...)
	clear(s.unlogged)
	clear(s.reads)
	s.unlogged, s.reads = s.unlogged[:0], s.reads[:0]
	return unlogged, reads
}

// Page answers the oldest read.
func (l *Log) Page(page record.Page) {
	s := &l.store
	s.readers[0](page)
	container.PopFront(&s.readers)
	s.answered++
	for len(s.afterReads) > 0 && s.afterReads[0].answered <= s.answered {
		container.PopFront(&s.afterReads).call()
	}
}
