package world

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// process is a running broker. It is the engine's Engine and cluster with tasks for
// goroutines: a method here takes the steps of its namesake there, in the same order.
// Where the engine holds its lock, a task does not wait.
type process struct {
	*world
	life    life
	machine *machine
	// suspended is the time for which its monotonic clock has stood still.
	started, suspended time.Duration

	log   *raftlog.Log
	store *store.Store
	// keepers use the store from outside its task, and a snapshot that is replacing it waits for them.
	keepers   int
	replacing bool

	term       *term
	inbox      storeInbox
	storeBytes int
	alarmAt    time.Duration
	diskFull   error

	wakeLog, wakeStore, storeMoved signal
	// woken and tickDue say why the log's task was woken.
	woken, tickDue     bool
	journalBytes       int64
	committed, flushed uint64

	arrivals          arrivals
	logTasks          []func()
	lease, storeSince time.Duration
	view              raftlog.Status
	voters            int
	ticked            bool
	sending           map[uint64]*transfer

	// heardAt is when each peer's last message was taken, in ticks.
	heardAt                map[uint64]int
	ticks, votersChangedAt int

	terminated, leaving, logStopping, storeStopping bool
	loops                                           int
}

var (
	errStopped = errors.New("the broker is stopping")
	errCramped = errors.New("the broker's disk is full")
)

var cleanStops = feat("node: stopped in good order")

func (p *process) uptime() time.Duration { return 1 + p.now - p.started - p.suspended }

func (p *process) clock() time.Time {
	return instant(sim.Epoch.Add(p.now+p.machine.clockError), p.uptime())
}

// must does not return if there is an error.
func (p *process) must(err error) {
	if err != nil {
		p.machine.stopOn(err)
	}
}

// dawdle marks a place where the engine's other goroutines can get in.
func (p *process) dawdle() {
	if p.oneIn(4) {
		p.sleep(p.upTo(p.plan.dawdleTime))
	}
}

func (p *process) run() {
	m := p.machine
	p.openStore()
	cfg := raftlog.Config{
		FS: m.disk, Dir: journalDir, ID: m.ID, Name: m.Name, Applied: raftlog.Applied(p.store.Applied()), Logger: p.logger(m.Name),
		SegmentBytes: p.plan.segmentBytes,
	}
	if p.plan.clustered {
		cfg.Members, cfg.Join, cfg.Send = p.founders, !m.founder, p.network.send
		cfg.ElectionTicks, cfg.RetainBytes, cfg.InflightBytes = p.plan.electionTicks, p.plan.retainBytes, p.plan.inflightBytes
	}
	log, err := raftlog.Open(cfg)
	p.must(err)
	if p.log = log; p.plan.clustered {
		p.publish()
	}
	for _, loop := range []func(){p.runLog, p.runStore} {
		p.loops++
		p.spawn(&p.life, func() {
			loop()
			p.loops--
		})
	}
	p.spawn(&p.life, p.runFlusher)
	// No two clocks run at quite the same rate.
	p.every(tickPeriod*19/20+p.upTo(tickPeriod/10), func() {
		p.tickDue = true
		p.notify(&p.wakeLog)
		p.watchLease()
		p.watchDisk()
		p.network.redial(p)
	})
}

func (p *process) every(period time.Duration, f func()) {
	var again func()
	again = func() {
		f()
		p.after(period, &p.life, again)
	}
	p.after(period, &p.life, again)
}

func (p *process) openStore() {
	var err error
	p.store, err = store.Open(p.machine.db, p.plan.holdBytes)
	p.must(err)
	p.committed, p.flushed = p.store.Applied().Index, p.store.Applied().Index
	p.replicas.checkStore(p)
}

func (p *process) watchDisk() {
	cramped := p.now < p.machine.crampedUntil
	if cramped == (p.diskFull != nil) {
		return
	}
	if p.diskFull = nil; cramped {
		p.diskFull = errCramped
	}
	if p.term != nil {
		p.term.turn(p.reportDisk)
	}
}

func (p *process) copyingPaused() bool { return p.diskFull != nil && p.plan.pausesCopying }

func (p *process) reportDisk(c *broker.Core) {
	c.SetDiskFull(p.diskFull)
	c.PauseCopying(p.copyingPaused())
}

func (p *process) serving() *term {
	if t := p.term; t != nil && t.core != nil && t.cause == nil {
		return t
	}
	return nil
}

// close is what SIGTERM does.
func (p *process) close() {
	p.trace("%s: is asked to stop", p.machine.Name)
	if t := p.serving(); t != nil && p.plan.clustered {
		p.handOver(t)
	}
	p.leaving = true
	p.network.hangUp(p.machine)
	if t := p.term; t != nil {
		p.settle(t)
		t.cancel(errStopped)
	}
	p.logStopping = true
	p.wake()
	p.waitFor(func() bool { return p.loops == 1 })
	p.storeStopping = true
	p.notify(&p.wakeStore)
	p.waitFor(func() bool { return p.loops == 0 })
	p.applyEntries(p.inbox.entries)
	p.writeOut()
	p.must(p.store.Flush())
	p.must(p.log.Release(p.store.Applied().Index))
	p.must(p.log.Close())
	p.count(cleanStops)
	p.machine.halt(true)
}

func (p *process) waitFor(done func() bool) {
	for !done() {
		p.sleep(5 * time.Millisecond)
	}
}

const settleTimeout = 10 * time.Second

func (p *process) settle(t *term) {
	if !t.stopping && t.turn(func(c *broker.Core) {
		t.stopping = true
		c.Stop(errStopped)
	}) {
		p.poll(2*time.Millisecond, settleTimeout, func() bool { return t.cause != nil || t.core.Settled() })
	}
}
