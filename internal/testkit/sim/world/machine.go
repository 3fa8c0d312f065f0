package world

import (
	"errors"
	"time"

	"github.com/keelmq/keelmq/internal/storage/journal"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// machine is one data directory, and a supervisor that keeps a process running on it.
type machine struct {
	w *world
	raftlog.Member
	founder bool
	disk    *disk
	db      *database
	process *process // nil while there is none

	clockError                      time.Duration
	storeStalledUntil, crampedUntil time.Duration
	// known is the last entry that its log has returned as committed.
	known uint64
	// refetching is set from when the end of its journal is damaged until it has those entries again.
	refetching bool
	// leaving is set once the operator wants it out of the cluster, and retired once it is off for good.
	leaving, retired bool
}

const journalDir = "journal"

var errRemoved = errors.New("this node was removed from its cluster")

var (
	journalDamageFound = feat("node: stopped on a damaged journal")
	storeDamageFound   = feat("node: stopped on a damaged store")
	batchesForgotten   = feat("node: unflushed store batches lost")
	endedInStart       = feat("node: ended during its start")
)

func (w *world) addMachine(name string, founder bool) *machine {
	w.lastID++
	m := &machine{w: w, Member: raftlog.Member{ID: w.lastID, Name: name, Address: name}, founder: founder, disk: newDisk(w, name)}
	m.db = &database{flushing: m.flushing}
	m.db.written = func() {
		if w.oneIn(w.plan.batchesPerFlush) && !m.disk.full() {
			m.db.flushed = m.db.live
		}
	}
	w.machines = append(w.machines, m)
	w.after(0, &w.life, m.start)
	return m
}

// learn notes that the node has all committed entries up to index.
func (m *machine) learn(index uint64) { m.known = max(m.known, index) }

func (m *machine) flushing() error {
	if m.disk.spin(); m.disk.full() {
		return errDiskFull
	}
	if m.disk.failsSync() {
		return errSync
	}
	return nil
}

func (m *machine) start() {
	if m.retired || m.process != nil {
		return
	}
	m.w.trace("%s: starts as node %d", m.Name, m.ID)
	m.process = &process{world: m.w, machine: m, started: m.w.now, heardAt: map[uint64]int{}, sending: map[uint64]*transfer{}}
	m.w.spawn(&m.process.life, m.process.run)
}

// cutPower ends the process without a word to anyone. Like kill, it does not return to that process.
func (m *machine) cutPower() {
	m.w.trace("%s: loses power", m.Name)
	m.disk.cutPower()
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
	if p.log == nil {
		w.count(endedInStart)
	}
	if m.db.live.serial != m.db.flushed.serial {
		w.count(batchesForgotten)
	}
	m.process, m.db.live = nil, m.db.flushed
	if t := p.term; t != nil {
		t.dropClients(closesSockets)
	}
	if closesSockets {
		w.network.hangUp(m)
	}
	downtime := pick(w.scheduler, 10*time.Millisecond, 300*time.Millisecond, w.plan.faultTime)
	w.after(5*time.Millisecond+w.upTo(downtime), &w.life, m.start)
	w.end(&p.life)
}

// stopOn ends the process on an error. Only a fault that was injected may be its cause.
func (m *machine) stopOn(err error) {
	w := m.w
	w.trace("%s: stops: %v", m.Name, err)
	_, journalDamaged := errors.AsType[*journal.DamageError](err)
	switch {
	case errors.Is(err, errDisk):
	case errors.Is(err, errRemoved) && m.leaving:
		m.retired = true
	case journalDamaged && m.disk.damaged():
		w.count(journalDamageFound)
		w.repair(m)
	case errors.Is(err, store.ErrDamaged) && m.db.damaged != "":
		w.count(storeDamageFound)
		w.repair(m)
	default:
		w.violate(Stopped, "node %s stops for no fault of its machine: %v", m.Name, err)
	}
	m.halt(true)
}
