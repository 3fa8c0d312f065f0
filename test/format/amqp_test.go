package format_test

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/server"
)

func dialAMQP(t *testing.T, broker *server.Server) *amqptest.Peer {
	t.Helper()
	p, err := amqptest.Dial(broker.AMQPAddr(), amqptest.Options{User: user, Password: password})
	t.Cleanup(p.HangUp)
	must(t, err)
	return p
}

func sendAMQP(t *testing.T, p *amqptest.Peer, to string, encoded []byte) error {
	t.Helper()
	sender, err := p.Sender(to)
	must(t, err)
	return sender.Send(encoded)
}

// amqpBare has the properties, the application properties and a symbol for a body, which JMS has no type for.
const amqpBare = "\x00\x53\x73\xc0\x03\x01\x53\x07" + "\x00\x53\x74\xc1\x06\x02\xa1\x01k\x50\x05" + "\x00\x53\x77\xa3\x04body"

// amqpEncoded is a dead letter in AMQP's encoding, so the broker has annotated it.
func amqpEncoded(c *client) steps {
	take := func(p *amqptest.Peer, from string, outcome amqp.State) amqptest.Delivery {
		receiver, err := p.Receiver(from)
		must(c.t, err)
		must(c.t, receiver.Grant(1))
		d, err := p.Receive()
		must(c.t, err)
		must(c.t, p.Confirm(d.ID, outcome))
		must(c.t, p.Close())
		return d
	}
	return steps{
		write: func() {
			p := dialAMQP(c.t, c.broker)
			must(c.t, sendAMQP(c.t, p, c.name, append(amqp.Header{Durable: true}.Append(nil), amqpBare...)))
			take(p, c.name, amqp.State{Outcome: amqp.Rejected, Error: &amqp.Error{Condition: "app:no"}})
		},
		find: func() {
			d := take(dialAMQP(c.t, c.broker), "DLQ."+c.name, amqp.State{Outcome: amqp.Accepted})
			if cause := d.Annotations.Lookup("x-opt-dlqDeliveryFailureCause").Bytes(); string(d.Rest) != amqpBare || !bytes.Contains(cause, []byte("app:no")) {
				c.t.Errorf("the dead letter is %q", d.Encoded)
			}
		},
	}
}

func TestFormat1RefusesAMQPMessages(t *testing.T) {
	t.Parallel()
	broker, err := startBroker(t, filepath.Join(firstFixture(t), dataName))
	must(t, err)
	wantError(t, sendAMQP(t, dialAMQP(t, broker), "early", []byte(amqpBare)), "sent with AMQP", "keelmq upgrade")
}
