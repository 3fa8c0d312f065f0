package amqp_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	goamqp "github.com/Azure/go-amqp"
	"github.com/coder/websocket"

	"github.com/keelmq/keelmq/internal/admin/api"
)

// The tests here use Azure's go-amqp, a real client.

func durable(data []byte) *goamqp.Message {
	return &goamqp.Message{Header: &goamqp.MessageHeader{Durable: true, Priority: 4}, Data: [][]byte{data}}
}

// context is the test's, with a limit.
func (r *rig) context() context.Context {
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	r.Cleanup(cancel)
	return ctx
}

func TestGoAMQPGetsWhatItSent(t *testing.T) {
	r := newRig(t)
	ctx, s := r.context(), r.session(&goamqp.ConnOptions{SASLType: goamqp.SASLTypeAnonymous()})
	sent := durable([]byte("order"))
	sent.Header.Priority = 200
	sent.Properties = &goamqp.MessageProperties{MessageID: goamqp.UUID{1, 2, 3}, CorrelationID: uint64(7), Subject: new("invoice"), GroupID: new("g")}
	sent.ApplicationProperties = map[string]any{"colour": "red", "size": uint16(5), "at": time.UnixMilli(1_700_000_000_000)}
	sent.Annotations, sent.Footer = goamqp.Annotations{"x-opt-trace": []byte{1}}, goamqp.Annotations{"x-opt-digest": "d"}
	r.ok(must(s.NewSender(ctx, "orders", nil)).Send(ctx, sent, nil))

	receiver := must(s.NewReceiver(ctx, "queue://orders", &goamqp.ReceiverOptions{
		Filters: []goamqp.LinkFilter{goamqp.NewSelectorFilter("colour = 'red' AND size = 5 AND JMSType = 'invoice' AND JMSPriority = 9")},
		// The receiver then waits until the broker has stored each outcome.
		SettlementMode: goamqp.ReceiverSettleModeSecond.Ptr(),
	}))
	got := must(receiver.Receive(ctx, nil))
	for _, pair := range [][2]any{
		{got.Header, sent.Header}, {got.Properties, sent.Properties}, {got.Data, sent.Data}, {got.Annotations, sent.Annotations}, {got.Footer, sent.Footer},
		{got.ApplicationProperties["size"], uint16(5)},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("got %+v, want %+v", pair[0], pair[1])
		}
	}
	r.ok(receiver.AcceptMessage(ctx, got))
	if depth := ask[api.Destination](r, "/queues/orders").Depth; depth != 0 {
		t.Errorf("the queue holds %d messages after the acceptance", depth)
	}
}

func TestGoAMQPStreamsBeyondItsCreditAndBothWindows(t *testing.T) {
	const count = 12_000
	r := newRig(t)
	ctx, s := r.context(), r.session(nil)
	sender := must(s.NewSender(ctx, "stream", &goamqp.SenderOptions{SettlementMode: goamqp.SenderSettleModeSettled.Ptr()}))
	receiver := must(s.NewReceiver(ctx, "stream", &goamqp.ReceiverOptions{Credit: 500}))
	var sending sync.WaitGroup
	defer sending.Wait()
	sending.Go(func() {
		for i := range count {
			if err := sender.Send(ctx, goamqp.NewMessage([]byte(strconv.Itoa(i))), nil); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for i := range count {
		m := must(receiver.Receive(ctx, nil))
		if string(m.GetData()) != strconv.Itoa(i) {
			t.Fatalf("message %d is %q", i, m.GetData())
		}
		r.ok(receiver.AcceptMessage(ctx, m))
	}
}

func TestGoAMQPInterleavesLargeMessagesOnOneConnection(t *testing.T) {
	r := newRig(t)
	ctx, s := r.context(), r.session(nil)
	body := func(i int) []byte { return bytes.Repeat([]byte(fmt.Sprint("large", i, "x")), 40_000<<i) }
	var sending sync.WaitGroup
	for i := range 4 {
		sender := must(s.NewSender(ctx, fmt.Sprint("large.", i), nil))
		sending.Go(func() {
			if err := sender.Send(ctx, durable(body(i)), nil); err != nil {
				t.Error(err)
			}
		})
	}
	sending.Wait()
	for i := range 4 {
		if m := must(must(s.NewReceiver(ctx, fmt.Sprint("large.", i), nil)).Receive(ctx, nil)); !bytes.Equal(m.GetData(), body(i)) {
			t.Errorf("message %d came back with %d bytes", i, len(m.GetData()))
		}
	}
}

func TestGoAMQPAsksAndGetsAReply(t *testing.T) {
	r := newRig(t)
	ctx, caller, service := r.context(), r.session(nil), r.session(nil)
	inbox := must(caller.NewReceiver(ctx, "", &goamqp.ReceiverOptions{DynamicAddress: true}))
	question := durable([]byte("price?"))
	question.Properties = &goamqp.MessageProperties{ReplyTo: new(inbox.Address())}
	r.ok(must(caller.NewSender(ctx, "prices", nil)).Send(ctx, question, nil))

	got := must(must(service.NewReceiver(ctx, "prices", nil)).Receive(ctx, nil))
	relay, answer := must(service.NewSender(ctx, "", nil)), durable([]byte("42"))
	answer.Properties = &goamqp.MessageProperties{To: got.Properties.ReplyTo}
	r.ok(relay.Send(ctx, answer, nil))
	if reply := must(inbox.Receive(ctx, nil)); string(reply.GetData()) != "42" {
		t.Errorf("the reply is %q", reply.GetData())
	}
	r.ok(inbox.Close(ctx))
	if e, ok := errors.AsType[*goamqp.Error](relay.Send(ctx, answer, nil)); !ok || e.Condition != goamqp.ErrCondNotFound {
		t.Errorf("a reply to a closed link gave %v", e)
	}
}

func TestGoAMQPDrains(t *testing.T) {
	r := newRig(t)
	r.send("q", "a", "b")
	ctx := r.context()
	receiver := must(r.session(nil).NewReceiver(ctx, "q", &goamqp.ReceiverOptions{Credit: -1}))
	r.ok(receiver.IssueCredit(1))
	r.ok(receiver.ReleaseMessage(ctx, must(receiver.Receive(ctx, nil))))
	r.ok(receiver.IssueCredit(10))
	for _, want := range []string{"a", "b"} {
		if m := must(receiver.Receive(ctx, nil)); m.Value != want || m.Header.DeliveryCount != 0 {
			t.Errorf("got %v with the count %d, want %s", m.Value, m.Header.DeliveryCount, want)
		}
	}
	r.ok(receiver.DrainCredit(ctx, nil))
	r.send("q", "c")
	if other := r.take("q"); other.Text() != "c" {
		t.Errorf("another receiver got %q", other.Text())
	}
}

func TestGoAMQPOverWebSocket(t *testing.T) {
	r := newRig(t)
	ctx := r.context()
	ws, _, err := websocket.Dial(ctx, "ws://"+r.WebSocketAddr(), &websocket.DialOptions{Subprotocols: []string{"amqp"}}) //nolint:bodyclose // the library closes it
	r.ok(err)
	defer ws.CloseNow() //nolint:errcheck // it is closed already
	conn := must(goamqp.NewConn(ctx, websocket.NetConn(ctx, ws, websocket.MessageBinary), &goamqp.ConnOptions{SASLType: goamqp.SASLTypePlain("u", "p")}))
	defer conn.Close()
	s, body := must(conn.NewSession(ctx, nil)), bytes.Repeat([]byte("web"), 100_000)
	r.ok(must(s.NewSender(ctx, "q", nil)).Send(ctx, durable(body), nil))
	if m := must(must(s.NewReceiver(ctx, "q", nil)).Receive(ctx, nil)); !bytes.Equal(m.GetData(), body) {
		t.Errorf("got %d bytes", len(m.GetData()))
	}
}

// The broker gathers such a stream, and must still answer the end of each burst.
func TestBurstsOfManySendsAreAllAcceptedInOrder(t *testing.T) {
	r := newRig(t)
	sender := must(r.session(nil).NewSender(r.Context(), "q", nil))
	const bursts, burst = 10, 601
	body := func(i int) string { return strconv.Itoa(i) + strings.Repeat(".", i%3000) }
	for b := range bursts {
		var receipts []goamqp.SendReceipt
		for i := range burst {
			m := &goamqp.Message{Header: &goamqp.MessageHeader{Durable: true, Priority: 4}, Value: body(b*burst + i)}
			receipts = append(receipts, must(sender.SendWithReceipt(r.Context(), m, nil)))
		}
		for _, receipt := range receipts {
			if _, ok := must(receipt.Wait(r.Context())).(*goamqp.StateAccepted); !ok {
				t.Fatal("a message was not accepted")
			}
		}
	}
	p, _ := r.subscribe("q", bursts*burst)
	for i := range bursts * burst {
		r.ok(p.Settle(r.gets(p, body(i), 0).ID, accepted))
	}
	r.ok(p.Close())
	r.holds("q")
}
