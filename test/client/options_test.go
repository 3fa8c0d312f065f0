//go:build unix

package client

import (
	"context"
	"testing"

	"github.com/keelmq/keelmq"
)

func TestEverySetOfHooksRuns(t *testing.T) {
	t.Parallel()
	type key struct{}
	events, health := make(chan string, 20), make(chan string, 20)
	hooks := func(name string) keelmq.Option {
		return keelmq.WithHooks(keelmq.Hooks{
			Send: func(_ context.Context, _ keelmq.Destination, m *keelmq.Message) func(error) {
				m.Type += name
				return func(error) { events <- "sent " + name }
			},
			Handle: func(ctx context.Context, _ []*keelmq.Message) (context.Context, func(error)) {
				outer, _ := ctx.Value(key{}).(string)
				return context.WithValue(ctx, key{}, outer+name), func(error) { events <- "handled " + name }
			},
			Alert:  func(*keelmq.Message, error) { events <- "alert " + name },
			Health: func(keelmq.Health) { health <- name },
		})
	}
	client, q := connect(t, brokers[0].running(t).URL(), hooks("a"), keelmq.WithHooks(keelmq.Hooks{}), hooks("b")), newQueue()
	must(t, client.Send(soon(t), q, &keelmq.Message{NonPersistent: true}))
	wantIs(t, client.Receive(soon(t), q, func(ctx context.Context, m *keelmq.Message) error {
		events <- m.Type + " " + ctx.Value(key{}).(string)
		return keelmq.Reject(errBoom)
	}), errBoom)
	close(events)
	var got []string
	for event := range events {
		got = append(got, event)
	}
	wantEqual(t, got, "sent b", "sent a", "ab ab", "handled b", "handled a", "alert a", "alert b")
	wantEqual(t, []string{await(t, health), await(t, health)}, "a", "b")
}

func TestEverySelectorApplies(t *testing.T) {
	t.Parallel()
	client, q := connect(t, brokers[0].running(t).URL()), newQueue()
	fill(t, client, q, 5, func(n int, m *keelmq.Message) { m.Properties = map[string]any{"n": n} })
	wantEqual(t, texts(browse(t, client, q, keelmq.Selector("n = 0 OR n > 2"), keelmq.Selector("n < 4"), keelmq.Selector(" "))), "0", "3")
}

func TestEveryOnSubscribedFunctionRunsAndEveryGateHolds(t *testing.T) {
	t.Parallel()
	client, q := connect(t, brokers[0].running(t).URL()), newQueue()
	var closed, reopened keelmq.Gate
	closed.Pause()
	reopened.Pause()
	subscribed := make(chan struct{}, 10)
	handle, got := collect()
	run := consume(t, client, q, handle, keelmq.PausedBy(&closed), keelmq.PausedBy(&reopened), keelmq.PausedBy(&closed),
		keelmq.OnSubscribed(func() { subscribed <- struct{}{} }))
	if await(t, run.subscribed); len(subscribed) != 1 {
		t.Error("the first OnSubscribed function did not run")
	}
	reopened.Resume()
	send(t, client, q, numbers(10)...)
	for _, want := range numbers(10) {
		wantEqual(t, []string{receive(t, client, q, keelmq.Wait(patience/10)).Text()}, want)
	}
	closed.Resume()
	send(t, client, q, "resumed")
	wantEqual(t, texts(take(t, got, 1)), "resumed")
}
