package node

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	surveyPeriod = 100 * time.Millisecond
	// surveyErrorPeriod takes surveyPeriod's place when only an operator can help.
	surveyErrorPeriod = time.Second
)

// checkIdentity keeps a directory from being run as something that it is not.
func (n *Node) checkIdentity() error {
	id := n.identity
	switch {
	case !id.Clustered:
	case n.cluster == nil:
		return fmt.Errorf("data directory %q belongs to node %q of a cluster: start it with --node and --cluster", n.cfg.Dir, id.Name)
	case id.Name != n.cluster.Node:
		return fmt.Errorf("data directory %q belongs to node %q, and --node is %q: correct one of them", n.cfg.Dir, id.Name, n.cluster.Node)
	}
	return nil
}

// form returns once the node is part of a cluster, which it may have to found, join or grow into.
func (c *cluster) form() error {
	try := c.foundOrJoin
	if c.log.raft.Status().Term > 0 {
		if try = c.grow; c.node.identity.Clustered {
			c.startTraffic()
			c.warnOfStaleList()
			return nil
		}
	}
	for {
		// An error with a code is a reason to wait. Any other stops the node.
		err := try(c.survey())
		if peer.CodeOf(err) == "" {
			return err
		}
		level, delay := slog.LevelError, surveyErrorPeriod
		if code := peer.CodeOf(err); code == peer.NotReady || code == peer.NotLeader {
			level, delay = slog.LevelInfo, surveyPeriod
		}
		if before := c.waiting.Swap(new(err.Error())); c.ctx.Err() == nil && (before == nil || *before != err.Error()) {
			c.logger.Log(c.ctx, level, "this node is not in a cluster yet", "reason", err)
		}
		if !c.sleep(delay, c.Done()) {
			return context.Cause(c.ctx)
		}
	}
}

// answer is what another node on the list said of itself.
type answer struct {
	listed peer.NodeAddress
	peer.Status
	err error
}

func (c *cluster) survey() []answer {
	var answers []answer
	for _, listed := range c.List {
		if listed.Name != c.Node {
			answers = append(answers, answer{listed: listed})
		}
	}
	asking := c.newGroup()
	for i := range answers {
		asking.start(func() {
			answers[i].err = ErrStopped // the answer after a panic
			answers[i].Status, answers[i].err = c.describe(c.ctx, answers[i].listed)
		})
	}
	asking.wait()
	return answers
}

func (c *cluster) describe(ctx context.Context, listed peer.NodeAddress) (peer.Status, error) {
	return c.ask(ctx, askTimeout, listed.Address, peer.Request{Op: peer.Describe})
}

// allAgree requires every node on the list to be present, with the same list. If a majority were
// enough, two nodes that were wiped could found a second cluster beside the node that still has the data.
func (c *cluster) allAgree(answers []answer) error {
	var absent []string
	for _, a := range answers {
		switch {
		case peer.CodeOf(a.err) == peer.Mismatch:
			return fmt.Errorf("node %q at %w", a.listed.Name, a.err)
		case a.err != nil:
			absent = append(absent, a.listed.String())
		case !slices.Equal(a.List, c.List):
			return peer.Errorf(peer.Mismatch, "the member lists differ: node %q has --cluster %s and node %q has %s: give every node the same list",
				c.Node, c.List, a.Name, a.List)
		case a.NewestFormat() < c.node.dir.Format():
			return a.MustRead(c.node.dir.Format())
		case a.NodeAddress != a.listed:
			return peer.Errorf(peer.Mismatch, "the node at %s runs with --node %s, and the list names it %q", a.listed.Address, a.Name, a.listed.Name)
		}
	}
	if absent != nil {
		return peer.Errorf(peer.NotReady, "waiting for %s: every node on the list must be running before a cluster forms", strings.Join(absent, ", "))
	}
	return nil
}

// grow makes a lone broker the first member of a cluster. The other nodes must have no data.
func (c *cluster) grow(answers []answer) error {
	for _, a := range answers {
		if a.err == nil && a.Cluster != 0 {
			return fmt.Errorf("data directory %q holds a lone broker's data, and node %q has data too: only one node may bring data to a cluster, so give the others empty directories",
				c.dataDir, a.Name)
		}
	}
	if err := c.allAgree(answers); err != nil {
		return err
	}
	c.logger.Warn("this broker grows into a cluster: until the others have caught up, it confirms with fewer copies")
	return c.enterCluster(peer.ID(c.node.identity.ClusterID), nil, 0)
}

func (c *cluster) foundOrJoin(answers []answer) error {
	var members []answer
	for _, a := range answers {
		if a.err == nil && a.Cluster != 0 {
			members = append(members, a)
		}
	}
	if members != nil {
		return c.join(members)
	}
	if err := c.allAgree(answers); err != nil {
		return err
	}
	self := c.peers.Self()
	founders := []peer.Member{{ID: self.ID, NodeAddress: self.NodeAddress}}
	for _, a := range answers {
		founders = append(founders, peer.Member{ID: a.ID, NodeAddress: a.NodeAddress})
	}
	return c.enterCluster(foundersID(founders), founders, c.foundingFormat(answers))
}

// foundersID is the cluster id. Each founder computes the same id, so they need no round of agreement.
func foundersID(founders []peer.Member) peer.ID {
	var lines []string
	for _, m := range founders {
		lines = append(lines, fmt.Sprintln(m.ID, m.NodeAddress, m.Learner))
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return peer.ID(binary.LittleEndian.Uint64(sum[:]) | 1)
}

func (c *cluster) join(members []answer) error {
	self, first := c.peers.Self(), members[0]
	var leader peer.Member
	for _, a := range members {
		if a.Cluster != first.Cluster {
			return peer.Errorf(peer.Mismatch, "nodes %q and %q belong to different clusters, %s and %s: check --cluster and --data on both",
				first.Name, a.Name, first.Cluster, a.Cluster)
		}
	}
	for _, a := range members {
		if slices.ContainsFunc(a.Members, func(m peer.Member) bool { return m.ID == self.ID }) {
			if foundersID(a.Members) == a.Cluster {
				return c.enterCluster(a.Cluster, a.Members, a.Format) // another founder was quicker
			}
			return c.enterCluster(a.Cluster, nil, 0)
		}
		if m, ok := a.Member(a.Leader); ok && m.Address != "" {
			leader = m
		}
	}
	if leader.ID == 0 {
		return peer.Errorf(peer.NotReady, "node %q has a cluster, but no leader that could admit this node", first.Name)
	}
	status, err := c.ask(c.ctx, changeTimeout, leader.Address, peer.Request{Op: peer.Join, Node: self.NodeAddress})
	if err == nil {
		return c.enterCluster(status.Cluster, nil, 0)
	}
	if peer.CodeOf(err) == "" {
		return peer.Errorf(peer.NotReady, "the leader, %s, does not answer", leader.NodeAddress)
	}
	return err
}

// enterCluster stores the cluster id. If founders is set, it also starts the log with those members, in the given format.
func (c *cluster) enterCluster(id peer.ID, founders []peer.Member, format record.Format) (err error) {
	c.paths.sync.Do(func() {
		if err = c.node.dir.SetCluster(uint64(id), c.Node); err != nil || founders == nil {
			return
		}
		cfg := raftlog.Config{FirstProposal: firstProposal(format)}
		for _, m := range founders {
			cfg.Members = append(cfg.Members, raftlog.Member{ID: uint64(m.ID), Name: m.Name, Address: m.Address})
		}
		if err = c.log.raft.Close(); err == nil {
			err = c.log.open(cfg)
		}
	})
	if err != nil {
		return err
	}
	c.node.clusterID.Store(uint64(id))
	c.logger.Info("this node has entered a cluster", "cluster", id, "node", c.Node)
	c.startTraffic()
	return nil
}

// startTraffic lets the log's messages flow.
func (c *cluster) startTraffic() {
	c.peers.Enter(peer.ID(c.node.clusterID.Load()))
	c.waiting.Store(nil)
	c.publish()
}

// warnOfStaleList only warns. If a stale list stopped the node, every change of members would break the next restart.
func (c *cluster) warnOfStaleList() {
	var known peer.List
	for _, m := range c.members {
		known = append(known, addressOf(m))
	}
	if known != nil && !slices.Equal(known.Sorted(), c.List) {
		c.logger.Warn("--cluster differs from the members that this node last knew, which count: change them with keelmq cluster, or correct the list",
			"list", c.List.String(), "members", known.String())
	}
}
