//go:build unix

package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

const limit = 300 * time.Millisecond

// endsOnTime checks that call fails within 100 ms after limit. A busy machine's delays are not the client's,
// so the time is counted from when a timer set for limit really fires, and a call that can be repeated gets
// several tries: a wait that the limit does not bound is late in every one.
func endsOnTime(t *testing.T, name string, tries int, call func() error) (err error) {
	t.Helper()
	var took []time.Duration
	for range tries {
		began := time.Now()
		result := make(chan error, 1)
		go func() { result <- call() }()
		time.Sleep(limit)
		for i := 0; i < 20 && len(result) == 0; i++ {
			time.Sleep(5 * time.Millisecond)
		}
		onTime := len(result) > 0
		if err = <-result; err == nil {
			t.Errorf("%s succeeded", name)
		}
		if onTime {
			return err
		}
		took = append(took, time.Since(began))
	}
	t.Errorf("%s took %v, with a limit of %v: %v", name, took, limit, err)
	return err
}

// everyCallEnds makes each kind of call at once, with a context from newContext.
func everyCallEnds(t *testing.T, client *keelmq.Client, newContext func() context.Context, body []byte) map[string]error {
	t.Helper()
	q := newQueue()
	calls := map[string]func(context.Context) error{
		"Send":    func(ctx context.Context) error { return client.Send(ctx, q, keelmq.Bytes(body)) },
		"Ping":    client.Ping,
		"Receive": func(ctx context.Context) error { return client.Receive(ctx, q, accept) },
		"Request": func(ctx context.Context) error {
			_, err := client.Request(ctx, q, keelmq.Text("x"))
			return err
		},
		"Browse": func(ctx context.Context) error {
			for _, err := range client.Browse(ctx, q) {
				return err
			}
			return nil
		},
		"Transact": func(ctx context.Context) error {
			return client.Transact(ctx, func(ctx context.Context, tx *keelmq.Tx) error { return tx.Send(ctx, q, keelmq.Bytes(body)) })
		},
	}
	var mu sync.Mutex
	var wg sync.WaitGroup
	errs := map[string]error{}
	for name, call := range calls {
		wg.Go(func() {
			err := endsOnTime(t, name, 3, func() error { return call(newContext()) })
			wantIs(t, err, context.DeadlineExceeded)
			mu.Lock()
			defer mu.Unlock()
			errs[name] = err
		})
	}
	wg.Wait()
	return errs
}

// warm opens all of a client's connections, repeating calls that a short timeout cuts off.
func warm(t *testing.T, client *keelmq.Client) {
	t.Helper()
	q := newQueue()
	eventually(t, "the client works", func() bool {
		return errors.Join(
			client.Send(soon(t), q, keelmq.Text("a")),
			client.Transact(soon(t), func(ctx context.Context, tx *keelmq.Tx) error { return tx.Send(ctx, q, keelmq.Text("b")) }),
			client.Receive(within(t, time.Second), q, accept),
		) == nil
	})
}

// twoClients returns one client that its URL bounds and one that only contexts do.
func twoClients(t *testing.T, url string) (check func(body []byte) []map[string]error, warmBoth func()) {
	ms := limit.Milliseconds()
	byURL := connect(t, fmt.Sprintf("failover:(%s)?timeout=%d&jms.sendTimeout=%d&jms.closeTimeout=%d", url, ms, ms, ms), quiet)
	byContext := connect(t, fmt.Sprintf("failover:(%s)?jms.closeTimeout=%d", url, ms), quiet)
	return func(body []byte) []map[string]error {
			var first map[string]error
			var wg sync.WaitGroup
			wg.Go(func() { first = everyCallEnds(t, byURL, context.Background, body) })
			second := everyCallEnds(t, byContext, func() context.Context { return within(t, limit) }, body)
			wg.Wait()
			return []map[string]error{first, second}
		}, func() {
			warm(t, byURL)
			warm(t, byContext)
		}
}

func TestEveryCallEndsWhenTheBrokerIsAbsentKilledOrFrozen(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		wantRefused := func(results []map[string]error) {
			t.Helper()
			for _, errs := range results {
				for _, err := range errs {
					wantIs(t, err, keelmq.ErrUnreachable)
					wantText(t, err, "connection refused")
					wantNotStored(t, err)
				}
			}
		}
		check, warmBoth := twoClients(t, b.URL())
		warmBoth()

		must(t, b.Freeze())
		for _, errs := range check(nil) {
			wantIs(t, errs["Send"], keelmq.ErrOutcomeUnknown)
			wantIs(t, errs["Receive"], keelmq.ErrUnreachable)
		}
		checkCold, warmCold := twoClients(t, b.URL())
		for _, errs := range checkCold(nil) {
			wantText(t, errs["Send"], "handshake")
			wantNotStored(t, errs["Send"])
		}
		must(t, b.Thaw())
		warmBoth()
		warmCold()

		b.Kill()
		checkNever, warmNever := twoClients(t, b.URL())
		wantRefused(checkNever(nil))
		wantRefused(check(nil))
		must(t, b.Start())
		warmBoth()
		warmNever()
	})
}

func TestEveryCallEndsWhenTheBrokerStopsReadingOrFallsSilentInMidFrame(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		check, warmBoth := twoClients(t, url+"?socketBufferSize=16384")
		warmBoth()

		r.StallUp(0)
		body := make([]byte, 1<<20)
		for range 3 { // the first fills the socket, the second the client's queue
			check(body)
		}
		r.Cut()
		r.Mend()
		warmBoth()

		r.StallDown(6)
		check(nil)
		r.Mend()
		warmBoth()
	})
}

func TestAcknowledgeCommitAndCloseEndOnASilentBroker(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		direct := connect(t, b.URL())
		// stalled runs call up to the point where it calls stall, and times the rest.
		stalled := func(name string, call func(client *keelmq.Client, q keelmq.Destination, ctx context.Context, stall func()) error) error {
			r, url := relay(t, b.Addr)
			client := connect(t, fmt.Sprintf("%s?jms.closeTimeout=%d", url, limit.Milliseconds()), quiet)
			q := newQueue()
			send(t, direct, q, "a")
			ctx, cancel := context.WithCancel(soon(t))
			defer cancel()
			reached, result := make(chan struct{}), make(chan error, 1)
			go func() {
				result <- call(client, q, ctx, func() {
					r.StallDown(0)
					time.AfterFunc(limit, cancel)
					close(reached)
				})
			}()
			await(t, reached)
			return endsOnTime(t, name, 1, func() error { return <-result })
		}

		err := stalled("acknowledge", func(client *keelmq.Client, q keelmq.Destination, ctx context.Context, stall func()) error {
			return client.Receive(ctx, q, func(context.Context, *keelmq.Message) error { stall(); return nil })
		})
		wantIs(t, err, keelmq.ErrOutcomeUnknown)

		err = stalled("commit", func(client *keelmq.Client, q keelmq.Destination, ctx context.Context, stall func()) error {
			return client.Transact(ctx, func(ctx context.Context, tx *keelmq.Tx) error {
				defer stall()
				return tx.Send(ctx, q, keelmq.Text("b"))
			})
		})
		wantIs(t, err, keelmq.ErrCommitInDoubt, keelmq.ErrOutcomeUnknown)

		err = stalled("Consume", func(client *keelmq.Client, q keelmq.Destination, _ context.Context, stall func()) error {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			return client.Consume(ctx, q, func(context.Context, *keelmq.Message) error { stall(); cancel(); return nil })
		})
		wantIs(t, err, keelmq.ErrOutcomeUnknown)

		err = stalled("Close", func(client *keelmq.Client, q keelmq.Destination, ctx context.Context, stall func()) error {
			if err := client.Ping(ctx); err != nil {
				return err
			}
			stall()
			if _, err := client.SendAsync(ctx, q, keelmq.Text("b")); err != nil {
				return err
			}
			return client.Close()
		})
		wantIs(t, err, keelmq.ErrOutcomeUnknown)
	})
}

func TestTimeoutBoundsTheWaitOfASendWhoseConnectionDies(t *testing.T) {
	onBrokersAlone(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		client := connect(t, fmt.Sprintf("failover:(%s)?timeout=%d", url, limit.Milliseconds()), quiet)
		warm(t, client)
		q := newQueue()
		r.StallUp(0)
		confirmation, err := client.SendAsync(soon(t), q, keelmq.Text("given up"))
		must(t, err)
		r.Cut()
		err = endsOnTime(t, "Wait", 1, func() error { return confirmation.Wait(context.Background()) })
		wantIs(t, err, keelmq.ErrOutcomeUnknown, keelmq.ErrUnreachable)

		// The message never reached the broker, and must not be sent again now that its call has returned.
		r.Mend()
		warm(t, client)
		wantEqual(t, texts(drain(t, connect(t, b.URL()), q)))
	})
}

func TestAttemptLimitFailsCallsButEndsNeitherClientNorConsume(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		r.Cut()
		client := connect(t, "failover:("+url+")?maxReconnectAttempts=2&timeout=-1")
		q := newQueue()
		handle, got := collect()
		consume(t, client, q, handle)
		for range 3 {
			err := client.Send(soon(t), q, keelmq.Text("x"))
			wantIs(t, err, keelmq.ErrUnreachable)
			wantText(t, err, "limit of 2 attempts")
		}
		r.Mend()
		eventually(t, "connected", func() bool { return client.Health().Connected })
		send(t, client, q, "back")
		wantEqual(t, texts(take(t, got, 1)), "back")
	})
}
