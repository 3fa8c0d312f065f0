package keelmqtest_test

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/keelmq/keelmq"
	"github.com/keelmq/keelmq/keelmqtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var orders = keelmq.Queue("orders")

func TestRestartKeepsThePortAndTheMessages(t *testing.T) {
	broker := keelmqtest.Start(t)
	client := broker.Client()
	if err := client.Send(t.Context(), orders, keelmq.Text("kept")); err != nil {
		t.Fatal(err)
	}

	broker.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := client.Ping(ctx); !errors.Is(err, keelmq.ErrUnreachable) {
		t.Fatalf("a stopped broker gives the error %v", err)
	}

	broker.Restart()
	broker.Restart()
	var got string
	err := client.Receive(t.Context(), orders, func(_ context.Context, m *keelmq.Message) error {
		got = m.Text()
		return nil
	}, keelmq.Wait(time.Minute))
	if err != nil || got != "kept" {
		t.Fatalf("got %q and the error %v", got, err)
	}
}

func TestBrokersShareNothing(t *testing.T) {
	a, b := keelmqtest.Start(t).Client(), keelmqtest.Start(t).Client()
	if err := a.Send(t.Context(), orders, keelmq.Text("a's")); err != nil {
		t.Fatal(err)
	}
	for m, err := range b.Browse(t.Context(), orders) {
		t.Errorf("the other broker has %v, %v", m, err)
	}
}

func TestRestartWaitsForAPortThatIsTakenForAMoment(t *testing.T) {
	broker := keelmqtest.Start(t)
	broker.Stop()
	squatter, err := net.Listen("tcp", strings.TrimPrefix(broker.URL(), "tcp://"))
	if err == nil { // otherwise something else has it, which will do as well
		time.AfterFunc(100*time.Millisecond, func() { squatter.Close() })
	}
	broker.Restart()
	if err := broker.Client().Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestAMQPAndMQTTAreServedAcrossARestart(t *testing.T) {
	broker := keelmqtest.Start(t)
	exchanges := map[string]struct{ request, answer string }{
		broker.AMQPAddr(): {"AMQP\x03\x01\x00\x00", "AMQP"},
		broker.MQTTAddr(): {"\x10\x0d\x00\x04MQTT\x04\x02\x00\x3c\x00\x01c", "\x20\x02\x00\x00"},
	}
	broker.Restart()
	for address, e := range exchanges {
		socket, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		answer := make([]byte, len(e.answer))
		_, writeErr := io.WriteString(socket, e.request)
		_, err = io.ReadFull(socket, answer)
		if err = errors.Join(writeErr, err, socket.Close()); err != nil || string(answer) != e.answer {
			t.Errorf("%q was answered with %q and the error %v", e.request, answer, err)
		}
	}
}

func TestSettingsHoldFromTheStartAndChangeWhileItRuns(t *testing.T) {
	broker := keelmqtest.StartWith(t, "policies: [{queue: orders, max-messages: 1, full-timeout: 1ms}]")
	client := broker.Client()
	send := func() error { return client.Send(t.Context(), orders, keelmq.Text("order")) }
	if first, second := send(), send(); first != nil || second == nil {
		t.Fatalf("with a quota of one, got %v and %v", first, second)
	}
	broker.Configure("")
	if err := send(); err != nil {
		t.Errorf("without the quota, got %v", err)
	}
}
