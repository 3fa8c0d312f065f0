package raftlog

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc64"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/cryptotest"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

var (
	errPowerCut = errors.New("power cut")
	sumTable    = crc64.MakeTable(crc64.ISO)
)

// network runs logs as the package comment says a node should. At every step
// it checks that all nodes apply the same entries and that a term has one leader.
type network struct {
	t      testing.TB
	random *rand.Rand
	config Config
	nodes  []*node // node i has id i+1

	inFlight    []Message
	snapshots   []transfer
	lossPercent int             // also turns on delays and repeats
	cut         map[[2]int]bool // by sender and receiver
	holdStreams bool

	sums      map[uint64]uint64 // of everything up to an index
	leaders   map[uint64]uint64 // by term
	committed map[uint64]uint64 // proposals by term
	installs  int
}

type node struct {
	*Log
	id             uint64
	disk           *vfs.MemFS
	store, flushed replica
	changesLeft    int // until the power is cut; 0 for never
	join           bool
	progress       Progress
	proposed       uint64 // in the current term
}

// replica stands for a store.
type replica struct {
	Applied
	sum uint64
}

type transfer struct {
	request SnapshotRequest
	content replica
}

func memberNamed(id uint64) Member {
	return Member{ID: id, Name: fmt.Sprint("n", id), Address: fmt.Sprint("peer", id)}
}

func newNetwork(t *testing.T, seed uint64, size int, config Config) *network {
	cryptotest.SetGlobalRandom(t, seed)
	config.SegmentBytes = 32 << 10
	for id := range uint64(size) {
		config.Members = append(config.Members, memberNamed(id+1))
	}
	w := &network{
		t: t, random: rand.New(rand.NewPCG(seed, 0)), config: config, cut: map[[2]int]bool{},
		sums: map[uint64]uint64{}, leaders: map[uint64]uint64{}, committed: map[uint64]uint64{},
	}
	for range size {
		w.add(false)
	}
	return w
}

func (w *network) add(join bool) *node {
	n := &node{id: uint64(len(w.nodes) + 1), disk: vfs.NewCrashableMem(), join: join}
	w.nodes = append(w.nodes, n)
	w.start(n)
	return n
}

// change counts down to a power cut, after which nothing more is done.
func (n *node) change() error {
	if n.changesLeft == 1 {
		return errPowerCut
	}
	n.changesLeft = max(0, n.changesLeft-1)
	return nil
}

func (w *network) start(n *node) {
	c := w.config
	c.ID, c.Dir, c.Join, c.Applied = n.id, "journal", n.join, n.flushed.Applied
	c.Send = func(m Message) { w.inFlight = append(w.inFlight, m) }
	c.FS = errorfs.Wrap(n.disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			return n.change()
		}
		return nil
	}))
	var err error
	n.store = n.flushed
	n.Log, err = Open(c)
	w.survives(n, err)
}

// crash keeps all or none of the unsynced data: CrashClone draws in map order,
// so anything between would not replay from the seed.
func (w *network) crash(n *node) {
	n.disk = n.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100 * w.random.IntN(2), RNG: rand.New(rand.NewPCG(0, 0))})
	n.Log, n.progress, n.changesLeft = nil, Progress{}, 0
}

func (w *network) survives(n *node, err error) bool {
	w.t.Helper()
	if errors.Is(err, errPowerCut) {
		w.crash(n)
		return false
	}
	if err != nil && !errors.Is(err, ErrRemoved) {
		w.t.Fatalf("node %d: %v", n.id, err)
	}
	return true
}

func (w *network) advance(n *node) {
	for more := n.Log != nil; more; {
		p, err := n.Advance()
		if !w.survives(n, err) {
			return
		}
		for _, e := range p.Committed {
			w.apply(n, e)
		}
		for _, request := range p.Snapshots {
			w.snapshots = append(w.snapshots, transfer{request, n.store})
		}
		if p.Leading && (!n.progress.Leading || n.progress.Term != p.Term) {
			if w.leaders[p.Term] != 0 {
				w.t.Fatalf("node %d starts leading term %d, which node %d has led", n.id, p.Term, w.leaders[p.Term])
			}
			if n.store.Term != p.Term {
				w.t.Fatalf("node %d leads term %d with only term %d applied", n.id, p.Term, n.store.Term)
			}
			w.leaders[p.Term], n.proposed = n.id, 0
		}
		n.progress, more = p, p.More
	}
}

func (w *network) apply(n *node, e Entry) {
	if e.Index != n.store.Index+1 {
		w.t.Fatalf("node %d got entry %d after %d", n.id, e.Index, n.store.Index)
	}
	n.store = replica{n.store.after(e), crc64.Update(n.store.sum+e.Term, sumTable, slices.Concat(e.Data, e.Membership))}
	if sum, seen := w.sums[e.Index]; seen {
		if sum != n.store.sum {
			w.t.Fatalf("node %d disagrees with another at entry %d", n.id, e.Index)
		}
		return
	}
	w.sums[e.Index] = n.store.sum
	if len(e.Data) > 0 {
		if want := proposalLabel(e.Term, w.committed[e.Term]); string(e.Data[:len(want)]) != want {
			w.t.Fatalf("entry %d is proposal %q, want %q", e.Index, e.Data[:len(want)], want)
		}
		w.committed[e.Term]++
	}
}

func proposalLabel(term, number uint64) string { return fmt.Sprintf("%6d/%6d", term, number) }

// propose carries on after a refusal, as a broker that has not yet heard of it would.
func (w *network) propose(n *node, bytes int) error {
	n.proposed++
	return n.Propose(n.progress.Term, append([]byte(proposalLabel(n.progress.Term, n.proposed-1)), make([]byte, bytes)...))
}

func (w *network) flush(n *node) {
	if n.Log != nil {
		n.flushed = n.store
		w.survives(n, n.Release(n.flushed.Index))
	}
}

func (w *network) chance(percent int) bool { return w.random.IntN(100) < percent }

func (w *network) reaches(from, to uint64) bool {
	return w.nodes[to-1].Log != nil && !w.cut[[2]int{int(from), int(to)}] && !w.chance(w.lossPercent)
}

func (w *network) isolate(n *node) {
	for i := range w.nodes {
		w.cut[[2]int{int(n.id), i + 1}], w.cut[[2]int{i + 1, int(n.id)}] = true, true
	}
}

// deliver moves what is in flight one hop.
func (w *network) deliver() {
	messages := w.inFlight
	w.inFlight = nil
	for _, m := range messages {
		if w.chance(2 * w.lossPercent) {
			w.inFlight = append(w.inFlight, m)
			if w.chance(50) {
				continue
			}
		}
		if !w.reaches(m.From(), m.To()) {
			if from := w.nodes[m.From()-1]; from.Log != nil && w.chance(w.lossPercent) {
				from.ReportUnreachable(m.To())
			}
			continue
		}
		var received Message
		encoded, err := m.AppendBinary(nil)
		must(w.t, errors.Join(err, received.UnmarshalBinary(encoded)))
		if len(encoded) != m.Bytes() {
			w.t.Fatalf("a message of %d bytes claims %d", len(encoded), m.Bytes())
		}
		clear(encoded)
		w.survives(w.nodes[m.To()-1], w.nodes[m.To()-1].Step(received))
	}
	if !w.holdStreams && len(w.snapshots) > 0 {
		w.stream(w.snapshots[0])
		w.snapshots = w.snapshots[1:]
	}
	for _, n := range w.nodes {
		w.advance(n)
	}
}

func (w *network) stream(s transfer) {
	from, to := w.nodes[s.request.From-1], w.nodes[s.request.To-1]
	delivered := w.reaches(from.id, to.id)
	if delivered {
		_, err := to.InstallSnapshot(s.request, s.content.Applied, func() error {
			if err := to.change(); err != nil {
				return err
			}
			to.store, to.flushed = s.content, s.content
			w.installs++
			return nil
		})
		delivered = w.survives(to, err)
	}
	if from.Log != nil {
		from.ReportSnapshot(s.request, delivered)
	}
}

func (w *network) tick() {
	for _, n := range w.nodes {
		if n.Log != nil {
			n.Tick()
		}
	}
	for range 3 {
		w.deliver()
	}
}

func (w *network) ticks(count int) {
	for range count {
		w.tick()
	}
}

func (w *network) until(what string, done func() bool) {
	w.t.Helper()
	for range 500 {
		if done() {
			return
		}
		w.tick()
	}
	for _, n := range w.nodes {
		if n.Log != nil {
			w.t.Logf("%+v", n.Status())
		}
	}
	w.t.Fatalf("no %s after 500 ticks", what)
}

// newestLeader returns nil unless a node leads.
func (w *network) newestLeader() (leader *node) {
	for _, n := range w.nodes {
		if n.progress.Leading && (leader == nil || n.progress.Term > leader.progress.Term) {
			leader = n
		}
	}
	return leader
}

func (w *network) leader() *node {
	w.t.Helper()
	w.until("leader", func() bool { return w.newestLeader() != nil })
	return w.newestLeader()
}

// follower returns the nth node after the leader.
func (w *network) follower(nth int) *node { return w.nodes[(int(w.leader().id)-1+nth)%len(w.nodes)] }

// write commits proposals, and has every node flush.
func (w *network) write(count, bytes int) {
	w.t.Helper()
	for range count {
		n := w.leader()
		must(w.t, w.propose(n, bytes))
		w.until("commit", func() bool { return w.committed[n.progress.Term] == n.proposed })
		for _, n := range w.nodes {
			w.flush(n)
		}
	}
}

// converge waits until every running member has applied all that was ever committed.
func (w *network) converge() {
	w.t.Helper()
	w.tick()
	w.until("agreement", func() bool {
		leader := w.newestLeader()
		return leader != nil && leader.Status().LastIndex == uint64(len(w.sums)) && !slices.ContainsFunc(leader.Status().Members, func(m MemberStatus) bool {
			n := w.nodes[m.ID-1]
			return n.Log != nil && (!m.CaughtUp || n.store.sum != w.sums[uint64(len(w.sums))])
		})
	})
}

// change retries a membership change until the leader takes it, and waits for it to commit.
func (w *network) change(propose func(leader *node) error) {
	w.t.Helper()
	w.until("accepted change", func() bool {
		err := propose(w.leader())
		if !errors.Is(err, ErrNotReady) {
			must(w.t, err)
		}
		return err == nil
	})
	w.ticks(2)
}

func (w *network) grow() {
	n := w.add(true)
	w.change(func(leader *node) error { return leader.AddLearner(memberNamed(n.id)) })
	w.change(func(leader *node) error { return leader.Promote(n.id) })
}

func memberNames(n *node) (names string) {
	members := n.Status().Members
	slices.SortFunc(members, func(a, b MemberStatus) int { return cmp.Compare(a.ID, b.ID) })
	for _, m := range members {
		names += fmt.Sprintf("%s@%s%s ", m.Name, m.Address, map[bool]string{true: "(learner)"}[m.Learner])
	}
	return names
}
