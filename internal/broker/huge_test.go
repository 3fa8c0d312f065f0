package broker_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/keelmq/keelmq/internal/broker"
	"github.com/keelmq/keelmq/internal/broker/commit"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/session"
	"github.com/keelmq/keelmq/internal/testkit/sim"
)

// These tests are about a message that takes many records, and about a read that takes many steps.

var hugeContent = sync.OnceValue(func() []byte { return slices.Concat(noise()[1:], noise()[2:], noise()[3:]) })

// outcome is how a send has ended.
type outcome struct {
	known bool
	err   error
}

// sendHuge takes no step after the send.
func (a *app) sendHuge(to string, tx *model.TxID, edit func(*model.Message)) *outcome {
	a.sequence++
	m, o := &model.Message{Content: hugeContent(), Header: model.Header{
		ID: model.MessageID{Producer: model.Handle{Connection: a.id}, Sequence: a.sequence}, Destination: destination(to), Persistent: true,
	}}, new(outcome)
	if edit != nil {
		edit(m)
	}
	a.Call(func(*broker.Broker) {
		a.producer.Send(m, tx, session.Awaited, func(err error) { *o = outcome{true, err} })
	})
	return o
}

// requireContents consumes a queue, which must have exactly these messages.
func (b *rig) requireContents(queue string, want ...[]byte) {
	b.t.Helper()
	var got [][]byte
	b.connect("reader of "+queue).consumeAll(model.ConsumerSpec{Destination: destination(queue)}, func(d model.Delivery) { got = append(got, d.Message.Content) })
	if !slices.EqualFunc(got, want, bytes.Equal) {
		b.t.Errorf("%s has %d messages, or the wrong ones; want %d", queue, len(got), len(want))
	}
}

func TestHugeMessageLetsOthersPassAndKeepsItsSendersOrder(t *testing.T) {
	for name, c := range map[string]struct {
		to   string
		tx   *model.TxID
		edit func(*model.Message)
	}{
		"persistent":       {to: "orders"},
		"non-persistent":   {to: "orders", edit: func(m *model.Message) { m.Persistent = false }},
		"in a transaction": {to: "orders", tx: txID("1")},
		"to two queues":    {to: "orders,copies"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newScaleBroker(t)
			a, by := b.connect("app"), b.bystander("ping", "JMSType = 'ping'")
			if c.tx != nil {
				b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*c.tx)) })
			}
			huge := a.sendHuge(c.to, c.tx, c.edit)
			small := a.sendHuge("orders", c.tx, func(m *model.Message) { m.Content = []byte("next") })
			if c.tx != nil {
				b.Call(func(*broker.Broker) { a.conn.Commit(*c.tx, false, b.must) })
			}
			if !a.conn.Paused() || !a.conn.WritesAhead() {
				t.Error("the sender may go on")
			}
			if rounds := by.until("ping", func() bool { return small.known }); rounds < 4 || b.Peak.UncommittedBytes > 4<<20 {
				t.Errorf("the message took %d rounds, and up to %d bytes were uncommitted", rounds, b.Peak.UncommittedBytes)
			}
			if b.Settle(); *huge != (outcome{known: true}) || small.err != nil || a.conn.Paused() || b.Counts.LogBytes > len(hugeContent())+1<<20 {
				t.Fatalf("the sends ended with %v and %v, and the log took %d bytes", huge, small, b.Counts.LogBytes)
			}
			if b.requireContents("orders", hugeContent(), []byte("next")); c.to != "orders" {
				b.requireContents("copies", hugeContent())
			}
			b.requireEmpty()
		})
	}
}

func TestHugeMessageThatIsCutShortLeavesNothing(t *testing.T) {
	for name, cut := range map[string]func(*rig, *app, *model.TxID){
		"a crash":           func(b *rig, _ *app, _ *model.TxID) { b.start(0) },
		"a lost connection": func(b *rig, a *app, _ *model.TxID) { b.Call(func(*broker.Broker) { a.conn.Drop() }) },
		"a rollback": func(b *rig, a *app, tx *model.TxID) {
			b.Call(func(*broker.Broker) { a.conn.Rollback(*tx, b.must) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newScaleBroker(t)
			a, tx := b.connect("app"), txID("1")
			b.Call(func(*broker.Broker) { b.must(a.conn.Begin(*tx)) })
			a.sendHuge("orders", tx, nil)
			if b.Round(); b.Census().LooseBlobs != 1 {
				t.Fatalf("the store has %+v", b.Census())
			}
			cut(b, a, tx)
			b.Settle()
			b.requireEmpty()
		})
	}
}

func TestHugeMessageOutlivesItsConnection(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendHuge("orders", nil, nil)
	b.Round()
	b.Call(func(*broker.Broker) { a.conn.Drop() })
	b.Settle()
	b.start(0)
	b.requireContents("orders", hugeContent())
	b.requireEmpty()
}

func TestHugeMessageWaitsForRoomFirstAndThenKeepsIt(t *testing.T) {
	t.Parallel()
	b := newBroker(t)
	b.cfg.SegmentBytes = 1 << 20
	b.cfg.Broker.Policy = func(model.Destination) model.Policy {
		p := model.DefaultPolicy()
		p.MaxMessages = 1
		return p
	}
	b.start(0)
	b.Call(func(c *broker.Broker) { c.Disk.SetFull(errors.New("the disk is full")) })
	huge := b.connect("app").sendHuge("orders", nil, nil)
	if b.Settle(); b.Census() != (sim.Census{}) {
		t.Fatalf("a full disk took %+v", b.Census())
	}
	b.Call(func(c *broker.Broker) { c.Disk.SetFull(nil) })
	small := b.connect("other").sendHuge("orders", nil, func(m *model.Message) { m.Content = []byte("small") })
	b.Round()
	b.Call(func(c *broker.Broker) { c.Disk.SetFull(errors.New("the message has filled the disk")) })
	if b.Settle(); *huge != (outcome{known: true}) || small.known || b.Peak.UncommittedBytes > 2*commit.AheadBytes {
		t.Fatalf("the sends ended with %v and %v, and up to %d bytes were uncommitted", huge, small, b.Peak.UncommittedBytes)
	}
	b.Call(func(c *broker.Broker) { c.Disk.SetFull(nil) })
	b.requireContents("orders", hugeContent(), []byte("small"))
	b.requireEmpty()
}

func TestHugeResendIsNotWrittenAgain(t *testing.T) {
	b := newScaleBroker(t)
	a := b.connect("app")
	a.sendHuge("orders", nil, nil)
	a.sequence--
	resend := a.sendHuge("orders", nil, nil)
	if b.Settle(); *resend != (outcome{known: true}) || b.Counts.LogBytes > len(hugeContent())+1<<20 {
		t.Errorf("the resend ended with %v, and the log took %d bytes", resend, b.Counts.LogBytes)
	}
	b.requireContents("orders", hugeContent())
	b.requireEmpty()
}

func TestCostlySelectorsOnAQueueTakeManyShortReads(t *testing.T) {
	const scans = 40
	costly := strings.Repeat("a LIKE '%x_y%' OR ", scans)
	for name, format := range map[string]string{"plain": costly + "n = %d", "keyed": "n = %d AND (" + costly + "TRUE)"} {
		t.Run(name, func(t *testing.T) {
			b := newScaleBroker(t)
			a := b.connect("app")
			a.sendMany(6, "orders", nil, func(i int, m *model.Message) {
				// Every other message is cheap.
				m.Properties = b.properties(primitive.Map{"n": primitive.Int(int32(i % 3)), "a": primitive.String(strings.Repeat("x", i%2<<18))})
			})
			b.Settle()
			got := make([][]int64, 2)
			for n := range got {
				selector := b.selector(strings.Replace(format, "%d", fmt.Sprint(n), 1))
				a.subscribe(model.ConsumerSpec{Destination: destination("orders"), Selector: selector, Prefetch: 10}, func(d model.Delivery) {
					got[n] = append(got[n], d.Message.ID.Sequence)
				})
			}
			b.Settle()
			if fmt.Sprint(got) != "[[1 4] [2 5]]" {
				t.Errorf("the consumers got %v", got)
			}
			// Two of the costly messages are wanted, and a step has four scans of one.
			if b.Counts.Reads < 2*scans/4 {
				t.Errorf("the work took only %d reads", b.Counts.Reads)
			}
		})
	}
}
