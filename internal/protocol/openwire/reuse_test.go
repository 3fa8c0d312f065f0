package openwire_test

import (
	"context"
	"errors"
	"testing"
	"time"

	wire "github.com/keelmq/keelmq/internal/codec/openwire"
	"github.com/keelmq/keelmq/internal/model"
	"github.com/keelmq/keelmq/internal/node"
	"github.com/keelmq/keelmq/internal/testkit/wiretest"
	"github.com/keelmq/keelmq/internal/transport"
)

// onlyAliceWritesOrders lets everyone do everything else.
type onlyAliceWritesOrders struct{}

func (onlyAliceWritesOrders) HasPower(*model.Principal, model.Power) bool { return true }
func (onlyAliceWritesOrders) Admits(*model.Principal) error               { return nil }

func (onlyAliceWritesOrders) Allows(who *model.Principal, _ string, action model.Action, d model.Destination) bool {
	return who.Name == "alice" || action != model.Write || d.Name != orders.Name
}

func withUsers(cfg *node.Config, shared *transport.Shared) {
	cfg.Broker.Access = onlyAliceWritesOrders{}
	shared.Authenticate = func(_ context.Context, login transport.Login) (model.Principal, error) {
		if login.Password != "secret" {
			return model.Principal{}, errors.New("wrong password")
		}
		return model.LocalUser(login.User), nil
	}
}

func TestEachConnectionOnASocketHasItsOwnLoginAndRights(t *testing.T) {
	t.Parallel()
	b := start(t, withUsers)
	p := must(wiretest.Negotiate(b.addr, 0))
	defer p.Close()
	logIn := func(p *wiretest.Peer, user, password string) error {
		return p.Call(&wire.ConnectionInfo{ConnectionID: p.ID, ClientID: user, UserName: user, Password: password})
	}
	check(logIn(p, "alice", "secret"))
	// A temporary destination reserves the connection's id for its user.
	replies := wire.Destination{Kind: wire.TempQueue, Name: string(p.ID) + ":1"}
	check(p.Call(&wire.DestinationInfo{Destination: replies, Operation: wire.DestinationAdd}))
	producer := must(p.NewProducer())
	check(p.Post(producer.Message(orders, []byte("from alice"))))
	check(p.Post(&wire.RemoveInfo{ObjectID: p.ID}))

	check(logIn(p, "bob", "secret"))
	producer = must(p.NewProducer())
	expectRefusal(t, p.Call(producer.Message(orders, nil)), wire.ClassSecurity, "bob")
	expectRefusal(t, p.Call(producer.Message(replies, nil)), wire.ClassDestinationDoesNotExist, replies.Name)
	must(p.Subscribe(orders, 1))
	if d := expect(t, p, "from alice", 0); d.Message.UserID != "alice" {
		t.Errorf("the message is from %q", d.Message.UserID)
	}
	check(p.Call(&wire.RemoveInfo{ObjectID: p.ID}))
	expectRefusal(t, p.Call(&wire.SessionInfo{SessionID: wire.SessionID{ConnectionID: p.ID, Value: 1}}), wire.ClassIllegalState, "is closed")

	other := must(wiretest.Negotiate(b.addr, 0))
	defer other.Close()
	other.ID = p.ID
	expectRefusal(t, logIn(other, "alice", "secret"), wire.ClassSecurity, "belongs to another user")

	expectRefusal(t, logIn(p, "alice", "guess"), wire.ClassSecurity, "wrong password")
	expectRefusal(t, logIn(p, "alice", "secret"), wire.ClassSecurity, "wrong password")
	expectHangUp(t, p)
}

func TestPollFindsWhatItsConnectionSentWithoutWaiting(t *testing.T) {
	t.Parallel()
	p := start(t).dial()
	producer, consumer := must(p.NewProducer()), must(p.Subscribe(orders, 0))
	for range 20 {
		check(p.Post(producer.Message(orders, []byte("unconfirmed"))))
		check(p.Post(&wire.MessagePull{ConsumerID: consumer, Destination: orders, Timeout: -1}))
		d := must(p.Receive())
		if d.Message == nil {
			t.Fatal("the poll found nothing")
		}
		check(p.Call(wiretest.Ack(d, wire.AckStandard)))
	}
}

func TestSocketBetweenTwoLoginsHasALoginsLimits(t *testing.T) {
	t.Parallel()
	b := start(t, func(_ *node.Config, shared *transport.Shared) { shared.LoginTimeout = 2 * time.Second })
	pooled := func() *wiretest.Peer {
		p := b.dial()
		check(p.Call(&wire.RemoveInfo{ObjectID: p.ID}))
		return p
	}
	resting, slow, large := pooled(), pooled(), pooled()
	must(large.Write([]byte{0, 1, 0, 0}))
	expectHangUp(t, large)
	must(slow.Write([]byte{0, 0, 0, 100, 3}))
	expectHangUp(t, slow)
	// That took longer than a login may, and a socket that only lies in a pool is still open.
	check(resting.Call(&wire.ConnectionInfo{ConnectionID: resting.ID, ClientID: "next"}))
}
