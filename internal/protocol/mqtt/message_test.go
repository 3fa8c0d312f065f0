package mqtt_test

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq"
)

var everyProperty = packets.Properties{
	PayloadFormat: new(byte(1)), ContentType: "application/json", ResponseTopic: "reply/v1.2,a", CorrelationData: []byte("\x00\xff"),
	User: []packets.User{{Key: "b", Value: "1"}, {Key: "a", Value: "\U0001F600"}, {Key: "b", Value: "2"}, {}, {Key: "ActiveMQ.Retain", Value: "true"}, {Key: "ActiveMQ.MQTT.QoS", Value: "0"}},
}

func TestPropertiesAndPayloadsComeUnchangedFromTheStore(t *testing.T) {
	b := newBroker(t)
	c := b.connect(lasting("device"))
	b.ok(errors.Join(c.Subscribe("#", 2), c.Disconnect()))
	payloads := []string{"", "nul \x00 and \U0001F600", "not UTF-8: \xc0\x80\xff", strings.Repeat("\U0001F600", 200_000)}
	publisher := b.client()
	for _, payload := range payloads {
		b.ok(publisher.Publish(with(everyProperty, message("a, b?/ ", payload, 2))))
	}
	b.restart()
	c = b.connect(lasting("device"))
	for _, payload := range payloads {
		p := b.gets(c, payload)
		b.equal([]any{p.Topic, p.QoS, p.Retain, *p.Properties}, []any{"a, b?/ ", byte(2), false, everyProperty})
	}
	// The user property did not make the message a retained one.
	late := b.subscriber("#")
	b.ok(late.Publish(message("t", "first", 1)))
	b.gets(late, "first")
}

func TestPropertiesPastALimitAreRefused(t *testing.T) {
	b := newBroker(t)
	c, many := b.client(), make([]packets.User, 20)
	for i := range many {
		many[i].Value = strings.Repeat("x", 60_000)
	}
	b.refused(c.Publish(with(packets.Properties{User: many}, message("t", "", 1))), 0x83, "move the data to the payload")
	b.refused(c.Publish(with(packets.Properties{User: []packets.User{{Key: "k", Value: "a\nb"}}}, message("t", "", 1))), 0x83, "control character")
	b.refused(c.Publish(with(packets.Properties{ResponseTopic: strings.Repeat("n", 1025)}, message("t", "", 1))), 0x90, "response topic")

	// JMS has no room for this correlation, and MQTT has.
	long := packets.Properties{CorrelationData: make([]byte, 65_535)}
	b.ok(errors.Join(c.Subscribe("t", 1), c.Publish(with(long, message("t", "", 1)))))
	b.equal(*b.gets(c, "").Properties, long)
}

func TestAWorkerAnswersARequestFromAVirtualTopic(t *testing.T) {
	b := newBroker(t)
	const requests = "VirtualTopic/requests"
	worker, c, sent := b.createQueue(requests), b.subscriber(everyProperty.ResponseTopic), everyProperty
	sent.MessageExpiry = new(uint32(600))
	b.ok(c.Publish(with(sent, message(requests, "\U0001F600?", 1))))
	m := b.take(worker, requests)
	b.equal([]any{m.Kind, m.Text(), m.NonPersistent, m.Priority, m.ReplyTo, m.CorrelationID, m.UserID, m.Expires.Sub(m.Timestamp)},
		[]any{keelmq.Text("").Kind, "\U0001F600?", false, 4, keelmq.Topic("reply.v1/2*2Ca"), "AMQP_BINARY:00FF", admin, 10 * time.Minute})
	b.equal(m.Properties, map[string]any{"a": "\U0001F600", "b": "1", "content-type": "application/json", "ActiveMQ.MQTT.QoS": int32(1)})

	b.ok(worker.Reply(t.Context(), m, keelmq.Bytes([]byte("yes"))))
	b.equal(*b.gets(c, "yes").Properties, packets.Properties{CorrelationData: sent.CorrelationData})
}

func TestJMSMessagesAreTranslated(t *testing.T) {
	b := newBroker(t)
	c := b.subscriber("#")
	text, large := keelmq.Text("nul \x00 and \U0001F600"), strings.Repeat("large ", 300_000)
	text.ReplyTo, text.CorrelationID, text.TTL = keelmq.Topic("reply.here"), "7", time.Hour
	text.Properties = map[string]any{"count": 3, "content-type": "text/plain", "trace": "a\nb\x00", "huge": strings.Repeat("x", 70_000), "ActiveMQ.MQTT.QoS": 0}
	passing := keelmq.Bytes([]byte("\xff"))
	passing.NonPersistent, passing.ReplyTo = true, keelmq.Queue("replies")
	for _, options := range []string{"", "?jms.useCompression=true"} {
		jms := b.jms(options)
		send := func(m *keelmq.Message) { b.ok(jms.Send(t.Context(), keelmq.Topic("a.b*c"), new(*m))) }

		send(text)
		p := b.gets(c, text.Text())
		left := *p.Properties.MessageExpiry
		b.equal([]any{p.Topic, p.QoS, 3500 < left && left <= 3600}, []any{"a/b%2Ac", byte(0), true})
		b.equal(*p.Properties, packets.Properties{
			PayloadFormat: new(byte(1)), MessageExpiry: &left, ContentType: "text/plain", ResponseTopic: "reply/here", CorrelationData: []byte("7"),
			User: []packets.User{{Key: "count", Value: "3"}, {Key: "trace", Value: "a b\uFFFD"}},
		})
		send(passing)
		p = b.gets(c, "\xff")
		b.equal([]any{p.QoS, *p.Properties}, []any{byte(1), packets.Properties{}})
		send(keelmq.Map(map[string]any{"b": true, "a": 1.5}))
		b.equal(b.gets(c, "{a=1.5, b=true}").QoS, byte(2))
		send(keelmq.Text(large))
		b.gets(c, large)
	}
}

func TestMessagesCrossToAndFromAMQP(t *testing.T) {
	b := newBroker(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	conn := must(amqp.Dial(ctx, "amqp://"+b.AMQPAddr(), &amqp.ConnOptions{SASLType: amqp.SASLTypePlain(admin, password)}))
	defer conn.Close()
	session, c := must(conn.NewSession(ctx, nil)), b.subscriber("out/#")
	receiver, sender := must(session.NewReceiver(ctx, "topic://in.>", nil)), must(session.NewSender(ctx, "topic://out.a", nil))

	sent := packets.Properties{ContentType: "image/png", CorrelationData: []byte("\x00\xff"), User: []packets.User{{Key: "k", Value: "v"}}}
	b.ok(c.Publish(with(sent, message("in/a", "\xff", 1))))
	m, err := receiver.Receive(ctx, nil)
	b.ok(err)
	b.equal([]any{m.GetData(), m.Header.Durable, *m.Properties.ContentType, m.Properties.CorrelationID, m.ApplicationProperties["k"]},
		[]any{[]byte("\xff"), true, sent.ContentType, sent.CorrelationData, "v"})

	b.ok(sender.Send(ctx, &amqp.Message{
		Data: m.Data, Header: &amqp.MessageHeader{Durable: true}, ApplicationProperties: map[string]any{"k": "v"},
		Properties: &amqp.MessageProperties{ContentType: m.Properties.ContentType, CorrelationID: m.Properties.CorrelationID},
	}, nil))
	p := b.gets(c, "\xff")
	b.equal([]any{p.Topic, p.QoS, *p.Properties}, []any{"out/a", byte(2), sent})
	for _, text := range []string{"\U0001F600", strings.Repeat("\U0001F600", 100_000)} {
		b.ok(sender.Send(ctx, &amqp.Message{Value: text}, nil))
		b.equal(*b.gets(c, text).Properties, packets.Properties{PayloadFormat: new(byte(1))})
	}
}

var skipped = regexp.MustCompile(`(?m)^keelmq_\w+\{.*too_large.*\} 5$`)

func TestAMessageOverTheClientsMaximumIsSkippedAndCounted(t *testing.T) {
	b := newBroker(t)
	const limit = 20_000
	c := b.connect(packets.Connect{Properties: &packets.Properties{MaximumPacketSize: new(uint32(limit)), ReceiveMaximum: new(uint16(1))}})
	b.ok(c.Subscribe("t", 2))
	// The fixed header, the topic, the packet identifier and the length of the properties take 10 bytes.
	fits, publisher := strings.Repeat("x", limit-10), b.client()
	b.ok(errors.Join(publisher.Publish(message("t", fits+"x", 1)), publisher.Publish(message("t", fits+fits, 2)), publisher.Publish(message("t", fits+"xxx", 0))))
	b.ok(b.jms("").Send(t.Context(), keelmq.Topic("t"), keelmq.Text(fits)))
	b.ok(b.jms("?jms.useCompression=true").Send(t.Context(), keelmq.Topic("t"), keelmq.Text(fits+fits)))
	b.ok(publisher.Publish(message("t", fits, 1)))
	b.gets(c, fits)
	b.eventually("five discards are counted", func() bool { return skipped.MatchString(b.get("/metrics")) })
}
