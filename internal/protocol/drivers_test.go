package protocol_test

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/keelmq/keelmq/internal/admin/api"
	"github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/codec/stomp"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/server"
)

// drivers has one entry for each way into the broker.
var drivers = []driver{
	openWire,
	{name: "STOMP", dial: dialSTOMP, lacks: longHeaders | verbatimNames},
	{name: "WebSocket", dial: dialWebSocket, lacks: longHeaders | verbatimNames},
	{name: "AMQP", dial: dialAMQP, lacks: verbatimNames},
	{name: "HTTP", dial: dialHTTP, lacks: consuming},
	// MQTT consumes only from topics, with no transactions and no dead letters.
	{name: "MQTT", dial: dialMQTT, lacks: consuming | longHeaders | verbatimNames | composites | propertyMaps},
}

var openWire = driver{name: "OpenWire", dial: dialOpenWire}

type driver struct {
	name string
	// dial returns a client, unless the driver lacks consuming.
	dial  func(*server.Server, login) (sender, error)
	lacks feature
}

// feature is something that a case needs, and that a protocol may have no way to express.
type feature uint

const (
	consuming feature = 1 << iota
	// longHeaders is headers and properties of over 10 KiB.
	longHeaders
	// verbatimNames is passing any destination and reply destination to the broker unchanged.
	verbatimNames
	// composites is composite and temporary destinations.
	composites
	// propertyMaps is giving the broker each property as it is. MQTT's user properties are a list, in which a name may be empty.
	propertyMaps
)

// login has an empty clientID if any will do.
type login struct{ user, password, clientID string }

// message is persistent text. Its destinations are written like queue://a,topic://b.
type message struct {
	to, body, replyTo, correlationID string
	// userID is the sender's own claim, where the protocol can carry one.
	userID     string
	properties map[string]string
}

type delivery struct {
	body, userID string
	redelivered  bool
	// Each driver keeps what it needs to acknowledge the delivery.
	dispatch *openwire.MessageDispatch
	ackID    string
	amqpID   uint32
}

// sender is a connection. Unless it says otherwise, each method of a sender or a client waits for the broker's answer.
type sender interface {
	send(message) error
	// hangUp closes the socket without a goodbye.
	hangUp()
}

type client interface {
	sender
	// subscribe makes a consumer with a prefetch of one, which acknowledges each message itself. durableName may be empty.
	subscribe(from, durableName string) error
	// receive returns an error if the broker sends one in place of a delivery.
	receive() (delivery, error)
	accept(delivery) error
	reject(delivery) error
	// sendAndAccept sends a message and then accepts a delivery, and waits for neither.
	sendAndAccept(message, delivery) error
	// begin puts later sends and acceptances in a transaction, until end.
	begin() error
	end(commit bool) error
}

type openWireClient struct {
	peer      *wiretest.Peer
	producer  *wiretest.Producer
	consumers int64
	tx        openwire.TransactionID
	begun     int64
}

func dialOpenWire(s *server.Server, l login) (sender, error) {
	p := must(wiretest.Negotiate(s.OpenWireAddr(), 0))
	c := &openWireClient{peer: p}
	err := p.Call(&openwire.ConnectionInfo{ConnectionID: p.ID, ClientID: cmp.Or(l.clientID, string(p.ID)), UserName: l.user, Password: l.password})
	if err == nil {
		c.producer, err = p.NewProducer()
	}
	return c, err
}

func openWireDestination(name string) openwire.Destination {
	if name == "" {
		return openwire.Destination{}
	}
	d := model.ParseDestination(name, model.Queue)
	return openwire.Destination{Kind: openwire.DestinationKind(d.Kind), Name: d.Name}
}

func (c *openWireClient) command(m message) *openwire.Message {
	cmd := c.producer.Message(openWireDestination(m.to), must(openwire.TextBody(m.body)).Content)
	cmd.BodyType, cmd.TransactionID = openwire.BodyText, c.tx
	cmd.ReplyTo, cmd.CorrelationID, cmd.UserID = openWireDestination(m.replyTo), m.correlationID, m.userID
	properties := primitive.Map{}
	for name, value := range m.properties {
		properties[name] = primitive.String(value)
	}
	cmd.Properties = must(primitive.AppendMap(nil, properties))
	return cmd
}

func (c *openWireClient) send(m message) error { return c.peer.Call(c.command(m)) }
func (c *openWireClient) hangUp()              { _ = c.peer.Close() }

func (c *openWireClient) subscribe(from, durableName string) error {
	c.consumers++
	return c.peer.Call(&openwire.ConsumerInfo{
		ConsumerID:  openwire.ConsumerID{ConnectionID: c.peer.ID, SessionID: -1, Value: c.consumers},
		Destination: openWireDestination(from), SubscriptionName: durableName, PrefetchSize: 1,
	})
}

func (c *openWireClient) receive() (delivery, error) {
	d, err := c.peer.Receive()
	if err != nil {
		return delivery{}, err
	}
	body, err := openwire.Body{Type: d.Message.BodyType, Content: d.Message.Content}.Text(0)
	return delivery{body: body, userID: d.Message.UserID, redelivered: d.RedeliveryCounter > 0, dispatch: d}, err
}

func (c *openWireClient) accept(d delivery) error {
	ack := wiretest.Ack(d.dispatch, openwire.AckIndividual)
	ack.TransactionID = c.tx
	return c.peer.Call(ack)
}

func (c *openWireClient) reject(d delivery) error {
	return c.peer.Call(wiretest.Ack(d.dispatch, openwire.AckPoison))
}

func (c *openWireClient) sendAndAccept(m message, d delivery) error {
	return errors.Join(c.peer.Post(c.command(m)), c.peer.Post(wiretest.Ack(d.dispatch, openwire.AckIndividual)), c.peer.Flush())
}

func (c *openWireClient) begin() error {
	c.begun++
	c.tx = openwire.TransactionID{ConnectionID: c.peer.ID, Value: c.begun}
	return c.peer.Call(&openwire.TransactionInfo{TransactionID: c.tx, Operation: openwire.TxBegin})
}

func (c *openWireClient) end(commit bool) error {
	cmd := &openwire.TransactionInfo{TransactionID: c.tx, Operation: openwire.TxRollback}
	if c.tx = (openwire.TransactionID{}); commit {
		cmd.Operation = openwire.TxCommitOnePhase
	}
	return c.peer.Call(cmd)
}

type stompClient struct {
	socket  net.Conn
	close   func() error
	decoder *stomp.Decoder
	tx      string
	// early has the messages that came before an answer.
	early []*stomp.Frame
}

func dialSTOMP(s *server.Server, l login) (sender, error) {
	socket := must(net.Dial("tcp", s.STOMPAddr()))
	return logInToSTOMP(socket, socket.Close, l)
}

func dialWebSocket(s *server.Server, l login) (sender, error) {
	ws, _, err := websocket.Dial(context.Background(), "ws://"+s.WebSocketAddr(), nil) //nolint:bodyclose // the library closes it
	check(err)
	return logInToSTOMP(websocket.NetConn(context.Background(), ws, websocket.MessageText), ws.CloseNow, l)
}

func logInToSTOMP(socket net.Conn, closeSocket func() error, l login) (sender, error) {
	check(socket.SetDeadline(time.Now().Add(patience)))
	c := &stompClient{socket: socket, close: closeSocket, decoder: stomp.NewDecoder(socket, 4<<20)}
	c.decoder.Version = stomp.V12
	return c, c.call("CONNECT", "", "accept-version", "1.2", "login", l.user, "passcode", l.password, "client-id", l.clientID)
}

// post takes headers as names and values in turn, and leaves out those that are empty.
func (c *stompClient) post(command, body string, headers ...string) error {
	f := &stomp.Frame{Command: command}
	for pair := range slices.Chunk(headers, 2) {
		if pair[1] != "" {
			f.Add(pair[0], pair[1])
		}
	}
	_, err := fmt.Fprintf(c.socket, "%s%s\x00", stomp.AppendHead(nil, f, stomp.V12), body)
	return err
}

func (c *stompClient) read() (*stomp.Frame, error) {
	f, err := c.decoder.Decode()
	if err == nil && f.Command == "ERROR" {
		err = errors.New(f.Get("message"))
	}
	return f, err
}

func (c *stompClient) call(command, body string, headers ...string) error {
	if err := c.post(command, body, append(headers, "receipt", "r")...); err != nil {
		return err
	}
	for {
		f, err := c.read()
		if err != nil || f.Command != "MESSAGE" {
			return err
		}
		c.early = append(c.early, f)
	}
}

func (c *stompClient) headers(m message) []string {
	headers := []string{
		"destination", m.to, "persistent", "true", "transaction", c.tx, "reply-to", m.replyTo, "correlation-id", m.correlationID, "JMSXUserID", m.userID,
	}
	for name, value := range m.properties {
		headers = append(headers, name, value)
	}
	return headers
}

func (c *stompClient) send(m message) error { return c.call("SEND", m.body, c.headers(m)...) }
func (c *stompClient) hangUp()              { _ = c.close() }

func (c *stompClient) subscribe(from, durableName string) error {
	return c.call("SUBSCRIBE", "", "destination", from, "id", rand.Text(), "ack", "client-individual",
		"activemq.prefetchSize", "1", "activemq.subscriptionName", durableName)
}

func (c *stompClient) receive() (d delivery, err error) {
	var f *stomp.Frame
	if len(c.early) > 0 {
		f, c.early = c.early[0], c.early[1:]
	} else if f, err = c.read(); err != nil {
		return d, err
	}
	return delivery{body: string(f.Body), userID: f.Get("JMSXUserID"), redelivered: f.Get("redelivered") == "true", ackID: f.Get("ack")}, nil
}

func (c *stompClient) accept(d delivery) error {
	return c.call("ACK", "", "id", d.ackID, "transaction", c.tx)
}

func (c *stompClient) reject(d delivery) error { return c.call("NACK", "", "id", d.ackID) }

func (c *stompClient) sendAndAccept(m message, d delivery) error {
	return errors.Join(c.post("SEND", m.body, c.headers(m)...), c.post("ACK", "", "id", d.ackID))
}

func (c *stompClient) begin() error {
	c.tx = rand.Text()
	return c.call("BEGIN", "", "transaction", c.tx)
}

func (c *stompClient) end(commit bool) error {
	command, tx := "ABORT", c.tx
	if c.tx = ""; commit {
		command = "COMMIT"
	}
	return c.call(command, "", "transaction", tx)
}

type httpSender struct{ client *api.Client }

func dialHTTP(s *server.Server, l login) (sender, error) {
	c := must(api.NewClient(s.HTTPAddr(), api.Options{User: l.user, Password: l.password, Timeout: patience}))
	_, err := api.Get[api.Node](context.Background(), c, "/node", nil)
	return httpSender{c}, err
}

func (s httpSender) send(m message) error {
	body := api.NewMessage{Body: m.body, ReplyTo: m.replyTo, CorrelationID: m.correlationID, Properties: map[string]json.RawMessage{}}
	for name, value := range m.properties {
		body.Properties[name] = must(json.Marshal(value))
	}
	kind, name, _ := strings.Cut(m.to, "://")
	if ordinary, temporary := strings.CutPrefix(kind, "temp-"); temporary {
		kind, name = ordinary, m.to
	}
	_, err := api.Post[api.Sent](context.Background(), s.client, api.Path(kind+"s", name, "messages"), body)
	return err
}

func (s httpSender) hangUp() { s.client.Close() }
