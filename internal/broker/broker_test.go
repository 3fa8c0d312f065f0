package broker_test

import (
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model/selector"
	"github.com/keelmq/keelmq/internal/storage/record"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// rig is a simulated node that can be restarted on the same files.
type rig struct {
	*sim.Node
	t   testing.TB
	cfg sim.Config
}

func newBroker(t testing.TB) *rig {
	b := &rig{t: t, cfg: sim.Config{FS: vfs.NewMem(), Core: broker.DefaultConfig(512 << 20), HoldBytes: 1 << 20, Fatal: t.Fatal}}
	b.cfg.Core.BrokerID = "ID:broker"
	t.Cleanup(func() {
		if b.Node != nil {
			b.must(b.Close())
		}
	})
	return b
}

func (b *rig) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// start begins a term. A node that is still running is killed, and the clock goes on.
func (b *rig) start(downtime time.Duration) {
	if b.Node != nil {
		b.must(b.Close())
		b.cfg.Now = b.Now().Add(downtime)
	}
	node, err := sim.Open(b.cfg)
	b.must(err)
	b.Node = node
}

func (b *rig) totals() (t broker.Totals) {
	b.Turn(func(c *broker.Core) { t = c.Totals() })
	return t
}

// requireEmpty drops the clients, and demands that nothing of any message is left.
func (b *rig) requireEmpty() {
	b.t.Helper()
	b.Turn(func(c *broker.Core) { c.Disconnect(nil) })
	b.Wait(20 * time.Millisecond)
	if census := b.Census(); census != (sim.Census{}) {
		b.t.Errorf("the store still holds %+v", census)
	}
	b.Turn(func(c *broker.Core) {
		if residue := c.Residue(); len(residue) > 0 {
			b.t.Errorf("core still holds %q", residue)
		}
	})
}

// sink is a broker.Sink that needs only to know what to do with a delivery.
type sink func(broker.Delivery) (room bool)

func (s sink) Deliver(d broker.Delivery) bool { return s(d) }
func (sink) Resume()                          {}
func (sink) Evict(error)                      {}

func refOf(d broker.Delivery) broker.MessageRef {
	return broker.MessageRef{Position: d.Position, Sequence: d.Message.ID.Sequence}
}

func destination(name string) record.Destination { return broker.ParseDestination(name, record.Queue) }

func (b *rig) selector(text string) *selector.Selector {
	s, err := selector.Parse(text)
	b.must(err)
	return s
}

func (b *rig) properties(m primitive.Map) []byte {
	if len(m) == 0 {
		return nil
	}
	encoded, err := primitive.AppendMap(nil, m)
	b.must(err)
	return encoded
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
})

// content is a body that differs from one sequence number to the next.
func content(sequence int64, size int) []byte { return noise()[sequence%4096:][:size:size] }
