package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// ClusterConfig makes a node one of several.
type ClusterConfig struct {
	// Node is this node's name, which List must have.
	Node string
	List peer.List
	// Listener is where peers connect. The engine closes it.
	Listener    net.Listener
	Credentials peer.Credentials
	// Settings is compared with that of each other node.
	Settings peer.Settings
	// HTTP is the URL of this node's HTTP API, for the others to point to.
	HTTP string
	// ElectionTimeout is how long a leader may be silent. A follower stands after once to twice as long.
	ElectionTimeout time.Duration
}

const (
	// minPeerSilence is the least that a peer may be silent before it is dialled anew.
	minPeerSilence = 2 * time.Second
	// stuckElections is how many election timeouts a leader's store or core may go without progress.
	stuckElections = 12
	// maxRetainBytes is the most journal kept for members that lag, and retainShare its share of the disk.
	maxRetainBytes = 1 << 30
	retainShare    = 8
)

var (
	errLeaseExpired = fmt.Errorf("%w: it was paused, or stuck on its disk, for long enough that another may lead", ErrNotLeader)
	errStoreStuck   = fmt.Errorf("%w: its store is stuck", ErrNotLeader)
	errNoCommit     = fmt.Errorf("%w: too few members take its entries, because their disks are full or their stores are stuck", ErrNotLeader)
	errRemoved      = errors.New("this node was removed from its cluster: retire it, or empty its data directory so that it can join anew")
)

// cluster is what a node has that a lone broker lacks.
type cluster struct {
	*Engine
	ClusterConfig
	// started is closed once transport is set, which may be after its first request.
	transport *peer.Transport
	started   chan struct{}
	// tasks are for the log's goroutine.
	tasks chan func()
	door  door

	// lease is when a leader has to assume that it is replaced, unless its log has
	// turned again by then. storeSince is when the store began what it is doing.
	// Both count from opened, and zero is never.
	opened            time.Time
	lease, storeSince atomic.Int64

	view atomic.Pointer[view]
	// waiting is why the node has not entered a cluster yet.
	waiting atomic.Pointer[string]
	// changing is held during a change of members or of leader.
	changing sync.Mutex
	receiver snapshotReceiver

	reports         diskReports
	wakeDiskReports signal

	// These belong to whoever holds logMu.
	arrivals peer.Arrivals
	appends  appendQueue
	voters   int
	ticked   bool
	members  []raftlog.Member
	// ticksWithoutCommit counts the ticks at which proposals have waited and the log has stayed at lastCommitted.
	lastCommitted      uint64
	ticksWithoutCommit int
	// sending ends the snapshot under way to each member.
	sending   map[uint64]context.CancelFunc
	snapshots int
}

// view is the log's status as other goroutines see it.
type view struct {
	raftlog.Status
	// stale is closed once there is a newer one, which is at the next tick or sooner.
	stale chan struct{}
}

func newCluster(e *Engine) *cluster {
	c := &cluster{
		Engine: e, ClusterConfig: *e.cfg.Cluster, opened: time.Now(), started: make(chan struct{}),
		tasks: make(chan func(), 16), sending: map[uint64]context.CancelFunc{},
		reports: diskReports{byName: map[string]diskReport{}}, wakeDiskReports: make(signal, 1),
	}
	c.door.changed = make(chan struct{})
	return c
}

// configure adapts the log's settings. A new log waits until form has decided.
func (c *cluster) configure(cfg *raftlog.Config) {
	cfg.Join, cfg.ElectionTicks = cfg.Members == nil, int(c.ElectionTimeout/tickPeriod)
	cfg.Send = func(m raftlog.Message) { c.transport.Send(m) }
	cfg.RetainBytes = maxRetainBytes
	if usage, err := c.cfg.FS.GetDiskUsage(c.cfg.Dir); err == nil {
		cfg.RetainBytes = min(maxRetainBytes, int64(usage.TotalBytes/retainShare))
	}
}

// start begins to answer peers, once the files are open.
func (c *cluster) start() {
	status := c.log.Status()
	c.view.Store(&view{Status: status, stale: make(chan struct{})})
	seat, _ := c.List.Find(c.Node)
	self := peer.Node{ID: peer.ID(c.identity.RaftID), Seat: seat, HTTP: c.HTTP, Reads: record.NewestFormat}
	if status.Term > 0 {
		self.Cluster = peer.ID(c.identity.ClusterID)
	}
	c.transport = peer.Start(c.Listener, peer.Config{
		Self: self, List: c.List, Format: c.dir.Format(), Settings: c.Settings,
		Credentials: c.Credentials, Logger: c.cfg.Logger, Silence: max(minPeerSilence, 2*c.ElectionTimeout),
		Guard: c.Guard, Wake: c.wakeLog.notify, Removed: func() { c.Fail(errRemoved) },
		Snapshot: func(ctx context.Context, s *peer.Snapshot) (err error) {
			err = ErrStopped // the answer after a panic
			defer c.failOnPanic()
			return c.receiveSnapshot(ctx, s)
		},
		Answer: func(ctx context.Context, r peer.Request) (_ peer.Status, err error) {
			err = ErrStopped // the answer after a panic
			defer c.failOnPanic()
			return c.answer(ctx, r)
		},
	})
	close(c.started)
	c.spawn(func() error { return c.every(tickPeriod, c.watchLease) })
	c.spawn(c.runStandIn)
	c.spawn(c.runDiskReports)
}

func (c *cluster) uptime(now time.Time) int64 { return int64(now.Sub(c.opened)) }

// leaseExpired is asked before every turn, so a leader that wakes from a pause does nothing more.
func (c *cluster) leaseExpired(now time.Time) bool {
	lease := c.lease.Load()
	return lease != 0 && c.uptime(now) > lease
}

// watchLease drops the clients of a leader whose log is stuck, and so cannot end its own term.
func (c *cluster) watchLease() error {
	if t := c.serving.Load(); t != nil && c.leaseExpired(time.Now()) {
		t.cancel(errLeaseExpired)
	}
	c.door.update(func(*doorFacts) {})
	return nil
}

// renewLease first gives up a term that has lapsed. To carry on in it would accept
// proposals after others were dropped with their core.
func (c *cluster) renewLease() {
	now := time.Now()
	var cause error
	if c.leaseExpired(now) {
		cause = errLeaseExpired
	} else if t := c.term; t != nil {
		cause = context.Cause(t.ctx)
	}
	if cause != nil {
		c.resign(cause)
	}
	if c.voters > 1 {
		c.lease.Store(c.uptime(now) + int64(c.ElectionTimeout))
	} else {
		c.lease.Store(0)
	}
}

// resign is for the log's goroutine, which alone sets term and so reads it without the lock.
func (c *cluster) resign(cause error) {
	if t := c.term; t != nil {
		t.cancel(cause)
	}
	if c.ctx.Err() == nil && c.log.Resign() {
		c.cfg.Logger.Warn("this node steps down", "reason", cause)
	}
}

// beforeAdvance gives the log what has arrived. If the log fails, Advance says so.
func (c *cluster) beforeAdvance() {
	c.renewLease()
	c.takeArrivals()
	for len(c.tasks) > 0 {
		(<-c.tasks)()
	}
}

func (c *cluster) takeArrivals() {
	c.transport.Take(&c.arrivals)
	c.stepMessages(c.arrivals.Messages)
	for _, id := range c.arrivals.Unreachable {
		c.log.ReportUnreachable(id)
	}
	for _, id := range c.arrivals.HungUp {
		c.log.ReportHungUp(id)
	}
}

// afterAdvance follows commit.
func (c *cluster) afterAdvance(p raftlog.Progress) {
	last := c.view.Load()
	if c.ticked || p.Term != last.Term || p.Leading != last.Leading || c.log.Leader() != last.Leader ||
		slices.ContainsFunc(p.Committed, func(e raftlog.Entry) bool { return e.Membership != nil }) {
		c.publish()
	}
	for _, r := range p.Snapshots {
		c.startSnapshot(r)
	}
	if c.ticked && p.Leading {
		c.tendMembers()
	}
	c.ticked = false
}

// tick keeps a node whose store is stuck from leading or standing, as a stuck journal would.
func (c *cluster) tick() {
	c.ticked = true
	if since := c.storeSince.Load(); c.voters > 1 && since != 0 && c.uptime(time.Now())-since > int64(stuckElections*c.ElectionTimeout) {
		c.resign(errStoreStuck)
	} else if c.commitIsOverdue() {
		c.resign(errNoCommit)
	} else {
		c.log.Tick()
	}
}

// commitIsOverdue is asked at each tick. Followers answer heartbeats even while they cannot take
// entries, so Raft would keep such a leader, and its clients would wait without end.
func (c *cluster) commitIsOverdue() bool {
	committed := c.committed.Load()
	if t := c.term; t == nil || t.uncommittedBytes.Load() == 0 || committed != c.lastCommitted {
		c.lastCommitted, c.ticksWithoutCommit = committed, 0
	}
	c.ticksWithoutCommit++
	return time.Duration(c.ticksWithoutCommit)*tickPeriod > stuckElections*c.ElectionTimeout
}

// storeBusy marks the start of each piece of the store's work, and the end of the last. It does nothing on a lone broker.
func (c *cluster) storeBusy(busy bool) {
	switch {
	case c == nil:
	case busy:
		c.storeSince.Store(c.uptime(time.Now()))
	default:
		c.storeSince.Store(0)
	}
}

// publish passes the log's status to the transport, the door and whoever waits for a change.
func (c *cluster) publish() {
	status := c.log.Status()
	if !slices.EqualFunc(c.members, status.Members, func(a raftlog.Member, b raftlog.MemberStatus) bool { return a == b.Member }) {
		c.adoptMembers(status)
	}
	self := slices.IndexFunc(c.members, func(m raftlog.Member) bool { return m.ID == status.ID })
	c.door.follow(status, self >= 0 && !c.members[self].Learner, c.term)
	close(c.view.Swap(&view{Status: status, stale: make(chan struct{})}).stale)
}

func (c *cluster) adoptMembers(status raftlog.Status) {
	c.members, c.voters = nil, 0
	var voters, learners peer.List
	for _, m := range status.Members {
		c.members = append(c.members, m.Member)
		if m.Learner {
			learners = append(learners, seatOf(m.Member))
		} else {
			voters = append(voters, seatOf(m.Member))
		}
	}
	c.voters = len(voters)
	c.transport.SetMembers(c.members, status.Former)
	attrs := []any{"voters", voters.Sorted().String()}
	if learners != nil {
		attrs = append(attrs, "learners", learners.Sorted().String())
	}
	c.cfg.Logger.Info("the cluster's members", attrs...)
}

func seatOf(m raftlog.Member) peer.Seat { return peer.Seat{Name: m.Name, Address: m.Address} }

// onLog runs f on the log's goroutine. Once f is queued, only the node's end ends the wait.
func (c *cluster) onLog(ctx context.Context, f func() error) error {
	result := make(chan error, 1)
	select {
	case c.tasks <- func() { result <- f() }:
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
	c.wakeLog.notify()
	select {
	case err := <-result:
		return err
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

// await waits for a status that satisfies done.
func (c *cluster) await(ctx context.Context, done func(raftlog.Status) bool) error {
	for v := c.view.Load(); !done(v.Status); v = c.view.Load() {
		select {
		case <-v.stale:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// leave hands leadership over, if this node has it, and hangs up on its peers.
func (c *cluster) leave() {
	c.door.update(func(f *doorFacts) { f.leaving = true })
	if t := c.serving.Load(); t != nil {
		if err := c.handOver(t, 0); err != nil && c.ctx.Err() == nil && len(c.view.Load().Members) > 1 {
			c.cfg.Logger.Warn("stopping without a successor", "reason", err)
		}
	}
	c.transport.Close()
}

// handOver drops the clients, commits what they had acknowledged, and passes
// leadership to a voter, or with id 0 to the best placed. The term ends in any case.
func (c *cluster) handOver(t *Term, id uint64) error {
	defer t.cancel(ErrNotLeader)
	c.door.update(func(f *doorFacts) { f.yielded = t })
	c.settle(t)
	if err := c.onLog(t.ctx, func() error { return c.log.TransferLeadership(id) }); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(c.ctx, 2*c.ElectionTimeout, errors.New("no other node took over in time"))
	defer cancel()
	return c.await(ctx, func(s raftlog.Status) bool { return s.Leader != 0 && s.Leader != s.ID })
}
