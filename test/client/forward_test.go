//go:build unix

package client

import (
	"context"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/testkit/testbroker"
)

func TestReceivedMessageWithADedupKeyArrivesWhenItIsSentOn(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		client := connect(t, b.URL())
		ways := map[string]func(q keelmq.Destination, m *keelmq.Message) error{
			"Send":  func(q keelmq.Destination, m *keelmq.Message) error { return client.Send(soon(t), q, m) },
			"Reply": func(_ keelmq.Destination, m *keelmq.Message) error { return client.Reply(soon(t), m, m) },
			"Transact": func(q keelmq.Destination, m *keelmq.Message) error {
				return client.Transact(soon(t), func(ctx context.Context, tx *keelmq.Tx) error { return tx.Send(ctx, q, m) })
			},
			"copied properties": func(q keelmq.Destination, m *keelmq.Message) error {
				return client.Send(soon(t), q, &keelmq.Message{Properties: m.Properties})
			},
		}
		for way, sendOn := range ways {
			for key, property := range map[string]any{"text": "text", "\xff\x00": []byte("\xff\x00"), "7": int64(7)} {
				q := newQueue()
				must(t, client.Send(soon(t), q, &keelmq.Message{ReplyTo: q, Properties: map[string]any{"_AMQ_DUPL_ID": property}}))
				m := receive(t, client, q)
				if m.DedupKey != key || len(m.Properties) > 0 {
					t.Errorf("the key %q came as %q, with the properties %v", key, m.DedupKey, m.Properties)
				}
				for range 2 {
					must(t, sendOn(q, m))
					again := drain(t, client, q)
					if len(again) != 1 {
						t.Errorf("%s with the key %q: %d messages arrived", way, key, len(again))
						break
					}
					if m = again[0]; len(m.Properties) > 0 || way != "copied properties" && m.DedupKey != key {
						t.Errorf("%s: the key %q came again as %q, with the properties %v", way, key, m.DedupKey, m.Properties)
					}
				}
			}
		}
	})
}

func TestKeyThatIsChosenForAReceivedMessageDeduplicates(t *testing.T) {
	t.Parallel()
	client := connect(t, brokers[0].running(t).URL())
	for way, choose := range map[string]func(*keelmq.Message){
		"the same key": func(m *keelmq.Message) { m.SetDedupKey(m.DedupKey) },
		"another key":  func(m *keelmq.Message) { m.DedupKey += "-2" },
	} {
		from, to := newQueue(), newQueue()
		must(t, client.Send(soon(t), from, &keelmq.Message{DedupKey: "key"}))
		m := receive(t, client, from)
		choose(m)
		for range 2 {
			must(t, client.Send(soon(t), to, m))
		}
		if got := drain(t, client, to); len(got) != 1 || got[0].DedupKey != m.DedupKey {
			t.Errorf("with %s, got %+v", way, got)
		}
	}
}

func TestPriorityIsFourUnlessAnotherIsAskedFor(t *testing.T) {
	onBrokers(t, func(t *testing.T, b *testbroker.Broker) {
		observer := keelmq.WithHooks(keelmq.Hooks{Send: func(context.Context, keelmq.Destination, *keelmq.Message) func(error) { return nil }})
		for _, client := range []*keelmq.Client{connect(t, b.URL()), connect(t, b.URL(), observer)} {
			q, lowLiteral, lowText := newQueue(), &keelmq.Message{}, keelmq.Text("a")
			lowLiteral.SetPriority(0)
			lowText.Priority = 0
			var first, sentOn []int
			for _, m := range []*keelmq.Message{{}, {Priority: 1}, keelmq.Text("a"), lowLiteral, lowText} {
				must(t, client.Send(soon(t), q, m))
				m = receive(t, client, q)
				must(t, client.Send(soon(t), q, m))
				first, sentOn = append(first, m.Priority), append(sentOn, receive(t, client, q).Priority)
			}
			wantEqual(t, first, 4, 1, 4, 0, 0)
			wantEqual(t, sentOn, first...)
		}
	})
}
