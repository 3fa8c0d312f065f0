package world

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// network joins the nodes. Each link keeps its order, except while the network is flaky.
type network struct {
	w          *world
	cutUntil   map[link]time.Duration
	busyUntil  map[link]time.Duration
	flakyUntil time.Duration
}

type link struct{ from, to uint64 }

// arrivals is what a node's log has to be told.
type arrivals struct {
	messages            []raftlog.Message
	unreachable, hungUp []uint64
}

var (
	messagesCut       = feat("network: message stopped by a partition")
	messagesLost      = feat("network: message lost")
	messagesRepeated  = feat("network: message repeated")
	messagesReordered = feat("network: message overtaken")
)

// listener returns the process that answers peers as that node, if there is one.
func (n *network) listener(id uint64) *process {
	for _, m := range n.w.machines {
		if p := m.process; m.ID == id && p != nil && p.log != nil && !p.leaving {
			return p
		}
	}
	return nil
}

func (n *network) cut(l link) bool { return n.w.now < n.cutUntil[l] }

func (n *network) reach(from, to uint64) *process {
	if n.cut(link{from, to}) || n.listener(from) == nil {
		return nil
	}
	return n.listener(to)
}

func (n *network) send(m raftlog.Message) {
	w, l := n.w, link{m.From(), m.To()}
	flaky, receiver := w.now < n.flakyUntil, n.reach(l.from, l.to)
	switch {
	case n.cut(l):
		w.count(messagesCut)
	case receiver == nil:
	case flaky && w.oneIn(8):
		w.count(messagesLost)
	default:
		n.carry(l, m, receiver, flaky)
		if flaky && w.oneIn(8) {
			w.count(messagesRepeated)
			n.carry(l, m, receiver, flaky)
		}
		return
	}
	if sender := n.listener(l.from); sender != nil && w.oneIn(2) && !slices.Contains(sender.arrivals.unreachable, l.to) {
		sender.arrivals.unreachable = append(sender.arrivals.unreachable, l.to)
	}
}

func (n *network) carry(l link, m raftlog.Message, receiver *process, flaky bool) {
	w := n.w
	encoded, err := m.AppendBinary(nil)
	w.must(err)
	at := max(w.now+w.upTo(w.plan.latency), n.busyUntil[l])
	n.busyUntil[l] = at
	late := flaky && w.oneIn(4)
	if late {
		at += w.upTo(pick(w.scheduler, 20*time.Millisecond, time.Second))
	}
	sent := n.busyUntil[l]
	w.after(at-w.now, &w.life, func() {
		if receiver.life.over || receiver.leaving {
			return
		}
		if last := n.busyUntil[l]; late && sent < last && last < at {
			w.count(messagesReordered)
		}
		var decoded raftlog.Message
		w.must(decoded.UnmarshalBinary(encoded))
		w.trace("%s: gets %s", receiver.machine.Name, (*wireMessage)(&encoded))
		receiver.arrivals.messages = append(receiver.arrivals.messages, decoded)
		receiver.wake()
	})
}

// wireMessage is decoded only if it is traced.
type wireMessage []byte

func (m *wireMessage) String() string {
	var decoded raftpb.Message
	if err := proto.Unmarshal((*m)[8:], &decoded); err != nil {
		return err.Error()
	}
	entries := decoded.GetEntries()
	decoded.Entries = nil
	text := raft.DescribeMessage(&decoded, nil)
	for _, e := range entries {
		text += " " + describeEntry(e.GetIndex(), e.GetTerm(), e.GetData())
	}
	return text
}

// hangUp tells a node's peers that its sockets have closed.
func (n *network) hangUp(from *machine) {
	w := n.w
	for _, m := range w.machines {
		if p := n.listener(m.ID); p != nil && m != from && !n.cut(link{from.ID, m.ID}) {
			w.after(n.busyUntil[link{from.ID, m.ID}]-w.now, &p.life, func() {
				p.arrivals.hungUp = append(p.arrivals.hungUp, from.ID)
				p.wake()
			})
		}
	}
}

// redial stands for a node's connections to its members, which turn it away once they know that it was removed.
func (n *network) redial(p *process) {
	id := p.machine.ID
	for _, m := range p.view.Members {
		if other := n.reach(id, m.ID); other != nil && other != p && !n.cut(link{m.ID, id}) && slices.Contains(other.view.Former, id) {
			n.w.spawn(&p.life, func() { p.must(errRemoved) })
			return
		}
	}
}
