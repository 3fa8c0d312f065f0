package amqp_test

import (
	"slices"
	"strings"
	"testing"

	goamqp "github.com/Azure/go-amqp"

	"github.com/keelmq/keelmq/internal/admin/api"
	wire "github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
)

func TestSTOMPsPrefixesNameQueuesAndTopics(t *testing.T) {
	r := newRig(t)
	subscriber, _ := r.subscribe("topic://home.a", 1)
	alike, _ := r.subscribe("/topic/home.*", 1)
	r.send("/queue/orders,/topic/home.a", "both")
	r.gets(subscriber, "both", 0)
	r.gets(alike, "both", 0)
	r.send("queue:///queue/orders", "literal")
	r.holds("orders", "both")
	r.holds("/queue/orders", "both")
	r.holds("queue:///queue/orders", "literal")
}

func TestAMessageJustUnderTheFrameSizeIsTooLargeAndIsLogged(t *testing.T) {
	r := newRig(t, "max-frame-size: 1MiB")
	r.ended(must(r.dial().Sender("q")).Send(amqptest.Text(strings.Repeat("x", 1<<20-4000))), wire.DetachFrame, wire.MessageSizeExceeded)
	r.ended(must(r.dial().Sender("q")).Send(amqptest.Text(strings.Repeat("x", 2<<20))), wire.DetachFrame, wire.MessageSizeExceeded)
	for _, text := range []string{"AMQP send refused", "too large: it takes", "too large: the limit is 1032192"} {
		if !r.logged(text) {
			t.Errorf("the log lacks %q", text)
		}
	}
	r.send("q", strings.Repeat("x", 1<<20-17<<10))
}

func TestBrowsingShowsSimpleValues(t *testing.T) {
	r := newRig(t)
	sender := must(r.session(nil).NewSender(r.Context(), "q", nil))
	for _, value := range []any{int64(2), true, 1.5, goamqp.UUID{15: 1}, []byte("bytes")} {
		r.ok(sender.Send(r.Context(), &goamqp.Message{Value: value}, nil))
	}
	var got []string
	for _, m := range ask[struct{ Items []api.Message }](r, api.Path("queues", "q", "messages")).Items {
		got = append(got, m.Body)
	}
	if want := []string{"2", "true", "1.5", `"00000000-0000-0000-0000-000000000001"`, "bytes"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestDeliveryFailedMakesNoDeadLetter(t *testing.T) {
	r := newRig(t, "policies: [{queue: q, redelivery: {max: 1}}]")
	r.send("q", "again")
	p, _ := r.subscribe("q", 100)
	for count := range uint32(40) {
		r.ok(p.Settle(r.gets(p, "again", count).ID, wire.State{Outcome: wire.Modified, DeliveryFailed: true}))
	}
}
