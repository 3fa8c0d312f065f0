package keelmq

import (
	"context"
	"errors"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/openwire"
)

func TestMessageFlaggedByACrashIsHandledAndItsMarkIsNotPassedOn(t *testing.T) {
	poisoned, sentOn := make(chan error, 1), make(chan []byte, 1)
	client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
		switch command := command.(type) {
		case *openwire.ConsumerInfo:
			d := dispatchTo(command.ConsumerID, 1, 1)
			d.RedeliveryCounter = 1
			d.Message.Properties, _ = encodeMap(map[string]any{"redeliveryDelay": int64(0)})
			p.send(d)
		case *openwire.Message:
			sentOn <- command.Properties
		case *openwire.MessageAck:
			poisoned <- errors.New(command.PoisonCause.Message)
		}
		return true
	})+"?jms.redeliveryPolicy.maximumRedeliveries=0")
	go client.Consume(ctx, queue, func(ctx context.Context, m *Message) error { //nolint:errcheck // Close ends it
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

func TestRejectedDeadLetterIsReportedAsDroppedUnlessTheBrokerKeepsIt(t *testing.T) {
	for isKeelMQ, want := range map[bool]error{true: nil, false: ErrDropped} {
		var alert error
		client, ctx := open(t, "tcp://"+listen(t, nil, func(p *peer, command openwire.Command) bool {
			if pull, ok := command.(*openwire.MessagePull); ok {
				d := dispatchTo(pull.ConsumerID, 1, 1)
				d.Destination = pull.Destination
				p.send(d)
			}
			return true
		}), WithHooks(Hooks{Alert: func(_ *Message, err error) { alert = err }}))
		conn, err := client.pulls.await(ctx)
		if err != nil {
			t.Fatal(err)
		}
		conn.isKeelMQ = isKeelMQ
		err = client.Receive(ctx, Queue(deadLetterQueue), func(context.Context, *Message) error { return Reject(nil) })
		if !isRejection(err) || !errors.Is(alert, want) {
			t.Errorf("with isKeelMQ=%t, Receive returned %v and the alert is %v", isKeelMQ, err, alert)
		}
	}
}
