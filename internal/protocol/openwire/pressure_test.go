package openwire_test

import (
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

// fill sends count messages without waiting for any but the last.
func fill(p *wiretest.Peer, to wire.Destination, count, bytes int) {
	producer, body := must(p.NewProducer()), make([]byte, bytes)
	for range count - 1 {
		check(p.Post(producer.Message(to, body)))
	}
	check(p.Call(producer.Message(to, body)))
}

func drain(p *wiretest.Peer, count int) {
	for range count - 1 {
		check(p.Post(wiretest.Ack(must(p.Receive()), wire.AckStandard)))
	}
	check(p.Call(wiretest.Ack(must(p.Receive()), wire.AckStandard)))
}

func TestConsumerThatStopsReadingHoldsUpNobody(t *testing.T) {
	t.Parallel()
	const count, bytes = 1500, 32 << 10
	b := start(t)
	deaf := b.dial()
	must(deaf.Subscribe(orders, 1<<30))
	fill(b.dial(), orders, count, bytes)
	b.expectServing()
	// It gets what its socket's buffers take, which is some MiB, and no more.
	if held := b.totals().Unsettled; held > count/2 {
		t.Errorf("%d of %d messages were dispatched to a consumer that reads nothing", held, count)
	}
	drain(deaf, count)
}

func quota(messages int64, wait time.Duration) option {
	return func(cfg *node.Config, _ *transport.Shared) {
		cfg.Broker.Policy = func(d model.Destination) model.Policy {
			p := model.DefaultPolicy()
			if p.FullTimeout = wait; d.Name == orders.Name {
				p.MaxMessages = messages
			}
			return p
		}
	}
}

func TestSenderWithoutAWindowIsPausedAndResumed(t *testing.T) {
	t.Parallel()
	const count, bytes = 400, 32 << 10
	// With this much memory, the connection's own limit comes before the broker's share for waiting sends.
	b := start(t, quota(2, time.Hour), func(cfg *node.Config, _ *transport.Shared) { cfg.MemoryBytes = 4 * memoryBytes })
	sender, sent := b.dial(), make(chan struct{})
	go func() {
		defer close(sent)
		fill(sender, orders, count, bytes)
	}()
	eventually(t, "the sender is paused", func() bool { return b.totals().BlockedBytes > 1<<20 })
	b.expectServing()
	if blocked := b.totals().BlockedBytes; blocked > 2<<20 {
		t.Errorf("%d bytes of one connection's sends wait in memory", blocked)
	}
	consumer := b.dial()
	must(consumer.Subscribe(orders, 10))
	drain(consumer, count)
	<-sent
}

func TestFailedAsynchronousSendFailsItsTransaction(t *testing.T) {
	t.Parallel()
	p := start(t, quota(1, 10*time.Millisecond)).dial()
	send(p, orders, "fills it")
	producer, tx := must(p.NewProducer()), wire.TransactionID{ConnectionID: p.ID, Value: 1}
	check(p.Post(&wire.TransactionInfo{TransactionID: tx}))
	m := producer.Message(orders, nil)
	m.TransactionID = tx
	check(p.Post(m))
	err := p.Call(&wire.TransactionInfo{TransactionID: tx, Operation: wire.TxCommitOnePhase})
	expectRefusal(t, err, wire.ClassTransactionRolledBack, "max-messages")
}

// smallDisk reports whatever free space the test sets.
type smallDisk struct {
	vfs.FS
	free atomic.Uint64
}

func (d *smallDisk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{AvailBytes: d.free.Load(), TotalBytes: 10 << 30}, nil
}

func TestFullDiskRefusesSendsUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	disk := &smallDisk{FS: vfs.Default}
	disk.free.Store(5 << 30)
	b := start(t, quota(0, 50*time.Millisecond), func(cfg *node.Config, _ *transport.Shared) { cfg.FS = disk })
	p := b.dial()
	send(p, orders, "before")
	producer, other := must(p.NewProducer()), wiretest.Queue("other")

	disk.free.Store(1 << 20)
	var err error
	eventually(t, "a send is refused", func() bool { err = p.Call(producer.Message(other, nil)); return err != nil })
	expectRefusal(t, err, wire.ClassResourceAllocation, "disk is full")
	must(p.Subscribe(orders, 1))
	check(p.Call(wiretest.Ack(expect(t, p, "before", 0), wire.AckStandard)))

	disk.free.Store(5 << 30)
	eventually(t, "a send is taken", func() bool { return p.Call(producer.Message(orders, []byte("after"))) == nil })
	expect(t, p, "after", 0)
}

func TestDiskComesBackAfterADrain(t *testing.T) {
	t.Parallel()
	const count, bytes = 2000, 50 << 10
	b := start(t)
	p := b.dial()
	fill(p, orders, count, bytes)
	if filled := testbroker.DiskBytes(b.dir); filled < count*bytes {
		t.Fatalf("a backlog of %d bytes takes only %d on disk", count*bytes, filled)
	}
	must(p.Subscribe(orders, 100))
	drain(p, count)
	// What stays is the journal's current segment and the store's slack.
	eventually(t, "the disk is given back", func() bool { return testbroker.DiskBytes(b.dir) < 26<<20 })
}

func TestCleanStopFlagsOnlyWhatAConsumerHeld(t *testing.T) {
	t.Parallel()
	b := start(t)
	p := b.dial()
	send(p, orders, "acked", "held", "waiting")
	must(p.Subscribe(orders, 1))
	check(p.Post(wiretest.Ack(expect(t, p, "acked", 0), wire.AckStandard)))
	expect(t, p, "held", 0)
	b.stop()
	b.start()
	p = b.dial()
	must(p.Subscribe(orders, 10))
	expect(t, p, "held", 1)
	expect(t, p, "waiting", 0)
}

// failingDisk fails the journal's syncs once told to.
type failingDisk struct {
	vfs.FS
	failing atomic.Bool
}

type failingFile struct {
	vfs.File
	disk *failingDisk
}

var errSync = errors.New("input/output error")

func (d *failingDisk) OpenReadWrite(name string, category vfs.DiskWriteCategory, opts ...vfs.OpenOption) (vfs.File, error) {
	file, err := d.FS.OpenReadWrite(name, category, opts...)
	if err != nil || !strings.Contains(name, "journal") {
		return file, err
	}
	return failingFile{file, d}, nil
}

func (f failingFile) SyncData() error {
	if f.disk.failing.Load() {
		return errSync
	}
	return f.File.SyncData()
}

func TestNothingIsConfirmedOrDeliveredWithoutItsSync(t *testing.T) {
	t.Parallel()
	disk := &failingDisk{FS: vfs.Default}
	b := start(t, func(cfg *node.Config, _ *transport.Shared) { cfg.FS = disk })
	b.failure = errSync
	p := b.dial()
	must(p.Subscribe(orders, 100))
	producer := must(p.NewProducer())
	for i := range 3 {
		check(p.Call(producer.Message(orders, []byte(strconv.Itoa(i)))))
		expect(t, p, strconv.Itoa(i), 0)
	}
	disk.failing.Store(true)
	if err := p.Call(producer.Message(orders, []byte("unsynced"))); err == nil || p.Pending() > 0 {
		t.Fatalf("after a failed sync the send returned %v, and %d commands arrived", err, p.Pending())
	}
}

func TestLastOfAFastStreamIsNotKeptWaiting(t *testing.T) {
	t.Parallel()
	const burst = 3000
	b := start(t)
	sender, receiver := b.dial(), b.dial()
	must(receiver.Subscribe(orders, burst))
	producer := must(sender.NewProducer())
	for range 5 {
		for i := range burst {
			m := producer.Message(orders, []byte(strconv.Itoa(i)))
			m.Persistent = false
			check(sender.Post(m))
		}
		check(sender.Flush())
		for i := range burst {
			check(receiver.Post(wiretest.Ack(expect(t, receiver, strconv.Itoa(i), 0), wire.AckStandard)))
		}
	}
}
