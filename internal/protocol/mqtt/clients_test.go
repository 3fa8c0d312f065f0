package mqtt_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	paho3 "github.com/eclipse/paho.mqtt.golang"

	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

func next[T any](b *broker, events <-chan T) (event T) {
	b.Helper()
	select {
	case event = <-events:
	case <-time.After(patience):
		b.Fatal("no message arrived")
	}
	return event
}

func (b *broker) completes(token paho3.Token) {
	b.Helper()
	b.equal(token.WaitTimeout(patience), true)
	b.ok(token.Error())
}

func TestPahoForMQTT3(t *testing.T) {
	b := newBroker(t)
	for i, c := range []struct {
		url     string
		version uint
	}{{"tcp://" + b.MQTTAddr(), 3}, {"tcp://" + b.MQTTAddr(), 4}, {"ws://" + b.WebSocketAddr() + "/mqtt", 4}} {
		id, arrived := fmt.Sprint("paho", i), make(chan string, 100)
		connect := func() paho3.Client {
			client := paho3.NewClient(paho3.NewClientOptions().AddBroker(c.url).SetProtocolVersion(c.version).SetAutoReconnect(false).
				SetClientID(id).SetUsername(admin).SetPassword(password).SetCleanSession(false).
				SetDefaultPublishHandler(func(_ paho3.Client, m paho3.Message) {
					arrived <- fmt.Sprintf("%s %s %d %t", m.Topic(), m.Payload(), m.Qos(), m.Retained())
				}))
			b.completes(client.Connect())
			return client
		}
		client := connect()
		b.completes(client.Publish(id+"/state", 1, true, "kept"))
		b.completes(client.Subscribe(id+"/state", 1, nil))
		b.equal(next(b, arrived), id+"/state kept 1 true")
		b.completes(client.Subscribe(id+"/+", 2, nil))
		b.equal(next(b, arrived), id+"/state kept 1 true")
		for qos := range byte(3) {
			b.completes(client.Publish(id+"/live", qos, false, "hello"))
			b.equal(next(b, arrived), fmt.Sprintf("%s/live hello %d false", id, qos))
		}
		client.Disconnect(uint(patience.Milliseconds()))

		b.ok(b.client().Publish(message(id+"/away", "waited", 2)))
		client = connect()
		// Paho may have disconnected before it had acknowledged the last message.
		for next(b, arrived) != id+"/away waited 2 false" {
			t.Log("a message came again")
		}
		b.completes(client.Unsubscribe(id + "/+"))
		client.Disconnect(uint(patience.Milliseconds()))
	}
}

func TestPahoForMQTT5(t *testing.T) {
	b := newBroker(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	arrived := make(chan *paho.Publish, 100)
	client := paho.NewClient(paho.ClientConfig{
		Conn:              must(net.Dial("tcp", b.MQTTAddr())),
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) { arrived <- r.Packet; return true, nil }},
	})
	_, err := client.Connect(ctx, &paho.Connect{CleanStart: true, KeepAlive: 60, Username: sensor, UsernameFlag: true, Password: []byte(password), PasswordFlag: true})
	b.ok(err)
	_, err = client.Subscribe(ctx, &paho.Subscribe{
		Properties: &paho.SubscribeProperties{SubscriptionIdentifier: new(7)}, Subscriptions: []paho.SubscribeOptions{{Topic: "$share/workers/open/+", QoS: 2}},
	})
	b.ok(err)
	user := paho.UserProperties{{Key: "k", Value: "1"}, {Key: "k", Value: "2"}}
	for qos := range byte(3) {
		_, err := client.Publish(ctx, &paho.Publish{Topic: "open/a", QoS: qos, Payload: []byte("hello"), Properties: &paho.PublishProperties{User: user}})
		b.ok(err)
		p := next(b, arrived)
		b.equal([]any{p.Topic, string(p.Payload), p.QoS, p.Properties.User, *p.Properties.SubscriptionIdentifier}, []any{"open/a", "hello", qos, user, 7})
	}
	answer, err := client.Publish(ctx, &paho.Publish{Topic: "closed", QoS: 1})
	b.equal([]any{err != nil, answer.ReasonCode}, []any{true, byte(0x87)})
	b.ok(client.Disconnect(&paho.Disconnect{}))
}

func TestWebSocketCarriesPacketsInBinaryMessagesOfAnySize(t *testing.T) {
	b := newBroker(t)
	ws, _, err := websocket.Dial(t.Context(), "ws://"+b.WebSocketAddr(), &websocket.DialOptions{Subprotocols: []string{"mqtt"}}) //nolint:bodyclose // the library closes it
	b.ok(err)
	defer ws.CloseNow() //nolint:errcheck // the broker has closed it
	b.equal(ws.Subprotocol(), "mqtt")
	c, err := mqtttest.Connect(websocket.NetConn(t.Context(), ws, websocket.MessageBinary), &packets.Connect{ProtocolVersion: 5, Username: admin, Password: []byte(password)})
	b.ok(errors.Join(err, c.Subscribe("t", 0), c.Post(message("t", "one", 0), message("t", "two", 0))))
	for _, piece := range must(c.Encode(message("t", "split", 0))) {
		must(c.Write([]byte{piece}))
	}
	b.gets(c, "one", "two", "split")

	b.ok(ws.Write(t.Context(), websocket.MessageText, must(c.Encode(message("t", "text", 0)))))
	if p, err := c.Receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a text message left the connection open: %v, %v", p, err)
	}
}
