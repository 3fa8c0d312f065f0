package scripted

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

func TestMessageFlaggedByACrashIsHandledAndItsMarkIsNotPassedOn(t *testing.T) {
	poisoned, sentOn := make(chan error, 1), make(chan []byte, 1)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			d := wiretest.Dispatch(command.ConsumerID, 1, 1)
			d.RedeliveryCounter = 1
			d.Message.Properties, _ = primitive.AppendMap(nil, primitive.Map{"redeliveryDelay": primitive.Long(0)})
			p.Send(d)
		case *openwire.Message:
			sentOn <- command.Properties
		case *openwire.MessageAck:
			poisoned <- errors.New(command.PoisonCause.Message)
		}
		return true
	})+"?jms.redeliveryPolicy.maximumRedeliveries=0")
	go client.Consume(ctx, queue, func(ctx context.Context, m *keelmq.Message) error { //nolint:errcheck // Close ends it
		return errors.Join(client.Send(ctx, queue, m), errors.New("failed"))
	})
	wantEnd(t, poisoned, "the handler")
	if len(sentOn) == 0 {
		t.Fatal("the message was dead-lettered unseen")
	}
	if properties := <-sentOn; len(properties) > 0 {
		t.Errorf("the message was sent on with the properties %q", properties)
	}
}

// KeelMQ keeps a dead letter that is rejected. ActiveMQ would drop it, so the client must not tell ActiveMQ.
func TestDeadLetterThatFailsForGoodIsKept(t *testing.T) {
	for provider, wantRejections := range map[string]int{"KeelMQ": 2, "ActiveMQ": 0} {
		acks := make(chan openwire.AckType, 10)
		client, ctx := open(t, "tcp://"+wiretest.Listen(t, provider, nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
			switch command := command.(type) {
			case *openwire.ConsumerInfo:
				d := wiretest.Dispatch(command.ConsumerID, 1, 1)
				d.Destination = command.Destination
				p.Send(d)
			case *openwire.MessageAck:
				acks <- command.AckType
			}
			return true
		}), keelmq.WithHooks(keelmq.Hooks{Alert: func(_ *keelmq.Message, err error) { t.Errorf("%s: got the alert %v", provider, err) }}))
		deadLetters, errBad := keelmq.Queue("ActiveMQ.DLQ"), errors.New("bad")
		if err := client.Receive(ctx, deadLetters, func(context.Context, *keelmq.Message) error { return keelmq.Reject(errBad) }); !errors.Is(err, errBad) {
			t.Errorf("%s: Receive returned %v", provider, err)
		}
		ctx, stop := context.WithCancel(ctx)
		if err := client.Consume(ctx, deadLetters, func(context.Context, *keelmq.Message) error { stop(); return keelmq.Reject(errBad) }); err != nil {
			t.Errorf("%s: Consume returned %v", provider, err)
		}
		if stop(); len(acks) != wantRejections {
			t.Errorf("%s got %d acknowledgements, want %d", provider, len(acks), wantRejections)
		}
		for range len(acks) {
			if kind := <-acks; kind != openwire.AckPoison {
				t.Errorf("%s got an acknowledgement of the type %v", provider, kind)
			}
		}
	}
}

// The peer does what ActiveMQ does when a queue is full for a moment: it sets the first message aside and stores
// any later ones. Then the connection fails. On the next one, the peer confirms, without storing it, any message
// that is numbered below the last one that it stored.
func TestActiveMQCannotTakeAResendForADuplicateOfALaterMessage(t *testing.T) {
	var mu sync.Mutex
	var stored []int64
	var failed, setAside bool
	client, ctx := open(t, "tcp://"+wiretest.Listen(t, "ActiveMQ", nil, func(p *wiretest.BrokerEnd, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case !ok:
			return true
		case m.JMSType == "hang up":
			if !failed {
				failed = true
				p.Close()
			}
		case !setAside:
			setAside = true
		case len(stored) == 0 || m.MessageID.ProducerSequenceID > slices.Max(stored):
			stored = append(stored, m.MessageID.ProducerSequenceID)
		}
		return failed
	}))
	var confirmations []*keelmq.Confirmation
	for range 3 {
		confirmation, err := client.SendAsync(ctx, queue, keelmq.Text("a"))
		if err != nil {
			t.Fatal(err)
		}
		confirmations = append(confirmations, confirmation)
	}
	err := client.Send(ctx, keelmq.Queue("other"), &keelmq.Message{Type: "hang up"})
	for _, confirmation := range confirmations {
		err = errors.Join(err, confirmation.Wait(ctx))
	}
	mu.Lock()
	defer mu.Unlock()
	if err != nil || !slices.Equal(stored, []int64{1, 2, 3}) {
		t.Errorf("the sends returned %v, and the broker stored %v", err, stored)
	}
}

func TestSendThatWaitsItsTurnForActiveMQIsWithdrawnOrSentInOrder(t *testing.T) {
	arrived := make(chan string, 10)
	client, ctx := open(t, "tcp://"+wiretest.Listen(t, "ActiveMQ", nil, func(_ *wiretest.BrokerEnd, command openwire.Command) bool {
		m, ok := command.(*openwire.Message)
		if ok {
			arrived <- m.JMSType
		}
		return !ok || m.JMSType != "withhold"
	}))
	sends := map[string]*keelmq.Confirmation{}
	for _, name := range []string{"withhold", "withdrawn", "last"} {
		var err error
		if sends[name], err = client.SendAsync(ctx, queue, &keelmq.Message{Type: name}); err != nil {
			t.Fatal(err)
		}
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if err := sends["withdrawn"].Wait(ended); err == nil || errors.Is(err, keelmq.ErrOutcomeUnknown) {
		t.Errorf("the send that never left returned %v", err)
	}
	if err := sends["withhold"].Wait(ended); !errors.Is(err, keelmq.ErrOutcomeUnknown) {
		t.Errorf("the send that was not answered returned %v", err)
	}
	if err := sends["last"].Wait(ctx); err != nil || len(arrived) != 2 || <-arrived != "withhold" || <-arrived != "last" {
		t.Errorf("the last send returned %v, or the broker got other messages", err)
	}
}
