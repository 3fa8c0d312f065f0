package world

import (
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/storage/store"
)

type storeInbox struct {
	entries []raftlog.Entry
	load    bool
	scratch []record.Op
	reads   []record.Read
	tasks   []func()
	bytes   int
}

const flushCheckPeriod = 100 * time.Millisecond

var (
	pagesRead     = feat("node: page read from the store")
	storesStalled = feat("node: store stalled")
)

func (p *process) addToInbox(bytes int) {
	p.inbox.bytes += bytes
	if p.storeBytes += bytes; p.inbox.bytes >= p.plan.backlogBytes/4 {
		p.notify(&p.wakeStore)
	}
}

func (p *process) runStore() {
	for p.await(&p.wakeStore); !p.storeStopping; p.await(&p.wakeStore) {
		t, work := p.term, p.inbox
		p.inbox = storeInbox{}
		p.doStoreWork(t, work)
		p.storeSince = 0
		p.storeBytes -= work.bytes
		if t := p.term; t != nil && t.core != nil && t.core.HasRecords() {
			p.wake()
		}
		p.notify(&p.storeMoved)
	}
}

// storeBusy starts a piece of the store's work, and takes its time.
func (p *process) storeBusy() {
	p.storeSince = p.uptime()
	if stall := p.machine.storeStalledUntil - p.now; stall > 0 {
		p.count(storesStalled)
		p.sleep(stall)
	}
	p.dawdle()
}

func (p *process) doStoreWork(t *term, work storeInbox) {
	p.storeBusy()
	p.applyEntries(work.entries)
	var state *record.State
	if work.load {
		var err error
		state, err = p.store.Load()
		p.must(err)
		p.replicas.checkStore(p)
		p.dawdle()
	}
	p.must(p.store.ApplyScratch(work.scratch))
	if state != nil {
		p.startCore(t, state)
	}
	for _, r := range work.reads {
		p.storeBusy()
		page, err := p.store.Read(r)
		p.must(err)
		p.count(pagesRead)
		p.dawdle()
		t.reads--
		t.turn(func(c *broker.Core) { c.Page(page) })
	}
	for _, task := range work.tasks {
		p.storeBusy()
		task()
	}
}

func (p *process) applyEntries(entries []raftlog.Entry) {
	for _, entry := range entries {
		p.must(apply(p.store, entry))
	}
}

func apply(s *store.Store, e raftlog.Entry) error {
	return s.Apply(store.Applied{Index: e.Index, Term: e.Term, Membership: e.Membership}, e.Data)
}

func (p *process) writeOut() {
	p.must(p.store.WriteOut())
	p.replicas.checkStore(p)
}

// withStore runs f on the store's task, after all that is committed so far is applied.
func (p *process) withStore(f func()) {
	var done signal
	p.inbox.tasks = append(p.inbox.tasks, func() {
		f()
		p.notify(&done)
	})
	p.notify(&p.wakeStore)
	p.await(&done)
}

func (p *process) keepingStore(f func()) {
	p.waitFor(func() bool { return !p.replacing })
	p.keepers++
	f()
	p.keepers--
}

func (p *process) runFlusher() {
	var last uint64
	var quiet time.Duration
	for {
		p.sleep(flushCheckPeriod)
		p.keepingStore(func() {
			if quiet += flushCheckPeriod; p.committed != last {
				last, quiet = p.committed, 0
			}
			if p.committed == p.flushed {
				return
			}
			flushed := p.flushedIndex()
			if flushed == p.flushed && (quiet >= p.plan.idleFlushDelay || p.journalBytes > p.plan.journalBytes) {
				p.withStore(p.writeOut)
				p.must(p.store.Flush())
				flushed = p.flushedIndex()
			}
			if flushed > p.flushed {
				p.trace("%s: the store is flushed to entry %d", p.machine.Name, flushed)
				p.flushed = flushed
				p.wake()
			}
		})
	}
}

func (p *process) flushedIndex() uint64 {
	index, err := p.store.FlushedIndex()
	p.must(err)
	return index
}
