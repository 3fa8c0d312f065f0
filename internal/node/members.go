package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

// changeTimeout bounds a request to change the members.
const changeTimeout = 10 * time.Second

// answer handles a request from the command line or from a new node.
func (c *cluster) answer(ctx context.Context, request peer.Request) (peer.Status, error) {
	var err error
	if answer := c.node.cfg.AnswerNote; request.Op == peer.Share && answer != nil {
		note, err := answer(request.Note)
		return peer.Status{Note: note}, err
	}
	if request.Op == peer.ReportDisk {
		c.disks.receive(request.Node.Name, request.Disk)
	} else if request.Op != peer.Describe {
		err = c.answerAsLeader(ctx, request)
	}
	status := c.node.ClusterStatus()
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

func (c *cluster) answerAsLeader(ctx context.Context, request peer.Request) (err error) {
	t := c.node.driver.servingTerm()
	if t == nil {
		return ErrNotLeader
	}
	if request.Op == peer.Survey {
		return nil
	}
	if request.Op == peer.Tell {
		return c.node.hear(ctx, request.Subject, request.Body)
	}
	if c.changing.Swap(true) {
		return peer.Errorf(peer.NotReady, "another change to the cluster is under way")
	}
	defer c.changing.Store(false)
	ctx, cancel := c.withTimeout(ctx, changeTimeout, peer.Errorf(peer.NotReady, "the change was not committed in time"))
	defer cancel(nil)
	c.goroutines.start(func() {
		c.wait(nil, t.ctx.Done(), ctx.Done())
		cancel(ErrNotLeader)
	})
	defer func() { t.audit(request, model.AuditDone, err) }()
	switch request.Op {
	case peer.Add, peer.Replace, peer.Join:
		return c.admit(ctx, request)
	case peer.Remove:
		return c.remove(ctx, t, request)
	case peer.Transfer:
		return c.transfer(t, request, request.Node.Name)
	}
	return peer.Errorf(peer.Refused, "%q is not a request that this node knows", request.Op)
}

// admit makes a new node a learner, in place of any member whose name or address it takes.
func (c *cluster) admit(ctx context.Context, request peer.Request) error {
	newcomer, err := peer.ParseNodeAddress(request.Node.String())
	if err != nil {
		return err
	}
	node, err := c.describe(ctx, newcomer)
	status := c.node.ClusterStatus()
	switch {
	case peer.CodeOf(err) != "":
		return err
	case err != nil:
		return peer.Errorf(peer.Refused, "the leader, %q, cannot reach %s (%v): start that node first, with an empty data directory", c.Node, newcomer, err)
	case node.NodeAddress != newcomer:
		return peer.Errorf(peer.Mismatch, "the node at %s calls itself %s, not %s", newcomer.Address, node.NodeAddress, newcomer)
	case node.NewestFormat() < status.Format:
		return node.MustRead(status.Format)
	case slices.ContainsFunc(status.Members, func(m peer.Member) bool { return m.ID == node.ID }):
		return nil
	case node.Cluster != 0:
		return peer.Errorf(peer.Mismatch, "node %q has the data of cluster %s: only a node with an empty data directory can join", newcomer.Name, node.Cluster)
	}
	old, err := c.displacedBy(status, request.Op, newcomer)
	if err != nil {
		return err
	}
	if old.ID != 0 {
		c.logger.Warn("a new node replaces a member", "member", old.String(), "node", newcomer.String())
		if err := c.removeMember(ctx, old.ID); err != nil {
			return err
		}
	}
	member := raftlog.Member{ID: uint64(node.ID), Name: newcomer.Name, Address: newcomer.Address}
	if err := c.onLog(ctx, func(log *raftlog.Log) error { return log.AddLearner(member) }); err != nil {
		return err
	}
	return c.await(ctx, func(s raftlog.Status) bool { return isMember(s, node.ID) })
}

// displacedBy returns the member that has to make way for a new node, if there is one.
func (c *cluster) displacedBy(status peer.Status, op peer.Op, newcomer peer.NodeAddress) (old peer.Member, err error) {
	for _, m := range status.Members {
		switch {
		case m.Address == "":
			return old, peer.Errorf(peer.NotReady, "the leader has not recorded its own address yet")
		case m.Name != newcomer.Name && m.Address != newcomer.Address:
		case old.ID != 0:
			return old, peer.Errorf(peer.Refused, "%s clashes with both %s and %s: remove one of them first", newcomer, old.NodeAddress, m.NodeAddress)
		default:
			old = m
		}
	}
	switch {
	case old.ID == 0 && op == peer.Join && !slices.Contains(c.List, newcomer):
		return old, peer.Errorf(peer.Mismatch, "%s is neither a member nor on the leader's list, %s: correct --cluster, or admit it with `keelmq cluster add %s`", newcomer, c.List, newcomer)
	case old.ID == 0 && len(status.Members) >= peer.MaxMembers:
		return old, peer.Errorf(peer.Refused, "a cluster has at most %d nodes: remove one first", peer.MaxMembers)
	case old.ID == 0:
	case op == peer.Add || op == peer.Join && old.NodeAddress != newcomer:
		return old, peer.Errorf(peer.Mismatch, "%s clashes with the member %s: correct it, or take its place with `keelmq cluster replace %s %s`", newcomer, old.NodeAddress, old.Name, newcomer)
	case old.Connected || old.Progress != nil && old.Progress.Active:
		return old, peer.Errorf(peer.NotReady, "the member %s is still running: stop it before another node takes its name or address", old.NodeAddress)
	}
	return old, nil
}

func isMember(s raftlog.Status, id peer.ID) bool {
	return slices.ContainsFunc(s.Members, func(m raftlog.MemberStatus) bool { return peer.ID(m.ID) == id })
}

func (c *cluster) removeMember(ctx context.Context, id peer.ID) error {
	if err := c.onLog(ctx, func(log *raftlog.Log) error { return log.Remove(uint64(id)) }); err != nil {
		return err
	}
	return c.await(ctx, func(s raftlog.Status) bool { return !isMember(s, id) })
}

func (c *cluster) member(name string) (peer.Member, error) {
	status := c.node.ClusterStatus()
	m, ok := status.Member(name)
	if ok {
		return m, nil
	}
	var members peer.List
	for _, m := range status.Members {
		members = append(members, m.NodeAddress)
	}
	return m, peer.Errorf(peer.Refused, "no member is named %q: the members are %s", name, members)
}

func (c *cluster) remove(ctx context.Context, t *Term, request peer.Request) error {
	name := request.Node.Name
	m, err := c.member(name)
	if err != nil {
		return err
	}
	if name != c.Node {
		return c.removeMember(ctx, m.ID)
	}
	if err := c.transfer(t, request, ""); err != nil {
		return err
	}
	return ErrNotLeader // the caller then asks the new leader
}

// transfer checks that a successor is ready before it drops the clients, so that a refusal costs them nothing.
func (c *cluster) transfer(t *Term, request peer.Request, name string) error {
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
	if !slices.ContainsFunc(c.node.ClusterStatus().Members, func(m peer.Member) bool {
		return (name == "" || m.Name == name) && m.Name != c.Node && !m.Learner && m.Connected && m.Progress != nil && m.Progress.CaughtUp
	}) {
		return peer.Errorf(peer.NotReady, "the next leader must be another voter that is in touch and has caught up")
	}
	t.audit(request, model.AuditStarted, nil)
	if err := c.handOver(t, uint64(target.ID)); err != nil {
		return peer.Errorf(peer.NotLeader, "%v", err)
	}
	if leader := c.published.Load().Leader; name != "" && peer.ID(leader) != target.ID {
		return ErrNotLeader
	}
	return nil
}

// maintainMembers runs on the leader at each tick. It promotes learners that have caught up, and records
// members' new addresses. The log takes one change at a time and refuses the rest, which the next tick repeats.
func (c *cluster) maintainMembers() {
	for _, m := range c.published.Load().Members {
		node, known := c.introduction(peer.ID(m.ID))
		var err error
		switch {
		case known && node.NodeAddress != addressOf(m.Member):
			err = c.log.raft.UpdateMember(m.ID, node.Name, node.Address)
		case m.Learner && m.CaughtUp:
			err = c.log.raft.Promote(m.ID)
		default:
			continue
		}
		if err == nil {
			c.log.wake.Notify()
		}
	}
}

// introduction returns what a node says of itself, if it is this one or is connected to it.
func (c *cluster) introduction(id peer.ID) (peer.Node, bool) {
	if self := c.peers.Self(); self.ID == id {
		return self, true
	}
	return c.peers.Caller(id)
}
