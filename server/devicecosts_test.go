//go:build !race

package server

import (
	"strconv"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

var deviceCosts = []cost{
	{name: "an MQTT session that is offline, with a filter, a message and a will", count: 500, create: func(c *costClient, i int) {
		id := strconv.Itoa(i)
		d := c.dialMQTT(id, "commands/"+id, &packets.Connect{
			WillTopic: "gone/" + id, WillProperties: &packets.Properties{WillDelayInterval: new(uint32(3600))},
		})
		must(c.t, d.Post(&packets.Publish{Topic: "commands/" + id, QoS: 1, PacketID: 1, Properties: &packets.Properties{}}))
		_, err := mqtttest.Await[*packets.Publish](d)
		must(c.t, err)
		must(c.t, d.Post(&packets.Disconnect{ReasonCode: 4})) // keeps the will
		_, err = d.End()
		must(c.t, err)
		d.Close()
	}},
	{name: "a filter with a wildcard in MQTT", count: 1000, create: func(c *costClient, i int) {
		if i == 0 {
			c.device = c.dialMQTT("bridge", "all/#", &packets.Connect{})
		}
		c.subscribeOverMQTT("commands/" + strconv.Itoa(i) + "/#")
	}},
}

// dialMQTT starts a persistent session with one filter.
func (c *costClient) dialMQTT(clientID, filter string, connect *packets.Connect) *mqtttest.Client {
	connect.ProtocolVersion, connect.ClientID, connect.Properties = 5, clientID, &packets.Properties{SessionExpiryInterval: new(uint32(3600))}
	d, err := mqtttest.Connect(c.socket(c.server.MQTTAddr()), connect)
	must(c.t, err)
	must(c.t, d.Subscribe(filter, 1))
	return d
}

func (c *costClient) subscribeOverMQTT(filter string) { must(c.t, c.device.Subscribe(filter, 1)) }
