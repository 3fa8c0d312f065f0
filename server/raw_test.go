package server

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/codec/primitive"
	"github.com/keelmq/keelmq/internal/model"
)

// A rawClient speaks raw OpenWire, and so can choose its ids and say what a client library would not.
type rawClient struct {
	t         *testing.T
	socket    net.Conn
	encoder   *wire.Encoder
	decoder   *wire.Decoder
	id        wire.ConnectionID
	serial    int64
	delivered []*wire.Message
}

func dial(t *testing.T, s *Server) *rawClient {
	t.Helper()
	socket, err := net.Dial("tcp", s.OpenWireAddr())
	must(t, err)
	t.Cleanup(func() { socket.Close() })
	must(t, socket.SetDeadline(time.Now().Add(patience)))
	own := wire.DefaultOffer()
	frame, err := wire.AppendOffer(nil, own)
	must(t, err)
	_, err = socket.Write(frame)
	must(t, err)
	p := &rawClient{t: t, socket: socket, decoder: wire.NewDecoder(socket, 1<<20)}
	offer, err := p.decoder.ReadOffer()
	must(t, err)
	terms, err := wire.Negotiate(own, offer)
	must(t, err)
	p.decoder.SetFormat(terms.Format)
	p.encoder = wire.NewEncoder(terms.Format)
	return p
}

var errDenied = errors.New("denied")

func (p *rawClient) request(cmd wire.Command) error {
	p.serial++
	*cmd.Head() = wire.Header{CommandID: int32(p.serial), ResponseRequired: true}
	frame, err := p.encoder.Append(nil, cmd)
	if err == nil {
		_, err = p.socket.Write(frame)
	}
	if err != nil {
		return err
	}
	return p.answer()
}

func (p *rawClient) answer() (err error) {
	for err == nil {
		var answer wire.Command
		switch answer, err = p.decoder.Decode(); answer := answer.(type) {
		case *wire.MessageDispatch:
			p.delivered = append(p.delivered, answer.Message)
		case *wire.ExceptionResponse:
			if answer.Exception.Class == wire.ClassSecurity {
				return fmt.Errorf("%w: %s", errDenied, answer.Exception.Message)
			}
			return errors.New(answer.Exception.Message)
		case wire.Reply:
			return nil
		}
	}
	return err
}

// logIn uses id for the connection, and what comes before a slash in it for the client.
func (p *rawClient) logIn(id, user, password string) (*rawClient, error) {
	p.id = wire.ConnectionID(id)
	client, _, _ := strings.Cut(id, "/")
	if err := p.request(&wire.ConnectionInfo{ConnectionID: p.id, ClientID: client, UserName: user, Password: password}); err != nil {
		return p, err
	}
	if err := p.request(&wire.SessionInfo{SessionID: wire.SessionID{ConnectionID: p.id, Value: 1}}); err != nil {
		return p, err
	}
	return p, p.request(&wire.ProducerInfo{ProducerID: p.producer()})
}

func (p *rawClient) as(id, user, password string) *rawClient {
	p.t.Helper()
	_, err := p.logIn(id, user, password)
	must(p.t, err)
	return p
}

func (p *rawClient) leave() {
	p.t.Helper()
	must(p.t, p.request(&wire.RemoveInfo{ObjectID: p.id}))
}

func (p *rawClient) producer() wire.ProducerID {
	return wire.ProducerID{ConnectionID: p.id, SessionID: 1, Value: 1}
}

func destination(text string) wire.Destination {
	d := model.ParseDestination(text, model.Queue)
	return wire.Destination{Name: d.Name, Kind: map[model.DestinationKind]wire.DestinationKind{
		model.Queue: wire.Queue, model.Topic: wire.Topic, model.TempQueue: wire.TempQueue, model.TempTopic: wire.TempTopic,
	}[d.Kind]}
}

// message is persistent, and carries its label as its JMSType.
func (p *rawClient) message(to, label string) *wire.Message {
	return &wire.Message{
		ProducerID: p.producer(), MessageID: wire.MessageID{ProducerID: p.producer(), ProducerSequenceID: p.serial},
		Destination: destination(to), JMSType: label, Persistent: true,
	}
}

func (p *rawClient) send(to, label string) error { return p.request(p.message(to, label)) }

func (p *rawClient) subscribe(from, durable string) error {
	return p.request(&wire.ConsumerInfo{
		ConsumerID:  wire.ConsumerID{ConnectionID: p.id, SessionID: 1, Value: p.serial},
		Destination: destination(from), SubscriptionName: durable, PrefetchSize: 100,
	})
}

func (p *rawClient) manage(op wire.DestinationOp, name string) error {
	return p.request(&wire.DestinationInfo{ConnectionID: p.id, Destination: destination(name), Operation: op})
}

func (p *rawClient) next() *wire.Message {
	p.t.Helper()
	for len(p.delivered) == 0 {
		cmd, err := p.decoder.Decode()
		must(p.t, err)
		if dispatch, ok := cmd.(*wire.MessageDispatch); ok {
			p.delivered = append(p.delivered, dispatch.Message)
		}
	}
	m := p.delivered[0]
	p.delivered = p.delivered[1:]
	return m
}

func (p *rawClient) wantNext(label string) {
	p.t.Helper()
	if m := p.next(); m.JMSType != label {
		p.t.Errorf("got %q from %s, want %q", m.JMSType, m.Destination, label)
	}
}

func propertiesOf(t *testing.T, m *wire.Message) map[string]string {
	t.Helper()
	properties, err := primitive.DecodeMap(m.Properties)
	must(t, err)
	texts := map[string]string{}
	for name, value := range properties {
		texts[name] = value.Text()
	}
	return texts
}

// awaitEnd returns the reason that the broker gives for ending the connection.
func (p *rawClient) awaitEnd() error {
	p.t.Helper()
	for {
		cmd, err := p.decoder.Decode()
		must(p.t, err)
		if ended, ok := cmd.(*wire.ConnectionError); ok {
			return errors.New(ended.Exception.Message)
		}
	}
}
