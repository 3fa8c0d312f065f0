package migrate

import (
	"bytes"
	"log/slog"
	"slices"
	"testing"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/server"
)

func startWithAMQP(t *testing.T) *server.Server {
	t.Helper()
	s, err := server.Start(t.Context(), server.Config{DataDir: t.TempDir(), OpenWire: "127.0.0.1:0", AMQP: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func dialAMQP(t *testing.T, s *server.Server) *amqptest.Peer {
	t.Helper()
	p, err := amqptest.Dial(s.AMQPAddr(), amqptest.Options{})
	t.Cleanup(p.HangUp)
	must(t, err)
	return p
}

func sendAMQP(t *testing.T, s *server.Server, queue string, m amqptest.Message) {
	t.Helper()
	l, err := dialAMQP(t, s).Sender(queue)
	must(t, err)
	must(t, l.Send(m.Encode()))
}

func takeAMQP(t *testing.T, s *server.Server, queue string, outcome amqp.Descriptor) amqptest.Delivery {
	t.Helper()
	p := dialAMQP(t, s)
	l, err := p.Receiver(queue)
	must(t, err)
	must(t, l.Grant(1))
	d, err := p.Receive()
	must(t, err)
	must(t, p.Confirm(d.ID, amqp.State{Outcome: outcome}))
	must(t, p.Close())
	return d
}

// nested returns a message that JMS cannot hold all of.
func nested() amqptest.Message {
	list := amqp.BeginCompound(nil)
	list.AddSymbol("stop")
	return amqptest.Message{
		Text: "nested", Annotations: map[string]amqp.Value{"x-route": list.EndList()}, Application: map[string]amqp.Value{"n": amqp.AppendUlong(nil, 7)},
	}
}

func wantNested(t *testing.T, d amqptest.Delivery) {
	t.Helper()
	sent, err := amqp.SplitHead(nested().Encode())
	if must(t, err); !bytes.Equal(d.Rest, sent.Rest) || !slices.Equal(d.Annotations.Lookup("x-route"), sent.Annotations.Lookup("x-route")) {
		t.Errorf("the message has become %q", d.Encoded)
	}
}

func (c *client) takeText(queue string) string {
	c.t.Helper()
	_, err := c.Subscribe(wiretest.Queue(queue), 1)
	must(c.t, err)
	text, err := c.receive().Body().Text(0)
	must(c.t, err)
	return text
}

func TestAMQPMessagesMoveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	source, target := startWithAMQP(t), startWithAMQP(t)
	for _, queue := range []string{"for.amqp", "for.jms", "failing"} {
		sendAMQP(t, source, queue, nested())
	}
	takeAMQP(t, source, "failing", amqp.Rejected)
	later := nested()
	later.Annotations["x-opt-delivery-delay"] = amqp.AppendLong(nil, 3000)
	sendAMQP(t, source, "later", later)

	route{source.OpenWireAddr(), target.OpenWireAddr()}.run(t)
	wantNested(t, takeAMQP(t, target, "for.amqp", amqp.Accepted))
	dead := takeAMQP(t, target, "ActiveMQ.DLQ", amqp.Accepted)
	if wantNested(t, dead); dead.Annotations.Lookup("x-opt-dlqDeliveryFailureCause").IsNull() {
		t.Error("the dead letter has lost its cause")
	}
	if text := connect(t, target.OpenWireAddr()).takeText("for.jms"); text != "nested" {
		t.Errorf("JMS gets the text %q", text)
	}
	wantNested(t, takeAMQP(t, target, "later", amqp.Accepted))
}
