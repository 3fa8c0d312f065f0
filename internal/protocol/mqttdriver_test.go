package protocol_test

import (
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/server"
)

// mqttSender reaches a queue through the topic that the settings forward to it, since MQTT has no queues.
type mqttSender struct{ *mqtttest.Client }

func dialMQTT(s *server.Server, l login) (sender, error) {
	c, err := mqtttest.Dial(s.MQTTAddr(), &packets.Connect{ProtocolVersion: 5, CleanStart: true, ClientID: l.clientID, Username: l.user, Password: []byte(l.password)})
	return mqttSender{c}, err
}

func (s mqttSender) send(m message) error {
	to := model.ParseDestination(strings.Replace(m.to, "queue://", "topic://queue.", 1), model.Topic)
	ps := &packets.Properties{PayloadFormat: new(byte(1)), CorrelationData: []byte(m.correlationID)}
	if m.userID != "" {
		ps.User = append(ps.User, packets.User{Key: "JMSXUserID", Value: m.userID})
	}
	for name, value := range m.properties {
		ps.User = append(ps.User, packets.User{Key: name, Value: value})
	}
	return s.Publish(&packets.Publish{Topic: model.MQTTName(to), Payload: []byte(m.body), QoS: 1, Properties: ps})
}

func (s mqttSender) hangUp() { _ = s.Close() }
