package node

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/storage/raftlog"
)

const (
	// A follower repeats its report of a full disk once per diskReportPeriod, and the leader believes it for
	// diskReportLife. A node that reports nothing, such as one of an earlier release, holds nobody back.
	diskReportPeriod = time.Second
	diskReportLife   = 5 * time.Second
)

// diskReports is what the other members have said of their disks.
type diskReports struct {
	mu     sync.Mutex
	byName map[string]diskReport
}

type diskReport struct {
	state peer.Disk
	at    time.Time
}

// runDiskReports tells the leader while this node's disk is full, and when it has room again.
func (c *cluster) runDiskReports() error {
	var told diskReport
	var toldLeader uint64
	return c.everyOrWoken(diskCheckPeriod, c.wakeDiskReports, func() error {
		v, state := c.view.Load(), c.space.state()
		if state == told.state && (state == peer.DiskOK || v.Leader == toldLeader && time.Since(told.at) < diskReportPeriod) {
			return nil
		}
		leader, connected := c.transport.Caller(peer.ID(v.Leader))
		if !connected {
			return nil
		}
		told, toldLeader = diskReport{state, time.Now()}, v.Leader
		ctx, cancel := context.WithTimeout(c.ctx, surveyTimeout)
		defer cancel()
		self := c.transport.Self()
		// The next report makes up for one that is lost. A leader of an earlier release refuses them all.
		_, _ = peer.Ask(ctx, c.Credentials, leader.Address, peer.Request{Op: peer.ReportDisk, Cluster: self.Cluster, Seat: self.Seat, Disk: state})
		return nil
	})
}

// noteDisk takes a member's report.
func (c *cluster) noteDisk(name string, state peer.Disk) {
	members := c.view.Load().Members
	c.reports.mu.Lock()
	defer c.reports.mu.Unlock()
	if state == peer.DiskOK {
		delete(c.reports.byName, name)
	} else if slices.ContainsFunc(members, func(m raftlog.MemberStatus) bool { return m.Name == name }) {
		c.reports.byName[name] = diskReport{min(state, peer.DiskCritical), time.Now()}
	}
	c.wakeDiskWatch.notify()
}

// diskOf returns the state of a member's disk, as far as this node knows it.
func (c *cluster) diskOf(m raftlog.Member) peer.Disk {
	if m.ID == c.identity.RaftID {
		return c.space.state()
	}
	_, connected := c.transport.Caller(peer.ID(m.ID))
	c.reports.mu.Lock()
	defer c.reports.mu.Unlock()
	if report := c.reports.byName[m.Name]; connected && time.Since(report.at) < diskReportLife {
		return report.state
	}
	delete(c.reports.byName, m.Name)
	return peer.DiskOK
}

// watchDisks follows each measurement. It finds the fullest disk among the other members.
func (c *cluster) watchDisks() {
	var worst shortage
	for _, m := range c.view.Load().Members {
		if state := c.diskOf(m.Member); m.ID != c.identity.RaftID && state > worst.state {
			worst = shortage{state: state, node: m.Name}
		}
	}
	c.othersShortage.Store(&worst)
	c.wakeDiskReports.notify()
}
