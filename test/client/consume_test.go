//go:build unix

package client

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

func TestWorkersAcknowledgeOnlyAfterTheHandlerAndHoldLittle(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		r, url := relay(t, b.Addr)
		client, direct := connect(t, url, quiet), connect(t, b.URL())
		q := newQueue()
		const n, workers = 200, 5
		fill(t, direct, q, n, nil)
		started := make(chan *keelmq.Message, n)
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			started <- m
			<-ctx.Done()
			return nil
		}, keelmq.Workers(workers))
		take(t, started, workers)

		// All but two for each worker are left for other consumers.
		handle, got := collect()
		other := consume(t, direct, q, handle)
		done := take(t, got, n-2*workers)

		// The slow process dies, and nothing that it had is gone.
		r.Cut()
		all := texts(append(done, take(t, got, 2*workers)...))
		slices.SortFunc(all, byNumber)
		wantEqual(t, all, numbers(n)...)
		must(t, errors.Join(run.stop(), other.stop()))
		if len(started) > 0 {
			t.Errorf("more than %d handlers ran at once", workers)
		}
	})
}

func byNumber(a, b string) int { return strings.Compare(fmt.Sprintf("%9s", a), fmt.Sprintf("%9s", b)) }

func TestFullConsumerStarvesNoHeartbeatSendOrOtherConsumer(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		const inactivity = 1500 * time.Millisecond
		client := connect(t, fmt.Sprint(b.URL(), "?wireFormat.maxInactivityDuration=", inactivity.Milliseconds()))
		slow, fast := newQueue(), newQueue()
		// Small messages open the window wide, and large ones follow.
		fill(t, client, slow, 230, func(i int, m *keelmq.Message) {
			if i >= 200 {
				m.Kind, m.Body = keelmq.KindBytes, make([]byte, 512<<10)
			}
		})
		handle, got := collect()
		release := make(chan struct{})
		run := consume(t, client, slow, func(ctx context.Context, m *keelmq.Message) error {
			if _ = handle(ctx, m); m.Kind == keelmq.KindBytes {
				<-release
			}
			return ctx.Err()
		}, keelmq.MaxBytes(1<<20))
		take(t, got, 201)
		for end := time.Now().Add(2*inactivity + time.Second); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			send(t, client, fast, "x")
			receive(t, client, fast)
		}
		close(release)
		for _, m := range take(t, got, 29) {
			if m.Redelivered {
				t.Fatal("the connection did not last")
			}
		}
		must(t, run.stop())
	})
}

func TestMessagesOfOneGroupAreHandledInOrder(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL(), quiet)
		q := newQueue()
		const n, groups = 400, 5
		fill(t, client, q, n, func(i int, m *keelmq.Message) { m.Group = strconv.Itoa(i % groups) })
		handle, got := collect()
		var busy [groups]atomic.Bool
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			i, _ := strconv.Atoi(m.Text())
			if busy[i%groups].Swap(true) {
				t.Errorf("two handlers have group %s", m.Group)
			}
			defer busy[i%groups].Store(false)
			if runtime.Gosched(); i%7 == 0 && m.Attempt == 1 {
				return errBoom
			}
			return handle(ctx, m)
		}, keelmq.Workers(8), keelmq.Retry(2, time.Millisecond, time.Millisecond))
		next := [groups]int{0, 1, 2, 3, 4}
		for _, m := range take(t, got, n) {
			group, _ := strconv.Atoi(m.Group)
			if m.Text() != strconv.Itoa(next[group]) {
				t.Fatalf("got %s, want %d", m.Text(), next[group])
			}
			next[group] += groups
		}
		must(t, run.stop())
		wantEqual(t, texts(drain(t, client, q)))
	})
}

func TestFailingMessageHoldsBackOnlyItsOwnGroup(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		for _, durable := range []bool{false, true} {
			client := connect(t, b.URL()+"?jms.clientID="+unique(), quiet)
			from, options := newQueue(), []keelmq.ConsumeOption(nil)
			if durable {
				from, options = keelmq.Topic(unique()), []keelmq.ConsumeOption{keelmq.Durable("d")}
				wantIs(t, client.Receive(soon(t), from, accept, keelmq.Durable("d"), keelmq.Wait(0)), keelmq.ErrNoMessage)
			}
			// The first 50 fail in every way a handler can, and 50 more are in the group of one of them.
			fill(t, client, from, 300, func(i int, m *keelmq.Message) {
				if i >= 49 && i < 100 {
					m.Group = "blocked"
				}
			})
			handle, got := collect()
			run := consume(t, client, from, func(ctx context.Context, m *keelmq.Message) error {
				switch i, _ := strconv.Atoi(m.Text()); {
				case i >= 50:
					return handle(ctx, m)
				case i%3 == 0:
					panic("boom")
				case i%3 == 1:
					runtime.Goexit()
				}
				return errBoom
			}, append(options, keelmq.Retry(3, time.Hour, time.Hour))...)
			wantEqual(t, texts(take(t, got, 200)), numbers(300)[100:]...)
			must(t, run.stop())

			run = consume(t, client, from, handle, append(options, keelmq.Ordered())...)
			left := take(t, got, 100)
			wantEqual(t, texts(left), numbers(100)...)
			for i, m := range left {
				if m.Redelivered != (i < 50) {
					t.Errorf("durable %t: message %d has Redelivered %t", durable, i, m.Redelivered)
				}
			}
			must(t, run.stop())
		}
	})
}

func TestRetriesBackOffAndEndInTheDeadLetterQueue(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL()+"?jms.redeliveryPolicy.maximumRedeliveries=3&jms.redeliveryPolicy.initialRedeliveryDelay=20"+
			"&jms.redeliveryPolicy.useExponentialBackOff=true&jms.redeliveryPolicy.backOffMultiplier=2")
		q := newQueue()
		confirmation, err := client.SendAsync(soon(t), q, keelmq.Bytes([]byte("bad")))
		must(t, err)
		var times []time.Time
		run := consume(t, client, q, func(_ context.Context, m *keelmq.Message) error {
			times = append(times, time.Now())
			if m.Text() != "bad" || m.Attempt != len(times) || m.Redelivered != (m.Attempt > 1) {
				t.Errorf("call %d got %+v", len(times), m)
			}
			clear(m.Body) // which must not reach the next attempt
			return errors.New("no such customer: Zoë")
		})
		dead := deadLetter(t, client, confirmation.ID())
		must(t, run.stop())
		if cause, _ := dead.Properties["dlqDeliveryFailureCause"].(string); !strings.Contains(cause, "no such customer: Zoë") || dead.OriginalDestination != q {
			t.Errorf("the dead letter is %+v", dead)
		}
		if len(times) != 4 {
			t.Fatalf("there were %d attempts, want 4", len(times))
		}
		for i := range 3 {
			if pause, want := times[i+1].Sub(times[i]), 20*time.Millisecond<<i; pause < want {
				t.Errorf("pause %d was %v, want at least %v", i+1, pause, want)
			}
		}
		wantEqual(t, texts(drain(t, client, q)))
	})
}

func TestHandlerCanRejectOrPostpone(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q := newQueue()
		send(t, client, q, "later", "never")
		handle, got := collect()
		postponed := 0
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			if m.Text() == "never" {
				_ = handle(ctx, m)
				return fmt.Errorf("validate: %w", keelmq.Reject(errBoom))
			}
			if postponed++; postponed < 5 {
				return keelmq.RetryAfter(10 * time.Millisecond)
			}
			return handle(ctx, m)
		}, keelmq.Retry(2, time.Hour, time.Hour))
		for _, m := range take(t, got, 2) {
			if m.Attempt != 1 {
				t.Errorf("%s is at attempt %d", m.Text(), m.Attempt)
			}
			if m.Text() == "never" {
				deadLetter(t, client, m.ID)
			}
		}
		must(t, run.stop())
		wantEqual(t, texts(drain(t, client, q)))
	})
}

func TestMessageThatTheBrokerWouldDropIsReported(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		alerts := make(chan error, 10)
		client := connect(t, b.URL(), keelmq.WithHooks(keelmq.Hooks{Alert: func(m *keelmq.Message, err error) {
			alerts <- fmt.Errorf("%s: %w", m.Text(), err)
		}}))
		reject := func(context.Context, *keelmq.Message) error { return keelmq.Reject(errBoom) }
		q, topic := newQueue(), keelmq.Topic(unique())
		consume(t, client, q, reject)
		await(t, consume(t, client, topic, reject).subscribed)

		m := keelmq.Text("fleeting")
		m.NonPersistent = true
		must(t, client.Send(soon(t), q, m))
		err := await(t, alerts)
		wantIs(t, err, keelmq.ErrDropped, errBoom)
		wantText(t, err, "fleeting")
		send(t, client, topic, "news")
		wantText(t, await(t, alerts), "not durable")
	})
}

func TestOutageBehindTheHandlerStopsAtTheCap(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL(), quiet)
		q := newQueue()
		const n, maxHeld, workers = 300, 20, 3
		fill(t, client, q, n, nil)
		var mu sync.Mutex
		down, calls, tried := true, 0, map[string]bool{}
		handle, got := collect()
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			mu.Lock()
			defer mu.Unlock()
			if !down {
				return handle(ctx, m)
			}
			tried[m.Text()] = true
			if calls++; calls == 20*maxHeld {
				down = false
			}
			return errBoom
		}, keelmq.Workers(workers), keelmq.MaxHeld(maxHeld), keelmq.Retry(1000, 5*time.Millisecond, 5*time.Millisecond))
		take(t, got, n)
		must(t, run.stop())
		if len(tried) < maxHeld || len(tried) >= maxHeld+workers {
			t.Errorf("%d messages were tried during the outage, with a cap of %d", len(tried), maxHeld)
		}
	})
}

func TestOrderedLetsNothingOvertakeARetry(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL(), quiet)
		q := newQueue()
		fill(t, client, q, 30, nil)
		handle, got := collect()
		consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			if strings.HasSuffix(m.Text(), "3") && m.Attempt < 3 {
				return errBoom
			}
			return handle(ctx, m)
		}, keelmq.Ordered(), keelmq.Retry(3, 10*time.Millisecond, time.Second))
		wantEqual(t, texts(take(t, got, 30)), numbers(30)...)
	})
}

func TestPausedConsumerLeavesMessagesToOthersAndResumes(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q := newQueue()
		var gate keelmq.Gate
		gate.Pause()
		handle, got := collect()
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			if m.Text() == "pause" {
				gate.Pause()
			}
			return handle(ctx, m)
		}, keelmq.PausedBy(&gate))
		await(t, run.subscribed)
		send(t, client, q, "for another", "pause", "after")
		wantEqual(t, []string{receive(t, client, q).Text()}, "for another")

		gate.Resume()
		wantEqual(t, texts(take(t, got, 1)), "pause")
		for range 10 {
			must(t, client.Ping(soon(t)))
		}
		if len(got) > 0 {
			t.Fatal("a paused consumer started a handler")
		}
		gate.Resume()
		wantEqual(t, texts(take(t, got, 1)), "after")
	})
}

func TestStuckHandlerIsReportedAndCancelled(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		alerts := make(chan string, 10)
		client := connect(t, b.URL(), keelmq.WithHooks(keelmq.Hooks{Alert: func(m *keelmq.Message, err error) {
			wantIs(t, err, keelmq.ErrStuck)
			alerts <- m.Text()
		}}))
		q := newQueue()
		send(t, client, q, "slow")
		handle, got := collect()
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			if m.Attempt > 1 {
				return handle(ctx, m)
			}
			<-ctx.Done()
			wantIs(t, context.Cause(ctx), keelmq.ErrStuck)
			return ctx.Err()
		}, keelmq.StuckAfter(100*time.Millisecond), keelmq.Retry(2, 0, 0))
		wantEqual(t, []string{await(t, alerts), await(t, got).Text()}, "slow", "slow")
		must(t, run.stop())
	})
}

func consumeBatch(t *testing.T, client *keelmq.Client, q keelmq.Destination, handle keelmq.BatchHandler, options ...keelmq.ConsumeOption) *run {
	return start(t, func(ctx context.Context, _ keelmq.ConsumeOption) error {
		return client.ConsumeBatch(ctx, q, handle, options...)
	})
}

func TestBatchesCloseByCountBytesOrWait(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		for _, c := range []struct {
			sent  int
			batch keelmq.ConsumeOption
			want  []int
		}{
			{20, keelmq.Batch(10, 1<<20, time.Hour), []int{10, 10}},
			{10, keelmq.Batch(100, 30_000, time.Hour), []int{3, 3, 3}},
			{1, keelmq.Batch(100, 1<<20, 20*time.Millisecond), []int{1}},
		} {
			q := newQueue()
			fill(t, client, q, c.sent, func(_ int, m *keelmq.Message) { m.Kind, m.Body = keelmq.KindBytes, make([]byte, 10_000) })
			sizes := make(chan int, 100)
			run := consumeBatch(t, client, q, func(_ context.Context, batch []*keelmq.Message) error {
				sizes <- len(batch)
				return nil
			}, c.batch)
			for _, want := range c.want {
				wantEqual(t, []int{await(t, sizes)}, want)
				c.sent -= want
			}
			must(t, run.stop())
			wantEqual(t, []int{len(drain(t, client, q))}, c.sent)
		}
	})
}

func TestOneBadMessageDoesNotDeadLetterItsBatch(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q := newQueue()
		fill(t, client, q, 40, func(_ int, m *keelmq.Message) { m.Group = "g" })
		handle, got := collect()
		bad := make(chan string, 100)
		run := consumeBatch(t, client, q, func(ctx context.Context, batch []*keelmq.Message) error {
			if i := slices.Index(texts(batch), "13"); i >= 0 {
				bad <- batch[i].ID
				return errBoom
			}
			for _, m := range batch {
				_ = handle(ctx, m)
			}
			return nil
		}, keelmq.Batch(20, 1<<20, 200*time.Millisecond), keelmq.Workers(2), keelmq.Retry(1, 0, 0))
		wantEqual(t, texts(take(t, got, 39)), slices.Delete(numbers(40), 13, 14)...)
		deadLetter(t, client, await(t, bad))
		must(t, run.stop())
		wantEqual(t, texts(drain(t, client, q)))
	})
}

func TestStoppingFinishesHandlersAndReturnsTheRestUnused(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		q, out := newQueue(), newQueue()
		fill(t, client, q, 100, nil)
		started, stopping := make(chan *keelmq.Message, 100), make(chan struct{})
		run := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			started <- m
			<-stopping
			return client.Send(ctx, out, m) // the handler's context outlives Consume's
		}, keelmq.Workers(4))
		take(t, started, 4)
		run.cancel()
		close(stopping)
		must(t, run.wait())

		wantEqual(t, []int{len(drain(t, client, out)), len(started)}, 4, 0)
		rest := drain(t, client, q)
		wantEqual(t, texts(rest), numbers(100)[4:]...)
		if i := slices.IndexFunc(rest, func(m *keelmq.Message) bool { return m.Redelivered || m.Attempt != 1 }); i >= 0 {
			t.Errorf("an attempt of %s was used", rest[i].Text())
		}
	})
}

func TestHandlerThatOverrunsTheGraceKeepsItsMessageQueued(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		for _, obeys := range []bool{true, false} {
			q, out := newQueue(), newQueue()
			send(t, client, q, "long")
			started, release, returned := make(chan struct{}), make(chan struct{}), make(chan struct{})
			run := start(t, func(ctx context.Context, _ keelmq.ConsumeOption) error {
				return client.ConsumeTx(ctx, q, func(ctx context.Context, tx *keelmq.Tx, m *keelmq.Message) error {
					defer close(returned)
					err := tx.Send(ctx, out, m)
					if close(started); !obeys {
						<-release
						return err
					}
					<-ctx.Done()
					return ctx.Err()
				}, keelmq.Grace(10*time.Millisecond), keelmq.Retry(1, 0, 0))
			})
			await(t, started)
			if err := run.stop(); obeys {
				must(t, err)
			} else {
				wantIs(t, err, keelmq.ErrStuck)
			}
			close(release)
			await(t, returned)
			if m := receive(t, client, q); !m.Redelivered {
				t.Error("the repeat is not flagged")
			}
			wantEqual(t, texts(drain(t, client, out)))
		}
	})
}

func TestCloseLetsHandlersFinishAndFailsWaitingCalls(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL()+"?jms.closeTimeout=60000")
		q, out := newQueue(), newQueue()
		send(t, client, q, "a")
		waiting := make(chan error, 1)
		go func() { waiting <- client.Receive(context.Background(), newQueue(), accept) }()
		idle := consume(t, client, newQueue(), accept)
		started := make(chan struct{})
		busy := consume(t, client, q, func(ctx context.Context, m *keelmq.Message) error {
			close(started)
			wantIs(t, idle.wait(), keelmq.ErrClosed)
			_, err := client.SendAsync(ctx, out, m)
			return err
		})
		await(t, started)
		must(t, client.Close())
		for _, err := range []error{busy.wait(), await(t, waiting), client.Send(soon(t), q, keelmq.Text("x")), client.Consume(soon(t), q, accept), client.Health().Err} {
			wantIs(t, err, keelmq.ErrClosed)
		}
		other := connect(t, b.URL())
		wantEqual(t, texts(drain(t, other, q)))
		wantEqual(t, texts(drain(t, other, out)), "a")
	})
}

func TestDeadLetterCountsTheAttemptsInTheClient(t *testing.T) {
	t.Parallel()
	client := connect(t, brokers[0].running(t).URL())
	for rejectAt, want := range map[int]int32{1: 1, 2: 2, 0: 3} {
		q := newQueue()
		confirmation, err := client.SendAsync(soon(t), q, keelmq.Text("bad"))
		must(t, err)
		consume(t, client, q, func(_ context.Context, m *keelmq.Message) error {
			if m.Attempt == rejectAt {
				return keelmq.Reject(errBoom)
			}
			return errBoom
		}, keelmq.Retry(3, 0, 0))
		got := deadLetter(t, client, confirmation.ID()).Properties
		if got["dlqDeliveryAttempts"] != want || got["dlqDeliveryFailureCause"] != "java.lang.Throwable: boom" {
			t.Errorf("after %d attempts, the dead letter has %v", want, got)
		}
	}
}
