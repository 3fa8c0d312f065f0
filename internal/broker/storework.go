package broker

import "github.com/keelmq/keelmq/internal/storage/record"

// storeWork is what core asks of the store directly, without the log.
type storeWork struct {
	scratch []record.Op
	reads   []record.Read
	// readers has a function for each read that is not answered, oldest first.
	readers  []func(record.Page)
	answered uint64
	graves   []grave
}

// grave is a removed entry that a page already asked for may still contain.
// It stays in its lane's taken set until those pages are back.
type grave struct {
	lane     *lane
	position record.Position
	reads    uint64
}

func (c *Core) read(r record.Read, then func(record.Page)) {
	c.store.reads = append(c.store.reads, r)
	c.store.readers = append(c.store.readers, then)
}

// bury forgets a taken position once no page can bring it back.
func (c *Core) bury(l *lane, p record.Position) {
	s := &c.store
	if len(s.readers) == 0 {
		delete(l.taken, p)
		return
	}
	s.graves = append(s.graves, grave{l, p, s.answered + uint64(len(s.readers))})
}

// TakeStoreWork appends the operations for scratch space and the reads that
// follow them. Each read is answered with Page, in order.
func (c *Core) TakeStoreWork(scratch []record.Op, reads []record.Read) ([]record.Op, []record.Read) {
	s := &c.store
	scratch, reads = append(scratch, s.scratch...), append(reads, s.reads...)
	clear(s.scratch)
	clear(s.reads)
	s.scratch, s.reads = s.scratch[:0], s.reads[:0]
	return scratch, reads
}

// Page answers the oldest read.
func (c *Core) Page(page record.Page) {
	s := &c.store
	s.readers[0](page)
	popFront(&s.readers)
	s.answered++
	for len(s.graves) > 0 && s.graves[0].reads <= s.answered {
		g := popFront(&s.graves)
		delete(g.lane.taken, g.position)
	}
}
