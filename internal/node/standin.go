package node

import "time"

// runStandIn keeps a leader's heartbeats going while the log's goroutine waits for core's lock,
// which costly selectors can hold for seconds. The next leader would meet the same selectors,
// so an election would gain nothing. A core that makes no progress still costs the leadership.
func (c *cluster) runStandIn() error {
	var waits, progress uint64
	progressed := time.Now()
	return c.every(tickPeriod, func() error {
		waitsBefore, progressBefore := waits, progress
		waits, progress = c.coreWaits.Load(), c.coreProgress.Load()
		if waits != waitsBefore || progress != progressBefore {
			progressed = time.Now()
		}
		if waits != waitsBefore || time.Since(progressed) > stuckElections*c.ElectionTimeout || !c.logMu.TryLock() {
			return nil
		}
		defer c.logMu.Unlock()
		return c.standIn()
	})
}

// standIn does the part of the log goroutine's round that needs no core. What commits meanwhile
// stays in the log until the next Advance. The caller holds logMu.
func (c *cluster) standIn() (err error) {
	t, now := c.serving.Load(), time.Now()
	if t == nil || t.ctx.Err() != nil || c.voters <= 1 || c.leaseExpired(now) {
		return nil
	}
	c.lease.Store(c.uptime(now) + int64(c.ElectionTimeout))
	c.takeArrivals()
	c.log.Tick()
	leading := false
	if c.paths.sync.Do(func() { leading, err = c.log.Sustain(t.number) }); !leading && err == nil {
		t.cancel(ErrNotLeader)
	}
	c.wakeLog.notify()
	return err
}
