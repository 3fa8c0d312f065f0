package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// changeTimeout bounds a request to change the members.
const changeTimeout = 10 * time.Second

// answer handles a request from the command line or from a new node.
func (c *cluster) answer(ctx context.Context, request peer.Request) (peer.Status, error) {
	var err error
	if request.Op == peer.ReportDisk {
		c.noteDisk(request.Seat.Name, request.Disk)
	} else if request.Op != peer.Describe {
		err = c.lead(ctx, request)
	}
	status := c.ClusterStatus()
	switch {
	case errors.Is(err, raftlog.ErrNotReady):
		err = peer.Errorf(peer.NotReady, "%v", err)
	case !errors.Is(err, ErrNotLeader) && !errors.Is(err, raftlog.ErrNotLeader) && !errors.Is(err, ErrStopped):
	case status.Problem != "":
		err = peer.Errorf(peer.NotLeader, "node %q: %s", status.Name, status.Problem)
	default:
		err = peer.Errorf(peer.NotLeader, "node %q is not the leader", status.Name)
	}
	return status, err
}

func (c *cluster) lead(ctx context.Context, request peer.Request) error {
	t := c.serving.Load()
	if t == nil || t.ctx.Err() != nil {
		return ErrNotLeader
	}
	if request.Op == peer.Survey {
		return nil
	}
	if !c.changing.TryLock() {
		return peer.Errorf(peer.NotReady, "another change to the cluster is under way")
	}
	defer c.changing.Unlock()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer context.AfterFunc(t.ctx, func() { end(ErrNotLeader) })()
	ctx, cancel := context.WithTimeoutCause(ctx, changeTimeout, peer.Errorf(peer.NotReady, "the change was not committed in time"))
	defer cancel()
	switch request.Op {
	case peer.Add, peer.Replace, peer.Join:
		return c.admit(ctx, request)
	case peer.Remove:
		return c.remove(ctx, t, request.Seat.Name)
	case peer.Transfer:
		return c.transfer(t, request.Seat.Name)
	}
	return peer.Errorf(peer.Refused, "%q is not a request that this node knows", request.Op)
}

// admit makes a new node a learner, in place of any member whose name or address it takes.
func (c *cluster) admit(ctx context.Context, request peer.Request) error {
	seat, err := peer.ParseSeat(request.Seat.String())
	if err != nil {
		return err
	}
	node, err := c.describe(ctx, seat)
	status := c.ClusterStatus()
	switch {
	case peer.CodeOf(err) != "":
		return err
	case err != nil:
		return peer.Errorf(peer.Refused, "the leader, %q, cannot reach %s (%v): start that node first, with an empty data directory", c.Node, seat, err)
	case node.Seat != seat:
		return peer.Errorf(peer.Mismatch, "the node at %s calls itself %s, not %s", seat.Address, node.Seat, seat)
	case node.NewestFormat() < status.Format:
		return node.MustRead(status.Format)
	case slices.ContainsFunc(status.Members, func(m peer.Member) bool { return m.ID == node.ID }):
		return nil
	case node.Cluster != 0:
		return peer.Errorf(peer.Mismatch, "node %q has the data of cluster %s: only a node with an empty data directory can join", seat.Name, node.Cluster)
	}
	old, err := c.displacedBy(status, request.Op, seat)
	if err != nil {
		return err
	}
	if old.ID != 0 {
		c.cfg.Logger.Warn("a new node replaces a member", "member", old.String(), "node", seat.String())
		if err := c.expel(ctx, old.ID); err != nil {
			return err
		}
	}
	member := raftlog.Member{ID: uint64(node.ID), Name: seat.Name, Address: seat.Address}
	if err := c.onLog(ctx, func() error { return c.log.AddLearner(member) }); err != nil {
		return err
	}
	return c.await(ctx, func(s raftlog.Status) bool { return isMember(s, node.ID) })
}

// displacedBy returns the member that has to make way for a new node, if there is one.
func (c *cluster) displacedBy(status peer.Status, op peer.Op, seat peer.Seat) (old peer.Member, err error) {
	for _, m := range status.Members {
		switch {
		case m.Address == "":
			return old, peer.Errorf(peer.NotReady, "the leader has not recorded its own address yet")
		case m.Name != seat.Name && m.Address != seat.Address:
		case old.ID != 0:
			return old, peer.Errorf(peer.Refused, "%s clashes with both %s and %s: remove one of them first", seat, old.Seat, m.Seat)
		default:
			old = m
		}
	}
	switch {
	case old.ID == 0 && op == peer.Join && !slices.Contains(c.List, seat):
		return old, peer.Errorf(peer.Mismatch, "%s is neither a member nor on the leader's list, %s: correct --cluster, or admit it with `keelmq cluster add %s`", seat, c.List, seat)
	case old.ID == 0 && len(status.Members) >= peer.MaxMembers:
		return old, peer.Errorf(peer.Refused, "a cluster has at most %d nodes: remove one first", peer.MaxMembers)
	case old.ID == 0:
	case op == peer.Add || op == peer.Join && old.Seat != seat:
		return old, peer.Errorf(peer.Mismatch, "%s clashes with the member %s: correct it, or take its place with `keelmq cluster replace %s %s`", seat, old.Seat, old.Name, seat)
	case old.Connected || old.Progress != nil && old.Progress.Active:
		return old, peer.Errorf(peer.NotReady, "the member %s is still running: stop it before another node takes its name or address", old.Seat)
	}
	return old, nil
}

func isMember(s raftlog.Status, id peer.ID) bool {
	return slices.ContainsFunc(s.Members, func(m raftlog.MemberStatus) bool { return peer.ID(m.ID) == id })
}

func (c *cluster) expel(ctx context.Context, id peer.ID) error {
	if err := c.onLog(ctx, func() error { return c.log.Remove(uint64(id)) }); err != nil {
		return err
	}
	return c.await(ctx, func(s raftlog.Status) bool { return !isMember(s, id) })
}

func (c *cluster) member(name string) (peer.Member, error) {
	status := c.ClusterStatus()
	m, ok := status.Member(name)
	if ok {
		return m, nil
	}
	var members peer.List
	for _, m := range status.Members {
		members = append(members, m.Seat)
	}
	return m, peer.Errorf(peer.Refused, "no member is named %q: the members are %s", name, members)
}

func (c *cluster) remove(ctx context.Context, t *Term, name string) error {
	m, err := c.member(name)
	if err != nil {
		return err
	}
	if name != c.Node {
		return c.expel(ctx, m.ID)
	}
	if err := c.transfer(t, ""); err != nil {
		return err
	}
	return ErrNotLeader // the caller asks the new one
}

// transfer looks before it drops the clients, so that a refusal costs them nothing.
func (c *cluster) transfer(t *Term, name string) error {
	if name == c.Node {
		return nil
	}
	var target peer.Member
	if name != "" {
		var err error
		if target, err = c.member(name); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(c.ClusterStatus().Members, func(m peer.Member) bool {
		return (name == "" || m.Name == name) && m.Name != c.Node && !m.Learner && m.Connected && m.Progress != nil && m.Progress.CaughtUp
	}) {
		return peer.Errorf(peer.NotReady, "the next leader must be another voter that is in touch and has caught up")
	}
	if err := c.handOver(t, uint64(target.ID)); err != nil {
		return peer.Errorf(peer.NotLeader, "%v", err)
	}
	if leader := c.view.Load().Leader; name != "" && peer.ID(leader) != target.ID {
		return ErrNotLeader
	}
	return nil
}

// tendMembers is the leader's chores at each tick: it gives learners their vote, and
// notes where members have moved to. The log refuses until it can, one change at a time.
func (c *cluster) tendMembers() {
	for _, m := range c.view.Load().Members {
		node, known := c.introduction(peer.ID(m.ID))
		var err error
		switch {
		case known && node.Seat != seatOf(m.Member):
			err = c.log.UpdateMember(m.ID, node.Name, node.Address)
		case m.Learner && m.CaughtUp:
			err = c.log.Promote(m.ID)
		default:
			continue
		}
		if err == nil {
			c.wakeLog.notify()
		}
	}
}

// introduction returns what a node says of itself, if it is this one or is connected to it.
func (c *cluster) introduction(id peer.ID) (peer.Node, bool) {
	if self := c.transport.Self(); self.ID == id {
		return self, true
	}
	return c.transport.Caller(id)
}
