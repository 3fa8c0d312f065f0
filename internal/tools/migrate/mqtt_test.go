package migrate

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/server"
)

func dialMQTT(t *testing.T, s *server.Server) *mqtttest.Client {
	t.Helper()
	c, err := mqtttest.Dial(s.MQTTAddr(), &packets.Connect{ProtocolVersion: 5, CleanStart: true})
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func TestMQTT5PropertiesMoveAsTheyWereSent(t *testing.T) {
	t.Parallel()
	settings := filepath.Join(t.TempDir(), "keelmq.yaml")
	must(t, os.WriteFile(settings, []byte("http: 127.0.0.1:0"), 0o600))
	start := func() *server.Server {
		s, err := server.Start(t.Context(), server.Config{
			DataDir: t.TempDir(), OpenWire: "127.0.0.1:0", MQTT: "127.0.0.1:0", AMQP: "127.0.0.1:0", ConfigFile: settings, Logger: slog.New(slog.DiscardHandler),
		})
		must(t, err)
		t.Cleanup(func() { must(t, s.Close()) })
		return s
	}
	source, target := start(), start()
	const queue = "Consumer.a.VirtualTopic.t"
	_, err := dialAMQP(t, source).Sender(queue)
	must(t, err)
	sent := []packets.User{{Key: "z", Value: "1"}, {Key: "a", Value: "2"}, {Key: "z", Value: "3"}}
	must(t, dialMQTT(t, source).Publish(&packets.Publish{Topic: "VirtualTopic/t", QoS: 1, Payload: []byte("x"), Properties: &packets.Properties{User: sent}}))

	route{source.OpenWireAddr(), target.OpenWireAddr()}.run(t)
	subscriber := dialMQTT(t, target)
	must(t, subscriber.Subscribe("out", 1))
	operator, err := api.NewClient(target.HTTPAddr(), api.Options{Timeout: time.Minute})
	must(t, err)
	defer operator.Close()
	_, err = operator.Raw(t.Context(), http.MethodPost, api.Path("queues", queue, "move"), []byte(`{"to": "topic://out"}`))
	must(t, err)
	got, err := subscriber.Receive()
	if must(t, err); !reflect.DeepEqual(got.Properties.User, sent) {
		t.Errorf("the user properties have become %v", got.Properties.User)
	}
}
