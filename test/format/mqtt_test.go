package format_test

import (
	"math"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

// device connects over MQTT 5, with a session that never expires.
func (c *client) device(suffix string, connect packets.Connect) *mqtttest.Client {
	connect.ProtocolVersion, connect.ClientID, connect.Username, connect.Password = 5, c.name+suffix, user, []byte(password)
	connect.Properties = &packets.Properties{SessionExpiryInterval: new(uint32(math.MaxUint32))}
	d, err := mqtttest.Dial(c.broker.MQTTAddr(), &connect)
	must(c.t, err)
	c.t.Cleanup(func() { d.Close() })
	return d
}

func await[P packets.Packet](t *testing.T, d *mqtttest.Client) P {
	t.Helper()
	p, err := mqtttest.Await[P](d)
	must(t, err)
	return p
}

// session is an MQTT session with a packet id in each state, a filter with every option, and a shared filter.
func session(c *client) steps {
	t, topic := c.t, c.name+"/own"
	publish := func(d *mqtttest.Client, topic, payload string, qos byte) {
		must(t, d.Publish(&packets.Publish{Topic: topic, Payload: []byte(payload), QoS: qos, Properties: &packets.Properties{ContentType: "text/plain"}}))
	}
	unreleased := &packets.Publish{Topic: c.name + "/jobs", Payload: []byte("once"), QoS: 2, PacketID: 77, Properties: &packets.Properties{ContentType: "text/plain"}}
	return steps{
		write: func() {
			d, other := c.device(".device", packets.Connect{}), c.device(".other", packets.Connect{})
			must(t, d.Post(&packets.Subscribe{
				PacketID: d.NextID(), Properties: &packets.Properties{SubscriptionIdentifier: new(5)},
				Subscriptions: []packets.SubOptions{{Topic: topic + "/#", QoS: 2, NoLocal: true, RetainAsPublished: true}, {Topic: "$share/g/" + c.name + "/jobs", QoS: 2}},
			}))
			await[*packets.Suback](t, d)
			publish(other, topic, "released", 2)
			must(t, d.Post(&packets.Pubrec{PacketID: await[*packets.Publish](t, d).PacketID}))
			await[*packets.Pubrel](t, d)
			to, err := model.MQTTTopic(topic)
			must(t, err)
			unlogged := c.with(c.message(openwire.Destination{Kind: openwire.Topic, Name: to.Name}, "lost"), model.QoSProperty, primitive.Int(2))
			unlogged.Persistent = false
			c.send(unlogged)
			await[*packets.Publish](t, d)
			must(t, other.Publish(&packets.Publish{Topic: topic, Payload: []byte("sent"), QoS: 2, Retain: true, Properties: &packets.Properties{ContentType: "text/plain"}}))
			publish(other, topic, "unacknowledged", 1)
			must(t, d.Post(unreleased))
			await[*packets.Pubrec](t, d)
			for range 3 {
				await[*packets.Publish](t, d)
			}
		},
		find: func() {
			d, other := c.device(".device", packets.Connect{}), c.device(".other", packets.Connect{})
			for range 2 { // the second is for the message that was not persistent
				must(t, d.Post(&packets.Pubcomp{PacketID: await[*packets.Pubrel](t, d).PacketID}))
			}
			must(t, d.Post(unreleased))
			await[*packets.Pubrec](t, d)
			publish(d, topic, "its own", 1)
			publish(other, c.name+"/jobs", "job", 2)
			for _, want := range []string{"sent", "unacknowledged", "once", "job"} {
				p, err := d.Receive()
				if must(t, err); string(p.Payload) != want || p.Duplicate != (want != "job") || p.Retain != (want == "sent") ||
					*p.Properties.SubscriptionIdentifier != 5 || p.Properties.ContentType != "text/plain" {
					t.Errorf("got %v, want %q", p, want)
				}
			}
		},
	}
}

// will is the delayed will of a client that has gone.
func will(c *client) steps {
	t, topic := c.t, c.name+"/gone"
	return steps{
		write: func() {
			d := c.device(".device", packets.Connect{
				WillTopic: topic, WillMessage: []byte("gone"), WillQOS: 1, KeepAlive: 600,
				WillProperties: &packets.Properties{WillDelayInterval: new(uint32(math.MaxUint32)), User: []packets.User{{Key: "why", Value: "power"}}},
			})
			const withWill = 4
			must(t, d.Post(&packets.Disconnect{ReasonCode: withWill}))
			_, err := d.End()
			must(t, err)
		},
		find: func() {
			watcher := c.device(".watcher", packets.Connect{})
			must(t, watcher.Subscribe(topic, 2))
			c.device(".device", packets.Connect{CleanStart: true})
			p, err := watcher.Receive()
			if must(t, err); string(p.Payload) != "gone" || p.QoS != 1 || len(p.Properties.User) != 1 {
				t.Errorf("the will is %v", p)
			}
		},
	}
}
