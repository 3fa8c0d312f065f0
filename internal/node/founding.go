package node

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
	"github.com/keelmq/keelmq/internal/storage/record"
)

const (
	surveyPeriod  = 100 * time.Millisecond
	surveyTimeout = 3 * time.Second
	// surveyErrorPeriod takes surveyPeriod's place when only an operator can help.
	surveyErrorPeriod = time.Second
)

// checkIdentity keeps a directory from being run as something that it is not.
func (e *Engine) checkIdentity() error {
	id := e.identity
	switch {
	case !id.Clustered:
	case e.cluster == nil:
		return fmt.Errorf("data directory %q belongs to node %q of a cluster: start it with --node and --cluster", e.cfg.Dir, id.Name)
	case id.Name != e.cluster.Node:
		return fmt.Errorf("data directory %q belongs to node %q, and --node is %q: correct one of them", e.cfg.Dir, id.Name, e.cluster.Node)
	}
	return nil
}

// form returns once the node is part of a cluster, which it may have to found, join or grow into.
func (c *cluster) form() error {
	try := c.foundOrJoin
	if c.log.Status().Term > 0 {
		if try = c.grow; c.identity.Clustered {
			c.enter()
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
			c.cfg.Logger.Log(c.ctx, level, "this node is not in a cluster yet", "reason", err)
		}
		select {
		case <-time.After(delay):
		case <-c.ctx.Done():
			return context.Cause(c.ctx)
		}
	}
}

// answer is what another node on the list said of itself.
type answer struct {
	seat peer.Seat
	peer.Status
	err error
}

func (c *cluster) survey() []answer {
	var answers []answer
	for _, seat := range c.List {
		if seat.Name != c.Node {
			answers = append(answers, answer{seat: seat})
		}
	}
	var asking sync.WaitGroup
	for i := range answers {
		asking.Go(func() {
			answers[i].err = ErrStopped // the answer after a panic
			defer c.failOnPanic()
			answers[i].Status, answers[i].err = c.describe(c.ctx, answers[i].seat)
		})
	}
	asking.Wait()
	return answers
}

func (c *cluster) describe(ctx context.Context, seat peer.Seat) (peer.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	return peer.Ask(ctx, c.Credentials, seat.Address, peer.Request{Op: peer.Describe})
}

// allAgree requires every node on the list to be present, with the same list. If
// fewer would do, nodes that were wiped could found a rival to the one that was not.
func (c *cluster) allAgree(answers []answer) error {
	var absent []string
	for _, a := range answers {
		switch {
		case peer.CodeOf(a.err) == peer.Mismatch:
			return fmt.Errorf("node %q at %w", a.seat.Name, a.err)
		case a.err != nil:
			absent = append(absent, a.seat.String())
		case !slices.Equal(a.List, c.List):
			return peer.Errorf(peer.Mismatch, "the member lists differ: node %q has --cluster %s and node %q has %s: give every node the same list",
				c.Node, c.List, a.Name, a.List)
		case a.NewestFormat() < c.dir.Format():
			return a.MustRead(c.dir.Format())
		case a.Seat != a.seat:
			return peer.Errorf(peer.Mismatch, "the node at %s runs with --node %s, and the list names it %q", a.seat.Address, a.Name, a.seat.Name)
		}
	}
	if absent != nil {
		return peer.Errorf(peer.NotReady, "waiting for %s: every node on the list must be running before a cluster forms", strings.Join(absent, ", "))
	}
	return nil
}

// grow makes a lone broker the first member. Its data would otherwise be served beside a cluster's.
func (c *cluster) grow(answers []answer) error {
	for _, a := range answers {
		if a.err == nil && a.Cluster != 0 {
			return fmt.Errorf("data directory %q holds a lone broker's data, and node %q has data too: only one node may bring data to a cluster, so give the others empty directories",
				c.cfg.Dir, a.Name)
		}
	}
	if err := c.allAgree(answers); err != nil {
		return err
	}
	c.cfg.Logger.Warn("this broker grows into a cluster: until the others have caught up, it confirms with fewer copies")
	return c.settleIn(peer.ID(c.identity.ClusterID), nil, 0)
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
	self := c.transport.Self()
	founders := []peer.Member{{ID: self.ID, Seat: self.Seat}}
	for _, a := range answers {
		founders = append(founders, peer.Member{ID: a.ID, Seat: a.Seat})
	}
	return c.settleIn(foundersID(founders), founders, foundingFormat(answers))
}

// foundersID is the cluster id. Each founder works out the same one, with nothing to agree on.
func foundersID(founders []peer.Member) peer.ID {
	var lines []string
	for _, m := range founders {
		lines = append(lines, fmt.Sprintln(m.ID, m.Seat, m.Learner))
	}
	slices.Sort(lines)
	sum := sha256.Sum256([]byte(strings.Join(lines, "")))
	return peer.ID(binary.LittleEndian.Uint64(sum[:]) | 1)
}

func (c *cluster) join(members []answer) error {
	self, first := c.transport.Self(), members[0]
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
				return c.settleIn(a.Cluster, a.Members, a.Format) // another founder was quicker
			}
			return c.settleIn(a.Cluster, nil, 0)
		}
		if m, ok := a.Member(a.Leader); ok && m.Address != "" {
			leader = m
		}
	}
	if leader.ID == 0 {
		return peer.Errorf(peer.NotReady, "node %q has a cluster, but no leader that could admit this node", first.Name)
	}
	ctx, cancel := context.WithTimeout(c.ctx, changeTimeout)
	defer cancel()
	status, err := peer.Ask(ctx, c.Credentials, leader.Address, peer.Request{Op: peer.Join, Seat: self.Seat})
	if err == nil {
		return c.settleIn(status.Cluster, nil, 0)
	}
	if peer.CodeOf(err) == "" {
		return peer.Errorf(peer.NotReady, "the leader, %s, does not answer", leader.Seat)
	}
	return err
}

// settleIn records the cluster. With founders it starts the log in a format, and otherwise the log stays as it is.
func (c *cluster) settleIn(id peer.ID, founders []peer.Member, format record.Format) (err error) {
	c.paths.sync.Do(func() {
		if err = c.dir.SetCluster(uint64(id), c.Node); err != nil || founders == nil {
			return
		}
		var cfg raftlog.Config
		if format == record.NewestFormat {
			cfg.FirstProposal = record.NewestFormat.SwitchRecord().Encode()
		}
		for _, m := range founders {
			cfg.Members = append(cfg.Members, raftlog.Member{ID: uint64(m.ID), Name: m.Name, Address: m.Address})
		}
		if err = c.log.Close(); err == nil {
			err = c.openLog(cfg)
		}
	})
	if err != nil {
		return err
	}
	c.clusterID.Store(uint64(id))
	c.cfg.Logger.Info("this node has entered a cluster", "cluster", id, "node", c.Node)
	c.enter()
	return nil
}

func (c *cluster) enter() {
	c.transport.Enter(peer.ID(c.clusterID.Load()))
	c.waiting.Store(nil)
	c.publish()
}

// warnOfStaleList does not stop the node, which would make every change of members a trap for the next restart.
func (c *cluster) warnOfStaleList() {
	var known peer.List
	for _, m := range c.members {
		known = append(known, seatOf(m))
	}
	if known != nil && !slices.Equal(known.Sorted(), c.List) {
		c.cfg.Logger.Warn("--cluster differs from the members that this node last knew, which count: change them with keelmq cluster, or correct the list",
			"list", c.List.String(), "members", known.String())
	}
}
