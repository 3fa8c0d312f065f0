package protocol_test

import (
	"cmp"
	"errors"

	"github.com/keelmq/keelmq/internal/codec/amqp"
	"github.com/keelmq/keelmq/internal/testkit/amqptest"
	"github.com/keelmq/keelmq/server"
)

// amqpClient sends through the anonymous relay.
type amqpClient struct {
	peer            *amqptest.Peer
	relay, receiver *amqptest.Link
}

func dialAMQP(s *server.Server, l login) (sender, error) {
	p, err := amqptest.Dial(s.AMQPAddr(), amqptest.Options{User: l.user, Password: l.password, ContainerID: l.clientID})
	c := &amqpClient{peer: p}
	if err == nil {
		c.relay, err = p.Sender("")
	}
	return c, err
}

func (m message) inAMQP() []byte {
	out := amqptest.Message{Text: m.body, Properties: amqp.Properties{To: m.to, ReplyTo: m.replyTo, UserID: m.userID}, Application: map[string]amqp.Value{}}
	if m.correlationID != "" {
		out.Properties.CorrelationID = amqp.AppendString(nil, m.correlationID)
	}
	if m.userID != "" {
		out.Annotations = map[string]amqp.Value{"x-opt-JMSXUserID": amqp.AppendString(nil, m.userID)}
	}
	for name, value := range m.properties {
		out.Application[name] = amqp.AppendString(nil, value)
	}
	return out.Encode()
}

// send attaches the relay again if a refusal has ended the link, as one for the message's size does.
func (c *amqpClient) send(m message) error {
	refusal := c.relay.Send(m.inAMQP())
	if ending, ok := errors.AsType[amqptest.Ending](refusal); ok && ending.Cause.Condition == amqp.MessageSizeExceeded {
		relay, err := c.peer.Sender("")
		if err != nil {
			return err
		}
		c.relay = relay
	}
	return refusal
}

func (c *amqpClient) hangUp() { c.peer.HangUp() }

func (c *amqpClient) subscribe(from, durableName string) (err error) {
	source := &amqp.Terminus{Kind: amqp.Source, Address: from}
	if durableName != "" {
		source.Durable = 2
	}
	if c.receiver, err = c.peer.Attach(amqp.Attach{Name: durableName, Role: amqp.Receiver, Source: source}); err != nil {
		return err
	}
	return c.receiver.Grant(1)
}

func (c *amqpClient) receive() (delivery, error) {
	d, err := c.peer.Receive()
	return delivery{body: d.Text(), userID: string(d.Annotations.Lookup("x-opt-JMSXUserID").Bytes()), redelivered: d.Header.DeliveryCount > 0, amqpID: d.ID}, err
}

func (c *amqpClient) accept(d delivery) error {
	accepted := amqp.State{Outcome: amqp.Accepted, TxID: c.relay.TxID}
	if accepted.TxID != "" {
		return cmp.Or(c.peer.Settle(d.amqpID, accepted), c.receiver.Grant(1), c.peer.Sync())
	}
	return cmp.Or(c.peer.Confirm(d.amqpID, accepted), c.receiver.Grant(1))
}

func (c *amqpClient) reject(d delivery) error {
	return cmp.Or(c.peer.Confirm(d.amqpID, amqp.State{Outcome: amqp.Rejected}), c.receiver.Grant(1))
}

func (c *amqpClient) sendAndAccept(m message, d delivery) error {
	_, err := c.relay.Post(m.inAMQP(), true)
	return errors.Join(err, c.peer.Settle(d.amqpID, amqp.State{Outcome: amqp.Accepted}), c.receiver.Grant(1))
}

func (c *amqpClient) begin() (err error) {
	c.relay.TxID, err = c.peer.Declare()
	return err
}

func (c *amqpClient) end(commit bool) error {
	tx := c.relay.TxID
	c.relay.TxID = ""
	return c.peer.Discharge(tx, commit)
}
