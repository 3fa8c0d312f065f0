package openwire_test

import (
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

var inbox = wiretest.Queue("in")

func TestNothingIsConsumedBehindAnAsynchronousSendThatFails(t *testing.T) {
	t.Parallel()
	for refusal, to := range map[string]wire.Destination{"is full": orders, "the limit is 1024": wiretest.Queue(strings.Repeat("n", 2000))} {
		for _, transacted := range []bool{false, true} {
			b := start(t, quota(1, 200*time.Millisecond))
			p := b.dial()
			send(p, orders, "fills it")
			send(p, inbox, "work")
			producer := must(p.NewProducer())
			must(p.Subscribe(inbox, 1))
			ack := wiretest.Ack(expect(t, p, "work", 0), wire.AckStandard)
			check(p.Post(producer.Message(to, nil)))
			if transacted {
				ack.TransactionID = wire.TransactionID{ConnectionID: p.ID, Value: 1}
				check(p.Post(&wire.TransactionInfo{TransactionID: ack.TransactionID}))
				check(p.Post(ack))
				check(p.Post(&wire.TransactionInfo{TransactionID: ack.TransactionID, Operation: wire.TxCommitOnePhase}))
			} else {
				check(p.Post(ack))
			}
			if _, err := p.Receive(); err == nil || !strings.Contains(err.Error(), refusal) {
				t.Fatalf("got %v, want %q", err, refusal)
			}
			heir := b.dial()
			must(heir.Subscribe(inbox, 1))
			expect(t, heir, "work", 1)
			expectHangUp(t, p.Conn)
		}
	}
}

func TestAckBehindAWaitingSendIsConfirmedOnceItHasTakenEffect(t *testing.T) {
	t.Parallel()
	b := start(t, quota(1, time.Hour))
	p := b.dial()
	send(p, orders, "fills it")
	send(p, inbox, "work", "more")
	producer := must(p.NewProducer())
	must(p.Subscribe(inbox, 1))
	ack := wiretest.Ack(expect(t, p, "work", 0), wire.AckStandard)
	ack.ResponseRequired = true
	check(p.Post(producer.Message(orders, []byte("result"))))
	check(p.Post(ack))
	expect(t, p, "more", 0)
	if must(p.NewProducer()); p.Pending() > 0 || b.totals().Unsettled != 2 {
		t.Fatalf("the acknowledgement went ahead of the send: %+v", b.totals())
	}
	other := b.dial()
	must(other.Subscribe(orders, 1))
	drain(other, 2)
	if reply, ok := must(p.Next()).(*wire.Response); !ok || reply.CorrelationID != ack.CommandID || b.totals().Unsettled != 1 {
		t.Fatalf("got %+v, with %+v", reply, b.totals())
	}
}

func TestConnectionDrainsTheDiskThatItWaitsFor(t *testing.T) {
	t.Parallel()
	disk := &smallDisk{FS: vfs.Default}
	disk.free.Store(5 << 30)
	b := start(t, func(cfg *node.Config, _ *transport.Shared) { cfg.FS = disk }, quota(0, time.Hour))
	p := b.dial()
	fill(p, inbox, 3, 1000)
	disk.free.Store(500 << 20)
	producer := must(p.NewProducer())
	eventually(t, "a send waits", func() bool {
		check(p.Post(producer.Message(orders, make([]byte, 1500))))
		must(p.NewProducer())
		return b.totals().BlockedBytes > 0
	})
	must(p.Subscribe(inbox, 1))
	drain(p, 3)
	if blocked := b.totals().BlockedBytes; blocked > 0 {
		t.Errorf("%d bytes still wait", blocked)
	}
}

type sharedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestRefusedAsynchronousSendIsLoggedAndItsSenderCarriesOn(t *testing.T) {
	t.Parallel()
	var log sharedLog
	p := start(t, quota(1, time.Millisecond), func(_ *node.Config, s *transport.Shared) { s.Logger = slog.New(slog.NewTextHandler(&log, nil)) }).dial()
	send(p, orders, "fills it")
	check(p.Post(must(p.NewProducer()).Message(orders, nil)))
	_, err := p.Receive()
	expectRefusal(t, err, wire.ClassResourceAllocation, "is full")
	send(p, inbox, "still connected")
	if !strings.Contains(log.String(), "queue://orders is full") {
		t.Errorf("the log says %q", log.String())
	}
}
