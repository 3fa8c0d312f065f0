//go:build unix

package client

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

func TestConsumeStartsWithNoBrokerAndOutlivesEveryOutage(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		b.Kill()
		r, url := relay(t, b.Addr)
		states := make(chan keelmq.Health, 1000)
		client := connect(t, url+"?jms.clientID="+unique(), quiet, keelmq.WithHooks(keelmq.Hooks{Health: func(h keelmq.Health) { states <- h }}))
		plain, in, out, topic := newQueue(), newQueue(), newQueue(), keelmq.Topic(unique())
		handle, got := collect()
		runs := []*run{
			consume(t, client, plain, handle),
			consume(t, client, out, handle),
			consume(t, client, topic, handle),
			consume(t, client, topic, handle, keelmq.Durable("durable")),
			start(t, func(ctx context.Context, subscribed keelmq.ConsumeOption) error {
				return client.ConsumeTx(ctx, in, func(ctx context.Context, tx *keelmq.Tx, m *keelmq.Message) error {
					return tx.Send(ctx, out, m)
				}, subscribed)
			}),
		}
		eventually(t, "the failure is known", func() bool { return client.Health().Err != nil && client.Ping(within(t, 50*time.Millisecond)) != nil })
		wantIs(t, client.Health().Err, keelmq.ErrUnreachable)
		must(t, b.Start())

		for round := range 6 {
			// Connected promises that the plain topic subscription is back, or its message would be lost.
			if h := await(t, states); !h.Connected || h.Broker != url {
				t.Fatalf("round %d: the state is %+v", round, h)
			}
			text := strconv.Itoa(round)
			for _, to := range []keelmq.Destination{plain, in, topic} {
				send(t, client, to, text)
			}
			for n := 0; n < 4; {
				// A message of an earlier round comes again if the outage took its acknowledgement.
				if await(t, got).Text() == text {
					n++
				}
			}
			if r.Cut(); round == 2 {
				b.Kill()
				must(t, b.Start())
			}
			if h := await(t, states); h.Connected {
				t.Fatalf("round %d: the state is %+v", round, h)
			}
			r.Mend()
		}
		eventually(t, "connected", func() bool { return client.Health().Connected })
		for _, run := range runs {
			must(t, run.stop())
		}
	})
}

func TestSendsCrossFailoversWithoutLossOrDuplicates(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		client, direct := connect(t, url+"?timeout=-1&sendTimeout=-1", quiet), connect(t, b.URL(), quiet)
		queues := []keelmq.Destination{newQueue(), newQueue()}
		const perRound, rounds = 20, 4
		for round := range rounds {
			must(t, client.Ping(soon(t)))
			if round%2 == 0 {
				r.StallDown(0) // stored, but the confirmations are lost
			} else {
				r.StallUp(2000) // some are stored, and one is cut in two
			}
			var confirmations []*keelmq.Confirmation
			for i := round * perRound; i < (round+1)*perRound; i++ {
				for _, q := range queues {
					confirmation, err := client.SendAsync(soon(t), q, keelmq.Text(strconv.Itoa(i)))
					must(t, err)
					confirmations = append(confirmations, confirmation)
				}
			}
			eventually(t, "some are stored", func() bool { return len(browse(t, direct, queues[0])) > round*perRound })
			if r.Cut(); round == 2 {
				b.Kill()
				must(t, b.Start())
			}
			r.Mend()
			for _, confirmation := range confirmations {
				must(t, confirmation.Wait(soon(t)))
			}
		}
		for _, q := range queues {
			wantEqual(t, texts(drain(t, direct, q)), numbers(rounds*perRound)...)
		}
	})
}

func browse(t testing.TB, client *keelmq.Client, q keelmq.Destination, options ...keelmq.ConsumeOption) (messages []*keelmq.Message) {
	t.Helper()
	for m, err := range client.Browse(soon(t), q, options...) {
		must(t, err)
		messages = append(messages, m)
	}
	return messages
}

func TestTransactedForwardingIsExactlyOnceThroughOutages(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		client, direct := connect(t, url, quiet), connect(t, b.URL())
		in, out := newQueue(), newQueue()
		const n = 60
		fill(t, direct, in, n, nil)
		var calls atomic.Int32
		forwarder := start(t, func(ctx context.Context, _ keelmq.ConsumeOption) error {
			return client.ConsumeTx(ctx, in, func(ctx context.Context, tx *keelmq.Tx, m *keelmq.Message) error {
				err := tx.Send(ctx, out, keelmq.Text(m.Text()))
				switch calls.Add(1) {
				case 10, 30: // lost before the commit
					r.Cut()
					r.Mend()
				case 20, 40: // lost with the commit in doubt
					r.StallDown(0)
					time.AfterFunc(20*time.Millisecond, func() { r.Cut(); r.Mend() })
				case 15, 35:
					return errBoom
				}
				return err
			}, keelmq.Workers(3), keelmq.Retry(0, time.Millisecond, time.Millisecond))
		})
		seen := map[string]bool{}
		for range n {
			text := receive(t, direct, out).Text()
			if seen[text] {
				t.Fatalf("%s was forwarded twice", text)
			}
			seen[text] = true
		}
		must(t, forwarder.stop())
		wantEqual(t, texts(drain(t, direct, in)))
		wantEqual(t, texts(drain(t, direct, out)))
	})
}

func TestLostConnectionCancelsTheHandlerAndItsGroupWaitsForIt(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		client, direct := connect(t, url), connect(t, b.URL())
		q := newQueue()
		fill(t, direct, q, 2, func(_ int, m *keelmq.Message) { m.Group = "g" })
		handle, got := collect()
		cause, release := make(chan error), make(chan struct{})
		var first sync.Once
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			_ = handle(ctx, m)
			if m.Group != "" {
				isFirst := false
				if first.Do(func() { isFirst = true }); isFirst {
					<-ctx.Done()
					cause <- context.Cause(ctx)
					<-release
				}
			}
			return nil
		}, keelmq.Workers(3))
		await(t, got)
		r.Cut()
		wantIs(t, await(t, cause), keelmq.ErrUnreachable)
		r.Mend()
		send(t, direct, q, "no group")
		wantEqual(t, texts(take(t, got, 1)), "no group")
		close(release)

		// The old handler returned nil, but that acknowledges nothing on the new connection.
		again := take(t, got, 2)
		if wantEqual(t, texts(again), "0", "1"); !again[0].Redelivered {
			t.Error("the repeat is not flagged")
		}
		must(t, run.stop())
		wantEqual(t, texts(drain(t, direct, q)))
	})
}

func TestClientIDInUseIsRetried(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		url, topic := b.URL()+"?jms.clientID="+unique(), keelmq.Topic(unique())
		old := connect(t, url)
		oldRun := consume(t, old, topic, accept, keelmq.Durable("d"))
		await(t, oldRun.subscribed)

		next := connect(t, url)
		handle, got := collect()
		run := consume(t, next, topic, handle, keelmq.Durable("d"))
		eventually(t, "the refusal is known", func() bool {
			err := next.Health().Err
			return err != nil && mentions(err, "InvalidClientIDException")
		})
		must(t, old.Close())
		wantIs(t, oldRun.wait(), keelmq.ErrClosed)
		send(t, next, topic, "during the handover")
		wantEqual(t, texts(take(t, got, 1)), "during the handover")
		must(t, run.stop())
	})
}

func TestBadSelectorEndsConsume(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		wantText(t, client.Consume(soon(t), newQueue(), accept, keelmq.Selector("total >")), "InvalidSelectorException")
		wantText(t, client.Receive(soon(t), newQueue(), accept, keelmq.Selector("total >")), "InvalidSelectorException")
		must(t, client.Ping(soon(t)))
		if h := client.Health(); !h.Connected {
			t.Errorf("a Consume that has ended still counts: %+v", h)
		}
	})
}

func TestSilentBrokerIsLeftForTheNext(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		first, firstURL := relay(t, b.Addr)
		mute, muteURL := relay(t, b.Addr)
		last, lastURL := relay(t, b.Addr)
		mute.StallDown(0)
		last.Cut()
		// With no connection timeout, only dialling past the mute broker can reach the last.
		client := connect(t, "failover:("+firstURL+","+muteURL+","+lastURL+")?randomize=false&sendTimeout=-1"+
			"&nested.connectionTimeout=-1&nested.wireFormat.maxInactivityDuration=1500")
		q := newQueue()
		send(t, client, q, "0")
		first.StallUp(0)
		first.StallDown(0)
		last.Mend()
		send(t, client, q, "1")
		eventually(t, "the client is on the last broker", func() bool { return client.Health().Broker == lastURL })
		wantEqual(t, texts(drain(t, connect(t, b.URL()), q)), "0", "1")
	})
}

func TestPriorityBackupReturnsToThePreferredBroker(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		preferred, preferredURL := relay(t, b.Addr)
		preferred.Cut()
		client := connect(t, "failover:("+preferredURL+","+b.URL()+")?priorityBackup=true")
		eventually(t, "the client is on the backup", func() bool { return client.Health().Broker == b.URL() })
		preferred.Mend()
		eventually(t, "the client is back", func() bool { return client.Health().Broker == preferredURL })
		must(t, client.Ping(soon(t)))
	})
}
