package world

import (
	"errors"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
	"github.com/keelmq/keelmq/internal/testkit/sim/world/simdisk"
)

// machine is one data directory, and a supervisor that keeps a process running on it.
type machine struct {
	w *world
	// ID is zero until the node has started once.
	raftlog.Member
	disk    *simdisk.Disk
	process *process // nil while there is none

	clockError, storeStalledUntil time.Duration
	// storeDamaged is set if the store has been damaged at any time since the process started.
	storeDamaged bool
	// known is the last entry that its log has returned as committed.
	known uint64
	// refetching is set from when the end of its journal is damaged until it has those entries again.
	refetching bool
	// leaving is set once the operator wants it out of the cluster, and retired once it is off for good.
	leaving, retired bool
}

var (
	journalDamageFound = counter("node: stopped on a damaged journal")
	storeDamageFound   = counter("node: stopped on a damaged store")
	endedInStart       = counter("node: ended during its start")
	cleanStops         = counter("node: stopped in good order")
)

func (w *world) addMachine(name string) {
	m := &machine{w: w, Member: raftlog.Member{Name: name, Address: name + ":1"}}
	cfg := simdisk.Config{
		Name: name, SyncTime: w.plan.syncTime, FreeBytes: 32 << 30, BatchesPerFlush: w.plan.batchesPerFlush,
		Written: func(v simdisk.Version) { w.replicas.checkStore(m, v) },
	}
	if w.plan.tightDisks {
		cfg.FreeBytes = w.plan.tuning.ReserveBytes * 5 / 2
	}
	m.disk = simdisk.New(diskHost{w}, cfg)
	w.machines = append(w.machines, m)
	w.after(0, &w.life, m.start)
}

// learn notes that the node has all committed entries up to index.
func (m *machine) learn(index uint64) { m.known = max(m.known, index) }

func (m *machine) nodeAddress() peer.NodeAddress {
	return peer.NodeAddress{Name: m.Name, Address: m.Address}
}

func (m *machine) start() {
	if m.retired || m.process != nil {
		return
	}
	m.w.trace("%s: starts", m.Name)
	m.process = &process{world: m.w, machine: m, started: m.w.now, heardAt: map[uint64]int{}}
	m.storeDamaged = m.disk.DB.Damaged()
	m.w.spawn(&m.process.life, m.process.run)
}

// cutPower ends the process without closing its sockets. Like kill, it does not return to that process.
func (m *machine) cutPower() {
	m.w.trace("%s: loses power", m.Name)
	m.disk.CutPower()
	m.halt(false)
}

func (m *machine) kill() {
	m.w.trace("%s: is killed", m.Name)
	m.halt(true)
}

func (m *machine) halt(closesSockets bool) {
	w, p := m.w, m.process
	if p == nil {
		return
	}
	if p.node == nil {
		w.count(endedInStart)
	}
	m.process = nil
	m.disk.EndProcess()
	for _, t := range p.terms {
		t.dropClients(closesSockets)
	}
	if p.peers != nil {
		p.peers.disconnect(closesSockets)
	}
	downtime := pick(w.scheduler, 10*time.Millisecond, 300*time.Millisecond, w.plan.faultTime)
	w.after(5*time.Millisecond+w.upTo(downtime), &w.life, m.start)
	w.end(&p.life)
}

// exit ends the process with what the node has returned. Only a fault that was injected may cause an error.
func (m *machine) exit(err error) {
	w := m.w
	w.trace("%s: stops: %v", m.Name, err)
	_, journalDamaged := errors.AsType[*journal.DamageError](err)
	switch {
	case err == nil:
		w.count(cleanStops)
	case errors.Is(err, simdisk.ErrInjected):
	case errors.Is(err, syscall.ENOSPC) && m.process.node == nil:
	case errors.Is(err, node.ErrRemoved) && m.leaving:
		m.retired = true
	case journalDamaged && m.disk.JournalDamaged():
		w.count(journalDamageFound)
		w.repair(m)
	case errors.Is(err, store.ErrDamaged) && m.storeDamaged:
		w.count(storeDamageFound)
		w.repair(m)
	default:
		w.violate(Stopped, "node %s stops for no fault of its machine: %v", m.Name, err)
	}
	m.halt(true)
}

// diskHost implements simdisk.Host.
type diskHost struct{ w *world }

var diskOutcomes = mapped(simdisk.Outcomes, counter)

func (h diskHost) Elapsed() time.Duration           { return h.w.now }
func (h diskHost) Sleep(d time.Duration)            { h.w.sleep(d) }
func (h diskHost) Random() *rand.Rand               { return h.w.random }
func (h diskHost) Trace(format string, args ...any) { h.w.trace(format, args...) }
func (h diskHost) Count(o simdisk.Outcome)          { h.w.count(diskOutcomes[o]) }
