//go:build interop && linux

package upgrade

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/keelmq/keelmq"
)

// A stream is numbered messages from one sender. Each must reach the stream's queue exactly once.
type stream struct {
	to, arrivesIn keelmq.Destination
	delay         time.Duration
	// confirmed counts the messages, whose numbers start at 0.
	confirmed atomic.Int64
}

var (
	inbox, outbox = keelmq.Queue("inbox"), keelmq.Queue("outbox")
	events        = keelmq.Topic("VirtualTopic.events")
	eventsQueue   = keelmq.Queue("Consumer.audit.VirtualTopic.events")
	service       = keelmq.Queue("service")
)

const subscription = "audit"

// traffic sends to a queue from which transactions move the messages on, to a virtual topic that also has a
// durable subscription and retains its last message, and to the schedule. It also makes requests, whose
// replies come through a temporary queue.
type traffic struct {
	t       *testing.T
	streams []*stream
	replies atomic.Int64
	// stop ends the traffic once the sends under way are confirmed.
	stop func()
}

func (b *broker) client(clientID string) *keelmq.Client {
	var urls []string
	for _, n := range b.nodes {
		urls = append(urls, "tcp://"+n.openwire)
	}
	client, err := keelmq.New("failover:("+strings.Join(urls, ",")+")?maxReconnectDelay=100&jms.clientID="+clientID,
		keelmq.WithCredentials(user, password), keelmq.WithLogger(slog.New(slog.DiscardHandler)))
	must(b.t, err)
	b.t.Cleanup(func() { client.Close() })
	return client
}

// body has a size that depends on the number. Some are large enough to be stored in parts.
func body(n int64) string {
	size := n % 7 * 200
	if n%200 == 3 {
		size = 600 << 10
	}
	return fmt.Sprintf("%d %s", n, strings.Repeat(string(rune('a'+n%26)), int(size)))
}

func (b *broker) startTraffic() *traffic {
	t := b.t
	tr := &traffic{t: t, streams: []*stream{
		{to: inbox, arrivesIn: outbox},
		{to: events, arrivesIn: eventsQueue},
		{to: keelmq.Queue("later"), arrivesIn: keelmq.Queue("later"), delay: 300 * time.Millisecond},
	}}
	subscriber := b.client("subscriber")
	subscribe(t, subscriber, eventsQueue)
	subscribe(t, subscriber, events, keelmq.Durable(subscription))
	must(t, subscriber.Close())

	client := b.client("traffic")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	tr.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(tr.stop)
	repeat := func(step func()) {
		running.Go(func() {
			for pace := time.Tick(15 * time.Millisecond); ctx.Err() == nil; <-pace {
				step()
			}
		})
	}
	for _, s := range tr.streams {
		repeat(func() { s.sendNext(t, client) })
	}
	repeat(func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if _, err := client.Request(ctx, service, keelmq.Text("ping")); err == nil {
			tr.replies.Add(1)
		}
	})
	// These end early only if the broker refuses them, and then the traffic makes no progress.
	running.Go(func() {
		_ = client.Consume(ctx, service, func(ctx context.Context, m *keelmq.Message) error { return client.Reply(ctx, m, keelmq.Text("pong")) })
	})
	running.Go(func() { _ = moveOn(ctx, client) })
	return tr
}

func moveOn(ctx context.Context, client *keelmq.Client) error {
	return client.ConsumeTx(ctx, inbox, func(ctx context.Context, tx *keelmq.Tx, m *keelmq.Message) error {
		return tx.Send(ctx, outbox, keelmq.Text(m.Text()))
	}, keelmq.Retry(1000, time.Millisecond, 10*time.Millisecond))
}

// subscribe consumes until the broker has the subscription.
func subscribe(t *testing.T, client *keelmq.Client, from keelmq.Destination, options ...keelmq.ConsumeOption) {
	ctx, subscribed := context.WithTimeout(t.Context(), patience)
	defer subscribed()
	must(t, client.Consume(ctx, from, func(context.Context, *keelmq.Message) error { return nil }, append(options, keelmq.OnSubscribed(subscribed))...))
}

// sendNext repeats a message until it is confirmed. Its key makes the broker store it once.
func (s *stream) sendNext(t *testing.T, client *keelmq.Client) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	n := s.confirmed.Load()
	m := keelmq.Text(body(n))
	m.DedupKey, m.Delay = strconv.FormatInt(n, 10), s.delay
	for pace := time.Tick(15 * time.Millisecond); client.Send(ctx, s.to, m) != nil; <-pace {
		if ctx.Err() != nil {
			if t.Context().Err() == nil {
				t.Errorf("message %d to %s was never confirmed", n, s.to)
			}
			return
		}
	}
	s.confirmed.Add(1)
}

// counts returns how many messages of each stream are confirmed.
func (tr *traffic) counts() (counts []int64) {
	for _, s := range tr.streams {
		counts = append(counts, s.confirmed.Load())
	}
	return counts
}

func (tr *traffic) awaitProgress() {
	tr.t.Helper()
	before := append(tr.counts(), tr.replies.Load())
	eventually(tr.t, func() error {
		now := append(tr.counts(), tr.replies.Load())
		for i := range now {
			if now[i] < before[i]+5 {
				return fmt.Errorf("the traffic has come only from %v to %v", before, now)
			}
		}
		return nil
	})
}

// wantHeld checks that a broker holds each of the first messages of every stream once, and no other message twice.
// counts says how many of each stream that is. It consumes the durable subscription.
func (tr *traffic) wantHeld(b *broker, counts []int64) {
	t := b.t
	t.Helper()
	client := b.client("subscriber")
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	var moving sync.WaitGroup
	defer moving.Wait()
	defer cancel()
	moving.Go(func() { _ = moveOn(ctx, client) }) // if it fails, messages are missing below

	for i, s := range tr.streams {
		// Some messages may still be on their way through a transaction or the schedule.
		eventually(t, func() error {
			seen := tally{}
			for m, err := range client.Browse(ctx, s.arrivesIn) {
				if err != nil {
					return err
				}
				if seen.add(t, m) > 1 {
					t.Fatalf("%s holds message %.10q twice", s.arrivesIn, m.Text())
				}
			}
			return seen.lacks(s.arrivesIn, counts[i])
		})
		if s.to != events {
			continue
		}
		// A resend of the first message, which the older release stored, is still known by its key.
		resend := keelmq.Text("a resend that must be dropped")
		resend.DedupKey = "0"
		eventually(t, func() error { return client.Send(ctx, s.to, resend) })
		wantSubscriptionHolds(ctx, t, client, counts[i])
	}
}

func wantSubscriptionHolds(ctx context.Context, t *testing.T, client *keelmq.Client, count int64) {
	const last = "the end"
	eventually(t, func() error { return client.Send(ctx, events, keelmq.Text(last)) })
	ctx, reachedEnd := context.WithCancel(ctx)
	defer reachedEnd()
	seen := tally{}
	must(t, client.Consume(ctx, events, func(_ context.Context, m *keelmq.Message) error {
		if m.Text() == last {
			reachedEnd()
		} else if seen.add(t, m) > 1 && !m.Redelivered {
			t.Errorf("the subscription holds message %.10q twice", m.Text())
		}
		return nil
	}, keelmq.Durable(subscription), keelmq.Ordered()))
	must(t, seen.lacks(events, count))
}

// tally counts the copies of each message of a stream.
type tally map[int64]int

func (seen tally) add(t *testing.T, m *keelmq.Message) (copies int) {
	number, _, _ := strings.Cut(m.Text(), " ")
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || m.Text() != body(n) {
		t.Errorf("%s has a message that was not to be stored: %.40q", m.Destination, m.Text())
	}
	seen[n]++
	return seen[n]
}

func (seen tally) lacks(where keelmq.Destination, count int64) error {
	for n := range count {
		if seen[n] == 0 {
			return fmt.Errorf("%s lacks message %d of %d", where, n, count)
		}
	}
	return nil
}
