package mqtt_test

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
)

func TestARefusedPublishIsNeverConfirmed(t *testing.T) {
	b := newBroker(t)
	b.fill(briefly)
	watcher := b.subscriber("#")
	for _, c := range []struct {
		user, topic string
		bytes       int
		code        byte
		text        string
	}{
		{sensor, "closed", 1, 0x87, "may not write"},
		{admin, briefly, 1, 0x97, "is full"},
		{admin, "$SYS/uptime", 1, 0x90, "reserved"},
		{admin, "ActiveMQ/Statistics/Broker", 1, 0x90, "reserved"},
		{admin, "a\tb", 1, 0x90, "control characters"},
		{admin, strings.Repeat("n", 1025), 1, 0x90, "the limit is 1024"},
		{admin, "large", 2<<20 - 100, 0x83, "raise max-frame-size"},
	} {
		payload := strings.Repeat("x", c.bytes)
		five := b.connect(packets.Connect{Username: c.user})
		b.refused(five.Publish(message(c.topic, payload, 1)), c.code, c.text)
		b.refused(five.Publish(message(c.topic, payload, 2)), c.code, c.text)
		b.ok(five.Publish(message(c.topic, payload, 0)))
		b.ends(five, fmt.Sprintf("DISCONNECT %#02x", c.code))
		for qos := range byte(3) {
			three := b.connect(packets.Connect{Username: c.user, ProtocolVersion: 4})
			b.ok(three.Post(numbered(1, message(c.topic, payload, qos))))
			b.ends(three)
		}
		b.equal(b.logged("MQTT send refused"), true)
	}
	b.ok(watcher.Publish(message("t", "the first that is accepted", 1)))
	b.gets(watcher, "the first that is accepted")
}

func TestAcknowledgementsKeepTheOrderOfTheirPublishes(t *testing.T) {
	b := newBroker(t)
	b.ok(b.connect(lasting("keeper")).Subscribe("open/#", 2))
	batch := []packets.Packet{
		numbered(1, message("open/a", "", 1)), numbered(2, message("open/b", "", 2)), numbered(3, message("closed", "", 1)),
		numbered(4, message("$SYS", "", 2)), numbered(5, message("open/c", "", 1)),
	}
	five := b.connect(packets.Connect{Username: sensor})
	b.ok(five.Post(batch...))
	b.hears(five, "PUBACK 1", "PUBREC 2", "PUBACK 3 0x87", "PUBREC 4 0x90", "PUBACK 5")
	// The identifier of a refused publish is free again.
	b.ok(five.Post(&packets.Pubrel{PacketID: 2}))
	b.hears(five, "PUBCOMP 2")
	b.ok(five.Post(&packets.Pubrel{PacketID: 4}))
	b.hears(five, "PUBCOMP 4 0x92")
	b.ok(five.Post(numbered(6, message("open/a", "", 1)), message("closed", "", 0), numbered(7, message("open/a", "", 1))))
	b.ends(five, "PUBACK 6", "DISCONNECT 0x87")

	three := b.connect(packets.Connect{Username: sensor, ProtocolVersion: 4})
	b.ok(three.Post(batch...))
	b.ends(three, "PUBACK 1", "PUBREC 2")
}

func TestAnUnknownIdentifierIsNoFault(t *testing.T) {
	b := newBroker(t)
	c := b.client()
	b.ok(c.Post(&packets.Puback{PacketID: 1}, &packets.Pubcomp{PacketID: 2}, &packets.Pubrec{PacketID: 3, ReasonCode: 0x80}, &packets.Pubrec{PacketID: 4}, &packets.Pingreq{}))
	b.hears(c, "PUBREL 4 0x92", "PINGRESP")
}

func TestAClientGetsNoReasonStringThatItCannotTake(t *testing.T) {
	b := newBroker(t)
	for _, ps := range []*packets.Properties{{RequestProblemInfo: new(byte(0))}, {MaximumPacketSize: new(uint32(20))}} {
		c := b.connect(packets.Connect{ClientID: "small", Username: sensor, Properties: ps})
		b.equal(c.Publish(message("closed", "", 1)), mqtttest.Refusal{Code: 0x87})
		b.equal(c.Subscribe("closed", 1), mqtttest.Refusal{Code: 0x87})
	}
}

func TestPingsAreAnsweredWhilePublishesWaitForRoom(t *testing.T) {
	b := newBroker(t)
	worker, c := b.fill(patiently), b.connect(packets.Connect{KeepAlive: 3, ProtocolVersion: 4})
	b.ok(c.Post(numbered(1, message(patiently, "waits", 1)), &packets.Pingreq{}))
	b.hears(c, "PINGRESP")

	// So much waits now that the broker stops reading.
	const more = 4
	posted := make(chan error, 1)
	go func() {
		var err error
		for id := range uint16(more) {
			err = errors.Join(err, c.Post(numbered(id+2, message(patiently, strings.Repeat("x", 600<<10), 1))))
		}
		posted <- errors.Join(err, c.Post(&packets.Pingreq{}))
	}()
	b.hears(c, "PINGRESP")
	for id := range uint16(more + 1) {
		b.take(worker, patiently)
		b.equal(await[*packets.Puback](b, c).PacketID, id+1)
	}
	b.ok(<-posted)
}

func TestAPingIsAnsweredIfItIsAllThatWaits(t *testing.T) {
	b := newBroker(t)
	worker, c := b.fill(patiently), b.connect(packets.Connect{KeepAlive: 3})
	b.ok(c.Post(numbered(1, message(patiently, strings.Repeat("x", 1200<<10), 1)), &packets.Pingreq{}))
	b.hears(c, "PINGRESP")
	b.take(worker, patiently)
	b.equal(await[*packets.Puback](b, c).PacketID, uint16(1))
}

func TestAPublishBeforeADisconnectOutlastsItsWait(t *testing.T) {
	b := newBroker(t)
	worker, c := b.fill(patiently), b.client()
	b.ok(errors.Join(c.Publish(message(patiently, "last words", 0)), c.Ping(), c.Post(&packets.Disconnect{}), c.Close()))
	b.eventually("the connection has gone", func() bool {
		return !strings.Contains(b.get("/api/v1/connections"), c.Connack.Properties.AssignedClientID)
	})
	b.take(worker, patiently)
	b.equal(b.take(worker, patiently).Text(), "last words")
}

func TestReceiveMaximumIsEnforcedOnlyWhereTheBrokerMustRemember(t *testing.T) {
	b := newBroker(t)
	worker, hasty, forgetful := b.fill(patiently), b.client(), b.client()
	batch := []packets.Packet{numbered(1, message(patiently, "holds up the others", 1))}
	for id := range uint16(5000) {
		batch = append(batch, numbered(id+2, message("t", "", 1)))
	}
	b.ok(hasty.Post(batch...))
	b.take(worker, patiently)
	for id := range batch {
		b.hears(hasty, "PUBACK "+strconv.Itoa(id+1))
	}
	var want []string
	for id := range uint16(1025) {
		b.ok(forgetful.Post(numbered(id+1, message("t", "", 2))))
		want = append(want, fmt.Sprint("PUBREC ", id+1))
	}
	b.ends(forgetful, append(want[:1024], "DISCONNECT 0x93")...)
}

func TestAnAliasLastsForItsConnection(t *testing.T) {
	b := newBroker(t)
	watcher, c := b.subscriber("#"), b.connect(lasting("device"))
	aliased := func(alias uint16, topic string) *packets.Publish {
		return with(packets.Properties{TopicAlias: &alias}, message(topic, "", 1))
	}
	b.ok(errors.Join(c.Publish(aliased(64, "a")), c.Publish(aliased(1, "b")), c.Publish(aliased(64, ""))))
	for _, topic := range []string{"a", "b", "a"} {
		p := b.gets(watcher, "")
		b.equal([]any{p.Topic, *p.Properties}, []any{topic, packets.Properties{}})
	}
	b.refused(c.Publish(aliased(1, "$SYS")), 0x90, "reserved")
	b.refused(c.Publish(aliased(1, "")), 0x90, "reserved")
	b.refused(b.connect(lasting("device")).Publish(aliased(64, "")), 0x82, "alias 64")
	b.ends(c, "DISCONNECT 0x8e")
}

func TestEachFilterGetsItsOwnAnswer(t *testing.T) {
	b := newBroker(t)
	filters := []string{"open/a", "closed", "open/" + strings.Repeat("n", 1024), "$share/g/open/#", "$share/g", "ActiveMQ/Advisory/#", "open/+"}
	subscribe := &packets.Subscribe{PacketID: 9}
	for i, filter := range filters {
		subscribe.Subscriptions = append(subscribe.Subscriptions, packets.SubOptions{Topic: filter, QoS: byte(i+1) % 2})
	}
	for version, want := range map[byte][]byte{4: {1, 0x80, 0x80, 0, 0x80, 0x80, 1}, 5: {1, 0x87, 0x8F, 0, 0x8F, 0x8F, 1}} {
		c := b.connect(packets.Connect{Username: sensor, ProtocolVersion: version})
		b.ok(c.Post(subscribe, &packets.Unsubscribe{PacketID: 10, Topics: filters}))
		b.equal(await[*packets.Suback](b, c).Reasons, want)
		if got := await[*packets.Unsuback](b, c).Reasons; version == 5 {
			b.equal(got, []byte{0, 0x11, 0x8F, 0, 0x8F, 0x8F, 0})
		}
	}
	b.equal(b.logged("MQTT subscription refused"), true)
}

func TestFiltersPastTheSessionsLimitAreRefused(t *testing.T) {
	b := newBroker(t)
	c, subscribe := b.connect(lasting("gateway")), &packets.Subscribe{PacketID: 1}
	for i := range 10_000 {
		subscribe.Subscriptions = append(subscribe.Subscriptions, packets.SubOptions{Topic: "t/" + strconv.Itoa(i), QoS: 1})
	}
	b.ok(c.Post(subscribe))
	b.equal(string(await[*packets.Suback](b, c).Reasons), strings.Repeat("\x01", 4096)+strings.Repeat("\x97", 10_000-4096))
	b.ok(c.Publish(message("t/4095", "the last", 1)))
	b.gets(c, "the last")
}

func TestEachCauseOfARefusalIsLoggedAndRepeatsAreCounted(t *testing.T) {
	b := newBroker(t)
	c := b.client()
	for _, name := range []string{"JMSXGroupSeq", "AMQ_SCHEDULED_DELAY", "JMSXGroupSeq", "JMSXGroupSeq"} {
		b.refused(c.Publish(with(packets.Properties{User: []packets.User{{Key: name, Value: "x"}}}, message("t", "x", 1))), 0x83, name)
		b.equal(b.logged("property "+name), true)
	}
	b.restart()
	b.equal(b.logged(`were refused" omitted=2`), true)
}
