//go:build unix

package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

const awkwardText = "naïve \x00 日本語 😀"

// everyValue has one value of each JMS type. Peer.java has the same.
func everyValue() map[string]any {
	return map[string]any{
		"bool": true, "byte": int8(math.MinInt8), "short": int16(math.MinInt16), "int": int32(math.MinInt32),
		"long": int64(math.MinInt64), "float": float32(1.5), "double": -2.25, "char": keelmq.Char('é'),
		"string": awkwardText, "long string": strings.Repeat(awkwardText, 4000), "bytes": []byte{0, 255}, "null": nil,
		"list": []any{int32(1), awkwardText}, "map": map[string]any{"inner": awkwardText},
	}
}

func everyBody() []*keelmq.Message {
	// What Java writes for the string "hi". The "y" resets its ObjectOutputStream.
	object := &keelmq.Message{Kind: keelmq.KindObject, Body: []byte("\xac\xed\x00\x05t\x00\x02hiy")}
	return []*keelmq.Message{
		{},
		keelmq.Text(strings.Repeat(awkwardText, 5000)),
		keelmq.Bytes([]byte{0, 1, 254, 255}),
		keelmq.Map(everyValue()),
		keelmq.Stream(true, int8(-1), int16(2), int32(3), int64(4), float32(5.5), 6.5, keelmq.Char('é'), awkwardText, []byte{7}, nil),
		object,
	}
}

func withEveryHeader(m *keelmq.Message) *keelmq.Message {
	m.Properties = everyValue()
	m.CorrelationID, m.Type, m.ReplyTo, m.Priority = "correlation 😀", "type 😀", keelmq.Topic("replies"), 7
	m.Group, m.GroupSequence = "group 😀", 3
	m.Expires = time.UnixMilli(4102444800000)
	return m
}

func wantSameMessage(t *testing.T, got, want *keelmq.Message) {
	t.Helper()
	if got.ID == "" || time.Since(got.Timestamp).Abs() > time.Hour || got.Attempt != 1 {
		t.Errorf("the %v message has id %q, timestamp %v and attempt %d", want.Kind, got.ID, got.Timestamp, got.Attempt)
	}
	got.ID, got.Timestamp, got.Attempt, got.Destination = "", time.Time{}, 0, keelmq.Destination{}
	a, b := reflect.ValueOf(*got), reflect.ValueOf(*want)
	for i := range a.NumField() {
		if !a.Type().Field(i).IsExported() {
			continue
		}
		if x, y := a.Field(i).Interface(), b.Field(i).Interface(); !reflect.DeepEqual(x, y) {
			t.Errorf("%s of the %v message is\n%.300q, want\n%.300q", a.Type().Field(i).Name, want.Kind, fmt.Sprint(x), fmt.Sprint(y))
		}
	}
}

func TestEveryBodyPropertyAndHeaderComesBack(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		for _, options := range []string{"", "?jms.useCompression=true", "?wireFormat.tightEncodingEnabled=true", "?wireFormat.version=9"} {
			client := connect(t, b.URL()+options)
			q := newQueue()
			for i, m := range everyBody() {
				withEveryHeader(m).DedupKey = unique()
				m.NonPersistent = i%2 == 1
				must(t, client.Send(soon(t), q, m))
				wantSameMessage(t, receive(t, client, q), m)
			}
			for _, m := range []*keelmq.Message{keelmq.Text(""), keelmq.Bytes(nil), keelmq.Map(nil), keelmq.Stream()} {
				must(t, client.Send(soon(t), q, m))
				if got := receive(t, client, q); got.Kind != m.Kind || len(got.Body)+len(got.Map)+len(got.Stream) > 0 || got.Priority != 4 {
					t.Errorf("an empty %v message came back as %+v", m.Kind, got)
				}
			}
		}
	})
}

func TestSendsFromManyGoroutinesKeepEachOnesOrder(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL()+"?jms.closeTimeout=60000&jms.sendTimeout=60000") // Close is what waits for the sends
		q := newQueue()
		var wg sync.WaitGroup
		for _, name := range numbers(8) {
			wg.Go(func() {
				m := keelmq.Bytes(make([]byte, 1))
				m.Type = name
				for i := range 25 {
					m.Body[0] = byte(i) // the client keeps nothing of m
					if _, err := client.SendAsync(soon(t), q, m); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		must(t, client.Close())
		next := map[string]byte{}
		messages := drain(t, connect(t, b.URL()), q)
		for _, m := range messages {
			wantEqual(t, m.Body, next[m.Type])
			next[m.Type]++
		}
		wantEqual(t, []int{len(messages)}, 200)
	})
}

func TestBadMessageIsRefusedAndTheClientGoesOn(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL()+"?wireFormat.maxFrameSize=100000")
		q := newQueue()
		err := client.Send(soon(t), q, keelmq.Bytes(make([]byte, 100_000)))
		wantIs(t, err, keelmq.ErrTooLarge)
		wantNotStored(t, err)
		loop := map[string]any{}
		loop["self"] = loop
		for want, m := range map[string]*keelmq.Message{
			"nil":                 nil,
			"send it as Bytes":    keelmq.Text("\xff"),
			"no type for a uint8": {Properties: map[string]any{"n": uint8(1)}},
			"nest more than":      keelmq.Map(loop),
			"priority 10":         {Priority: 10},
			"Kind is empty":       {Body: []byte("forgotten")},
			"too long":            {CorrelationID: strings.Repeat("x", 70_000)},
		} {
			err := client.Send(soon(t), q, m)
			wantText(t, err, want)
			wantNotStored(t, err)
		}
		send(t, client, q, "good")
		wantEqual(t, texts(drain(t, client, q)), "good")
	})
}

func TestBodyThatInflatesPastTheLimitIsNotLost(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		roomy, small := connect(t, b.URL()+"?jms.useCompression=true"), connect(t, b.URL()+"?wireFormat.maxFrameSize=100000")
		q := newQueue()
		confirmation, err := roomy.SendAsync(soon(t), q, keelmq.Bytes(make([]byte, 1<<20)))
		must(t, err)
		wantIs(t, small.Receive(soon(t), q, accept), keelmq.ErrTooLarge)
		consume(t, small, q, accept)

		// Nor is it lost by a consumer of the dead letters that cannot read it either.
		marker := keelmq.Text("marker")
		marker.CorrelationID = unique()
		dlq, selector := keelmq.Queue("ActiveMQ.DLQ"), "JMSMessageID = '"+confirmation.ID()+"'"
		eventually(t, "it is dead", func() bool { return len(browse(t, roomy, dlq, keelmq.Selector(selector))) == 1 })
		must(t, roomy.Send(soon(t), dlq, marker))
		handle, got := collect()
		run := consume(t, small, dlq, handle, keelmq.Selector(selector+" OR JMSCorrelationID = '"+marker.CorrelationID+"'"))
		await(t, got)
		must(t, run.stop())
		wantEqual(t, []int{len(deadLetter(t, roomy, confirmation.ID()).Body)}, 1<<20)
	})
}

func TestDelayAndTimeToLive(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q := newQueue()
		m := keelmq.Text("delayed")
		for range 2 { // the second time, the message is one that a scheduler has delivered
			m.Delay = 300 * time.Millisecond
			began := time.Now()
			must(t, client.Send(soon(t), q, m))
			if m = receive(t, client, q); time.Since(began) < 299*time.Millisecond {
				t.Errorf("the message came after %v", time.Since(began))
			}
		}

		// This one expires in the client, behind a slow handler.
		brief := keelmq.Text("brief")
		brief.TTL, brief.NonPersistent = 200*time.Millisecond, true
		handle, got := collect()
		release := make(chan struct{})
		consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			_ = handle(ctx, m)
			<-release
			return nil
		})
		send(t, client, q, "slow")
		await(t, got)
		must(t, client.Send(soon(t), q, brief))
		time.Sleep(brief.TTL + 5*time.Millisecond)
		send(t, client, q, "lasting")
		close(release)
		wantEqual(t, texts(take(t, got, 1)), "lasting")
	})
}

func TestDedupKeyMakesARepeatSafe(t *testing.T) {
	t.Parallel()
	t.Run("keelmq", func(t *testing.T) {
		client := connect(t, brokers[0].running(t).URL())
		q := newQueue()
		m := keelmq.Text("pay once")
		m.DedupKey = unique()
		must(t, errors.Join(client.Send(soon(t), q, m), client.Send(soon(t), q, m)))
		wantEqual(t, texts(drain(t, client, q)), "pay once")
	})
}

func TestJSONHelpersRejectWhatDoesNotDecode(t *testing.T) {
	type order struct{ Total int }
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q := newQueue()
		bad, err := client.SendAsync(soon(t), q, keelmq.Text("{"))
		must(t, err)
		m, err := keelmq.JSON(order{42})
		must(t, errors.Join(err, client.Send(soon(t), q, m)))
		got := make(chan order, 2)
		consume(t, client, q, keelmq.HandleJSON(func(_ context.Context, o order, _ *keelmq.Message) error {
			got <- o
			return nil
		}))
		wantEqual(t, []order{await(t, got)}, order{42})
		deadLetter(t, client, bad.ID())
	})
}

func TestHooksCarryATraceFromSendToHandler(t *testing.T) {
	type key struct{}
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		events := make(chan string, 10)
		client := connect(t, b.URL(), keelmq.WithHooks(keelmq.Hooks{
			Send: func(ctx context.Context, _ keelmq.Destination, m *keelmq.Message) func(error) {
				m.Properties["trace"] = ctx.Value(key{})
				return func(err error) { events <- fmt.Sprint("sent ", err == nil) }
			},
			Handle: func(ctx context.Context, messages []*keelmq.Message) (context.Context, func(error)) {
				return context.WithValue(ctx, key{}, messages[0].Properties["trace"]), func(err error) { events <- fmt.Sprint("handled ", err) }
			},
		}))
		q, m, ctx := newQueue(), keelmq.Text("a"), context.WithValue(soon(t), key{}, "t1")
		must(t, client.Send(ctx, q, m))
		if m.Properties != nil {
			t.Error("the hook changed the caller's message")
		}
		wantNotStored(t, client.Send(ctx, q, keelmq.Text("\xff")))
		wantText(t, client.Receive(soon(t), q, func(ctx context.Context, _ *keelmq.Message) error { panic(ctx.Value(key{})) }), "t1")
		wantEqual(t, []string{<-events, <-events, <-events}, "sent true", "sent false", "handled panic: t1")
	})
}
