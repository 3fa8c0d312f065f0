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
}

type afterReads struct {
	answered uint64
	call     func()
}

// Read asks the store for a page. The store answers reads in order, in later locked calls.
func (l *Log) Read(r record.Read, then func(record.Page)) {
	l.store.reads = append(l.store.reads, r)
	l.store.readers = append(l.store.readers, then)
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
