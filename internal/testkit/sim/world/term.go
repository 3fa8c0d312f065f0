package world

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/queue"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/node/peer"
	"github.com/keelmq/keelmq/internal/node/sched"
)

// term is what the simulation knows of one node.Term.
type term struct {
	p      *process
	handle *node.Term
	number uint64
	// broker is nil until the term serves.
	broker *broker.Broker
	// lapsed is set once the node's log has paused for longer than an election timeout.
	lapsed bool
	// fullest is the state of the fullest disk, as the broker was last told it.
	fullest  peer.Disk
	sockets  []*socket
	holdings holdings

	// wall is the clock of the current locked call, in Unix milliseconds.
	wall int64
	// reads counts the pages that the broker waits for, and requests the requests that it has not answered.
	reads, requests int
	// congested counts the sockets that the broker has been told are full.
	congested  int
	lastSendAt time.Duration
	stall      stall
}

// stall is what the broker last said of a queue that makes no progress.
type stall struct {
	queue    *queue.Queue
	progress uint64
	since    time.Duration
}

var (
	leasesExpired = counter("cluster: lease expired")
	storesStuck   = counter("cluster: term ended by a stuck store")
)

func (t *term) over() bool { return t.handle.Context().Err() != nil }

// watch drops the clients when the term ends, as the transport does.
func (t *term) watch() {
	p, ctx := t.p, t.handle.Context()
	p.wait(nil, sched.Channels{ctx.Done()})
	cause := context.Cause(ctx)
	p.trace("%s: term %d ends: %v", p.machine.Name, t.number, cause)
	if errors.Is(cause, node.ErrLeaseExpired) {
		p.count(leasesExpired)
	} else if errors.Is(cause, node.ErrStoreStuck) {
		p.count(storesStuck)
	}
	t.dropClients(true)
}

func (t *term) dropClients(tellThem bool) {
	for _, s := range t.sockets {
		if tellThem {
			s.closeAtBroker()
		} else {
			s.sever()
		}
	}
	t.sockets = nil
}

func (t *term) call(f func(*broker.Broker)) bool { return t.handle.Call(f) }

// awaitRoom holds back a connection that has sends to make, as the transport does. It fails only if the term ends.
func (t *term) awaitRoom(requests int) {
	if requests == 1 {
		_ = t.handle.AwaitRoomForOne(context.Background())
	} else {
		_ = t.handle.AwaitRoom(context.Background())
	}
}

// stallLimit is long enough for the broker's maintenance to see a stalled queue twice more.
const stallLimit = 2500 * time.Millisecond

// checkCall sees a hang as it begins: if the broker waits for neither the log, the store
// nor room, then nothing will ever make it answer the requests that are open.
func (t *term) checkCall() {
	p, c := t.p, t.broker
	totals, idle := c.Totals(), c.Settled() && t.reads == 0
	if c.Settled() {
		t.checkBalances()
	}
	switch {
	case idle && totals.BlockedBytes == 0 && t.fullest != peer.DiskCritical && t.requests > 0:
		p.violate(Hung, "node %s has nothing left to do, and %d requests to answer", p.machine.Name, t.requests)
	case totals.BlockedBytes > 0 && p.uptime()-t.lastSendAt > fullTimeout && !slices.ContainsFunc(t.sockets, (*socket).writesAhead):
		p.violate(Hung, "node %s keeps a send waiting for room for more than %s", p.machine.Name, fullTimeout)
	case totals.TransactionBytes > p.plan.broker.Limits.CacheBytes/2:
		p.violate(Bloated, "node %s has %d bytes of transactions in memory", p.machine.Name, totals.TransactionBytes)
	}
	queue, progress := c.Queues.Stalled()
	if queue == nil || !idle || queue != t.stall.queue || progress != t.stall.progress {
		t.stall = stall{queue, progress, p.uptime()}
	} else if p.uptime()-t.stall.since > stallLimit && p.life.frozenUntil+stallLimit < p.now {
		p.violate(Hung, "%s has a message to deliver and a consumer with credit, and does not move", queue)
	}
}
