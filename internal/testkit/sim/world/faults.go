package world

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
)

// fault is one kind of fault. inject reports false if the fault is not possible just now.
type fault struct {
	feat   Counter
	weight int
	inject func(w *world, m *machine) bool
}

var faults = []fault{
	{counter("fault: kill"), 3, (*world).kill},
	{counter("fault: power cut"), 3, (*world).cutPower},
	{counter("fault: crash at a write or sync"), 4, (*world).crashAtAWrite},
	{counter("fault: power cut everywhere"), 2, (*world).cutAllPower},
	{counter("fault: power cut after a confirmation"), 3, (*world).cutPowerAfterConfirmation},
	{counter("fault: SIGTERM"), 2, (*world).terminate},
	{counter("fault: process frozen"), 3, (*world).freeze},
	{counter("fault: leader suspended and cut off"), 4, (*world).suspendLeader},
	{counter("fault: clock set"), 3, (*world).setClock},
	{counter("fault: sync fails"), 2, func(_ *world, m *machine) bool { m.disk.FailNextSync = true; return true }},
	{counter("fault: disk stalls"), 3, func(w *world, m *machine) bool { return w.begin(&m.disk.StalledUntil) }},
	{counter("fault: disk slows"), 3, func(w *world, m *machine) bool { return w.begin(&m.disk.SlowUntil) }},
	{counter("fault: store stalls"), 2, (*world).stallStore},
	{counter("fault: broker busy"), 2, (*world).occupyBroker},
	{counter("fault: disk nearly full"), 2, (*world).nearlyFillDisk},
	{counter("fault: disk full"), 1, func(w *world, m *machine) bool { return w.begin(&m.disk.FullUntil) }},
	{counter("fault: bit flipped in the journal"), 2, (*world).damageJournal},
	{lastBatchDamaged, 2, (*world).damageLastBatch},
	{counter("fault: bit flipped in the store"), 1, (*world).damageStore},
	{counter("fault: node cut off"), 5, (*world).isolate},
	{counter("fault: links cut"), 3, (*world).cutLinks},
	{counter("fault: network flaky"), 3, func(w *world, _ *machine) bool { return w.plan.clustered && w.begin(&w.network.flakyUntil) }},
	{counter("fault: client's socket broken"), 4, (*world).breakSocket},
	{counter("fault: node added"), 2, (*world).grow},
	{counter("fault: node removed"), 2, (*world).shrink},
	{counter("fault: node wiped"), 1, (*world).wipe},
	{counter("fault: leadership moved"), 2, (*world).moveLeadership},
}

var lastBatchDamaged = counter("fault: end of the journal damaged")

// injectFaults injects faults until the time is up. Half of them are aimed at a leader.
func (w *world) injectFaults() {
	if !w.plan.earlyFaults {
		w.demand(Hung, "the cluster is not founded", func() string {
			if w.leader() == nil {
				return "there is no leader"
			}
			return ""
		})
	}
	for end := w.now + w.plan.duration; w.now < end; w.sleep(w.upTo(w.plan.faultPause)) {
		m := pick(w.scheduler, w.wanted()...)
		if p := w.anyLeader(); p != nil && w.oneIn(2) {
			m = p.machine
		}
		if f := pick(w.scheduler, w.plan.faults...); f.inject(w, m) {
			w.trace("%s, aimed at %s", f.feat, m.Name)
			w.count(f.feat)
		}
	}
}

// heal ends every fault that does not end by itself. Flipped bits stay in the journals.
func (w *world) heal() {
	w.trace("all is healed")
	w.onConfirmation, w.network.flakyUntil = nil, 0
	clear(w.network.cutUntil)
	for _, m := range w.machines {
		m.disk.TrapIn, m.disk.FailNextSync, m.disk.FullUntil, m.disk.SlowUntil, m.disk.NearlyFullUntil = 0, false, 0, 0, 0
		m.disk.DB.Mend()
		// Move every clock as far ahead as any has been, so that all scheduled messages come due.
		m.clockError = w.worstClockError
	}
}

// begin starts a fault that lasts until the time that it stores.
func (w *world) begin(until *time.Duration) bool {
	*until = w.now + w.upTo(w.plan.faultTime)
	return true
}

func (w *world) kill(m *machine) bool {
	running := m.process != nil
	m.kill()
	return running
}

func (w *world) cutPower(m *machine) bool {
	m.cutPower()
	return true
}

// crashAtAWrite may crash the node twice, the second time during the recovery from the first.
func (w *world) crashAtAWrite(m *machine) bool {
	again := w.oneIn(2)
	m.disk.TrapIn, m.disk.Trap = 1+w.random.IntN(12), func() {
		if again {
			again, m.disk.TrapIn = false, 1+w.random.IntN(14)
		}
		if w.oneIn(3) {
			m.kill()
		} else {
			m.cutPower()
		}
	}
	return true
}

func (w *world) cutAllPower(*machine) bool {
	for _, m := range w.machines {
		m.cutPower()
	}
	return true
}

// cutPowerAfterConfirmation waits until a broker has just confirmed something.
func (w *world) cutPowerAfterConfirmation(*machine) bool {
	w.onConfirmation = func(m *machine) {
		if !w.oneIn(4) {
			return
		}
		w.onConfirmation = nil
		w.after(0, &w.life, func() {
			if w.oneIn(2) {
				w.cutAllPower(m)
			} else {
				m.cutPower()
			}
		})
	}
	return true
}

func (w *world) terminate(m *machine) bool {
	p := m.process
	if p == nil || p.node == nil || p.stopping {
		return false
	}
	w.notify(&p.terminated)
	return true
}

// freeze is SIGSTOP, or a suspended machine, on which the monotonic clock stands still and so the lease does not expire.
func (w *world) freeze(m *machine) bool {
	p := m.process
	if p == nil || p.life.frozenUntil > w.now {
		return false
	}
	if w.begin(&p.life.frozenUntil); w.oneIn(2) {
		p.suspended += p.life.frozenUntil - w.now
	}
	return true
}

// suspendLeader makes a leader that does not know that it has been replaced, and has its successor take a subscription.
func (w *world) suspendLeader(*machine) bool {
	p := w.leader()
	if p == nil || p.voters < 3 || p.life.frozenUntil > w.now {
		return false
	}
	pause := 2*w.plan.electionTimeout() + w.upTo(3*silence)
	p.life.frozenUntil, p.suspended = w.now+pause, p.suspended+pause
	w.cutOff(p.machine, w.now+pause+2*w.plan.electionTimeout())
	w.spawn(&w.life, func() {
		moved := func(c *client) bool { return c.ready && c.socket.term.p != p }
		if w.poll(tickPeriod, pause, func() bool { return slices.ContainsFunc(w.clients, moved) }) && w.phase == working {
			w.clients[slices.IndexFunc(w.clients, moved)].subscribeAnew(newsTopic, "")
		}
	})
	w.after(pause, &w.life, func() { w.useStaleLeader(p) })
	return true
}

// useStaleLeader runs when a suspended leader wakes. The clients reconnect, and a new client
// sends that leader a message for the subscription that only its successor knows of.
func (w *world) useStaleLeader(p *process) {
	if w.phase != working {
		return
	}
	for _, c := range w.clients {
		if c.socket != nil {
			c.hangUp()
		}
	}
	if p.life.over || p.serving() == nil || len(w.clients) == maxClients {
		return
	}
	c := w.addClient()
	c.connectTo(p)
	w.spawn(&w.life, func() {
		if w.poll(time.Millisecond, tickPeriod, func() bool { return c.ready }) && w.phase == working {
			c.sendAlone(c.compose("topic://"+newsTopic, ordinary, nil))
		}
	})
}

func (w *world) stallStore(m *machine) bool {
	if w.begin(&m.storeStalledUntil); w.oneIn(3) {
		m.storeStalledUntil += 12 * w.plan.electionTimeout() // a leader steps down after that
	}
	return true
}

// occupyBroker stands for a long locked call, which keeps the log's goroutine waiting for the broker's lock.
// It strikes followers too, since a call can outlast its term.
func (w *world) occupyBroker(m *machine) bool {
	p := m.process
	return p != nil && p.node != nil && w.begin(&p.brokerBusyUntil)
}

// nearlyFillDisk leaves less than the reserve: either enough for the broker's own copying of messages, or not.
func (w *world) nearlyFillDisk(m *machine) bool {
	m.disk.LeftBytes = w.plan.tuning.ReserveBytes * pick[int64](w.scheduler, 3, 15) / 16
	return w.begin(&m.disk.NearlyFullUntil)
}

func (w *world) setClock(m *machine) bool {
	most := pick(w.scheduler, time.Second, 5*time.Second, 48*time.Hour)
	m.clockError = w.upTo(2*most) - most
	w.worstClockError = max(w.worstClockError, m.clockError)
	w.trace("%s: the clock is off by %s", m.Name, m.clockError)
	return true
}

func (w *world) damageJournal(m *machine) bool {
	if m.refetching || !m.disk.FlipBit() {
		return false
	}
	if w.oneIn(2) {
		m.kill()
	}
	return true
}

// damageLastBatch strikes as the node crashes. A lone broker must refuse to start, and a member
// of a cluster that can spare it must fetch the entries again, even if no other node has them yet.
func (w *world) damageLastBatch(m *machine) bool {
	p := m.process
	if p == nil || p.node == nil || p.stopping || p.node.Err() != nil || m.disk.Syncing() || m.leaving || m.disk.JournalDamaged() {
		return false
	}
	if w.plan.reckless {
		// This is beyond the promises: the power fails before the high-water mark is on the disk.
		if !m.disk.FlipLastBatch() {
			return false
		}
		m.cutPower()
		return true
	}
	switch {
	case w.plan.clustered && !w.canSpareOne():
		return false
	case w.plan.clustered && w.oneIn(2):
		m.disk.CutNewestSegment()
	case !m.disk.FlipLastBatch():
		return false
	}
	if m.refetching = w.plan.clustered; m.disk.WriteBackHighWater() {
		m.kill()
	} else {
		m.cutPower()
	}
	return true
}

func (w *world) damageStore(m *machine) bool {
	if m.refetching || !m.disk.DamageStore() {
		return false
	}
	m.storeDamaged = true
	return true
}

func (w *world) isolate(m *machine) bool {
	w.cutOff(m, w.now+w.plan.electionTimeout()+w.upTo(w.plan.faultTime))
	return len(w.machines) > 1
}

func (w *world) cutOff(m *machine, until time.Duration) {
	for _, other := range w.machines {
		w.network.cutUntil[link{m, other}], w.network.cutUntil[link{other, m}] = until, until
	}
}

// cutLinks cuts any links, each in one direction.
func (w *world) cutLinks(*machine) bool {
	until := w.now + w.upTo(w.plan.faultTime)
	for _, from := range w.machines {
		for _, to := range w.machines {
			if w.oneIn(3) {
				w.network.cutUntil[link{from, to}] = until
			}
		}
	}
	return len(w.machines) > 1
}

func (w *world) breakSocket(*machine) bool {
	s := pick(w.scheduler, w.clients...).socket
	if s != nil {
		s.sever()
	}
	return s != nil
}

func (w *world) grow(*machine) bool {
	if !w.plan.clustered || !w.steady() || len(w.wanted()) == maxNodes {
		return false
	}
	w.addMachine(nodeName(len(w.machines)))
	return true
}

func (w *world) shrink(m *machine) bool {
	if !w.steady() || m.leaving || len(w.wanted()) == 1 {
		return false
	}
	m.leaving = true
	return true
}

func (w *world) wipe(m *machine) bool {
	if !w.canSpareOne() || m.leaving {
		return false
	}
	w.rebuild(m)
	m.halt(true)
	return true
}

func (w *world) moveLeadership(m *machine) bool {
	p := m.process
	if p == nil || p.serving() == nil || p.voters < 2 {
		return false
	}
	w.spawn(&w.life, func() {
		if w.request(p, peer.Request{Op: peer.Transfer}) == nil {
			w.count(handOvers)
		}
	})
	return true
}
