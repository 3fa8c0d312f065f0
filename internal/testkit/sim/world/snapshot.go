package world

import (
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/store"
)

// transfer is a snapshot on its way. The receiver sets answered and delivered.
type transfer struct {
	raftlog.SnapshotRequest
	content             version
	answered, delivered bool
}

const snapshotRetryDelay = 200 * time.Millisecond

var (
	snapshotsToNew     = feat("cluster: snapshot installed by a new node")
	snapshotsToLagging = feat("cluster: snapshot installed by a lagging node")
	snapshotsFailed    = feat("cluster: snapshot not delivered")
)

func (p *process) startSnapshot(r raftlog.SnapshotRequest) {
	s := &transfer{SnapshotRequest: r}
	p.sending[r.To] = s
	void := func() bool {
		return p.sending[r.To] != s || p.view.Term != r.Term || p.view.Leader != p.view.ID ||
			!slices.ContainsFunc(p.view.Members, func(m raftlog.MemberStatus) bool { return m.ID == r.To })
	}
	p.spawn(&p.life, func() {
		delivered := p.sendSnapshot(s, void)
		if !delivered {
			p.count(snapshotsFailed)
			p.sleep(snapshotRetryDelay)
		}
		p.onLog(func() {
			if !void() {
				p.log.ReportSnapshot(r, delivered)
				delete(p.sending, r.To)
			}
		})
	})
}

func (p *process) sendSnapshot(s *transfer, void func() bool) bool {
	receiver := p.network.reach(s.From, s.To)
	if receiver == nil {
		return false
	}
	db := p.machine.db
	p.keepingStore(func() {
		p.withStore(p.writeOut)
		p.must(db.Flush())
		s.content = db.flushed
	})
	p.sleep(p.upTo(pick(p.scheduler, 10*time.Millisecond, 500*time.Millisecond)))
	if _, damaged := search(s.content.pairs, db.damaged); damaged {
		p.must(store.ErrDamaged)
	}
	if void() || p.network.reach(s.From, s.To) != receiver {
		return false
	}
	p.spawn(&receiver.life, func() {
		s.delivered, s.answered = receiver.receiveSnapshot(s), true
	})
	p.waitFor(func() bool { return s.answered || receiver.life.over || void() })
	return s.delivered && p.network.reach(s.To, s.From) != nil
}

func (p *process) receiveSnapshot(s *transfer) bool {
	if s.Term < p.view.Term || p.machine.disk.full() {
		return false
	}
	inspected, err := store.Open(&database{live: s.content}, 0)
	p.must(err)
	applied := raftlog.Applied(inspected.Applied())
	p.waitFor(func() bool { return !p.replacing })
	p.replacing = true
	p.waitFor(func() bool { return p.keepers == 0 })
	p.onLog(func() {
		p.trace("%s: is offered a snapshot at entry %d", p.machine.Name, applied.Index)
		_, err = p.log.InstallSnapshot(s.SnapshotRequest, applied, func() error { return p.replaceStore(s.content) })
		p.ticked = true
	})
	p.replacing = false
	if errors.Is(err, raftlog.ErrBadMessage) && !errors.Is(err, raftlog.ErrRemoved) {
		p.violate(Stopped, "node %s refuses a member's snapshot: %v", p.machine.Name, err)
	}
	return err == nil
}

func (p *process) replaceStore(content version) error {
	if p.term != nil {
		p.endTerm()
	}
	p.withStore(func() {
		m := p.machine
		if m.known == 0 {
			p.count(snapshotsToNew)
		} else {
			p.count(snapshotsToLagging)
		}
		m.disk.spin()
		m.db.live, m.db.flushed, m.db.damaged = content, content, ""
		m.disk.spin()
		p.openStore()
		m.learn(p.committed)
	})
	return nil
}
