package format_test

import (
	"reflect"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

// described is a retained message with MQTT 5 properties, whose topic has a character that JMS would parse.
func described(c *client) steps {
	sent := &packets.Publish{Topic: model.MQTTName(model.Destination{Name: c.name}) + "/a,b", Payload: []byte("on"), QoS: 1, Retain: true, Properties: &packets.Properties{
		PayloadFormat: new(byte(1)), CorrelationData: []byte{0xFF}, User: []packets.User{{Key: "b", Value: "1"}, {Key: "a", Value: "2"}, {Key: "b", Value: "3"}},
	}}
	dial := func() *mqtttest.Client {
		peer, err := mqtttest.Dial(c.broker.MQTTAddr(), &packets.Connect{ProtocolVersion: 5, Username: user, Password: []byte(password)})
		must(c.t, err)
		c.t.Cleanup(func() { peer.Close() })
		return peer
	}
	return steps{
		write: func() { must(c.t, dial().Publish(sent)) },
		find: func() {
			peer := dial()
			must(c.t, peer.Subscribe(sent.Topic, 2))
			got, err := peer.Receive()
			must(c.t, err)
			if got.PacketID = sent.PacketID; !reflect.DeepEqual(got, sent) {
				c.t.Errorf("got %v", got)
			}
		},
	}
}
