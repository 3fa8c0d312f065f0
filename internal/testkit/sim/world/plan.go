package world

import (
	"slices"
	"time"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/activemq"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/storage/record"
)

// plan is what a seed draws before it starts. Each plan leaves out many faults and much of
// the clients' work, so that those that are left coincide more often than in an even mix.
type plan struct {
	nodes     int
	clustered bool
	faults    []fault
	// reckless lets damage strike a journal's last batch even if that is the only copy, and the power fails before the high-water mark is synced.
	reckless bool
	// earlyFaults lets the faults begin while the cluster is being founded.
	earlyFaults bool
	// tightDisks have so little free space that the nodes keep a ballast.
	tightDisks bool
	// upgradeAt is when the operator begins to ask for the newest data format.
	upgradeAt time.Duration
	// duration is how long faults are injected. The other times are upper bounds.
	duration, faultPause, faultTime         time.Duration
	latency, syncTime, pauseTime, thinkTime time.Duration

	electionTicks int
	// The node's sizes are scaled down, so that a few hundred messages reach them.
	tuning node.Tuning
	// batchesPerFlush is how rarely the database flushes by itself.
	batchesPerFlush int
	broker          broker.Config

	clients      int
	actions      []func(*client)
	destinations []string
	kinds        []kind
	// largeOneIn is how rare a message is that takes several records.
	largeOneIn int
}

const (
	// tickPeriod is the time between two ticks of Raft, on a clock that runs true.
	tickPeriod  = 50 * time.Millisecond
	fullTimeout = 400 * time.Millisecond

	deadLetters   = "ActiveMQ.DLQ"
	priorityQueue = "priority"
	retryQueue    = "retry"
	smallQueue    = "small"
	newsTopic     = "news"
	virtualTopic  = "VirtualTopic.orders"
	virtualQueue  = "Consumer.A." + virtualTopic
)

func newPlan(s *scheduler) plan {
	const ms, kib = time.Millisecond, 1 << 10
	p := plan{
		nodes:    pick(s, 1, 1, 2, 3, 3, 3, 3, 4, 5),
		duration: 4*time.Second + s.upTo(6*time.Second), faultPause: pick(s, 300*ms, 800*ms, 2000*ms), faultTime: pick(s, 300*ms, 1200*ms, 2500*ms),
		latency: pick(s, ms/5, 2*ms, 15*ms), syncTime: pick(s, ms/5, 3*ms, 20*ms), pauseTime: pick(s, ms/20, ms, 10*ms), thinkTime: pick(s, 60*ms, 120*ms, 250*ms),

		electionTicks: pick(s, 5, 5, 8, 15), batchesPerFlush: pick(s, 3, 30, 1000),
		tuning: node.Tuning{
			BacklogBytes: pick(s, 1*kib, 8*kib, 64*kib, 12<<20), SyncBytes: pick(s, 1, 4<<20), PipelineBytes: pick(s, 0, 2*kib, 256*kib),
			WriteBufferBytes: pick(s, 0, 4*kib, 1<<20), ReserveBytes: pick[int64](s, 128*kib, 2<<20, 8<<20),
			RetainBytes: pick[int64](s, 1, 64*kib, 1<<30), SegmentBytes: pick[int64](s, 16*kib, 64*kib, 128*kib), InflightBytes: pick[int64](s, 16*kib, 8<<20),
			IdleFlushDelay: pick(s, 200*ms, 2000*ms), SnapshotRetryDelay: 200 * ms, QuickSyncTime: 100 * ms,
			FoundingFormat: pick(s, record.Format1, record.Format1, record.NewestFormat),
		},

		clients: 2 + s.random.IntN(3), largeOneIn: pick(s, 150, 1<<30, 1<<30, 1<<30),
	}
	p.clustered = p.nodes > 1 || s.oneIn(3)
	p.earlyFaults, p.upgradeAt = s.oneIn(3), pick(s, 0, 2*time.Second)
	p.tuning.StoreWakeBytes, p.tightDisks = p.tuning.BacklogBytes/4, p.tuning.ReserveBytes == 8<<20 && s.oneIn(2)
	p.broker = activemq.DefaultConfig(512 << 20)
	p.broker.Policy, p.broker.AheadBytes = policyOf, 256*kib
	p.broker.Limits.CacheBytes = pick(s, 1, 4*kib, 32*kib, 64<<20)

	share := pick(s, 2, 3, 6)
	for len(p.faults) == 0 {
		for _, f := range faults {
			if s.oneIn(share) {
				p.faults = append(p.faults, slices.Repeat([]fault{f}, f.weight)...)
			}
		}
	}
	for _, a := range actions {
		if !a.optional || !s.oneIn(3) {
			p.actions = append(p.actions, slices.Repeat([]func(*client){a.do}, a.weight*pick(s, 1, 1, 3))...)
		}
	}
	for range 1 + s.random.IntN(3) {
		p.destinations = append(p.destinations, pick(s,
			"work", "work,more", priorityQueue, retryQueue, smallQueue,
			"topic://"+virtualTopic, "more,topic://"+virtualTopic, "topic://"+newsTopic, "topic://"+newsTopic))
	}
	p.kinds = []kind{ordinary, ordinary}
	for k := range kinds {
		if s.oneIn(2) {
			p.kinds = append(p.kinds, k)
		}
	}
	return p
}

func (p *plan) electionTimeout() time.Duration { return time.Duration(p.electionTicks) * tickPeriod }

func policyOf(d model.Destination) model.Policy {
	p := model.DefaultPolicy()
	p.FullTimeout = fullTimeout
	switch d.Name {
	case priorityQueue:
		p.PriorityOrder = true
	case retryQueue:
		p.Redelivery.Max, p.Redelivery.Delay = 1, 200*time.Millisecond
	case smallQueue:
		p.MaxMessages = 12
	}
	return p
}
