package admin_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/packets"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/internal/testkit/mqtttest"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
)

var protocols = []struct {
	name      string
	dial      func(*trial) (speaker, error)
	hasQueues bool
}{
	{"OpenWire", dialOpenWire, true}, {"STOMP", dialSTOMP, true}, {"WebSocket", dialWebSocket, true}, {"AMQP", dialAMQP, true}, {"MQTT", dialMQTT, false},
}

// A speaker is a connection of a trial's user. Its destinations are written like queue://a.
type speaker interface {
	send(to string) error
	open(from string, how manner) error
	// receiveAndReject does what would dead-letter a consumer's message, and waits until the broker has dealt with that.
	receiveAndReject() error
}

type manner int

const (
	consuming manner = iota
	browsing
	durably
)

func wantContent(body string) error {
	if body != content {
		return fmt.Errorf("received %q", body)
	}
	return nil
}

type openWireSpeaker struct{ *wiretest.Peer }

func (t *trial) logInToOpenWire(user string) (*wiretest.Peer, error) {
	p, err := wiretest.Negotiate(t.broker.OpenWireAddr(), 0)
	t.must(err)
	t.closeLater(p)
	return p, p.Call(&openwire.ConnectionInfo{ConnectionID: p.ID, ClientID: string(p.ID), UserName: user, Password: user})
}

func dialOpenWire(t *trial) (speaker, error) {
	p, err := t.logInToOpenWire(t.user)
	return openWireSpeaker{p}, err
}

func inOpenWire(name string) openwire.Destination {
	d := model.ParseDestination(name, model.Queue)
	return openwire.Destination{Kind: openwire.DestinationKind(d.Kind), Name: d.Name}
}

func (s openWireSpeaker) send(to string) error { return s.sendWith(to, nil) }

func (s openWireSpeaker) sendWith(to string, properties []byte) error {
	producer, err := s.NewProducer()
	if err != nil {
		return err
	}
	m := producer.Message(inOpenWire(to), nil)
	m.Properties = properties
	return s.Call(m)
}

func (s openWireSpeaker) open(from string, how manner) error {
	info := &openwire.ConsumerInfo{
		ConsumerID: openwire.ConsumerID{ConnectionID: s.ID, SessionID: -1, Value: 1}, Destination: inOpenWire(from), PrefetchSize: 10, Browser: how == browsing,
	}
	if how == durably {
		info.SubscriptionName = "kept"
	}
	return s.Call(info)
}

func (s openWireSpeaker) receiveAndReject() error {
	d, err := s.Receive()
	if err != nil {
		return err
	}
	body, err := openwire.Body{Type: d.Message.BodyType, Content: d.Message.Content}.Text(0)
	return errors.Join(err, wantContent(body), s.Call(wiretest.Ack(d, openwire.AckPoison)))
}

func (t *trial) callOpenWire(command func(openwire.ConnectionID) openwire.Command) error {
	p, err := t.logInToOpenWire(t.user)
	if err != nil {
		return err
	}
	return p.Call(command(p.ID))
}

func (t *trial) manageQueue(op openwire.DestinationOp) error {
	return t.callOpenWire(func(id openwire.ConnectionID) openwire.Command {
		return &openwire.DestinationInfo{ConnectionID: id, Destination: wiretest.Queue(t.name), Operation: op}
	})
}

func createsQueue(t *trial) error { return t.manageQueue(openwire.DestinationAdd) }
func deletesQueue(t *trial) error { return t.manageQueue(openwire.DestinationRemove) }

func removesSubscription(t *trial) error {
	return t.callOpenWire(func(id openwire.ConnectionID) openwire.Command {
		return &openwire.RemoveSubscriptionInfo{ConnectionID: id, ClientID: t.name, SubscriptionName: t.name}
	})
}

func removesSchedules(t *trial) error {
	properties, err := primitive.AppendMap(nil, primitive.Map{"AMQ_SCHEDULER_ACTION": primitive.String("REMOVEALL")})
	t.must(err)
	p, err := t.logInToOpenWire(t.user)
	if err != nil {
		return err
	}
	return openWireSpeaker{p}.sendWith(model.SchedulerManagement.String(), properties)
}

type stompSpeaker struct {
	socket  net.Conn
	decoder *stomp.Decoder
	// early is a message that came before a receipt.
	early *stomp.Frame
}

func dialSTOMP(t *trial) (speaker, error) {
	socket, err := net.Dial("tcp", t.broker.STOMPAddr())
	t.must(err)
	t.closeLater(socket)
	return t.logInToSTOMP(socket)
}

func dialWebSocket(t *trial) (speaker, error) {
	ws, _, err := websocket.Dial(t.ctx, "ws://"+t.broker.WebSocketAddr(), nil) //nolint:bodyclose // the library closes it
	t.must(err)
	t.closers = append(t.closers, func() { _ = ws.CloseNow() })
	return t.logInToSTOMP(websocket.NetConn(t.ctx, ws, websocket.MessageText))
}

func (t *trial) logInToSTOMP(socket net.Conn) (speaker, error) {
	t.must(socket.SetDeadline(time.Now().Add(patience)))
	s := &stompSpeaker{socket: socket, decoder: stomp.NewDecoder(socket, 1<<20)}
	s.decoder.Version = stomp.V12
	return s, s.call("CONNECT", "accept-version", "1.2", "login", t.user, "passcode", t.user, "client-id", t.name)
}

// call takes headers as names and values in turn, and leaves out those that are empty.
func (s *stompSpeaker) call(command string, headers ...string) error {
	f := &stomp.Frame{Command: command}
	for pair := range slices.Chunk(append(headers, "receipt", "r"), 2) {
		if pair[1] != "" {
			f.Add(pair[0], pair[1])
		}
	}
	_, err := s.socket.Write(append(stomp.AppendHead(nil, f, stomp.V12), 0))
	for err == nil {
		switch f, err = s.decoder.Decode(); {
		case err != nil:
		case f.Command == "ERROR":
			return errors.New(f.Get("message"))
		case f.Command != "MESSAGE":
			return nil
		case s.early == nil:
			s.early = f
		}
	}
	return err
}

func (s *stompSpeaker) send(to string) error { return s.call("SEND", "destination", to) }

func (s *stompSpeaker) open(from string, how manner) error {
	header := map[manner][]string{browsing: {"browser", "true"}, durably: {"activemq.subscriptionName", "kept"}}[how]
	return s.call("SUBSCRIBE", append(header, "destination", from, "id", "s", "ack", "client-individual")...)
}

func (s *stompSpeaker) receiveAndReject() (err error) {
	if s.early == nil {
		if s.early, err = s.decoder.Decode(); err != nil {
			return err
		}
	}
	if err = s.call("NACK", "id", s.early.Get("ack")); err != nil && strings.Contains(err.Error(), "a browser cannot NACK") {
		err = nil
	}
	return errors.Join(wantContent(string(s.early.Body)), err)
}

type amqpSpeaker struct{ *amqptest.Peer }

func dialAMQP(t *trial) (speaker, error) {
	options := amqptest.Options{User: t.user, Password: t.user, ContainerID: t.name}
	if t.user == stranger {
		options.Mechanism = "none"
	}
	p, err := amqptest.Dial(t.broker.AMQPAddr(), options)
	if p != nil {
		t.closers = append(t.closers, p.HangUp)
	}
	return amqpSpeaker{p}, err
}

func (s amqpSpeaker) send(to string) error {
	link, err := s.Sender(to)
	if err != nil {
		return err
	}
	return link.Send(amqptest.Text("x"))
}

func (s amqpSpeaker) open(from string, how manner) error {
	source := &amqp.Terminus{Kind: amqp.Source, Address: from}
	switch how {
	case browsing:
		source.DistributionMode = "copy"
	case durably:
		source.Durable = 2
	}
	link, err := s.Attach(amqp.Attach{Name: "kept", Role: amqp.Receiver, Source: source})
	if err != nil {
		return err
	}
	return link.Grant(1)
}

func (s amqpSpeaker) receiveAndReject() error {
	d, err := s.Receive()
	if err != nil {
		return err
	}
	return errors.Join(wantContent(d.Text()), s.Settle(d.ID, amqp.State{Outcome: amqp.Rejected}), s.Sync())
}

type mqttSpeaker struct{ *mqtttest.Client }

var errMQTTDenied = errors.New("not authorized")

func fromMQTT(err error) error {
	const badLogin, notAuthorized = 0x86, 0x87
	if refusal, ok := errors.AsType[mqtttest.Refusal](err); ok && (refusal.Code == badLogin || refusal.Code == notAuthorized) {
		return errMQTTDenied
	}
	return err
}

func dialMQTT(t *trial) (speaker, error) {
	c, err := mqtttest.Dial(t.broker.MQTTAddr(), &packets.Connect{ProtocolVersion: 5, ClientID: t.name, Username: t.user, Password: []byte(t.user)})
	if c != nil {
		t.closeLater(c)
	}
	return mqttSpeaker{c}, fromMQTT(err)
}

func inMQTT(name string) string { return model.MQTTName(model.ParseDestination(name, model.Topic)) }

func (s mqttSpeaker) send(to string) error {
	return fromMQTT(s.Publish(&packets.Publish{Topic: inMQTT(to), QoS: 1}))
}

// open takes a shared subscription for a durable one, since the session is what makes any other last.
func (s mqttSpeaker) open(from string, how manner) error {
	if how == durably {
		return fromMQTT(s.Subscribe("$share/kept/"+inMQTT(from), 1))
	}
	return fromMQTT(s.Subscribe(inMQTT(from), 1))
}

func (mqttSpeaker) receiveAndReject() error { return errors.ErrUnsupported }
